//! What step 2 of a join gives: ranges of streamed rows against ranges of loaded rows.

use std::ops::Range;

use arrow_buffer::BooleanBuffer;

use crate::gather::kernels::present_bits;
use crate::key::Keys;

/// The matches of consecutive entries (rows or runs) of a streamed block.
#[derive(Debug)]
pub struct Matches<'a> {
    /// The streamed rows covered.
    pub rows: Range<u32>,
    /// The row after each entry's last, if entries are runs.
    pub ends: Option<&'a [u32]>,
    /// For each entry, the position of its first match, or [`crate::gather::NO_ROW`].
    pub first: Vec<u32>,
    /// A bit for each entry that has a match.
    pub matched: BooleanBuffer,
    /// How many consecutive positions each entry matches. `None` if that is never more than one.
    pub counts: Option<Vec<u32>>,
    /// The loaded row at each position. `None` if positions are rows.
    pub order: Option<&'a [u32]>,
}

impl<'a> Matches<'a> {
    /// For `entries` of `keys`, each of which matches the one loaded row in `first` or none.
    pub fn new(keys: &'a Keys, entries: Range<usize>, first: Vec<u32>) -> Self {
        let ends = keys.ends.as_ref().map(|ends| &ends[entries.clone()]);
        Self::of_rows(keys.rows_of(entries), ends, first)
    }

    pub fn of_rows(rows: Range<u32>, ends: Option<&'a [u32]>, first: Vec<u32>) -> Self {
        Self { rows, ends, matched: present_bits(&first), first, counts: None, order: None }
    }

    /// Turns each `first`, which numbers a group, into that group's positions: from its start to the next's.
    pub fn in_groups(mut self, bounds: impl Fn(u32) -> Range<u32>) -> Self {
        let mut counts = vec![0; self.first.len()];
        for entry in self.matched.set_indices() {
            let positions = bounds(self.first[entry]);
            (self.first[entry], counts[entry]) = (positions.start, positions.end - positions.start);
        }
        self.counts = counts.iter().any(|&count| count > 1).then_some(counts);
        self
    }

    /// The streamed rows of an entry.
    #[inline]
    pub fn rows_of(&self, entry: usize) -> Range<u32> {
        match self.ends {
            None => self.rows.start + entry as u32..self.rows.start + entry as u32 + 1,
            Some(ends) => entry.checked_sub(1).map_or(self.rows.start, |before| ends[before])..ends[entry],
        }
    }

    /// How many streamed rows have a match.
    pub fn matched_rows(&self) -> u64 {
        match self.ends {
            None => self.matched.count_set_bits() as u64,
            Some(_) => self.matched.set_indices().map(|entry| self.rows_of(entry).len() as u64).sum(),
        }
    }
}
