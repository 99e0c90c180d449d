//! Bad input gets one line and the right status. It leaves no output, and an old one untouched.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array, Int64Array, RecordBatch, RunArray, StringArray};

use crate::scratch::{Scratch, keys};

const EXTENSIONS: [&str; 6] = ["parquet", "arrow", "arrows", "csv.gz", "csv.zst", "csv"];

/// The message for joining `input` on `key`, to a new output and over an old one.
fn refusal(scratch: &Scratch, status: i32, input: &str, key: &str) -> String {
    scratch.write("old.parquet", "old");
    scratch.refusal(status, &format!("r.csv {input} --on {key} --how full -o old.parquet --overwrite"));
    assert_eq!(scratch.read("old.parquet"), b"old");
    scratch.refusal(status, &format!("{input} r.csv --on {key} --how full -o new.arrow"))
}

fn assert_named(scratch: &Scratch, input: &str) -> String {
    let message = refusal(scratch, 1, input, "k");
    assert!(message.contains(input), "{message}");
    message
}

#[test]
fn missing_or_empty() {
    let scratch = Scratch::new();
    for extension in EXTENSIONS {
        let name = format!("in.{extension}");
        assert_named(&scratch, &name);
        assert!(assert_named(scratch.write(&name, ""), &name).contains("is empty"));
    }
    assert_named(&scratch, "no*.csv");
    assert_named(scratch.write("folder/_SUCCESS", ""), "folder");
    assert!(refusal(&scratch, 1, "-", "k").contains("standard input is empty"));
}

#[test]
fn truncated_or_corrupt() {
    let scratch = Scratch::new();
    scratch.write("keys.csv", keys(5000));
    for extension in &EXTENSIONS[..5] {
        let name = format!("in.{extension}");
        let codec = if extension.starts_with("csv") { "" } else { " --compression zstd" };
        scratch.join(&format!("keys.csv keys.csv --on k -o {name}{codec}"));
        let whole = scratch.read(&name);
        assert_named(scratch.write(&name, &whole[..whole.len() / 2]), &name);
        assert_named(scratch.write(&name, "this is not what its name says"), &name);
        let mut damaged = whole.clone();
        damaged[20..whole.len() / 2].fill(0xff);
        assert_named(scratch.write(&name, damaged), &name);
    }
}

#[test]
fn bad_csv_names_the_line() {
    let scratch = Scratch::new();
    for text in [&b"k,v\n1,a\n2,b,c\n3,d\n"[..], b"k,v\n1,a\n2,\"open\n3,d\n", b"k,v\n1,a\n2,\xe9\n"] {
        let message = assert_named(scratch.write("in.csv", text), "in.csv");
        assert!(message.contains("line 3"), "{message}");
    }
}

#[test]
fn an_open_quote_in_a_pipe_larger_than_memory() {
    let printed = Scratch::new().shell(
        r#"(printf 'k,v\n1,"open\n'; yes 2,bbbbbbbbbbbbbbbbbbbbbbbbbbbbb | head -c 70M) |
            "$0" join - r.csv --on k --memory 64MiB 2>&1 || echo status $?"#,
    );
    assert!(printed.contains("line 2: a quote is not closed within 64.0 MiB"), "{printed}");
    assert!(printed.ends_with("status 1\n"), "{printed}");
}

#[test]
fn a_workbook_is_not_taken_for_csv() {
    let scratch = Scratch::new();
    assert!(
        assert_named(scratch.write("in.xlsx", b"PK\x03\x04\x14\0\xe9"), "in.xlsx").contains("save it as CSV")
    );
}

#[test]
fn keys_that_are_unknown_or_cannot_compare() {
    let scratch = Scratch::new();
    assert!(refusal(&scratch, 2, "l.csv", "nothing").contains("nothing"));
    let table = |column: ArrayRef| RecordBatch::try_from_iter([("k", column)]).unwrap();
    scratch.write_arrow("number.arrow", &table(Arc::new(Int64Array::from(vec![1]))));
    scratch.write_arrow("text.arrow", &table(Arc::new(StringArray::from(vec!["1"]))));
    assert!(scratch.refusal(2, "number.arrow text.arrow --on k -o o.csv").contains("--key-type"));
}

#[test]
fn an_invalid_array_in_a_payload() {
    let scratch = Scratch::new();
    let runs = RunArray::try_new(&Int32Array::from(vec![77, 99]), &Int64Array::from(vec![1, 2])).unwrap();
    let columns: [(_, ArrayRef); 2] =
        [("k", Arc::new(Int64Array::from(vec![2; 99]))), ("runs", Arc::new(runs))];
    let mut bytes =
        scratch.write_arrow("in.arrow", &RecordBatch::try_from_iter(columns).unwrap()).read("in.arrow");
    let at = bytes.windows(8).position(|window| window == [77, 0, 0, 0, 99, 0, 0, 0]).unwrap();
    bytes[at + 4] = 98;
    assert!(assert_named(scratch.write("in.arrow", bytes), "in.arrow").contains("run ends"));
}

#[test]
fn an_output_that_cannot_be_written_is_refused_before_the_inputs_are_read() {
    let scratch = Scratch::new();
    assert!(scratch.refusal(1, "missing.csv r.csv --on k -o l.csv").contains("--overwrite"));
    assert!(scratch.refusal(1, "missing.csv r.csv --on k -o nowhere/o.csv").contains("nowhere/o.csv"));
}

#[test]
fn a_spill_folder_that_cannot_be_written() {
    let scratch = Scratch::new();
    scratch.join("l.csv r.csv --on k -o in.csv.gz");
    let message = scratch.refusal(1, "in.csv.gz r.csv --on k --spill-dir nowhere");
    assert!(message.contains("nowhere") && message.contains("--spill-dir"), "{message}");
}

#[test]
fn messages_escape_control_characters() {
    let message = Scratch::new().refusal(1, "a\x1b[2J\n.csv r.csv --on k");
    assert!(message.contains("a\\u{1b}[2J\\n.csv"), "{message}");
}
