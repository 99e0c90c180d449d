//! Which build rows share each key.

use std::ops::Range;

use arrow_buffer::{BooleanBuffer, NullBuffer};
use runjoin_arrays::gather::bits::flagged;
use runjoin_arrays::gather::kernels::{prefetch, take};
use runjoin_runtime::Result;
use runjoin_runtime::workers::Workers;

use crate::key::Keys;
use crate::key::matches::{Entries, Matches};

/// Each thread reads all ids and handles those of its own range, which stops paying at about this many.
const MOST_THREADS: usize = 8;

/// The keys of one build block while the table is built.
pub struct BlockKeys {
    pub keys: Keys,
    /// For a dictionary.
    pub entry_of_row: Option<Vec<u32>>,
    /// The id of the first entry. The others follow.
    pub first_id: u32,
    /// For each entry, the id under which its key is stored. `None` if that is always its own.
    pub ids: Option<Vec<u32>>,
    /// Which entries could match something; `None` if all.
    pub usable: Option<NullBuffer>,
}

/// Consecutive build rows, and the id of each of them or of each of their runs.
pub struct Segment {
    first_row: u32,
    /// Counted from `first_row`.
    ends: Option<Vec<u32>>,
    /// The ids that its keys were given, of which those in use are the first entries with each key.
    pub own_ids: Range<u32>,
    /// Which of those could match something; `None` if all.
    pub usable: Option<NullBuffer>,
    ids: Option<Vec<u32>>,
}

impl Segment {
    pub fn len(&self) -> usize {
        self.ids.as_ref().map_or(self.own_ids.len(), Vec::len)
    }

    #[inline]
    pub fn id(&self, entry: usize) -> u32 {
        self.ids.as_ref().map_or(self.own_ids.start + entry as u32, |ids| ids[entry])
    }

    #[inline]
    pub fn entries(&self) -> Entries<'_> {
        Entries { first_row: self.first_row, ends: self.ends.as_deref(), origin: self.first_row }
    }

    /// For each entry, the bit of its id.
    pub fn bits(&self, of_ids: &BooleanBuffer) -> BooleanBuffer {
        match &self.ids {
            None => of_ids.slice(self.own_ids.start as usize, self.own_ids.len()),
            Some(ids) => BooleanBuffer::collect_bool(ids.len(), |entry| of_ids.value(ids[entry] as usize)),
        }
    }

    fn has_an_id_a_row(&self) -> bool {
        self.ids.is_none() && self.ends.is_none()
    }

    /// Calls `visit` for the entries whose ids are among `ids`, having prefetched their places in `slots`.
    #[inline]
    fn visit_within(&self, ids: &Range<u32>, slots: &mut [u32], mut visit: impl FnMut(&mut u32, Range<u32>)) {
        const STEP: usize = 256;
        let (mut is_within, mut found) = ([0; STEP], [0; STEP]);
        for start in (0..self.len()).step_by(STEP) {
            let is_within = &mut is_within[..STEP.min(self.len() - start)];
            for (is_within, entry) in is_within.iter_mut().zip(start..) {
                let slot = self.id(entry).wrapping_sub(ids.start) as usize;
                prefetch(slots, slot.min(slots.len()));
                *is_within = u8::from(slot < slots.len());
            }
            let count = flagged(is_within, &mut found);
            for entry in found[..count].iter().map(|&entry| start + entry as usize) {
                visit(&mut slots[(self.id(entry) - ids.start) as usize], self.entries().rows(entry));
            }
        }
    }
}

pub struct Groups {
    pub segments: Vec<Segment>,
    /// The number of ids.
    pub ids: usize,
    /// Where each id's positions start, and one more for the end. `None` if an id is its one row.
    starts: Option<Vec<u32>>,
    /// The row at each position, ascending within a group. `None` if positions are rows.
    order: Option<Vec<u32>>,
}

impl Groups {
    /// An id, a run end and a start.
    pub const BYTES_PER_ENTRY: usize = 12;

    pub fn new(chunks: Vec<BlockKeys>, ids: usize, with_rows: bool, workers: &Workers) -> Result<Self> {
        let mut segments =
            workers.map(chunks, |BlockKeys { keys, entry_of_row, first_id, ids, usable }| {
                let own_ids = first_id..first_id + keys.len() as u32;
                let ids = match entry_of_row {
                    Some(entries) => Some(take(&ids.unwrap_or_else(|| own_ids.clone().collect()), &entries)),
                    None => ids,
                };
                Ok(Segment { first_row: 0, ends: keys.ends, own_ids, usable, ids })
            })?;
        let mut rows = 0;
        for segment in &mut segments {
            segment.first_row = rows;
            rows = segment.entries().rows(segment.len() - 1).end;
        }
        let mut groups = Self { segments, ids, starts: None, order: None };
        if with_rows && groups.segments.iter().any(|segment| !segment.has_an_id_a_row()) {
            groups.arrange(rows as usize, &workers.at_most(MOST_THREADS))?;
        }
        Ok(groups)
    }

    /// A counting sort of the rows by id.
    fn arrange(&mut self, rows: usize, workers: &Workers) -> Result<()> {
        let step = self.ids.div_ceil(workers.threads());
        let id_range = |part: usize| (part * step) as u32..self.ids.min((part + 1) * step) as u32;
        let mut starts = vec![0u32; self.ids + 1];
        workers.map(starts[1..].chunks_mut(step).enumerate(), |(part, counts)| {
            for segment in &self.segments {
                segment.visit_within(&id_range(part), counts, |count, rows| *count += rows.end - rows.start);
            }
            Ok(())
        })?;
        // Each slot now becomes its group's start, and filling the group moves it on to the next one's.
        let mut total = 0;
        for slot in &mut starts[1..] {
            total += std::mem::replace(slot, total);
        }
        let mut order = vec![0u32; rows];
        let mut rest = &mut order[..];
        let mut parts: Vec<_> = starts[1..].chunks_mut(step).enumerate().rev().collect();
        let parts = parts.drain(..).map(|(part, next)| {
            let base = next[0] as usize;
            (part, base, next, rest.split_off_mut(base..).expect("starts ascend within the rows"))
        });
        workers.map(parts, |(part, base, next, order)| {
            for segment in &self.segments {
                segment.visit_within(&id_range(part), next, |next, rows| {
                    for row in rows {
                        order[*next as usize - base] = row;
                        *next += 1;
                    }
                });
            }
            Ok(())
        })?;
        let in_place = order.iter().enumerate().all(|(position, &row)| position == row as usize);
        (self.starts, self.order) = (Some(starts), (!in_place).then_some(order));
        Ok(())
    }

    /// Where each id's positions start, with one more for the end, and the row at each position.
    pub fn take_arrangement(&mut self) -> (Vec<u32>, Vec<u32>) {
        let starts = self.starts.take().unwrap_or_else(|| (0..=self.ids as u32).collect());
        let order = self.order.take().unwrap_or_else(|| (0..starts[self.ids]).collect());
        (starts, order)
    }

    /// Turns matches that hold ids into matches that hold positions.
    pub fn resolve<'a>(&'a self, matches: Matches<'a>) -> Matches<'a> {
        let Some(starts) = &self.starts else { return matches };
        let order = self.order.as_deref();
        Matches { order, ..matches.in_groups(|id| starts[id as usize]..starts[id as usize + 1]) }
    }
}
