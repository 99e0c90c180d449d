//! An open part, whose blocks share a cursor for each column.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow_array::ArrayRef;
use arrow_schema::{DataType, FieldRef};
use foldhash::HashMap;
use parking_lot::Mutex;
use parquet::column::page::PageReader;
use runjoin::Result;
use runjoin_table::source::{Block, Deferred, Part, ScanRequest, Skipped};

use super::blocks::{self, Blocks, Limits, Varying};
use super::checked::Handover;
use super::coded::{CodedCursor, Codes};
use super::cut::{CutChunk, CutGroup, Uncut};
use super::demand::{LeafShare, Need, PartDemand, PartRoom};
use super::file::ParquetFile;
use super::general::GeneralCursor;
use super::leaf_pages::LeafPages;
use super::pages::ChunkPages;
use super::parked::{self, Parked};
use super::skip::useful_rows;
use crate::parquet::format::FormatResult;
use crate::parquet::format::page::{PageInfo, encoding};
use crate::parquet::format::scratch::Scratch;

/// A general cursor decodes through a gap of up to this many rows rather than start afresh beyond it.
const SHORT_GAP_ROWS: usize = 8192;
/// How far ahead a column is parked: several pages of most writers.
const PARKED_ROWS: usize = 1 << 17;
const PARKED_BLOCKS: usize = 256;

/// What the parts of one scan share.
pub struct ScanContext {
    pub file: Arc<ParquetFile>,
    request: ScanRequest,
    /// What each part may hold of whole chunks.
    chunk_room: usize,
    /// By part, so that one that is read twice counts once.
    skipped: Mutex<HashMap<usize, Skipped>>,
}

impl ScanContext {
    pub fn new(file: Arc<ParquetFile>, request: ScanRequest) -> Result<Self> {
        request.columns.iter().try_for_each(|column| file.check_readable(column.index))?;
        let columns = request.columns.iter().map(|column| column.index);
        let chunk_room = match request.extra_part_bytes {
            0 => 0,
            extra => extra.saturating_sub(file.guard(|| PartDemand::of(&file, columns))?.for_pages),
        };
        Ok(Self { file, request, chunk_room, skipped: Mutex::default() })
    }

    /// Refuses a part with a row that is too large, naming a limit that is enough for every row of the file.
    fn open_part(self: &Arc<Self>, index: usize) -> Result<OpenPart> {
        let open = |index| self.file.guard(|| OpenPart::new(self.clone(), index));
        // An array takes a little more than its values.
        let check = |bytes: usize| self.request.row_limit.check(bytes + bytes / 64);
        let part = open(index)?;
        let mut largest = part.blocks.largest_row;
        let Err(refusal) = check(largest) else { return Ok(part) };
        drop(part);
        for other in (0..self.file.parts.len()).filter(|&other| other != index) {
            self.request.idle.check()?;
            largest = largest.max(open(other)?.blocks.largest_row);
        }
        check(largest).and(Err(refusal))
    }

    pub fn skipped(&self) -> Skipped {
        self.skipped.lock().values().fold(Skipped::default(), |sum, part| Skipped {
            rows: sum.rows + part.rows,
            null_keys: sum.null_keys + part.null_keys,
        })
    }
}

/// A part that reads nothing until its first block is asked for.
pub struct PendingPart {
    scan: Arc<ScanContext>,
    index: usize,
    open: Option<Arc<OpenPart>>,
    next_block: usize,
}

impl PendingPart {
    pub fn new(scan: Arc<ScanContext>, index: usize) -> Self {
        Self { scan, index, open: None, next_block: 0 }
    }
}

