//! Pages that do not fit in memory, and are read by way of disk.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int8Array, RecordBatch, StringArray, StructArray};
use arrow_schema::{DataType, Field};
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::properties::{WriterProperties, WriterVersion};
use runjoin::{Error, Source};
use runjoin_arrays::size::plain_bytes;
use runjoin_runtime::limits::RowLimit;
use runjoin_table::source::ScanRequest;
use runjoin_testkit::generate::Gen;
use runjoin_testkit::read::values;
use runjoin_testkit::seeds;

use crate::files::*;

/// The leaves of a column share its memory, so among these a page of some 20 KB is already too large.
const FILLER_LEAVES: usize = 100;

/// A column of a random type, and a file that has it in large pages as the first member of a struct.
fn random_file(random: &mut Gen) -> (ArrayRef, Bytes) {
    use {DataType::*, Encoding::*};
    let list = |data_type| List(Arc::new(Field::new("item", data_type, true)));
    let texts = [DELTA_LENGTH_BYTE_ARRAY, DELTA_BYTE_ARRAY];
    let (leaf, encodings) = random.pick(&[
        (Utf8, texts),
        (Utf8View, texts),
        (LargeBinary, texts),
        (Int32, [DELTA_BINARY_PACKED, BYTE_STREAM_SPLIT]),
        (Int64, [DELTA_BINARY_PACKED; 2]),
        (Float64, [BYTE_STREAM_SPLIT; 2]),
        (FixedSizeBinary(9), [DELTA_BYTE_ARRAY, BYTE_STREAM_SPLIT]),
        (Boolean, [RLE; 2]),
    ]);
    let field = random.field("item", leaf.clone());
    let distinct = random.pick(&[20, 9000]);
    let pool = random.values(&field, distinct);
    let len = if leaf == Boolean { 200_000 } else { 20_000 };
    let items: Vec<_> = (0..len).map(|_| random.pick(&pool)).collect();
    let mut column = random.array(&field, &items).unwrap();
    // Some rows are empty, and some far longer than a piece.
    let depth = if leaf == Boolean { 2 } else { random.below(3) };
    for _ in 0..depth {
        let (mut lengths, mut left) = (Vec::new(), column.len());
        while left > 0 {
            lengths.push(left.min(if random.one_in(200) { 900 } else { random.below(24) }));
            left -= lengths[lengths.len() - 1];
        }
        let List(item) = list(column.data_type().clone()) else { unreachable!() };
        let nulls = lengths.iter().map(|&len| len > 0 || random.one_in(2)).collect();
        let offsets = arrow_buffer::OffsetBuffer::from_lengths(lengths);
        column = Arc::new(arrow_array::ListArray::new(item, offsets, column, Some(nulls)));
    }
    let filler: ArrayRef = Arc::new(Int8Array::new_null(column.len()));
    let members = [column.clone()].into_iter().chain(vec![filler; FILLER_LEAVES]).enumerate();
    let members = RecordBatch::try_from_iter(members.map(|(n, member)| (format!("m{n}"), member))).unwrap();
    let mut properties = WriterProperties::builder()
        .set_compression(random.pick(&[
            Compression::UNCOMPRESSED,
            Compression::SNAPPY,
            Compression::ZSTD(Default::default()),
            Compression::GZIP(Default::default()),
            Compression::BROTLI(Default::default()),
            Compression::LZ4,
            Compression::LZ4_RAW,
        ]))
        .set_writer_version(random.pick(&[WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0]))
        .set_data_page_row_count_limit(usize::MAX)
        .set_data_page_size_limit(random.pick(&[40_000, AMPLE]))
        .set_dictionary_page_size_limit(random.pick(&[100, 30_000, AMPLE]))
        .set_offset_index_disabled(random.one_in(2));
    if random.one_in(2) {
        let path = ["s", "m0"].into_iter().chain(["list", "item"].repeat(depth)).map(String::from);
        let path = parquet::schema::types::ColumnPath::new(path.collect());
        let encoding = random.pick(&[PLAIN, encodings[0], encodings[1]]);
        properties =
            properties.set_column_dictionary_enabled(path.clone(), false).set_column_encoding(path, encoding);
    }
    (column, written_by_crate(&table([("s", Arc::new(StructArray::from(members)))]), properties))
}

