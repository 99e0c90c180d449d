//! CSV files as a [`Source`].

mod advice;
mod body;
mod chunk;
mod file;
mod footer;
mod headers;
mod input;
mod layout;
mod notes;
mod scan;
mod sniff;
mod table;

use std::sync::{Arc, OnceLock};

use arrow_array::{ArrayRef, cast::AsArray};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use runjoin::{Error, Result, Source};
use runjoin_runtime::workers::Workers;
use runjoin_table::source::{Access, Facts, Scan, ScanColumn, ScanRequest};

pub(super) use scan::TextRows;
use scan::{CsvScan, TableReader};
use table::CsvTable;

use super::types::ColumnReading;
use super::{CsvFile, CsvOptions};

/// The longest row, and so the longest field, that is sure to be read.
pub const MAX_ROW_BYTES: usize = 64 << 20;

/// Small enough that a part and its field positions stay in a core's cache.
const PART_BYTES: u64 = 512 << 10;

/// The parts from which sizes are estimated.
const SAMPLED_PARTS: usize = 3;

/// One or more CSV files as one table. Columns are matched by name, and null where a file lacks them.
#[derive(Debug)]
pub struct CsvSource {
    reader: Arc<TableReader>,
    schema: SchemaRef,
    part_bytes: u64,
    sizes: OnceLock<Result<Sizes>>,
}

/// Estimates for the whole table.
#[derive(Debug)]
struct Sizes {
    rows: u64,
    text_bytes: Vec<u64>,
    largest_part: usize,
}

impl CsvSource {
    /// If `typed`, reads the files once to give each column the type that holds all its values exactly.
    /// Otherwise every column is `Utf8`, and only the files' first and last lines are read.
    pub fn open(files: Vec<CsvFile>, options: &CsvOptions, typed: bool, workers: &Workers) -> Result<Self> {
        Self::open_in_parts_of(PART_BYTES, files, options, typed, workers)
    }

    /// Like [`Self::open`], with parts of about `part_bytes`. The rows are the same for any size.
    pub fn open_in_parts_of(
        part_bytes: u64,
        files: Vec<CsvFile>,
        options: &CsvOptions,
        typed: bool,
        workers: &Workers,
    ) -> Result<Self> {
        if files.is_empty() {
            return Err(Error::Usage("a CSV table needs at least one file".into()));
        }
        let part_bytes = part_bytes.clamp(1, MAX_ROW_BYTES as u64);
        let table = CsvTable::open(files, options, part_bytes, workers)?;
        let declared = match typed {
            true => table.survey(workers)?,
            false => {
                vec![ColumnReading::TEXT; table.names.len()]
            }
        };
        let fields = table
            .names
            .iter()
            .zip(&declared)
            .map(|(name, reading)| Field::new(name, reading.data_type.clone(), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let unresolved = vec![OnceLock::new(); declared.len()];
        let reader = TableReader {
            table,
            surveyed: vec![Default::default(); declared.len()],
            declared,
            unresolved,
            workers: workers.at_most(1),
        };
        Ok(Self { reader: Arc::new(reader), schema, part_bytes, sizes: OnceLock::new() })
    }

    /// The position among the files of the one that holds `part`, or `None` past the last part.
    pub fn file_of_part(&self, part: usize) -> Option<usize> {
        self.reader.table.file_of_part(part)
    }

    /// Whether the file at position `file` has the table's column at `column`.
    pub(crate) fn has_column(&self, file: usize, column: usize) -> bool {
        self.reader.table.positions[file].get(column).is_some_and(Option::is_some)
    }

    fn read_array(&self, index: usize, text: &ArrayRef, to: &DataType, is_guess: bool) -> Result<ArrayRef> {
        let bytes = arrow_cast::cast(text, &DataType::LargeBinary)?;
        self.reader.read_values(index, || bytes.as_binary::<i64>().iter(), to, is_guess)
    }

    fn estimate_sizes(&self) -> Result<Sizes> {
        let table = &self.reader.table;
        let mut sizes = Sizes { rows: 0, text_bytes: vec![0; table.names.len()], largest_part: 0 };
        let mut sampled = 0;
        for part in (0..table.parts()).step_by(table.parts().div_ceil(SAMPLED_PARTS).max(1)) {
            let chunk = table.read(part)?;
            sampled += chunk.rows.bytes.len() as u64;
            sizes.rows += chunk.len() as u64;
            sizes.largest_part = sizes.largest_part.max(chunk.rows.held_bytes());
            for (column, bytes) in sizes.text_bytes.iter_mut().enumerate() {
                *bytes += chunk.text_bytes(column, 0..chunk.len()) as u64;
            }
        }
        let all: u64 = table.files.iter().map(|file| file.body.span.end - file.body.span.start).sum();
        for size in sizes.text_bytes.iter_mut().chain([&mut sizes.rows]) {
            *size = (u128::from(*size) * u128::from(all) / u128::from(sampled.max(1))) as u64;
        }
        Ok(sizes)
    }
}

impl Source for CsvSource {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn is_text(&self) -> bool {
        true
    }

    fn read_text(&self, index: usize, text: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        self.read_array(index, text, to, false)
    }

    fn guess_text(&self, index: usize, text: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        self.read_array(index, text, to, true)
    }

    fn facts(&self, columns: &[ScanColumn]) -> Result<Facts> {
        /// About what is kept for each part, and for each column of each file.
        const RECORD_BYTES: usize = 96;
        let sizes = self.sizes.get_or_init(|| self.estimate_sizes()).as_ref().map_err(Error::clone)?;
        let bytes = |column: &ScanColumn| {
            let is_text = self.reader.data_type(column).primitive_width().is_none();
            sizes.rows * self.reader.fixed_bytes(column) as u64
                + u64::from(is_text) * sizes.text_bytes[column.index]
        };
        let table = &self.reader.table;
        Ok(Facts {
            access: Access::Seekable,
            rows: Some(sizes.rows),
            bytes: Some(columns.iter().map(bytes).sum()),
            sorted_by: Vec::new(),
            // Finding where a part starts may take reading the one before.
            part_bytes: sizes.largest_part + self.part_bytes as usize,
            extra_part_bytes: 0,
            optional_part_bytes: 0,
            held_bytes: RECORD_BYTES * (table.parts() + table.files.len() * table.names.len()),
        })
    }

    fn scan(&self, request: &ScanRequest) -> Result<Box<dyn Scan>> {
        Ok(Box::new(CsvScan { reader: self.reader.clone(), request: Arc::new(request.clone()) }))
    }

    fn notes(&self) -> Vec<String> {
        notes::notes(&self.reader)
    }
}
