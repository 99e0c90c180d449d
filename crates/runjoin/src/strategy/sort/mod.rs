//! A side in key order, whether it came that way or had to be sorted.
//!
//! Either way it is a list of *stretches*, each of which ascends. Textbooks call those runs, but here a run is of equal
//! values. A sorted input is one stretch, and a folder of sorted files is several.
//!
//! 1. `survey` reads only the keys, and finds the stretches that an input has already. It gives up early if they are many.
//! 2. Failing that, `external` sorts as many rows as fit in memory, writes them as a stretch, and repeats. Whenever
//!    there are more stretches than can be read at once, it merges some into a longer one.
//! 3. A [`Walk`] merges the remaining stretches as it is read, so the last merge is never written.
//!
//! The first and last keys of some parts are kept as *marks*. With those a walk can start at any key, and the side can
//! be cut into [`Morsel`]s for the threads.

mod external;
mod permutation;
mod stretch;
mod survey;
mod walk;

use std::ops::Range;

use runjoin_runtime::Result;

pub use external::{Stretcher, reduce, sort};
pub use stretch::Outline;
use stretch::{Mark, Stretch};
pub use survey::{KeyOrder, held_rows_ascend, keys_repeat, nulls_come_first, survey};
pub use walk::{SortedBlock, Walk};

use crate::execution::input::{BlockColumns, Input};
use crate::execution::job::Job;
use crate::key::KeyBound;
use crate::memory::Reservation;

/// A side with this many times fewer rows than the other costs little to read again for each morsel.
const LOPSIDED: u64 = 16;
const MORSELS_A_THREAD: usize = 4;
/// An input's readers may take one part in this many of the working memory, to be faster.
const WORKING_FOR_AN_EXTRA_BYTE: usize = 8;

/// A side that can be walked in key order from any key.
pub struct Ordered {
    pub columns: BlockColumns,
    stretches: Vec<Stretch>,
    /// About how many, or 0.
    rows: u64,
    /// What the readers of an input have beyond the least.
    _readers: Option<Reservation>,
}

/// A morsel of an [`Ordered`] side for one thread: the keys after `after`, or exactly some parts.
#[derive(Clone, Debug)]
pub struct Morsel {
    /// Where the morsel before this one ends.
    pub after: Option<KeyBound>,
    /// The greatest key that it may have; `None` for the last morsel.
    pub through: Option<KeyBound>,
    /// Where the side is one stretch, so that one key's rows can be shared out too.
    parts: Option<Range<usize>>,
}

impl Morsel {
    /// The morsels that `cuts`, which ascend, leave between them. All rows of a key are in one.
    fn between<'a>(cuts: impl Iterator<Item = &'a KeyBound>) -> Vec<Self> {
        let (mut ends, mut after) = (cuts.cloned().map(Some).chain([None]).collect::<Vec<_>>(), None);
        ends.dedup();
        let morsel = |through: Option<KeyBound>| Self {
            after: std::mem::replace(&mut after, through.clone()),
            through,
            parts: None,
        };
        ends.into_iter().map(morsel).collect()
    }
}

impl Ordered {
    /// `input`, which is known to consist of the stretches in `outlines`.
    pub fn new(job: &Job, input: &Input, outlines: Vec<Outline>) -> Result<Self> {
        let block_bytes = if outlines.len() > 1 {
            external::segment_bytes(job, &input.columns)
        } else {
            job.sizes.block_bytes
        };
        // A thread may still hold blocks of the part before, so it can have two open of each stretch.
        let extra = input.facts.extra_part_bytes.saturating_mul(2 * outlines.len() * job.sizes.threads);
        let is_ample = extra <= job.sizes.working / WORKING_FOR_AN_EXTRA_BYTE;
        let scan = input.scan_freely(job, block_bytes, if is_ample { 1.0 } else { 0.0 })?;
        let mut reservation = job.budget.reservation();
        reservation.set(if is_ample { extra } else { 0 });
        let stretch = |outline| Stretch::new(job, scan.clone(), outline, input.facts.part_bytes, block_bytes);
        Ok(Self {
            columns: input.columns.clone(),
            stretches: outlines.into_iter().map(stretch).collect(),
            rows: input.facts.rows.unwrap_or(0),
            _readers: Some(reservation),
        })
    }

