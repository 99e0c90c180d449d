//! The size of a side, or of a part of one.

use runjoin_runtime::figures::{format_count, format_size};
use runjoin_table::source::Facts;

/// About what a row costs in a hash table, beyond its columns.
const TABLE_BYTES_PER_ROW: u64 = 32;

/// How much a side holds, once decoded.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weight {
    pub rows: u64,
    pub bytes: u64,
}

impl Weight {
    /// What a source says of itself, if anything. A damaged one may say anything, so room is left to multiply.
    pub fn of(facts: &Facts) -> Option<Self> {
        Some(Self { rows: facts.rows?.min(1 << 48), bytes: facts.bytes?.min(1 << 56) })
    }

    /// About the memory and the work that loading it takes.
    pub fn cost(self) -> u64 {
        self.bytes.saturating_add(self.rows.saturating_mul(TABLE_BYTES_PER_ROW))
    }
}

impl std::fmt::Display for Weight {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} in {} rows", format_size(self.bytes as usize), format_count(self.rows))
    }
}
