//! Reading a stretch of a file from front to back, a buffer at a time.

use std::ops::Range;

use super::{FormatResult, read_varint};
use crate::ranged::Contents;

const BUFFER_BYTES: u64 = 64 << 10;
/// The furthest that [`Sequential::peek`] looks.
const PADDING: usize = 32;
const CUT_SHORT: &str = "a page ends before its values do";

pub struct Sequential {
    contents: Contents,
    rest: Range<u64>,
    /// With padding after the last byte of all.
    buffer: Vec<u8>,
    buffer_start: u64,
}

impl Sequential {
    pub fn new(contents: &Contents, range: Range<u64>) -> Self {
        Self { contents: contents.clone(), buffer_start: range.start, rest: range, buffer: Vec::new() }
    }

    /// Where the bytes yet to be read are.
    #[inline]
    pub fn rest(&self) -> Range<u64> {
        self.rest.clone()
    }

    /// The next bytes, with zeros for any beyond the end.
    #[inline]
    pub fn peek<const N: usize>(&mut self) -> FormatResult<[u8; N]> {
        const { assert!(N <= PADDING) };
        match self.buffered().first_chunk() {
            Some(bytes) => Ok(*bytes),
            None => Ok(*self.fill()?.first_chunk().expect("the buffer is padded")),
        }
    }

    #[inline]
    pub fn skip(&mut self, len: u64) -> FormatResult<()> {
        if len > self.rest.end - self.rest.start {
            return Err(CUT_SHORT.into());
        }
        self.rest.start += len;
        Ok(())
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> FormatResult<[u8; N]> {
        let bytes = self.peek()?;
        self.skip(N as u64).map(|()| bytes)
    }

    pub fn varint(&mut self) -> FormatResult<u64> {
        let bytes = self.peek::<10>()?;
        let mut rest = &bytes[..];
        let value = read_varint(&mut rest).ok_or("a page has an invalid number")?;
        self.skip((bytes.len() - rest.len()) as u64).map(|()| value)
    }

    /// Gives `each` the next `len` bytes, some at a time.
    pub fn take(
        &mut self,
        mut len: u64,
        mut each: impl FnMut(&[u8]) -> FormatResult<()>,
    ) -> FormatResult<()> {
        if len > self.rest.end - self.rest.start {
            return Err(CUT_SHORT.into());
        }
        while len > 0 {
            let bytes = if self.buffered().is_empty() { self.fill()? } else { self.buffered() };
            let count = len.min(bytes.len() as u64);
            each(&bytes[..count as usize])?;
            self.rest.start += count;
            len -= count;
        }
        Ok(())
    }

    #[inline]
    fn buffered(&self) -> &[u8] {
        self.buffer.get((self.rest.start - self.buffer_start) as usize..).unwrap_or_default()
    }

    #[cold]
    fn fill(&mut self) -> FormatResult<&[u8]> {
        let len = (self.rest.end - self.rest.start).min(BUFFER_BYTES);
        self.buffer.resize(len as usize, 0);
        self.buffer_start = self.rest.start;
        self.contents.read_into(self.rest.start, &mut self.buffer)?;
        if len < BUFFER_BYTES {
            self.buffer.extend([0; PADDING]);
        }
        Ok(&self.buffer)
    }
}
