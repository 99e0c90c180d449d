//! One schema for files whose columns differ.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields};
use foldhash::HashMap;
use runjoin::runs::value_type;
use runjoin::{Error, Result};

/// The columns of all files, and for each file, where it has each of them.
pub type Unified = (Vec<FieldRef>, Vec<Vec<Option<usize>>>);

/// Matches the columns of the named `files` by name, in the order first seen.
pub fn unify(files: &[(&str, &Fields)]) -> Result<Unified> {
    let mut columns: Vec<(Field, &str)> = Vec::new();
    // A name that a file repeats is matched by its occurrence.
    let mut known: HashMap<(&str, usize), usize> = HashMap::default();
    let mut places = Vec::new();
    for &(file, fields) in files {
        let mut occurrences: HashMap<&str, usize> = HashMap::default();
        let mut own = vec![None; columns.len() + fields.len()];
        for (place, field) in fields.iter().enumerate() {
            let occurrence = *occurrences.entry(field.name()).and_modify(|seen| *seen += 1).or_default();
            let column = *known.entry((field.name(), occurrence)).or_insert_with(|| {
                columns.push((Field::clone(field), file));
                columns.len() - 1
            });
            own[column] = Some(place);
            let (merged, typed_by) = &mut columns[column];
            let (before, here) = (merged.data_type(), field.data_type());
            let wider = wider(before, here).ok_or_else(|| {
                let name = field.name();
                Error::Data(format!("column {name:?} is {before} in {typed_by} but {here} in {file}"))
            })?;
            let is_nullable = merged.is_nullable() || field.is_nullable();
            if &wider != before {
                // Metadata such as an extension's name describes the type, so it comes with it.
                (*merged, *typed_by) = (Field::clone(field).with_data_type(wider), file);
            }
            merged.set_nullable(is_nullable);
        }
        places.push(own);
    }
    places.iter_mut().for_each(|own| own.resize(columns.len(), None));
    let fields = columns.into_iter().enumerate().map(|(column, (field, _))| {
        let is_nullable = field.is_nullable() || places.iter().any(|own| own[column].is_none());
        Arc::new(field.with_nullable(is_nullable))
    });
    Ok((fields.collect(), places))
}

/// A type that holds the values of both exactly. A value that overflows it is an error when it is read.
fn wider(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    let item = |a: &FieldRef, b: &FieldRef| {
        let field = Field::clone(a).with_data_type(wider(a.data_type(), b.data_type())?);
        Some(Arc::new(field.with_nullable(a.is_nullable() || b.is_nullable())))
    };
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Dictionary(a_codes, a), Dictionary(b_codes, b)) => {
            Dictionary(wider(a_codes, b_codes).filter(DataType::is_integer)?.into(), wider(a, b)?.into())
        }
        _ if value_type(a) != a || value_type(b) != b => wider(value_type(a), value_type(b))?,
        (Utf8 | LargeUtf8 | Utf8View, Utf8 | LargeUtf8 | Utf8View) => LargeUtf8,
        (Binary | LargeBinary | BinaryView, Binary | LargeBinary | BinaryView) => LargeBinary,
        (Timestamp(a, zone), Timestamp(b, other)) if zone.is_some() == other.is_some() => {
            Timestamp(*a.max(b), zone.clone())
        }
        (Duration(a), Duration(b)) => Duration(*a.max(b)),
        (Date32 | Date64, Date32 | Date64) => Date64,
        (List(a), List(b)) => List(item(a, b)?),
        (List(a) | LargeList(a), List(b) | LargeList(b)) => LargeList(item(a, b)?),
        (Struct(a), Struct(b)) if a.iter().map(|f| f.name()).eq(b.iter().map(|f| f.name())) => {
            Struct(a.iter().zip(b).map(|(a, b)| item(a, b)).collect::<Option<_>>()?)
        }
        _ => wider_number(a, b)?,
    })
}

fn wider_number(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    let (a_width, b_width) = (a.primitive_width()?, b.primitive_width()?);
    let (narrow, wide) = if a_width <= b_width { (a, b) } else { (b, a) };
    let both = |is: fn(&DataType) -> bool| is(a) && is(b);
    if both(DataType::is_floating) || both(DataType::is_signed_integer) || both(DataType::is_unsigned_integer)
    {
        return Some(wide.clone());
    }
    if a.is_floating() || b.is_floating() {
        let other = if a.is_floating() { b } else { a };
        return (other.is_integer() && other.primitive_width() <= Some(4)).then_some(Float64);
    }
    if both(DataType::is_integer) && ![a, b].contains(&&UInt64) {
        return Some(if wide.is_signed_integer() && narrow.primitive_width() < wide.primitive_width() {
            wide.clone()
        } else {
            Int64
        });
    }
    // The digits before and after the point.
    let digits = |number: &DataType| match *number {
        Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s) => {
            Some((i16::from(p) - i16::from(s), s))
        }
        _ => number.is_integer().then_some((20, 0)),
    };
    let ((a_whole, a_scale), (b_whole, b_scale)) = (digits(a)?, digits(b)?);
    let scale = a_scale.max(b_scale);
    match a_whole.max(b_whole) + i16::from(scale) {
        precision @ 1..=38 => Some(Decimal128(precision as u8, scale)),
        precision @ 39..=76 => Some(Decimal256(precision as u8, scale)),
        _ => None,
    }
}
