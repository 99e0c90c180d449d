//! Where each value of a decompressed page is, found without reading more than its length.

use std::ops::Range;

use parquet::basic::Type as Physical;
use parquet::schema::types::ColumnDescriptor;
use runjoin_runtime::limits::RowLimit;

use super::plain;
use crate::parquet::format::FormatResult;
use crate::parquet::format::hybrid::Decoder;
use crate::parquet::format::page::{PageInfo, encoding};
use crate::parquet::format::scratch::Scratch;
use crate::parquet::format::sequential::Sequential;

/// What comes before the bytes of a plain byte array.
pub const LENGTH_BYTES: u32 = 4;

/// A value that is not null.
#[derive(Clone, Copy)]
pub struct Value {
    /// In [`ValueForm::Plain`] where its bytes are, and otherwise its code.
    pub at: u64,
    /// The size of its plain form.
    pub len: u32,
}

/// How the values of a piece are given to the reader.
#[derive(Clone, Copy, PartialEq)]
pub enum ValueForm {
    Plain,
    /// Positions in a dictionary that is kept, of this many bits.
    Codes(u8),
    Booleans,
}

/// The size of each plain value, or `None` for byte arrays.
pub fn fixed_width(column: &ColumnDescriptor) -> Option<u32> {
    match column.physical_type() {
        Physical::BYTE_ARRAY => None,
        Physical::BOOLEAN => Some(0),
        Physical::INT32 | Physical::FLOAT => Some(4),
        Physical::INT64 | Physical::DOUBLE => Some(8),
        Physical::INT96 => Some(12),
        Physical::FIXED_LEN_BYTE_ARRAY => Some(column.type_length().max(0) as u32),
    }
}

#[inline]
fn next_plain(input: &mut Sequential, width: Option<u32>) -> FormatResult<Value> {
    let len = match width {
        Some(width) => width,
        None => u32::from_le_bytes(input.peek()?).saturating_add(LENGTH_BYTES),
    };
    let at = input.rest().start;
    input.skip(len.into()).map(|()| Value { at, len })
}

/// A dictionary page that has been decompressed.
pub struct PageDictionary {
    place: Range<u64>,
    count: u32,
    width: Option<u32>,
    /// Where each byte array starts within `place`, and where the last one ends.
    offsets: Vec<u32>,
    is_kept: bool,
}

impl PageDictionary {
    pub fn new(
        mut page: Sequential,
        count: u32,
        column: &ColumnDescriptor,
        is_kept: bool,
    ) -> FormatResult<Self> {
        let (place, width, mut offsets) = (page.rest(), fixed_width(column), Vec::new());
        match width {
            Some(0) if column.physical_type() == Physical::BOOLEAN => {
                return Err("booleans have a dictionary".into());
            }
            Some(width) => page.skip(u64::from(count) * u64::from(width))?,
            None => {
                offsets.reserve_exact(1 + (count as usize).min((place.end - place.start) as usize / 4));
                offsets.push(0);
                for _ in 0..count {
                    next_plain(&mut page, None)?;
                    offsets.push((page.rest().start - place.start) as u32);
                }
            }
        }
        Ok(Self { place, count, width, offsets, is_kept })
    }

    /// Its place and number of entries, if the reader is to be given it.
    pub fn into_kept(self) -> Option<(Range<u64>, u32)> {
        self.is_kept.then_some((self.place, self.count))
    }

    #[inline]
    fn entry(&self, code: u32) -> Value {
        let (start, len) = match self.width {
            Some(width) => (code * width, width),
            None => {
                (self.offsets[code as usize], self.offsets[code as usize + 1] - self.offsets[code as usize])
            }
        };
        Value { at: if self.is_kept { code.into() } else { self.place.start + u64::from(start) }, len }
    }
}

/// The values of one page, in order.
pub struct PageValues<'a> {
    pub form: ValueForm,
    source: ValueOrigin<'a>,
    codes: Vec<u32>,
}

enum ValueOrigin<'a> {
    Plain(Sequential, Option<u32>),
    Coded(Decoder, &'a PageDictionary),
    Booleans(Decoder),
}

impl<'a> PageValues<'a> {
    /// The values of `page`, which are at `place` in `file`. Those of a rarer encoding are added to it in plain form.
    pub fn new(
        place: Range<u64>,
        page: &PageInfo,
        column: &ColumnDescriptor,
        dictionary: Option<&'a PageDictionary>,
        limit: RowLimit,
        file: &mut Scratch,
    ) -> FormatResult<Self> {
        let (contents, width) = (file.contents(), fixed_width(column));
        // A page of nulls may lack even what comes before its values.
        let after = |len: u64| place.end.min(place.start + len)..place.end;
        let (form, source) = match (page.encoding, dictionary.filter(|_| page.is_coded())) {
            (_, Some(dictionary)) => {
                let [bits] = Sequential::new(&contents, place.start..after(1).start).peek()?;
                let form = if dictionary.is_kept { ValueForm::Codes(bits) } else { ValueForm::Plain };
                (form, ValueOrigin::Coded(Decoder::stored(&contents, after(1), bits)?, dictionary))
            }
            (encoding::PLAIN, _) if column.physical_type() == Physical::BOOLEAN => {
                (ValueForm::Booleans, ValueOrigin::Booleans(Decoder::of_stored_bits(&contents, place)?))
            }
            (encoding::RLE, _) if column.physical_type() == Physical::BOOLEAN => {
                (ValueForm::Booleans, ValueOrigin::Booleans(Decoder::stored(&contents, after(4), 1)?))
            }
            _ if column.physical_type() == Physical::BOOLEAN => return Err(plain::UNSUITED.into()),
            _ => {
                let place = plain::convert(place, page, width, limit, file)?;
                (ValueForm::Plain, ValueOrigin::Plain(Sequential::new(&file.contents(), place), width))
            }
        };
        Ok(Self { form, source, codes: Vec::new() })
    }

    /// Appends the next `count` to `out`.
    pub fn read(&mut self, count: usize, out: &mut Vec<Value>) -> FormatResult<()> {
        self.codes.clear();
        match &mut self.source {
            ValueOrigin::Plain(input, width) => {
                for _ in 0..count {
                    out.push(next_plain(input, *width)?);
                }
            }
            ValueOrigin::Coded(codes, dictionary) => {
                codes.read_into(count, &mut self.codes)?;
                if self.codes.iter().max().is_some_and(|&code| code >= dictionary.count) {
                    return Err("a page refers to an entry that its dictionary lacks".into());
                }
                out.extend(self.codes.iter().map(|&code| dictionary.entry(code)));
            }
            ValueOrigin::Booleans(bits) => {
                bits.read_into(count, &mut self.codes)?;
                out.extend(self.codes.iter().map(|&bit| Value { at: bit.into(), len: 0 }));
            }
        }
        Ok(())
    }
}
