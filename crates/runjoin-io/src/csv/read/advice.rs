//! Telling why a row cannot be read, and which option reads it. An option is named once it has been tried on the row.

use runjoin::{Error, Result};

use super::input::{CsvText, WINDOW};
use super::layout::{RowFault, RowLayout};
use crate::csv::syntax::{Dialect, Row, Rows};

const CLOSE_THE_QUOTE: &str = "close it, and write each quote inside a quoted field twice";

const COMMENT_MARKS: [&str; 4] = ["#", "//", "--", "%"];

/// More lines than these are not suggested to be a footer.
const MOST_FOOTER_LINES: usize = 20;

/// The error for `fault`, which is at `at` in the row that starts at `start`.
pub fn explain(input: &CsvText, layout: &RowLayout, start: u64, at: u64, fault: RowFault) -> Error {
    let what = match fault {
        RowFault::Ragged { width } => {
            let plural = if width == 1 { "" } else { "s" };
            format!("the row has {width} field{plural} where the table has {}", layout.fields())
        }
        RowFault::OpenQuote => "a quote is not closed where its field ends".into(),
        RowFault::Backslash => {
            let what =
                "a backslash seems to escape a quote; --escape '\\' reads it so, and --escape none as text";
            return input.fault(at, what);
        }
        RowFault::SwallowedRows => {
            let what = "a quoted field takes in lines that look like rows; \
                        give --quote none if quotes are plain text, or --quote '\"' if it is one field";
            return input.fault(at, what);
        }
    };
    match remedy(input, layout, start, fault) {
        Ok(remedy) => input.fault(at, format_args!("{what}; {remedy}")),
        Err(error) => error,
    }
}

/// What to do about the ragged row, or the one with an open quote, that starts at `start`.
pub fn remedy(input: &CsvText, layout: &RowLayout, start: u64, fault: RowFault) -> Result<String> {
    let text = input.read(start..start + WINDOW)?;
    if let Some(remedy) = other_dialect(&text, layout) {
        return Ok(remedy);
    }
    let rows = Rows::split(text, &layout.dialect);
    let (RowFault::Ragged { width }, Some(&row)) = (fault, rows.list.first()) else {
        return Ok(CLOSE_THE_QUOTE.into());
    };
    let is_short = (width as usize) < layout.fields();
    let mut remedy = if is_short && rows.is_blank_from(row, layout.width) {
        "if the row only lacks its last values, --pad-rows reads the missing ones as null".into()
    } else if rows.is_blank_from(row, layout.width) {
        "if the row only ends in a spare separator, --pad-rows drops its empty last fields".into()
    } else {
        format!(
            "quote any value that holds {:?} or a line end, \
             or set --delimiter or --skip-rows if the table starts otherwise",
            char::from(layout.dialect.delimiter)
        )
    };
    let lines =
        rows.list.iter().rposition(|&row| !rows.is_empty(row) || row.width > 1).map_or(0, |last| last + 1);
    let is_no_row = |&row: &Row| row.width as usize != layout.fields() || rows.is_blank(row);
    if start + WINDOW >= input.len && lines <= MOST_FOOTER_LINES && rows.list.iter().all(is_no_row) {
        remedy += &format!("; if it is a footer, --skip-footer {lines} leaves it out");
    }
    Ok(remedy)
}

/// The option under which the first row of `text` fits the table or is no row.
fn other_dialect(text: &[u8], layout: &RowLayout) -> Option<String> {
    let dialect = &layout.dialect;
    if let Some(mark) = COMMENT_MARKS.iter().find(|mark| text.starts_with(mark.as_bytes())) {
        return Some(format!("if it is a comment, --comment='{mark}' skips every line that starts so"));
    }
    let fits = |other: Dialect| {
        let rows = Rows::split(text.to_vec(), &other);
        let is_full = |&row: &Row| row.width as usize == layout.fields() && layout.fits(&rows, row);
        other != *dialect && rows.list.first().is_some_and(is_full)
    };
    let line = &text[..memchr::memchr2(b'\r', b'\n', text).unwrap_or(text.len())];
    let has = |mark: &[u8]| memchr::memmem::find(line, mark).is_some();
    let remedy = if has(b"\\\"") && dialect.escape.is_none() && fits(dialect.with_backslash(false)) {
        "a backslash seems to escape a quote, which --escape '\\' reads"
    } else if has(b"\\") && dialect.quote.is_some() && fits(Dialect { escape: None, ..dialect.clone() }) {
        "a backslash seems to be plain text, which --escape none reads"
    } else if has(b" \"") && fits(Dialect { skips_spaces: true, ..dialect.clone() }) {
        "a quote opens a field only straight after the separator, unless a space follows every separator; \
         remove the space between"
    } else if dialect.quote.is_none() && fits(dialect.with_quote(Some(b'"'))) {
        "the row seems to have quoted fields, which --quote '\"' reads"
    } else if has(b"\"") && fits(dialect.with_quote(None)) {
        return Some(format!("{CLOSE_THE_QUOTE}, or give --quote none if quotes are plain text"));
    } else if has(b"'") && fits(dialect.with_quote(Some(b'\''))) {
        "the row seems to have fields in single quotes, which --quote \"'\" reads"
    } else if has(b"\\") && fits(dialect.with_backslash(true).with_quote(None)) {
        "a backslash seems to escape a separator or a line end, which --escape '\\' --quote none reads"
    } else {
        return None;
    };
    Some(remedy.into())
}
