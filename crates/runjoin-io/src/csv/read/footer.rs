//! The lines below a table: a count of its rows, totals or remarks.

use std::ops::Range;

use runjoin::Result;

use super::input::CsvText;
use super::layout::{RowLayout, starts_as_comment};
use crate::csv::syntax::{Rows, after_line_end, unquote};

/// How much of a file's end is looked at.
const TAIL_BYTES: u64 = 4096;

const TOTALS: [&str; 7] = ["total", "totals", "grand total", "subtotal", "sum", "summe", "gesamt"];

/// The first words of remarks.
const REMARKS: [&str; 14] = [
    "source",
    "sources",
    "note",
    "notes",
    "generated",
    "exported",
    "created",
    "printed",
    "downloaded",
    "copyright",
    "©",
    "end",
    "completion",
    "elapsed",
];

/// What is found at the end of a table.
#[derive(Default)]
pub struct Ending {
    /// Where the footer starts, if there surely is one.
    pub footer: Option<u64>,
    /// Where a last row starts that fits the table and yet looks like a footer.
    pub doubtful: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Line {
    Blank,
    Comment,
    /// It cannot be a row, and reads like a footer.
    Footer,
    /// It cannot be a row, and has words: a footer if a blank line sets it apart.
    Prose,
    /// It could be a row, and reads like a footer: one if a blank line sets it apart.
    Doubtful,
    Row,
}

/// Looks at the end of `body`. A line that may be a damaged row is left to be an error.
pub fn find(input: &CsvText, layout: &RowLayout, body: Range<u64>) -> Result<Ending> {
    let from = body.start.max(body.end.saturating_sub(TAIL_BYTES));
    let tail = input.read(from..body.end)?;
    let (mut lines, mut start) = (Vec::new(), 0);
    while start < tail.len() {
        let end = memchr::memchr2(b'\r', b'\n', &tail[start..]).map_or(tail.len(), |len| start + len);
        lines.push(start..end);
        start = after_line_end(&tail, end);
    }
    let lines = &lines[lines.len().min(usize::from(from > body.start))..];
    let kind = |line: usize| classify(&tail[lines[line].clone()], layout);
    // Where a blank line follows every row, it sets nothing apart.
    let is_double_spaced =
        |blank: usize| blank >= 2 && kind(blank - 1) == Line::Row && kind(blank - 2) == Line::Blank;

    let (mut ending, mut top, mut is_sure) = (Ending::default(), None, true);
    for line in (0..lines.len()).rev() {
        let position = from + lines[line].start as u64;
        match kind(line) {
            Line::Row => break,
            Line::Comment => continue,
            Line::Blank if line == 0 || is_double_spaced(line) => break,
            Line::Blank => is_sure = true,
            Line::Footer => top = Some(position),
            Line::Prose => (top, is_sure) = (Some(position), false),
            Line::Doubtful => (top, is_sure, ending.doubtful) = (Some(position), false, Some(position)),
        }
        if is_sure {
            ending = Ending { footer: top, doubtful: None };
        }
    }
    Ok(ending)
}

fn classify(line: &[u8], layout: &RowLayout) -> Line {
    let comment = &layout.dialect.comment;
    if !comment.is_empty() && line.starts_with(comment) || starts_as_comment(line) {
        return Line::Comment;
    }
    let rows = Rows::split(line.to_vec(), &layout.dialect);
    let Some(&row) = rows.list.first() else { return if line.is_empty() { Line::Blank } else { Line::Row } };
    if rows.is_blank(row) {
        return Line::Blank;
    }
    let cells: Vec<_> = rows.fields(row).map(unquote).filter(|cell| !cell.trim_ascii().is_empty()).collect();
    // A stray quote may close a field that began on an earlier line.
    if cells.is_empty() || cells.iter().any(|cell| cell.contains(&b'"') && layout.dialect.quote.is_some()) {
        return Line::Row;
    }
    let first = String::from_utf8_lossy(cells[0].trim_ascii()).to_lowercase();
    let words: Vec<&str> =
        first.split([' ', ':', '(', ')', '.', '*', '=']).filter(|word| !word.is_empty()).collect();
    let starts_with = |labels: &[&str]| words.first().is_some_and(|word| labels.contains(word));
    let is_count = cells.len() == 1
        && words.iter().any(|word| word.bytes().all(|byte| byte.is_ascii_digit()))
        && words.iter().any(|word| ["row", "rows", "record", "records"].contains(word));
    let is_total = TOTALS.contains(&&*words.join(" "));
    let is_remark = (starts_with(&REMARKS) || starts_with(&TOTALS)) && words.len() > 1;

    if row.width as usize == layout.fields() || layout.fits(&rows, row) {
        let is_bracketed = first.starts_with('(') && first.ends_with(')');
        return match layout.width {
            _ if is_count && is_bracketed => Line::Footer,
            1 => Line::Row,
            _ if is_count || is_total || is_remark && cells.len() == 1 => Line::Doubtful,
            _ => Line::Row,
        };
    }
    if is_count || is_total || is_remark {
        Line::Footer
    } else if words.len() > 1 && first.contains(char::is_alphabetic) {
        Line::Prose
    } else {
        Line::Row
    }
}
