//! What each column of a table is like, and what it would take in each layout.
//!
//! Every row is counted. The batches measured are those that a [`super::Conversion`] would write.

mod access;
mod distinct;
mod findings;
mod runs;
mod sizes;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow_schema::{DataType, Field, Schema};
use parking_lot::Mutex;
use runjoin_arrays::encoding::{Layout, ipc, plain_type, retyped, runs_type};
use runjoin_arrays::runs::Runs;
use runjoin_runtime::Result;
use runjoin_runtime::workers::Cancel;
use runjoin_table::sink::{Outbox, OutputColumns, Recipe};
use runjoin_table::source::{ScanColumn, Source};

pub use findings::{AccessCost, ColumnInspection, Inspection, PerLayout, RunLengths, ValueOrder};

use self::access::Timings;
use self::distinct::Distinct;
use self::runs::RunTally;
use self::sizes::RowBytes;
use super::content::Canonical;
use super::merge::{Encoded, Merger};
use super::pass::{self, Resources};
use crate::execution::job::Job;

/// Reads all of `source`, and describes each column.
///
/// ```
/// use std::sync::Arc;
///
/// use runjoin_arrays::encoding::Layout;
/// use runjoin::{Cancel, TableSource, tools};
///
/// let days = Arc::new(arrow_array::Int64Array::from_iter_values((0..3000).map(|row| row / 1000)));
/// let table = TableSource::from(arrow_array::RecordBatch::try_from_iter([("day", days as _)])?);
/// let found = tools::inspect(Arc::new(table), &Default::default(), &Cancel::default())?;
/// assert_eq!((found.columns[0].runs, found.columns[0].advice), (3, Layout::Runs));
/// # Ok::<(), runjoin::Error>(())
/// ```
pub fn inspect(source: Arc<dyn Source>, resources: &Resources, cancel: &Cancel) -> Result<Inspection> {
    let (options, schema) = (resources.options()?, source.schema());
    let wanted: Vec<_> = (0..schema.fields().len()).map(ScanColumn::declared).collect();
    let input = pass::open(&source, &wanted, true)?;
    let job = Job::new(&options, pass::sizes(resources, &input, None, 0..=0, 0)?, cancel);
    let distinct_bytes = job.sizes.working / 2 / wanted.len().max(1);
    let survey = Arc::new(Survey {
        types: schema.fields().iter().map(|field| field.data_type().clone()).collect(),
        batch_rows: job.sizes.block_rows,
        distinct: wanted.iter().map(|_| Mutex::new(Distinct::within(distinct_bytes))).collect(),
        blocks: AtomicU64::new(0),
        totals: Mutex::new(Totals {
            columns: wanted.iter().map(|_| Default::default()).collect(),
            ..Default::default()
        }),
    });
    let layout = OutputColumns::of_block(schema.clone()).with_types(survey.types.iter().map(runs_type));
    let shared = survey.clone();
    pass::visit(&job, input, layout, move |recipe, out| shared.observe(recipe, out))?;
    survey.conclude(&schema, crate::report::spelled_notes(source.notes()))
}

struct Survey {
    types: Vec<DataType>,
    /// The most rows in a batch that is not only runs.
    batch_rows: usize,
    distinct: Vec<Mutex<Distinct>>,
    /// How many have been met.
    blocks: AtomicU64,
    totals: Mutex<Totals>,
}

#[derive(Default)]
struct Totals {
    rows: u64,
    row_batches: u64,
    run_batches: u64,
    merger: Merger,
    columns: Vec<ColumnTotals>,
}

#[derive(Default)]
struct ColumnTotals {
    runs: RunTally,
    row_bytes: RowBytes,
    run_bytes: u64,
    timings: Timings,
}

impl Totals {
    fn count_run_batches(&mut self, batches: Vec<arrow_array::RecordBatch>) -> Result<()> {
        for batch in batches {
            self.run_batches += 1;
            for (column, array) in self.columns.iter_mut().zip(batch.columns()) {
                column.run_bytes += ipc::array_bytes(array)? as u64;
            }
        }
        Ok(())
    }
}

