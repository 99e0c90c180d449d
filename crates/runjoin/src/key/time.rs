//! The time column of an as-of join: a key whose values also have distances.

use arrow_array::types::Decimal256Type;
use arrow_array::{StringArray, cast::AsArray};
use arrow_schema::{DataType, Field, TimeUnit};
use num_bigint::BigInt;
use runjoin_arrays::meaning::{self, Meaning};
use runjoin_arrays::runs::value_type;
use runjoin_arrays::text;
use runjoin_runtime::{Error, Result};

use super::KeyPair;
use super::exact::{AsIntegers, Family};
use super::form::KeyForm;
use crate::spec::{JoinOptions, KeyType, Side, Sides, Tolerance};

/// The decimal places to which a tolerance is read.
const PLACES: i8 = 38;

/// What the words of a time mean.
#[derive(Clone, Copy, Debug)]
pub struct TimeScale {
    /// One or two.
    pub words: usize,
    /// Whether the word is a float's ordered bits, and not a count of units.
    pub is_float: bool,
    /// The side whose integers are taken as floats, which holds only for those below 2^53.
    pub rounded: Option<Side>,
    /// In units, or as the bits of a float.
    pub tolerance: Option<u128>,
}

/// One side's time column.
#[derive(Clone)]
pub struct TimeColumn<'a> {
    /// In a text source, with the type that its file's values fit.
    pub field: &'a Field,
    pub is_text: bool,
    /// Where that type is text, what the values are.
    pub texts: Option<Texts>,
}

/// What the values of a text source's untyped column are.
#[derive(Clone)]
pub enum Texts {
    Nulls,
    TimesOfDay,
    /// The first that has no digit, or else the very first.
    Other(String),
}

impl TimeColumn<'_> {
    fn given(&self) -> &DataType {
        value_type(self.field.data_type())
    }

    /// Whether its values are floats, and not text that `key_type` has read as decimals instead.
    fn has_floats(&self, key_type: KeyType) -> bool {
        self.given().is_floating() && !(self.is_text && key_type == KeyType::Decimal)
    }

    /// Text is read finely enough to lose nothing, whatever the other side's unit: a time that went unread would
    /// give way to a stale one.
    fn compared(&self, other: &Self, key_type: KeyType, tolerance: Option<&Tolerance>) -> DataType {
        use DataType::*;
        let instant = text::assuming_utc(match other.given() {
            Timestamp(TimeUnit::Nanosecond, _) => TimeUnit::Nanosecond,
            _ => TimeUnit::Microsecond,
        });
        let meets_floats = other.has_floats(key_type);
        let is_exact = other.given().is_decimal() || (key_type == KeyType::Decimal && !meets_floats);
        match (self.given(), key_type, &self.texts) {
            (Timestamp(..), KeyType::Date, _) => Date32,
            (own, ..) if own.is_integer() && meets_floats => Float64,
            (own, ..) if self.is_text && own.is_floating() && is_exact => Decimal128(38, 18),
            (own, ..) if self.is_text && own.is_decimal() && meets_floats => Float64,
            (own, ..) if !own.is_string() => own.clone(),
            (_, KeyType::Date, _) => Date32,
            (_, KeyType::Timestamp, _) => instant,
            (_, KeyType::Int | KeyType::Decimal, _) if meets_floats => Float64,
            (_, KeyType::Int, _) => Decimal128(38, 0),
            (_, KeyType::Decimal, _) => Decimal128(38, 18),
            (.., Some(Texts::TimesOfDay)) => Time64(TimeUnit::Nanosecond),
            (.., Some(Texts::Nulls)) => match (&other.texts, tolerance) {
                (Some(Texts::Nulls), Some(Tolerance::Number(_))) => Int64,
                (Some(Texts::Nulls), _) => instant,
                _ => other.compared(self, key_type, tolerance),
            },
            (own, ..) => own.clone(),
        }
    }
}

