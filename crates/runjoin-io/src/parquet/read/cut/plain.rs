//! Rewriting the delta and split encodings as plain values, since a piece cannot start in the middle of those.

use std::ops::Range;

use runjoin_runtime::limits::RowLimit;

use crate::parquet::format::FormatResult;
use crate::parquet::format::page::{PageInfo, encoding};
use crate::parquet::format::scratch::Scratch;
use crate::parquet::format::sequential::Sequential;
use crate::ranged::Contents;

pub const UNSUITED: &str = "a page has an encoding that does not suit its column";
const INVALID_DELTAS: &str = "a page has invalid deltas";
const BUFFER_BYTES: usize = 128 << 10;
/// Writers use four or eight.
const MOST_MINIBLOCKS: u64 = 1 << 12;

/// Where in `file` the plain form is of the values of `page`, which are at `place`. Each has `width` bytes, or is a
/// byte array.
pub fn convert(
    place: Range<u64>,
    page: &PageInfo,
    width: Option<u32>,
    limit: RowLimit,
    file: &mut Scratch,
) -> FormatResult<Range<u64>> {
    if page.encoding == encoding::PLAIN || place.is_empty() {
        return Ok(place);
    }
    let (contents, start) = (file.contents(), file.end());
    let deltas = |place: Range<u64>| Deltas::new(Sequential::new(&contents, place), page.values);
    let mut out = Buffered { file, buffer: Vec::new() };
    match (page.encoding, width) {
        (encoding::DELTA_BINARY_PACKED, Some(width @ (4 | 8))) => {
            let mut numbers = deltas(place)?;
            while let Some(number) = numbers.next()? {
                out.write(&number.to_le_bytes()[..width as usize])?;
            }
        }
        (encoding::DELTA_LENGTH_BYTE_ARRAY, None) => {
            let (mut lengths, mut bytes) =
                (deltas(place.clone())?, Sequential::new(&contents, deltas(place)?.after()?));
            while let Some(len) = lengths.next()? {
                out.write(&(len as u32).to_le_bytes())?;
                bytes.take((len as u32).into(), |bytes| out.write(bytes))?;
            }
        }
        (encoding::DELTA_BYTE_ARRAY, _) => {
            let (mut prefixes, rest) = (deltas(place.clone())?, deltas(place)?.after()?);
            let (mut suffixes, mut bytes) =
                (deltas(rest.clone())?, Sequential::new(&contents, deltas(rest)?.after()?));
            let mut value = Vec::new();
            while let Some((prefix, suffix)) = prefixes.next()?.zip(suffixes.next()?) {
                let (prefix, suffix) = (prefix as u32 as usize, suffix as u32 as usize);
                if prefix > value.len() || width.is_some_and(|width| width as usize != prefix + suffix) {
                    return Err(INVALID_DELTAS.into());
                }
                value.truncate(prefix);
                limit.check(prefix + suffix)?;
                bytes.take(suffix as u64, |bytes| {
                    value.extend_from_slice(bytes);
                    Ok(())
                })?;
                if width.is_none() {
                    out.write(&(value.len() as u32).to_le_bytes())?;
                }
                out.write(&value)?;
            }
        }
        (encoding::BYTE_STREAM_SPLIT, Some(width @ 1..)) => {
            interleave(&contents, place, width as usize, &mut out)?
        }
        _ => return Err(UNSUITED.into()),
    }
    Ok(start..out.file.append(&out.buffer)?.end)
}

/// `place` has the first byte of every value, then the second of every value, and so on.
fn interleave(contents: &Contents, place: Range<u64>, width: usize, out: &mut Buffered) -> FormatResult<()> {
    let (count, step) = ((place.end - place.start) as usize / width, BUFFER_BYTES.div_ceil(width));
    for first in (0..count).step_by(step) {
        let len = step.min(count - first);
        let (mut stream, mut values) = (vec![0; len], vec![0; len * width]);
        for byte in 0..width {
            contents.read_into(place.start + (byte * count + first) as u64, &mut stream)?;
            values[byte..].iter_mut().step_by(width).zip(&stream).for_each(|(to, from)| *to = *from);
        }
        out.write(&values)?;
    }
    Ok(())
}

