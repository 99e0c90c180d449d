//! The metadata by which pandas, Polars, Spark and GeoParquet give values their meaning.
//!
//! All but Polars keep it in one entry for the whole table, which is true only of that table's columns. So a reader
//! [`lift`]s each column's share onto its field, where it follows the column through joins and renamings, and a writer
//! [`lower`]s what is still true into new entries.

mod geo;
mod pandas;
mod polars;
mod spark;

use arrow_schema::{Field, Schema};
use foldhash::HashSet;

pub use geo::has_only_file_geometry;
pub use pandas::RangeIndex;
pub(super) use pandas::preference;

pub(super) use polars::polars_enum_values;
pub(super) use spark::meaning_of;

use super::categories::without_declaration;
use super::map_fields;

const FIELD_ID: &str = "PARQUET:field_id";

/// `schema` with what its producer says of each column marked on that column's field.
///
/// Only Spark's day-time intervals change their type, from `Int64` to a `Duration` that is stored alike.
pub fn lift(schema: Schema) -> Schema {
    if schema.metadata.is_empty() {
        return schema;
    }
    let mut fields: Vec<Field> = schema.fields.iter().map(|field| Field::clone(field)).collect();
    let mut metadata = schema.metadata;
    pandas::lift(&metadata, &mut fields);
    geo::lift(&metadata, &mut fields);
    spark::lift(&mut metadata, &mut fields);
    Schema::new_with_metadata(fields, metadata)
}

/// `schema` as it is to be written or handed over: the reverse of [`lift`]. Entries that it already has stay.
pub fn lower(schema: &Schema) -> Schema {
    let mut fields: Vec<Field> = schema
        .fields
        .iter()
        .map(|field| without_declaration(map_fields(field, &mut polars::lower)))
        .collect();
    let entries = [spark::lower(&fields), geo::lower(&mut fields), pandas::lower(&mut fields)];
    drop_repeated_ids(&mut fields);
    let entries = entries.into_iter().flatten().map(|(key, value)| (key.to_owned(), value.to_string()));
    Schema::new_with_metadata(fields, entries.chain(schema.metadata.clone()).collect())
}

/// Field ids number the columns of one table. Those of two that collide identify nothing. Nested fields may well repeat
/// them, as those of Protocol Buffers do.
fn drop_repeated_ids(fields: &mut [Field]) {
    let mut seen = HashSet::default();
    let has_repeats =
        fields.iter().filter_map(|field| field.metadata().get(FIELD_ID)).any(|id| !seen.insert(id));
    for field in fields.iter_mut().filter(|_| has_repeats) {
        *field = map_fields(field, &mut |mut field| {
            field.metadata_mut().remove(FIELD_ID);
            field
        });
    }
}
