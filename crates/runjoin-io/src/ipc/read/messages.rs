//! Finding the schema and the messages: by a file's footer, or one after another in a stream.

use arrow_ipc::convert::fb_to_schema;
use arrow_schema::Schema;
use flatbuffers::InvalidFlatbuffer;
use runjoin::{Error, Result};
use runjoin_arrays::meaning;

use super::{fault, fill};
use crate::ipc::metadata::{Mended, Root, mend};
use crate::ipc::{CONTINUATION, MAGIC};
use crate::limits;
use crate::ranged::Contents;

/// The most bytes in a footer or in a message's metadata: enough for two million batches.
const MAX_METADATA: u64 = 48 << 20;
const CUT_SHORT: &str = "it ends in the middle of a message";

/// A schema, a dictionary or a record batch.
pub struct Message {
    pub offset: u64,
    metadata: Vec<u8>,
    mended: Mended,
    pub body: Contents,
    end: u64,
}

impl Message {
    /// The message at `offset`.
    pub fn at(bytes: &Contents, offset: u64) -> Result<Self> {
        Self::or_end(bytes, offset)?.ok_or_else(|| fault("a message is missing"))
    }

    /// The message at `offset`, or `None` where a stream ends.
    fn or_end(bytes: &Contents, offset: u64) -> Result<Option<Self>> {
        if offset == bytes.len() {
            return Ok(None);
        }
        let word = |at: u64| {
            let mut word = [0; 4];
            fill(&bytes.slice(at, 4).ok_or_else(|| fault(CUT_SHORT))?, &mut word, 0).map(|()| word)
        };
        // Writers before Arrow 0.15 put no marker before the length.
        let (len, start) = match word(offset)? {
            CONTINUATION => (word(offset + 4)?, offset + 8),
            len => (len, offset + 4),
        };
        let len = u64::from(u32::from_le_bytes(len));
        if len == 0 {
            return if start == bytes.len() { Ok(None) } else { Err(fault("more bytes follow its end")) };
        }
        let (metadata, mended) = metadata(bytes, start, len, Root::Message)?;
        let body_len = parse(&metadata)?.bodyLength() as u64;
        let body = bytes.slice(start + len, body_len).ok_or_else(|| fault(CUT_SHORT))?;
        Ok(Some(Self { offset, metadata, mended, body, end: start + len + body_len }))
    }

    pub fn header(&self) -> Result<arrow_ipc::Message<'_>> {
        parse(&self.metadata)
    }
}

fn parse(metadata: &[u8]) -> Result<arrow_ipc::Message<'_>> {
    arrow_ipc::root_as_message(metadata).map_err(|cause| invalid("a message's metadata", &cause))
}

fn invalid(what: &str, cause: &InvalidFlatbuffer) -> Error {
    match cause {
        InvalidFlatbuffer::DepthLimitReached => fault(limits::too_deep()),
        _ => fault(format_args!("{what} is invalid")),
    }
}

fn metadata(bytes: &Contents, offset: u64, len: u64, root: Root) -> Result<(Vec<u8>, Mended)> {
    let stored = bytes.slice(offset, len).ok_or_else(|| fault(CUT_SHORT))?;
    if len > MAX_METADATA {
        return Err(fault(format_args!("it claims {len} bytes of metadata; the most is {MAX_METADATA}")));
    }
    let mut metadata = vec![0; len as usize];
    fill(&stored, &mut metadata, 0)?;
    let mended = mend(&mut metadata, root);
    Ok((metadata, mended))
}

/// The dictionaries and record batches, in the order in which they apply.
pub enum Messages {
    /// A file's: the offsets in its footer.
    Listed(std::vec::IntoIter<u64>),
    /// A stream's: the offset of the next.
    Chained(u64),
}

impl Messages {
    /// The size of a file's footer, or of the schema of a stream.
    pub fn metadata_len(bytes: &Contents) -> Option<u64> {
        let (mut head, mut tail) = ([0; 8], [0; 4 + MAGIC.len()]);
        bytes.read_into(0, &mut head).ok()?;
        let tail_start = bytes.len().checked_sub(tail.len() as u64)?;
        bytes.read_into(tail_start, &mut tail).ok()?;
        let len = if head.starts_with(MAGIC) {
            &tail[..]
        } else {
            head.strip_prefix(&CONTINUATION).unwrap_or(&head)
        };
        Some(u64::from(u32::from_le_bytes(*len.first_chunk()?)))
            .filter(|&len| len <= bytes.len().min(MAX_METADATA))
    }

    pub fn open(bytes: &Contents) -> Result<(Schema, Self)> {
        let mut head = [0; MAGIC.len()];
        fill(bytes, &mut head, 0)?;
        if &head != MAGIC {
            let first = Message::at(bytes, 0)?;
            return Ok((
                schema(first.header()?.header_as_schema(), &first.mended)?,
                Self::Chained(first.end),
            ));
        }
        let no_footer = || fault("its footer is missing, as when a file is cut short");
        let mut tail = [0; 4 + MAGIC.len()];
        let tail_start = bytes.len().checked_sub(tail.len() as u64).ok_or_else(no_footer)?;
        fill(bytes, &mut tail, tail_start)?;
        let len = arrow_ipc::reader::read_footer_length(tail).map_err(|_| no_footer())? as u64;
        let (footer, mended) =
            metadata(bytes, tail_start.checked_sub(len).ok_or_else(no_footer)?, len, Root::Footer)?;
        let footer = arrow_ipc::root_as_footer(&footer).map_err(|cause| invalid("its footer", &cause))?;
        let blocks = footer.dictionaries().into_iter().chain(footer.recordBatches()).flatten();
        let offsets: Vec<u64> = blocks.map(|block| block.offset() as u64).collect();
        Ok((schema(footer.schema(), &mended)?, Self::Listed(offsets.into_iter())))
    }

    pub fn next(&mut self, bytes: &Contents) -> Result<Option<Message>> {
        match self {
            Self::Listed(offsets) => offsets.next().map(|offset| Message::at(bytes, offset)).transpose(),
            Self::Chained(offset) => {
                Ok(Message::or_end(bytes, *offset)?.inspect(|message| *offset = message.end))
            }
        }
    }
}

fn schema(schema: Option<arrow_ipc::Schema>, mended: &Mended) -> Result<Schema> {
    let schema = schema.ok_or_else(|| fault("it has no schema"))?;
    if !schema.endianness().equals_to_target_endianness() {
        return Err(fault("it has another machine's byte order"));
    }
    let schema = meaning::lift(mended.mark(fb_to_schema(schema)));
    limits::excess(schema.fields()).map_or(Ok(()), |limit| Err(fault(limit)))?;
    // Arrow panics on an impossible type only when it makes an array of it; here that panic is contained.
    schema.fields().iter().for_each(|field| drop(arrow_array::new_empty_array(field.data_type())));
    Ok(schema)
}
