//! Where rows come from.
//!
//! A [`Source`] is scanned as numbered [`Part`]s, which threads take in parallel. A part yields
//! [`Block`]s, whose key columns are decoded at once and whose other columns may wait until asked for.

mod batches;
mod block;
mod ordered;
mod pick;
mod stream;
mod survey;
mod table;

use std::ops::RangeInclusive;
use std::path::PathBuf;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, SchemaRef};
use runjoin_runtime::Result;
use runjoin_runtime::limits::RowLimit;
use runjoin_runtime::workers::Idle;

pub use block::{Block, Deferred};
pub use ordered::categories_of;
pub use pick::{Location, Pick};
pub use stream::{Batches, StreamSource};
pub use survey::{Content, survey};
pub use table::TableSource;

/// One input of a join.
pub trait Source: Send + Sync {
    /// The columns and their types.
    fn schema(&self) -> SchemaRef;

    /// Whether the values are text as someone typed it, as in CSV, and the schema's types only a reading of
    /// it. Only such a source is asked for [`ReadAs::Text`] or [`ReadAs::Type`].
    fn is_text(&self) -> bool {
        false
    }

    /// Reads `text`, which is from the column at `index`, as a scan would for [`ReadAs::Type`].
    fn read_text(&self, _index: usize, text: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        runjoin_arrays::text::read_as(text, to)
    }

    /// Like [`Self::read_text`] for an estimate, which is not worth a pass over the whole source.
    fn guess_text(&self, index: usize, text: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        self.read_text(index, text, to)
    }

    /// What is known of `columns` without reading them all.
    fn facts(&self, columns: &[ScanColumn]) -> Result<Facts>;

    /// Starts to read. A source with [`Access::Once`] refuses a second scan with an error.
    fn scan(&self, request: &ScanRequest) -> Result<Box<dyn Scan>>;

    /// All rows, if they are in memory as they would be scanned. A side that is loaded whole is then not copied
    /// together from the slices that its parts are.
    fn batches(&self) -> Option<&[RecordBatch]> {
        None
    }

    /// A sentence for the report if the column at `index` is a key, such as which files lack it.
    fn note_on_key(&self, _index: usize) -> Option<String> {
        None
    }

    /// Sentences for the report, such as how many lines were skipped. Asked for after the join.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }
}

/// How a source can be read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Access {
    /// Once, with its parts taken in order.
    #[default]
    Once,
    /// Any part, any number of times, as from a file.
    Seekable,
    /// Like [`Self::Seekable`], and its blocks are views of memory that the caller holds anyway.
    InMemory,
}

/// What a source knows beforehand. All of it but `access` may be wrong without changing a join's answer.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// How it can be read.
    pub access: Access,
    /// About how many rows it has.
    pub rows: Option<u64>,
    /// About the bytes that the columns take once decoded.
    pub bytes: Option<u64>,
    /// The columns of the schema by which it claims to ascend.
    pub sorted_by: Vec<usize>,
    /// The memory that one open part needs besides the blocks it yields: pages, dictionaries, buffers.
    pub part_bytes: usize,
    /// The memory beyond `part_bytes` with which a part is read faster.
    pub extra_part_bytes: usize,
    /// How much of `extra_part_bytes` gains too little to be worth giving up a thread for.
    pub optional_part_bytes: usize,
    /// The memory that the source holds for as long as it is open, such as a parsed footer.
    pub held_bytes: usize,
}

impl Facts {
    /// The part of `extra_part_bytes` that is not optional.
    pub fn needed_extra_bytes(&self) -> usize {
        self.extra_part_bytes.saturating_sub(self.optional_part_bytes)
    }

    /// The rows, unless they are only a guess at a stream.
    pub fn certain_rows(&self) -> Option<u64> {
        self.rows.filter(|_| self.access != Access::Once)
    }
}

/// The form in which a column is wanted.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ReadAs {
    /// The type in the schema.
    Declared,
    /// `Utf8`, exactly as written.
    Text,
    /// The text read exactly as this type, and null where it is no such value.
    Type(DataType),
}

