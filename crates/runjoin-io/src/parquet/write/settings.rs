//! What is fixed for a file before its first row is written.

use std::path::PathBuf;

use crate::format::Compression;

pub struct FileSettings {
    /// If there is none, a chunk that is copied keeps its own.
    pub asked_compression: Option<Compression>,
    /// Whether lanes are flushed after every part, so that their rows go into the file in order.
    pub is_ordered: bool,
    pub lanes: usize,
    pub shares: MemoryShares,
    pub spill_dir: Option<PathBuf>,
}

impl FileSettings {
    /// For the pages that are made here.
    pub fn compression(&self) -> Compression {
        self.asked_compression.unwrap_or_default()
    }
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
