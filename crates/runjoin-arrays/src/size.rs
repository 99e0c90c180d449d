//! How large arrays are. Arrow's own methods count whole buffers for a slice, and shared ones again and again.

use std::ops::Range;

use arrow_array::types::{ByteArrayType, ByteViewType};
use arrow_array::{Array, GenericByteArray, GenericByteViewArray, OffsetSizeTrait, cast::AsArray};
use arrow_buffer::Buffer;
use arrow_data::ArrayData;
use arrow_schema::DataType;
use foldhash::HashSet;

use crate::runs::run_values;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Terms {
    Compact,
    Rough,
    Expanded,
}

/// About the bytes that the rows of `array` would take in a compact copy of the same layout.
pub fn physical_bytes(array: &dyn Array) -> usize {
    measure(array, Terms::Compact)
}

/// Like [`physical_bytes`] from only a few views, and so too low where few are long. Good enough to plan by.
pub fn rough_bytes(array: &dyn Array) -> usize {
    measure(array, Terms::Rough)
}

/// About the bytes that the rows of `array` would take with its runs and dictionaries expanded.
pub fn plain_bytes(array: &dyn Array) -> usize {
    measure(array, Terms::Expanded)
}

fn measure(array: &dyn Array, terms: Terms) -> usize {
    use DataType::*;
    let (rows, expanded) = (array.len(), terms == Terms::Expanded);
    if rows == 0 {
        return 0;
    }
    let share = |child: &dyn Array, of: usize| {
        (measure(child, terms) as u128 * of as u128 / child.len().max(1) as u128) as usize
    };
    let within = |child: &dyn Array, span: Range<usize>| {
        let fits = span.start <= span.end && span.end <= child.len();
        if fits { measure(&child.slice(span.start, span.len()), terms) } else { 0 }
    };
    let values = match array.data_type() {
        Null => 0,
        Boolean => rows.div_ceil(8),
        FixedSizeBinary(width) => rows * *width as usize,
        Utf8 => 4 * rows + text_bytes(array.as_string::<i32>()),
        Binary => 4 * rows + text_bytes(array.as_binary::<i32>()),
        LargeUtf8 => 8 * rows + text_bytes(array.as_string::<i64>()),
        LargeBinary => 8 * rows + text_bytes(array.as_binary::<i64>()),
        Utf8View => view_bytes(array.as_string_view(), terms),
        BinaryView => view_bytes(array.as_binary_view(), terms),
        List(_) => 4 * rows + within(array.as_list::<i32>().values(), span(array.as_list::<i32>().offsets())),
        LargeList(_) => {
            8 * rows + within(array.as_list::<i64>().values(), span(array.as_list::<i64>().offsets()))
        }
        Map(..) => 4 * rows + within(array.as_map().entries(), span(array.as_map().offsets())),
        FixedSizeList(..) => measure(array.as_fixed_size_list().values(), terms),
        ListView(_) => {
            let list = array.as_list_view::<i32>();
            8 * rows + share(list.values(), list.sizes().iter().map(|&size| size as usize).sum())
        }
        LargeListView(_) => {
            let list = array.as_list_view::<i64>();
            16 * rows + share(list.values(), list.sizes().iter().map(|&size| size as usize).sum())
        }
        Struct(_) => array.as_struct().columns().iter().map(|child| measure(child, terms)).sum(),
        Union(fields, _) => {
            let children = fields.iter().map(|(id, _)| array.as_union().child(id));
            5 * rows + children.map(|child| share(child, rows.min(child.len()))).sum::<usize>()
        }
        Dictionary(codes, _) => {
            let entries = array.as_any_dictionary().values();
            let codes = rows * codes.primitive_width().unwrap_or(0);
            if expanded { share(entries, rows) } else { codes + share(entries, rows.min(entries.len())) }
        }
        RunEndEncoded(..) => run_values(array).map_or(0, |values| match expanded {
            true => share(&values, rows),
            false => 4 * values.len() + measure(&values, terms),
        }),
        primitive => rows * primitive.primitive_width().unwrap_or(0),
    };
    values + array.nulls().map_or(0, |_| rows.div_ceil(8))
}

fn span<O: OffsetSizeTrait>(offsets: &[O]) -> Range<usize> {
    offsets[0].as_usize()..offsets[offsets.len() - 1].as_usize()
}

/// The offsets may not have been checked yet.
fn text_bytes<T: ByteArrayType>(array: &GenericByteArray<T>) -> usize {
    span(array.offsets()).len().min(array.values().len())
}

fn view_bytes<T: ByteViewType>(array: &GenericByteViewArray<T>, terms: Terms) -> usize {
    const INLINE: u32 = 12;
    let views = array.views();
    // Without a branch, since lengths on both sides of the limit are common.
    let outside = |&view: &u128| (view as u32 * u32::from(view as u32 > INLINE)) as usize;
    let step = match terms {
        Terms::Rough => views.len() / 32,
        _ if views.len() > 1 << 16 => views.len() / 1024,
        _ => 1,
    };
    let text = match step {
        _ if array.data_buffers().is_empty() => 0,
        ..=1 => views.iter().map(outside).sum(),
        _ => step * views.iter().step_by(step).map(outside).sum::<usize>(),
    };
    size_of_val(&views[..]) + text
}

/// Counts the memory that a set of arrays keeps alive, each allocation once.
#[derive(Debug, Default)]
pub struct Footprint {
    seen: HashSet<usize>,
}

impl Footprint {
    /// What Arrow and the allocator spend on an array apart from its buffers.
    const OVERHEAD: usize = 256;

    /// Adds `array`, which must stay alive while this is in use, and returns the bytes that are new.
    pub fn add(&mut self, array: &dyn Array) -> usize {
        self.add_data(&array.to_data())
    }

    fn add_data(&mut self, data: &ArrayData) -> usize {
        let buffers = data.buffers().iter().chain(data.nulls().map(|nulls| nulls.buffer()));
        let is_new = |buffer: &&Buffer| self.seen.insert(buffer.data_ptr().as_ptr() as usize);
        let own: usize = buffers.filter(is_new).map(|buffer| buffer.capacity().max(buffer.len())).sum();
        Self::OVERHEAD + own + data.child_data().iter().map(|child| self.add_data(child)).sum::<usize>()
    }
}
