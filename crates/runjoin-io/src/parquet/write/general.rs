//! Nested and rare types, encoded by the crate's Arrow writer as a file of one column, whose chunks are kept.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{FieldRef, Schema, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::file::properties::WriterProperties;
use runjoin::Result;
use runjoin::error::contain_panic;

use super::chunk::Chunk;
use super::compress::codec_of;
use super::schema::{cannot_write, unexpected_null};
use crate::Compression;
use crate::parquet::format::page::Pages;
use crate::parquet::format::scratch::Scratch;
use crate::parquet::format::storage::Storage;

const NAME: &str = "the output";

/// The chunks of one column of a row group.
pub struct GeneralEncoder {
    schema: SchemaRef,
    properties: WriterProperties,
    writer: ArrowWriter<Vec<u8>>,
    /// For each leaf, the pages that have been set aside.
    earlier: Vec<Chunk>,
}

fn open(schema: &SchemaRef, properties: WriterProperties) -> Result<ArrowWriter<Vec<u8>>> {
    let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
    let writer = ArrowWriter::try_new_with_options(Vec::new(), schema.clone(), options);
    writer.map_err(|cause| cannot_write(schema.field(0), cause))
}

impl GeneralEncoder {
    pub fn new(field: &FieldRef, compression: Compression, page_bytes: usize) -> Result<Self> {
        let properties = WriterProperties::builder()
            .set_compression(codec_of(compression).into())
            .set_max_row_group_row_count(None)
            .set_data_page_size_limit(page_bytes)
            // Each row of an open page takes 8 bytes as a dictionary code, however small it is once encoded.
            .set_data_page_row_count_limit(page_bytes / 8)
            .set_dictionary_page_size_limit(2 * page_bytes)
            .build();
        let schema = Arc::new(Schema::new([field.clone()]));
        Ok(Self { writer: open(&schema, properties.clone())?, schema, properties, earlier: Vec::new() })
    }

    pub fn push(&mut self, array: ArrayRef) -> Result<()> {
        let field = self.schema.field(0);
        if !field.is_nullable() && array.null_count() > 0 {
            return Err(unexpected_null(field));
        }
        let batch = RecordBatch::try_new(self.schema.clone(), vec![array])?;
        let write = || self.writer.write(&batch).map_err(|cause| cannot_write(field, cause));
        contain_panic(format_args!("column {:?}", field.name()), write)
    }

    /// Its pages count twice, since they are copied together when it finishes.
    pub fn memory(&self) -> usize {
        self.writer.memory_size() + self.writer.in_progress_size()
    }

    /// Moves the pages so far out of memory. A chunk has one dictionary at most, so those that follow are plain.
    pub fn set_pages_aside(&mut self, scratch: &mut Scratch) -> Result<()> {
        let mut chunks = self.all_pages()?;
        chunks
            .iter_mut()
            .flat_map(|chunk| &mut chunk.pieces)
            .try_for_each(|piece| piece.set_aside(scratch))?;
        self.earlier = chunks;
        let plain = self.properties.clone().into_builder().set_dictionary_enabled(false);
        self.writer = open(&self.schema, plain.build())?;
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Chunk>> {
        self.all_pages()
    }

    fn all_pages(&mut self) -> Result<Vec<Chunk>> {
        let earlier = std::mem::take(&mut self.earlier);
        if self.writer.in_progress_rows() == 0 {
            return Ok(earlier);
        }
        let latest = self.close_writer()?;
        if earlier.is_empty() {
            return Ok(latest);
        }
        Ok(earlier.into_iter().zip(latest).map(|(earlier, latest)| earlier.followed_by(latest)).collect())
    }

    fn close_writer(&mut self) -> Result<Vec<Chunk>> {
        let size = self.writer.in_progress_size();
        self.writer.inner_mut().reserve(size);
        let metadata = self.writer.finish().map_err(|cause| cannot_write(self.schema.field(0), cause))?;
        let storage = Storage::Memory(std::mem::take(self.writer.inner_mut()).into());
        let group = metadata.row_group(0);
        let chunks = group.columns().iter().enumerate().map(|(leaf, chunk)| {
            let pages = Pages::read(&storage, chunk, group.num_rows() as usize)?;
            Chunk::stored(NAME, &storage, chunk, pages, metadata.file_metadata().column_order(leaf))
        });
        chunks.collect::<Result<_, _>>().map_err(|fault| fault.in_file(NAME))
    }
}