impl Part for PendingPart {
    fn next(&mut self) -> Result<Option<Block>> {
        let part = match &mut self.open {
            Some(part) => part,
            none => none.insert(Arc::new(self.scan.open_part(self.index)?)),
        };
        let (index, request) = (self.next_block, &self.scan.request);
        if index == part.blocks.len() {
            return Ok(None);
        }
        self.next_block += 1;
        let keys = (0..request.key_columns).map(|key| part.decode_as(key, index, Codes::to_keys));
        let keys = keys.collect::<Result<_>>()?;
        let stored = Box::new(StoredBlock { part: part.clone(), index });
        Ok(Some(Block::deferred(part.rows_of(index).len(), keys, request.columns.len(), stored)))
    }
}

/// A block as it lies in its file.
pub struct StoredBlock {
    pub part: Arc<OpenPart>,
    /// Its number in the part.
    pub index: usize,
}

impl Deferred for StoredBlock {
    fn decode(&self, column: usize) -> Result<ArrayRef> {
        self.part.decode(column, self.index)
    }
}

/// Rows of one row group. Columns are numbered as in the scan's request.
pub struct OpenPart {
    scan: Arc<ScanContext>,
    index: usize,
    pub group: usize,
    blocks: Blocks,
    columns: Vec<PartColumn>,
    room: Mutex<PartRoom>,
    /// For parked blocks.
    scratch: Mutex<Scratch>,
    cut_group: OnceLock<Arc<CutGroup>>,
}

#[derive(Default)]
struct PartColumn {
    /// For each of its leaves.
    pages: OnceLock<Vec<Arc<ChunkPages>>>,
    /// Held while those are read, so that no two threads both do it.
    fetching: Mutex<()>,
    paging: OnceLock<Paging>,
    reading: Mutex<Reading>,
}

/// How a column's pages are read.
struct Paging {
    /// For each of its leaves, unless that is read a whole page at a time.
    cuts: Vec<Option<Arc<CutChunk>>>,
    /// What its cursor takes from the part's room.
    cursor_bytes: usize,
}

#[derive(Default)]
enum Reading {
    #[default]
    Closed,
    /// With the memory that it took from the part's room.
    Open(Box<Cursor>, usize),
    Parked(Parked),
}

enum Cursor {
    Coded(CodedCursor),
    General(Option<GeneralCursor>, Handover),
}

/// A block of one column, in the form that its cursor gives.
#[expect(clippy::large_enum_variant, reason = "it is only returned, never stored")]
enum Read {
    Codes(Codes),
    Values(ArrayRef),
}

impl OpenPart {
    fn new(scan: Arc<ScanContext>, index: usize) -> FormatResult<Self> {
        let (file, request) = (&*scan.file, &scan.request);
        let (wanted, skipped) = useful_rows(file, &file.parts[index], request)?;
        if skipped.rows > 0 {
            scan.skipped.lock().insert(index, skipped);
        }
        // A chunk is worth reading whole only if all its rows are wanted.
        let is_whole =
            !request.is_sample && wanted.first() == Some(&(0..file.group_rows(file.parts[index].group)));
        let chunk_room = if is_whole { scan.chunk_room } else { 0 };
        let mut part = Self {
            scan: scan.clone(),
            index,
            group: file.parts[index].group,
            blocks: Blocks::default(),
            columns: request.columns.iter().map(|_| PartColumn::default()).collect(),
            room: PartRoom::new(request.extra_part_bytes - chunk_room, chunk_room).into(),
            cut_group: OnceLock::new(),
            scratch: Scratch::new(request.spill_dir.clone()).into(),
        };
        let (mut varying, mut row_bits) = (Vec::new(), 0);
        for (column, requested) in request.columns.iter().enumerate().filter(|_| !wanted.is_empty()) {
            let stored = &file.columns[requested.index];
            for (position, (leaf, &width)) in stored.leaves.clone().zip(&stored.widths).enumerate() {
                let chunk = file.chunk(part.group, leaf);
                row_bits += 8 * width.row + chunk.column_descr().max_def_level() as usize;
                if width.is_text || width.item > 0 {
                    let cut = part.paging(column)?.cuts[position].clone();
                    varying.push(Varying { chunk, pages: part.pages(column)?[position].clone(), cut, width });
                }
            }
        }
        let limits =
            Limits { rows: request.block_rows, bytes: request.block_bytes, row_bytes: row_bits.div_ceil(8) };
        // The block may be one row, and must fit the 32-bit offsets of an array.
        let take_room = |bytes: usize| {
            bytes < 1 << 30
                && request.row_limit.check(bytes).is_ok()
                && part.room.lock().take_for_large_blocks(bytes)
        };
        part.blocks = blocks::cut(file, &wanted, &varying, limits, &request.idle, take_room)?;
        Ok(part)
    }

