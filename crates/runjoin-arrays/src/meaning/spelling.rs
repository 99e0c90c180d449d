//! The text of values whose storage would mislead.

use std::fmt::Write;
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::types::{Int16Type, Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef, cast::AsArray, make_array};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{DataType, Field, FieldRef, Fields, TimeUnit};
use chrono::{DateTime, FixedOffset, NaiveDate, SecondsFormat, TimeDelta, Utc, Weekday};
use runjoin_runtime::{Error, Result};

use super::{Meaning, children, extension, map_children, type_name};
use crate::encoding::cast;
use crate::gather::{self, Allowance, Column, Selection};
use crate::runs::value_type;

/// Opaque types whose storage, as Arrow shows it, is their usual text.
const SHOWN_AS_STORED: [&str; 5] = [
    extension::GEOMETRY,
    extension::BSON,
    extension::UNKNOWN,
    "arrow.fixed_shape_tensor",
    "arrow.variable_shape_tensor",
];

/// How the values of a field are written.
enum Spelling {
    AsStored,
    Uuid,
    Boolean,
    UtcTime,
    OffsetTimestamp,
    Months,
    Period(Frequency),
    /// A pandas interval, between these brackets.
    Range([char; 2]),
}

impl Spelling {
    fn of(field: &Field) -> Option<Self> {
        Some(match Meaning::of(field) {
            Meaning::Plain | Meaning::Json | Meaning::Collated => Self::AsStored,
            Meaning::Uuid => Self::Uuid,
            Meaning::Bool8 => Self::Boolean,
            Meaning::UtcTime => Self::UtcTime,
            Meaning::OffsetTimestamp => Self::OffsetTimestamp,
            Meaning::Months => Self::Months,
            Meaning::Period(frequency) => Self::Period(Frequency::of(&frequency)?),
            Meaning::Opaque { name, .. } if SHOWN_AS_STORED.contains(&&*name) => Self::AsStored,
            Meaning::Opaque { name, parameters } if name == "pandas.interval" && inner(field).len() == 2 => {
                Self::Range(match parameters["closed"].as_str()? {
                    "left" => ['[', ')'],
                    "right" => ['(', ']'],
                    "both" => ['[', ']'],
                    _ => ['(', ')'],
                })
            }
            Meaning::Opaque { .. } | Meaning::Variant => return None,
        })
    }
}

fn inner(field: &Field) -> Vec<FieldRef> {
    children(value_type(field.data_type()))
}

/// Whether the values of `field`, or some inside them, must go through [`spell`] to be shown.
pub fn needs_spelling(field: &Field) -> bool {
    !matches!(Spelling::of(field), Some(Spelling::AsStored))
        || inner(field).iter().any(|child| needs_spelling(child))
}

/// Fails if [`spell`] would, for any values.
pub fn check_spelling(column: &Field) -> Result<()> {
    fn without_text(field: &Field) -> Option<String> {
        let inside = || inner(field).iter().find_map(|child| without_text(child));
        Spelling::of(field).map_or_else(|| Some(type_name(field)), |_| inside())
    }
    without_text(column).map_or(Ok(()), |found| {
        Err(Error::Usage(format!(
            "column {:?} has values of type {found}, which have no text; leave it out with --select, or write a \
             .parquet or .arrow file",
            column.name()
        )))
    })
}

/// The values of `array`, whose field is `field`, with text in place of each whose storage would mislead.
pub fn spell(field: &Field, array: &ArrayRef) -> Result<ArrayRef> {
    if !needs_spelling(field) {
        return Ok(array.clone());
    }
    check_spelling(field)?;
    let array = &gather::expand(array, &mut Allowance::unlimited())?;
    crate::check::references(array)?;
    let out_of_range = || Error::Data(format!("column {:?} has a value that is out of range", field.name()));
    let each = |write: &mut dyn FnMut(usize, &mut StringBuilder) -> Option<()>| {
        let mut texts = StringBuilder::with_capacity(array.len(), 16 * array.len());
        for row in 0..array.len() {
            if array.is_valid(row) {
                write(row, &mut texts).ok_or_else(out_of_range)?;
            }
            // This ends what has been written.
            texts.append_option(array.is_valid(row).then_some(""));
        }
        Ok(Arc::new(texts.finish()) as ArrayRef)
    };
    let options = FormatOptions::new().with_display_error(false);
    match Spelling::of(field) {
        Some(Spelling::Uuid) => each(&mut |row, out| {
            let uuid = uuid::Uuid::from_slice(array.as_fixed_size_binary().value(row)).ok()?;
            out.write_str(uuid.hyphenated().encode_lower(&mut uuid::Uuid::encode_buffer())).ok()
        }),
        Some(Spelling::Boolean) => Ok(cast(&cast(array, &DataType::Boolean)?, &DataType::Utf8)?),
        Some(Spelling::Months) => {
            each(&mut |row, out| write!(out, "P{}M", array.as_primitive::<Int32Type>().value(row)).ok())
        }
        Some(Spelling::Period(frequency)) => {
            each(&mut |row, out| frequency.write(array.as_primitive::<Int64Type>().value(row), out))
        }
        Some(Spelling::UtcTime) => {
            let times = ArrayFormatter::try_new(array, &options)?;
            each(&mut |row, out| write!(out, "{}+00:00", times.value(row)).ok())
        }
        Some(Spelling::Range([open, close])) => {
            let [low, high] =
                [0, 1].map(|end| ArrayFormatter::try_new(array.as_struct().column(end), &options));
            let (low, high) = (low?, high?);
            each(&mut |row, out| write!(out, "{open}{}, {}{close}", low.value(row), high.value(row)).ok())
        }
        Some(Spelling::OffsetTimestamp) => {
            let [instants, offsets] = [0, 1].map(|child| array.as_struct().column(child));
            let DataType::Timestamp(unit, _) = instants.data_type() else { return Err(out_of_range()) };
            let (ticks, minutes) = (cast(instants, &DataType::Int64)?, cast(offsets, &DataType::Int16)?);
            each(&mut |row, out| {
                let zone =
                    FixedOffset::east_opt(60 * i32::from(minutes.as_primitive::<Int16Type>().value(row)))?;
                let local =
                    instant(ticks.as_primitive::<Int64Type>().value(row), *unit)?.with_timezone(&zone);
                out.write_str(&local.to_rfc3339_opts(SecondsFormat::AutoSi, false)).ok()
            })
        }
        Some(Spelling::AsStored) | None => spell_children(field, array),
    }
}

