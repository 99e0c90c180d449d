//! Apache Parquet as a source and a sink.
//!
//! The `parquet` crate parses footers, decompresses pages, and handles nested and rare types. What it keeps
//! private or cannot do within a memory limit is done here: see `format`.

mod format;
mod read;
mod write;

pub use read::ParquetSource;
pub use write::ParquetSink;
