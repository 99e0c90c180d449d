//! One buffer of a message, of which any stretch can be read.

use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::sync::OnceLock;

use arrow_buffer::{ArrowNativeType, Buffer, MutableBuffer, ScalarBuffer};
use arrow_ipc::CompressionType;
use runjoin::{Error, Result};

use super::{fault, fill};
use crate::Stored;

/// In place of a compressed buffer's decoded length: the bytes were left as they are.
const NOT_COMPRESSED: i64 = -1;
/// No more bytes than this can come of one compressed byte.
const MAX_LZ4_RATIO: u64 = 256;
const MAX_ZSTD_RATIO: u64 = 1 << 15;
const READ_BYTES: usize = 128 << 10;

/// A buffer in the file. A compressed one cannot be cut, so it is decoded whole, once, when first read.
pub struct Extent {
    stored: Stored,
    codec: Option<CompressionType>,
    form: OnceLock<Result<Form>>,
    decoded: OnceLock<Result<Buffer>>,
}

enum Form {
    Plain(Stored),
    Compressed { frames: Stored, len: usize },
}

impl Extent {
    pub fn new(stored: Stored, codec: Option<CompressionType>) -> Self {
        Self { stored, codec, form: OnceLock::new(), decoded: OnceLock::new() }
    }

    fn form(&self) -> Result<&Form> {
        let read = || {
            let Some(codec) = self.codec.filter(|_| !self.stored.is_empty()) else {
                return Ok(Form::Plain(self.stored.clone()));
            };
            let mut prefix = [0; 8];
            fill(&self.stored, &mut prefix, 0)?;
            let frames = self.stored.slice(8, self.stored.len() - 8).expect("the prefix was read");
            let ratio = if codec == CompressionType::ZSTD { MAX_ZSTD_RATIO } else { MAX_LZ4_RATIO };
            match i64::from_le_bytes(prefix) {
                NOT_COMPRESSED => Ok(Form::Plain(frames)),
                len if len as u64 <= frames.len() * ratio => {
                    Ok(Form::Compressed { frames, len: len as usize })
                }
                len => Err(fault(format_args!("{} compressed bytes claim to hold {len}", frames.len()))),
            }
        };
        self.form.get_or_init(read).as_ref().map_err(Error::clone)
    }

    /// The number of bytes, once decoded.
    pub fn len(&self) -> Result<usize> {
        Ok(match self.form()? {
            Form::Plain(stored) => stored.len() as usize,
            Form::Compressed { len, .. } => *len,
        })
    }

    /// The memory held from the first read on.
    pub fn held_bytes(&self) -> Result<usize> {
        Ok(if let Form::Compressed { len, .. } = self.form()? { *len } else { 0 })
    }

    /// Some of the decoded bytes, aligned for any type.
    pub fn read(&self, range: Range<usize>) -> Result<Buffer> {
        if range.start > range.end || range.end > self.len()? {
            return Err(fault("an offset or a length points outside its buffer"));
        }
        match self.form()? {
            _ if range.is_empty() => Ok(MutableBuffer::new(0).into()),
            Form::Plain(stored) => {
                let mut bytes = MutableBuffer::from_len_zeroed(range.len());
                fill(stored, &mut bytes, range.start as u64)?;
                Ok(bytes.into())
            }
            Form::Compressed { frames, len } => {
                let whole = self.decoded.get_or_init(|| self.decompress(frames, *len)).clone()?;
                let part = whole.slice_with_length(range.start, range.len());
                // A small part is copied, so that it does not keep the whole alive.
                let shared = range.len() > len / 2 && part.as_ptr().cast::<u128>().is_aligned();
                Ok(if shared { part } else { Buffer::from(part.as_slice()) })
            }
        }
    }

    /// The values at the positions in `range`.
    pub fn values<T: ArrowNativeType>(&self, range: Range<usize>) -> Result<ScalarBuffer<T>> {
        Ok(self.read(scaled(range, size_of::<T>()))?.into())
    }

    fn decompress(&self, frames: &Stored, len: usize) -> Result<Buffer> {
        let decode = || -> io::Result<Vec<u8>> {
            // Only reserved: the pages of a length that is false are never touched.
            let mut bytes = Vec::new();
            bytes.try_reserve_exact(len)?;
            let input = BufReader::with_capacity(READ_BYTES.min(frames.len() as usize), frames.reader());
            match self.codec {
                Some(CompressionType::ZSTD) => {
                    zstd::Decoder::with_buffer(input)?.take(len as u64 + 1).read_to_end(&mut bytes)?
                }
                _ => {
                    lz4_flex::frame::FrameDecoder::new(input).take(len as u64 + 1).read_to_end(&mut bytes)?
                }
            };
            Ok(bytes)
        };
        match decode() {
            Ok(bytes) if bytes.len() == len => Ok(Buffer::from_vec(bytes)),
            Ok(_) => Err(fault("a compressed buffer is not of the length it claims")),
            Err(cause) => Err(fault(format_args!("a buffer cannot be decompressed ({cause})"))),
        }
    }
}

/// `range` in units `factor` times smaller. An overflow gives a range that no buffer has.
pub fn scaled(range: Range<usize>, factor: usize) -> Range<usize> {
    range.start.saturating_mul(factor)..range.end.saturating_mul(factor)
}
