//! Arrow's run-end encoding (REE), read and made whatever the width of its run ends.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::types::{Int16Type, Int32Type, Int64Type, RunEndIndexType};
use arrow_array::{Array, ArrayRef, PrimitiveArray, RunArray, cast::AsArray, make_array};
use arrow_buffer::ArrowNativeType;
use arrow_data::ArrayData;
use arrow_schema::DataType;
use runjoin_runtime::{Error, Result};

/// The runs of an REE array, trimmed to its slice.
///
/// ```text
/// run ends [3, 5, 9], values [a, b, c], sliced at 4 for 3 rows
///   logical rows    a a a b[b c c]c c
///   ends [1, 3], values [b, c]
/// ```
#[derive(Clone, Debug)]
pub struct Runs {
    /// For each run, the logical position after its last row, counted from the slice's start.
    pub ends: Vec<usize>,
    /// One value for each run.
    pub values: ArrayRef,
}

impl Runs {
    /// The runs of `array`, or `None` if it is not run-end encoded.
    pub fn of(array: &dyn Array) -> Option<Self> {
        fn trimmed<R: RunEndIndexType>(array: &RunArray<R>) -> Runs {
            let ends: Vec<usize> = array.run_ends().sliced_values().map(|end| end.as_usize()).collect();
            let physical_start = if ends.is_empty() { 0 } else { array.get_start_physical_index() };
            Runs { values: array.values().slice(physical_start, ends.len()), ends }
        }
        (array.as_run_opt::<Int32Type>().map(trimmed))
            .or_else(|| array.as_run_opt::<Int64Type>().map(trimmed))
            .or_else(|| array.as_run_opt::<Int16Type>().map(trimmed))
    }

    /// An array of the REE type `data_type` with these runs.
    pub fn into_array(self, data_type: &DataType) -> Result<ArrayRef> {
        fn ends_as<R: RunEndIndexType>(ends: &[usize]) -> ArrayRef {
            Arc::new(PrimitiveArray::<R>::from_iter_values(ends.iter().map(|&end| R::Native::usize_as(end))))
        }
        let logical_len = self.ends.last().copied().unwrap_or(0);
        let ends = match data_type {
            _ if logical_len > max_logical_len(data_type) => None,
            DataType::RunEndEncoded(ends, _) => Some(match ends.data_type() {
                DataType::Int16 => ends_as::<Int16Type>(&self.ends),
                DataType::Int32 => ends_as::<Int32Type>(&self.ends),
                _ => ends_as::<Int64Type>(&self.ends),
            }),
            _ => None,
        };
        let ends = ends.ok_or_else(|| Error::Data(format!("{logical_len} rows do not fit {data_type}")))?;
        let children = vec![ends.into_data(), self.values.into_data()];
        Ok(make_array(ArrayData::builder(data_type.clone()).len(logical_len).child_data(children).build()?))
    }
}

/// The most rows that one array of `data_type` can hold, given the width of its run ends.
pub fn max_logical_len(data_type: &DataType) -> usize {
    match data_type {
        DataType::RunEndEncoded(ends, _) if ends.data_type() == &DataType::Int16 => i16::MAX as usize,
        DataType::RunEndEncoded(ends, _) if ends.data_type() == &DataType::Int32 => i32::MAX as usize,
        _ => usize::MAX,
    }
}

/// The value of each run in an REE array's slice, found without reading every run's end.
pub fn run_values(array: &dyn Array) -> Option<ArrayRef> {
    (array.as_run_opt::<Int32Type>().map(RunArray::values_slice))
        .or_else(|| array.as_run_opt::<Int64Type>().map(RunArray::values_slice))
        .or_else(|| array.as_run_opt::<Int16Type>().map(RunArray::values_slice))
}

/// The number of runs in an REE array's slice; the number of rows in any other array.
pub fn physical_len(array: &dyn Array) -> usize {
    run_values(array).map_or(array.len(), |values| values.len())
}

/// The type of the values that a dictionary or REE type encodes; any other type itself.
pub fn value_type(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => value_type(values),
        DataType::RunEndEncoded(_, values) => value_type(values.data_type()),
        plain => plain,
    }
}

/// The logical rows of each run, given the runs' ends.
#[inline]
pub fn spans(ends: &[u32]) -> impl Iterator<Item = Range<u32>> + '_ {
    ends.iter().scan(0, |start, &end| Some(std::mem::replace(start, end)..end))
}
