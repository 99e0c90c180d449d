//! One thread's way into the file: whole row groups where it has the rows, and remainders where it has not.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parking_lot::Mutex;
use runjoin::Result;
use runjoin_arrays::size::plain_bytes;
use runjoin_runtime::workers::Idle;
use runjoin_table::sink::{Lane, Outbox, Recipe};

use super::carry::{Carrying, StoredRows};
use super::chunk::FinishedChunk;
use super::codings::Codings;
use super::file::FileWriter;
use super::group::GroupWriter;
use super::schema::WrittenColumns;
use super::settings::FileSettings;
use crate::parquet::read::OpenPart;

/// Fewer rows than this between two flushes are merged with those that follow them in the file.
const REMAINDER_ROWS: usize = 1 << 14;

/// What the lanes of a sink share.
pub struct SharedFile {
    pub schema: SchemaRef,
    pub settings: FileSettings,
    /// Fixed by the first recipe, which shows how the probe side stores its decimals.
    pub columns: OnceLock<Result<Arc<WrittenColumns>>>,
    pub codings: Codings,
    /// How many row groups the lanes have sent.
    pub groups: AtomicUsize,
    pub writer: Mutex<FileWriter>,
}

impl SharedFile {
    pub fn columns(&self, first: Option<&Recipe>) -> Result<Arc<WrittenColumns>> {
        self.columns.get_or_init(|| WrittenColumns::new(&self.schema, first).map(Arc::new)).clone()
    }
}

pub struct GroupLane {
    file: Arc<SharedFile>,
    number: usize,
    /// Made with the first recipe.
    writer: Option<(Arc<WrittenColumns>, GroupWriter)>,
    /// The rows since the last flush, for as long as they are few enough to be a remainder.
    held: Option<Held>,
    /// The open parts that have given rows. Each is carried once at most, since beginning anew reads pages again.
    parts_seen: Vec<Weak<OpenPart>>,
}

#[derive(Default)]
struct Held {
    batches: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
}

impl GroupLane {
    pub fn new(file: Arc<SharedFile>, number: usize) -> Self {
        Self { file, number, writer: None, held: Some(Held::default()), parts_seen: Vec::new() }
    }

    /// What can be carried, if `recipe` is the first of its part.
    fn find_carried(&mut self, recipe: &Recipe, columns: &WrittenColumns) -> Option<Carrying> {
        let rows = StoredRows::of(recipe)?;
        if self.parts_seen.iter().any(|seen| seen.as_ptr() == Arc::as_ptr(rows.part)) {
            return None;
        }
        self.parts_seen.retain(|seen| seen.strong_count() > 0);
        self.parts_seen.push(Arc::downgrade(rows.part));
        let SharedFile { settings, groups, .. } = &*self.file;
        // Where each part ends its row group, few rows must go as a remainder.
        Carrying::begin(&rows, columns, settings, groups.load(Relaxed))
            .filter(|carrying| carrying.is_worth_a_group || !settings.is_ordered)
    }
}

fn send_group(
    file: &Arc<SharedFile>,
    columns: &Arc<WrittenColumns>,
    chunks: Vec<FinishedChunk>,
    out: &mut dyn Outbox,
) -> Result<()> {
    file.groups.fetch_add(1, Relaxed);
    let (file, columns) = (file.clone(), columns.clone());
    let bytes = chunks.iter().map(FinishedChunk::memory).sum();
    out.send(bytes, Box::new(move || file.writer.lock().append_group(&columns, chunks)))
}

impl Lane for GroupLane {
    fn push(&mut self, recipe: Recipe, out: &mut dyn Outbox) -> Result<()> {
        if recipe.rows() == 0 {
            return Ok(());
        }
        let (file, shares) = (self.file.clone(), self.file.settings.shares);
        let columns = file.columns(Some(&recipe))?;
        let carrying = self.find_carried(&recipe, &columns);
        if carrying.as_ref().is_some_and(|carrying| carrying.rows_to_copy().is_some()) {
            self.flush(out)?;
        }
        let open = || {
            (
                columns.clone(),
                GroupWriter::new(&file.settings, columns.clone(), shares.group, self.number, out.idle()),
            )
        };
        let (_, writer) = self.writer.get_or_insert_with(open);
        let idle = out.idle();
        let send = &mut |chunks| send_group(&file, &columns, chunks, out);
        let mut release = |held: &mut Option<Held>| {
            let mut batches = held.take().into_iter().flat_map(|held| held.batches);
            batches.try_for_each(|batch| writer.push_batch(batch, send))
        };
        if carrying.is_none()
            && self.held.as_ref().is_some_and(|held| held.rows + recipe.rows() < REMAINDER_ROWS)
        {
            let mut is_too_large = false;
            recipe.decode(&idle)?;
            return recipe.compact_batches(|batch| {
                for (index, array) in
                    batch.columns().iter().enumerate().filter(|&(index, _)| columns.each[index].has_runs)
                {
                    recipe.note_decoded(index, plain_bytes(array), Duration::ZERO);
                }
                let held = self.held.get_or_insert_default();
                held.rows += batch.num_rows();
                held.bytes += batch.get_array_memory_size();
                held.batches.push(batch);
                is_too_large |= held.bytes > shares.piece;
                if is_too_large { release(&mut self.held) } else { Ok(()) }
            });
        }
        release(&mut self.held)?;
        if let Some(carrying) = carrying {
            writer.begin_carrying(carrying, send)?;
        }
        writer.push(&recipe, Some(&file.codings), send)
    }

    fn end_part(&mut self, _: &mut dyn Outbox) -> Result<()> {
        self.writer.as_mut().map_or(Ok(()), |(_, writer)| writer.end_part())
    }

    fn flush(&mut self, out: &mut dyn Outbox) -> Result<()> {
        let held = self.held.replace(Held::default());
        let Some((columns, writer)) = &mut self.writer else { return Ok(()) };
        writer.close(&mut |chunks| send_group(&self.file, columns, chunks, out))?;
        let Some(held) = held.filter(|held| held.rows > 0) else { return Ok(()) };
        let (file, columns) = (self.file.clone(), columns.clone());
        let append = move || {
            // The other lanes have ended by now, or will soon wait for this commit.
            let idle = Idle::of(file.settings.lanes.saturating_sub(1));
            let open =
                || GroupWriter::new(&file.settings, columns.clone(), file.settings.shares.common, 0, idle);
            file.writer.lock().append_rows(&columns, held.batches, open)
        };
        out.send(held.bytes, Box::new(append))
    }
}
