//! What a column takes in each layout, from a few measures of it.

use arrow_schema::DataType;

use super::{dictionary_type, ipc, plain_type, runs_type};

/// In Arrow IPC, each array of a batch has an entry in the metadata.
const NODE_BYTES: f64 = ipc::ENTRY_BYTES as f64;
/// A buffer's entry in the metadata, and its padding on average.
const BUFFER_BYTES: f64 = (ipc::ENTRY_BYTES + ipc::ALIGNMENT / 2) as f64;
/// A dictionary is a message of its own.
const MESSAGE_BYTES: f64 = ipc::DICTIONARY_BYTES as f64;
/// A layout that few readers share must be at least this much smaller than plain to be chosen.
const WORTHWHILE: f64 = 0.9;
/// Writers hold a whole dictionary, and beyond this size making one costs more time than all else in a join.
const MOST_DICTIONARY_BYTES: f64 = (4 << 20) as f64;

runjoin_runtime::word_option! {
    /// How a column's values are laid out.
    Layout, "layout" {
        /// One value a row.
        Plain = "plain",
        /// A code a row, into distinct values.
        Dictionary = "dictionary",
        /// Run-end encoded: one value and one end for each run.
        Runs = "ree",
    }
}

impl Layout {
    /// The type that values of `data_type` have in this layout, if they can have it.
    pub fn data_type(self, data_type: &DataType) -> Option<DataType> {
        match self {
            Self::Plain => Some(plain_type(data_type)),
            Self::Dictionary => dictionary_type(data_type),
            Self::Runs => Some(runs_type(data_type)),
        }
    }

    /// The layout with the least `bytes`, or plain where the others gain little. The column's distinct values
    /// take `distinct_bytes`.
    pub fn best(data_type: &DataType, distinct_bytes: f64, bytes: impl Fn(Self) -> Option<f64>) -> Self {
        let may_grow_dictionary =
            distinct_bytes <= MOST_DICTIONARY_BYTES || matches!(data_type, DataType::Dictionary(..));
        let weight = |layout| Some(bytes(layout)? * if layout == Self::Plain { WORTHWHILE } else { 1.0 });
        let allowed = Self::ALL.iter().filter(|&&layout| layout != Self::Dictionary || may_grow_dictionary);
        let weighed = allowed.filter_map(|&layout| Some((weight(layout)?, layout)));
        weighed.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(Self::Plain, |(_, layout)| layout)
    }
}

/// Measures of a whole column, counted or scaled up from a sample.
#[derive(Clone, Copy, Debug, Default)]
pub struct Profile {
    /// Rows.
    pub rows: f64,
    /// The batches that the rows come in. A run ends with its batch.
    pub batches: f64,
    /// Runs of identical values.
    pub runs: f64,
    /// Distinct values.
    pub distinct: f64,
    /// The bytes of all rows, plain, null bitmaps included.
    pub plain_bytes: f64,
    /// The bytes of one value for each run, null bitmaps included.
    pub run_value_bytes: f64,
    /// The bytes of the distinct values.
    pub distinct_bytes: f64,
    /// Whether any row is null.
    pub has_nulls: bool,
}

impl Profile {
    /// About the bytes that a column of `data_type` takes in `layout` as Arrow IPC, if it can have that layout.
    pub fn bytes(&self, data_type: &DataType, layout: Layout) -> Option<f64> {
        let array = |buffers: f64| NODE_BYTES + buffers * BUFFER_BYTES;
        let values = array(if plain_type(data_type).primitive_width().is_some() { 2.0 } else { 3.0 });
        Some(match layout.data_type(data_type)? {
            DataType::RunEndEncoded(..) => {
                let bytes_a_run = 4.0 + self.run_value_bytes / self.runs.max(1.0);
                (self.runs + self.batches - 1.0).clamp(0.0, self.rows) * bytes_a_run
                    + self.batches * (NODE_BYTES + array(2.0) + values)
            }
            DataType::Dictionary(codes, _) => {
                let bytes_a_row = codes.primitive_width()? as f64 + if self.has_nulls { 0.125 } else { 0.0 };
                self.rows * bytes_a_row
                    + self.distinct_bytes
                    + self.batches * array(2.0)
                    + MESSAGE_BYTES
                    + values
            }
            _ => self.plain_bytes + self.batches * values,
        })
    }

    /// The smallest layout, or plain where the others gain little.
    pub fn best(&self, data_type: &DataType) -> Layout {
        Layout::best(data_type, self.distinct_bytes, |layout| self.bytes(data_type, layout))
    }
}
