//! Generators, a naive oracle and a differential fuzzer for runjoin.
//!
//! Nothing here shares logic with the engine: data is made and read as plain [`Value`]s.

pub mod fuzz;
pub mod generate;
pub mod oracle;
pub mod read;
pub mod seeds;
pub mod sources;
mod updated;
pub mod value;

pub use value::Value;
