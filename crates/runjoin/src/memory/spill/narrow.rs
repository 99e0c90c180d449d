//! Whole numbers in as few bytes as a segment's values need. Most use little of their type, decimals above all, and
//! narrowing them takes far less time than writing and reading the rest would.

use arrow_array::{Array, ArrayRef, make_array};
use arrow_buffer::{ArrowNativeType, Buffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;
use runjoin_runtime::Result;

/// `array`, or a narrower array of signed integers from which [`widened`] restores its bits.
pub fn narrowed(array: ArrayRef) -> Result<ArrayRef> {
    fn narrow<T: ArrowNativeType + Ord + Into<i128>>(array: ArrayRef) -> Result<ArrayRef> {
        let (data, zero) = (array.to_data(), T::default());
        let values = data.buffer::<T>(0)[..data.len()].iter();
        let (low, high) = values.fold((zero, zero), |(low, high), &value| (low.min(value), high.max(value)));
        let bits_and_sign = i128::BITS + 1 - (!low.into()).max(high.into()).leading_zeros();
        match bits_and_sign.div_ceil(8).next_power_of_two() {
            bytes if bytes as usize >= size_of::<T>() => Ok(array),
            1 => mapped(&data, &DataType::Int8, |value: T| value.into() as i8),
            2 => mapped(&data, &DataType::Int16, |value: T| value.into() as i16),
            4 => mapped(&data, &DataType::Int32, |value: T| value.into() as i32),
            _ => mapped(&data, &DataType::Int64, |value: T| value.into() as i64),
        }
    }
    match whole_number_width(array.data_type()) {
        Some(4) => narrow::<i32>(array),
        Some(8) => narrow::<i64>(array),
        Some(16) => narrow::<i128>(array),
        _ => Ok(array),
    }
}

/// The array of type `to` that was [`narrowed`] to `array`.
pub fn widened(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    fn widen<N: ArrowNativeType + Into<i128>>(data: &ArrayData, to: &DataType) -> Result<ArrayRef> {
        match to.primitive_width() {
            Some(4) => mapped(data, to, |value: N| value.into() as i32),
            Some(8) => mapped(data, to, |value: N| value.into() as i64),
            _ => mapped(data, to, |value: N| value.into()),
        }
    }
    match array.data_type() {
        DataType::Int8 => widen::<i8>(&array.to_data(), to),
        DataType::Int16 => widen::<i16>(&array.to_data(), to),
        DataType::Int32 => widen::<i32>(&array.to_data(), to),
        _ => widen::<i64>(&array.to_data(), to),
    }
}

fn whole_number_width(data_type: &DataType) -> Option<usize> {
    let is_whole = !data_type.is_floating() && !matches!(data_type, DataType::Interval(_));
    data_type.primitive_width().filter(|_| is_whole)
}

fn mapped<A: ArrowNativeType, B: ArrowNativeType>(
    data: &ArrayData,
    to: &DataType,
    change: impl Fn(A) -> B,
) -> Result<ArrayRef> {
    let values: Vec<B> = data.buffer::<A>(0)[..data.len()].iter().map(|&value| change(value)).collect();
    let out = ArrayData::builder(to.clone()).len(data.len()).nulls(data.nulls().cloned());
    Ok(make_array(out.add_buffer(Buffer::from_vec(values)).build()?))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{Decimal128Array, UInt64Array};

    use super::*;

    fn stored_width(array: ArrayRef) -> Option<usize> {
        let stored = narrowed(array.clone()).unwrap();
        let is_narrowed = stored.data_type() != array.data_type();
        let restored =
            if is_narrowed { widened(&stored, array.data_type()).unwrap() } else { stored.clone() };
        assert_eq!(&restored, &array);
        stored.data_type().primitive_width()
    }

    #[test]
    fn numbers_on_both_sides_of_each_width_come_back_unchanged() {
        let width = |value| {
            let values = Decimal128Array::from(vec![Some(i128::MAX), None, Some(value), Some(0)]);
            stored_width(Arc::new(values.slice(1, 3)))
        };
        for bytes in [1, 2, 4, 8] {
            let limit = 1i128 << (8 * bytes - 1);
            assert_eq!([width(limit - 1), width(-limit)], [Some(bytes); 2]);
            assert_eq!([width(limit), width(-limit - 1)], [Some(2 * bytes); 2]);
        }
        assert_eq!([width(i128::MIN), width(i128::MAX)], [Some(16); 2]);
        assert_eq!(stored_width(Arc::new(UInt64Array::from(vec![u64::MAX, 1]))), Some(1));
        assert_eq!(stored_width(Arc::new(UInt64Array::from(vec![1 << 63, 1]))), Some(8));
    }
}
