//! The text of one part, from which columns are decoded or rows copied.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use foldhash::HashMap;
use runjoin::Result;

use crate::csv::syntax::{Rows, append, unescape};

/// The rows of a part, with columns numbered as in the table.
#[derive(Debug)]
pub struct SplitPart {
    pub rows: Rows,
    pub delimiter: u8,
    pub has_quotes: bool,
    positions: Vec<Option<usize>>,
    nulls: Vec<String>,
    /// The values of the fields with quotes inside, by where the fields start.
    escaped: HashMap<usize, Option<Vec<u8>>>,
}

impl SplitPart {
    pub fn new(rows: Rows, delimiter: u8, positions: Vec<Option<usize>>, nulls: Vec<String>) -> Self {
        let has_quotes = memchr::memchr(b'"', &rows.bytes).is_some();
        let escaped =
            rows.odd_fields.iter().map(|field| (field.start, unescape(&rows.bytes[field.clone()]))).collect();
        Self { rows, delimiter, has_quotes, positions, nulls, escaped }
    }

    pub fn len(&self) -> usize {
        self.rows.list.len()
    }

    /// Where the file has a column of the table, if it has it.
    pub fn position(&self, column: usize) -> Option<usize> {
        self.positions.get(column).copied().flatten()
    }

    /// Whether some words mean null.
    pub fn has_null_words(&self) -> bool {
        !self.nulls.is_empty()
    }

    /// The value of the field in `span`: a buffer, and its place there.
    #[inline(always)]
    pub fn locate(&self, span: Range<usize>) -> Option<(&[u8], Range<usize>)> {
        let bytes = &self.rows.bytes[..];
        if span.is_empty() {
            return None;
        }
        if !self.has_quotes || bytes[span.start] != b'"' {
            let is_null = self.nulls.iter().any(|null| null.as_bytes() == &bytes[span.clone()]);
            return (!is_null).then_some((bytes, span));
        }
        Some(match self.escaped.get(&span.start) {
            None => (bytes, span.start + 1..span.end - 1),
            Some(Some(value)) => (value, 0..value.len()),
            Some(None) => (bytes, span),
        })
    }

    /// The values of a column.
    #[inline]
    pub fn values(&self, column: usize, rows: Range<usize>) -> impl Iterator<Item = Option<&[u8]>> {
        let position = self.position(column);
        self.rows.list[rows].iter().map(
            #[inline(always)]
            move |&row| self.locate(self.rows.cell(row, position?)).map(|(buffer, span)| &buffer[span]),
        )
    }

    /// What a value has for a number, date or boolean: its text without outer spaces, unless that means null.
    #[inline]
    pub fn bare<'a>(&self, value: &'a [u8]) -> Option<&'a [u8]> {
        let bare = value.trim_ascii();
        let is_null_word = self.nulls.iter().any(|null| null.as_bytes() == bare);
        (!bare.is_empty() && !is_null_word).then_some(bare)
    }

    /// At least the bytes of a column's values.
    pub fn text_bytes(&self, column: usize, rows: Range<usize>) -> usize {
        let lengths = |at| self.rows.list[rows].iter().map(|&row| self.rows.cell(row, at).len()).sum();
        self.position(column).map_or(0, lengths)
    }

    /// A column as it is written.
    pub fn text(&self, column: usize, rows: Range<usize>) -> Result<ArrayRef> {
        let Some(position) = self.position(column) else {
            return Ok(Arc::new(StringArray::new_null(rows.len())));
        };
        let mut bytes = Vec::with_capacity(self.text_bytes(column, rows.clone()) + 32);
        let (mut offsets, mut valid) = (vec![0; rows.len() + 1], vec![0u8; rows.len().div_ceil(8)]);
        for (index, (&row, end)) in self.rows.list[rows.clone()].iter().zip(&mut offsets[1..]).enumerate() {
            if let Some((buffer, span)) = self.locate(self.rows.cell(row, position)) {
                append(&mut bytes, buffer, span.start, span.len());
                valid[index / 8] |= 1 << (index % 8);
            }
            *end = bytes.len() as i32;
        }
        let nulls = Some(NullBuffer::new(BooleanBuffer::new(Buffer::from_vec(valid), 0, rows.len())));
        let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
        Ok(Arc::new(StringArray::try_new(OffsetBuffer::new(offsets.into()), bytes.into(), nulls)?))
    }
}
