//! Making dictionaries.

use std::hash::Hash;

use arrow_array::{Array, ArrayRef, UInt32Array, make_array};
use arrow_buffer::ScalarBuffer;
use arrow_schema::DataType;
use foldhash::HashMap;

use crate::error::Result;
use crate::gather::{Allowance, Column, Gathered, Refusal, Selection, kernels};

/// Numbers the distinct values of a flat array in the order first seen. Returns the first row of each, and
/// the number of each row, which is 0 for a null. Floats go by their bits.
pub fn distinct_values(array: &ArrayRef) -> Result<(Vec<u32>, Vec<u32>)> {
    fn number<K: Hash + Eq>(array: &dyn Array, key: impl Fn(usize) -> K) -> (Vec<u32>, Vec<u32>) {
        let (mut known, mut firsts, nulls) = (HashMap::default(), Vec::new(), array.logical_nulls());
        // Growing costs more than the lookups, and room that is not used is not touched.
        known.reserve(array.len().min(1 << 19));
        let codes = (0..array.len()).map(|row| match &nulls {
            Some(nulls) if nulls.is_null(row) => 0,
            _ => *known.entry(key(row)).or_insert_with(|| {
                firsts.push(row as u32);
                firsts.len() as u32 - 1
            }),
        });
        let codes = codes.collect();
        (firsts, codes)
    }
    if array.data_type().primitive_width() == Some(8) && !matches!(array.data_type(), DataType::Interval(_)) {
        let data = array.to_data();
        let words = ScalarBuffer::<u64>::new(data.buffers()[0].clone(), data.offset(), data.len());
        return Ok(number(array, |row| words[row]));
    }
    if array.is_empty() || array.data_type() == &DataType::Null {
        return Ok((Vec::new(), vec![0; array.len()]));
    }
    let column = Column::new(array.clone());
    Ok(number(array, column.identities()?))
}

/// `values` as the dictionary type `to`.
pub(super) fn encode(values: &ArrayRef, to: &DataType, allowance: &mut Allowance) -> Gathered<ArrayRef> {
    let DataType::Dictionary(code_type, _) = to else { return Ok(values.clone()) };
    allowance.spend(4 * values.len())?;
    let (firsts, codes) = match values.data_type().is_nested() {
        true => ((0..values.len() as u32).collect(), (0..values.len() as u32).collect()),
        false => distinct_values(values)?,
    };
    let codes = UInt32Array::new(codes.into(), values.logical_nulls());
    let codes = super::cast(&codes, code_type).map_err(|_| Refusal::TooLarge)?;
    let entries = Column::new(values.clone()).take(&Selection::of_ascending(firsts), allowance)?;
    let data = codes.into_data().into_builder().data_type(to.clone()).child_data(vec![entries.into_data()]);
    Ok(make_array(kernels::finish(data)))
}
