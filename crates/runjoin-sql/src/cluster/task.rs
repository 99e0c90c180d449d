//! One task on an executor: Ballista's, with bounded reads, an early end, and an error that the client can read.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use ballista_core::JobId;
use ballista_core::config::BALLISTA_JOB_NAME;
use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::{GetJobStatusParams, ShuffleWritePartition, job_status};
use ballista_executor::execution_engine::{DefaultExecutionEngine, ExecutionEngine, QueryStageExecutor};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::prelude::SessionConfig;

use super::ANALYZED_JOB;
use super::address::Scheduler;
use super::compact::compact_writes;
use super::failure::Failure;
use super::shuffle::stream_remote_reads;
use crate::error::{from_datafusion, to_datafusion};
use crate::machine::{MachineShare, Threads};

/// How often a task asks whether it is still wanted. Under the pull policy nothing tells it.
const CHECK_INTERVAL: Duration = Duration::from_millis(500);

/// Whether the scheduler says that `job` has failed, has been released, or is unknown.
pub async fn is_over(scheduler: &Scheduler, job: &str) -> bool {
    let answer = scheduler.clone().get_job_status(GetJobStatusParams { job_id: job.into() }).await;
    let status = answer.map(|answer| answer.into_inner().status.and_then(|job| job.status));
    matches!(status, Ok(None | Some(job_status::Status::Failed(_))))
}

pub struct Tasks {
    scheduler: Scheduler,
    /// Each task's.
    share: MachineShare,
}

impl Tasks {
    pub fn new(scheduler: Scheduler, share: MachineShare) -> Self {
        Self { scheduler, share }
    }
}

impl ExecutionEngine for Tasks {
    fn create_query_stage_exec(
        &self,
        job: JobId,
        stage: usize,
        task: usize,
        partitions: Vec<usize>,
        plan: Arc<dyn ExecutionPlan>,
        folder: &str,
        config: &SessionConfig,
    ) -> Result<Arc<dyn QueryStageExecutor>> {
        let plan = compact_writes(stream_remote_reads(plan, folder)?)?;
        let inner = DefaultExecutionEngine::new().create_query_stage_exec(
            job.clone(),
            stage,
            task,
            partitions,
            plan,
            folder,
            config,
        )?;
        let is_analyzed = config
            .ballista_config()
            .settings()
            .get(BALLISTA_JOB_NAME)
            .is_some_and(|name| name == ANALYZED_JOB);
        Ok(Arc::new(Task { inner, job, is_analyzed, scheduler: self.scheduler.clone(), share: self.share }))
    }
}

#[derive(Debug)]
struct Task {
    inner: Arc<dyn QueryStageExecutor>,
    job: JobId,
    is_analyzed: bool,
    scheduler: Scheduler,
    share: MachineShare,
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.inner, f)
    }
}

impl Task {
    async fn run(&self, task: usize, context: &TaskContext) -> Result<Vec<ShuffleWritePartition>> {
        let mut config = context.session_config().clone();
        self.share.fit(config.options_mut());
        let context = Arc::new(TaskContext::new(
            context.task_id(),
            context.session_id(),
            config,
            context.scalar_functions().clone(),
            context.higher_order_functions().clone(),
            context.aggregate_functions().clone(),
            context.window_functions().clone(),
            context.runtime_env(),
        ));
        // Ballista detaches what it spawns, which only the end of its runtime stops.
        let (threads, inner) = (Threads::start(1).map_err(to_datafusion)?, self.inner.clone());
        let mut running = threads.spawn(async move { inner.execute_query_stage(task, context).await });
        let unwanted = async {
            loop {
                tokio::time::sleep(CHECK_INTERVAL).await;
                if is_over(&self.scheduler, self.job.as_str()).await {
                    break;
                }
            }
        };
        tokio::select! {
            outcome = &mut running => outcome.map_err(|cause| DataFusionError::External(cause.into()))?,
            // This may replace the failure that ended the job, so it must not rule out a rerun.
            () = unwanted => Err(DataFusionError::Execution(Failure::Lost("the job ended early".into()).encode())),
        }
    }
}

#[async_trait]
impl QueryStageExecutor for Task {
    async fn execute_query_stage(
        &self,
        task: usize,
        context: Arc<TaskContext>,
    ) -> Result<Vec<ShuffleWritePartition>> {
        self.run(task, &context).await.map_err(|error| {
            let failure = Failure::find(&error.to_string()).unwrap_or_else(|| from_datafusion(error).into());
            DataFusionError::Execution(failure.encode())
        })
    }

    fn collect_plan_metrics(&self) -> Vec<MetricsSet> {
        if self.is_analyzed { self.inner.collect_plan_metrics() } else { Vec::new() }
    }
}
