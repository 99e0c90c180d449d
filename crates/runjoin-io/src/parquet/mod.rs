//! Apache Parquet as a source and a sink.

mod read;
mod write;

pub use read::ParquetSource;
pub use write::ParquetSink;
