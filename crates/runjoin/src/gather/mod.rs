//! Following a [`Selection`]: slices, fills and gathers for every Arrow type, in the type it came in.
//!
//! Arrow's own kernels step through REE a row at a time, overflow offsets and run ends, and cannot be told
//! how large a result may grow, so gathering is done here.

mod bits;
mod dictionary;
mod flat;
pub(crate) mod kernels;
mod nested;
mod run_ends;
mod selection;
mod strings;

use std::sync::OnceLock;

use arrow_array::{Array, ArrayRef, make_array, new_empty_array, new_null_array};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, NullBuffer};
use arrow_data::{ArrayData, ArrayDataBuilder};
use arrow_schema::DataType;
use parking_lot::Mutex;

pub use kernels::prefetch;
pub(crate) use nested::{items_in, list_items};
pub(crate) use run_ends::run_array;
pub(crate) use selection::LONG_STRETCH;
pub use selection::{NO_ROW, Selection, Shape};

use crate::check;
use crate::error::{Error, Result};
use crate::runs::value_type;
use crate::size::rough_bytes;
use crate::workers::Workers;

/// The terms of a gather.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    /// The bytes that may still be allocated. Each gather takes its share.
    pub bytes: usize,
    /// Whether the result must hold nothing but its own rows: no slice of a larger array, shared string
    /// buffer or mostly unused dictionary. That is the form to serialise or to keep.
    pub compact: bool,
}

impl Allowance {
    /// No limit but that of the type.
    pub fn unlimited() -> Self {
        Self { bytes: usize::MAX, compact: false }
    }

    pub(crate) fn spend(&mut self, bytes: usize) -> Gathered<()> {
        self.bytes = self.bytes.checked_sub(bytes).ok_or(Refusal::TooLarge)?;
        Ok(())
    }
}

/// Why a gather gave no array.
#[derive(Debug)]
pub enum Refusal {
    /// The rows exceed the allowance, or the offsets, codes or run ends of their type. Fewer would fit.
    TooLarge,
    /// The column is invalid.
    Failed(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::TooLarge => Self::Data("a batch holds more data than its Arrow type can address".into()),
            Refusal::Failed(error) => error,
        }
    }
}

/// The result of a gather.
pub type Gathered<T> = Result<T, Refusal>;

/// A column of one or more chunks, from which rows are taken by number.
///
/// Nothing is read until rows are gathered. Then a lone chunk is used where it lies, and several are
/// copied into one, each freed as its copy is made.
#[derive(Debug)]
pub struct Column {
    data_type: DataType,
    len: usize,
    lone: Option<ArrayRef>,
    pending: Mutex<Vec<ArrayRef>>,
    workers: Option<Workers>,
    bytes: OnceLock<usize>,
    store: OnceLock<Result<Store>>,
    derived: OnceLock<Option<Box<Column>>>,
}

#[derive(Debug)]
struct Store {
    nulls: Option<NullBuffer>,
    values: Box<dyn Values>,
}

/// The values of one layout, apart from their null bitmap.
trait Values: Send + Sync + std::fmt::Debug {
    /// Adds the buffers and children of the selected rows to `out`. At least one row is present.
    fn take(
        &self,
        rows: &Selection,
        allowance: &mut Allowance,
        out: ArrayDataBuilder,
    ) -> Gathered<ArrayDataBuilder>;

    /// Bytes that are equal for identical values, where the layout has such.
    fn identity(&self, _row: usize) -> Option<&[u8]> {
        None
    }

    /// Whether two rows that are not null are identical. Not for dictionaries and runs.
    fn same(&self, row: usize, other: usize) -> Result<bool> {
        Ok(self.identity(row) == self.identity(other))
    }
}

impl Column {
    /// A column of one array.
    pub fn new(array: ArrayRef) -> Self {
        Self {
            data_type: array.data_type().clone(),
            len: array.len(),
            lone: Some(array),
            pending: Mutex::default(),
            workers: None,
            bytes: OnceLock::new(),
            store: OnceLock::new(),
            derived: OnceLock::new(),
        }
    }

