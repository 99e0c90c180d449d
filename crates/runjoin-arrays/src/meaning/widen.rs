//! Values as the type that their column has in common with another.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, StructArray, cast::AsArray, make_array};
use arrow_schema::{DataType, FieldRef, Fields};
use runjoin_runtime::{Error, Result};

use super::{children, map_children, match_names};
use crate::encoding::{cast, convert};
use crate::gather::{self, Allowance};
use crate::runs::value_type;

/// `array` as `to`, which [`super::common_field`] has found for it. A value that would change is an error.
///
/// Nulls of any type become nulls of any other, and whole floats become integers.
pub fn widen(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if array.data_type() == to {
        return Ok(array.clone());
    }
    if let (Some(coded), DataType::Dictionary(_, entries)) = (array.as_any_dictionary_opt(), to) {
        return Ok(cast(&coded.with_values(widen(coded.values(), entries)?), to)?);
    }
    let unlimited = &mut Allowance::unlimited();
    let array = gather::expand(array, unlimited)?;
    let from = array.data_type();
    match (from, to) {
        _ if array.logical_null_count() == array.len() => Ok(gather::nulls_of(to, array.len(), unlimited)?),
        _ if value_type(to) != to => Ok(convert(widen(&array, value_type(to))?, to, unlimited)?),
        (DataType::Struct(own), DataType::Struct(wanted)) => {
            let places = match_names(&[wanted, own]).places.swap_remove(1);
            widen_struct(array.as_struct(), wanted, places)
        }
        _ => match &children(to)[..] {
            [item] => Ok(cast(&widen_items(&array, item)?, to)?),
            _ => {
                let widened = cast(&array, to)?;
                // Arrow rounds between integers and floats without a word.
                let may_round = from.is_floating() != to.is_floating();
                if may_round && !cast(&widened, from).is_ok_and(|back| back.as_ref() == array.as_ref()) {
                    return Err(Error::Data(format!("some {from} values are not exactly {to} values")));
                }
                Ok(widened)
            }
        },
    }
}

/// `places` tells where `array` has each of the fields `wanted`.
fn widen_struct(
    array: &StructArray,
    wanted: &Fields,
    places: impl IntoIterator<Item = Option<usize>>,
) -> Result<ArrayRef> {
    let columns = wanted.iter().zip(places).map(|(field, place)| match place {
        Some(place) => widen(array.column(place), field.data_type()),
        None => Ok(gather::nulls_of(field.data_type(), array.len(), &mut Allowance::unlimited())?),
    });
    let (columns, nulls) = (columns.collect::<Result<_>>()?, array.nulls().cloned());
    Ok(Arc::new(StructArray::try_new_with_length(wanted.clone(), columns, nulls, array.len())?))
}

/// The same kind of list or map, of items that are `item`.
fn widen_items(array: &ArrayRef, item: &FieldRef) -> Result<ArrayRef> {
    let data = array.to_data();
    let items = make_array(data.child_data()[0].clone());
    let items = match (array.data_type(), item.data_type()) {
        (DataType::Map(..), DataType::Struct(pair)) => {
            widen_struct(items.as_struct(), pair, [Some(0), Some(1)])?
        }
        (_, to) => widen(&items, to)?,
    };
    let data_type = map_children(array.data_type(), |_| item.clone()).expect("it has items");
    Ok(make_array(data.into_builder().data_type(data_type).child_data(vec![items.into_data()]).build()?))
}
