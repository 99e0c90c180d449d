//! Ballista's executor: it asks the scheduler for tasks, and serves the files that they write.

use std::future::poll_fn;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use arrow_flight::flight_service_server::FlightServiceServer;
use ballista_core::BALLISTA_PROTOCOL_VERSION;
use ballista_core::ids::new_instance_id;
use ballista_core::serde::protobuf::{
    ExecutorRegistration, ExecutorStatus, GetJobStatusParams, HeartBeatParams, executor_status,
};
use ballista_core::serde::scheduler::ExecutorSpecification;
use ballista_core::serde::{BallistaCodec, BallistaLogicalExtensionCodec};
use ballista_core::utils::default_config_producer;
use ballista_executor::execution_loop::poll_loop;
use ballista_executor::executor::Executor;
use ballista_executor::flight_service::BallistaFlightService;
use ballista_executor::health::ExecutorHealth;
use ballista_executor::metrics::LoggingMetricsCollector;
use parking_lot::Mutex;
use runjoin::{Error, Result};
use runjoin_cli::terminal;
use runjoin_runtime::figures::format_size;
use tokio::time::{Instant, sleep};
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

use super::address::{Address, Scheduler, listen};
use super::task::{Tasks, is_over};
use crate::machine::MachineShare;
use crate::tables::Reopener;

/// How often a busy executor tells the scheduler that it lives, and looks for files to remove.
const PULSE: Duration = Duration::from_millis(500);
/// How long the scheduler has to answer when the executor starts, which may be before the scheduler does.
const START_PATIENCE: Duration = Duration::from_secs(5);
const LEAVE_PATIENCE: Duration = Duration::from_secs(2);

pub struct Worker {
    address: Address,
    scheduler: Scheduler,
    share: MachineShare,
    folder: String,
    tables: Arc<Reopener>,
    /// As the scheduler knows this executor, while it does.
    identity: Mutex<Option<ExecutorRegistration>>,
}

impl Worker {
    pub fn new(address: Address, share: MachineShare, folder: &Path, tables: Arc<Reopener>) -> Result<Self> {
        let folder = folder.to_str().ok_or_else(|| Error::Usage("--spill-dir must be UTF-8".into()))?.into();
        Ok(Self {
            scheduler: address.scheduler(),
            address,
            share,
            folder,
            tables,
            identity: Mutex::default(),
        })
    }

    /// Serves results at `address`, which others know as `host`, and runs tasks.
    pub async fn serve(&self, address: SocketAddr, host: Option<String>) -> Result<()> {
        let (listener, address) = listen(address)?;
        self.wait_for_scheduler().await?;
        let files = FlightServiceServer::new(BallistaFlightService::new(self.folder.clone()));
        let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
        tokio::select! {
            outcome = Server::builder().serve_with_incoming(files, incoming) => {
                outcome.map_err(|cause| Error::Data(format!("cannot serve on {address}: {cause}")))
            }
            () = self.work(address, host) => Ok(()),
            () = self.keep_pulse() => Ok(()),
            () = self.keep_tidy() => Ok(()),
        }
    }

    /// Spares the scheduler waiting for this executor to time out.
    pub async fn leave(&self) {
        let farewell = self.beat(executor_status::Status::Terminating(String::new()));
        let _ = tokio::time::timeout(LEAVE_PATIENCE, farewell).await;
    }

    async fn wait_for_scheduler(&self) -> Result<()> {
        let (deadline, mut scheduler) = (Instant::now() + START_PATIENCE, self.scheduler.clone());
        loop {
            let call = scheduler.get_job_status(GetJobStatusParams::default());
            match self.address.ask(START_PATIENCE, call).await {
                Err(_) if Instant::now() < deadline => sleep(PULSE / 5).await,
                outcome => return outcome.map(drop),
            }
        }
    }

