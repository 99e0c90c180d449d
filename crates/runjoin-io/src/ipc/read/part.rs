//! Record batches as parts, and parts as blocks.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use runjoin::{Error, Result};
use runjoin_table::source::{Block, Deferred, Part, Scan, ScanRequest};

use super::extent::Overflow;
use super::messages::Message;
use super::node::{Batch, Node};
use super::{BUFFER_BYTES, IpcFile, fault, naming};

/// A batch is cut into parts of about this size, which bounds how unevenly threads finish.
const PART_ROWS: usize = 1 << 17;
const PART_BYTES: usize = 16 << 20;
/// Row numbers within a block have 31 bits, however few runs hold them.
const MAX_BLOCK_ROWS: usize = 1 << 30;

/// The batches that have rows, each cut evenly into some parts.
#[derive(Default)]
pub struct Parts(Vec<Cut>);

struct Cut {
    offset: u64,
    /// The numbers of its parts.
    parts: Range<usize>,
}

impl Parts {
    pub fn add(&mut self, batch: &Batch, bytes: usize, can_cut: bool) {
        // Runs hold more rows than bytes, and cost what their bytes do.
        let steps = batch.rows.min(bytes);
        let count = if can_cut { steps.div_ceil(PART_ROWS).max(bytes.div_ceil(PART_BYTES)) } else { 1 };
        let first = self.0.last().map_or(0, |cut| cut.parts.end);
        if batch.rows > 0 {
            self.0.push(Cut { offset: batch.offset, parts: first..first + count.clamp(1, batch.rows) });
        }
    }

    pub fn held_bytes(&self) -> usize {
        self.0.capacity() * size_of::<Cut>()
    }
}

pub struct IpcScan {
    pub(super) file: Arc<IpcFile>,
    pub(super) request: Arc<ScanRequest>,
}

impl Scan for IpcScan {
    fn part(&self, index: usize) -> Result<Option<Box<dyn Part>>> {
        let cuts = &self.file.parts.0;
        let Some(cut) = cuts.get(cuts.partition_point(|cut| cut.parts.end <= index)) else { return Ok(None) };
        Ok(Some(Box::new(IpcPart {
            file: self.file.clone(),
            request: self.request.clone(),
            offset: cut.offset,
            share: (index - cut.parts.start, cut.parts.len()),
            open: None,
        })))
    }
}

struct IpcPart {
    file: Arc<IpcFile>,
    request: Arc<ScanRequest>,
    offset: u64,
    /// Which of how many even shares of the batch this is.
    share: (usize, usize),
    /// The batch, and the rows still to give.
    open: Option<(Arc<Batch>, Range<usize>)>,
}

impl IpcPart {
    fn open(&self) -> Result<(Arc<Batch>, Range<usize>)> {
        let room = BUFFER_BYTES.saturating_add(self.request.extra_part_bytes);
        let overflow = Some(Arc::new(Overflow::new(room, self.request.spill_dir.clone())));
        let batch =
            Batch::new(&Message::at(&self.file.bytes, self.offset)?, self.file.schema.fields(), overflow)?;
        let (share, shares) = self.share;
        let boundary = |share: usize| (batch.rows as u128 * share as u128 / shares as u128) as usize;
        let rows = boundary(share)..boundary(share + 1);
        Ok((Arc::new(batch), rows))
    }

    /// As many of the first of `rows` as make a block of the size requested.
    fn block_len(&self, batch: &Batch, rows: Range<usize>) -> Result<usize> {
        let request = &self.request;
        let columns: Vec<&Node> = request.columns.iter().map(|column| &batch.columns[column.index]).collect();
        let has_runs = |column: &&Node| matches!(column.field.data_type(), DataType::RunEndEncoded(..));
        let only_runs = !columns.is_empty() && columns.iter().all(has_runs);
        let most = if only_runs { MAX_BLOCK_ROWS } else { request.block_rows.clamp(1, MAX_BLOCK_ROWS) };
        let mut len = rows.len().div_ceil(rows.len().div_ceil(most));
        while len > 1 {
            let block = rows.start..rows.start + len;
            let (mut bytes, mut runs) = (0usize, 0);
            for column in &columns {
                let in_column = |error| in_column(column, error);
                bytes = bytes.saturating_add(column.bytes(block.clone()).map_err(in_column)?);
                runs += if only_runs { column.spans(block.clone()).map_err(in_column)?[0].len() } else { 0 };
            }
            match bytes.div_ceil(request.block_bytes.max(1)).max(runs.div_ceil(request.block_rows.max(1))) {
                0 | 1 => break,
                // One huge value must not make blocks of a row each out of those before it.
                excess => len = len.div_ceil(excess.min(8)),
            }
        }
        if len == 1 {
            let bytes = columns.iter().map(|column| {
                column.bytes(rows.start..rows.start + 1).map_err(|error| in_column(column, error))
            });
            request.row_limit.check(bytes.sum::<Result<usize>>()?)?;
        }
        Ok(len)
    }
}

impl Part for IpcPart {
    fn next(&mut self) -> Result<Option<Block>> {
        let (batch, rest) = self.open.take().map_or_else(|| naming(&self.file.name, || self.open()), Ok)?;
        let len = match rest.is_empty() {
            true => 0,
            false => naming(&self.file.name, || self.block_len(&batch, rest.clone()))?,
        };
        let rows = rest.start..rest.start + len;
        self.open = Some((batch.clone(), rows.end..rest.end));
        if len == 0 {
            return Ok(None);
        }
        let unread = Unread { file: self.file.clone(), request: self.request.clone(), batch, rows };
        let keys =
            (0..self.request.key_columns).map(|column| unread.decode(column)).collect::<Result<_>>()?;
        Ok(Some(Block::deferred(len, keys, self.request.columns.len(), Box::new(unread))))
    }
}

/// Rows whose columns are read from the file when they are asked for.
struct Unread {
    file: Arc<IpcFile>,
    request: Arc<ScanRequest>,
    batch: Arc<Batch>,
    rows: Range<usize>,
}

impl Deferred for Unread {
    fn decode(&self, column: usize) -> Result<ArrayRef> {
        let (file, node) = (&self.file, &self.batch.columns[self.request.columns[column].index]);
        naming(&file.name, || {
            let entries = |id| file.dictionaries.entries(&file.bytes, id, self.batch.offset);
            let array = node.read(self.rows.clone(), &entries).map_err(|error| in_column(node, error))?;
            if !node.field.is_nullable() && array.null_count() > 0 {
                return Err(in_column(node, fault("it is declared never null, yet has nulls")));
            }
            Ok(array)
        })
    }
}

fn in_column(column: &Node, error: Error) -> Error {
    match error {
        Error::Data(detail) => fault(format_args!("in column {:?}, {detail}", column.field.name())),
        other => other,
    }
}
