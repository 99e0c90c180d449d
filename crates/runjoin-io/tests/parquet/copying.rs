//! Column chunks are copied exactly when their rows all come once and in order.

use std::sync::Arc;

use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::*;
use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::file::metadata::ParquetMetaData;
use runjoin::{Cancel, Join, JoinKind, JoinOptions, Source, Strategy, TableSource};
use runjoin_arrays::gather::Selection;
use runjoin_io::Compression;
use runjoin_testkit::generate::Gen;
use runjoin_testkit::read::rows;
use runjoin_testkit::seeds;
use runjoin_testkit::updated;

use crate::files::*;
use crate::writing::{check_statistics, random_selection};

const GROUP_ROWS: usize = 17_000;

fn scrambled(row: usize) -> i64 {
    (row as i64).wrapping_mul(0x2545_f491_4f6c_dd1d)
}

/// Two row groups, in an encoding that runjoin never chooses, so that a copy shows.
fn input() -> (RecordBatch, Bytes) {
    let all = || 0..2 * GROUP_ROWS;
    let batch = table([
        ("k", Arc::new(Int64Array::from_iter_values(all().map(|row| row as i64 / 4)))),
        (
            "text",
            Arc::new(StringArray::from_iter(
                all().map(|row| (row % 9 > 0).then(|| (scrambled(row) % 99).to_string())),
            )),
        ),
        (
            "list",
            Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(
                all().map(|row| Some(vec![Some(1); row % 3])),
            )),
        ),
    ]);
    let properties = snappy()
        .set_column_dictionary_enabled("k".into(), false)
        .set_column_encoding("k".into(), Encoding::DELTA_BINARY_PACKED)
        .set_column_bloom_filter_enabled("text".into(), true)
        .set_data_page_row_count_limit(5000)
        .set_max_row_group_row_count(Some(GROUP_ROWS));
    let file = written_by_crate(&batch, properties);
    (batch, file)
}

fn copied_groups(metadata: &ParquetMetaData) -> usize {
    let is_copied = |group: &&parquet::file::metadata::RowGroupMetaData| {
        group.column(0).encodings_mask().is_set(Encoding::DELTA_BINARY_PACKED)
    };
    metadata.row_groups().iter().filter(is_copied).count()
}

#[test]
fn chunks_are_copied_with_their_indexes_if_the_compression_is_the_same() {
    let (batch, file) = input();
    let output = converted(&open(&file).unwrap(), Compression::Snappy).unwrap();
    let ((batches, metadata), original) = (read_by_crate(&output), read_by_crate(&file).1);
    assert_eq!(whole(&batches), batch);
    assert_eq!(metadata.column_index(), original.column_index());
    for (copy, original) in metadata
        .row_groups()
        .iter()
        .zip(original.row_groups())
        .flat_map(|(a, b)| a.columns().iter().zip(b.columns()))
    {
        let bytes =
            |file: &Bytes, (start, len): (u64, u64)| file.slice(start as usize..(start + len) as usize);
        assert!(bytes(&output, copy.byte_range()) == bytes(&file, original.byte_range()));
        assert_eq!(copy.bloom_filter_length(), original.bloom_filter_length());
    }
    check_statistics(&metadata, &batch.schema(), &rows(&batches));

    let (batches, metadata) = read_by_crate(&converted(&open(&file).unwrap(), Compression::Zstd).unwrap());
    assert_eq!((whole(&batches), copied_groups(&metadata)), (batch, 0));
}

#[test]
fn a_pattern_that_breaks_anywhere_loses_no_row() {
    let (batch, file) = input();
    let (source, all) = (open(&file).unwrap(), rows(&[batch]));
    seeds::check_each(seeds::chosen(0..16), |seed| {
        let random = &mut Gen::new(seed);
        let mut writer = Writer::new(source.schema(), Compression::Snappy, random.pick(&[0, AMPLE])).unwrap();
        let (mut expected, mut first, mut unbroken) = (Vec::new(), 0, 0);
        for part in parts(&source, &request(&source, 6000, AMPLE)).unwrap() {
            let broken = random.below(part.len() + 2);
            unbroken += usize::from(broken >= part.len());
            for (number, block) in part.iter().enumerate() {
                let middle = 100 + random.below(block.rows() - 100);
                let second = match number == broken {
                    true if random.one_in(2) => Selection::range(0..0),
                    true => random_selection(random, block.rows(), 5000, false),
                    false => Selection::range(middle..block.rows()),
                };
                for rows in [Selection::range(0..middle), second] {
                    expected.extend(rows.indices().iter().map(|&row| all[first + row as usize].clone()));
                    writer.push(block, rows).unwrap();
                }
                first += block.rows();
            }
            writer.end_part().unwrap();
        }
        let (batches, metadata) = read_by_crate(&writer.finish().unwrap());
        assert!(rows(&batches) == expected);
        assert!(copied_groups(&metadata) >= unbroken);
        check_statistics(&metadata, &source.schema(), &expected);
        Ok(())
    });
}

