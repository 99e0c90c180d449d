//! Dates and times as ISO 8601 writes them.

use arrow_schema::TimeUnit;
use chrono::NaiveDate;

const SECOND: i64 = 1_000_000_000;

/// A date, perhaps with a time of day, perhaps with a UTC offset: `2024-03-01 17:30:00.25+01:00`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    days: i32,
    nanoseconds: Option<i64>,
    offset_seconds: Option<i64>,
}

impl Moment {
    /// Reads `YYYY-MM-DD`, then optionally `T` or a space and `HH:MM[:SS[.fraction]]`, then optionally
    /// `Z`, `UTC` or an offset.
    #[inline]
    pub fn parse(text: &[u8]) -> Option<Self> {
        let &[y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1, ref rest @ ..] = text else { return None };
        let year = pair(y0, y1)? * 100 + pair(y2, y3)?;
        let days = NaiveDate::from_ymd_opt(year as i32, pair(m0, m1)?, pair(d0, d1)?)?.to_epoch_days();
        let (nanoseconds, zone) = match rest {
            [] => return Some(Self { days, nanoseconds: None, offset_seconds: None }),
            [b'T' | b't' | b' ', time @ ..] => clock(time)?,
            _ => return None,
        };
        let offset_seconds = if zone.is_empty() { None } else { Some(offset(zone)?) };
        Some(Self { days, nanoseconds: Some(nanoseconds), offset_seconds })
    }

    /// Whether a time of day is written.
    pub fn has_time(&self) -> bool {
        self.nanoseconds.is_some()
    }

    /// Whether a UTC offset is written.
    pub fn is_zoned(&self) -> bool {
        self.offset_seconds.is_some()
    }

    /// The days since 1970, if this is a date or its unzoned midnight.
    #[inline]
    pub fn date(&self) -> Option<i32> {
        (self.nanoseconds.unwrap_or(0) == 0 && !self.is_zoned()).then_some(self.days)
    }

    /// The time since 1970, if it is a whole number of `unit` that fits.
    #[inline]
    pub fn since_epoch(&self, unit: TimeUnit) -> Option<i64> {
        let seconds = i64::from(self.days) * 86_400 - self.offset_seconds.unwrap_or(0);
        let within_day = whole_units(self.nanoseconds.unwrap_or(0), unit)?;
        (i128::from(seconds) * i128::from(whole_units(SECOND, unit)?) + i128::from(within_day))
            .try_into()
            .ok()
    }
}

/// The time since midnight, if it is a whole number of `unit`.
pub(super) fn time_of_day(text: &[u8], unit: TimeUnit) -> Option<i64> {
    let (nanoseconds, []) = clock(text)? else { return None };
    whole_units(nanoseconds, unit)
}

#[inline]
fn whole_units(nanoseconds: i64, unit: TimeUnit) -> Option<i64> {
    let in_units_of = |size: i64| (nanoseconds % size == 0).then_some(nanoseconds / size);
    match unit {
        TimeUnit::Second => in_units_of(SECOND),
        TimeUnit::Millisecond => in_units_of(1_000_000),
        TimeUnit::Microsecond => in_units_of(1_000),
        TimeUnit::Nanosecond => Some(nanoseconds),
    }
}

#[inline]
fn pair(tens: u8, ones: u8) -> Option<u32> {
    (tens.is_ascii_digit() && ones.is_ascii_digit()).then(|| u32::from((tens - b'0') * 10 + (ones - b'0')))
}

fn below(limit: u32, tens: u8, ones: u8) -> Option<i64> {
    pair(tens, ones).filter(|&value| value < limit).map(i64::from)
}

/// The nanoseconds since midnight, and the text that follows.
fn clock(text: &[u8]) -> Option<(i64, &[u8])> {
    let &[h0, h1, b':', m0, m1, ref rest @ ..] = text else { return None };
    let minutes = below(24, h0, h1)? * 60 + below(60, m0, m1)?;
    let &[b':', s0, s1, ref rest @ ..] = rest else { return Some((minutes * 60 * SECOND, rest)) };
    let nanoseconds = (minutes * 60 + below(60, s0, s1)?) * SECOND;
    let [b'.' | b',', rest @ ..] = rest else { return Some((nanoseconds, rest)) };
    let (digits, rest) = rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let (kept, finer) = digits.split_at(digits.len().min(9));
    let fraction = kept.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'));
    (!kept.is_empty() && finer.iter().all(|&digit| digit == b'0'))
        .then(|| (nanoseconds + fraction * 10i64.pow(9 - kept.len() as u32), rest))
}

fn offset(text: &[u8]) -> Option<i64> {
    let (sign, size) = match text.strip_prefix(b" ").unwrap_or(text) {
        b"Z" | b"z" | b"UTC" => return Some(0),
        [b'+', size @ ..] => (60, size),
        [b'-', size @ ..] => (-60, size),
        _ => return None,
    };
    match *size {
        [h0, h1] => Some(sign * below(24, h0, h1)? * 60),
        [h0, h1, m0, m1] | [h0, h1, b':', m0, m1] => {
            Some(sign * (below(24, h0, h1)? * 60 + below(60, m0, m1)?))
        }
        _ => None,
    }
}
