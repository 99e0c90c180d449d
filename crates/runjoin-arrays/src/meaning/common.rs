//! The column that holds the values of two others.

use std::sync::Arc;

use arrow_schema::extension::{EXTENSION_TYPE_METADATA_KEY, EXTENSION_TYPE_NAME_KEY};
use arrow_schema::{DataType, Field, FieldRef, Fields};

use super::{Meaning, match_names, producers};
use crate::runs::value_type;

/// Why two columns are to be one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    /// They are a full join's keys. The type must hold any value that either could have, since both columns can
    /// be kept instead.
    Keys,
    /// They are one column in two files. There is no other way to read it, so a type that holds nearly every value
    /// will do, and [`super::widen`] refuses the rest. Structs may differ in their fields.
    Files,
}

/// A field, with the name of `a`, that holds the values of `a` and `b` exactly and says only what is true of both.
pub fn common_field(a: &Field, b: &Field, merge: Merge) -> Option<Field> {
    let is_null = |field: &Field| value_type(field.data_type()).is_null() && a.data_type() != b.data_type();
    if is_null(a) || is_null(b) {
        return Some(if is_null(a) { b } else { a }.clone().with_name(a.name()).with_nullable(true));
    }
    let (own, theirs) = (Meaning::of(a), Meaning::of(b));
    let is_uuid_and_text = (own == Meaning::Uuid || theirs == Meaning::Uuid)
        && [a, b].iter().any(|field| value_type(field.data_type()).is_string());
    if !own.agrees_with(&theirs) || is_uuid_and_text {
        return None;
    }
    let data_type = common_type(a.data_type(), b.data_type(), merge)?;
    // There is no telling what an unknown type's values would mean in another storage.
    let is_opaque = matches!(own, Meaning::Opaque { .. } | Meaning::Variant);
    if is_opaque && !is_stored_alike(value_type(a.data_type()), value_type(b.data_type())) {
        return None;
    }

    let is_extension = |key: &str| [EXTENSION_TYPE_NAME_KEY, EXTENSION_TYPE_METADATA_KEY].contains(&key);
    let mut metadata = a.metadata().clone();
    metadata.retain(
        |key, value| if is_extension(key) { own == theirs } else { b.metadata().get(key) == Some(value) },
    );
    metadata.extend([b, a].into_iter().filter_map(producers::preference));
    let is_ordered = a.dict_is_ordered() == Some(true) && b.dict_is_ordered() == Some(true);
    let field = Field::new(a.name(), data_type, a.is_nullable() || b.is_nullable());
    Some(field.with_dict_is_ordered(is_ordered).with_metadata(metadata))
}

/// Whether two types differ at most in how they lay out the same values.
fn is_stored_alike(a: &DataType, b: &DataType) -> bool {
    let (own, theirs) = (super::children(a), super::children(b));
    let is_pair = |(own, theirs): (&FieldRef, &FieldRef)| {
        (!matches!(a, DataType::Struct(_)) || own.name() == theirs.name())
            && is_stored_alike(value_type(own.data_type()), value_type(theirs.data_type()))
    };
    a == b
        || (a.is_string() && b.is_string())
        || (a.is_binary() && b.is_binary())
        || (!own.is_empty() && own.len() == theirs.len() && own.iter().zip(&theirs).all(is_pair))
}

