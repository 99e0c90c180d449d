//! Numbers and times as whole multiples of one unit, in as many words as it takes to lose nothing.

use arrow_array::types::Float64Type;
use arrow_array::{Array, cast::AsArray};
use arrow_buffer::{ArrowNativeType, ScalarBuffer, i256};
use arrow_schema::{DataType, TimeUnit};
use num_bigint::BigInt;
use runjoin_runtime::Result;

use super::{KeyPart, PartValues};
use crate::spec::Sides;

/// What a type's values count. Only values of one family compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Number,
    Boolean,
    Date,
    Instant,
    WallClock,
    TimeOfDay,
    Duration,
}

/// A type's values as integers: each counts `step` units of 10^-`scale`, and fits `bits` with its sign.
#[derive(Clone, Copy, Debug)]
pub struct AsIntegers {
    pub family: Family,
    pub scale: i32,
    pub step: u32,
    bits: u32,
    is_float: bool,
}

impl AsIntegers {
    pub fn of(data_type: &DataType) -> Option<Self> {
        use DataType::*;
        let digits = |unit: &TimeUnit| match unit {
            TimeUnit::Second => 0,
            TimeUnit::Millisecond => 3,
            TimeUnit::Microsecond => 6,
            TimeUnit::Nanosecond => 9,
        };
        let (family, scale) = match data_type {
            Boolean => (Family::Boolean, 0),
            Decimal32(_, s) | Decimal64(_, s) | Decimal128(_, s) | Decimal256(_, s) => {
                (Family::Number, (*s).into())
            }
            number if number.is_numeric() => (Family::Number, 0),
            Date32 => (Family::Date, 0),
            Date64 => (Family::Date, 3),
            Timestamp(unit, Some(_)) => (Family::Instant, digits(unit)),
            Timestamp(unit, None) => (Family::WallClock, digits(unit)),
            Time32(unit) | Time64(unit) => (Family::TimeOfDay, digits(unit)),
            Duration(unit) => (Family::Duration, digits(unit)),
            _ => return None,
        };
        let bits =
            8 * data_type.primitive_width().unwrap_or(1) as u32 + u32::from(data_type.is_unsigned_integer());
        let step = if data_type == &Date32 { 86_400 } else { 1 };
        Some(Self { family, scale, step, bits, is_float: data_type.is_floating() })
    }
}

/// How one side's values become words.
#[derive(Clone, Debug)]
pub struct Exact {
    /// Multiplies a value into the common unit.
    factor: BigInt,
    /// Enough for any exact value of either side in the common unit.
    bits: u32,
    /// Both sides are unsigned, so shifting them down by 2^63 makes one word enough.
    unsigned: bool,
    /// One side has floats. Each is rounded down, and one more word orders those that were not whole.
    with_floats: bool,
    /// The common unit.
    pub unit: AsIntegers,
}

impl Exact {
    /// At most one side is a float.
    pub fn pair(types: Sides<AsIntegers>) -> Sides<Self> {
        let Sides { left, right } = types;
        let scale = left.scale.max(right.scale);
        let common_step = if left.step == right.step { left.step } else { 1 };
        let factors = Sides::from_fn(|side| {
            BigInt::from(10).pow((scale - types[side].scale) as u32) * (types[side].step / common_step)
        });
        let needed = Sides::from_fn(|side| match types[side].is_float {
            true => 0,
            false => types[side].bits + (&factors[side] - 1u8).bits() as u32,
        });
        let with_floats = left.is_float || right.is_float;
        let is_unsigned = |of: AsIntegers| of.bits % 2 == 1;
        let unsigned = is_unsigned(left) && is_unsigned(right) && left.bits.max(right.bits) > 64;
        // Floats beyond every exact value need room on both ends.
        let bits = if unsigned { 64 } else { needed.left.max(needed.right) + 2 * u32::from(with_floats) };
        let unit = AsIntegers { scale, step: common_step, ..left };
        Sides::from_fn(|side| Self { factor: factors[side].clone(), bits, unsigned, with_floats, unit })
    }

