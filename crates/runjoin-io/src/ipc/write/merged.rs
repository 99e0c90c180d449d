//! One dictionary for each column of a file, merged from those of its batches.
//!
//! A file may not replace a dictionary, so codes are renumbered into one that only grows. The footer says
//! where it is, so it is written last and whole, which every reader understands. Only one that outgrows its
//! memory is written in pieces, as deltas, which Polars does not read.

use arrow_array::{Array, ArrayRef, cast::AsArray};
use arrow_buffer::{ArrowNativeType, Buffer, ToByteSlice};
use arrow_data::ArrayData;
use arrow_schema::DataType;
use foldhash::HashMap;
use parking_lot::Mutex;
use runjoin::{Error, Result};
use runjoin_arrays::gather::{self, Allowance, Column, NO_ROW, Selection};
use runjoin_arrays::size::{Footprint, physical_bytes};
use runjoin_runtime::workers::Workers;

use super::IpcWriter;
use super::body::{Coded, MessageBody};
use super::message::{EncodedMessage, Role};

/// Entries are added this many at a time, so that the memory held is checked often.
const STEP: usize = 1 << 12;
/// What the map spends on an entry apart from its bytes, when it has just doubled.
const ENTRY_OVERHEAD: usize = 96;

/// Equal only for identical entries.
enum Identity {
    /// Most are this short, and are then compared without a visit to other memory.
    Word(u64),
    /// `None` for a null.
    Bytes(Option<Box<[u8]>>),
}

/// The file's dictionaries, by id.
pub struct Merged {
    dictionaries: Vec<Mutex<Dictionary>>,
    /// The memory that each may hold.
    bytes: usize,
}

#[derive(Default)]
struct Dictionary {
    /// The code of each entry, by its [`Identity`].
    words: HashMap<u64, u32>,
    codes: HashMap<Option<Box<[u8]>>, u32>,
    len: usize,
    inner_id: usize,
    unwritten: Vec<ArrayRef>,
    is_begun: bool,
    held_bytes: usize,
}

/// A lane's memory of the last dictionary it met under each id, since batches mostly share theirs.
#[derive(Default)]
pub struct Renumberings(HashMap<usize, Renumbering>);

struct Renumbering {
    entries: ArrayData,
    column: Column,
    /// The file's code for each entry; [`NO_ROW`] until a row uses it.
    codes: Vec<u32>,
    is_identity: bool,
}

impl Merged {
    /// `count` dictionaries that together hold `bytes` at most.
    pub fn new(count: usize, bytes: usize) -> Self {
        // Half, because writing one copies its entries.
        Self { dictionaries: (0..count).map(|_| Mutex::default()).collect(), bytes: bytes / count.max(1) / 2 }
    }

    /// The codes of `coded` in the file's dictionary.
    pub fn codes(&self, coded: Coded, known: &mut Renumberings, output: &IpcWriter) -> Result<Buffer> {
        let entries = coded.entries().to_data();
        let mut renumbering = match known.0.remove(&coded.id) {
            Some(last) if last.entries.ptr_eq(&entries) => last,
            _ => self.meet(&coded, entries, output)?,
        };
        let codes = if renumbering.is_identity {
            coded.codes()
        } else {
            let (_, rows) = gather::entries(coded.array)?;
            let rows = rows.indices();
            let mut new = Vec::new();
            for &entry in rows {
                if let Some(code @ &mut NO_ROW) = renumbering.codes.get_mut(entry as usize) {
                    // Any code marks it as listed, until it is given its own.
                    *code = 0;
                    new.push(entry);
                }
            }
            new.sort_unstable();
            self.add(&coded, &new, &mut renumbering, output)?;
            let codes =
                rows.iter().map(|&entry| renumbering.codes.get(entry as usize).map_or(0, |&code| code));
            narrow(codes, code_type(&coded))
        };
        known.0.insert(coded.id, renumbering);
        Ok(codes)
    }

    /// The first dictionary, and any ordered one, is taken whole, to keep its order and unused entries.
    /// Later ones give only the entries that rows use, which spares narrow codes.
    fn meet(&self, coded: &Coded, entries: ArrayData, output: &IpcWriter) -> Result<Renumbering> {
        let count = entries.len();
        let column = Column::new(coded.entries().clone());
        let mut renumbering = Renumbering { entries, column, codes: vec![NO_ROW; count], is_identity: false };
        let is_first = {
            let mut dictionary = self.dictionaries[coded.id].lock();
            let is_first = !dictionary.is_begun && dictionary.unwritten.is_empty();
            if is_first {
                dictionary.inner_id = coded.inner_id;
                dictionary.unwritten.push(coded.entries().slice(0, 0));
            }
            is_first
        };
        let fits = 2 * physical_bytes(coded.entries()) + count * ENTRY_OVERHEAD <= self.bytes;
        if coded.is_ordered || (is_first && fits) {
            let all: Vec<u32> = (0..count.min(capacity(code_type(coded))) as u32).collect();
            self.add(coded, &all, &mut renumbering, output)?;
            renumbering.is_identity = renumbering.codes == all;
        }
        Ok(renumbering)
    }

