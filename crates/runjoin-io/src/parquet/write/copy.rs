//! Copying the chunks of a column whose rows all come once and in order.

use parquet::basic::{CompressionCodec, Encoding, Type as Physical};
use parquet::file::metadata::ColumnChunkMetaData;
use runjoin::Result;

use super::chunk::{ChunkBytes, FinishedChunk, Making};
use super::compress::codec_of;
use super::settings::FileSettings;
use crate::parquet::format::page::Pages;
use crate::parquet::read::OpenPart;

/// Whether `chunk` is fit for the output as it is.
pub fn is_worth_copying(chunk: &ColumnChunkMetaData, settings: &FileSettings) -> bool {
    use CompressionCodec::*;
    let has_codec = match settings.asked_compression {
        Some(asked) => chunk.compression_codec() == codec_of(asked),
        // Many readers lack Brotli, and they disagree on what the older LZ4 is.
        None => matches!(chunk.compression_codec(), UNCOMPRESSED | SNAPPY | GZIP | ZSTD | LZ4_RAW),
    };
    has_codec && !has_wasteful_dictionary(chunk)
}

/// Whether its numbers would take less if they were plain, even uncompressed. Some writers use a dictionary whatever
/// the values.
fn has_wasteful_dictionary(chunk: &ColumnChunkMetaData) -> bool {
    let plain = match chunk.column_type() {
        Physical::INT32 | Physical::FLOAT => chunk.num_values().saturating_mul(4),
        Physical::INT64 | Physical::DOUBLE => chunk.num_values().saturating_mul(8),
        _ => return false,
    };
    chunk.encodings().any(|own| matches!(own, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY))
        && chunk.bloom_filter_offset().is_none()
        && chunk.compressed_size() > plain.saturating_add(plain / 16)
}

/// The chunks of `column` of `part`. Those that are read now take their size from `memory`.
pub fn chunks(part: &OpenPart, column: usize, memory: &mut usize) -> Result<Vec<FinishedChunk>> {
    let file = part.file();
    file.guard(|| {
        let mut chunks = Vec::new();
        for (leaf, pages) in part.leaves(column).zip(part.pages(column)?) {
            let (stored, order) =
                (file.chunk(part.group, leaf), file.metadata.file_metadata().column_order(leaf));
            pages.all().try_for_each(|page| page.verify_checksum(&pages.contents))?;
            let mut chunk =
                FinishedChunk::stored(&file.name, &pages.contents, stored, Pages::clone(pages), order)?;
            // Lanes read in parallel, while the file is written by one at a time.
            for piece in &mut chunk.pieces {
                if let ChunkBytes::InFile { contents, range, .. } = piece
                    && let Some(left) = memory.checked_sub((range.end - range.start) as usize)
                {
                    (*piece, *memory) = (ChunkBytes::Memory(contents.read(range.clone())?), left);
                }
            }
            chunks.push(FinishedChunk { making: Making::Copied, ..chunk });
        }
        Ok(chunks)
    })
}
