//! Inputs of many small batches, and loaded sides whose keys repeat.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, RecordBatch, StringArray};
use runjoin::{Build, Cancel, Join, JoinKind, JoinOptions, Order, Strategy, TableSource};
use runjoin_testkit::updated;

use crate::{array, ints};

const BATCH_ROWS: usize = 500;

fn table(columns: impl IntoIterator<Item = (&'static str, ArrayRef)>, batch_rows: usize) -> Arc<TableSource> {
    let whole = RecordBatch::try_from_iter(columns).unwrap();
    let slice = |start| whole.slice(start, batch_rows.min(whole.num_rows() - start));
    let batches = (0..whole.num_rows()).step_by(batch_rows).map(slice).collect();
    Arc::new(TableSource::new(whole.schema(), batches).unwrap())
}

fn join(left: Arc<TableSource>, right: Arc<TableSource>, options: JoinOptions) -> Vec<RecordBatch> {
    Join::new(left, right, options).unwrap().collect(&Cancel::default()).unwrap().0
}

fn numbers(batches: &[RecordBatch], column: usize) -> Vec<i64> {
    batches
        .iter()
        .flat_map(|batch| batch.column(column).as_primitive::<Int64Type>().values().to_vec())
        .collect()
}

fn texts(batches: &[RecordBatch]) -> Vec<&str> {
    batches.iter().flat_map(|batch| batch.column(1).as_string::<i32>().iter().flatten()).collect()
}

fn long_text(row: i64) -> String {
    format!("{row:0100}")
}

fn wide_table(rows: i64) -> (Arc<TableSource>, ArrayRef) {
    let texts = array(StringArray::from_iter_values((0..rows).map(long_text)));
    (table([("k", ints(0..rows)), ("text", texts.clone())], BATCH_ROWS), texts)
}

#[test]
fn wide_small_batches_pass_through_without_a_copy() {
    let (left, given) = wide_table(20_000);
    let right = table([("k", ints([3, 19_999])), ("w", ints([1, 2]))], 2);
    let options = updated! { kind: JoinKind::Left, order: Order::Left, ..JoinOptions::on(["k"]) };
    let batches = join(left, right, options);
    assert_eq!(numbers(&batches, 0), Vec::from_iter(0..20_000));
    assert_eq!(texts(&batches), Vec::from_iter((0..20_000).map(long_text)));
    let bytes = |column: &ArrayRef| column.as_string::<i32>().value_data().as_ptr();
    assert!(batches.iter().all(|batch| bytes(batch.column(1)) == bytes(&given)));
}

#[test]
fn few_rows_of_many_small_batches_make_few_batches() {
    let wanted = || (0..100_000).step_by(333);
    for (strategy, build) in
        [(Strategy::Hash, Build::Right), (Strategy::Hash, Build::Left), (Strategy::Merge, Build::Auto)]
    {
        let options = updated! { strategy, build, order: Order::Key, ..JoinOptions::on(["k"]) };
        let batches = join(wide_table(100_000).0, table([("k", ints(wanted()))], 1000), options);
        assert_eq!(texts(&batches), Vec::from_iter(wanted().map(long_text)));
        assert!(batches.len() <= 100_000 / BATCH_ROWS / 10, "{} batches", batches.len());
    }
}

#[test]
fn a_key_across_two_blocks_is_not_given_a_row_at_a_time_in_left_order() {
    let left = table([("k", ints([1; 1000])), ("v", ints(0..1000))], 1000);
    let right_keys = (0..10_000).map(|row| i64::from(row >= 4990) + i64::from(row >= 5010));
    let right = table([("k", ints(right_keys)), ("w", ints(0..10_000))], 5000);
    let options = updated! { strategy: Strategy::Merge, order: Order::Left, ..JoinOptions::on(["k"]) };
    let batches = join(left, right, options);
    let pairs: Vec<_> = numbers(&batches, 1).into_iter().zip(numbers(&batches, 2)).collect();
    assert_eq!(pairs, Vec::from_iter((0..1000).flat_map(|v| (4990..5010).map(move |w| (v, w)))));
    assert!(batches.len() < 5, "{} batches", batches.len());
}

#[test]
fn a_short_side_that_leads_a_merge_is_shared_out_by_the_keys_of_the_other() {
    let (own, theirs) = (|| (1000..250_000).step_by(77), || (0..300_000).map(|row| row / 3 * 2));
    let (left, right) = (table([("k", ints(own()))], 1 << 16), table([("k", ints(theirs()))], 1 << 16));
    for kind in [JoinKind::Left, JoinKind::Semi, JoinKind::Anti, JoinKind::Full] {
        let options = updated! {
            kind,
            strategy: Strategy::Merge,
            order: Order::Key,
            threads: Some(3),
            ..JoinOptions::on(["k"])
        };
        let join = Join::new(left.clone(), right.clone(), options).unwrap();
        let (batches, report) = join.collect(&Cancel::default()).unwrap();
        let matches = |key: &i64| key % 2 == 0 && *key < 200_000;
        let (matched, unmatched): (Vec<_>, Vec<_>) = own().partition(matches);
        assert_eq!(
            (report.left.matched_rows, report.right.matched_rows),
            (matched.len() as u64, 3 * matched.len() as u64)
        );
        let mut expected = match kind {
            JoinKind::Left => [matched.repeat(3), unmatched].concat(),
            JoinKind::Semi => matched,
            JoinKind::Anti => unmatched,
            _ => theirs().chain(unmatched).collect(),
        };
        expected.sort_unstable();
        assert!(numbers(&batches, 0) == expected, "{kind}");
    }
}

/// A sample of the first shows how few its keys are. One of the second hides how many.
#[test]
fn every_key_is_found_however_its_repeats_look_in_a_sample() {
    const ROWS: i64 = 300_000;
    let few: fn(i64) -> i64 = |row| row % 5000;
    let skewed: fn(i64) -> i64 = |row| if row % 2 == 0 { row / 2 % 500 } else { row };
    for key_of in [few, skewed] {
        let sparse = |key: i64| key << 30;
        let left = table([("k", ints((0..ROWS).map(sparse)))], 1 << 16);
        let right = table([("k", ints((0..ROWS).map(key_of).map(sparse)))], 1 << 16);
        let options = updated! { build: Build::Right, ..JoinOptions::on(["k"]) };
        let (mut found, mut expected) =
            (numbers(&join(left, right, options), 0), Vec::from_iter((0..ROWS).map(key_of).map(sparse)));
        found.sort_unstable();
        expected.sort_unstable();
        assert!(found == expected);
    }
}
