//! Fields that came from CSV, copied without being decoded.

use std::ops::RangeInclusive;

use runjoin_arrays::gather::{Allowance, Gathered, NO_ROW};

use super::cells::FieldTexts;
use crate::csv::read::TextRows;
use crate::csv::syntax::push_field;

/// The adjacent `fields` of each of `rows`. Their bytes are copied whole where that gives what formatting
/// would: with the same separator, no quotes and no word for null.
pub fn copy(
    text: &TextRows,
    fields: RangeInclusive<usize>,
    rows: &[u32],
    delimiter: u8,
    allowance: &mut Allowance,
) -> Gathered<FieldTexts> {
    let (chunk, (first, last)) = (&*text.chunk, fields.into_inner());
    let list = &chunk.rows.list[text.rows.clone()];
    let same_dialect = chunk.delimiter == delimiter && !chunk.has_null_words();
    let expected_bytes = rows.len() * (chunk.rows.bytes.len() / chunk.len() + 1);
    FieldTexts::build(rows.len(), expected_bytes, allowance, |position, out| {
        let row = Some(rows[position]).filter(|&row| row != NO_ROW).map(|row| list[row as usize]);
        let Some(row) = row.filter(|row| first < row.width as usize) else {
            out.resize(out.len() + last - first, delimiter);
            return Ok(());
        };
        // A short row lacks its last fields.
        let missing = (last + 1).saturating_sub(row.width as usize);
        let last = last - missing;
        let whole = chunk.rows.span(row, first, last);
        // Copy up to the next field that needs formatting, format it, and go on after it.
        let (mut next, mut copied) = (first, whole.start);
        while next <= last {
            let rest = &chunk.rows.bytes[copied..whole.end];
            let quote = match same_dialect {
                true => chunk.has_quotes.then(|| memchr::memchr(b'"', rest)).flatten(),
                false => Some(0),
            };
            let Some(quote) = quote.map(|at| copied + at) else { break };
            while chunk.rows.span(row, next, next).end < quote {
                next += 1;
            }
            let field = chunk.rows.span(row, next, next);
            out.extend_from_slice(&chunk.rows.bytes[copied..field.start]);
            if let Some((buffer, value)) = chunk.locate(field.clone()) {
                push_field(out, &buffer[value], delimiter);
            }
            out.extend((next < last).then_some(delimiter));
            (next, copied) = (next + 1, whole.end.min(field.end + 1));
        }
        out.extend_from_slice(&chunk.rows.bytes[copied..whole.end]);
        if missing > 0 {
            out.resize(out.len() + missing, delimiter);
        }
        Ok(())
    })
}
