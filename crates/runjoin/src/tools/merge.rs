//! Merging small batches, so that a run does not end where a page or block of the input did.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::{DataType, SchemaRef};
use parking_lot::Mutex;
use runjoin_arrays::gather::{Column, Selection};
use runjoin_arrays::runs::Runs;
use runjoin_arrays::size::physical_bytes;
use runjoin_runtime::Result;
use runjoin_runtime::workers::Workers;
use runjoin_table::sink::{Commit, Lane, Outbox, OutputInfo, Recipe, Sink};
use runjoin_table::source::Block;

use crate::ree;

/// Merging is done by one thread at a time, and beyond this size another batch adds next to nothing.
const MERGED_BYTES: usize = 1 << 20;
/// What a held array takes apart from its values.
const ARRAY_BYTES: usize = 256;

/// A batch whose runs are as long as they can be.
pub struct Encoded {
    pub batch: RecordBatch,
    pub bytes: usize,
    /// The size up to which batches are merged.
    limit: usize,
}

impl Encoded {
    /// Makes the batches of `recipe`.
    pub fn each(recipe: &Recipe, mut each: impl FnMut(Self) -> Result<()>) -> Result<()> {
        recipe.batches(|batch| {
            let columns = batch.columns().iter().zip(&recipe.layout.kept_types).map(|(column, kept)| {
                match (kept, Runs::of(column)) {
                    // Runs that passed through may have identical neighbours.
                    (DataType::RunEndEncoded(..), Some(runs)) => {
                        ree::merged(runs)?.into_array(column.data_type())
                    }
                    _ => Ok(column.clone()),
                }
            });
            let batch = RecordBatch::try_new(batch.schema(), columns.collect::<Result<_>>()?)?;
            each(Self { bytes: bytes_of(&batch), batch, limit: recipe.batch_bytes.min(MERGED_BYTES) })
        })
    }

    fn is_small(&self) -> bool {
        self.bytes <= self.limit / 2
    }
}

fn bytes_of(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|column| ARRAY_BYTES + physical_bytes(column)).sum()
}

/// Takes batches in order, and gives the same rows in fewer.
#[derive(Default)]
pub struct Merger {
    held: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
}

impl Merger {
    /// Takes the next batch, and gives those that can grow no more.
    pub fn push(&mut self, next: Encoded) -> Vec<RecordBatch> {
        let mut done = Vec::new();
        if !next.is_small() {
            done = self.finish();
            done.push(next.batch);
            return done;
        }
        let fits_rows = self.rows + next.batch.num_rows() <= i32::MAX as usize;
        if !fits_rows || self.bytes + next.bytes > next.limit {
            done = self.finish();
            // Batches that mostly went on with the same runs have become a small one.
            if let [only] = &done[..]
                && fits_rows
                && bytes_of(only) <= next.limit / 2
            {
                (self.rows, self.bytes) = (only.num_rows(), bytes_of(only));
                self.held = std::mem::take(&mut done);
            }
        }
        self.rows += next.batch.num_rows();
        self.bytes += next.bytes;
        self.held.push(next.batch);
        done
    }

    /// Gives all that is held.
    pub fn finish(&mut self) -> Vec<RecordBatch> {
        let held = std::mem::take(self).held;
        // Narrow codes or run ends may not hold them all, and then they stay apart.
        if held.len() > 1
            && let Ok(batch) = concat(&held)
        {
            return vec![batch];
        }
        held
    }
}

fn concat(batches: &[RecordBatch]) -> Result<RecordBatch> {
    let schema = batches[0].schema();
    let columns = schema.fields().iter().enumerate().map(|(index, field)| {
        let chunks = batches.iter().map(|batch| batch.column(index));
        match field.data_type() {
            DataType::RunEndEncoded(_, values) => {
                let runs = chunks.filter_map(|chunk| Runs::of(chunk)).collect();
                ree::joined(values.data_type(), runs)?.into_array(field.data_type())
            }
            other => Column::concat(other, chunks.cloned().collect(), &Workers::default()).array(),
        }
    });
    Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<Vec<ArrayRef>>>()?)?)
}