    /// The rows of `chunks`, one after another. `workers` do any copying.
    pub fn concat(data_type: &DataType, mut chunks: Vec<ArrayRef>, workers: &Workers) -> Self {
        chunks.retain(|chunk| !chunk.is_empty());
        if chunks.len() <= 1 {
            return Self::new(chunks.pop().unwrap_or_else(|| new_empty_array(data_type)));
        }
        Self {
            data_type: data_type.clone(),
            len: chunks.iter().map(|chunk| chunk.len()).sum(),
            lone: None,
            bytes: OnceLock::from(chunks.iter().map(|chunk| rough_bytes(chunk)).sum::<usize>()),
            pending: Mutex::new(chunks),
            workers: Some(workers.clone()),
            store: OnceLock::new(),
            derived: OnceLock::new(),
        }
    }

    /// The type of the column and of everything gathered from it.
    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// About the bytes that the rows take.
    pub fn bytes(&self) -> usize {
        *self.bytes.get_or_init(|| self.lone.as_deref().map_or(0, rough_bytes))
    }

    /// Whether [`Self::take`] would only slice, without reading or copying anything.
    pub fn passes_through(&self, rows: &Selection) -> bool {
        self.lone.is_some() && matches!(rows.shape(), Shape::Range(_))
    }

    /// The whole column as one array: without a copy if it was made of one.
    pub fn array(&self) -> Result<ArrayRef> {
        self.lone.clone().map_or_else(|| self.take_all(&Selection::range(0..self.len)), Ok)
    }

    /// The selected rows, however large.
    pub fn take_all(&self, rows: &Selection) -> Result<ArrayRef> {
        Ok(self.take(rows, &mut Allowance::unlimited())?)
    }

    /// The selected rows, null where the selection has none.
    pub fn take(&self, rows: &Selection, allowance: &mut Allowance) -> Gathered<ArrayRef> {
        if rows.is_empty() {
            return Ok(new_empty_array(&self.data_type));
        }
        if let (Some(array), Shape::Range(range), false) = (&self.lone, rows.shape(), allowance.compact) {
            let whole = range.len() == self.len;
            return Ok(if whole { array.clone() } else { array.slice(range.start as usize, range.len()) });
        }
        if matches!(self.data_type, DataType::Null) || rows.is_all_missing() {
            return nulls_of(&self.data_type, rows.len(), allowance);
        }
        let store = self.store()?;
        let out = ArrayData::builder(self.data_type.clone()).len(rows.len());
        let out = store.values.take(rows, allowance, out)?;
        if matches!(self.data_type, DataType::RunEndEncoded(..) | DataType::Union(..)) {
            return Ok(make_array(kernels::finish(out)));
        }
        let own =
            store.nulls.as_ref().map(|nulls| NullBuffer::new(kernels::select_bits(nulls.inner(), rows)));
        Ok(make_array(kernels::finish(out.nulls(NullBuffer::union(own.as_ref(), rows.present())))))
    }

    /// Like [`Self::take`], for a column that may have runs or a dictionary where `data_type` has none.
    pub fn take_as(
        &self,
        data_type: &DataType,
        rows: &Selection,
        allowance: &mut Allowance,
    ) -> Gathered<ArrayRef> {
        let taken = self.take(rows, allowance)?;
        if &self.data_type == data_type { Ok(taken) } else { expand(&taken, allowance) }
    }

