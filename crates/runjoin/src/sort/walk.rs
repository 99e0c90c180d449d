//! Reading an ordered side block by block, merging its stretches as they go by.

use std::collections::VecDeque;
use std::sync::Arc;

use super::permutation::permutation;
use super::{Ordered, PartKeys};
use crate::error::{Error, Result};
use crate::gather::{Allowance, Selection, Shape, in_pieces};
use crate::key::{Bound, KeyReader, Keys};
use crate::source::{Block, Part};
use crate::workers::Workers;

/// A block whose keys ascend. It is never empty.
#[derive(Clone, Debug)]
pub struct Span {
    pub block: Arc<Block>,
    pub keys: Keys,
    pub first: Bound,
    pub last: Bound,
    /// Whether this is the first block of a part.
    pub starts_part: bool,
}

impl Span {
    pub fn new(reader: &KeyReader, block: Arc<Block>, starts_part: bool) -> Result<Self> {
        let keys = reader.read(&block)?.with_long_runs()?;
        Ok(Self { block, first: keys.bound(0), last: keys.bound(keys.len() - 1), keys, starts_part })
    }

    pub fn rows_with(&self, key: &Bound) -> std::ops::Range<u32> {
        self.keys.rows_of(self.keys.first_from(key)..self.keys.first_after(key))
    }
}

/// A position in one stretch.
struct Strand<'a> {
    /// From the open part on.
    parts: &'a [PartKeys],
    /// How many parts of the scan within the first of `parts` have been read.
    done: usize,
    open: Option<Box<dyn Part>>,
    /// A block, and its first entry that has not been given.
    current: Option<(Span, usize)>,
}

impl Strand<'_> {
    /// The next block that reaches `floor`.
    fn next(&mut self, side: &Ordered, floor: Option<&Bound>) -> Result<Option<Span>> {
        let changed = || Error::Data("an input changed while it was being joined".into());
        while let Some(expected) = self.parts.first() {
            let starts_part = self.open.is_none();
            if starts_part {
                self.open = Some(side.scan.part(expected.parts.start + self.done)?.ok_or_else(changed)?);
            }
            let Some(block) = self.open.as_mut().map(|part| part.next()).transpose()?.flatten() else {
                (self.done, self.open) = ((self.done + 1) % expected.parts.len(), None);
                self.parts = &self.parts[usize::from(self.done == 0)..];
                continue;
            };
            let span = Span::new(&side.columns.keys, Arc::new(block), starts_part)?;
            if span.first < expected.first || span.last > expected.last {
                return Err(changed());
            }
            if floor.is_none_or(|floor| span.last >= *floor) {
                return Ok(Some(span));
            }
        }
        Ok(None)
    }
}

/// Gives a side's blocks in key order.
pub struct Walk<'a> {
    side: &'a Ordered,
    strands: Vec<Strand<'a>>,
    floor: Option<Bound>,
    merged: VecDeque<Span>,
}

impl<'a> Walk<'a> {
    pub(super) fn new(side: &'a Ordered, stretches: impl Iterator<Item = &'a [PartKeys]>) -> Self {
        let strands = stretches.map(|parts| Strand { parts, done: 0, open: None, current: None }).collect();
        Self { side, strands, floor: None, merged: VecDeque::new() }
    }

    /// From now on, rows with keys less than `floor` may be left out. Whole parts are then never opened.
    pub fn skip_to(&mut self, floor: &Bound) {
        for strand in &mut self.strands {
            let passed = strand.parts.partition_point(|part| part.last < *floor);
            if passed > 0 {
                (strand.parts, strand.done, strand.open) = (&strand.parts[passed..], 0, None);
            }
            strand.current.take_if(|(span, _)| span.last < *floor);
        }
        self.merged.retain(|span| span.last >= *floor);
        self.floor = Some(floor.clone());
    }

    pub fn next(&mut self) -> Result<Option<Span>> {
        if let [only] = &mut self.strands[..] {
            return only.next(self.side, self.floor.as_ref());
        }
        if self.merged.is_empty() {
            self.merge_some()?;
        }
        Ok(self.merged.pop_front())
    }

    /// Merges the rows up to the least of the strands' current last keys: nothing unread can come before them.
    fn merge_some(&mut self) -> Result<()> {
        for strand in self.strands.iter_mut().filter(|strand| strand.current.is_none()) {
            strand.current = strand.next(self.side, self.floor.as_ref())?.map(|span| {
                let start = self.floor.as_ref().map_or(0, |floor| span.keys.first_from(floor));
                (span, start)
            });
        }
        let lasts =
            self.strands.iter().filter_map(|strand| strand.current.as_ref().map(|(span, _)| &span.last));
        let Some(mut limit) = lasts.min().cloned() else { return Ok(()) };
        let open = || self.strands.iter().filter_map(|strand| strand.current.as_ref());
        // Runs may be too long for one block together. They then go a key and a strand at a time.
        let one_strand = open().map(|(span, _)| span.block.rows()).sum::<usize>() > i32::MAX as usize;
        if one_strand {
            limit = open().map(|(span, start)| span.keys.bound(*start)).fold(limit, Bound::min);
        }
        let schema = &self.side.columns.schema;
        let (mut chunks, mut keys, mut rows) = (Vec::new(), Vec::new(), 0);
        for strand in &mut self.strands {
            let Some((span, start)) = strand.current.as_mut().filter(|(span, _)| span.first <= limit) else {
                continue;
            };
            let end = span.keys.first_after(&limit).max(*start);
            keys.push(span.keys.slice(*start..end)?);
            let taken = span.keys.rows_of(std::mem::replace(start, end)..end);
            rows += taken.len();
            chunks.push(span.block.take(
                schema,
                &Selection::new(Shape::Range(taken)),
                &mut Allowance::unlimited(),
            )?);
            strand.current.take_if(|(span, start)| *start == span.keys.len());
            if one_strand && rows > 0 {
                break;
            }
        }
        let block = Block::concat(schema, rows, chunks, &Workers::default());
        let keys = Keys::concat(&keys.iter().collect::<Vec<_>>(), &Workers::default())?;
        let order = keys.select(permutation(&keys, true, &Workers::default())?);
        // Dictionaries with few codes, or runs with short ends, may not hold all of these rows at once.
        in_pieces(rows, rows, Allowance::unlimited(), |part, allowance| {
            let sliced = (part.len() < rows).then(|| order.slice(part));
            let order = sliced.as_ref().unwrap_or(&order);
            let arrays = block.take(schema, order, allowance)?;
            self.merged.push_back(Span::new(
                &self.side.columns.keys,
                Arc::new(Block::new(order.len(), arrays)),
                false,
            )?);
            Ok(())
        })
    }
}
