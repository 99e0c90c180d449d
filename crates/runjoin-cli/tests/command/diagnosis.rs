//! Keys that miss for their spelling.

use std::fmt::Write;

use crate::scratch::Scratch;

/// The report's findings for a join of two CSV files with these keys.
fn findings(scratch: &Scratch, left: &str, right: &str) -> serde_json::Value {
    let file = |keys: &str| keys.split('|').fold("k;n\n".to_owned(), |text, key| text + key + ";1\n");
    scratch
        .write("l.csv", file(left))
        .write("r.csv", file(right))
        .join("l.csv r.csv --on k --report r.json --overwrite");
    scratch.json("r.json")["spelling"].clone()
}

#[test]
fn the_option_that_is_named_matches_as_many_more_rows_as_is_said() {
    let scratch = Scratch::new();
    for (left, right, option, rows) in [
        ("a |a |b|c", "a|b", "--trim", 2),
        ("Émile|b|x", "éMILE|b", "--ignore-case", 1),
        (" A|b ", "a|b", "--trim --ignore-case", 2),
        ("7.0|008|9|x", "7|8|9", "--key-type int", 2),
        ("7.50|2", "7.5|2", "--key-type decimal", 1),
        (" 7.0|8", "7|8", "--trim --key-type int", 1),
        ("31/03/2024|01/04/2024", "2024-03-31|2024-04-01", "--key-type date", 2),
        ("3 Mar 2024 |4 Mar 2024", "2024-03-03|2024-03-04", "--trim --key-type date", 2),
        ("2024-03-01T10:00:00", "2024-03-01 10:00", "--key-type timestamp", 1),
        ("NA|a", "|a", "--null NA --nulls-equal", 1),
    ] {
        let found = findings(&scratch, left, right)[0].clone();
        assert_eq!(
            (&found["option"], &found["rows"], &found["exact"]),
            (&option.into(), &rows.into(), &true.into()),
            "{left}"
        );
        let before = scratch.json("r.json")["left"]["matched_rows"].as_u64().unwrap();
        scratch.join(&format!("l.csv r.csv --on k --report r.json --overwrite {option}"));
        assert_eq!(scratch.json("r.json")["left"]["matched_rows"], before + rows, "{left}");
        assert_eq!(scratch.json("r.json")["spelling"], serde_json::json!([]), "{left}");
    }
}

#[test]
fn keys_that_simply_differ_get_no_hint() {
    let scratch = Scratch::new();
    for (left, right) in [
        ("Ann|Bob", "Ann|Cy"),
        ("1|2", "2|3"),
        ("01/02/2024", "2024-02-01|2024-01-02"),
        ("NA", "NA"),
        ("7.0|A1", "7|A1"),
    ] {
        assert_eq!(findings(&scratch, left, right), serde_json::json!([]), "{left}");
    }
}

#[test]
fn the_report_gives_the_count_an_example_and_the_option() {
    let scratch = Scratch::new();
    findings(&scratch, "a", "a|A|A");
    let said = String::from_utf8(scratch.command("l.csv r.csv --on k").output().unwrap().stderr).unwrap();
    assert!(
        said.contains("2 unmatched right rows would match with --ignore-case, such as \"A\" with \"a\""),
        "{said}"
    );
}

#[test]
fn large_inputs_get_a_count_where_few_keys_miss_and_else_an_estimate() {
    let scratch = Scratch::new();
    let keys = |spaced: usize| {
        (0..120_000).fold(String::new(), |mut text, key| {
            write!(text, "|id{key}{}", if key % spaced == 0 { " " } else { "" }).unwrap();
            text
        })
    };
    let clean = keys(1).replace(' ', "");
    assert_eq!(findings(&scratch, &keys(1000)[1..], &clean[1..])[0]["rows"], 120);
    let found = findings(&scratch, &keys(2)[1..], &clean[1..])[0].clone();
    assert!(
        (50_000..=60_000).contains(&found["rows"].as_u64().unwrap()) && found["exact"] == false,
        "{found}"
    );
}

#[test]
fn a_key_type_leaves_the_other_columns_of_a_key_as_text() {
    let scratch = Scratch::new();
    scratch
        .write("l.csv", "k,d\nA,31/03/2024\nB,31/03/2024\n")
        .write("r.csv", "k,d\nA,2024-03-31\nC,2024-03-31\n");
    scratch.join("l.csv r.csv --on k,d --report r.json");
    assert_eq!(scratch.json("r.json")["spelling"][0]["option"], "--key-type date");
    for plan in ["--strategy hash", "--strategy merge --trim"] {
        assert_eq!(
            scratch.lines(&format!("l.csv r.csv --on k,d --key-type date {plan}")),
            "k,d A,31/03/2024"
        );
    }
}
