//! Which keys match, and which types are refused.

use arrow_array::*;
use arrow_schema::DataType::{self, *};
use arrow_schema::TimeUnit::Second;
use runjoin::{Error, JoinKind, Order, Sides};
use runjoin_testkit::Value;
use runjoin_testkit::fuzz::{PLANS, Setup, Table};

use crate::{array, case, ints, of_keys, rows};

/// The right rows that match, for each left row in turn.
#[track_caller]
fn assert_matches(left: impl Array + 'static, right: impl Array + 'static, expected: &[i64]) {
    let found: Vec<_> = rows(&of_keys(array(left), array(right), JoinKind::Inner))
        .into_iter()
        .map(|row| row[1].clone())
        .collect();
    assert_eq!(found, expected.iter().map(|&row| Value::int(row)).collect::<Vec<_>>());
}

fn dictionary(entries: Vec<Option<&str>>, codes: Vec<i8>) -> Int8DictionaryArray {
    DictionaryArray::new(codes.into(), array(StringArray::from(entries)))
}

#[test]
fn nulls_match_only_when_asked() {
    for (keys, when_equal) in [(new_null_array(&Int64, 2), 4), (array(dictionary(vec![None], vec![0])), 1)] {
        let mut case = of_keys(keys.clone(), keys, JoinKind::Inner);
        assert_eq!(rows(&case).len(), 0);
        case.options.nulls_equal = true;
        assert_eq!(rows(&case).len(), when_equal);
    }
}

#[test]
fn numbers_compare_by_exact_value() {
    assert_matches(Int64Array::from(vec![1 << 60]), UInt64Array::from(vec![(1 << 60) + 3]), &[]);
    assert_matches(Int64Array::from(vec![-1]), UInt64Array::from(vec![u64::MAX]), &[]);
    assert_matches(Int64Array::from(vec![(1 << 53) + 1]), Float64Array::from(vec![2f64.powi(53)]), &[]);
    assert_matches(Int64Array::from(vec![1 << 53]), Float64Array::from(vec![2f64.powi(53)]), &[0]);
    assert_matches(Float64Array::from(vec![-0.0]), Float64Array::from(vec![0.0]), &[0]);
    assert_matches(Float64Array::from(vec![f64::NAN]), Float32Array::from(vec![None, Some(-f32::NAN)]), &[1]);
    let decimals =
        |digits: Vec<i128>, scale| Decimal128Array::from(digits).with_precision_and_scale(9, scale).unwrap();
    assert_matches(decimals(vec![25], 1), decimals(vec![2500, 25], 3), &[0]);
    assert_matches(decimals(vec![1, 25], 1), Float64Array::from(vec![0.1, 2.5]), &[1]);
}

#[test]
fn timestamps_compare_as_instants() {
    assert_matches(
        TimestampSecondArray::from(vec![90]),
        TimestampMillisecondArray::from(vec![90, 90_000]),
        &[1],
    );
    let oslo = TimestampSecondArray::from(vec![i64::MAX, 1]).with_timezone("Europe/Oslo");
    let utc =
        TimestampNanosecondArray::from(vec![i64::MAX, -1_000_000_000, 1_000_000_000]).with_timezone("UTC");
    assert_matches(oslo, utc, &[2]);
}

#[test]
fn layouts_compare_by_value() {
    let (elm, oak) = (Some("elm"), Some("oak"));
    assert_matches(dictionary(vec![elm, oak], vec![0, 1]), dictionary(vec![oak, elm], vec![0, 1]), &[1, 0]);
    assert_matches(StringArray::from(vec!["a"]), StringViewArray::from(vec!["a"]), &[0]);
    assert_matches(StringArray::from(vec!["a"]), LargeStringArray::from(vec!["a"]), &[0]);
}

#[test]
fn the_null_type_matches_nothing() {
    assert_matches(NullArray::new(1), Int64Array::from(vec![1]), &[]);
    assert_eq!(rows(&of_keys(new_null_array(&Null, 1), ints([1]), JoinKind::Full)).len(), 2);
}

#[test]
fn types_that_cannot_compare_are_refused() {
    let (local, zoned) = (Timestamp(Second, None), Timestamp(Second, Some("UTC".into())));
    let refused: [[DataType; 2]; 4] =
        [[Int64, Utf8], [Float64, Utf8View], [local.clone(), zoned], [Date32, local]];
    for [a, b] in refused.into_iter().flat_map(|[a, b]| [[a.clone(), b.clone()], [b, a]]) {
        let zero = |of| runjoin_arrays::encoding::cast(&Int32Array::from(vec![0]), of).unwrap();
        let (left, right) = (Table::of([("ours", zero(&a))]), Table::of([("theirs", zero(&b))]));
        let mut case = case(left, right, JoinKind::Inner);
        case.options.on = vec![Sides { left: "ours".into(), right: "theirs".into() }];
        for plan in PLANS {
            let Err(Error::Usage(message)) = Setup::plain(&case, plan, Order::Any).join(&case, None) else {
                panic!("{a} with {b} is not refused as bad usage");
            };
            for word in ["ours", "theirs", &a.to_string(), &b.to_string(), "--key-type"] {
                assert!(message.contains(word), "{message:?} does not name {word}");
            }
        }
    }
}

#[test]
fn texts_with_one_prefix_match_only_in_full() {
    for prefix in ["", "id-", "a prefix of over eight bytes "] {
        let prefixed =
            |endings: &[&str]| endings.iter().map(|ending| format!("{prefix}{ending}")).collect::<Vec<_>>();
        let right = prefixed(&["", "1", "1\0", "1234567"]);
        let mut left = prefixed(&["1234567", "12345678", "1\0\0", "1\0", "\0", "1", ""]);
        left.extend(["x1".into(), "ID-1".into(), "a prefix of over EIGHT bytes 1".into()]);
        assert_matches(StringArray::from(left), StringArray::from(right), &[3, 2, 1, 0]);
    }
}

#[test]
fn a_nested_dictionarys_null_entry_stays_null_in_a_full_joins_key() {
    let within = |text: ArrayRef| {
        let field = arrow_schema::Field::new("text", text.data_type().clone(), true);
        array(StructArray::from(vec![(field.into(), text)]))
    };
    let entries = array(StringArray::from(vec![None, Some("a")]));
    let left = within(array(DictionaryArray::new(Int32Array::from(vec![0, 1]), entries)));
    let right = within(array(StringViewArray::from(vec!["a", "b"])));
    let expected = runjoin_testkit::read::values(&left);
    assert_eq!(rows(&of_keys(left, right, JoinKind::Full))[0], [expected[0].clone(), Value::Null]);
}
