//! Foreign arrays as record batches that are safe to use, without copying or scanning their values.
#![allow(unsafe_code)]

use std::ops::Range;

use arrow_array::{Array, RecordBatch, RecordBatchOptions, cast::AsArray, make_array};
use arrow_buffer::ArrowNativeType;
use arrow_data::ArrayData;
use arrow_schema::{DataType, SchemaRef, UnionMode};
use runjoin::{Error, Result};
use runjoin_arrays::check;
use runjoin_runtime::error::contain_panic;

use crate::ffi::{ForeignBatch, ForeignStream};

/// The next batch of `stream`.
pub fn next_batch(stream: &mut ForeignStream) -> Result<Option<RecordBatch>> {
    stream.next()?.map(batch_of).transpose()
}

/// One of the arrays of a stream.
pub fn batch_of(array: ForeignBatch) -> Result<RecordBatch> {
    contain_panic("an input's batch", || array.into_data().and_then(|(data, schema)| batch(data, &schema)))
}

fn batch(data: ArrayData, schema: &SchemaRef) -> Result<RecordBatch> {
    if data.null_count() > 0 {
        return Err(Error::Data("an input is an array of structs with null rows, not a table".into()));
    }
    let (_, rows, _, offset, _, columns) = data.into_parts();
    let columns = columns.into_iter().zip(schema.fields()).map(|(column, field)| {
        let checked = window(column, offset, rows).and_then(|column| {
            check::structure(&column)?;
            Ok(make_array(column))
        });
        checked.map_err(|fault| in_column(field.name(), fault))
    });
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns.collect::<Result<_>>()?, &options)?)
}

fn in_column(name: &str, fault: Error) -> Error {
    Error::Data(format!("column {name:?}: {fault}"))
}

/// `len` rows of `data` from `start`, in the form that arrow-rs reads rightly. It would apply the offset of a
/// nested struct twice, and takes an empty slice of text to have no bytes for its offset to point at.
fn window(data: ArrayData, start: usize, len: usize) -> Result<ArrayData> {
    let data_type = data.data_type();
    if start.saturating_add(len) > data.len() {
        return Err(Error::Data(format!("a {data_type} array is shorter than the rows that refer to it")));
    }
    if len == 0 {
        return Ok(ArrayData::new_empty(data_type));
    }
    if data.child_data().is_empty() {
        return Ok(if len == data.len() { data } else { data.slice(start, len) });
    }
    let (data_type, _, nulls, offset, buffers, children) = data.into_parts();
    let offset = offset + start;
    let runs = matches!(data_type, DataType::RunEndEncoded(..))
        .then(|| runs_within(&children[0], offset..offset + len));
    let values_per_row = match data_type {
        DataType::Struct(_) | DataType::Union(_, UnionMode::Sparse) => Some(1),
        DataType::FixedSizeList(_, size) => Some(size as usize),
        _ => None,
    };
    let children = children.into_iter().map(|child| {
        let (start, len) = match (values_per_row, &runs) {
            (Some(each), _) => (offset * each, len * each),
            // pyarrow allows more values than runs. Too few are for the check to name.
            (_, Some(runs)) => (runs.start, child.len().min(runs.end).saturating_sub(runs.start)),
            _ => (0, child.len()),
        };
        window(child, start, len)
    });
    let children = children.collect::<Result<_>>()?;
    let builder = ArrayData::builder(data_type)
        .len(len)
        .nulls(nulls.map(|nulls| nulls.slice(start, len)))
        .child_data(children);
    let builder = match values_per_row {
        // The only buffer among these types is a union's, of one byte a row.
        Some(_) => builder.buffers(buffers.iter().map(|ids| ids.slice(offset)).collect()),
        None => builder.buffers(buffers).offset(offset),
    };
    // SAFETY: like the data it came from, this is not read before `batch` has had its structure checked. Arrow's
    // checked way would scan every value.
    Ok(unsafe { builder.build_unchecked() })
}

/// The runs that hold `rows`, if the `ends` are many: each of a thousand slices of one array would otherwise have them
/// all checked. The ends may be in any order, and then so are these, which the check finds.
fn runs_within(ends: &ArrayData, rows: Range<usize>) -> Range<usize> {
    const FEW_RUNS: usize = 1 << 12;
    fn search<E: ArrowNativeType>(ends: &ArrayData, rows: Range<usize>) -> Range<usize> {
        let ends = &ends.buffer::<E>(0)[..ends.len()];
        let first = ends.partition_point(|end| end.as_usize() <= rows.start).min(ends.len() - 1);
        let last = first + ends[first..].partition_point(|end| end.as_usize() < rows.end);
        // A whole array is checked whole.
        if rows.start == 0 && ends[ends.len() - 1].as_usize() <= rows.end {
            0..ends.len()
        } else {
            first..ends.len().min(last + 1)
        }
    }
    match ends.data_type() {
        _ if ends.len() <= FEW_RUNS || ends.validate().is_err() => 0..ends.len(),
        DataType::Int16 => search::<i16>(ends, rows),
        DataType::Int32 => search::<i32>(ends, rows),
        DataType::Int64 => search::<i64>(ends, rows),
        _ => 0..ends.len(),
    }
}

/// Checks every value of one input's batches, for a read whose output is a file.
#[derive(Default)]
pub struct FullCheck {
    /// For each column, the dictionary last checked, since batches often share a large one.
    dictionaries: Vec<Option<ArrayData>>,
}

impl FullCheck {
    /// Checks the columns at `positions`.
    pub fn check(&mut self, batch: &RecordBatch, positions: &[usize]) -> Result<()> {
        self.dictionaries.resize(batch.num_columns(), None);
        positions.iter().try_for_each(|&position| {
            let column = batch.column(position);
            let dictionary = column.as_any_dictionary_opt().map(|array| array.values().to_data());
            let seen = dictionary.as_ref().zip(self.dictionaries[position].as_ref());
            let check =
                if seen.is_some_and(|(a, b)| a.ptr_eq(b)) { check::references } else { check::everything };
            check(column).map_err(|fault| in_column(batch.schema_ref().field(position).name(), fault))?;
            self.dictionaries[position] = dictionary;
            Ok(())
        })
    }
}
