//! Numbers in decimal notation.

use std::fmt::LowerExp;
use std::str::FromStr;
use std::sync::LazyLock;

use arrow_buffer::i256;

/// Any number of this many digits fits a `u64`.
const U64_DIGITS: usize = 19;

/// A number as written, such as `-12.50` or `1e-3`.
#[derive(Clone, Copy, Debug)]
pub struct Number<'a> {
    /// The digits before the point.
    pub whole: &'a [u8],
    /// The digits after the point.
    pub fraction: &'a [u8],
    /// The power of ten, if one is written.
    pub exponent: Option<i32>,
    text: &'a [u8],
    /// All the digits as an integer, if there are at most [`U64_DIGITS`].
    mantissa: u64,
}

impl<'a> Number<'a> {
    /// Reads a sign, digits with at most one point, and an exponent, with nothing around them.
    #[inline(always)]
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let mut mantissa = 0;
        let mut rest = &text[usize::from(matches!(text.first()?, b'-' | b'+'))..];
        let whole = take_digits(&mut rest, &mut mantissa);
        let mut fraction = &text[..0];
        if let [b'.', after @ ..] = rest {
            rest = after;
            fraction = take_digits(&mut rest, &mut mantissa);
        }
        let exponent = match rest {
            _ if whole.is_empty() && fraction.is_empty() => return None,
            [] => None,
            [b'e' | b'E', power @ ..] => Some(str::from_utf8(power).ok()?.parse().ok()?),
            _ => return None,
        };
        Some(Self { whole, fraction, exponent, text, mantissa })
    }

    /// The number times ten to the power `scale`, if that is an integer.
    #[inline]
    pub fn scaled(&self, scale: i8) -> Option<i256> {
        let shift = self.power() + i64::from(scale);
        if self.digit_count() <= U64_DIGITS && (0..U64_DIGITS as i64).contains(&shift) {
            let size = i128::from(self.mantissa) * i128::from(10u64.pow(shift as u32));
            return Some(i256::from_i128(self.signed(size)));
        }
        // Up to 10^57, whose product with any `u64` still fits.
        static POWERS: LazyLock<[i256; 58]> =
            LazyLock::new(|| std::array::from_fn(|power| i256::from(10).wrapping_pow(power as u32)));
        match POWERS.get(shift as usize).filter(|_| self.digit_count() <= U64_DIGITS) {
            Some(&power) => Some(power.wrapping_mul(i256::from_i128(self.signed(self.mantissa.into())))),
            None => self.scaled_widely(scale),
        }
    }

    #[inline]
    fn signed(&self, size: i128) -> i128 {
        if self.is_negative() { -size } else { size }
    }

    fn scaled_widely(&self, scale: i8) -> Option<i256> {
        let (mut digits, power) = self.significant();
        let ten = i256::from_i128(10);
        let append =
            |n: i256, digit: &u8| n.checked_mul(ten)?.checked_add(i256::from_i128((digit - b'0').into()));
        let size = digits.try_fold(i256::ZERO, append)?;
        if size == i256::ZERO {
            return Some(size);
        }
        let size = size.checked_mul(ten.checked_pow((power + i64::from(scale)).try_into().ok()?)?)?;
        Some(if self.is_negative() { -size } else { size })
    }

    /// Whether the nearest `f64`, written in its shortest form, is this number again.
    #[inline]
    pub fn survives_as_f64(&self) -> bool {
        self.is_short(f64::DIGITS)
            || self.nearest::<f64>().is_some_and(|float| self.is_shortest_form_of(float))
    }

    #[inline]
    fn is_negative(&self) -> bool {
        self.text[0] == b'-'
    }

    #[inline]
    fn digit_count(&self) -> usize {
        self.whole.len() + self.fraction.len()
    }

    /// The power of ten of the last digit.
    #[inline]
    fn power(&self) -> i64 {
        i64::from(self.exponent.unwrap_or(0)) - self.fraction.len() as i64
    }

    /// The digits without leading and trailing zeros, and the power of ten of the last of them.
    fn significant(&self) -> (impl Iterator<Item = &'a u8> + Clone + use<'a>, i64) {
        let digits = self.whole.iter().chain(self.fraction);
        let trailing = digits.clone().rev().take_while(|&&digit| digit == b'0').count();
        let digits = digits.take(self.digit_count() - trailing).skip_while(|&&digit| digit == b'0');
        (digits, self.power() + trailing as i64)
    }

    /// Whether it has at most `digits` digits, and a power of ten that an `f64` holds exactly.
    #[inline]
    fn is_short(&self, digits: u32) -> bool {
        self.digit_count() <= digits as usize && self.power().abs() <= 22
    }

    fn nearest<F: FromStr>(&self) -> Option<F> {
        str::from_utf8(self.text).ok()?.parse().ok()
    }

    fn has_the_size_of(&self, other: &str) -> bool {
        Number::parse(other.as_bytes()).is_some_and(|other| {
            let ((own, own_power), (other, other_power)) = (self.significant(), other.significant());
            own.clone().eq(other) && (own_power == other_power || own.count() == 0)
        })
    }

    fn is_shortest_form_of(&self, float: impl ryu::Float) -> bool {
        self.has_the_size_of(ryu::Buffer::new().format(float))
    }

    /// The float that this number is a way to write: in its shortest form, or to more digits as C does.
    fn float<F: FromStr + ryu::Float + LowerExp>(&self) -> Option<F> {
        /// No float has more significant digits.
        const LONGEST: usize = 800;
        self.nearest().filter(|&float: &F| {
            self.is_shortest_form_of(float) || {
                let decimals = self.significant().0.count().clamp(1, LONGEST) - 1;
                self.has_the_size_of(&format!("{float:.decimals$e}"))
            }
        })
    }
}

