//! The loops that copy values. Unchecked reads and writes measure 1.3 to 3 times faster here.
#![allow(unsafe_code)]

use std::hint::select_unpredictable;
use std::mem::MaybeUninit;
use std::ops::Range;

use arrow_data::{ArrayData, ArrayDataBuilder};
use multiversion::multiversion;
use runjoin_runtime::Result;
use runjoin_runtime::workers::Workers;

use super::bits::{last_bits, set_positions};
use super::selection::{NO_ROW, Selection, Shape};
use crate::check;

/// Values larger than this are unlikely to be in cache, so reads of them are prefetched.
pub(super) const CACHED_BYTES: usize = 1 << 20;
/// How many reads ahead a prefetch runs.
pub(super) const AHEAD: usize = 32;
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

/// Like [`prefetch`], for a value that is about to be changed and that another core may hold.
#[inline(always)]
pub fn prefetch_to_write<T>(values: &[T], index: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: as above. The few processors that lack this instruction ignore it.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) values.as_ptr().wrapping_add(index), options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (values, index);
}

/// Finishes an array that a gather has laid out. Only a debug build validates it.
///
/// # Safety
///
/// The buffers and children must make a valid array of the builder's type.
pub unsafe fn finish(builder: ArrayDataBuilder) -> ArrayData {
    // SAFETY: that is the caller's promise.
    let data = unsafe { builder.build_unchecked() };
    if cfg!(debug_assertions)
        && let Err(fault) = check::as_built(&data)
    {
        panic!("a gather made an invalid array: {fault}");
    }
    data
}

/// The highest of `rows`, with `shift` added to each. A shift of one wraps [`NO_ROW`] to the lowest.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn highest(rows: &[u32], shift: u32) -> u32 {
    rows.iter().fold(0, |highest, row| highest.max(row.wrapping_add(shift)))
}

/// `values[row]` for each row. [`NO_ROW`] gives the last value, and any other row that does not exist panics.
pub fn take<T: Copy>(values: &[T], rows: &[u32]) -> Vec<T> {
    if rows.is_empty() || (highest(rows, 0) as usize) < values.len() {
        // SAFETY: every row was just seen to exist.
        return unsafe { take_existing(values, rows) };
    }
    assert!(highest(rows, 1) as usize <= values.len(), "a row is not among {} values", values.len());
    take_or_last(values, rows, |_, value| value)
}

/// # Safety
///
/// Every row must be below the length of `values`.
unsafe fn take_existing<T: Copy>(values: &[T], rows: &[u32]) -> Vec<T> {
    // SAFETY: that is the caller's promise.
    map_rows(values, rows, |row| row as usize, move |row| unsafe { *values.get_unchecked(row as usize) })
}

#[inline(always)]
fn take_or_last<T: Copy>(values: &[T], rows: &[u32], finish: impl Fn(u32, T) -> T + Copy) -> Vec<T> {
    let last = values.len().checked_sub(1).expect("rows are taken from at least one value");
    let place = move |row: u32| (row as usize).min(last);
    // SAFETY: the place is at most `last`, which exists.
    map_rows(values, rows, place, move |row| finish(row, unsafe { *values.get_unchecked(place(row)) }))
}

/// The `value` of each row, with its `place` among `values` fetched ahead. Closures that borrow what they capture
/// would load it again for each row.
#[inline(always)]
fn map_rows<T>(
    values: &[T],
    rows: &[u32],
    place: impl Fn(u32) -> usize + Copy,
    value: impl Fn(u32) -> T + Copy,
) -> Vec<T> {
    let mut out = Vec::with_capacity(rows.len());
    if size_of_val(values) > CACHED_BYTES && rows.len() > AHEAD {
        out.extend(rows.iter().zip(&rows[AHEAD..]).map(move |(&row, &later)| {
            prefetch(values, place(later));
            value(row)
        }));
    }
    out.extend(rows[out.len()..].iter().map(move |&row| value(row)));
    out
}

/// The selected values, which must exist. A missing row gives zero, so that no other row's value lies under its null.
pub(super) fn select<T: Copy + Default>(values: &[T], selection: &Selection) -> Vec<T> {
    assert!(selection.fits(values.len()), "a row is not among {} values", values.len());
    let take = |rows: &[u32]| match selection.has_missing() {
        true => {
            take_or_last(values, rows, |row, value| select_unpredictable(row == NO_ROW, T::default(), value))
        }
        // SAFETY: the selection fits the values, and none of its rows is missing.
        false => unsafe { take_existing(values, rows) },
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

/// The part of a new vector that one thread fills.
pub struct Filler<'a, T>(&'a mut [MaybeUninit<T>]);

impl<T> Filler<'_, T> {
    /// Writes `values` next.
    pub fn extend(&mut self, values: impl ExactSizeIterator<Item = T>) {
        let written = self.0.iter_mut().zip(values).fold(0, |count, (slot, value)| {
            slot.write(value);
            count + 1
        });
        self.0 = &mut std::mem::take(&mut self.0)[written..];
    }
}

impl<T: Copy> Filler<'_, T> {
    /// Copies `values` next.
    pub fn extend_from_slice(&mut self, values: &[T]) {
        let (head, rest) = std::mem::take(&mut self.0).split_at_mut(values.len());
        head.write_copy_of_slice(values);
        self.0 = rest;
    }
}

/// A vector made of parts of the lengths `lens`, each written in full by `fill(part, ..)`, in parallel.
/// Touching new memory costs more than copying into it, so that too is shared among the threads.
pub fn fill_parts<T: Send>(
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

/// The position of the last value of each run; `None` if no two neighbours are equal.
pub fn run_lasts<T: Copy + PartialEq>(values: &[T]) -> Option<Vec<u32>> {
    let lasts = (!values.is_empty()).then(|| last_bits(values))?;
    (lasts.count_set_bits() < values.len()).then(|| set_positions(&lasts, 0))
}

/// Takes `steps` steps in each of several merges of `own` with `theirs`, which ascend. A track is a position in
/// both. Each value of `own` that a track passes gets in `places` the first of `theirs` that is not less.
/// Every track must have `steps` values of both ahead of it.
#[inline(never)]
pub fn merge_interleaved<T: Copy + Ord, const TRACKS: usize>(
    own: &[T],
    theirs: &[T],
    mut tracks: [(usize, usize); TRACKS],
    steps: usize,
    places: &mut [u32],
) -> [(usize, usize); TRACKS] {
    let fits = |&(at, place): &(usize, usize)| {
        at.saturating_add(steps) <= own.len() && place.saturating_add(steps) <= theirs.len()
    };
    assert!(tracks.iter().all(fits) && places.len() == own.len());
    for _ in 0..steps {
        for (at, place) in &mut tracks {
            // SAFETY: a step moves a position by one at most, and there is room for `steps` of them.
            let behind = unsafe {
                *places.get_unchecked_mut(*at) = *place as u32;
                theirs.get_unchecked(*place) < own.get_unchecked(*at)
            };
            *place += usize::from(behind);
            *at += usize::from(!behind);
        }
    }
    tracks
}
