//! Reading the pieces of a chunk that has been cut.

use std::ops::Range;
use std::sync::Arc;

use parquet::basic::Encoding;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::Result;

use super::pieces::{Header, ValueSpan};
use super::{CutChunk, CutRows};
use crate::parquet::format::FormatResult;
use crate::parquet::format::page::encoding;
use crate::parquet::read::checked::Handover;

/// Reading over a gap this small costs less than another read.
const GAP_BYTES: u64 = 2 << 10;
/// The most that is read at once for several places.
const WINDOW_BYTES: u64 = 128 << 10;

impl CutChunk {
    /// Gives `each` every one of `rows` with its size, in several amounts if it is in several pieces.
    pub fn row_sizes(&self, rows: Range<usize>, mut each: impl FnMut(usize, usize)) -> FormatResult<()> {
        let spans = &self.spans[self.spans.partition_point(|span| span.rows.end <= rows.start)..];
        for span in spans.iter().take_while(|span| span.rows.start < rows.end) {
            let (mut at, mut next_row) = (span.place.start, span.rows.start);
            while at < span.place.end {
                let header = self.header(at)?;
                let mut sizes = vec![0u64; header.rows as usize];
                self.pieces.read_into(at + Header::BYTES, bytemuck::cast_slice_mut(&mut sizes))?;
                let first = next_row - usize::from(header.continues_row);
                (at, next_row) = (at + Header::BYTES + header.body_bytes(), first + sizes.len());
                let sizes = (first..).zip(sizes).filter(|(row, _)| rows.contains(row));
                sizes.for_each(|(row, size)| each(row, size as usize));
            }
        }
        Ok(())
    }

    /// A reader of its pieces as pages, which passes over whole spans without touching them.
    pub fn page_reader(self: &Arc<Self>, handover: &Handover) -> impl PageReader + use<> {
        CutPages {
            chunk: self.clone(),
            handover: handover.clone(),
            dictionary: self.dictionary.clone(),
            span: 0,
            position: self.spans.first().map_or(0, |span| span.place.start),
        }
    }

    fn header(&self, at: u64) -> FormatResult<Header> {
        let mut header = bytemuck::Zeroable::zeroed();
        self.pieces.read_into(at, bytemuck::bytes_of_mut(&mut header))?;
        Ok(header)
    }

    /// The piece at `at`, and where it ends.
    fn page(&self, at: u64) -> FormatResult<(Page, u64)> {
        let header = self.header(at)?;
        let end = at + Header::BYTES + header.body_bytes();
        let body = self.pieces.read(at + Header::BYTES + header.row_sizes_bytes()..end)?;
        let (front, places) = body.split_at(header.front_bytes as usize);
        let page = Page::DataPage {
            buf: self.gather(front, &bytemuck::pod_collect_to_vec(places))?.into(),
            num_values: header.values,
            encoding: match header.encoding as u8 {
                encoding::RLE_DICTIONARY => Encoding::RLE_DICTIONARY,
                encoding::RLE => Encoding::RLE,
                _ => Encoding::PLAIN,
            },
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        Ok((page, end))
    }

    /// `front`, and then the bytes at each of `places`. Those in a dictionary come in any order.
    fn gather(&self, front: &[u8], places: &[ValueSpan]) -> FormatResult<Vec<u8>> {
        let (mut moves, mut len) = (Vec::with_capacity(places.len()), front.len());
        for &[start, count] in places {
            moves.push((start..start + count, len));
            len += count as usize;
        }
        moves.sort_unstable_by_key(|(from, _)| from.start);
        let mut out = vec![0; len];
        out[..front.len()].copy_from_slice(front);
        let mut rest = &moves[..];
        while let Some((first, to)) = rest.first() {
            let (mut window, mut count) = (first.clone(), 1);
            while let Some((from, _)) = rest.get(count)
                && from.start <= window.end + GAP_BYTES
                && from.end.max(window.end) <= window.start + WINDOW_BYTES
            {
                (window.end, count) = (window.end.max(from.end), count + 1);
            }
            if count == 1 {
                self.values.read_into(first.start, &mut out[*to..][..(first.end - first.start) as usize])?;
            } else {
                let bytes = self.values.read(window.clone())?;
                for (from, to) in &rest[..count] {
                    let value =
                        &bytes[(from.start - window.start) as usize..(from.end - window.start) as usize];
                    out[*to..][..value.len()].copy_from_slice(value);
                }
            }
            rest = &rest[count..];
        }
        Ok(out)
    }
}

struct CutPages {
    chunk: Arc<CutChunk>,
    handover: Handover,
    /// Until it has been given.
    dictionary: Option<(Range<u64>, u32)>,
    /// The span and the place of the next piece.
    span: usize,
    position: u64,
}

impl CutPages {
    fn span(&self) -> Option<&CutRows> {
        self.chunk.spans.get(self.span)
    }

    fn move_to(&mut self, position: u64) {
        self.span += usize::from(self.span().is_some_and(|span| span.place.end == position));
        self.position = position;
    }
}

impl PageReader for CutPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        self.handover.clone().give(|| {
            if let Some((place, num_values)) = self.dictionary.take() {
                let buf = self.chunk.values.read(place)?;
                return Ok(Some(Page::DictionaryPage {
                    buf,
                    num_values,
                    encoding: Encoding::PLAIN,
                    is_sorted: false,
                }));
            } else if self.span().is_none() {
                return Ok(None);
            }
            let (page, end) = self.chunk.page(self.position)?;
            self.move_to(end);
            Ok(Some(page))
        })
    }

    /// A span poses as one page until its first piece is read. The crate skips only pages whose rows it is told.
    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        let is_dict = self.dictionary.is_some();
        Ok(self.span().map(|span| {
            let num_rows = (!is_dict && span.place.start == self.position).then(|| span.rows.len());
            PageMetadata { num_rows, num_levels: None, is_dict }
        }))
    }

    fn skip_next_page(&mut self) -> Result<()> {
        if self.dictionary.take().is_none()
            && let Some(span) = self.span()
        {
            self.move_to(span.place.end);
        }
        Ok(())
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.handover
            .give(|| Ok(self.span().is_none() || self.chunk.header(self.position)?.continues_row == 0))
    }
}

impl Iterator for CutPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
