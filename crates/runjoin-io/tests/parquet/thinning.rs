//! Rows taken in stored form are those that decoding would give, and nothing is left of the others.

use std::cell::Cell;
use std::sync::Arc;

use arrow_array::types::Int64Type;
use arrow_array::*;
use arrow_schema::Schema;
use bytes::Bytes;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{Compression as Codec, CompressionCodec, Encoding};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::{EnabledStatistics, WriterPropertiesBuilder, WriterVersion};
use runjoin::{Result, Source};
use runjoin_arrays::gather::{Column, Selection, Shape};
use runjoin_io::Compression;
use runjoin_io::parquet::ParquetSource;
use runjoin_table::sink::WrittenBytes;
use runjoin_table::source::{Block, ScanRequest};
use runjoin_testkit::generate::Gen;
use runjoin_testkit::read::rows;
use runjoin_testkit::{ensure, seeds};

use crate::files::*;
use crate::forms::random_properties;
use crate::writing::check_statistics;

/// Writes each row of `source` as many `times` as that gives for its number. Unless `is_stored`, the rows are decoded
/// first, and so take the general path.
fn select(
    source: &ParquetSource,
    request: &ScanRequest,
    mut writer: Writer,
    is_stored: bool,
    times: impl Fn(usize) -> usize,
) -> Result<(Bytes, WrittenBytes)> {
    let mut first = 0;
    for part in parts(source, request)? {
        for block in part {
            let picked =
                (0..block.rows()).flat_map(|row| std::iter::repeat_n(row as u32, times(first + row)));
            let rows = Selection::of_rows(picked.collect());
            let rows = match rows.repeats() {
                _ if first % 3 == 1 => rows,
                Some(runs) => Selection::new(Shape::Repeats {
                    rows: runs.rows.indices().to_vec(),
                    ends: runs.ends.to_vec(),
                }),
                None => Selection::of_ranges(rows.indices().iter().map(|&row| row..row + 1)),
            };
            first += block.rows();
            let block =
                if is_stored { block } else { Block::new(block.rows(), block.arrays(block.width())?).into() };
            writer.push(&block, rows)?;
        }
        writer.end_part()?;
    }
    writer.finish_and_tell()
}

fn thinned(
    file: &Bytes,
    compression: Option<Compression>,
    times: impl Fn(usize) -> usize,
) -> (Bytes, WrittenBytes) {
    let source = open(file).unwrap();
    let writer = Writer::new(source.schema(), compression, AMPLE).unwrap();
    let request = ScanRequest { extra_part_bytes: AMPLE, ..request(&source, 6000, AMPLE) };
    select(&source, &request, writer, true, times).unwrap()
}

/// How often each of `len` rows comes: in stretches that are whole, dropped, sieved or repeated.
fn random_times(random: &mut Gen, len: usize) -> Vec<usize> {
    let (mut times, kinds) = (Vec::new(), random.pick(&[2, 4, 6]));
    while times.len() < len {
        let (kind, end) = (random.below(kinds), times.len() + 1 + random.below(len));
        times.resize_with(end, || match kind {
            0 => 1,
            1 => usize::from(!random.one_in(10)),
            2 => 0,
            3 => usize::from(random.one_in(40)),
            4 => random.below(3),
            _ => 1 + 30 * usize::from(random.one_in(200)),
        });
    }
    times
}

/// A column of any type in any physical form, unless the crate cannot write it.
fn random_file(random: &mut Gen) -> Option<Bytes> {
    let depth = random.below(4);
    let data_type = random.data_type(depth);
    let field = random.field("v", data_type);
    let distinct = random.pick(&[3, 40, 40, 900]);
    let pool = random.values(&field, distinct);
    let pool = Column::new(random.array(&field, &pool)?);
    let count = random.pick(&[70, 2000, if depth < 2 { 20_000 } else { 9000 }]);
    let array = pool
        .take_all(&Selection::of_rows((0..count).map(|_| random.below(distinct) as u32).collect()))
        .ok()?;
    let batch = RecordBatch::try_new(Schema::new([field]).into(), vec![array]).ok()?;
    let write = || -> parquet::errors::Result<Vec<u8>> {
        let stored = ArrowSchemaConverter::new().convert(batch.schema_ref())?;
        let properties = random_properties(random, &stored).into_builder();
        let properties = properties.set_max_row_group_row_count(Some(random.pick(&[300, 8500, 1 << 20])));
        let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build()))?;
        writer.write(&batch)?;
        writer.into_inner()
    };
    let file = seeds::caught(|| { write }().map_err(|cause| cause.to_string())).ok()?.into();
    // It cannot read all that it writes.
    ParquetRecordBatchReaderBuilder::try_new(Bytes::clone(&file)).is_ok().then_some(file)
}

