//! Spill files. They never have a name, so nothing can be left behind, and nobody else can open them.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use arrow_array::RecordBatch;
use arrow_buffer::{Buffer, MutableBuffer};
use arrow_ipc::reader::StreamDecoder;
use arrow_ipc::writer::StreamWriter;

use crate::error::{Error, Result};
use crate::spec::JoinOptions;

/// The folder that a join spills to, and the count of what it wrote there.
#[derive(Debug)]
pub struct SpillArea {
    folder: PathBuf,
    written: AtomicU64,
    operations: AtomicUsize,
    failing_operation: Option<usize>,
}

impl SpillArea {
    pub fn new(options: &JoinOptions) -> Arc<Self> {
        Arc::new(Self {
            folder: options.spill_dir.clone().unwrap_or_else(std::env::temp_dir),
            written: AtomicU64::new(0),
            operations: AtomicUsize::new(0),
            failing_operation: options.stress.fail_spill_operation,
        })
    }

    pub fn written(&self) -> u64 {
        self.written.load(Relaxed)
    }

    pub(super) fn create(self: &Arc<Self>) -> Result<SpillFile> {
        let file = self.attempt("create", || tempfile::tempfile_in(&self.folder))?;
        Ok(SpillFile { area: self.clone(), file, len: AtomicU64::new(0) })
    }

    fn attempt<T>(&self, verb: &str, operation: impl FnOnce() -> io::Result<T>) -> Result<T> {
        let fails = Some(self.operations.fetch_add(1, Relaxed)) == self.failing_operation;
        let outcome = if fails { Err(io::ErrorKind::StorageFull.into()) } else { operation() };
        outcome.map_err(|cause| Error::Io {
            kind: cause.kind(),
            message: format!(
                "cannot {verb} a spill file in {}: {cause}; name a writable folder with enough room in --spill-dir, or raise --memory",
                self.folder.display()
            ),
        })
    }
}

/// Where one batch lies in a spill file.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    offset: u64,
    len: usize,
}

/// Batches in Arrow's IPC form, which keeps runs and dictionaries. Threads write and read it at once.
#[derive(Debug)]
pub struct SpillFile {
    area: Arc<SpillArea>,
    file: File,
    len: AtomicU64,
}

impl SpillFile {
    /// Appends a batch of about `bytes` that is in compact form.
    pub fn write(&self, batch: &RecordBatch, bytes: usize) -> Result<Extent> {
        let encoded = Vec::with_capacity(bytes + bytes / 16 + 512 * (batch.num_columns() + 1));
        let mut writer = StreamWriter::try_new(encoded, batch.schema_ref())?;
        writer.write(batch)?;
        let encoded = writer.into_inner()?;
        let extent = Extent { offset: self.len.fetch_add(encoded.len() as u64, Relaxed), len: encoded.len() };
        self.area.attempt("write", || self.file.write_all_at(&encoded, extent.offset))?;
        self.area.written.fetch_add(extent.len as u64, Relaxed);
        Ok(extent)
    }

    pub fn read(&self, extent: Extent) -> Result<RecordBatch> {
        let mut bytes = MutableBuffer::from_len_zeroed(extent.len);
        self.area.attempt("read", || self.file.read_exact_at(&mut bytes, extent.offset))?;
        let batch = StreamDecoder::new().decode(&mut Buffer::from(bytes))?;
        batch
            .ok_or_else(|| Error::Data(format!("a spill file in {} was damaged", self.area.folder.display())))
    }
}
