//! Guards, the dry run and the files of unmatched rows.

use crate::scratch::{Scratch, keys, sorted};

#[test]
fn validate_names_the_keys_that_repeat_and_ignores_nulls() {
    let scratch = Scratch::new();
    scratch.write("nulls.csv", "k,n\n7,1\n,2\n,3\n").write("sevens.csv", "k\n7\n7\n");
    assert_eq!(scratch.lines("nulls.csv sevens.csv --on k --validate 1:m"), "k,n 7,1 7,1");
    assert!(
        scratch
            .refusal(3, "nulls.csv sevens.csv --on k --validate 1:m --nulls-equal")
            .contains("null (2 rows)")
    );
    scratch.write("pqq.csv", "k\np\nq\nq\n").write("q.csv", "k\nq\n");
    for rest in ["", " -o out.parquet --unmatched-left rest.csv", " --dry-run"] {
        let message = scratch.refusal(3, &format!("pqq.csv q.csv --on k --validate 1:1{rest}"));
        assert!(message.contains("the left side has 1 key more than once: \"q\" (2 rows)"), "{message}");
    }
    assert!(scratch.command("pqq.csv q.csv --on k --validate 1:1").output().unwrap().stdout.is_empty());
}

#[test]
fn min_match_and_max_rows_hold_at_their_limits() {
    let scratch = Scratch::new();
    assert_eq!(scratch.lines("l.csv r.csv --on k --min-match 50% --max-rows 1"), "k,v,v_right 2,b,x");
    let message = scratch.refusal(3, "l.csv r.csv --on k --min-match 0.51 -o out.csv");
    assert!(
        message.contains("1 of 2 left rows match (50%)") && message.contains("include \"1\""),
        "{message}"
    );
    let message = scratch.refusal(3, "l.csv r.csv --on k --how full --max-rows 2 -o out.csv");
    assert!(message.contains("has 3 rows") && message.contains("\"2\" gives 1 row"), "{message}");
    assert_eq!(scratch.command("l.csv r.csv --on k --min-match 95").output().unwrap().status.code(), Some(2));
}

#[test]
fn a_dry_run_counts_ten_billion_rows_and_writes_none() {
    let scratch = Scratch::new();
    scratch.write("many.csv", keys(10) + &"hot\n".repeat(100_000));
    assert_eq!(scratch.join("many.csv many.csv --on k --dry-run -o out.csv --report r.json"), "");
    let report = scratch.json("r.json");
    assert_eq!((&report["output_rows"], &report["strategy"]), (&10_000_000_010u64.into(), &"merge".into()));
    assert_eq!(report["heaviest_keys"][0]["key"][0], "hot");
    assert_eq!(report["heaviest_keys"][0]["left_rows"], 100_000);
    assert!(!scratch.path("out.csv").exists());
}

#[test]
fn unmatched_rows_keep_their_own_columns_and_spelling() {
    let scratch = Scratch::new();
    scratch.write("l.csv", "k;price\n1;1,50\n2;2,50\n").write("r.csv", "id,n\n2,5\n3,6\n");
    scratch.shell("cat l.csv | $0 join - r.csv --on k=id -o o.parquet --unmatched-left ul.csv --unmatched-right ur.parquet");
    assert_eq!(scratch.read("ul.csv"), b"k,price\n1,\"1,50\"\n");
    assert!(scratch.table("o.parquet").column(1).data_type().is_floating());
    assert_eq!(
        scratch.table("ur.parquet").columns(),
        arrow_array::record_batch!(("id", Int64, [3]), ("n", Int64, [6])).unwrap().columns()
    );

    // The other way round, the text stays as it was although the types are known.
    let printed = scratch.join("l.csv r.csv --on k=id --select price --unmatched-left ul.parquet");
    assert_eq!(sorted(&printed), "price \"2,50\"");
    assert!(scratch.table("ul.parquet").column(1).data_type().is_floating());
    assert!(
        scratch
            .refusal(2, "l.csv r.csv --on k=id -o x.csv --unmatched-left ./x.csv")
            .contains("the same file")
    );
    assert!(
        scratch.refusal(1, "l.csv r.csv --on k=id -o x.csv --unmatched-left ul.csv").contains("--overwrite")
    );
}

#[test]
fn a_guard_that_fails_writes_its_report_and_nothing_else() {
    for (option, guard) in
        [("--validate 1:1", "validate"), ("--min-match 0.9", "min_match"), ("--max-rows 1", "max_rows")]
    {
        for dry_run in ["", " --dry-run"] {
            let scratch = Scratch::new();
            scratch.write("l.csv", "k\n1\n2\n2\n").write("old.csv", "old");
            let outputs = "-o old.csv --overwrite --unmatched-left rest.csv --report r.json";
            let done =
                scratch.command(&format!("l.csv r.csv --on k {option} {outputs}{dry_run}")).output().unwrap();
            assert_eq!(done.status.code(), Some(3));
            assert_eq!(scratch.names(), ["l.csv", "old.csv", "r.csv", "r.json"]);
            assert_eq!(scratch.read("old.csv"), b"old");
            let report = scratch.json("r.json");
            assert_eq!(report["failed_guard"]["guard"], guard);
            let message = report["failed_guard"]["message"].as_str().unwrap();
            assert_eq!(String::from_utf8(done.stderr).unwrap(), format!("error: {message}\n"));
            let counts = [&report["left"]["rows"], &report["left"]["matched_rows"], &report["right"]["rows"]];
            assert_eq!(counts, [3, 2, 2]);
            assert_eq!(report["output_rows"], 2);
            assert_eq!(report["dry_run"], !dry_run.is_empty());
        }
    }
}

#[test]
fn an_empty_left_side_fails_any_share_but_zero() {
    let scratch = Scratch::new();
    scratch.write("none.csv", "k\n");
    assert!(scratch.refusal(3, "none.csv r.csv --on k --min-match 1%").contains("the left side has no rows"));
    assert_eq!(scratch.join("none.csv r.csv --on k --min-match 0"), "k,v\n");
}
