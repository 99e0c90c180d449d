//! GeoParquet's `geo` entry, which says which columns are geometries and in what coordinate system.

use std::collections::HashMap;

use arrow_schema::Field;
use serde_json::{Map, Value, json};

use crate::meaning::{extension, with_extension};

const ENTRY: &str = "geo";
/// The mark of a column of the entry: its description there, and the entry's version.
const COLUMN: &str = "runjoin:geo";
/// What is true of a column whichever of its rows there are, and whatever other columns.
const LASTING: [&str; 5] = ["encoding", "crs", "edges", "orientation", "epoch"];

pub fn lift(metadata: &HashMap<String, String>, fields: &mut [Field]) {
    let Some(entry) = metadata.get(ENTRY).and_then(|entry| entry.parse::<Value>().ok()) else { return };
    for field in fields {
        let Some(mut column) = entry["columns"][field.name()].as_object().cloned() else { continue };
        column.retain(|key, _| LASTING.contains(&&**key));
        let Some(encoding) = column.get("encoding").and_then(Value::as_str) else { continue };
        if field.extension_type_name().is_none() {
            let mut parameters = Map::new();
            // No system means longitude and latitude here, and an unknown one in GeoArrow.
            let crs = column.get("crs").cloned().unwrap_or_else(|| "OGC:CRS84".into());
            parameters.extend((!crs.is_null()).then(|| ("crs".into(), crs)));
            let edges = column.get("edges").filter(|edges| *edges != "planar");
            parameters.extend(edges.map(|edges| ("edges".into(), edges.clone())));
            let name = format!("geoarrow.{}", encoding.to_lowercase());
            *field = with_extension(field.clone(), &name, &Value::from(parameters).to_string());
        }
        field.metadata_mut().insert(COLUMN.into(), json!([entry["version"], column]).to_string());
    }
}

fn mark(field: &Field) -> Option<(String, Map<String, Value>)> {
    field.extension_type_name()?;
    serde_json::from_str(field.metadata().get(COLUMN)?).ok()
}

/// Whether `field` is a geometry by GeoParquet 1 alone, whose readers may not know Parquet's own annotation.
pub fn has_only_file_geometry(field: &Field) -> bool {
    field.extension_type_name() == Some(extension::GEOMETRY)
        && mark(field).is_some_and(|(version, _)| version.starts_with(['0', '1']))
}

pub fn lower(fields: &mut [Field]) -> Option<(&'static str, Value)> {
    let (mut first, mut columns) = (None, Map::new());
    for field in fields {
        if let Some((version, mut column)) = mark(field) {
            // An empty list claims nothing.
            column.insert("geometry_types".into(), json!([]));
            columns.insert(field.name().clone(), column.into());
            first.get_or_insert((version, field.name().clone()));
        }
        field.metadata_mut().remove(COLUMN);
    }
    first.map(|(version, name)| {
        (ENTRY, json!({"version": version, "primary_column": name, "columns": columns}))
    })
}