    /// Whether the words are the stored values themselves, for a type that stores signed integers.
    pub fn is_identity(&self) -> bool {
        self.factor == BigInt::from(1) && self.bits <= 64 && !self.unsigned && !self.with_floats
    }

    pub fn part_count(&self) -> usize {
        self.words() + usize::from(self.with_floats)
    }

    fn words(&self) -> usize {
        // Signed digits cover a little less at the top than two's complement does.
        (self.bits + u32::from(self.bits > 128)).div_ceil(64) as usize
    }

    pub fn parts(&self, array: &dyn Array) -> Result<Vec<KeyPart>> {
        use DataType::*;
        let mut columns = match array.data_type() {
            Null => self.convert(&ScalarBuffer::from(vec![0i32; array.len()])),
            Boolean => self.convert::<i32>(&array.as_boolean().values().iter().map(i32::from).collect()),
            UInt8 => self.convert(&stored::<u8>(array)),
            UInt16 => self.convert(&stored::<u16>(array)),
            UInt32 => self.convert(&stored::<u32>(array)),
            UInt64 => self.convert(&stored::<u64>(array)),
            float if float.is_floating() => {
                self.convert_floats(arrow_cast::cast(array, &Float64)?.as_primitive::<Float64Type>().values())
            }
            signed => match signed.primitive_width() {
                Some(1) => self.convert(&stored::<i8>(array)),
                Some(2) => self.convert(&stored::<i16>(array)),
                Some(4) if self.is_identity() && self.bits == 32 => vec![PartValues::Narrow(stored(array))],
                Some(4) => self.convert(&stored::<i32>(array)),
                Some(8) if self.is_identity() => vec![PartValues::Word(stored(array))],
                Some(8) => self.convert(&stored::<i64>(array)),
                Some(16) => self.convert(&stored::<i128>(array)),
                _ if self.factor == BigInt::from(1) => self.split_wide(&stored::<i256>(array)),
                _ => {
                    let values = stored::<i256>(array);
                    self.split_big(
                        values
                            .iter()
                            .map(|value| BigInt::from_signed_bytes_le(&value.to_le_bytes()) * &self.factor),
                    )
                }
            },
        };
        columns.resize_with(self.part_count(), || PartValues::Word(vec![WHOLE; array.len()].into()));
        Ok(columns.into_iter().map(|values| KeyPart::new(values, array.logical_nulls())).collect())
    }

    fn convert<T: ArrowNativeType + Into<i128>>(&self, values: &ScalarBuffer<T>) -> Vec<PartValues> {
        let wide = values.iter().map(|&value| value.into());
        let factor = i128::try_from(&self.factor).unwrap_or(0);
        match self.bits {
            _ if self.unsigned => vec![PartValues::Word(wide.map(|value| value as i64 ^ i64::MIN).collect())],
            0..=32 => {
                vec![PartValues::Narrow(
                    wide.map(|value| (value as i32).wrapping_mul(factor as i32)).collect(),
                )]
            }
            33..=64 if factor == 1 => vec![PartValues::Word(wide.map(|value| value as i64).collect())],
            33..=128 => self.split(wide.map(|value| value.wrapping_mul(factor))),
            _ => self.split_big(wide.map(|value| value * &self.factor)),
        }
    }

    /// Signed digits in base 2^64, the highest first, so that small values of either sign share their high words.
    fn split(&self, values: impl Iterator<Item = i128> + Clone) -> Vec<PartValues> {
        let low = values.clone().map(|value| value as i64);
        let high = values.map(|value| (value.wrapping_sub((value as i64).into()) >> 64) as i64);
        match self.bits {
            0..=32 => vec![PartValues::Narrow(low.map(|word| word as i32).collect())],
            33..=64 => vec![PartValues::Word(low.collect())],
            _ => vec![PartValues::Word(high.collect()), PartValues::Word(low.collect())],
        }
    }

