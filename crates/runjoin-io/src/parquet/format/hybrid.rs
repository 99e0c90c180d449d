//! The hybrid of run-length encoding and bit packing, which holds levels and dictionary codes.
//!
//! ```text
//! varint(count << 1)      value in whole bytes       a run
//! varint(groups << 1 | 1) groups of eight values     packed values; only the last may be padded
//! ```

use std::ops::Range;

use arrow_buffer::BooleanBuffer;
use bytes::{Buf, Bytes};

use super::{FormatResult, bit_packing, read_varint, write_varint};
use crate::ranged::Contents;

/// The most values unpacked at a time, so that they stay in the first cache.
const UNPACKED_GROUPS: usize = 256;
/// The most bytes that those and their header take.
const STRETCH_BYTES: usize = 32 * UNPACKED_GROUPS + 10;

/// The bits that hold every value up to `largest`.
pub fn width_of(largest: u32) -> u8 {
    (u32::BITS - largest.leading_zeros()) as u8
}

/// Appends `value`, `count` times over.
#[inline]
pub fn encode_run(value: u32, count: usize, width: u8, out: &mut Vec<u8>) {
    write_varint((count as u64) << 1, out);
    out.extend_from_slice(&value.to_le_bytes());
    out.truncate(out.len() - 4 + usize::from(width.div_ceil(8)));
}

fn encode_packed<T: Copy + Default + Into<u32>>(values: &[T], width: u8, out: &mut Vec<u8>) {
    if !values.is_empty() {
        write_varint((values.len().div_ceil(8) as u64) << 1 | 1, out);
        bit_packing::pack(values, width, out);
    }
}

/// Appends `values`: as runs where they repeat for long enough to gain by it, and packed elsewhere.
pub fn encode<T: Copy + Default + Eq + Into<u32>>(values: &[T], width: u8, out: &mut Vec<u8>) {
    // A run costs its header and value, and another header for the packed values after it.
    let shortest_run = (8 * usize::from(3 + width.div_ceil(8))).div_ceil(usize::from(width.max(1))).max(8);
    let (mut packed_from, mut position) = (0, 0);
    while let Some(group) = values[position..].first_chunk::<8>() {
        let value = group[0];
        if !are_all(group, value) {
            position += 8;
            continue;
        }
        let groups = values[position..].as_chunks::<16>().0.iter();
        let whole = 16 * groups.take_while(|group| are_all(group, value)).count();
        let count = whole + values[position + whole..].iter().take_while(|&&other| other == value).count();
        if count < shortest_run {
            position += count / 8 * 8;
            continue;
        }
        encode_packed(&values[packed_from..position], width, out);
        encode_run(value.into(), count, width, out);
        position += count;
        packed_from = position;
    }
    encode_packed(&values[packed_from..], width, out);
}

/// With no branch, so that it takes one vector instruction.
#[inline]
fn are_all<T: Copy + Eq, const N: usize>(group: &[T; N], value: T) -> bool {
    group.iter().fold(true, |all, &other| all & (other == value))
}

/// Appends `bits` as values of width 1. Packed, they are laid out just as Arrow has them.
pub fn encode_bits(bits: &BooleanBuffer, out: &mut Vec<u8>) {
    const SHORTEST_RUN_BYTES: usize = 5;
    let bytes = bits.sliced();
    let bytes = &bytes[..bits.len().div_ceil(8)];
    let packed = |bytes: &[u8], out: &mut Vec<u8>| {
        if !bytes.is_empty() {
            write_varint((bytes.len() as u64) << 1 | 1, out);
            out.extend_from_slice(bytes);
        }
    };
    let (mut packed_from, mut position) = (0, 0);
    for same in bytes[..bits.len() / 8].chunk_by(|a, b| a == b) {
        if same.len() >= SHORTEST_RUN_BYTES && matches!(same[0], 0 | 0xff) {
            packed(&bytes[packed_from..position], out);
            encode_run(u32::from(same[0] & 1), 8 * same.len(), 1, out);
            packed_from = position + same.len();
        }
        position += same.len();
    }
    packed(&bytes[packed_from..], out);
}

