//! One file or pipe, made seekable and uncompressed, with its format.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use flate2::read::MultiGzDecoder;
use runjoin::{Error, Result, Source};
use runjoin_runtime::workers::Workers;

use super::room::Room;
use crate::decompress::{Compressed, ZstdReader};
use crate::foreign;
use crate::format::Format;
use crate::ipc::IpcSource;
use crate::parquet::ParquetSource;
use crate::paths::Wrapper;
use crate::ranged::{Contents, Copies, LocalFile};

/// Enough to tell any format by.
const HEAD_BYTES: u64 = 64;

/// A file whose version has been noted, or a pipe. Nothing of it has been read.
pub struct Unread<'a> {
    path: &'a Path,
    name: String,
    /// `None` for a pipe.
    file: Option<LocalFile>,
}

impl<'a> Unread<'a> {
    pub fn at(path: &'a Path, hold_open: bool) -> Result<Self> {
        if path == Path::new("-") {
            return Ok(Self { path, name: "standard input".into(), file: None });
        }
        let name = path.display().to_string();
        let found = path.metadata().map_err(|cause| unreadable(&name, cause))?;
        let file = found.is_file().then(|| LocalFile::closed(path, &found));
        let file = file.map(|file| if hold_open { file.held_open() } else { Ok(file) }).transpose();
        Ok(Self { path, file: file.map_err(|cause| unreadable(&name, cause))?, name })
    }
}

/// Whether `path` can be read only once, and only while something writes to it.
pub fn is_pipe(path: &Path) -> bool {
    path == Path::new("-") || path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}

pub struct InputFile {
    pub name: String,
    pub format: Format,
    pub bytes: Contents,
    /// The file behind `bytes`, unless they are a copy.
    file: Option<LocalFile>,
    /// About the most memory that parsing its footer takes.
    pub footer_bytes: usize,
    /// How many parts are wanted of it, if it is Parquet.
    pub parts: usize,
}

impl InputFile {
    pub fn new(unread: Unread, copies: &Copies, room: &Room, workers: &Workers) -> Result<Self> {
        let Unread { path, name, file } = unread;
        let unreadable = |cause| unreadable(&name, cause);
        let open = file.as_ref().map(LocalFile::held_open).transpose().map_err(unreadable)?;
        let open = open.map(|file| Arc::new(file) as Contents);
        let mut reader: Box<dyn Read> = match &open {
            Some(file) => Box::new(file.stream_from(0)),
            None if path == Path::new("-") => Box::new(io::stdin()),
            None => Box::new(File::open(path).map_err(unreadable)?),
        };
        let head = head_of(&mut reader).map_err(unreadable)?;
        let wrapper = Wrapper::of_magic(&head);
        if wrapper.is_none() && !head.is_empty() && Wrapper::of_extension(path).is_some() {
            return Err(Error::Data(format!("{name} is not compressed as its name says")));
        }
        let reader = Compressed(head.chain(reader));
        let bytes = match (wrapper, &file) {
            (Some(Wrapper::Gzip), _) => copies.copy(&name, MultiGzDecoder::new(reader), workers)?,
            (Some(Wrapper::Zstd), _) => {
                copies.copy(&name, ZstdReader::new(reader, room.windows(&name)), workers)?
            }
            (None, Some(file)) => Arc::new(file.clone()),
            (None, None) => copies.copy(&name, reader, workers)?,
        };
        if bytes.is_empty() {
            return Err(Error::Data(format!("{name} is empty")));
        }
        let open = open.filter(|_| wrapper.is_none()).unwrap_or_else(|| bytes.clone());
        let head = head_of(open.stream_from(0)).map_err(unreadable)?;
        if let Some(what) = foreign::by_name(path)
            .filter(|_| Format::of_magic(&head).is_none())
            .or(foreign::by_content(&head))
        {
            return Err(Error::Data(format!("{name} is {what}")));
        }
        let format = Format::of_extension(path).or(Format::of_magic(&head)).unwrap_or(Format::Csv);
        let footer_bytes = match format {
            Format::Parquet => ParquetSource::footer_bytes(&open),
            _ if format.is_text() => 0,
            _ => IpcSource::footer_bytes(&open),
        };
        Ok(Self { name, format, bytes, file: file.filter(|_| wrapper.is_none()), footer_bytes, parts: 1 })
    }

    /// Opens Parquet or Arrow IPC.
    pub fn open_typed(&self) -> Result<Arc<dyn Source>> {
        let open = self
            .file
            .as_ref()
            .map(LocalFile::held_open)
            .transpose()
            .map_err(|cause| unreadable(&self.name, cause))?;
        let bytes = open.map_or_else(|| self.bytes.clone(), |file| Arc::new(file));
        Ok(match self.format {
            Format::Parquet => Arc::new(ParquetSource::of_contents(self.name.clone(), bytes, self.parts)?),
            _ => Arc::new(IpcSource::open(self.name.clone(), bytes)?),
        })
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
