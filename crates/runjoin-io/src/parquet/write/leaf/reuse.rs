//! Finding the Snappy fragments of an input that a page has whole, so that they need not be compressed again.

use std::ops::Range;

use bytes::Bytes;

use crate::parquet::format::fragments::Fragment;

#[derive(Default)]
pub struct Reuse {
    /// Those that are whole, in order, each with its place among the page's plain values.
    pub whole: Vec<Fragment>,
    /// The compressed bytes of one that has begun, and the place of as much of it as has come.
    begun: Option<(Bytes, Range<usize>)>,
}

impl Reuse {
    /// The bytes at `source`, in the page that has `fragment`, go to `position` in this one.
    #[inline]
    pub fn note(&mut self, fragment: &Fragment, source: &Range<usize>, position: usize) {
        let shared = source.start.max(fragment.place.start)..source.end.min(fragment.place.end);
        if shared.is_empty() {
            return;
        }
        let (before, at) = (shared.start - fragment.place.start, position + shared.start - source.start);
        if before == 0 {
            self.begun = Some((fragment.compressed.clone(), at..at));
        }
        let Some((compressed, place)) = &mut self.begun else { return };
        if compressed.as_ptr() == fragment.compressed.as_ptr() && *place == (at.wrapping_sub(before)..at) {
            place.end += shared.len();
            if place.len() == fragment.place.len() {
                // A slice would keep the bytes around it in memory.
                self.whole
                    .push(Fragment { place: place.clone(), compressed: Bytes::copy_from_slice(compressed) });
            }
        }
    }
}
