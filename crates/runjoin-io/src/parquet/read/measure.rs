//! The exact decoded size of each row of a primitive column, found without building its values.

use std::ops::Range;

use bytes::{Buf, Bytes};
use parquet::basic::Encoding;
use parquet::file::metadata::ColumnChunkMetaData;

use super::file::Width;
use super::levels::OpenPage;
use super::pages::ChunkPages;
use crate::parquet::format::hybrid::Decoder;
use crate::parquet::format::page::PageInfo;
use crate::parquet::format::{FormatResult, delta};

/// The values measured at a time.
const STEP: usize = 2048;

/// One chunk, about to be measured.
pub struct Ruler<'a> {
    chunk: &'a ColumnChunkMetaData,
    pages: &'a ChunkPages,
    width: Width,
    /// The length of each entry of the dictionary, if it holds byte arrays.
    pub entries: Vec<u32>,
}

impl<'a> Ruler<'a> {
    pub fn new(chunk: &'a ColumnChunkMetaData, pages: &'a ChunkPages, width: Width) -> FormatResult<Self> {
        let mut entries = Vec::new();
        if let Some(info) = pages.dictionary.filter(|_| width.is_text) {
            Lengths::Plain(pages.page(chunk, &info)?.buffer().clone()).read(
                info.values as usize,
                &[],
                &mut entries,
            )?;
        }
        Ok(Self { chunk, pages, width, entries })
    }

    /// Gives `each` every one of `rows` in turn, with the bytes that it takes beyond [`Width::row`].
    pub fn rows(&self, rows: Range<usize>, mut each: impl FnMut(usize, usize)) -> FormatResult<()> {
        let pages = if self.pages.has_rows { self.pages.holding(&rows) } else { 0..self.pages.data.len() };
        let (mut next_row, mut bytes) = (self.pages.data[pages.start].first_row, 0);
        let mut end_row = |next_row: usize, bytes: usize| {
            if next_row > rows.start && next_row <= rows.end {
                each(next_row - 1, bytes);
            }
        };
        let first_row = next_row;
        for page in &self.pages.data[pages] {
            if next_row > rows.end {
                break;
            }
            self.values(page, |starts_row, value_bytes| {
                if starts_row {
                    if next_row > first_row {
                        end_row(next_row, bytes);
                    }
                    (next_row, bytes) = (next_row + 1, 0);
                }
                bytes += value_bytes;
            })?;
        }
        end_row(next_row, bytes);
        Ok(())
    }

    /// Gives `each`, for every value of a page, whether it starts a row and the bytes that it takes.
    pub fn values(&self, page: &PageInfo, mut each: impl FnMut(bool, usize)) -> FormatResult<()> {
        let column = self.chunk.column_descr();
        let mut page = OpenPage::new(self.pages.page(self.chunk, page)?, column)?;
        let mut source = if self.width.is_text { Lengths::of(&page)? } else { Lengths::Fixed };
        let is_present = |level: u32| level == column.max_def_level() as u32;
        let (mut repetitions, mut definitions, mut lengths) = (Vec::new(), Vec::new(), Vec::new());
        for start in (0..page.count).step_by(STEP) {
            let count = STEP.min(page.count - start);
            [&mut repetitions, &mut definitions, &mut lengths].into_iter().for_each(Vec::clear);
            page.repetitions.read_into(count, &mut repetitions)?;
            page.definitions.read_into(count, &mut definitions)?;
            source.read(
                definitions.iter().filter(|&&level| is_present(level)).count(),
                &self.entries,
                &mut lengths,
            )?;
            let mut lengths = lengths.iter();
            for (&repetition, &definition) in repetitions.iter().zip(&definitions) {
                let length = if is_present(definition) { lengths.next().copied().unwrap_or(0) } else { 0 };
                each(repetition == 0, self.width.item + length as usize);
            }
        }
        Ok(())
    }
}

/// The lengths of a page's byte arrays.
pub enum Lengths {
    Fixed,
    Plain(Bytes),
    Coded(Decoder),
    Known(std::vec::IntoIter<u32>),
}

impl Lengths {
    pub fn of(page: &OpenPage) -> FormatResult<Self> {
        let mut rest = &page.values[..];
        let mut deltas = || delta::read_lengths(&mut rest, page.count).ok_or("a page has invalid lengths");
        Ok(match page.encoding {
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => Self::Coded(page.codes()?),
            _ if page.values.is_empty() => Self::Plain(Bytes::new()),
            Encoding::DELTA_LENGTH_BYTE_ARRAY => Self::Known(deltas()?.into_iter()),
            Encoding::DELTA_BYTE_ARRAY => {
                let (mut lengths, suffixes) = (deltas()?, deltas()?);
                lengths
                    .iter_mut()
                    .zip(suffixes)
                    .for_each(|(prefix, suffix)| *prefix = prefix.saturating_add(suffix));
                Self::Known(lengths.into_iter())
            }
            _ => Self::Plain(page.values.clone()),
        })
    }

    /// Fills the empty `out` with the next `count` lengths.
    fn read(&mut self, count: usize, entries: &[u32], out: &mut Vec<u32>) -> FormatResult<()> {
        match self {
            Self::Fixed => {}
            Self::Plain(bytes) => {
                let mut rest = &bytes[..];
                for _ in 0..count {
                    let len =
                        rest.try_get_u32_le().ok().filter(|&len| rest.split_off(..len as usize).is_some());
                    out.push(len.ok_or("a page ends before its values do")?);
                }
                bytes.advance(bytes.len() - rest.len());
            }
            Self::Coded(codes) => {
                codes.read_into(count, out)?;
                for code in out {
                    *code = *entries
                        .get(*code as usize)
                        .ok_or("a page refers to an entry that its dictionary lacks")?;
                }
            }
            Self::Known(lengths) => out.extend(lengths.take(count)),
        }
        Ok(())
    }
}
