//! The bytes of a file, read by position so that threads can share it.

use std::io::{self, BufReader, Read};
use std::ops::Range;

use bytes::Bytes;
use parquet::file::reader::{ChunkReader, Length};

use crate::Stored;
use crate::decompress::{Compressed, unreadable};

/// A file or a buffer. Clones share it.
#[derive(Clone, Debug)]
pub enum Storage {
    File(Stored),
    Memory(Bytes),
}

/// The one failure to read that is the fault of a file's contents.
#[derive(Debug)]
pub struct BeyondEnd;

impl std::fmt::Display for BeyondEnd {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("it refers to bytes beyond its end")
    }
}

impl std::error::Error for BeyondEnd {}

impl Storage {
    fn check(&self, start: u64, len: u64) -> io::Result<()> {
        match start.checked_add(len) {
            Some(end) if end <= self.len() => Ok(()),
            _ => Err(io::Error::other(BeyondEnd)),
        }
    }

    pub fn read_into(&self, start: u64, out: &mut [u8]) -> io::Result<()> {
        self.check(start, out.len() as u64)?;
        match self {
            Self::File(file) => file.read_exact_at(out, start),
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
            Self::File(file) => file.len(),
            Self::Memory(bytes) => bytes.len() as u64,
        }
    }
}

/// The crate reports its decompressors' errors as I/O errors too, so these are marked.
impl ChunkReader for Storage {
    type T = BufReader<Compressed<Remainder>>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(BufReader::with_capacity(512, Compressed(self.from(start))))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        Ok(self.read(start..start.saturating_add(length as u64)).map_err(unreadable)?)
    }
}
