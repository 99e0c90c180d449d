//! A plan's partitions as a source of the engine.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use datafusion::arrow::array::{
    Array, ArrayRef, BinaryArray, FixedSizeBinaryArray, RecordBatch, RecordBatchOptions,
};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::Result;
use datafusion::common::stats::Precision;
use datafusion::common::utils::normalize_float_zero;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::stream::{Abortable, Peekable};
use futures::{FutureExt, StreamExt};
use runjoin::{JoinKind, Side, Sides, Source, StreamSource};
use runjoin_arrays::runs::value_type;
use tokio::runtime::Handle;

use super::Shared;

/// For an estimate, the bytes of a value whose type does not tell.
const VARIABLE_WIDTH: usize = 24;

/// Whether DataFusion and runjoin agree on which values of this type are equal. They differ on floats, where
/// DataFusion tells NaNs apart by their bits, and the engine has no rule for unions.
pub fn compares_as_stored(key: &DataType) -> bool {
    use DataType::*;
    match value_type(key) {
        List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item)
        | FixedSizeList(item, _)
        | Map(item, _) => compares_as_stored(item.data_type()),
        Struct(fields) => fields.iter().all(|field| compares_as_stored(field.data_type())),
        Union(..) => false,
        flat => !flat.is_floating(),
    }
}

/// The type of [`as_bytes`].
fn bytes_type(key: &DataType) -> DataType {
    value_type(key)
        .primitive_width()
        .map_or(DataType::Binary, |width| DataType::FixedSizeBinary(width as i32))
}

/// Bytes that are equal where DataFusion takes the keys to be.
fn as_bytes(keys: &ArrayRef) -> Result<ArrayRef> {
    let keys = normalize_float_zero(&cast(keys, value_type(keys.data_type()))?);
    if let Some(width) = keys.data_type().primitive_width() {
        let bytes = keys.to_data().buffers()[0].clone();
        return Ok(Arc::new(FixedSizeBinaryArray::try_new(width as i32, bytes, keys.nulls().cloned())?));
    }
    let converter = RowConverter::new(vec![SortField::new(keys.data_type().clone())])?;
    let (offsets, bytes, _) =
        converter.convert_columns(std::slice::from_ref(&keys))?.try_into_binary()?.into_parts();
    Ok(Arc::new(BinaryArray::try_new(offsets, bytes, keys.logical_nulls())?))
}

/// How many rows `plan`, or one partition of it, gives.
pub fn rows(plan: &Arc<dyn ExecutionPlan>, partition: Option<usize>) -> Precision<usize> {
    let statistics =
        StatisticsContext::new().compute(&**plan, &StatisticsArgs::new().with_partition(partition));
    statistics.map_or(Precision::Absent, |statistics| statistics.num_rows)
}

/// A plan's columns, and after them its keys that have to be computed. Each is named by its position.
#[derive(Debug)]
pub struct KeyedPlan {
    plan: Arc<dyn ExecutionPlan>,
    schema: SchemaRef,
    computed: Vec<PhysicalExprRef>,
    /// The position of each key.
    pub keys: Vec<usize>,
}

impl KeyedPlan {
    pub fn new<'a>(
        plan: &Arc<dyn ExecutionPlan>,
        keys: impl Iterator<Item = &'a PhysicalExprRef>,
    ) -> Result<Self> {
        let (given, mut computed, mut positions) = (plan.schema(), Vec::new(), Vec::new());
        let mut types: Vec<DataType> = given.fields().iter().map(|field| field.data_type().clone()).collect();
        for key in keys {
            let key_type = key.data_type(&given)?;
            let is_stored = compares_as_stored(&key_type);
            positions
                .push(key.downcast_ref::<Column>().filter(|_| is_stored).map_or(types.len(), Column::index));
            if positions.last() == Some(&types.len()) {
                types.push(if is_stored { key_type } else { bytes_type(&key_type) });
                computed.push(key.clone());
            }
        }
        let fields =
            types.into_iter().enumerate().map(|(position, of)| Field::new(position.to_string(), of, true));
        Ok(Self {
            plan: plan.clone(),
            schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())),
            computed,
            keys: positions,
        })
    }

    pub fn key_name(&self, key: usize) -> String {
        self.keys[key].to_string()
    }

    fn with_keys(&self, batch: RecordBatch) -> Result<RecordBatch> {
        if self.computed.is_empty() {
            return Ok(batch);
        }
        let mut columns = batch.columns().to_vec();
        for key in &self.computed {
            let keys = key.evaluate(&batch)?.into_array(batch.num_rows())?;
            columns.push(if compares_as_stored(keys.data_type()) { keys } else { as_bytes(&keys)? });
        }
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
    }
}

