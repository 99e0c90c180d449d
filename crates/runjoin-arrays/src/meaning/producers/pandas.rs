//! The `pandas` entry, which has each column's dtype and the frame's index.
//!
//! Without it pandas reads a nullable integer column as floats, which round.

use std::collections::HashMap;

use arrow_schema::{DataType, Field, Schema};
use serde_json::{Value, json};

const ENTRY: &str = "pandas";
/// The mark of a column whose dtype is not the one that pandas would choose.
const DTYPE: &str = "runjoin:pandas_dtype";
/// The mark of a column that is an index without a name.
const UNNAMED_INDEX: &str = "runjoin:pandas_index";

fn entry(metadata: &HashMap<String, String>) -> Option<Value> {
    serde_json::from_str(metadata.get(ENTRY)?).ok()
}

pub fn lift(metadata: &HashMap<String, String>, fields: &mut [Field]) {
    let Some(entry) = entry(metadata) else { return };
    let columns = entry["columns"].as_array().into_iter().flatten();
    let columns: HashMap<&str, &Value> =
        columns.filter_map(|column| Some((column["field_name"].as_str()?, column))).collect();
    for field in fields {
        let Some(column) = columns.get(field.name().as_str()) else { continue };
        if let Some(dtype) = column["numpy_type"].as_str().filter(|dtype| suits(dtype, field.data_type())) {
            field.metadata_mut().insert(DTYPE.into(), dtype.into());
        }
        if column["name"].is_null() && is_index_name(field.name()) {
            field.metadata_mut().insert(UNNAMED_INDEX.into(), String::new());
        }
    }
}

pub fn lower(fields: &mut [Field]) -> Option<(&'static str, Value)> {
    let (mut columns, mut index) = (Vec::new(), Vec::new());
    for field in fields {
        let dtype = field.metadata_mut().remove(DTYPE).filter(|dtype| suits(dtype, field.data_type()));
        let is_index = field.metadata_mut().remove(UNNAMED_INDEX).is_some() && is_index_name(field.name());
        if dtype.is_some() || is_index {
            let name = (!is_index).then(|| field.name());
            columns.push(column(name, field.name(), dtype.as_deref().unwrap_or("object")));
            index.extend(is_index.then(|| field.name().clone()));
        }
    }
    (!columns.is_empty())
        .then(|| (ENTRY, json!({"index_columns": index, "column_indexes": [], "columns": columns})))
}

fn column(name: Option<&String>, field_name: &str, dtype: &str) -> Value {
    json!({"name": name, "field_name": field_name, "pandas_type": "object", "numpy_type": dtype, "metadata": null})
}

fn is_index_name(name: &str) -> bool {
    let level = name.strip_prefix("__index_level_").and_then(|rest| rest.strip_suffix("__"));
    level.is_some_and(|level| level.parse::<u32>().is_ok())
}

/// Whether `dtype` is one of pandas' nullable or Arrow-backed dtypes, for values of `data_type`.
fn suits(dtype: &str, data_type: &DataType) -> bool {
    use DataType::*;
    let Some(arrow) = dtype.strip_suffix("[pyarrow]") else {
        return match data_type {
            Boolean => dtype == "boolean",
            Utf8 | LargeUtf8 => dtype == "string",
            number => (number.is_integer() || number.is_floating()) && dtype == number.to_string(),
        };
    };
    // pandas cannot parse the names of nested and decimal types.
    match data_type {
        Boolean => arrow == "bool",
        Float32 => arrow == "float",
        Float64 => arrow == "double",
        Utf8 | LargeUtf8 => matches!(arrow, "string" | "large_string"),
        Binary | LargeBinary => matches!(arrow, "binary" | "large_binary"),
        Date32 | Date64 => arrow.starts_with("date"),
        Time32(_) | Time64(_) => arrow.starts_with("time32") || arrow.starts_with("time64"),
        Timestamp(_, zone) => arrow.starts_with("timestamp") && arrow.contains("tz=") == zone.is_some(),
        Duration(_) => arrow.starts_with("duration"),
        number => number.is_integer() && arrow == number.to_string().to_lowercase(),
    }
}

/// The mark of a column's dtype. It holds for a column that has other values too, if it suits their type.
pub fn preference(field: &Field) -> Option<(String, String)> {
    Some((DTYPE.into(), field.metadata().get(DTYPE)?.clone()))
}

/// A named index of evenly spaced integers, which pandas stores only in its entry.
#[derive(Clone, Debug)]
pub struct RangeIndex {
    /// The first row's value.
    pub start: i64,
    /// What each row adds.
    pub step: i64,
    /// The table's schema with the index as a last column.
    pub schema: Schema,
}

impl RangeIndex {
    /// The index of a table of `rows` rows. As in pandas, one of another length is not the table's.
    pub fn of(schema: &Schema, rows: impl FnOnce() -> Option<u64>) -> Option<Self> {
        let mut entry = entry(&schema.metadata)?;
        let [range] = &entry["index_columns"].as_array()?[..] else { return None };
        let name = range["name"].as_str().filter(|name| schema.index_of(name).is_err())?.to_owned();
        let [start, stop, step] = ["start", "stop", "step"].map(|key| range[key].as_i64());
        let (start, stop, step) = (start?, stop?, step.filter(|&step| step != 0)?);
        let span = (i128::from(stop) - i128::from(start)) * i128::from(step.signum());
        if span.max(0).unsigned_abs().div_ceil(step.unsigned_abs().into()) != rows()?.into() {
            return None;
        }
        entry["index_columns"] = json!([name]);
        entry["columns"].as_array_mut()?.push(column(Some(&name), &name, "int64"));
        let mut metadata = schema.metadata.clone();
        metadata.insert(ENTRY.into(), entry.to_string());
        let fields = [&schema.fields[..], &[Field::new(name, DataType::Int64, false).into()]].concat();
        Some(Self { start, step, schema: Schema::new_with_metadata(fields, metadata) })
    }
}