    /// The memory that one thread's walk takes beyond what every thread has anyway.
    pub fn walk_bytes(&self) -> usize {
        let each = || self.stretches.iter().map(|stretch| stretch.walk_bytes);
        each().sum::<usize>() - each().max().unwrap_or(0)
    }

    /// Cuts the side into morsels, in order. They are long enough to be worth a search of `other`.
    pub fn morsels(&self, other: Option<&Self>, threads: usize) -> Vec<Morsel> {
        let marks = self.marks();
        // A search reads up to a part of each stretch in vain.
        let extra_stretches: usize =
            other.into_iter().chain([self]).map(|side| side.stretches.len().saturating_sub(1)).sum();
        let step = (6 * extra_stretches).min(marks.len() / threads).max(1);
        let cuts = marks[..marks.len().saturating_sub(1)].iter().skip(step - 1).step_by(step);
        let [only] = &self.stretches[..] else { return Morsel::between(cuts.map(|mark| &mark.last)) };
        let (mut after, mut rest) = (None, only.outline.parts.clone());
        let morsel = |cut: Option<&&Mark>| {
            let (through, end) =
                (cut.map(|mark| mark.last.clone()), cut.map_or(rest.end, |mark| mark.part + 1));
            Morsel {
                after: std::mem::replace(&mut after, through.clone()),
                through,
                parts: Some(std::mem::replace(&mut rest.start, end)..end),
            }
        };
        cuts.map(Some).chain([None]).map(morsel).collect()
    }

    /// Like [`Self::morsels`]. A side that is too short to keep the threads busy is cut at keys of `other` instead,
    /// if that is where the work is.
    pub fn morsels_of_search(&self, other: &Self, threads: usize) -> Vec<Morsel> {
        let own = self.morsels(Some(other), threads);
        if own.len() >= threads || other.rows / LOPSIDED < self.rows {
            return own;
        }
        let marks = self.marks();
        let (first, last) = (marks.iter().map(|mark| &mark.first).min(), marks.last().map(|mark| &mark.last));
        let mut cuts: Vec<&KeyBound> = other.marks().into_iter().map(|mark| &mark.last).collect();
        cuts.retain(|&cut| first <= Some(cut) && Some(cut) < last);
        cuts.dedup();
        if cuts.len() < own.len() {
            return own;
        }
        let step = cuts.len().div_ceil(MORSELS_A_THREAD * threads);
        Morsel::between(cuts.into_iter().step_by(step))
    }

    /// Those of all stretches, in the order of their last keys.
    fn marks(&self) -> Vec<&Mark> {
        let mut marks: Vec<&Mark> =
            self.stretches.iter().flat_map(|stretch| &stretch.outline.marks).collect();
        marks.sort_by_key(|mark| &mark.last);
        marks
    }

    /// A key that the side has, less than `bound` and as near to it as is known without reading.
    pub fn key_before(&self, bound: &KeyBound) -> Option<&KeyBound> {
        let marks = self.stretches.iter().map(|stretch| &stretch.outline.marks);
        let before =
            marks.filter_map(|marks| marks[..marks.partition_point(|mark| mark.last < *bound)].last());
        before.map(|mark| &mark.last).max()
    }

    /// A walk of the whole side.
    pub fn walk(&self) -> Walk<'_> {
        Walk::new(&self.columns, &self.stretches)
    }

    /// Calls `visit` on the blocks of `morsel`, in order, with the entries of each that belong to it.
    pub fn visit(
        &self,
        morsel: &Morsel,
        mut visit: impl FnMut(&SortedBlock, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        if let Some(parts) = &morsel.parts {
            let mut walk = Walk::of_parts(&self.columns, &self.stretches[0], parts.clone());
            while let Some(span) = walk.next()? {
                visit(&span, 0..span.keys.len())?;
            }
            return Ok(());
        }
        let mut walk = self.walk();
        morsel.after.iter().for_each(|after| walk.skip_to(&after.successor()));
        while let Some(span) = walk.next()? {
            let start = morsel.after.as_ref().map_or(0, |after| span.keys.first_after(after));
            let end =
                morsel.through.as_ref().map_or(span.keys.len(), |through| span.keys.first_after(through));
            if start < end {
                visit(&span, start..end)?;
            }
            if end < span.keys.len() {
                break;
            }
        }
        Ok(())
    }
}