    pub fn file(&self) -> &ParquetFile {
        &self.scan.file
    }

    pub fn field(&self, column: usize) -> &FieldRef {
        &self.file().schema.fields()[self.scan.request.columns[column].index]
    }

    /// The primitive columns of the file that make up `column`.
    pub fn leaves(&self, column: usize) -> Range<usize> {
        self.file().columns[self.scan.request.columns[column].index].leaves.clone()
    }

    /// Whether the pages of `column` mean what any reader would take them to.
    pub fn is_as_stored(&self, column: usize) -> bool {
        self.file().columns[self.scan.request.columns[column].index].assembly.is_as_stored()
    }

    /// Whether a block holds `column` already decoded.
    pub fn is_key(&self, column: usize) -> bool {
        column < self.scan.request.key_columns
    }

    /// The rows of a block, in the row group.
    pub fn rows_of(&self, block: usize) -> Range<usize> {
        self.blocks.rows_of(block)
    }

    /// The rows from the first block to the last, in the row group.
    pub fn span(&self) -> Range<usize> {
        self.rows_of(0).start..self.rows_of(self.blocks.len() - 1).end
    }

    /// The pages of each of a column's leaves.
    pub fn pages(&self, column: usize) -> FormatResult<&[Arc<ChunkPages>]> {
        let (PartColumn { pages: known, fetching, .. }, file) = (&self.columns[column], self.file());
        let _fetching = known.get().is_none().then(|| fetching.lock());
        if let Some(pages) = known.get() {
            return Ok(pages);
        }
        let pages = self.leaves(column).map(|leaf| {
            let fits = self.room.lock().take_for_chunk(file.chunk(self.group, leaf));
            if fits { file.prefetched_pages(self.group, leaf) } else { file.pages(self.group, leaf) }
                .map(Arc::new)
        });
        let pages = pages.collect::<FormatResult<_>>()?;
        Ok(known.get_or_init(|| pages))
    }

    /// Cuts a column's large pages, unless there is room to read them whole. Needs its `reading` to be locked.
    fn paging(&self, column: usize) -> FormatResult<&Paging> {
        let known = &self.columns[column].paging;
        if let Some(paging) = known.get() {
            return Ok(paging);
        }
        let (file, index) = (self.file(), self.scan.request.columns[column].index);
        let (share, widths) = (LeafShare::of(file, index), &file.columns[index].widths);
        let leaves =
            self.leaves(column).zip(self.pages(column)?).zip(widths).map(|((leaf, pages), &width)| {
                let chunk = file.chunk(self.group, leaf);
                (Uncut { leaf, chunk, pages, width, share }, Need::of(chunk, pages, width))
            });
        let is_large =
            |(leaf, need): &(Uncut, Need)| share.is_exceeded_by(*need) || share.expects_cut(leaf.chunk);
        let large = leaves.clone().filter(is_large).map(|(_, need)| need);
        let is_whole = large.reduce(Need::and).is_none_or(|need| self.room.lock().take_for_large_pages(need));
        let mut paging = Paging { cuts: vec![None; widths.len()], cursor_bytes: 0 };
        for (entry, cut) in leaves.zip(&mut paging.cuts) {
            let (leaf, need) = &entry;
            if !is_large(&entry) {
                paging.cursor_bytes += need.held;
            } else if !is_whole {
                *cut = Some(self.cut(leaf)?);
                paging.cursor_bytes += share.held_once_cut(leaf.pages, leaf.width);
            }
        }
        Ok(known.get_or_init(|| paging))
    }

