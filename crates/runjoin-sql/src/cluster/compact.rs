//! Batches that hold only their own bytes, on both ends of a shuffle.

use std::fmt;
use std::sync::Arc;

use ballista_core::execution_plans::ShuffleWriterExec;
use datafusion::arrow::array::{ArrayData, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, make_array};
use datafusion::arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, replace_children_if_necessary,
};
use futures::StreamExt;

/// Spare capacity that is not worth a copy.
const SLACK_BYTES: usize = 4 << 10;

fn map_columns(batch: &RecordBatch, map: impl Fn(&ArrayRef) -> Result<ArrayRef>) -> Result<RecordBatch> {
    let columns = batch.columns().iter().map(map).collect::<Result<_>>()?;
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(batch.schema(), columns, &rows)?)
}

/// Copies out the buffers that were sent uncompressed. They are slices of a network block of megabytes, which each
/// would keep alive and count against the pool.
pub fn detach(batch: &RecordBatch) -> Result<RecordBatch> {
    map_columns(batch, |column| match column.to_data() {
        data if has_slice(&data) => copy_slices(&data).map(make_array),
        _ => Ok(column.clone()),
    })
}

fn is_slice(buffer: &Buffer) -> bool {
    buffer.capacity() > 2 * buffer.len() + SLACK_BYTES
}

fn has_slice(data: &ArrayData) -> bool {
    data.buffers().iter().chain(data.nulls().map(NullBuffer::buffer)).any(is_slice)
        || data.child_data().iter().any(has_slice)
}

fn copy_slices(data: &ArrayData) -> Result<ArrayData> {
    let own =
        |buffer: &Buffer| if is_slice(buffer) { Buffer::from(buffer.as_slice()) } else { buffer.clone() };
    let nulls =
        data.nulls().map(|nulls| BooleanBuffer::new(own(nulls.buffer()), nulls.offset(), nulls.len()));
    let children = data.child_data().iter().map(copy_slices).collect::<Result<_>>()?;
    let copy = data.clone().into_builder().nulls(nulls.map(NullBuffer::new)).child_data(children);
    Ok(copy.buffers(data.buffers().iter().map(own).collect()).build()?)
}

/// `stage`, writing only the text that each batch's views refer to.
///
/// Arrow IPC writes all the buffers of a view column with every batch, which after a sort is all of the input.
/// Ballista sees to that only where it partitions by hash.
pub fn compact_writes(stage: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    if !stage.is::<ShuffleWriterExec>() {
        return Ok(stage);
    }
    let input = Arc::new(CompactViewsExec(stage.children()[0].clone()));
    replace_children_if_necessary(stage, vec![input])
}

/// It has no metrics, since the scheduler matches them by position to a plan without it.
#[derive(Debug)]
struct CompactViewsExec(Arc<dyn ExecutionPlan>);

impl DisplayAs for CompactViewsExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for CompactViewsExec {
    fn name(&self) -> &str {
        "CompactViewsExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.0.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.0]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self(children.remove(0))))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let compact = |column: &ArrayRef| {
            Ok(match column.data_type() {
                DataType::Utf8View => Arc::new(column.as_string_view().gc()) as ArrayRef,
                DataType::BinaryView => Arc::new(column.as_binary_view().gc()),
                _ => column.clone(),
            })
        };
        let batches = self.0.execute(partition, context)?.map(move |batch| map_columns(&batch?, compact));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
