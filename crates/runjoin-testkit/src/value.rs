//! Values apart from any Arrow type or layout.

use std::cmp::Ordering;
use std::fmt;

use num_bigint::{BigInt, Sign};

/// One value. Two are equal when they are identical; compare their [`Value::key`]s to match or sort them.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Value {
    /// Only in keys, where it sorts below all numbers.
    MinusInfinity,
    /// An integer or a decimal; a date, time, timestamp or duration in seconds.
    Exact(Exact),
    /// The bits of a float, widened to 64.
    Float(u64),
    /// A boolean.
    Bool(bool),
    /// Text, binary or an interval.
    Bytes(Vec<u8>),
    /// The items of a list or map, or the fields of a struct.
    List(Vec<Value>),
    /// A union's type id and its value, which is not null.
    Member(i8, Box<Value>),
    /// Sorts last.
    Null,
}

impl Value {
    /// An integer.
    pub fn int(number: impl Into<BigInt>) -> Self {
        Self::Exact(Exact::new(number.into(), 0))
    }

    /// A float.
    pub fn float(number: f64) -> Self {
        Self::Float(number.to_bits())
    }

    /// Text.
    pub fn text(text: &str) -> Self {
        Self::Bytes(text.into())
    }

    /// The form in which keys that match are equal, and keys sort as runjoin promises.
    pub fn key(&self) -> Self {
        self.map_floats(&|number| match number {
            f64::NEG_INFINITY => Self::MinusInfinity,
            _ if number.is_nan() => Self::Float(u64::MAX),
            _ => Exact::of_float(number).map_or(Self::float(number), Self::Exact),
        })
    }

    /// The form that an exact conversion to another type leaves unchanged. It keeps -0.0 and NaNs apart.
    pub fn untyped(&self) -> Self {
        self.map_floats(&|number| match Exact::of_float(number) {
            Some(exact) if number.to_bits() != (-0f64).to_bits() => Self::Exact(exact),
            _ => Self::float(number),
        })
    }

    fn map_floats(&self, map: &dyn Fn(f64) -> Self) -> Self {
        match self {
            Self::Float(bits) => map(f64::from_bits(*bits)),
            Self::List(items) => Self::List(items.iter().map(|item| item.map_floats(map)).collect()),
            other => other.clone(),
        }
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MinusInfinity => f.write_str("-inf"),
            Self::Exact(exact) => write!(f, "{exact}"),
            Self::Float(bits) if f64::from_bits(*bits).is_nan() => write!(f, "NaN({bits:x})"),
            Self::Float(bits) => write!(f, "{:?}f", f64::from_bits(*bits)),
            Self::Bool(flag) => write!(f, "{flag}"),
            Self::Bytes(bytes) => write!(f, "\"{}\"", bytes.escape_ascii()),
            Self::List(items) => write!(f, "{items:?}"),
            Self::Member(id, value) => write!(f, "{id}:{value:?}"),
            Self::Null => f.write_str("null"),
        }
    }
}

/// `digits` / 10^`scale`, with the least scale that is not negative.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Exact {
    digits: BigInt,
    scale: i32,
}

/// 10 to the power of `exponent`.
pub(crate) fn power_of_ten(exponent: i32) -> BigInt {
    BigInt::from(10).pow(exponent.unsigned_abs())
}

impl Exact {
    /// `digits` / 10^`scale`.
    pub fn new(mut digits: BigInt, mut scale: i32) -> Self {
        if scale < 0 {
            return Self { digits: digits * power_of_ten(scale), scale: 0 };
        }
        while scale > 0 && (&digits % 10u32).sign() == Sign::NoSign {
            (digits, scale) = (digits / 10u32, scale - 1);
        }
        Self { digits, scale }
    }

