//! Reading an ordered side block by block, merging its stretches as they go by.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use runjoin_arrays::gather::{Allowance, Selection, Shape, in_pieces};
use runjoin_runtime::workers::Workers;
use runjoin_runtime::{Error, Result};
use runjoin_table::source::{Block, Deferred, Part, Scan};

use super::permutation::permutation;
use super::{Mark, Stretch};
use crate::execution::input::BlockColumns;
use crate::key::{KeyBound, KeyReader, Keys, gallop};

/// A key that is fewer unmarked parts away is reached sooner by reading on.
const PARTS_BEFORE_A_SEARCH: usize = 4;

/// A block whose keys ascend. It is never empty.
#[derive(Clone, Debug)]
pub struct SortedBlock {
    pub block: Arc<Block>,
    pub keys: Keys,
    pub first: KeyBound,
    pub last: KeyBound,
    /// Whether this is the first block of a part.
    pub starts_part: bool,
}

impl SortedBlock {
    pub fn new(reader: &KeyReader, block: Arc<Block>, starts_part: bool) -> Result<Self> {
        let keys = reader.read(&block)?.with_long_runs()?;
        let first = keys.bound(0);
        let last = if keys.len() == 1 { first.clone() } else { keys.bound(keys.len() - 1) };
        Ok(Self { block, keys, first, last, starts_part })
    }

    pub fn rows_with(&self, key: &KeyBound) -> Range<u32> {
        self.keys.rows_of(self.keys.first_from(key)..self.keys.first_after(key))
    }
}

/// A position in one stretch.
struct Strand<'a> {
    scan: &'a dyn Scan,
    /// From the open part on, and the marks from there.
    parts: Range<usize>,
    marks: &'a [Mark],
    open: Option<Box<dyn Part>>,
    /// A block, and its first entry that has not been given.
    current: Option<(SortedBlock, usize)>,
}

impl<'a> Strand<'a> {
    fn new(stretch: &'a Stretch, parts: Range<usize>) -> Self {
        let mut strand =
            Self { scan: &*stretch.scan, parts, marks: &stretch.outline.marks, open: None, current: None };
        strand.move_to(strand.parts.start);
        strand
    }

    fn move_to(&mut self, part: usize) {
        (self.parts.start, self.open) = (part, None);
        self.marks = &self.marks[self.marks.partition_point(|mark| mark.part < part)..];
    }

    fn skip_to(&mut self, floor: &KeyBound) {
        if let Some(passed) = self.marks[..self.marks.partition_point(|mark| mark.last < *floor)].last() {
            self.move_to(passed.part + 1);
        }
        self.current.take_if(|(span, _)| span.last < *floor);
    }

    /// The next block that reaches `floor`.
    fn next(&mut self, reader: &KeyReader, floor: Option<&KeyBound>) -> Result<Option<SortedBlock>> {
        let changed = || Error::Data("an input changed while it was being joined".into());
        let mut parts_passed = 0;
        while !self.parts.is_empty() {
            let starts_part = self.open.is_none();
            if starts_part {
                self.open = Some(self.scan.part(self.parts.start)?.ok_or_else(changed)?);
            }
            let Some(block) = self.open.as_mut().map(|part| part.next()).transpose()?.flatten() else {
                self.move_to(self.parts.start + 1);
                parts_passed += 1;
                if let Some(floor) = floor.filter(|_| parts_passed == PARTS_BEFORE_A_SEARCH) {
                    self.search(reader, floor)?;
                }
                continue;
            };
            let span = SortedBlock::new(reader, Arc::new(block), starts_part)?;
            if let Some(mark) = self.marks.first()
                && (span.last > mark.last || (mark.part == self.parts.start && span.first < mark.first))
            {
                return Err(changed());
            }
            if floor.is_none_or(|floor| span.last >= *floor) {
                return Ok(Some(span));
            }
        }
        Ok(None)
    }

    /// Moves over unmarked parts to the last that starts before `floor`, reading few of them.
    fn search(&mut self, reader: &KeyReader, floor: &KeyBound) -> Result<()> {
        let starts_before = |part: usize| -> Result<bool> {
            let block = self.scan.part(part)?.map(|mut part| part.next()).transpose()?.flatten();
            block.map_or(Ok(false), |block| Ok(reader.read(&block)?.bound(0) < *floor))
        };
        let (start, mut outcome) = (self.parts.start + 1, Ok(()));
        let end = self.marks.first().map_or(self.parts.end, |mark| self.parts.end.min(mark.part + 1));
        let found = gallop(start..end.max(start), |part| {
            starts_before(part).map_err(|error| outcome = Err(error)).unwrap_or(false)
        });
        self.move_to(found - 1);
        outcome
    }
}

