//! Whether a table's first row names the rows below it, or is like them.

use runjoin_arrays::text::{NULL_WORDS, Number};

use super::titles::Line;
use crate::csv::syntax::{Rows, unquote};
use crate::csv::types::Spelling;

/// The rows and columns that the first row is compared with.
const COMPARED: usize = 32;

/// What a first row shows itself to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FirstRow {
    /// It has a word above a column of numbers or dates.
    Names,
    /// It has no such word, and has a cell like those below it.
    Values,
    Unclear,
}

#[derive(PartialEq, Eq)]
enum Kind {
    /// Years and dates also name columns, but then of other things.
    Year,
    Number,
    Date,
    /// Text with digits, such as `A-17`, by what it has besides them.
    Code(Vec<u8>),
    Word,
}

impl FirstRow {
    pub(super) fn of(rows: &Rows, table: &[Line]) -> Self {
        let Some((first, rest)) = table.split_first() else { return Self::Unclear };
        // Files that were put end to end repeat their header.
        let is_other =
            |line: &&Line| line.width >= first.width && !rows.fields(line.row).eq(rows.fields(first.row));
        let rest: Vec<_> = rest.iter().filter(is_other).take(COMPARED).collect();
        let cell = |line: &Line, column: usize| {
            let value = unquote(rows.field(line.row, column)).trim_ascii().to_vec();
            Some(value)
                .filter(|value| !value.is_empty() && !NULL_WORDS.iter().any(|null| null.as_bytes() == value))
        };
        let mut verdict = Self::Unclear;
        for column in 0..first.width.min(COMPARED) {
            let Some(own) = cell(first, column) else { continue };
            let below: Vec<_> = rest.iter().filter_map(|line| cell(line, column)).collect();
            let mut kinds = below.iter().map(|value| kind(value));
            let is_alike = match kind(&own) {
                Kind::Word | Kind::Code(_)
                    if !below.is_empty() && below.iter().all(|value| is_figure(value)) =>
                {
                    return Self::Names;
                }
                Kind::Word => below.contains(&own),
                Kind::Number => {
                    rest.is_empty() || kinds.any(|kind| matches!(kind, Kind::Number | Kind::Year))
                }
                code @ Kind::Code(_) => kinds.any(|kind| kind == code),
                other => kinds.all(|kind| kind == other),
            };
            verdict = if is_alike { Self::Values } else { verdict };
        }
        verdict
    }
}

fn kind(value: &[u8]) -> Kind {
    let is_under = |spelling: &Spelling| spelling.standardise(value, &mut Vec::new()).is_some();
    match value {
        [b'1', b'9', b'0'..=b'9', b'0'..=b'9'] | [b'2', b'0', b'0'..=b'9', b'0'..=b'9'] => Kind::Year,
        _ if !value.iter().any(u8::is_ascii_digit) => Kind::Word,
        _ if Number::parse(value).is_some() => Kind::Number,
        _ => match Spelling::ALL.into_iter().find(is_under) {
            Some(spelling) if spelling.is_numeric() => Kind::Number,
            Some(_) => Kind::Date,
            None => Kind::Code(value.iter().copied().filter(|byte| !byte.is_ascii_hexdigit()).collect()),
        },
    }
}

/// Whether `value` is a number or a date.
pub fn is_figure(value: &[u8]) -> bool {
    !matches!(kind(value.trim_ascii()), Kind::Word | Kind::Code(_))
}
