//! Measuring and reading some rows of an array, without touching the rest.

use std::ops::Range;

use arrow_array::{Array, ArrayRef, OffsetSizeTrait, make_array, new_empty_array};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, Buffer, NullBuffer};
use arrow_data::{ArrayData, BufferSpec};
use arrow_schema::{DataType, UnionFields, UnionMode};
use runjoin::Result;
use runjoin_arrays::check;
use runjoin_arrays::runs::Runs;

use super::extent::{StoredBuffer, scaled};
use super::node::{Node, dictionary_id};
use super::{fault, views};

/// Gives the entries of the dictionary with an id.
pub type EntriesById<'a> = &'a dyn Fn(i64) -> Result<ArrayRef>;

impl Node {
    /// The bytes that [`Self::read`] would give for `rows`, apart from dictionaries.
    pub fn bytes(&self, rows: Range<usize>) -> Result<usize> {
        self.check_has(&rows)?;
        if rows.is_empty() {
            return Ok(0);
        } else if rows.len() == self.len {
            return self.total(StoredBuffer::len);
        }
        let layout = arrow_data::layout(self.field.data_type());
        let spans = self.spans(rows.clone())?;
        let own = layout.buffers.iter().map(|spec| match spec {
            BufferSpec::FixedWidth { byte_width, .. } => Ok(rows.len() * byte_width),
            BufferSpec::VariableWidth => Ok(spans[0].len()),
            BufferSpec::BitMap | BufferSpec::AlwaysNull => Ok(rows.len() / 8),
        });
        let viewed = layout.variadic.then(|| views::long_bytes(&self.buffers, rows.clone()));
        let children = self.children.iter().zip(&spans).map(|(child, span)| child.bytes(span.clone()));
        own.chain(viewed).chain(children).try_fold(0usize, |sum, bytes| Ok(sum.saturating_add(bytes?)))
    }

    /// The array of `rows`, validated.
    pub fn read(&self, rows: Range<usize>, entries: EntriesById) -> Result<ArrayRef> {
        use DataType::*;
        let data_type = self.field.data_type();
        self.check_has(&rows)?;
        if rows.is_empty() {
            return Ok(new_empty_array(data_type));
        }
        let spans = self.spans(rows.clone())?;
        if let RunEndEncoded(..) = data_type {
            let ends = self.run_ends(spans[0].clone(), rows)?;
            return Runs { ends, values: self.children[1].read(spans[1].clone(), entries)? }
                .into_array(data_type);
        }
        let children =
            self.children.iter().zip(&spans).map(|(child, span)| child.read(span.clone(), entries));
        let entries = matches!(data_type, Dictionary(..)).then(|| entries(dictionary_id(&self.field)));
        let children = children.chain(entries).map(|child| Ok(child?.into_data()));
        let nulls = self.validity.as_ref().map(|validity| bits(validity, rows.clone())).transpose()?;
        let data = ArrayData::builder(data_type.clone())
            .len(rows.len())
            .nulls(nulls.map(NullBuffer::new))
            .buffers(self.own_buffers(rows, &spans)?)
            .child_data(children.collect::<Result<_>>()?);
        let array = make_array(data.build()?);
        if let Union(..) = data_type {
            check::references(&array)?; // Arrow validates no type ids.
        }
        Ok(array)
    }

    fn check_has(&self, rows: &Range<usize>) -> Result<()> {
        if rows.start > rows.end || rows.end > self.len {
            return Err(fault("an offset or a length points outside its array"));
        }
        Ok(())
    }

    /// What `rows` refer to: a range of each child, or of the bytes of text.
    pub fn spans(&self, rows: Range<usize>) -> Result<Vec<Range<usize>>> {
        use DataType::*;
        Ok(match self.field.data_type() {
            Utf8 | Binary | List(_) | Map(..) => vec![self.offset_span::<i32>(rows)?],
            LargeUtf8 | LargeBinary | LargeList(_) => vec![self.offset_span::<i64>(rows)?],
            ListView(_) => vec![self.list_view_span::<i32>(rows)?],
            LargeListView(_) => vec![self.list_view_span::<i64>(rows)?],
            FixedSizeList(_, size) => vec![scaled(rows, *size as usize)],
            Union(fields, UnionMode::Dense) => self.member_spans(fields, rows)?,
            RunEndEncoded(..) => vec![self.run_of(rows.start)?..self.run_of(rows.end - 1)? + 1; 2],
            _ => vec![rows; self.children.len()],
        })
    }

    /// The buffers for `rows`, with offsets counted from the start of `spans`.
    fn own_buffers(&self, rows: Range<usize>, spans: &[Range<usize>]) -> Result<Vec<Buffer>> {
        use DataType::*;
        let fixed = |width: usize| self.buffers[0].read(scaled(rows.clone(), width));
        let text = || self.buffers[1].read(spans[0].clone());
        Ok(match self.field.data_type() {
            Null | Struct(_) | FixedSizeList(..) => Vec::new(),
            Boolean => vec![bits(&self.buffers[0], rows)?.sliced()],
            Utf8 | Binary => vec![self.offsets::<i32>(rows)?, text()?],
            LargeUtf8 | LargeBinary => vec![self.offsets::<i64>(rows)?, text()?],
            Utf8View | BinaryView => views::read(&self.buffers, rows)?,
            List(_) | Map(..) => vec![self.offsets::<i32>(rows)?],
            LargeList(_) => vec![self.offsets::<i64>(rows)?],
            ListView(_) => self.list_views::<i32>(rows, spans[0].start)?,
            LargeListView(_) => self.list_views::<i64>(rows, spans[0].start)?,
            Union(_, UnionMode::Sparse) => vec![fixed(1)?],
            Union(fields, UnionMode::Dense) => {
                let members = self.members(fields, rows.clone())?.into_iter();
                vec![fixed(1)?, members.map(|(child, row)| (row - spans[child].start) as i32).collect()]
            }
            FixedSizeBinary(width) => vec![fixed(*width as usize)?],
            Dictionary(codes, _) => vec![fixed(codes.primitive_width().unwrap_or(0))?],
            primitive => vec![fixed(primitive.primitive_width().unwrap_or(0))?],
        })
    }

