//! A batch of rows whose columns are decoded on demand.

use std::any::Any;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow_array::{ArrayRef, Int64Array};
use arrow_schema::Schema;
use runjoin_arrays::gather::{Allowance, Column, Gathered, Selection};
use runjoin_runtime::workers::Workers;
use runjoin_runtime::{Error, Result};

use super::Pick;

/// The columns of a block that are still in their file format.
///
/// A sink of the same format finds them with [`Block::stored`], and may copy them as they are.
pub trait Deferred: Any + Send + Sync {
    /// Decodes the column at position `column` of the scan's request.
    /// Blocks may be asked in any order, after their part is dropped, or never.
    fn decode(&self, column: usize) -> Result<ArrayRef>;

    /// If `column` is only a *view* of some rows of another block, those rows and its position there. It is then
    /// never decoded here, and is stored wherever that column is.
    fn view(&self, _column: usize) -> Option<(&Pick, usize)> {
        None
    }
}

/// Rows of one side, with the columns of a [`super::ScanRequest`].
pub struct Block {
    rows: usize,
    columns: Vec<OnceLock<Result<Column>>>,
    deferred: Option<Box<dyn Deferred>>,
    /// If the last column numbers the rows, its first value.
    first_number: Option<i64>,
    /// Where the batches that it is made of end, if they are too large to be worth copying together.
    seams: Vec<u32>,
    /// How many rows have been cut at them.
    rows_cut: AtomicUsize,
}

impl Block {
    /// A block whose columns are all decoded. `rows` is at most `i32::MAX`.
    pub fn new(rows: usize, arrays: impl IntoIterator<Item = ArrayRef>) -> Self {
        Self::of_columns(rows, arrays.into_iter().map(Column::new))
    }

    /// A block of `width` columns: `decoded`, and after them those that `deferred` decodes when asked.
    pub fn deferred(rows: usize, decoded: Vec<ArrayRef>, width: usize, deferred: Box<dyn Deferred>) -> Self {
        let mut block = Self::new(rows, decoded);
        block.columns.resize_with(width, OnceLock::new);
        block.deferred = Some(deferred);
        block
    }

    /// One block of `rows` from the columns of several, which have the types in `schema`.
    pub fn concat(
        schema: &Schema,
        rows: usize,
        blocks: impl IntoIterator<Item = Vec<ArrayRef>>,
        workers: &Workers,
    ) -> Self {
        Self::of_chunks(schema, rows, blocks.into_iter().map(|arrays| arrays.into_iter().map(Some)), workers)
    }

    /// Like [`Self::concat`], for blocks that have each column as any number of chunks.
    pub fn of_chunks(
        schema: &Schema,
        rows: usize,
        blocks: impl Iterator<Item: IntoIterator<Item: IntoIterator<Item = ArrayRef>>>,
        workers: &Workers,
    ) -> Self {
        let mut chunks = vec![Vec::new(); schema.fields().len()];
        for columns in blocks {
            chunks.iter_mut().zip(columns).for_each(|(all, own)| all.extend(own));
        }
        let columns = schema.fields().iter().zip(chunks);
        Self::of_columns(
            rows,
            columns.map(|(field, chunks)| Column::concat(field.data_type(), chunks, workers)),
        )
    }

    /// The same block, whose rows pass through without a copy if they are cut at `seams`.
    pub(super) fn with_seams(self, seams: Vec<u32>) -> Self {
        Self { seams, ..self }
    }

    /// Where to cut `rows`, which are about to be given. Rows that are given again and again are better copied once.
    pub fn seams_within(&self, rows: &Range<u32>) -> &[u32] {
        let before = |row: u32| self.seams.partition_point(|&seam| seam < row);
        let seams = self.seams.get(before(rows.start + 1)..before(rows.end)).unwrap_or_default();
        if seams.is_empty() || self.rows_cut.fetch_add(rows.len(), Relaxed) < self.rows { seams } else { &[] }
    }

