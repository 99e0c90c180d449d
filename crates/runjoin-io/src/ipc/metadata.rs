//! Mending what Arrow's other libraries allow in a schema, and for which Rust's would refuse all of it: custom metadata
//! that is not UTF-8, and Polars' integers of 128 bits.

use arrow_ipc::{Field, Footer, Int, KeyValue, Message, MessageHeader, Schema, Type};
use arrow_schema::extension::EXTENSION_TYPE_METADATA_KEY;
use runjoin_arrays::meaning;

use crate::limits::MAX_NESTING;

const OPAQUE_EXTENSION: &str =
    "the parameters of its extension type are not text; write it as its storage type";
const WIDE_INTEGERS: &str = "it has 128-bit integers, which Arrow lacks; cast it to a decimal or to text";

/// What a flatbuffer holds.
#[derive(Clone, Copy)]
pub enum Root {
    Message,
    Footer,
}

/// What was done to a flatbuffer.
#[derive(Default)]
pub struct Mended {
    pub is_changed: bool,
    /// The columns that it no longer describes rightly, and why.
    refused: Vec<(usize, &'static str)>,
}

impl Mended {
    /// Marks those columns in the flatbuffer's `schema`, so that only what needs them fails.
    pub fn mark(&self, schema: arrow_schema::Schema) -> arrow_schema::Schema {
        let mut fields = schema.fields.to_vec();
        for &(column, cause) in &self.refused {
            if let Some(field) = fields.get_mut(column) {
                *field = meaning::refused(field.as_ref().clone(), cause).into();
            }
        }
        arrow_schema::Schema::new_with_metadata(fields, schema.metadata)
    }
}

/// Drops such metadata and narrows such integers, in place. The flatbuffer is yet to be verified, so damage only ends
/// the search.
pub fn mend(flatbuffer: &mut [u8], root: Root) -> Mended {
    let mut walk = Walk {
        visits_left: flatbuffer.len(),
        bytes: flatbuffer,
        narrowed: Default::default(),
        mended: Mended::default(),
    };
    walk.root(root);
    for at in walk.narrowed {
        walk.bytes[at..][..4].copy_from_slice(&64u32.to_le_bytes());
        walk.mended.is_changed = true;
    }
    walk.mended
}

struct Walk<'a> {
    bytes: &'a mut [u8],
    /// Tables may be shared, so a small buffer can describe a vast tree.
    visits_left: usize,
    /// Where the widths are that must be changed, once every field that shares them has been seen.
    narrowed: Vec<usize>,
    mended: Mended,
}

impl Walk<'_> {
    fn root(&mut self, root: Root) -> Option<()> {
        let table = self.follow(0)?;
        let schema = match root {
            Root::Footer => {
                self.pairs(table, Footer::VT_CUSTOM_METADATA);
                self.child(table, Footer::VT_SCHEMA)?
            }
            Root::Message => {
                self.pairs(table, Message::VT_CUSTOM_METADATA);
                let kind = *self.bytes.get(self.slot(table, Message::VT_HEADER_TYPE)?)?;
                self.child(table, Message::VT_HEADER).filter(|_| kind == MessageHeader::Schema.0)?
            }
        };
        self.pairs(schema, Schema::VT_CUSTOM_METADATA);
        self.fields(schema, Schema::VT_FIELDS, None, 0)
    }

    /// Visits the fields of the schema, or those within `column`.
    fn fields(&mut self, parent: usize, slot: u16, column: Option<usize>, depth: usize) -> Option<()> {
        let vector = self.child(parent, slot).filter(|_| depth <= MAX_NESTING)?;
        for index in 0..self.word(vector)? as usize {
            self.visits_left = self.visits_left.checked_sub(1)?;
            let (field, column) = (self.follow(vector + 4 + 4 * index)?, column.unwrap_or(index));
            if self.pairs(field, Field::VT_CUSTOM_METADATA) == Some(true) {
                self.mended.refused.push((column, OPAQUE_EXTENSION));
            }
            if let Some(at) = self.integer_width(field).filter(|&at| self.word(at) == Some(128)) {
                self.narrowed.push(at);
                self.mended.refused.push((column, WIDE_INTEGERS));
            }
            self.fields(field, Field::VT_CHILDREN, Some(column), depth + 1);
        }
        Some(())
    }

    /// Where the width of `field` is, if it holds integers.
    fn integer_width(&self, field: usize) -> Option<usize> {
        let kind = *self.bytes.get(self.slot(field, Field::VT_TYPE_TYPE)?)?;
        self.slot(self.child(field, Field::VT_TYPE_).filter(|_| kind == Type::Int.0)?, Int::VT_BITWIDTH)
    }

    /// Closes up a vector of pairs over those that are not text. Says whether an extension's parameters were one.
    fn pairs(&mut self, parent: usize, slot: u16) -> Option<bool> {
        let vector = self.child(parent, slot)?;
        let (len, mut kept, mut is_opaque) = (self.word(vector)? as usize, Vec::new(), false);
        for index in 0..len {
            self.visits_left = self.visits_left.checked_sub(1)?;
            let pair = self.follow(vector + 4 + 4 * index)?;
            let (key, value) = (self.string(pair, KeyValue::VT_KEY), self.string(pair, KeyValue::VT_VALUE));
            match str::from_utf8(key).and(str::from_utf8(value)) {
                Ok(_) => kept.push(pair),
                Err(_) => is_opaque |= key == EXTENSION_TYPE_METADATA_KEY.as_bytes(),
            }
        }
        if kept.len() < len {
            self.mended.is_changed = true;
            self.bytes[vector..][..4].copy_from_slice(&(kept.len() as u32).to_le_bytes());
            for (at, pair) in (vector + 4..).step_by(4).zip(kept) {
                self.bytes[at..][..4].copy_from_slice(&((pair - at) as u32).to_le_bytes());
            }
        }
        Some(is_opaque)
    }

    fn word(&self, at: usize) -> Option<u32> {
        self.bytes.get(at..)?.first_chunk().copied().map(u32::from_le_bytes)
    }

    /// Where the offset at `at` points.
    fn follow(&self, at: usize) -> Option<usize> {
        Some(at + self.word(at)? as usize)
    }

    /// Where a field of a table is, by the table's list of slots.
    fn slot(&self, table: usize, slot: u16) -> Option<usize> {
        let slots = table.checked_add_signed(-(self.word(table)? as i32 as isize))?;
        let entry = |at: u16| {
            self.bytes.get(slots + usize::from(at)..)?.first_chunk().copied().map(u16::from_le_bytes)
        };
        let len = entry(0)?;
        entry(slot).filter(|&offset| slot < len && offset > 0).map(|offset| table + usize::from(offset))
    }

    fn child(&self, table: usize, slot: u16) -> Option<usize> {
        self.follow(self.slot(table, slot)?)
    }

    /// Empty if there is none.
    fn string(&self, table: usize, slot: u16) -> &[u8] {
        let bytes = |at: usize| self.bytes.get(at + 4..)?.get(..self.word(at)? as usize);
        self.child(table, slot).and_then(bytes).unwrap_or_default()
    }
}
