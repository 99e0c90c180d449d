//! One buffer of a message, of which any stretch can be read.

use std::io::{BufReader, Read};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow_buffer::{ArrowNativeType, Buffer, MutableBuffer, ScalarBuffer};
use arrow_ipc::CompressionType;
use runjoin::{Error, Result};
use runjoin_runtime::workers::Workers;

use super::{fault, fill};
use crate::decompress::{Compressed, DecompressFailure, FRAME_HEADER_BYTES, ZstdReader, zstd_window};
use crate::ranged::{Contents, Copies};

/// In place of a compressed buffer's decoded length: the bytes were left as they are.
const NOT_COMPRESSED: i64 = -1;
/// No more bytes than this can come of one compressed byte.
const MAX_LZ4_RATIO: u64 = 256;
const MAX_ZSTD_RATIO: u64 = 1 << 15;
const READ_BYTES: usize = 128 << 10;

/// The memory for a part's decompressed buffers, and the disk for those that do not fit in it.
pub struct Overflow {
    room: AtomicUsize,
    copies: Copies,
}

impl Overflow {
    pub fn new(room: usize, spill_dir: Option<PathBuf>) -> Self {
        Self { room: room.into(), copies: Copies::new(spill_dir) }
    }
}

/// A buffer in the file. A compressed one cannot be cut, so it is decoded whole, once, when first read.
pub struct StoredBuffer {
    stored: Contents,
    codec: Option<CompressionType>,
    form: OnceLock<Result<BufferForm>>,
    decoded: OnceLock<Result<Expanded>>,
    overflow: Option<Arc<Overflow>>,
}

enum Expanded {
    InMemory(Buffer),
    OnDisk(Contents),
}

enum BufferForm {
    Plain(Contents),
    Compressed { frames: Contents, len: usize, window: usize },
}

impl StoredBuffer {
    pub fn new(stored: Contents, codec: Option<CompressionType>, overflow: Option<Arc<Overflow>>) -> Self {
        Self {
            stored,
            codec,
            overflow: overflow.filter(|_| codec.is_some()),
            form: OnceLock::new(),
            decoded: OnceLock::new(),
        }
    }

    fn form(&self) -> Result<&BufferForm> {
        let read = || {
            let Some(codec) = self.codec.filter(|_| !self.stored.is_empty()) else {
                return Ok(BufferForm::Plain(self.stored.clone()));
            };
            let mut head = [0; 8 + FRAME_HEADER_BYTES];
            let head = &mut head[..(self.stored.len() as usize).clamp(8, 8 + FRAME_HEADER_BYTES)];
            fill(&self.stored, head, 0)?;
            let (&prefix, frame) = head.split_first_chunk().expect("it has at least 8 bytes");
            let frames = self.stored.slice(8, self.stored.len() - 8).expect("the prefix was read");
            let ratio = if codec == CompressionType::ZSTD { MAX_ZSTD_RATIO } else { MAX_LZ4_RATIO };
            match i64::from_le_bytes(prefix) {
                NOT_COMPRESSED => Ok(BufferForm::Plain(frames)),
                len if len as u64 <= frames.len() * ratio => Ok(BufferForm::Compressed {
                    frames,
                    len: len as usize,
                    window: window(frame).min(len as usize),
                }),
                len => Err(fault(format_args!("{} compressed bytes claim to hold {len}", frames.len()))),
            }
        };
        self.form.get_or_init(read).as_ref().map_err(Error::clone)
    }

    /// The number of bytes, once decoded.
    pub fn len(&self) -> Result<usize> {
        Ok(match self.form()? {
            BufferForm::Plain(stored) => stored.len() as usize,
            BufferForm::Compressed { len, .. } => *len,
        })
    }

    /// The memory held from the first read on.
    pub fn held_bytes(&self) -> Result<usize> {
        Ok(if let BufferForm::Compressed { len, .. } = self.form()? { *len } else { 0 })
    }

    /// The memory that its decompressor needs for what it has just given.
    pub fn window(&self) -> Result<usize> {
        Ok(if let BufferForm::Compressed { window, .. } = self.form()? { *window } else { 0 })
    }