    /// Adds a column that counts up from `first`.
    pub fn numbered_from(mut self, first: i64) -> Self {
        self.columns.push(OnceLock::new());
        Self { first_number: Some(first), ..self }
    }

    /// A block whose columns may each be in several chunks.
    pub fn of_columns(rows: usize, columns: impl IntoIterator<Item = Column>) -> Self {
        Self {
            rows,
            columns: columns.into_iter().map(|column| OnceLock::from(Ok(column))).collect(),
            deferred: None,
            first_number: None,
            seams: Vec::new(),
            rows_cut: AtomicUsize::new(0),
        }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        self.columns.len()
    }

    /// A column, decoded now if it has not been.
    pub fn column(&self, index: usize) -> Result<&Column> {
        let decode = || {
            if let Some(first) = self.first_number.filter(|_| self.is_number(index)) {
                return Ok(Column::new(Arc::new(Int64Array::from_iter_values(
                    first..first + self.rows as i64,
                ))));
            }
            let deferred = self.deferred.as_ref().expect("only deferred columns are unset");
            let array = match deferred.view(index) {
                Some((pick, column)) => pick.block.column(column)?.take_all(&pick.rows)?,
                None => deferred.decode(index)?,
            };
            if array.len() != self.rows {
                return Err(Error::Data(format!(
                    "a column has {} values for {} rows",
                    array.len(),
                    self.rows
                )));
            }
            Ok(Column::new(array))
        };
        self.columns[index].get_or_init(decode).as_ref().map_err(Error::clone)
    }

    /// The first `count` columns as arrays.
    pub fn arrays(&self, count: usize) -> Result<Vec<ArrayRef>> {
        (0..count).map(|index| self.column(index)?.array()).collect()
    }

    /// About the bytes of all columns, which this decodes.
    pub fn bytes(&self) -> Result<usize> {
        (0..self.width()).map(|index| Ok(self.column(index)?.bytes())).sum()
    }

    /// Some rows in the types of `schema`, which a source's keys need not have: they may come as runs or
    /// dictionaries in one block and plain in the next.
    pub fn take(
        &self,
        schema: &Schema,
        rows: &Selection,
        allowance: &mut Allowance,
    ) -> Gathered<Vec<ArrayRef>> {
        let fields = schema.fields().iter().enumerate();
        fields.map(|(index, field)| self.column(index)?.take_as(field.data_type(), rows, allowance)).collect()
    }

    /// Some rows as a block of their own.
    pub fn gathered(&self, rows: &Selection, allowance: &mut Allowance) -> Gathered<Self> {
        let columns = (0..self.width()).map(|index| self.column(index)?.take(rows, allowance));
        Ok(Self::new(rows.len(), columns.collect::<Gathered<Vec<_>>>()?))
    }

    /// The `D` in which `column` is stored and its position there, behind any views. [`Pick::locate`] has its rows.
    pub fn stored<D: Deferred>(&self, column: usize) -> Option<(&D, usize)> {
        match self.view(column) {
            Some((pick, column)) => pick.block.stored(column),
            None => Some(((self.deferred_of(column)? as &dyn Any).downcast_ref()?, column)),
        }
    }

    /// Whether two columns are stored in the same rows of the same block.
    pub fn are_stored_together(&self, column: usize, other: usize) -> bool {
        match (self.view(column), self.view(other)) {
            (Some((pick, column)), Some((other_pick, other))) => {
                std::ptr::eq(pick, other_pick) && pick.block.are_stored_together(column, other)
            }
            (view, other_view) => view.is_none() && other_view.is_none(),
        }
    }

    pub(super) fn view(&self, column: usize) -> Option<(&Pick, usize)> {
        self.deferred_of(column)?.view(column)
    }

    fn deferred_of(&self, column: usize) -> Option<&dyn Deferred> {
        self.deferred.as_deref().filter(|_| !self.is_number(column))
    }

    fn is_number(&self, column: usize) -> bool {
        self.first_number.is_some() && column + 1 == self.width()
    }
}

impl std::fmt::Debug for Block {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Block({} rows, {} columns)", self.rows, self.width())
    }
}
