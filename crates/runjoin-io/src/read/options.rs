//! How an input is read, which depends on where its rows go.

use std::path::PathBuf;

use runjoin::{Encoding, JoinOptions};
use runjoin_runtime::limits::RowLimit;

use crate::csv::CsvOptions;
use crate::format::Format;

/// Where the rows of a run go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Consumer {
    /// Nowhere: only names and types are checked.
    Check,
    /// Nowhere: they are counted.
    Count,
    /// To a program, as record batches.
    Batches,
    /// To a file or a stream.
    File(Format),
}

impl Consumer {
    /// Whether there are any rows.
    pub fn takes_rows(self) -> bool {
        !matches!(self, Self::Check | Self::Count)
    }

    /// Whether CSV can stay as it was written, which spares a pass to find its types.
    pub fn keeps_text(self) -> bool {
        !self.takes_rows() || matches!(self, Self::File(format) if format.is_text())
    }

    /// Whether the layouts of the columns reach it, so that they are worth choosing.
    pub fn has_layouts(self) -> bool {
        self == Self::Batches || matches!(self, Self::File(format) if format.has_layouts())
    }

    pub(crate) fn encoding(self, requested: Encoding) -> Encoding {
        if requested == Encoding::Auto && !self.has_layouts() { Encoding::Keep } else { requested }
    }
}

/// How to read an input.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReadOptions {
    /// How CSV is read.
    pub csv: CsvOptions,
    /// Whether CSV columns are given types, as they are for any output but CSV.
    pub typed: bool,
    /// The folder for copies of pipes and compressed files; [`runjoin_runtime::disk::default_spill_dir`] if `None`.
    pub spill_dir: Option<PathBuf>,
    /// The memory limit. Opening reads footers, compressed files and rows of CSV, before any join knows of them.
    pub row_limit: RowLimit,
    /// Whether Parquet's row groups are cut where they are too few for the threads. That suits any output but
    /// Parquet, into which only whole ones can be copied.
    pub cut_row_groups: bool,
}

impl ReadOptions {
    /// For rows that go to `consumer`, within the memory and the spill folder of `limits`.
    pub fn new(limits: &JoinOptions, consumer: Consumer) -> Self {
        Self {
            csv: CsvOptions::default(),
            typed: !consumer.keeps_text(),
            spill_dir: limits.spill_dir.clone(),
            row_limit: RowLimit::new(limits.memory),
            cut_row_groups: consumer != Consumer::File(Format::Parquet),
        }
    }

    /// The same, with CSV read as `csv` says.
    pub fn with_csv(self, csv: CsvOptions) -> Self {
        Self { csv, ..self }
    }
}
