//! One run of the engine inside a query.
//!
//! The engine is synchronous and has threads of its own. They poll the inputs' streams themselves, so a scan is
//! decoded on the thread that joins it, and put their batches in a queue that the output's streams empty.

mod findings;
mod host;
mod input;
mod options;
mod output;
mod queue;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::{Poll, ready};

use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::metrics::MetricBuilder;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::future::AbortHandle;
use parking_lot::Mutex;
use runjoin::{Cancel, Error, Join, JoinOptions};
use tokio::runtime::Handle;

pub use findings::Findings;
use host::PoolHost;
use input::PartitionedInput;
pub use input::{compares_as_stored, rows};
use options::Request;
pub use options::engine_kind;
use output::QueueSink;
use queue::Queue;

use crate::exec::{Mode, RunjoinExec};

/// The most that waits in the queue for each partition. Threads that take turns on a core do so this seldom.
const QUEUED_BYTES: usize = 4 << 20;

/// A join, which starts when its first batch is asked for and stops when this is dropped.
#[derive(Debug)]
pub struct RunningJoin {
    shared: Arc<Shared>,
    unstarted: Mutex<Option<Work>>,
    join: Arc<HashJoinExec>,
    findings: Arc<Findings>,
}

/// What the engine's threads and the query's tasks both reach.
#[derive(Debug)]
struct Shared {
    queue: Queue,
    cancel: Cancel,
    /// Wake the threads that wait for an input.
    waits: Mutex<Vec<AbortHandle>>,
    /// DataFusion's own error, where one is the cause: callers tell them apart by their variants.
    cause: Mutex<Option<DataFusionError>>,
}

impl Shared {
    /// Keeps `error` for the query, and gives the engine one to stop with.
    fn fail(&self, error: DataFusionError) -> Error {
        let message = error.to_string();
        self.cause.lock().get_or_insert(error);
        self.stop();
        Error::Data(message)
    }

    fn stop(&self) {
        self.cancel.cancel();
        self.waits.lock().iter().for_each(AbortHandle::abort);
    }
}

#[derive(Debug)]
struct Work {
    request: Request,
    /// The one partition to read, or `None` for all.
    partition: Option<usize>,
    context: Arc<TaskContext>,
}

impl RunningJoin {
    pub fn new(exec: &RunjoinExec, partition: usize, context: Arc<TaskContext>) -> Result<Self> {
        let (join, settings, findings) = (&exec.join, exec.settings, &exec.findings);
        let cores = context.session_config().target_partitions();
        let partitions = exec.properties().partitioning.partition_count();
        let (threads, runs_at_once) = match settings.mode {
            Mode::Shared { .. } | Mode::Broadcast(_) => (partitions.max(1), 1),
            Mode::Partitioned => (1, partitions.min(runjoin_runtime::workers::cores())),
            Mode::Single | Mode::Sorted(_) => (cores, 1),
        };
        // Half of the pool is left for the operators that are not joins.
        let share = host::limit(context.memory_pool()) / 2 / (settings.joins * runs_at_once).max(1);
        let shared = Arc::new(Shared {
            queue: Queue::new(QUEUED_BYTES.min(share / 8 / threads), threads),
            cancel: Cancel::default(),
            waits: Mutex::default(),
            cause: Mutex::default(),
        });
        let mut resources = JoinOptions::default();
        resources.threads = Some(threads);
        resources.memory = Some(share);
        let request = Request::new(join, settings, resources, &shared)?;
        let work =
            Work { request, partition: (settings.mode == Mode::Partitioned).then_some(partition), context };
        Ok(Self { shared, unstarted: Mutex::new(Some(work)), join: join.clone(), findings: findings.clone() })
    }

    /// The batches that fall to one partition of the output.
    pub fn stream(self: Arc<Self>, partition: usize) -> SendableRecordBatchStream {
        let metric = || MetricBuilder::new(&self.findings.metrics);
        let (rows, batches) = (metric().output_rows(partition), metric().output_batches(partition));
        let (schema, mut run) = (self.join.schema(), Some(self));
        let next = futures::stream::poll_fn(move |task| {
            let Some(running) = &run else { return Poll::Ready(None) };
            running.start();
            let next = ready!(running.shared.queue.poll_take(task));
            match &next {
                Some(Ok(batch)) => {
                    rows.add(batch.num_rows());
                    batches.add(1);
                }
                _ => run = None,
            }
            Poll::Ready(next)
        });
        Box::pin(cooperative(RecordBatchStreamAdapter::new(schema, Box::pin(next))))
    }

    fn start(&self) {
        let Some(work) = self.unstarted.lock().take() else { return };
        let (shared, join, findings) = (self.shared.clone(), self.join.clone(), self.findings.clone());
        let spawn = |runtime: Handle| {
            let run = move || {
                let outcome =
                    catch_unwind(AssertUnwindSafe(|| work.run(&join, &shared, &runtime, &findings)))
                        .unwrap_or_else(|_| Err(exec_datafusion_err!("a thread of the join panicked")));
                shared.queue.end(outcome.map_err(|error| shared.cause.lock().take().unwrap_or(error)));
            };
            std::thread::Builder::new()
                .name("runjoin".into())
                .stack_size(runjoin_runtime::workers::STACK_BYTES)
                .spawn(run)
                .map_err(DataFusionError::from)
        };
        if let Err(error) =
            Handle::try_current().map_err(|cause| exec_datafusion_err!("{cause}")).and_then(spawn)
        {
            self.shared.queue.end(Err(error));
        }
    }
}

impl Drop for RunningJoin {
    fn drop(&mut self) {
        self.shared.stop();
        self.shared.queue.abandon();
    }
}

impl Work {
    fn run(
        self,
        join: &HashJoinExec,
        shared: &Arc<Shared>,
        runtime: &Handle,
        findings: &Findings,
    ) -> Result<()> {
        let Self { request: Request { mut options, inputs }, partition, context } = self;
        let host = Arc::new(PoolHost::new(&context, shared));
        options.host = Some(host.clone());
        let inputs = PartitionedInput::both(inputs, options.kind, partition, &context, shared, runtime);
        let sink =
            QueueSink::new(join, &inputs.right, options.order, context.session_config().batch_size(), shared);
        let (left, right) = (inputs.left.source()?, inputs.right.source()?);
        let report = Join::new(left, right, options).and_then(|join| join.run(&sink, &shared.cancel));
        findings.record(report.map_err(translate)?, host.files(), partition.unwrap_or(0));
        Ok(())
    }
}

fn translate(error: Error) -> DataFusionError {
    match error {
        Error::Memory(message) => DataFusionError::ResourcesExhausted(message),
        Error::Io { kind, message } => std::io::Error::new(kind, message).into(),
        other => DataFusionError::Execution(other.to_string()),
    }
}
