//! One side of a running join: its source, and the rows already read from it.
//!
//! Rows that were read ahead are *held*. Whatever is then decided, they are not read again: a table is
//! built from them, or they are replayed before the rest.

mod held;
mod in_order;
mod tally;

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, SchemaRef};
use runjoin_runtime::Result;
use runjoin_table::source::{Access, Block, Facts, Part, Scan, ScanColumn, ScanRequest, Source};

pub use held::Usage;
use held::{Held, HeldPart};
pub use in_order::absorb_in_order;
pub use tally::Tally;
use tally::Vetting;

use crate::execution::job::Job;
use crate::key::KeyReader;
use crate::memory::spill::Spool;
use crate::memory::{Reservation, Weight};

/// The columns of a side's blocks.
#[derive(Clone, Debug)]
pub struct BlockColumns {
    /// Every field is nullable.
    pub schema: SchemaRef,
    /// How many of the first are read for their keys.
    pub key_columns: usize,
    pub keys: KeyReader,
}

pub struct Input {
    pub columns: BlockColumns,
    pub facts: Facts,
    source: Arc<dyn Source>,
    wanted: Vec<ScanColumn>,
    /// Only for the user's own inputs, not for spools of them.
    tally: Option<Arc<Tally>>,
    scan: Option<Arc<dyn Scan>>,
    held: Held,
}

impl Input {
    /// `columns` are those `wanted`, and perhaps one more, which then numbers the rows in ascending order.
    pub fn new(
        source: Arc<dyn Source>,
        wanted: Vec<ScanColumn>,
        columns: BlockColumns,
        tally: Option<Arc<Tally>>,
    ) -> Result<Self> {
        let facts = source.facts(&wanted)?;
        Ok(Self { held: Held::new(&columns), columns, facts, source, wanted, tally, scan: None })
    }

    pub fn of_spool(columns: &BlockColumns, spool: Spool) -> Result<Self> {
        let wanted = (0..columns.schema.fields().len()).map(ScanColumn::declared).collect();
        Self::new(spool.into_reader(), wanted, columns.clone(), None)
    }

    /// The same rows with only their key columns. Nothing may have been read yet.
    pub fn keys_only(&self) -> Result<Self> {
        let width = self.columns.key_columns;
        let schema = Arc::new(self.columns.schema.project(&(0..width).collect::<Vec<_>>())?);
        let columns = BlockColumns { schema, ..self.columns.clone() };
        Self::new(self.source.clone(), self.wanted[..width].to_vec(), columns, self.tally.clone())
    }

    pub fn is_stream(&self) -> bool {
        self.facts.access == Access::Once
    }

    /// Whether every row has been read.
    pub fn has_ended(&self) -> bool {
        self.held.has_ended()
    }

    pub fn usage(&self) -> &Usage {
        &self.held.usage
    }

    /// The rows read ahead so far, held or not.
    pub fn read(&self) -> Weight {
        self.held.read
    }

    /// The best estimate of the whole side; for a stream, what has been seen of it.
    pub fn weight(&self) -> Weight {
        let claimed = Weight::of(&self.facts)
            .filter(|claimed| !self.has_ended() && claimed.cost() > self.read().cost());
        claimed.unwrap_or(self.read())
    }

    fn open(
        &self,
        job: &Job,
        width: usize,
        block_bytes: usize,
        extra_part_share: f64,
        useful_keys: Vec<Option<RangeInclusive<i64>>>,
    ) -> Result<Arc<dyn Scan>> {
        let request = ScanRequest {
            columns: self.wanted[..width].to_vec(),
            key_columns: self.columns.key_columns,
            block_rows: job.sizes.block_rows,
            row_limit: job.sizes.row_limit,
            block_bytes,
            useful_keys,
            extra_part_bytes: (self.facts.extra_part_bytes as f64 * extra_part_share).round() as usize,
            is_sample: false,
            idle: job.idle.clone(),
            spill_dir: job.options.spill_dir.clone(),
        };
        let scan = self.source.scan(&request)?;
        let numbered = width == self.wanted.len() && width < self.columns.schema.fields().len();
        // Measuring a row decodes it, and a walk of many stretches has one waiting in each.
        let is_vetted = self.facts.access != Access::InMemory && block_bytes == job.sizes.block_bytes;
        let vetting =
            is_vetted.then(|| Vetting { row_limit: job.sizes.row_limit, large_rows: job.large_rows.clone() });
        if let Some(weight) = Weight::of(&self.facts).filter(|_| self.facts.access == Access::Seekable) {
            job.large_rows.note((weight.bytes / weight.rows.max(1)) as usize);
        }
        let numbered = numbered.then_some(job.sizes.block_bytes.max(8 * job.sizes.block_rows) / 8);
        Ok(match &self.tally {
            Some(tally) => tally.watch(
                scan,
                &self.columns.keys,
                numbered,
                vetting,
                (width == self.wanted.len()).then(|| job.meter.clone()),
            ),
            None => scan.into(),
        })
    }

    /// A new pass over the key columns. Not for a stream.
    pub fn scan_keys(&self, job: &Job) -> Result<Arc<dyn Scan>> {
        self.open(
            job,
            self.columns.key_columns,
            job.sizes.block_bytes,
            job.sizes.extra_part_share,
            Vec::new(),
        )
    }