#[test]
fn any_type_and_ascending_selection_agrees_with_the_general_path() {
    let (chosen, thinned_files) = (seeds::chosen(0..250), Cell::new(0));
    seeds::check_each(chosen, |seed| {
        let random = &mut Gen::new(seed);
        let Some(file) = random_file(random) else { return Ok(()) };
        let source = open(&file).unwrap();
        let (field, times) = (source.schema().field(0).clone(), random_times(random, 20_000));
        let extra_part_bytes = random.pick(&[0, AMPLE]);
        let request = ScanRequest { extra_part_bytes, ..request(&source, random.pick(&[500, 7000]), AMPLE) };
        let (compression, lane_bytes) =
            (random.pick(&[None, None, Some(Compression::Zstd)]), random.pick(&[0, AMPLE]));
        let write = |is_stored| {
            let writer = Writer::new(source.schema(), compression, lane_bytes)?;
            select(&source, &request, writer, is_stored, |row| times[row])
        };
        // The general path refuses some types and values, which other tests cover.
        let Ok((general, _)) = write(false) else { return Ok(()) };
        let (stored, written) = write(true).map_err(|error| format!("{field}: {error}"))?;
        let (expected, (batches, metadata)) = (rows(&read_by_crate(&general).0), read_by_crate(&stored));
        ensure!(rows(&batches) == expected, "{field}");
        if written.copied == 0 {
            check_statistics(&metadata, &open(&stored).unwrap().schema(), &expected);
        }
        thinned_files.set(thinned_files.get() + usize::from(written.thinned > 0));
        Ok(())
    });
    assert!(thinned_files.get() > 0);
}

#[test]
fn rows_longer_than_a_window_or_a_page_repeat_whole() {
    let list = |row: i64| {
        Some((0..[20_000, 3, 8189, 0, 8192][row as usize % 5]).map(move |item| Some(item % (50 + row))))
    };
    let batch =
        table([("v", Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>((0..15).map(list))))]);
    for has_dictionary in [true, false] {
        let file = written_by_crate(&batch, snappy().set_dictionary_enabled(has_dictionary));
        let times = |row: usize| (row + 2) % 4;
        let (output, written) = thinned(&file, None, times);
        let picked = UInt32Array::from_iter_values((0..15).flat_map(|row| vec![row as u32; times(row)]));
        let expected = arrow_select::take::take_record_batch(&batch, &picked).unwrap();
        assert!(whole(&read_by_crate(&output).0) == expected && written.encoded == 0);
    }
}

fn secrets(count: usize, is_secret: impl Fn(usize) -> bool) -> RecordBatch {
    // They would be the least and the greatest.
    let text = |row: usize| match is_secret(row) {
        true => ["!SECRET", "~SECRET"][row % 2].to_owned(),
        false => format!("word {}", row % 300),
    };
    let texts: ArrayRef = Arc::new(StringArray::from_iter_values((0..count).map(text)));
    let item = Arc::new(arrow_schema::Field::new("item", texts.data_type().clone(), true));
    let lists =
        ListArray::new(item, arrow_buffer::OffsetBuffer::from_lengths(vec![1; count]), texts.clone(), None);
    table([("text", texts), ("list", Arc::new(lists))])
}

#[test]
fn nothing_of_a_dropped_row_is_left() {
    let is_secret = |row: usize| row == 7001 || row == 19_000;
    let has_secret = |file: &Bytes| file.windows(6).any(|bytes| bytes == b"SECRET");
    for has_dictionary in [true, false] {
        let properties = snappy()
            .set_compression(Codec::UNCOMPRESSED)
            .set_dictionary_enabled(has_dictionary)
            .set_bloom_filter_enabled(true)
            .set_data_page_row_count_limit(3000);
        let file = written_by_crate(&secrets(20_000, is_secret), properties);
        let (output, written) = thinned(&file, Some(Compression::None), |row| usize::from(!is_secret(row)));
        assert!(has_secret(&file) && !has_secret(&output) && written.copied + written.encoded == 0);
        let (batches, metadata) = read_by_crate(&output);
        assert_eq!(whole(&batches).num_rows(), 19_998);
        assert!(metadata.row_group(0).columns().iter().all(|chunk| chunk.bloom_filter_offset().is_none()));
    }
}

fn unique_text(count: usize, properties: WriterPropertiesBuilder) -> (RecordBatch, Bytes) {
    let text = |row: usize| format!("the text of row {:x}", row.wrapping_mul(0x2545_f491_4f6c_dd1d));
    let batch = table([("text", Arc::new(StringArray::from_iter_values((0..count).map(text))))]);
    let file = written_by_crate(&batch, properties.set_dictionary_enabled(false));
    (batch, file)
}

