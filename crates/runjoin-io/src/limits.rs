//! The limits on a table's shape, which hold for every format.

use arrow_schema::{DataType, Fields};

/// The most columns in a file.
pub const MAX_COLUMNS: usize = 100_000;

/// The most lists, structs and the like around a value. Code that walks a type recurses once for each.
pub const MAX_NESTING: usize = 50;

pub fn too_wide(columns: usize) -> String {
    format!("{columns} columns are more than the limit of {MAX_COLUMNS}")
}

pub fn too_deep() -> String {
    format!("a column is nested more deeply than the limit of {MAX_NESTING} levels")
}

/// The limit that `fields` exceed, in words.
pub fn excess(fields: &Fields) -> Option<String> {
    if fields.len() > MAX_COLUMNS {
        return Some(too_wide(fields.len()));
    }
    fields.iter().any(|field| nesting(field.data_type()) > MAX_NESTING).then(too_deep)
}

fn nesting(data_type: &DataType) -> usize {
    use DataType::*;
    let deepest = match data_type {
        Dictionary(_, values) => return nesting(values),
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => {
            Some(nesting(item.data_type()))
        }
        FixedSizeList(item, _) | Map(item, _) | RunEndEncoded(_, item) => Some(nesting(item.data_type())),
        Struct(fields) => fields.iter().map(|field| nesting(field.data_type())).max(),
        Union(fields, _) => fields.iter().map(|(_, field)| nesting(field.data_type())).max(),
        _ => None,
    };
    deepest.map_or(0, |levels| levels + 1)
}