/// What has come of an input so far.
#[derive(Debug, Default)]
pub struct Seen {
    pub rows: AtomicBool,
    /// In the first key.
    pub null: AtomicBool,
    open_partitions: AtomicUsize,
}

impl Seen {
    fn ended_empty(&self) -> bool {
        self.open_partitions.load(SeqCst) == 0 && !self.rows.load(SeqCst)
    }
}

/// One side of a run.
pub struct PartitionedInput {
    plan: KeyedPlan,
    partition: Option<usize>,
    pub seen: Arc<Seen>,
    /// The other side, if this one is of no use when that is empty.
    depends_on: Option<Arc<Seen>>,
    context: Arc<TaskContext>,
    shared: Arc<Shared>,
    runtime: Handle,
}

impl PartitionedInput {
    pub(super) fn both(
        plans: Sides<KeyedPlan>,
        kind: JoinKind,
        partition: Option<usize>,
        context: &Arc<TaskContext>,
        shared: &Arc<Shared>,
        runtime: &Handle,
    ) -> Sides<Arc<Self>> {
        let seen: Sides<Arc<Seen>> = Sides::default();
        let input = |side: Side, plan: KeyedPlan| {
            let depends_on = (!kind.keeps_unmatched(side)).then(|| seen[side.other()].clone());
            let (context, shared, runtime) = (context.clone(), shared.clone(), runtime.clone());
            let input =
                Self { plan, partition, seen: seen[side].clone(), depends_on, context, shared, runtime };
            input.seen.open_partitions.store(input.partitions().len(), SeqCst);
            Arc::new(input)
        };
        Sides { left: input(Side::Left, plans.left), right: input(Side::Right, plans.right) }
    }

    fn partitions(&self) -> std::ops::Range<usize> {
        self.partition
            .map_or(0..self.plan.plan.output_partitioning().partition_count(), |only| only..only + 1)
    }

    /// Sizes that are only estimated are left unsaid: the engine finds the smaller side by reading both.
    pub fn source(self: &Arc<Self>) -> Result<Arc<dyn Source>> {
        let reader =
            |partition| Ok(Box::new(self.runtime.block_on(Reader::start(self.clone(), partition))?) as _);
        let source = StreamSource::of_partitions(
            self.plan.schema.clone(),
            self.partitions().map(reader).collect::<Result<_>>()?,
        );
        let widths = self
            .plan
            .schema
            .fields()
            .iter()
            .map(|field| field.data_type().primitive_width().unwrap_or(VARIABLE_WIDTH));
        Ok(Arc::new(match rows(&self.plan.plan, self.partition) {
            Precision::Exact(rows) => {
                source.with_estimate(rows as u64, (rows * widths.sum::<usize>()) as u64)
            }
            _ => source,
        }))
    }
}

/// One partition.
struct Reader {
    input: Arc<PartitionedInput>,
    stream: Peekable<Abortable<SendableRecordBatchStream>>,
}

impl Reader {
    /// Polls it once, which sets its reads and its own joins going while the other side is loaded.
    async fn start(input: Arc<PartitionedInput>, partition: usize) -> Result<Self> {
        let (stream, wait) =
            futures::stream::abortable(input.plan.plan.execute(partition, input.context.clone())?);
        input.shared.waits.lock().push(wait);
        let mut stream = stream.peekable();
        if input.shared.cancel.check().is_ok() {
            Pin::new(&mut stream).peek().now_or_never();
        }
        Ok(Self { input, stream })
    }

    async fn read(&mut self) -> Result<Option<RecordBatch>> {
        let (PartitionedInput { plan, seen, depends_on, shared, .. }, stream) =
            (&*self.input, &mut self.stream);
        if depends_on.as_ref().is_some_and(|other| other.ended_empty()) || shared.cancel.check().is_err() {
            return Ok(None);
        }
        let next = futures::future::poll_fn(|task| {
            let next = stream.poll_next_unpin(task);
            // This thread may now sleep for long, and its rows should not wait for it.
            shared.queue.announce(next.is_pending());
            next
        });
        let Some(batch) = next.await.transpose()? else {
            seen.open_partitions.fetch_sub(1, SeqCst);
            return Ok(None);
        };
        let batch = plan.with_keys(batch)?;
        seen.rows.fetch_or(batch.num_rows() > 0, SeqCst);
        seen.null.fetch_or(batch.column(plan.keys[0]).logical_null_count() > 0, SeqCst);
        Ok(Some(batch))
    }
}

impl Iterator for Reader {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let input = self.input.clone();
        let batch = input.runtime.block_on(self.read()).map_err(|error| input.shared.fail(error));
        // A wait that was cut short must not pass for the input's end.
        input.shared.cancel.check().and(batch).map_err(ArrowError::from).transpose()
    }
}
