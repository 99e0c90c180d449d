//! The time column of an as-of join: a key whose values also have distances.

use arrow_array::StringArray;
use arrow_array::cast::AsArray;
use arrow_array::types::Decimal256Type;
use arrow_schema::{DataType, Field};
use num_bigint::BigInt;

use super::KeyPair;
use super::exact::{Counted, Family};
use super::form::Form;
use crate::error::{Error, Result};
use crate::runs::value_type;
use crate::spec::{JoinOptions, KeyType, Side, Sides, Tolerance};
use crate::text;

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

impl KeyPair {
    /// How two time columns compare. Those of text sources have the types that their files' values fit.
    pub fn of_times(
        fields: Sides<&Field>,
        is_text: Sides<bool>,
        options: &JoinOptions,
        tolerance: Option<&Tolerance>,
    ) -> Result<(Self, TimeScale)> {
        let given = Sides::from_fn(|side| value_type(fields[side].data_type()));
        let reads_numbers = given.left.is_string() || given.right.is_string();
        let key_type = match options.key_type {
            KeyType::Int | KeyType::Decimal if !reads_numbers => KeyType::Auto,
            KeyType::Text => KeyType::Auto,
            other => other,
        };
        let options = JoinOptions { key_type, trim: options.trim, ..JoinOptions::default() };
        let beside_float =
            |side: &Side, is: fn(&DataType) -> bool| is(given[*side]) && given[side.other()].is_floating();
        let rounded = Side::ALL.iter().copied().find(|side| beside_float(side, DataType::is_integer));
        let has_decimal = Side::ALL.iter().any(|side| beside_float(side, DataType::is_decimal));
        let is_untyped = Sides::from_fn(|side| {
            is_text[side] && (given[side].is_string() || (has_decimal && !is_text[side.other()]))
        });

        let float = Field::new("", DataType::Float64, true);
        let mut pair = Self::new(
            Sides::from_fn(|side| if rounded == Some(side) { &float } else { fields[side] }),
            is_untyped,
            &options,
        )?;
        rounded.inspect(|&side| pair.0[side].converted = Some(DataType::Float64));
        let name =
            |side: Side| format!("{side} time {:?} ({})", fields[side].name(), fields[side].data_type());
        let refusal = |remedy| {
            Error::Usage(format!(
                "cannot measure from the {} to the {}; {remedy}",
                name(Side::Left),
                name(Side::Right)
            ))
        };
        let (words, unit) = match &pair.0.left.form {
            Form::Float => (1, None),
            Form::Exact(exact)
                if exact.part_count() <= 2
                    && exact.unit.family != Family::Boolean
                    && !(has_decimal && is_untyped == Sides::default()) =>
            {
                (exact.part_count(), Some(exact.unit))
            }
            Form::Exact(_) => {
                return Err(refusal(
                    "convert them to one type of times, or of numbers with 38 digits at most",
                ));
            }
            _ => {
                return Err(refusal(
                    "they must be times, dates or numbers. Use --key-type timestamp, date or int to read text as such, and --null for a word that means no value",
                ));
            }
        };
        let tolerance = tolerance.map(|tolerance| in_units(tolerance, unit)).transpose()?;
        Ok((pair, TimeScale { words, is_float: unit.is_none(), rounded, tolerance }))
    }
}

/// How many whole `unit`s fit in `tolerance`; for floats, which have none, its bits.
fn in_units(tolerance: &Tolerance, unit: Option<Counted>) -> Result<u128> {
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