/// Appends what `encode` does after its length, as the levels of a version 1 page are stored.
pub fn with_length(out: &mut Vec<u8>, encode: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend([0; 4]);
    encode(out);
    let len = (out.len() - start - 4) as u32;
    out[start..][..4].copy_from_slice(&len.to_le_bytes());
}

/// Some consecutive values.
#[derive(Debug)]
pub enum HybridRun<'a> {
    /// A value and how often it repeats.
    Run(u32, usize),
    Values(&'a [u32]),
}

/// Reads values a stretch at a time, so that a run is never expanded.
pub struct Decoder {
    bytes: Bytes,
    /// What follows `bytes`, if they are too many to hold at once.
    rest: Option<Box<(Contents, Range<u64>)>>,
    width: u8,
    run: (u32, usize),
    /// The groups at the front of `bytes` that are still packed.
    groups: usize,
    unpacked: Vec<u32>,
    /// How many of `unpacked` have been given out.
    taken: usize,
}

impl Decoder {
    pub fn new(bytes: Bytes, width: u8) -> FormatResult<Self> {
        if width > 32 {
            return Err("a page has codes of more than 32 bits".into());
        }
        Ok(Self { bytes, width, run: (0, 0), ..Self::zeros() })
    }

    /// A decoder that reads `range` as it goes.
    pub fn stored(contents: &Contents, range: Range<u64>, width: u8) -> FormatResult<Self> {
        Ok(Self { rest: Some(Box::new((contents.clone(), range))), ..Self::new(Bytes::new(), width)? })
    }

    /// Like [`Self::of_bits`] for bits that are read as it goes.
    pub fn of_stored_bits(contents: &Contents, range: Range<u64>) -> FormatResult<Self> {
        Ok(Self { groups: (range.end - range.start) as usize, ..Self::stored(contents, range, 1)? })
    }

    /// A decoder of bits that are packed with no header, as plain booleans are.
    pub fn of_bits(bytes: Bytes) -> Self {
        Self { groups: bytes.len(), bytes, width: 1, run: (0, 0), ..Self::zeros() }
    }

    /// A decoder of nothing but zeros, for levels that are not stored.
    pub fn zeros() -> Self {
        Self {
            bytes: Bytes::new(),
            rest: None,
            width: 0,
            run: (0, usize::MAX),
            groups: 0,
            unpacked: Vec::new(),
            taken: 0,
        }
    }

    /// Gives `each` the next `count` values.
    pub fn read(&mut self, mut count: usize, mut each: impl FnMut(HybridRun)) -> FormatResult<()> {
        while count > 0 {
            if self.run.1 > 0 {
                let len = count.min(self.run.1);
                each(HybridRun::Run(self.run.0, len));
                self.run.1 -= len;
                count -= len;
            } else if self.taken < self.unpacked.len() {
                let len = count.min(self.unpacked.len() - self.taken);
                each(HybridRun::Values(&self.unpacked[self.taken..][..len]));
                self.taken += len;
                count -= len;
            } else {
                if self.rest.is_some() && self.bytes.len() < STRETCH_BYTES {
                    self.read_on()?;
                }
                self.refill().ok_or("a page ends before its values do")?;
            }
        }
        Ok(())
    }

    /// Appends the next `count` values to `out`.
    pub fn read_into(&mut self, count: usize, out: &mut Vec<u32>) -> FormatResult<()> {
        self.read(count, |stretch| match stretch {
            HybridRun::Run(value, len) => out.resize(out.len() + len, value),
            HybridRun::Values(values) => out.extend_from_slice(values),
        })
    }

    #[cold]
    fn read_on(&mut self) -> FormatResult<()> {
        let Some((contents, range)) = self.rest.as_deref_mut() else { return Ok(()) };
        let end = range.end.min(range.start + 8 * STRETCH_BYTES as u64);
        self.bytes = contents.read(range.start - self.bytes.len() as u64..end)?;
        range.start = end;
        self.rest.take_if(|rest| rest.1.is_empty());
        Ok(())
    }

