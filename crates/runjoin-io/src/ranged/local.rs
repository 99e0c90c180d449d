//! A file on this machine, and only one version of it.
//!
//! A file is compared with the version first seen after every read. The system stamps a file before it changes its
//! bytes, so no byte of another version gets past, whatever the format, and nothing is left to check at the end.

use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::buffer::spare_capacity;
use rustix::io::{pread, retry_on_intr};

use super::{Contents, RangedRead};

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

/// A file that others may write to, as it was first seen.
#[derive(Debug)]
struct Seen {
    path: Option<PathBuf>,
    version: FileVersion,
}

impl Seen {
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

/// A file whose reads fail once it has changed.
#[derive(Clone, Debug)]
pub struct LocalFile {
    seen: Arc<Seen>,
    /// A table may have more files than a process may open. Without a descriptor, each read opens the file.
    open: Option<Arc<File>>,
}

impl LocalFile {
    /// All of an open file, as it is now.
    pub fn contents(file: File) -> io::Result<Contents> {
        let seen = Seen { path: None, version: FileVersion::from(&file.metadata()?) };
        Ok(Arc::new(Self { seen: seen.into(), open: Some(file.into()) }))
    }

    /// The file at `path` as `found` there, which is open only while it is being read.
    pub(crate) fn closed(path: &Path, found: &Metadata) -> Self {
        Self { seen: Seen { path: Some(path.to_owned()), version: found.into() }.into(), open: None }
    }

    /// The same file, held open.
    pub(crate) fn held_open(&self) -> io::Result<Self> {
        let open = self.open.clone().map_or_else(|| self.seen.reopen().map(Arc::new), Ok)?;
        Ok(Self { seen: self.seen.clone(), open: Some(open) })
    }

    fn checked(&self, read: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
        let Some(file) = &self.open else { return self.held_open()?.checked(read) };
        let outcome = read(file);
        self.seen.check(file)?;
        outcome.map_err(|cause| if cause.kind() == io::ErrorKind::UnexpectedEof { changed() } else { cause })
    }
}

impl RangedRead for LocalFile {
    fn len(&self) -> u64 {
        self.seen.version.len
    }

    fn fill(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.checked(|file| file.read_exact_at(buffer, offset))
    }

    fn fetch(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(len);
        self.checked(|file| {
            while bytes.len() < len {
                let position = offset + bytes.len() as u64;
                if retry_on_intr(|| pread(file, spare_capacity(&mut bytes), position))? == 0 {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
            }
            Ok(())
        })?;
        bytes.truncate(len);
        Ok(bytes)
    }
}

/// Some of a temporary file, which only grows.
#[derive(Debug)]
pub struct Temporary {
    pub file: Arc<File>,
    pub range: Range<u64>,
}

impl RangedRead for Temporary {
    fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    fn fill(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.file.read_exact_at(buffer, self.range.start + offset)
    }
}
