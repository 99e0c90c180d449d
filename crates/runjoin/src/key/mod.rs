//! Step 1 of a join: key columns become one comparable form, a value a run.
//!
//! Whatever its type, a key is a list of [`KeyPart`]s, each 32-bit words, 64-bit words or byte strings. Keys are
//! equal when their parts are, and ascend as their parts do, so hashing, sorting and merging know no types.

mod bind;
mod decoding;
mod edits;
mod exact;
mod form;
mod hash;
pub mod matches;
mod normalize;
mod order;
mod pack;
mod part;
mod reader;
mod short_text;
mod time;

use std::ops::Range;

use arrow_buffer::{BooleanBuffer, NullBuffer};
use runjoin_arrays::gather::{Selection, Shape, bits};
use runjoin_arrays::runs::spans;
use runjoin_runtime::Result;
use runjoin_runtime::workers::Workers;

pub use bind::KeyPair;
pub use hash::{mix, scale};
pub use normalize::normalized;
pub use order::{KeyBound, gallop};
pub use pack::{KeyCoder, NO_CODE, Packing};
pub use part::{KeyPart, PartValues};
pub use reader::{KeyReader, show};
pub use time::{Texts, TimeColumn, TimeScale};

use crate::spec::{JoinOptions, Nulls, Side};

/// Plain keys are treated as runs when those are at least this long on average.
const WORTHWHILE_RUN: usize = 12;

/// The keys of a block: one *entry* for each row, or for each run of rows.
#[derive(Clone, Debug)]
pub struct Keys {
    pub parts: Vec<KeyPart>,
    /// The row after each entry's last, if entries are runs.
    pub ends: Option<Vec<u32>>,
    pub nulls: NullRule,
}

/// How keys with a null in them behave.
#[derive(Clone, Copy, Debug, Default)]
pub struct NullRule {
    /// Whether they sort before all values rather than after.
    pub first: bool,
    /// 0 if they match each other. Otherwise it differs between the sides and breaks their ties, so that
    /// they have a place in the order and yet equal nothing on the other side.
    pub rank: u8,
}

impl NullRule {
    pub fn of(side: Side, options: &JoinOptions) -> Self {
        let rank = if options.nulls_equal { 0 } else { side as u8 + 1 };
        Self { first: options.guaranteed_order == Some(Nulls::First), rank }
    }

    pub fn can_match(self) -> bool {
        self.rank == 0
    }
}

impl Keys {
    /// The number of entries.
    pub fn len(&self) -> usize {
        self.parts[0].len()
    }

    /// The first row of `entry`, which may be one past the last.
    pub fn row_of(&self, entry: usize) -> u32 {
        match &self.ends {
            Some(ends) if entry > 0 => ends[entry - 1],
            _ => entry as u32,
        }
    }

    pub fn rows_of(&self, entries: Range<usize>) -> Range<u32> {
        self.row_of(entries.start)..self.row_of(entries.end)
    }

    /// The entry that has `row`.
    pub fn entry_of(&self, row: usize) -> usize {
        self.ends.as_ref().map_or(row, |ends| ends.partition_point(|&end| end as usize <= row))
    }

    /// Some consecutive entries, with their rows counted from the first.
    pub fn slice(&self, entries: Range<usize>) -> Result<Self> {
        let first_row = self.row_of(entries.start);
        let ends =
            self.ends.as_ref().map(|ends| ends[entries.clone()].iter().map(|end| end - first_row).collect());
        Ok(Self { ends, ..self.take(&Selection::range(entries))? })
    }

    /// The keys of several blocks, of which there is at least one, end to end.
    pub fn concat(chunks: &[&Self], workers: &Workers) -> Result<Self> {
        let part = |part: usize| KeyPart::concat(chunks.iter().map(|keys| &keys.parts[part]), workers);
        let ends = chunks.iter().any(|keys| keys.ends.is_some()).then(|| {
            let mut ends = Vec::new();
            for keys in chunks {
                let base = ends.last().copied().unwrap_or(0);
                ends.extend((1..=keys.len()).map(|entry| base + keys.row_of(entry)));
            }
            ends
        });
        Ok(Self { parts: (0..chunks[0].parts.len()).map(part).collect::<Result<_>>()?, ends, ..*chunks[0] })
    }

