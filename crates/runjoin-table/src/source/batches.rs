//! Record batches as parts and blocks.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::Schema;
use runjoin_arrays::encoding::plain_type;
use runjoin_arrays::gather::{Allowance, Column, Gathered, PieceSize, Selection};
use runjoin_arrays::runs::physical_len;
use runjoin_arrays::size::physical_bytes;
use runjoin_runtime::workers::Workers;
use runjoin_runtime::{Error, Result};

use super::{Block, Part, ScanRequest};

/// The rows in a part, which bounds how unevenly threads finish.
pub(super) const PART_ROWS: Range<usize> = 1 << 13..1 << 16;
/// Batches of fewer rows make one block together: each block costs some microseconds a column, here and in whatever
/// reads the output.
pub(super) const SMALL_BATCH_ROWS: usize = 1 << 12;
/// Copying a column of this size costs as much.
const SMALL_COLUMN_BYTES: usize = 16 << 10;

pub(super) fn check_columns(schema: &Schema, batch: &RecordBatch) -> Result<()> {
    let declared = schema.fields().iter().map(|field| field.data_type());
    if declared.eq(batch.columns().iter().map(|column| column.data_type())) {
        return Ok(());
    }
    Err(Error::Data(format!("a batch has the columns ({}) in a table of ({schema})", batch.schema_ref())))
}

/// What matching `rows` with these keys costs: a step a row, or a step a run if every key has them.
/// Runs count as no longer than keeps a part's rows within 32 bits.
fn steps<'a>(keys: impl Iterator<Item = &'a ArrayRef>, rows: usize) -> usize {
    let runs = keys.map(|key| physical_len(key)).reduce(usize::saturating_add);
    runs.unwrap_or(rows).min(rows).max(rows >> 14)
}

fn key_arrays<'a>(batch: &'a RecordBatch, request: &'a ScanRequest) -> impl Iterator<Item = &'a ArrayRef> {
    request.columns[..request.key_columns].iter().map(|key| batch.column(key.index))
}

/// `rows` cut evenly into `count` ranges at most.
fn cut(rows: usize, count: usize) -> impl Iterator<Item = Range<usize>> {
    let step =
        rows.div_ceil(count.max(1)).next_multiple_of(if rows / count.max(1) > 1024 { 64 } else { 1 }).max(1);
    (0..rows).step_by(step).map(move |start| start..rows.min(start + step))
}

/// Slices of `batch` of `part_steps` at most. Columns other than the keys may have a value a row, so there are
/// enough of them to share out among threads even where the keys are a few long runs.
pub(super) fn into_parts<'a>(
    batch: &'a RecordBatch,
    request: &ScanRequest,
    part_steps: usize,
    part_rows: usize,
) -> impl Iterator<Item = RecordBatch> + use<'a> {
    let rows = batch.num_rows();
    let count = steps(key_arrays(batch, request), rows).div_ceil(part_steps).max(rows.div_ceil(part_rows));
    cut(rows, count).map(|rows| {
        if rows.len() == batch.num_rows() { batch.clone() } else { batch.slice(rows.start, rows.len()) }
    })
}

/// Batches, cut or put together into blocks of the size requested.
pub(super) struct BatchPart {
    pieces: VecDeque<BatchSlice>,
    request: Arc<ScanRequest>,
}

/// The wanted columns of a batch.
struct BatchSlice {
    rows: usize,
    arrays: Vec<ArrayRef>,
    bytes: OnceCell<usize>,
}

impl BatchSlice {
    fn new(rows: usize, arrays: impl Iterator<Item = ArrayRef>) -> Self {
        Self { rows, arrays: arrays.collect(), bytes: OnceCell::new() }
    }

    fn bytes(&self) -> usize {
        *self.bytes.get_or_init(|| self.arrays.iter().map(|array| physical_bytes(array)).sum())
    }
}

impl BatchPart {
    pub(super) fn boxed(batches: &[RecordBatch], request: &Arc<ScanRequest>) -> Box<dyn Part> {
        let piece = |batch: &RecordBatch| {
            BatchSlice::new(
                batch.num_rows(),
                request.columns.iter().map(|column| batch.column(column.index).clone()),
            )
        };
        let pieces = batches.iter().filter(|batch| batch.num_rows() > 0).map(piece).collect();
        Box::new(Self { pieces, request: request.clone() })
    }

    /// How many of the next pieces are small, and fit one block.
    fn count_small(&self) -> usize {
        let (mut rows, mut bytes) = (0, 0);
        let fits = |piece: &&BatchSlice| {
            (rows, bytes) = (rows + piece.rows, bytes + piece.bytes());
            rows <= self.request.block_rows && bytes <= self.request.block_bytes.min(i32::MAX as usize)
        };
        self.pieces.iter().take_while(|piece| piece.rows < SMALL_BATCH_ROWS).take_while(fits).count()
    }

    /// The next `count` pieces as one block. Its keys are copied together, and so are runs and dictionaries, which may
    /// prove too many for one array. Other columns wait, since few of their rows may be wanted.
    fn join(&self, count: usize) -> Gathered<Block> {
        let pieces = || self.pieces.iter().take(count);
        let (rows, width) = (pieces().map(|piece| piece.rows).sum(), self.request.columns.len());
        let column = |index: usize| {
            let chunks = pieces().map(|piece| piece.arrays[index].clone()).collect();
            let data_type = self.pieces[0].arrays[index].data_type();
            let column = Column::concat(data_type, chunks, &Workers::default());
            if index >= self.request.key_columns && &plain_type(data_type) == data_type {
                return Ok(column);
            }
            column.take(&Selection::range(0..rows), &mut Allowance::unlimited()).map(Column::new)
        };
        let block = Block::of_columns(rows, (0..width).map(column).collect::<Gathered<Vec<_>>>()?);
        if pieces().map(BatchSlice::bytes).sum::<usize>() < SMALL_COLUMN_BYTES * width * count {
            return Ok(block);
        }
        let ends = pieces().scan(0, |end, piece| {
            *end += piece.rows as u32;
            Some(*end)
        });
        Ok(block.with_seams(ends.collect()))
    }
}

impl Part for BatchPart {
    fn next(&mut self) -> Result<Option<Block>> {
        let small = self.count_small();
        let join = |count, _: &mut _| (count > 1).then(|| self.join(count)).transpose();
        if let (count, Some(block)) = PieceSize::new(small, Allowance::unlimited()).fit(small, join)? {
            self.pieces.drain(..count);
            return Ok(Some(block));
        }
        while let Some(piece) = self.pieces.pop_front() {
            let count = steps(piece.arrays[..self.request.key_columns].iter(), piece.rows)
                .div_ceil(self.request.block_rows)
                .max(piece.bytes().div_ceil(self.request.block_bytes));
            if count <= 1 || piece.rows == 1 {
                return Ok(Some(Block::new(piece.rows, piece.arrays)));
            }
            for rows in cut(piece.rows, count).collect::<Vec<_>>().into_iter().rev() {
                let sliced = piece.arrays.iter().map(|array| array.slice(rows.start, rows.len()));
                self.pieces.push_front(BatchSlice::new(rows.len(), sliced));
            }
        }
        Ok(None)
    }
}
