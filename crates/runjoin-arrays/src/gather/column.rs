//! A column, and the store of each layout that its rows are taken from.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow_array::{Array, ArrayRef, make_array, new_empty_array};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, NullBuffer};
use arrow_data::{ArrayData, ArrayDataBuilder};
use arrow_schema::DataType;
use parking_lot::Mutex;
use runjoin_runtime::workers::Workers;
use runjoin_runtime::{Error, Result};

use super::chunks::Chunks;
use super::{
    Allowance, Gathered, NO_ROW, Refusal, Selection, Shape, bits, dictionary, expand, flat, kernels, nested,
    nulls_of, run_ends,
};
use crate::check;
use crate::runs::value_type;
use crate::size::rough_bytes;

/// Checking this many offsets at once costs as much as checking one string's by themselves.
const OFFSETS_LIKE_A_ROW: usize = 32;

/// A column of one or more chunks, from which rows are taken by number.
///
/// Nothing is read until rows are gathered. Then a lone chunk is used where it lies, and so are several for as long as
/// few rows are taken. After that they are copied into one, and freed.
#[derive(Debug)]
pub struct Column {
    data_type: DataType,
    len: usize,
    lone: Option<ArrayRef>,
    /// Until they are copied together.
    chunks: Mutex<Option<Arc<Chunks>>>,
    workers: Option<Workers>,
    bytes: OnceLock<usize>,
    rows_checked: AtomicUsize,
    store: OnceLock<Result<Store>>,
    derived: OnceLock<Option<Box<Column>>>,
}

#[derive(Debug)]
pub(super) struct Store {
    pub nulls: Option<NullBuffer>,
    pub values: Box<dyn Values>,
}

