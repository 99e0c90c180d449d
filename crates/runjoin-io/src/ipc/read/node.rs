//! Which buffers of a record batch belong to which array.

use std::sync::Arc;

use arrow_data::BufferSpec;
use arrow_ipc::{CompressionType, MetadataVersion};
use arrow_schema::{DataType, Field, FieldRef};
use runjoin::Result;

use super::extent::{Overflow, StoredBuffer};
use super::fault;
use super::messages::Message;
use crate::ipc::child_fields;
use crate::ranged::Contents;

/// An array that is still in the file.
pub struct Node {
    pub field: FieldRef,
    pub len: usize,
    /// `None` if no value is null.
    pub validity: Option<StoredBuffer>,
    pub buffers: Vec<StoredBuffer>,
    pub children: Vec<Node>,
}

impl Node {
    /// The sum of `measure` over the buffers, at any depth.
    pub fn total(&self, measure: fn(&StoredBuffer) -> Result<usize>) -> Result<usize> {
        let own = self.validity.iter().chain(&self.buffers).map(measure);
        own.chain(self.children.iter().map(|child| child.total(measure))).sum()
    }

    /// The largest `measure` of any buffer, at any depth.
    pub fn largest(&self, measure: fn(&StoredBuffer) -> Result<usize>) -> Result<usize> {
        let own = self.validity.iter().chain(&self.buffers).map(measure);
        own.chain(self.children.iter().map(|child| child.largest(measure)))
            .try_fold(0, |most, own| Ok(own?.max(most)))
    }

    /// Checks that the buffers are long enough for the rows claimed, at any depth.
    pub fn check_lengths(&self) -> Result<()> {
        let layout = arrow_data::layout(self.field.data_type());
        let validity = self.validity.iter().zip([&BufferSpec::BitMap]);
        for (extent, spec) in validity.chain(self.buffers.iter().zip(&layout.buffers)) {
            let needed = match spec {
                BufferSpec::FixedWidth { byte_width, .. } => self.len.saturating_mul(*byte_width),
                BufferSpec::BitMap => self.len.div_ceil(8),
                BufferSpec::VariableWidth | BufferSpec::AlwaysNull => 0,
            };
            if extent.len()? < needed {
                return Err(fault(format_args!("a buffer is too short for {} values", self.len)));
            }
        }
        self.children.iter().try_for_each(Self::check_lengths)
    }
}

/// The number under which a dictionary field's entries are sent.
#[expect(deprecated, reason = "Arrow's schema reader gives it no other way")]
pub fn dictionary_id(field: &Field) -> i64 {
    field.dict_id().unwrap_or_default()
}

/// A record batch, or a dictionary's entries, that is still in the file.
pub struct Batch {
    /// Where its message is, which decides the dictionaries in force.
    pub offset: u64,
    pub rows: usize,
    pub columns: Vec<Node>,
}

impl Batch {
    /// Without an `overflow`, every buffer is decompressed into memory.
    pub fn new(message: &Message, fields: &[FieldRef], overflow: Option<Arc<Overflow>>) -> Result<Self> {
        let header = message.header()?;
        let batch = header.header_as_record_batch().or_else(|| header.header_as_dictionary_batch()?.data());
        let batch = batch.ok_or_else(|| fault("a message is neither a record batch nor a dictionary"))?;
        let codec = batch.compression().map(|compression| compression.codec());
        if codec.is_some_and(|codec| !CompressionType::ENUM_VALUES.contains(&codec)) {
            return Err(fault("its compression is unknown"));
        }
        let mut cursor = Cursor {
            body: &message.body,
            version: header.version(),
            codec,
            overflow,
            nodes: &mut batch.nodes().into_iter().flatten().copied(),
            buffers: &mut batch.buffers().into_iter().flatten().copied(),
            view_buffers: &mut batch.variadicBufferCounts().into_iter().flatten(),
        };
        let columns = fields.iter().map(|field| cursor.node(field)).collect::<Result<Vec<_>>>()?;
        let rows = count(batch.length())?;
        if let Some(column) = columns.iter().find(|column| column.len != rows) {
            let (name, len) = (column.field.name(), column.len);
            return Err(fault(format_args!("column {name:?} has {len} values in a batch of {rows} rows")));
        }
        Ok(Self { offset: message.offset, rows, columns })
    }
}

fn count(value: i64) -> Result<usize> {
    usize::try_from(value).map_err(|_| fault("a length is negative"))
}

/// Walks a message's flat lists beside the schema's tree.
struct Cursor<'a> {
    body: &'a Contents,
    version: MetadataVersion,
    codec: Option<CompressionType>,
    overflow: Option<Arc<Overflow>>,
    nodes: &'a mut dyn Iterator<Item = arrow_ipc::FieldNode>,
    buffers: &'a mut dyn Iterator<Item = arrow_ipc::Buffer>,
    view_buffers: &'a mut dyn Iterator<Item = i64>,
}

impl Cursor<'_> {
    const MISMATCH: &'static str = "a record batch does not fit the schema";

    fn node(&mut self, field: &FieldRef) -> Result<Node> {
        let node = self.nodes.next().ok_or_else(|| fault(Self::MISMATCH))?;
        let layout = arrow_data::layout(field.data_type());
        if self.version < MetadataVersion::V5 && matches!(field.data_type(), DataType::Union(..)) {
            self.extent()?; // Unions once had a null bitmap.
        }
        let validity = layout.can_contain_null_mask.then(|| self.extent()).transpose()?;
        let variadic = if layout.variadic { self.view_buffers.next() } else { Some(0) };
        let buffers = layout.buffers.len() + count(variadic.ok_or_else(|| fault(Self::MISMATCH))?)?;
        let children = child_fields(field.data_type()).into_iter();
        Ok(Node {
            field: field.clone(),
            len: count(node.length())?,
            validity: validity.filter(|_| node.null_count() != 0),
            buffers: (0..buffers).map(|_| self.extent()).collect::<Result<_>>()?,
            children: children.map(|child| self.node(child)).collect::<Result<_>>()?,
        })
    }

    fn extent(&mut self) -> Result<StoredBuffer> {
        let buffer = self.buffers.next().ok_or_else(|| fault(Self::MISMATCH))?;
        let stored = self.body.slice(buffer.offset() as u64, buffer.length() as u64);
        Ok(StoredBuffer::new(
            stored.ok_or_else(|| fault("a buffer lies outside its message"))?,
            self.codec,
            self.overflow.clone(),
        ))
    }
}
