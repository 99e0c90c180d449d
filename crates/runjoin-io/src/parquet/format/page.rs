//! Page headers, and the list of a column chunk's pages that they make up.
//!
//! They tell how large a page is before it is allocated, and where its rows are without decompressing it.

use std::ops::Range;

use parquet::file::metadata::ColumnChunkMetaData;

use super::sequential::Sequential;
use super::thrift::{ThriftReader, code, write_struct};
use super::{FormatResult, page_index};
use crate::ranged::Contents;

/// The format's numbers for encodings.
pub mod encoding {
    pub const PLAIN: u8 = 0;
    pub const PLAIN_DICTIONARY: u8 = 2;
    pub const RLE: u8 = 3;
    pub const DELTA_BINARY_PACKED: u8 = 5;
    pub const DELTA_LENGTH_BYTE_ARRAY: u8 = 6;
    pub const DELTA_BYTE_ARRAY: u8 = 7;
    pub const RLE_DICTIONARY: u8 = 8;
    pub const BYTE_STREAM_SPLIT: u8 = 9;
}

/// The format's numbers for kinds of page.
pub mod kind {
    pub const DATA: u8 = 0;
    pub const DICTIONARY: u8 = 2;
    pub const DATA_V2: u8 = 3;
}

/// Some writers understate a chunk's size, so a page up to this size is accepted whatever the footer says.
const UNSUSPICIOUS_BYTES: usize = 256 << 10;
/// Headers are a few dozen bytes, unless they hold statistics of long values.
const HEADER_BYTES: Range<u64> = 256..16 << 20;

/// What a page's header says of it.
#[derive(Clone, Copy, Debug, Default)]
pub struct PageInfo {
    pub kind: u8,
    pub encoding: u8,
    /// Where its header starts.
    pub offset: u64,
    pub header_bytes: u32,
    pub compressed_bytes: u32,
    pub uncompressed_bytes: u32,
    /// Its values, nulls included.
    pub values: u32,
    pub checksum: Option<i32>,
    /// Its first row in the row group, if [`Pages::has_rows`].
    pub first_row: usize,
    /// The total length of its byte arrays, where that is recorded.
    pub text_bytes: Option<u64>,
}

