//! Messages, framed and compressed, and the file or stream that they make up.

use std::io::{self, BufWriter, Write};

use arrow_buffer::Buffer;
use arrow_ipc as ipc;
use arrow_ipc::convert::IpcSchemaEncoder;
use arrow_ipc::writer::DictionaryTracker;
use arrow_ipc::{CompressionType, MessageHeader, MetadataVersion};
use arrow_schema::Schema;
use flatbuffers::{FlatBufferBuilder, UnionWIPOffset, WIPOffset};
use runjoin::Result;

use super::body::MessageBody;
use crate::Destination;
use crate::format::write_failed;
use crate::ipc::{CONTINUATION, MAGIC};

/// Metadata and buffers are padded to this, so that a reader can map any type in place.
const ALIGNMENT: usize = 16;
const ZSTD_LEVEL: i32 = 1;

/// What a body is.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Batch,
    Dictionary { id: usize, is_delta: bool },
}

/// A message, ready to write. Uncompressed buffers are still the arrays' own.
#[derive(PartialEq)]
pub struct EncodedMessage {
    pub role: Role,
    metadata: Vec<u8>,
    buffers: Vec<Buffer>,
}

impl EncodedMessage {
    pub fn new(role: Role, body: MessageBody, codec: Option<CompressionType>) -> Result<Self> {
        let buffers = match codec {
            Some(codec) => compress(&body.buffers, codec).map_err(write_failed)?,
            None => body.buffers,
        };
        let mut body_len = 0;
        let extents = buffers.iter().map(|buffer| {
            let start = body_len;
            body_len += buffer.len().next_multiple_of(ALIGNMENT);
            ipc::Buffer::new(start as i64, buffer.len() as i64)
        });
        let mut builder = FlatBufferBuilder::new();
        let compression = |codec| ipc::BodyCompressionArgs { codec, ..Default::default() };
        let batch = ipc::RecordBatchArgs {
            length: body.rows as i64,
            nodes: Some(builder.create_vector(&body.nodes)),
            buffers: Some(builder.create_vector(&extents.collect::<Vec<_>>())),
            compression: codec.map(|codec| ipc::BodyCompression::create(&mut builder, &compression(codec))),
            variadicBufferCounts: (!body.view_buffers.is_empty())
                .then(|| builder.create_vector(&body.view_buffers)),
        };
        let batch = ipc::RecordBatch::create(&mut builder, &batch);
        let (kind, header) = match role {
            Role::Batch => (MessageHeader::RecordBatch, batch.as_union_value()),
            Role::Dictionary { id, is_delta } => {
                let args = ipc::DictionaryBatchArgs { id: id as i64, data: Some(batch), isDelta: is_delta };
                let header = ipc::DictionaryBatch::create(&mut builder, &args);
                (MessageHeader::DictionaryBatch, header.as_union_value())
            }
        };
        Ok(Self { role, metadata: metadata(builder, kind, header, body_len), buffers })
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        self.metadata.len() + self.buffers.iter().map(Buffer::len).sum::<usize>()
    }
}

fn metadata(
    mut builder: FlatBufferBuilder,
    header_type: MessageHeader,
    header: WIPOffset<UnionWIPOffset>,
    body_len: usize,
) -> Vec<u8> {
    let args = ipc::MessageArgs {
        version: MetadataVersion::V5,
        header_type,
        header: Some(header),
        bodyLength: body_len as i64,
        custom_metadata: None,
    };
    let message = ipc::Message::create(&mut builder, &args);
    builder.finish(message, None);
    builder.finished_data().to_vec()
}

fn compress(buffers: &[Buffer], codec: CompressionType) -> io::Result<Vec<Buffer>> {
    let mut zstd =
        (codec == CompressionType::ZSTD).then(|| zstd::bulk::Compressor::new(ZSTD_LEVEL)).transpose()?;
    let compress_one = |buffer: &Buffer| {
        if buffer.is_empty() {
            return Ok(Buffer::default());
        }
        let mut out = Vec::with_capacity(8 + zstd::zstd_safe::compress_bound(buffer.len()));
        out.extend((buffer.len() as i64).to_le_bytes());
        if let Some(zstd) = &mut zstd {
            let mut after_length = io::Cursor::new(&mut out);
            after_length.set_position(8);
            zstd.compress_to_buffer(buffer, &mut after_length)?;
        } else {
            let frame = lz4_flex::frame::FrameInfo::new().block_size(lz4_flex::frame::BlockSize::Max64KB);
            let mut encoder = lz4_flex::frame::FrameEncoder::with_frame_info(frame, &mut out);
            encoder.write_all(buffer)?;
            encoder.finish()?;
        }
        out.shrink_to_fit();
        Ok(Buffer::from_vec(out))
    };
    buffers.iter().map(compress_one).collect()
}

