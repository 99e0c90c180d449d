//! From what a key column stores to what it means, where the two differ.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, NullArray, cast::AsArray, make_array};
use arrow_schema::{DataType, Field, FieldRef};
use runjoin_arrays::encoding::cast;
use runjoin_arrays::meaning::{self, Meaning};
use runjoin_arrays::runs::value_type;
use runjoin_runtime::Result;

use crate::spec::KeyType;

/// The first thing done to a key column's values.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Decoding {
    #[default]
    None,
    /// The column has no values, whatever its type.
    Nulls,
    /// Any byte but 0 is true.
    Boolean,
    /// The instant of a timestamp with an offset.
    Instant,
    /// The text of this field's values.
    Text(FieldRef),
}

impl Decoding {
    /// How `field` is decoded to compare as `key_type`, and the field that it then is. With `meets_text`, the other
    /// side is untyped text.
    pub fn of(field: &Field, key_type: KeyType, meets_text: bool) -> (Self, Field) {
        let stored = value_type(field.data_type());
        let text = || (Self::Text(Arc::new(field.clone())), DataType::Utf8);
        let has_own_text = meaning::needs_spelling(field) && meaning::check_spelling(field).is_ok();
        let (decoding, data_type) = match (Meaning::of(field), key_type) {
            (Meaning::Plain | Meaning::Json, _) => return (Self::None, field.clone()),
            (Meaning::Collated, KeyType::Text) => (Self::None, stored.clone()),
            (_, KeyType::Text) if has_own_text => text(),
            (Meaning::Bool8, _) => (Self::Boolean, DataType::Boolean),
            (Meaning::OffsetTimestamp, _) => {
                (Self::Instant, meaning::children(stored)[0].data_type().clone())
            }
            (Meaning::UtcTime, _) if meets_text || key_type == KeyType::Timestamp => {
                (Self::None, stored.clone())
            }
            (Meaning::Uuid, _) => return (Self::None, field.clone()),
            (_, KeyType::Auto) if meets_text && has_own_text => text(),
            _ => return (Self::None, field.clone()),
        };
        (decoding, Field::new(field.name(), data_type, true))
    }

    /// `array` is plain.
    pub fn apply(&self, array: &ArrayRef) -> Result<ArrayRef> {
        Ok(match self {
            Self::None => array.clone(),
            Self::Nulls => Arc::new(NullArray::new(array.len())),
            Self::Boolean => cast(array, &DataType::Boolean)?,
            Self::Instant => {
                let instants = array.as_struct().column(0).to_data().into_builder();
                make_array(instants.nulls(array.nulls().cloned()).build()?)
            }
            Self::Text(field) => meaning::spell(field, array)?,
        })
    }
}
