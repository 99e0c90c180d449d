//! What step 2 of a join gives: ranges of probe rows against ranges of build rows.

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use runjoin_arrays::gather::bits::{present_bits, set_positions};
use runjoin_arrays::gather::{Selection, Shape};
use runjoin_table::source::Block;

use crate::key::Keys;
use crate::spec::Side;

/// The matches of consecutive entries (rows or runs) of a probe block.
#[derive(Clone, Debug)]
pub struct Matches<'a> {
    /// The probe rows covered.
    pub rows: Range<u32>,
    /// The row after each entry's last, if entries are runs.
    pub ends: Option<&'a [u32]>,
    /// For each entry, the position of its first match, or [`runjoin_arrays::gather::NO_ROW`].
    pub first: Vec<u32>,
    /// A bit for each entry that has a match.
    pub matched: BooleanBuffer,
    /// How many consecutive positions each entry matches. `None` if that is never more than one.
    pub counts: Option<Vec<u32>>,
    /// The build row at each position. `None` if positions are rows.
    pub order: Option<&'a [u32]>,
}

impl<'a> Matches<'a> {
    /// For `entries` of `keys`, each of which matches the one build row in `first` or none.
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
        for entry in set_positions(&self.matched, 0).into_iter().map(|entry| entry as usize) {
            let positions = bounds(self.first[entry]);
            (self.first[entry], counts[entry]) = (positions.start, positions.end - positions.start);
        }
        self.counts = (counts.iter().fold(0, |any, count| any | count) > 1).then_some(counts);
        self
    }

    /// Whether under a quarter of the entries match.
    pub fn are_few(&self) -> bool {
        4 * self.matched.count_set_bits() < self.first.len()
    }

    /// The probe entries.
    #[inline]
    pub fn entries(&self) -> Entries<'a> {
        Entries { first_row: self.rows.start, ends: self.ends, origin: 0 }
    }
}

/// Rows of either side, of which it is now known whether they match. Each row is settled once.
#[derive(Clone, Copy, Debug)]
pub struct Settled<'a> {
    pub side: Side,
    pub block: &'a Arc<Block>,
    pub entries: Entries<'a>,
    /// A bit for each entry.
    pub matched: &'a BooleanBuffer,
    /// Entries that are not set here are being joined elsewhere. `None` if there are none.
    pub here: Option<&'a BooleanBuffer>,
}

impl Settled<'_> {
    /// Those of the `chosen` entries that are settled here.
    pub fn among(&self, chosen: BooleanBuffer) -> BooleanBuffer {
        self.here.map(|here| &chosen & here).unwrap_or(chosen)
    }
}

/// Consecutive rows of a block, taken one by one or in runs.
#[derive(Clone, Copy, Debug)]
pub struct Entries<'a> {
    pub first_row: u32,
    /// The row after each entry's last, counted from `origin`, if entries are runs.
    pub ends: Option<&'a [u32]>,
    pub origin: u32,
}

impl<'a> Entries<'a> {
    /// One entry for each row from `first_row` on.
    pub fn rows_from(first_row: u32) -> Self {
        Self { first_row, ends: None, origin: 0 }
    }

    pub fn of(keys: &'a Keys, entries: Range<usize>) -> Self {
        let first_row = keys.row_of(entries.start);
        Self { first_row, ends: keys.ends.as_ref().map(|ends| &ends[entries]), origin: 0 }
    }

    #[inline]
    pub fn rows(self, entry: usize) -> Range<u32> {
        match self.ends {
            None => self.first_row + entry as u32..self.first_row + entry as u32 + 1,
            Some(ends) => {
                let start = entry.checked_sub(1).map_or(self.first_row, |before| self.origin + ends[before]);
                start..self.origin + ends[entry]
            }
        }
    }

    /// How many rows the `chosen` entries have.
    pub fn count(self, chosen: &BooleanBuffer) -> u64 {
        match self.ends {
            None => chosen.count_set_bits() as u64,
            Some(_) => chosen.set_indices().map(|entry| self.rows(entry).len() as u64).sum(),
        }
    }

    /// The rows of the `chosen` entries.
    pub fn select(self, chosen: &BooleanBuffer) -> Selection {
        match self.ends {
            _ if !chosen.is_empty() && !chosen.has_false() => {
                Selection::new(Shape::Range(self.first_row..self.rows(chosen.len() - 1).end))
            }
            None => Selection::of_mask(self.first_row, chosen),
            Some(_) => Selection::of_ranges(chosen.set_indices().map(|entry| self.rows(entry))),
        }
    }

    /// Each of `rows` as often as its entry among the `chosen` has rows.
    pub fn repeating(self, chosen: &[u32], rows: Vec<u32>) -> Selection {
        if self.ends.is_none() {
            return Selection::new(Shape::Indices(rows));
        }
        let ends = chosen.iter().scan(0, |end, &entry| {
            *end += self.rows(entry as usize).len() as u32;
            Some(*end)
        });
        Selection::new(Shape::Repeats { rows, ends: ends.collect() })
    }

    /// A bit for each row, from one for each entry.
    pub fn spread(self, bits: &BooleanBuffer) -> BooleanBuffer {
        if self.ends.is_none() {
            return bits.clone();
        }
        let mut rows = BooleanBufferBuilder::new(bits.len());
        bits.iter().enumerate().for_each(|(entry, bit)| rows.append_n(self.rows(entry).len(), bit));
        rows.finish()
    }
}
