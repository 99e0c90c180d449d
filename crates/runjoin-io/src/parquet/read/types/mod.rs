//! The Arrow types of a file's columns.
//!
//! The crate gives each column a type from its annotation and from `ARROW:schema`. This adds what that leaves out,
//! and corrects it where it would change values.

mod assembly;
mod calendar;
mod int96;

use arrow_schema::{DataType, Field, IntervalUnit, Schema};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, parquet_to_arrow_schema};
use parquet::basic::{ConvertedType, Type as Physical};
use parquet::schema::types::Type;
use runjoin_arrays::meaning;
use runjoin_arrays::runs::value_type;

pub use self::assembly::{Assembly, Finish};

use self::assembly::LeafConversion;
use self::calendar::Calendar;
use super::ParquetFile;
use super::mend::arrow_schema_in;
use crate::limits;
use crate::parquet::format::annotations::{Nodes, with_meaning};
use crate::parquet::format::{Fault, FormatResult};

/// The schema of `file`, which has none yet, and how each of its fields is read.
pub fn describe(file: &ParquetFile) -> FormatResult<(Schema, Vec<Assembly>)> {
    let descriptor = file.metadata.file_metadata().schema_descr();
    let inferred = parquet_to_arrow_schema(descriptor, file.metadata.file_metadata().key_value_metadata())?;
    limits::excess(inferred.fields()).map_or(Ok(()), |limit| Err(Fault::Beyond(limit)))?;
    let written = entry(file, ARROW_SCHEMA_META_KEY).and_then(arrow_schema_in);
    let writer = Writer { file, calendar: Calendar::of(|key| entry(file, key)) };

    let all_leaves: Vec<usize> = (0..descriptor.num_columns()).collect();
    let roots =
        all_leaves.chunk_by(|&a, &b| descriptor.get_column_root_idx(a) == descriptor.get_column_root_idx(b));
    let (mut fields, mut columns) = (inferred.fields().to_vec(), Vec::new());
    for (index, (leaves, field)) in roots.zip(&mut fields).enumerate() {
        let as_written =
            written.as_ref().and_then(|written| written.fields().get(index)).map(|field| leaf_types(field));
        let (meant, conversions) = writer.field(field, leaves[0], as_written.as_deref())?;
        columns.push((
            leaves[0]..leaves[0] + leaves.len(),
            std::mem::replace(field, meant.into()),
            conversions,
        ));
    }

    let schema = meaning::lift(Schema::new_with_metadata(fields, inferred.metadata));
    let assemblies =
        columns.into_iter().zip(schema.fields()).map(|((leaves, inferred, conversions), field)| {
            Assembly::new(descriptor.get_column_root_ptr(leaves.start), leaves, &inferred, field, conversions)
        });
    let assemblies = assemblies.collect::<FormatResult<_>>()?;
    Ok((schema, assemblies))
}

/// The file's metadata under `key`. A key without a value has the empty one.
fn entry<'a>(file: &'a ParquetFile, key: &str) -> Option<&'a str> {
    let pair = file.metadata.file_metadata().key_value_metadata()?.iter().find(|pair| pair.key == key)?;
    Some(pair.value.as_deref().unwrap_or_default())
}

/// The types of the values in `field`, in the order of Parquet's columns.
fn leaf_types(field: &Field) -> Vec<DataType> {
    let values = value_type(field.data_type());
    match values.is_nested() {
        true => meaning::children(values).iter().flat_map(|child| leaf_types(child)).collect(),
        false => vec![values.clone()],
    }
}

/// Whether the crate's reader makes dictionaries of `values` from the column `node`.
fn has_dictionaries_of(values: &DataType, node: &Type) -> bool {
    use DataType::*;
    match node.get_physical_type() {
        Physical::BYTE_ARRAY => matches!(values, Utf8 | LargeUtf8 | Binary | LargeBinary),
        Physical::INT32 | Physical::INT64 | Physical::FLOAT | Physical::DOUBLE => !values.is_null(),
        Physical::BOOLEAN | Physical::INT96 | Physical::FIXED_LEN_BYTE_ARRAY => false,
    }
}

/// What is known of the program that wrote a file.
struct Writer<'a> {
    file: &'a ParquetFile,
    calendar: Option<Calendar>,
}

