//! What an inspection tells. It serialises to the JSON of `runjoin inspect --json`.

use runjoin_arrays::encoding::Layout;
use serde::Serialize;

/// What was found in a table.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// Its rows.
    pub rows: u64,
    /// Its columns.
    pub columns: Vec<ColumnInspection>,
    /// An uncompressed Arrow IPC file with every column in one layout, or plain if it cannot have that one.
    pub file_bytes: PerLayout<u64>,
    /// What the source had to say, such as lines skipped.
    pub notes: Vec<String>,
}

/// What was found in a column.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ColumnInspection {
    /// Its name.
    pub name: String,
    /// The type of its values.
    #[serde(rename = "type")]
    pub data_type: String,
    /// The layout that it has.
    pub layout: Layout,
    /// Rows that are null.
    pub nulls: u64,
    /// Distinct values other than null.
    pub distinct: u64,
    /// Whether those were few enough to count rather than estimate.
    pub distinct_is_exact: bool,
    /// Runs of identical values, across batches.
    pub runs: u64,
    /// How long they are.
    pub run_lengths: RunLengths,
    /// The order of the values other than null.
    pub order: ValueOrder,
    /// What it adds to an uncompressed Arrow IPC file: buffers, padding, its metadata in each batch, and any dictionary.
    pub bytes: PerLayout<u64>,
    /// What reading it costs, as timed on this machine.
    pub access: PerLayout<AccessCost>,
    /// The smallest layout, or plain where the others gain little.
    pub advice: Layout,
}

/// Something for each layout; `None` where a column cannot have the layout, or has no rows to time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct PerLayout<T> {
    /// One value a row.
    pub plain: Option<T>,
    /// A code a row.
    pub dictionary: Option<T>,
    /// Run-end encoded.
    pub ree: Option<T>,
}

impl<T: Copy> PerLayout<T> {
    pub(super) fn from_fn(of: impl Fn(Layout) -> Option<T>) -> Self {
        Self { plain: of(Layout::Plain), dictionary: of(Layout::Dictionary), ree: of(Layout::Runs) }
    }

    /// That of `layout`.
    pub fn get(&self, layout: Layout) -> Option<T> {
        match layout {
            Layout::Plain => self.plain,
            Layout::Dictionary => self.dictionary,
            Layout::Runs => self.ree,
        }
    }
}

/// The spread of the lengths of runs. All are 0 for a column with no rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct RunLengths {
    /// The shortest.
    pub min: u64,
    /// Half of the runs are no longer than this.
    pub median: u64,
    /// Nine in ten are no longer than this.
    pub p90: u64,
    /// The longest.
    pub max: u64,
    /// Rows a run.
    pub mean: f64,
}

/// The nanoseconds that it takes to copy one value out into a plain array.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct AccessCost {
    /// For rows in order.
    pub sequential_ns: f64,
    /// For scattered rows of one batch.
    pub random_ns: f64,
}

runjoin_runtime::word_option! {
    /// How a column's values follow each other, compared as keys are.
    ValueOrder, "order" {
        /// In none of the other ways, or of a type that has no order.
        Unordered = "none",
        /// None is less than the one before.
        Ascending = "ascending",
        /// None is greater than the one before.
        Descending = "descending",
        /// All are equal, or there are none.
        Constant = "constant",
    }
}
