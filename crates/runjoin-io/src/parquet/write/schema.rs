//! How each output column is stored, and what `ARROW:schema` says of it.

use std::ops::Range;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::{SortOrder, Type as Physical};
use parquet::errors::ParquetError;
use parquet::schema::types::{SchemaDescPtr, SchemaDescriptor, Type, TypePtr};
use runjoin::{Error, Result};
use runjoin_arrays::encoding::type_without_runs;
use runjoin_arrays::meaning::{self, Categories, Meaning, map_children};
use runjoin_arrays::runs::value_type;
use runjoin_table::sink::Recipe;

use super::convert::stored_field;
use super::leaf::ValueLayout;
use crate::parquet::format::annotations::{leaf_count, with_annotations};
use crate::parquet::read::StoredBlock;

/// The columns of the file being written.
pub struct WrittenColumns {
    declared: SchemaRef,
    pub descriptor: SchemaDescPtr,
    pub each: Vec<WrittenColumn>,
}

pub struct WrittenColumn {
    /// The field with no dictionaries or runs in its type, and only units that Parquet has.
    pub stored: FieldRef,
    /// Its primitive columns.
    pub leaves: Range<usize>,
    /// How runjoin's own encoder lays it out, if that can.
    pub flat: Option<ValueLayout>,
    /// Whether it is declared with runs, whose loss the report mentions.
    pub has_runs: bool,
    /// Those of an ordered dictionary of text. Readers take its order from each chunk's dictionary page.
    pub categories: Option<Categories>,
}

impl WrittenColumns {
    /// The `first` recipe shows how the probe input stores its columns, so that they can be matched and copied.
    pub fn new(declared: &SchemaRef, first: Option<&Recipe>) -> Result<Self> {
        if declared.fields().is_empty() {
            return Err(Error::Usage("a Parquet file needs at least one column".into()));
        }
        let mut names = foldhash::HashSet::default();
        if let Some(name) =
            declared.fields().iter().map(|field| field.name()).find(|&name| !names.insert(name))
        {
            return Err(Error::Usage(format!(
                "two columns are called {name:?}, and Parquet's readers cannot tell them apart; rename one, or write \
                 an .arrow or .csv file"
            )));
        }
        let (mut each, mut roots, mut leaves) = (Vec::new(), Vec::new(), 0..0);
        for (index, field) in meaning::lower(declared).fields().iter().enumerate() {
            // A nested field's metadata is part of its parent's type, so arrays must be given the one declared.
            let stored = stored_field(&declared.fields()[index]);
            let root = parquet_type(field, &declared.fields()[index])?;
            // Only runjoin's own encoder can store a decimal in any way but the crate's.
            let as_input = first.and_then(|first| decimal_like(&root, &*probe_type(first, index)?));
            let root =
                as_input.filter(|root| ValueLayout::of(stored.data_type(), root).is_some()).unwrap_or(root);
            let has_text = stored.data_type().is_string() || stored.data_type().is_binary();
            leaves = leaves.end..leaves.end + leaf_count(&stored);
            each.push(WrittenColumn {
                flat: ValueLayout::of(stored.data_type(), &root),
                categories: first.and_then(|first| first.categories(index)).filter(|_| has_text).cloned(),
                stored,
                has_runs: type_without_runs(field.data_type()) != *field.data_type(),
                leaves: leaves.clone(),
            });
            roots.push(root);
        }
        let root =
            Type::group_type_builder("schema").with_fields(roots).build().expect("a group has no rules");
        Ok(Self { declared: declared.clone(), descriptor: SchemaDescriptor::new(root.into()).into(), each })
    }

    /// The leaves of as many of `sorted_by` as Parquet can declare. Readers order -0.0 and NaN in ways of their own.
    pub fn sorting_leaves(&self, sorted_by: &[usize]) -> Vec<usize> {
        let columns = sorted_by.iter().map(|&column| &self.each[column]);
        columns
            .take_while(|column| {
                let (stored, order) =
                    (column.stored.data_type(), self.descriptor.column(column.leaves.start).sort_order());
                !stored.is_nested()
                    && !stored.is_floating()
                    && order != SortOrder::UNDEFINED
                    && Meaning::of(&column.stored).has_one_encoding()
            })
            .map(|column| column.leaves.start)
            .collect()
    }

