//! A finished column chunk, which does not yet know where in the file it will be.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{ColumnOrder, CompressionCodec, SortOrder, Type as Physical};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics as StoredStatistics;

use crate::parquet::format::FormatResult;
use crate::parquet::format::page::{PageInfo, Pages, byte_range};
use crate::parquet::format::page_index::read_column_index;
use crate::parquet::format::scratch::Scratch;
use crate::ranged::Contents;

/// Some of a chunk's bytes.
pub enum ChunkBytes {
    Memory(Bytes),
    /// Bytes that are read only as they are written, from the file that messages call `name`.
    InFile {
        name: Arc<str>,
        contents: Contents,
        range: Range<u64>,
    },
}

impl ChunkBytes {
    /// The bytes in `range` of the file called `name`. They are not read, but may be in memory already.
    pub fn of(name: &str, contents: &Contents, range: Range<u64>) -> Self {
        let in_memory = (range.end <= contents.len()).then(|| contents.in_memory(range.clone())).flatten();
        in_memory.map_or_else(
            || Self::InFile { name: name.into(), contents: contents.clone(), range },
            Self::Memory,
        )
    }

    /// Moves the bytes to `scratch`, if they are in memory.
    pub fn set_aside(&mut self, scratch: &mut Scratch) -> runjoin::Result<()> {
        let Self::Memory(bytes) = self else { return Ok(()) };
        let range = scratch.append(bytes)?;
        *self = Self::InFile { name: "a temporary file".into(), contents: scratch.contents(), range };
        Ok(())
    }
}

#[derive(Default)]
pub struct Statistics {
    /// The lower and upper bound, in their plain form.
    pub bounds: Option<(Vec<u8>, Vec<u8>)>,
    /// Whether each bound is one of the values.
    pub are_exact: (bool, bool),
    pub nulls: Option<u64>,
}

/// The way that a chunk came to be.
#[derive(Clone, Copy, Default)]
pub enum Making {
    Copied,
    Thinned,
    #[default]
    Encoded,
}

pub struct FinishedChunk {
    pub making: Making,
    pub codec: CompressionCodec,
    /// The bytes of `pages`, whose offsets mean nothing here.
    pub pieces: Vec<ChunkBytes>,
    pub pages: Pages,
    pub statistics: Statistics,
    /// The total length of its byte arrays.
    pub text_bytes: Option<u64>,
    pub column_index: Option<Bytes>,
    pub bloom_filter: Option<ChunkBytes>,
}

impl Default for FinishedChunk {
    fn default() -> Self {
        let (making, pieces, pages, statistics, text_bytes, column_index, bloom_filter) = Default::default();
        let codec = CompressionCodec::UNCOMPRESSED;
        Self { making, codec, pieces, pages, statistics, text_bytes, column_index, bloom_filter }
    }
}

impl FinishedChunk {
    /// The chunk of another file, with those of its statistics that hold under the order its type defines.
    pub fn stored(
        name: &str,
        contents: &Contents,
        chunk: &ColumnChunkMetaData,
        pages: Pages,
        order: ColumnOrder,
    ) -> FormatResult<Self> {
        let piece = |range| ChunkBytes::of(name, contents, range);
        let is_ordered =
            matches!(order, ColumnOrder::TYPE_DEFINED_ORDER(order) if order != SortOrder::UNDEFINED);
        // Before orders were declared, everything was compared as signed.
        let is_signed_integer = matches!(chunk.column_type(), Physical::INT32 | Physical::INT64)
            && chunk.column_descr().sort_order() == SortOrder::SIGNED;
        let mut statistics = Statistics::default();
        if let Some(stored) = chunk.statistics() {
            statistics.nulls = stored.null_count_opt();
            if is_signed_integer || (is_ordered && !stored.is_min_max_deprecated() && !has_nan(stored)) {
                let bounds = stored.min_bytes_opt().zip(stored.max_bytes_opt());
                statistics.bounds = bounds.map(|(low, high)| (low.to_vec(), high.to_vec()));
                statistics.are_exact = (stored.min_is_exact(), stored.max_is_exact());
            }
        }
        let column_index = match is_ordered || is_signed_integer {
            true => read_column_index(contents, chunk, &pages)?.map(|(bytes, _)| bytes),
            false => None,
        };
        let start = pages.all().next().map_or(0, |page| page.offset);
        Ok(Self {
            making: Making::Encoded,
            codec: chunk.compression_codec(),
            pieces: vec![piece(start..pages.data.last().map_or(start, |page| page.range().end))],
            pages,
            statistics,
            text_bytes: chunk.unencoded_byte_array_data_bytes().and_then(|bytes| bytes.try_into().ok()),
            column_index,
            bloom_filter: byte_range(chunk.bloom_filter_offset(), chunk.bloom_filter_length()).map(piece),
        })
    }

    /// These pages and then those of `next`, which has no dictionary. Their bounds are dropped.
    pub fn followed_by(mut self, next: Self) -> Self {
        let sum = |own: Option<u64>, theirs: Option<u64>| Some(own? + theirs?);
        let Pages { data, has_rows, rows, .. } = &mut self.pages;
        data.extend(
            next.pages.data.iter().map(|&page| PageInfo { first_row: *rows + page.first_row, ..page }),
        );
        (*rows, *has_rows) = (*rows + next.pages.rows, *has_rows && next.pages.has_rows);
        self.pieces.extend(next.pieces);
        Self {
            statistics: Statistics {
                nulls: sum(self.statistics.nulls, next.statistics.nulls),
                ..Default::default()
            },
            text_bytes: sum(self.text_bytes, next.text_bytes),
            column_index: None,
            ..self
        }
    }

    /// The memory that it holds.
    pub fn memory(&self) -> usize {
        let bytes = self.pieces.iter().map(|piece| match piece {
            ChunkBytes::Memory(bytes) => bytes.len(),
            ChunkBytes::InFile { .. } => 0,
        });
        bytes.sum::<usize>()
            + size_of_val(&self.pages.data[..])
            + self.column_index.as_ref().map_or(0, Bytes::len)
    }

    /// The most distinct values that it may have.
    pub fn most_entries(&self) -> usize {
        let plain = self.pages.data.iter().filter(|page| !page.is_coded());
        self.pages.dictionary.iter().chain(plain).map(|page| page.values as usize).sum()
    }
}

fn has_nan(statistics: &StoredStatistics) -> bool {
    match statistics {
        StoredStatistics::Float(s) => {
            [s.min_opt(), s.max_opt()].into_iter().flatten().any(|bound| bound.is_nan())
        }
        StoredStatistics::Double(s) => {
            [s.min_opt(), s.max_opt()].into_iter().flatten().any(|bound| bound.is_nan())
        }
        _ => false,
    }
}
