//! A look at one column before a join, where its values decide its type.

use std::ops::ControlFlow;

use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, cast::AsArray};
use arrow_schema::DataType;
use runjoin_runtime::Result;

use super::{ScanColumn, ScanRequest, Source};

/// Gives `visit` the values of `column`, a block at a time, until it has seen enough.
pub fn survey<T>(
    source: &dyn Source,
    column: ScanColumn,
    mut visit: impl FnMut(&ArrayRef) -> Result<ControlFlow<T>>,
) -> Result<Option<T>> {
    let scan = source.scan(&ScanRequest { key_columns: 0, ..ScanRequest::of_keys(vec![column]) })?;
    for index in 0.. {
        let Some(mut part) = scan.part(index)? else { break };
        while let Some(block) = part.next()? {
            let array = block.column(0)?.array()?;
            runjoin_arrays::check::references(&array)?;
            if let ControlFlow::Break(found) = visit(&array)? {
                return Ok(Some(found));
            }
        }
    }
    Ok(None)
}

/// What a column holds, where that is less than its type says. pandas makes floats of a column with no values, and
/// of integers with a gap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Content {
    /// No values, so that it could be of any type.
    Nulls,
    /// Floats that are all `Int64` values.
    WholeNumbers,
    /// Anything else.
    Declared,
}

impl Content {
    /// Reads the column at `index` as far as it takes to tell.
    pub fn of(source: &dyn Source, index: usize) -> Result<Self> {
        let mut content = Self::Nulls;
        survey(source, ScanColumn::declared(index), |array| {
            content = content.max(Self::of_array(array)?);
            Ok(if content == Self::Declared { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(content)
    }

    fn of_array(array: &ArrayRef) -> Result<Self> {
        if array.logical_null_count() == array.len() {
            return Ok(Self::Nulls);
        }
        if !array.data_type().is_floating() {
            return Ok(Self::Declared);
        }
        let is_whole =
            |float: f64| float.abs() < 2f64.powi(63) && (float as i64 as f64).to_bits() == float.to_bits();
        let floats = arrow_cast::cast(array, &DataType::Float64)?;
        let are_whole = floats.as_primitive::<Float64Type>().iter().flatten().all(is_whole);
        Ok(if are_whole { Self::WholeNumbers } else { Self::Declared })
    }
}
