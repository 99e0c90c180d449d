//! Ballista's scheduler, with every way to a rollback closed.
//!
//! It rolls stages back when a fetch fails, unless that counts as the stage's last failure, and when it expires
//! an executor, whatever the count. So a stage may fail once, Ballista's expiry is set beyond reach, and
//! [`watch`] fails the jobs of an executor that falls silent.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::error::BallistaError;
use ballista_core::serde::protobuf::{executor_status, job_status, task_status};
use ballista_scheduler::cluster::{BallistaCluster, ClusterState};
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::{create_scheduler, start_grpc_service_with_listener};
use ballista_scheduler::scheduler_server::{SchedulerServer, timestamp_millis, timestamp_secs};
use ballista_scheduler::state::execution_graph::ExecutionGraphBox;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use runjoin::{Error, Result};
use runjoin_cli::terminal;

use super::MESSAGE_BYTES;
use super::address::listen;
use super::failure::Failure;

const NEVER_SECONDS: u64 = 30 * 365 * 24 * 3600;
const WATCH_INTERVAL: Duration = Duration::from_millis(200);
/// A client releases its job when it is done. This is for the jobs of clients that were killed.
const KEEP_JOB_SECONDS: u64 = 3600;
/// How long a job that `watch` failed keeps its reason, which cancelling it replaces.
const KEEP_REASON_MILLIS: u64 = 30_000;

type Server = SchedulerServer<LogicalPlanNode, PhysicalPlanNode>;

/// Serves at `address`. An executor that is silent for `timeout` is lost.
pub async fn schedule(address: SocketAddr, timeout: Duration) -> Result<()> {
    let (listener, address) = listen(address)?;
    let config = SchedulerConfig {
        bind_host: address.ip().to_string(),
        external_host: address.ip().to_string(),
        bind_port: address.port(),
        // Under the push policy a lost executor hangs a job.
        scheduling_policy: TaskSchedulingPolicy::PullStaged,
        task_max_failures: 1,
        stage_max_failures: 1,
        executor_timeout_seconds: NEVER_SECONDS,
        executor_termination_grace_period: NEVER_SECONDS,
        finished_job_data_clean_up_interval_seconds: KEEP_JOB_SECONDS,
        finished_job_state_clean_up_interval_seconds: KEEP_JOB_SECONDS,
        grpc_server_max_decoding_message_size: MESSAGE_BYTES as u32,
        grpc_server_max_encoding_message_size: MESSAGE_BYTES as u32,
        override_physical_codec: Some(super::codec(None)),
        ..SchedulerConfig::default()
    };
    let serve = async {
        let cluster = BallistaCluster::new_from_config(&config).await?;
        let executors = cluster.cluster_state();
        let server: Server = create_scheduler(cluster, Arc::new(config)).await?;
        terminal::tell([format!("scheduler ready on {address}")]);
        tokio::select! {
            outcome = start_grpc_service_with_listener(listener, server.clone()) => outcome,
            outcome = watch(&server, &*executors, timeout) => outcome,
        }
    };
    serve.await.map_err(|cause| Error::Data(format!("the scheduler failed: {cause}")))
}

/// Forgets lost executors, and fails the jobs that have used them or have none to run on.
async fn watch(
    server: &Server,
    executors: &dyn ClusterState,
    timeout: Duration,
) -> Result<(), BallistaError> {
    let mut idle_since = HashMap::new();
    loop {
        tokio::time::sleep(WATCH_INTERVAL).await;
        for (id, heartbeat) in executors.executor_heartbeats() {
            let status = heartbeat.status.and_then(|status| status.status);
            let has_left = matches!(status, Some(executor_status::Status::Terminating(_)));
            if has_left || timestamp_secs().saturating_sub(heartbeat.timestamp) > timeout.as_secs() {
                // Unlike the scheduler's own removal, this leaves the jobs' stages alone.
                executors.remove_executor(&id).await?;
                terminal::tell([format!("executor {id} {}", if has_left { "has left" } else { "is lost" })]);
            }
        }
        let were_idle_since = std::mem::take(&mut idle_since);
        for (id, job) in server.state.task_manager.get_running_job_cache().iter() {
            let mut graph = job.execution_graph.write().await;
            match &graph.status().status {
                Some(job_status::Status::Running(_)) => {
                    let alive = executors.executor_heartbeats().into_keys().collect();
                    if let Some(failure) = failure_of(&graph, &alive, timeout) {
                        graph.fail_job(failure.encode());
                    } else if graph.available_tasks() == 0 && graph.running_tasks().is_empty() {
                        // The scheduler only logs an error in taking a task's result, and the job then stalls.
                        let since = were_idle_since.get(id).copied().unwrap_or_else(Instant::now);
                        idle_since.insert(id.clone(), since);
                        if since.elapsed() > timeout {
                            graph.fail_job(
                                "it has stalled; RUNJOIN_LOG=warn on the scheduler shows why".into(),
                            );
                        }
                    }
                }
                Some(job_status::Status::Failed(failed))
                    if timestamp_millis().saturating_sub(failed.ended_at) > KEEP_REASON_MILLIS =>
                {
                    drop(graph);
                    server.cancel_job(id.clone()).await?;
                }
                _ => {}
            }
        }
    }
}

fn failure_of(job: &ExecutionGraphBox, alive: &HashSet<String>, timeout: Duration) -> Option<Failure> {
    let tasks = job.stages().values().filter_map(|stage| stage.task_infos()).flatten();
    let mut used = tasks.filter_map(|task| match &task.task_status {
        task_status::Status::Running(task) => Some(&task.executor_id),
        task_status::Status::Successful(task) => Some(&task.executor_id),
        task_status::Status::Failed(_) => None,
    });
    if let Some(lost) = used.find(|id| !alive.contains(*id)) {
        return Some(Failure::Lost(format!("executor {lost} is lost")));
    }
    let waited = Duration::from_millis(timestamp_millis().saturating_sub(job.start_time()));
    (alive.is_empty() && waited > timeout).then(|| {
        Error::Data("the scheduler has no executor; start one with `runjoin-sql executor`".into()).into()
    })
}
