//! The rows and columns of each kind of join.

use arrow_array::types::Int32Type;
use arrow_array::{Float64Array, Int64Array, ListArray};
use runjoin::{Error, JoinKind, Order};
use runjoin_testkit::Value;
use runjoin_testkit::fuzz::{Case, PLANS, Setup, Table};

use crate::{array, case, ints, of_keys, rows};

fn names(case: &Case) -> runjoin::Result<Vec<String>> {
    let join = Setup::plain(case, PLANS[0], Order::Any).join(case, None)?;
    Ok(join.schema().fields().iter().map(|field| field.name().clone()).collect())
}

#[test]
fn each_kind_gives_its_rows() {
    use JoinKind::*;
    let left = array(Int64Array::from(vec![Some(1), Some(2), Some(2), None]));
    for (kind, count) in [(Inner, 4), (Left, 6), (Right, 5), (Full, 7), (Semi, 2), (Anti, 2)] {
        assert_eq!(rows(&of_keys(left.clone(), ints([2, 2, 3]), kind)).len(), count, "{kind}");
    }
}

#[test]
fn a_name_on_both_sides_gets_the_suffix() {
    let table = |key| Table::of([("k", ints([key])), ("v", ints([10 * key]))]);
    let case = case(table(1), table(2), JoinKind::Full);
    assert_eq!(names(&case).unwrap(), ["k", "v", "v_right"]);
    let int = |number: i32| Value::int(number);
    assert_eq!(rows(&case), [[int(1), int(10), Value::Null], [int(2), Value::Null, int(20)]]);
}

#[test]
fn a_suffixed_name_that_is_taken_is_refused() {
    let left = Table::of([("k", ints([1])), ("v", ints([1])), ("v_right", ints([1]))]);
    let right = Table::of([("k", ints([1])), ("v", ints([1]))]);
    assert!(
        matches!(names(&case(left, right, JoinKind::Inner)), Err(Error::Usage(text)) if text.contains("v_right"))
    );
}

#[test]
fn a_full_join_keeps_both_keys_where_no_type_holds_them() {
    let case = of_keys(ints([i64::MAX]), array(Float64Array::from(vec![0.5])), JoinKind::Full);
    assert_eq!(names(&case).unwrap(), ["k", "k_right", "row"]);
    assert_eq!(rows(&case)[1], [Value::Null, Value::float(0.5), Value::int(0)]);
}

#[test]
fn a_list_payload_is_repeated() {
    let list = ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1), Some(2)])]);
    let case = case(
        Table::of([("k", ints([8])), ("v", array(list))]),
        Table::of([("k", ints([8, 8]))]),
        JoinKind::Inner,
    );
    assert_eq!(rows(&case), vec![[Value::int(8), Value::List(vec![Value::int(1), Value::int(2)])]; 2]);
}