impl PageInfo {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let (mut page, mut reader) = (Self::default(), ThriftReader(bytes));
        reader.fields(|reader, id, code| {
            match id {
                1 => page.kind = reader.integer()?,
                2 => page.uncompressed_bytes = reader.integer()?,
                3 => page.compressed_bytes = reader.integer()?,
                4 => page.checksum = Some(reader.integer()?),
                5 | 7 | 8 => reader.fields(|reader, inner, code| {
                    match (id, inner) {
                        (_, 1) => page.values = reader.integer()?,
                        (5 | 7, 2) | (8, 4) => page.encoding = reader.integer()?,
                        _ => reader.skip(code)?,
                    }
                    Some(())
                })?,
                _ => reader.skip(code)?,
            }
            Some(())
        })?;
        Some(Self { header_bytes: (bytes.len() - reader.0.len()) as u32, ..page })
    }

    fn read(contents: &Contents, within: Range<u64>) -> FormatResult<Self> {
        let mut len = HEADER_BYTES.start;
        loop {
            let end = within.end.min(within.start + len);
            match Self::parse(&contents.read(within.start..end)?) {
                Some(page) => return Ok(Self { offset: within.start, ..page }),
                None if end == within.end || len >= HEADER_BYTES.end => {
                    return Err("a page header is corrupt".into());
                }
                None => len *= 16,
            }
        }
    }

    /// The page with which the `rest` of `chunk` starts, which then starts after it.
    fn take_from(
        contents: &Contents,
        rest: &mut Range<u64>,
        chunk: &ColumnChunkMetaData,
    ) -> FormatResult<Self> {
        let page = Self::read(contents, rest.clone())?;
        rest.start += page.stored_bytes();
        let largest = chunk.uncompressed_size().max(UNSUSPICIOUS_BYTES as i64);
        if rest.start > rest.end || i64::from(page.uncompressed_bytes) > largest {
            return Err("a page is larger than its column chunk".into());
        }
        Ok(page)
    }

    /// Appends the header of a dictionary page, or of a version 1 data page with RLE levels.
    pub fn write_header(&self, out: &mut Vec<u8>) {
        write_struct(out, |header| {
            header.i32(1, self.kind);
            header.i32(2, self.uncompressed_bytes);
            header.i32(3, self.compressed_bytes);
            header.nested(if self.kind == kind::DICTIONARY { 7 } else { 5 }, |page| {
                page.i32(1, self.values);
                page.i32(2, self.encoding);
                if self.kind != kind::DICTIONARY {
                    page.i32(3, encoding::RLE);
                    page.i32(4, encoding::RLE);
                }
            });
        });
    }

    /// Its size in the file, header included.
    pub fn stored_bytes(&self) -> u64 {
        u64::from(self.header_bytes) + u64::from(self.compressed_bytes)
    }

    /// Where it is in the file, header included.
    pub fn range(&self) -> Range<u64> {
        self.offset..self.offset + self.stored_bytes()
    }

    /// Where it is in the file, without its header.
    pub fn body(&self) -> Range<u64> {
        self.offset + u64::from(self.header_bytes)..self.range().end
    }

    /// Compares its bytes with its checksum, if it has one.
    pub fn verify_checksum(&self, contents: &Contents) -> FormatResult<()> {
        let Some(expected) = self.checksum else { return Ok(()) };
        let mut hasher = crc32fast::Hasher::new();
        Sequential::new(contents, self.body()).take(self.compressed_bytes.into(), |bytes| {
            hasher.update(bytes);
            Ok(())
        })?;
        if hasher.finalize() == expected as u32 { Ok(()) } else { Err("a page fails its checksum".into()) }
    }

    /// Reads its header again, for what only a decoder needs.
    pub fn layout(&self, contents: &Contents) -> FormatResult<PageLayout> {
        let mut layout =
            PageLayout { level_encodings: [encoding::RLE; 2], level_bytes: [0; 2], is_compressed: true };
        let parsed = ThriftReader(&contents.read(self.offset..self.body().start)?).fields(
            |reader, id, code| match id {
                5 | 8 => reader.fields(|reader, inner, code| {
                    match (id, inner) {
                        (5, 3 | 4) => layout.level_encodings[usize::from(inner == 3)] = reader.integer()?,
                        (8, 5 | 6) => layout.level_bytes[usize::from(inner == 5)] = reader.integer()?,
                        (8, 7) => layout.is_compressed = code == code::TRUE,
                        _ => reader.skip(code)?,
                    }
                    Some(())
                }),
                _ => reader.skip(code),
            },
        );
        let fits = layout.uncompressed_prefix() <= self.compressed_bytes.min(self.uncompressed_bytes).into();
        parsed.filter(|()| fits).map(|()| layout).ok_or("a page header is corrupt".into())
    }

    /// Whether its values are positions in the chunk's dictionary.
    pub fn is_coded(&self) -> bool {
        matches!(self.encoding, encoding::PLAIN_DICTIONARY | encoding::RLE_DICTIONARY)
    }
}

/// How a page's body is laid out. Repetition levels come before definition levels.
#[derive(Clone, Copy, Debug)]
pub struct PageLayout {
    pub level_encodings: [u8; 2],
    /// Known beforehand only in a version 2 page, which does not compress them.
    pub level_bytes: [u32; 2],
    pub is_compressed: bool,
}

impl PageLayout {
    pub fn uncompressed_prefix(&self) -> u64 {
        self.level_bytes.into_iter().map(u64::from).sum()
    }
}

