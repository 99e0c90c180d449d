//! Whatever is written reads back equal, with true statistics, in row groups of a sensible size.

use std::sync::Arc;

use arrow_array::*;
use arrow_schema::{DataType, Field, Schema, UnionFields, UnionMode};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::file::metadata::ParquetMetaData;
use runjoin::{Cancel, Error, Join, JoinOptions, Order, Source, TableSource};
use runjoin_arrays::gather::{NO_ROW, Selection, Shape};
use runjoin_io::Compression;
use runjoin_table::source::Block;
use runjoin_testkit::generate::Gen;
use runjoin_testkit::read::{rows, values};
use runjoin_testkit::updated;
use runjoin_testkit::{Value, seeds};

use crate::files::*;

pub fn random_selection(random: &mut Gen, len: usize, count: usize, may_miss: bool) -> Selection {
    let row = |random: &mut Gen| if may_miss && random.one_in(9) { NO_ROW } else { random.below(len) as u32 };
    match random.below(4) {
        0 => Selection::range(random.range(len)),
        1 => Selection::new(Shape::Indices((0..count).map(|_| row(random)).collect())),
        2 => Selection::of_rows((0..count).map(|at| (at * len / count) as u32).collect()),
        _ => {
            let (longest, mut ends) = (random.pick(&[2, 9, 3000]), vec![1]);
            while ends[ends.len() - 1] < count as u32 {
                ends.push(ends[ends.len() - 1] + 1 + random.below(longest) as u32);
            }
            Selection::new(Shape::Repeats { rows: ends.iter().map(|_| row(random)).collect(), ends })
        }
    }
}

/// Checks that each page's bounds and null count, and each chunk's, hold for the values in `rows`.
pub fn check_statistics(metadata: &ParquetMetaData, schema: &Schema, rows: &[Vec<Value>]) {
    let check = |actual: &[Vec<Value>], column: usize, low: &Value, high: &Value, nulls: Option<u64>| {
        let present: Vec<Value> =
            actual.iter().map(|row| row[column].key()).filter(|v| *v != Value::Null).collect();
        assert_eq!(nulls, Some((actual.len() - present.len()) as u64));
        let has_nan = present.contains(&Value::float(f64::NAN).key());
        if !has_nan && !present.is_empty() {
            assert!(low.key() <= *present.iter().min().unwrap(), "{low:?} is not the least");
            assert!(high.key() >= *present.iter().max().unwrap(), "{high:?} is not the greatest");
        }
    };
    let has_order = |field: &Field| {
        use DataType::*;
        !field.data_type().is_nested()
            && !matches!(field.data_type(), Null | Interval(_) | Duration(_) | Dictionary(..))
    };
    for (column, field) in schema.fields().iter().enumerate().filter(|(_, field)| has_order(field)) {
        let converter =
            StatisticsConverter::try_new(field.name(), schema, metadata.file_metadata().schema_descr())
                .unwrap();
        let (leaf, mut start) = (converter.parquet_column_index().unwrap(), 0);
        for (number, group) in metadata.row_groups().iter().enumerate() {
            let actual = &rows[start..start + group.num_rows() as usize];
            start += actual.len();
            let [low, high] = [converter.row_group_mins([group]), converter.row_group_maxes([group])]
                .map(|a| values(&a.unwrap()));
            check(
                actual,
                column,
                &low[0],
                &high[0],
                group.column(leaf).statistics().unwrap().null_count_opt(),
            );
            if group.column(leaf).column_index_offset().is_none() {
                continue;
            }
            let (index, offsets) = (metadata.column_index().unwrap(), metadata.offset_index().unwrap());
            let lows = values(&converter.data_page_mins(index, offsets, [&number]).unwrap());
            let highs = values(&converter.data_page_maxes(index, offsets, [&number]).unwrap());
            let firsts =
                offsets[number][leaf].page_locations().iter().map(|page| page.first_row_index as usize);
            let firsts: Vec<usize> = firsts.chain([actual.len()]).collect();
            for (page, rows) in firsts.windows(2).enumerate() {
                let nulls = index[number][leaf].null_count(page).map(|nulls| nulls as u64);
                check(&actual[rows[0]..rows[1]], column, &lows[page], &highs[page], nulls);
            }
        }
    }
}