#[test]
fn lists_larger_than_memory_are_copied_or_else_set_aside() {
    let list =
        |row: usize| (row % 7 != 3).then(|| (0..row % 80).map(move |item| Some(scrambled(row + item))));
    let lists = ListArray::from_iter_primitive::<Int64Type, _, _>((0..GROUP_ROWS).map(list));
    let batch = table([("list", Arc::new(lists))]);
    let plain = snappy().set_dictionary_enabled(false).set_encoding(Encoding::DELTA_BINARY_PACKED);
    let source = open(&written_by_crate(&batch, plain)).unwrap();
    for left_out in [0, 1] {
        let mut writer = Writer::new(source.schema(), Compression::Snappy, 0).unwrap();
        let blocks = parts(&source, &request(&source, 1000, AMPLE)).unwrap().concat();
        for (number, block) in blocks.iter().enumerate() {
            let skipped = if number + 1 == blocks.len() { left_out } else { 0 };
            writer.push(block, Selection::range(0..block.rows() - skipped)).unwrap();
        }
        let (batches, metadata) = read_by_crate(&writer.finish().unwrap());
        assert_eq!(whole(&batches), batch.slice(0, GROUP_ROWS - left_out));
        assert_eq!((metadata.num_row_groups(), copied_groups(&metadata)), (1, 1 - left_out));
    }
}

#[test]
fn first_rows_that_repeat_do_not_each_start_a_row_group() {
    let source = open(&input().1).unwrap();
    let block = parts(&source, &request(&source, 6000, AMPLE)).unwrap()[0][0].clone();
    let mut writer = Writer::new(source.schema(), Compression::Snappy, AMPLE).unwrap();
    (0..20).for_each(|_| writer.push(&block, Selection::range(0..100)).unwrap());
    let (batches, metadata) = read_by_crate(&writer.finish().unwrap());
    // The lists change once from their stored form to Arrow, which one chunk cannot do.
    assert_eq!((whole(&batches).num_rows(), metadata.num_row_groups()), (2000, 2));
}

#[test]
fn a_dictionary_larger_than_its_values_is_not_inherited() {
    let values = (0..GROUP_ROWS).map(|row| (row % 1000 > 0).then(|| scrambled(row)));
    let batch = table([("v", Arc::new(Int64Array::from_iter(values)))]);
    let file = written_by_crate(
        &batch,
        snappy().set_data_page_row_count_limit(3000).set_dictionary_page_size_limit(100_000),
    );
    let (batches, metadata) = read_by_crate(&converted(&open(&file).unwrap(), Compression::Snappy).unwrap());
    assert_eq!(whole(&batches), batch);
    assert!(metadata.row_group(0).compressed_size() < 8 * GROUP_ROWS as i64 + 1000);
    check_statistics(&metadata, &batch.schema(), &rows(&batches));
}

#[test]
fn joins_copy_the_streamed_side_and_encode_the_other() {
    let keys = || 0..GROUP_ROWS / 2;
    let lookup = table([
        ("k", Arc::new(Int64Array::from_iter_values(keys().map(|key| key as i64)))),
        (
            "name",
            Arc::new(StringArray::from_iter(
                keys().map(|key| (key % 5 > 0).then(|| format!("name {}", key % 700))),
            )),
        ),
    ]);
    let source = Arc::new(open(&input().1).unwrap());
    for (strategy, kind, lookup_rows, copies) in [
        (Strategy::Hash, JoinKind::Inner, lookup.num_rows(), 2),
        (Strategy::Merge, JoinKind::Inner, lookup.num_rows(), 2),
        (Strategy::Hash, JoinKind::Left, 6000, 2),
        (Strategy::Merge, JoinKind::Inner, 6000, 1),
    ] {
        let options = updated! { strategy, kind, build: runjoin::Build::Right, ..JoinOptions::on(["k"]) };
        let join =
            Join::new(source.clone(), Arc::new(TableSource::from(lookup.slice(0, lookup_rows))), options)
                .unwrap();
        let output = Output::new(Compression::Snappy);
        join.run(&output.sink, &Cancel::default()).unwrap();
        let (batches, metadata) = read_by_crate(&output.bytes());
        let (mut actual, mut expected) = (rows(&batches), rows(&join.collect(&Cancel::default()).unwrap().0));
        check_statistics(&metadata, &join.schema(), &actual);
        actual.sort_unstable();
        expected.sort_unstable();
        assert!(actual == expected);
        assert_eq!(copied_groups(&metadata), copies, "{strategy:?} {kind:?}");
    }
}

#[test]
fn a_partition_column_and_one_that_some_files_lack_leave_the_others_copied() {
    let (folder, (batch, file)) = (tempfile::tempdir().unwrap(), input());
    let few =
        table([("k", Arc::new(Int64Array::from(vec![-1]))), ("extra", Arc::new(Int32Array::from(vec![7])))]);
    for (year, bytes) in [(2020, &file), (2021, &file), (2022, &written_by_crate(&few, snappy()))] {
        let partition = folder.path().join(format!("year={year}"));
        std::fs::create_dir(&partition).unwrap();
        std::fs::write(partition.join("part.parquet"), bytes).unwrap();
    }
    let left = runjoin_io::open(folder.path(), &Default::default(), &Default::default()).unwrap();
    let right = Arc::new(TableSource::from(table([("k", Arc::new(Int64Array::from(vec![0, 5])))])));
    let options = updated! { kind: JoinKind::Left, order: runjoin::Order::Left, ..JoinOptions::on(["k"]) };
    let output = Output::new(Compression::Snappy);
    Join::new(left, right, options).unwrap().run(&output.sink, &Cancel::default()).unwrap();

    let (batches, metadata) = read_by_crate(&output.bytes());
    let (all, len) = (whole(&batches), batch.num_rows());
    assert_eq!((copied_groups(&metadata), all.num_rows()), (4, 2 * len + 1));
    for (year, rows) in [(2020, all.slice(0, len)), (2021, all.slice(len, len))] {
        assert!(rows.columns()[..3] == *batch.columns());
        assert_eq!(rows["extra"].null_count(), len);
        assert_eq!(*rows["year"], Int64Array::from(vec![year; len]));
    }
}