    /// A call to the scheduler that fails may lose tasks or their results, for which a job would wait forever.
    /// So the executor then starts again under a new name, and the old one is lost.
    async fn work(&self, address: SocketAddr, host: Option<String>) {
        // With no host, the scheduler takes the address that it is called from.
        let host = host.or_else(|| match address.ip() {
            ip if ip.is_unspecified() => None,
            IpAddr::V6(ip) => Some(format!("[{ip}]")),
            ip => Some(ip.to_string()),
        });
        loop {
            let identity = ExecutorRegistration {
                id: new_instance_id(),
                host: host.clone(),
                port: address.port().into(),
                // Only the push policy has a server there, but the scheduler may call it.
                grpc_port: address.port().into(),
                specification: Some(ExecutorSpecification { vcores: self.share.partitions as u32 }.into()),
                os_info: Some(Default::default()),
                ballista_protocol_version: BALLISTA_PROTOCOL_VERSION,
            };
            let health = ExecutorHealth::new();
            let codec: BallistaCodec = BallistaCodec::new(
                Arc::new(BallistaLogicalExtensionCodec::default()),
                super::codec(Some(self.tables.clone())),
            );
            let executor = self.executor(identity.clone());
            let mut polling =
                pin!(poll_loop(self.scheduler.clone(), executor, codec, None, None, health.clone()));
            // The loop sleeps after each failure, so looking whenever it yields misses none.
            let mut until_health_is = async |wanted| {
                poll_fn(|context| match polling.as_mut().poll(context) {
                    Poll::Pending if health.is_ready() != wanted => Poll::Pending,
                    _ => Poll::Ready(()),
                })
                .await;
            };
            until_health_is(true).await;
            let (slots, memory) = (self.share.partitions, format_size(self.share.memory));
            terminal::tell([format!(
                "executor ready on {address} as {} (slots: {slots}, memory: {memory})",
                identity.id
            )]);
            *self.identity.lock() = Some(identity);
            until_health_is(false).await;
            *self.identity.lock() = None;
            terminal::tell([format!("cannot reach the scheduler at {}; waiting for it", self.address)]);
        }
    }

    fn executor(&self, identity: ExecutorRegistration) -> Arc<Executor> {
        let (each, folder) = (self.share.each(), self.folder.clone());
        Arc::new(Executor::new(
            identity,
            &self.folder,
            // Called for each task.
            Arc::new(move |_| each.environment(Path::new(&folder))),
            Arc::new(default_config_producer),
            Arc::default(),
            Arc::new(LoggingMetricsCollector::default()),
            self.share.partitions,
            Arc::new(Tasks::new(self.scheduler.clone(), each)),
        ))
    }

    async fn keep_pulse(&self) {
        loop {
            sleep(PULSE).await;
            self.beat(executor_status::Status::Active(String::new())).await;
        }
    }

    async fn beat(&self, status: executor_status::Status) {
        let Some(identity) = self.identity.lock().clone() else { return };
        let beat = HeartBeatParams {
            executor_id: identity.id.clone(),
            metrics: Vec::new(),
            status: Some(ExecutorStatus { status: Some(status) }),
            metadata: Some(identity),
        };
        // `work` finds out too if the scheduler is gone.
        let _ = self.scheduler.clone().heart_beat_from_executor(beat).await;
    }

    /// Removes what the scheduler's own clean-up misses: files that a task wrote after its job had failed, and
    /// those of jobs that ended while this executor was out of touch.
    async fn keep_tidy(&self) {
        loop {
            sleep(PULSE).await;
            let entries = std::fs::read_dir(&self.folder).into_iter().flatten().flatten();
            let folders: Vec<_> = entries.filter(|entry| entry.path().is_dir()).collect();
            if folders.is_empty() {
                self.tables.clear();
            }
            for folder in folders {
                let name = folder.file_name().to_string_lossy().into_owned();
                // The other folders hold the spill files of running tasks.
                if !name.starts_with("datafusion-") && is_over(&self.scheduler, &name).await {
                    let _ = tokio::fs::remove_dir_all(folder.path()).await;
                }
            }
        }
    }
}
