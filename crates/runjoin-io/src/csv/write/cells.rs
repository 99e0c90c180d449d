//! Formatted text for each row, and joining several such into lines.

use arrow_buffer::Buffer;
use runjoin_arrays::gather::{Allowance, Gathered, Refusal};

use crate::csv::syntax::append;

/// For each row, the finished text of one field or of several adjacent ones. Rows may share their text.
pub struct FieldTexts {
    pub bytes: Buffer,
    /// The start and the length of each row's text.
    pub spans: Vec<[u32; 2]>,
}

impl FieldTexts {
    /// Has `write` append the text of each of `rows`, for as long as `allowance` lasts.
    #[inline]
    pub fn build(
        rows: usize,
        expected_bytes: usize,
        allowance: &mut Allowance,
        mut write: impl FnMut(usize, &mut Vec<u8>) -> Gathered<()>,
    ) -> Gathered<Self> {
        let limit = allowance.bytes.min(u32::MAX as usize);
        let mut bytes = Vec::with_capacity(expected_bytes.min(limit) + 32);
        let mut spans = Vec::with_capacity(rows);
        for row in 0..rows {
            let start = bytes.len();
            write(row, &mut bytes)?;
            if bytes.len() > limit {
                return Err(Refusal::TooLarge);
            }
            spans.push([start as u32, (bytes.len() - start) as u32]);
        }
        allowance.bytes -= bytes.len();
        Ok(Self { bytes: Buffer::from_vec(bytes), spans })
    }
}

/// The text of some rows, a [`FieldTexts`] for each stretch of columns.
pub struct Lines<'a> {
    stretches: Vec<(&'a [u8], &'a [[u32; 2]])>,
    delimiter: u8,
}

impl<'a> Lines<'a> {
    pub fn new(stretches: &'a [FieldTexts], delimiter: u8) -> Self {
        Self {
            stretches: stretches.iter().map(|cells| (&cells.bytes[..], &cells.spans[..])).collect(),
            delimiter,
        }
    }

    /// Appends a row, without a line end.
    #[inline]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        for (position, (bytes, spans)) in self.stretches.iter().enumerate() {
            if position > 0 {
                out.push(self.delimiter);
            }
            let [start, len] = spans[row];
            append(out, bytes, start as usize, len as usize);
        }
    }
}
