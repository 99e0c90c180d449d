//! Spill files. They never have a name, so nothing can be left behind, and nobody else can open them.

use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_buffer::{Buffer, MutableBuffer};
use arrow_ipc::MetadataVersion;
use arrow_ipc::reader::StreamDecoder;
use arrow_ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use parking_lot::RwLock;

use super::narrow::{narrowed, widened};
use crate::disk::GrowingFile;
use crate::encoding;
use crate::error::{Error, Result};
use crate::gather::{Allowance, Column, Selection};
use crate::memory::{default_spill_dir, private_file};
use crate::spec::{Host, JoinOptions, SpillSpace};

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
    pub fn new(options: &JoinOptions) -> Arc<Self> {
        Arc::new(Self {
            folder: options.spill_dir.clone().map_or_else(OnceLock::new, OnceLock::from),
            host: options.host.clone(),
            written: AtomicU64::new(0),
            operations: AtomicUsize::new(0),
            failing_operation: options.stress.fail_spill_operation,
        })
    }

    fn folder(&self) -> &Path {
        self.folder.get_or_init(default_spill_dir)
    }

    pub fn written(&self) -> u64 {
        self.written.load(Relaxed)
    }

    pub(super) fn create(self: &Arc<Self>, schema: &SchemaRef) -> Result<SpillFile> {
        let file = match &self.host {
            Some(host) => host.spill_space()?,
            None => Box::new(RwLock::new(GrowingFile::new(
                self.attempt("create", || private_file(self.folder()))?,
            ))),
        };
        let stored = schema.fields().iter().map(|field| encoding::ipc_type(field.data_type())).collect();
        Ok(SpillFile { area: self.clone(), schema: schema.clone(), stored, file, len: AtomicU64::new(0) })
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

/// Where one batch lies in a spill file.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    offset: u64,
    len: usize,
}

/// Batches in Arrow's IPC form, which keeps runs and dictionaries. One thread writes it at a time.
pub struct SpillFile {
    area: Arc<SpillArea>,
    schema: SchemaRef,
    /// The type that IPC gives each column, unless it is narrowed.
    stored: Vec<DataType>,
    file: Box<dyn SpillSpace>,
    len: AtomicU64,
}

impl SpillFile {
    /// Appends columns of about `bytes` that are in compact form.
    pub fn write(&self, rows: usize, arrays: Vec<ArrayRef>, bytes: usize) -> Result<Extent> {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let arrays = arrays.into_iter().zip(&self.stored).map(|(array, to)| narrowed(converted(array, to)?));
        let arrays = arrays.collect::<Result<Vec<_>>>()?;
        let fields = arrays.iter().map(|array| Field::new("", array.data_type().clone(), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let batch = &RecordBatch::try_new_with_options(schema, arrays, &options)?;
        let encoded = Vec::with_capacity(bytes + bytes / 16 + 512 * (batch.num_columns() + 1));
        let mut writer = StreamWriter::try_new_with_options(
            encoded,
            batch.schema_ref(),
            IpcWriteOptions::try_new(16, false, MetadataVersion::V5)?,
        )?;
        writer.write(batch)?;
        let encoded = writer.into_inner()?;
        let extent = Extent { offset: self.len.fetch_add(encoded.len() as u64, Relaxed), len: encoded.len() };
        self.area.attempt("write", || self.file.append(&encoded))?;
        self.area.written.fetch_add(extent.len as u64, Relaxed);
        Ok(extent)
    }

    pub fn read(&self, extent: Extent) -> Result<Vec<ArrayRef>> {
        let mut bytes = MutableBuffer::from_len_zeroed(extent.len);
        self.area.attempt("read", || self.file.read_at(&mut bytes, extent.offset))?;
        let batch = StreamDecoder::new().decode(&mut Buffer::from(bytes))?;
        let damaged = || Error::Data("a spill file was damaged".into());
        let (_, arrays, rows) = batch.ok_or_else(damaged)?.into_parts();
        let has_narrowed = arrays.iter().zip(&self.stored).any(|(array, stored)| array.data_type() != stored);
        let restored = |array: ArrayRef, stored: &DataType| match array.data_type() == stored {
            // Left where it was read, it would keep the narrowed columns alive beside the widened ones.
            true if has_narrowed => {
                let compact = &mut Allowance { compact: true, ..Allowance::unlimited() };
                Ok(Column::new(array).take(&Selection::range(0..rows), compact)?)
            }
            true => Ok(array),
            false => widened(&array, stored),
        };
        let columns = arrays.into_iter().zip(&self.stored).zip(self.schema.fields());
        columns
            .map(|((array, stored), field)| converted(restored(array, stored)?, field.data_type()))
            .collect()
    }
}

fn converted(array: ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(encoding::convert(array, to, &mut Allowance::unlimited())?)
}
