//! Spill files. They never have a name, so nothing can be left behind, and nobody else can open them.

use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use runjoin_runtime::disk::{GrowingFile, default_spill_dir, private_file};
use runjoin_runtime::{Error, Result};

use crate::spec::{Host, JoinOptions, SpillSpace, Stress};

/// The folder that a join spills to, and the count of what it wrote there.
#[derive(Debug)]
pub struct SpillArea {
    folder: OnceLock<PathBuf>,
    host: Option<Arc<dyn Host>>,
    written: AtomicU64,
    operations: AtomicUsize,
    failing_operation: Option<usize>,
}

impl SpillArea {
    pub fn new(options: &JoinOptions, stress: Stress) -> Arc<Self> {
        Arc::new(Self {
            folder: options.spill_dir.clone().map_or_else(OnceLock::new, OnceLock::from),
            host: options.host.clone(),
            written: AtomicU64::new(0),
            operations: AtomicUsize::new(0),
            failing_operation: stress.fail_spill_operation,
        })
    }

    fn folder(&self) -> &Path {
        self.folder.get_or_init(default_spill_dir)
    }

    pub fn written(&self) -> u64 {
        self.written.load(Relaxed)
    }

    pub(super) fn create(self: &Arc<Self>) -> Result<SpillFile> {
        let file = match &self.host {
            Some(host) => host.spill_space()?,
            None => Box::new(RwLock::new(GrowingFile::new(
                self.attempt("create", || private_file(self.folder()))?,
            ))),
        };
        Ok(SpillFile { area: self.clone(), file, len: AtomicU64::new(0) })
    }

    fn attempt<T>(&self, verb: &str, operation: impl FnOnce() -> io::Result<T>) -> Result<T> {
        let fails = Some(self.operations.fetch_add(1, Relaxed)) == self.failing_operation;
        let outcome = if fails { Err(io::ErrorKind::StorageFull.into()) } else { operation() };
        outcome.map_err(|cause| match self.host { Some(_) => Error::io(format_args!("cannot {verb} a spill file"), &cause), None => Error::Io {
            kind: cause.kind(),
            message: format!(
                "cannot {verb} a spill file in {}: {cause}; name a writable folder with enough room in --spill-dir, or raise --memory",
                self.folder().display() ), }})
    }
}

impl SpillSpace for RwLock<GrowingFile> {
    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        self.write().write_all(bytes)
    }

    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        self.read().as_file().read_exact_at(bytes, offset)
    }
}

/// One thread writes it at a time.
pub struct SpillFile {
    area: Arc<SpillArea>,
    file: Box<dyn SpillSpace>,
    len: AtomicU64,
}

impl SpillFile {
    /// Returns the offset of `bytes`.
    pub fn append(&self, bytes: &[u8]) -> Result<u64> {
        let offset = self.len.fetch_add(bytes.len() as u64, Relaxed);
        self.area.attempt("write", || self.file.append(bytes))?;
        self.area.written.fetch_add(bytes.len() as u64, Relaxed);
        Ok(offset)
    }

    pub fn read_at(&self, bytes: &mut [u8], offset: u64) -> Result<()> {
        self.area.attempt("read", || self.file.read_at(bytes, offset))
    }
}