    /// A compact and plain copy of a few `rows` that ascend. It does not copy the column's chunks together.
    pub(crate) fn pick(&self, mut rows: &[u32], allowance: &mut Allowance) -> Gathered<ArrayRef> {
        let mut plain = |column: &Self, rows: Vec<u32>| {
            let is_plain = value_type(&self.data_type) == &self.data_type;
            // Compacting a dictionary would cost more than expanding it does.
            allowance.compact = is_plain;
            let taken = column.take(&Selection::of_rows(rows), allowance)?;
            allowance.compact = true;
            expand(&taken, allowance)
        };
        let mut picked = Vec::new();
        let pending = self.pending.lock();
        let mut start = 0;
        for chunk in pending.iter() {
            let end = start + chunk.len() as u32;
            let own = rows.split_off(..rows.partition_point(|&row| row < end)).unwrap_or_default();
            if !own.is_empty() {
                picked.push(plain(&Self::new(chunk.clone()), own.iter().map(|row| row - start).collect())?);
            }
            start = end;
        }
        drop(pending);
        if !rows.is_empty() {
            return plain(self, rows.to_vec());
        }
        Ok(Self::concat(value_type(&self.data_type), picked, &Workers::default()).array()?)
    }

    /// Another form of the whole column, made on first use and kept with it. `None` if it cannot be made.
    pub(crate) fn derived(&self, make: impl FnOnce() -> Gathered<ArrayRef>) -> Option<&Self> {
        self.derived.get_or_init(|| make().ok().map(|array| Box::new(Self::new(array)))).as_deref()
    }

