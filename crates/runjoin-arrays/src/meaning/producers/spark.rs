//! Spark's own schema, which it trusts over Parquet's. Only there is an integer an interval, or text collated.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, TimeUnit};
use serde_json::{Value, json};

use crate::meaning::{Meaning, map_children};
use crate::runs::value_type;

const ENTRY: &str = "org.apache.spark.sql.parquet.row.metadata";
/// The mark of a field whose Spark type does not follow from its Parquet type. It has that type as JSON.
const TYPE: &str = "runjoin:spark_type";
/// The mark of a field that has metadata in Spark: a comment, a collation, the length of a `varchar`.
const METADATA: &str = "runjoin:spark_metadata";

pub fn lift(metadata: &mut HashMap<String, String>, fields: &mut [Field]) {
    if let Some(schema) = metadata.get(ENTRY).and_then(|schema| schema.parse::<Value>().ok()) {
        let described = members(&schema);
        fields.iter_mut().for_each(|field| *field = lift_member(field, &described));
    }
    // The others tell how this very file stores its dates.
    metadata.retain(|key, _| !key.starts_with("org.apache.spark."));
}

/// The fields of a struct type, by name.
fn members(spark: &Value) -> HashMap<&str, &Value> {
    let members = spark["fields"].as_array().into_iter().flatten();
    members.filter_map(|member| Some((member["name"].as_str()?, member))).collect()
}

fn lift_member(field: &Field, members: &HashMap<&str, &Value>) -> Field {
    let Some(member) = members.get(field.name().as_str()) else { return field.clone() };
    let mut field = lift_type(field, &member["type"]);
    if member["metadata"].as_object().is_some_and(|metadata| !metadata.is_empty()) {
        field.metadata_mut().insert(METADATA.into(), member["metadata"].to_string());
    }
    field
}

fn lift_type(field: &Field, spark: &Value) -> Field {
    let mut field = field.clone();
    let inside =
        |change: &dyn Fn(&FieldRef) -> Field| map_children(field.data_type(), |child| change(child).into());
    let data_type = match (spark["type"].as_str(), field.data_type()) {
        (Some("struct"), DataType::Struct(_)) => {
            let members = members(spark);
            inside(&|child| lift_member(child, &members))
        }
        (Some("array"), _) => inside(&|item| lift_type(item, &spark["elementType"])),
        (Some("map"), DataType::Map(..)) => inside(&|entries| {
            let mut types = [&spark["keyType"], &spark["valueType"]].into_iter();
            let pair = map_children(entries.data_type(), |child| {
                types.next().map_or_else(|| child.clone(), |spark| Arc::new(lift_type(child, spark)))
            });
            Field::clone(entries).with_data_type(pair.unwrap_or_else(|| entries.data_type().clone()))
        }),
        (_, DataType::Int64) if interval_of(spark) == Some(Interval::DayTime) => {
            Some(DataType::Duration(TimeUnit::Microsecond))
        }
        _ => None,
    };
    if let Some(data_type) = data_type {
        field.set_data_type(data_type);
    }
    if needs_mark(spark, field.data_type()) {
        field.metadata_mut().insert(TYPE.into(), spark.to_string());
    }
    field
}

#[derive(PartialEq)]
enum Interval {
    YearMonth,
    DayTime,
}

fn interval_of(spark: &Value) -> Option<Interval> {
    let units = spark.as_str()?.strip_prefix("interval ")?;
    Some(if units.starts_with("year") || units == "month" { Interval::YearMonth } else { Interval::DayTime })
}

/// Whether `spark` is a type of values of `data_type` that [`type_of`] would not find by itself.
fn needs_mark(spark: &Value, data_type: &DataType) -> bool {
    let name = spark.as_str().unwrap_or_default();
    match value_type(data_type) {
        DataType::Int32 => interval_of(spark) == Some(Interval::YearMonth),
        DataType::Duration(TimeUnit::Microsecond) => interval_of(spark) == Some(Interval::DayTime),
        DataType::Time64(TimeUnit::Microsecond) => name.starts_with("time(") && name != "time(6)",
        binary if binary.is_binary() => name.starts_with("geo"),
        nested => nested.is_nested() && spark["type"] == "udt",
    }
}

fn marked_type(field: &Field) -> Option<Value> {
    field.metadata().get(TYPE)?.parse().ok().filter(|spark| needs_mark(spark, field.data_type()))
}

/// What the marks on a field that has no extension type make of it.
pub fn meaning_of(field: &Field) -> Meaning {
    match marked_type(field).as_ref().and_then(interval_of) {
        Some(Interval::YearMonth) => Meaning::Months,
        _ if field.metadata().get(METADATA).is_some_and(|own| own.contains("\"__COLLATIONS\"")) => {
            Meaning::Collated
        }
        _ => Meaning::Plain,
    }
}

/// Spark's schema, if some column needs it. It must describe every column, so there is none if one has a type that
/// Spark lacks. The marks stay, for that case.
pub fn lower(fields: &[Field]) -> Option<(&'static str, Value)> {
    fn is_marked(field: &Field) -> bool {
        [TYPE, METADATA].iter().any(|mark| field.metadata().contains_key(*mark))
            || crate::meaning::children(field.data_type()).iter().any(|child| is_marked(child))
    }
    fields.iter().any(is_marked).then(|| Some((ENTRY, struct_of(fields.iter())?)))?
}

fn struct_of<'a>(fields: impl Iterator<Item = &'a Field>) -> Option<Value> {
    let member = |field: &Field| {
        let metadata = field.metadata().get(METADATA).and_then(|own| own.parse().ok()).unwrap_or(json!({}));
        Some(json!({"name": field.name(), "type": type_of(field)?, "nullable": true, "metadata": metadata}))
    };
    Some(json!({"type": "struct", "fields": fields.map(member).collect::<Option<Vec<_>>>()?}))
}

/// The type that Spark gives a column as runjoin writes it to Parquet.
fn type_of(field: &Field) -> Option<Value> {
    use DataType::*;
    if let Some(marked) = marked_type(field) {
        return Some(marked);
    }
    let name = match value_type(field.data_type()) {
        _ if Meaning::of(field) == Meaning::Variant => "variant",
        Null => "void",
        Boolean => "boolean",
        Int8 => "byte",
        Int16 | UInt8 => "short",
        Int32 | UInt16 => "integer",
        Duration(TimeUnit::Microsecond) => "interval day to second",
        Int64 | UInt32 | Duration(_) => "long",
        UInt64 => "decimal(20,0)",
        Float32 => "float",
        Float64 => "double",
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision @ ..=38, scale) => &format!("decimal({precision},{scale})"),
        Utf8 | LargeUtf8 | Utf8View => "string",
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => "binary",
        Date32 | Date64 => "date",
        Time64(TimeUnit::Microsecond) => "time(6)",
        Timestamp(TimeUnit::Nanosecond, _) => return None,
        Timestamp(_, Some(_)) => "timestamp",
        Timestamp(_, None) => "timestamp_ntz",
        Struct(fields) => return struct_of(fields.iter().map(AsRef::as_ref)),
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) => {
            return Some(json!({"type": "array", "elementType": type_of(item)?, "containsNull": true}));
        }
        Map(entries, _) => {
            let Struct(pair) = entries.data_type() else { return None };
            let (key, value) = (type_of(pair.first()?)?, type_of(pair.get(1)?)?);
            return Some(
                json!({"type": "map", "keyType": key, "valueType": value, "valueContainsNull": true}),
            );
        }
        _ => return None,
    };
    Some(name.into())
}
