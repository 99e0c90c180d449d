//! The file itself, to which finished row groups are appended one at a time.

use std::io::{BufWriter, ErrorKind, IoSlice, Write};

use arrow_array::RecordBatch;
use bytes::Bytes;
use runjoin::Result;
use runjoin_table::sink::WrittenBytes;

use super::chunk::{ChunkBytes, FinishedChunk, Making};
use super::footer::{Footer, Placed};
use super::group::GroupWriter;
use super::schema::WrittenColumns;
use crate::Destination;
use crate::format::write_failed;
use crate::parquet::format::Fault;

/// Copied chunks pass through a buffer of this size, which stays in the processor's cache.
const BUFFER_BYTES: usize = 256 << 10;
/// The most that one system call takes.
const PIECES_AT_ONCE: usize = 1024;

pub struct FileWriter {
    out: Destination,
    /// Bytes of the latest row group that are yet to be written. Few large writes take less time than many small ones.
    pending: Vec<Bytes>,
    /// Counts those too.
    position: u64,
    buffer: Vec<u8>,
    footer: Footer,
    /// Rows that came too few at a time to be row groups of their own.
    remainders: Option<GroupWriter>,
    pub written: WrittenBytes,
}

impl FileWriter {
    pub fn new(destination: Destination, footer: Footer) -> Self {
        Self {
            out: destination,
            pending: Vec::new(),
            position: 0,
            buffer: Vec::new(),
            footer,
            remainders: None,
            written: WrittenBytes::default(),
        }
    }

    /// Adds a few rows to a row group that is left open, and made by `open` if there is none.
    pub fn append_rows(
        &mut self,
        columns: &WrittenColumns,
        batches: Vec<RecordBatch>,
        open: impl FnOnce() -> GroupWriter,
    ) -> Result<()> {
        let mut remainders = self.remainders.take().unwrap_or_else(open);
        for batch in batches {
            remainders.push_batch(batch, &mut |chunks| self.write_group(columns, chunks))?;
        }
        self.remainders = Some(remainders);
        Ok(())
    }

    /// Adds a row group after all earlier rows.
    pub fn append_group(&mut self, columns: &WrittenColumns, chunks: Vec<FinishedChunk>) -> Result<()> {
        self.close_remainders(columns)?;
        self.write_group(columns, chunks)
    }

    pub fn finish(&mut self, columns: &WrittenColumns) -> Result<()> {
        self.close_remainders(columns)?;
        self.begin()?;
        self.write_pending()?;
        let mut out = BufWriter::with_capacity(BUFFER_BYTES / 2, &mut self.out);
        self.footer.write(columns, self.position, &mut out)?;
        out.flush().map_err(write_failed)
    }

    fn close_remainders(&mut self, columns: &WrittenColumns) -> Result<()> {
        let Some(mut remainders) = self.remainders.take() else { return Ok(()) };
        remainders.close(&mut |chunks| self.write_group(columns, chunks))
    }

    fn begin(&mut self) -> Result<()> {
        if self.position == 0 { self.write(ChunkBytes::Memory(b"PAR1"[..].into())) } else { Ok(()) }
    }

    fn write_group(&mut self, columns: &WrittenColumns, mut chunks: Vec<FinishedChunk>) -> Result<()> {
        self.begin()?;
        let mut places = Vec::with_capacity(chunks.len());
        for chunk in &mut chunks {
            let offset = self.position;
            places.push(Placed { offset, bloom_filter: None });
            chunk.pieces.drain(..).try_for_each(|piece| self.write(piece))?;
            *match chunk.making {
                Making::Copied => &mut self.written.copied,
                Making::Thinned => &mut self.written.thinned,
                Making::Encoded => &mut self.written.encoded,
            } += self.position - offset;
        }
        for (chunk, place) in chunks.iter_mut().zip(&mut places) {
            if let Some(filter) = chunk.bloom_filter.take() {
                let offset = self.position;
                self.write(filter)?;
                place.bloom_filter = Some((offset, (self.position - offset) as u32));
            }
        }
        self.write_pending()?;
        self.footer.add_group(columns, &chunks, &places)
    }

    fn write_pending(&mut self) -> Result<()> {
        let pending = std::mem::take(&mut self.pending);
        let mut slices: Vec<IoSlice> =
            pending.iter().filter(|bytes| !bytes.is_empty()).map(|bytes| IoSlice::new(bytes)).collect();
        let mut rest = &mut slices[..];
        while !rest.is_empty() {
            match self.out.write_vectored(&rest[..rest.len().min(PIECES_AT_ONCE)]) {
                Ok(0) => return Err(write_failed(ErrorKind::WriteZero.into())),
                Ok(written) => IoSlice::advance_slices(&mut rest, written),
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                Err(cause) => return Err(write_failed(cause)),
            }
        }
        Ok(())
    }

    fn write(&mut self, piece: ChunkBytes) -> Result<()> {
        let bytes = match piece {
            ChunkBytes::Memory(bytes) => bytes,
            ChunkBytes::InFile { name, contents, range } => {
                self.write_pending()?;
                self.buffer.resize(BUFFER_BYTES, 0);
                for start in range.clone().step_by(BUFFER_BYTES) {
                    let buffer = &mut self.buffer[..(range.end - start).min(BUFFER_BYTES as u64) as usize];
                    contents.read_into(start, buffer).map_err(|cause| Fault::from(cause).in_file(&name))?;
                    self.out.write_all(buffer).map_err(write_failed)?;
                }
                self.position += range.end - range.start;
                return Ok(());
            }
        };
        self.position += bytes.len() as u64;
        self.pending.push(bytes);
        Ok(())
    }
}
