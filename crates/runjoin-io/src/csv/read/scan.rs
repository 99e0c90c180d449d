//! Blocks of rows, whose columns are decoded when asked for.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow_array::ArrayRef;
use arrow_array::builder::BinaryBuilder;
use arrow_schema::DataType;
use runjoin::Result;
use runjoin_arrays::text;
use runjoin_runtime::workers::Workers;
use runjoin_table::source::{Block, Deferred, Part, ReadAs, Scan, ScanColumn, ScanRequest};

use super::chunk::SplitPart;
use super::table::CsvTable;
use crate::csv::types::{ColumnReading, Spelling};

/// The parts from which a spelling is guessed.
const GUESSED_PARTS: usize = 4;

/// A table and how its columns read.
#[derive(Debug)]
pub struct TableReader {
    pub table: CsvTable,
    /// As the schema declares them.
    pub declared: Vec<ColumnReading>,
    /// For each text column, from a survey made when it is first wanted as a type and its spelling matters: of the
    /// whole table, and for a guess.
    pub surveyed: Vec<[OnceLock<Result<ColumnReading>>; 2]>,
    /// For each text column, the pair of spellings that left some of its keys unread.
    pub unresolved: Vec<OnceLock<Spelling>>,
    pub workers: Workers,
}

impl TableReader {
    pub fn data_type<'a>(&'a self, column: &'a ScanColumn) -> &'a DataType {
        match &column.read_as {
            ReadAs::Declared => &self.declared[column.index].data_type,
            ReadAs::Text => &DataType::Utf8,
            ReadAs::Type(data_type) => data_type,
        }
    }

    /// At least the bytes that a decoded value takes, besides its text if it stays text.
    pub fn fixed_bytes(&self, column: &ScanColumn) -> usize {
        match self.data_type(column) {
            DataType::Utf8 => 5,
            other => other.primitive_width().unwrap_or(16) + 1,
        }
    }

    fn decode(&self, chunk: &SplitPart, column: &ScanColumn, rows: Range<usize>) -> Result<ArrayRef> {
        let (index, to) = (column.index, self.data_type(column));
        if to == &DataType::Utf8 {
            return chunk.text(index, rows);
        }
        let reading = &self.declared[index];
        // Keys are read as they stand: their spaces go only with `--trim`.
        if reading.is_padded && reading.data_type != DataType::Utf8 && column.read_as == ReadAs::Declared {
            return read(chunk.values(index, rows).map(|value| chunk.bare(value?)), to, reading.spelling);
        }
        self.read_values(index, || chunk.values(index, rows.clone()), to, false)
    }

    /// `values`, which are from the column at `index`, as `to` in that column's spelling, or a guess at it.
    pub fn read_values<'a, Values: Iterator<Item = Option<&'a [u8]>>>(
        &self,
        index: usize,
        values: impl Fn() -> Values,
        to: &DataType,
        is_guess: bool,
    ) -> Result<ArrayRef> {
        let mut reading = &self.declared[index];
        if reading.data_type == DataType::Utf8 {
            let (candidates, mut scratch) = (Spelling::of_type(to), Vec::new());
            if !values().flatten().any(|value| Spelling::matters(candidates, value, &mut scratch)) {
                return text::read_values(values(), to);
            }
            let survey = || {
                self.table.survey_spelling(
                    index,
                    if is_guess { GUESSED_PARTS } else { usize::MAX },
                    &self.workers,
                )
            };
            reading = self.surveyed[index][usize::from(is_guess)]
                .get_or_init(survey)
                .as_ref()
                .map_err(Clone::clone)?;
            if let Some(spelling) = reading.ambiguous {
                if !is_guess {
                    self.unresolved[index].get_or_init(|| spelling);
                }
                return respelled(values(), to, None);
            }
        }
        read(values(), to, reading.spelling)
    }
}