    fn offset_span<O: OffsetSizeTrait>(&self, rows: Range<usize>) -> Result<Range<usize>> {
        let at = |row: usize| self.buffers[0].values::<O>(row..row + 1).map(|offset| offset[0].as_usize());
        Ok(at(rows.start)?..at(rows.end)?)
    }

    fn offsets<O: OffsetSizeTrait>(&self, rows: Range<usize>) -> Result<Buffer> {
        let offsets = self.buffers[0].values::<O>(rows.start..rows.end + 1)?;
        Ok(match offsets[0].as_usize() {
            0 => offsets.into_inner(),
            base => offsets.iter().map(|offset| O::usize_as(offset.as_usize().wrapping_sub(base))).collect(),
        })
    }

    fn list_view_span<O: OffsetSizeTrait>(&self, rows: Range<usize>) -> Result<Range<usize>> {
        let (offsets, sizes) =
            (self.buffers[0].values::<O>(rows.clone())?, self.buffers[1].values::<O>(rows)?);
        let lists = offsets.iter().zip(&sizes).map(|(offset, size)| (offset.as_usize(), size.as_usize()));
        let lists =
            lists.filter(|&(_, size)| size > 0).map(|(start, size)| start..start.saturating_add(size));
        Ok(lists.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0))
    }

    fn list_views<O: OffsetSizeTrait>(&self, rows: Range<usize>, base: usize) -> Result<Vec<Buffer>> {
        let (offsets, sizes) =
            (self.buffers[0].values::<O>(rows.clone())?, self.buffers[1].values::<O>(rows)?);
        let rebased = |(offset, size): (&O, &O)| match size.as_usize() {
            0 => *size,
            _ => O::usize_as(offset.as_usize() - base),
        };
        Ok(vec![offsets.iter().zip(&sizes).map(rebased).collect(), sizes.into_inner()])
    }

    /// For each row of a dense union, its child and its row there.
    fn members(&self, fields: &UnionFields, rows: Range<usize>) -> Result<Vec<(usize, usize)>> {
        let (ids, offsets) =
            (self.buffers[0].values::<i8>(rows.clone())?, self.buffers[1].values::<i32>(rows)?);
        let member = |(&id, &offset): (&i8, &i32)| {
            fields.iter().position(|(known, _)| known == id).zip(usize::try_from(offset).ok())
        };
        let members: Option<_> = ids.iter().zip(&offsets).map(member).collect();
        members.ok_or_else(|| fault("a union's type id or offset is out of range"))
    }

    fn member_spans(&self, fields: &UnionFields, rows: Range<usize>) -> Result<Vec<Range<usize>>> {
        let mut spans = vec![0..0; self.children.len()];
        for (child, row) in self.members(fields, rows)? {
            let span = &mut spans[child];
            *span = if span.end == 0 { row..row + 1 } else { span.start.min(row)..span.end.max(row + 1) };
        }
        Ok(spans)
    }

    fn stored_run_ends(&self, physical: Range<usize>) -> Result<Vec<i64>> {
        fn widened<E: ArrowNativeType + Into<i64>>(ends: &Node, physical: Range<usize>) -> Result<Vec<i64>> {
            Ok(ends.buffers[0].values::<E>(physical)?.iter().map(|&end| end.into()).collect())
        }
        let ends = &self.children[0];
        match ends.field.data_type() {
            _ if ends.validity.is_some() => Err(fault("a run end is null")),
            DataType::Int16 => widened::<i16>(ends, physical),
            DataType::Int32 => widened::<i32>(ends, physical),
            DataType::Int64 => widened::<i64>(ends, physical),
            _ => Err(fault("run ends must be int16, int32 or int64")),
        }
    }

    /// The run that holds a row, by binary search in the file.
    fn run_of(&self, logical: usize) -> Result<usize> {
        let (mut low, mut high) = (0, self.children[0].len);
        while low < high {
            let middle = low.midpoint(high);
            let is_before = self.stored_run_ends(middle..middle + 1)?[0] <= logical as i64;
            (low, high) = if is_before { (middle + 1, high) } else { (low, middle) };
        }
        (low < self.children[0].len).then_some(low).ok_or_else(|| fault("run ends stop short of the length"))
    }

    /// The ends of the `physical` runs, trimmed to `logical`.
    fn run_ends(&self, physical: Range<usize>, logical: Range<usize>) -> Result<Vec<usize>> {
        self.children[0].check_has(&physical)?;
        // The neighbours are checked too, so that no fault hides between two slices.
        let first = if logical.start == 0 { 0 } else { physical.start.saturating_sub(1) };
        let ends = self.stored_run_ends(first..self.children[0].len.min(physical.end + 1))?;
        if ends[0] <= 0 || !ends.is_sorted_by(|a, b| a < b) {
            return Err(fault("run ends must be positive and strictly increasing"));
        }
        let own = &ends[physical.start - first..physical.end - first];
        Ok(own.iter().map(|&end| (end as usize).min(logical.end) - logical.start).collect())
    }
}

fn bits(extent: &StoredBuffer, rows: Range<usize>) -> Result<BooleanBuffer> {
    let bytes = extent.read(rows.start / 8..rows.end.div_ceil(8))?;
    Ok(BooleanBuffer::new(bytes, rows.start % 8, rows.len()))
}
