//! Structs, lists and unions: the selection is translated, and handed to the children.
#![allow(unsafe_code)]

use std::ops::Range;

use arrow_array::{Array, ArrayRef, OffsetSizeTrait, cast::AsArray};
use arrow_buffer::Buffer;
use arrow_data::{ArrayData, ArrayDataBuilder};
use arrow_schema::{DataType, Field, FieldRef, UnionFields, UnionMode};
use runjoin_runtime::workers::Workers;
use runjoin_runtime::{Error, Result};

use super::{Allowance, Column, Gathered, NO_ROW, Refusal, Selection, Shape, Values, kernels};
use crate::runs::value_type;

pub(super) fn store(data_type: &DataType, chunks: &[ArrayRef], workers: &Workers) -> Result<Box<dyn Values>> {
    use DataType::*;
    Ok(match data_type {
        Struct(fields) => {
            let children = fields.iter().enumerate().map(|(i, field)| {
                let chunks = chunks.iter().map(|chunk| chunk.as_struct().column(i).clone());
                (field.clone(), Column::concat(field.data_type(), chunks.collect(), workers))
            });
            Box::new(Structs(children.collect()))
        }
        Union(fields, mode) => Box::new(Unions::new(fields, *mode, chunks, workers)),
        _ => Box::new(Lists::new(data_type, chunks, workers)?),
    })
}

/// Where a list's items start and end.
pub type ItemSpan = [u32; 2];

fn too_many(items: usize) -> Error {
    Error::Data(format!("{items} list items are too many to hold at once; set a lower --memory"))
}

/// The items of any kind of list array, trimmed to those it uses, and each row's span among them.
pub fn list_items(array: &dyn Array) -> Result<(ArrayRef, Vec<ItemSpan>)> {
    /// `spans` lie within `used`.
    fn trimmed(
        items: &dyn Array,
        used: Range<usize>,
        spans: impl Iterator<Item = [usize; 2]>,
    ) -> Result<(ArrayRef, Vec<ItemSpan>)> {
        if used.len() >= NO_ROW as usize {
            return Err(too_many(used.len()));
        }
        let spans = spans.map(|[start, end]| [(start - used.start) as u32, (end - used.start) as u32]);
        Ok((items.slice(used.start, used.len()), spans.collect()))
    }
    fn between<O: OffsetSizeTrait>(items: &dyn Array, offsets: &[O]) -> Result<(ArrayRef, Vec<ItemSpan>)> {
        let spans = offsets.iter().zip(&offsets[1..]).map(|(start, end)| [start.as_usize(), end.as_usize()]);
        trimmed(items, offsets[0].as_usize()..offsets[offsets.len() - 1].as_usize(), spans)
    }
    fn viewed<O: OffsetSizeTrait>(array: &dyn Array) -> Result<(ArrayRef, Vec<ItemSpan>)> {
        let list = array.as_list_view::<O>();
        let spans = list
            .offsets()
            .iter()
            .zip(list.sizes())
            .map(|(at, n)| [at.as_usize(), at.as_usize() + n.as_usize()]);
        let start = spans.clone().map(|[start, _]| start).min().unwrap_or(0);
        trimmed(list.values(), start..spans.clone().map(|[_, end]| end).max().unwrap_or(0), spans)
    }
    match array.data_type() {
        DataType::List(_) => between(array.as_list::<i32>().values(), array.as_list::<i32>().offsets()),
        DataType::LargeList(_) => between(array.as_list::<i64>().values(), array.as_list::<i64>().offsets()),
        DataType::Map(..) => between(array.as_map().entries(), array.as_map().offsets()),
        DataType::ListView(_) => viewed::<i32>(array),
        DataType::LargeListView(_) => viewed::<i64>(array),
        &DataType::FixedSizeList(_, size) => {
            let spans = (0..array.len()).map(|row| [row * size as usize, (row + 1) * size as usize]);
            trimmed(array.as_fixed_size_list().values(), 0..array.len() * size as usize, spans)
        }
        other => Err(Error::Data(format!("{other} is not a list type"))),
    }
}

/// The positions in a span.
pub fn items_in([start, end]: ItemSpan) -> Range<usize> {
    start as usize..end as usize
}

