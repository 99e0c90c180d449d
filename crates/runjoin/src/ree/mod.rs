//! Run-end encoding (REE) on Arrow's own [`RunArray`].
//!
//! Results are *canonical*: they have no offset, their last run ends with them, and no two neighbouring runs
//! are identical. Only [`decode`], and [`encode`] of rows, take a step a row. All else goes by runs, so an
//! array with 64-bit run ends may have any number of rows.
//!
//! ```
//! use arrow_array::{StringArray, types::Int32Type};
//! use runjoin::ree;
//!
//! let states = StringArray::from(vec!["idle", "idle", "idle", "idle", "busy", "busy", "busy"]);
//! let runs = ree::encode::<Int32Type>(&states)?;
//! assert_eq!(runs.run_ends().values(), [4, 7]);
//! assert_eq!(ree::slice(&runs, 3, 2)?.run_ends().values(), [1, 2]);
//! assert_eq!(ree::decode(&runs)?.as_ref(), &states);
//! # Ok::<(), runjoin::Error>(())
//! ```

mod cursor;
mod select;

use std::sync::Arc;

use arrow_array::types::RunEndIndexType;
use arrow_array::{Array, ArrayRef, RunArray, cast::AsArray, make_array, new_empty_array};
use arrow_data::ArrayData;
use arrow_schema::{DataType, Field};
use runjoin_arrays::check;
use runjoin_arrays::encoding::{self, plain_type, run_lasts, runs_type};
use runjoin_arrays::gather::{Allowance, Column, NO_ROW, Selection};
use runjoin_arrays::runs::{Runs, max_logical_len, value_type};
use runjoin_runtime::workers::Workers;
use runjoin_runtime::{Error, Result};

pub use cursor::{Cursor, lookup};
pub use select::{filter, gather};

/// Runs are found in pieces of this many rows, since the kernels number rows in 32 bits.
const PIECE_ROWS: usize = 1 << 30;

/// The runs of `array`, which may have any type and layout, with run ends of type `R`.
///
/// The values are never dictionaries or views. More rows than `R` can count are an error: see [`encode_chunks`].
pub fn encode<R: RunEndIndexType>(array: &dyn Array) -> Result<RunArray<R>> {
    typed(runs_in(array)?, &type_for::<R>(array.data_type()))
}

/// Like [`encode`], in as many arrays as `R` needs.
///
/// ```
/// use arrow_array::{Array, Int8Array, types::Int16Type};
///
/// let zeros = Int8Array::from(vec![0; 40_000]);
/// assert!(runjoin::ree::encode::<Int16Type>(&zeros).is_err());
/// let chunks = runjoin::ree::encode_chunks::<Int16Type>(&zeros)?;
/// assert_eq!(chunks.iter().map(|chunk| chunk.len()).collect::<Vec<_>>(), [32_767, 7_233]);
/// # Ok::<(), runjoin::Error>(())
/// ```
pub fn encode_chunks<R: RunEndIndexType>(array: &dyn Array) -> Result<Vec<RunArray<R>>> {
    slices(array, max_logical_len(&type_for::<R>(array.data_type()))).map(|chunk| encode(&chunk)).collect()
}

/// One value a row, in the type of the array's values. An array of 2^32 - 1 rows or more is decoded in slices.
pub fn decode<R: RunEndIndexType>(array: &RunArray<R>) -> Result<ArrayRef> {
    if array.len() >= NO_ROW as usize {
        return Err(Error::Usage(format!(
            "{} rows are too many to decode at once; decode slices",
            array.len()
        )));
    }
    let (values, rows) = runjoin_arrays::gather::entries(&(Arc::new(array.clone()) as ArrayRef))?;
    Column::new(values).take_all(&rows)
}

/// Checks an REE array that was built unchecked or imported: its run ends are not null, positive, strictly
/// increasing and reach its length, each has a value, and the values are valid.
pub fn validate(data: &ArrayData) -> Result<()> {
    if !matches!(data.data_type(), DataType::RunEndEncoded(..)) {
        return Err(Error::Usage(format!("{} is not run-end encoded", data.data_type())));
    }
    check::structure(data)?;
    check::everything(&make_array(data.child_data()[1].clone()))
}

