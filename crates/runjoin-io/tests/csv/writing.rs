//! The text of each type, and joins written as CSV.

use arrow_array::types::{Int8Type, Int32Type};
use arrow_array::*;
use runjoin::{Build, Join, JoinKind, JoinOptions};
use runjoin_testkit::updated;

use super::*;

#[test]
fn every_type_has_a_text() {
    let cases: [(ArrayRef, &str); 12] = [
        (Arc::new(StringArray::from(vec![None, Some(""), Some("a,\"b\"")])), "\n\"\"\n\"a,\"\"b\"\"\""),
        (Arc::new(Float64Array::from(vec![0.1, -0.0, 1e300, f64::NAN])), "0.1\n-0.0\n1e300\nNaN"),
        (
            Arc::new(Decimal128Array::from(vec![-5, 150]).with_precision_and_scale(9, 2).unwrap()),
            "-0.05\n1.50",
        ),
        (Arc::new(Date32Array::from(vec![-1, i32::MAX])), "1969-12-31\n+5881580-07-11"),
        (Arc::new(TimestampMicrosecondArray::from(vec![-1000])), "1969-12-31T23:59:59.999"),
        (
            Arc::new(TimestampSecondArray::from(vec![0]).with_timezone("Asia/Kolkata")),
            "1970-01-01T05:30:00+05:30",
        ),
        (Arc::new(DurationMillisecondArray::from(vec![-1050])), "-PT1.050S"),
        (Arc::new(BinaryArray::from(vec![&b"\x00\xff"[..], b""])), "00ff\n\"\""),
        (Arc::new(DictionaryArray::<Int8Type>::from_iter([Some("a"), None, Some("a")])), "a\n\na"),
        (Arc::new(RunArray::<Int32Type>::from_iter([Some("a"), Some("a"), None]).slice(1, 2)), "a\n"),
        (
            Arc::new(ListArray::from_iter_primitive::<Int8Type, _, _>([Some([Some(1), None])])),
            "\"[1, null]\"",
        ),
        (Arc::new(NullArray::new(1)), ""),
    ];
    for (array, expected) in cases {
        assert_eq!(write_arrays(vec![array], b','), format!("c0\n{expected}\n"));
    }
    assert_eq!(write_arrays(vec![Arc::new(Int8Array::from(vec![0; 0]))], b','), "c0\n");
}

#[test]
fn nulls_at_the_end_of_a_lone_column_read_back() {
    for values in
        [vec![Some(1), None, None], vec![None, Some(1)], [vec![Some(1)], vec![None; 70_000]].concat()]
    {
        let array: ArrayRef = Arc::new(Int64Array::from(values));
        let text = write_arrays(vec![array.clone()], b',');
        let source = open_with(text, &CsvOptions::default(), true, 1 << 20).unwrap();
        assert_eq!(&column(&source, 0, ReadAs::Declared).unwrap(), &array);
    }
}

#[test]
fn values_that_expand_are_written_a_little_at_a_time() {
    let long = "x".repeat(10_000);
    let runs = RunArray::<Int32Type>::try_new(&vec![300].into(), &StringArray::from(vec![&*long])).unwrap();
    let views =
        arrow_select::take::take(&StringViewArray::from(vec![&*long]), &UInt8Array::from(vec![0; 300]), None);
    let text = write_arrays(vec![Arc::new(runs), views.unwrap()], b',');
    assert!(text == format!("c0,c1\n{}", format!("{long},{long}\n").repeat(300)));
}

#[test]
fn a_join_writes_the_same_lines_whichever_side_is_loaded() {
    let text = |key: usize| ["plain", "\"a,b\"", "", "\"\""][key % 4];
    let left: String = (0..9000).map(|row| format!("{row},{},\"{row}\"\n", row * 7 % 3000)).collect();
    let right: String = (500..3500).map(|key| format!("{};{key};r{key}\n", text(key))).collect();
    let matched = |key: usize| if key < 500 { ",".into() } else { format!("{},r{key}", text(key)) };
    let mut expected: Vec<_> =
        (0..9000).map(|row| format!("{row},{},{row},{}", row * 7 % 3000, matched(row * 7 % 3000))).collect();
    expected.extend((3000..3500).map(|key| format!(",{key},,{}", matched(key))).chain(["a,k,b,c,d".into()]));
    expected.sort();

    for build in [Build::Left, Build::Right] {
        let source = |text: String| Arc::new(open_with(text, &CsvOptions::default(), false, 4096).unwrap());
        let options = updated! { kind: JoinKind::Full, build, ..JoinOptions::on(["k"]) };
        let join =
            Join::new(source(format!("a,k,b\n{left}")), source(format!("c;k;d\n{right}")), options).unwrap();
        let written = Written::default();
        join.run(&CsvSink::new(Box::new(written.clone()), b','), &Cancel::default()).unwrap();
        let mut lines: Vec<_> = written.text().lines().map(String::from).collect();
        lines.sort();
        assert!(lines == expected, "{build:?}");
    }
}
