//! A whole join, from its inputs to its report.

mod bind;
mod collect;
mod diagnose;
mod guards;
mod layouts;
mod names;
mod planner;
mod reorder;
mod run;
mod stream;

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, SchemaRef};
use runjoin_runtime::error::contain_bug;
use runjoin_runtime::limits::RowLimit;
use runjoin_runtime::workers::Cancel;
use runjoin_runtime::{Error, Result};
use runjoin_table::sink::{OutputColumns, Publication, Sink, Staging};
use runjoin_table::source::Source;

pub(crate) use collect::BatchSink;
pub(crate) use names::{position, unknown_column};
pub use stream::JoinStream;

use crate::plan::Sizes;
use crate::report::{Report, spelled_notes};
use crate::spec::{Guards, JoinOptions, Side, Sides, Stress, Validate};

/// A join of two sources, checked but not yet run. Each run reads the sources again.
///
/// ```
/// use std::sync::Arc;
///
/// use arrow_array::record_batch;
/// use runjoin::{Cancel, Join, JoinOptions, TableSource};
///
/// let orders = record_batch!(("customer", Int64, [7, 8, 7]), ("total", Float64, [9.5, 3.0, 1.25]))?;
/// let customers = record_batch!(("customer", Int32, [7]), ("name", Utf8, ["Ada"]))?;
/// let (orders, customers) = (Arc::new(TableSource::from(orders)), Arc::new(TableSource::from(customers)));
///
/// let join = Join::new(orders, customers, JoinOptions::on(["customer"]))?;
/// let (batches, report) = join.collect(&Cancel::default())?;
/// assert_eq!(batches[0].num_columns(), 3);
/// assert_eq!(report.output_rows, 2);
/// # Ok::<(), runjoin::Error>(())
/// ```
#[derive(Clone)]
pub struct Join(Arc<Prepared>);

#[derive(Clone)]
pub struct Prepared {
    sources: Sides<Arc<dyn Source>>,
    options: JoinOptions,
    bound: bind::Binding,
    unmatched: Sides<Option<Unmatched>>,
    stress: Stress,
}

impl Prepared {
    /// What the inputs have to say, of themselves and of their keys.
    fn notes(&self) -> Vec<String> {
        let of_side = |&side: &Side| {
            let (source, keys) = (&self.sources[side], self.bound.key_indices[side].iter());
            source.notes().into_iter().chain(keys.filter_map(|&key| source.note_on_key(key)))
        };
        spelled_notes(Side::ALL.iter().flat_map(of_side))
    }
}

/// Where one side's unmatched rows go.
#[derive(Clone)]
pub struct Unmatched {
    /// Makes the sink, once for each run. It gets the side's own columns.
    pub open: Arc<dyn Fn() -> Result<Box<dyn Sink>> + Send + Sync>,
    /// As [`JoinOptions::keep_text`], for this sink.
    pub keep_text: bool,
}

/// Refuses options that make no sense together.
fn check_combination(options: &JoinOptions) -> Result<()> {
    let Guards { validate, min_match, max_rows } = options.guards;
    let (is_asof, counts) = (options.asof.is_some(), min_match.is_some() || max_rows.is_some());
    let refusal = match () {
        () if min_match.is_some_and(|share| !(0.0..=1.0).contains(&share)) => "min_match must be from 0 to 1",
        () if counts && options.condition.is_some() => {
            "min_match and max_rows do not apply to a join with a condition"
        }
        () if is_asof && (counts || validate != Validate::ManyToMany) => "an as-of join has no guards",
        () if is_asof && options.kind.keeps_unmatched(Side::Right) => {
            "an as-of join cannot be a right or full join"
        }
        () if is_asof && (options.condition.is_some() || options.guaranteed_order.is_some()) => {
            "an as-of join takes neither a condition nor a guarantee of order"
        }
        () => return Ok(()),
    };
    Err(Error::Usage(refusal.into()))
}

impl Join {
    /// Checks the options, the names and the key types. No row is read, but for the bounded sample from which
    /// [`crate::Encoding::Auto`] fixes the schema.
    pub fn new(left: Arc<dyn Source>, right: Arc<dyn Source>, options: JoinOptions) -> Result<Self> {
        Self::with_unmatched(left, right, options, Sides::default())
    }

    /// Like [`Self::new`]. In the same pass, the rows of each side that match nothing go, with all their columns,
    /// to a sink of their own, which finishes before the output does. Their files appear together or not at all.
    pub fn with_unmatched(
        left: Arc<dyn Source>,
        right: Arc<dyn Source>,
        options: JoinOptions,
        unmatched: Sides<Option<Unmatched>>,
    ) -> Result<Self> {
        if options.asof.is_some() && unmatched.right.is_some() {
            return Err(Error::Usage(
                "an as-of join does not give the unmatched rows of its right side".into(),
            ));
        }
        Sizes::check(&options)?;
        check_combination(&options)?;
        let mut sources = Sides { left, right };
        let mut bound = bind::bind(
            &sources,
            &options,
            Sides::from_fn(|side| unmatched[side].as_ref().map(|to| to.keep_text)),
        )?;
        bound.find_categories(&mut sources, RowLimit::new(options.memory))?;
        let types = layouts::output_types(Sides::from_fn(|side| &*sources[side]), &options, &bound)?;
        bound.layout = Arc::new(bound.layout.with_types(types));
        Ok(Self(Arc::new(Prepared { sources, options, bound, unmatched, stress: Stress::default() })))
    }

