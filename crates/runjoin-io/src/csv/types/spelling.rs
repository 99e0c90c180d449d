//! The conventions for numbers and dates, each rewritten into the standard one.

use arrow_schema::DataType;
use runjoin_arrays::text::{Moment, Number};

/// One way to write a column's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spelling {
    /// `1234.5` or `1,234.5`.
    DecimalPoint,
    /// `1234,5` or `1.234,5`.
    DecimalComma,
    /// `2024-03-31`, `2024/3/31`, `31 Mar 2024` or `March 31, 2024`: dates with only one reading.
    PlainDate,
    /// `31/03/2024`, `31.3.2024` or `31-03-2024`.
    DayFirst,
    /// `03/31/2024`.
    MonthFirst,
}

impl Spelling {
    /// All of them, in the order of their discriminants.
    pub const ALL: [Self; 5] =
        [Self::DecimalPoint, Self::DecimalComma, Self::PlainDate, Self::DayFirst, Self::MonthFirst];

    /// The spellings that values of `data_type` can have.
    pub fn of_type(data_type: &DataType) -> &'static [Self] {
        match data_type {
            DataType::Date32 | DataType::Date64 | DataType::Timestamp(..) => &Self::ALL[2..],
            number if number.is_numeric() => &Self::ALL[..2],
            _ => &[],
        }
    }

    /// Whether it is a spelling of numbers rather than dates.
    pub fn is_numeric(self) -> bool {
        matches!(self, Self::DecimalPoint | Self::DecimalComma)
    }

    /// `text` in the standard spelling, if it has the shape of this one. The result may yet be no value.
    pub fn standardise<'a>(self, text: &'a [u8], scratch: &'a mut Vec<u8>) -> Option<&'a [u8]> {
        scratch.clear();
        match self {
            Self::DecimalPoint => number(text, b'.', b',', scratch)?,
            Self::DecimalComma => number(text, b',', b'.', scratch)?,
            _ => date(text, self, scratch)?,
        }
        Some(scratch)
    }

    /// Whether what `text` means depends on the column's spelling, which is one of `candidates`.
    #[inline]
    pub fn matters(candidates: &[Self], text: &[u8], scratch: &mut Vec<u8>) -> bool {
        let is_standard = match candidates.first() {
            None => true,
            Some(Self::DecimalPoint) => {
                Number::parse(text).is_some_and(|number| !may_have_thousands(&number))
            }
            Some(_) => Moment::parse(text).is_some(),
        };
        !is_standard
            && candidates
                .iter()
                .any(|spelling| spelling.standardise(text, scratch).is_some_and(|new| new != text))
    }
}

/// Whether its point could also be a mark between thousands.
#[inline]
pub fn may_have_thousands(number: &Number) -> bool {
    number.fraction.len() == 3 && number.whole.len() <= 3 && matches!(number.whole, [b'1'..=b'9', ..])
}

/// Drops the marks between thousands, and writes the decimal mark as a point.
fn number(text: &[u8], decimal: u8, thousands: u8, out: &mut Vec<u8>) -> Option<()> {
    let mut rest = text;
    if let Some(unsigned) = rest.strip_prefix(b"-").or(rest.strip_prefix("\u{2212}".as_bytes())) {
        out.push(b'-');
        rest = unsigned;
    }
    let first = take(&mut rest, u8::is_ascii_digit);
    out.extend_from_slice(first);
    let marks: [&[u8]; 5] = [&[thousands], b" ", b"'", "\u{a0}".as_bytes(), "\u{202f}".as_bytes()];
    let mark = marks.iter().position(|mark| rest.starts_with(mark));
    while let Some(after) = mark.and_then(|mark| rest.strip_prefix(marks[mark])) {
        rest = after;
        let group = take(&mut rest, u8::is_ascii_digit);
        (group.len() == 3 && matches!(first, [b'1'..=b'9', ..]) && first.len() <= 3).then_some(())?;
        out.extend_from_slice(group);
    }
    match rest {
        [mark, fraction @ ..] if *mark == decimal => {
            out.push(b'.');
            rest = fraction;
        }
        // With spaces and no decimals, `555 123 456` is as likely a telephone number.
        _ if mark.is_some_and(|mark| mark > 0) => return None,
        _ => {}
    }
    out.extend_from_slice(rest);
    (rest.iter().all(|byte| b"0123456789eE+-".contains(byte)) && Number::parse(out).is_some()).then_some(())
}

/// Writes `YYYY-MM-DD`, and any time after it on a 24-hour clock.
fn date(text: &[u8], spelling: Spelling, out: &mut Vec<u8>) -> Option<()> {
    let is_gap = |byte: &u8| b"-/., ".contains(byte);
    let mut rest = text;
    let first = take(&mut rest, u8::is_ascii_alphanumeric);
    let gap = take(&mut rest, is_gap);
    let second = take(&mut rest, u8::is_ascii_alphanumeric);
    let same_gaps = take(&mut rest, is_gap) == gap && matches!(gap, b"-" | b"/" | b"." | b". ");
    let third = take(&mut rest, u8::is_ascii_digit);
    let (year, month, day) = match spelling {
        Spelling::DayFirst if same_gaps => (third, small(second)?, first),
        Spelling::MonthFirst if same_gaps => (third, small(first)?, second),
        Spelling::PlainDate if same_gaps && is_year(first) => (first, small(second)?, third),
        Spelling::PlainDate if is_year(third) => match month_named(second) {
            Some(month) => (third, month, first),
            None => (third, month_named(first)?, second),
        },
        _ => return None,
    };
    out.extend_from_slice(is_year(year).then_some(year)?);
    push_pair(out, b'-', month);
    push_pair(out, b'-', small(day)?);
    if rest.is_empty() {
        return Some(());
    }

    (!take(&mut rest, |byte| b"T, ".contains(byte)).is_empty()).then_some(())?;
    let mut hour = small(take(&mut rest, u8::is_ascii_digit))?;
    for (suffix, added) in [(b"am", 0), (b"pm", 12)] {
        if let Some((time, _)) =
            rest.split_last_chunk::<2>().filter(|(_, end)| end.eq_ignore_ascii_case(suffix))
        {
            hour = (1..=12).contains(&hour).then_some(hour % 12 + added)?;
            rest = time.trim_ascii_end();
        }
    }
    push_pair(out, b'T', hour);
    out.extend_from_slice(rest);
    Some(())
}

fn take<'a>(text: &mut &'a [u8], wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
    let taken;
    (taken, *text) = text.split_at(text.iter().take_while(|byte| wanted(byte)).count());
    taken
}

fn is_year(text: &[u8]) -> bool {
    text.len() == 4 && text.iter().all(u8::is_ascii_digit)
}

/// A number of one or two digits.
fn small(text: &[u8]) -> Option<u8> {
    match *text {
        [ones @ b'0'..=b'9'] => Some(ones - b'0'),
        [tens @ b'0'..=b'9', ones @ b'0'..=b'9'] => Some((tens - b'0') * 10 + (ones - b'0')),
        _ => None,
    }
}

fn push_pair(out: &mut Vec<u8>, before: u8, value: u8) {
    out.extend_from_slice(&[before, b'0' + value / 10, b'0' + value % 10]);
}

fn month_named(text: &[u8]) -> Option<u8> {
    let text = if text.eq_ignore_ascii_case(b"sept") { &text[..3] } else { text };
    let month: chrono::Month = str::from_utf8(text).ok()?.parse().ok()?;
    Some(month.number_from_month() as u8)
}
