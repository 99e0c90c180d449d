//! Copying column chunks from the probe input, where the join leaves a row group's rows as they are.

use std::sync::Arc;

use parquet::basic::Type as Physical;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::ColumnDescriptor;
use runjoin::Result;
use runjoin_arrays::gather::Shape;
use runjoin_table::sink::Recipe;
use runjoin_table::source::Pick;

use super::chunk::{ChunkBytes, FinishedChunk};
use super::compress::{Compressor, codec_of};
use super::schema::WrittenColumns;
use crate::Compression;
use crate::parquet::format::page::{PageInfo, Pages, encoding, kind};
use crate::parquet::format::{FormatResult, hybrid};
use crate::parquet::read::{ChunkPages, OpenPage, OpenPart, StoredBlock};

/// A row group with fewer rows and bytes is better merged with its neighbours than copied.
const WORTHWHILE_ROWS: usize = 8000;
const WORTHWHILE_BYTES: i64 = 4 << 20;
/// Beginning a copy ends the row group before it, so a few rows that happen to be consecutive do not.
const PROMISING_ROWS: usize = 64;

/// A row group of the input whose rows have so far each come once, in order.
pub struct Copying {
    pub part: Arc<OpenPart>,
    /// For each output column that is being copied, its column in the part.
    pub sources: Vec<Option<usize>>,
    /// The rows of the row group.
    pub rows: usize,
}

/// An output column that is consecutive rows of a chunk of the probe side.
struct ChunkRows<'a> {
    part: &'a Arc<OpenPart>,
    /// Its position in the part.
    column: usize,
    /// The first of the rows, in the row group.
    start: usize,
}

impl<'a> ChunkRows<'a> {
    fn of(recipe: &'a Recipe, column: usize) -> Option<Self> {
        let is_range = |pick: &Pick| recipe.is_probe(pick) && matches!(pick.rows.shape(), Shape::Range(_));
        let (pick, column) = recipe.origin(column).filter(|(pick, _)| is_range(pick))?;
        let location = pick.locate(column);
        let (StoredBlock { part, index }, column) = location.block.stored(location.column)?;
        let Shape::Range(rows) = location.rows.shape() else { return None };
        Some(Self { part, column, start: part.rows_of(*index).start + rows.start as usize })
    }
}

/// Whether a page means the same in both columns, given that they have the same Arrow type.
fn is_stored_alike(a: &ColumnDescriptor, b: &ColumnDescriptor) -> bool {
    let shape = |column: &ColumnDescriptor| {
        let is_fixed = column.physical_type() == Physical::FIXED_LEN_BYTE_ARRAY;
        (
            column.physical_type(),
            is_fixed.then(|| column.type_length()),
            column.max_def_level(),
            column.max_rep_level(),
        )
    };
    shape(a) == shape(b)
}

impl Copying {
    /// Begins a copy if `recipe` starts a row group of which some columns could be copied.
    pub fn begin(recipe: &Recipe, columns: &WrittenColumns, compression: Compression) -> Option<Self> {
        let first = (0..columns.each.len()).find_map(|column| ChunkRows::of(recipe, column));
        let ChunkRows { part, start: 0, .. } = first? else { return None };
        if recipe.rows() < PROMISING_ROWS.min(part.rows_of(0).len()) {
            return None;
        }
        let group = part.file().metadata.row_group(part.group);
        let rows = group.num_rows() as usize;
        if part.span() != (0..rows) || (rows < WORTHWHILE_ROWS && group.compressed_size() < WORTHWHILE_BYTES)
        {
            return None;
        }
        let sources = columns.each.iter().enumerate().map(|(index, column)| {
            // A chunk's own dictionary need not have all the categories of an ordered column.
            let source = ChunkRows::of(recipe, index)
                .filter(|rows| Arc::ptr_eq(rows.part, part) && rows.start == 0)
                .map(|rows| rows.column)
                .filter(|&source| part.is_as_stored(source) && column.categories.is_none())?;
            let chunks = &group.columns()[part.leaves(source)];
            let is_alike = |(chunk, leaf): (&ColumnChunkMetaData, usize)| {
                chunk.compression_codec() == codec_of(compression)
                    && is_stored_alike(chunk.column_descr(), &columns.descriptor.column(leaf))
            };
            if runjoin_arrays::runs::value_type(part.field(source).data_type()) != column.stored.data_type()
                || chunks.len() != column.leaves.len()
                || !chunks.iter().zip(column.leaves.clone()).all(is_alike)
            {
                return None;
            }
            Some(source)
        });
        let sources: Vec<_> = sources.collect();
        sources.iter().any(Option::is_some).then(|| Self { part: part.clone(), sources, rows })
    }

    /// Whether `recipe` goes on from `row` of the row group.
    pub fn continues(&self, recipe: &Recipe, row: usize) -> bool {
        let goes_on = |column: usize, source: usize| {
            ChunkRows::of(recipe, column).is_some_and(|rows| {
                Arc::ptr_eq(rows.part, &self.part) && (rows.column, rows.start) == (source, row)
            })
        };
        self.sources
            .iter()
            .enumerate()
            .all(|(column, source)| source.is_none_or(|source| goes_on(column, source)))
    }

