//! Tests that run the binary.

mod asof;
mod bad_input;
mod csv;
mod diagnosis;
mod formats;
mod guards;
mod key_names;
mod options;
mod outputs;
mod process;
mod public_data;
mod scratch;
mod terminal;
mod tools;
