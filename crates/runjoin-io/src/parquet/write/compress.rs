//! Making a page of its contents: compression, and the header.

use std::io;

use bytes::Bytes;
use parking_lot::Mutex;
use parquet::basic::CompressionCodec;
use runjoin::{Error, Result};

use crate::Compression;
use crate::parquet::format::fragments::Fragment;
use crate::parquet::format::page::PageInfo;
use crate::parquet::format::write_varint;

/// The crate's default, which is also pyarrow's.
const ZSTD_LEVEL: i32 = 1;
/// A buffer that one giant page made larger than this is not kept.
const KEPT_BYTES: usize = 2 << 20;

pub fn codec_of(compression: Compression) -> CompressionCodec {
    match compression {
        Compression::Snappy => CompressionCodec::SNAPPY,
        Compression::Zstd => CompressionCodec::ZSTD,
        Compression::Lz4 => CompressionCodec::LZ4_RAW,
        Compression::None => CompressionCodec::UNCOMPRESSED,
    }
}

/// A page as it goes into the file.
#[derive(Clone)]
pub struct FinishedPage {
    pub info: PageInfo,
    /// Its header and compressed contents.
    pub bytes: Bytes,
}

/// The last `len` bytes of a page's contents, and the Snappy fragments that are known for some of them.
#[derive(Clone, Copy, Default)]
pub struct Tail<'a> {
    pub len: usize,
    pub fragments: &'a [Fragment],
}

/// A compressor for each thread that works on one row group.
pub struct Compressors {
    pub compression: Compression,
    unused: Mutex<Vec<Compressor>>,
}

impl Compressors {
    pub fn new(compression: Compression) -> Self {
        Self { compression, unused: Mutex::default() }
    }

    pub fn with_one<T>(&self, work: impl FnOnce(&mut Compressor) -> T) -> T {
        let unused = self.unused.lock().pop();
        let mut compressor = unused.unwrap_or_else(|| Compressor::new(self.compression));
        let outcome = work(&mut compressor);
        self.unused.lock().push(compressor);
        outcome
    }
}

/// One thread's compressor and its buffers.
pub struct Compressor {
    compression: Compression,
    snappy: Box<snap::raw::Encoder>,
    zstd: Option<zstd::bulk::Compressor<'static>>,
    contents: Vec<u8>,
    compressed: Vec<u8>,
}

impl Compressor {
    fn new(compression: Compression) -> Self {
        let snappy = Box::new(snap::raw::Encoder::new());
        Self { compression, snappy, zstd: None, contents: Vec::new(), compressed: Vec::new() }
    }

    pub fn codec(&self) -> CompressionCodec {
        codec_of(self.compression)
    }

    /// The page that `info` describes, whose contents `fill` appends.
    pub fn page_with(
        &mut self,
        info: PageInfo,
        tail: Tail,
        fill: impl FnOnce(&mut Vec<u8>),
    ) -> Result<FinishedPage> {
        let mut contents = std::mem::take(&mut self.contents);
        contents.clear();
        fill(&mut contents);
        let page = self.page(info, &contents, tail);
        if contents.capacity() <= KEPT_BYTES {
            self.contents = contents;
        }
        page
    }

    /// The page that `info` describes, with these contents.
    pub fn page(&mut self, mut info: PageInfo, contents: &[u8], tail: Tail) -> Result<FinishedPage> {
        let too_long = || Error::Data("a value is too long for a Parquet page, which holds 2 GiB".into());
        let size = |len: usize| i32::try_from(len).map(|len| len as u32).map_err(|_| too_long());
        info.uncompressed_bytes = size(contents.len())?;
        let compressed =
            self.compress(contents, tail).map_err(|cause| Error::io("cannot compress a page", &cause))?;
        info.compressed_bytes = size(compressed.len())?;
        let mut bytes = Vec::with_capacity(compressed.len() + 40);
        info.write_header(&mut bytes);
        info.header_bytes = bytes.len() as u32;
        bytes.extend_from_slice(compressed);
        if self.compressed.len() > KEPT_BYTES {
            self.compressed = Vec::new();
        }
        Ok(FinishedPage { info, bytes: bytes.into() })
    }

    fn compress<'a>(&'a mut self, contents: &'a [u8], tail: Tail) -> io::Result<&'a [u8]> {
        // Snappy's worst case is the worst of the three.
        let reused: usize = tail
            .fragments
            .iter()
            .map(|fragment| fragment.compressed.len().saturating_sub(fragment.place.len()) + 64)
            .sum();
        let bound = snap::raw::max_compress_len(contents.len()) + reused + 128;
        if self.compression != Compression::None && self.compressed.len() < bound {
            self.compressed = vec![0; bound];
        }
        let out = &mut self.compressed[..];
        let len = match (self.compression, &mut self.zstd) {
            (Compression::None, _) => return Ok(contents),
            (Compression::Snappy, _) if !tail.fragments.is_empty() => {
                around_fragments(&mut self.snappy, contents, tail, out)?
            }
            (Compression::Snappy, _) => self.snappy.compress(contents, out)?,
            (Compression::Lz4, _) => {
                lz4_flex::block::compress_into(contents, out).map_err(io::Error::other)?
            }
            (Compression::Zstd, Some(zstd)) => zstd.compress_to_buffer(contents, out)?,
            (Compression::Zstd, none) => {
                none.insert(zstd::bulk::Compressor::new(ZSTD_LEVEL)?).compress_to_buffer(contents, out)?
            }
        };
        Ok(&out[..len])
    }
}

/// Compresses only what lies between the fragments. A Snappy block is its length and then elements, and those of
/// several blocks can follow one another.
fn around_fragments(
    snappy: &mut snap::raw::Encoder,
    contents: &[u8],
    tail: Tail,
    out: &mut [u8],
) -> io::Result<usize> {
    let length_of = |bytes: &[u8]| {
        let mut length = Vec::new();
        write_varint(bytes.len() as u64, &mut length);
        length
    };
    let (length, shift, mut done) = (length_of(contents), contents.len() - tail.len, 0);
    let mut len = length.len();
    out[..len].copy_from_slice(&length);
    let end = Fragment { place: tail.len..tail.len, compressed: Bytes::new() };
    for Fragment { place, compressed } in tail.fragments.iter().chain([&end]) {
        let between = &contents[done..shift + place.start];
        let (start, size) = (length_of(between).len(), snappy.compress(between, &mut out[len..])?);
        out.copy_within(len + start..len + size, len);
        len += size - start;
        out[len..][..compressed.len()].copy_from_slice(compressed);
        (len, done) = (len + compressed.len(), shift + place.end);
    }
    Ok(len)
}
