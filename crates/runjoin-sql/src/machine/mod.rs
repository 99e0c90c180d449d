//! What one process may use: threads, memory and a folder, until a signal stops it.

mod folder;
mod pool;

use std::path::Path;
use std::sync::Arc;

use datafusion::config::ConfigOptions;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use runjoin::{Error, JoinOptions, Result};
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};

pub use folder::WorkFolder;

/// A partition that is given less than this spends it on buffers, so a small limit runs fewer at once.
const PARTITION_BYTES: usize = 64 << 20;
/// A sort sets aside at most one part in this many of its partition's memory for merging what it spills.
const MERGE_DIVISOR: usize = 16;
/// DataFusion walks plans and expressions recursively.
const STACK_BYTES: usize = 8 << 20;

/// The memory of DataFusion's pool, and how many partitions share it.
#[derive(Clone, Copy, Debug)]
pub struct MachineShare {
    pub memory: usize,
    pub partitions: usize,
}

impl MachineShare {
    pub fn of(limits: &JoinOptions) -> Self {
        let memory = limits.memory.unwrap_or_else(runjoin_runtime::limits::default_limit);
        let threads = limits.threads.unwrap_or_else(runjoin_runtime::workers::cores);
        Self { memory, partitions: threads.min(memory / PARTITION_BYTES).max(1) }
    }

    /// The share of one partition.
    pub fn each(self) -> Self {
        Self { memory: self.memory / self.partitions, partitions: 1 }
    }

    /// Lowers the settings that would take too much of this share.
    pub fn fit(self, options: &mut ConfigOptions) {
        let merge = &mut options.execution.sort_spill_reservation_bytes;
        *merge = (*merge).min(self.each().memory / MERGE_DIVISOR);
    }

    /// A new pool of this size, which spills into `folder`.
    pub fn environment(self, folder: &Path) -> datafusion::error::Result<Arc<RuntimeEnv>> {
        RuntimeEnvBuilder::new()
            .with_memory_pool(Arc::new(pool::Pool::new(self)))
            .with_temp_file_path(folder)
            .with_max_temp_directory_size(u64::MAX)
            .build_arc()
    }
}

/// Threads for asynchronous work. Dropping them ends their tasks without waiting.
pub struct Threads(Option<Runtime>);

impl Threads {
    pub fn start(count: usize) -> Result<Self> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(count)
            .thread_stack_size(STACK_BYTES)
            .enable_all()
            .build();
        Ok(Self(Some(runtime.map_err(|cause| Error::io("cannot start threads", &cause))?)))
    }
}

impl std::ops::Deref for Threads {
    type Target = Runtime;

    fn deref(&self) -> &Runtime {
        self.0.as_ref().expect("the runtime is taken only on drop")
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

/// Runs `work`, which may take long or wait, on a thread of its own.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|cause| Error::Data(cause.to_string()))?
}

/// Runs `work` to its end, or gives the number of the signal that asks the process to stop.
pub async fn until_signal(work: impl Future<Output = Result<()>>) -> Result<Option<i32>> {
    let listen = |kind| signal(kind).map_err(|cause| Error::io("cannot handle signals", &cause));
    let (interrupt, terminate) = (SignalKind::interrupt(), SignalKind::terminate());
    let (mut interrupts, mut terminations) = (listen(interrupt)?, listen(terminate)?);
    tokio::select! {
        outcome = work => outcome.map(|()| None),
        _ = interrupts.recv() => Ok(Some(interrupt.as_raw_value())),
        _ = terminations.recv() => Ok(Some(terminate.as_raw_value())),
    }
}
