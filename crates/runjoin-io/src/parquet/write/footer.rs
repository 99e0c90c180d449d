//! The page indexes and the footer, serialised as each row group is written.
//!
//! Kept as the crate's structures they would take about a kilobyte a chunk until the end, without bound. As
//! bytes they take a fifth of that, and beyond their share of memory they wait in a temporary file.

use std::io::{self, BufReader, Read, Write};
use std::path::PathBuf;

use parquet::arrow::{ARROW_SCHEMA_META_KEY, encode_arrow_schema};
use parquet::basic::SortOrder;
use parquet::file::metadata::{FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataWriter};
use parquet::schema::types::ColumnDescriptor;
use runjoin::{Error, Result};

use super::chunk::FinishedChunk;
use super::schema::WrittenColumns;
use crate::format::write_failed;
use crate::parquet::format::page::{PageInfo, encoding};
use crate::parquet::format::page_index::write_offset_index;
use crate::parquet::format::scratch::Scratch;
use crate::parquet::format::thrift::{Fields, ThriftReader, code, write_binary, write_integer};

const CREATED_BY: &str = concat!("runjoin version ", env!("CARGO_PKG_VERSION"));

/// Where a chunk was written.
pub struct Placed {
    pub offset: u64,
    /// The offset and length of its Bloom filter.
    pub bloom_filter: Option<(u64, u32)>,
}

/// Everything that follows the last row group.
pub struct Footer {
    sorting_leaves: Vec<usize>,
    column_indexes: Spool,
    offset_indexes: Spool,
    /// The row groups' metadata, as [`Gap`]s each followed by the bytes that precede that gap.
    groups: Spool,
    /// The metadata since the last gap.
    pending: Vec<u8>,
    chunk_count: usize,
    group_count: usize,
    rows: u64,
    /// For each column, the most distinct values in a row group.
    entries: Vec<usize>,
}

/// The end of a chunk's metadata, which says where its indexes are and so cannot be written until they are.
/// It is three lengths: of the bytes before it, of the offset index and of the column index.
type Gap = [u32; 3];

impl Footer {
    pub fn new(sorting_leaves: Vec<usize>, memory: usize, spill_dir: &Option<PathBuf>) -> Self {
        let spool = || Spool { file: Scratch::new(spill_dir.clone()), recent: Vec::new(), limit: memory / 6 };
        Self {
            sorting_leaves,
            column_indexes: spool(),
            offset_indexes: spool(),
            groups: spool(),
            pending: Vec::new(),
            chunk_count: 0,
            group_count: 0,
            rows: 0,
            entries: Vec::new(),
        }
    }

    /// Records a row group, whose chunks are those of the leaves of `columns`.
    pub fn add_group(
        &mut self,
        columns: &WrittenColumns,
        chunks: &[FinishedChunk],
        places: &[Placed],
    ) -> Result<()> {
        Fields::after(0, &mut self.pending).begin_list(1, code::STRUCT, chunks.len());
        for ((chunk, place), column) in chunks.iter().zip(places).zip(columns.descriptor.columns()) {
            let mut fields = Fields::after(0, &mut self.pending);
            fields.i64(2, 0);
            fields.nested(3, |fields| write_chunk(chunk, place, column, fields));
            let mut offset_index = Vec::new();
            if chunk.pages.has_rows && chunk.pages.data.iter().all(|page| page.values > 0) {
                write_offset_index(&chunk.pages, place.offset, &mut offset_index);
            }
            let column_index = chunk
                .column_index
                .as_deref()
                .filter(|_| !offset_index.is_empty() && has_order(column))
                .unwrap_or_default();
            let gap: Gap = [&self.pending[..], &offset_index, column_index].map(|bytes| bytes.len() as u32);
            self.groups.append(bytemuck::bytes_of(&gap))?;
            self.groups.append(&self.pending)?;
            self.offset_indexes.append(&offset_index)?;
            self.column_indexes.append(column_index)?;
            self.pending.clear();
        }
        let rows = chunks[0].pages.rows as u64;
        let pages = || chunks.iter().flat_map(|chunk| chunk.pages.all());
        let mut fields = Fields::after(1, &mut self.pending);
        fields.i64(2, pages().map(uncompressed_bytes).sum());
        fields.i64(3, rows);
        if !self.sorting_leaves.is_empty() {
            fields.structs(4, &self.sorting_leaves, |&leaf, sorting| {
                sorting.i32(1, leaf as u32);
                sorting.boolean(2, false); // descending
                sorting.boolean(3, false); // nulls first
            });
        }
        fields.i64(5, places[0].offset);
        fields.i64(6, pages().map(PageInfo::stored_bytes).sum());
        self.pending.push(0);

        self.entries.resize(columns.each.len(), 0);
        for (entries, column) in self.entries.iter_mut().zip(&columns.each) {
            *entries = chunks[column.leaves.clone()]
                .iter()
                .map(FinishedChunk::most_entries)
                .fold(*entries, usize::max);
        }
        self.chunk_count += chunks.len();
        self.group_count += 1;
        self.rows += rows;
        Ok(())
    }

