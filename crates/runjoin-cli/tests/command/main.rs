//! Tests that run the binary.

mod bad_input;
mod csv;
mod formats;
mod options;
mod process;
mod public_data;
mod scratch;
mod terminal;
mod tools;