impl Writer<'_> {
    /// The field that the writer meant where the crate infers `inferred`, and the conversions of its leaves, counted
    /// from `first_leaf`. `as_written` has their types in `ARROW:schema`.
    fn field(
        &self,
        inferred: &Field,
        first_leaf: usize,
        as_written: Option<&[DataType]>,
    ) -> FormatResult<(Field, Vec<(usize, LeafConversion)>)> {
        let root = self.file.metadata.file_metadata().schema_descr().get_column_root_ptr(first_leaf);
        let (mut conversions, mut refusal, mut outcome) = (Vec::new(), None, Ok(()));
        let field = Nodes::of(&root).map_fields(inferred, |mut field, node, leaf| {
            if node.is_primitive() {
                let as_written = as_written.and_then(|types| types.get(leaf));
                if self.is_misstored(field.data_type()) {
                    refusal = Some(MISSTORED.to_owned());
                }
                match self.leaf_type(field.data_type(), node, first_leaf + leaf, as_written) {
                    Ok(Some(data_type)) => field.set_data_type(data_type),
                    Ok(None) => refusal = Some(TOO_WIDE_AND_FINE.to_owned()),
                    Err(fault) => outcome = Err(fault),
                }
                conversions
                    .extend(self.conversion(&field, first_leaf + leaf).map(|conversion| (leaf, conversion)));
                // Only a dictionary of text is stored as it was. The crate makes any other in the order first seen.
                if node.get_physical_type() != Physical::BYTE_ARRAY {
                    field = field.with_dict_is_ordered(false);
                }
            }
            let field = with_meaning(field, node, as_written.is_some(), |key| entry(self.file, key));
            refusal = refusal.take().or(meaning::refusal(&field).map(String::from));
            field
        });
        let field = match refusal {
            Some(cause) => meaning::refused(field, format_args!("in {}, {cause}", self.file.name)),
            None => field,
        };
        outcome.map(|()| (field, conversions))
    }

    /// The crate writes a dictionary of fixed-size values with a length before each, which the format does not allow.
    fn is_misstored(&self, inferred: &DataType) -> bool {
        let writer = self.file.metadata.file_metadata().created_by().unwrap_or_default();
        matches!(inferred, DataType::Dictionary(_, values) if matches!(**values, DataType::FixedSizeBinary(_)))
            && writer.starts_with("parquet-rs")
    }

    /// The type in which to read the column `leaf`; `None` if none holds its values.
    fn leaf_type(
        &self,
        inferred: &DataType,
        node: &Type,
        leaf: usize,
        as_written: Option<&DataType>,
    ) -> FormatResult<Option<DataType>> {
        use DataType::*;
        let is_interval = node.get_basic_info().converted_type() == ConvertedType::INTERVAL;
        Ok(Some(match (inferred, as_written) {
            (Dictionary(_, values), _) if !has_dictionaries_of(values, node) => {
                return self.leaf_type(values, node, leaf, as_written);
            }
            (Timestamp(..), _) if node.get_physical_type() == Physical::INT96 => {
                match (as_written, &self.calendar) {
                    (Some(written @ Timestamp(..)), _) => {
                        return int96::fitting_type(self.file, leaf, written);
                    }
                    (_, None) => return int96::fitting_type(self.file, leaf, &int96::usual_type()),
                    (_, Some(_)) => int96::usual_type(),
                }
            }
            // The crate restores a zone only if the unit was stored as it was.
            (Timestamp(unit, Some(_)), Some(Timestamp(_, zone @ Some(_)))) => Timestamp(*unit, zone.clone()),
            // The crate overlooks a type that was written within runs or two dictionaries.
            (Int32 | Int64, Some(written))
                if written.is_temporal() && written.primitive_width() == inferred.primitive_width() =>
            {
                written.clone()
            }
            (_, Some(written @ Interval(IntervalUnit::YearMonth | IntervalUnit::DayTime))) => written.clone(),
            _ if is_interval => Interval(IntervalUnit::MonthDayNano),
            // The crate's reader narrows only integers of the same width, and fixed bytes.
            (&Decimal32(precision, scale), _) if node.get_physical_type() == Physical::INT64 => {
                Decimal64(precision, scale)
            }
            (&(Decimal32(precision, scale) | Decimal64(precision, scale)), _)
                if node.get_physical_type() == Physical::BYTE_ARRAY =>
            {
                Decimal128(precision, scale)
            }
            _ => inferred.clone(),
        }))
    }

    fn conversion(&self, field: &Field, leaf: usize) -> Option<LeafConversion> {
        if field.data_type() == &DataType::Interval(IntervalUnit::MonthDayNano) {
            return Some(LeafConversion::Interval);
        }
        self.calendar.as_ref()?.rebase(self.file, leaf, field.data_type()).map(LeafConversion::Rebase)
    }
}

const TOO_WIDE_AND_FINE: &str = "its timestamps have nanoseconds and also reach beyond the years 1677 to 2262; write them in microseconds";
const MISSTORED: &str = "parquet-rs has stored a dictionary of fixed-size binary in a way of its own; write it without the dictionary";
