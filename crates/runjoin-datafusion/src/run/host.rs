//! DataFusion's memory pool and disk manager, lent to the engine.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::common::{Result, not_impl_datafusion_err};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};
use datafusion::execution::spill_file::{SpillFile, SpillWriter};
use datafusion::execution::{DiskManager, TaskContext};
use parking_lot::Mutex;
use runjoin::embedding::Host;
use runjoin::embedding::SpillSpace;

use super::Shared;

/// A join grows only while it has at most this many times what is still free: other operators may not be able
/// to spill, and cannot ask for memory back.
const TIMES_THE_FREE: usize = 3;

/// The size of `pool`. One without a limit gets runjoin's default, so that a join spills before the machine is full.
pub fn limit(pool: &Arc<dyn MemoryPool>) -> usize {
    match pool.memory_limit() {
        MemoryLimit::Finite(bytes) => bytes,
        _ => runjoin_runtime::limits::default_limit(),
    }
}

#[derive(Debug)]
pub struct PoolHost {
    pool: Arc<dyn MemoryPool>,
    reservation: MemoryReservation,
    disk: Arc<DiskManager>,
    files: AtomicUsize,
    shared: Arc<Shared>,
}

impl PoolHost {
    pub(super) fn new(context: &TaskContext, shared: &Arc<Shared>) -> Self {
        let pool = context.memory_pool().clone();
        let reservation = MemoryConsumer::new("RunjoinExec").with_can_spill(true).register(&pool);
        let disk = context.runtime_env().disk_manager.clone();
        Self { pool, reservation, disk, files: AtomicUsize::new(0), shared: shared.clone() }
    }

    /// How many spill files were made.
    pub fn files(&self) -> usize {
        self.files.load(Relaxed)
    }

    fn create(&self) -> Result<ManagedFile> {
        let file = self.disk.create_tmp_file("spilling a join")?;
        let path =
            file.path().ok_or_else(|| not_impl_datafusion_err!("runjoin spills only to local files"))?;
        self.files.fetch_add(1, Relaxed);
        Ok(ManagedFile { writer: Mutex::new(file.open_writer()?), reader: File::open(path)?, _file: file })
    }
}

impl Host for PoolHost {
    fn try_hold(&self, bytes: usize) -> bool {
        let others = self.pool.reserved().saturating_sub(self.reservation.size());
        let free = limit(&self.pool).saturating_sub(others.saturating_add(bytes));
        bytes / TIMES_THE_FREE <= free && self.reservation.try_resize(bytes).is_ok()
    }

    fn hold(&self, bytes: usize) {
        self.reservation.resize(bytes);
    }

    fn spill_space(&self) -> runjoin::Result<Box<dyn SpillSpace>> {
        Ok(Box::new(self.create().map_err(|error| self.shared.fail(error))?))
    }
}

/// Written through the disk manager, which counts the bytes against its limit, and read directly.
struct ManagedFile {
    writer: Mutex<Box<dyn SpillWriter>>,
    reader: File,
    _file: Arc<dyn SpillFile>,
}

impl SpillSpace for ManagedFile {
    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        let mut writer = self.writer.lock();
        writer.write_all(bytes).and_then(|()| writer.flush())
    }

    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        self.reader.read_exact_at(bytes, offset)
    }
}
