//! Nested and rare types, encoded by the crate's Arrow writer as a file of one column, whose chunks are kept.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow_array::types::{Float16Type, Float32Type, Float64Type};
use arrow_array::{ArrayRef, ArrowPrimitiveType, RecordBatch, cast::AsArray, make_array};
use arrow_data::ArrayData;
use arrow_schema::{DataType, FieldRef, Schema, SchemaRef};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::ColumnOrder;
use parquet::file::properties::WriterProperties;
use runjoin::Result;
use runjoin_arrays::encoding::distinct_values;
use runjoin_runtime::error::contain_bug;

use super::chunk::FinishedChunk;
use super::compress::codec_of;
use super::errors::{cannot_write, unexpected_null};
use crate::Compression;
use crate::parquet::format::annotations::leaf_count;
use crate::parquet::format::page::Pages;
use crate::parquet::format::scratch::Scratch;
use crate::ranged::Contents;

const NAME: &str = "the output";

/// The chunks of one column of a row group.
pub struct GeneralEncoder {
    schema: SchemaRef,
    properties: WriterProperties,
    /// From the first rows on, and again after pages have been set aside.
    writer: Option<ArrowWriter<Vec<u8>>>,
    /// For each leaf, the pages that have been set aside.
    earlier: Vec<FinishedChunk>,
    /// For each leaf.
    has_nan: Vec<bool>,
}

impl GeneralEncoder {
    pub fn new(field: &FieldRef, compression: Compression, page_bytes: usize) -> Self {
        let properties = WriterProperties::builder()
            .set_compression(codec_of(compression).into())
            .set_max_row_group_row_count(None)
            .set_data_page_size_limit(page_bytes)
            // Each row of an open page takes 8 bytes as a dictionary code, however small it is once encoded.
            .set_data_page_row_count_limit(page_bytes / 8)
            .set_dictionary_page_size_limit(2 * page_bytes)
            .build();
        Self {
            schema: Arc::new(Schema::new([field.clone()])),
            properties,
            writer: None,
            earlier: Vec::new(),
            has_nan: vec![false; leaf_count(field)],
        }
    }

    /// A chunk has one dictionary at most, and none for a leaf whose `first` values hardly repeat.
    fn open(&self, first: &ArrayRef) -> Result<ArrowWriter<Vec<u8>>> {
        let refusal = |cause| cannot_write(self.schema.field(0), cause);
        let mut properties =
            self.properties.clone().into_builder().set_dictionary_enabled(self.earlier.is_empty());
        let leaves = ArrowSchemaConverter::new().convert(&self.schema).map_err(refusal)?;
        for (leaf, values) in leaves.columns().iter().zip(leaves_of(first.to_data())) {
            if hardly_repeat(&values)? {
                properties = properties.set_column_dictionary_enabled(leaf.path().clone(), false);
            }
        }
        let options =
            ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
        ArrowWriter::try_new_with_options(Vec::new(), self.schema.clone(), options).map_err(refusal)
    }

    pub fn push(&mut self, array: ArrayRef) -> Result<()> {
        let field = self.schema.field(0);
        if !field.is_nullable() && array.null_count() > 0 {
            return Err(unexpected_null(field));
        }
        for (has_nan, values) in self.has_nan.iter_mut().zip(leaves_of(array.to_data())) {
            *has_nan = *has_nan || any_is_nan(&values);
        }
        let writer = self.writer.take().map_or_else(|| self.open(&array), Ok)?;
        let (writer, batch) =
            (self.writer.insert(writer), RecordBatch::try_new(self.schema.clone(), vec![array])?);
        let write = || writer.write(&batch).map_err(|cause| cannot_write(field, cause));
        contain_bug(write)
    }

    /// Its pages count twice, since they are copied together when it finishes.
    pub fn memory(&self) -> usize {
        self.writer.as_ref().map_or(0, |writer| writer.memory_size() + writer.in_progress_size())
    }

    /// Moves the pages so far out of memory.
    pub fn set_pages_aside(&mut self, scratch: &mut Scratch) -> Result<()> {
        let mut chunks = self.all_pages()?;
        chunks
            .iter_mut()
            .flat_map(|chunk| &mut chunk.pieces)
            .try_for_each(|piece| piece.set_aside(scratch))?;
        self.earlier = chunks;
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<FinishedChunk>> {
        self.all_pages()
    }

    fn all_pages(&mut self) -> Result<Vec<FinishedChunk>> {
        let earlier = std::mem::take(&mut self.earlier);
        let Some(writer) = self.writer.take() else { return Ok(earlier) };
        let latest = self.close(writer)?;
        if earlier.is_empty() {
            return Ok(latest);
        }
        Ok(earlier.into_iter().zip(latest).map(|(earlier, latest)| earlier.followed_by(latest)).collect())
    }

    fn close(&self, mut writer: ArrowWriter<Vec<u8>>) -> Result<Vec<FinishedChunk>> {
        let size = writer.in_progress_size();
        writer.inner_mut().reserve(size);
        let metadata = writer.finish().map_err(|cause| cannot_write(self.schema.field(0), cause))?;
        let contents: Contents = Arc::new(bytes::Bytes::from(std::mem::take(writer.inner_mut())));
        let group = metadata.row_group(0);
        let chunks = group.columns().iter().enumerate().map(|(leaf, chunk)| {
            let pages = Pages::read(&contents, chunk, group.num_rows() as usize)?;
            // Bounds leave out NaN, and readers for which it is the greatest value would then skip its rows.
            let order = if self.has_nan[leaf] {
                ColumnOrder::UNDEFINED
            } else {
                metadata.file_metadata().column_order(leaf)
            };
            FinishedChunk::stored(NAME, &contents, chunk, pages, order)
        });
        chunks.collect::<Result<_, _>>().map_err(|fault| fault.in_file(NAME))
    }
}

/// The arrays that hold the values of `data`, in the order of Parquet's columns.
fn leaves_of(data: ArrayData) -> Vec<ArrayRef> {
    match data.child_data() {
        [] => vec![make_array(data)],
        children => children.iter().cloned().flat_map(leaves_of).collect(),
    }
}

fn any_is_nan(values: &ArrayRef) -> bool {
    fn of<T: ArrowPrimitiveType>(values: &ArrayRef, is_nan: impl Fn(T::Native) -> bool) -> bool {
        let values = values.as_primitive::<T>();
        // The first test has no branches. What lies under a null is any bits.
        values.values().iter().fold(false, |any, &value| any | is_nan(value))
            && values.iter().flatten().any(is_nan)
    }
    match values.data_type() {
        DataType::Float16 => of::<Float16Type>(values, |value| value.is_nan()),
        DataType::Float32 => of::<Float32Type>(values, f32::is_nan),
        DataType::Float64 => of::<Float64Type>(values, f64::is_nan),
        _ => false,
    }
}

/// Whether a dictionary of values like these would only fill up, and be given up.
fn hardly_repeat(values: &ArrayRef) -> Result<bool> {
    const SAMPLE: RangeInclusive<usize> = 400..=2048;
    /// Among values drawn at random, that is about how many different ones there are.
    const PAIRS_A_REPEAT: usize = 50_000;
    let sample = values.slice(0, values.len().min(*SAMPLE.end()));
    let count = sample.len() - sample.logical_null_count();
    if count < *SAMPLE.start() || sample.data_type() == &DataType::Boolean {
        return Ok(false);
    }
    Ok((count - distinct_values(&sample)?.0.len()) * PAIRS_A_REPEAT < count * count / 2)
}
