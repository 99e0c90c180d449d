//! The pages of a column chunk, read and decompressed.

use std::io::BufReader;
use std::ops::{Deref, Range};
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{CompressionCodec, Encoding};
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::offset_index::PageLocation;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use super::checked::{CheckedPages, Handover};
use crate::decompress::{Compressed, unreadable};
use crate::parquet::format::FormatResult;
use crate::parquet::format::fragments::Inflow;
use crate::parquet::format::page::{PageInfo, Pages, encoding, kind};
use crate::ranged::{Contents, ContentsReader};

/// A chunk's page headers, and where to read the pages.
pub struct ChunkPages {
    headers: Pages,
    /// The whole file, of which this chunk may be in memory.
    pub contents: Contents,
}

impl Deref for ChunkPages {
    type Target = Pages;

    fn deref(&self) -> &Pages {
        &self.headers
    }
}

impl ChunkPages {
    /// The pages of `chunk`, which is in a row group of `rows`.
    pub fn read(contents: Contents, chunk: &ColumnChunkMetaData, rows: usize) -> FormatResult<Self> {
        Ok(Self { headers: Pages::read(&contents, chunk, rows)?, contents })
    }

    /// A reader of the pages, which passes over those it can without touching them.
    pub fn reader(
        &self,
        chunk: &ColumnChunkMetaData,
        handover: &Handover,
    ) -> FormatResult<impl PageReader + use<>> {
        let locations = self.data.iter().filter(|page| page.values > 0).map(|page| PageLocation {
            offset: page.offset as i64,
            compressed_page_size: page.stored_bytes() as i32,
            first_row_index: page.first_row as i64,
        });
        let start = self.all().next().map_or(0, |page| page.offset);
        let range = start..self.data.last().map_or(start, |page| page.range().end);
        let is_indexed = self.has_rows && self.data.first().is_some_and(|page| page.values > 0);
        let pages = reader_of(
            self.contents.clone(),
            chunk,
            range,
            self.rows,
            is_indexed.then(|| locations.collect()),
        )?;
        Ok(CheckedPages { pages, column: chunk.column_descr_ptr(), handover: handover.clone() })
    }

    /// A way to decompress `page` in pieces, if it is of the usual kind and large enough to gain.
    pub fn inflow(&self, chunk: &ColumnChunkMetaData, page: &PageInfo) -> FormatResult<Option<Inflow>> {
        const LEAST_BYTES: u32 = 16 << 10;
        let is_usual = chunk.compression_codec() == CompressionCodec::SNAPPY
            && page.uncompressed_bytes >= LEAST_BYTES
            && page.checksum.is_none()
            && page.kind != kind::DATA_V2
            && (page.is_coded() || page.encoding == encoding::PLAIN);
        // Writers give any encoding for levels that a column does not have.
        let levels = [chunk.column_descr().max_rep_level(), chunk.column_descr().max_def_level()];
        let are_hybrid =
            |encodings: [u8; 2]| (0..2).all(|own| levels[own] == 0 || encodings[own] == encoding::RLE);
        if !is_usual || !are_hybrid(page.layout(&self.contents)?.level_encodings) {
            return Ok(None);
        }
        Inflow::new(&self.contents, page.body(), page.uncompressed_bytes as usize).map(Some)
    }

    /// Reads and decompresses one page.
    pub fn page(&self, chunk: &ColumnChunkMetaData, page: &PageInfo) -> FormatResult<Page> {
        if let Some(mut inflow) = self.inflow(chunk, page)? {
            return Ok(page_of(page, inflow.read(&[], usize::MAX, &mut Vec::new())?));
        }
        reader_of(Arc::new(self.contents.read(page.range())?), chunk, 0..page.stored_bytes(), 0, None)?
            .get_next_page()?
            .ok_or("a page is missing".into())
    }
}

/// The page that has a [`ChunkPages::inflow`], with all or the start of its contents.
pub fn page_of(info: &PageInfo, buf: Bytes) -> Page {
    let num_values = info.values;
    if info.kind == kind::DICTIONARY {
        return Page::DictionaryPage { buf, num_values, encoding: Encoding::PLAIN, is_sorted: false };
    }
    Page::DataPage {
        buf,
        num_values,
        encoding: if info.is_coded() { Encoding::RLE_DICTIONARY } else { Encoding::PLAIN },
        def_level_encoding: Encoding::RLE,
        rep_level_encoding: Encoding::RLE,
        statistics: None,
    }
}

fn reader_of(
    contents: Contents,
    chunk: &ColumnChunkMetaData,
    range: Range<u64>,
    rows: usize,
    locations: Option<Vec<PageLocation>>,
) -> FormatResult<SerializedPageReader<ForCrate>> {
    let place = ColumnChunkMetaData::builder(chunk.column_descr_ptr())
        .set_compression_codec(chunk.compression_codec())
        .set_data_page_offset(range.start as i64)
        .set_total_compressed_size((range.end - range.start) as i64)
        .build()?;
    Ok(SerializedPageReader::new(Arc::new(ForCrate(contents)), &place, rows, locations)?)
}

/// Contents as the crate reads them. It reports its decompressors' errors as I/O errors too, so real ones are marked.
struct ForCrate(Contents);

impl Length for ForCrate {
    fn len(&self) -> u64 {
        self.0.len()
    }
}

impl ChunkReader for ForCrate {
    type T = BufReader<Compressed<ContentsReader>>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(BufReader::with_capacity(512, Compressed(self.0.stream_from(start))))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        Ok(self.0.read(start..start.saturating_add(length as u64)).map_err(unreadable)?)
    }
}
