//! The bytes of one input, wherever they lie, and only those of one version of it.
//!
//! A file is compared with the version first seen after every read. The system stamps a file before it changes its
//! bytes, so no byte of another version gets past, whatever the format, and nothing is left to check at the end.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// What tells the contents that a file has now from any that it had or will have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileVersion {
    device_and_inode: (u64, u64),
    len: u64,
    modified: (i64, i64),
    /// Unlike `modified`, a writer cannot set this back.
    changed: (i64, i64),
    /// The links, mode and owners, which also move `changed`.
    attributes: (u64, u32, u32, u32),
}

impl From<&Metadata> for FileVersion {
    fn from(file: &Metadata) -> Self {
        Self {
            device_and_inode: (file.dev(), file.ino()),
            len: file.len(),
            modified: (file.mtime(), file.mtime_nsec()),
            changed: (file.ctime(), file.ctime_nsec()),
            attributes: (file.nlink(), file.mode(), file.uid(), file.gid()),
        }
    }
}

/// A file that others may write to.
#[derive(Debug)]
struct Origin {
    path: Option<PathBuf>,
    version: FileVersion,
}

impl Origin {
    fn check(&self, file: &File) -> io::Result<()> {
        let (then, now) = (&self.version, FileVersion::from(&file.metadata()?));
        let looks_alike =
            (now.device_and_inode, now.len, now.modified) == (then.device_and_inode, then.len, then.modified);
        // An open file that is renamed, deleted or replaced still has its contents.
        if looks_alike
            && (now.changed == then.changed || now.attributes != then.attributes || self.has_moved())
        {
            Ok(())
        } else {
            Err(changed())
        }
    }

    fn has_moved(&self) -> bool {
        let is_same = |found: Metadata| (found.dev(), found.ino()) == self.version.device_and_inode;
        self.path.as_ref().is_some_and(|path| !path.metadata().is_ok_and(is_same))
    }

    fn reopen(&self) -> io::Result<File> {
        File::open(self.path.as_ref().ok_or(io::ErrorKind::NotFound)?)
            .map_err(|cause| if cause.kind() == io::ErrorKind::NotFound { changed() } else { cause })
    }
}

fn changed() -> io::Error {
    io::Error::other("it changed while it was being read; run again when nothing is writing to it")
}

/// Bytes that any thread can read at any position: a file, or a stretch of one.
///
/// A read fails once the file has changed. A table may have more files than a process may open, so this need not hold
/// a descriptor of its own.
#[derive(Clone, Debug)]
pub struct Stored {
    place: Place,
    start: u64,
    len: u64,
}

#[derive(Clone, Debug)]
enum Place {
    /// A temporary file, which only grows.
    Private(Arc<File>),
    Open(Arc<File>, Arc<Origin>),
    /// Opened for each read.
    Closed(Arc<Origin>),
}

impl Stored {
    /// All of an open file, as it is now.
    pub fn new(file: File) -> io::Result<Self> {
        let version = FileVersion::from(&file.metadata()?);
        let place = Place::Open(Arc::new(file), Arc::new(Origin { path: None, version }));
        Ok(Self { place, start: 0, len: version.len })
    }

    /// The `len` bytes of a temporary file from `start` on.
    pub(crate) fn within(file: Arc<File>, start: u64, len: u64) -> Self {
        Self { place: Place::Private(file), start, len }
    }

    /// All of the file at `path` as `found` there, which is open only while it is being read.
    pub(crate) fn closed(path: &Path, found: &Metadata) -> Self {
        let origin = Origin { path: Some(path.to_owned()), version: found.into() };
        Self { place: Place::Closed(Arc::new(origin)), start: 0, len: found.len() }
    }

    /// The same bytes, with their file held open.
    pub(crate) fn held_open(&self) -> io::Result<Self> {
        let Place::Closed(origin) = &self.place else { return Ok(self.clone()) };
        Ok(Self { place: Place::Open(Arc::new(origin.reopen()?), origin.clone()), ..*self })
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

    /// Fills `buffer` with the bytes at `offset`. Only asking for more than there are is an `UnexpectedEof`.
    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        if offset.saturating_add(buffer.len() as u64) > self.len {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut read = |file: &File, origin: Option<&Origin>| {
            let outcome = file.read_exact_at(buffer, self.start + offset);
            origin.map_or(Ok(()), |origin| origin.check(file))?;
            outcome
                .map_err(|cause| if cause.kind() == io::ErrorKind::UnexpectedEof { changed() } else { cause })
        };
        match &self.place {
            Place::Private(file) => read(file, None),
            Place::Open(file, origin) => read(file, Some(origin)),
            Place::Closed(origin) => read(&origin.reopen()?, Some(origin)),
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
