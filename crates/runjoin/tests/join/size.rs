//! Inputs larger than the budget, which is scaled down, and outputs larger than any batch.

use arrow_array::{Array, RecordBatch, StringArray, cast::AsArray, types::Int64Type};
use runjoin::{Cancel, JoinKind, Order};
use runjoin_testkit::fuzz::{Case, PLANS, Setup, Table};
use runjoin_testkit::sources::Delivery;
use runjoin_testkit::{Value, read};

use crate::{array, case, ints, of_keys};

const WORKING_BYTES: usize = 64 << 10;
const MOST_BATCH_BYTES: usize = 64 << 20;

/// Joins streams under a small budget, and checks the sorted keys that come out.
#[track_caller]
fn assert_keys_under_a_budget(case: &Case, must_spill: bool, keys: impl Iterator<Item = i64>) {
    let expected: Vec<Value> = keys.map(Value::int).collect();
    for plan in PLANS {
        let mut setup = Setup::plain(case, plan, Order::Any);
        (setup.deliveries.left, setup.deliveries.right) = (Delivery::Stream, Delivery::Stream);
        setup.stress.working_bytes = Some(WORKING_BYTES);
        setup.stress.batch_rows = Some(1024);
        let (batches, report) = setup.join(case, None).unwrap().collect(&Cancel::default()).unwrap();
        let mut found: Vec<Value> = batches.iter().flat_map(|batch| read::values(batch.column(0))).collect();
        found.sort();
        assert!(found == expected, "{} rows under {plan:?}", found.len());
        assert!(!must_spill || report.spilled_bytes > 0, "nothing spilled under {plan:?}");
    }
}

/// Streams the output under each plan, and checks its length and the size of its batches.
#[track_caller]
fn assert_bounded(case: &Case, rows: usize, check: impl Fn(&RecordBatch)) {
    for plan in PLANS {
        let mut found = 0;
        for batch in Setup::plain(case, plan, Order::Any).join(case, None).unwrap().stream(&Cancel::default())
        {
            let batch = batch.unwrap();
            let bytes: usize =
                batch.columns().iter().map(|column| column.to_data().get_slice_memory_size().unwrap()).sum();
            assert!(bytes <= MOST_BATCH_BYTES, "a batch of {bytes} bytes under {plan:?}");
            check(&batch);
            found += batch.num_rows();
        }
        assert_eq!(found, rows, "{plan:?}");
    }
}

fn scrambled(len: i64) -> impl Iterator<Item = i64> {
    (0..len).map(move |row| row * 7919 % len)
}

#[test]
fn unique_keys_beyond_the_budget() {
    let keys = ints(scrambled(20_000));
    assert_keys_under_a_budget(&of_keys(keys.clone(), keys, JoinKind::Inner), true, 0..20_000);
}

#[test]
fn a_semi_join_beyond_the_budget() {
    let case = of_keys(ints(scrambled(40_000)), ints(scrambled(20_000).map(|key| 2 * key)), JoinKind::Semi);
    assert_keys_under_a_budget(&case, true, (0..40_000).step_by(2));
}

#[test]
fn one_key_beyond_the_budget() {
    let (few, many) = (ints([4, 4]), ints([4; 20_000]));
    for (left, right) in [(few.clone(), many.clone()), (many, few)] {
        assert_keys_under_a_budget(
            &of_keys(left, right, JoinKind::Inner),
            false,
            std::iter::repeat_n(4, 40_000),
        );
    }
}

#[test]
fn text_beyond_the_budget() {
    let text = StringArray::from_iter_values((0..2000).map(|row| format!("{row:1000}")));
    let right = Table::of([("k", ints(scrambled(2000))), ("v", array(text))]);
    assert_keys_under_a_budget(
        &case(Table::of([("k", ints([1999, 3]))]), right, JoinKind::Inner),
        false,
        [3, 1999].into_iter(),
    );
}

#[test]
fn a_large_fan_out_comes_in_bounded_batches() {
    assert_bounded(&of_keys(ints([4; 4000]), ints([4; 4000]), JoinKind::Inner), 16_000_000, |_| {});
}

#[test]
fn a_large_string_is_repeated_past_two_gibibytes() {
    let text = "x".repeat(1 << 20);
    let right = Table::of([("k", ints([4])), ("v", array(StringArray::from(vec![text.as_str()])))]);
    assert_bounded(&case(Table::of([("k", ints([4; 2500]))]), right, JoinKind::Inner), 2500, |batch| {
        assert!(batch.column(1).as_string::<i32>().iter().all(|value| value == Some(&text)));
    });
}

#[test]
fn an_uneven_fan_out_of_wide_rows_gives_every_pair_once() {
    const ROWS: i64 = 20_000;
    let text = StringArray::from_iter_values((0..ROWS).map(|row| format!("{row:40}")));
    let left = Table::of([("k", ints((0..ROWS).map(|row| row % 7))), ("text", array(text))]);
    // Key `k` has `k` matches, numbered from `10 * k`.
    let matches = |key: i64| (0..key).map(move |step| 10 * key + step);
    let numbers = || (0..7).flat_map(matches);
    let right = Table::of([("k", ints(numbers().map(|number| number / 10))), ("number", ints(numbers()))]);
    let case = case(left, right, JoinKind::Left);
    let pairs = (0..ROWS).flat_map(|row| {
        let numbers = matches(row % 7).map(Some).chain((row % 7 == 0).then_some(None));
        numbers.map(move |number| (row, number))
    });
    let expected: Vec<_> = pairs.collect();
    for plan in PLANS {
        let join = Setup::plain(&case, plan, Order::Any).join(&case, None).unwrap();
        let mut found = Vec::new();
        for batch in join.collect(&Cancel::default()).unwrap().0 {
            let rows = batch
                .column(1)
                .as_string::<i32>()
                .iter()
                .map(|text| text.unwrap().trim().parse::<i64>().unwrap());
            found.extend(rows.zip(batch.column(2).as_primitive::<Int64Type>()));
        }
        found.sort();
        assert!(found == expected, "{} rows under {plan:?}", found.len());
    }
}
