//! The bytes of one input, wherever they lie.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Bytes that any thread can read at any position: a file, or a stretch of one.
///
/// A table may have more files than a process may open, so this need not hold a descriptor of its own.
#[derive(Clone, Debug)]
pub struct Stored {
    place: Place,
    start: u64,
    len: u64,
}

#[derive(Clone, Debug)]
enum Place {
    Open(Arc<File>),
    /// Opened for each read.
    Closed(Arc<PathBuf>),
}

impl Stored {
    /// All of an open file.
    pub fn new(file: File) -> io::Result<Self> {
        let len = file.metadata()?.len();
        Ok(Self::within(Arc::new(file), 0, len))
    }

    /// The `len` bytes of `file` from `start` on.
    pub(crate) fn within(file: Arc<File>, start: u64, len: u64) -> Self {
        Self { place: Place::Open(file), start, len }
    }

    /// All of the file at `path`, which is open only while it is being read.
    pub(crate) fn closed(path: &Path) -> io::Result<Self> {
        let len = std::fs::metadata(path)?.len();
        Ok(Self { place: Place::Closed(Arc::new(path.to_owned())), start: 0, len })
    }

    /// The `len` bytes from `offset` on, if there are that many.
    pub(crate) fn slice(&self, offset: u64, len: u64) -> Option<Self> {
        let fits = offset.checked_add(len)? <= self.len;
        fits.then(|| Self { place: self.place.clone(), start: self.start + offset, len })
    }

    /// The number of bytes.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether there are no bytes.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Reads some bytes at `offset`: none at the end.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let count = self.len.saturating_sub(offset).min(buffer.len() as u64) as usize;
        if count > 0 {
            self.read_exact_at(&mut buffer[..count], offset)?;
        }
        Ok(count)
    }

    /// Fills `buffer` with the bytes at `offset`.
    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        if offset.saturating_add(buffer.len() as u64) > self.len {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        match &self.place {
            Place::Open(file) => file.read_exact_at(buffer, self.start + offset),
            Place::Closed(path) => File::open(&**path)?.read_exact_at(buffer, self.start + offset),
        }
    }

    /// A file of exactly these bytes, unless they are only a stretch of one.
    pub(crate) fn whole_file(&self) -> io::Result<Option<File>> {
        match &self.place {
            _ if self.start > 0 => Ok(None),
            Place::Open(file) => (file.metadata()?.len() == self.len).then(|| file.try_clone()).transpose(),
            Place::Closed(path) => File::open(&**path).map(Some),
        }
    }

    /// The bytes from the first on, as a stream.
    pub fn reader(&self) -> impl io::Read + Send + use<> {
        Reader { stored: self.clone(), position: 0 }
    }
}

struct Reader {
    stored: Stored,
    position: u64,
}

impl io::Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stored.read_at(buffer, self.position)?;
        self.position += count as u64;
        Ok(count)
    }
}
