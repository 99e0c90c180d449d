//! Blocks, facts and skipping.

use std::sync::Arc;

use arrow_array::builder::{Int64Builder, ListBuilder};
use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow_schema::{DataType, Field, Schema};
use parquet::basic::Encoding;
use parquet::file::metadata::SortingColumn;
use parquet::file::properties::{EnabledStatistics, WriterPropertiesBuilder, WriterVersion};
use runjoin::Source;
use runjoin_arrays::size::plain_bytes;
use runjoin_table::source::ScanRequest;
use runjoin_testkit::generate::Gen;
use runjoin_testkit::read::rows;
use runjoin_testkit::{Value, seeds};

use crate::files::*;

fn numbers(values: impl Iterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

fn texts(values: impl Iterator<Item = String>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(values))
}

/// Neither size statistics nor page indexes, as from an older writer.
fn bare(properties: WriterPropertiesBuilder) -> WriterPropertiesBuilder {
    properties.set_statistics_enabled(EnabledStatistics::None).set_offset_index_disabled(true)
}

fn random_file(random: &mut Gen, most_rows: usize) -> (RecordBatch, bytes::Bytes) {
    use DataType::*;
    let item = |data_type| Arc::new(Field::new("item", data_type, true));
    let types = [
        Int8,
        Int64,
        UInt32,
        Float64,
        Utf8,
        Utf8View,
        LargeBinary,
        Boolean,
        Decimal128(30, 2),
        FixedSizeBinary(3),
        List(item(Utf8)),
        List(item(List(item(Int32)))),
    ];
    let fields: Vec<_> = (0..=random.below(3))
        .map(|n| {
            let data_type = random.pick(&types);
            random.field(&format!("c{n}"), data_type)
        })
        .collect();
    let len = 1 + random.below(most_rows);
    let columns = fields.iter().map(|field| {
        let (pool, run) = (random.values(field, 60), random.pick(&[1, 1, 90]));
        let values =
            (0..len.div_ceil(run)).flat_map(|_| vec![random.pick(&pool); run]).take(len).collect::<Vec<_>>();
        random.array(field, &values).unwrap()
    });
    let columns = columns.collect();
    let batch = RecordBatch::try_new(Arc::new(Schema::new(fields)), columns).unwrap();
    let properties = snappy()
        .set_compression(
            random.pick(&[parquet::basic::Compression::SNAPPY, parquet::basic::Compression::UNCOMPRESSED]),
        )
        .set_writer_version(random.pick(&[WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0]))
        .set_dictionary_enabled(!random.one_in(4))
        .set_dictionary_page_size_limit(random.pick(&[100, 1 << 20, 1 << 20]))
        .set_write_batch_size(random.pick(&[7, 1024]))
        .set_data_page_row_count_limit(random.pick(&[50, 20_000]))
        .set_max_row_group_row_count(Some(random.pick(&[most_rows / 3, most_rows])));
    let file = written_by_crate(&batch, if random.one_in(2) { bare(properties) } else { properties });
    (batch, file)
}

#[test]
fn blocks_decode_in_any_order_and_keep_their_limits() {
    seeds::check_each(seeds::chosen(0..150), |seed| {
        let random = &mut Gen::new(seed);
        let (batch, file) = random_file(random, 1500);
        let (source, expected) = (open(&file).unwrap(), rows(&[batch]));
        let mut request = request(&source, random.pick(&[9, 200, 5000]), random.pick(&[300, 6000, AMPLE]));
        request.key_columns = random.below(2);
        let mut start = 0;
        let blocks = parts(&source, &request).unwrap().concat().into_iter();
        let mut blocks: Vec<_> = blocks.map(|block| (0, block)).collect();
        blocks.iter_mut().for_each(|(first, block)| (*first, start) = (start, start + block.rows()));
        assert_eq!(start, expected.len());
        if random.one_in(2) {
            random.shuffle(&mut blocks);
        }
        blocks.retain(|_| !random.one_in(3));
        for (first, block) in blocks {
            assert_eq!(rows_of(&block).unwrap(), expected[first..first + block.rows()]);
            // The size of runs and dictionaries, expanded, is only an estimate.
            let arrays = block.arrays(block.width()).unwrap();
            let bytes: usize = arrays[request.key_columns..].iter().map(|array| plain_bytes(array)).sum();
            assert!(block.rows() <= request.block_rows);
            assert!(
                block.rows() == 1 || bytes <= request.block_bytes + request.block_bytes / 16,
                "{bytes} bytes"
            );
        }
        Ok(())
    });
}

#[test]
fn a_few_long_values_make_only_their_own_blocks_short() {
    const ROWS: usize = 40_000;
    const LONG: usize = 100_000;
    let is_long = |row: usize| (20_000..20_060).contains(&row);
    let text =
        texts((0..ROWS).map(|row| if is_long(row) { "x".repeat(LONG) } else { format!("{}", row % 500) }));
    let mut lists = ListBuilder::new(Int64Builder::new());
    (0..ROWS).for_each(|row| lists.append_value(vec![Some(1); if is_long(row) { LONG / 8 } else { 1 }]));
    let plain = || snappy().set_dictionary_enabled(false);
    let cases = [
        (text.clone(), snappy()),
        (text.clone(), bare(snappy())),
        (text.clone(), plain()),
        (text.clone(), bare(plain().set_encoding(Encoding::DELTA_BYTE_ARRAY))),
        (text, plain().set_encoding(Encoding::DELTA_LENGTH_BYTE_ARRAY)),
        (Arc::new(lists.finish()), bare(snappy())),
    ];
    for (case, (column, properties)) in cases.into_iter().enumerate() {
        let source = open(&written_by_crate(&table([("v", column)]), properties)).unwrap();
        let blocks = parts(&source, &request(&source, 8192, 1 << 19)).unwrap().concat();
        assert_eq!(blocks.iter().map(|block| block.rows()).sum::<usize>(), ROWS);
        assert!(blocks.len() < 100, "case {case}: {} blocks", blocks.len());
        assert!(blocks.iter().all(|block| block.column(0).unwrap().bytes() <= 1 << 19), "case {case}");
    }
}

