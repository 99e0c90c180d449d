//! Generators, a naive oracle and a differential fuzzer for runjoin.