/// `len` rows from `offset`. Unlike Arrow's slice, it has only its own runs, so any consumer can take it.
pub fn slice<R: RunEndIndexType>(array: &RunArray<R>, offset: usize, len: usize) -> Result<RunArray<R>> {
    if offset.checked_add(len).is_none_or(|end| end > array.len()) {
        return Err(Error::Usage(format!(
            "{len} rows from row {offset} are not within {} rows",
            array.len()
        )));
    }
    concat(&[&array.slice(offset, len)])
}

/// One or more arrays of one type, end to end. A run goes on where the next array begins with its value.
///
/// ```
/// use arrow_array::{RunArray, types::Int32Type};
///
/// let first = RunArray::<Int32Type>::from_iter(["a", "b"]);
/// let second = RunArray::<Int32Type>::from_iter(["b", "b", "c"]);
/// assert_eq!(runjoin::ree::concat(&[&first, &second])?.run_ends().values(), [1, 4, 5]);
/// # Ok::<(), runjoin::Error>(())
/// ```
pub fn concat<R: RunEndIndexType>(arrays: &[&RunArray<R>]) -> Result<RunArray<R>> {
    let data_type =
        arrays.first().ok_or_else(|| Error::Usage("there are no arrays to join".into()))?.data_type();
    if let Some(other) = arrays.iter().find(|array| array.data_type() != data_type) {
        return Err(Error::Usage(format!("{} cannot follow {data_type}", other.data_type())));
    }
    let runs = arrays.iter().filter_map(|&array| Runs::of(array)).collect();
    typed(joined(arrays[0].values().data_type(), runs)?, data_type)
}

/// Runs of `values_type`, end to end, with identical neighbours merged.
pub(crate) fn joined(values_type: &DataType, chunks: Vec<Runs>) -> Result<Runs> {
    let (mut ends, mut values) = (Vec::new(), Vec::new());
    for runs in chunks {
        let base: usize = ends.last().copied().unwrap_or(0);
        if base.saturating_add(runs.ends.last().copied().unwrap_or(0)) > i64::MAX as usize {
            return Err(Error::Data("the rows are too many for 64-bit run ends".into()));
        }
        ends.extend(runs.ends.iter().map(|end| base + end));
        values.push(runs.values);
    }
    merged(Runs { ends, values: Column::concat(values_type, values, &Workers::default()).array()? })
}

/// `runs` with identical neighbours merged.
pub(crate) fn merged(runs: Runs) -> Result<Runs> {
    // Different codes of a dictionary may stand for the same value.
    let plain = plain_type(runs.values.data_type());
    let lasts = run_lasts(&encoding::convert(runs.values.clone(), &plain, &mut Allowance::unlimited())?)?;
    if lasts.len() == runs.ends.len() {
        return Ok(runs);
    }
    let ends = lasts.iter().map(|&last| runs.ends[last as usize]).collect();
    Ok(Runs { ends, values: Column::new(runs.values).take_all(&Selection::of_rows(lasts))? })
}

fn runs_in(array: &dyn Array) -> Result<Runs> {
    let to = runs_type(array.data_type());
    let convert = |array: ArrayRef, to: &DataType| encoding::convert(array, to, &mut Allowance::unlimited());
    if let Some(Runs { ends, values }) = Runs::of(array) {
        return merged(Runs { ends, values: convert(values, value_type(&to))? });
    }
    let mut chunks = Vec::new();
    for piece in slices(array, PIECE_ROWS) {
        chunks.extend(Runs::of(&convert(piece, &to)?));
    }
    match chunks.len() {
        0 => Ok(Runs { ends: Vec::new(), values: new_empty_array(value_type(&to)) }),
        1 => Ok(chunks.remove(0)),
        _ => joined(value_type(&to), chunks),
    }
}

fn slices(array: &dyn Array, most_rows: usize) -> impl Iterator<Item = ArrayRef> {
    (0..array.len())
        .step_by(most_rows)
        .map(move |start| array.slice(start, most_rows.min(array.len() - start)))
}

fn type_for<R: RunEndIndexType>(data_type: &DataType) -> DataType {
    DataType::RunEndEncoded(
        Arc::new(Field::new("run_ends", R::DATA_TYPE, false)),
        Arc::new(Field::new("values", value_type(&runs_type(data_type)).clone(), true)),
    )
}

fn typed<R: RunEndIndexType>(runs: Runs, data_type: &DataType) -> Result<RunArray<R>> {
    Ok(runs.into_array(data_type)?.as_run::<R>().clone())
}