    /// Writes the rest of a file that so far has `position` bytes.
    pub fn write(&mut self, columns: &WrittenColumns, position: u64, out: &mut dyn Write) -> Result<()> {
        self.entries.resize(columns.each.len(), 0);
        let (head, tail) = self.around_row_groups(columns)?;
        let len = self.write_metadata(head, &tail, position, out).map_err(write_failed)?;
        let len = i32::try_from(len).map_err(|_| {
            Error::Memory("the output has too many row groups for a Parquet footer; raise --memory".into())
        })?;
        out.write_all(&[len.to_le_bytes(), *b"PAR1"].concat()).map_err(write_failed)
    }

    /// Writes the indexes and the metadata, and returns the length of the latter.
    fn write_metadata(
        &self,
        mut bytes: Vec<u8>,
        tail: &[u8],
        position: u64,
        out: &mut dyn Write,
    ) -> io::Result<usize> {
        let mut next_column_index = position;
        let mut next_offset_index = position + io::copy(&mut self.column_indexes.reader(), out)?;
        io::copy(&mut self.offset_indexes.reader(), out)?;
        let mut fields = Fields::after(2, &mut bytes);
        fields.i64(3, self.rows);
        fields.begin_list(4, code::STRUCT, self.group_count);
        let (mut groups, mut written) = (BufReader::new(self.groups.reader()), 0);
        for _ in 0..self.chunk_count {
            let mut gap = Gap::default();
            groups.read_exact(bytemuck::bytes_of_mut(&mut gap))?;
            groups.by_ref().take(gap[0].into()).read_to_end(&mut bytes)?;
            let mut fields = Fields::after(3, &mut bytes);
            for (id, next, len) in [(4, &mut next_offset_index, gap[1]), (6, &mut next_column_index, gap[2])]
            {
                if len > 0 {
                    fields.i64(id, *next);
                    fields.i32(id + 1, len);
                    *next += u64::from(len);
                }
            }
            bytes.push(0);
            out.write_all(&bytes)?;
            written += bytes.drain(..).len();
        }
        let rest = [&bytes, &self.pending, tail].concat();
        out.write_all(&rest)?;
        Ok(written + rest.len())
    }