/// A sink that merges small batches on their way to another. Large ones are still written in parallel.
pub struct Merging<'a> {
    sink: &'a dyn Sink,
    shared: Arc<Mutex<Option<Shared>>>,
}

/// Used only by commits, which run in order.
struct Shared {
    merger: Merger,
    lane: Box<dyn Lane>,
    /// The latest recipe, without its rows.
    pattern: Option<Recipe>,
}

/// For use within a commit, whose turn it is already.
struct AtOnce;

impl Outbox for AtOnce {
    fn send(&mut self, _: usize, commit: Commit) -> Result<()> {
        commit()
    }
}

/// A recipe for `batch`, with the terms of `pattern`.
fn recipe_of(batch: RecordBatch, pattern: &Recipe) -> Recipe {
    let (schema, columns, rows) = batch.into_parts();
    let block = Arc::new(Block::new(rows, columns));
    let recipe = Recipe::of_block(schema, block, Selection::range(0..rows), pattern.batch_bytes);
    Recipe { decoding: pattern.decoding.clone(), ..recipe }
}

impl Shared {
    fn write(&mut self, batches: Vec<RecordBatch>) -> Result<()> {
        let Some(pattern) = &self.pattern else { return Ok(()) };
        batches.into_iter().try_for_each(|batch| self.lane.push(recipe_of(batch, pattern), &mut AtOnce))
    }

    fn flush(&mut self) -> Result<()> {
        let batches = self.merger.finish();
        self.write(batches)?;
        self.lane.flush(&mut AtOnce)
    }
}

impl<'a> Merging<'a> {
    pub fn new(sink: &'a dyn Sink) -> Self {
        Self { sink, shared: Arc::default() }
    }
}

impl Sink for Merging<'_> {
    /// The shared lane is one more, which doubles what a lone thread needs.
    fn lane_bytes(&self, schema: &SchemaRef) -> RangeInclusive<usize> {
        let (least, most) = self.sink.lane_bytes(schema).into_inner();
        2 * least..=most.saturating_mul(2)
    }

    fn start(&self, info: &OutputInfo) -> Result<()> {
        let (lanes, lane_bytes) = (info.lanes + 1, info.lane_bytes * info.lanes / (info.lanes + 1));
        self.sink.start(&OutputInfo { lanes, lane_bytes, ..info.clone() })?;
        *self.shared.lock() =
            Some(Shared { merger: Merger::default(), lane: self.sink.lane()?, pattern: None });
        Ok(())
    }

    fn lane(&self) -> Result<Box<dyn Lane>> {
        Ok(Box::new(MergingLane { own: self.sink.lane()?, shared: self.shared.clone() }))
    }

    fn finish(&self) -> Result<()> {
        self.shared.lock().take().map_or(Ok(()), |mut shared| shared.flush())?;
        self.sink.finish()
    }
}

struct MergingLane {
    own: Box<dyn Lane>,
    shared: Arc<Mutex<Option<Shared>>>,
}

impl MergingLane {
    fn commit(&self, step: impl FnOnce(&mut Shared) -> Result<()> + Send + 'static) -> Commit {
        let shared = self.shared.clone();
        Box::new(move || step(shared.lock().as_mut().expect("a sink is started first")))
    }
}

impl Lane for MergingLane {
    fn push(&mut self, recipe: Recipe, out: &mut dyn Outbox) -> Result<()> {
        Encoded::each(&recipe, |encoded| {
            if !encoded.is_small() {
                out.send(0, self.commit(Shared::flush))?;
                return self.own.push(recipe_of(encoded.batch, &recipe), out);
            }
            self.own.flush(out)?;
            let (bytes, pattern) = (encoded.bytes, Recipe { picks: Vec::new(), ..recipe.clone() });
            let merge = move |shared: &mut Shared| {
                shared.pattern = Some(pattern);
                let done = shared.merger.push(encoded);
                shared.write(done)
            };
            out.send(bytes, self.commit(merge))
        })
    }

    fn flush(&mut self, out: &mut dyn Outbox) -> Result<()> {
        self.own.flush(out)
    }
}