#[test]
fn any_type_and_selection_reads_back_equal() {
    let written = std::cell::Cell::new(0);
    seeds::check_each(seeds::chosen(0..400), |seed| {
        let random = &mut Gen::new(seed);
        let depth = random.below(3);
        let data_type = random.data_type(depth);
        let field = random.field("v", data_type);
        let (compression, lane_bytes) = (random.pick(Compression::ALL), random.pick(&[0, AMPLE]));
        let (count, mut expected) =
            (random.pick(&[5, 300, 300, if depth == 0 { 20_000 } else { 300 }]), Vec::new());
        let write = || -> runjoin::Result<_> {
            let mut writer = Writer::new(Schema::new([field.clone()]).into(), compression, lane_bytes)?;
            for _ in 0..=random.below(3) {
                let pool = random.values(&field, 40);
                let Some(array) = random.array(&field, &pool) else { continue };
                let rows = random_selection(random, pool.len(), count, field.is_nullable());
                let picked = rows.indices().iter().map(|&row| pool.get(row as usize).cloned());
                expected.extend(picked.map(|value| vec![value.unwrap_or(Value::Null)]));
                writer.push(&Block::new(pool.len(), [array]).into(), rows)?;
                if random.one_in(3) {
                    writer.flush()?;
                }
            }
            writer.finish()
        };
        let file = match { write }() {
            Ok(file) => file,
            // A type that Parquet lacks, or a time that milliseconds cannot hold.
            Err(Error::Usage(message)) if message.starts_with("cannot write column") => return Ok(()),
            Err(Error::Data(message))
                if ["verflow", "not a date", "an interval has"]
                    .iter()
                    .any(|cause| message.contains(cause)) =>
            {
                return Ok(());
            }
            Err(other) => return Err(format!("{field}: {other}")),
        };
        let (batches, metadata) = read_by_crate(&file);
        runjoin_testkit::ensure!(rows(&batches) == expected, "the crate reads {field} differently");
        let source = open(&file).unwrap();
        runjoin_testkit::ensure!(
            all_rows(&source, &request(&source, 999, AMPLE)).unwrap() == expected,
            "{field}"
        );
        check_statistics(&metadata, &source.schema(), &expected);
        written.set(written.get() + 1);
        Ok(())
    });
    assert!(written.get() > 0);
}

#[test]
fn dictionaries_are_kept_or_given_up_by_their_use_within_little_memory() {
    const ROWS: i64 = 120_000;
    let scrambled = |row: i64| row.wrapping_mul(0x2545_f491_4f6c_dd1d);
    let batch = table([
        ("few", Arc::new(Int64Array::from_iter_values((0..ROWS).map(|row| scrambled(row % 50))))),
        (
            "unique",
            Arc::new(Int64Array::from_iter((0..ROWS).map(|row| (row % 7 > 0).then(|| scrambled(row))))),
        ),
        (
            "later",
            Arc::new(StringArray::from_iter_values(
                (0..ROWS).map(|row| format!("{:é>40}", scrambled(row.max(3000)))),
            )),
        ),
    ]);
    let expected = rows(std::slice::from_ref(&batch));
    for lane_bytes in [0, AMPLE] {
        let (batches, metadata) = read_by_crate(&written(&batch, lane_bytes).unwrap());
        assert!(rows(&batches) == expected);
        check_statistics(&metadata, &batch.schema(), &expected);
        let group = metadata.row_group(0);
        assert!(
            group.column(0).dictionary_page_offset().is_some()
                && group.column(1).dictionary_page_offset().is_none()
        );
        assert_eq!(metadata.num_row_groups() > 1, lane_bytes == 0);
        assert!(group.num_rows() >= 1 << 15);
    }
}

#[test]
fn a_long_value_repeated_is_written_once() {
    let column: ArrayRef = Arc::new(StringArray::from(vec!["x".repeat(1 << 20)]));
    let mut writer = Writer::new(table([("v", column.clone())]).schema(), Compression::None, AMPLE).unwrap();
    let rows = Selection::new(Shape::Repeats { rows: vec![0], ends: vec![3_000_000] });
    writer.push(&Block::new(1, [column]).into(), rows).unwrap();
    let file = writer.finish().unwrap();
    assert!(file.len() < 4 << 20);
    let source = open(&file).unwrap();
    assert_eq!(
        source.facts(&request(&source, 1, 1).columns).unwrap().bytes,
        Some(3_000_000 * ((1 << 20) + 4))
    );
}