    /// The file's metadata before its row count and after its row groups, cut from that of a file with no rows.
    fn around_row_groups(&self, columns: &WrittenColumns) -> Result<(Vec<u8>, Vec<u8>)> {
        let schema = columns.arrow_schema(&self.entries);
        let pairs = schema.metadata().iter().filter(|(key, _)| *key != ARROW_SCHEMA_META_KEY);
        let mut pairs: Vec<_> = pairs.map(|(key, value)| KeyValue::new(key.clone(), value.clone())).collect();
        pairs.sort_by(|a, b| a.key.cmp(&b.key));
        pairs.push(KeyValue::new(ARROW_SCHEMA_META_KEY.into(), encode_arrow_schema(&schema)));
        let file =
            FileMetaData::new(1, 0, Some(CREATED_BY.into()), Some(pairs), columns.descriptor.clone(), None);
        let mut bytes = Vec::new();
        ParquetMetaDataWriter::new(&mut bytes, &ParquetMetaData::new(file, Vec::new()))
            .finish()
            .map_err(|cause| Error::Data(format!("cannot write the output's schema as Parquet: {cause}")))?;
        let (mut reader, mut ends) = (ThriftReader(&bytes), [0; 16]);
        let parsed = reader.fields(|reader, id, code| {
            reader.skip(code)?;
            *ends.get_mut(id as usize)? = bytes.len() - reader.0.len();
            Some(())
        });
        parsed.expect("the crate writes valid metadata");
        Ok((bytes[..ends[2]].to_vec(), bytes[ends[4]..bytes.len() - reader.0.len()].to_vec()))
    }
}

/// Intervals and geometries have no order, and so no bounds.
fn has_order(column: &ColumnDescriptor) -> bool {
    column.sort_order() != SortOrder::UNDEFINED
}

fn uncompressed_bytes(page: &PageInfo) -> u64 {
    u64::from(page.header_bytes) + u64::from(page.uncompressed_bytes)
}

/// Writes the fields of the format's `ColumnMetaData`.
fn write_chunk(chunk: &FinishedChunk, place: &Placed, column: &ColumnDescriptor, out: &mut Fields) {
    let pages = &chunk.pages;
    let mut kinds: Vec<(u8, u8)> = pages.all().map(|page| (page.kind, page.encoding)).collect();
    kinds.sort_unstable();
    let kinds: Vec<&[(u8, u8)]> = kinds.chunk_by(|a, b| a == b).collect();
    let mut encodings: Vec<u8> = kinds.iter().map(|alike| alike[0].1).chain([encoding::RLE]).collect();
    encodings.sort_unstable();
    encodings.dedup();

    out.i32(1, column.physical_type() as i32);
    out.list(2, code::I32, &encodings, |&encoding, out| write_integer(encoding.into(), out));
    out.list(3, code::BINARY, column.path().parts(), |name, out| write_binary(name.as_bytes(), out));
    out.i32(4, chunk.codec as i32);
    out.i64(5, pages.data.iter().map(|page| u64::from(page.values)).sum());
    out.i64(6, pages.all().map(uncompressed_bytes).sum());
    out.i64(7, pages.all().map(PageInfo::stored_bytes).sum());
    out.i64(9, place.offset + pages.dictionary.map_or(0, |page| page.stored_bytes()));
    if pages.dictionary.is_some() {
        out.i64(11, place.offset);
    }
    out.nested(12, |out| {
        if let Some(nulls) = chunk.statistics.nulls {
            out.i64(3, nulls);
        }
        if let Some((low, high)) = chunk.statistics.bounds.as_ref().filter(|_| has_order(column)) {
            out.binary(5, high);
            out.binary(6, low);
            out.boolean(7, chunk.statistics.are_exact.1);
            out.boolean(8, chunk.statistics.are_exact.0);
        }
    });
    out.structs(13, &kinds, |alike, out| {
        out.i32(1, alike[0].0);
        out.i32(2, alike[0].1);
        out.i32(3, alike.len() as u32);
    });
    if let Some((offset, len)) = place.bloom_filter {
        out.i64(14, offset);
        out.i32(15, len);
    }
    if let Some(bytes) = chunk.text_bytes {
        out.nested(16, |out| out.i64(1, bytes));
    }
}

/// Bytes in memory up to a limit, and beyond it in a temporary file.
struct Spool {
    file: Scratch,
    recent: Vec<u8>,
    limit: usize,
}

impl Spool {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        if self.recent.len() + bytes.len() > self.limit {
            self.file.append(&self.recent)?;
            self.recent.clear();
        }
        self.recent.extend_from_slice(bytes);
        Ok(())
    }

    fn reader(&self) -> impl Read {
        self.file.contents().stream_from(0).chain(&self.recent[..])
    }
}