    /// Some of the decoded bytes, aligned for any type.
    pub fn read(&self, range: Range<usize>) -> Result<Buffer> {
        if range.start > range.end || range.end > self.len()? {
            return Err(fault("an offset or a length points outside its buffer"));
        }
        let stored = match self.form()? {
            _ if range.is_empty() => return Ok(MutableBuffer::new(0).into()),
            BufferForm::Plain(stored) => stored,
            BufferForm::Compressed { frames, len, .. } => {
                match self.decoded.get_or_init(|| self.decompress(frames, *len)) {
                    Ok(Expanded::OnDisk(stored)) => stored,
                    Ok(Expanded::InMemory(whole)) => {
                        let part = whole.slice_with_length(range.start, range.len());
                        // A small part is copied, so that it does not keep the whole alive.
                        let shared = range.len() > len / 2 && part.as_ptr().cast::<u128>().is_aligned();
                        return Ok(if shared { part } else { Buffer::from(part.as_slice()) });
                    }
                    Err(error) => return Err(error.clone()),
                }
            }
        };
        let mut bytes = MutableBuffer::from_len_zeroed(range.len());
        fill(stored, &mut bytes, range.start as u64)?;
        Ok(bytes.into())
    }

    /// The values at the positions in `range`.
    pub fn values<T: ArrowNativeType>(&self, range: Range<usize>) -> Result<ScalarBuffer<T>> {
        Ok(self.read(scaled(range, size_of::<T>()))?.into())
    }

    fn decompress(&self, frames: &Contents, len: usize) -> Result<Expanded> {
        let input = Compressed(frames.stream_from(0));
        let decompressor: Box<dyn Read> = match self.codec {
            // Its window is among the source's facts.
            Some(CompressionType::ZSTD) => Box::new(ZstdReader::new(input, |_, _| Ok(()))),
            _ => {
                let input = BufReader::with_capacity(READ_BYTES.min(frames.len() as usize), input);
                Box::new(lz4_flex::frame::FrameDecoder::new(input))
            }
        };
        let mut decompressor = decompressor.take(len as u64 + 1);
        let is_full = |overflow: &&Overflow| {
            overflow.room.try_update(Relaxed, Relaxed, |room| room.checked_sub(len)).is_err()
        };
        let decoded = match self.overflow.as_deref().filter(is_full) {
            Some(overflow) => {
                Expanded::OnDisk(overflow.copies.copy("a buffer", &mut decompressor, &Workers::default())?)
            }
            None => {
                // Only reserved: the pages of a length that is false are never touched.
                let mut bytes = Vec::new();
                bytes
                    .try_reserve_exact(len)
                    .map_err(|_| fault(format_args!("a buffer claims to hold {len} bytes")))?;
                decompressor.read_to_end(&mut bytes).map_err(|cause| {
                    match DecompressFailure::from(cause) {
                        DecompressFailure::Unreadable(cause) => {
                            Error::Io { kind: cause.kind(), message: cause.to_string() }
                        }
                        DecompressFailure::Refused(error) => error,
                        DecompressFailure::Corrupt(cause) => {
                            fault(format_args!("a buffer cannot be decompressed ({cause})"))
                        }
                    }
                })?;
                Expanded::InMemory(Buffer::from_vec(bytes))
            }
        };
        match decompressor.limit() {
            1 => Ok(decoded),
            _ => Err(fault("a compressed buffer is not of the length it claims")),
        }
    }
}

/// The history that Zstandard needs, or the blocks that LZ4 holds, for the frame that begins with `head`.
fn window(head: &[u8]) -> usize {
    match head {
        [0x04, 0x22, 0x4d, 0x18, _, block_size, ..] => 3 << (8 + 2 * (block_size >> 4 & 7)),
        _ => zstd_window(head),
    }
}

/// `range` in units `factor` times smaller. An overflow gives a range that no buffer has.
pub fn scaled(range: Range<usize>, factor: usize) -> Range<usize> {
    range.start.saturating_mul(factor)..range.end.saturating_mul(factor)
}
