//! One pass over a source, on the machinery of a join.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema, SchemaRef};
use runjoin_arrays::gather::Selection;
use runjoin_runtime::Result;
use runjoin_table::sink::{Lane, Outbox, OutputColumns, Recipe, Sink};
use runjoin_table::source::{Block, Facts, Pick, ReadAs, ScanColumn, Source};

use crate::emit::OutputSinks;
use crate::execution::input::{BlockColumns, Input, Tally};
use crate::execution::job::Job;
use crate::key::KeyReader;
use crate::plan::{Demands, Sizes};
use crate::spec::{JoinOptions, Side, Sides, Stress};

/// What a tool may use. The fields are those of [`JoinOptions`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Resources {
    /// The most threads; all cores if `None`.
    pub threads: Option<usize>,
    /// The memory limit in bytes; [`runjoin_runtime::limits::default_limit`] if `None`.
    pub memory: Option<usize>,
    /// The part of `memory` that the caller uses itself.
    pub memory_held_back: usize,
    /// The folder for spill files; [`runjoin_runtime::disk::default_spill_dir`] if `None`.
    pub spill_dir: Option<PathBuf>,
    /// Settings that drive small inputs down the paths of large ones.
    #[doc(hidden)]
    pub stress: Stress,
}

impl From<JoinOptions> for Resources {
    fn from(JoinOptions { threads, memory, memory_held_back, spill_dir, .. }: JoinOptions) -> Self {
        Self { threads, memory, memory_held_back, spill_dir, stress: Stress::default() }
    }
}

impl Resources {
    /// The options for a [`Job`].
    pub(super) fn options(&self) -> Result<JoinOptions> {
        let Self { threads, memory, memory_held_back, spill_dir, .. } = self.clone();
        let options = JoinOptions { threads, memory, memory_held_back, spill_dir, ..Default::default() };
        Sizes::check(&options).map(|()| options)
    }
}

/// The sizes for reading `first`, and perhaps `second` beside it.
pub fn sizes(
    resources: &Resources,
    first: &Input,
    second: Option<&Input>,
    lane_bytes: RangeInclusive<usize>,
    category_bytes: usize,
) -> Result<Sizes> {
    let nothing = Facts { rows: Some(0), bytes: Some(0), ..Facts::default() };
    let inputs = Sides { left: &first.facts, right: second.map_or(&nothing, |input| &input.facts) };
    let cores = runjoin_runtime::workers::cores();
    Sizes::new(
        &resources.options()?,
        &Demands {
            inputs,
            columns: first.columns.schema.fields().len(),
            lane_bytes,
            category_bytes,
            cores,
            stress: resources.stress,
        },
    )
}

/// The fields of `columns` in the form in which they are asked for.
pub fn schema_of(source: &dyn Source, columns: &[ScanColumn]) -> SchemaRef {
    let schema = source.schema();
    let field = |column: &ScanColumn| {
        let field = schema.field(column.index).clone();
        match &column.read_as {
            ReadAs::Declared => field,
            ReadAs::Text => field.with_data_type(DataType::Utf8),
            ReadAs::Type(data_type) => field.with_data_type(data_type.clone()),
        }
    };
    Arc::new(Schema::new(columns.iter().map(field).collect::<Vec<_>>()))
}

/// `wanted` of `source`. With `as_runs` they are asked for as keys are, so a source that has runs gives them,
/// in blocks of any number of rows. Without, a sink may copy them undecoded.
pub fn open(source: &Arc<dyn Source>, wanted: &[ScanColumn], as_runs: bool) -> Result<Input> {
    let schema = schema_of(&**source, wanted);
    schema.fields().iter().try_for_each(|field| runjoin_arrays::meaning::check_readable(field))?;
    let fields = schema.fields().iter().map(|field| Field::clone(field).with_nullable(true));
    let columns = BlockColumns {
        schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())),
        key_columns: if as_runs { wanted.len() } else { 0 },
        keys: KeyReader::for_sorting([])?,
    };
    Input::new(source.clone(), wanted.to_vec(), columns, Some(Tally::new(Side::Left)))
}

/// Sends every block of `input` to `out`. Returns what `observe` made of each part's blocks, in order.
pub fn send_all<T: Default + Send>(
    job: &Job,
    input: Input,
    out: OutputSinks,
    observe: impl Fn(&mut T, &Block) -> Result<()> + Sync,
) -> Result<Vec<T>> {
    let (mut next, mut numbers) = (input.into_parts(job, Vec::new())?, 0usize..);
    let observed = out.run(
        || Ok(next()?.zip(numbers.next())),
        Vec::new,
        |observed, (mut part, number), out| {
            let mut own = T::default();
            while let Some(block) = part.next()? {
                observe(&mut own, &block)?;
                let pick = Pick { rows: Selection::range(0..block.rows()), block: Arc::new(block) };
                out.push(Side::Left, Sides { left: Some(pick), right: None })?;
            }
            observed.push((number, own));
            Ok(())
        },
    )?;
    out.close()?;
    job.workers.check()?;
    let mut observed: Vec<(usize, T)> = observed.into_iter().flatten().collect();
    observed.sort_unstable_by_key(|(number, _)| *number);
    Ok(observed.into_iter().map(|(_, own)| own).collect())
}

/// Calls `visit` on a recipe of `layout` for each block, in parallel. What it sends runs in the blocks' order.
pub fn visit(
    job: &Job,
    input: Input,
    layout: OutputColumns,
    visit: impl Fn(&Recipe, &mut dyn Outbox) -> Result<()> + Send + Sync + 'static,
) -> Result<()> {
    let visitor = Visitor(Arc::new(visit));
    send_all(job, input, OutputSinks::new(job, &visitor, Arc::new(layout), true), |(), _| Ok(())).map(drop)
}

/// The rows that a recipe of a pass is made from.
pub fn pick_of(recipe: &Recipe) -> &Pick {
    recipe.probe_rows().expect("a pass streams its only side")
}

type Visit = dyn Fn(&Recipe, &mut dyn Outbox) -> Result<()> + Send + Sync;

#[derive(Clone)]
struct Visitor(Arc<Visit>);

impl Sink for Visitor {
    fn lane(&self) -> Result<Box<dyn Lane>> {
        Ok(Box::new(self.clone()))
    }
}

impl Lane for Visitor {
    fn push(&mut self, recipe: Recipe, out: &mut dyn Outbox) -> Result<()> {
        self.0(&recipe, out)
    }
}
