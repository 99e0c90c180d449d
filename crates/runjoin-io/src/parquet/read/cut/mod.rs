//! Column chunks whose pages are too large for memory, read as many small pages by way of disk.
//!
//! DuckDB fills pages to 100 MB, and other writers get there when rows are wide. Each page is decompressed into one
//! temporary file. A pass over its levels and `values` then describes it as small `pieces` in another, from which the
//! `reader` makes pages in any order. A dictionary that is too large stays on disk too, and the pieces point into it.

mod pieces;
mod plain;
mod reader;
mod values;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::ColumnDescriptor;
use runjoin_table::source::ScanRequest;

use self::pieces::Cutter;
use self::values::{PageDictionary, PageValues};
use super::demand::LeafShare;
use super::file::{PartPlace, Width};
use super::levels::{CUT_SHORT, repack};
use super::pages::ChunkPages;
use crate::parquet::format::FormatResult;
use crate::parquet::format::expand::expand;
use crate::parquet::format::hybrid::{Decoder, width_of};
use crate::parquet::format::page::{PageInfo, PageLayout, encoding, kind};
use crate::parquet::format::scratch::Scratch;
use crate::parquet::format::sequential::Sequential;
use crate::ranged::Contents;

/// A chunk that has been cut.
pub struct CutChunk {
    /// Its decompressed pages.
    values: Contents,
    pieces: Contents,
    /// A dictionary that is small enough to be read whole: its place among `values`, and its entries.
    dictionary: Option<(Range<u64>, u32)>,
    pub spans: Vec<CutRows>,
}

/// Consecutive pieces that hold whole rows.
#[derive(Clone, Debug)]
pub struct CutRows {
    pub rows: Range<usize>,
    place: Range<u64>,
    /// What its rows take beyond [`Width::row`], together and at most.
    pub bytes: usize,
    pub largest_row: usize,
}

/// The row groups of a file that are being cut. The parts of one share its chunks.
#[derive(Default)]
pub struct CutGroups(Mutex<Groups>);

#[derive(Default)]
struct Groups {
    open: HashMap<usize, Weak<CutGroup>>,
    /// Kept from one of its parts to the next.
    _unfinished: Option<Arc<CutGroup>>,
}

impl CutGroups {
    pub fn of(&self, part: &PartPlace, group_rows: usize, spill_dir: &Option<PathBuf>) -> Arc<CutGroup> {
        let mut groups = self.0.lock();
        groups.open.retain(|_, group| group.strong_count() > 0);
        let group = groups.open.get(&part.group).and_then(Weak::upgrade).unwrap_or_else(|| {
            let [values, pieces] = [(); 2].map(|()| Scratch::new(spill_dir.clone()));
            Arc::new(CutGroup(Mutex::new(Files { values, pieces, chunks: HashMap::default() })))
        });
        groups.open.insert(part.group, Arc::downgrade(&group));
        groups._unfinished = (part.rows.end < group_rows).then(|| group.clone());
        group
    }
}

/// The chunks of one row group, which are cut one at a time.
pub struct CutGroup(Mutex<Files>);

struct Files {
    values: Scratch,
    pieces: Scratch,
    /// By leaf.
    chunks: HashMap<usize, Arc<CutChunk>>,
}

/// A chunk to be cut.
pub struct Uncut<'a> {
    pub leaf: usize,
    pub chunk: &'a ColumnChunkMetaData,
    pub pages: &'a ChunkPages,
    pub width: Width,
    pub share: LeafShare,
}

impl CutGroup {
    pub fn chunk(&self, uncut: &Uncut, request: &ScanRequest) -> FormatResult<Arc<CutChunk>> {
        let files = &mut *self.0.lock();
        if let Some(known) = files.chunks.get(&uncut.leaf) {
            return Ok(known.clone());
        }
        let chunk = Arc::new(files.cut(uncut, request)?);
        files.chunks.insert(uncut.leaf, chunk.clone());
        Ok(chunk)
    }
}

impl Files {
    fn cut(&mut self, uncut: &Uncut, request: &ScanRequest) -> FormatResult<CutChunk> {
        let &Uncut { chunk, pages, width, share, .. } = uncut;
        let (column, values) = (chunk.column_descr(), &mut self.values);
        let decompress = |page: &PageInfo, values: &mut Scratch| -> FormatResult<_> {
            request.idle.check()?;
            let layout = page.layout(&pages.contents)?;
            let body = expand(
                &pages.contents,
                chunk.compression_codec(),
                (page, &layout),
                request.row_limit,
                values,
            )?;
            Ok((Sequential::new(&values.contents(), body), layout))
        };
        let dictionary = pages.dictionary.map(|page| {
            let is_kept = share.keeps_dictionary(&page, width);
            PageDictionary::new(decompress(&page, values)?.0, page.values, column, is_kept)
        });
        let dictionary = dictionary.transpose()?;
        let mut cutter = Cutter::new(column, width, share, &mut self.pieces);
        for page in pages.data.iter().filter(|page| page.values > 0) {
            let (mut body, layout) = decompress(page, values)?;
            let levels = levels(&mut body, &values.contents(), (page, &layout), column)?;
            let source =
                PageValues::new(body.rest(), page, column, dictionary.as_ref(), request.row_limit, values)?;
            cutter.page(page.values as usize, levels, source)?;
        }
        let spans = cutter.finish();
        if spans.last().map_or(0, |span| span.rows.end) < pages.rows {
            return Err("a column has fewer rows than its row group".into());
        }
        let dictionary = dictionary.and_then(PageDictionary::into_kept);
        Ok(CutChunk { values: values.contents(), pieces: self.pieces.contents(), dictionary, spans })
    }
}

/// The repetition and definition levels at the front of a page's `body`.
fn levels(
    body: &mut Sequential,
    contents: &Contents,
    (page, layout): (&PageInfo, &PageLayout),
    column: &ColumnDescriptor,
) -> FormatResult<[Decoder; 2]> {
    let mut next = |which: usize, largest: i16| {
        let (width, count) = (width_of(largest as u32), page.values as usize);
        let is_hybrid = layout.level_encodings[which] == encoding::RLE;
        let len = match page.kind {
            kind::DATA_V2 => layout.level_bytes[which].into(),
            _ if width == 0 => 0,
            _ if is_hybrid => u32::from_le_bytes(body.array()?).into(),
            _ => (count * usize::from(width)).div_ceil(8) as u64,
        };
        let place = body.rest().start..body.rest().start + len;
        body.skip(len).map_err(|_| CUT_SHORT)?;
        match width {
            0 => Ok(Decoder::zeros()),
            _ if is_hybrid => Decoder::stored(contents, place, width),
            _ => Decoder::new(repack(&contents.read(place)?, count, width), width),
        }
    };
    Ok([next(0, column.max_rep_level())?, next(1, column.max_def_level())?])
}