    /// For a flat column with rows: bytes for each row that are equal where values are identical.
    pub(crate) fn identities<'a>(&'a self) -> Result<impl Fn(usize) -> Option<&'a [u8]>> {
        let store = self.store()?;
        Ok(move |row| store.values.identity(row))
    }

    /// Whether two rows are identical, for a column with no dictionaries or runs at any depth.
    pub(crate) fn same(&self, row: usize, other: usize) -> Result<bool> {
        self.same_stretch(row, other, 1)
    }

    /// Like [`Self::same`], for `len` rows from each.
    fn same_stretch(&self, start: usize, other_start: usize, len: usize) -> Result<bool> {
        if len == 0 || matches!(self.data_type, DataType::Null) {
            return Ok(true);
        }
        let store = self.store()?;
        for (row, other) in (start..start + len).zip(other_start..) {
            let is_same = match store.nulls.as_ref().map(|nulls| (nulls.is_null(row), nulls.is_null(other))) {
                None | Some((false, false)) => store.values.same(row, other)?,
                Some((own, theirs)) => own == theirs,
            };
            if !is_same {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn store(&self) -> Result<&Store> {
        let build = || {
            let chunks =
                self.lone.clone().map_or_else(|| std::mem::take(&mut *self.pending.lock()), |a| vec![a]);
            Store::new(&self.data_type, chunks, &self.workers.clone().unwrap_or_default())
        };
        self.store.get_or_init(build).as_ref().map_err(Error::clone)
    }
}

impl Store {
    fn new(data_type: &DataType, chunks: Vec<ArrayRef>, workers: &Workers) -> Result<Self> {
        use DataType::*;
        let rows: usize = chunks.iter().map(|chunk| chunk.len()).sum();
        if rows >= NO_ROW as usize {
            return Err(Error::Data(format!(
                "{rows} values of type {data_type} are too many to hold at once"
            )));
        }
        workers.at_most(rows >> 20).map(&chunks, |chunk| check::references(chunk))?;
        let nulls = chunks.iter().any(|chunk| chunk.null_count() > 0).then(|| {
            let bits = chunks.iter().map(|chunk| (chunk.len(), chunk.nulls().map(NullBuffer::inner)));
            NullBuffer::new(concat_bits(bits.collect()))
        });
        let values = match data_type {
            Dictionary(codes, values) => dictionary::store(codes, values, &chunks, workers)?,
            RunEndEncoded(_, values) => run_ends::store(data_type, values.data_type(), &chunks, workers),
            nested if nested.is_nested() => nested::store(nested, &chunks, workers)?,
            flat => flat::store(flat, &chunks, workers)?,
        };
        Ok(Self { nulls, values })
    }
}

/// Joins bitmaps of the given lengths; a missing one is all set.
fn concat_bits(parts: Vec<(usize, Option<&BooleanBuffer>)>) -> BooleanBuffer {
    if let [(_, Some(lone))] = parts[..] {
        return lone.clone();
    }
    let mut out = BooleanBufferBuilder::new(parts.iter().map(|(len, _)| len).sum());
    for (len, bits) in parts {
        match bits {
            Some(bits) => out.append_buffer(bits),
            None => out.append_n(len, true),
        }
    }
    out.finish()
}

/// `len` nulls of `data_type`.
pub fn nulls_of(data_type: &DataType, len: usize, allowance: &mut Allowance) -> Gathered<ArrayRef> {
    fn bytes(data_type: &DataType, len: usize) -> Gathered<usize> {
        use DataType::*;
        Ok(match data_type {
            _ if len > crate::runs::max_logical_len(data_type) => return Err(Refusal::TooLarge),
            Null | RunEndEncoded(..) => 0,
            FixedSizeBinary(width) => len * *width as usize,
            FixedSizeList(item, size) => bytes(item.data_type(), len * *size as usize)?,
            Struct(fields) => {
                fields.iter().map(|field| bytes(field.data_type(), len)).sum::<Gathered<_>>()?
            }
            Union(fields, _) => fields.iter().map(|(_, f)| bytes(f.data_type(), len)).sum::<Gathered<_>>()?,
            other => len * other.primitive_width().unwrap_or(8),
        })
    }
    allowance.spend(bytes(data_type, len)?)?;
    Ok(new_null_array(data_type, len))
}

/// The same values with the dictionaries and runs of the outermost level expanded.
pub fn expand(array: &ArrayRef, allowance: &mut Allowance) -> Gathered<ArrayRef> {
    if value_type(array.data_type()) == array.data_type() {
        return Ok(array.clone());
    }
    let (values, rows) = entries(array)?;
    expand(&Column::new(values).take(&rows, allowance)?, allowance)
}

/// An array as distinct entries and the entry of each row: a dictionary's values, the values of runs, or
/// simply the rows.
pub fn entries(array: &ArrayRef) -> Result<(ArrayRef, Selection)> {
    use arrow_array::cast::AsArray;
    if let Some(dictionary) = array.as_any_dictionary_opt() {
        check::references(array)?;
        return Ok((dictionary.values().clone(), Selection::new(Shape::Indices(dictionary::codes(array)))));
    }
    Ok(match crate::runs::Runs::of(array) {
        Some(runs) => {
            let rows = (0..runs.ends.len() as u32).collect();
            let ends = runs.ends.iter().map(|&end| end as u32).collect();
            (runs.values, Selection::new(Shape::Repeats { rows, ends }))
        }
        None => (array.clone(), Selection::range(0..array.len())),
    })
}

/// Calls `attempt` on pieces of `0..len`, in order, halving any piece that it refuses as too large.
/// Pieces start at `step` rows. A single row is given an unlimited allowance.
pub fn in_pieces(
    len: usize,
    mut step: usize,
    allowance: Allowance,
    mut attempt: impl FnMut(std::ops::Range<usize>, &mut Allowance) -> Gathered<()>,
) -> Result<()> {
    let (mut start, widest) = (0, step.max(1));
    while start < len {
        let rows = step.clamp(1, len - start);
        let bytes = if rows == 1 { usize::MAX } else { allowance.bytes };
        let mut left = Allowance { bytes, ..allowance };
        match attempt(start..start + rows, &mut left) {
            Ok(()) => {
                start += rows;
                let had_room = bytes - left.bytes < allowance.bytes / 4;
                step = if had_room { rows.saturating_mul(2).min(widest) } else { rows };
            }
            Err(Refusal::TooLarge) if rows > 1 => step = rows / 2,
            Err(refusal) => return Err(refusal.into()),
        }
    }
    Ok(())
}
