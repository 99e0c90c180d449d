//! Runs a plan as a job, again if an executor is lost, and gives rows only once it has them all.

use std::io::{BufReader, BufWriter, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ballista_core::extension::{SessionConfigExt, SessionConfigHelperExt};
use ballista_core::ids::new_instance_id;
use ballista_core::serde::protobuf::execute_query_params::Query;
use ballista_core::serde::protobuf::{
    self, CancelJobParams, CleanJobDataParams, ExecuteQueryParams, GetJobMetricsParams, GetJobStatusParams,
    JobStageMetrics, execute_query_result, job_status,
};
use ballista_core::serde::scheduler::PartitionLocation;
use ballista_core::version::insert_version_header;
use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::SessionConfig;
use datafusion_proto::physical_plan::AsExecutionPlan;
use datafusion_proto::protobuf::PhysicalPlanNode;
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryStreamExt, stream};
use parking_lot::Mutex;
use prost::Message;
use runjoin::{Error, Result};
use runjoin_cli::terminal;
use tokio::time::{sleep, timeout};

use super::address::{Address, Scheduler};
use super::failure::Failure;
use super::shuffle::fetch;

/// How long a scheduler or an executor may leave a call unanswered.
const PATIENCE: Duration = Duration::from_secs(15);
const RELEASE_PATIENCE: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub struct Client {
    address: Address,
    scheduler: Scheduler,
    retries: u32,
    folder: PathBuf,
    quiet: bool,
    /// The job that has not been released. Its id is a future, since Ctrl-C may come before the scheduler's answer.
    job: Mutex<Option<Shared<BoxFuture<'static, Result<String>>>>>,
}

impl Client {
    /// Results wait in `folder` until they are complete.
    pub fn new(address: Address, retries: u32, folder: &Path, quiet: bool) -> Self {
        Self {
            scheduler: address.scheduler(),
            address,
            retries,
            folder: folder.into(),
            quiet,
            job: Mutex::default(),
        }
    }

    pub async fn run(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        config: &SessionConfig,
    ) -> Result<SendableRecordBatchStream> {
        let schema = plan.schema();
        self.with_reruns(plan, config, async |_, pieces| self.gather(pieces, &schema).await).await
    }

    /// Runs `plan`, and gives its stages with their metrics as EXPLAIN ANALYZE does.
    pub async fn analyze(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        config: &SessionConfig,
    ) -> Result<SendableRecordBatchStream> {
        let metrics = async |job_id, _| {
            let mut scheduler = self.scheduler.clone();
            Ok(self.address.ask(PATIENCE, scheduler.get_job_metrics(GetJobMetricsParams { job_id })).await?)
        };
        let config = config.clone().with_ballista_job_name(super::ANALYZED_JOB);
        let stages = self.with_reruns(plan, &config, metrics).await?.stages;
        let names =
            stages.iter().map(|stage| format!("Stage {} (partitions: {})", stage.stage_id, stage.partitions));
        let names: ArrayRef = Arc::new(StringArray::from_iter_values(names));
        let plans: ArrayRef = Arc::new(StringArray::from_iter_values(stages.into_iter().map(describe)));
        let batch = RecordBatch::try_from_iter([("plan_type", names), ("plan", plans)])?;
        Ok(Box::pin(RecordBatchStreamAdapter::new(batch.schema(), stream::iter([Ok(batch)]))))
    }

    /// Stops the job if it runs, and has its files removed.
    pub async fn release(&self) {
        let Some(submission) = self.job.lock().clone() else { return };
        let mut scheduler = self.scheduler.clone();
        let release = async {
            let job_id = submission.await.ok()?;
            // A job that is still being planned does not hear a cancellation.
            loop {
                scheduler.cancel_job(CancelJobParams { job_id: job_id.clone() }).await.ok()?;
                match self.status(&job_id).await.ok()? {
                    Some(job_status::Status::Successful(_) | job_status::Status::Failed(_)) => break,
                    _ => sleep(POLL_INTERVAL).await,
                }
            }
            scheduler.clean_job_data(CleanJobDataParams { job_id, remove_stage_ids: Vec::new() }).await.ok()
        };
        // A scheduler that does not hear this releases the job later by itself.
        let _ = timeout(RELEASE_PATIENCE, release).await;
        *self.job.lock() = None;
    }

