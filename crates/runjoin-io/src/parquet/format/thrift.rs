//! Thrift's compact protocol, in which page headers, page indexes and the footer are written.

use super::{read_varint, write_varint};

/// The type codes of fields and list items.
pub mod code {
    pub const TRUE: u8 = 1;
    pub const FALSE: u8 = 2;
    pub const BYTE: u8 = 3;
    pub const I16: u8 = 4;
    pub const I32: u8 = 5;
    pub const I64: u8 = 6;
    pub const DOUBLE: u8 = 7;
    pub const BINARY: u8 = 8;
    pub const LIST: u8 = 9;
    pub const SET: u8 = 10;
    pub const STRUCT: u8 = 12;
}

/// Deeper than any structure of the format.
const MAX_DEPTH: usize = 16;

/// Reads values from the front of its bytes. Every method gives `None` if they are cut short or malformed.
pub struct ThriftReader<'a>(pub &'a [u8]);

impl<'a> ThriftReader<'a> {
    /// Reads a struct. `field` is given each field's id and type code, and must read or skip its value.
    pub fn fields(&mut self, mut field: impl FnMut(&mut Self, i16, u8) -> Option<()>) -> Option<()> {
        let mut id = 0i16;
        loop {
            let head = self.byte()?;
            id = match head >> 4 {
                _ if head == 0 => return Some(()),
                0 => self.integer()?,
                step => id.checked_add(step.into())?,
            };
            field(self, id, head & 0xf)?;
        }
    }

    /// Reads a list, each of whose items `item` reads.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.list_head()?.0).map(|_| item(self)).collect()
    }

    /// Reads the length of a list and the type code of its items.
    pub fn list_head(&mut self) -> Option<(u64, u8)> {
        let head = self.byte()?;
        let len = if head >> 4 == 0xf { read_varint(&mut self.0)? } else { (head >> 4).into() };
        Some((len, head & 0xf))
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    /// Reads an integer of any width, which must fit a `T`.
    pub fn integer<T: TryFrom<i64>>(&mut self) -> Option<T> {
        let zigzag = read_varint(&mut self.0)?;
        T::try_from((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)).ok()
    }

    pub fn binary(&mut self) -> Option<&'a [u8]> {
        let len = usize::try_from(read_varint(&mut self.0)?).ok()?;
        self.0.split_off(..len)
    }

    /// Passes over the value of a field whose type is `code`.
    pub fn skip(&mut self, code: u8) -> Option<()> {
        self.skip_within(code, MAX_DEPTH)
    }

    fn skip_within(&mut self, code: u8, depth: usize) -> Option<()> {
        let depth = depth.checked_sub(1)?;
        match code {
            code::TRUE | code::FALSE => Some(()),
            code::BYTE => self.byte().map(drop),
            code::I16 | code::I32 | code::I64 => self.integer::<i64>().map(drop),
            code::DOUBLE => self.0.split_off(..8).map(drop),
            code::BINARY => self.binary().map(drop),
            code::LIST | code::SET => {
                let (len, item) = self.list_head()?;
                // In a list, unlike in a struct, a boolean takes a byte.
                (0..len).try_for_each(|_| self.skip_within(item.max(code::BYTE), depth))
            }
            code::STRUCT => self.fields(|reader, _, code| reader.skip_within(code, depth)),
            _ => None,
        }
    }
}

/// Writes the fields of one struct. Ids must ascend, by at most 15 at a time.
pub struct Fields<'a> {
    out: &'a mut Vec<u8>,
    id: u8,
}

/// Writes a struct whose fields `fill` gives.
pub fn write_struct(out: &mut Vec<u8>, fill: impl FnOnce(&mut Fields)) {
    fill(&mut Fields::after(0, out));
    out.push(0);
}

pub fn write_integer(value: i64, out: &mut Vec<u8>) {
    write_varint(((value << 1) ^ (value >> 63)) as u64, out);
}

pub fn write_binary(value: &[u8], out: &mut Vec<u8>) {
    write_varint(value.len() as u64, out);
    out.extend_from_slice(value);
}

pub fn write_list_head(code: u8, len: usize, out: &mut Vec<u8>) {
    out.push((len.min(15) as u8) << 4 | code);
    if len >= 15 {
        write_varint(len as u64, out);
    }
}

impl<'a> Fields<'a> {
    /// Continues a struct whose fields up to `id` are already written.
    pub fn after(id: u8, out: &'a mut Vec<u8>) -> Self {
        Self { out, id }
    }

    /// Begins a field, whose value the caller appends to the buffer returned.
    pub fn begin(&mut self, id: u8, code: u8) -> &mut Vec<u8> {
        debug_assert!((1..=15).contains(&(id - self.id)));
        self.out.push((id - std::mem::replace(&mut self.id, id)) << 4 | code);
        self.out
    }

    /// Begins a list of `len` items of type `code`, which the caller appends to the buffer returned.
    pub fn begin_list(&mut self, id: u8, code: u8, len: usize) -> &mut Vec<u8> {
        write_list_head(code, len, self.begin(id, code::LIST));
        self.out
    }

    pub fn boolean(&mut self, id: u8, value: bool) {
        self.begin(id, if value { code::TRUE } else { code::FALSE });
    }

    pub fn i32(&mut self, id: u8, value: impl Into<i64>) {
        write_integer(value.into(), self.begin(id, code::I32));
    }

    pub fn i64(&mut self, id: u8, value: u64) {
        write_integer(value as i64, self.begin(id, code::I64));
    }

    pub fn binary(&mut self, id: u8, value: &[u8]) {
        write_binary(value, self.begin(id, code::BINARY));
    }

    pub fn nested(&mut self, id: u8, fill: impl FnOnce(&mut Fields)) {
        write_struct(self.begin(id, code::STRUCT), fill);
    }

    pub fn list<T>(&mut self, id: u8, code: u8, items: &[T], mut write: impl FnMut(&T, &mut Vec<u8>)) {
        let out = self.begin_list(id, code, items.len());
        items.iter().for_each(|item| write(item, out));
    }

    pub fn structs<T>(&mut self, id: u8, items: &[T], mut fill: impl FnMut(&T, &mut Fields)) {
        self.list(id, code::STRUCT, items, |item, out| write_struct(out, |fields| fill(item, fields)));
    }
}
