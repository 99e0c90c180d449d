//! Reading any Arrow array as [`Value`]s, a row at a time.

use arrow_array::types::{Float16Type, Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef, RecordBatch, cast::AsArray, make_array};
use arrow_schema::DataType;
use num_bigint::{BigInt, Sign};

use crate::value::{Grid, Value};

/// The rows of `batches`.
pub fn rows(batches: &[RecordBatch]) -> Vec<Vec<Value>> {
    let mut rows = Vec::new();
    for batch in batches {
        let start = rows.len();
        rows.resize(start + batch.num_rows(), Vec::new());
        for column in batch.columns() {
            rows[start..].iter_mut().zip(values(column)).for_each(|(row, value)| row.push(value));
        }
    }
    rows
}

/// The logical values of `array`.
pub fn values(array: &dyn Array) -> Vec<Value> {
    use DataType::*;
    let each = |value: &dyn Fn(usize) -> Value| -> Vec<Value> {
        (0..array.len()).map(|row| if array.is_null(row) { Value::Null } else { value(row) }).collect()
    };
    let list = |items: ArrayRef| Value::List(values(&items));
    match array.data_type() {
        Null => vec![Value::Null; array.len()],
        Boolean => each(&|row| Value::Bool(array.as_boolean().value(row))),
        Float16 => each(&|row| Value::float(array.as_primitive::<Float16Type>().value(row).to_f64())),
        Float32 => each(&|row| Value::float(array.as_primitive::<Float32Type>().value(row).into())),
        Float64 => each(&|row| Value::float(array.as_primitive::<Float64Type>().value(row))),
        Utf8 => each(&|row| Value::text(array.as_string::<i32>().value(row))),
        LargeUtf8 => each(&|row| Value::text(array.as_string::<i64>().value(row))),
        Utf8View => each(&|row| Value::text(array.as_string_view().value(row))),
        Binary => each(&|row| Value::Bytes(array.as_binary::<i32>().value(row).into())),
        LargeBinary => each(&|row| Value::Bytes(array.as_binary::<i64>().value(row).into())),
        BinaryView => each(&|row| Value::Bytes(array.as_binary_view().value(row).into())),
        FixedSizeBinary(_) => each(&|row| Value::Bytes(array.as_fixed_size_binary().value(row).into())),
        List(_) => each(&|row| list(array.as_list::<i32>().value(row))),
        LargeList(_) => each(&|row| list(array.as_list::<i64>().value(row))),
        ListView(_) => each(&|row| list(array.as_list_view::<i32>().value(row))),
        LargeListView(_) => each(&|row| list(array.as_list_view::<i64>().value(row))),
        FixedSizeList(..) => each(&|row| list(array.as_fixed_size_list().value(row))),
        Map(..) => each(&|row| Value::List(values(&array.as_map().value(row)))),
        Struct(_) => {
            let fields: Vec<_> = array.as_struct().columns().iter().map(|field| values(field)).collect();
            each(&|row| Value::List(fields.iter().map(|field| field[row].clone()).collect()))
        }
        Union(..) => each(&|row| match values(&array.as_union().value(row)).remove(0) {
            Value::Null => Value::Null,
            value => Value::Member(array.as_union().type_id(row), Box::new(value)),
        }),
        Dictionary(..) => {
            let dictionary = array.as_any_dictionary();
            if array.null_count() == array.len() {
                return vec![Value::Null; array.len()];
            }
            let codes = values(dictionary.keys());
            each(&|row| values(&dictionary.values().slice(position(&codes[row]), 1)).remove(0))
        }
        RunEndEncoded(..) => {
            let data = array.to_data();
            let [ends, runs] = [0, 1].map(|child| make_array(data.child_data()[child].clone()));
            let ends: Vec<usize> = values(&ends).iter().map(position).collect();
            let run_of = |row| ends.partition_point(|&end| end <= data.offset() + row);
            let (first, last) = (run_of(0).min(runs.len()), (run_of(array.len()) + 1).min(runs.len()));
            let runs = values(&runs.slice(first, last - first));
            each(&|row| runs[run_of(row) - first].clone())
        }
        fixed => {
            let (data, grid) = (array.to_data(), Grid::of(fixed));
            let width = fixed.primitive_width().expect("all other types have a fixed width");
            each(&|row| {
                let bytes = &data.buffers()[0][(data.offset() + row) * width..][..width];
                match &grid {
                    None => Value::Bytes(bytes.into()),
                    Some(_) if fixed.is_unsigned_integer() => {
                        Value::int(BigInt::from_bytes_le(Sign::Plus, bytes))
                    }
                    Some(grid) => Value::Exact(grid.load(BigInt::from_signed_bytes_le(bytes))),
                }
            })
        }
    }
}

fn position(value: &Value) -> usize {
    match value {
        Value::Exact(number) => number.digits_at(0).try_into().expect("a position is not negative"),
        other => panic!("{other:?} is no position"),
    }
}
