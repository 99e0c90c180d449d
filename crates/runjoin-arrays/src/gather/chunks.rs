//! Taking rows from a column's chunks where they lie, which spares checking all rows and copying them together.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow_array::types::{BinaryType, ByteArrayType, LargeBinaryType, LargeUtf8Type, Utf8Type};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, OffsetSizeTrait, cast::AsArray, downcast_primitive, make_array,
};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, Buffer, NullBuffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;

use super::kernels::{self, AHEAD, prefetch};
use super::{Allowance, Gathered, NO_ROW, Refusal, Selection, Shape};
use crate::check;

/// Finding a row costs about as much as copying this many bytes does, where rows ascend and where they do not.
const ASCENDING_BYTES: usize = 24;
const SCATTERED_BYTES: usize = 128;

/// Arrays of one type, none of them empty.
#[derive(Debug)]
pub(super) struct Chunks {
    pub arrays: Vec<ArrayRef>,
    /// The first row of each, and one more for the end.
    starts: Vec<usize>,
    /// What finding rows has cost so far, in bytes copied.
    spent: AtomicUsize,
}

/// Consecutive output rows that come from one chunk, or from none.
struct Visit<'a> {
    array: Option<&'a dyn Array>,
    first_row: usize,
    rows: &'a [u32],
}

impl Visit<'_> {
    fn places(&self) -> impl Iterator<Item = usize> {
        self.rows.iter().map(|&row| row as usize - self.first_row)
    }
}

impl Chunks {
    pub fn new(arrays: Vec<ArrayRef>) -> Self {
        let ends = arrays.iter().scan(0, |end, array| {
            *end += array.len();
            Some(*end)
        });
        Self { starts: [0].into_iter().chain(ends).collect(), arrays, spent: AtomicUsize::new(0) }
    }

    pub fn len(&self) -> usize {
        self.starts[self.arrays.len()]
    }

    /// The chunk that has `row`, and all its rows.
    pub fn holding(&self, row: usize) -> (&ArrayRef, Range<usize>) {
        let chunk = self.starts.partition_point(|&start| start <= row) - 1;
        (&self.arrays[chunk], self.starts[chunk]..self.starts[chunk + 1])
    }

    /// The selected rows, unless the column, of `bytes`, had better be copied together.
    pub fn take_if_few(
        &self,
        rows: &Selection,
        bytes: usize,
        allowance: &mut Allowance,
    ) -> Option<Gathered<ArrayRef>> {
        self.are_worth_finding(rows, bytes).then(|| self.take(rows, allowance))?
    }

    /// `None` for types that have little to copy but their children, which come here in turn.
    pub fn take(&self, rows: &Selection, allowance: &mut Allowance) -> Option<Gathered<ArrayRef>> {
        type Copier = fn(&[Visit], usize, &mut Allowance) -> Gathered<Vec<Buffer>>;
        macro_rules! of_values {
            ($type:ty) => {
                copy_values::<$type> as Copier
            };
        }
        let data_type = self.arrays[0].data_type();
        let copy: Copier = downcast_primitive! {
            data_type => (of_values),
            DataType::Utf8 => copy_strings::<Utf8Type>,
            DataType::LargeUtf8 => copy_strings::<LargeUtf8Type>,
            DataType::Binary => copy_strings::<BinaryType>,
            DataType::LargeBinary => copy_strings::<LargeBinaryType>,
            _ => return None,
        };
        let indices = rows.indices();
        let visits = self.visits(indices);
        Some(copy(&visits, indices.len(), allowance).map(|buffers| {
            let out = ArrayData::builder(data_type.clone()).len(indices.len()).buffers(buffers);
            // SAFETY: one whole value was copied for each index, from an array that was downcast to this type.
            make_array(unsafe { kernels::finish(out.nulls(nulls(&visits, indices.len()))) })
        }))
    }

