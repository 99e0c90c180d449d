//! From a path to a sink.

mod file;
mod overlap;
mod staged;
mod stream;

use std::io::{self, IoSlice, Write};
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;

use arrow_schema::SchemaRef;
use flate2::write::GzEncoder;
use parking_lot::Mutex;
use runjoin::{Error, Result, Unmatched};
use runjoin_table::sink::{Lane, OutputInfo, Publication, Sink, Staging, WrittenBytes};

pub use file::OutputFile;
pub use overlap::{check_distinct, check_unread, is_same_file};

use crate::csv::CsvSink;
use crate::format::{Compression, Destination, Format, write_failed};
use crate::ipc::IpcSink;
use crate::parquet::ParquetSink;
use crate::paths::{Wrapper, is_stream};

/// Low levels: one thread compresses what all the lanes encode.
const GZIP_LEVEL: u32 = 2;
const ZSTD_LEVEL: i32 = 1;

/// How to write an output.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct WriteOptions {
    /// The format; [`Format::of_path`] if `None`.
    pub format: Option<Format>,
    /// The compression. If `None`, Arrow IPC has none, and Parquet has Snappy but for the chunks that are copied.
    pub compression: Option<Compression>,
    /// Whether an existing file may be replaced.
    pub overwrite: bool,
    /// Whether the rest is discarded, rather than refused, if the reader of a pipe closes it. A run that has other
    /// outputs can then finish them.
    pub outlast_reader: bool,
}

/// A sink that writes `path`, or standard output for `-`. A file appears, whole, when the sink finishes.
pub fn create(path: &Path, options: &WriteOptions) -> Result<Box<dyn Sink>> {
    let format = options.format.map_or_else(|| Format::of_path(path), Ok)?;
    let wrapper = match (Wrapper::of_extension(path), options.compression.filter(|_| format.is_text())) {
        (wrapper, None) | (wrapper @ None, Some(Compression::None)) => wrapper,
        (Some(Wrapper::Zstd), Some(Compression::Zstd)) => Some(Wrapper::Zstd),
        (None, Some(Compression::Zstd)) if is_stream(path) => Some(Wrapper::Zstd),
        (_, Some(asked)) => {
            return Err(Error::Usage(format!(
                "--compression {asked} does not apply here: text is compressed by its name, such as \
                 out.{format}.gz or out.{format}.zst"
            )));
        }
    };
    let mut file = OutputFile::create(path, options.overwrite)?;
    if options.outlast_reader {
        file.outlast_reader();
    }
    let writer = Writer::new(file, wrapper).map_err(write_failed)?;
    let writer = SharedWriter(Arc::new(Mutex::new(Some(writer))));
    let encoder = encoder(format, options.compression, Box::new(writer.clone()))?;
    Ok(Box::new(FileSink { encoder, writer }))
}

/// Has a join write one side's unmatched rows to `path`, in the format of its extension.
pub fn unmatched_to(path: &Path, overwrite: bool) -> Result<Unmatched> {
    let unknown = |_| {
        Error::Usage(format!("name {} with an extension such as .csv, .parquet or .arrow", path.display()))
    };
    let (keep_text, path) = (Format::of_path(path).map_err(unknown)?.is_text(), path.to_owned());
    let open =
        move || create(&path, &WriteOptions { overwrite, outlast_reader: true, ..WriteOptions::default() });
    Ok(Unmatched { open: Arc::new(open), keep_text })
}

fn encoder(format: Format, compression: Option<Compression>, to: Destination) -> Result<Box<dyn Sink>> {
    let or_none = compression.unwrap_or(Compression::None);
    Ok(match format {
        Format::Csv => Box::new(CsvSink::new(to, b',')),
        Format::Tsv => Box::new(CsvSink::new(to, b'\t')),
        Format::Parquet => Box::new(ParquetSink::new(to, compression)),
        Format::Arrow => Box::new(IpcSink::file(to, or_none)?),
        Format::ArrowStream => Box::new(IpcSink::stream(to, or_none)?),
    })
}

enum Writer {
    Plain(OutputFile),
    Gzip(Box<GzEncoder<OutputFile>>),
    Zstd(zstd::Encoder<'static, OutputFile>),
}

impl Writer {
    fn new(file: OutputFile, wrapper: Option<Wrapper>) -> io::Result<Self> {
        Ok(match wrapper {
            None => Self::Plain(file),
            Some(Wrapper::Gzip) => {
                Self::Gzip(Box::new(GzEncoder::new(file, flate2::Compression::new(GZIP_LEVEL))))
            }
            Some(Wrapper::Zstd) => {
                let mut encoder = zstd::Encoder::new(file, ZSTD_LEVEL)?;
                encoder.include_checksum(true)?;
                Self::Zstd(encoder)
            }
        })
    }

    fn finish(self) -> io::Result<OutputFile> {
        match self {
            Self::Plain(file) => Ok(file),
            Self::Gzip(encoder) => encoder.finish(),
            Self::Zstd(encoder) => encoder.finish(),
        }
    }
}

/// The format's sink writes through one clone of this, and [`FileSink`] closes it through another.
#[derive(Clone)]
struct SharedWriter(Arc<Mutex<Option<Writer>>>);

impl Write for SharedWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, pieces: &[IoSlice]) -> io::Result<usize> {
        match &mut *self.0.lock() {
            Some(Writer::Plain(file)) => file.write_vectored(pieces),
            Some(Writer::Gzip(encoder)) => encoder.write_vectored(pieces),
            Some(Writer::Zstd(encoder)) => encoder.write_vectored(pieces),
            None => Err(io::Error::other("it is already closed")),
        }
    }

    /// Only a compressor holds bytes back, and [`Writer::finish`] writes those.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct FileSink {
    encoder: Box<dyn Sink>,
    writer: SharedWriter,
}

impl Sink for FileSink {
    fn lane_bytes(&self, schema: &SchemaRef) -> RangeInclusive<usize> {
        self.encoder.lane_bytes(schema)
    }

    fn start(&self, info: &OutputInfo) -> Result<()> {
        self.encoder.start(info)
    }

    fn lane(&self) -> Result<Box<dyn Lane>> {
        self.encoder.lane()
    }

    fn finish(&self) -> Result<()> {
        let publication = Publication::default();
        self.stage(&publication.staging())?;
        publication.publish()
    }

    fn written(&self) -> Option<WrittenBytes> {
        self.encoder.written()
    }

    fn stage(&self, staging: &Staging) -> Result<()> {
        self.encoder.finish()?;
        let writer = self.writer.0.lock().take();
        writer.map_or(Ok(()), |writer| writer.finish().map_err(write_failed)?.stage(staging))
    }
}
