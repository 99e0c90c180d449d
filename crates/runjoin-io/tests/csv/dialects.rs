//! Files as people save them, and their faults.

use super::*;
use runjoin_testkit::updated;

fn fault(bytes: impl AsRef<[u8]>) -> String {
    open(bytes, false).and_then(|source| rows(&source)).unwrap_err().to_string()
}

#[test]
fn saved_forms_need_no_option() {
    for text in [
        "id,name,n\n007,Ann,1\n8,,2",
        "\u{feff}id;name;n\r\n007;Ann;1\r\n8;;2\r\n\r\n",
        "id\tname\tn\r007\tAnn\t1\r8\t\t2\r",
        "\"id\"|name|n\n\n\"007\"|Ann|1\n||\n  \n8||2\n",
        "Sales\nid,name,n\n007,Ann,1\n8,,2\n",
        "sep=;\nid;name;n\n007;Ann;1\n8;;2\n",
        "Sales report,,\nExported:,today,\n,,\nid,name,n\n007,Ann,1\n8,,2\n,,\n",
        "Sales, by region\nid;name;n\n007;Ann;1\n8;;2\n",
        "\n\nOne\nTwo\nThree\nFour\nid,name,n\n007,Ann,1\n8,,2\n",
    ] {
        assert_eq!(shown(&open(text, false).unwrap()), "id|name|n / 007|Ann|1 / 8|-|2", "{text:?}");
    }
}

#[test]
fn a_header_is_not_taken_for_a_title() {
    for (text, expected) in [
        (",a\n0,x\n1,y", "column_1|a / 0|x / 1|y"),
        ("id,\n1,x\n2,y", "id|column_2 / 1|x / 2|y"),
        ("name,\nAnn,x\nBob,y", "name|column_2 / Ann|x / Bob|y"),
        ("a,b,\nx,y,z\n1,2,3", "a|b|column_3 / x|y|z / 1|2|3"),
        ("tags\na;b\nc;d", "tags / a;b / c;d"),
        ("price\n1,5\n2,25", "price / 1,5 / 2,25"),
        ("id;price\n1;1,5\n2;2,5", "id|price / 1|1,5 / 2|2,5"),
        ("k\n1\n\n\"\"\n2\n\n", "k / 1 / - /  / 2"),
        ("a,b\n", "a|b"),
        ("sep=,\r\nk\r\n1", "k / 1"),
        ("sep=:\na:b\n1,5:2", "a|b / 1,5|2"),
        ("Stock, March\nitem, n, m, o\nnails, 1, 2, 3", "item|n|m|o / nails|1|2|3"),
        ("a,b\n5\" pipe,\"Al\" Smith", "a|b / 5\" pipe|\"Al\" Smith"),
    ] {
        assert_eq!(shown(&open(text, false).unwrap()), expected, "{text:?}");
    }
}

#[test]
fn a_header_is_found_after_any_number_of_blank_lines() {
    let text = "\n".repeat((64 << 10) - 3) + "first,second\n1,2\n";
    assert_eq!(shown(&open(text, false).unwrap()), "first|second / 1|2");
}

#[test]
fn skipped_lines_are_counted_once_however_often_they_are_read() {
    let source = open("My title\n\na,b\n1,2\n,\n\n3,4\n\n", true).unwrap();
    assert_eq!(shown(&source), "a|b / 1|2 / 3|4");
    let expected =
        ["t.csv: skipped 2 lines above the table", "t.csv: skipped 3 blank or separator-only lines"];
    assert_eq!(source.notes(), expected);
}

#[test]
fn options_override_what_is_found() {
    let options = updated! {
        delimiter: Some(b':'),
        nulls: vec!["NA".into()],
        text_encoding: Some("latin-1".into()),
        skip_rows: Some(2),
        no_header: true,
        ..CsvOptions::default()
    };
    let source = open_with(b"\"x\r\na:b\r\nNA:\"NA\"\r\n\xe9,:1", &options, false, 4).unwrap();
    assert_eq!(shown(&source), "column_1|column_2 / -|NA / é,|1");
}

#[test]
fn utf16_is_read_by_its_mark() {
    let units = || "\u{feff}a\tb\r\né\t😀\r\n".encode_utf16();
    for bytes in
        [units().flat_map(u16::to_le_bytes).collect::<Vec<_>>(), units().flat_map(u16::to_be_bytes).collect()]
    {
        assert_eq!(shown(&open(&bytes, false).unwrap()), "a|b / é|😀");
        assert!(fault(&bytes[..bytes.len() - 5]).contains("line 2: the text is not UTF-16"));
    }
}

#[test]
fn files_are_one_table_by_column_name() {
    let files = vec![file("1.csv", "a,b\n1,x\n"), file("2.csv", "a,b"), file("3.tsv", "c\t A\ny\t2.5\n")];
    let source = CsvSource::open(files, &CsvOptions::default(), true, &Workers::default()).unwrap();
    assert_eq!(shown(&source), "a|b|c / 1|x|- / 2.5|-|y");
    assert_eq!(source.schema().field(0).data_type(), &arrow_schema::DataType::Float64);
    assert_eq!([0, 1, 2].map(|part| source.file_of_part(part)), [Some(0), Some(2), None]);
}

#[test]
fn the_first_fault_is_named_with_its_line() {
    for (bytes, expected) in [
        (&b""[..], "t.csv is empty"),
        (b"\xef\xbb\xbf\n,,\n", "t.csv is empty"),
        (
            b"a,b\r\n\"1\r\n\",2\r\n3,4,5\r\n6,7\r\n8,9\r\n10,11\r\n12\r\n",
            "t.csv, line 4: the row has 3 fields",
        ),
        (b"a,b\n1,2,3\n4,5,6\n", "t.csv, line 2: the row has 3 fields"),
        (b"a,b\nx,y,z\nu,v,w\n", "t.csv, line 2: the row has 3 fields"),
        (b"a,b\n1,2\n3,\"4\n5,6\n7,8\n9,10\n11,12\n", "t.csv, line 3: a quote is never closed"),
        (b"a,b\n1,\"2\n3,4\n5,\"6\"\n", "t.csv, line 2: a quote is not closed"),
        (b"\"a,b\n1,2\n", "t.csv, line 1: a quote is never closed"),
        (b"a,b\n1,2\n\xe9,4\n5,\"6\n", "t.csv, line 3: the text is not UTF-8; name its encoding"),
        (b"a,b\n0,z\n1, \"x, y\"\n", "line 3: the row has 3 fields where the table has 2; a quote opens"),
        (b"a\0,\0b\0\n\0", "--text-encoding"),
    ] {
        assert!(fault(bytes).contains(expected), "{}", fault(bytes));
    }
}
