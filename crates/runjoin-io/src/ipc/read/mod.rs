//! Reading Arrow IPC: only the columns and rows asked for, so that a batch may be larger than memory.

mod dictionaries;
mod extent;
mod messages;
mod node;
mod part;
mod slice;
mod views;

use std::fmt::Display;
use std::io;
use std::sync::Arc;

use arrow_schema::SchemaRef;
use runjoin::{Error, Result, Source};
use runjoin_arrays::meaning;
use runjoin_runtime::error::contain_panic;
use runjoin_table::source::{Access, Facts, Scan, ScanColumn, ScanRequest};

use self::dictionaries::Dictionaries;
use self::extent::StoredBuffer;
use self::messages::Messages;
use self::node::Batch;
use self::part::{IpcScan, Parts};
use crate::ranged::Contents;

/// A decompressor's buffers.
const CODEC_BYTES: usize = 1 << 20;
/// The least that a part is allowed for decompressed buffers. Those that do not fit go to disk.
const BUFFER_BYTES: usize = 6 << 20;
/// The memory for each byte of a footer: itself, and the schema and the list of batches made of it.
const FOOTER_GROWTH: usize = 4;

/// An Arrow IPC file or stream.
pub struct IpcSource(Arc<IpcFile>);

struct IpcFile {
    name: String,
    bytes: Contents,
    schema: SchemaRef,
    rows: u64,
    parts: Parts,
    sizes: Vec<ColumnSize>,
    dictionaries: Dictionaries,
}

#[derive(Clone, Copy, Default)]
struct ColumnSize {
    decoded: u64,
    /// The most that its compressed buffers take in one batch, once decoded.
    compressed: usize,
    /// The largest window of any.
    window: usize,
}

impl IpcSource {
    /// About the most memory that opening `bytes` takes. Whatever is wrong with them is left for that to report.
    pub(crate) fn footer_bytes(bytes: &Contents) -> usize {
        FOOTER_GROWTH * Messages::metadata_len(bytes).unwrap_or(0) as usize
    }

    /// Reads the metadata of `bytes`, which are a file or a stream. Messages call them `name`.
    pub fn open(name: String, bytes: Contents) -> Result<Self> {
        naming(&name, || {
            let (schema, mut messages) = Messages::open(&bytes)?;
            let is_stream = matches!(messages, Messages::Chained(_));
            let mut dictionaries = Dictionaries::new(schema.fields(), is_stream)?;
            let mut sizes = vec![ColumnSize::default(); schema.fields().len()];
            let (mut parts, mut rows) = (Parts::default(), 0u64);
            while let Some(message) = messages.next(&bytes)? {
                if let Some(header) = message.header()?.header_as_dictionary_batch() {
                    dictionaries.add(&message, header)?;
                    continue;
                }
                let batch = Batch::new(&message, schema.fields(), None)?;
                let (mut batch_bytes, mut can_cut) = (0, true);
                for (column, size) in batch.columns.iter().zip(&mut sizes) {
                    column.check_lengths()?;
                    let (decoded, held) =
                        (column.total(StoredBuffer::len)?, column.total(StoredBuffer::held_bytes)?);
                    size.decoded += decoded as u64;
                    size.compressed = size.compressed.max(held);
                    size.window = size.window.max(column.largest(StoredBuffer::window)?);
                    (batch_bytes, can_cut) = (batch_bytes + decoded, can_cut && held == 0);
                }
                rows = rows.checked_add(batch.rows as u64).ok_or_else(|| fault("it claims too many rows"))?;
                parts.add(&batch, batch_bytes, can_cut);
            }
            let (name, schema) = (name.clone(), Arc::new(schema));
            Ok(Self(Arc::new(IpcFile { name, bytes, schema, rows, parts, sizes, dictionaries })))
        })
    }
}

impl Source for IpcSource {
    fn schema(&self) -> SchemaRef {
        self.0.schema.clone()
    }

    fn facts(&self, columns: &[ScanColumn]) -> Result<Facts> {
        let file = &self.0;
        let mut indices: Vec<usize> = columns.iter().map(|column| column.index).collect();
        indices.sort_unstable();
        indices.dedup();
        let (mut bytes, mut part_bytes, mut held_bytes) = (0, 0, file.parts.held_bytes());
        let (mut buffers, mut window) = (0, 0);
        for index in indices {
            let (size, dictionaries) =
                (file.sizes[index], file.dictionaries.bytes_in(file.schema.field(index)));
            bytes += size.decoded + dictionaries.all as u64;
            part_bytes += dictionaries.in_part;
            buffers += size.compressed;
            window = window.max(size.window).max(dictionaries.window);
            held_bytes += dictionaries.held;
        }
        part_bytes += buffers.min(BUFFER_BYTES);
        part_bytes += part_bytes.min(CODEC_BYTES) + window;
        let extra_part_bytes = buffers.saturating_sub(BUFFER_BYTES);
        let (rows, bytes) = (Some(file.rows), Some(bytes));
        Ok(Facts {
            access: Access::Seekable,
            rows,
            bytes,
            part_bytes,
            extra_part_bytes,
            optional_part_bytes: 0,
            held_bytes,
            ..Facts::default()
        })
    }

    fn scan(&self, request: &ScanRequest) -> Result<Box<dyn Scan>> {
        request
            .columns
            .iter()
            .try_for_each(|column| meaning::check_readable(self.0.schema.field(column.index)))?;
        Ok(Box::new(IpcScan { file: self.0.clone(), request: Arc::new(request.clone()) }))
    }
}

/// What is wrong with the file. [`naming`] says which file.
fn fault(detail: impl Display) -> Error {
    Error::Data(detail.to_string())
}

fn fill(bytes: &Contents, buffer: &mut [u8], offset: u64) -> Result<()> {
    bytes.read_into(offset, buffer).map_err(|cause| match cause.kind() {
        io::ErrorKind::UnexpectedEof => fault("it ends too soon"),
        kind => Error::Io { kind, message: cause.to_string() },
    })
}

/// Runs `read`, and puts the file's name in any error.
fn naming<T>(name: &str, read: impl FnOnce() -> Result<T>) -> Result<T> {
    contain_panic(name, || {
        read().map_err(|error| match error {
            Error::Data(detail) => Error::Data(format!("{name} is not valid Arrow IPC: {detail}")),
            Error::Io { kind, message } => {
                Error::Io { kind, message: format!("cannot read {name}: {message}") }
            }
            other => other,
        })
    })
}