#[test]
fn facts_give_the_decoded_size_of_a_tiny_file() {
    let batch = table([(
        "v",
        texts((0..20_000).map(|row| if row < 300 { row.to_string() } else { "x".repeat(1000) })),
    )]);
    for properties in [snappy(), bare(snappy())] {
        let file = written_by_crate(&batch, properties);
        let source = open(&file).unwrap();
        let facts = source.facts(&request(&source, 1, 1).columns).unwrap();
        assert!(file.len() < 10_000);
        assert_eq!(facts.rows, Some(20_000));
        assert!((18_000_000..22_000_000).contains(&facts.bytes.unwrap()), "{facts:?}");
    }
}

#[test]
fn columns_whose_pages_do_not_fit_together_still_read() {
    let column = |n: usize| (n.to_string(), texts((0..300).map(|row| format!("{:>3000}", row * n))));
    let batch = RecordBatch::try_from_iter((1..=30).map(column)).unwrap();
    let source = open(&written_by_crate(&batch, snappy())).unwrap();
    let request = request(&source, 40, AMPLE);
    assert!(source.facts(&request.columns).unwrap().part_bytes < 15 << 20);
    assert!(all_rows(&source, &request).unwrap() == rows(&[batch]));
}

#[test]
fn a_very_large_row_group_is_several_parts() {
    let batch = table([("k", numbers((0..1_400_000).map(|row| row / 1000)))]);
    let source = open(&written_by_crate(&batch, snappy().set_max_row_group_row_count(None))).unwrap();
    let parts = parts(&source, &request(&source, 1 << 16, AMPLE)).unwrap();
    assert!(parts.len() > 4);
    let blocks = parts.concat().into_iter().map(|block| table([("k", block.arrays(1).unwrap().remove(0))]));
    assert_eq!(whole(&blocks.collect::<Vec<_>>()), batch);
}

#[test]
fn keys_in_long_runs_are_read_as_runs() {
    let batch = table([("k", numbers((0..50_000).map(|row| row / 100)))]);
    let source = open(&written_by_crate(&batch, snappy())).unwrap();
    let request = ScanRequest { key_columns: 1, ..request(&source, 1 << 16, AMPLE) };
    let keys = parts(&source, &request).unwrap()[0][0].arrays(1).unwrap().remove(0);
    assert_eq!(runjoin_arrays::runs::Runs::of(&keys).unwrap().ends.len(), 500);
}

#[test]
fn declared_order_is_passed_on_as_far_as_it_ascends() {
    let batch = table([("a", numbers(0..9)), ("b", numbers(0..9)), ("c", numbers(0..9))]);
    let sort = |column_idx, descending| SortingColumn { column_idx, descending, nulls_first: false };
    let properties = snappy().set_sorting_columns(Some(vec![sort(2, false), sort(0, true), sort(1, false)]));
    assert_eq!(open(&written_by_crate(&batch, properties)).unwrap().facts(&[]).unwrap().sorted_by, [2]);
}

#[test]
fn skipped_rows_are_of_no_use_and_are_counted_exactly() {
    let mut total_skipped = 0;
    for seed in 0..60 {
        let random = &mut Gen::new(seed);
        let mut key = |offset: i64| -> Vec<Option<i64>> {
            let nulls = random.pick(&[usize::MAX, usize::MAX, 30]);
            (0..2000).map(|row| (!random.one_in(nulls)).then_some(row - offset)).collect()
        };
        let keys = [key(1000), key(0)];
        let [a, b] = keys.clone().map(|values| Arc::new(Int64Array::from(values)) as ArrayRef);
        let properties = snappy()
            .set_write_batch_size(50)
            .set_data_page_row_count_limit(100)
            .set_max_row_group_row_count(Some(700));
        let source =
            open(&written_by_crate(&table([("a", a), ("b", b), ("row", numbers(0..2000))]), properties))
                .unwrap();
        let (low, key_columns) = (random.below(2200) as i64 - 1100, 1 + random.below(2));
        let useful = low..=low + random.below(400) as i64;
        let useful_keys = [Some(useful.clone()), None][..key_columns].to_vec();
        let scan =
            source.scan(&ScanRequest { key_columns, useful_keys, ..request(&source, 64, AMPLE) }).unwrap();
        let mut read = std::collections::HashSet::new();
        for mut part in (0..).map_while(|index| scan.part(index).unwrap()) {
            while let Some(block) = part.next().unwrap() {
                read.extend(rows_of(&block).unwrap().into_iter().map(|mut row| row.remove(2)));
            }
        }
        let skipped: Vec<usize> = (0..2000).filter(|&row| !read.contains(&Value::int(row))).collect();
        assert!(
            skipped.iter().all(|&row| keys[0][row].is_none_or(|key| !useful.contains(&key))),
            "seed {seed}"
        );
        let null_keys =
            skipped.iter().filter(|&&row| keys[..key_columns].iter().any(|key| key[row].is_none()));
        assert_eq!(
            (scan.skipped().rows, scan.skipped().null_keys),
            (skipped.len() as u64, null_keys.count() as u64)
        );
        assert!(key_columns > 1 || read.len() <= 600, "seed {seed}");
        total_skipped += skipped.len();
    }
    assert!(total_skipped > 60_000);
}
