//! Arrays of every Arrow type as CSV fields.

use std::fmt;

use arrow_array::timezone::Tz;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, cast::AsArray};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{DataType, TimeUnit};
use runjoin::Error;
use runjoin_arrays::check;
use runjoin_arrays::gather::{self, Allowance, Column, Gathered, NO_ROW, Refusal, Selection};
use runjoin_arrays::runs::value_type;

use super::cells::FieldTexts;
use super::scalars;
use crate::csv::syntax::{needs_quotes, push_field};

/// The field for each value of `array`. A dictionary's entry or a run's value is formatted once.
pub fn format(array: &ArrayRef, delimiter: u8, allowance: &mut Allowance) -> Gathered<FieldTexts> {
    if value_type(array.data_type()) == array.data_type() {
        return Formatter { array, delimiter, allowance }.plain();
    }
    let (entries, rows) = gather::entries(array)?;
    if entries.len() > rows.len() {
        return format(&Column::new(entries).take(&rows, allowance)?, delimiter, allowance);
    }
    let FieldTexts { bytes, spans } = format(&entries, delimiter, allowance)?;
    let span = |&entry: &u32| if entry == NO_ROW { [0, 0] } else { spans[entry as usize] };
    Ok(FieldTexts { bytes, spans: rows.indices().iter().map(span).collect() })
}

struct Formatter<'a> {
    array: &'a ArrayRef,
    delimiter: u8,
    allowance: &'a mut Allowance,
}

