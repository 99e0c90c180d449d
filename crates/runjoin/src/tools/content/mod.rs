//! A table's logical content: its values apart from their types' widths, their layouts and their batches.

mod canonical;
mod describe;
mod hash;

use arrow_array::ArrayRef;
use runjoin_arrays::runs::Runs;
use runjoin_runtime::Result;

pub use canonical::{Canonical, fields, push_field};
pub use describe::describe;
pub use hash::{ContentHash, Digest, hash_of};

/// The values of a column's rows: one *cell* a row, or one a run.
pub struct CanonicalCells {
    pub values: Canonical,
    /// The row after each cell's last, if cells are runs.
    pub ends: Option<Vec<usize>>,
}

impl CanonicalCells {
    pub fn of(array: &ArrayRef) -> Result<Self> {
        Ok(match Runs::of(array) {
            Some(runs) => Self { values: Canonical::of(&runs.values)?, ends: Some(runs.ends) },
            None => Self::of_rows(Canonical::of(array)?),
        })
    }

    pub fn of_rows(values: Canonical) -> Self {
        Self { values, ends: None }
    }

    /// The row after the last of `cell`.
    pub fn end(&self, cell: usize) -> usize {
        self.ends.as_ref().map_or(cell + 1, |ends| ends[cell])
    }

    /// The cell that has `row`.
    pub fn at(&self, row: usize) -> usize {
        self.ends.as_ref().map_or(row, |ends| ends.partition_point(|&end| end <= row))
    }

    pub fn bytes(&self) -> usize {
        self.values.bytes() + self.ends.as_ref().map_or(0, |ends| size_of_val(&ends[..]))
    }
}
