//! A decompressed data page, split into its levels and its values.

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::Page;
use parquet::schema::types::ColumnDescriptor;

use crate::parquet::format::FormatResult;
use crate::parquet::format::hybrid::{self, Decoder, width_of};

pub const CUT_SHORT: &str = "a page ends within its levels";

/// A data page of either version.
pub struct OpenPage {
    /// Zero at the first value of each row.
    pub repetitions: Decoder,
    /// At the column's maximum for each value that is not null.
    pub definitions: Decoder,
    /// The values that are not null, still encoded.
    pub values: Bytes,
    pub encoding: Encoding,
    /// The number of values, nulls included.
    pub count: usize,
}

impl OpenPage {
    pub fn new(page: Page, column: &ColumnDescriptor) -> FormatResult<Self> {
        let (count, encoding, mut values) =
            (page.num_values() as usize, page.encoding(), page.buffer().clone());
        let layouts = match page {
            Page::DataPage { rep_level_encoding, def_level_encoding, .. } => {
                [(rep_level_encoding, None), (def_level_encoding, None)]
            }
            Page::DataPageV2 { rep_levels_byte_len, def_levels_byte_len, .. } => {
                [(Encoding::RLE, Some(rep_levels_byte_len)), (Encoding::RLE, Some(def_levels_byte_len))]
            }
            Page::DictionaryPage { .. } => return Err("a dictionary page is out of place".into()),
        };
        let mut levels = |(encoding, len): (Encoding, Option<u32>), largest: i16| {
            let width = width_of(largest as u32);
            let bytes = match len {
                Some(len) => take(&mut values, len as usize)?,
                None if width == 0 => Bytes::new(),
                None if encoding == Encoding::RLE => take_with_length(&mut values)?,
                None => repack(&take(&mut values, (count * usize::from(width)).div_ceil(8))?, count, width),
            };
            if width == 0 { Ok(Decoder::zeros()) } else { Decoder::new(bytes, width) }
        };
        let repetitions = levels(layouts[0], column.max_rep_level())?;
        let definitions = levels(layouts[1], column.max_def_level())?;
        Ok(Self { repetitions, definitions, values, encoding, count })
    }

    /// The values of a dictionary-encoded page. A page of nulls may have none, not even their width.
    pub fn codes(&self) -> FormatResult<Decoder> {
        Decoder::new(self.values.slice(self.values.len().min(1)..), self.values.first().copied().unwrap_or(0))
    }

    /// The values of a page of booleans, as 0 and 1.
    pub fn booleans(&self) -> FormatResult<Decoder> {
        match self.encoding {
            Encoding::RLE if !self.values.is_empty() => {
                Decoder::new(take_with_length(&mut self.values.clone())?, 1)
            }
            _ => Ok(Decoder::of_bits(self.values.clone())),
        }
    }
}

fn take_with_length(bytes: &mut Bytes) -> FormatResult<Bytes> {
    let len = u32::from_le_bytes(*take(bytes, 4)?.first_chunk().ok_or(CUT_SHORT)?);
    take(bytes, len as usize)
}

fn take(bytes: &mut Bytes, len: usize) -> FormatResult<Bytes> {
    if len <= bytes.len() { Ok(bytes.split_to(len)) } else { Err(CUT_SHORT.into()) }
}

/// Converts levels from the deprecated BIT_PACKED encoding, which starts at the most significant bit.
pub fn repack(bytes: &[u8], count: usize, width: u8) -> Bytes {
    let bit = |position: usize| u32::from(bytes[position / 8] >> (7 - position % 8) & 1);
    let level = |index: usize| {
        (0..usize::from(width)).fold(0, |level, at| level << 1 | bit(index * usize::from(width) + at))
    };
    let mut out = Vec::new();
    hybrid::encode(&(0..count).map(level).collect::<Vec<_>>(), width, &mut out);
    out.into()
}
