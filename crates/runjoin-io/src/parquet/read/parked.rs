//! Blocks of a column that were decoded ahead and wait in a temporary file.
//!
//! A cursor holds a page and a dictionary, too much to keep for each of hundreds of columns. Opening one afresh
//! for every block would decompress those again and again, so it is opened once for many blocks instead.

use std::ops::Range;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use runjoin::Result;
use runjoin_arrays::gather::{Allowance, Column, Selection};

use crate::parquet::format::scratch::Scratch;

/// Where consecutive blocks of one column are in their part's temporary file.
pub struct Parked {
    pub first_block: usize,
    pub places: Vec<Range<u64>>,
}

impl Parked {
    pub fn place_of(&self, block: usize) -> Option<Range<u64>> {
        self.places.get(block.checked_sub(self.first_block)?).cloned()
    }
}

pub fn park(array: ArrayRef, file: &mut Scratch) -> Result<Range<u64>> {
    // Views and dictionaries would bring all of their page with them.
    let (rows, mut compact) =
        (Selection::range(0..array.len()), Allowance { bytes: usize::MAX, compact: true });
    let batch = RecordBatch::try_from_iter([("", Column::new(array).take(&rows, &mut compact)?)])?;
    let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
    writer.write(&batch)?;
    file.append(&writer.into_inner()?)
}

pub fn fetch(place: Range<u64>, file: &Scratch) -> Result<ArrayRef> {
    let bytes = file.contents().read(place).map_err(|cause| file.failed(cause))?;
    let batch = StreamReader::try_new(&bytes[..], None)?.next().expect("a batch was written")?;
    Ok(batch.column(0).clone())
}
