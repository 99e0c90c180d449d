//! Checks on arrays that nobody has validated, such as those from the C data interface.
//!
//! Full validation of a text column can cost more than the join, so [`structure`] is applied to every
//! array at once and [`references`] only to those whose offsets or indices are followed.

use arrow_array::types::ByteArrayType;
use arrow_array::{
    Array, GenericByteArray, GenericListArray, GenericStringArray, OffsetSizeTrait, cast::AsArray,
    downcast_dictionary_array, make_array,
};
use arrow_buffer::ArrowNativeType;
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType, UnionMode};
use runjoin_runtime::{Error, Result};

fn invalid(data_type: &DataType, fault: impl std::fmt::Display) -> Error {
    Error::Data(format!("invalid {data_type} array: {fault}"))
}

/// The error for offsets that lead nowhere.
pub(crate) fn bad_offsets(data_type: &DataType) -> Error {
    invalid(data_type, "offsets decrease or overrun")
}

/// The error for an array that is not of the type that its source declared.
pub(crate) fn wrong_type(found: &DataType, declared: &DataType) -> Error {
    Error::Data(format!("an input gave values of type {found} for a column of type {declared}"))
}

/// Checks buffer sizes and run ends, at any depth. It reads no offsets but the first and last.
pub fn structure(data: &ArrayData) -> Result<()> {
    if let DataType::RunEndEncoded(..) = data.data_type() {
        // Arrow's own check refuses more values than runs, which pyarrow allows.
        let [ends, values] = data.child_data() else { return Err(invalid(data.data_type(), "no runs")) };
        ends.validate()?;
        structure(values)?;
        let fault = match ends.data_type() {
            _ if ends.null_count() > 0 => Some("a run end is null"),
            _ if values.len() < ends.len() => Some("it has fewer values than run ends"),
            DataType::Int16 => run_end_fault::<i16>(ends, data),
            DataType::Int32 => run_end_fault::<i32>(ends, data),
            DataType::Int64 => run_end_fault::<i64>(ends, data),
            _ => Some("run ends must be int16, int32 or int64"),
        };
        return fault.map_or(Ok(()), |fault| Err(invalid(data.data_type(), fault)));
    }
    data.child_data().iter().try_for_each(structure)?;
    // Arrow's own check of these two forgets the offset.
    let per_row = match data.data_type() {
        DataType::FixedSizeList(_, size) => *size as usize,
        DataType::Struct(_) => 1,
        _ => 0,
    };
    let needed = data.offset().saturating_add(data.len()).saturating_mul(per_row);
    if data.child_data().iter().any(|child| child.len() < needed) {
        return Err(invalid(data.data_type(), "a child is too short"));
    }
    let outcome = if has_spare_values(data) { without_spare_values(data).map(drop) } else { data.validate() };
    outcome.map_err(|fault| invalid(data.data_type(), fault))
}

/// Whether some REE array within has more values than runs.
fn has_spare_values(data: &ArrayData) -> bool {
    match (data.data_type(), data.child_data()) {
        (DataType::RunEndEncoded(..), [ends, values]) if values.len() > ends.len() => true,
        (_, children) => children.iter().any(has_spare_values),
    }
}

/// Rebuilds the array in the form that Arrow accepts, which validates each level rebuilt.
fn without_spare_values(data: &ArrayData) -> Result<ArrayData, ArrowError> {
    if !has_spare_values(data) {
        return Ok(data.clone());
    }
    let mut children = data.child_data().iter().map(without_spare_values).collect::<Result<Vec<_>, _>>()?;
    if let (DataType::RunEndEncoded(..), [ends, values]) = (data.data_type(), &mut children[..]) {
        *values = values.slice(0, ends.len());
    }
    data.clone().into_builder().child_data(children).build()
}

fn run_end_fault<E: ArrowNativeType + Into<i64>>(
    ends: &ArrayData,
    array: &ArrayData,
) -> Option<&'static str> {
    let ends = &ends.buffer::<E>(0)[..ends.len()];
    if !ascends(ends, |a, b| a < b) || ends.first().is_some_and(|&end| end.into() <= 0) {
        return Some("run ends must be positive and strictly increasing");
    }
    let covered = ends.last().map_or(0, |end| end.as_usize());
    (!array.is_empty() && covered < array.offset() + array.len())
        .then_some("run ends stop short of its length")
}

/// Whether `ends` are positive and strictly increasing.
pub(crate) fn are_run_ends(ends: &[u32]) -> bool {
    ends.first() != Some(&0) && ascends(ends, |a, b| a < b)
}

/// Checks all that an array adds to its children, which were checked when they were made or taken in.
pub(crate) fn as_built(data: &ArrayData) -> Result<()> {
    structure(data)?;
    references(&make_array(data.clone()))?;
    Ok(data.validate_nulls().and_then(|()| data.validate_values())?)
}

/// Without an early exit, so that it compiles to vector instructions.
#[multiversion::multiversion(targets("x86_64+avx2"))]
fn ascends<T: Copy>(values: &[T], in_order: impl Fn(T, T) -> bool) -> bool {
    values.iter().zip(values.iter().skip(1)).fold(true, |all, (&a, &b)| all & in_order(a, b))
}

