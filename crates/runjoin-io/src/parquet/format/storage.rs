//! The bytes of a file, read by position so that threads can share it.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use parquet::file::reader::{ChunkReader, Length};

/// A file or a buffer. Clones share it.
#[derive(Clone, Debug)]
pub enum Storage {
    /// An open file, and how many of its bytes may be read.
    File(Arc<File>, u64),
    Memory(Bytes),
}

impl Storage {
    fn check(&self, start: u64, len: u64) -> io::Result<()> {
        match start.checked_add(len) {
            Some(end) if end <= self.len() => Ok(()),
            _ => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it refers to bytes beyond its end")),
        }
    }

    pub fn read_into(&self, start: u64, out: &mut [u8]) -> io::Result<()> {
        self.check(start, out.len() as u64)?;
        match self {
            Self::File(file, _) => file.read_exact_at(out, start),
            Self::Memory(bytes) => bytes[start as usize..].as_ref().read_exact(out),
        }
    }

    pub fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        self.check(range.start, range.end - range.start)?;
        if let Self::Memory(bytes) = self {
            return Ok(bytes.slice(range.start as usize..range.end as usize));
        }
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.read_into(range.start, &mut bytes)?;
        Ok(bytes.into())
    }

    /// Everything from `position` on.
    pub fn from(&self, position: u64) -> Remainder {
        Remainder { storage: self.clone(), position }
    }
}

/// The rest of a [`Storage`], as a stream.
pub struct Remainder {
    storage: Storage,
    position: u64,
}

impl Read for Remainder {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.storage.len().saturating_sub(self.position).min(out.len() as u64) as usize;
        self.storage.read_into(self.position, &mut out[..len])?;
        self.position += len as u64;
        Ok(len)
    }
}

impl Length for Storage {
    fn len(&self) -> u64 {
        match self {
            Self::File(_, len) => *len,
            Self::Memory(bytes) => bytes.len() as u64,
        }
    }
}

impl ChunkReader for Storage {
    type T = BufReader<Remainder>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(BufReader::with_capacity(512, self.from(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        Ok(self.read(start..start.saturating_add(length as u64))?)
    }
}
