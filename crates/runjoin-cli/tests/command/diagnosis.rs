//! Keys that miss for their spelling.

use std::fmt::Write;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, Decimal128Array, Float32Array, Float64Array, Int64Array, RecordBatch, StringArray,
};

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
        ("Zu\u{308}rich|\u{ff21}1", "Z\u{fc}rich|A1", "--normalize", 2),
        ("Oslo\u{200b}|New\u{a0}York|La  Paz", "Oslo|New York|La Paz", "--normalize", 3),
        ("LA  PAZ ", "La Paz", "--trim --ignore-case --normalize", 1),
        ("\u{200e}007", "7", "--normalize --key-type int", 1),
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

/// The first finding for `args`, having checked that its option matches as many more left rows as it says.
fn followed(scratch: &Scratch, args: &str) -> serde_json::Value {
    let report = |more: &str| {
        scratch.shell(&format!("$0 {args} {more} --report r.json --overwrite"));
        scratch.json("r.json")
    };
    let before = report("");
    let found = before["spelling"][0].clone();
    let matched = |report: &serde_json::Value| report["left"]["matched_rows"].as_u64().unwrap();
    let after = report(found["option"].as_str().unwrap_or_else(|| panic!("{args} has no hint")));
    assert_eq!(matched(&after), matched(&before) + found["rows"].as_u64().unwrap(), "{args}");
    found
}

#[test]
fn each_key_of_several_gets_the_type_that_it_needs() {
    let scratch = Scratch::new();
    scratch
        .write("l.csv", "n,due day,sum,id\nAnn ,2026-03-20,1250.00,4\nBob,2026-03-21,7.50,5\n")
        .write("r.csv", "n;due day;sum;id\nAnn;20.03.2026;1.250,00;4\nBob;21.03.2026;7,5;5\n");
    let args = "join l.csv r.csv --on 'n,due day,sum,id'";
    assert_eq!(followed(&scratch, args)["option"], "--trim --key-type 'due day:date,sum:decimal'");
    let args = format!("{args} --trim --key-type sum:decimal");
    assert_eq!(followed(&scratch, &args)["option"], "--key-type 'due day:date,sum:decimal'");
}

#[test]
fn an_asof_join_explains_the_groups_that_miss_and_not_the_times() {
    let scratch = Scratch::new();
    scratch
        .write("l.csv", "t,g,n\n5,acme ,7\n0,Bolt,8\n5,Bolt,08\n5,Cog,9\n")
        .write("r.csv", "t,g,n\n1,Acme,7\n1,Bolt,8\n");
    for strategy in ["hash", "merge"] {
        let found = followed(&scratch, &format!("asof l.csv r.csv --on t --by g,n --strategy {strategy}"));
        assert_eq!(
            (&found["option"], &found["rows"]),
            (&"--trim --ignore-case --key-type n:int".into(), &2.into())
        );
        assert_eq!(scratch.json("r.json")["spelling"], serde_json::json!([]));
    }
}

#[test]
fn numbers_that_print_alike_get_an_option_or_the_cause() {
    let scratch = Scratch::new();
    let write = |left: ArrayRef, right: ArrayRef| {
        for (name, keys) in [("l.arrow", left), ("r.arrow", right)] {
            scratch.write_arrow(name, &RecordBatch::try_from_iter([("k", keys)]).unwrap());
        }
    };
    let (args, doubles) =
        ("join l.arrow r.arrow --on k", |values: &[f64]| Arc::new(Float64Array::from(values.to_vec())));
    write(Arc::new(Float32Array::from(vec![0.1, 0.5, 0.7])), doubles(&[0.1, 0.5]));
    assert_eq!(followed(&scratch, args)["option"], "--key-type text");
    write(doubles(&[1.0]), Arc::new(StringArray::from(vec!["1"])));
    assert_eq!(followed(&scratch, &format!("{args} --key-type text"))["option"], "--key-type int");

    let cases: [(ArrayRef, &[f64]); 3] = [
        (Arc::new(Decimal128Array::from(vec![10]).with_precision_and_scale(5, 2).unwrap()), &[0.1]),
        (Arc::new(Int64Array::from(vec![(1 << 60) + 1])), &[2f64.powi(60)]),
        // As text, the second pair would no longer match.
        (Arc::new(Float32Array::from(vec![0.1, 0.3])), &[0.1, 0.3f32.into()]),
    ];
    for (left, right) in cases {
        write(left, doubles(right));
        scratch.join("l.arrow r.arrow --on k --report r.json --overwrite");
        let found = scratch.json("r.json")["spelling"][0].clone();
        assert!(
            found["option"] == "" && found["cause"].as_str().unwrap().contains("a float has rounded"),
            "{found}"
        );
    }
}

#[test]
fn keys_that_no_option_should_pair_get_their_cause() {
    let scratch = Scratch::new();
    for (left, right, cause) in [
        ("1.23457E+11|5", "123456789012|123457000000|5", "their last digits are lost"),
        ("4000123412341230|4000999988887770", "4000123412341234|17", "to 15 digits"),
        ("=\"001\"", "001", "formula"),
        ("AB 12", "AB12", "white space"),
        ("O\u{2019}Neil", "O'Neil", "look alike"),
        ("\u{410}7", "A7", "look alike"),
    ] {
        let found = findings(&scratch, left, right);
        assert!(found.as_array().unwrap().iter().all(|found| found["option"] == ""), "{found}");
        assert!(found[0]["rows"] == 1 && found[0]["cause"].as_str().unwrap().contains(cause), "{found}");
    }
}
