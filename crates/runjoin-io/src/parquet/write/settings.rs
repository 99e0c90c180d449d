//! What is fixed for a file before its first row is written.

use std::path::PathBuf;

use crate::format::Compression;

pub struct FileSettings {
    pub compression: Compression,
    pub lanes: usize,
    pub shares: MemoryShares,
    pub spill_dir: Option<PathBuf>,
}

/// How the sink's memory is divided.
#[derive(Clone, Copy)]
pub struct MemoryShares {
    /// For each lane, the row group being built.
    pub group: usize,
    /// For each lane, the rows gathered at a time, and those held until they are too many to be a remainder.
    pub piece: usize,
    /// For all lanes, each of: the row group of remainders, and the dictionaries of build columns.
    pub common: usize,
}