    /// A scan whose parts can be taken in any order and again. Not for a stream.
    /// Each part gets `extra_part_share` of the memory that makes it faster.
    pub fn scan_freely(&self, job: &Job, block_bytes: usize, extra_part_share: f64) -> Result<Arc<dyn Scan>> {
        self.open(job, self.wanted.len(), block_bytes, extra_part_share, Vec::new())
    }

    fn current_scan(
        &mut self,
        job: &Job,
        useful_keys: Vec<Option<RangeInclusive<i64>>>,
    ) -> Result<Arc<dyn Scan>> {
        let scan = match self.scan.take() {
            Some(scan) => scan,
            None => self.open(
                job,
                self.wanted.len(),
                job.sizes.block_bytes,
                job.sizes.extra_part_share,
                useful_keys,
            )?,
        };
        Ok(self.scan.insert(scan).clone())
    }

    /// Frees what is held, if it can be read again.
    pub fn rewind(&mut self) {
        if !self.is_stream() {
            (self.scan, self.held) = (None, Held::new(&self.columns));
        }
    }

    /// Reads on, in parallel, until the end or until `enough`. Only what `sift` returns of a block is held.
    pub fn read_ahead(
        &mut self,
        job: &Job,
        enough: impl Fn(&Usage) -> bool + Sync,
        sift: Option<&(dyn Fn(Block) -> Result<Block> + Sync)>,
    ) -> Result<()> {
        if self.has_ended() {
            return Ok(());
        }
        let scan = self.current_scan(job, Vec::new())?;
        let borrowed = self.facts.access == Access::InMemory && sift.is_none();
        let keys = &self.columns.schema.fields()[..self.columns.key_columns];
        // Blocks of runs may have 2^31 rows each, and only one such may come after `enough`.
        let has_long_blocks = self.facts.certain_rows().is_none_or(|rows| rows > i32::MAX as u64)
            && keys.iter().all(|key| matches!(key.data_type(), DataType::RunEndEncoded(..)));
        let useful = match borrowed {
            _ if has_long_blocks => 1,
            // Only batches that are small, and so many, take any work.
            true => self.source.batches().map_or(1, |batches| batches.len() / 32),
            false => self.facts.certain_rows().map_or(usize::MAX, |rows| (rows >> 10) as usize),
        };
        let workers = job.large_rows.workers(job.room_to_read()).at_most(useful);
        self.held.read_ahead(job, &workers, &*scan, borrowed, &enough, sift)
    }

    /// Replaces each held block by what `sift` returns of it.
    pub fn sift_held(&mut self, job: &Job, sift: &(dyn Fn(Block) -> Result<Block> + Sync)) -> Result<()> {
        self.held.sift(job, sift)
    }

    /// The held blocks, in the order of the input.
    pub fn held_blocks(&self) -> Vec<Block> {
        self.held.blocks()
    }

    /// Gives up the held rows as one block, with the memory reserved for them.
    pub fn take_held(&mut self, job: &Job) -> (Block, Reservation) {
        let is_whole = self.has_ended() && self.usage().rows as u64 == self.read().rows;
        let (block, reservation) = self.held.take(job);
        match self.source.batches() {
            Some(batches) if is_whole && self.wanted.len() == block.width() => {
                let columns = |batch: &RecordBatch| {
                    self.wanted.iter().map(|column| batch.column(column.index).clone()).collect()
                };
                (
                    Block::concat(
                        &self.columns.schema,
                        block.rows(),
                        batches.iter().map(columns),
                        &job.workers,
                    ),
                    reservation,
                )
            }
            _ => (block, reservation),
        }
    }

    /// The last pass: a function that gives each part in turn, freeing held rows as they go by.
    pub fn into_parts(
        mut self,
        job: &Job,
        useful_keys: Vec<Option<RangeInclusive<i64>>>,
    ) -> Result<impl FnMut() -> Result<Option<Box<dyn Part>>> + Send + use<>> {
        let scan = self.current_scan(job, useful_keys)?;
        let (mut held, unopened) = self.held.into_parts();
        let (mut next, mut scan) = (unopened.unwrap_or(0), unopened.map(|_| scan));
        Ok(move || {
            if let Some(part) = held.next() {
                return Ok(Some(Box::<HeldPart>::new(part) as Box<dyn Part>));
            }
            let part = scan.as_ref().map(|scan| scan.part(next)).transpose()?.flatten();
            next += 1;
            scan = scan.take().filter(|_| part.is_some());
            Ok(part)
        })
    }

    /// Spools a stream, so that it can be read again.
    pub fn make_rereadable(&mut self, job: &Job) -> Result<()> {
        if !self.is_stream() {
            return Ok(());
        }
        let columns = self.columns.clone();
        let mut spool =
            Spool::new(job.spool_writer(&columns.schema, job.sizes.block_bytes, job.spool_share()));
        let writer = spool.writer().clone();
        let write = |mut part: Box<dyn Part>| {
            let mut pieces = Vec::new();
            while let Some(block) = part.next()? {
                pieces.extend(
                    writer.write(&block, &runjoin_arrays::gather::Selection::range(0..block.rows()))?,
                );
            }
            Ok(pieces)
        };
        let stream = std::mem::replace(self, Self::of_spool(&columns, spool.take())?);
        absorb_in_order(&job.workers, stream.into_parts(job, Vec::new())?, write, |pieces| {
            spool.extend(pieces)
        })?;
        *self = Self::of_spool(&columns, spool)?;
        Ok(())
    }
}
