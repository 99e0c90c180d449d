//! Reading a Parquet file, a row group to a part.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use arrow_schema::SchemaRef;
use bytes::{Buf, Bytes};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::file::reader::{ChunkReader, Length};
use runjoin::error::contain_panic;
use runjoin::source::{Access, Block, Facts, Part, Scan, ScanColumn, ScanRequest};
use runjoin::{Error, Result, Source};

/// A Parquet file as the input of a join.
#[derive(Clone)]
pub struct ParquetSource {
    name: String,
    file: Positioned,
    metadata: ArrowReaderMetadata,
}

#[derive(Clone)]
struct Positioned(Arc<File>);

impl Length for Positioned {
    fn len(&self) -> u64 {
        self.0.as_ref().len()
    }
}

impl ChunkReader for Positioned {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(self.get_bytes(start, self.len().saturating_sub(start).min(1 << 16) as usize)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        let mut bytes = vec![0; length];
        self.0.read_exact_at(&mut bytes, start)?;
        Ok(bytes.into())
    }
}

fn invalid(name: &str, cause: impl std::fmt::Display) -> Error {
    Error::Data(format!("{name} is not a valid Parquet file: {cause}"))
}

impl ParquetSource {
    /// Reads the footer of `file`, which messages call `name`.
    pub fn open(name: String, file: File) -> Result<Self> {
        let file = Positioned(Arc::new(file));
        let load = || ArrowReaderMetadata::load(&file, Default::default()).map_err(|e| invalid(&name, e));
        Ok(Self { metadata: contain_panic(&name, load)?, name, file })
    }
}

impl Source for ParquetSource {
    fn schema(&self) -> SchemaRef {
        self.metadata.schema().clone()
    }

    fn facts(&self, _: &[ScanColumn]) -> Result<Facts> {
        let rows = self.metadata.metadata().file_metadata().num_rows() as u64;
        Ok(Facts { access: Access::Seekable, rows: Some(rows), ..Facts::default() })
    }

    fn scan(&self, request: &ScanRequest) -> Result<Box<dyn Scan>> {
        Ok(Box::new(FileScan(self.clone(), request.clone())))
    }
}

struct FileScan(ParquetSource, ScanRequest);

impl Scan for FileScan {
    fn part(&self, index: usize) -> Result<Option<Box<dyn Part>>> {
        let Self(source, request) = self;
        if index >= source.metadata.metadata().num_row_groups() {
            return Ok(None);
        }
        let mut roots: Vec<usize> = request.columns.iter().map(|column| column.index).collect();
        roots.sort_unstable();
        roots.dedup();
        let positions =
            request.columns.iter().map(|c| roots.partition_point(|&root| root < c.index)).collect();
        let reader =
            ParquetRecordBatchReaderBuilder::new_with_metadata(source.file.clone(), source.metadata.clone())
                .with_projection(ProjectionMask::roots(source.metadata.parquet_schema(), roots))
                .with_row_groups(vec![index])
                .with_batch_size(request.block_rows)
                .build()
                .map_err(|cause| invalid(&source.name, cause))?;
        Ok(Some(Box::new(GroupPart { name: source.name.clone(), reader, positions })))
    }
}

struct GroupPart {
    name: String,
    reader: ParquetRecordBatchReader,
    positions: Vec<usize>,
}

impl Part for GroupPart {
    fn next(&mut self) -> Result<Option<Block>> {
        let read = || self.reader.next().transpose().map_err(|cause| invalid(&self.name, cause));
        Ok(contain_panic(&self.name, read)?.map(|batch| {
            Block::new(batch.num_rows(), self.positions.iter().map(|&at| batch.column(at).clone()))
        }))
    }
}
