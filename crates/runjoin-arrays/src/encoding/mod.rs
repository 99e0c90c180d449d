//! The same values in another layout: plain, dictionary or run-end encoded (REE).

mod cast;
mod dictionary;
mod find;
pub mod ipc;
mod profile;
mod types;

use std::borrow::Cow;

use arrow_array::{Array, ArrayRef, cast::AsArray, make_array};
use arrow_schema::DataType;
use runjoin_runtime::Error;

pub use cast::cast;
pub use dictionary::distinct_values;
pub use find::run_lasts;
pub use profile::{Layout, Profile};
pub use types::{dictionary_type, ipc_type, plain_type, retyped, rewrite, runs_type, type_without_runs};

use crate::check;
use crate::gather::{self, Allowance, Column, Gathered, Refusal, Repeats, Selection, Shape};
use crate::runs::{Runs, max_logical_len, value_type};

/// The selected rows of `column` as `to`, another layout of its type. Repeated rows become runs without
/// ever being expanded. If the column is `reused` for many selections, it gets one dictionary for them all.
pub fn take(
    column: &Column,
    rows: &Selection,
    to: &DataType,
    reused: bool,
    allowance: &mut Allowance,
) -> Gathered<ArrayRef> {
    let from = column.data_type();
    if from == to {
        return column.take(rows, allowance);
    }
    if rows.is_empty() {
        return Ok(arrow_array::new_empty_array(to));
    }
    rows.check_within(column.len())?;
    if rows.is_all_missing() {
        return gather::nulls_of(to, rows.len(), allowance);
    }
    let has_dictionary = matches!(to, DataType::Dictionary(..));
    let encode = || {
        let unlimited = &mut Allowance::unlimited();
        convert(column.take(&Selection::range(0..column.len()), unlimited)?, to, unlimited)
    };
    if has_dictionary
        && reused
        && let Some(encoded) = column.derived(encode).filter(|encoded| encoded.data_type() == to)
    {
        return encoded.take(rows, allowance);
    }
    match (value_type(to) != to).then(|| rows.repeats()).flatten() {
        Some(Repeats { rows, ends }) if has_dictionary => {
            let once = Column::new(convert(column.take(rows, allowance)?, to, allowance)?);
            let repeated = Shape::Repeats { rows: (0..ends.len() as u32).collect(), ends: ends.to_vec() };
            once.take(&Selection::new(repeated), allowance)
        }
        Some(Repeats { rows, ends }) => runs_of(column.take(rows, allowance)?, Some(ends), to, allowance),
        None => convert(column.take(rows, allowance)?, to, allowance),
    }
}

/// `array` as `to`, another layout of its type.
pub fn convert(array: ArrayRef, to: &DataType, allowance: &mut Allowance) -> Gathered<ArrayRef> {
    let from = array.data_type();
    if from == to {
        return Ok(array);
    }
    match to {
        _ if array.is_empty() => Ok(arrow_array::new_empty_array(to)),
        DataType::RunEndEncoded(..) => runs_of(array, None, to, allowance),
        _ if matches!(from, DataType::RunEndEncoded(..)) => {
            let (values, rows) = gather::entries(&array)?;
            Column::new(convert(values, to, allowance)?).take(&rows, allowance)
        }
        DataType::Dictionary(codes, values) => match array.as_any_dictionary_opt() {
            Some(own) if own.keys().data_type() == &**codes => {
                Ok(own.with_values(convert(own.values().clone(), values, allowance)?))
            }
            _ => dictionary::encode(&convert(array, values, allowance)?, to, allowance),
        },
        _ if value_type(from) != from => convert(gather::expand(&array, allowance)?, to, allowance),
        _ if from.is_nested() => convert_children(array, to, allowance),
        _ => convert_flat(&array, to, allowance),
    }
}

fn not_a_layout(from: &DataType, to: &DataType) -> Refusal {
    Error::Usage(format!("{to} is not a layout of {from}")).into()
}

fn convert_flat(array: &ArrayRef, to: &DataType, allowance: &mut Allowance) -> Gathered<ArrayRef> {
    check::references(array)?;
    allowance.spend(crate::size::physical_bytes(array))?;
    if matches!(to, DataType::Utf8 | DataType::Binary) && i32::try_from(string_bytes(array)).is_err() {
        return Err(Refusal::TooLarge);
    }
    let from = array.data_type();
    cast(array, to)
        .map_err(|cause| Error::Data(format!("{from} values cannot be given as {to}: {cause}")).into())
}

