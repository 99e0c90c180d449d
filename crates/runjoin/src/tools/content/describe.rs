//! Canonical bytes as people read them.

use arrow_buffer::i256;
use chrono::DateTime;

use super::canonical::{fields, tag};

/// Longer text, and longer lists, are cut.
const MOST_CHARACTERS: usize = 200;

/// A value in one line. Text is quoted, with its control characters escaped.
pub fn describe(value: &[u8]) -> String {
    let text = whole(value);
    match text.char_indices().nth(MOST_CHARACTERS) {
        Some((cut, _)) => format!("{}… ({} bytes)", &text[..cut], value.len() - 1),
        None => text,
    }
}

fn whole(value: &[u8]) -> String {
    let Some((&tag, rest)) = value.split_first() else { return "null".into() };
    let items = || fields(rest).take(MOST_CHARACTERS).map(describe).collect::<Vec<_>>().join(", ");
    let word = |index: usize| i64::from_le_bytes(bytes(&rest[8 * index..]));
    match tag {
        tag::NUMBER => {
            let digits = match &rest[2..] {
                narrow if narrow.len() == 8 => i64::from_le_bytes(bytes(narrow)).to_string(),
                wide => i256::from_le_bytes(bytes(wide)).to_string(),
            };
            decimal(&digits, i16::from_le_bytes(bytes(rest)))
        }
        tag::FLOAT => format!("{:?} (a float)", f64::from_le_bytes(bytes(rest))),
        tag::BOOLEAN => (rest[0] == 1).to_string(),
        tag::BYTES => str::from_utf8(rest)
            .map_or_else(|_| format!("\"{}\"", rest.escape_ascii()), |text| format!("{text:?}")),
        tag::INTERVAL => format!("{} months, {} days and {} ns", word(0), word(1), word(2)),
        tag::LIST => format!("[{}]", items()),
        tag::STRUCT => format!("{{{}}}", items()),
        tag::UNION => format!("{} (member {})", describe(&rest[1..]), rest[0]),
        _ => moment(tag, i128::from_le_bytes(bytes(rest))),
    }
}

fn bytes<const N: usize>(from: &[u8]) -> [u8; N] {
    *from.first_chunk().expect("a tag is followed by its bytes")
}

fn decimal(digits: &str, scale: i16) -> String {
    let Ok(places @ 1..) = usize::try_from(scale) else {
        return digits.to_owned() + &"0".repeat(scale.unsigned_abs().into());
    };
    let (sign, digits) = digits.split_at(usize::from(digits.starts_with('-')));
    let digits = format!("{digits:0>width$}", width = places + 1);
    let (whole, fraction) = digits.split_at(digits.len() - places);
    format!("{sign}{whole}.{fraction}")
}

fn moment(tag: u8, nanoseconds: i128) -> String {
    const SECOND: i128 = 1_000_000_000;
    let seconds = i64::try_from(nanoseconds.div_euclid(SECOND)).ok();
    let time =
        seconds.and_then(|seconds| DateTime::from_timestamp(seconds, nanoseconds.rem_euclid(SECOND) as u32));
    match (tag, time) {
        (tag::DATE, Some(time)) if nanoseconds % (86_400 * SECOND) == 0 => time.date_naive().to_string(),
        (tag::DATE | tag::WALL_CLOCK, Some(time)) => time.naive_utc().to_string(),
        (tag::INSTANT, Some(time)) => time.to_string(),
        (tag::TIME_OF_DAY, Some(time)) => time.time().to_string(),
        _ => format!("{nanoseconds} ns"),
    }
}
