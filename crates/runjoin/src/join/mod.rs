//! A whole join, from its inputs to its report.

mod bind;
mod collect;
mod layouts;
mod names;
mod reorder;
mod run;
mod stream;

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, SchemaRef};

pub(crate) use collect::BatchSink;
pub(crate) use names::{position, unknown_column};
pub use stream::JoinStream;

use crate::error::Result;
use crate::output::Sink;
use crate::plan::Sizes;
use crate::report::Report;
use crate::source::Source;
use crate::spec::{JoinOptions, Sides};
use crate::workers::Cancel;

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

struct Prepared {
    sources: Sides<Arc<dyn Source>>,
    options: JoinOptions,
    bound: bind::Bound,
}

impl Join {
    /// Checks the options, the names and the key types. No row is read, but for the bounded sample from which
    /// [`crate::Encoding::Auto`] fixes the schema.
    pub fn new(left: Arc<dyn Source>, right: Arc<dyn Source>, options: JoinOptions) -> Result<Self> {
        Sizes::check(&options)?;
        let sources = Sides { left: &*left, right: &*right };
        let mut bound = bind::bind(sources, &options)?;
        bound.layout = Arc::new(bound.layout.with_types(layouts::output_types(sources, &options, &bound)?));
        Ok(Self(Arc::new(Prepared { sources: Sides { left, right }, options, bound })))
    }

    /// The same join with each output column in the layout that `layout` gives for its position and type, such
    /// as [`crate::encoding::type_without_runs`]. The values must stay of the same type.
    pub fn with_layouts(&self, layout: impl Fn(usize, &DataType) -> DataType) -> Self {
        let Prepared { sources, options, bound } = &*self.0;
        let types = bound
            .layout
            .schema
            .fields()
            .iter()
            .enumerate()
            .map(|(column, field)| layout(column, field.data_type()));
        let bound = bind::Bound { layout: Arc::new(bound.layout.with_types(types)), ..bound.clone() };
        Self(Arc::new(Prepared { sources: sources.clone(), options: options.clone(), bound }))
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
        Ok(run::explain(&self.0)?.join("\n"))
    }

    /// Runs the join into `sink`.
    pub fn run(&self, sink: &dyn Sink, cancel: &Cancel) -> Result<Report> {
        run::run(&self.0, sink, cancel)
    }

    /// Runs the join and keeps the whole result, which does not count against the memory limit.
    pub fn collect(&self, cancel: &Cancel) -> Result<(Vec<RecordBatch>, Report)> {
        let batches = Arc::new(parking_lot::Mutex::new(Vec::new()));
        let kept = batches.clone();
        let keep = move |batch| {
            kept.lock().push(batch);
            Ok(())
        };
        let report = self.run(&collect::BatchSink::new(keep), cancel)?;
        Ok((std::mem::take(&mut *batches.lock()), report))
    }

    /// The result as a stream. The join starts when the first batch is asked for.
    pub fn stream(&self, cancel: &Cancel) -> JoinStream {
        JoinStream::new(self.clone(), cancel.child())
    }
}

impl std::fmt::Debug for Join {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Join").field("options", &self.0.options).field("schema", &self.schema()).finish()
    }
}
