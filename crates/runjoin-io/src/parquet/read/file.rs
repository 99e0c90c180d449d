//! An open file: its footer, its columns and how it is cut into parts.

use std::ops::Range;
use std::sync::OnceLock;

use arrow_schema::{DataType, Field, Schema, SchemaRef};
use parquet::basic::Type as Physical;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use runjoin::Result;
use runjoin_runtime::error::contain_panic;

use super::cut::CutGroups;
use super::demand::Demand;
use super::footer;
use super::pages::ChunkPages;
use super::types::{self, Assembly};
use crate::parquet::format::page::chunk_range;
use crate::parquet::format::{Fault, FormatResult};
use crate::ranged::Contents;

/// Row groups up to this size stay whole, since only then can their chunks be copied. Writers stop at 2^20 rows.
const WHOLE_ROWS: usize = 5 << 18;
const WHOLE_BYTES: usize = 1 << 30;
/// The size of the pieces of larger ones.
const PIECE_ROWS: usize = 1 << 18;
const PIECE_BYTES: usize = 1 << 28;
/// Each piece reads its chunks' dictionaries again.
const LEAST_PIECE_ROWS: usize = 1 << 16;
/// Without an offset index, a piece of a list column is reached by decoding all that precedes it.
const UNINDEXED_PIECES: usize = 4;

/// A Parquet file whose footer has been read.
pub struct ParquetFile {
    pub name: String,
    pub contents: Contents,
    pub metadata: ParquetMetaData,
    pub schema: SchemaRef,
    pub columns: Vec<FileColumn>,
    pub parts: Vec<PartPlace>,
    pub cut_groups: CutGroups,
}

/// A field of the schema.
pub struct FileColumn {
    /// Its primitive columns, each of which has a chunk in every row group.
    pub leaves: Range<usize>,
    /// The decoded size of each of them.
    pub widths: Vec<Width>,
    pub demand: OnceLock<Demand>,
    /// About its size once decoded.
    pub decoded_bytes: OnceLock<u64>,
    pub assembly: Assembly,
}

/// What a primitive column takes in Arrow, apart from the contents of byte arrays.
#[derive(Clone, Copy, Debug)]
pub struct Width {
    /// Bytes for each row.
    pub row: usize,
    /// Bytes for each value, within lists of varying length.
    pub item: usize,
    /// Whether it holds byte arrays of varying length.
    pub is_text: bool,
}

/// The rows of a part.
#[derive(Clone, Debug)]
pub struct PartPlace {
    pub group: usize,
    pub rows: Range<usize>,
}

impl ParquetFile {
    /// Row groups are cut so that there are `least_parts`, as far as the pieces are of a useful size.
    pub fn open(name: String, contents: Contents, least_parts: usize) -> Result<Self> {
        let load = || Self::new(name.clone(), contents.clone(), footer::read(&contents)?, least_parts);
        contain_panic(&name, || load().map_err(|fault| fault.in_file(&name)))
    }

    fn new(
        name: String,
        contents: Contents,
        metadata: ParquetMetaData,
        least_parts: usize,
    ) -> FormatResult<Self> {
        let descriptor = metadata.file_metadata().schema_descr_ptr();
        let (mut parts, part_rows) =
            (Vec::new(), (metadata.file_metadata().num_rows().max(0) as usize) / least_parts.max(1));
        let part_rows = if least_parts > 1 { part_rows.max(LEAST_PIECE_ROWS) } else { usize::MAX };
        for (group, row_group) in metadata.row_groups().iter().enumerate() {
            parts.extend(pieces(row_group, part_rows)?.map(|rows| PartPlace { group, rows }));
        }
        let schema = Schema::empty().into();
        let mut file = Self {
            name,
            contents,
            metadata,
            schema,
            columns: Vec::new(),
            parts,
            cut_groups: CutGroups::default(),
        };
        let (schema, assemblies) = types::describe(&file)?;
        for (field, assembly) in schema.fields().iter().zip(assemblies) {
            let leaves = assembly.leaves.clone();
            let mut widths = Vec::new();
            add_widths(field.data_type(), Some(1), 0, &mut widths);
            if widths.len() != leaves.len() {
                // The reader leaves out parts of some malformed groups. Sizes are then a guess.
                widths = vec![Width { row: 8, item: 16, is_text: false }; leaves.len()];
            }
            for (width, leaf) in widths.iter_mut().zip(leaves.clone()) {
                width.is_text = descriptor.column(leaf).physical_type() == Physical::BYTE_ARRAY;
            }
            file.columns.push(FileColumn {
                leaves,
                widths,
                demand: OnceLock::new(),
                decoded_bytes: OnceLock::new(),
                assembly,
            });
        }
        file.schema = schema.into();
        Ok(file)
    }