    /// Runs `plan` and then `collect` on the job and its pieces, from the start whenever an executor is lost.
    async fn with_reruns<T>(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        config: &SessionConfig,
        collect: impl AsyncFn(String, Vec<protobuf::PartitionLocation>) -> Result<T, Failure>,
    ) -> Result<T> {
        let plan = PhysicalPlanNode::try_from_physical_plan(plan, &*super::codec(None)).map_err(|cause| {
            // The cause goes on to list the whole plan.
            log::warn!("cannot encode the plan: {cause}");
            Error::Usage("a cluster cannot run this query: a step, such as recursion, cannot be sent".into())
        })?;
        let mut reruns = 0;
        loop {
            let attempt = async {
                let job = self.submit(&plan, config).await?;
                collect(job.clone(), self.wait_for(&job).await?).await
            };
            let outcome = attempt.await;
            self.release().await;
            let reason = match outcome {
                Ok(result) => return Ok(result),
                Err(Failure::Final(error)) => return Err(error),
                Err(Failure::Lost(reason)) => reason,
            };
            if reruns == self.retries {
                return Err(Error::Data(format!("{reason}, and the query has used its {reruns} --retries")));
            }
            reruns += 1;
            if !self.quiet {
                terminal::tell([format!("{reason}; running the query again ({reruns} of {})", self.retries)]);
            }
        }
    }

    async fn submit(&self, plan: &PhysicalPlanNode, config: &SessionConfig) -> Result<String> {
        let mut request = tonic::Request::new(ExecuteQueryParams {
            query: Some(Query::PhysicalPlan(plan.encode_to_vec())),
            settings: config.to_key_value_pairs(),
            session_id: new_instance_id(),
            operation_id: new_instance_id(),
        });
        insert_version_header(request.metadata_mut());
        let (address, mut scheduler) = (self.address.clone(), self.scheduler.clone());
        let submission = async move {
            match address.ask(PATIENCE, scheduler.execute_query(request)).await?.result {
                Some(execute_query_result::Result::Success(accepted)) => Ok(accepted.job_id),
                refusal => Err(Error::Data(format!("the scheduler refused the query: {refusal:?}"))),
            }
        };
        let submission = self.job.lock().insert(submission.boxed().shared()).clone();
        submission.await
    }

    async fn status(&self, job: &str) -> Result<Option<job_status::Status>> {
        let mut scheduler = self.scheduler.clone();
        let call = scheduler.get_job_status(GetJobStatusParams { job_id: job.into() });
        Ok(self.address.ask(PATIENCE, call).await?.status.and_then(|job| job.status))
    }

    async fn wait_for(&self, job: &str) -> Result<Vec<protobuf::PartitionLocation>, Failure> {
        let mut unknown_for = Duration::ZERO;
        loop {
            match self.status(job).await? {
                Some(job_status::Status::Successful(done)) => return Ok(done.partition_location),
                Some(job_status::Status::Failed(failed)) => {
                    let unmarked = || Error::Data(format!("the job failed: {}", failed.error.trim())).into();
                    return Err(Failure::find(&failed.error).unwrap_or_else(unmarked));
                }
                Some(job_status::Status::Queued(_) | job_status::Status::Running(_)) => {}
                // A job is unknown for a moment after it is submitted, and for good after a restart.
                None if unknown_for < PATIENCE => unknown_for += POLL_INTERVAL,
                None => return Err(Failure::Lost("the scheduler has lost the job".into())),
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Copies the pieces to a file, since rows that have been shown cannot be taken back for a rerun.
    async fn gather(
        &self,
        mut pieces: Vec<protobuf::PartitionLocation>,
        schema: &SchemaRef,
    ) -> Result<SendableRecordBatchStream, Failure> {
        let unwritable = |cause| Error::io(format_args!("cannot write in {}", self.folder.display()), &cause);
        let file = runjoin_runtime::disk::private_file(&self.folder).map_err(unwritable)?;
        let mut copy = StreamWriter::try_new(BufWriter::new(&file), schema).map_err(Error::from)?;
        pieces.sort_by_key(|piece| piece.partition_id.as_ref().map(|id| id.partition_id));
        for piece in pieces {
            let piece: PartitionLocation =
                piece.try_into().map_err(|cause| Error::Data(format!("{cause}")))?;
            let silent = format!("executor {} does not answer", piece.executor_meta.id);
            let mut batches = fetch(piece);
            while let Some(batch) =
                timeout(PATIENCE, batches.try_next()).await.map_err(|_| Failure::Lost(silent.clone()))??
            {
                copy.write(&batch).map_err(Error::from)?;
            }
        }
        copy.finish().map_err(Error::from)?;
        drop(copy);
        (&file).rewind().map_err(unwritable)?;
        let batches = StreamReader::try_new(BufReader::new(file), None).map_err(Error::from)?;
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema.clone(), stream::iter(batches).err_into())))
    }
}

fn describe(stage: JobStageMetrics) -> String {
    let lines = stage.operators.into_iter().map(|operator| {
        let metrics: MetricsSet =
            protobuf::OperatorMetricsSet { metrics: operator.metrics }.try_into().unwrap_or_default();
        let metrics = metrics.aggregate_by_name().sorted_for_display().timestamps_removed();
        format!(
            "{}{}, metrics=[{metrics}]\n",
            "  ".repeat(operator.depth as usize),
            operator.operator_desc.trim_end()
        )
    });
    lines.collect()
}