fn spell_children(field: &Field, array: &ArrayRef) -> Result<ArrayRef> {
    // A slice's children still hold the rows outside it.
    let compact = &mut Allowance { compact: true, ..Allowance::unlimited() };
    let data = Column::new(array.clone()).take(&Selection::range(0..array.len()), compact)?.into_data();
    let spelled = (inner(field).iter().zip(data.child_data()))
        .map(|(field, child)| Ok(spell(field, &make_array(child.clone()))?.into_data()))
        .collect::<Result<Vec<_>>>()?;
    let mut types = spelled.iter().map(|child| child.data_type().clone());
    let data_type = map_children(data.data_type(), |child| {
        Field::new(child.name(), types.next().expect("each child was spelled"), child.is_nullable()).into()
    });
    let data_type = data_type.expect("only children can need spelling here");
    Ok(make_array(data.into_builder().data_type(data_type).child_data(spelled).build()?))
}

/// Whether `fields` are those that `arrow.timestamp_with_offset` is stored in.
pub(super) fn is_offset_timestamp(fields: &Fields) -> bool {
    matches!(&fields[..], [instant, offset]
        if matches!(instant.data_type(), DataType::Timestamp(_, Some(_)))
            && value_type(offset.data_type()) == &DataType::Int16)
}

fn instant(ticks: i64, unit: TimeUnit) -> Option<DateTime<Utc>> {
    match unit {
        TimeUnit::Second => DateTime::from_timestamp(ticks, 0),
        TimeUnit::Millisecond => DateTime::from_timestamp_millis(ticks),
        TimeUnit::Microsecond => DateTime::from_timestamp_micros(ticks),
        TimeUnit::Nanosecond => Some(DateTime::from_timestamp_nanos(ticks)),
    }
}

/// What the ordinal of a pandas period counts, from 1970.
#[derive(Clone, Copy)]
enum Frequency {
    Years,
    Quarters,
    Months,
    /// Weeks that end on this day.
    Weeks(Weekday),
    /// So many ticks each, written in this format.
    Ticks(i64, TimeUnit, &'static str),
}

impl Frequency {
    fn of(name: &str) -> Option<Self> {
        // A multiple, as in `2M`, lengthens the period but does not change what is counted.
        let name = name.trim_start_matches(|character: char| character.is_ascii_digit());
        let (unit, anchor) = name.split_once('-').unwrap_or((name, "SUN"));
        // The single capitals are the names before pandas 2.2.
        Some(match unit {
            "Y" | "A" => Self::Years,
            "Q" => Self::Quarters,
            "M" => Self::Months,
            "W" => Self::Weeks(anchor.parse().ok()?),
            "D" => Self::Ticks(86_400, TimeUnit::Second, "%Y-%m-%d"),
            "h" | "H" => Self::Ticks(3600, TimeUnit::Second, "%Y-%m-%d %H:%M"),
            "min" | "T" => Self::Ticks(60, TimeUnit::Second, "%Y-%m-%d %H:%M"),
            "s" | "S" => Self::Ticks(1, TimeUnit::Second, "%Y-%m-%d %H:%M:%S"),
            "ms" | "L" => Self::Ticks(1, TimeUnit::Millisecond, "%Y-%m-%d %H:%M:%S%.3f"),
            "us" | "U" => Self::Ticks(1, TimeUnit::Microsecond, "%Y-%m-%d %H:%M:%S%.6f"),
            "ns" | "N" => Self::Ticks(1, TimeUnit::Nanosecond, "%Y-%m-%d %H:%M:%S%.9f"),
            _ => return None,
        })
    }

    /// Writes a period as pandas does.
    fn write(self, ordinal: i64, out: &mut impl Write) -> Option<()> {
        let year = |a_year: i64| ordinal.div_euclid(a_year).checked_add(1970);
        match self {
            Self::Years => write!(out, "{}", year(1)?),
            Self::Quarters => write!(out, "{}Q{}", year(4)?, ordinal.rem_euclid(4) + 1),
            Self::Months => write!(out, "{}-{:02}", year(12)?, ordinal.rem_euclid(12) + 1),
            Self::Weeks(last) => {
                // Week 1 ends on the first such day from this Sunday on.
                let first_end = NaiveDate::from_ymd_opt(1970, 1, 4 + last.num_days_from_sunday())?;
                let end = first_end.checked_add_signed(TimeDelta::try_weeks(ordinal.checked_sub(1)?)?)?;
                write!(out, "{}/{end}", end.checked_sub_signed(TimeDelta::days(6))?)
            }
            Self::Ticks(ticks, unit, format) => {
                write!(out, "{}", instant(ordinal.checked_mul(ticks)?, unit)?.format(format))
            }
        }
        .ok()
    }
}