impl Survey {
    fn observe(self: &Arc<Self>, recipe: &Recipe, out: &mut dyn Outbox) -> Result<()> {
        let pick = pass::pick_of(recipe);
        // Blocks 1, 2, 4, 8 and so on: few, and from all over a table of unknown length.
        let is_timed = (self.blocks.fetch_add(1, Relaxed) + 1).is_power_of_two();
        for (index, data_type) in self.types.iter().enumerate() {
            let column = pick.block.column(index)?;
            let bytes = RowBytes::of(column, data_type, self.batch_rows, recipe.batch_bytes)?;
            let timings =
                is_timed.then(|| Timings::of(column, data_type, self.batch_rows, recipe.batch_bytes));
            let totals = &mut self.totals.lock().columns[index];
            totals.row_bytes.add(bytes, 1.0);
            totals.timings.add(timings.transpose()?.unwrap_or_default());
        }
        {
            let mut totals = self.totals.lock();
            totals.rows += recipe.rows() as u64;
            totals.row_batches += recipe.rows().div_ceil(self.batch_rows) as u64;
        }
        if self.types.is_empty() {
            return Ok(());
        }
        Encoded::each(recipe, |encoded| {
            let mut tallies = Vec::new();
            for (array, distinct) in encoded.batch.columns().iter().zip(&self.distinct) {
                let runs = Runs::of(array).expect("every column was asked for as runs");
                let values = Canonical::of(&runs.values)?;
                Distinct::add(distinct, &values);
                tallies.push(RunTally::of(&runs, &values)?);
            }
            let (survey, bytes) = (self.clone(), encoded.bytes);
            let append = move || {
                let mut totals = survey.totals.lock();
                totals.columns.iter_mut().zip(tallies).for_each(|(column, next)| column.runs.append(next));
                let done = totals.merger.push(encoded);
                totals.count_run_batches(done)
            };
            out.send(bytes, Box::new(append))
        })
    }

    fn conclude(&self, schema: &Schema, notes: Vec<String>) -> Result<Inspection> {
        let mut totals = std::mem::take(&mut *self.totals.lock());
        let held = totals.merger.finish();
        totals.count_run_batches(held)?;
        let Totals { rows, row_batches, run_batches, columns, .. } = totals;
        let columns = schema.fields().iter().zip(columns).zip(&self.distinct);
        let columns: Vec<_> =
            columns.map(|((field, own), distinct)| own.conclude(field, &distinct.lock())).collect();

        let file_bytes = PerLayout::from_fn(|layout| {
            let in_layout = |field: &Arc<Field>| {
                retyped(
                    field,
                    layout.data_type(field.data_type()).unwrap_or_else(|| plain_type(field.data_type())),
                )
            };
            let fields: Vec<_> = schema.fields().iter().map(in_layout).collect();
            let empty = ipc::empty_file_bytes(&Schema::new_with_metadata(fields, schema.metadata().clone()));
            let batches = if layout == Layout::Runs { run_batches } else { row_batches };
            let own = columns.iter().filter_map(|column| column.bytes.get(layout).or(column.bytes.plain));
            let has_dictionary = |column: &&ColumnInspection| column.bytes.dictionary > Some(0);
            let dictionaries =
                if layout == Layout::Dictionary { columns.iter().filter(has_dictionary).count() } else { 0 };
            let ids = dictionaries.saturating_sub(1) * ipc::DICTIONARY_ID_BYTES;
            Some((empty + ids) as u64 + batches * ipc::BATCH_BYTES as u64 + own.sum::<u64>())
        });
        Ok(Inspection { rows, columns, file_bytes, notes })
    }
}

impl ColumnTotals {
    fn conclude(self, field: &Field, distinct: &Distinct) -> ColumnInspection {
        let data_type = field.data_type();
        let (count, text_bytes) = distinct.estimate();
        let entry_bytes = sizes::dictionary_bytes(data_type, count, text_bytes);
        let has_rows = self.run_bytes > 0;
        let bytes = PerLayout {
            plain: Some(self.row_bytes.plain as u64),
            dictionary: entry_bytes
                .map(|entries| self.row_bytes.codes as u64 + if has_rows { entries } else { 0 }),
            ree: Some(self.run_bytes),
        };
        let (nulls, order) = (self.runs.nulls, self.runs.order());
        let (runs, run_lengths) = self.runs.into_lengths();
        ColumnInspection {
            name: field.name().clone(),
            data_type: plain_type(data_type).to_string(),
            layout: match data_type {
                DataType::RunEndEncoded(..) => Layout::Runs,
                DataType::Dictionary(..) => Layout::Dictionary,
                _ => Layout::Plain,
            },
            nulls,
            distinct: count,
            distinct_is_exact: distinct.is_exact(),
            runs,
            run_lengths,
            order,
            advice: Layout::best(data_type, entry_bytes.unwrap_or(0) as f64, |layout| {
                Some(bytes.get(layout)? as f64)
            }),
            bytes,
            access: self.timings.costs(),
        }
    }
}
