//! The same values as another type, for arrays in any layout.

use arrow_array::{Array, ArrayRef};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{ArrowError, DataType};
use runjoin_runtime::Error;

use super::convert;
use super::types::{rewrite, type_without_runs, without_views};
use crate::gather::Allowance;

/// `array` as `to`. A value that does not fit is an error, and a null stays one at any depth.
pub fn cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef, ArrowError> {
    // Arrow cannot take a null from empty runs, as it would for a dictionary that has only nulls. So it never sees runs.
    let (own, wanted) = (type_without_runs(array.data_type()), type_without_runs(to));
    if own != *array.data_type() {
        let laid_out = |array, to| convert(array, to, &mut Allowance::unlimited()).map_err(Error::from);
        let expanded = laid_out(array.slice(0, array.len()), &own)?;
        return Ok(laid_out(cast(&expanded, &wanted)?, to)?);
    }
    let strict = CastOptions { safe: false, ..Default::default() };
    if rewrite(to, &without_views) == *to {
        return cast_with_options(array, to, &strict);
    }
    // Arrow's shortcut from a dictionary to views gives a null entry the bytes that lie under it.
    let viewed = rewrite(array.data_type(), &|own| match own {
        DataType::Dictionary(codes, entries) => DataType::Dictionary(
            codes.clone(),
            Box::new(match &**entries {
                DataType::Utf8 => DataType::Utf8View,
                DataType::Binary => DataType::BinaryView,
                other => other.clone(),
            }),
        ),
        other => other.clone(),
    });
    cast_with_options(&cast_with_options(array, &viewed, &strict)?, to, &strict)
}