/// A child's rows. Under a missing parent, one that is declared to have no nulls has zeros instead, unless
/// its type has no such value.
fn take_child(
    field: &Field,
    child: &Column,
    rows: &Selection,
    allowance: &mut Allowance,
) -> Gathered<ArrayData> {
    let taken = child.take(rows, allowance)?.into_data();
    let has_zero = |of: &DataType| !of.is_nested() && value_type(of) == of && of != &DataType::Null;
    if field.is_nullable() || !rows.has_missing() || !has_zero(field.data_type()) {
        return Ok(taken);
    }
    // SAFETY: in a flat array, what lies under a null is a value too.
    Ok(unsafe { kernels::finish(taken.into_builder().nulls(None)) })
}

#[derive(Debug)]
struct Structs(Vec<(FieldRef, Column)>);

impl Values for Structs {
    fn take(
        &self,
        rows: &Selection,
        allowance: &mut Allowance,
        out: ArrayDataBuilder,
    ) -> Gathered<ArrayDataBuilder> {
        let children = self.0.iter().map(|(field, child)| take_child(field, child, rows, allowance));
        Ok(out.child_data(children.collect::<Gathered<_>>()?))
    }

    fn same(&self, row: usize, other: usize) -> Result<bool> {
        let mut answers = self.0.iter().map(|(_, child)| child.same(row, other));
        answers.find(|same| !matches!(same, Ok(true))).unwrap_or(Ok(true))
    }
}

#[derive(Debug)]
struct Lists {
    data_type: DataType,
    spans: Vec<ItemSpan>,
    items: Column,
}

impl Lists {
    fn new(data_type: &DataType, chunks: &[ArrayRef], workers: &Workers) -> Result<Self> {
        let (mut spans, mut items, mut base) = (Vec::new(), Vec::new(), 0);
        for chunk in chunks {
            let (own_items, own_spans) = list_items(chunk)?;
            match spans.is_empty() {
                true => spans = own_spans,
                false => {
                    spans.extend(own_spans.iter().map(|span| span.map(|at| at.wrapping_add(base as u32))))
                }
            }
            base += own_items.len();
            items.push(own_items);
        }
        if base >= NO_ROW as usize {
            return Err(too_many(base));
        }
        let item_type = items[0].data_type().clone();
        Ok(Self { data_type: data_type.clone(), spans, items: Column::concat(&item_type, items, workers) })
    }

    /// `spans` have `total` items.
    fn buffers<O: OffsetSizeTrait>(
        spans: &[ItemSpan],
        total: usize,
        as_views: bool,
    ) -> Gathered<Vec<Buffer>> {
        O::from_usize(total).ok_or(Refusal::TooLarge)?;
        let sizes = spans.iter().map(|[start, end]| O::usize_as((end - start) as usize));
        let (mut offsets, mut end) = (Vec::with_capacity(spans.len() + 1), O::usize_as(0));
        offsets.extend(sizes.clone().map(|size| {
            end += size;
            end - size
        }));
        if as_views {
            return Ok(vec![Buffer::from_vec(offsets), Buffer::from_vec(sizes.collect())]);
        }
        offsets.push(end);
        Ok(vec![Buffer::from_vec(offsets)])
    }
}

/// `spans`, joined without a branch where one continues another.
fn joined(spans: &[ItemSpan]) -> Vec<Range<u32>> {
    let (mut ranges, mut last, [mut start, mut end]) = (vec![0..0; spans.len()], 0, spans[0]);
    for &[next_start, next_end] in &spans[1..] {
        ranges[last] = start..end;
        last += usize::from(next_start != end);
        (start, end) = (std::hint::select_unpredictable(next_start == end, start, next_start), next_end);
    }
    ranges[last] = start..end;
    ranges.truncate(last + 1);
    ranges
}