/// Checks that the array's own offsets, views or dictionary codes stay inside what they refer to.
/// It does not descend into children, and assumes [`structure`] has passed.
pub fn references(array: &dyn Array) -> Result<()> {
    fn offsets_hold<O: ArrowNativeType>(array: &dyn Array, offsets: &[O], limit: usize) -> Result<()> {
        // The ends are checked again, since those of a slice were inner offsets when the structure was.
        let holds = array.is_empty()
            || (ascends(offsets, |a, b| a <= b)
                && [offsets[0], offsets[array.len()]].iter().all(|end| end.as_usize() <= limit));
        if holds { Ok(()) } else { Err(bad_offsets(array.data_type())) }
    }
    fn of_bytes<T: ByteArrayType>(array: &GenericByteArray<T>) -> Result<()> {
        offsets_hold(array, array.value_offsets(), array.value_data().len())
    }
    fn of_lists<O: OffsetSizeTrait>(array: &GenericListArray<O>) -> Result<()> {
        offsets_hold(array, array.value_offsets(), array.values().len())
    }
    use DataType::*;
    let fault = match array.data_type() {
        Utf8 => return of_bytes(array.as_string::<i32>()),
        LargeUtf8 => return of_bytes(array.as_string::<i64>()),
        Binary => return of_bytes(array.as_binary::<i32>()),
        LargeBinary => return of_bytes(array.as_binary::<i64>()),
        List(_) => return of_lists(array.as_list::<i32>()),
        LargeList(_) => return of_lists(array.as_list::<i64>()),
        Map(..) => {
            return offsets_hold(array, array.as_map().value_offsets(), array.as_map().entries().len());
        }
        Utf8View | BinaryView if !views_in_bounds(&array.to_data()) => "a view points outside its buffer",
        Dictionary(..) if !codes_in_bounds(array) => "a dictionary index is out of range",
        Union(..) if !members_exist(&array.to_data()) => "a type id or offset is out of range",
        _ => return Ok(()),
    };
    Err(invalid(array.data_type(), fault))
}

/// Checks everything, text included. For arrays whose every value is about to be read.
pub fn everything(array: &dyn Array) -> Result<()> {
    // Arrow's own checks read the whole buffer or child of which a slice may use little.
    fn is_utf8<O: OffsetSizeTrait>(texts: &GenericStringArray<O>) -> bool {
        let (offsets, start) = (texts.offsets(), texts.offsets()[0].as_usize());
        let bytes = &texts.values()[start..offsets[texts.len()].as_usize()];
        let breaks_at_characters =
            |text: &str| offsets.iter().all(|offset| text.is_char_boundary(offset.as_usize() - start));
        bytes.is_ascii() || std::str::from_utf8(bytes).is_ok_and(breaks_at_characters)
    }
    fn items<O: OffsetSizeTrait>(all: &dyn Array, offsets: &[O]) -> Result<()> {
        let start = offsets[0].as_usize();
        everything(&all.slice(start, offsets[offsets.len() - 1].as_usize() - start))
    }
    references(array)?;
    let not_text = || Err(invalid(array.data_type(), "its text is not UTF-8"));
    match array.data_type() {
        DataType::Utf8 if !is_utf8(array.as_string::<i32>()) => not_text(),
        DataType::LargeUtf8 if !is_utf8(array.as_string::<i64>()) => not_text(),
        DataType::Utf8View => {
            array.to_data().validate_values().map_err(|fault| invalid(array.data_type(), fault))
        }
        DataType::List(_) => items(array.as_list::<i32>().values(), array.as_list::<i32>().offsets()),
        DataType::LargeList(_) => items(array.as_list::<i64>().values(), array.as_list::<i64>().offsets()),
        DataType::Map(..) => items(array.as_map().entries(), array.as_map().offsets()),
        _ => array.to_data().child_data().iter().try_for_each(|child| everything(&make_array(child.clone()))),
    }
}

fn views_in_bounds(data: &ArrayData) -> bool {
    // A buffer that does not exist is the empty one at the end.
    let sizes: Vec<usize> = data.buffers()[1..].iter().map(|buffer| buffer.len()).chain([0]).collect();
    data.buffer::<u128>(0)[..data.len()].iter().fold(true, |all, &view| {
        let (len, buffer, offset) =
            (view as u32 as usize, (view >> 64) as u32 as usize, (view >> 96) as usize);
        all & ((len <= 12) | (offset + len <= sizes[buffer.min(sizes.len() - 1)]))
    })
}

fn codes_in_bounds(array: &dyn Array) -> bool {
    downcast_dictionary_array! {
        array => {
            let (codes, entries) = (array.keys(), array.values().len());
            let Some(&first) = codes.values().first() else { return true };
            let (low, high) = codes.values().iter().fold((first, first), |(l, h), &c| (l.min(c), h.max(c)));
            // The code under a null may be anything.
            (low.as_usize() < entries && high.as_usize() < entries)
                || codes.iter().flatten().all(|code| code.as_usize() < entries)
        }
        _ => true,
    }
}

fn members_exist(data: &ArrayData) -> bool {
    let DataType::Union(fields, mode) = data.data_type() else { return true };
    data.buffer::<i8>(0)[..data.len()].iter().enumerate().all(|(row, &type_id)| {
        fields.iter().position(|(id, _)| id == type_id).is_some_and(|child| {
            *mode == UnionMode::Sparse
                || (data.buffer::<i32>(1)[row] as usize) < data.child_data()[child].len()
        })
    })
}
