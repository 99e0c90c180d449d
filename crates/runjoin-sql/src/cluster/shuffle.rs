//! Reading what other executors wrote, a batch at a time.
//!
//! Ballista's reader holds each remote piece whole in memory, outside the pool, and the piece with a heavy key
//! can be any size. So remote pieces are streamed through Ballista's client instead, and local ones left to it.

use std::fmt;
use std::sync::Arc;

use ballista_core::client::BallistaClient;
use ballista_core::execution_plans::ShuffleReaderExec;
use ballista_core::serde::protobuf;
use ballista_core::serde::scheduler::PartitionLocation;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::Statistics;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, StatisticsArgs,
};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::MESSAGE_BYTES;
use super::compact::detach;
use super::failure::Failure;

/// The bytes that a sender may have on the way.
const WINDOW_BYTES: u32 = 4 << 20;

/// The batches of one piece. Fewer rows than were written are a failure, like any broken connection.
pub fn fetch(piece: PartitionLocation) -> BoxStream<'static, Result<RecordBatch, Failure>> {
    let written: protobuf::PartitionStats = piece.partition_stats.into();
    let (executor, rows) = (piece.executor_meta.id.clone(), u64::try_from(written.num_rows).ok());
    let connect = async move {
        let from = &piece.executor_meta;
        let mut client = BallistaClient::try_new(
            &from.host,
            from.port,
            MESSAGE_BYTES,
            false,
            None,
            1,
            0,
            WINDOW_BYTES,
            WINDOW_BYTES,
        )
        .await?;
        client.fetch_partition(&from.id, &piece.partition_id, piece.file_id, piece.layout(), false).await
    };
    let batches = stream::once(connect).map_err(|cause| cause.into_datafusion()).try_flatten().boxed();
    let counted = stream::try_unfold((batches, 0), move |(mut batches, seen)| async move {
        match batches.try_next().await? {
            Some(batch) => {
                let seen = seen + batch.num_rows() as u64;
                Ok(Some((detach(&batch)?, (batches, seen))))
            }
            None if rows.is_none_or(|rows| rows == seen) => Ok(None),
            None => Err(DataFusionError::Execution(format!("a piece ended after {seen} rows"))),
        }
    });
    counted
        .map_err(move |cause| {
            log::warn!("cannot fetch from executor {executor}: {cause}");
            Failure::Lost(format!("cannot fetch from executor {executor}"))
        })
        .boxed()
}

/// `plan`, for an executor whose files are in `folder`.
pub fn stream_remote_reads(plan: Arc<dyn ExecutionPlan>, folder: &str) -> Result<Arc<dyn ExecutionPlan>> {
    let replace = |node: Arc<dyn ExecutionPlan>| {
        let Some(reader) = node.downcast_ref::<ShuffleReaderExec>() else { return Ok(Transformed::no(node)) };
        let mut local = reader.with_work_dir(folder.into());
        let is_remote = |piece: &mut PartitionLocation| !piece.path(folder).is_ok_and(|path| path.exists());
        let remote =
            local.partition.iter_mut().map(|pieces| pieces.extract_if(.., is_remote).collect()).collect();
        let metrics = ExecutionPlanMetricsSet::new();
        Ok(Transformed::yes(Arc::new(StreamingReadExec { whole: node.clone(), local, remote, metrics }) as _))
    };
    plan.transform_up(replace).data()
}

#[derive(Debug)]
struct StreamingReadExec {
    whole: Arc<dyn ExecutionPlan>,
    local: ShuffleReaderExec,
    /// The other pieces of each partition.
    remote: Vec<Vec<PartitionLocation>>,
    metrics: ExecutionPlanMetricsSet,
}

impl DisplayAs for StreamingReadExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.whole.fmt_as(format, f)
    }
}

impl ExecutionPlan for StreamingReadExec {
    fn name(&self) -> &str {
        "StreamingReadExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.whole.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    /// The join chooses its sides by the sizes of the pieces.
    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        self.whole.statistics_from_inputs(inputs, args)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let remote = self.remote[if self.local.broadcast { 0 } else { partition }].clone();
        let remote = stream::iter(remote)
            .flat_map(fetch)
            .map_err(|failure| DataFusionError::Execution(failure.encode()));
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let batches = self.local.execute(partition, context)?.chain(remote);
        let batches = batches.map_ok(move |batch| batch.record_output(&metrics));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