struct Buffered<'a> {
    file: &'a mut Scratch,
    buffer: Vec<u8>,
}

impl Buffered<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> FormatResult<()> {
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() >= BUFFER_BYTES {
            self.file.append(&self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }
}

/// DELTA_BINARY_PACKED numbers, one at a time. Those of 32 bits are the low half.
///
/// ```text
/// values in a block, miniblocks in a block, count, first value
/// for each block: the least step, each miniblock's width in bits, and the miniblocks' packed steps beyond the least
/// ```
struct Deltas {
    input: Sequential,
    miniblocks: u64,
    miniblock_values: u64,
    left: u64,
    /// The value given last, or before that the first.
    value: u64,
    is_first: bool,
    least_step: u64,
    /// Of the block's miniblocks that are yet to begin, last first.
    widths: Vec<u8>,
    width: u64,
    left_in_miniblock: u64,
    /// How many bits of the next byte have been read.
    bits_read: u64,
}

impl Deltas {
    fn new(mut input: Sequential, most: u32) -> FormatResult<Self> {
        let (block_values, miniblocks, left) = (input.varint()?, input.varint()?, input.varint()?);
        let miniblock_values = block_values.checked_div(miniblocks).unwrap_or(0);
        if miniblock_values == 0
            || miniblock_values % 8 != 0
            || miniblocks > MOST_MINIBLOCKS
            || left > most.into()
        {
            return Err(INVALID_DELTAS.into());
        }
        let value = signed(input.varint()?);
        let (least_step, width, left_in_miniblock, bits_read) = (0, 0, 0, 0);
        let (is_first, widths) = (true, Vec::new());
        Ok(Self {
            input,
            miniblocks,
            miniblock_values,
            left,
            value,
            is_first,
            least_step,
            widths,
            width,
            left_in_miniblock,
            bits_read,
        })
    }

    #[inline]
    fn next(&mut self) -> FormatResult<Option<u64>> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        if std::mem::take(&mut self.is_first) {
            return Ok(Some(self.value));
        }
        if self.left_in_miniblock == 0 {
            self.begin_miniblock()?;
        }
        let step = u128::from_le_bytes(self.input.peek()?) >> self.bits_read & ((1 << self.width) - 1);
        self.input.skip((self.bits_read + self.width) / 8)?;
        self.bits_read = (self.bits_read + self.width) % 8;
        self.left_in_miniblock -= 1;
        self.value = self.value.wrapping_add(self.least_step).wrapping_add(step as u64);
        Ok(Some(self.value))
    }

    fn begin_miniblock(&mut self) -> FormatResult<()> {
        if self.widths.is_empty() {
            self.least_step = signed(self.input.varint()?);
            for _ in 0..self.miniblocks {
                self.widths.extend(self.input.array::<1>()?);
            }
            self.widths.reverse();
        }
        self.width = self.widths.pop().filter(|&width| width <= 64).ok_or(INVALID_DELTAS)?.into();
        self.left_in_miniblock = self.miniblock_values;
        Ok(())
    }

    /// Where the bytes are that follow the numbers. The last miniblock is padded to its full length.
    fn after(mut self) -> FormatResult<Range<u64>> {
        while self.next()?.is_some() {}
        let (rest, padding) = (self.input.rest(), self.left_in_miniblock.saturating_mul(self.width));
        Ok(rest.end.min(rest.start + padding.saturating_add(self.bits_read) / 8)..rest.end)
    }
}

fn signed(zigzag: u64) -> u64 {
    (zigzag >> 1) ^ (zigzag & 1).wrapping_neg()
}
