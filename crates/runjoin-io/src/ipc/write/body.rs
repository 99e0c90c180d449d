//! Arrays as the flat lists of a message: for each array its length, and its buffers where they lie.

use std::ops::Range;

use arrow_array::{Array, ArrayRef, OffsetSizeTrait, cast::AsArray, make_array};
use arrow_buffer::Buffer;
use arrow_data::ArrayData;
use arrow_ipc::FieldNode;
use arrow_schema::{DataType, Field};
use runjoin::Result;
use runjoin_arrays::runs::Runs;

use crate::ipc::child_fields;

/// A dictionary-encoded array, met on the way through a column.
pub struct Coded<'a> {
    pub id: usize,
    /// The id of the first dictionary within its entries, if there is any.
    pub inner_id: usize,
    pub is_ordered: bool,
    pub array: &'a ArrayRef,
}

impl Coded<'_> {
    pub fn entries(&self) -> &ArrayRef {
        self.array.as_any_dictionary().values()
    }

    /// The array's own codes.
    pub fn codes(&self) -> Buffer {
        let codes = self.array.as_any_dictionary().keys().to_data();
        fixed(&codes, 0, codes.data_type().primitive_width().unwrap_or(0))
    }
}

/// Sees to it that a dictionary's entries are written, and gives the codes to write for its rows.
pub type DictionaryTracker<'a> = &'a mut dyn FnMut(Coded) -> Result<Buffer>;

/// The number of dictionaries in a type. The schema numbers them depth first, inner before outer.
pub fn dictionary_count(data_type: &DataType) -> usize {
    match data_type {
        DataType::Dictionary(_, entries) => 1 + dictionary_count(entries),
        other => child_fields(other).iter().map(|child| dictionary_count(child.data_type())).sum(),
    }
}

/// Whether a slice of an array of this type is written without any of the rest.
pub fn slices_exactly(data_type: &DataType) -> bool {
    use DataType::*;
    !matches!(data_type, Utf8View | BinaryView | ListView(_) | LargeListView(_) | Union(..) | Dictionary(..))
        && child_fields(data_type).iter().all(|child| slices_exactly(child.data_type()))
}

#[derive(Default)]
pub struct MessageBody {
    pub rows: usize,
    pub nodes: Vec<FieldNode>,
    pub buffers: Vec<Buffer>,
    /// For each view array, the number of buffers that hold its strings.
    pub view_buffers: Vec<i64>,
    next_id: usize,
}

impl MessageBody {
    /// The body of a record batch.
    pub fn of_columns<'a>(
        rows: usize,
        columns: impl IntoIterator<Item = (&'a Field, &'a ArrayRef)>,
        coder: DictionaryTracker,
    ) -> Result<Self> {
        let mut body = Self { rows, ..Self::default() };
        columns.into_iter().try_for_each(|(field, array)| body.push(Some(field), array, coder))?;
        Ok(body)
    }

    /// The body of a dictionary whose inner dictionaries are numbered from `inner_id`.
    pub fn of_entries(entries: &ArrayRef, inner_id: usize, coder: DictionaryTracker) -> Result<Self> {
        let mut body = Self { rows: entries.len(), next_id: inner_id, ..Self::default() };
        body.push(None, entries, coder)?;
        Ok(body)
    }

    fn push(&mut self, field: Option<&Field>, array: &ArrayRef, coder: DictionaryTracker) -> Result<()> {
        use DataType::*;
        let data = match Runs::of(array) {
            Some(runs) => runs.into_array(array.data_type())?.into_data(),
            None => array.to_data(),
        };
        let nulls = if data.data_type() == &Null { data.len() } else { data.null_count() };
        self.nodes.push(FieldNode::new(data.len() as i64, nulls as i64));
        if !matches!(data.data_type(), Null | Union(..) | RunEndEncoded(..)) {
            self.buffers.push(data.nulls().map_or_else(Buffer::default, |nulls| nulls.inner().sliced()));
        }
        let span = self.push_values(field, array, &data, coder)?;
        for (field, child) in child_fields(data.data_type()).into_iter().zip(data.child_data()) {
            let child = make_array(child.clone());
            let child = span.as_ref().map_or(child.clone(), |span| child.slice(span.start, span.len()));
            self.push(Some(field), &child, coder)?;
        }
        Ok(())
    }

    /// Adds the buffers after the null bitmap, and gives the range of the child that is used, if not all.
    fn push_values(
        &mut self,
        field: Option<&Field>,
        array: &ArrayRef,
        data: &ArrayData,
        coder: DictionaryTracker,
    ) -> Result<Option<Range<usize>>> {
        use DataType::*;
        match data.data_type() {
            Boolean => self.buffers.push(array.as_boolean().values().sliced()),
            Utf8 | Binary => self.push_text::<i32>(data),
            LargeUtf8 | LargeBinary => self.push_text::<i64>(data),
            List(_) | Map(..) => return Ok(Some(self.push_offsets::<i32>(data))),
            LargeList(_) => return Ok(Some(self.push_offsets::<i64>(data))),
            Dictionary(_, entries) => {
                let (inner_id, id) = (self.next_id, self.next_id + dictionary_count(entries));
                self.next_id = id + 1;
                let is_ordered = field.and_then(Field::dict_is_ordered) == Some(true);
                self.buffers.push(coder(Coded { id, inner_id, is_ordered, array })?);
            }
            other => {
                let layout = arrow_data::layout(other);
                for (index, spec) in layout.buffers.iter().enumerate() {
                    if let arrow_data::BufferSpec::FixedWidth { byte_width, .. } = spec {
                        self.buffers.push(fixed(data, index, *byte_width));
                    }
                }
                if layout.variadic {
                    self.buffers.extend_from_slice(&data.buffers()[1..]);
                    self.view_buffers.push(data.buffers().len() as i64 - 1);
                }
            }
        }
        Ok(None)
    }

    /// Adds offsets that start at 0, and gives the range that they spanned.
    fn push_offsets<O: OffsetSizeTrait>(&mut self, data: &ArrayData) -> Range<usize> {
        let offsets = &data.buffer::<O>(0)[..=data.len()];
        let span = offsets[0].as_usize()..offsets[data.len()].as_usize();
        self.buffers.push(match span.start {
            0 => data.buffers()[0].slice_with_length(data.offset() * size_of::<O>(), size_of_val(offsets)),
            base => offsets.iter().map(|offset| O::usize_as(offset.as_usize().wrapping_sub(base))).collect(),
        });
        span
    }

    fn push_text<O: OffsetSizeTrait>(&mut self, data: &ArrayData) {
        let span = self.push_offsets::<O>(data);
        self.buffers.push(data.buffers()[1].slice_with_length(span.start, span.len()));
    }
}

fn fixed(data: &ArrayData, buffer: usize, width: usize) -> Buffer {
    data.buffers()[buffer].slice_with_length(data.offset() * width, data.len() * width)
}