    /// Nobody knows how many more rows will be asked for. Narrow rows cost far more to find than to copy, so the
    /// narrower they are, the sooner finding them is given up.
    fn are_worth_finding(&self, rows: &Selection, bytes: usize) -> bool {
        let each = match rows.shape() {
            Shape::Range(_) if 2 * rows.len() >= self.len() => return false,
            Shape::Indices(rows) if !rows[..rows.len().min(64)].is_sorted() => SCATTERED_BYTES,
            _ => ASCENDING_BYTES,
        };
        let (cost, width) = (rows.len() * each, bytes / self.len());
        cost <= bytes
            && self.spent.fetch_add(cost, Relaxed) <= (bytes / SCATTERED_BYTES).saturating_mul(width)
    }

    fn visits<'a>(&'a self, mut rest: &'a [u32]) -> Vec<Visit<'a>> {
        let mut visits = Vec::new();
        while let Some(&first) = rest.first() {
            let chunk = (first != NO_ROW).then(|| self.holding(first as usize));
            let (array, own) =
                chunk.map_or((None, NO_ROW as usize..usize::MAX), |(array, own)| (Some(&**array), own));
            let count = rest.iter().take_while(|&&row| own.contains(&(row as usize))).count();
            let rows = rest.split_off(..count).expect("they were counted");
            visits.push(Visit { array, first_row: own.start, rows });
        }
        visits
    }
}

fn nulls(visits: &[Visit], len: usize) -> Option<NullBuffer> {
    if visits.iter().all(|visit| visit.array.is_some_and(|array| array.nulls().is_none())) {
        return None;
    }
    let mut are_valid = Vec::with_capacity(len);
    for visit in visits {
        match visit.array.map(Array::nulls) {
            Some(Some(nulls)) => are_valid.extend(visit.places().map(|place| nulls.is_valid(place))),
            other => are_valid.resize(are_valid.len() + visit.rows.len(), other.is_some()),
        }
    }
    Some(NullBuffer::new(BooleanBuffer::collect_bool(len, |row| are_valid[row])))
}

fn copy_values<T: ArrowPrimitiveType>(
    visits: &[Visit],
    len: usize,
    allowance: &mut Allowance,
) -> Gathered<Vec<Buffer>> {
    allowance.spend(len * size_of::<T::Native>())?;
    let mut out = Vec::with_capacity(len);
    for visit in visits {
        match visit.array.map(|array| &array.as_primitive::<T>().values()[..]) {
            Some(values) => out.extend(visit.places().map(|place| values[place])),
            None => out.resize(out.len() + visit.rows.len(), T::Native::default()),
        }
    }
    Ok(vec![Buffer::from_vec(out)])
}

/// Only the offsets that are followed are checked.
fn copy_strings<T: ByteArrayType>(
    visits: &[Visit],
    len: usize,
    allowance: &mut Allowance,
) -> Gathered<Vec<Buffer>> {
    let mut strings: Vec<&[u8]> = Vec::with_capacity(len);
    for visit in visits {
        let Some(array) = visit.array.map(AsArray::as_bytes::<T>) else {
            strings.resize(strings.len() + visit.rows.len(), &[]);
            continue;
        };
        let (offsets, data) = (array.value_offsets(), array.value_data());
        for place in visit.places() {
            let string = data.get(offsets[place].as_usize()..offsets[place + 1].as_usize());
            strings.push(string.ok_or_else(|| check::bad_offsets(&T::DATA_TYPE))?);
        }
    }
    let total: usize = strings.iter().map(|string| string.len()).sum();
    if total > T::Offset::MAX_OFFSET {
        return Err(Refusal::TooLarge);
    }
    allowance.spend(total + len * size_of::<T::Offset>())?;
    let (mut offsets, mut data) = (Vec::with_capacity(len + 1), Vec::with_capacity(total));
    offsets.push(T::Offset::usize_as(0));
    for (row, string) in strings.iter().enumerate() {
        if let Some(later) = strings.get(row + AHEAD / 2) {
            (0..later.len().min(256)).step_by(64).for_each(|line| prefetch(later, line));
        }
        data.extend_from_slice(string);
        offsets.push(T::Offset::usize_as(data.len()));
    }
    Ok(vec![Buffer::from_vec(offsets), Buffer::from_vec(data)])
}
