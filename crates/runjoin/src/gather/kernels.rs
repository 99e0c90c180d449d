//! The loops that copy values. Unchecked reads and writes measure 1.3 to 3 times faster here.
#![allow(unsafe_code)]

use std::hint::select_unpredictable;
use std::mem::MaybeUninit;
use std::ops::Range;

use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, Buffer, NullBuffer};
use arrow_data::{ArrayData, ArrayDataBuilder};
use multiversion::multiversion;

use super::selection::{NO_ROW, Selection, Shape, repeat_bits};
use crate::error::Result;
use crate::workers::Workers;

/// Values larger than this are unlikely to be in cache, so reads of them are prefetched.
pub(super) const CACHED_BYTES: usize = 1 << 20;
/// How many reads ahead a prefetch runs.
pub(super) const AHEAD: usize = 32;
/// Stretches shorter than this are quicker taken a bit at a time.
pub(super) const SHORT_BITS: usize = 12;

/// Asks the processor to fetch `values[index]`, which need not exist.
#[inline(always)]
pub fn prefetch<T>(values: &[T], index: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing and cannot fault, whatever the address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(values.as_ptr().wrapping_add(index).cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (values, index);
}

/// Finishes an array that a gather has laid out.
pub(crate) fn finish(builder: ArrayDataBuilder) -> ArrayData {
    // SAFETY: callers copy whole values from arrays of the same type, whose references were checked.
    unsafe { builder.build_unchecked() }
}

/// `values[row]` for each row. [`NO_ROW`] gives the last value. `values` must not be empty.
pub(crate) fn take<T: Copy>(values: &[T], rows: &[u32]) -> Vec<T> {
    take_with(values, rows, |_, value| value)
}

#[inline(always)]
fn take_with<T: Copy>(values: &[T], rows: &[u32], finish: impl Fn(u32, T) -> T) -> Vec<T> {
    let last = values.len().checked_sub(1).expect("rows are taken from at least one value");
    // SAFETY: the index is clamped to `last`, which exists.
    let value = |row: u32| finish(row, unsafe { *values.get_unchecked((row as usize).min(last)) });
    let mut out = Vec::with_capacity(rows.len());
    if size_of_val(values) > CACHED_BYTES && rows.len() > AHEAD {
        out.extend(rows.iter().zip(&rows[AHEAD..]).map(|(&row, &later)| {
            prefetch(values, (later as usize).min(last));
            value(row)
        }));
    }
    out.extend(rows[out.len()..].iter().map(|&row| value(row)));
    out
}

/// The selected values. A missing row gives zero, so that no other row's value lies under its null.
pub(super) fn select<T: Copy + Default>(values: &[T], selection: &Selection) -> Vec<T> {
    let take = |rows: &[u32]| match selection.has_missing() {
        true => {
            take_with(values, rows, |row, value| select_unpredictable(row == NO_ROW, T::default(), value))
        }
        false => take(values, rows),
    };
    match selection.shape() {
        Shape::Indices(rows) => take(rows),
        Shape::Range(range) => values[range.start as usize..range.end as usize].to_vec(),
        Shape::Ranges(ranges) => copy_ranges(values, ranges, selection.len()),
        Shape::Repeats { rows, ends } => repeat(&take(rows), ends),
    }
}

/// How many values make a cache line. A short stretch is written as that many, and the next overwrites the excess.
const fn line_of<T>() -> usize {
    64usize.div_ceil(size_of::<T>())
}

/// The `len` values in `ranges`.
fn copy_ranges<T: Copy>(values: &[T], ranges: &[Range<u32>], len: usize) -> Vec<T> {
    let (line, far) = (line_of::<T>(), size_of_val(values) > CACHED_BYTES);
    let mut out = Vec::with_capacity(len + line);
    let (spare, mut filled) = (out.spare_capacity_mut(), 0);
    for (i, range) in ranges.iter().enumerate() {
        if far && let Some(later) = ranges.get(i + AHEAD / 2) {
            prefetch(values, later.start as usize);
            prefetch(values, later.start as usize + line - 1);
        }
        let (start, count) = (range.start as usize, range.len());
        match values.get(start..start + line) {
            Some(whole) if count <= line => _ = spare[filled..filled + line].write_copy_of_slice(whole),
            _ => copy_exactly(&values[start..start + count], &mut spare[filled..filled + count]),
        }
        filled += count;
    }
    // SAFETY: the ranges were written one after another, up to `filled`.
    unsafe { out.set_len(filled) };
    out
}

/// Apart, or the compiler makes one call to `memcpy` of this and of the copy of a whole line.
#[inline(never)]
pub(super) fn copy_exactly<T: Copy>(values: &[T], slots: &mut [MaybeUninit<T>]) {
    slots.write_copy_of_slice(values);
}

/// Each of `values` up to its position in `ends`.
pub(super) fn repeat<T: Copy>(values: &[T], ends: &[u32]) -> Vec<T> {
    let line = line_of::<T>();
    let mut out = Vec::with_capacity(ends.last().map_or(0, |&end| end as usize) + line);
    let (spare, mut filled) = (out.spare_capacity_mut(), 0);
    for (&value, &end) in values.iter().zip(ends) {
        spare[filled..filled + line].fill(MaybeUninit::new(value));
        if end as usize > filled + line {
            spare[filled + line..end as usize].fill(MaybeUninit::new(value));
        }
        filled = end as usize;
    }
    // SAFETY: each step wrote every slot from the end before it to its own.
    unsafe { out.set_len(filled) };
    out
}

/// The selected bits. A missing row gives an arbitrary bit.
pub(super) fn select_bits(bits: &BooleanBuffer, selection: &Selection) -> BooleanBuffer {
    let last = bits.len().checked_sub(1).expect("rows are taken from at least one bit");
    // SAFETY: the index is clamped to `last`, which exists.
    let bit = |row: u32| unsafe { bits.value_unchecked((row as usize).min(last)) };
    match selection.shape() {
        Shape::Indices(rows) => pack_bits(rows, bit),
        Shape::Range(range) => bits.slice(range.start as usize, range.len()),
        Shape::Ranges(ranges) if selection.len() < SHORT_BITS * ranges.len() => {
            pack_bits(selection.indices(), bit)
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
            pack_bits(selection.indices(), bit)
        }
        Shape::Repeats { rows, ends } => repeat_bits(ends, |run| bit(rows[run])),
    }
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
pub(crate) fn present_bits(rows: &[u32]) -> BooleanBuffer {
    pack_bits(rows, |row| row != NO_ROW)
}

/// The part of a new vector that one thread fills.
pub(crate) struct Filler<'a, T>(&'a mut [MaybeUninit<T>]);

impl<T> Filler<'_, T> {
    pub fn extend(&mut self, values: impl ExactSizeIterator<Item = T>) {
        let written = self.0.iter_mut().zip(values).fold(0, |count, (slot, value)| {
            slot.write(value);
            count + 1
        });
        self.0 = &mut std::mem::take(&mut self.0)[written..];
    }
}

