//! Run-end encoded keys and payloads.

use arrow_array::{Array, ArrayRef, DictionaryArray, Int16Array, Int32Array, RunArray, StringArray};
use runjoin::{JoinKind, Order, Sides};
use runjoin_testkit::Value;
use runjoin_testkit::fuzz::{Expected, PLANS, Setup, Table};
use runjoin_testkit::sources::Delivery;

use crate::{array, case, ints, of_keys, rows};

fn runs(ends: &[i32], values: ArrayRef) -> ArrayRef {
    array(RunArray::try_new(&Int32Array::from(ends.to_vec()), &values).unwrap())
}

#[test]
fn unmatched_rows_are_null_in_a_payload_of_runs() {
    let right = Table::of([("k", ints([0, 1])), ("v", runs(&[2], array(StringArray::from(vec!["first"]))))]);
    let rows = rows(&case(Table::of([("k", ints(0..202))]), right, JoinKind::Left));
    assert_eq!(rows[1][1], Value::text("first"));
    assert_eq!(rows.iter().filter(|row| row[1] == Value::Null).count(), 200);
}

#[test]
fn runs_are_keys() {
    let case = of_keys(runs(&[2, 3], ints([1, 2])), runs(&[1, 2], ints([2, 3])), JoinKind::Inner);
    assert_eq!(rows(&case), [[Value::int(2), Value::int(0)]]);
}

#[test]
fn narrow_run_ends_do_not_overflow() {
    let one_key = |rows: i16| {
        let keys = RunArray::try_new(&Int16Array::from(vec![rows]), &ints([4])).unwrap();
        Table::of([("k", array(keys))]).batches.remove(0)
    };
    let (long, short) = (Table::new(vec![one_key(20_000); 2]), Table::new(vec![one_key(1)]));
    assert_eq!(rows(&case(long.clone(), short.clone(), JoinKind::Inner)).len(), 40_000);
    assert_eq!(rows(&case(short, long, JoinKind::Inner)).len(), 40_000);
}

#[test]
fn a_dictionary_of_no_runs_can_be_spilled() {
    // Arrow's writer gives an empty slice of runs a run that ends at 0.
    assert_spills(array(DictionaryArray::new(Int32Array::new_null(3), runs(&[2], ints([1])).slice(0, 0))));
}

#[test]
fn runs_of_runs_of_dictionaries_can_be_spilled() {
    let coded = |entries| array(DictionaryArray::new(Int32Array::from(vec![1, 0]), entries));
    assert_spills(runs(&[1, 3], runs(&[1, 2], coded(coded(ints([7, 8]))))));
}

/// Joins two sides that each have the three rows of `payload`, with no memory to hold them.
fn assert_spills(payload: ArrayRef) {
    let side = |name| Table::of([("k", ints([3, 1, 2])), (name, payload.clone())]);
    let case = case(side("v"), side("w"), JoinKind::Inner);
    for plan in PLANS {
        let mut setup = Setup::plain(&case, plan, Order::Any);
        (setup.deliveries, setup.stress.working_bytes) = (Sides::from_fn(|_| Delivery::Stream), Some(1));
        assert_eq!(Expected::of(&case).unwrap().check(&setup), Ok(()), "{setup}");
    }
}
