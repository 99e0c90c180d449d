//! CSV and TSV, read and written in parallel without changing a value.
//!
//! A module uses only those before it:
//!
//! - `syntax` finds fields and rows in bytes.
//! - `types` works out how a column spells its values.
//! - `read` finds each file's table, cuts it into parts and makes blocks of them.
//! - `write` follows recipes, copying rows that came from CSV.

mod options;
mod read;
mod syntax;
mod types;
mod write;

pub use crate::limits::MAX_COLUMNS;
pub use options::{CsvFile, CsvOptions, Setting, parse_character, parse_comment, parse_delimiter};
pub use read::{CsvSource, MAX_ROW_BYTES};
pub use write::CsvSink;