#[inline(always)]
fn take_digits<'a>(text: &mut &'a [u8], value: &mut u64) -> &'a [u8] {
    let mut count = 0;
    while let Some(eight) = text[count..].first_chunk().and_then(|&bytes| eight_digits(bytes)) {
        *value = value.wrapping_mul(100_000_000).wrapping_add(eight);
        count += 8;
    }
    while let Some(digit @ b'0'..=b'9') = text.get(count) {
        *value = value.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
        count += 1;
    }
    let digits;
    (digits, *text) = text.split_at(count);
    digits
}

/// The value of `bytes`, if they are all digits. Neighbours are combined into pairs, fours and the whole.
#[inline(always)]
fn eight_digits(bytes: [u8; 8]) -> Option<u64> {
    const EACH: u64 = 0x0101_0101_0101_0101;
    let digits = u64::from_le_bytes(bytes) ^ (EACH * u64::from(b'0'));
    ((digits | digits.wrapping_add(EACH * 6)) & (EACH * 0xF0) == 0).then(|| {
        let pairs = (digits * 10 + (digits >> 8)) & 0x00FF_00FF_00FF_00FF;
        let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_FFFF_0000_FFFF;
        (fours & 0xFFFF) * 10_000 + (fours >> 32)
    })
}

#[inline]
pub(super) fn float64(text: &[u8]) -> Option<f64> {
    const POWERS: [f64; 23] = [
        1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17,
        1e18, 1e19, 1e20, 1e21, 1e22,
    ];
    let Some(number) = Number::parse(text) else { return not_finite(text) };
    if !number.is_short(f64::DIGITS) {
        return number.float();
    }
    // Both operands are exact, so the one rounding gives the nearest float.
    let (mantissa, power) = (number.mantissa as f64, POWERS[number.power().unsigned_abs() as usize]);
    let size = if number.power() < 0 { mantissa / power } else { mantissa * power };
    Some(if number.is_negative() { -size } else { size })
}

pub(super) fn float32(text: &[u8]) -> Option<f32> {
    Number::parse(text).map_or_else(|| not_finite(text).map(|float| float as f32), |number| number.float())
}

/// Reads `NaN`, `inf` or `infinity`, with a sign and in any case.
pub fn not_finite(text: &[u8]) -> Option<f64> {
    text.last().filter(|last| last.is_ascii_alphabetic() && text.len() <= "-infinity".len())?;
    str::from_utf8(text).ok()?.parse().ok()
}
