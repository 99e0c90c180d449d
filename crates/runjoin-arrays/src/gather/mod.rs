//! Following a [`Selection`]: slices, fills and gathers for every Arrow type, in the type it came in.
//!
//! Arrow's own kernels step through REE a row at a time, overflow offsets and run ends, and cannot be told
//! how large a result may grow, so gathering is done here.

pub mod bits;
mod chunks;
mod column;
mod dictionary;
mod flat;
pub mod kernels;
mod nested;
mod pieces;
mod run_ends;
mod selection;
mod strings;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use arrow_array::{Array, ArrayRef, new_null_array};
use arrow_schema::DataType;
use runjoin_runtime::workers::Idle;
use runjoin_runtime::{Error, Result};

pub use column::Column;
use column::{Values, concat_bits};
pub(crate) use dictionary::capacity as code_capacity;
pub use kernels::prefetch;
pub use nested::{items_in, list_items};
pub use pieces::{PieceSize, in_pieces};
pub(crate) use run_ends::run_array;
pub use selection::{LONG_STRETCH, NO_ROW, Repeats, Selection, Shape};

use crate::check;
use crate::runs::value_type;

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

    /// Gathers each of `items` from this one allowance, as [`Idle::map`] would.
    pub fn share_among<I: Send, T: Send>(
        &mut self,
        idle: &Idle,
        values: usize,
        items: impl IntoIterator<Item = I>,
        gather: impl Fn(I, &mut Self) -> Gathered<T> + Sync,
    ) -> Gathered<Vec<T>> {
        let (terms, spent, is_refused) = (*self, AtomicUsize::new(0), AtomicBool::new(false));
        let gathered = idle.map(values, items, |item| {
            let left = terms.bytes.checked_sub(spent.load(Relaxed)).filter(|_| !is_refused.load(Relaxed));
            let Some(bytes) = left else { return Ok(None) };
            let mut own = Self { bytes, ..terms };
            let outcome = gather(item, &mut own);
            spent.fetch_add(bytes - own.bytes, Relaxed);
            match outcome {
                Ok(gathered) => Ok(Some(gathered)),
                Err(Refusal::Failed(error)) => Err(error),
                Err(Refusal::TooLarge) => {
                    is_refused.store(true, Relaxed);
                    Ok(None)
                }
            }
        })?;
        self.spend(spent.into_inner())?;
        gathered.into_iter().collect::<Option<_>>().ok_or(Refusal::TooLarge)
    }

    /// The rows, if a slice will do for them.
    fn may_share(&self, rows: &Selection) -> Option<std::ops::Range<usize>> {
        match rows.shape() {
            Shape::Range(range) if !self.compact => Some(range.start as usize..range.end as usize),
            _ => None,
        }
    }

    /// Takes `bytes` from what is left, or refuses.
    pub fn spend(&mut self, bytes: usize) -> Gathered<()> {
        self.bytes = self.bytes.checked_sub(bytes).ok_or(Refusal::TooLarge)?;
        Ok(())
    }
}

/// Why a gather gave no array.
#[derive(Debug)]
pub enum Refusal {
    /// The rows exceed the allowance, or the offsets, codes or run ends of their type. Fewer would fit.
    TooLarge,
    /// The column or the selection is invalid.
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
        Some(_) if u32::try_from(array.len()).is_err() => return Err(Refusal::TooLarge.into()),
        Some(runs) => {
            let rows = (0..runs.ends.len() as u32).collect();
            let ends = runs.ends.iter().map(|&end| end as u32).collect();
            (runs.values, Selection::new(Shape::Repeats { rows, ends }))
        }
        None => (array.clone(), Selection::range(0..array.len())),
    })
}
