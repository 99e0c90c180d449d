//! The dictionaries of a file or stream, each read when a column first needs it.

use std::sync::Arc;

use arrow_array::{ArrayRef, new_empty_array};
use arrow_schema::{DataType, Field, FieldRef};
use foldhash::HashMap;
use parking_lot::Mutex;
use runjoin::Result;
use runjoin_arrays::gather::Column;
use runjoin_runtime::workers::Workers;

use super::extent::StoredBuffer;
use super::fault;
use super::messages::Message;
use super::node::{Batch, dictionary_id};
use crate::ipc::child_fields;
use crate::ranged::Contents;

pub struct Dictionaries {
    by_id: HashMap<i64, Dictionary>,
    /// Whether a dictionary applies from its place on, as in a stream, rather than to every batch.
    replaceable: bool,
}

struct Dictionary {
    entries: FieldRef,
    versions: Vec<Version>,
    window: usize,
    latest_read: Mutex<Option<(usize, ArrayRef)>>,
}

/// A dictionary and its deltas. They only append, so all of them together serve every batch.
struct Version {
    offsets: Vec<u64>,
    bytes: usize,
}

/// The memory that some dictionaries take.
#[derive(Clone, Copy, Default)]
pub struct DictionaryBytes {
    /// Every version.
    pub all: usize,
    /// The largest version of each.
    pub held: usize,
    /// What each open part may hold besides.
    pub in_part: usize,
    /// The largest window needed to decompress one.
    pub window: usize,
}

/// The id and the entries' type of each dictionary in `field`, at any depth.
fn dictionaries_in(field: &Field) -> Vec<(i64, &DataType)> {
    let (own, inner) = match field.data_type() {
        DataType::Dictionary(_, entries) => (Some((dictionary_id(field), &**entries)), &**entries),
        other => (None, other),
    };
    child_fields(inner).into_iter().flat_map(|child| dictionaries_in(child)).chain(own).collect()
}

impl Dictionaries {
    pub fn new(fields: &[FieldRef], replaceable: bool) -> Result<Self> {
        let mut by_id = HashMap::default();
        for (id, data_type) in fields.iter().flat_map(|field| dictionaries_in(field)) {
            let known = by_id.entry(id).or_insert_with(|| Dictionary {
                entries: Arc::new(Field::new("dictionary", data_type.clone(), true)),
                versions: Vec::new(),
                window: 0,
                latest_read: Mutex::default(),
            });
            // This also rules out a dictionary that holds itself.
            if known.entries.data_type() != data_type {
                return Err(fault("two dictionaries of different types have one id"));
            }
        }
        Ok(Self { by_id, replaceable })
    }

    /// Notes where a dictionary message is.
    pub fn add(&mut self, message: &Message, header: arrow_ipc::DictionaryBatch) -> Result<()> {
        let dictionary = self.by_id.get_mut(&header.id());
        let dictionary = dictionary.ok_or_else(|| fault("a dictionary belongs to no column"))?;
        let entries = &Batch::new(message, std::slice::from_ref(&dictionary.entries), None)?.columns[0];
        entries.check_lengths()?;
        let bytes = entries.total(StoredBuffer::len)?;
        dictionary.window = dictionary.window.max(entries.largest(StoredBuffer::window)?);
        match dictionary.versions.last_mut() {
            Some(version) if header.isDelta() => {
                version.offsets.push(message.offset);
                version.bytes += bytes;
            }
            Some(_) if !self.replaceable => return Err(fault("a file may not replace a dictionary")),
            _ => dictionary.versions.push(Version { offsets: vec![message.offset], bytes }),
        }
        Ok(())
    }

    pub fn bytes_in(&self, field: &Field) -> DictionaryBytes {
        let mut sum = DictionaryBytes::default();
        for (id, _) in dictionaries_in(field) {
            let versions = &self.by_id[&id].versions;
            let largest = versions.iter().map(|version| version.bytes).max().unwrap_or(0);
            sum.all += versions.iter().map(|version| version.bytes).sum::<usize>();
            sum.held += largest;
            sum.window = sum.window.max(self.by_id[&id].window);
            sum.in_part += if versions.len() > 1 { largest } else { 0 };
        }
        sum
    }

    /// The entries of dictionary `id` for the message at `offset`.
    pub fn entries(&self, bytes: &Contents, id: i64, offset: u64) -> Result<ArrayRef> {
        let dictionary = &self.by_id[&id];
        let data_type = dictionary.entries.data_type();
        let sent = dictionary.versions.partition_point(|v| !self.replaceable || v.offsets[0] < offset);
        // A column of only nulls needs no dictionary.
        let Some(version) = sent.checked_sub(1) else { return Ok(new_empty_array(data_type)) };
        let mut latest = dictionary.latest_read.lock();
        if let Some((_, entries)) = latest.as_ref().filter(|(read, _)| *read == version) {
            return Ok(entries.clone());
        }
        let chunks = dictionary.versions[version].offsets.iter().map(|&offset| {
            let batch =
                Batch::new(&Message::at(bytes, offset)?, std::slice::from_ref(&dictionary.entries), None)?;
            batch.columns[0].read(0..batch.rows, &|id| self.entries(bytes, id, offset))
        });
        let entries =
            Column::concat(data_type, chunks.collect::<Result<_>>()?, &Workers::default()).array()?;
        Ok(latest.insert((version, entries)).1.clone())
    }
}