impl<T: Copy> Filler<'_, T> {
    pub fn extend_from_slice(&mut self, values: &[T]) {
        let (head, rest) = std::mem::take(&mut self.0).split_at_mut(values.len());
        head.write_copy_of_slice(values);
        self.0 = rest;
    }
}

/// A vector made of parts of the lengths `lens`, each written in full by `fill(part, ..)`, in parallel.
/// Touching new memory costs more than copying into it, so that too is shared among the threads.
pub(crate) fn fill_parts<T: Send>(
    lens: &[usize],
    workers: &Workers,
    fill: impl Fn(usize, &mut Filler<'_, T>) + Sync,
) -> Result<Vec<T>> {
    let total = lens.iter().sum();
    let mut out = Vec::with_capacity(total);
    let mut rest = &mut out.spare_capacity_mut()[..total];
    let parts =
        lens.iter().map(|&len| Filler(rest.split_off_mut(..len).expect("the parts add up to the total")));
    workers.at_most(total * size_of::<T>() / CACHED_BYTES).map(parts.enumerate(), |(part, mut filler)| {
        fill(part, &mut filler);
        assert!(filler.0.is_empty(), "part {part} was left unfilled");
        Ok(())
    })?;
    // SAFETY: the parts cover `total` slots, and each was checked to be written in full.
    unsafe { out.set_len(total) };
    Ok(out)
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

/// The positions of the set bits, each plus `base`.
#[multiversion(targets("x86_64+avx2+popcnt"))]
pub(crate) fn set_positions(bits: &BooleanBuffer, base: u32) -> Vec<u32> {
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
pub(crate) fn last_bits<T: Copy + PartialEq>(values: &[T]) -> BooleanBuffer {
    neighbour_bits(values, true, |own, next| own != next)
}

/// A bit for each value that is greater than the next. `values` must not be empty.
#[multiversion(targets("x86_64+avx2"))]
pub(crate) fn fall_bits<T: Copy + PartialOrd>(values: &[T]) -> BooleanBuffer {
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
pub(crate) fn last_bits_with_nulls(lasts: BooleanBuffer, nulls: Option<&NullBuffer>) -> BooleanBuffer {
    let Some(valid) = nulls.filter(|nulls| nulls.null_count() > 0).map(NullBuffer::inner) else {
        return lasts;
    };
    // The last value's successor counts as differing from it in validity.
    let mut next = BooleanBufferBuilder::new(valid.len());
    next.append_buffer(&valid.slice(1, valid.len() - 1));
    next.append(!valid.value(valid.len() - 1));
    &(&lasts & valid) | &(valid ^ &next.finish())
}

/// The position of the last value of each run; `None` if no two neighbours are equal.
pub(crate) fn run_lasts<T: Copy + PartialEq>(values: &[T]) -> Option<Vec<u32>> {
    let lasts = (!values.is_empty()).then(|| last_bits(values))?;
    (lasts.count_set_bits() < values.len()).then(|| set_positions(&lasts, 0))
}

/// Takes `steps` steps in each of several merges of `own` with `theirs`, which ascend. A lane is a position in
/// both. Each value of `own` that a lane passes gets in `places` the first of `theirs` that is not less.
/// Every lane must have `steps` values of both ahead of it.
#[inline(never)]
pub(crate) fn merge_lanes<T: Copy + Ord, const LANES: usize>(
    own: &[T],
    theirs: &[T],
    mut lanes: [(usize, usize); LANES],
    steps: usize,
    places: &mut [u32],
) -> [(usize, usize); LANES] {
    let fits = |&(at, place): &(usize, usize)| at + steps <= own.len() && place + steps <= theirs.len();
    assert!(lanes.iter().all(fits) && places.len() == own.len());
    for _ in 0..steps {
        for (at, place) in &mut lanes {
            // SAFETY: a step moves a position by one at most, and there is room for `steps` of them.
            let behind = unsafe {
                *places.get_unchecked_mut(*at) = *place as u32;
                theirs.get_unchecked(*place) < own.get_unchecked(*at)
            };
            *place += usize::from(behind);
            *at += usize::from(!behind);
        }
    }
    lanes
}