impl Values for Lists {
    fn take(
        &self,
        rows: &Selection,
        allowance: &mut Allowance,
        out: ArrayDataBuilder,
    ) -> Gathered<ArrayDataBuilder> {
        use DataType::*;
        allowance.spend(8 * rows.len())?;
        if let (FixedSizeList(item, size), true) = (&self.data_type, rows.has_missing()) {
            allowance.spend(4 * rows.len() * *size as usize)?;
            let items_of = |&row: &u32| {
                (0..*size as u32)
                    .map(move |item| self.spans.get(row as usize).map_or(NO_ROW, |[start, _]| start + item))
            };
            let items = Selection::new(Shape::Indices(rows.indices().iter().flat_map(items_of).collect()));
            return Ok(out.add_child_data(take_child(item, &self.items, &items, allowance)?));
        }
        let spans = kernels::select(&self.spans, rows);
        let items = Selection::new(Shape::Ranges(joined(&spans)));
        if items.len() >= NO_ROW as usize || items.len() / 8 > allowance.bytes {
            return Err(Refusal::TooLarge);
        }
        let as_views = matches!(self.data_type, ListView(_) | LargeListView(_));
        let buffers = match self.data_type {
            FixedSizeList(..) => Vec::new(),
            LargeList(_) | LargeListView(_) => Self::buffers::<i64>(&spans, items.len(), as_views)?,
            _ => Self::buffers::<i32>(&spans, items.len(), as_views)?,
        };
        Ok(out.buffers(buffers).add_child_data(self.items.take(&items, allowance)?.into_data()))
    }

    fn same(&self, row: usize, other: usize) -> Result<bool> {
        let (own, theirs) = (items_in(self.spans[row]), items_in(self.spans[other]));
        Ok(own.len() == theirs.len() && self.items.same_stretch(own.start, theirs.start, own.len())?)
    }
}

/// A union has no null bitmap: a missing row is a null in its first member.
#[derive(Debug)]
struct Unions {
    mode: UnionMode,
    members: Vec<(i8, Column)>,
    type_ids: Vec<i8>,
    /// Each row's position in its member.
    positions: Vec<u32>,
}

impl Unions {
    fn new(fields: &UnionFields, mode: UnionMode, chunks: &[ArrayRef], workers: &Workers) -> Self {
        let (mut type_ids, mut positions, mut bases) = (Vec::new(), Vec::new(), [0; 256]);
        for union in chunks.iter().map(|chunk| chunk.as_union()) {
            type_ids.extend_from_slice(union.type_ids());
            positions.extend(
                (0..union.len())
                    .map(|row| (bases[union.type_id(row) as u8 as usize] + union.value_offset(row)) as u32),
            );
            fields.iter().for_each(|(id, _)| bases[id as u8 as usize] += union.child(id).len());
        }
        let members = fields.iter().map(|(id, field)| {
            let chunks = chunks.iter().map(|chunk| chunk.as_union().child(id).clone());
            (id, Column::concat(field.data_type(), chunks.collect(), workers))
        });
        Self { mode, members: members.collect(), type_ids, positions }
    }
}

impl Values for Unions {
    fn take(
        &self,
        rows: &Selection,
        allowance: &mut Allowance,
        out: ArrayDataBuilder,
    ) -> Gathered<ArrayDataBuilder> {
        // A dense union's offsets have 32 bits.
        if i32::try_from(rows.len()).is_err() {
            return Err(Refusal::TooLarge);
        }
        allowance.spend(5 * rows.len())?;
        let mut type_ids = kernels::select(&self.type_ids, rows);
        let mut positions = kernels::select(&self.positions, rows);
        for (i, _) in rows.indices().iter().enumerate().filter(|(_, row)| **row == NO_ROW) {
            (type_ids[i], positions[i]) = (self.members[0].0, NO_ROW);
        }
        let mut offsets = vec![0i32; rows.len()];
        let mut children = Vec::new();
        for (id, member) in &self.members {
            let mut picked = Vec::new();
            for (i, &position) in positions.iter().enumerate() {
                if type_ids[i] == *id {
                    offsets[i] = picked.len() as i32;
                }
                if type_ids[i] == *id || self.mode == UnionMode::Sparse {
                    picked.push(position);
                }
            }
            children.push(member.take(&Selection::new(Shape::Indices(picked)), allowance)?.into_data());
        }
        let offsets = (self.mode == UnionMode::Dense).then(|| Buffer::from_vec(offsets));
        Ok(out.add_buffer(Buffer::from_vec(type_ids)).add_buffers(offsets).child_data(children))
    }

    fn same(&self, row: usize, other: usize) -> Result<bool> {
        let member =
            self.members.iter().find(|(id, _)| [*id; 2] == [self.type_ids[row], self.type_ids[other]]);
        member.map_or(Ok(false), |(_, member)| {
            member.same(self.positions[row] as usize, self.positions[other] as usize)
        })
    }
}
