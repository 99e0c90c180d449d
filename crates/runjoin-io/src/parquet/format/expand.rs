//! Decompressing a page into a temporary file, in memory that does not grow with the page.

use std::io::Read;
use std::ops::Range;

use parquet::basic::CompressionCodec as Codec;
use runjoin_runtime::limits::{RowLimit, too_large};

use super::page::{PageInfo, PageLayout};
use super::scratch::Scratch;
use super::sequential::Sequential;
use super::{FormatResult, lz77};
use crate::decompress::{Compressed, DecompressFailure, FRAME_HEADER_BYTES, ZstdReader, zstd_window};
use crate::ranged::Contents;

const COPY_BYTES: usize = 128 << 10;
/// A decompressor's buffers and tables.
const CODEC_BYTES: usize = 768 << 10;
const LZ4_FRAME_MAGIC: [u8; 4] = [0x04, 0x22, 0x4d, 0x18];

/// Whether decompressing takes a window of the size that the writer chose.
pub fn has_window(codec: Codec) -> bool {
    matches!(codec, Codec::ZSTD | Codec::BROTLI)
}

/// The memory that [`expand`] takes.
pub fn memory(contents: &Contents, codec: Codec, page: &PageInfo) -> FormatResult<usize> {
    let len = page.uncompressed_bytes as usize;
    let head = || {
        let start = page.body().start + page.layout(contents)?.uncompressed_prefix();
        Sequential::new(contents, start..page.body().end.min(start + FRAME_HEADER_BYTES as u64))
            .peek::<FRAME_HEADER_BYTES>()
    };
    let window = match codec {
        Codec::ZSTD | Codec::BROTLI if len <= CODEC_BYTES => len,
        Codec::ZSTD => zstd_window(&head()?).min(len),
        Codec::BROTLI => brotli_window(head()?[0]).min(len.next_power_of_two()),
        _ => 0,
    };
    Ok(CODEC_BYTES + window)
}

/// A bound on the window of the stream that begins with the byte `first`.
fn brotli_window(first: u8) -> usize {
    match first {
        // The extension for large windows.
        0x11 => 1 << 30,
        _ if first & 1 == 0 => 1 << 16,
        _ => 1 << (17 + (first >> 1 & 7)),
    }
}

/// Appends the decompressed body of `page` to `out`, and says where it is.
pub fn expand(
    contents: &Contents,
    codec: Codec,
    (page, layout): (&PageInfo, &PageLayout),
    limit: RowLimit,
    out: &mut Scratch,
) -> FormatResult<Range<u64>> {
    page.verify_checksum(contents)?;
    let (start, mut input) = (out.end(), Sequential::new(contents, page.body()));
    let is_compressed = layout.is_compressed && codec != Codec::UNCOMPRESSED;
    let prefix = if is_compressed { layout.uncompressed_prefix() } else { page.compressed_bytes.into() };
    input.take(prefix, |bytes| Ok(out.append(bytes).map(drop)?))?;
    if !is_compressed {
        return Ok(start..out.end());
    }
    let (rest, len) = (input.rest(), u64::from(page.uncompressed_bytes) - prefix);
    let stream = Compressed(contents.stream_from(rest.start).take(rest.end - rest.start));
    let blocks = |blocks: Vec<Range<u64>>, out: &mut Scratch| {
        let decode = if codec == Codec::SNAPPY { lz77::snappy } else { lz77::lz4 };
        let mut out = lz77::Window::new(out, len);
        blocks.into_iter().try_for_each(|block| decode(&mut Sequential::new(contents, block), &mut out))?;
        out.finish()
    };
    match codec {
        _ if len == 0 => {}
        Codec::SNAPPY | Codec::LZ4_RAW => blocks(vec![rest], out)?,
        Codec::GZIP => copy(flate2::read::MultiGzDecoder::new(stream), len, out)?,
        Codec::BROTLI => copy(brotli_decompressor::Decompressor::new(stream, COPY_BYTES), len, out)?,
        // Writers have meant three things by this codec.
        Codec::LZ4 => match hadoop_blocks(Sequential::new(contents, rest.clone()), len)? {
            Some(framed) => blocks(framed, out)?,
            None if input.peek()? == LZ4_FRAME_MAGIC => {
                copy(lz4_flex::frame::FrameDecoder::new(stream), len, out)?
            }
            None => blocks(vec![rest], out)?,
        },
        Codec::ZSTD => {
            // Only the first frame's window was planned for.
            let planned = zstd_window(&input.peek::<FRAME_HEADER_BYTES>()?);
            let most = limit.memory().map_or(usize::MAX, |limit| planned.max(limit / 8));
            let admit = |window: usize, in_use: usize| match in_use <= most {
                true => Ok(()),
                false => Err(too_large("the Zstandard window of a page", 8 * window.min(len as usize))),
            };
            copy(ZstdReader::new(stream, admit), len, out)?;
        }
        _ => return Err("its compression is not supported".into()),
    }
    match out.end() - start == u64::from(page.uncompressed_bytes) {
        true => Ok(start..out.end()),
        false => Err("a page is not of the size that its header gives".into()),
    }
}

/// Appends what `decompressor` gives, and stops as soon as that is more than `len` bytes.
fn copy(decompressor: impl Read, len: u64, out: &mut Scratch) -> FormatResult<()> {
    let (mut decompressor, mut buffer) = (decompressor.take(len + 1), vec![0; COPY_BYTES]);
    loop {
        match decompressor.read(&mut buffer).map_err(DecompressFailure::from)? {
            0 => return Ok(()),
            count => _ = out.append(&buffer[..count])?,
        }
    }
}

/// The blocks of `input`, if each follows its decompressed and its compressed size, and they make `len` bytes.
fn hadoop_blocks(mut input: Sequential, len: u64) -> FormatResult<Option<Vec<Range<u64>>>> {
    let (mut blocks, mut total) = (Vec::new(), 0);
    while input.rest().end - input.rest().start >= 8 {
        total += u64::from(u32::from_be_bytes(input.array()?));
        let stored = u64::from(u32::from_be_bytes(input.array()?));
        blocks.push(input.rest().start..input.rest().start + stored);
        if stored == 0 || input.skip(stored).is_err() {
            return Ok(None);
        }
    }
    Ok((input.rest().is_empty() && total == len).then_some(blocks))
}
