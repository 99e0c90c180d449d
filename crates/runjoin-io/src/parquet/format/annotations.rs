//! Parquet's UUID and JSON annotations, which Arrow has as the extension types `arrow.uuid` and `arrow.json`.

use std::sync::Arc;

use arrow_schema::extension::{EXTENSION_TYPE_METADATA_KEY, EXTENSION_TYPE_NAME_KEY};
use arrow_schema::{DataType, Field, FieldRef};
use parquet::basic::{ConvertedType, LogicalType};
use parquet::schema::types::{ColumnDescPtr, Type, TypePtr};

use super::map_leaves;

/// The extension type and the annotation that values of `data_type` can have.
fn counterparts(data_type: &DataType) -> Option<(&'static str, LogicalType)> {
    match data_type {
        DataType::FixedSizeBinary(16) => Some(("arrow.uuid", LogicalType::Uuid)),
        text if text.is_string() => Some(("arrow.json", LogicalType::Json)),
        _ => None,
    }
}

/// `field` with an extension type wherever its Parquet `leaves` have such an annotation.
pub fn with_extensions(field: &FieldRef, leaves: &[ColumnDescPtr]) -> FieldRef {
    let mut annotations = leaves.iter().map(|leaf| match leaf.converted_type() {
        ConvertedType::JSON => Some(&LogicalType::Json),
        _ => leaf.logical_type_ref(),
    });
    map_leaves(field, &mut |leaf| {
        let (mut leaf, found) = (leaf.clone(), annotations.next().flatten());
        if let Some((name, annotation)) = counterparts(leaf.data_type())
            && found == Some(&annotation)
            && leaf.extension_type_name().is_none()
        {
            let pairs = [(EXTENSION_TYPE_NAME_KEY, name), (EXTENSION_TYPE_METADATA_KEY, "")];
            leaf.metadata_mut().extend(pairs.map(|(key, value)| (key.into(), value.into())));
        }
        leaf
    })
}

/// `stored`, the Parquet type of `field`, with an annotation wherever that has such an extension type.
pub fn with_annotations(stored: &TypePtr, field: &FieldRef) -> TypePtr {
    let mut annotations = Vec::new();
    map_leaves(field, &mut |leaf: &Field| {
        let wanted =
            counterparts(leaf.data_type()).filter(|(name, _)| leaf.extension_type_name() == Some(name));
        annotations.push(wanted.map(|(_, annotation)| annotation));
        leaf.clone()
    });
    annotate(stored, &mut annotations.into_iter())
}

fn annotate(node: &TypePtr, annotations: &mut impl Iterator<Item = Option<LogicalType>>) -> TypePtr {
    match &**node {
        Type::GroupType { basic_info, fields } => {
            let fields = fields.iter().map(|child| annotate(child, annotations)).collect();
            Arc::new(Type::GroupType { basic_info: basic_info.clone(), fields })
        }
        Type::PrimitiveType { basic_info, physical_type, type_length, .. } => {
            let Some(annotation) = annotations.next().flatten() else { return node.clone() };
            let leaf = Type::primitive_type_builder(node.name(), *physical_type)
                .with_repetition(basic_info.repetition())
                .with_id(basic_info.has_id().then(|| basic_info.id()))
                .with_length(*type_length)
                .with_logical_type(Some(annotation));
            Arc::new(leaf.build().expect("the annotation suits the type"))
        }
    }
}
