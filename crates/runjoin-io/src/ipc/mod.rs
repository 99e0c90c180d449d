//! Arrow IPC, as a file and as a stream.
//!
//! Arrow's own reader takes a record batch whole and trusts its lengths, and its writer works on one thread
//! and refuses batches whose dictionaries differ. So only the metadata is left to it.

pub(crate) mod metadata;
mod read;
mod write;

use arrow_schema::{DataType, FieldRef};

pub use read::IpcSource;
pub use write::IpcSink;

/// Begins and ends a file.
const MAGIC: &[u8; 6] = b"ARROW1";
/// Comes before the length of each message.
const CONTINUATION: [u8; 4] = [0xff; 4];

/// The fields whose arrays follow one of `data_type` in a message. A dictionary's entries have their own.
fn child_fields(data_type: &DataType) -> Vec<&FieldRef> {
    use DataType::*;
    match data_type {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => vec![item],
        FixedSizeList(item, _) | Map(item, _) => vec![item],
        Struct(fields) => fields.iter().collect(),
        Union(fields, _) => fields.iter().map(|(_, field)| field).collect(),
        RunEndEncoded(ends, values) => vec![ends, values],
        _ => Vec::new(),
    }
}
