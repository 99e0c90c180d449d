//! The loops that copy byte strings between offsets. Unchecked reads and writes measure as in [`super::kernels`].
#![allow(unsafe_code)]

use std::hint::select_unpredictable;
use std::ops::Range;

use arrow_array::OffsetSizeTrait;

use super::kernels::{AHEAD, CACHED_BYTES, copy_exactly, prefetch};

/// Some byte strings that have been found, and are yet to be copied.
pub(super) struct Located<In, Out> {
    starts: Vec<In>,
    /// Once they are copied. Meaningless if `total` overflows `Out`.
    offsets: Vec<Out>,
    pub total: usize,
    longest: usize,
}

impl<In: OffsetSizeTrait, Out: OffsetSizeTrait> Located<In, Out> {
    pub fn new(offsets: &[In], rows: &[u32]) -> Self {
        let count = offsets.len().checked_sub(1).expect("there is one more offset than strings");
        let far = size_of_val(offsets) > CACHED_BYTES;
        let mut starts = Vec::with_capacity(rows.len());
        let mut ends = Vec::with_capacity(rows.len() + 1);
        ends.push(Out::usize_as(0));
        let (mut total, mut longest) = (0, 0);
        let slots = starts.spare_capacity_mut().iter_mut().zip(ends.spare_capacity_mut());
        for (i, (&row, (start_slot, end_slot))) in rows.iter().zip(slots).enumerate() {
            if far && let Some(&later) = rows.get(i + AHEAD) {
                prefetch(offsets, (later as usize).min(count));
            }
            // SAFETY: both indices are clamped to `count`, which exists. So a missing row is empty.
            let (start, end) = unsafe {
                (
                    *offsets.get_unchecked((row as usize).min(count)),
                    *offsets.get_unchecked((row as usize + 1).min(count)),
                )
            };
            let len = (end - start).as_usize();
            (total, longest) = (total + len, longest.max(len));
            // An empty string at the very end would leave no whole block to read.
            start_slot.write(select_unpredictable(len == 0, In::usize_as(0), start));
            end_slot.write(Out::usize_as(total));
        }
        // SAFETY: the loop wrote one slot of each for every row.
        unsafe {
            starts.set_len(rows.len());
            ends.set_len(rows.len() + 1);
        }
        Self { starts, offsets: ends, total, longest }
    }

    /// The offsets and the bytes of the copy.
    pub fn copy(self, data: &[u8]) -> (Vec<Out>, Vec<u8>) {
        let bytes = match self.longest {
            ..=16 => self.copy_in_blocks::<16>(data),
            longest if longest <= 32 || self.total < 12 * self.starts.len() => {
                self.copy_in_blocks::<32>(data)
            }
            _ => self.copy_in_blocks::<64>(data),
        };
        (self.offsets, bytes)
    }

    /// Short strings are copied as one block of a fixed size, whose excess the next string overwrites.
    fn copy_in_blocks<const BLOCK: usize>(&self, data: &[u8]) -> Vec<u8> {
        let far = data.len() > CACHED_BYTES;
        let mut out = Vec::with_capacity(self.total + BLOCK);
        let spare = out.spare_capacity_mut();
        let mut filled = 0;
        for (i, (start, end)) in self.starts.iter().zip(&self.offsets[1..]).enumerate() {
            if far && let Some(later) = self.starts.get(i + AHEAD) {
                prefetch(data, later.as_usize());
                prefetch(data, later.as_usize() + BLOCK - 1);
            }
            let (start, len) = (start.as_usize(), end.as_usize() - filled);
            match data.get(start..start + BLOCK) {
                Some(block) if len <= BLOCK => _ = spare[filled..filled + BLOCK].write_copy_of_slice(block),
                _ => copy_exactly(&data[start..start + len], &mut spare[filled..filled + len]),
            }
            filled += len;
        }
        // SAFETY: the strings were written one after another, up to `filled`.
        unsafe { out.set_len(filled) };
        out
    }
}

/// The bytes of the strings of `rows`.
pub(super) fn span_of<O: OffsetSizeTrait>(offsets: &[O], rows: &Range<u32>) -> Range<usize> {
    offsets[rows.start as usize].as_usize()..offsets[rows.end as usize].as_usize()
}

/// The offsets and the bytes of a copy of `stretches`, which have `rows` strings of `total` bytes.
pub(super) fn copy_stretches<In: OffsetSizeTrait, Out: OffsetSizeTrait>(
    (offsets, data): (&[In], &[u8]),
    stretches: &[Range<u32>],
    (rows, total): (usize, usize),
) -> (Vec<Out>, Vec<u8>) {
    let (mut ends, mut bytes) = (Vec::with_capacity(rows + 1), Vec::with_capacity(total));
    ends.push(Out::usize_as(0));
    for stretch in stretches {
        let span = span_of(offsets, stretch);
        let (own, shift) =
            (&offsets[stretch.start as usize + 1..][..stretch.len()], bytes.len().wrapping_sub(span.start));
        ends.extend(own.iter().map(|end| Out::usize_as(end.as_usize().wrapping_add(shift))));
        bytes.extend_from_slice(&data[span]);
    }
    (ends, bytes)
}
