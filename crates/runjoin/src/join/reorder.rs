//! Sorting a join's output, where the strategy taken does not give the order wanted.

use std::sync::Arc;

use arrow_schema::Schema;
use parking_lot::Mutex;
use runjoin_arrays::gather::{Selection, Shape};
use runjoin_runtime::Result;
use runjoin_table::sink::{Lane, Outbox, OutputColumns, Recipe, Sink};
use runjoin_table::source::Pick;

use crate::emit::{OutputSinks, SinkAndColumns};
use crate::execution::input::{BlockColumns, Input};
use crate::execution::job::Job;
use crate::key::KeyReader;
use crate::memory::spill::Spool;
use crate::spec::{Nulls, Order, Side, Sides, Stage};
use crate::strategy::sort;

/// Runs `join` into a spool, with the columns of `sortable`, and gives `sink` those of `layout` in the order
/// of the others. Returns the number of rows.
pub fn sorted(
    job: &Job,
    sink: &dyn Sink,
    layout: &OutputColumns,
    unmatched: Sides<Option<SinkAndColumns>>,
    sortable: &Arc<OutputColumns>,
    join: impl FnOnce(&OutputSinks) -> Result<()>,
) -> Result<u64> {
    let fields = sortable.schema.fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let writer = job.spool_writer(&schema, job.sizes.block_bytes, job.spool_share());
    let spool = Arc::new(Mutex::new(Spool::new(writer)));
    let spool_sink = SpoolSink { spool: spool.clone() };
    let unordered = OutputSinks::new(job, &spool_sink, sortable.clone(), false).setting_aside(unmatched);
    join(&unordered)?;
    unordered.close()?;
    job.meter.begin(Stage::Sorting, Sides::default());

    let width = layout.origins.len();
    let mut keys = KeyReader::for_sorting(
        (width..schema.fields().len()).map(|position| (position, schema.field(position))),
    )?;
    keys.nulls.first = job.options.order == Order::Key && job.options.guaranteed_order == Some(Nulls::First);
    let columns = BlockColumns { key_columns: schema.fields().len(), schema, keys };
    let unsorted = Input::of_spool(&columns, spool.lock().take())?;
    // The writer's files close only once nothing has it.
    drop((spool, spool_sink));
    let rows = sort::sort(job, unsorted)?;

    let mut reservation = job.budget.reservation();
    reservation.set(job.sizes.threads * rows.walk_bytes());
    let columns = OutputColumns {
        kept_types: layout.kept_types.clone(),
        categories: layout.categories.clone(),
        ..OutputColumns::of_block(layout.schema.clone())
    };
    let out = OutputSinks::new(job, sink, Arc::new(columns), true);
    let mut morsels = rows.morsels(None, job.sizes.threads).into_iter();
    out.run(
        || Ok(morsels.next()),
        || (),
        |(), morsel, out| {
            rows.visit(&morsel, |span, entries| {
                let pick = Pick {
                    block: span.block.clone(),
                    rows: Selection::new(Shape::Range(span.keys.rows_of(entries))),
                };
                out.push(Side::Left, Sides { left: Some(pick), right: None })
            })
        },
    )?;
    out.close()
}

#[derive(Clone)]
struct SpoolSink {
    spool: Arc<Mutex<Spool>>,
}

impl Sink for SpoolSink {
    fn lane(&self) -> Result<Box<dyn Lane>> {
        Ok(Box::new(self.clone()))
    }
}

impl Lane for SpoolSink {
    fn push(&mut self, recipe: Recipe, _: &mut dyn Outbox) -> Result<()> {
        let writer = self.spool.lock().writer().clone();
        recipe.compact_batches(|batch| {
            let segment = writer.store(batch.num_rows(), batch.into_parts().1)?;
            self.spool.lock().push(segment)
        })
    }
}
