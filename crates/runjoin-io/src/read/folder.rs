//! The files of a folder or glob, with a column for each name in their `name=value` folders.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, StringArray, new_null_array};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use foldhash::HashSet;
use runjoin::{Error, Result, Source};
use runjoin_arrays::runs::value_type;
use runjoin_arrays::size::physical_bytes;
use runjoin_arrays::{meaning, text};
use runjoin_table::source::{Facts, Part, ReadAs, Scan, ScanColumn, ScanRequest, Skipped};

use super::listing::{Listed, Listing};
use super::rearrange::{Rearrangement, Supply};

/// Files that are read as one table. They are numbered as in their [`Listing`].
pub trait FileSet: Send + Sync {
    /// The file that a part comes from; `None` past the last part.
    fn file_of_part(&self, part: usize) -> Option<usize>;

    /// Whether `file` has the table's column at `column`.
    fn has_column(&self, file: usize, column: usize) -> bool;
}

pub struct Folder {
    table: Arc<dyn Source>,
    files: Arc<dyn FileSet>,
    listing: Listing,
    schema: SchemaRef,
    /// For each column that some file gets from its folders, each file's value as text. It is null for a file that
    /// has the column itself.
    partitions: Vec<Option<StringArray>>,
}

impl Folder {
    /// `table` is that of `files`. A file that has a partition column itself keeps its own values.
    pub fn new(table: Arc<dyn Source>, files: Arc<dyn FileSet>, listing: Listing) -> Self {
        let own = table.schema();
        let (mut fields, mut partitions) = (own.fields().to_vec(), vec![None; own.fields().len()]);
        let mut seen = HashSet::default();
        let names = listing.files.iter().flat_map(|file| &file.partition).map(|(name, _)| name);
        for name in names.filter(|name| seen.insert(name.to_lowercase())) {
            // A column that every file has under another spelling may be another thing.
            let is_respelled = |&column: &usize| {
                own.field(column).name().to_lowercase() == name.to_lowercase()
                    && !(0..listing.files.len()).all(|file| files.has_column(file, column))
            };
            let column = own.index_of(name).ok().or_else(|| (0..own.fields().len()).find(is_respelled));
            let has_own = |file: usize| column.is_some_and(|column| files.has_column(file, column));
            let listed = listing.files.iter().enumerate();
            let values: StringArray =
                listed.map(|(at, file)| value_of(file, name).filter(|_| !has_own(at))).collect();
            let Some(column) = column else {
                fields.push(Arc::new(Field::new(name, type_of(&values), true)));
                partitions.push(Some(values));
                continue;
            };
            if values.null_count() < values.len() {
                if let Err(cause) = typed(&values, fields[column].data_type()) {
                    fields[column] = meaning::refused(Field::clone(&fields[column]), cause).into();
                }
                partitions[column] = Some(values);
            }
        }
        let schema = Arc::new(Schema::new_with_metadata(fields, own.metadata().clone()));
        Self { table, files, listing, schema, partitions }
    }

    /// Whether the column at `index` is one that files have, rather than only their folders.
    fn is_stored(&self, index: usize) -> bool {
        index < self.table.schema().fields().len()
    }

    /// Where the values of `column` come from.
    fn origin(&self, column: &ScanColumn) -> Result<Origin> {
        let field = self.schema.field(column.index);
        meaning::check_readable(field)?;
        let Some(texts) = &self.partitions[column.index] else { return Ok(Origin::Files) };
        let values = match &column.read_as {
            ReadAs::Text => Arc::new(texts.clone()),
            ReadAs::Type(to) => text::read_as(texts, to)?,
            ReadAs::Declared => typed(texts, field.data_type())?,
        };
        Ok(if self.is_stored(column.index) {
            Origin::Either(values, texts.clone())
        } else {
            Origin::Folders(values)
        })
    }
}

/// Where a column's values come from. The arrays have a value for each file.
enum Origin {
    Files,
    Folders(ArrayRef),
    /// The folders, for each file that has a text here.
    Either(ArrayRef, StringArray),
}

