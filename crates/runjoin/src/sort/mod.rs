//! A side in key order, whether it came that way or had to be sorted.
//!
//! Either way it is a list of *stretches*, each ascending, with the first and last key of every part known.
//! A sorted input is one stretch; a folder of sorted files, or an external sort, is several.

mod external;
mod permutation;
mod survey;
mod walk;

use std::ops::Range;
use std::sync::Arc;

pub use external::{Stretcher, reduce, sort};
pub use survey::{held_rows_ascend, keys_repeat, nulls_come_first, survey};
pub use walk::{Span, Walk};

use crate::error::Result;
use crate::input::{Columns, Input};
use crate::job::Job;
use crate::key::Bound;
use crate::source::Scan;

/// A side with this many times fewer rows than the other costs little to read again for each share.
const LOPSIDED: u64 = 16;
const SHARES_A_THREAD: usize = 4;

/// A part of a scan, or several in a row, whose keys ascend.
#[derive(Clone, Debug)]
pub struct PartKeys {
    parts: Range<usize>,
    first: Bound,
    last: Bound,
}

/// Parts whose keys ascend from each to the next.
pub type Stretch = Vec<PartKeys>;

/// Joins neighbouring parts into as few stretches as their keys allow.
fn chain(parts: impl IntoIterator<Item = PartKeys>) -> Vec<Stretch> {
    let mut stretches: Vec<Stretch> = Vec::new();
    for part in parts {
        match stretches.last_mut() {
            Some(stretch) if stretch.last().is_some_and(|before| before.last <= part.first) => {
                stretch.push(part)
            }
            _ => stretches.push(vec![part]),
        }
    }
    stretches
}

/// A side that can be walked in key order from any key.
pub struct Ordered {
    pub columns: Columns,
    scan: Arc<dyn Scan>,
    stretches: Vec<Stretch>,
    /// About how many, or 0.
    rows: u64,
    /// The memory that each stretch takes in each thread's walk.
    stretch_bytes: usize,
    _reservation: crate::memory::Reservation,
}

/// A share of an [`Ordered`] side for one thread: the keys after `after`, or exactly some parts.
#[derive(Clone, Debug)]
pub struct Share {
    /// Where the share before this one ends.
    pub after: Option<Bound>,
    /// The greatest key that it may have; `None` for the last share.
    pub through: Option<Bound>,
    /// Where the side is one stretch, so that one key's rows can be shared out too.
    parts: Option<Range<usize>>,
}

impl Ordered {
    /// `input`, which is known to consist of `stretches`.
    pub fn new(job: &Job, input: &Input, stretches: Vec<Stretch>) -> Result<Self> {
        let block_bytes = if stretches.len() > 1 {
            external::piece_bytes(job, &input.columns)
        } else {
            job.sizes.block_bytes
        };
        let mut reservation = job.budget.reservation();
        reservation.set(
            stretches
                .iter()
                .flatten()
                .map(|part| size_of::<PartKeys>() + part.first.len() + part.last.len())
                .sum(),
        );
        Ok(Self {
            columns: input.columns.clone(),
            scan: input.scan_freely(job, block_bytes)?,
            stretches,
            rows: input.facts.rows.unwrap_or(0),
            stretch_bytes: input.facts.part_bytes + external::COPIES_IN_A_WALK * block_bytes,
            _reservation: reservation,
        })
    }

    /// The memory that one thread's walk takes beyond what every thread has anyway.
    pub fn walk_bytes(&self) -> usize {
        self.stretches.len().saturating_sub(1) * self.stretch_bytes
    }

    /// Cuts the side into shares, in order. They are long enough to be worth a search of `other`.
    pub fn shares(&self, other: Option<&Self>, threads: usize) -> Vec<Share> {
        let lasts = self.lasts();
        // A search reads up to a part of each stretch in vain.
        let extra_stretches: usize =
            other.into_iter().chain([self]).map(|side| side.stretches.len().saturating_sub(1)).sum();
        let step = (6 * extra_stretches).min(lasts.len() / threads).max(1);
        let count = lasts.len().div_ceil(step).max(1);
        let end_of = |share: usize| (share + 1 < count).then(|| lasts[(share + 1) * step - 1].clone());
        let share = |share: usize| Share {
            after: share.checked_sub(1).and_then(end_of),
            through: end_of(share),
            parts: (self.stretches.len() <= 1).then(|| share * step..lasts.len().min((share + 1) * step)),
        };
        (0..count).map(share).collect()
    }

    /// Like [`Self::shares`]. A side that is too short to keep the threads busy is cut at keys of `other` instead,
    /// if that is where the work is.
    pub fn shares_of_search(&self, other: &Self, threads: usize) -> Vec<Share> {
        let own = self.shares(Some(other), threads);
        if own.len() >= threads || other.rows / LOPSIDED < self.rows {
            return own;
        }
        let (first, last) =
            (self.stretches.iter().flatten().map(|part| &part.first).min(), self.lasts().pop());
        let mut cuts = other.lasts();
        cuts.retain(|&cut| first <= Some(cut) && Some(cut) < last);
        cuts.dedup();
        if cuts.len() < own.len() {
            return own;
        }
        let step = cuts.len().div_ceil(SHARES_A_THREAD * threads);
        let (ends, mut after) = (cuts.into_iter().step_by(step).cloned().map(Some).chain([None]), None);
        ends.map(|through| Share {
            after: std::mem::replace(&mut after, through.clone()),
            through,
            parts: None,
        })
        .collect()
    }

    /// The last key of each part, in order.
    fn lasts(&self) -> Vec<&Bound> {
        let mut lasts: Vec<&Bound> = self.stretches.iter().flatten().map(|part| &part.last).collect();
        lasts.sort();
        lasts
    }

    /// A key that the side has, less than `bound` and as near to it as is known without reading.
    pub fn key_before(&self, bound: &Bound) -> Option<&Bound> {
        let before = self
            .stretches
            .iter()
            .filter_map(|parts| parts[..parts.partition_point(|part| part.last < *bound)].last());
        before.map(|part| &part.last).max()
    }

    /// A walk of the whole side.
    pub fn walk(&self) -> Walk<'_> {
        Walk::new(self, self.stretches.iter().map(Vec::as_slice))
    }

    /// Calls `visit` on the blocks of `share`, in order, with the entries of each that belong to it.
    pub fn visit(
        &self,
        share: &Share,
        mut visit: impl FnMut(&Span, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        if let Some(parts) = &share.parts {
            let mut walk = Walk::new(self, self.stretches.iter().map(|stretch| &stretch[parts.clone()]));
            while let Some(span) = walk.next()? {
                visit(&span, 0..span.keys.len())?;
            }
            return Ok(());
        }
        let mut walk = self.walk();
        share.after.iter().for_each(|after| walk.skip_to(after));
        while let Some(span) = walk.next()? {
            let start = share.after.as_ref().map_or(0, |after| span.keys.first_after(after));
            let end =
                share.through.as_ref().map_or(span.keys.len(), |through| span.keys.first_after(through));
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
