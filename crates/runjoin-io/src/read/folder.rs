//! The files of a folder or glob, with a column for each name in their `name=value` folders.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, StringArray};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use runjoin::size::physical_bytes;
use runjoin::source::{Facts, Part, ReadAs, Scan, ScanColumn, ScanRequest, Skipped};
use runjoin::{Result, Source, text};

use super::listing::{Listed, Listing};
use super::rearrange::{Rearrangement, Supply};

/// Gives the file that a part comes from.
pub type FileOfPart = Arc<dyn Fn(usize) -> Option<usize> + Send + Sync>;

pub struct Folder {
    files: Arc<dyn Source>,
    file_of_part: FileOfPart,
    schema: SchemaRef,
    /// For each column after the files' own, each file's value as text.
    partitions: Vec<StringArray>,
    notes: Vec<String>,
}

impl Folder {
    /// A column that the files have themselves is not added again.
    pub fn new(files: Arc<dyn Source>, file_of_part: FileOfPart, listing: Listing) -> Self {
        let own = files.schema();
        let (mut fields, mut partitions) = (own.fields().to_vec(), Vec::new());
        for (name, _) in listing.files.iter().flat_map(|file| &file.partition) {
            if fields.iter().all(|field| field.name() != name) {
                let values: StringArray = listing.files.iter().map(|file| value_of(file, name)).collect();
                fields.push(Arc::new(Field::new(name, type_of(&values), true)));
                partitions.push(values);
            }
        }
        let schema = Arc::new(Schema::new_with_metadata(fields, own.metadata().clone()));
        Self { files, file_of_part, schema, partitions, notes: listing.notes() }
    }

    /// Each file's value, if `column` is a partition column.
    fn values(&self, column: &ScanColumn) -> Result<Option<ArrayRef>> {
        let own = self.schema.fields().len() - self.partitions.len();
        let Some(values) = column.index.checked_sub(own).map(|at| &self.partitions[at]) else {
            return Ok(None);
        };
        Ok(Some(match (&column.read_as, self.schema.field(column.index).data_type()) {
            (ReadAs::Text, _) | (ReadAs::Declared, DataType::Utf8) => Arc::new(values.clone()),
            (ReadAs::Type(to), _) | (ReadAs::Declared, to) => text::read_as(values, to)?,
        }))
    }
}

fn value_of<'a>(file: &'a Listed, name: &str) -> Option<&'a str> {
    file.partition.iter().rfind(|(own, _)| own == name)?.1.as_deref()
}

/// Integers or dates if every value is one and would be written the same way again; else text.
fn type_of(values: &StringArray) -> DataType {
    fn survives<T: std::str::FromStr + ToString>(values: &StringArray) -> bool {
        values.iter().flatten().all(|text| text.parse().is_ok_and(|value: T| value.to_string() == text))
    }
    if values.null_count() == values.len() {
        DataType::Utf8
    } else if survives::<i64>(values) {
        DataType::Int64
    } else if survives::<chrono::NaiveDate>(values) && values.iter().flatten().all(|text| text.len() == 10) {
        DataType::Date32
    } else {
        DataType::Utf8
    }
}

impl Source for Folder {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn is_text(&self) -> bool {
        self.files.is_text()
    }

    fn read_text(&self, index: usize, text: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        match index < self.files.schema().fields().len() {
            true => self.files.read_text(index, text, to),
            false => text::read_as(text, to),
        }
    }

    fn guess_text(&self, index: usize, text: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        match index < self.files.schema().fields().len() {
            true => self.files.guess_text(index, text, to),
            false => text::read_as(text, to),
        }
    }

    fn facts(&self, columns: &[ScanColumn]) -> Result<Facts> {
        let (mut own, mut row_bytes) = (Vec::new(), 0);
        for column in columns {
            match self.values(column)? {
                Some(values) => row_bytes += (physical_bytes(&values) / values.len()) as u64,
                None => own.push(column.clone()),
            }
        }
        let facts = self.files.facts(&own)?;
        let added = facts.rows.unwrap_or(0).saturating_mul(row_bytes);
        Ok(Facts { bytes: facts.bytes.map(|bytes| bytes.saturating_add(added)), ..facts })
    }

    fn scan(&self, request: &ScanRequest) -> Result<Box<dyn Scan>> {
        let values = request.columns.iter().map(|column| self.values(column)).collect::<Result<Vec<_>>>()?;
        let scan = self.files.scan(&rearrangement(request, &values, 0).request)?;
        Ok(Box::new(FolderScan {
            scan,
            file_of_part: self.file_of_part.clone(),
            request: request.clone(),
            values,
        }))
    }

    fn notes(&self) -> Vec<String> {
        self.files.notes().into_iter().chain(self.notes.clone()).collect()
    }
}

/// Its request is the same for every `file`.
fn rearrangement(request: &ScanRequest, values: &[Option<ArrayRef>], file: usize) -> Rearrangement {
    let supplies = request.columns.iter().zip(values).map(|(column, values)| match values {
        Some(values) => Supply::Constant(values.slice(file, 1)),
        None => Supply::Read(column.clone(), None),
    });
    Rearrangement::new("a partition", request, supplies.collect())
}

struct FolderScan {
    scan: Box<dyn Scan>,
    file_of_part: FileOfPart,
    request: ScanRequest,
    values: Vec<Option<ArrayRef>>,
}

impl Scan for FolderScan {
    fn part(&self, index: usize) -> Result<Option<Box<dyn Part>>> {
        let found = self.scan.part(index)?.zip((self.file_of_part)(index));
        Ok(found.map(|(part, file)| rearrangement(&self.request, &self.values, file).apply(part)))
    }

    fn skipped(&self) -> Skipped {
        self.scan.skipped()
    }
}