    /// Finds or makes the file's code for each of `entries`.
    fn add(
        &self,
        coded: &Coded,
        entries: &[u32],
        renumbering: &mut Renumbering,
        output: &IpcWriter,
    ) -> Result<()> {
        let code_type = code_type(coded);
        for entries in entries.chunks(STEP) {
            let identity = |&entry: &u32| self.identity(coded, renumbering, entry, output);
            let identities = entries.iter().map(identity).collect::<Result<Vec<_>>>()?;
            let dictionary = &mut *self.dictionaries[coded.id].lock();
            let mut new = Vec::new();
            for (&entry, identity) in entries.iter().zip(identities) {
                let mut add = |bytes: usize| {
                    new.push(entry);
                    dictionary.held_bytes += ENTRY_OVERHEAD + bytes;
                    (dictionary.len + new.len() - 1) as u32
                };
                renumbering.codes[entry as usize] = *match identity {
                    Identity::Word(word) => dictionary.words.entry(word).or_insert_with(|| add(0)),
                    Identity::Bytes(bytes) => dictionary
                        .codes
                        .entry(bytes)
                        .or_insert_with_key(|bytes| add(bytes.as_deref().map_or(0, <[u8]>::len))),
                };
            }
            dictionary.len += new.len();
            if dictionary.len > capacity(code_type) {
                return Err(Error::Data(format!(
                    "a {} column has more values than its codes can number, and an Arrow file has one \
                     dictionary for a column; write a stream (.arrows) or Parquet",
                    coded.array.data_type()
                )));
            }
            if !new.is_empty() {
                let new = compact(&renumbering.column, &Selection::of_rows(new))?;
                dictionary.held_bytes += Footprint::default().add(&new);
                dictionary.unwritten.push(new);
            }
            if dictionary.held_bytes > self.bytes {
                self.write(coded.id, dictionary, output)?;
                // Wide codes have room for an entry that comes again. Narrow ones keep the map small.
                if code_type.primitive_width() >= Some(4) {
                    (dictionary.words, dictionary.codes) = Default::default();
                }
            }
        }
        Ok(())
    }

    fn identity(&self, coded: &Coded, of: &Renumbering, entry: u32, output: &IpcWriter) -> Result<Identity> {
        use DataType::*;
        let (entries, row) = (coded.entries(), entry as usize);
        if entries.is_null(row) {
            return Ok(Identity::Bytes(None));
        }
        Ok(Identity::Bytes(Some(match (entries.data_type(), entries.data_type().primitive_width()) {
            (_, Some(width)) => {
                match &of.entries.buffers()[0][(of.entries.offset() + row) * width..][..width] {
                    bytes if width <= 8 => {
                        return Ok(Identity::Word(
                            bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)),
                        ));
                    }
                    bytes => bytes.into(),
                }
            }
            (Utf8, _) => entries.as_string::<i32>().value(row).as_bytes().into(),
            (LargeUtf8, _) => entries.as_string::<i64>().value(row).as_bytes().into(),
            (Utf8View, _) => entries.as_string_view().value(row).as_bytes().into(),
            _ => {
                let alone = compact(&of.column, &Selection::range(row..row + 1))?;
                let body = self.body(&alone, coded.inner_id, output)?;
                let nodes = body.nodes.iter().flat_map(|node| node.0);
                let lens: Vec<u64> = body.buffers.iter().map(|buffer| buffer.len() as u64).collect();
                let bytes = body.buffers.iter().flat_map(|buffer| buffer.as_slice());
                nodes.chain(lens.to_byte_slice().iter().chain(bytes).copied()).collect()
            }
        })))
    }

    fn body(&self, entries: &ArrayRef, inner_id: usize, output: &IpcWriter) -> Result<MessageBody> {
        MessageBody::of_entries(entries, inner_id, &mut |inner| {
            self.codes(inner, &mut Renumberings::default(), output)
        })
    }

    /// Writes the entries not yet written. Locks are only ever taken from outer to inner.
    fn write(&self, id: usize, dictionary: &mut Dictionary, output: &IpcWriter) -> Result<()> {
        let Some(data_type) = dictionary.unwritten.first().map(|first| first.data_type().clone()) else {
            return Ok(());
        };
        let chunks = std::mem::take(&mut dictionary.unwritten);
        let entries = Column::concat(&data_type, chunks, &Workers::default()).array()?;
        let role = Role::Dictionary { id, is_delta: std::mem::replace(&mut dictionary.is_begun, true) };
        dictionary.held_bytes = 0;
        let message =
            EncodedMessage::new(role, self.body(&entries, dictionary.inner_id, output)?, output.codec)?;
        output.framer.lock().write(&message)
    }

    /// Writes what is left: outer dictionaries first, since that adds to the inner ones.
    pub fn finish(&self, output: &IpcWriter) -> Result<()> {
        let mut dictionaries = self.dictionaries.iter().enumerate().rev();
        dictionaries.try_for_each(|(id, dictionary)| self.write(id, &mut dictionary.lock(), output))
    }
}

fn compact(column: &Column, rows: &Selection) -> Result<ArrayRef> {
    Ok(column.take(rows, &mut Allowance { compact: true, ..Allowance::unlimited() })?)
}

fn code_type<'a>(coded: &'a Coded) -> &'a DataType {
    coded.array.as_any_dictionary().keys().data_type()
}

/// How many entries codes of this type can number.
fn capacity(code_type: &DataType) -> usize {
    let bits = 8 * code_type.primitive_width().unwrap_or(4) - usize::from(code_type.is_signed_integer());
    1 << bits.min(31)
}

fn narrow(codes: impl Iterator<Item = u32>, code_type: &DataType) -> Buffer {
    fn to<C: ArrowNativeType>(codes: impl Iterator<Item = u32>) -> Buffer {
        Buffer::from_vec(codes.map(|code| C::usize_as(code as usize)).collect())
    }
    match code_type.primitive_width() {
        Some(1) => to::<u8>(codes),
        Some(2) => to::<u16>(codes),
        Some(4) => to::<u32>(codes),
        _ => to::<u64>(codes),
    }
}
