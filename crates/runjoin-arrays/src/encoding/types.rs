//! The types of the same values in other layouts.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef};

use crate::runs::value_type;

/// `field` with another layout of its type. Nulls among runs or dictionary entries may become the column's own.
pub fn retyped(field: &Field, data_type: DataType) -> Field {
    let hid_nulls = value_type(field.data_type()) != field.data_type() && &data_type != field.data_type();
    field.clone().with_nullable(field.is_nullable() || hid_nulls).with_data_type(data_type)
}

/// `data_type` with `change` applied to it and then to every type nested in the result.
pub fn rewrite(data_type: &DataType, change: &impl Fn(&DataType) -> DataType) -> DataType {
    use DataType::*;
    let field = |field: &FieldRef| Arc::new(retyped(field, rewrite(field.data_type(), change)));
    match change(data_type) {
        List(item) => List(field(&item)),
        LargeList(item) => LargeList(field(&item)),
        ListView(item) => ListView(field(&item)),
        LargeListView(item) => LargeListView(field(&item)),
        FixedSizeList(item, size) => FixedSizeList(field(&item), size),
        Map(entries, sorted) => Map(field(&entries), sorted),
        Struct(fields) => Struct(fields.iter().map(field).collect()),
        Union(fields, mode) => Union(fields.iter().map(|(id, member)| (id, field(member))).collect(), mode),
        Dictionary(codes, values) => Dictionary(codes, Box::new(rewrite(&values, change))),
        RunEndEncoded(ends, values) => RunEndEncoded(ends, field(&values)),
        other => other,
    }
}

/// The type of the same values with no runs and no dictionaries, at any depth.
pub fn plain_type(data_type: &DataType) -> DataType {
    rewrite(data_type, &|own| value_type(own).clone())
}

/// The type of the same values with no runs at any depth, for consumers that do read dictionaries.
pub fn type_without_runs(data_type: &DataType) -> DataType {
    fn without_runs(own: &DataType) -> DataType {
        match own {
            DataType::RunEndEncoded(_, values) => without_runs(values.data_type()),
            other => other.clone(),
        }
    }
    rewrite(data_type, &without_runs)
}

/// For a type of views, that of the same values between offsets.
pub(super) fn without_views(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        other => other.clone(),
    }
}

/// The nearest type that Arrow IPC can describe, which a dictionary of a dictionary is not.
pub fn ipc_type(data_type: &DataType) -> DataType {
    rewrite(data_type, &|own| match own {
        DataType::Dictionary(codes, values) if matches!(**values, DataType::Dictionary(..)) => {
            DataType::Dictionary(codes.clone(), Box::new(value_type(values).clone()))
        }
        other => other.clone(),
    })
}

/// The REE type that runjoin chooses for these values. Not every reader of REE can take dictionaries or views
/// inside it, so it has neither.
pub fn runs_type(data_type: &DataType) -> DataType {
    let values = rewrite(data_type, &|own| without_views(value_type(own)));
    DataType::RunEndEncoded(
        Arc::new(Field::new("run_ends", DataType::Int32, false)),
        Arc::new(Field::new("values", values, true)),
    )
}

/// The dictionary type that runjoin chooses for these values, if they can have one.
pub fn dictionary_type(data_type: &DataType) -> Option<DataType> {
    let values = match value_type(data_type) {
        _ if matches!(data_type, DataType::Dictionary(_, values) if value_type(values) == &**values) => {
            return Some(data_type.clone());
        }
        values if values.is_nested() || matches!(values, DataType::Null | DataType::Boolean) => return None,
        values => without_views(values),
    };
    Some(DataType::Dictionary(Box::new(DataType::Int32), Box::new(values)))
}
