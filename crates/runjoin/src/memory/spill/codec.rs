//! Columns as bytes, in Arrow's IPC form, which keeps runs and dictionaries.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_buffer::Buffer;
use arrow_ipc::MetadataVersion;
use arrow_ipc::reader::StreamDecoder;
use arrow_ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow_schema::{DataType, Field, Schema};
use runjoin_arrays::encoding;
use runjoin_arrays::gather::{Allowance, Column, Selection};
use runjoin_runtime::{Error, Result};

use super::narrow::{narrowed, widened};

pub struct Codec {
    types: Vec<DataType>,
    /// The type that IPC gives each column, unless it is narrowed.
    stored: Vec<DataType>,
}

impl Codec {
    pub fn new<'a>(fields: impl Iterator<Item = &'a Field>) -> Self {
        let types: Vec<DataType> = fields.map(|field| field.data_type().clone()).collect();
        Self { stored: types.iter().map(encoding::ipc_type).collect(), types }
    }

    /// `arrays` are in compact form, and take about `bytes`.
    pub fn encode(&self, rows: usize, arrays: Vec<ArrayRef>, bytes: usize) -> Result<Vec<u8>> {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let arrays = arrays.into_iter().zip(&self.stored).map(|(array, to)| narrowed(converted(array, to)?));
        let arrays = arrays.collect::<Result<Vec<_>>>()?;
        let fields = arrays.iter().map(|array| Field::new("", array.data_type().clone(), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let batch = &RecordBatch::try_new_with_options(schema, arrays, &options)?;
        let encoded = Vec::with_capacity(bytes + bytes / 16 + 512 * (batch.num_columns() + 1));
        let mut writer = StreamWriter::try_new_with_options(
            encoded,
            batch.schema_ref(),
            IpcWriteOptions::try_new(16, false, MetadataVersion::V5)?,
        )?;
        writer.write(batch)?;
        Ok(writer.into_inner()?)
    }

    pub fn decode(&self, mut bytes: Buffer) -> Result<Vec<ArrayRef>> {
        let batch = StreamDecoder::new().decode(&mut bytes)?;
        let damaged = || Error::Data("a spill file was damaged".into());
        let (_, arrays, rows) = batch.ok_or_else(damaged)?.into_parts();
        let has_narrowed = arrays.iter().zip(&self.stored).any(|(array, stored)| array.data_type() != stored);
        let restored = |array: ArrayRef, stored: &DataType| match array.data_type() == stored {
            // Left where it was read, it would keep the narrowed columns alive beside the widened ones.
            true if has_narrowed => {
                let compact = &mut Allowance { compact: true, ..Allowance::unlimited() };
                Ok(Column::new(array).take(&Selection::range(0..rows), compact)?)
            }
            true => Ok(array),
            false => widened(&array, stored),
        };
        let columns = arrays.into_iter().zip(&self.stored).zip(&self.types);
        columns.map(|((array, stored), to)| converted(restored(array, stored)?, to)).collect()
    }
}

fn converted(array: ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(encoding::convert(array, to, &mut Allowance::unlimited())?)
}