/// `values` as `to`. No `spelling` is the standard one.
fn read<'a>(
    values: impl Iterator<Item = Option<&'a [u8]>>,
    to: &DataType,
    spelling: Option<Spelling>,
) -> Result<ArrayRef> {
    if spelling.is_some() { respelled(values, to, spelling) } else { text::read_values(values, to) }
}

/// `values` as `to`. Without a `spelling`, those whose meaning depends on one are null.
fn respelled<'a>(
    values: impl Iterator<Item = Option<&'a [u8]>>,
    to: &DataType,
    spelling: Option<Spelling>,
) -> Result<ArrayRef> {
    let (mut standard, mut scratch) = (BinaryBuilder::new(), Vec::new());
    for value in values {
        standard.append_option(match value {
            Some(value) if Spelling::matters(Spelling::of_type(to), value, &mut scratch) => {
                spelling.and_then(|spelling| spelling.standardise(value, &mut scratch))
            }
            other => other,
        });
    }
    text::read_values(standard.finish().iter(), to)
}

/// A pass over a table.
#[derive(Clone)]
pub struct CsvScan {
    pub reader: Arc<TableReader>,
    pub request: Arc<ScanRequest>,
}

impl Scan for CsvScan {
    fn part(&self, index: usize) -> Result<Option<Box<dyn Part>>> {
        let part = || Box::new(CsvPart { scan: self.clone(), index, chunk: None, next_row: 0 }) as _;
        Ok((index < self.reader.table.parts()).then(part))
    }
}

struct CsvPart {
    scan: CsvScan,
    index: usize,
    chunk: Option<Arc<SplitPart>>,
    next_row: usize,
}

impl CsvPart {
    /// How many of the next rows make a block.
    fn block_rows(&self, chunk: &SplitPart) -> usize {
        let CsvScan { reader, request } = &self.scan;
        let fixed: usize = request.columns.iter().map(|column| reader.fixed_bytes(column)).sum();
        let mut copies = vec![0; reader.declared.len()];
        for column in
            request.columns.iter().filter(|column| reader.data_type(column).primitive_width().is_none())
        {
            copies[column.index] += 1;
        }
        let copies = copies.into_iter().max().unwrap_or(0);
        let rest = &chunk.rows.list[self.next_row..];
        let fits = |rows: usize| {
            let text = chunk.rows.end(rest[rows - 1]) - rest[0].start as usize;
            rows * fixed + copies * text <= request.block_bytes
        };
        let mut rows = rest.len().min(request.block_rows.max(1));
        while rows > 1 && !fits(rows) {
            rows = rows.div_ceil(2);
        }
        rows
    }
}

impl Part for CsvPart {
    fn next(&mut self) -> Result<Option<Block>> {
        let chunk = match &self.chunk {
            Some(chunk) => chunk.clone(),
            None => self.chunk.insert(Arc::new(self.scan.reader.table.read(self.index)?)).clone(),
        };
        let rows = self.next_row..self.next_row + self.block_rows(&chunk);
        if rows.is_empty() {
            return Ok(None);
        }
        self.next_row = rows.end;
        let request = &self.scan.request;
        let text = TextRows { scan: self.scan.clone(), chunk, rows };
        let keys = (0..request.key_columns).map(|column| text.decode(column)).collect::<Result<_>>()?;
        Ok(Some(Block::deferred(text.rows.len(), keys, request.columns.len(), Box::new(text))))
    }
}

/// The rows of a block as they are in the file.
pub struct TextRows {
    scan: CsvScan,
    pub chunk: Arc<SplitPart>,
    pub rows: Range<usize>,
}

impl TextRows {
    /// The position in the file of a column of the block, if the column is that field's text.
    pub fn field_of(&self, column: usize) -> Option<usize> {
        let column = &self.scan.request.columns[column];
        self.chunk.position(column.index).filter(|_| self.scan.reader.data_type(column) == &DataType::Utf8)
    }
}

impl Deferred for TextRows {
    fn decode(&self, column: usize) -> Result<ArrayRef> {
        self.scan.reader.decode(&self.chunk, &self.scan.request.columns[column], self.rows.clone())
    }
}
