//! How the crate's reader puts one column together from its pages.

use std::ops::Range;
use std::sync::OnceLock;

use arrow_array::ArrayRef;
use arrow_schema::{DataType, Field, FieldRef};
use parquet::arrow::{FieldLevels, ProjectionMask, parquet_to_arrow_field_levels, parquet_to_arrow_schema};
use parquet::basic::Repetition;
use parquet::column::page::PageReader;
use parquet::file::metadata::ParquetMetaData;
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor, Type, TypePtr};
use runjoin::{Error, Result};

use crate::parquet::format::Decoded;
use crate::parquet::read::general::GeneralCursor;

/// The way from the pages of one field of the schema to its Arrow values.
pub struct Assembly {
    /// Its primitive columns.
    pub leaves: Range<usize>,
    pub(super) field: FieldRef,
    /// Why it cannot be read without changing values, if so.
    pub(super) unreadable: Option<&'static str>,
    pub(super) levels: OnceLock<FieldLevels>,
    pub(super) entry_levels: OnceLock<FieldLevels>,
}

impl Assembly {
    pub fn check_readable(&self, file: &str) -> Result<()> {
        self.unreadable.map_or(Ok(()), |reason| {
            let column = self.field.name();
            Err(Error::Data(format!(
                "cannot read column {column:?} of {file}: {reason}; leave it out with --select"
            )))
        })
    }

    /// A cursor over `rows` of the chunks that `leaves` read, `step` rows at a time.
    pub fn cursor(
        &self,
        metadata: &ParquetMetaData,
        leaves: Vec<Box<dyn PageReader>>,
        rows: Range<usize>,
        step: usize,
    ) -> Decoded<GeneralCursor> {
        let root = || metadata.file_metadata().schema_descr().get_column_root_ptr(self.leaves.start);
        GeneralCursor::new(
            metadata,
            once(&self.levels, || levels_of(root(), &self.field))?,
            leaves,
            rows,
            step,
        )
    }

    /// The `count` entries of a flat column's dictionary, which `page` shows as a page of values.
    pub fn entries(
        &self,
        metadata: &ParquetMetaData,
        page: Box<dyn PageReader>,
        count: usize,
    ) -> Decoded<ArrayRef> {
        let column = metadata.file_metadata().schema_descr().column(self.leaves.start);
        let levels = once(&self.entry_levels, || entry_levels(&column, self.field.data_type()))?;
        GeneralCursor::new(metadata, levels, vec![page], 0..count, count)?.next()
    }
}

fn once<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Decoded<T>) -> Decoded<&T> {
    cell.get().map_or_else(|| make().map(|made| cell.get_or_init(|| made)), Ok)
}

/// How to assemble the Parquet field `root` as the Arrow field `field`.
pub fn levels_of(root: TypePtr, field: &FieldRef) -> Decoded<FieldLevels> {
    let schema = SchemaDescriptor::new(Type::group_type_builder("").with_fields(vec![root]).build()?.into());
    // The crate does not take back as a hint every type that it infers from a legacy layout.
    let is_inferred = parquet_to_arrow_schema(&schema, None)?.field(0).data_type() == field.data_type();
    let hint = (!is_inferred).then(|| vec![field.clone()].into());
    Ok(parquet_to_arrow_field_levels(&schema, ProjectionMask::all(), hint.as_ref())?)
}

fn entry_levels(column: &ColumnDescriptor, data_type: &DataType) -> Decoded<FieldLevels> {
    let required = Type::primitive_type_builder("entry", column.physical_type())
        .with_repetition(Repetition::REQUIRED)
        .with_logical_type(column.logical_type_ref().cloned())
        .with_converted_type(column.converted_type())
        .with_length(column.type_length())
        .with_precision(column.type_precision())
        .with_scale(column.type_scale())
        .build()?;
    levels_of(required.into(), &Field::new("entry", data_type.clone(), false).into())
}