/// The names of folders as the values of a column.
fn typed(texts: &StringArray, to: &DataType) -> Result<ArrayRef> {
    let values = text::read_as(texts, value_type(to)).unwrap_or_else(|_| new_null_array(to, texts.len()));
    let nulls = values.logical_nulls();
    let is_unread =
        |&file: &usize| texts.is_valid(file) && nulls.as_ref().is_some_and(|nulls| nulls.is_null(file));
    match (0..texts.len()).find(is_unread) {
        Some(file) => Err(Error::Data(format!(
            "it is {to} in the files that have it, but {:?} in a folder's name; rename that folder",
            texts.value(file)
        ))),
        None => meaning::widen(&values, to),
    }
}

fn value_of<'a>(file: &'a Listed, name: &str) -> Option<&'a str> {
    file.partition
        .iter()
        .rfind(|(own, _)| own == name || own.to_lowercase() == name.to_lowercase())?
        .1
        .as_deref()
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
        self.table.is_text()
    }

    fn read_text(&self, index: usize, text: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        match self.is_stored(index) {
            true => self.table.read_text(index, text, to),
            false => text::read_as(text, to),
        }
    }

    fn guess_text(&self, index: usize, text: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        match self.is_stored(index) {
            true => self.table.guess_text(index, text, to),
            false => text::read_as(text, to),
        }
    }

    fn facts(&self, columns: &[ScanColumn]) -> Result<Facts> {
        let (mut own, mut row_bytes) = (Vec::new(), 0);
        for column in columns {
            match self.origin(column)? {
                Origin::Folders(values) => row_bytes += (physical_bytes(&values) / values.len()) as u64,
                Origin::Files | Origin::Either(..) => own.push(column.clone()),
            }
        }
        let facts = self.table.facts(&own)?;
        let added = facts.rows.unwrap_or(0).saturating_mul(row_bytes);
        Ok(Facts { bytes: facts.bytes.map(|bytes| bytes.saturating_add(added)), ..facts })
    }

    fn scan(&self, request: &ScanRequest) -> Result<Box<dyn Scan>> {
        let origins = request.columns.iter().map(|column| self.origin(column)).collect::<Result<Vec<_>>>()?;
        let scan = self.table.scan(&rearrangement(request, &origins, 0).request)?;
        Ok(Box::new(FolderScan { scan, files: self.files.clone(), request: request.clone(), origins }))
    }

    fn note_on_key(&self, index: usize) -> Option<String> {
        let name = self.schema.field(index).name();
        let has_it = |at: usize, file: &Listed| {
            (self.is_stored(index) && self.files.has_column(at, index))
                || file.partition.iter().any(|(own, _)| own.to_lowercase() == name.to_lowercase())
        };
        let mut lacking = self.listing.files.iter().enumerate().filter(|&(at, file)| !has_it(at, file));
        let first = lacking.next()?.1.path.display();
        Some(match lacking.count() {
            0 => format!("{first} has no column {name:?}, so the keys of its rows are null"),
            more => {
                format!("{first} and {more} more have no column {name:?}, so the keys of their rows are null")
            }
        })
    }

    fn notes(&self) -> Vec<String> {
        self.table.notes().into_iter().chain(self.listing.notes()).collect()
    }
}

/// Its request is the same for every `file`.
fn rearrangement(request: &ScanRequest, origins: &[Origin], file: usize) -> Rearrangement {
    let supplies = request.columns.iter().zip(origins).map(|(column, origin)| match origin {
        Origin::Folders(values) => Supply::Constant(values.slice(file, 1)),
        Origin::Either(values, texts) if texts.is_valid(file) => {
            Supply::Instead(column.clone(), values.slice(file, 1))
        }
        Origin::Files | Origin::Either(..) => Supply::Read(column.clone(), None),
    });
    Rearrangement::new("a partition", request, supplies.collect())
}

struct FolderScan {
    scan: Box<dyn Scan>,
    files: Arc<dyn FileSet>,
    request: ScanRequest,
    origins: Vec<Origin>,
}

impl Scan for FolderScan {
    fn part(&self, index: usize) -> Result<Option<Box<dyn Part>>> {
        let found = self.scan.part(index)?.zip(self.files.file_of_part(index));
        Ok(found.map(|(part, file)| rearrangement(&self.request, &self.origins, file).apply(part)))
    }

    fn skipped(&self) -> Skipped {
        self.scan.skipped()
    }
}