impl KeyPair {
    /// How two time columns compare.
    pub fn of_times(
        columns: Sides<TimeColumn>,
        options: &JoinOptions,
        tolerance: Option<&Tolerance>,
    ) -> Result<(Self, TimeScale)> {
        let name = |side: Side| {
            format!(
                "{side} time {:?} ({})",
                columns[side].field.name(),
                meaning::type_name(columns[side].field)
            )
        };
        let compared = Sides::from_fn(|side| {
            columns[side].compared(&columns[side.other()], options.key_type, tolerance)
        });
        let is_unread = |side: &&Side| {
            compared[**side].is_string() && !matches!(columns[**side].texts, Some(Texts::Nulls))
        };
        if let Some(&side) = Side::ALL.iter().find(is_unread) {
            let example = if let Some(Texts::Other(text)) = &columns[side].texts {
                format!(", such as {text:?}")
            } else {
                String::new()
            };
            return Err(Error::Usage(format!(
                "the {} is text{example}, but it must be times, dates or numbers; use --null for a word that means no value, or --key-type timestamp, date, int or decimal to read it as such",
                name(side)
            )));
        }
        let refusal = |remedy| {
            Error::Usage(format!(
                "cannot measure from the {} to the {}; {remedy}",
                name(Side::Left),
                name(Side::Right)
            ))
        };
        // Only these are known to ascend as their storage does.
        let has_distances = |&side: &Side| {
            matches!(
                Meaning::of(columns[side].field),
                Meaning::Plain | Meaning::UtcTime | Meaning::Period(_) | Meaning::Months
            )
        };
        let is_time_of_day =
            |&side: &Side| matches!(compared[side], DataType::Time32(_) | DataType::Time64(_));
        let takes_as_utc = Side::ALL.iter().all(is_time_of_day)
            && (options.key_type == KeyType::Timestamp || columns.left.is_text || columns.right.is_text);
        let agree = takes_as_utc || meaning::compare_as_stored(columns.left.field, columns.right.field);
        if !(agree && Side::ALL.iter().all(has_distances)) {
            return Err(refusal("convert them to one type of times or numbers"));
        }
        // Numbers that a text source has in another type are read again from their text.
        let is_text = Sides::from_fn(|side| {
            let own = columns[side].given();
            columns[side].is_text
                && (own.is_string() || (own != &compared[side] && (own.is_floating() || own.is_decimal())))
        });
        let given =
            Sides::from_fn(|side| if is_text[side] { &DataType::Utf8 } else { columns[side].given() });
        let rounded =
            Side::ALL.iter().copied().find(|&side| given[side].is_integer() && compared[side].is_floating());
        let mixes_floats = compared.left.is_floating() != compared.right.is_floating()
            && !(compared.left.is_null() || compared.right.is_null());
        let terms = JoinOptions {
            key_type: options.key_type,
            trim: options.trim,
            normalize: options.normalize,
            ..JoinOptions::default()
        };
        let pair = Self::comparing(given, compared, is_text, &terms).ok_or_else(|| {
            refusal("convert one of them. --key-type timestamp takes a date as its midnight, and unzoned times as UTC")
        })?;
        let (words, unit) = match &pair.0.left.form {
            KeyForm::Float => (1, None),
            KeyForm::Exact(exact)
                if exact.part_count() <= 2 && exact.unit.family != Family::Boolean && !mixes_floats =>
            {
                (exact.part_count(), Some(exact.unit))
            }
            _ => {
                return Err(refusal(
                    "convert them to one type of times, or of numbers with 38 digits at most",
                ));
            }
        };
        let has_no_values = Side::ALL.iter().any(|&side| columns[side].given().is_null());
        let tolerance =
            tolerance.filter(|_| !has_no_values).map(|tolerance| in_units(tolerance, unit)).transpose()?;
        Ok((pair, TimeScale { words, is_float: unit.is_none(), rounded, tolerance }))
    }
}

/// How many whole `unit`s fit in `tolerance`; for floats, which have none, its bits.
fn in_units(tolerance: &Tolerance, unit: Option<AsIntegers>) -> Result<u128> {
    let is_number = unit.is_none_or(|unit| unit.family == Family::Number);
    let (digits, places) = match tolerance {
        Tolerance::Time(_) if is_number => {
            return Err(Error::Usage(
                "the times are plain numbers, so the tolerance must be a number with no unit".into(),
            ));
        }
        Tolerance::Time(length) => (BigInt::from(length.as_nanos()), 9),
        Tolerance::Number(number) => {
            let unreadable =
                || Error::Usage(format!("{number:?} is not a tolerance, or has more than {PLACES} digits"));
            let float = number.parse::<f64>().ok().filter(|float| *float >= 0.0).ok_or_else(unreadable)?;
            if unit.is_none() || float == 0.0 {
                return Ok(float.abs().to_bits().into());
            }
            if !is_number {
                return Err(Error::Usage(format!(
                    "a tolerance between times needs a unit, such as {number}s or {number}d"
                )));
            }
            let read =
                text::read_as(&StringArray::from(vec![number.as_str()]), &DataType::Decimal256(76, PLACES))?;
            let digits =
                read.as_primitive::<Decimal256Type>().iter().flatten().next().ok_or_else(unreadable)?;
            (BigInt::from_signed_bytes_le(&digits.to_le_bytes()), i32::from(PLACES))
        }
    };
    let (scale, step) = unit.map_or((0, 1), |unit| (unit.scale, unit.step));
    let power = |exponent: i32| BigInt::from(10).pow(exponent.max(0) as u32);
    Ok(u128::try_from(digits * power(scale - places) / (power(places - scale) * step)).unwrap_or(u128::MAX))
}