    fn cut(&self, leaf: &Uncut) -> FormatResult<Arc<CutChunk>> {
        let (file, request) = (self.file(), &self.scan.request);
        let open =
            || file.cut_groups.of(&file.parts[self.index], file.group_rows(self.group), &request.spill_dir);
        self.cut_group.get_or_init(open).chunk(leaf, request)
    }

    /// The pages of the leaf at `position` within `column`.
    pub fn leaf_pages(&self, column: usize, position: usize) -> FormatResult<LeafPages> {
        let _reading = self.columns[column].reading.lock();
        let (file, index) = (self.file(), self.scan.request.columns[column].index);
        let leaf = self.leaves(column).start + position;
        let (chunk, pages) = (file.chunk(self.group, leaf), &self.pages(column)?[position]);
        let is_usual =
            |page: &PageInfo| page.is_coded() || matches!(page.encoding, encoding::PLAIN | encoding::RLE);
        match &self.paging(column)?.cuts[position] {
            Some(cut) => LeafPages::of_cut(chunk, cut),
            None if pages.data.iter().all(is_usual) => LeafPages::in_file(chunk, pages),
            None => {
                let (width, share) = (file.columns[index].widths[position], LeafShare::of(file, index));
                LeafPages::of_cut(chunk, &self.cut(&Uncut { leaf, chunk, pages, width, share })?)
            }
        }
    }

    /// Takes the room to keep a page of each of a column's leaves for as long as the part is open, if there is any.
    pub fn take_room_for(&self, column: usize) -> FormatResult<bool> {
        let _reading = self.columns[column].reading.lock();
        let bytes = self.paging(column)?.cursor_bytes;
        Ok(self.room.lock().take(bytes))
    }

    /// A block of a column, in its declared type.
    fn decode(&self, column: usize, block: usize) -> Result<ArrayRef> {
        self.decode_as(column, block, Codes::to_values)
    }

    /// A block of a column as positions in its dictionary, if that is how it is stored and read.
    pub fn codes(&self, column: usize, block: usize) -> Result<Option<Codes>> {
        let mut reading = self.columns[column].reading.lock();
        self.file().guard(|| {
            if self.field(column).data_type() == &DataType::Boolean
                || !self.is_coded(column)?
                || !self.open(column, &mut reading)?
            {
                return Ok(None);
            }
            // The codes keep the cursor's dictionary alive, so its room stays taken.
            Ok(match self.read_open(column, block, &mut reading)?.0 {
                Read::Codes(codes) => Some(codes),
                Read::Values(_) => None,
            })
        })
    }

    fn decode_as(
        &self,
        column: usize,
        block: usize,
        expand: fn(&Codes) -> FormatResult<ArrayRef>,
    ) -> Result<ArrayRef> {
        let mut reading = self.columns[column].reading.lock();
        if let Reading::Parked(parked) = &*reading
            && let Some(place) = parked.place_of(block)
        {
            return parked::fetch(place, &self.scratch.lock());
        }
        if self.file().guard(|| self.open(column, &mut reading))? {
            let (read, freed) = self.file().guard(|| self.read_open(column, block, &mut reading))?;
            self.room.lock().give_back(freed);
            return self.file().guard(|| read.into_array(expand));
        }
        let mut cursor = self.file().guard(|| self.new_cursor(column))?;
        let mut next =
            |block| self.file().guard(|| self.read(&mut cursor, column, block)?.into_array(Codes::to_values));
        let first = next(block)?;
        let end_row = self.rows_of(block).end + PARKED_ROWS;
        let ahead = (block + 1..self.blocks.len())
            .take(PARKED_BLOCKS)
            .take_while(|&block| self.rows_of(block).start < end_row);
        let places =
            ahead.map(|block| next(block).and_then(|array| parked::park(array, &mut self.scratch.lock())));
        *reading = Reading::Parked(Parked { first_block: block + 1, places: places.collect::<Result<_>>()? });
        Ok(first)
    }

