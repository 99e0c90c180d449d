//! Reading a Parquet file.
//!
//! A part is a row group, or a piece of a very large one. Opening it leaves out the rows that statistics rule
//! out (`skip`) and cuts the rest into blocks of bounded size (`blocks`, `measure`). Each column then has its
//! own cursor (`coded`, `general` or `parked`), which moves only when a block is asked for that column.
//! Pages that take more memory than the part has (`demand`) are first `cut` into small ones.

mod blocks;
mod checked;
mod coded;
mod cut;
mod demand;
mod facts;
mod file;
mod footer;
mod general;
mod leaf_pages;
mod levels;
mod measure;
mod mend;
mod pages;
mod parked;
mod part;
mod skip;
mod types;

use std::fs::File;
use std::sync::Arc;

use arrow_schema::SchemaRef;
use runjoin::{Error, Result, Source};
use runjoin_table::source::{Facts, Part, Scan, ScanColumn, ScanRequest, Skipped};

pub(super) use coded::Codes;
use file::ParquetFile;
pub(super) use leaf_pages::LeafPages;
pub(super) use levels::OpenPage;
pub(super) use part::{OpenPart, StoredBlock};
use part::{PendingPart, ScanContext};

use crate::ranged::{Contents, LocalFile};

/// A Parquet file as the input of a join. Columns other than keys are decoded only for blocks that need them.
///
/// ```no_run
/// use runjoin_io::parquet::ParquetSource;
///
/// let orders = ParquetSource::open("orders.parquet".into(), std::fs::File::open("orders.parquet")?)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct ParquetSource {
    file: Arc<ParquetFile>,
}

impl ParquetSource {
    /// Reads the footer of `file`, which messages call `name`.
    pub fn open(name: String, file: File) -> Result<Self> {
        Self::open_in_parts(name, file, 1)
    }

    /// Whether any Parquet reader that is asked for this schema gives the same values. It does not where runjoin
    /// converts or refuses a column.
    pub fn is_as_stored(&self) -> bool {
        self.file.columns.iter().all(|column| column.assembly.is_as_stored())
            && (0..self.file.columns.len()).all(|column| self.file.check_readable(column).is_ok())
    }

    /// Like [`Self::open`], with large row groups cut so that about `parts` threads can read at once. The chunks of
    /// one that is cut cannot be copied into another Parquet file.
    pub fn open_in_parts(name: String, file: File, parts: usize) -> Result<Self> {
        let bytes = LocalFile::contents(file)
            .map_err(|cause| Error::io(format_args!("cannot read {name}"), &cause))?;
        Self::of_contents(name, bytes, parts)
    }

    /// Like [`Self::open_in_parts`], wherever the bytes are.
    pub fn of_contents(name: String, bytes: Contents, parts: usize) -> Result<Self> {
        Ok(Self { file: Arc::new(ParquetFile::open(name, bytes, parts)?) })
    }

    /// About the most memory that opening `bytes` takes. Whatever is wrong with them is left for that to report.
    pub(crate) fn footer_bytes(bytes: &Contents) -> usize {
        footer::memory(bytes).unwrap_or(0)
    }
}

impl Source for ParquetSource {
    fn schema(&self) -> SchemaRef {
        self.file.schema.clone()
    }

    fn facts(&self, columns: &[ScanColumn]) -> Result<Facts> {
        self.file.guard(|| facts::of(&self.file, columns))
    }

    fn scan(&self, request: &ScanRequest) -> Result<Box<dyn Scan>> {
        Ok(Box::new(FileScan(Arc::new(ScanContext::new(self.file.clone(), request.clone())?))))
    }
}

struct FileScan(Arc<ScanContext>);

impl Scan for FileScan {
    fn part(&self, index: usize) -> Result<Option<Box<dyn Part>>> {
        Ok((index < self.0.file.parts.len()).then(|| Box::new(PendingPart::new(self.0.clone(), index)) as _))
    }

    fn skipped(&self) -> Skipped {
        self.0.skipped()
    }
}
