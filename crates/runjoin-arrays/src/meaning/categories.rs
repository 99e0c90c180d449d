//! The categories of an ordered dictionary, which are part of its type.
//!
//! Gathering, spilling and writing all rebuild dictionaries, with only the entries in use and in any order. So the
//! categories are noted when a join is bound, and each batch of the output gets them back.

use std::sync::{Arc, OnceLock};

use arrow_array::{Array, ArrayRef, StringArray, UInt32Array, cast::AsArray, make_array};
use arrow_schema::{DataType, Field};
use runjoin_runtime::workers::Workers;
use runjoin_runtime::{Error, Result};

use super::producers::polars_enum_values;
use crate::encoding::{cast, distinct_values};
use crate::gather::{self, Column, NO_ROW};

/// The values that an ordered column may have, ascending. Those of a stream are known from its first batch on.
#[derive(Clone, Debug, Default)]
pub struct Categories(Arc<OnceLock<ArrayRef>>);

impl Categories {
    /// Categories that are known already.
    pub fn of(values: ArrayRef) -> Self {
        Self(Arc::new(values.into()))
    }

    /// The values, unless no row has been read yet.
    pub fn values(&self) -> Option<&ArrayRef> {
        self.0.get()
    }

    /// Takes `entries` as the values, if there are none yet.
    pub fn learn(&self, entries: &ArrayRef) {
        self.0.get_or_init(|| entries.clone());
    }

    /// `array`, of the column called `name`, with these as its entries if it is a dictionary.
    pub fn restore(&self, array: ArrayRef, name: &str) -> Result<ArrayRef> {
        let (Some(categories), DataType::Dictionary(code_type, entry_type)) =
            (self.values(), array.data_type())
        else {
            return Ok(array);
        };
        let categories = cast(categories, entry_type)?;
        if are_same(array.as_any_dictionary().values(), &categories) {
            return Ok(array);
        }
        let (entries, rows) = gather::entries(&array)?;
        let (ranks, nulls) = (ranks_among(&categories, &entries)?, array.logical_nulls());
        let rank = |(row, &entry): (usize, &u32)| match ranks.get(entry as usize) {
            _ if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => Ok(0),
            Some(&rank) if rank != NO_ROW => Ok(rank),
            _ => Err(Error::Data(format!(
                "the ordered column {name:?} has a value that is not among the categories of its first batch; \
                 give every batch the same categories, or use --encoding plain"
            ))),
        };
        let codes = rows.indices().iter().enumerate().map(rank).collect::<Result<_>>()?;
        let codes = cast(&UInt32Array::new(codes, nulls.clone()), code_type)?.into_data().into_builder();
        Ok(make_array(
            codes.data_type(array.data_type().clone()).child_data(vec![categories.into_data()]).build()?,
        ))
    }
}

/// The mark of a field whose categories are known to be these, as a JSON list of text.
const DECLARED: &str = "runjoin:categories";

/// The categories that a dictionary's field names itself, as that of a Polars `Enum` does.
pub fn declared_categories(field: &Field) -> Option<ArrayRef> {
    let marked =
        || serde_json::from_str::<Vec<String>>(field.metadata().get(DECLARED)?).ok().map(StringArray::from);
    let has_text = matches!(field.data_type(), DataType::Dictionary(_, entries) if entries.is_string());
    Some(Arc::new(has_text.then(|| polars_enum_values(field).or_else(marked))??))
}

/// `field` with `categories` declared, if they are text. They then outlast another engine's work on the column.
pub fn with_declared_categories(mut field: Field, categories: &Categories) -> Field {
    let texts =
        categories.values().filter(|values| values.data_type().is_string() && values.null_count() == 0);
    if let Some(Ok(texts)) = texts.map(|texts| cast(texts, &DataType::Utf8)) {
        let texts: Vec<&str> = texts.as_string::<i32>().iter().flatten().collect();
        field.metadata_mut().insert(DECLARED.into(), serde_json::json!(texts).to_string());
    }
    field
}

/// `field` without that mark, which its dictionary makes needless.
pub(super) fn without_declaration(mut field: Field) -> Field {
    field.metadata_mut().remove(DECLARED);
    field
}

/// The longer of two lists of categories, if it has the other's in the same order.
pub fn common_categories(a: ArrayRef, b: &ArrayRef) -> Result<Option<ArrayRef>> {
    if are_same(&a, b) {
        return Ok(Some(a));
    }
    let b = cast(b, a.data_type())?;
    let (longer, shorter) = if a.len() < b.len() { (b, a) } else { (a, b) };
    let ranks = ranks_among(&longer, &shorter)?;
    Ok((ranks.is_sorted() && !ranks.contains(&NO_ROW)).then_some(longer))
}

fn are_same(a: &ArrayRef, b: &ArrayRef) -> bool {
    let (a, b) = (a.to_data(), b.to_data());
    a.ptr_eq(&b) || a == b
}

/// The position in `categories` of each of `values`; [`NO_ROW`] where it has none.
fn ranks_among(categories: &ArrayRef, values: &ArrayRef) -> Result<Vec<u32>> {
    let both = vec![categories.clone(), values.clone()];
    let both = Column::concat(categories.data_type(), both, &Workers::default()).array()?;
    let (firsts, numbers) = distinct_values(&both)?;
    let rank = |&number: &u32| {
        firsts.get(number as usize).copied().filter(|&first| (first as usize) < categories.len())
    };
    Ok(numbers[categories.len()..].iter().map(|number| rank(number).unwrap_or(NO_ROW)).collect())
}
