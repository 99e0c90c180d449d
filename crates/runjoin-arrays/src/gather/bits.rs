//! The loops that make and read bitmaps. Unchecked reads and writes measure as in [`super::kernels`].
#![allow(unsafe_code)]

use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, Buffer, NullBuffer};
use multiversion::multiversion;

use super::selection::{NO_ROW, Selection, Shape, repeat_bits};

/// Stretches shorter than this are quicker taken a bit at a time.
pub(crate) const SHORT_BITS: usize = 12;

/// The selected bits. A missing row gives an arbitrary bit.
pub(crate) fn select_bits(bits: &BooleanBuffer, selection: &Selection) -> BooleanBuffer {
    #[cfg(target_arch = "x86_64")]
    if let Some((base, mask)) = selection.mask()
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("popcnt")
    {
        // SAFETY: the processor was just seen to have the instructions.
        return unsafe { extract_bits(&bits.slice(base as usize, mask.len()), mask, selection.len()) };
    }
    match selection.shape() {
        Shape::Indices(rows) => take_bits(bits, rows),
        Shape::Range(range) => bits.slice(range.start as usize, range.len()),
        Shape::Ranges(ranges) if selection.len() < SHORT_BITS * ranges.len() => {
            take_bits(bits, selection.indices())
        }
        Shape::Ranges(ranges) => {
            let mut out = BooleanBufferBuilder::new(selection.len());
            for range in ranges {
                let start = bits.offset() + range.start as usize;
                out.append_packed_range(start..start + range.len(), bits.values());
            }
            out.finish()
        }
        Shape::Repeats { rows, .. } if selection.len() < SHORT_BITS * rows.len() => {
            take_bits(bits, selection.indices())
        }
        Shape::Repeats { rows, ends } => {
            repeat_bits(ends, |run| rows[run] != NO_ROW && bits.value(rows[run] as usize))
        }
    }
}

#[multiversion(targets("x86_64+avx2+bmi2"))]
fn take_bits(bits: &BooleanBuffer, rows: &[u32]) -> BooleanBuffer {
    let last = bits.len().checked_sub(1).expect("rows are taken from at least one bit");
    let (bytes, offset) = (bits.values(), bits.offset());
    let mut words = Vec::with_capacity(rows.len().div_ceil(64));
    for rows in rows.chunks(64) {
        let mut flags = [0; 64];
        for (flag, &row) in flags.iter_mut().zip(rows) {
            let at = offset + (row as usize).min(last);
            // SAFETY: the bit is clamped to `last`, which exists.
            *flag = unsafe { *bytes.get_unchecked(at / 8) } >> (at % 8);
        }
        words.push(u64::from_ne_bytes(std::array::from_fn(|byte| low_bits(flags.as_chunks().0[byte]))));
    }
    BooleanBuffer::new(Buffer::from_vec(words), 0, rows.len())
}

/// The lowest bit of each byte, the first lowest.
#[inline(always)]
fn low_bits(bytes: [u8; 8]) -> u8 {
    ((u64::from_le_bytes(bytes) & 0x0101_0101_0101_0101).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8
}

/// Those of `bits` that are set in `mask`, of which there are `len`.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "bmi2,popcnt")]
fn extract_bits(bits: &BooleanBuffer, mask: &BooleanBuffer, len: usize) -> BooleanBuffer {
    let (mut words, mut word, mut filled) = (vec![0u64; len / 64 + 1], 0, 0);
    for (bits, mask) in bits.bit_chunks().iter_padded().zip(mask.bit_chunks().iter_padded()) {
        let joined = u128::from(std::arch::x86_64::_pext_u64(bits, mask)) << (filled % 64) | u128::from(word);
        words[filled / 64] = joined as u64;
        let is_full = filled % 64 + mask.count_ones() as usize >= 64;
        word = if is_full { (joined >> 64) as u64 } else { joined as u64 };
        filled += mask.count_ones() as usize;
    }
    words[filled / 64] = word;
    BooleanBuffer::new(Buffer::from_vec(words), 0, len)
}

#[inline(always)]
fn pack_bits(rows: &[u32], bit: impl Fn(u32) -> bool) -> BooleanBuffer {
    let pack =
        |rows: &[u32]| rows.iter().enumerate().fold(0u64, |word, (i, &row)| word | u64::from(bit(row)) << i);
    let (whole, rest) = rows.as_chunks::<64>();
    let mut words = Vec::with_capacity(whole.len() + 1);
    for rows in whole {
        words.push(pack(rows).to_le());
    }
    words.push(pack(rest).to_le());
    BooleanBuffer::new(Buffer::from_vec(words), 0, rows.len())
}

/// A set bit for each row that is not [`NO_ROW`].
#[multiversion(targets("x86_64+avx2"))]
pub fn present_bits(rows: &[u32]) -> BooleanBuffer {
    pack_bits(rows, |row| row != NO_ROW)
}

/// For each pattern of eight bits, the positions of those that are set.
static SET_BITS: [[u32; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut cell = 0;
    while cell < 256 * 8 {
        let (pattern, bit) = (cell / 8, cell % 8);
        if pattern >> bit & 1 == 1 {
            table[pattern][(pattern & ((1 << bit) - 1) as usize).count_ones() as usize] = bit as u32;
        }
        cell += 1;
    }
    table
};

/// Writes the positions of the `flags` that are 1, and returns how many they are. `positions` has room for all, and
/// for a multiple of eight.
#[inline(always)]
pub fn flagged(flags: &[u8], positions: &mut [u32]) -> usize {
    let (whole, rest) = flags.as_chunks::<8>();
    let last = (!rest.is_empty()).then(|| std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0)));
    let (mut filled, mut base) = (0, 0);
    let mut add = |flags: [u8; 8]| {
        let pattern = low_bits(flags);
        for (position, bit) in positions[filled..filled + 8].iter_mut().zip(SET_BITS[pattern as usize]) {
            *position = base + bit;
        }
        (filled, base) = (filled + pattern.count_ones() as usize, base + 8);
    };
    for &flags in whole {
        add(flags);
    }
    last.into_iter().for_each(add);
    filled
}

