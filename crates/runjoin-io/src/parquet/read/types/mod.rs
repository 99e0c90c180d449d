//! The Arrow types of a file's columns.

mod assembly;
mod legacy;

use arrow_schema::Schema;
use parquet::arrow::parquet_to_arrow_schema;

pub use self::assembly::Assembly;
use self::assembly::levels_of;
use super::ParquetFile;
use crate::limits;
use crate::parquet::format::annotations::with_extensions;
use crate::parquet::format::{Decoded, Fault};

/// The schema of `file`, which has none yet, and how each of its fields is read.
pub fn describe(file: &ParquetFile) -> Decoded<(Schema, Vec<Assembly>)> {
    let descriptor = file.metadata.file_metadata().schema_descr();
    let schema = parquet_to_arrow_schema(descriptor, file.metadata.file_metadata().key_value_metadata())?;
    limits::excess(schema.fields()).map_or(Ok(()), |limit| Err(Fault::Beyond(limit)))?;
    let (mut fields, mut assemblies) = (schema.fields().to_vec(), Vec::new());
    let all_leaves: Vec<usize> = (0..descriptor.num_columns()).collect();
    let roots =
        all_leaves.chunk_by(|&a, &b| descriptor.get_column_root_idx(a) == descriptor.get_column_root_idx(b));
    for (leaves, field) in roots.zip(&mut fields) {
        let leaves = leaves[0]..leaves[0] + leaves.len();
        let unreadable = legacy::fit_types(file, leaves.clone(), field)?;
        let extended = with_extensions(field, &descriptor.columns()[leaves.clone()]);
        // The crate cannot give some legacy layouts of lists in any type but the one that it infers.
        if extended != *field && levels_of(descriptor.get_column_root_ptr(leaves.start), &extended).is_ok() {
            *field = extended;
        }
        let (levels, entry_levels) = Default::default();
        assemblies.push(Assembly { leaves, field: field.clone(), unreadable, levels, entry_levels });
    }
    Ok((Schema::new_with_metadata(fields, schema.metadata), assemblies))
}
