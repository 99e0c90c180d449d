//! Making dictionaries.
#![allow(unsafe_code)]

use std::hash::{Hash, Hasher};

use arrow_array::{Array, ArrayRef, UInt32Array, cast::AsArray, make_array};
use arrow_buffer::{ArrowNativeType, ScalarBuffer};
use arrow_schema::DataType;
use foldhash::HashMap;
use runjoin_runtime::{Error, Result};

use crate::gather::{Allowance, Column, Gathered, Refusal, Selection, code_capacity, kernels};
use crate::{bytes, check};

/// Numbers the distinct values of a flat array in the order first seen. Returns the first row of each, and
/// the number of each row, which is 0 for a null. Floats go by their bits.
pub fn distinct_values(array: &ArrayRef) -> Result<(Vec<u32>, Vec<u32>)> {
    fn words<T: ArrowNativeType + Hash + Eq>(array: &dyn Array) -> (Vec<u32>, Vec<u32>) {
        let data = array.to_data();
        let words = ScalarBuffer::<T>::new(data.buffers()[0].clone(), data.offset(), data.len());
        number(array, |row| words[row])
    }
    Ok(match (array.data_type(), array.data_type().primitive_width()) {
        _ if array.is_empty() || array.data_type() == &DataType::Null => (Vec::new(), vec![0; array.len()]),
        (DataType::Utf8, _) => {
            check::references(array)?;
            let texts = array.as_string::<i32>();
            number(array, |row| Text(texts.value(row).as_bytes()))
        }
        (DataType::Utf8View, _) => {
            check::references(array)?;
            let texts = array.as_string_view();
            number(array, |row| Text(texts.value(row).as_bytes()))
        }
        (_, Some(4)) => words::<u32>(array),
        (other, Some(8)) if !matches!(other, DataType::Interval(_)) => words::<u64>(array),
        _ => {
            let column = Column::new(array.clone());
            let identity = column.identities()?;
            number(array, |row| identity(row).map(Text))
        }
    })
}

fn number<K: Hash + Eq>(array: &dyn Array, key: impl Fn(usize) -> K) -> (Vec<u32>, Vec<u32>) {
    const GLANCE: usize = 1 << 10;
    let (mut firsts, mut codes) = (Vec::new(), vec![0; array.len()]);
    let mut known = HashMap::with_capacity_and_hasher(array.len().min(GLANCE), Default::default());
    let mut add = |known: &mut HashMap<K, u32>, row: usize| {
        let key = key(row);
        codes[row] = known.get(&key).copied().unwrap_or_else(|| {
            known.insert(key, firsts.len() as u32);
            firsts.push(row as u32);
            firsts.len() as u32 - 1
        });
    };
    let nulls = array.logical_nulls();
    for rows in [0..array.len().min(GLANCE), array.len().min(GLANCE)..array.len()] {
        // Growing costs more than the lookups, but so does a table that is too large for the cache.
        if known.len() > GLANCE / 16 * 15 {
            known.reserve(rows.len().min(1 << 16));
        }
        match &nulls {
            Some(nulls) => nulls
                .slice(rows.start, rows.len())
                .valid_indices()
                .for_each(|row| add(&mut known, rows.start + row)),
            None => rows.for_each(|row| add(&mut known, row)),
        }
    }
    (firsts, codes)
}

/// Bytes that are compared without a call.
#[derive(Eq)]
struct Text<'a>(&'a [u8]);

impl PartialEq for Text<'_> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        bytes::same(self.0, other.0)
    }
}

impl Hash for Text<'_> {
    #[inline(always)]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write(self.0);
    }
}

/// `values` as the dictionary type `to`.
pub(super) fn encode(values: &ArrayRef, to: &DataType, allowance: &mut Allowance) -> Gathered<ArrayRef> {
    let DataType::Dictionary(code_type, entry_type) = to else { return Ok(values.clone()) };
    if !code_type.is_dictionary_key_type() || !entry_type.equals_datatype(values.data_type()) {
        return Err(super::not_a_layout(values.data_type(), to));
    }
    allowance.spend(4 * values.len())?;
    let (firsts, codes) = match values.data_type().is_nested() {
        true => ((0..values.len() as u32).collect(), (0..values.len() as u32).collect()),
        false => distinct_values(values)?,
    };
    if firsts.len() > code_capacity(code_type) {
        return Err(Refusal::TooLarge);
    }
    let codes = UInt32Array::new(codes.into(), values.logical_nulls());
    let codes = super::cast(&codes, code_type).map_err(|cause| Error::Internal(cause.to_string()))?;
    let entries = Column::new(values.clone()).take(&Selection::of_ascending(firsts), allowance)?;
    let data = codes.into_data().into_builder().data_type(to.clone()).child_data(vec![entries.into_data()]);
    // SAFETY: the codes and the entries have the types of `to`, and each code that is not null numbers an entry.
    Ok(make_array(unsafe { kernels::finish(data) }))
}
