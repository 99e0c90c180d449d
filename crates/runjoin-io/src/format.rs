//! The file formats and their compression.

use std::path::Path;

use runjoin::{Error, Result};

use crate::foreign;
use crate::paths::{bare_extension, is_stream};

runjoin_runtime::word_option! {
    /// A file format.
    #[non_exhaustive]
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

runjoin_runtime::word_option! {
    /// How Parquet pages or Arrow buffers are compressed.
    #[non_exhaustive]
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

/// The error for a [`Destination`] that refuses bytes.
pub(crate) fn write_failed(cause: std::io::Error) -> Error {
    Error::io("cannot write the output", &cause)
}

impl Format {
    /// The format of an output, by its extension in any letter case, before any `.gz` or `.zst`.
    /// Standard output, devices and pipes get CSV.
    ///
    /// ```
    /// use runjoin_io::Format;
    ///
    /// assert_eq!(Format::of_path("out.TSV.gz".as_ref())?, Format::Tsv);
    /// # Ok::<(), runjoin::Error>(())
    /// ```
    pub fn of_path(path: &Path) -> Result<Self> {
        foreign::check_local(path)?;
        Self::of_extension(path).or(is_stream(path).then_some(Self::Csv)).ok_or_else(|| {
            let (name, endings) = (path.display(), Self::WORDS.join(", ."));
            Error::Usage(match foreign::by_name(path) {
                Some(_) => format!("runjoin does not write JSON or JSON Lines; end {name} in .{endings}"),
                None => format!("cannot tell the format of {name}; end it in .{endings}, or give --format"),
            })
        })
    }

    /// Whether the format holds text rather than typed values.
    pub fn is_text(self) -> bool {
        matches!(self, Self::Csv | Self::Tsv)
    }

    /// Whether the format stores runs and dictionaries as Arrow has them.
    pub fn has_layouts(self) -> bool {
        matches!(self, Self::Arrow | Self::ArrowStream)
    }

    pub(crate) fn of_extension(path: &Path) -> Option<Self> {
        match bare_extension(path)?.as_str() {
            "tab" => Some(Self::Tsv),
            "pq" | "parq" => Some(Self::Parquet),
            "feather" | "ipc" => Some(Self::Arrow),
            word => word.parse().ok(),
        }
    }

    /// The binary format whose mark `head`, the first bytes of a file, begins with.
    pub(crate) fn of_magic(head: &[u8]) -> Option<Self> {
        match head {
            // A text file may begin with these letters too, but not go on with a byte of Thrift.
            [b'P', b'A', b'R', b'1', rest @ ..] if rest.iter().any(|&byte| is_binary(byte)) => {
                Some(Self::Parquet)
            }
            [b'A', b'R', b'R', b'O', b'W', b'1', 0, 0, ..] => Some(Self::Arrow),
            [0xff, 0xff, 0xff, 0xff, ..] => Some(Self::ArrowStream),
            _ => None,
        }
    }
}

fn is_binary(byte: u8) -> bool {
    byte.is_ascii_control() && !byte.is_ascii_whitespace()
}
