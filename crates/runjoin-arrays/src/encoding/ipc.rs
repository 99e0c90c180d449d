//! The bytes that arrays take in an uncompressed Arrow IPC file as runjoin writes it, without writing one.

use arrow_array::{Array, ArrayRef, OffsetSizeTrait, make_array};
use arrow_data::{ArrayData, BufferSpec};
use arrow_ipc::writer::{DictionaryTracker, IpcDataGenerator, IpcWriteOptions};
use arrow_schema::{DataType, Schema};
use runjoin_runtime::Result;

use crate::gather::{Allowance, Column, Selection, list_items};
use crate::runs::Runs;

/// Metadata and buffers are padded to this.
pub const ALIGNMENT: usize = 16;
/// An array's length and null count in a message's metadata; also a buffer's place there.
pub const ENTRY_BYTES: usize = 16;
/// A batch's metadata apart from its entries, and its place in the footer.
pub const BATCH_BYTES: usize = 96 + 24;
/// The same for a dictionary.
pub const DICTIONARY_BYTES: usize = 112 + 24;
/// A dictionary's id, with its padding. That of the first is 0, and is not stored.
pub const DICTIONARY_ID_BYTES: usize = 12;
/// The magic bytes, the end mark, the footer's length and the magic bytes again.
const FILE_BYTES: usize = 8 + 8 + 4 + 6;
/// What a footer with no batches has beyond a schema's message.
const FOOTER_BYTES: usize = 20;

/// A buffer of `len` bytes, with its padding and its entry.
pub fn buffer_bytes(len: usize) -> usize {
    ENTRY_BYTES + len.next_multiple_of(ALIGNMENT)
}

/// The entry and the null bitmap of an array.
pub fn node_bytes(rows: usize, has_nulls: bool) -> usize {
    ENTRY_BYTES + buffer_bytes(if has_nulls { rows.div_ceil(8) } else { 0 })
}

/// What `array` adds to a batch. A dictionary's entries are not in the batch.
pub fn array_bytes(array: &ArrayRef) -> Result<usize> {
    use DataType::*;
    fn text_len<O: OffsetSizeTrait>(data: &ArrayData) -> usize {
        let offsets = data.buffer::<O>(0);
        offsets[data.len()].as_usize().saturating_sub(offsets[0].as_usize())
    }
    let (rows, data_type) = (array.len(), array.data_type());
    let data = match data_type {
        RunEndEncoded(ends, _) if let Some(runs) = Runs::of(array) => {
            let ends = buffer_bytes(runs.ends.len() * ends.data_type().primitive_width().unwrap_or(0));
            return Ok(ENTRY_BYTES + node_bytes(0, false) + ends + array_bytes(&runs.values)?);
        }
        // A slice of these keeps the data of all rows.
        Utf8View | BinaryView | ListView(_) | LargeListView(_) | Union(..) => {
            let mut compact = Allowance { compact: true, ..Allowance::unlimited() };
            Column::new(array.clone()).take(&Selection::range(0..rows), &mut compact)?.to_data()
        }
        _ => array.to_data(),
    };
    let layout = arrow_data::layout(data_type);
    let has_offsets =
        matches!(data_type, Utf8 | LargeUtf8 | Binary | LargeBinary | List(_) | LargeList(_) | Map(..));
    let len_of = |spec: &BufferSpec| match spec {
        BufferSpec::FixedWidth { byte_width, .. } => (rows + usize::from(has_offsets)) * byte_width,
        BufferSpec::VariableWidth if matches!(data_type, Utf8 | Binary) => text_len::<i32>(&data),
        BufferSpec::VariableWidth => text_len::<i64>(&data),
        BufferSpec::BitMap => rows.div_ceil(8),
        BufferSpec::AlwaysNull => 0,
    };
    let mut bytes =
        if layout.can_contain_null_mask { node_bytes(rows, data.null_count() > 0) } else { ENTRY_BYTES };
    bytes += layout.buffers.iter().map(|spec| buffer_bytes(len_of(spec))).sum::<usize>();
    if layout.variadic {
        // The count of these buffers is in a list of its own.
        bytes += 24 + data.buffers()[1..].iter().map(|text| buffer_bytes(text.len())).sum::<usize>();
    }
    let children = match data_type {
        Dictionary(..) => Vec::new(),
        List(_) | LargeList(_) | Map(..) => vec![list_items(array)?.0],
        _ => data.child_data().iter().cloned().map(make_array).collect(),
    };
    children.iter().try_fold(bytes, |bytes, child| Ok(bytes + array_bytes(child)?))
}

/// A file of `schema` that has no batches. The schema is in it twice.
pub fn empty_file_bytes(schema: &Schema) -> usize {
    let (mut ids, options) = (DictionaryTracker::new(false), IpcWriteOptions::default());
    let encoded =
        IpcDataGenerator::default().schema_to_bytes_with_dictionary_tracker(schema, &mut ids, &options);
    let message = encoded.ipc_message.len();
    FILE_BYTES + 8 + message.next_multiple_of(ALIGNMENT) + (message + FOOTER_BYTES).next_multiple_of(8)
}
