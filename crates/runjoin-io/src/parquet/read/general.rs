//! A cursor over a column of any type and encoding, through the crate's Arrow reader.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use parking_lot::Mutex;
use parquet::arrow::FieldLevels;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups, RowSelection, RowSelector};
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};

use super::types::Finish;
use crate::parquet::format::FormatResult;

/// Gives the batches of one column, all of one length but the last.
pub struct GeneralCursor {
    reader: ParquetRecordBatchReader,
    finish: Option<Arc<Finish>>,
    /// The rows yet to be read.
    pub rows: Range<usize>,
    step: usize,
}

impl GeneralCursor {
    /// A cursor over `rows` of the chunks that `leaves` read, `step` rows at a time.
    pub fn new(
        metadata: &ParquetMetaData,
        levels: &FieldLevels,
        finish: Option<Arc<Finish>>,
        leaves: Vec<Box<dyn PageReader>>,
        rows: Range<usize>,
        step: usize,
    ) -> FormatResult<Self> {
        let leaves = Mutex::new(leaves.into_iter().map(Some).collect());
        let chunks = Chunks { metadata, leaves, rows: rows.end };
        let selection =
            RowSelection::from(vec![RowSelector::skip(rows.start), RowSelector::select(rows.len())]);
        let reader =
            ParquetRecordBatchReader::try_new_with_row_groups(levels, &chunks, step, Some(selection))?;
        Ok(Self { reader, finish, rows, step })
    }

    pub fn next(&mut self) -> FormatResult<ArrayRef> {
        let len = self.step.min(self.rows.len());
        self.rows.start += len;
        match self.reader.next().transpose()? {
            Some(batch) if batch.num_rows() == len => {
                let decoded = batch.column(0);
                self.finish.as_ref().map_or_else(|| Ok(decoded.clone()), |finish| finish.apply(decoded))
            }
            _ => Err("a column has fewer rows than its row group".into()),
        }
    }
}

/// One column's chunks, posing as a row group of their own.
struct Chunks<'a> {
    metadata: &'a ParquetMetaData,
    leaves: Mutex<Vec<Option<Box<dyn PageReader>>>>,
    rows: usize,
}

impl RowGroups for Chunks<'_> {
    fn num_rows(&self) -> usize {
        self.rows
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>, ParquetError> {
        Ok(Box::new(OneChunk(self.leaves.lock()[leaf].take())))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::empty())
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.metadata
    }
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}