/// The pages of one column chunk.
#[derive(Clone, Debug, Default)]
pub struct Pages {
    pub dictionary: Option<PageInfo>,
    pub data: Vec<PageInfo>,
    /// Whether each page's rows are known. Within lists, only an offset index tells them.
    pub has_rows: bool,
    /// The rows of the whole chunk.
    pub rows: usize,
}

impl Pages {
    /// Reads and checks the headers of `chunk`, which is in a row group of `rows`.
    pub fn read(contents: &Contents, chunk: &ColumnChunkMetaData, rows: usize) -> FormatResult<Self> {
        let is_flat = chunk.column_descr().max_rep_level() == 0;
        let mut pages = Self { has_rows: is_flat, rows, ..Self::default() };
        let (mut rest, mut values) = (chunk_range(chunk)?, 0);
        while !rest.is_empty() {
            let page = PageInfo { first_row: values, ..PageInfo::take_from(contents, &mut rest, chunk)? };
            match page.kind {
                kind::DICTIONARY if pages.all().next().is_some() => {
                    return Err("a dictionary page is not first in its column chunk".into());
                }
                kind::DICTIONARY if page.values / 8 > page.uncompressed_bytes => {
                    return Err("a dictionary page is too short for its entries".into());
                }
                kind::DICTIONARY => pages.dictionary = Some(page),
                kind::DATA | kind::DATA_V2 if page.is_coded() && pages.dictionary.is_none() => {
                    return Err("a dictionary page is missing".into());
                }
                kind::DATA | kind::DATA_V2 => {
                    values += page.values as usize;
                    pages.data.push(page);
                }
                _ => return Err("a page is of an unknown kind".into()),
            }
        }
        if values < rows || (is_flat && values > rows) {
            return Err("a column chunk does not have the rows of its row group".into());
        }
        if !is_flat || chunk.unencoded_byte_array_data_bytes().is_some() {
            page_index::apply_offset_index(contents, chunk, &mut pages)?;
        }
        Ok(pages)
    }

    /// The dictionary page, if there is one, and then the data pages.
    pub fn all(&self) -> impl Iterator<Item = &PageInfo> {
        self.dictionary.iter().chain(&self.data)
    }

    /// The rows of data page `page`. Needs [`Self::has_rows`].
    pub fn rows_of(&self, page: usize) -> Range<usize> {
        self.data[page].first_row..self.data.get(page + 1).map_or(self.rows, |next| next.first_row)
    }

    /// The data pages that hold any of `rows`. Needs [`Self::has_rows`].
    pub fn holding(&self, rows: &Range<usize>) -> Range<usize> {
        let first = self.data.partition_point(|page| page.first_row <= rows.start).saturating_sub(1);
        first..self.data.partition_point(|page| page.first_row < rows.end)
    }
}

/// The headers of a chunk's dictionary page, if it has one, and of its first data page.
pub fn first_pages(contents: &Contents, chunk: &ColumnChunkMetaData) -> FormatResult<Vec<PageInfo>> {
    let (mut rest, mut pages) = (chunk_range(chunk)?, Vec::<PageInfo>::new());
    while !rest.is_empty() && pages.len() < 2 && pages.iter().all(|page| page.kind == kind::DICTIONARY) {
        pages.push(PageInfo::take_from(contents, &mut rest, chunk)?);
    }
    Ok(pages)
}

/// Where a chunk's pages are. Some writers give 0 as the place of a dictionary that does not exist.
pub fn chunk_range(chunk: &ColumnChunkMetaData) -> FormatResult<Range<u64>> {
    let start =
        chunk.dictionary_page_offset().filter(|&offset| offset > 0).unwrap_or(chunk.data_page_offset());
    byte_range(Some(start), Some(chunk.compressed_size())).ok_or("a column chunk has no valid place".into())
}

/// The bytes that an offset and a length in the footer refer to.
pub fn byte_range(offset: Option<i64>, len: Option<impl Into<i64>>) -> Option<Range<u64>> {
    let start = u64::try_from(offset?).ok()?;
    Some(start..start + u64::try_from(len?.into()).ok()?)
}
