//! The engine's rows as batches of the size that the session asks for.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::{BatchCoalescer, filter_record_batch, is_not_null};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::HashJoinExec;
use runjoin::{Order, Result};
use runjoin_arrays::encoding::plain_type;
use runjoin_arrays::size::rough_bytes;
use runjoin_table::sink::{Lane, Outbox, Recipe, Sink};

use super::Shared;
use super::input::{PartitionedInput, Seen};

/// Small batches are copied together only up to this size, however few their rows.
const MOST_GATHERED_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct QueueSink {
    schema: SchemaRef,
    is_ordered: bool,
    batch_rows: usize,
    /// For `NOT IN`, the subquery. The rows then have their key as one more column.
    not_in: Option<Arc<Seen>>,
    shared: Arc<Shared>,
}

impl QueueSink {
    pub(super) fn new(
        join: &HashJoinExec,
        right: &PartitionedInput,
        order: Order,
        batch_rows: usize,
        shared: &Arc<Shared>,
    ) -> Self {
        let not_in = join.null_aware.then(|| right.seen.clone());
        Self {
            schema: join.schema(),
            is_ordered: order != Order::Any,
            batch_rows: batch_rows.max(1),
            not_in,
            shared: shared.clone(),
        }
    }

    fn conform(&self, mut batch: RecordBatch) -> Result<RecordBatch> {
        // No row is known to match nothing before the whole subquery has been seen.
        match &self.not_in {
            Some(subquery) if subquery.null.load(SeqCst) => batch = batch.slice(0, 0),
            Some(subquery) if subquery.rows.load(SeqCst) => {
                batch = filter_record_batch(&batch, &is_not_null(batch.column(batch.num_columns() - 1))?)?;
            }
            _ => {}
        }
        let (_, mut columns, rows) = batch.into_parts();
        columns.truncate(self.schema.fields().len());
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
    }

    fn send(&self, batch: RecordBatch, out: &mut dyn Outbox) -> Result<()> {
        let (bytes, shared) = (bytes_of(&batch), self.shared.clone());
        let put = move || shared.queue.put(batch, bytes);
        // Commits run one at a time, so one that waited for room would stop every thread.
        if self.is_ordered { out.send(bytes, Box::new(put)) } else { put() }
    }
}

fn bytes_of(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|column| rough_bytes(column)).sum()
}

impl Sink for QueueSink {
    fn shares_columns(&self) -> bool {
        true
    }

    fn lane(&self) -> Result<Box<dyn Lane>> {
        // Arrow cannot be trusted to join runs or dictionaries without overflowing their ends or codes.
        let is_plain =
            self.schema.fields().iter().all(|field| &plain_type(field.data_type()) == field.data_type());
        let small = is_plain.then(|| BatchCoalescer::new(self.schema.clone(), self.batch_rows));
        Ok(Box::new(QueueLane { sink: self.clone(), small, small_bytes: 0 }))
    }
}

struct QueueLane {
    sink: QueueSink,
    /// The rows of batches that are too small to be worth a step of the next operator.
    small: Option<BatchCoalescer>,
    small_bytes: usize,
}

impl QueueLane {
    fn add(&mut self, batch: RecordBatch, out: &mut dyn Outbox) -> Result<()> {
        let batch = self.sink.conform(batch)?;
        let Some(small) = self.small.as_mut().filter(|_| batch.num_rows() < self.sink.batch_rows / 4) else {
            self.flush(out)?;
            return if batch.num_rows() == 0 { Ok(()) } else { self.sink.send(batch, out) };
        };
        self.small_bytes += bytes_of(&batch);
        small.push_batch(batch)?;
        let is_enough =
            small.get_buffered_rows() > self.sink.batch_rows / 4 * 3 || small.has_completed_batch();
        if is_enough || self.small_bytes > MOST_GATHERED_BYTES { self.flush(out) } else { Ok(()) }
    }
}

impl Lane for QueueLane {
    fn push(&mut self, recipe: Recipe, out: &mut dyn Outbox) -> Result<()> {
        let (rows, step) = (recipe.rows(), self.sink.batch_rows);
        if rows <= step {
            return recipe.batches(|batch| self.add(batch, out));
        }
        (0..rows).step_by(step).try_for_each(|start| {
            recipe.slice(start..rows.min(start + step)).batches(|batch| self.add(batch, out))
        })
    }

    fn flush(&mut self, out: &mut dyn Outbox) -> Result<()> {
        let Some(small) = &mut self.small else { return Ok(()) };
        self.small_bytes = 0;
        small.finish_buffered_batch()?;
        std::iter::from_fn(|| small.next_completed_batch()).try_for_each(|batch| self.sink.send(batch, out))
    }
}