    /// The schema in which Arrow readers are to give the columns. `entries` is, for each, the most distinct
    /// values that one row group may have.
    pub fn arrow_schema(&self, entries: &[usize]) -> Schema {
        let fields =
            self.declared.fields().iter().zip(entries).map(|(field, &entries)| read_back(field, entries));
        meaning::lower(&Schema::new_with_metadata(
            fields.collect::<Vec<_>>(),
            self.declared.metadata().clone(),
        ))
    }
}

/// The Parquet type of a column that is `declared`, and `lowered` for the file.
fn parquet_type(lowered: &FieldRef, declared: &Field) -> Result<TypePtr> {
    let stored = stored_field(lowered);
    let convert = || {
        if let Some(what) = unsupported(stored.data_type()) {
            return Err(ParquetError::General(format!("Parquet has no {what}")));
        }
        let root =
            ArrowSchemaConverter::new().convert(&Schema::new([stored.clone()]))?.get_column_root_ptr(0);
        let plain = runjoin_arrays::encoding::plain_type(declared.data_type());
        with_annotations(&root, &declared.clone().with_data_type(plain))
    };
    convert().map_err(|cause| {
        let cause = if let ParquetError::General(cause) = cause { cause } else { cause.to_string() };
        Error::Usage(format!(
            "cannot write column {:?} of type {}: {cause}; leave it out with --select, or write an .arrow file",
            declared.name(),
            meaning::type_name(declared)
        ))
    })
}

/// Keeps what readers can restore: dictionaries of text, and `Date64`.
fn read_back(field: &FieldRef, entries: usize) -> FieldRef {
    use DataType::*;
    let stored = stored_field(field);
    let data_type = match (field.data_type(), value_type(field.data_type())) {
        (Dictionary(codes, _), values @ (Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary)) => {
            // Readers make one dictionary of a row group, where each batch had its own.
            let bits = 8 * codes.primitive_width().unwrap_or(4) - usize::from(codes.is_signed_integer());
            let codes = if bits < 31 && entries > 1 << bits { Int32 } else { codes.as_ref().clone() };
            Dictionary(codes.into(), if *values == Utf8View { Utf8 } else { values.clone() }.into())
        }
        (_, Date64) => Date64,
        (_, other) => {
            map_children(other, |child| read_back(child, entries)).unwrap_or(stored.data_type().clone())
        }
    };
    Arc::new(Field::clone(&stored).with_data_type(data_type))
}

fn unsupported(data_type: &DataType) -> Option<&'static str> {
    match data_type {
        DataType::Union(..) => Some("unions"),
        DataType::Struct(fields) if fields.is_empty() => Some("structs without fields"),
        DataType::FixedSizeBinary(0) => Some("binary values of width 0"),
        other => {
            let mut found = None;
            map_children(other, |child| {
                found = found.or(unsupported(child.data_type()));
                child.clone()
            });
            found
        }
    }
}

/// The decimal type `own`, stored in the same way as the decimal type `input`.
fn decimal_like(own: &Type, input: &Type) -> Option<TypePtr> {
    let (
        Type::PrimitiveType { basic_info, precision, scale, .. },
        Type::PrimitiveType {
            physical_type, type_length, precision: its_precision, scale: its_scale, ..
        },
    ) = (own, input)
    else {
        return None;
    };
    let is_alike = (1..=38).contains(precision) && (precision, scale) == (its_precision, its_scale);
    let length = match physical_type {
        Physical::INT32 | Physical::INT64 if is_alike => -1,
        Physical::FIXED_LEN_BYTE_ARRAY if is_alike && *type_length <= 16 => *type_length,
        _ => return None,
    };
    let matched = Type::primitive_type_builder(own.name(), *physical_type)
        .with_repetition(basic_info.repetition())
        .with_logical_type(basic_info.logical_type_ref().cloned())
        .with_id(basic_info.has_id().then(|| basic_info.id()))
        .with_length(length)
        .with_precision(*precision)
        .with_scale(*scale);
    matched.build().ok().map(Arc::new)
}

/// The Parquet type of the probe side's column from which output column `column` comes.
fn probe_type(recipe: &Recipe, column: usize) -> Option<TypePtr> {
    let (pick, column) = recipe.origin(column).filter(|(pick, _)| recipe.is_probe(pick))?;
    let (StoredBlock { part, .. }, column) = pick.block.stored(column)?;
    Some(part.file().metadata.file_metadata().schema_descr().get_column_root_ptr(part.leaves(column).start))
}
