//! The file formats and their compression.

runjoin::word_option! {
    /// A file format.
    Format, "format" {
        /// Comma-separated text.
        Csv = "csv",
        /// Tab-separated text.
        Tsv = "tsv",
        /// Apache Parquet.
        Parquet = "parquet",
        /// The Arrow IPC file format.
        Arrow = "arrow",
        /// The Arrow IPC stream format.
        ArrowStream = "arrows",
    }
}

runjoin::word_option! {
    /// How Parquet pages or Arrow buffers are compressed.
    Compression, "compression" {
        /// Snappy, which Arrow IPC does not have.
        Snappy = "snappy",
        /// Zstandard.
        Zstd = "zstd",
        /// LZ4.
        Lz4 = "lz4",
        /// None.
        None = "none",
    }
}

/// Where a sink writes its bytes. A sink flushes it when it finishes.
pub type Destination = Box<dyn std::io::Write + Send>;