    /// The same join with each output column in the layout that `layout` gives for its position and type, such
    /// as [`runjoin_arrays::encoding::type_without_runs`]. The values must stay of the same type.
    pub fn with_layouts(&self, layout: impl Fn(usize, &DataType) -> DataType) -> Self {
        let schema = self.schema();
        let types =
            schema.fields().iter().enumerate().map(|(column, field)| layout(column, field.data_type()));
        self.with_columns(self.0.bound.layout.with_types(types))
    }

    /// The same join with each output column under the name that `name` gives for its position.
    pub fn with_names(&self, name: impl Fn(usize) -> String) -> Self {
        self.with_columns(self.0.bound.layout.with_names(name))
    }

    fn with_columns(&self, columns: OutputColumns) -> Self {
        let mut prepared = Prepared::clone(&self.0);
        prepared.bound.layout = Arc::new(columns);
        Self(Arc::new(prepared))
    }

    /// The same join, run under `stress`.
    #[doc(hidden)]
    pub fn under_stress(&self, stress: Stress) -> Self {
        Self(Arc::new(Prepared { stress, ..Prepared::clone(&self.0) }))
    }

    /// The output's columns.
    pub fn schema(&self) -> SchemaRef {
        self.0.bound.layout.schema.clone()
    }

    /// The output columns by which the rows are certain to ascend, nulls last.
    pub fn sorted_by(&self) -> Vec<usize> {
        self.0.bound.sorted_by.clone()
    }

    /// The plan and its reasons, a line each. Keys may be read to check their order, but never a stream's.
    pub fn explain(&self) -> Result<String> {
        Ok(contain_bug(|| run::explain(&self.0))?.join("\n"))
    }

    /// Runs the join into `sink`.
    pub fn run(&self, sink: &dyn Sink, cancel: &Cancel) -> Result<Report> {
        let publication = Publication::default();
        let report = self.stage(sink, &publication.staging(), cancel)?.passed()?;
        cancel.check()?;
        publication.publish().map(|()| report)
    }

    /// Like [`Self::run`], for a caller that has more to do before any file may appear. The files wait in `staging`,
    /// and a guard that fails gives a report with [`Report::failed_guard`] rather than an error.
    pub fn stage(&self, sink: &dyn Sink, staging: &Staging, cancel: &Cancel) -> Result<Report> {
        contain_bug(|| run::stage(&self.0, sink, staging, cancel))
    }

    /// Counts the join exactly from its key columns alone, and checks its guards. It uses up a stream.
    pub fn dry_run(&self, cancel: &Cancel) -> Result<Report> {
        self.count(cancel)?.passed()
    }

    /// Like [`Self::dry_run`], but a guard that fails gives a report with [`Report::failed_guard`].
    pub fn count(&self, cancel: &Cancel) -> Result<Report> {
        if self.0.options.asof.is_some() || self.0.options.condition.is_some() {
            return Err(Error::Usage("an as-of join, or one with a condition, has no dry run".into()));
        }
        contain_bug(|| run::count(&self.0, cancel))
    }

    /// Runs the join and keeps the whole result, which does not count against the memory limit.
    pub fn collect(&self, cancel: &Cancel) -> Result<(Vec<RecordBatch>, Report)> {
        let publication = Publication::default();
        let (batches, report) = self.collect_staged(&publication.staging(), cancel)?;
        let report = report.passed()?;
        publication.publish().map(|()| (batches, report))
    }

    /// Is to [`Self::collect`] as [`Self::stage`] is to [`Self::run`].
    pub fn collect_staged(&self, staging: &Staging, cancel: &Cancel) -> Result<(Vec<RecordBatch>, Report)> {
        let batches = Arc::new(parking_lot::Mutex::new(Vec::new()));
        let kept = batches.clone();
        let keep = move |batch| {
            kept.lock().push(batch);
            Ok(())
        };
        let report = self.stage(&collect::BatchSink::new(keep), staging, cancel)?;
        Ok((std::mem::take(&mut *batches.lock()), report))
    }

    /// The result as a stream. The join starts when the first batch is asked for, and any files of unmatched rows
    /// appear when the stream has been read to its end.
    pub fn stream(&self, cancel: &Cancel) -> JoinStream {
        let publication = Publication::default();
        JoinStream::new(self.clone(), publication.staging(), Some(publication), cancel.child())
    }

    /// Like [`Self::stream`], but those files wait in `staging`.
    pub fn staged_stream(&self, staging: &Staging, cancel: &Cancel) -> JoinStream {
        JoinStream::new(self.clone(), staging.clone(), None, cancel.child())
    }
}

impl std::fmt::Debug for Join {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Join").field("options", &self.0.options).field("schema", &self.schema()).finish()
    }
}
