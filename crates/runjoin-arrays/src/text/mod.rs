//! Reading text exactly as a typed value.
//!
//! Arrow's casts round, truncate and assume time zones. Here text either is a value of the type or is null.

mod moment;
mod number;

use std::sync::Arc;

use arrow_array::types::*;
use arrow_array::{
    Array, ArrayRef, BinaryArray, BooleanArray, FixedSizeBinaryArray, PrimitiveArray, cast::AsArray,
};
use arrow_buffer::{NullBufferBuilder, i256};
use arrow_schema::{DataType, TimeUnit};
use runjoin_runtime::{Error, Result};

pub use moment::Moment;
pub use number::{Number, not_finite};

/// What programs and people write for no value.
pub const NULL_WORDS: [&str; 23] = [
    "NA", "N/A", "n/a", "na", "n.a.", "#N/A", "<NA>", "NULL", "null", "Null", "(null)", "None", "none",
    "nil", "NaN", "nan", "NaT", "missing", "\\N", "-", "?", ".", "#DIV/0!",
];

/// An option's value as it is typed in a shell, for a message.
pub fn shell_word(value: &str) -> String {
    let is_plain = value.starts_with(char::is_alphanumeric)
        && value.chars().all(|own| own.is_alphanumeric() || "_:,".contains(own));
    let printable: String =
        value.chars().map(|own| if own.is_control() { char::REPLACEMENT_CHARACTER } else { own }).collect();
    if is_plain { printable } else { format!("'{}'", printable.replace('\'', r"'\''")) }
}

/// RFC 3339's way to say UTC where the local offset is unknown.
const UNKNOWN_OFFSET: &str = "-00:00";

/// The type as which a timestamp is read by its offset if it has one, and otherwise as UTC.
pub fn assuming_utc(unit: TimeUnit) -> DataType {
    DataType::Timestamp(unit, Some(UNKNOWN_OFFSET.into()))
}

/// Whether [`read_as`] can read text as this type.
pub fn is_readable(data_type: &DataType) -> bool {
    read_values(std::iter::empty(), data_type).is_ok()
}

/// Reads a `Utf8`, `LargeUtf8` or `Utf8View` array as `to`, with a null wherever the text is not exactly
/// such a value. Nothing is rounded, and text has a UTC offset if and only if the type has a zone.
/// Sixteen bytes are read as a UUID.
///
/// ```
/// use arrow_array::{Int32Array, StringArray};
/// use arrow_schema::DataType;
///
/// let text = StringArray::from(vec!["007", "7.0", "1.6", "A17", "3000000000"]);
/// let numbers = runjoin_arrays::text::read_as(&text, &DataType::Int32)?;
/// assert_eq!(numbers.as_ref(), &Int32Array::from(vec![Some(7), Some(7), None, None, None]));
/// # Ok::<(), runjoin_runtime::Error>(())
/// ```
pub fn read_as(text: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    crate::check::references(text)?;
    let mut values: Box<dyn Iterator<Item = Option<&str>>> = match text.data_type() {
        DataType::Utf8 => Box::new(text.as_string::<i32>().iter()),
        DataType::LargeUtf8 => Box::new(text.as_string::<i64>().iter()),
        DataType::Utf8View => Box::new(text.as_string_view().iter()),
        other => return Err(Error::Usage(format!("{other} is not text, so it cannot be read as {to}"))),
    };
    read_values(values.by_ref().map(|value| value.map(str::as_bytes)), to)
}