    /// Runs a decoder of this file, and names the file in whatever goes wrong.
    pub fn guard<T>(&self, decode: impl FnOnce() -> FormatResult<T>) -> Result<T> {
        contain_panic(&self.name, || decode().map_err(|fault| fault.in_file(&self.name)))
    }

    /// Refuses a column whose values would be changed by reading them.
    pub fn check_readable(&self, column: usize) -> Result<()> {
        runjoin_arrays::meaning::check_readable(self.schema.field(column))
    }

    pub fn chunk(&self, group: usize, leaf: usize) -> &ColumnChunkMetaData {
        self.metadata.row_group(group).column(leaf)
    }

    pub fn group_rows(&self, group: usize) -> usize {
        self.metadata.row_group(group).num_rows() as usize
    }

    /// The row groups that have rows.
    pub fn groups(&self) -> impl Iterator<Item = usize> {
        (0..self.metadata.num_row_groups()).filter(|&group| self.group_rows(group) > 0)
    }

    /// Reads the page headers of a chunk, one by one.
    pub fn pages(&self, group: usize, leaf: usize) -> FormatResult<ChunkPages> {
        ChunkPages::read(self.contents.clone(), self.chunk(group, leaf), self.group_rows(group))
    }

    /// Reads a whole chunk at once. Its pages then need no more reads, to be measured, decoded or copied.
    pub fn prefetched_pages(&self, group: usize, leaf: usize) -> FormatResult<ChunkPages> {
        let chunk = self.chunk(group, leaf);
        ChunkPages::read(self.contents.prefetch(chunk_range(chunk)?)?, chunk, self.group_rows(group))
    }
}

fn pieces(
    group: &RowGroupMetaData,
    part_rows: usize,
) -> FormatResult<impl Iterator<Item = Range<usize>> + use<>> {
    let rows = usize::try_from(group.num_rows()).map_err(|_| "a row group has a negative size")?;
    // A page holds fewer than 2^31 values, and its header takes more than 8 bytes.
    let holds_rows = |chunk: &ColumnChunkMetaData| {
        chunk.num_values() >= group.num_rows() && chunk.compressed_size() >= group.num_rows() >> 28
    };
    if !group.columns().iter().all(holds_rows) {
        return Err("a row group has more rows than its columns".into());
    }
    if let Some(path) =
        group.columns().iter().find_map(|chunk| chunk.file_path().filter(|path| !path.is_empty()))
    {
        return Err(Fault::Invalid(format!("it only describes data in other files, such as {path:?}")));
    }
    let bytes = group.total_byte_size().max(0) as usize;
    let is_unindexed = |chunk: &ColumnChunkMetaData| {
        chunk.column_descr().max_rep_level() > 0 && chunk.offset_index_offset().is_none()
    };
    let most = if group.columns().iter().any(is_unindexed) { UNINDEXED_PIECES } else { 1 << 16 };
    let count = match rows <= WHOLE_ROWS && bytes <= WHOLE_BYTES {
        true => 1,
        false => rows.div_ceil(PIECE_ROWS).max(bytes.div_ceil(PIECE_BYTES)).min(most),
    };
    let step = rows.div_ceil(count.max((rows / part_rows).min(most))).max(1);
    Ok((0..rows).step_by(step).map(move |start| start..rows.min(start + step)))
}

/// Adds the widths of the leaves of `data_type`, of which a row has `count` values, or a varying number.
/// The first leaf also bears the `offsets` of the lists above it.
fn add_widths(data_type: &DataType, count: Option<usize>, offsets: usize, out: &mut Vec<Width>) {
    use DataType::*;
    let mut children = |fields: &[&Field], count, offsets| {
        for (position, field) in fields.iter().enumerate() {
            add_widths(field.data_type(), count, if position == 0 { offsets } else { 0 }, out);
        }
    };
    let bytes = match data_type {
        Struct(fields) => {
            return children(&fields.iter().map(AsRef::as_ref).collect::<Vec<_>>(), count, offsets);
        }
        FixedSizeList(item, size) => return children(&[item], count.map(|n| n * *size as usize), offsets),
        List(item) | Map(item, _) => return children(&[item], None, offsets + 4),
        LargeList(item) | ListView(item) | LargeListView(item) => {
            return children(&[item], None, offsets + 16);
        }
        Dictionary(codes, values) => {
            return add_widths(values, count, offsets + codes.primitive_width().unwrap_or(0), out);
        }
        Utf8 | Binary => 4,
        LargeUtf8 | LargeBinary => 8,
        Utf8View | BinaryView => 16,
        FixedSizeBinary(width) => *width as usize,
        other => other.primitive_width().unwrap_or(1),
    };
    out.push(match count {
        Some(count) => Width { row: count * bytes, item: 0, is_text: false },
        None => Width { row: 0, item: bytes + offsets, is_text: false },
    });
}
