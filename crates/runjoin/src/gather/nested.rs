//! Structs, lists and unions: the selection is translated, and handed to the children.

use std::ops::Range;

use arrow_array::{Array, ArrayRef, OffsetSizeTrait, cast::AsArray};
use arrow_buffer::Buffer;
use arrow_data::ArrayDataBuilder;
use arrow_schema::{DataType, UnionFields, UnionMode};

use super::{Allowance, Column, Gathered, NO_ROW, Refusal, Selection, Shape, Values, kernels};
use crate::error::{Error, Result};
use crate::workers::Workers;

pub(super) fn store(data_type: &DataType, chunks: &[ArrayRef], workers: &Workers) -> Result<Box<dyn Values>> {
    use DataType::*;
    Ok(match data_type {
        Struct(fields) => {
            let children = fields.iter().enumerate().map(|(i, field)| {
                let chunks = chunks.iter().map(|chunk| chunk.as_struct().column(i).clone());
                Column::concat(field.data_type(), chunks.collect(), workers)
            });
            Box::new(Structs(children.collect()))
        }
        Union(fields, mode) => Box::new(Unions::new(fields, *mode, chunks, workers)),
        _ => Box::new(Lists::new(data_type, chunks, workers)?),
    })
}

/// The items of any kind of list array, trimmed to those it uses, and each row's range among them.
pub(crate) fn list_items(array: &dyn Array) -> Result<(ArrayRef, Vec<Range<usize>>)> {
    fn between<O: OffsetSizeTrait>(offsets: &[O]) -> Vec<Range<usize>> {
        offsets.windows(2).map(|pair| pair[0].as_usize()..pair[1].as_usize()).collect()
    }
    fn viewed<O: OffsetSizeTrait>(array: &dyn Array) -> (ArrayRef, Vec<Range<usize>>) {
        let list = array.as_list_view::<O>();
        let spans = list
            .offsets()
            .iter()
            .zip(list.sizes())
            .map(|(at, n)| at.as_usize()..at.as_usize() + n.as_usize());
        (list.values().clone(), spans.collect())
    }
    let (items, mut spans): (ArrayRef, _) = match array.data_type() {
        DataType::List(_) => {
            (array.as_list::<i32>().values().clone(), between(array.as_list::<i32>().offsets()))
        }
        DataType::LargeList(_) => {
            (array.as_list::<i64>().values().clone(), between(array.as_list::<i64>().offsets()))
        }
        DataType::Map(..) => {
            (std::sync::Arc::new(array.as_map().entries().clone()), between(array.as_map().offsets()))
        }
        DataType::ListView(_) => viewed::<i32>(array),
        DataType::LargeListView(_) => viewed::<i64>(array),
        DataType::FixedSizeList(_, size) => {
            let size = *size as usize;
            let spans = (0..array.len()).map(|row| row * size..(row + 1) * size);
            (array.as_fixed_size_list().values().clone(), spans.collect())
        }
        other => return Err(Error::Data(format!("{other} is not a list type"))),
    };
    let start = spans.iter().map(|span| span.start).min().unwrap_or(0);
    let end = spans.iter().map(|span| span.end).max().unwrap_or(0);
    spans.iter_mut().for_each(|span| *span = span.start - start..span.end - start);
    Ok((items.slice(start, end - start), spans))
}

#[derive(Debug)]
struct Structs(Vec<Column>);

impl Values for Structs {
    fn take(
        &self,
        rows: &Selection,
        allowance: &mut Allowance,
        out: ArrayDataBuilder,
    ) -> Gathered<ArrayDataBuilder> {
        // A child may be declared to have no nulls, so under a missing row it repeats a real value.
        let stand_ins = rows.has_missing().then(|| {
            Selection::of_rows(
                rows.indices().iter().map(|&row| if row == NO_ROW { 0 } else { row }).collect(),
            )
        });
        let rows = stand_ins.as_ref().unwrap_or(rows);
        let children = self.0.iter().map(|child| Ok(child.take(rows, allowance)?.into_data()));
        Ok(out.child_data(children.collect::<Gathered<_>>()?))
    }
}

#[derive(Debug)]
struct Lists {
    data_type: DataType,
    spans: Vec<Range<u32>>,
    items: Column,
}

impl Lists {
    fn new(data_type: &DataType, chunks: &[ArrayRef], workers: &Workers) -> Result<Self> {
        let (mut spans, mut items, mut base) = (Vec::new(), Vec::new(), 0);
        for chunk in chunks {
            let (own_items, own_spans) = list_items(chunk)?;
            spans.extend(
                own_spans.into_iter().map(|span| (base + span.start) as u32..(base + span.end) as u32),
            );
            base += own_items.len();
            items.push(own_items);
        }
        if base >= NO_ROW as usize {
            return Err(Error::Data(format!(
                "{base} list items are too many to hold at once; set a lower --memory"
            )));
        }
        let item_type = items[0].data_type().clone();
        Ok(Self { data_type: data_type.clone(), spans, items: Column::concat(&item_type, items, workers) })
    }

    fn buffers<O: OffsetSizeTrait>(spans: &[Range<u32>], as_views: bool) -> Gathered<Vec<Buffer>> {
        let mut offsets = vec![O::usize_as(0)];
        let mut total = 0;
        for span in spans {
            total += span.len();
            offsets.push(O::from_usize(total).ok_or(Refusal::TooLarge)?);
        }
        if !as_views {
            return Ok(vec![Buffer::from_vec(offsets)]);
        }
        offsets.pop();
        Ok(vec![
            Buffer::from_vec(offsets),
            Buffer::from_vec(spans.iter().map(|span| O::usize_as(span.len())).collect()),
        ])
    }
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
        let stand_in = if matches!(self.data_type, FixedSizeList(..)) { self.spans[0].clone() } else { 0..0 };
        let span = |&row: &u32| self.spans.get(row as usize).unwrap_or(&stand_in).clone();
        let spans: Vec<Range<u32>> = rows.indices().iter().map(span).collect();
        let buffers = match self.data_type {
            FixedSizeList(..) => Vec::new(),
            LargeList(_) | LargeListView(_) => {
                Self::buffers::<i64>(&spans, matches!(self.data_type, LargeListView(_)))?
            }
            _ => Self::buffers::<i32>(&spans, matches!(self.data_type, ListView(_)))?,
        };
        let items = Selection::new(Shape::Ranges(spans));
        if items.len() >= NO_ROW as usize || items.len() / 8 > allowance.bytes {
            return Err(Refusal::TooLarge);
        }
        Ok(out.buffers(buffers).add_child_data(self.items.take(&items, allowance)?.into_data()))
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
}
