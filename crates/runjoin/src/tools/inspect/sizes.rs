//! The bytes of a column in the layouts that have something for every row.

use arrow_array::Array;
use arrow_schema::DataType;
use runjoin_arrays::encoding::{self, dictionary_type, ipc, plain_type};
use runjoin_arrays::gather::{Allowance, Column, Selection, in_pieces};
use runjoin_arrays::runs::value_type;
use runjoin_runtime::Result;

/// A block of runs that expands to more batches than this is measured by one batch of evenly spaced rows.
const MOST_EXPANDED: usize = 16;

/// What a column adds to batches.
#[derive(Clone, Copy, Default)]
pub struct RowBytes {
    pub plain: f64,
    /// As a dictionary, apart from its entries.
    pub codes: f64,
}

impl RowBytes {
    /// Of a block's `column`, declared as `data_type`, in batches of `batch_rows`.
    pub fn of(column: &Column, data_type: &DataType, batch_rows: usize, batch_bytes: usize) -> Result<Self> {
        let plain = plain_type(data_type);
        let code_width = match dictionary_type(data_type) {
            Some(DataType::Dictionary(codes, _)) => codes.primitive_width().unwrap_or(0),
            _ => 0,
        };
        let rows = match column.len() {
            len if len <= MOST_EXPANDED * batch_rows => Selection::range(0..len),
            len => Selection::of_rows((0..batch_rows).map(|row| (row * len / batch_rows) as u32).collect()),
        };
        let (mut total, scale) = (Self::default(), column.len() as f64 / rows.len() as f64);
        in_pieces(
            rows.len(),
            batch_rows,
            Allowance { bytes: batch_bytes, compact: false },
            |part, allowance| {
                let array = encoding::take(column, &rows.slice(part), &plain, false, allowance)?;
                let codes = ipc::node_bytes(array.len(), array.null_count() > 0)
                    + ipc::buffer_bytes(array.len() * code_width);
                total.add(Self { plain: ipc::array_bytes(&array)? as f64, codes: codes as f64 }, scale);
                Ok(())
            },
        )?;
        Ok(total)
    }

    pub fn add(&mut self, other: Self, times: f64) {
        self.plain += other.plain * times;
        self.codes += other.codes * times;
    }
}

/// The message for a dictionary of `count` values of `data_type`, which have `text_bytes` if they are text.
pub fn dictionary_bytes(data_type: &DataType, count: u64, text_bytes: u64) -> Option<u64> {
    let count = count as usize;
    let text = || ipc::buffer_bytes(text_bytes as usize);
    let buffers = match value_type(&dictionary_type(data_type)?) {
        DataType::FixedSizeBinary(width) => ipc::buffer_bytes(count * *width as usize),
        DataType::Utf8 | DataType::Binary => ipc::buffer_bytes(4 * (count + 1)) + text(),
        DataType::Utf8View | DataType::BinaryView => ipc::buffer_bytes(16 * count) + text(),
        other => match other.primitive_width() {
            Some(width) => ipc::buffer_bytes(count * width),
            None => ipc::buffer_bytes(8 * (count + 1)) + text(),
        },
    };
    Some((ipc::DICTIONARY_BYTES + ipc::node_bytes(count, false) + buffers) as u64)
}
