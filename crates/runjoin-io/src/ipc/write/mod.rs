//! Writing Arrow IPC. Lanes encode and compress; only the copy into the output is serial.

mod body;
mod merged;
mod message;

use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use arrow_array::ArrayRef;
use arrow_buffer::Buffer;
use arrow_ipc::CompressionType;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use foldhash::HashMap;
use parking_lot::Mutex;
use runjoin::{Error, Result};
use runjoin_arrays::gather::Gathered;
use runjoin_arrays::meaning;
use runjoin_table::sink::{Lane, Outbox, OutputInfo, Recipe, Sink};

use self::body::{Coded, MessageBody, dictionary_count, slices_exactly};
use self::merged::{Merged, Renumberings};
use self::message::{EncodedMessage, Framer, Role};
use crate::{Compression, Destination};

/// A compressor's tables.
const CODEC_BYTES: usize = 1 << 20;
/// The memory for a file's dictionaries. At the most, one still fits 32-bit offsets.
const DICTIONARY_BYTES: RangeInclusive<usize> = 1 << 20..=1 << 30;

/// Writes an Arrow IPC file or stream.
pub struct IpcSink(Arc<IpcWriter>);

struct IpcWriter {
    is_file: bool,
    codec: Option<CompressionType>,
    framer: Mutex<Framer>,
    started: OnceLock<(SchemaRef, Merged)>,
    /// For a stream, the dictionary in force under each id.
    in_force: Mutex<HashMap<usize, EncodedMessage>>,
}

impl IpcSink {
    /// A sink of the file format, `.arrow`.
    pub fn file(destination: Destination, compression: Compression) -> Result<Self> {
        Self::new(destination, compression, true)
    }

    /// A sink of the stream format, `.arrows`.
    pub fn stream(destination: Destination, compression: Compression) -> Result<Self> {
        Self::new(destination, compression, false)
    }

    fn new(destination: Destination, compression: Compression, is_file: bool) -> Result<Self> {
        let codec = match compression {
            Compression::None => None,
            Compression::Zstd => Some(CompressionType::ZSTD),
            Compression::Lz4 => Some(CompressionType::LZ4_FRAME),
            Compression::Snappy => {
                return Err(Error::Usage(
                    "Arrow IPC has no snappy compression; use zstd, lz4 or none".into(),
                ));
            }
        };
        let framer = Mutex::new(Framer::new(destination, is_file));
        let (started, in_force) = Default::default();
        Ok(Self(Arc::new(IpcWriter { is_file, codec, framer, started, in_force })))
    }
}

impl Sink for IpcSink {
    fn lane_bytes(&self, schema: &SchemaRef) -> RangeInclusive<usize> {
        let codec = self.0.codec_bytes();
        match self.0.is_file && dictionaries_in(schema) > 0 {
            true => codec + DICTIONARY_BYTES.start()..=codec + DICTIONARY_BYTES.end(),
            false => codec..=codec,
        }
    }

    fn start(&self, info: &OutputInfo) -> Result<()> {
        if let Some(field) = info.schema.flattened_fields().into_iter().find(|field| is_coded_twice(field)) {
            let name = field.name();
            return Err(Error::Usage(format!(
                "Arrow IPC cannot hold {name:?}, a dictionary of dictionaries"
            )));
        }
        let bytes = info.lane_bytes.saturating_sub(self.0.codec_bytes()).saturating_mul(info.lanes);
        let bytes = bytes.clamp(*DICTIONARY_BYTES.start(), *DICTIONARY_BYTES.end());
        self.0
            .started
            .get_or_init(|| (info.schema.clone(), Merged::new(dictionaries_in(&info.schema), bytes)));
        self.0.framer.lock().start(&meaning::lower(&info.schema))
    }

    fn lane(&self) -> Result<Box<dyn Lane>> {
        Ok(Box::new(IpcLane { output: self.0.clone(), renumberings: Renumberings::default() }))
    }

    fn finish(&self) -> Result<()> {
        let (schema, merged) = self.0.started();
        merged.finish(&self.0)?;
        self.0.framer.lock().finish(&meaning::lower(schema))
    }
}

fn dictionaries_in(schema: &Schema) -> usize {
    schema.fields().iter().map(|field| dictionary_count(field.data_type())).sum()
}

fn is_coded_twice(field: &Field) -> bool {
    matches!(field.data_type(), DataType::Dictionary(_, entries) if matches!(**entries, DataType::Dictionary(..)))
}

impl IpcWriter {
    fn started(&self) -> &(SchemaRef, Merged) {
        self.started.get().expect("a sink is started first")
    }

    fn codec_bytes(&self) -> usize {
        self.codec.map_or(0, |_| CODEC_BYTES)
    }

    /// Whether a column must be copied so that it holds nothing but its own rows.
    fn needs_compacting(&self, field: &Field) -> bool {
        match field.data_type() {
            // A file has each entry once whatever it is given, and only a whole dictionary has its order.
            DataType::Dictionary(..) => !self.is_file && field.dict_is_ordered() != Some(true),
            other => !slices_exactly(other),
        }
    }

    /// For a stream: adds the messages for the dictionary of `coded`, inner ones first.
    fn resend(&self, coded: Coded, messages: &mut Vec<EncodedMessage>) -> Result<Buffer> {
        let body = MessageBody::of_entries(coded.entries(), coded.inner_id, &mut |inner| {
            self.resend(inner, messages)
        })?;
        messages.push(EncodedMessage::new(
            Role::Dictionary { id: coded.id, is_delta: false },
            body,
            self.codec,
        )?);
        Ok(coded.codes())
    }

    /// Writes a batch, after those of its dictionaries that are not in force.
    fn commit(&self, messages: Vec<EncodedMessage>) -> Result<()> {
        let (mut framer, mut in_force) = (self.framer.lock(), self.in_force.lock());
        // Once one has changed, a later one may hold it.
        let mut has_changed = false;
        for message in messages {
            let Role::Dictionary { id, .. } = message.role else { return framer.write(&message) };
            has_changed |= in_force.get(&id) != Some(&message);
            if has_changed {
                framer.write(&message)?;
                in_force.insert(id, message);
            }
        }
        Ok(())
    }
}

struct IpcLane {
    output: Arc<IpcWriter>,
    renumberings: Renumberings,
}

impl IpcLane {
    fn send(&mut self, rows: usize, columns: &[ArrayRef], out: &mut dyn Outbox) -> Result<()> {
        let output = self.output.clone();
        let (schema, merged) = output.started();
        let mut messages = Vec::new();
        let fields = schema.fields().iter().map(|field| &**field);
        let body = MessageBody::of_columns(rows, fields.zip(columns), &mut |coded| match output.is_file {
            true => merged.codes(coded, &mut self.renumberings, &output),
            false => output.resend(coded, &mut messages),
        })?;
        messages.push(EncodedMessage::new(Role::Batch, body, output.codec)?);
        out.send(messages.iter().map(EncodedMessage::bytes).sum(), Box::new(move || output.commit(messages)))
    }
}

impl Lane for IpcLane {
    fn push(&mut self, recipe: Recipe, out: &mut dyn Outbox) -> Result<()> {
        let output = self.output.clone();
        recipe.in_pieces(true, |piece, allowance| {
            let columns = output.started().0.fields().iter().enumerate().map(|(index, field)| {
                allowance.compact = output.needs_compacting(field);
                piece.take(index, allowance)
            });
            let columns = columns.collect::<Gathered<Vec<_>>>()?;
            Ok(self.send(piece.rows(), &columns, out)?)
        })
    }
}