    /// The chunks of a column of the part. Pages that are read or rewritten take their size from `memory`.
    pub fn chunks(
        &self,
        source: usize,
        compressor: &mut Compressor,
        memory: &mut usize,
    ) -> Result<Vec<FinishedChunk>> {
        let file = self.part.file();
        file.guard(|| {
            let copy = |(leaf, pages): (usize, &Arc<ChunkPages>)| {
                let (stored, order) =
                    (file.chunk(self.part.group, leaf), file.metadata.file_metadata().column_order(leaf));
                pages.all().try_for_each(|page| page.verify_checksum(&pages.contents))?;
                let mut chunk =
                    FinishedChunk::stored(&file.name, &pages.contents, stored, Pages::clone(pages), order)?;
                if let Some((width, bytes)) =
                    wasteful_dictionary(stored, pages).filter(|&(_, bytes)| 2 * bytes <= *memory)
                {
                    *memory -= bytes;
                    drop_dictionary(&file.name, pages, stored, width, &mut chunk, compressor)?;
                }
                // Lanes read in parallel, while the file is written by one at a time.
                for piece in &mut chunk.pieces {
                    if let ChunkBytes::InFile { contents, range, .. } = piece
                        && let Some(left) = memory.checked_sub((range.end - range.start) as usize)
                    {
                        (*piece, *memory) = (ChunkBytes::Memory(contents.read(range.clone())?), left);
                    }
                }
                Ok(chunk)
            };
            self.part.leaves(source).zip(self.part.pages(source)?).map(copy).collect()
        })
    }
}

/// The width of a chunk's numbers and the size of those in dictionary-encoded pages, if even uncompressed they
/// would take less than the dictionary and its codes. Some writers use a dictionary whatever the values.
fn wasteful_dictionary(chunk: &ColumnChunkMetaData, pages: &Pages) -> Option<(usize, usize)> {
    let width = match chunk.column_type() {
        _ if chunk.column_descr().max_rep_level() > 0 => return None,
        Physical::INT32 | Physical::FLOAT => 4,
        Physical::INT64 | Physical::DOUBLE => 8,
        _ => return None,
    };
    let coded = pages.data.iter().filter(|page| page.is_coded());
    let stored = pages.dictionary?.stored_bytes() + coded.clone().map(PageInfo::stored_bytes).sum::<u64>();
    let plain = coded.map(|page| page.values as usize * width).sum::<usize>();
    // Only a dictionary with entries that no row uses is larger than the numbers.
    (stored as usize > plain + plain / 32)
        .then_some((width, plain.max(pages.dictionary?.uncompressed_bytes as usize)))
}

/// Rewrites the dictionary-encoded pages of `chunk` as plain ones with the same rows, so its indexes still hold.
fn drop_dictionary(
    name: &str,
    pages: &ChunkPages,
    stored: &ColumnChunkMetaData,
    width: usize,
    chunk: &mut FinishedChunk,
    compressor: &mut Compressor,
) -> FormatResult<()> {
    fn look_up<const WIDTH: usize>(entries: &[u8], codes: &[u32], out: &mut Vec<u8>) {
        let (entries, start) = (entries.as_chunks::<WIDTH>().0, out.len());
        out.resize(start + WIDTH * codes.len(), 0);
        out[start..]
            .as_chunks_mut()
            .0
            .iter_mut()
            .zip(codes)
            .for_each(|(out, &code)| *out = entries[code as usize]);
    }
    let Some(dictionary) = chunk.pages.dictionary.take() else { return Ok(()) };
    let entries = pages.page(stored, &dictionary)?.buffer().clone();
    let defined = stored.column_descr().max_def_level() as u32;
    chunk.pieces.clear();
    for info in &mut chunk.pages.data {
        if !info.is_coded() {
            chunk.pieces.push(ChunkBytes::of(name, &pages.contents, info.range()));
            continue;
        }
        let mut page = OpenPage::new(pages.page(stored, info)?, stored.column_descr())?;
        let (mut levels, mut codes) = (Vec::new(), Vec::new());
        page.definitions.read_into(page.count, &mut levels)?;
        page.codes()?.read_into(levels.iter().filter(|&&level| level == defined).count(), &mut codes)?;
        if codes.iter().max().is_some_and(|&code| code as usize >= entries.len() / width) {
            return Err("a page refers to an entry that its dictionary lacks".into());
        }
        let plain = PageInfo { kind: kind::DATA, encoding: encoding::PLAIN, checksum: None, ..*info };
        let plain = compressor.page_with(plain, |out| {
            if defined > 0 {
                hybrid::with_length(out, |out| hybrid::encode(&levels, hybrid::width_of(defined), out));
            }
            if width == 4 { look_up::<4>(&entries, &codes, out) } else { look_up::<8>(&entries, &codes, out) }
        })?;
        *info = plain.info;
        chunk.pieces.push(ChunkBytes::Memory(plain.bytes));
    }
    Ok(())
}