fn pages(file: &Bytes, metadata: &ParquetMetaData) -> Vec<Bytes> {
    let places = metadata.offset_index().unwrap()[0][0].page_locations().iter();
    places
        .map(|page| file.slice(page.offset as usize..).slice(..page.compressed_page_size as usize))
        .collect()
}

#[test]
fn a_page_that_loses_no_row_is_copied_and_one_that_keeps_none_is_not_read() {
    // runjoin writes no pages of version 2, so a copy shows.
    let properties = snappy().set_writer_version(WriterVersion::PARQUET_2_0).set_encoding(Encoding::PLAIN);
    let (batch, file) =
        unique_text(50_000, properties.set_write_batch_size(1000).set_data_page_row_count_limit(5000));
    let before = pages(&file, &read_by_crate(&file).1);
    let mut damaged = file.to_vec();
    let end_of_page = before[8].as_ptr_range().end as usize - file.as_ptr() as usize;
    damaged[end_of_page - 5000..end_of_page].fill(0xff);

    let is_kept = |row: usize| row != 22_222 && !(40_000..45_000).contains(&row);
    let (output, _) = thinned(&damaged.into(), None, |row| is_kept(row).into());
    let (batches, metadata) = read_by_crate(&output);
    let mask = BooleanArray::from_iter((0..50_000).map(is_kept));
    assert!(whole(&batches) == arrow_select::filter::filter_record_batch(&batch, &mask).unwrap());
    check_statistics(&metadata, &batch.schema(), &rows(&batches));
    let after = pages(&output, &metadata);
    // The first page tells whether a dictionary would pay.
    let copied: Vec<usize> = (0..10).filter(|&page| after.contains(&before[page])).collect();
    assert_eq!(copied, [1, 2, 3, 5, 6, 7, 9]);
}

#[test]
fn a_chunk_keeps_a_common_codec_unless_another_is_asked_for() {
    use CompressionCodec::*;
    for (stored, asked, expected) in [
        (ZSTD, None, ZSTD),
        (GZIP, None, GZIP),
        (LZ4_RAW, None, LZ4_RAW),
        (UNCOMPRESSED, None, UNCOMPRESSED),
        (BROTLI, None, SNAPPY),
        (LZ4, None, SNAPPY),
        (ZSTD, Some(Compression::Snappy), SNAPPY),
    ] {
        let (batch, file) = unique_text(9000, snappy().set_compression(stored.into()));
        let (output, written) = thinned(&file, asked, |_| 1);
        let (batches, metadata) = read_by_crate(&output);
        assert_eq!((whole(&batches), metadata.row_group(0).column(0).compression_codec()), (batch, expected));
        assert_eq!((written.copied > 0, written.thinned > 0), (stored == expected, stored != expected));
    }
}

#[test]
fn small_row_groups_are_copied_and_tiny_ones_joined() {
    for (group_rows, groups) in [(5000, 4), (100, 1)] {
        let properties = snappy().set_max_row_group_row_count(Some(group_rows));
        let (batch, file) = unique_text(20_000, properties.set_statistics_enabled(EnabledStatistics::Page));
        let (output, written) = thinned(&file, None, |_| 1);
        let (batches, metadata) = read_by_crate(&output);
        assert_eq!((whole(&batches), metadata.num_row_groups()), (batch, groups));
        assert_eq!((written.copied > 0, written.encoded), (groups > 1, 0));
    }
}

#[test]
fn a_snappy_fragment_that_loses_nothing_keeps_its_compressed_bytes() {
    let word = |at: usize| format!("{:x} ", (at.wrapping_mul(0x2545_f491_4f6c_dd1d) >> 20) % 5000);
    let text = |row: usize| {
        (row % 50 != 7).then(|| (0..row % 400).map(|at| word(1000 * row + at * at)).collect::<String>())
    };
    let batch = table([("text", Arc::new(StringArray::from_iter((0..4000).map(text))))]);
    let file =
        written_by_crate(&batch, snappy().set_dictionary_enabled(false).set_data_page_size_limit(1 << 30));
    let times = |row: usize| [0, 2].get(row % 900).copied().unwrap_or(1);
    let (output, _) = thinned(&file, None, times);
    let picked = UInt32Array::from_iter_values((0..4000).flat_map(|row| vec![row as u32; times(row)]));
    assert!(
        whole(&read_by_crate(&output).0) == arrow_select::take::take_record_batch(&batch, &picked).unwrap()
    );

    let samples: Vec<_> = file.chunks_exact(20_000).map(|bytes| &bytes[..200]).collect();
    let kept = samples.iter().filter(|sample| memchr::memmem::find(&output, sample).is_some()).count();
    // The first megabyte goes to find out whether a dictionary would pay.
    assert!(3 * kept > samples.len(), "{kept} of {}", samples.len());
}
