//! Parts whose keys ascend, and what is remembered of those keys.

use std::ops::Range;
use std::sync::Arc;

use runjoin_arrays::gather::{Selection, Shape};
use runjoin_runtime::Result;
use runjoin_table::source::Scan;

use super::SortedBlock;
use crate::execution::job::Job;
use crate::key::{KeyBound, Keys};
use crate::memory::spill::{Segment, Spool, SpoolWriter};
use crate::memory::{Reservation, Weight};

/// Of a stretch's block, a walk has the block itself, its share of the merged ones, and their keys.
pub(super) const COPIES_IN_A_WALK: usize = 4;
/// The marks of a side that is one stretch, or is an input, may take one part in this many of the working memory.
pub(super) const WORKING_FOR_A_MARKED_BYTE: usize = 32;

/// The first and the last key of a part.
#[derive(Clone, Debug)]
pub struct Mark {
    pub part: usize,
    pub first: KeyBound,
    pub last: KeyBound,
}

impl Mark {
    fn bytes(&self) -> usize {
        /// Room in a list that grows, and what the allocator spends on two keys.
        const OVERHEAD: usize = 128;
        OVERHEAD + self.first.len() + self.last.len()
    }
}

/// Marks for every part while they fit an allowance, then for every second, every fourth, and so on.
pub(super) struct Marks {
    pub list: Vec<Mark>,
    stride: usize,
    bytes: usize,
    allowance: usize,
}

impl Marks {
    pub fn new(allowance: usize) -> Self {
        Self { list: Vec::new(), stride: 1, bytes: 0, allowance }
    }

    /// Parts come in ascending order. `keys` gives the first and the last, if they are wanted.
    pub fn offer(&mut self, part: usize, keys: impl FnOnce() -> (KeyBound, KeyBound)) {
        if !(part + 1).is_multiple_of(self.stride) {
            return;
        }
        let (first, last) = keys();
        let mark = Mark { part, first, last };
        // One long key must not push out all the others.
        if mark.bytes() > self.allowance / 2 {
            return;
        }
        self.bytes += mark.bytes();
        self.list.push(mark);
        while self.bytes > self.allowance {
            self.stride *= 2;
            self.list.retain(|mark| (mark.part + 1).is_multiple_of(self.stride));
            self.bytes = self.list.iter().map(Mark::bytes).sum();
        }
    }
}

/// Consecutive parts of a scan whose keys ascend from each to the next.
#[derive(Clone, Debug)]
pub struct Outline {
    pub(super) parts: Range<usize>,
    /// For some of the parts, in order. A walk finds its way between them by reading.
    pub(super) marks: Vec<Mark>,
    /// The bytes of the longest key that starts or ends a block.
    pub(super) longest_key: usize,
}

/// An [`Outline`] with its rows.
pub(super) struct Stretch {
    pub scan: Arc<dyn Scan>,
    pub outline: Outline,
    /// The memory that it takes in each thread's walk.
    pub walk_bytes: usize,
    /// The bytes of its rows, or 0 for parts of an input.
    pub bytes: u64,
    _reservation: Reservation,
}

impl Stretch {
    /// An open part of `scan` holds `part_bytes`, and gives blocks of `block_bytes` or of one row.
    pub fn new(
        job: &Job,
        scan: Arc<dyn Scan>,
        outline: Outline,
        part_bytes: usize,
        block_bytes: usize,
    ) -> Self {
        let mut reservation = job.budget.reservation();
        reservation.set(outline.marks.iter().map(Mark::bytes).sum());
        // A walk leaves the other columns of a large row unread.
        let walk_bytes = part_bytes + COPIES_IN_A_WALK * block_bytes.max(outline.longest_key);
        Self { scan, outline, walk_bytes, bytes: 0, _reservation: reservation }
    }
}

/// Writes a stretch, from rows that come in ascending order.
pub(super) struct StretchWriter {
    spool: Spool,
    marks: Marks,
    longest_key: usize,
}

impl StretchWriter {
    pub fn new(writer: &Arc<SpoolWriter>, mark_bytes: usize) -> Self {
        Self { spool: Spool::new(writer.clone()), marks: Marks::new(mark_bytes), longest_key: 0 }
    }

    /// Adds a segment whose first and last key are the given entries of `keys`.
    pub fn push(&mut self, segment: Segment, keys: &Keys, (first, last): (usize, usize)) -> Result<()> {
        if segment.bytes() > self.spool.writer().segment_bytes() {
            self.longest_key =
                self.longest_key.max(keys.parts.iter().map(|part| part.bytes(first).len()).sum());
        }
        self.marks.offer(self.spool.len(), || (keys.bound(first), keys.bound(last)));
        self.spool.push(segment)
    }

    pub fn add(&mut self, span: &SortedBlock, entries: Range<usize>) -> Result<()> {
        let rows = span.keys.rows_of(entries);
        let mut end = rows.start as usize;
        for segment in self.spool.writer().write(&span.block, &Selection::new(Shape::Range(rows)))? {
            let start = end;
            end += segment.rows();
            self.push(segment, &span.keys, (span.keys.entry_of(start), span.keys.entry_of(end - 1)))?;
        }
        Ok(())
    }

    pub fn writer(&self) -> &Arc<SpoolWriter> {
        self.spool.writer()
    }

    pub fn weight(&self) -> Weight {
        self.spool.weight()
    }

    pub fn finish(self, job: &Job) -> Stretch {
        let Self { spool, marks, longest_key } = self;
        let bytes = spool.weight().bytes;
        let outline = Outline { parts: 0..spool.len(), marks: marks.list, longest_key };
        let segment_bytes = spool.writer().segment_bytes();
        Stretch { bytes, ..Stretch::new(job, spool.into_reader(), outline, 0, segment_bytes) }
    }
}
