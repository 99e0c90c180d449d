//! One schema for files whose columns differ.

use arrow_schema::{DataType, Field, Fields};
use runjoin::Result;
use runjoin_arrays::meaning::{self, Matched, Merge, common_field, match_names, type_name};
use runjoin_arrays::runs::value_type;
use runjoin_table::source::Content;

/// The columns of all files, and for each shape of file, where it has each of them.
pub type Unified = (Vec<Field>, Vec<Vec<Option<usize>>>);

/// Matches the columns of `shapes`, each of which is named by a file, in the order first seen. One that no type can
/// hold is marked as refused.
///
/// `content` looks at the column at a place in all files of a shape. It is asked only where types alone do not do.
pub fn unify(
    shapes: &[(&str, &Fields)],
    content: impl Fn(usize, usize) -> Result<Content>,
) -> Result<Unified> {
    let Matched { columns, places } =
        match_names(&shapes.iter().map(|(_, fields)| *fields).collect::<Vec<_>>());
    let fields = (0..columns).map(|column| {
        let holders = || places.iter().enumerate().filter_map(|(shape, own)| Some((shape, own[column]?)));
        let mut each: Vec<(&str, Field)> = holders()
            .map(|(shape, place)| (shapes[shape].0, Field::clone(&shapes[shape].1[place])))
            .collect();
        let has = |is: fn(&DataType) -> bool| each.iter().any(|(_, field)| is(value_type(field.data_type())));
        let may_round =
            has(DataType::is_floating) && has(|of| matches!(of, DataType::Int64 | DataType::UInt64));
        let is_readable = each.iter().all(|(_, field)| meaning::refusal(field).is_none());
        let mut merged = merge(&each);
        if is_readable && (may_round || meaning::refusal(&merged).is_some()) {
            let contents =
                holders().map(|(shape, place)| content(shape, place)).collect::<Result<Vec<_>>>()?;
            narrow(&mut each, &contents);
            merged = merge(&each);
        }
        let is_nullable = merged.is_nullable() || each.len() < shapes.len();
        Ok(merged.with_nullable(is_nullable))
    });
    Ok((fields.collect::<Result<_>>()?, places))
}

/// Gives the fields of a column the types that their contents need.
fn narrow(each: &mut [(&str, Field)], contents: &[Content]) {
    let has_fractions = (each.iter().zip(contents))
        .any(|((_, field), &content)| field.data_type().is_floating() && content == Content::Declared);
    for ((_, field), content) in each.iter_mut().zip(contents) {
        match content {
            Content::Nulls => *field = Field::new(field.name(), DataType::Null, true),
            Content::WholeNumbers if !has_fractions => field.set_data_type(DataType::Int64),
            _ => {}
        }
    }
}

/// The field for a column of the named files.
fn merge(each: &[(&str, Field)]) -> Field {
    let (mut typed_by, mut merged) = each[0].clone();
    for (file, field) in each {
        if let Some(cause) = meaning::refusal(field) {
            return meaning::refused(merged, cause);
        }
        let Some(common) = common_field(&merged, field, Merge::Files) else {
            let (before, here) = (type_name(&merged), type_name(field));
            // Writers choose for each file which parts of a VARIANT get columns of their own.
            let cause = match before == here {
                true => format!(
                    "its {here} is stored otherwise in {typed_by} than in {file}; write it as one file"
                ),
                false => format!("it is {before} in {typed_by} but {here} in {file}; write it in one type"),
            };
            return meaning::refused(merged, cause);
        };
        if common.data_type() != merged.data_type() {
            typed_by = file;
        }
        merged = common;
    }
    merged
}