    /// The exact value of a finite float.
    pub fn of_float(number: f64) -> Option<Self> {
        if number == 0.0 || !number.is_finite() {
            return number.is_finite().then(|| Self::new(BigInt::ZERO, 0));
        }
        let (biased, fraction) =
            ((number.to_bits() >> 52 & 0x7ff) as i32, number.to_bits() & ((1 << 52) - 1));
        let mantissa = fraction | u64::from(biased > 0) << 52;
        let exponent = biased.max(1) - 1075 + mantissa.trailing_zeros() as i32;
        let odd = BigInt::from(mantissa >> mantissa.trailing_zeros()) * number.signum() as i32;
        Some(match exponent {
            0.. => Self::new(odd << exponent, 0),
            _ => Self::new(odd * BigInt::from(5).pow(exponent.unsigned_abs()), -exponent),
        })
    }

    /// The nearest float.
    pub fn nearest_float(&self) -> f64 {
        self.to_string().parse().expect("digits and an exponent are a float")
    }

    /// This number times 10^`scale`, rounded towards zero.
    pub fn digits_at(&self, scale: i32) -> BigInt {
        match scale - self.scale {
            0 => self.digits.clone(),
            up @ 1.. => &self.digits * power_of_ten(up),
            down => &self.digits / power_of_ten(down),
        }
    }
}

impl Ord for Exact {
    fn cmp(&self, other: &Self) -> Ordering {
        if self.scale == other.scale {
            return self.digits.cmp(&other.digits);
        }
        let scale = self.scale.max(other.scale);
        self.digits_at(scale).cmp(&other.digits_at(scale))
    }
}

impl PartialOrd for Exact {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Exact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.scale {
            0 => write!(f, "{}", self.digits),
            scale => write!(f, "{}e-{scale}", self.digits),
        }
    }
}

/// How a type stores exact numbers: as a count of steps, each `factor` / 10^`scale`.
pub(crate) struct Grid {
    scale: i32,
    factor: u32,
    /// The least and greatest count.
    pub range: [BigInt; 2],
    /// What a count is multiplied by to be stored.
    stored_factor: u32,
}

impl Grid {
    /// The grid of an integer, decimal or temporal type other than an interval.
    pub fn of(data_type: &arrow_schema::DataType) -> Option<Self> {
        use arrow_schema::DataType::*;
        const DAY: u32 = 86_400;
        let bits = 8 * data_type.primitive_width()?;
        let signed = || [-(BigInt::from(1) << (bits - 1)), (BigInt::from(1) << (bits - 1)) - 1];
        let digits = |unit: &arrow_schema::TimeUnit| 3 * *unit as i32;
        let grid = |scale, range| Self { scale, factor: 1, range, stored_factor: 1 };
        Some(match data_type {
            Int8 | Int16 | Int32 | Int64 => grid(0, signed()),
            UInt8 | UInt16 | UInt32 | UInt64 => grid(0, [BigInt::ZERO, (BigInt::from(1) << bits) - 1]),
            Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s) => {
                let most: BigInt = power_of_ten(i32::from(*p)) - 1;
                grid(i32::from(*s), [-&most, most])
            }
            Timestamp(unit, _) | Duration(unit) => grid(digits(unit), signed()),
            Time32(unit) | Time64(unit) => {
                grid(digits(unit), [BigInt::ZERO, power_of_ten(digits(unit)) * DAY - 1])
            }
            Date32 => Self { factor: DAY, ..grid(0, signed()) },
            Date64 => {
                let days = signed().map(|end: BigInt| end / (DAY * 1000));
                Self { factor: DAY, stored_factor: DAY * 1000, ..grid(0, days) }
            }
            _ => return None,
        })
    }

    /// The value of `count` steps.
    pub fn value(&self, count: BigInt) -> Exact {
        Exact::new(if self.factor == 1 { count } else { count * self.factor }, self.scale)
    }

    /// The count nearest to `value` towards zero, or the end of the range.
    pub fn count(&self, value: &Exact) -> BigInt {
        (value.digits_at(self.scale) / self.factor).clamp(self.range[0].clone(), self.range[1].clone())
    }

    /// The integer that stores `value`.
    pub fn store(&self, value: &Exact) -> BigInt {
        self.count(value) * self.stored_factor
    }

    /// The value that the integer `stored` stands for.
    pub fn load(&self, stored: BigInt) -> Exact {
        // Date64 holds milliseconds, and a stray one must show.
        if self.stored_factor == 1 { self.value(stored) } else { Exact::new(stored, 3) }
    }
}
