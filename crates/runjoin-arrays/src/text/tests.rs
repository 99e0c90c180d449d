use arrow_array::{StringArray, StringViewArray};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::DataType::*;

use super::*;

/// Checks each text against the value it reads as, with `-` for null.
#[track_caller]
fn check(to: DataType, cases: &[(&str, &str)]) {
    let read = read_as(&StringArray::from_iter_values(cases.iter().map(|case| case.0)), &to).unwrap();
    assert_eq!(read.data_type(), &to);
    let shown = ArrayFormatter::try_new(&read, &FormatOptions::new().with_null("-")).unwrap();
    for (row, (text, expected)) in cases.iter().enumerate() {
        assert_eq!(shown.value(row).to_string(), *expected, "{text:?} as {to}");
    }
}

#[test]
fn integers_are_never_rounded_or_wrapped() {
    check(Int32, &[("007", "7"), ("+7", "7"), ("7.0", "7"), ("70e-1", "7"), ("1E5", "100000"), ("-0", "0")]);
    for text in ["1.6", "A17", "3000000000", "", " 7", "-", ".", "1e", "1e999999999", "1e-999999999", "0x1"] {
        check(Int32, &[(text, "-")]);
    }
    check(Int8, &[("0e999999999", "0"), (&format!("{}5.{0}", "0".repeat(200)), "5"), ("-128", "-128")]);
    check(Int64, &[("-9223372036854775808", "-9223372036854775808"), ("9223372036854775808", "-")]);
    check(UInt64, &[("18446744073709551615", "18446744073709551615"), ("18446744073709551616", "-")]);
}

#[test]
fn decimals_keep_their_scale_and_precision() {
    check(Decimal128(4, 2), &[("2.5", "2.50"), ("-2.500", "-2.50"), ("2.505", "-"), ("100", "-")]);
    check(Decimal32(3, -2), &[("1200", "1200"), ("1250", "-")]);
    check(Decimal256(76, 0), &[(&"9".repeat(76), &"9".repeat(76)), (&"9".repeat(77), "-")]);
}

#[test]
fn a_float_is_read_only_from_a_way_to_write_it() {
    check(Float64, &[("0.1", "0.1"), ("0.10000000000000001", "0.1"), ("-0.0", "-0.0"), ("NaN", "NaN")]);
    check(Float64, &[("9007199254740993", "-"), ("1e400", "-"), ("1e-400", "-"), ("-inf", "-inf")]);
    check(Float64, &[("1152921504606846976", "1.152921504606847e18"), ("0.100000000000000001", "-")]);
    check(Float32, &[("0.1", "0.1"), ("16777217", "-")]);
}

#[test]
fn times_need_the_zone_and_unit_of_their_type() {
    check(Date32, &[("2024-02-29", "2024-02-29"), ("2023-02-29", "-"), ("2024-02-29 00:01", "-")]);
    let cases = [("2024-01-02 03:04:05.000", "2024-01-02T03:04:05"), ("2024-01-02T03:04:05.5", "-")];
    check(Timestamp(TimeUnit::Second, None), &cases);
    check(Timestamp(TimeUnit::Nanosecond, None), &[("2024-01-02T03:04Z", "-"), ("9999-01-01 00:00", "-")]);
    let cases = [("2024-01-02T03:04:05-01:30", "2024-01-02T04:34:05Z"), ("2024-01-02T03:04:05", "-")];
    check(Timestamp(TimeUnit::Millisecond, Some("UTC".into())), &cases);
    check(Time32(TimeUnit::Second), &[("23:59", "23:59:00"), ("24:00", "-")]);
}

#[test]
fn other_types_and_layouts() {
    check(Boolean, &[("TRUE", "true"), ("false", "false"), ("1", "-")]);
    check(Utf8View, &[("007", "007")]);
    let views = StringViewArray::from(vec![Some("1"), None]);
    assert_eq!(read_as(&views, &Int8).unwrap().null_count(), 1);
    assert!(is_readable(&Date64) && !is_readable(&Duration(TimeUnit::Second)));
}