    /// The rows of `entries`, in that order.
    pub fn select(&self, entries: Vec<u32>) -> Selection {
        if self.ends.is_none() {
            return Selection::of_rows(entries);
        }
        Selection::of_ranges(entries.iter().map(|&entry| self.rows_of(entry as usize..entry as usize + 1)))
    }

    /// Which entries have no null in any part; `None` if all.
    pub fn complete(&self) -> Option<NullBuffer> {
        self.parts.iter().fold(None, |all, part| NullBuffer::union(all.as_ref(), part.nulls.as_ref()))
    }

    /// Which entries can match anything; `None` if all.
    pub fn matchable(&self) -> Option<NullBuffer> {
        if self.nulls.can_match() { None } else { self.complete() }
    }

    /// How many rows have a null in some part.
    pub fn null_rows(&self) -> usize {
        match (self.complete(), &self.ends) {
            (None, _) => 0,
            (Some(complete), None) => complete.null_count(),
            (Some(complete), Some(ends)) => {
                spans(ends).zip(&complete).filter(|(_, ok)| !ok).map(|(run, _)| run.len()).sum()
            }
        }
    }

    /// The given entries, as keys of one row each.
    pub fn take(&self, entries: &Selection) -> Result<Self> {
        let parts = self.parts.iter().map(|part| part.take(entries)).collect::<Result<_>>()?;
        Ok(Self { parts, ends: None, ..*self })
    }

    /// The same entries with only some of their parts.
    pub fn with_parts(&self, parts: impl std::slice::SliceIndex<[KeyPart], Output = [KeyPart]>) -> Self {
        Self { parts: self.parts[parts].to_vec(), ends: self.ends.clone(), nulls: self.nulls }
    }

    /// The same keys with an entry for each row.
    pub fn by_row(self) -> Result<Self> {
        let Some(ends) = self.ends.clone() else { return Ok(self) };
        self.take(&Selection::new(Shape::Repeats { rows: (0..ends.len() as u32).collect(), ends }))
    }

    /// The same keys with no two neighbouring entries equal.
    pub fn with_whole_runs(self) -> Result<Self> {
        if self.len() == 0 {
            return Ok(self);
        }
        // Words come first, since they leave fewer byte strings to compare.
        let parts =
            [true, false].map(|words| self.parts.iter().filter(move |part| part.has_words() == words));
        let tied = parts
            .into_iter()
            .flatten()
            .fold(BooleanBuffer::new_set(self.len()), |tied, part| part.still_tied(&tied));
        if !tied.has_true() {
            return Ok(self);
        }
        let lasts = bits::set_positions(&!&tied, 0);
        let ends = lasts.iter().map(|&last| self.row_of(last as usize + 1)).collect();
        Ok(Self { ends: Some(ends), ..self.take(&Selection::of_rows(lasts))? })
    }

    /// The same keys as runs, if a sample shows that they come in long ones.
    pub fn with_long_runs(self) -> Result<Self> {
        const SAMPLE: usize = 8 * WORTHWHILE_RUN;
        if self.ends.is_some() || self.len() < 2 * SAMPLE {
            return Ok(self);
        }
        let step = ((self.len() - 1) / SAMPLE - 1) | 1;
        let changes = (0..SAMPLE).map(|i| i * step).filter(|&row| !self.same(row, &self, row + 1));
        if changes.take(SAMPLE / WORTHWHILE_RUN + 1).count() * WORTHWHILE_RUN > SAMPLE {
            Ok(self)
        } else {
            self.with_whole_runs()
        }
    }

    /// Whether two entries hold the same values, a null being the same as a null.
    #[inline]
    pub fn same(&self, entry: usize, other: &Self, other_entry: usize) -> bool {
        self.parts.iter().zip(&other.parts).all(|(own, theirs)| own.same(entry, theirs, other_entry))
    }
}
