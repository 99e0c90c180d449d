//! One file or pipe, made seekable and uncompressed, with its format.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use flate2::read::MultiGzDecoder;
use runjoin::workers::Workers;
use runjoin::{Error, Result, Source};

use super::spool::Spool;
use crate::Stored;
use crate::format::{Format, Wrapper, foreign_format};
use crate::ipc::IpcSource;
use crate::parquet::ParquetSource;

/// Enough to tell any format by.
const HEAD_BYTES: u64 = 16;

pub struct Input {
    pub name: String,
    pub format: Format,
    pub bytes: Stored,
    /// How many parts are wanted of it, if it is Parquet.
    pub parts: usize,
}

impl Input {
    pub fn new(path: &Path, hold_open: bool, spool: &Spool, workers: &Workers) -> Result<Self> {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "standard input".into() } else { path.display().to_string() };
        let unreadable = |cause| unreadable(&name, cause);
        let file = (!is_stdin).then(|| File::open(path)).transpose().map_err(unreadable)?;
        let mut reader: Box<dyn Read> =
            file.as_ref().map_or_else(|| Box::new(io::stdin()) as _, |f| Box::new(f) as _);
        let head = head_of(&mut reader).map_err(unreadable)?;
        let wrapper = Wrapper::of_magic(&head);
        if wrapper.is_none() && !head.is_empty() && Wrapper::of_extension(path).is_some() {
            return Err(Error::Data(format!("{name} is not compressed as its name says")));
        }
        let reader = head.chain(reader);
        let is_regular = |file: &&File| file.metadata().is_ok_and(|found| found.is_file());
        let bytes = match (wrapper, file.as_ref().filter(is_regular)) {
            (Some(Wrapper::Gzip), _) => spool.copy(&name, MultiGzDecoder::new(reader), workers)?,
            (Some(Wrapper::Zstd), _) => {
                spool.copy(&name, zstd::Decoder::new(reader).map_err(unreadable)?, workers)?
            }
            (None, Some(file)) if hold_open => file.try_clone().and_then(Stored::new).map_err(unreadable)?,
            (None, Some(_)) => Stored::closed(path).map_err(unreadable)?,
            (None, None) => spool.copy(&name, reader, workers)?,
        };
        if bytes.is_empty() {
            return Err(Error::Data(format!("{name} is empty")));
        }
        let head = head_of(bytes.reader()).map_err(unreadable)?;
        if let Some(what) = foreign_format(&head) {
            return Err(Error::Data(format!("{name} is {what}")));
        }
        let format = Format::of_extension(path).or(Format::of_magic(&head)).unwrap_or(Format::Csv);
        Ok(Self { name, format, bytes, parts: 1 })
    }

    /// Opens Parquet or Arrow IPC.
    pub fn open_typed(&self, spool: &Spool) -> Result<Arc<dyn Source>> {
        if self.format != Format::Parquet {
            return Ok(Arc::new(IpcSource::open(self.name.clone(), self.bytes.clone())?));
        }
        let file = self.bytes.whole_file().map_err(|cause| unreadable(&self.name, cause))?;
        let file = file.map_or_else(|| spool.copy_apart(&self.name, self.bytes.reader()), Ok)?;
        Ok(Arc::new(ParquetSource::open_in_parts(self.name.clone(), file, self.parts)?))
    }
}

fn head_of(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    reader.take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok(head)
}

fn unreadable(name: &str, cause: io::Error) -> Error {
    Error::io(format_args!("cannot read {name}"), &cause)
}
