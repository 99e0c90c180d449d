//! Merging streams whose order is guaranteed: both are read up to a key, that slab is joined, and so on.

use std::sync::Arc;

use runjoin_runtime::{Error, Result};
use runjoin_table::source::{Block, Part};

use crate::emit::OutputSinks;
use crate::execution::input::{BlockColumns, Input};
use crate::execution::job::Job;
use crate::key::KeyBound;
use crate::spec::{Side, Sides};
use crate::strategy::sort::{SortedBlock, Stretcher};

/// A slab of this size is worth starting the threads for, and is still in the cache when they come to it.
const SLAB_BYTES: usize = 4 << 20;

/// Joins `inputs`, which ascend by the key, holding no more of them than one key's rows and a slab.
pub fn join_as_they_arrive(job: &Job, out: &OutputSinks, inputs: Sides<Input>, probe: Side) -> Result<()> {
    let Sides { left, right } = inputs;
    let mut readers =
        Sides { left: Reader::new(job, Side::Left, left)?, right: Reader::new(job, Side::Right, right)? };
    while readers.left.head.is_some() || readers.right.head.is_some() {
        let mut slabs = Sides::from_fn(|side| Stretcher::new(job, &readers[side].columns));
        while slabs.left.bytes() + slabs.right.bytes() <= SLAB_BYTES.min(job.spool_share() / 2) {
            let heads = Side::ALL.iter().filter_map(|&side| readers[side].head.as_ref());
            let Some(limit) = heads.map(|(span, _)| &span.last).min().cloned() else { break };
            Side::ALL
                .iter()
                .try_for_each(|&side| readers[side].take_through(job, &limit, &mut slabs[side]))?;
        }
        super::join(job, out, Sides { left: slabs.left.finish(job), right: slabs.right.finish(job) }, probe)?;
    }
    Ok(())
}

type Parts = dyn FnMut() -> Result<Option<Box<dyn Part>>>;

struct Reader {
    side: Side,
    columns: BlockColumns,
    next_part: Box<Parts>,
    part: Option<Box<dyn Part>>,
    /// The latest block, and its first entry that is in no slab. `None` at the end.
    head: Option<(SortedBlock, usize)>,
}

impl Reader {
    fn new(job: &Job, side: Side, input: Input) -> Result<Self> {
        let columns = input.columns.clone();
        let mut next_part = Box::new(input.into_parts(job, Vec::new())?);
        let mut reader = Self { side, columns, part: next_part()?, next_part, head: None };
        reader.advance()?;
        Ok(reader)
    }

    fn next_block(&mut self) -> Result<Option<Block>> {
        while let Some(part) = &mut self.part {
            match part.next()? {
                Some(block) => return Ok(Some(block)),
                None => self.part = (self.next_part)()?,
            }
        }
        Ok(None)
    }

    fn advance(&mut self) -> Result<()> {
        let before = self.head.take().map(|(span, _)| span.last);
        let Some(block) = self.next_block()? else { return Ok(()) };
        let span = SortedBlock::new(&self.columns.keys, Arc::new(block), false)?;
        if before.is_some_and(|before| before > span.first) || !span.keys.ascend() {
            let side = self.side;
            return Err(Error::Data(format!(
                "the {side} side is guaranteed to be sorted by the key, but is not"
            )));
        }
        self.head = Some((span, 0));
        Ok(())
    }

    fn take_through(&mut self, job: &Job, limit: &KeyBound, slab: &mut Stretcher) -> Result<()> {
        while let Some((span, start)) = &mut self.head {
            job.workers.check()?;
            let end = span.keys.first_after(limit).max(*start);
            slab.add(span, std::mem::replace(start, end)..end)?;
            if end < span.keys.len() {
                break;
            }
            self.advance()?;
        }
        Ok(())
    }
}
