//! The Parquet annotations that no Arrow type stands for, and the field metadata that does.
//!
//! | Parquet | Arrow |
//! |---|---|
//! | `UUID`, `JSON`, `VARIANT` | The canonical extension types |
//! | `GEOMETRY`, `GEOGRAPHY` | `geoarrow.wkb`, with the coordinate system and the kind of edges |
//! | `BSON`, and any annotation that the crate does not know | Extension types of runjoin's own |
//! | `ENUM` | Text, with a mark |
//! | `TIME` in UTC | A time, with a mark |

use std::ops::Range;
use std::sync::Arc;

use arrow_schema::{DataType, Field, IntervalUnit};
use parquet::basic::{ConvertedType, EdgeInterpolationAlgorithm as Edges, LogicalType};
use parquet::errors::ParquetError;
use parquet::schema::types::{Type, TypePtr};
use runjoin_arrays::meaning::{self, Meaning, UTC_TIME, extension, with_extension};
use runjoin_arrays::runs::value_type;
use serde_json::{Value, json};

/// The mark of text that is annotated `ENUM`.
const ENUM: &str = "runjoin:parquet_enum";
/// What a geometry without a coordinate system is in: longitude and latitude.
const DEFAULT_CRS: &str = "OGC:CRS84";
const EDGES: [(Edges, &str); 5] = [
    (Edges::SPHERICAL, "spherical"),
    (Edges::VINCENTY, "vincenty"),
    (Edges::THOMAS, "thomas"),
    (Edges::ANDOYER, "andoyer"),
    (Edges::KARNEY, "karney"),
];

/// The nodes of a Parquet type, each with the primitive columns below it. A node comes after its children.
pub struct Nodes(Vec<(TypePtr, Range<usize>)>);

impl Nodes {
    pub fn of(root: &TypePtr) -> Self {
        let mut nodes = Vec::new();
        map_nodes(root, &mut 0, &mut |node, leaves| Ok(nodes.push_mut((node, leaves)).0.clone()))
            .expect("no node is changed");
        Self(nodes)
    }

    /// `field`, the Arrow form of these nodes, with `change` applied to each of its primitives and structs. That is
    /// also given the node, and the number of its first primitive column.
    pub fn map_fields(
        &self,
        field: &Field,
        mut change: impl FnMut(Field, &TypePtr, usize) -> Field,
    ) -> Field {
        let mut end = 0;
        meaning::map_fields(field, &mut |field| {
            let is_leaf = meaning::map_children(field.data_type(), Arc::clone).is_none();
            end += usize::from(is_leaf);
            let leaves = end - leaf_count(&field)..end;
            // Lists and maps are several nodes for one field, so a struct is told by its fields' names.
            let is_it = |(node, own): &&(TypePtr, Range<usize>)| match (&**node, field.data_type()) {
                _ if *own != leaves => false,
                (Type::GroupType { fields, .. }, DataType::Struct(children)) => {
                    fields.iter().map(|node| node.name()).eq(children.iter().map(|child| child.name()))
                }
                (node, _) => node.is_primitive() && is_leaf,
            };
            let from = self.0.partition_point(|(_, own)| own.end < end);
            match self.0[from..].iter().take_while(|(_, own)| own.end == end).find(is_it) {
                Some((node, _)) => change(field, node, leaves.start),
                None => field,
            }
        })
    }
}

/// The number of primitive columns that a field without runs or dictionaries is stored in.
pub fn leaf_count(field: &Field) -> usize {
    let mut count = 0;
    let inner = meaning::map_children(field.data_type(), |child| {
        count += leaf_count(child);
        child.clone()
    });
    inner.map_or(1, |_| count)
}

/// `node` with `change` applied to every node below it, and then to itself.
pub fn map_nodes(
    node: &TypePtr,
    next_leaf: &mut usize,
    change: &mut dyn FnMut(TypePtr, Range<usize>) -> Result<TypePtr, ParquetError>,
) -> Result<TypePtr, ParquetError> {
    let first = *next_leaf;
    let node = match &**node {
        Type::GroupType { basic_info, fields } => {
            let fields =
                fields.iter().map(|child| map_nodes(child, next_leaf, change)).collect::<Result<_, _>>()?;
            Arc::new(Type::GroupType { basic_info: basic_info.clone(), fields })
        }
        Type::PrimitiveType { .. } => {
            *next_leaf += 1;
            node.clone()
        }
    };
    change(node, first..*next_leaf)
}

/// `node` with these annotations in place of its own.
pub fn annotated(
    node: &Type,
    logical: Option<LogicalType>,
    converted: ConvertedType,
) -> Result<TypePtr, ParquetError> {
    let info = node.get_basic_info();
    let id = info.has_id().then(|| info.id());
    let built = match node {
        Type::GroupType { fields, .. } => Type::group_type_builder(node.name())
            .with_fields(fields.clone())
            .with_repetition(info.repetition())
            .with_id(id)
            .with_logical_type(logical)
            .build(),
        Type::PrimitiveType { physical_type, type_length, .. } => {
            Type::primitive_type_builder(node.name(), *physical_type)
                .with_length(*type_length)
                .with_repetition(info.repetition())
                .with_id(id)
                .with_logical_type(logical)
                .with_converted_type(converted)
                .build()
        }
    };
    built.map(Arc::new)
}

