//! Polars marks the fields of its `Enum` and `Categorical` columns.

use arrow_array::StringArray;
use arrow_schema::{DataType, Field};

/// Each value after its length in bytes and a semicolon.
const ENUM_VALUES: &str = "_PL_ENUM_VALUES2";

/// `field` without those marks, unless it is still a dictionary.
pub fn lower(mut field: Field) -> Field {
    if !matches!(field.data_type(), DataType::Dictionary(..)) {
        field
            .metadata_mut()
            .retain(|key, _| !key.starts_with("_PL_ENUM_VALUES") && !key.starts_with("_PL_CATEGORICAL"));
    }
    field
}

/// The values of a Polars `Enum`, in their order.
pub fn polars_enum_values(field: &Field) -> Option<StringArray> {
    let (mut rest, mut values) = (field.metadata().get(ENUM_VALUES)?.as_str(), Vec::new());
    while !rest.is_empty() {
        let (len, after) = rest.split_once(';')?;
        let (value, after) = after.split_at_checked(len.parse().ok()?)?;
        values.push(value);
        rest = after;
    }
    Some(values.into())
}
