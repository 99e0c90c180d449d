//! Reading text exactly as a typed value.