#[test]
fn small_flushes_share_a_row_group_and_keep_their_order() {
    let batch = table([("k", Arc::new(Int64Array::from_iter_values(0..50_000)))]);
    let mut writer = Writer::new(batch.schema(), Compression::Snappy, AMPLE).unwrap();
    let sizes = [100; 150].into_iter().chain([30_000]).chain([100; 50]);
    sizes.fold(0, |start, rows| {
        writer.push_columns(batch.slice(start, rows).columns()).and_then(|()| writer.flush()).unwrap();
        start + rows
    });
    let (batches, metadata) = read_by_crate(&writer.finish().unwrap());
    assert_eq!(whole(&batches), batch);
    assert_eq!(
        metadata.row_groups().iter().map(|group| group.num_rows()).collect::<Vec<_>>(),
        [15_000, 30_000, 5000]
    );
}

#[test]
fn a_footer_larger_than_its_memory_is_whole() {
    let batch = RecordBatch::try_from_iter(
        (0..2).map(|n| (format!("{n:0>3000}"), Arc::new(Int8Array::from(vec![7])) as ArrayRef)),
    )
    .unwrap();
    let block = Arc::new(Block::new(1, batch.columns().iter().cloned()));
    let mut writer = Writer::new(batch.schema(), Compression::Snappy, 0).unwrap();
    for _ in 0..20 {
        let rows = Selection::new(Shape::Repeats { rows: vec![0], ends: vec![20_000] });
        writer.push(&block, rows).and_then(|()| writer.flush()).unwrap();
    }
    let (batches, metadata) = read_by_crate(&writer.finish().unwrap());
    assert_eq!((metadata.num_row_groups(), whole(&batches).num_rows()), (20, 400_000));
}

#[test]
fn an_empty_result_keeps_its_schema_and_metadata() {
    let field = Field::new("k", DataType::Utf8, true).with_metadata([("unit".into(), "m".into())].into());
    let schema = Arc::new(Schema::new([Arc::new(field)]));
    let file = Writer::new(schema.clone(), Compression::Zstd, AMPLE).unwrap().finish().unwrap();
    assert!(read_by_crate(&file).0.is_empty());
    assert_eq!(open(&file).unwrap().schema(), schema);
}

#[test]
fn narrow_dictionary_codes_widen_only_if_a_row_group_needs_it() {
    let batch = |first: usize| {
        let values = StringArray::from_iter_values((first..first + 100).map(|n| n.to_string()));
        table([(
            "v",
            Arc::new(DictionaryArray::new(
                Int8Array::from_iter_values((0..100).cycle().take(400)),
                Arc::new(values),
            )),
        )])
    };
    for (second, codes) in [(0, DataType::Int8), (100, DataType::Int32)] {
        let mut writer = Writer::new(batch(0).schema(), Compression::Snappy, AMPLE).unwrap();
        [0, second].into_iter().for_each(|first| writer.push_columns(batch(first).columns()).unwrap());
        let read = read_by_crate(&writer.finish().unwrap()).0;
        assert_eq!(read[0].column(0).data_type(), &DataType::Dictionary(codes.into(), DataType::Utf8.into()));
        assert_eq!(rows(&read), rows(&[batch(0), batch(second)]));
    }
}

#[test]
fn what_cannot_be_stored_is_refused_by_name() {
    let members = UnionFields::from_fields([Field::new("a", DataType::Int8, true)]);
    let list = DataType::new_list(DataType::Union(members, UnionMode::Sparse), true);
    let refusal =
        Writer::new(Schema::new(vec![Field::new("mixed", list, true)]).into(), Compression::Snappy, AMPLE);
    assert!(
        matches!(refusal, Err(Error::Usage(message)) if message.contains("\"mixed\"") && message.contains("unions"))
    );
    let too_long = Decimal128Array::from(vec![1 << 40]).with_precision_and_scale(5, 0).unwrap();
    for column in [
        Arc::new(too_long) as ArrayRef,
        Arc::new(Date64Array::from(vec![5])),
        Arc::new(TimestampSecondArray::from(vec![i64::MAX])),
    ] {
        let message = written(&table([("odd", column)]), AMPLE).unwrap_err().to_string();
        assert!(message.starts_with("cannot write column \"odd\""), "{message}");
    }
}

#[test]
fn order_is_declared_only_when_the_join_promises_it() {
    let side = || Arc::new(TableSource::from(table([("k", Arc::new(Int64Array::from(vec![3, 1, 2])))])));
    for order in [Order::Any, Order::Key] {
        let output = Output::new(Compression::Snappy);
        let join = Join::new(side(), side(), updated! { order, ..JoinOptions::on(["k"]) }).unwrap();
        join.run(&output.sink, &Cancel::default()).unwrap();
        let sorted_by = open(&output.bytes()).unwrap().facts(&[]).unwrap().sorted_by;
        assert_eq!(sorted_by, if order == Order::Key { vec![0] } else { vec![] });
    }
}
