//! Reading text exactly as a typed value.

use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;

use crate::error::Result;

/// Whether [`read_as`] can read text as this type.
pub fn is_readable(data_type: &DataType) -> bool {
    !data_type.is_nested() && arrow_cast::can_cast_types(&DataType::Utf8, data_type)
}

/// Reads `text` as `to`, with a null wherever it is no such value.
pub fn read_as(text: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    Ok(arrow_cast::cast(text, to)?)
}
