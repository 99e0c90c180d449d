//! Numbers and times as text. Every value that Arrow can store has one, however far out of the usual range.

use arrow_array::timezone::Tz;
use arrow_schema::TimeUnit;
use chrono::{DateTime, Datelike, NaiveDate, Offset, TimeZone};

/// The calendar repeats itself after 400 years of this many days.
const CYCLE_DAYS: i64 = 146_097;
const DAY_SECONDS: i64 = 86_400;

#[inline]
pub fn integer(out: &mut Vec<u8>, value: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// The shortest text that reads back as `value`.
#[inline]
pub fn float(out: &mut Vec<u8>, value: impl ryu::Float) {
    out.extend_from_slice(ryu::Buffer::new().format(value).as_bytes());
}

/// Writes the integer `unscaled`, given as text, over ten to the power `scale`.
#[inline]
pub fn decimal(out: &mut Vec<u8>, unscaled: &str, scale: i8) {
    let (sign, digits) = unscaled.as_bytes().split_at(usize::from(unscaled.starts_with('-')));
    let places = usize::from(scale.unsigned_abs());
    out.extend_from_slice(sign);
    if scale <= 0 {
        out.extend_from_slice(digits);
        return out.resize(out.len() + if digits == b"0" { 0 } else { places }, b'0');
    }
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(places));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    out.push(b'.');
    out.resize(out.len() + places - fraction.len(), b'0');
    out.extend_from_slice(fraction);
}

#[inline]
fn pair(value: u32) -> [u8; 2] {
    [b'0' + (value / 10) as u8, b'0' + (value % 10) as u8]
}

#[inline]
pub fn date(out: &mut Vec<u8>, days: i64) {
    let date =
        NaiveDate::from_epoch_days(days.rem_euclid(CYCLE_DAYS) as i32).expect("within 400 years of 1970");
    match i64::from(date.year()) + 400 * days.div_euclid(CYCLE_DAYS) {
        year @ 0..=9999 => {
            out.extend_from_slice([pair(year as u32 / 100), pair(year as u32 % 100)].as_flattened())
        }
        year => out.extend_from_slice(format!("{year:+05}").as_bytes()),
    }
    let ([m0, m1], [d0, d1]) = (pair(date.month()), pair(date.day()));
    out.extend_from_slice(&[b'-', m0, m1, b'-', d0, d1]);
}

#[inline]
fn per_second(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    }
}

/// Writes 0, 3, 6 or 9 decimals of a second, as few as are exact.
fn fraction(out: &mut Vec<u8>, mut ticks: u64, unit: TimeUnit) {
    if ticks == 0 {
        return;
    }
    let mut one = per_second(unit) as u64;
    while ticks.is_multiple_of(1000) {
        (ticks, one) = (ticks / 1000, one / 1000);
    }
    // The leading 1 keeps the zeros after the point, which then takes its place.
    let point = out.len();
    integer(out, one + ticks);
    out[point] = b'.';
}

fn clock(out: &mut Vec<u8>, seconds: u64) {
    match seconds / 3600 {
        hours @ ..100 => out.extend_from_slice(&pair(hours as u32)),
        hours => integer(out, hours),
    }
    let ([m0, m1], [s0, s1]) = (pair((seconds / 60 % 60) as u32), pair((seconds % 60) as u32));
    out.extend_from_slice(&[b':', m0, m1, b':', s0, s1]);
}

/// Writes the sign of `ticks`, and gives its size in seconds and remaining ticks.
fn unsigned(out: &mut Vec<u8>, ticks: i64, unit: TimeUnit) -> (u64, u64) {
    out.extend((ticks < 0).then_some(b'-'));
    (ticks.unsigned_abs() / per_second(unit) as u64, ticks.unsigned_abs() % per_second(unit) as u64)
}

pub fn time(out: &mut Vec<u8>, ticks: i64, unit: TimeUnit) {
    let (seconds, rest) = unsigned(out, ticks, unit);
    clock(out, seconds);
    fraction(out, rest, unit);
}

pub fn duration(out: &mut Vec<u8>, ticks: i64, unit: TimeUnit) {
    let (seconds, rest) = unsigned(out, ticks, unit);
    out.extend_from_slice(b"PT");
    integer(out, seconds);
    fraction(out, rest, unit);
    out.push(b'S');
}

/// Writes local time and its offset if there is a `zone`; UTC where the offset is not in whole minutes.
pub fn timestamp(out: &mut Vec<u8>, ticks: i64, unit: TimeUnit, zone: Option<&Tz>) {
    let seconds = ticks.div_euclid(per_second(unit));
    let offset = zone.and_then(|zone| {
        let offset = zone.offset_from_utc_datetime(&DateTime::from_timestamp(seconds, 0)?.naive_utc());
        Some(offset.fix().local_minus_utc()).filter(|offset| offset % 60 == 0)
    });
    let local = seconds + i64::from(offset.unwrap_or(0));
    date(out, local.div_euclid(DAY_SECONDS));
    out.push(b'T');
    clock(out, local.rem_euclid(DAY_SECONDS) as u64);
    fraction(out, ticks.rem_euclid(per_second(unit)) as u64, unit);
    match offset.unwrap_or(0) {
        0 => out.extend(zone.map(|_| b'Z')),
        offset => {
            let minutes = offset.unsigned_abs() / 60;
            let ([h0, h1], [m0, m1]) = (pair(minutes / 60), pair(minutes % 60));
            out.extend_from_slice(&[if offset < 0 { b'-' } else { b'+' }, h0, h1, b':', m0, m1]);
        }
    }
}

/// A date, with the time of day that Arrow forbids but some writers store.
pub fn date64(out: &mut Vec<u8>, milliseconds: i64) {
    match milliseconds % (DAY_SECONDS * 1000) {
        0 => date(out, milliseconds / (DAY_SECONDS * 1000)),
        _ => timestamp(out, milliseconds, TimeUnit::Millisecond, None),
    }
}