/// The values of one layout, apart from their null bitmap.
pub(super) trait Values: Send + Sync + std::fmt::Debug {
    /// Adds the buffers and children of the selected rows to `out`, which is then built unchecked. The rows exist, and
    /// at least one is present.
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
            chunks: Mutex::default(),
            workers: None,
            bytes: OnceLock::new(),
            rows_checked: AtomicUsize::new(0),
            store: OnceLock::new(),
            derived: OnceLock::new(),
        }
    }

    /// The rows of `chunks`, one after another. `workers` do any copying. If a chunk is not of `data_type`, taking
    /// rows fails.
    pub fn concat(data_type: &DataType, mut chunks: Vec<ArrayRef>, workers: &Workers) -> Self {
        chunks.retain(|chunk| !chunk.is_empty());
        let len = chunks.iter().map(|chunk| chunk.len()).sum();
        if let Some(other) = chunks.iter().find(|chunk| !chunk.data_type().equals_datatype(data_type)) {
            let store = OnceLock::from(Err(check::wrong_type(other.data_type(), data_type)));
            return Self { len, lone: None, store, ..Self::new(new_empty_array(data_type)) };
        }
        if chunks.len() <= 1 {
            return Self::new(chunks.pop().unwrap_or_else(|| new_empty_array(data_type)));
        }
        Self {
            data_type: data_type.clone(),
            len,
            lone: None,
            bytes: OnceLock::from(chunks.iter().map(|chunk| rough_bytes(chunk)).sum::<usize>()),
            chunks: Mutex::new(Some(Arc::new(Chunks::new(chunks)))),
            workers: Some(workers.clone()),
            rows_checked: AtomicUsize::new(0),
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

    /// Whether [`Self::take`] may only slice, without reading, checking or copying anything.
    pub fn passes_through(&self, rows: &Selection) -> bool {
        matches!(rows.shape(), Shape::Range(_)) && (self.lone.is_some() || self.chunks().is_some())
    }

    /// The whole column as one array: without a copy if it was made of one.
    pub fn array(&self) -> Result<ArrayRef> {
        self.lone.clone().map_or_else(|| self.take_all(&Selection::range(0..self.len)), Ok)
    }

    /// The whole column as arrays, without a copy.
    pub fn pieces(&self) -> Result<Vec<ArrayRef>> {
        self.chunks().map_or_else(|| Ok(vec![self.array()?]), |chunks| Ok(chunks.arrays.clone()))
    }

    fn chunks(&self) -> Option<Arc<Chunks>> {
        self.lone.is_none().then(|| self.chunks.lock().clone())?
    }

    /// The selected rows, however large.
    pub fn take_all(&self, rows: &Selection) -> Result<ArrayRef> {
        Ok(self.take(rows, &mut Allowance::unlimited())?)
    }

    /// The selected rows, null where the selection has none. A row that does not exist is an error.
    pub fn take(&self, rows: &Selection, allowance: &mut Allowance) -> Gathered<ArrayRef> {
        if rows.is_empty() {
            return Ok(new_empty_array(&self.data_type));
        }
        rows.check_within(self.len)?;
        if u32::try_from(rows.len()).is_err() {
            return Err(Refusal::TooLarge);
        }
        let chunks = self.chunks();
        if let Some(range) = allowance.may_share(rows) {
            let lone = self.lone.as_ref().map(|array| (array, 0..self.len));
            let holder = lone.or_else(|| Some(chunks.as_ref()?.holding(range.start)));
            if let Some((array, own)) = holder.filter(|(_, own)| range.end <= own.end) {
                let slice = || array.slice(range.start - own.start, range.len());
                return Ok(if range == own { array.clone() } else { slice() });
            }
        }
        if matches!(self.data_type, DataType::Null) || rows.is_all_missing() {
            return nulls_of(&self.data_type, rows.len(), allowance);
        }
        if let Some(taken) = chunks.and_then(|chunks| chunks.take_if_few(rows, self.bytes(), allowance)) {
            return taken;
        }
        if let Some(lone) = self.lone.as_ref().filter(|_| self.spares_a_check(rows))
            && let Some(taken) = Chunks::new(vec![lone.clone()]).take(rows, allowance)
        {
            return taken;
        }
        let store = self.store()?;
        let out = ArrayData::builder(self.data_type.clone()).len(rows.len());
        let mut out = store.values.take(rows, allowance, out)?;
        if !matches!(self.data_type, DataType::RunEndEncoded(..) | DataType::Union(..)) {
            let own =
                store.nulls.as_ref().map(|nulls| NullBuffer::new(bits::select_bits(nulls.inner(), rows)));
            out = out.nulls(NullBuffer::union(own.as_ref(), rows.present()));
        }
        // SAFETY: the store copied whole values, of rows that exist, from chunks of this type with sound references.
        Ok(make_array(unsafe { kernels::finish(out) }))
    }

    /// Whether so few strings have been asked for that checking their own offsets costs less than checking all.
    fn spares_a_check(&self, rows: &Selection) -> bool {
        matches!(
            self.data_type,
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Binary | DataType::LargeBinary
        ) && self.store.get().is_none()
            && self.rows_checked.fetch_add(rows.len(), Relaxed) + rows.len() <= self.len / OFFSETS_LIKE_A_ROW
    }

    /// Like [`Self::take`], for a column that may have runs or a dictionary where `data_type` has none.
    pub fn take_as(
        &self,
        data_type: &DataType,
        rows: &Selection,
        allowance: &mut Allowance,
    ) -> Gathered<ArrayRef> {
        let taken = self.take(rows, allowance)?;
        let taken = if &self.data_type == data_type { taken } else { expand(&taken, allowance)? };
        match taken.data_type() {
            own if own.equals_datatype(data_type) => Ok(taken),
            own => Err(check::wrong_type(own, data_type).into()),
        }
    }

    /// A compact and plain copy of a few `rows` that ascend. It does not copy the column's chunks together.
    pub fn pick(&self, mut rows: &[u32], allowance: &mut Allowance) -> Gathered<ArrayRef> {
        let mut plain = |column: &Self, rows: Vec<u32>| {
            let is_plain = value_type(&self.data_type) == &self.data_type;
            // Compacting a dictionary would cost more than expanding it does.
            allowance.compact = is_plain;
            let taken = column.take(&Selection::of_rows(rows), allowance)?;
            allowance.compact = true;
            expand(&taken, allowance)
        };
        let Some(chunks) = self.chunks() else { return plain(self, rows.to_vec()) };
        let mut picked = Vec::new();
        while let Some(&first) = rows.first() {
            let (chunk, Range { start, end }) = chunks.holding(first as usize);
            let own = rows.split_off(..rows.partition_point(|&row| (row as usize) < end)).unwrap_or_default();
            picked
                .push(plain(&Self::new(chunk.clone()), own.iter().map(|row| row - start as u32).collect())?);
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
    pub fn same(&self, row: usize, other: usize) -> Result<bool> {
        self.same_stretch(row, other, 1)
    }

    /// Like [`Self::same`], for `len` rows from each.
    pub(super) fn same_stretch(&self, start: usize, other_start: usize, len: usize) -> Result<bool> {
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

    pub(super) fn store(&self) -> Result<&Store> {
        let build = || {
            let chunks = self.chunks.lock().take();
            let arrays = chunks.as_ref().map_or(self.lone.as_slice(), |chunks| &chunks.arrays);
            Store::new(&self.data_type, arrays, &self.workers.clone().unwrap_or_default())
        };
        self.store.get_or_init(build).as_ref().map_err(Error::clone)
    }
}

impl Store {
    fn new(data_type: &DataType, chunks: &[ArrayRef], workers: &Workers) -> Result<Self> {
        use DataType::*;
        let rows: usize = chunks.iter().map(|chunk| chunk.len()).sum();
        if rows >= NO_ROW as usize {
            return Err(Error::Data(format!(
                "{rows} values of type {data_type} are too many to hold at once"
            )));
        }
        workers.at_most(rows >> 20).map(chunks, |chunk| check::references(chunk))?;
        let nulls = chunks.iter().any(|chunk| chunk.null_count() > 0).then(|| {
            let bits = chunks.iter().map(|chunk| (chunk.len(), chunk.nulls().map(NullBuffer::inner)));
            NullBuffer::new(concat_bits(bits.collect()))
        });
        let values = match data_type {
            Dictionary(codes, values) => dictionary::store(codes, values, chunks, workers)?,
            RunEndEncoded(_, values) => run_ends::store(data_type, values.data_type(), chunks, workers),
            nested if nested.is_nested() => nested::store(nested, chunks, workers)?,
            flat => flat::store(flat, chunks, workers)?,
        };
        Ok(Self { nulls, values })
    }
}

/// Joins bitmaps of the given lengths; a missing one is all set.
pub(super) fn concat_bits(parts: Vec<(usize, Option<&BooleanBuffer>)>) -> BooleanBuffer {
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