    fn is_coded(&self, column: usize) -> FormatResult<bool> {
        Ok(CodedCursor::can_read(self.field(column).data_type(), &self.pages(column)?[0])
            && self.paging(column)?.cuts[0].is_none())
    }

    /// Makes `reading` open, if there is room for its cursor.
    fn open(&self, column: usize, reading: &mut Reading) -> FormatResult<bool> {
        if let Reading::Closed = reading {
            let bytes = self.paging(column)?.cursor_bytes;
            if self.room.lock().take(bytes) {
                *reading = Reading::Open(Box::new(self.new_cursor(column)?), bytes);
            }
        }
        Ok(matches!(reading, Reading::Open(..)))
    }

    /// Reads with the open cursor, which is closed after the last block or a failure. Gives the room that frees.
    fn read_open(&self, column: usize, block: usize, reading: &mut Reading) -> FormatResult<(Read, usize)> {
        let Reading::Open(mut cursor, bytes) = std::mem::take(reading) else { unreachable!("it was opened") };
        let read = self.read(&mut cursor, column, block)?;
        if block + 1 == self.blocks.len() {
            return Ok((read, bytes));
        }
        *reading = Reading::Open(cursor, bytes);
        Ok((read, 0))
    }

    fn new_cursor(&self, column: usize) -> FormatResult<Cursor> {
        if !self.is_coded(column)? {
            return Ok(Cursor::General(None, Handover::default()));
        }
        let chunk = self.file().chunk(self.group, self.leaves(column).start);
        let pages = self.pages(column)?[0].clone();
        Ok(Cursor::Coded(CodedCursor::new(
            self.file(),
            chunk,
            self.scan.request.columns[column].index,
            pages,
        )?))
    }

    fn read(&self, cursor: &mut Cursor, column: usize, block: usize) -> FormatResult<Read> {
        let (file, rows, series) = (self.file(), self.rows_of(block), self.blocks.series_of(block));
        let (slot, handover) = match cursor {
            Cursor::Coded(cursor) => {
                return Ok(Read::Codes(
                    cursor.read(file.chunk(self.group, self.leaves(column).start), rows)?,
                ));
            }
            Cursor::General(slot, handover) => (slot, &*handover),
        };
        let is_near = |cursor: &GeneralCursor| {
            cursor.rows.end == series.rows.end
                && rows.start.checked_sub(cursor.rows.start).is_some_and(|gap| gap <= SHORT_GAP_ROWS)
        };
        let cursor = match slot.take().filter(is_near) {
            Some(cursor) => slot.insert(cursor),
            None => {
                let (leaves, rest) = (self.page_readers(column, handover)?, rows.start..series.rows.end);
                let assembly = &file.columns[self.scan.request.columns[column].index].assembly;
                slot.insert(handover.take(|| assembly.cursor(&file.metadata, leaves, rest, series.step))?)
            }
        };
        while cursor.rows.start < rows.start {
            handover.take(|| cursor.next())?;
        }
        Ok(Read::Values(handover.take(|| cursor.next())?))
    }

    fn page_readers(&self, column: usize, handover: &Handover) -> FormatResult<Vec<Box<dyn PageReader>>> {
        let leaves = self.leaves(column).zip(self.pages(column)?).zip(&self.paging(column)?.cuts);
        let readers = leaves.map(|((leaf, pages), cut)| match cut {
            Some(cut) => Ok(Box::new(cut.page_reader(handover)) as _),
            None => Ok(Box::new(pages.reader(self.file().chunk(self.group, leaf), handover)?) as _),
        });
        readers.collect()
    }
}

impl Read {
    fn into_array(self, expand: fn(&Codes) -> FormatResult<ArrayRef>) -> FormatResult<ArrayRef> {
        match self {
            Self::Codes(codes) => expand(&codes),
            Self::Values(array) => Ok(array),
        }
    }
}
