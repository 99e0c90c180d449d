//! `INTERVAL`: months, days and milliseconds in 12 bytes. The crate has no Arrow type that holds all three.

use std::sync::Arc;

use arrow_array::types::IntervalMonthDayNanoType;
use arrow_array::{Array, ArrayRef, FixedSizeBinaryArray, IntervalMonthDayNanoArray, cast::AsArray};
use arrow_buffer::{Buffer, IntervalMonthDayNano};
use arrow_schema::{ArrowError, DataType};

/// The type in which the crate is given the bytes, and gives them.
pub const BYTES: DataType = DataType::FixedSizeBinary(12);
const NANOSECONDS_A_MILLISECOND: i64 = 1_000_000;

/// The format's counts are unsigned. Like other readers, this takes 2^31 months or days and more as negative.
pub fn decode(bytes: &dyn Array) -> ArrayRef {
    let bytes = bytes.as_fixed_size_binary();
    let interval = |row: usize| {
        let [months, days, milliseconds] = [0, 1, 2].map(|word| bytes.value(row).as_chunks().0[word]);
        let nanoseconds = i64::from(u32::from_le_bytes(milliseconds)) * NANOSECONDS_A_MILLISECOND;
        IntervalMonthDayNano::new(i32::from_le_bytes(months), i32::from_le_bytes(days), nanoseconds)
    };
    Arc::new(IntervalMonthDayNanoArray::new((0..bytes.len()).map(interval).collect(), bytes.nulls().cloned()))
}

pub fn encode(intervals: &dyn Array) -> Result<ArrayRef, ArrowError> {
    let mut bytes: Vec<u8> = Vec::with_capacity(12 * intervals.len());
    for interval in intervals.as_primitive::<IntervalMonthDayNanoType>() {
        let IntervalMonthDayNano { months, days, nanoseconds } = interval.unwrap_or_default();
        let milliseconds = u32::try_from(nanoseconds / NANOSECONDS_A_MILLISECOND).ok();
        let Some(milliseconds) = milliseconds.filter(|_| nanoseconds % NANOSECONDS_A_MILLISECOND == 0) else {
            return Err(ArrowError::InvalidArgumentError(format!(
                "an interval has a time of {nanoseconds} ns, and Parquet's are whole milliseconds from 0 to 2^32; \
                 write an .arrow file"
            )));
        };
        bytes.extend([months.to_le_bytes(), days.to_le_bytes(), milliseconds.to_le_bytes()].as_flattened());
    }
    Ok(Arc::new(FixedSizeBinaryArray::try_new(12, Buffer::from_vec(bytes), intervals.nulls().cloned())?))
}