    /// Like [`Self::split_big`], without an allocation for each value.
    fn split_wide(&self, values: &[i256]) -> Vec<PartValues> {
        let mut words = vec![Vec::with_capacity(values.len()); self.words()];
        for &(mut value) in values {
            for column in words.iter_mut().rev() {
                let low = *column.push_mut(value.as_i128() as i64);
                value = (value >> 64u8).wrapping_add(i256::from(i32::from(low < 0)));
            }
        }
        words.into_iter().map(|words| PartValues::Word(words.into())).collect()
    }

    fn split_big(&self, values: impl Iterator<Item = BigInt> + Clone) -> Vec<PartValues> {
        if self.bits <= 128 {
            return self.split(values.map(|value| i128::try_from(value).unwrap_or(0)));
        }
        let mut words = vec![Vec::new(); self.words()];
        for mut value in values {
            for column in words.iter_mut().rev() {
                let low = value.iter_u64_digits().next().unwrap_or(0) as i64;
                let low = if value < BigInt::ZERO { low.wrapping_neg() } else { low };
                column.push(low);
                value = (value - low) >> 64;
            }
        }
        words.into_iter().map(|words| PartValues::Word(words.into())).collect()
    }

    fn convert_floats(&self, floats: &[f64]) -> Vec<PartValues> {
        let rest = |float: f64, whole: bool| if whole { WHOLE } else { ordered_bits(float) };
        let (mut columns, rests): (_, Vec<i64>) = if self.factor == BigInt::from(1) && self.bits <= 128 {
            let edge = 2f64.powi(self.bits as i32 - 2);
            let floor = |float: f64| float.floor().min(edge).max(-edge);
            let rests =
                floats.iter().map(|&float| rest(float, floor(float) == float && float > -edge)).collect();
            (self.split(floats.iter().map(|&float| floor(float) as i128)), rests)
        } else {
            let edge = BigInt::from(1) << (self.bits - 2);
            let (floors, rests): (Vec<BigInt>, _) = (floats.iter())
                .map(|&float| match scaled_floor(float, &self.factor) {
                    Some((floor, whole)) if floor.magnitude() < edge.magnitude() => {
                        (floor, rest(float, whole))
                    }
                    _ => (if float < 0.0 { -&edge } else { edge.clone() }, rest(float, false)),
                })
                .unzip();
            (self.split_big(floors.into_iter()), rests)
        };
        columns.push(PartValues::Word(rests.into()));
        columns
    }
}

/// The last word of a value that lost nothing to rounding. No float has these [`ordered_bits`].
const WHOLE: i64 = i64::MIN;

/// A word that orders as the float does, with -0.0 equal to 0.0 and every NaN equal and greatest.
pub fn ordered_bits(float: f64) -> i64 {
    let bits = if float.is_nan() { i64::MAX } else { (float + 0.0).to_bits() as i64 };
    bits ^ ((bits >> 63) & i64::MAX)
}

/// `float * factor` rounded down, and whether that is exact. `None` unless it is finite.
fn scaled_floor(float: f64, factor: &BigInt) -> Option<(BigInt, bool)> {
    let bits = float.is_finite().then(|| float.to_bits())?;
    let (field, fraction) = ((bits >> 52) as i32 & 0x7FF, bits as i64 & ((1 << 52) - 1));
    let (mantissa, exponent) =
        if field == 0 { (fraction, -1074) } else { (fraction | 1 << 52, field - 1075) };
    let scaled = factor * if float < 0.0 { -mantissa } else { mantissa };
    if exponent >= 0 {
        return Some((scaled << exponent, true));
    }
    let whole = scaled.trailing_zeros().is_none_or(|zeros| zeros >= u64::from(exponent.unsigned_abs()));
    Some((scaled >> -exponent, whole))
}

/// The values of a fixed-width array as it stores them.
pub fn stored<T: ArrowNativeType>(array: &dyn Array) -> ScalarBuffer<T> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}
