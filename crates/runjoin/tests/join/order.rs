//! Order is inherited and verified, never assumed.

use std::sync::Arc;

use arrow_array::StringArray;
use runjoin::{Build, Cancel, Join, JoinKind, JoinOptions, Order, Sides, Strategy, TableSource};
use runjoin_testkit::fuzz::{Expected, PLANS, Setup, Table};
use runjoin_testkit::sources::Delivery;
use runjoin_testkit::updated;
use runjoin_testkit::{Value, read};

use crate::{array, ints, of_keys, rows};

#[test]
fn a_false_claim_of_order_changes_nothing() {
    let text = |keys: &[&str]| array(StringArray::from(keys.to_vec()));
    let cases = [
        (of_keys(ints([3, 1, 2]), ints([1, 2, 3]), JoinKind::Inner), 3),
        (of_keys(text(&["9", "10", "100"]), text(&["10", "100"]), JoinKind::Inner), 2),
        (of_keys(ints((1..300).chain([0])), ints(0..300), JoinKind::Full), 300),
        (of_keys(ints(0..300), ints((1..300).chain([0])), JoinKind::Anti), 0),
    ];
    let file = Delivery::File { rows: None, bytes: None, sorted_by: vec![0], part_batches: 1, skips: false };
    for (case, count) in cases {
        let expected = Expected::of(&case).unwrap();
        assert_eq!(expected.rows().len(), count);
        for (plan, &order) in
            PLANS.into_iter().flat_map(|plan| Order::ALL.iter().map(move |order| (plan, order)))
        {
            for delivery in [Delivery::Table, Delivery::Stream, file.clone()] {
                let mut setup = Setup::plain(&case, plan, order);
                setup.deliveries = Sides::from_fn(|_| delivery.clone());
                setup.options.sorted_hint = Sides::from_fn(|_| true);
                setup.stress.batch_rows = Some(16);
                assert_eq!(expected.check(&setup), Ok(()), "{setup}");
            }
        }
    }
}

#[test]
fn key_order_is_claimed_only_where_it_holds() {
    assert_eq!(rows(&of_keys(ints([2, 1, 2]), ints([2, 2]), JoinKind::Left)).len(), 5);
}

#[test]
fn a_second_join_on_a_key_ordered_result_sorts_nothing() {
    let scrambled = || ints((0..1000).map(|row| row * 7 % 1000));
    let case = of_keys(scrambled(), scrambled(), JoinKind::Inner);
    for plan in PLANS {
        let first = Setup::plain(&case, plan, Order::Key).join(&case, None).unwrap();
        assert_eq!(first.sorted_by(), [0]);
        let (batches, report) = first.collect(&Cancel::default()).unwrap();
        assert!(report.sorted_rows > 0);
        for strategy in [Strategy::Merge, Strategy::Auto] {
            let left = TableSource::new(first.schema().clone(), batches.clone()).unwrap();
            let right = TableSource::from(Table::of([("k", ints(0..500))]).batches.remove(0));
            let options = updated! { strategy, order: Order::Key, ..JoinOptions::on(["k"]) };
            let second = Join::new(Arc::new(left), Arc::new(right), options).unwrap();
            let (_, report) = second.collect(&Cancel::default()).unwrap();
            assert_eq!((report.output_rows, report.sorted_rows, report.output_order), (500, 0, Order::Key));
        }
    }
}

#[test]
fn key_order_sorts_the_output_where_few_rows_match_and_else_the_inputs() {
    let large = ints((0..40_000).map(|row| row * 7919 % 40_000));
    for (matches, strategy) in [(100, Strategy::Hash), (30_000, Strategy::Merge)] {
        let case = of_keys(large.clone(), ints((0..matches).rev()), JoinKind::Inner);

        let join = Setup::plain(&case, (Strategy::Auto, Build::Auto), Order::Key).join(&case, None).unwrap();
        let (batches, report) = join.collect(&Cancel::default()).unwrap();
        let keys: Vec<_> = batches.iter().flat_map(|batch| read::values(batch.column(0))).collect();
        assert!(keys.into_iter().eq((0..matches).map(Value::int)));
        assert_eq!(report.strategy, strategy);
    }
}
