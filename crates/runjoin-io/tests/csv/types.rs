//! Types by inference, and keys read as another side's type.

use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::DataType::{self, *};
use arrow_schema::TimeUnit::*;
use runjoin_testkit::updated;

use super::*;

fn one_column(values: &str, typed: bool) -> CsvSource {
    open(values.split('|').fold("v;w".to_owned(), |text, value| format!("{text}\n{value};x")), typed).unwrap()
}

fn read(source: &CsvSource, read_as: ReadAs) -> (DataType, String) {
    let array = column(source, 0, read_as).unwrap();
    let shown = ArrayFormatter::try_new(&array, &FormatOptions::new().with_null("-")).unwrap();
    let values: Vec<_> = (0..array.len()).map(|row| shown.value(row).to_string()).collect();
    (array.data_type().clone(), values.join("|"))
}

#[test]
fn a_column_gets_the_type_that_holds_every_value() {
    for (values, data_type, expected) in [
        ("1||-9223372036854775808|\"3\"", Int64, "1|-|-9223372036854775808|3"),
        ("1|1.50|1e-3|NaN|0.30000000000000004", Float64, "1.0|1.5|0.001|NaN|0.30000000000000004"),
        ("9007199254740993|0.5", Decimal128(38, 1), "9007199254740993.0|0.5"),
        ("1,5|1.234|-2", Float64, "1.5|1234.0|-2.0"),
        ("1,234|1,234,567", Int64, "1234|1234567"),
        ("1.234|2.500", Float64, "1.234|2.5"),
        ("TRUE|false", Boolean, "true|false"),
        ("1|\"\"|\"3\"", Int64, "1|-|3"),
        (" 1,5| |\u{2212}2 ", Float64, "1.5|-|-2.0"),
        (" true|\"\"", Boolean, "true|-"),
        (" 3 Sept 2024", Date32, "2024-09-03"),
        ("02/01/2024|02/13/2024|02.14.2024", Date32, "2024-02-01|2024-02-13|2024-02-14"),
        ("2024-01-02|5 Mar 2024|March 6, 2024", Date32, "2024-01-02|2024-03-05|2024-03-06"),
        ("01.02.2024|13.02.2024", Date32, "2024-02-01|2024-02-13"),
        (
            "1/2/2024 3:04 PM|1/13/2024 12:00 AM",
            Timestamp(Microsecond, None),
            "2024-01-02T15:04:00|2024-01-13T00:00:00",
        ),
        (
            "2024-01-02T03:04:05.000000001+01:00",
            Timestamp(Nanosecond, Some("UTC".into())),
            "2024-01-02T02:04:05.000000001Z",
        ),
    ] {
        assert_eq!(
            read(&one_column(values, true), ReadAs::Declared),
            (data_type, expected.into()),
            "{values}"
        );
    }
}

#[test]
fn anything_doubtful_stays_text() {
    for values in [
        "1|007",
        "+4420",
        "12345678901234567890",
        "1,234|5,678",
        "1E5|10E4",
        "1|2|3|4|5|6|7|8|9|A17",
        "1|NA",
        "1,5|1.5",
        "555 123 456",
        "1.5|1e400",
        "true|1",
        "NaN",
        "01/02/2024|03/04/2024",
        "13/02/2024|02/13/2024",
        "13.02.2024|01/02/2024",
        " 007| 8",
        " | ",
        "2024-01-02|2024-02-30",
        "2024-01-02 03:04|2024-01-02 03:04Z",
    ] {
        assert_eq!(read(&one_column(values, true), ReadAs::Declared), (Utf8, values.into()));
    }
}

#[test]
fn the_empty_string_is_kept_where_null_is_written_otherwise() {
    for text in ["v,w\n\"\",x\n,x\n0,x", "v\n\"\"\n\n0"] {
        assert_eq!(read(&open(text, true).unwrap(), ReadAs::Declared), (Utf8, "|-|0".into()));
    }
}

#[test]
fn a_word_for_null_may_follow_a_space() {
    let options = updated! { nulls: vec!["NA".into(), "-9".into()], ..CsvOptions::default() };
    let source = open_with("v,w\n 1,x\n NA,x\n -9,x\n", &options, true, 16).unwrap();
    assert_eq!(read(&source, ReadAs::Declared), (Int64, "1|-|-".into()));
}

#[test]
fn other_columns_show_which_mark_is_decimal() {
    let source = open("a;b\n1,234;0,5\n", true).unwrap();
    assert_eq!(read(&source, ReadAs::Declared), (Float64, "1.234".into()));
}

#[test]
fn keys_are_read_under_the_files_conventions() {
    for (values, data_type, expected) in [
        ("007|7.0|1.6|A17", Int32, "7|7|-|-"),
        ("1.234|2,0|A17", Int32, "1234|2|-"),
        ("1| 2|\"\"", Int32, "1|-|-"),
        ("13.02.2024|01/02/2024", Date32, "-|-"),
        ("1.234|2.5", Float64, "1.234|2.5"),
        ("01/02/2024|none|13/02/2024", Date32, "2024-02-01|-|2024-02-13"),
        ("01/02/2024|03/04/2024", Date32, "-|-"),
    ] {
        for typed in [false, true] {
            let source = one_column(values, typed);
            assert_eq!(read(&source, ReadAs::Type(data_type.clone())).1, expected, "{values}");
            assert_eq!(source.notes().iter().any(|note| note.contains("match nothing")), expected == "-|-");
        }
    }
}