/// A column to read. One column of the schema may be asked for in several forms.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ScanColumn {
    /// Its position in the schema.
    pub index: usize,
    /// The form wanted.
    pub read_as: ReadAs,
}

impl ScanColumn {
    /// The column at `index`, as the schema declares it.
    pub fn declared(index: usize) -> Self {
        Self { index, read_as: ReadAs::Declared }
    }
}

/// What a scan is to yield.
///
/// How a [`Access::Seekable`] source is cut into parts may depend only on the key columns, so that a scan of
/// the keys and a scan of everything number the same rows alike.
#[derive(Clone, Debug)]
pub struct ScanRequest {
    /// The columns of each block, in this order.
    pub columns: Vec<ScanColumn>,
    /// How many of the first `columns` are keys. They are always needed; the rest may never be.
    /// A block may give them as runs or dictionaries of their type.
    pub key_columns: usize,
    /// The most rows in a block. Where the keys are run-end encoded, a source may count runs instead.
    pub block_rows: usize,
    /// The most decoded bytes in a block, unless it is a single row or `extra_part_bytes` has room for it twice.
    pub block_bytes: usize,
    /// For a source to check a single row that is larger than that, before it reads it.
    pub row_limit: RowLimit,
    /// For each key column, or none at all: values outside this range are of no use, so the scan may leave
    /// out rows that have them, or nulls. Given only for signed integers, dates and timestamps, as stored.
    pub useful_keys: Vec<Option<RangeInclusive<i64>>>,
    /// How much of [`Facts::extra_part_bytes`] each open part may take.
    pub extra_part_bytes: usize,
    /// Whether only a few blocks of each part will be read, so that reading ahead would be in vain.
    pub is_sample: bool,
    /// The threads that a part may borrow.
    pub idle: Idle,
    /// The folder for temporary files; [`runjoin_runtime::disk::default_spill_dir`] if `None`.
    pub spill_dir: Option<PathBuf>,
}

impl ScanRequest {
    /// All rows of `columns`, which are all keys, in blocks of a modest size and under no limit.
    pub fn of_keys(columns: Vec<ScanColumn>) -> Self {
        Self {
            key_columns: columns.len(),
            columns,
            block_rows: 1 << 16,
            block_bytes: 1 << 20,
            row_limit: RowLimit::default(),
            useful_keys: Vec::new(),
            extra_part_bytes: 0,
            is_sample: false,
            idle: Idle::default(),
            spill_dir: None,
        }
    }
}

/// Rows that a scan left out unread, on account of [`ScanRequest::useful_keys`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Skipped {
    /// How many.
    pub rows: u64,
    /// How many of them have a null in some key column.
    pub null_keys: u64,
}

/// One pass, or several, over a source.
pub trait Scan: Send + Sync {
    /// Opens part `index`, or gives `None` past the last. Callers may hold a lock, so decoding belongs in
    /// [`Part::next`].
    fn part(&self, index: usize) -> Result<Option<Box<dyn Part>>>;

    /// The rows left out of the parts read so far.
    fn skipped(&self) -> Skipped {
        Skipped::default()
    }
}

/// Consecutive rows that one thread reads.
pub trait Part: Send {
    /// The next rows, or `None` at the part's end.
    fn next(&mut self) -> Result<Option<Block>>;
}

/// The numbers of up to `most` parts from all over a scan that can be read in any order, and how many it has in all.
pub fn spread_parts(scan: &dyn Scan, most: usize) -> (impl Iterator<Item = usize> + use<>, usize) {
    let exists = |index: usize| scan.part(index).is_ok_and(|part| part.is_some());
    let (mut parts, mut step) = (0, 1 << 30);
    while step > 0 {
        parts += if exists(parts + step - 1) { step } else { 0 };
        step /= 2;
    }
    let count = parts.min(most);
    ((0..count).map(move |visit| (2 * visit + 1) * parts / (2 * count)), parts)
}