/// A block's columns without the place where they are stored, which would promise a sink the rest of its part.
struct Detached(Arc<Block>);

impl Deferred for Detached {
    fn decode(&self, column: usize) -> Result<ArrayRef> {
        self.0.column(column)?.array()
    }
}

/// Gives a side's blocks in key order.
pub struct Walk<'a> {
    columns: &'a BlockColumns,
    strands: Vec<Strand<'a>>,
    floor: Option<KeyBound>,
    merged: VecDeque<SortedBlock>,
}

impl<'a> Walk<'a> {
    pub(super) fn new(columns: &'a BlockColumns, stretches: &'a [Stretch]) -> Self {
        let strands = stretches.iter().map(|stretch| Strand::new(stretch, stretch.outline.parts.clone()));
        Self { columns, strands: strands.collect(), floor: None, merged: VecDeque::new() }
    }

    pub(super) fn of_parts(columns: &'a BlockColumns, stretch: &'a Stretch, parts: Range<usize>) -> Self {
        Self { strands: vec![Strand::new(stretch, parts)], ..Self::new(columns, &[]) }
    }

    /// From now on, rows with keys less than `floor` may be left out. Whole parts are then never opened.
    pub fn skip_to(&mut self, floor: &KeyBound) {
        self.strands.iter_mut().for_each(|strand| strand.skip_to(floor));
        self.merged.retain(|span| span.last >= *floor);
        self.floor = Some(floor.clone());
    }

    pub fn next(&mut self) -> Result<Option<SortedBlock>> {
        if let [only] = &mut self.strands[..] {
            return only.next(&self.columns.keys, self.floor.as_ref());
        }
        if self.merged.is_empty() {
            self.merge_some()?;
        }
        Ok(self.merged.pop_front())
    }

    /// Merges the rows up to the least of the strands' current last keys: nothing unread can come before them.
    fn merge_some(&mut self) -> Result<()> {
        for strand in self.strands.iter_mut().filter(|strand| strand.current.is_none()) {
            strand.current = strand.next(&self.columns.keys, self.floor.as_ref())?.map(|span| {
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
            limit = open().map(|(span, start)| span.keys.bound(*start)).fold(limit, KeyBound::min);
        }
        self.merge_through(&limit, one_strand)?;
        // A block of one row may be of any size, so it goes by unread and uncopied.
        for strand in &mut self.strands {
            if let Some((span, _)) =
                strand.current.take_if(|(span, _)| span.block.rows() == 1 && span.last <= limit)
            {
                let block =
                    Block::deferred(1, Vec::new(), span.block.width(), Box::new(Detached(span.block)));
                self.merged.push_back(SortedBlock { block: Arc::new(block), starts_part: false, ..span });
            }
        }
        Ok(())
    }

    /// Merges the rows up to `limit` of the blocks that have several, or of only the first such block.
    fn merge_through(&mut self, limit: &KeyBound, one_strand: bool) -> Result<()> {
        let schema = &self.columns.schema;
        let (mut chunks, mut keys, mut rows) = (Vec::new(), Vec::new(), 0);
        for strand in &mut self.strands {
            let Some((span, start)) =
                strand.current.as_mut().filter(|(span, _)| span.block.rows() > 1 && span.first <= *limit)
            else {
                continue;
            };
            let end = span.keys.first_after(limit).max(*start);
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
        if rows == 0 {
            return Ok(());
        }
        let block = Block::concat(schema, rows, chunks, &Workers::default());
        let keys = Keys::concat(&keys.iter().collect::<Vec<_>>(), &Workers::default())?;
        let order = keys.select(permutation(&keys, true, &Workers::default())?);
        // Dictionaries with few codes, or runs with short ends, may not hold all of these rows at once.
        in_pieces(rows, rows, Allowance::unlimited(), |part, allowance| {
            let sliced = (part.len() < rows).then(|| order.slice(part));
            let order = sliced.as_ref().unwrap_or(&order);
            let arrays = block.take(schema, order, allowance)?;
            self.merged.push_back(SortedBlock::new(
                &self.columns.keys,
                Arc::new(Block::new(order.len(), arrays)),
                false,
            )?);
            Ok(())
        })
    }
}