/// `field` with what the annotation of its `node` says. `entry` gives the file's metadata, by key.
///
/// Where the writer `has_arrow_schema`, it says itself which times are in UTC: pyarrow long annotated all as that.
pub fn with_meaning<'a>(
    mut field: Field,
    node: &Type,
    has_arrow_schema: bool,
    entry: impl Fn(&str) -> Option<&'a str>,
) -> Field {
    let info = node.get_basic_info();
    let annotation = match (info.logical_type_ref(), info.converted_type()) {
        _ if field.extension_type_name().is_some() => return field,
        (Some(logical), _) => logical,
        (None, ConvertedType::JSON) => &LogicalType::Json,
        (None, ConvertedType::BSON) => &LogicalType::Bson,
        (None, ConvertedType::ENUM) => &LogicalType::Enum,
        _ => return field,
    };
    let crs = |crs: &Option<String>| {
        let crs = crs.as_deref().filter(|crs| !crs.is_empty()).unwrap_or(DEFAULT_CRS);
        let crs = crs.strip_prefix("projjson:").and_then(&entry).unwrap_or(crs);
        crs.parse().ok().filter(Value::is_object).unwrap_or_else(|| crs.into())
    };
    let (name, parameters) = match annotation {
        // An extension type's storage cannot be a dictionary.
        _ if matches!(field.data_type(), DataType::Dictionary(..)) => return field,
        LogicalType::Uuid => (extension::UUID, String::new()),
        LogicalType::Json => (extension::JSON, String::new()),
        LogicalType::Bson => (extension::BSON, String::new()),
        LogicalType::Variant(_) => (extension::VARIANT, String::new()),
        LogicalType::Geometry(geometry) => {
            (extension::GEOMETRY, json!({"crs": crs(&geometry.crs)}).to_string())
        }
        LogicalType::Geography(geography) => {
            let edges = geography.algorithm.unwrap_or_default();
            let Some((_, edges)) = EDGES.iter().find(|(known, _)| *known == edges) else {
                return meaning::refused(
                    field,
                    "its GEOGRAPHY has edges of an unknown kind; write it as binary",
                );
            };
            (extension::GEOMETRY, json!({"crs": crs(&geography.crs), "edges": edges}).to_string())
        }
        LogicalType::_Unknown { field_id } => (extension::UNKNOWN, field_id.to_string()),
        LogicalType::Enum => {
            field.metadata_mut().insert(ENUM.into(), String::new());
            return if field.data_type() == &DataType::Binary {
                field.with_data_type(DataType::Utf8)
            } else {
                field
            };
        }
        LogicalType::Time(time) if time.is_adjusted_to_u_t_c && !has_arrow_schema => {
            field.metadata_mut().insert(UTC_TIME.into(), String::new());
            return field;
        }
        _ => return field,
    };
    with_extension(field, name, &parameters)
}

/// `stored`, the crate's Parquet type for `field`, with the annotations that the crate leaves out.
pub fn with_annotations(stored: &TypePtr, field: &Field) -> Result<TypePtr, ParquetError> {
    let mut wanted = Vec::new();
    Nodes::of(stored).map_fields(field, |field, node, leaf| {
        wanted.extend(annotation_of(&field).transpose().map(|annotation| (node.clone(), leaf, annotation)));
        field
    });
    if wanted.is_empty() {
        return Ok(stored.clone());
    }
    // Both walks visit a node after its children.
    let mut wanted = wanted.into_iter().peekable();
    map_nodes(stored, &mut 0, &mut |node, leaves| {
        let is_it = |(own, leaf, _): &(TypePtr, usize, _)| {
            *leaf == leaves.start && own.name() == node.name() && own.is_group() == node.is_group()
        };
        let Some((.., annotation)) = wanted.next_if(is_it) else { return Ok(node) };
        let (logical, converted) = annotation?;
        annotated(&node, logical, converted)
    })
}

fn annotation_of(field: &Field) -> Result<Option<(Option<LogicalType>, ConvertedType)>, ParquetError> {
    let values = value_type(field.data_type());
    let logical = match Meaning::of(field) {
        _ if values == &DataType::Interval(IntervalUnit::MonthDayNano) => {
            return Ok(Some((None, ConvertedType::INTERVAL)));
        }
        Meaning::Uuid => LogicalType::Uuid,
        Meaning::Json => LogicalType::Json,
        Meaning::Variant if values.is_nested() => LogicalType::variant(Some(1)),
        Meaning::Plain if values.is_string() && field.metadata().contains_key(ENUM) => LogicalType::Enum,
        Meaning::Opaque { name, parameters } => match &*name {
            extension::BSON if values.is_binary() => LogicalType::Bson,
            extension::GEOMETRY if values.is_binary() && !meaning::has_only_file_geometry(field) => {
                geometry(&parameters)?
            }
            // Readers may pass over a primitive's annotation, but a FILE can refer to bytes of the very file.
            extension::UNKNOWN if values.is_nested() => {
                return Err(ParquetError::General(
                    "it is a FILE, or has a newer annotation than that".into(),
                ));
            }
            _ => return Ok(None),
        },
        _ => return Ok(None),
    };
    Ok(Some((Some(logical), ConvertedType::NONE)))
}

/// The annotation for the `parameters` of `geoarrow.wkb`.
fn geometry(parameters: &Value) -> Result<LogicalType, ParquetError> {
    let crs = match &parameters["crs"] {
        Value::Null => None,
        Value::String(srid) if parameters["crs_type"] == "srid" => Some(format!("srid:{srid}")),
        Value::String(crs) => (crs != DEFAULT_CRS).then(|| crs.clone()),
        projjson => Some(projjson.to_string()),
    };
    let Some(edges) = parameters["edges"].as_str().filter(|&edges| edges != "planar") else {
        return Ok(LogicalType::geometry(crs));
    };
    let known = EDGES.iter().find(|(_, name)| *name == edges);
    let (edges, _) = known.ok_or_else(|| ParquetError::General(format!("Parquet has no {edges:?} edges")))?;
    Ok(LogicalType::geography(crs, Some(*edges)))
}
