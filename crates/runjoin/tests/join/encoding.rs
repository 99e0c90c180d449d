//! The layouts of a join's output.

use std::sync::Arc;

use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch, RunArray, StringArray};
use arrow_schema::DataType;
use runjoin::{Cancel, Encoding, Join, JoinKind, JoinOptions, Source, Strategy};
use runjoin_arrays::encoding::Layout::{self, *};
use runjoin_arrays::runs::Runs;
use runjoin_testkit::sources::Delivery;
use runjoin_testkit::updated;
use runjoin_testkit::{Value, read};

use crate::{array, ints};

const ROWS: i64 = 200_000;

fn given(
    delivery: &Delivery,
    columns: impl IntoIterator<Item = (&'static str, ArrayRef)>,
) -> Arc<dyn Source> {
    let table = RecordBatch::try_from_iter(columns).unwrap();
    let step = if matches!(delivery, Delivery::Table) { table.num_rows() } else { 10_000 };
    let starts = (0..table.num_rows()).step_by(step);
    let batches: Vec<_> =
        starts.map(|start| table.slice(start, step.min(table.num_rows() - start))).collect();
    delivery.source(&table.schema(), &batches)
}

fn runs(ends: &[i64], values: ArrayRef) -> ArrayRef {
    array(RunArray::<Int64Type>::try_new(&Int64Array::from(ends.to_vec()), &values).unwrap())
}

fn options(encoding: Encoding) -> JoinOptions {
    updated! { encoding, ..JoinOptions::on(["k"]) }
}

fn auto_layouts(left: Arc<dyn Source>, right: Arc<dyn Source>) -> Vec<Layout> {
    let layout = |data_type: &DataType| match data_type {
        DataType::RunEndEncoded(..) => Runs,
        DataType::Dictionary(..) => Dictionary,
        _ => Plain,
    };
    let schema = Join::new(left, right, options(Encoding::Auto)).unwrap().schema();
    schema.fields().iter().map(|field| layout(field.data_type())).collect()
}

fn rereadable() -> [Delivery; 2] {
    let (rows, bytes) = (Some(ROWS as u64), Some(16 * ROWS as u64));
    [Delivery::Table, Delivery::File { rows, bytes, sorted_by: Vec::new(), part_batches: 2, skips: false }]
}

fn scattered(row: i64) -> i64 {
    row * 7919 % 1_000_003
}

#[test]
fn auto_gives_runs_to_bursts_and_to_fan_out() {
    let lookup = || given(&Delivery::Table, [("k", ints(0..500)), ("w", ints((0..500).map(scattered)))]);
    for delivery in &rereadable() {
        let bursts = given(
            delivery,
            [("k", ints((0..ROWS).map(|row| scattered(row / 100) % 500))), ("v", ints(0..ROWS))],
        );
        assert_eq!(auto_layouts(bursts, lookup()), [Runs, Plain, Runs]);
        let left = given(delivery, [("k", ints((0..ROWS).map(|row| row % 10))), ("v", ints(0..ROWS))]);
        let many = given(&Delivery::Table, [("k", ints((0..500).map(|row| row % 10))), ("w", ints(0..500))]);
        assert_eq!(auto_layouts(left, many)[..2], [Runs, Runs]);
    }
}

#[test]
fn auto_judges_a_column_by_all_of_it() {
    type Column = fn(i64) -> i64;
    let columns: [(Column, bool); 4] = [
        (|row| row % 2, false),
        (|row| scattered(row * 4 / 5), false),
        (|row| if row < ROWS / 8 { 0 } else { scattered(row) }, false),
        (|row| if row < ROWS / 8 { scattered(row) } else { row / 5000 }, true),
    ];
    for (delivery, (index, (value, has_runs))) in
        rereadable().iter().flat_map(|d| columns.iter().enumerate().map(move |c| (d, c)))
    {
        let left =
            given(delivery, [("k", ints((0..ROWS).map(|row| row % 50))), ("v", ints((0..ROWS).map(value)))]);
        let layouts = auto_layouts(left, given(&Delivery::Table, [("k", ints(0..50))]));
        assert_eq!(
            (layouts[0] == Runs, layouts[1] == Runs),
            (false, *has_runs),
            "column {index} as {delivery:?}"
        );
    }
}

#[test]
fn auto_keeps_a_streams_layouts() {
    let columns = [("k", ints(vec![1; 9000])), ("v", runs(&(1..=9000).collect::<Vec<_>>(), ints(0..9000)))];
    assert_eq!(
        auto_layouts(given(&Delivery::Stream, columns), given(&Delivery::Table, [("k", ints([1]))])),
        [Plain, Runs]
    );
}

#[test]
fn expanded_runs_are_reported() {
    for (encoding, expected) in [(Encoding::Keep, vec![]), (Encoding::Plain, vec![("v".to_owned(), 8000)])] {
        let left = given(&Delivery::Table, [("k", ints(0..1000)), ("v", runs(&[1000], ints([5])))]);
        let join =
            Join::new(left, given(&Delivery::Table, [("k", ints(0..1000))]), options(encoding)).unwrap();
        let (_, report) = join.collect(&Cancel::default()).unwrap();
        assert_eq!(
            report.decoded.into_iter().map(|column| (column.column, column.bytes)).collect::<Vec<_>>(),
            expected
        );
    }
}

#[test]
fn five_billion_rows_join_by_runs() {
    const BILLION: i64 = 1_000_000_000;
    let mut faults = Vec::new();
    let kinds = [JoinKind::Inner, JoinKind::Left, JoinKind::Semi];
    let ways =
        [Encoding::Keep, Encoding::Auto].into_iter().flat_map(|encoding| kinds.map(|kind| (encoding, kind)));
    for ((encoding, kind), long_is_left) in ways.flat_map(|way| [(way, true), (way, false)]) {
        for strategy in [Strategy::Hash, Strategy::Merge, Strategy::Auto] {
            let long = given(&Delivery::Table, [("k", runs(&[3 * BILLION, 5 * BILLION], ints([1, 2])))]);
            // Under `keep` a plain column would have to come out a row at a time.
            let (keys, names) = (ints([2, 3]), array(StringArray::from(vec!["two", "three"])));
            let columns = [("k", keys), ("name", names)];
            let kept = |(name, column)| {
                (name, if encoding == Encoding::Keep { runs(&[1, 2], column) } else { column })
            };
            let short = given(&Delivery::Table, columns.map(kept));
            let (left, right) = if long_is_left { (long, short) } else { (short, long) };
            let options = updated! { kind, strategy, memory: Some(64 << 20), ..options(encoding) };
            let join = Join::new(left, right, options).unwrap();
            let batches: Vec<RecordBatch> =
                join.stream(&Cancel::default()).take(200).map(Result::unwrap).collect();
            let mut counts = [0; 3];
            for keys in batches.iter().map(|batch| batch.column(0)) {
                let runs = Runs::of(keys)
                    .unwrap_or_else(|| Runs { ends: (1..=keys.len()).collect(), values: keys.clone() });
                for (run, key) in read::values(&runs.values).iter().enumerate() {
                    let rows = runs.ends[run] - run.checked_sub(1).map_or(0, |run| runs.ends[run]);
                    counts[(1..=3).position(|own| Value::int(own) == *key).unwrap()] += rows as i64;
                }
            }
            let expected = match (kind, long_is_left) {
                (JoinKind::Left, true) => [3 * BILLION, 2 * BILLION, 0],
                (JoinKind::Left, false) => [0, 2 * BILLION, 1],
                (JoinKind::Semi, false) => [0, 1, 0],
                _ => [0, 2 * BILLION, 0],
            };
            let bytes: usize = batches.iter().map(RecordBatch::get_array_memory_size).sum();
            if counts != expected || bytes > 1 << 20 {
                faults.push(format!(
                    "{encoding} {kind} {strategy}, long left {long_is_left}: {counts:?}, {bytes} bytes"
                ));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn auto_makes_no_dictionary_of_distinct_text_among_nulls() {
    let notes = (0..20_000).map(|row| (scattered(row) % 2 == 0).then(|| format!("{row:0100}")));
    let keys = ints((0..20_000).map(|row| row % 10));
    let left = given(&Delivery::Table, [("k", keys), ("note", array(StringArray::from_iter(notes)))]);
    let right = given(&Delivery::Table, [("k", ints((0..50).map(|row| row % 10)))]);
    assert_eq!(auto_layouts(left, right)[1], Runs);
}

#[test]
fn fan_out_keeps_a_loaded_payloads_runs_whole() {
    const MATCHES: i64 = 16;
    let left = given(&Delivery::Table, [("k", ints((0..ROWS).map(|row| row % 10))), ("v", ints(0..ROWS))]);
    let ends: Vec<_> = (1..=10).map(|key| key * MATCHES).collect();
    let keys = ints((0..10 * MATCHES).map(|row| row / MATCHES));
    let right = given(&Delivery::Table, [("k", keys), ("w", runs(&ends, ints(0..10)))]);
    let join = Join::new(left, right, options(Encoding::Keep)).unwrap();
    let (batches, _) = join.collect(&Cancel::default()).unwrap();
    let count: usize = batches.iter().map(|batch| Runs::of(batch.column(2)).unwrap().ends.len()).sum();
    assert!(count <= ROWS as usize + batches.len(), "{count} runs");
}
