//! Parquet, Arrow IPC and CSV files as sources and sinks for runjoin.
//!
//! [`open`] turns a path into a source and [`create`] one into a sink. Each format has a module.

mod decompress;
mod foreign;
mod format;
mod limits;
mod paths;
mod read;
mod write;

pub mod csv;
pub mod ipc;
pub mod parquet;
pub mod ranged;

pub use foreign::{check_local, url_scheme};
pub use format::{Compression, Destination, Format};
pub use limits::{MAX_COLUMNS, MAX_NESTING};
pub use paths::is_standard_output;
pub use read::{Listed, Listing, ReadOptions, open, open_both};
pub use write::{OutputFile, WriteOptions, check_distinct, check_unread, create, is_same_file, unmatched_to};