    fn refill(&mut self) -> Option<()> {
        let width = usize::from(self.width);
        if self.groups == 0 {
            let mut rest = &self.bytes[..];
            let header = read_varint(&mut rest)?;
            let count = u32::try_from(header >> 1).ok()? as usize;
            if header & 1 == 0 {
                let value = rest.split_off(..width.div_ceil(8))?;
                self.run = (value.iter().rfold(0, |value, &byte| value << 8 | u32::from(byte)), count);
            } else {
                self.groups = count;
            }
            self.bytes.advance(self.bytes.len() - rest.len());
        }
        if self.groups > 0 {
            let groups = self.groups.min(UNPACKED_GROUPS);
            // Some writers leave the padding out of the last group.
            let len = self.bytes.len().min(groups * width);
            let values = (8 * len).checked_div(width).unwrap_or(8 * groups);
            self.unpacked.clear();
            bit_packing::unpack(&self.bytes, groups, self.width, &mut self.unpacked);
            self.unpacked.truncate(values);
            self.bytes.advance(len);
            (self.groups, self.taken) = (self.groups - groups, 0);
            return (values > 0).then_some(());
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    fn runs_and_noise(random: &mut StdRng, width: u8) -> Vec<u32> {
        let largest = ((1u64 << width) - 1) as u32;
        let longest_run = *[1, 3, 12, 70, 3000].choose(random).unwrap();
        let mut values = Vec::new();
        for _ in 0..random.random_range(0..6000 / longest_run) {
            values.resize(
                values.len() + random.random_range(1..=longest_run),
                random.random_range(0..=largest),
            );
        }
        values
    }

    fn decode_in_steps(
        bytes: Vec<u8>,
        width: u8,
        count: usize,
        random: &mut StdRng,
    ) -> FormatResult<Vec<u32>> {
        let (mut decoder, mut values) = (Decoder::new(bytes.into(), width)?, Vec::new());
        while values.len() < count {
            decoder.read_into(random.random_range(1..=count - values.len()), &mut values)?;
        }
        Ok(values)
    }

    #[test]
    fn packs_the_example_of_the_specification() {
        let mut bytes = Vec::new();
        encode(&[0u32, 1, 2, 3, 4, 5, 6, 7], 3, &mut bytes);
        assert_eq!(bytes, [0b11, 0b1000_1000, 0b1100_0110, 0b1111_1010]);
    }

    #[test]
    fn values_of_every_width_round_trip() {
        for seed in 0..330 {
            let (random, width) = (&mut StdRng::seed_from_u64(seed), (seed % 33) as u8);
            let (values, mut bytes) = (runs_and_noise(random, width), Vec::new());
            encode(&values, width, &mut bytes);
            assert_eq!(decode_in_steps(bytes, width, values.len(), random).unwrap(), values, "seed {seed}");
        }
    }

    #[test]
    fn sliced_bits_round_trip() {
        for seed in 0..100 {
            let random = &mut StdRng::seed_from_u64(seed);
            let (values, mut bytes) = (runs_and_noise(random, 1), Vec::new());
            let start = random.random_range(0..=values.len().min(20));
            let bits: BooleanBuffer = values.iter().map(|&value| value == 1).collect();
            encode_bits(&bits.slice(start, values.len() - start), &mut bytes);
            let decoded = decode_in_steps(bytes, 1, values.len() - start, random).unwrap();
            assert_eq!(decoded, values[start..], "seed {seed}");
        }
    }

    #[test]
    fn cut_or_random_bytes_give_an_error_or_every_value() {
        for seed in 0..500 {
            let (random, width) = (&mut StdRng::seed_from_u64(seed), (seed % 32 + 1) as u8);
            let (values, mut bytes) = (runs_and_noise(random, width), Vec::new());
            encode(&values, width, &mut bytes);
            bytes.truncate(random.random_range(0..=bytes.len()));
            if let Ok(decoded) = decode_in_steps(bytes.clone(), width, values.len(), random) {
                assert_eq!(decoded, values, "seed {seed}");
            }
            random.fill(&mut bytes[..]);
            assert!(decode_in_steps(bytes, width, 500, random).ok().is_none_or(|values| values.len() == 500));
        }
    }
}