impl Formatter<'_> {
    fn plain(self) -> Gathered<FieldTexts> {
        use DataType::*;
        let array = self.array;
        check::references(array)?;
        match *array.data_type() {
            Utf8 => self.utf8(),
            LargeUtf8 => {
                let array = array.as_string::<i64>();
                self.text(0, |row| array.value(row))
            }
            Utf8View => {
                let array = array.as_string_view();
                self.text(0, |row| array.value(row))
            }
            Int8 => self.primitive::<Int8Type>(scalars::integer),
            Int16 => self.primitive::<Int16Type>(scalars::integer),
            Int32 => self.primitive::<Int32Type>(scalars::integer),
            Int64 => self.primitive::<Int64Type>(scalars::integer),
            UInt8 => self.primitive::<UInt8Type>(scalars::integer),
            UInt16 => self.primitive::<UInt16Type>(scalars::integer),
            UInt32 => self.primitive::<UInt32Type>(scalars::integer),
            UInt64 => self.primitive::<UInt64Type>(scalars::integer),
            Float16 => self.primitive::<Float16Type>(|out, value| scalars::float(out, value.to_f32())),
            Float32 => self.primitive::<Float32Type>(scalars::float),
            Float64 => self.primitive::<Float64Type>(scalars::float),
            Decimal32(_, scale) => self.decimal::<Decimal32Type>(scale),
            Decimal64(_, scale) => self.decimal::<Decimal64Type>(scale),
            Decimal128(_, scale) => self.decimal::<Decimal128Type>(scale),
            Decimal256(_, scale) => self
                .primitive::<Decimal256Type>(|out, value| scalars::decimal(out, &value.to_string(), scale)),
            Date32 => self.ticks(scalars::date),
            Date64 => self.ticks(scalars::date64),
            Time32(unit) | Time64(unit) => self.ticks(|out, ticks| scalars::time(out, ticks, unit)),
            Duration(unit) => self.ticks(|out, ticks| scalars::duration(out, ticks, unit)),
            Timestamp(unit, ref zone) => self.timestamps(unit, zone.as_deref()),
            _ => self.displayed(),
        }
    }

    /// Has `write` append each value that is not null.
    #[inline]
    fn each(
        self,
        expected_bytes: usize,
        mut write: impl FnMut(usize, &mut Vec<u8>) -> Gathered<()>,
    ) -> Gathered<FieldTexts> {
        let nulls = self.array.logical_nulls();
        FieldTexts::build(self.array.len(), expected_bytes, self.allowance, |row, out| {
            if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) { Ok(()) } else { write(row, out) }
        })
    }

    /// Where no value needs quotes, the array's own bytes are the fields.
    fn utf8(self) -> Gathered<FieldTexts> {
        let array = self.array.as_string::<i32>();
        let offsets = array.value_offsets();
        let text = &array.values()[offsets[0] as usize..offsets[array.len()] as usize];
        let spans: Vec<_> =
            offsets.windows(2).map(|ends| [ends[0] as u32, (ends[1] - ends[0]) as u32]).collect();
        let only_nulls_are_empty = match array.nulls() {
            None => spans.iter().fold(true, |all, [_, len]| all & (*len > 0)),
            Some(nulls) => spans.iter().zip(nulls).all(|([_, len], is_valid)| (*len > 0) == is_valid),
        };
        if only_nulls_are_empty && !needs_quotes(text, self.delimiter) {
            return Ok(FieldTexts { bytes: array.values().clone(), spans });
        }
        self.text(text.len() + 2 * array.len(), |row| array.value(row))
    }

    fn text<'t>(self, expected_bytes: usize, value: impl Fn(usize) -> &'t str) -> Gathered<FieldTexts> {
        let (delimiter, limit) = (self.delimiter, self.allowance.bytes);
        self.each(expected_bytes, |row, out| match value(row) {
            long if long.len() > limit => Err(Refusal::TooLarge),
            value => {
                push_field(out, value.as_bytes(), delimiter);
                Ok(())
            }
        })
    }

    fn natives<N: Copy>(self, values: &[N], write: impl Fn(&mut Vec<u8>, N)) -> Gathered<FieldTexts> {
        let delimiter = self.delimiter;
        let may_hold_delimiter = delimiter.is_ascii_alphanumeric() || b"+-.:".contains(&delimiter);
        self.each(12 * values.len(), |row, out| {
            let start = out.len();
            write(out, values[row]);
            if may_hold_delimiter {
                let value = out.split_off(start);
                push_field(out, &value, delimiter);
            }
            Ok(())
        })
    }

    fn primitive<T: ArrowPrimitiveType>(
        self,
        write: impl Fn(&mut Vec<u8>, T::Native),
    ) -> Gathered<FieldTexts> {
        let array = self.array;
        self.natives(array.as_primitive::<T>().values(), write)
    }

    fn decimal<T: DecimalType<Native: itoa::Integer>>(self, scale: i8) -> Gathered<FieldTexts> {
        self.primitive::<T>(|out, value| scalars::decimal(out, itoa::Buffer::new().format(value), scale))
    }

    /// For the temporal types, all of which store a 32-bit or 64-bit count.
    fn ticks(self, write: impl Fn(&mut Vec<u8>, i64)) -> Gathered<FieldTexts> {
        let data = self.array.to_data();
        match data.data_type().primitive_width() {
            Some(4) => {
                self.natives(&data.buffer::<i32>(0)[..data.len()], |out, ticks| write(out, ticks.into()))
            }
            _ => self.natives(&data.buffer::<i64>(0)[..data.len()], write),
        }
    }

    fn timestamps(self, unit: TimeUnit, zone: Option<&str>) -> Gathered<FieldTexts> {
        // An instant is the same in any zone, so one with an unknown name is written in UTC.
        let zone = zone
            .filter(|name| !name.is_empty())
            .and_then(|name| name.parse::<Tz>().or("+00:00".parse()).ok());
        self.ticks(|out, ticks| scalars::timestamp(out, ticks, unit, zone.as_ref()))
    }

    /// Booleans, bytes in hexadecimal, intervals and nested values, as Arrow shows them.
    fn displayed(self) -> Gathered<FieldTexts> {
        // A slice of a list keeps all the items, so check a copy of only these rows.
        let (rows, delimiter) = (Selection::range(0..self.array.len()), self.delimiter);
        let array = &Column::new(self.array.clone())
            .take(&rows, &mut Allowance { compact: true, ..*self.allowance })?;
        check::everything(array)?;
        let options =
            FormatOptions::new().with_display_error(false).with_null("null").with_quoted_strings(true);
        let formatter = ArrayFormatter::try_new(array, &options).map_err(Error::from)?;
        let mut value = Bounded { text: String::new(), limit: self.allowance.bytes, overflowed: false };
        self.each(0, |row, out| {
            value.text.clear();
            match formatter.value(row).write(&mut value) {
                Ok(()) => push_field(out, value.text.as_bytes(), delimiter),
                Err(_) if value.overflowed => return Err(Refusal::TooLarge),
                Err(cause) => {
                    Err(Error::Data(format!("cannot write a {} value as CSV: {cause}", array.data_type())))?
                }
            }
            Ok(())
        })
    }
}

/// Text that refuses to grow past a limit.
struct Bounded {
    text: String,
    limit: usize,
    overflowed: bool,
}

impl fmt::Write for Bounded {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        self.overflowed = self.text.len() + more.len() > self.limit;
        if self.overflowed { Err(fmt::Error) } else { self.text.write_str(more) }
    }
}