/// The positions of the set bits, each plus `base`.
#[multiversion(targets("x86_64+avx2+popcnt"))]
pub fn set_positions(bits: &BooleanBuffer, base: u32) -> Vec<u32> {
    let count = bits.count_set_bits();
    if count < bits.len() / 16 {
        let mut out = Vec::with_capacity(count);
        out.extend(bits.set_indices_u32().map(|position| base + position));
        return out;
    }
    let mut out = Vec::with_capacity(count + 8);
    let spare = out.spare_capacity_mut();
    let (mut filled, mut base) = (0, base);
    for word in bits.bit_chunks().iter_padded() {
        for pattern in word.to_le_bytes() {
            spare[filled..filled + 8]
                .write_copy_of_slice(&SET_BITS[pattern as usize].map(|bit| base.wrapping_add(bit)));
            filled += pattern.count_ones() as usize;
            base = base.wrapping_add(8);
        }
    }
    // SAFETY: each step wrote eight slots from `filled` on, and then advanced by at most eight.
    unsafe { out.set_len(filled) };
    out
}

/// A bit for each value that differs from the next, and for the last. `values` must not be empty.
#[multiversion(targets("x86_64+avx2"))]
pub fn last_bits<T: Copy + PartialEq>(values: &[T]) -> BooleanBuffer {
    neighbour_bits(values, true, |own, next| own != next)
}

/// A bit for each value that is greater than the next. `values` must not be empty.
#[multiversion(targets("x86_64+avx2"))]
pub fn fall_bits<T: Copy + PartialOrd>(values: &[T]) -> BooleanBuffer {
    neighbour_bits(values, false, |own, next| own > next)
}

#[inline(always)]
fn neighbour_bits<T: Copy>(values: &[T], last: bool, test: impl Fn(T, T) -> bool) -> BooleanBuffer {
    let bits = |own: &[T], next: &[T]| {
        own.iter()
            .zip(next)
            .enumerate()
            .fold(0u64, |word, (i, (&own, &next))| word | u64::from(test(own, next)) << i)
    };
    let (whole, rest) = values[1..].as_chunks::<64>();
    let mut words = Vec::with_capacity(whole.len() + 1);
    for (own, next) in values.as_chunks::<64>().0.iter().zip(whole) {
        words.push(bits(own, next).to_le());
    }
    words.push((bits(&values[64 * whole.len()..], rest) | u64::from(last) << rest.len()).to_le());
    BooleanBuffer::new(Buffer::from_vec(words), 0, values.len())
}

/// Corrects the [`last_bits`] of some values for their nulls, which equal each other and nothing else.
pub fn last_bits_with_nulls(lasts: BooleanBuffer, nulls: Option<&NullBuffer>) -> BooleanBuffer {
    let Some(valid) = nulls.filter(|nulls| nulls.null_count() > 0).map(NullBuffer::inner) else {
        return lasts;
    };
    // The last value's successor counts as differing from it in validity.
    let mut next = BooleanBufferBuilder::new(valid.len());
    next.append_buffer(&valid.slice(1, valid.len() - 1));
    next.append(!valid.value(valid.len() - 1));
    &(&lasts & valid) | &(valid ^ &next.finish())
}
