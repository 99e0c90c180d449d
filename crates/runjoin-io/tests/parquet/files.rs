//! Making files, and reading them with runjoin and with the crate.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::SchemaRef;
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData};
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use runjoin::{Result, Source};
use runjoin_arrays::gather::Selection;
use runjoin_io::Compression;
use runjoin_io::parquet::{ParquetSink, ParquetSource};
use runjoin_table::sink::{Commit, Lane, Outbox, OutputInfo, Recipe, Sink, WrittenBytes};
use runjoin_table::source::{Block, ScanColumn, ScanRequest};
use runjoin_testkit::Value;

pub const AMPLE: usize = 1 << 30;

pub fn table<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter(columns).unwrap()
}

pub fn snappy() -> WriterPropertiesBuilder {
    WriterProperties::builder().set_compression(parquet::basic::Compression::SNAPPY)
}

pub fn written_by_crate(batch: &RecordBatch, properties: WriterPropertiesBuilder) -> Bytes {
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap().into()
}

/// The crate finds the pages through the offset indexes, so those are checked too.
pub fn read_by_crate(file: &Bytes) -> (Vec<RecordBatch>, Arc<ParquetMetaData>) {
    let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Required);
    let builder = ParquetRecordBatchReaderBuilder::try_new_with_options(file.clone(), options).unwrap();
    let metadata = builder.metadata().clone();
    (builder.build().unwrap().map(|batch| batch.unwrap()).collect(), metadata)
}

pub fn whole(batches: &[RecordBatch]) -> RecordBatch {
    arrow_select::concat::concat_batches(batches[0].schema_ref(), batches).unwrap()
}

pub fn open(bytes: &[u8]) -> Result<ParquetSource> {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    ParquetSource::open("test.parquet".into(), file)
}

/// A request for every column, none of them a key.
pub fn request(source: &ParquetSource, block_rows: usize, block_bytes: usize) -> ScanRequest {
    let columns = (0..source.schema().fields().len()).map(ScanColumn::declared).collect();
    ScanRequest { key_columns: 0, block_rows, block_bytes, ..ScanRequest::of_keys(columns) }
}

/// The blocks of each part, with nothing but their keys decoded.
pub fn parts(source: &ParquetSource, request: &ScanRequest) -> Result<Vec<Vec<Arc<Block>>>> {
    let (scan, mut parts) = (source.scan(request)?, Vec::new());
    while let Some(mut part) = scan.part(parts.len())? {
        let blocks = std::iter::from_fn(|| part.next().transpose());
        parts.push(blocks.map(|block| block.map(Arc::new)).collect::<Result<_>>()?);
    }
    Ok(parts)
}

pub fn rows_of(block: &Block) -> Result<Vec<Vec<Value>>> {
    let columns: Vec<_> =
        block.arrays(block.width())?.iter().map(|a| runjoin_testkit::read::values(a)).collect();
    Ok((0..block.rows()).map(|row| columns.iter().map(|column| column[row].clone()).collect()).collect())
}

pub fn all_rows(source: &ParquetSource, request: &ScanRequest) -> Result<Vec<Vec<Value>>> {
    let blocks = parts(source, request)?.concat();
    Ok(blocks.iter().map(|block| rows_of(block)).collect::<Result<Vec<_>>>()?.concat())
}

struct AtOnce;

impl Outbox for AtOnce {
    fn send(&mut self, _: usize, commit: Commit) -> Result<()> {
        commit()
    }
}

/// A sink, and the file that it writes.
pub struct Output {
    pub sink: ParquetSink,
    file: File,
}

impl Output {
    pub fn new(compression: impl Into<Option<Compression>>) -> Self {
        let file = tempfile::tempfile().unwrap();
        Self { sink: ParquetSink::new(Box::new(file.try_clone().unwrap()), compression), file }
    }

    pub fn bytes(mut self) -> Bytes {
        let mut bytes = Vec::new();
        self.file.rewind().and_then(|()| self.file.read_to_end(&mut bytes)).unwrap();
        bytes.into()
    }
}

/// One lane of a started sink.
pub struct Writer {
    output: Output,
    schema: SchemaRef,
    lane: Box<dyn Lane>,
}

impl Writer {
    pub fn new(
        schema: SchemaRef,
        compression: impl Into<Option<Compression>>,
        lane_bytes: usize,
    ) -> Result<Self> {
        let output = Output::new(compression);
        output.sink.start(&OutputInfo {
            is_ordered: false,
            schema: schema.clone(),
            sorted_by: Vec::new(),
            lanes: 1,
            lane_bytes,
            spill_dir: None,
        })?;
        Ok(Self { lane: output.sink.lane()?, output, schema })
    }

    pub fn push(&mut self, block: &Arc<Block>, rows: Selection) -> Result<()> {
        self.lane.push(Recipe::of_block(self.schema.clone(), block.clone(), rows, 1 << 20), &mut AtOnce)
    }

    pub fn push_columns(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let rows = columns[0].len();
        self.push(&Block::new(rows, columns.iter().cloned()).into(), Selection::range(0..rows))
    }

    pub fn end_part(&mut self) -> Result<()> {
        self.lane.end_part(&mut AtOnce)
    }

    pub fn flush(&mut self) -> Result<()> {
        self.lane.flush(&mut AtOnce)
    }

    pub fn finish(self) -> Result<Bytes> {
        Ok(self.finish_and_tell()?.0)
    }

    pub fn finish_and_tell(mut self) -> Result<(Bytes, WrittenBytes)> {
        self.flush()?;
        self.output.sink.finish()?;
        let written = self.output.sink.written().expect("the sink was started");
        Ok((self.output.bytes(), written))
    }
}

pub fn written(batch: &RecordBatch, lane_bytes: usize) -> Result<Bytes> {
    let mut writer = Writer::new(batch.schema(), Compression::Snappy, lane_bytes)?;
    writer.push_columns(batch.columns())?;
    writer.finish()
}

/// Every row of `source`, in order.
pub fn converted(source: &ParquetSource, compression: impl Into<Option<Compression>>) -> Result<Bytes> {
    let mut writer = Writer::new(source.schema(), compression, AMPLE)?;
    for part in parts(source, &request(source, 7000, AMPLE))? {
        part.iter().try_for_each(|block| writer.push(block, Selection::range(0..block.rows())))?;
        writer.end_part()?;
    }
    writer.finish()
}
