//! Bytes that any thread can read at any position. Every format gets its input through [`RangedRead`].

mod copies;
mod local;

use std::fmt::{self, Debug};
use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

pub(crate) use copies::Copies;
pub(crate) use local::Temporary;
pub use local::{FileVersion, LocalFile};

/// A place that bytes are read from by range, such as a [`LocalFile`] or [`Bytes`] in memory.
///
/// Readers call the methods of `dyn RangedRead`, which check each range before it gets here.
#[allow(clippy::len_without_is_empty, reason = "it is among the methods of `dyn RangedRead`")]
pub trait RangedRead: Debug + Send + Sync {
    /// The number of bytes, which never changes.
    fn len(&self) -> u64;

    /// Fills `buffer` with the bytes at `offset`.
    fn fill(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;

    /// The `len` bytes at `offset` in memory of their own, which a reader may be able to fill without zeroing it first.
    fn fetch(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        self.fill(offset, &mut bytes).map(|()| bytes)
    }

    /// The bytes in `range`, if they are in memory and so need no copy.
    fn in_memory(&self, _range: Range<u64>) -> Option<Bytes> {
        None
    }
}

/// The bytes of one file.
pub type Contents = Arc<dyn RangedRead>;

/// The one failure to read that is the fault of a file's contents.
#[derive(Debug)]
pub(crate) struct BeyondEnd;

impl fmt::Display for BeyondEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("it refers to bytes beyond its end")
    }
}

impl std::error::Error for BeyondEnd {}

impl dyn RangedRead {
    /// Whether there are no bytes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    fn has(&self, offset: u64, len: u64) -> bool {
        offset.checked_add(len).is_some_and(|end| end <= self.len())
    }

    fn check(&self, offset: u64, len: u64) -> io::Result<()> {
        if self.has(offset, len) {
            Ok(())
        } else {
            Err(io::Error::new(io::ErrorKind::UnexpectedEof, BeyondEnd))
        }
    }

    /// Fills `buffer` with the bytes at `offset`. Only asking for more than there are is an `UnexpectedEof`.
    pub fn read_into(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.check(offset, buffer.len() as u64)?;
        self.fill(offset, buffer)
    }

    /// The bytes in `range`.
    pub fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        let len = range.end - range.start;
        self.check(range.start, len)?;
        self.in_memory(range.clone())
            .map_or_else(|| self.fetch(range.start, len as usize).map(Bytes::from), Ok)
    }

    /// The `len` bytes from `offset` on as contents of their own, if there are that many.
    pub fn slice(self: &Arc<Self>, offset: u64, len: u64) -> Option<Contents> {
        self.has(offset, len).then(|| Arc::new(Slice { whole: self.clone(), offset, len }) as _)
    }

    /// The same contents, after one read of `range`, which then serves all reads within it.
    pub fn prefetch(self: &Arc<Self>, range: Range<u64>) -> io::Result<Contents> {
        Ok(Arc::new(Prefetched { whole: self.clone(), offset: range.start, bytes: self.read(range)? }))
    }

    /// Everything from `position` on, as a stream.
    pub fn stream_from(self: &Arc<Self>, position: u64) -> ContentsReader {
        ContentsReader { contents: self.clone(), position }
    }
}

impl RangedRead for Bytes {
    fn len(&self) -> u64 {
        Bytes::len(self) as u64
    }

    fn fill(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        (&self[offset as usize..]).read_exact(buffer)
    }

    fn in_memory(&self, range: Range<u64>) -> Option<Bytes> {
        Some(self.slice(range.start as usize..range.end as usize))
    }
}

#[derive(Debug)]
struct Slice {
    whole: Contents,
    offset: u64,
    len: u64,
}

impl RangedRead for Slice {
    fn len(&self) -> u64 {
        self.len
    }

    fn fill(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.whole.fill(self.offset + offset, buffer)
    }
}

struct Prefetched {
    whole: Contents,
    /// Where `bytes` are in `whole`.
    offset: u64,
    bytes: Bytes,
}

impl Debug for Prefetched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes at {} of {:?}", self.bytes.len(), self.offset, self.whole)
    }
}

impl RangedRead for Prefetched {
    fn len(&self) -> u64 {
        self.whole.len()
    }

    fn fill(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        match self.in_memory(offset..offset + buffer.len() as u64) {
            Some(bytes) => bytes.fill(0, buffer),
            None => self.whole.fill(offset, buffer),
        }
    }

    fn in_memory(&self, range: Range<u64>) -> Option<Bytes> {
        let within = range.start.checked_sub(self.offset)?..range.end - self.offset;
        self.bytes.get(within.start as usize..within.end as usize).map(|bytes| self.bytes.slice_ref(bytes))
    }
}

/// The rest of some [`Contents`].
#[derive(Debug)]
pub struct ContentsReader {
    contents: Contents,
    position: u64,
}

impl Read for ContentsReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.contents.len().saturating_sub(self.position).min(buffer.len() as u64) as usize;
        if count > 0 {
            self.contents.read_into(self.position, &mut buffer[..count])?;
        }
        self.position += count as u64;
        Ok(count)
    }
}
