//! Joins with known answers, each under every strategy and build side.

mod batches;
mod encoding;
mod faults;
mod keys;
mod kinds;
mod order;
mod runs;
mod size;

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Int64Array};
use runjoin::{JoinKind, JoinOptions, Order, Sides};
use runjoin_testkit::Value;
use runjoin_testkit::fuzz::{Case, Expected, PLANS, Setup, Table};
use runjoin_testkit::updated;

fn array(array: impl Array + 'static) -> ArrayRef {
    Arc::new(array)
}

fn ints(numbers: impl IntoIterator<Item = i64>) -> ArrayRef {
    array(Int64Array::from_iter_values(numbers))
}

/// A join on the column `k`.
fn case(left: Table, right: Table, kind: JoinKind) -> Case {
    Case { tables: Sides { left, right }, options: updated! { kind, ..JoinOptions::on(["k"]) } }
}

/// A join of two key columns. The right has the payload `row`, its row numbers.
fn of_keys(left: ArrayRef, right: ArrayRef, kind: JoinKind) -> Case {
    let rows = ints(0..right.len() as i64);
    case(Table::of([("k", left)]), Table::of([("k", right), ("row", rows)]), kind)
}

/// The rows that every plan gives, in the left input's order.
#[track_caller]
fn rows(case: &Case) -> Vec<Vec<Value>> {
    let expected = Expected::of(case).unwrap();
    for plan in PLANS {
        for &order in Order::ALL {
            let setup = Setup::plain(case, plan, order);
            assert_eq!(expected.check(&setup), Ok(()), "{setup}");
        }
    }
    expected.rows().to_vec()
}
