//! The pages of one primitive column, for a writer that takes rows from them without decoding.

use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::PageReader;
use parquet::file::metadata::ColumnChunkMetaData;

use super::checked::Handover;
use super::cut::CutChunk;
use super::levels::OpenPage;
use super::pages::{ChunkPages, page_of};
use crate::parquet::format::FormatResult;
use crate::parquet::format::fragments::Inflow;
use crate::parquet::format::page::PageInfo;

/// A chunk's data pages from first to last. Their values are plain, dictionary codes or booleans.
pub struct LeafPages {
    pub chunk: ColumnChunkMetaData,
    /// The plain values of its dictionary, and how many they are.
    pub dictionary: Option<(Bytes, usize)>,
    origin: Origin,
}

enum Origin {
    /// With the number of the next page.
    File(Arc<ChunkPages>, usize),
    Cut(Box<dyn PageReader>, Handover),
}

impl LeafPages {
    /// Whether a chunk's pages can be given as they are. Any other must be cut, which makes its values plain.
    pub fn suit(chunk: &ColumnChunkMetaData) -> bool {
        use Encoding::*;
        let is_rare = |own| {
            matches!(
                own,
                DELTA_BINARY_PACKED | DELTA_LENGTH_BYTE_ARRAY | DELTA_BYTE_ARRAY | BYTE_STREAM_SPLIT
            )
        };
        !chunk.encodings().any(is_rare)
    }

    pub(super) fn in_file(chunk: &ColumnChunkMetaData, pages: &Arc<ChunkPages>) -> FormatResult<Self> {
        let page = pages.dictionary.map(|info| pages.page(chunk, &info)).transpose()?;
        let dictionary = page.map(|page| (page.buffer().clone(), page.num_values() as usize));
        Ok(Self { chunk: chunk.clone(), dictionary, origin: Origin::File(pages.clone(), 0) })
    }

    pub(super) fn of_cut(chunk: &ColumnChunkMetaData, cut: &Arc<CutChunk>) -> FormatResult<Self> {
        let handover = Handover::default();
        let mut reader = cut.page_reader(&handover);
        let page = handover.take(|| match reader.peek_next_page()? {
            Some(next) if next.is_dict => Ok(reader.get_next_page()?),
            _ => Ok(None),
        })?;
        let dictionary = page.map(|page| (page.buffer().clone(), page.num_values() as usize));
        Ok(Self { chunk: chunk.clone(), dictionary, origin: Origin::Cut(Box::new(reader), handover) })
    }

    /// How many rows [`Self::skip`] would pass over, if that is known. The next page then begins with a row.
    pub fn rows_ahead(&mut self) -> FormatResult<Option<usize>> {
        Ok(match &mut self.origin {
            Origin::File(pages, next) => {
                (pages.has_rows && *next < pages.data.len()).then(|| pages.rows_of(*next).len())
            }
            Origin::Cut(reader, _) => reader.peek_next_page()?.and_then(|next| next.num_rows),
        })
    }

    pub fn skip(&mut self) -> FormatResult<()> {
        match &mut self.origin {
            Origin::File(_, next) => *next += 1,
            Origin::Cut(reader, _) => reader.skip_next_page()?,
        }
        Ok(())
    }

    /// The next page as it is in the file, unless it has been cut.
    pub fn stored(&self) -> Option<(PageInfo, Arc<ChunkPages>)> {
        let Origin::File(pages, next) = &self.origin else { return None };
        Some((*pages.data.get(*next)?, pages.clone()))
    }

    /// Decompresses the next page. If it comes with an inflow, that has the rest of its plain values.
    pub fn open_next(&mut self) -> FormatResult<Option<(OpenPage, Option<Inflow>)>> {
        if let Some((info, pages)) = self.stored()
            && !info.is_coded()
            && self.chunk.column_type() != Physical::BOOLEAN
            && let Some(mut inflow) = pages.inflow(&self.chunk, &info)?
        {
            self.skip()?;
            let mut front = Bytes::new();
            loop {
                front = inflow.read(&front, front.len().max(1), &mut Vec::new())?;
                // It opens once all its levels have come.
                let page = OpenPage::new(page_of(&info, front.clone()), self.chunk.column_descr());
                if page.is_ok() || inflow.position == inflow.len {
                    return Ok(Some((page?, Some(inflow))));
                }
            }
        }
        let page = match &mut self.origin {
            Origin::File(pages, next) => {
                *next += 1;
                pages.data.get(*next - 1).map(|info| pages.page(&self.chunk, info)).transpose()?
            }
            Origin::Cut(reader, handover) => handover.take(|| Ok(reader.get_next_page()?))?,
        };
        page.map(|page| Ok((OpenPage::new(page, self.chunk.column_descr())?, None))).transpose()
    }
}