/// The bytes of all strings, for the layouts that can hold more than 32-bit offsets reach.
fn string_bytes(array: &dyn Array) -> usize {
    let between = |offsets: &[i64]| (offsets[array.len()] - offsets[0]) as usize;
    let viewed = |views: &[u128]| views.iter().map(|&view| view as u32 as usize).sum();
    match array.data_type() {
        DataType::LargeUtf8 => between(array.as_string::<i64>().offsets()),
        DataType::LargeBinary => between(array.as_binary::<i64>().offsets()),
        DataType::Utf8View => viewed(array.as_string_view().views()),
        DataType::BinaryView => viewed(array.as_binary_view().views()),
        DataType::FixedSizeBinary(width) => array.len() * *width as usize,
        _ => 0,
    }
}

fn convert_children(array: ArrayRef, to: &DataType, allowance: &mut Allowance) -> Gathered<ArrayRef> {
    use DataType::*;
    let types: Vec<&DataType> = match to {
        List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item)
        | FixedSizeList(item, _)
        | Map(item, _) => vec![item.data_type()],
        Struct(fields) => fields.iter().map(|field| field.data_type()).collect(),
        Union(fields, _) => fields.iter().map(|(_, field)| field.data_type()).collect(),
        _ => return Err(not_a_layout(array.data_type(), to)),
    };
    // A slice's children still hold the rows outside it.
    let mut compact = Allowance { compact: true, ..*allowance };
    let data = Column::new(array.clone()).take(&Selection::range(0..array.len()), &mut compact)?.into_data();
    let children = data
        .child_data()
        .iter()
        .zip(types)
        .map(|(child, to)| Ok(convert(make_array(child.clone()), to, allowance)?.into_data()));
    let children = children.collect::<Gathered<_>>()?;
    Ok(make_array(
        data.into_builder().data_type(to.clone()).child_data(children).build().map_err(Error::from)?,
    ))
}

/// An REE array of `values`, each repeated up to its position in `ends` (or once), with identical neighbours merged.
fn runs_of(
    values: ArrayRef,
    ends: Option<&[u32]>,
    to: &DataType,
    allowance: &mut Allowance,
) -> Gathered<ArrayRef> {
    let DataType::RunEndEncoded(_, value_field) = to else { return convert(values, to, allowance) };
    let end_of = |value: usize| ends.map_or(value as u32 + 1, |ends| ends[value]);
    if let Some(inner) = Runs::of(&values) {
        let ends: Vec<u32> = inner.ends.iter().map(|&end| end_of(end - 1)).collect();
        return runs_of(inner.values, Some(&ends), to, allowance);
    }
    if end_of(values.len() - 1) as usize > max_logical_len(to) {
        return Err(Refusal::TooLarge);
    }
    let (values, ends) = match ends {
        Some(ends) if !allowance.compact && seldom_merge(&values)? => (values, Cow::Borrowed(ends)),
        _ => {
            let lasts = run_lasts(&values)?;
            let ends = lasts.iter().map(|&last| end_of(last as usize)).collect();
            let whole = lasts.len() == values.len() && !allowance.compact;
            (
                if whole {
                    values
                } else {
                    Column::new(values).take(&Selection::of_rows(lasts), allowance)?
                },
                Cow::Owned(ends),
            )
        }
    };
    allowance.spend(4 * ends.len())?;
    let had_codes = &plain_type(values.data_type()) != values.data_type();
    let may_merge_more = had_codes && values.data_type() != value_field.data_type();
    let values = convert(values, value_field.data_type(), allowance)?;
    // Different codes may have stood for the same value. Runs within runs have just been merged.
    if may_merge_more && !matches!(values.data_type(), DataType::RunEndEncoded(..)) {
        return runs_of(values, Some(&ends), to, allowance);
    }
    Ok(gather::run_array(to, &ends, values)?)
}

/// Whether the values of many runs so seldom equal their neighbours' that finding those that do would cost
/// more than the few bytes it saves.
fn seldom_merge(values: &ArrayRef) -> Gathered<bool> {
    const WINDOW: usize = 128;
    const WINDOWS: usize = 4;
    if values.len() < 8 * WINDOW * WINDOWS {
        return Ok(false);
    }
    let mut runs = 0;
    for window in 0..WINDOWS {
        runs += run_lasts(&values.slice(window * values.len() / WINDOWS, WINDOW))?.len();
    }
    Ok(16 * runs > 15 * WINDOW * WINDOWS)
}
