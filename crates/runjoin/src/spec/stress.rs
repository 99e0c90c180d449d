//! Settings with which tests drive small inputs down the paths of large ones.

/// None of these changes a join's answer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stress {
    /// The most rows in a batch, read or emitted.
    pub batch_rows: Option<usize>,
    /// Keeps only this many bits of each hash, so that keys collide.
    pub hash_bits: Option<u32>,
    /// The bytes available to tables, sorts and spools, in place of their share of the limit.
    pub working_bytes: Option<usize>,
    /// Fails the spill operation with this number, counted from 0.
    pub fail_spill_operation: Option<usize>,
}