#[test]
fn every_codec_encoding_and_shape_reads_in_any_order() {
    let (seeds, cut) = (seeds::chosen(0..40), std::cell::Cell::new(0));
    seeds::check_each(seeds.clone(), |seed| {
        let random = &mut Gen::new(seed);
        let (column, file) = random_file(random);
        let (source, expected) = (open(&file).unwrap(), values(&column));
        let request = request(&source, random.pick(&[700, 5000]), random.pick(&[200_000, AMPLE]));
        let nowhere = ScanRequest { spill_dir: Some("/no/such/folder".into()), ..request.clone() };
        let first = parts(&source, &nowhere).and_then(|parts| parts[0][0].arrays(1));
        cut.set(cut.get() + usize::from(matches!(first, Err(Error::Io { .. }))));

        let (mut blocks, mut end) = (Vec::new(), 0);
        for block in parts(&source, &request).unwrap().concat() {
            end += block.rows();
            blocks.push((end - block.rows()..end, block));
        }
        assert_eq!(end, expected.len());
        if random.one_in(2) {
            random.shuffle(&mut blocks);
        }
        for (rows, block) in blocks {
            let members = block.arrays(1).unwrap().remove(0);
            let read = arrow_array::cast::as_struct_array(&members).column(0);
            assert!(values(read) == expected[rows]);
            assert!(plain_bytes(read) <= request.block_bytes);
        }
        Ok(())
    });
    assert!(seeds != (0..40) || cut.get() >= 25, "only {} files needed the disk", cut.get());
}

#[test]
fn damage_is_blamed_on_the_file() {
    seeds::check_each(seeds::chosen(100..112), |seed| {
        let random = &mut Gen::new(seed);
        let file = random_file(random).1;
        let metadata = ParquetMetaDataReader::new().parse_and_finish(&file).unwrap();
        let chunk = metadata.row_group(0).column(0).byte_range();
        for _ in 0..8 {
            let mut damaged = file.to_vec();
            let reach = random.pick(&[60, chunk.1]).min(chunk.1);
            damaged[chunk.0 as usize + random.below(reach as usize)] = random.below(256) as u8;
            let source = open(&damaged).unwrap();
            let blocks = parts(&source, &request(&source, 1 << 16, AMPLE));
            match blocks
                .and_then(|parts| parts.concat().iter().try_for_each(|block| block.arrays(1).map(drop)))
            {
                Ok(()) => {}
                Err(Error::Data(message)) if message.starts_with("test.parquet") => {}
                Err(other) => return Err(format!("{other:?}")),
            }
        }
        Ok(())
    });
}

fn one_page_a_group(lengths: &[usize], group_rows: usize) -> Bytes {
    let texts = StringArray::from_iter_values(lengths.iter().map(|&len| "x".repeat(len)));
    let properties = snappy()
        .set_dictionary_enabled(false)
        .set_data_page_size_limit(AMPLE)
        .set_max_row_group_row_count(Some(group_rows));
    written_by_crate(&table([("v", Arc::new(texts))]), properties)
}

#[test]
fn a_large_page_needs_little_memory_and_with_more_no_disk() {
    let source = open(&one_page_a_group(&[1000; 12_000], 12_000)).unwrap();
    let request = request(&source, 1 << 16, 1 << 20);
    let facts = source.facts(&request.columns).unwrap();
    assert!(facts.part_bytes < 2 << 20, "{facts:?}");
    assert_eq!(all_rows(&source, &request).unwrap().len(), 12_000);
    let (extra_part_bytes, spill_dir) = (facts.extra_part_bytes, Some("/no/such/folder".into()));
    assert_eq!(
        all_rows(&source, &ScanRequest { extra_part_bytes, spill_dir, ..request }).unwrap().len(),
        12_000
    );
}

#[test]
fn a_refusal_is_for_the_largest_row_of_the_file() {
    let source = open(&one_page_a_group(&[5, 5 << 20, 5, 9 << 20], 2)).unwrap();
    let within = |mib: usize| {
        let row_limit = RowLimit::new(Some(mib << 20));
        parts(&source, &ScanRequest { row_limit, ..request(&source, 100, 1 << 20) }).map(drop)
    };
    let message = within(64).unwrap_err().to_string();
    let advised =
        message.split("JoinOptions::memory to ").nth(1).and_then(|rest| rest.split("MiB").next()).unwrap();
    within(advised.parse().unwrap()).unwrap();
    assert!(matches!(within(advised.parse::<usize>().unwrap() / 2), Err(Error::Memory(_))));
}