fn common_type(a: &DataType, b: &DataType, merge: Merge) -> Option<DataType> {
    use DataType::*;
    let field = |a: &FieldRef, b: &FieldRef| common_field(a, b, merge).map(Arc::new);
    let is_bytes = |of: &DataType| of.is_binary() || matches!(of, FixedSizeBinary(_));
    let is_files = merge == Merge::Files;
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Dictionary(a_codes, a), Dictionary(b_codes, b)) => {
            let codes = common_number(a_codes, b_codes, merge).filter(DataType::is_integer);
            Dictionary(
                codes.unwrap_or(Int64).into(),
                common_type(value_type(a), value_type(b), merge)?.into(),
            )
        }
        _ if value_type(a) != a || value_type(b) != b => common_type(value_type(a), value_type(b), merge)?,
        (Null, other) | (other, Null) => other.clone(),
        _ if a.is_numeric() && b.is_numeric() => common_number(a, b, merge)?,
        _ if a.is_string() && b.is_string() => LargeUtf8,
        _ if is_bytes(a) && is_bytes(b) => LargeBinary,
        // Text compares with binary, but a file's text would no longer be text.
        _ if !is_files && [a, b].iter().all(|of| of.is_string() || is_bytes(of)) => LargeBinary,

        // A finer unit has a shorter range, except where values are few enough for it.
        (Date32 | Date64, Date32 | Date64) => Date64,
        (Time32(own) | Time64(own), Time32(theirs) | Time64(theirs)) => {
            if own < theirs { b } else { a }.clone()
        }
        (Duration(a), Duration(b)) if is_files => Duration(*a.max(b)),
        (Timestamp(a, zone), Timestamp(b, other))
            if zone.is_some() == other.is_some() && (a == b || is_files) =>
        {
            Timestamp(*a.max(b), zone.clone())
        }

        (List(a), List(b)) => List(field(a, b)?),
        (FixedSizeList(a, size), FixedSizeList(b, other)) if size == other => {
            FixedSizeList(field(a, b)?, *size)
        }
        (List(a) | LargeList(a) | FixedSizeList(a, _), List(b) | LargeList(b) | FixedSizeList(b, _)) => {
            LargeList(field(a, b)?)
        }
        (Map(entries, a_sorted), Map(others, b_sorted)) => {
            // Writers give a map's key and value different names.
            let (Struct(a), Struct(b)) = (entries.data_type(), others.data_type()) else { return None };
            let pair = a.iter().zip(b).map(|(a, b)| field(a, b)).collect::<Option<_>>()?;
            Map(Field::clone(entries).with_data_type(Struct(pair)).into(), *a_sorted && *b_sorted)
        }
        (Struct(a), Struct(b)) if is_files || a.iter().map(|f| f.name()).eq(b.iter().map(|f| f.name())) => {
            Struct(common_fields(a, b, merge)?)
        }
        _ => return None,
    })
}

/// The fields of either struct, paired by name.
fn common_fields(a: &Fields, b: &Fields, merge: Merge) -> Option<Fields> {
    let places = match_names(&[a, b]).places;
    let field = |places: (&Option<usize>, &Option<usize>)| match places {
        (&Some(own), &Some(theirs)) => common_field(&a[own], &b[theirs], merge),
        (own, theirs) => {
            Some(Field::clone(own.map(|own| &a[own]).or(theirs.map(|at| &b[at]))?).with_nullable(true))
        }
    };
    places[0].iter().zip(&places[1]).map(field).collect()
}

fn common_number(a: &DataType, b: &DataType, merge: Merge) -> Option<DataType> {
    use DataType::*;
    let width = |of: &DataType| of.primitive_width().unwrap_or(0);
    let has_floats = a.is_floating() || b.is_floating();
    // An unsigned integer needs the next wider signed one, and any integer the next wider float.
    let candidates: &[DataType] = match () {
        () if has_floats => &[Float16, Float32, Float64],
        () if a.is_unsigned_integer() && b.is_unsigned_integer() => &[UInt8, UInt16, UInt32, UInt64],
        () => &[Int8, Int16, Int32, Int64],
    };
    let holds = |wide: &DataType, narrow: &DataType| {
        let is_same_kind = narrow.is_floating() == wide.is_floating()
            && narrow.is_unsigned_integer() == wide.is_unsigned_integer();
        !narrow.is_decimal() && width(wide) >= width(narrow) + usize::from(!is_same_kind)
    };
    if let Some(found) = candidates.iter().find(|wide| holds(wide, a) && holds(wide, b)) {
        return Some(found.clone());
    }
    if has_floats {
        return (merge == Merge::Files && (a.is_integer() || b.is_integer())).then_some(Float64);
    }
    // The digits before and after the point.
    let digits = |of: &DataType| match *of {
        Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s) => {
            (i32::from(p) - i32::from(s), s)
        }
        UInt64 => (20, 0),
        _ => ((1u64 << (8 * width(of) - 1)).ilog10() as i32 + 1, 0),
    };
    let ((a_whole, a_scale), (b_whole, b_scale)) = (digits(a), digits(b));
    let scale = a_scale.max(b_scale);
    match a_whole.max(b_whole) + i32::from(scale) {
        precision @ 1..=38 => Some(Decimal128(precision as u8, scale)),
        precision @ 39..=76 => Some(Decimal256(precision as u8, scale)),
        _ => None,
    }
}
