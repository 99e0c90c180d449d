//! Rows read ahead, and what they cost.

use std::collections::{BTreeMap, VecDeque};

use arrow_array::ArrayRef;
use arrow_schema::SchemaRef;
use parking_lot::Mutex;
use runjoin_arrays::gather::{Allowance, Column, Selection};
use runjoin_arrays::runs::physical_len;
use runjoin_arrays::size::{Footprint, physical_bytes};
use runjoin_runtime::Result;
use runjoin_runtime::workers::Workers;
use runjoin_table::source::{Block, Part, Scan};

use super::BlockColumns;
use crate::execution::job::Job;
use crate::memory::{Reservation, Weight};

/// Measures of the held rows. The memory that they take themselves is already reserved.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    pub rows: usize,
    /// Rows, or runs where the keys have them.
    pub entries: usize,
    pub bytes: usize,
    pub key_bytes: usize,
    /// For each column, the memory that stays alive until that column has been copied into one piece.
    column_bytes: Vec<usize>,
}

impl Usage {
    /// The memory needed for a while to put the rows into one block.
    pub fn concat_bytes(&self) -> usize {
        self.column_bytes.iter().copied().max().unwrap_or(0)
    }
}

struct HeldBlock {
    rows: usize,
    /// Of each column. Only a caller's own arrays are held as several.
    chunks: Vec<Vec<ArrayRef>>,
    reservation: Reservation,
}

impl HeldBlock {
    fn block(&self) -> Block {
        let column =
            |own: &Vec<ArrayRef>| Column::concat(own[0].data_type(), own.clone(), &Workers::default());
        Block::of_columns(self.rows, self.chunks.iter().map(column))
    }
}

/// The blocks read of one part, and the rest of it.
#[derive(Default)]
pub struct HeldPart {
    blocks: VecDeque<HeldBlock>,
    rest: Option<Box<dyn Part>>,
}

impl Part for HeldPart {
    fn next(&mut self) -> Result<Option<Block>> {
        match self.blocks.pop_front() {
            Some(block) => Ok(Some(block.block())),
            None => self.rest.as_mut().map_or(Ok(None), |rest| rest.next()),
        }
    }
}

pub struct Held {
    schema: SchemaRef,
    key_columns: usize,
    /// By their numbers, the parts that have blocks or a rest.
    parts: BTreeMap<usize, HeldPart>,
    opened: usize,
    /// The parts that have a rest, the first of them last.
    unfinished: Vec<usize>,
    scan_ended: bool,
    pub usage: Usage,
    pub read: Weight,
    /// Of all columns together, then of each.
    footprints: Vec<Footprint>,
}

impl Held {
    pub fn new(columns: &BlockColumns) -> Self {
        Self {
            schema: columns.schema.clone(),
            key_columns: columns.key_columns,
            parts: BTreeMap::new(),
            opened: 0,
            unfinished: Vec::new(),
            scan_ended: false,
            usage: Usage::default(),
            read: Weight::default(),
            footprints: Vec::new(),
        }
    }

    pub fn has_ended(&self) -> bool {
        self.scan_ended && self.unfinished.is_empty()
    }

    pub fn read_ahead(
        &mut self,
        job: &Job,
        workers: &Workers,
        scan: &dyn Scan,
        borrowed: bool,
        enough: &(dyn Fn(&Usage) -> bool + Sync),
        sift: Option<&(dyn Fn(Block) -> Result<Block> + Sync)>,
    ) -> Result<()> {
        let schema = self.schema.clone();
        let held = Mutex::new(self);
        let claim = || held.lock().claim(scan, enough);
        let idle = &job.idle;
        workers.each(|| {
            while let Some((index, mut part)) = claim()? {
                let _running = job.large_rows.start_task(job.room_to_read());
                while let Some(block) = part.next()? {
                    let values = if borrowed { 0 } else { block.rows() * block.width() };
                    idle.map(values, 0..block.width(), |column| block.column(column).map(drop))?;
                    let read = Weight { rows: block.rows() as u64, bytes: block.bytes()? as u64 };
                    let block = match sift {
                        Some(sift) => sift(block)?,
                        None => block,
                    };
                    let all = Selection::range(0..block.rows());
                    let chunks = schema.fields().iter().enumerate().map(|(index, field)| {
                        match block.column(index)? {
                            column if borrowed && column.data_type() == field.data_type() => column.pieces(),
                            column => Ok(vec![column.take_as(
                                field.data_type(),
                                &all,
                                &mut Allowance::unlimited(),
                            )?]),
                        }
                    });
                    let chunks = chunks.collect::<Result<_>>()?;
                    let mut held = held.lock();
                    held.read =
                        Weight { rows: held.read.rows + read.rows, bytes: held.read.bytes + read.bytes };
                    held.add(job, index, block.rows(), chunks, borrowed);
                    if enough(&held.usage) {
                        held.parts.entry(index).or_default().rest = Some(part);
                        held.unfinished.push(index);
                        held.unfinished.sort_unstable_by(|a, b| b.cmp(a));
                        return Ok(());
                    }
                }
            }
            idle.join();
            Ok(())
        })?;
        idle.set(0);
        Ok(())
    }

