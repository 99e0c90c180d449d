//! What an encoder is given.

use std::sync::Arc;

use arrow_array::ArrayRef;
use runjoin_arrays::size::plain_bytes;

use super::dictionary::Coding;

/// Some rows of a column. Arrays are of its stored type.
pub enum ColumnRows {
    Values(ArrayRef),
    /// A value for each run, and the position after the run's last row.
    Runs(ArrayRef, Arc<[u32]>),
    /// For each row, an entry of the coding's dictionary or `NO_ROW`.
    Codes(Arc<Coding>, Vec<u32>),
}

impl ColumnRows {
    /// About the size of its rows as a plain array.
    pub fn plain_bytes(&self) -> usize {
        match self {
            Self::Values(values) => plain_bytes(values),
            Self::Runs(values, ends) => plain_bytes(values) * ends[ends.len() - 1] as usize / ends.len(),
            Self::Codes(coding, codes) => coding.dictionary_bytes() * codes.len() / coding.entries().max(1),
        }
    }
}
