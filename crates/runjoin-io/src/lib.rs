//! Parquet, Arrow IPC and CSV files as sources and sinks for runjoin.

mod format;

pub mod csv;
pub mod ipc;
pub mod parquet;

pub use format::{Compression, Destination, Format};