/// Like [`read_as`], for text that is not in an array.
pub fn read_values<'a>(values: impl Iterator<Item = Option<&'a [u8]>>, to: &DataType) -> Result<ArrayRef> {
    use DataType::*;
    use TimeUnit::*;
    Ok(match to {
        Boolean => Arc::new(values.map(|text| boolean(text?)).collect::<BooleanArray>()),
        Int8 => primitives::<Int8Type>(values, to, integer),
        Int16 => primitives::<Int16Type>(values, to, integer),
        Int32 => primitives::<Int32Type>(values, to, integer),
        Int64 => primitives::<Int64Type>(values, to, integer),
        UInt8 => primitives::<UInt8Type>(values, to, integer),
        UInt16 => primitives::<UInt16Type>(values, to, integer),
        UInt32 => primitives::<UInt32Type>(values, to, integer),
        UInt64 => primitives::<UInt64Type>(values, to, integer),
        Float32 => primitives::<Float32Type>(values, to, number::float32),
        Float64 => primitives::<Float64Type>(values, to, number::float64),
        &Decimal32(precision, scale) => {
            decimals::<Decimal32Type>(values, to, precision, scale, |n| n.to_i128()?.try_into().ok())
        }
        &Decimal64(precision, scale) => {
            decimals::<Decimal64Type>(values, to, precision, scale, |n| n.to_i128()?.try_into().ok())
        }
        &Decimal128(precision, scale) => {
            decimals::<Decimal128Type>(values, to, precision, scale, i256::to_i128)
        }
        &Decimal256(precision, scale) => decimals::<Decimal256Type>(values, to, precision, scale, Some),
        Date32 => primitives::<Date32Type>(values, to, |text| Moment::parse(text)?.date()),
        Date64 => primitives::<Date64Type>(values, to, |text| {
            Some(i64::from(Moment::parse(text)?.date()?) * 86_400_000)
        }),
        Time32(Second) => times::<Time32SecondType>(values, to, Second),
        Time32(Millisecond) => times::<Time32MillisecondType>(values, to, Millisecond),
        Time64(Microsecond) => times::<Time64MicrosecondType>(values, to, Microsecond),
        Time64(Nanosecond) => times::<Time64NanosecondType>(values, to, Nanosecond),
        Timestamp(Second, _) => timestamps::<TimestampSecondType>(values, to),
        Timestamp(Millisecond, _) => timestamps::<TimestampMillisecondType>(values, to),
        Timestamp(Microsecond, _) => timestamps::<TimestampMicrosecondType>(values, to),
        Timestamp(Nanosecond, _) => timestamps::<TimestampNanosecondType>(values, to),
        FixedSizeBinary(16) => {
            let uuids = values.map(|text| Some(uuid::Uuid::try_parse_ascii(text?).ok()?.into_bytes()));
            Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids, 16)?)
        }
        Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView => {
            arrow_cast::cast(&values.collect::<BinaryArray>(), to)?
        }
        other => return Err(Error::Usage(format!("text cannot be read as {other}"))),
    })
}

/// Reads `true` or `false`, in any case.
pub fn boolean(text: &[u8]) -> Option<bool> {
    let is_true = text.eq_ignore_ascii_case(b"true");
    (is_true || text.eq_ignore_ascii_case(b"false")).then_some(is_true)
}

#[inline]
fn integer<T: TryFrom<i128>>(text: &[u8]) -> Option<T> {
    Number::parse(text)?.scaled(0)?.to_i128()?.try_into().ok()
}

fn decimals<'a, T: DecimalType>(
    values: impl Iterator<Item = Option<&'a [u8]>>,
    to: &DataType,
    precision: u8,
    scale: i8,
    narrow: impl Fn(i256) -> Option<T::Native>,
) -> ArrayRef {
    primitives::<T>(values, to, |text| {
        let unscaled = narrow(Number::parse(text)?.scaled(scale)?)?;
        T::is_valid_decimal_precision(unscaled, precision).then_some(unscaled)
    })
}

fn times<'a, T: ArrowPrimitiveType<Native: TryFrom<i64>>>(
    values: impl Iterator<Item = Option<&'a [u8]>>,
    to: &DataType,
    unit: TimeUnit,
) -> ArrayRef {
    primitives::<T>(values, to, |text| moment::time_of_day(text, unit)?.try_into().ok())
}

fn timestamps<'a, T: ArrowTimestampType>(
    values: impl Iterator<Item = Option<&'a [u8]>>,
    to: &DataType,
) -> ArrayRef {
    let zoned = matches!(to, DataType::Timestamp(_, Some(_)));
    let takes_either = *to == assuming_utc(T::UNIT);
    primitives::<T>(values, to, |text| {
        Moment::parse(text).filter(|moment| takes_either || moment.is_zoned() == zoned)?.since_epoch(T::UNIT)
    })
}

fn primitives<'a, T: ArrowPrimitiveType>(
    values: impl Iterator<Item = Option<&'a [u8]>>,
    to: &DataType,
    read: impl Fn(&[u8]) -> Option<T::Native>,
) -> ArrayRef {
    let (mut natives, mut unread) = (Vec::with_capacity(values.size_hint().0), Vec::new());
    for text in values {
        let value = text.and_then(&read);
        unread.extend(value.is_none().then_some(natives.len()));
        natives.push(value.unwrap_or_default());
    }
    let mut nulls = NullBufferBuilder::new_with_len(natives.len());
    unread.into_iter().for_each(|row| nulls.set_bit(row, false));
    Arc::new(PrimitiveArray::<T>::new(natives.into(), nulls.finish()).with_data_type(to.clone()))
}

#[cfg(test)]
mod tests;