fn encode_schema<'a>(builder: &mut FlatBufferBuilder<'a>, schema: &Schema) -> WIPOffset<ipc::Schema<'a>> {
    let mut numbering = DictionaryTracker::new(false);
    IpcSchemaEncoder::new().with_dictionary_tracker(&mut numbering).schema_to_fb_offset(builder, schema)
}

/// Writes messages one after another.
pub struct Framer {
    out: BufWriter<Destination>,
    position: usize,
    /// For a file, what its footer will list.
    blocks: Option<Vec<(Role, ipc::Block)>>,
}

impl Framer {
    pub fn new(destination: Destination, is_file: bool) -> Self {
        Self {
            out: BufWriter::with_capacity(64 << 10, destination),
            position: 0,
            blocks: is_file.then(Vec::new),
        }
    }

    pub fn start(&mut self, schema: &Schema) -> Result<()> {
        if self.blocks.is_some() {
            self.put(MAGIC)?;
            self.put(&[0; 2])?;
        }
        let mut builder = FlatBufferBuilder::new();
        let header = encode_schema(&mut builder, schema).as_union_value();
        self.put_metadata(&metadata(builder, MessageHeader::Schema, header, 0))
    }

    pub fn write(&mut self, message: &EncodedMessage) -> Result<()> {
        let start = self.position;
        self.put_metadata(&message.metadata)?;
        let body = self.position;
        message.buffers.iter().try_for_each(|buffer| self.put_padded(buffer))?;
        let block = ipc::Block::new(start as i64, (body - start) as i32, (self.position - body) as i64);
        self.blocks.iter_mut().for_each(|blocks| blocks.push((message.role, block)));
        Ok(())
    }

    pub fn finish(&mut self, schema: &Schema) -> Result<()> {
        self.put(&CONTINUATION)?;
        self.put(&[0; 4])?;
        if let Some(blocks) = self.blocks.take() {
            let footer = footer(schema, blocks);
            self.put(&footer)?;
            self.put(&(footer.len() as u32).to_le_bytes())?;
            self.put(MAGIC)?;
        }
        self.out.flush().map_err(write_failed)
    }

    fn put_metadata(&mut self, metadata: &[u8]) -> Result<()> {
        let start = self.position + 8;
        let len = (start + metadata.len()).next_multiple_of(ALIGNMENT) - start;
        self.put(&CONTINUATION)?;
        self.put(&(len as u32).to_le_bytes())?;
        self.put_padded(metadata)
    }

    fn put_padded(&mut self, bytes: &[u8]) -> Result<()> {
        self.put(bytes)?;
        self.put(&[0; ALIGNMENT][..self.position.next_multiple_of(ALIGNMENT) - self.position])
    }

    fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.position += bytes.len();
        self.out.write_all(bytes).map_err(write_failed)
    }
}

fn footer(schema: &Schema, mut blocks: Vec<(Role, ipc::Block)>) -> Vec<u8> {
    // Readers load dictionaries in the footer's order, and need inner ones, whose ids are lower, first.
    blocks.sort_by_key(|(role, _)| if let Role::Dictionary { id, .. } = role { *id } else { usize::MAX });
    let dictionaries = blocks.partition_point(|(role, _)| *role != Role::Batch);
    let blocks: Vec<ipc::Block> = blocks.into_iter().map(|(_, block)| block).collect();
    let mut builder = FlatBufferBuilder::new();
    let args = ipc::FooterArgs {
        version: MetadataVersion::V5,
        schema: Some(encode_schema(&mut builder, schema)),
        dictionaries: Some(builder.create_vector(&blocks[..dictionaries])),
        recordBatches: Some(builder.create_vector(&blocks[dictionaries..])),
        custom_metadata: None,
    };
    let footer = ipc::Footer::create(&mut builder, &args);
    builder.finish(footer, None);
    builder.finished_data().to_vec()
}
