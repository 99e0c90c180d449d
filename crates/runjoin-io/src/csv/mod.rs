//! CSV and TSV.
#![allow(missing_docs)]

mod options;

use arrow_schema::SchemaRef;
use runjoin::output::{Lane, OutputInfo, Sink};
use runjoin::source::{Facts, Scan, ScanColumn, ScanRequest};
use runjoin::workers::Workers;
use runjoin::{Error, Result, Source};

pub use options::{CsvFile, CsvOptions, parse_delimiter};

fn unsupported<T>() -> Result<T> {
    Err(Error::Usage("CSV is not supported yet".into()))
}

pub struct CsvSource(SchemaRef);

impl CsvSource {
    pub fn open(_: Vec<CsvFile>, _: &CsvOptions, _typed: bool, _: &Workers) -> Result<Self> {
        unsupported()
    }
}

impl Source for CsvSource {
    fn schema(&self) -> SchemaRef {
        self.0.clone()
    }
    fn facts(&self, _: &[ScanColumn]) -> Result<Facts> {
        unsupported()
    }
    fn scan(&self, _: &ScanRequest) -> Result<Box<dyn Scan>> {
        unsupported()
    }
}

pub struct CsvSink;

impl CsvSink {
    pub fn new(_: crate::Destination, _delimiter: u8) -> Self {
        Self
    }
}

impl Sink for CsvSink {
    fn start(&self, _: &OutputInfo) -> Result<()> {
        unsupported()
    }
    fn lane(&self) -> Result<Box<dyn Lane>> {
        unsupported()
    }
    fn finish(&self) -> Result<()> {
        unsupported()
    }
}