    fn claim(
        &mut self,
        scan: &dyn Scan,
        enough: &dyn Fn(&Usage) -> bool,
    ) -> Result<Option<(usize, Box<dyn Part>)>> {
        if enough(&self.usage) {
            return Ok(None);
        }
        if let Some(index) = self.unfinished.pop() {
            return Ok(self.parts.get_mut(&index).and_then(|part| Some((index, part.rest.take()?))));
        }
        let part = if self.scan_ended { None } else { scan.part(self.opened)? };
        self.scan_ended = part.is_none();
        self.opened += usize::from(part.is_some());
        Ok(part.map(|part| (self.opened - 1, part)))
    }

    /// `borrowed` arrays are the caller's memory: what is reserved for them is the copy to come.
    fn add(&mut self, job: &Job, part: usize, rows: usize, chunks: Vec<Vec<ArrayRef>>, borrowed: bool) {
        if rows == 0 {
            return;
        }
        let (keys, arrays) = (chunks[..self.key_columns].iter().flatten(), chunks.iter().flatten());
        let bytes: usize = arrays.clone().map(|array| physical_bytes(array)).sum();
        let usage = &mut self.usage;
        usage.rows += rows;
        usage.entries += keys.clone().map(|key| physical_len(key)).sum::<usize>().min(rows);
        usage.bytes += bytes;
        usage.key_bytes += keys.map(|key| physical_bytes(key)).sum::<usize>();
        let mut reservation = job.budget.reservation();
        if borrowed {
            reservation.set(bytes);
        } else {
            self.footprints.resize_with(chunks.len() + 1, Footprint::default);
            usage.column_bytes.resize(chunks.len(), 0);
            for (column, own) in chunks.iter().enumerate() {
                usage.column_bytes[column] += self.footprints[column + 1].add(&own[0]);
            }
            reservation.set(arrays.map(|array| self.footprints[0].add(array)).sum());
        }
        self.parts.entry(part).or_default().blocks.push_back(HeldBlock { rows, chunks, reservation });
    }

    fn drain(&mut self) -> Vec<(usize, VecDeque<HeldBlock>)> {
        (self.usage, self.footprints) = Default::default();
        let blocks = self.parts.iter_mut().map(|(&index, part)| (index, std::mem::take(&mut part.blocks)));
        let blocks = blocks.filter(|(_, blocks)| !blocks.is_empty()).collect();
        self.parts.retain(|_, part| part.rest.is_some());
        blocks
    }

    pub fn sift(&mut self, job: &Job, sift: &(dyn Fn(Block) -> Result<Block> + Sync)) -> Result<()> {
        let parts = self.drain();
        let held = Mutex::new(self);
        job.workers.map(parts, |(index, blocks)| {
            for block in blocks {
                let kept = sift(block.block())?;
                let chunks = kept.arrays(kept.width())?.into_iter().map(|array| vec![array]).collect();
                drop(block);
                held.lock().add(job, index, kept.rows(), chunks, false);
            }
            Ok(())
        })?;
        Ok(())
    }

    pub fn blocks(&self) -> Vec<Block> {
        self.parts.values().flat_map(|part| &part.blocks).map(HeldBlock::block).collect()
    }

    pub fn take(&mut self, job: &Job) -> (Block, Reservation) {
        let rows = self.usage.rows;
        let blocks: Vec<HeldBlock> = self.drain().into_iter().flat_map(|(_, blocks)| blocks).collect();
        let bytes = blocks.iter().map(|block| block.reservation.bytes()).sum();
        let chunks = blocks.into_iter().map(|block| block.chunks);
        let block = Block::of_chunks(&self.schema, rows, chunks, &job.workers);
        let mut reservation = job.budget.reservation();
        reservation.set(bytes);
        (block, reservation)
    }

    /// The parts begun, and the number of the next if the scan may have more.
    pub fn into_parts(self) -> (impl Iterator<Item = HeldPart> + use<>, Option<usize>) {
        (self.parts.into_values(), (!self.scan_ended).then_some(self.opened))
    }
}
