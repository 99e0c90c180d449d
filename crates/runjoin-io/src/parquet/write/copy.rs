//! Copying column chunks from the streamed input, where the join leaves a row group's rows as they are.

use std::sync::Arc;

use parquet::basic::Type as Physical;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::{ColumnDescriptor, TypePtr};
use runjoin::Result;
use runjoin::table::output::Recipe;
use runjoin_arrays::gather::Shape;

use super::chunk::{Chunk, Piece};
use super::compress::{Compressor, codec_of};
use super::schema::Columns;
use crate::Compression;
use crate::parquet::format::page::{PageInfo, Pages, encoding, kind};
use crate::parquet::format::{Decoded, hybrid};
use crate::parquet::read::{OpenPage, OpenPart, ParquetFile, StoredBlock};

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

/// The streamed block of `recipe`, and the row of its row group at which the recipe's consecutive rows start.
fn streamed_range(recipe: &Recipe) -> Option<(&StoredBlock, usize)> {
    let pick = recipe.streamed()?;
    let (Shape::Range(range), Some(block)) = (pick.rows.shape(), pick.block.origin::<StoredBlock>()) else {
        return None;
    };
    Some((block, block.part.rows_of(block.index).start + range.start as usize))
}

/// The column of the streamed block that output column `column` repeats.
fn streamed_column(recipe: &Recipe, column: usize) -> Option<usize> {
    let (pick, index) = recipe.origin(column)?;
    std::ptr::eq(pick, recipe.streamed()?).then_some(index)
}

/// The Parquet type of the streamed input's column from which output column `column` comes.
pub fn streamed_type(recipe: &Recipe, column: usize) -> Option<TypePtr> {
    let part = &recipe.streamed()?.block.origin::<StoredBlock>()?.part;
    let leaf = part.leaves(streamed_column(recipe, column)?).start;
    Some(part.file().metadata.file_metadata().schema_descr().get_column_root_ptr(leaf))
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
    pub fn begin(recipe: &Recipe, columns: &Columns, compression: Compression) -> Option<Self> {
        let (StoredBlock { part, .. }, 0) = streamed_range(recipe)? else { return None };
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
            let source = streamed_column(recipe, index)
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
        let is_same = |(column, source): (usize, &Option<usize>)| {
            source.is_none() || streamed_column(recipe, column) == *source
        };
        streamed_range(recipe)
            .is_some_and(|(block, start)| Arc::ptr_eq(&block.part, &self.part) && start == row)
            && self.sources.iter().enumerate().all(is_same)
    }

    /// The chunks of a column of the part. Pages that are read or rewritten take their size from `memory`.
    pub fn chunks(
        &self,
        source: usize,
        compressor: &mut Compressor,
        memory: &mut usize,
    ) -> Result<Vec<Chunk>> {
        let file = self.part.file();
        file.guard(|| {
            let copy = |(leaf, pages): (usize, &Arc<Pages>)| {
                let (stored, order) =
                    (file.chunk(self.part.group, leaf), file.metadata.file_metadata().column_order(leaf));
                pages.all().try_for_each(|page| page.verify_checksum(&file.storage))?;
                let mut chunk = Chunk::stored(&file.name, &file.storage, stored, Pages::clone(pages), order)?;
                if let Some((width, bytes)) =
                    wasteful_dictionary(stored, pages).filter(|&(_, bytes)| 2 * bytes <= *memory)
                {
                    *memory -= bytes;
                    drop_dictionary(file, stored, width, &mut chunk, compressor)?;
                }
                // Lanes read in parallel, while the file is written by one at a time.
                for piece in &mut chunk.pieces {
                    if let Piece::Stored { storage, range, .. } = piece
                        && let Some(left) = memory.checked_sub((range.end - range.start) as usize)
                    {
                        (*piece, *memory) = (Piece::Memory(storage.read(range.clone())?), left);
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
    file: &ParquetFile,
    stored: &ColumnChunkMetaData,
    width: usize,
    chunk: &mut Chunk,
    compressor: &mut Compressor,
) -> Decoded<()> {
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
    let entries = file.page(stored, &dictionary)?.buffer().clone();
    let defined = stored.column_descr().max_def_level() as u32;
    chunk.pieces.clear();
    for info in &mut chunk.pages.data {
        if !info.is_coded() {
            let (name, storage) = (file.name.as_str().into(), file.storage.clone());
            chunk.pieces.push(Piece::Stored { name, storage, range: info.range() });
            continue;
        }
        let mut page = OpenPage::new(file.page(stored, info)?, stored.column_descr())?;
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
        chunk.pieces.push(Piece::Memory(plain.bytes));
    }
    Ok(())
}
