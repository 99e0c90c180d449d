//! Each option has its effect.

use std::process::Command;

use crate::scratch::{RUNJOIN, Scratch};

#[test]
fn every_kind_under_every_plan() {
    let scratch = Scratch::new();
    for (how, expected) in [
        ("inner", "k,v,v_right 2,b,x"),
        ("left", "k,v,v_right 1,a, 2,b,x"),
        ("right", "k,v,v_right 2,b,x 3,,y"),
        ("FULL", "k,v,v_right 1,a, 2,b,x 3,,y"),
        ("semi", "k,v 2,b"),
        ("anti", "k,v 1,a"),
    ] {
        for plan in
            ["--build left", "--build right --threads 1", "--strategy merge", "--left-sorted --right-sorted"]
        {
            assert_eq!(scratch.lines(&format!("l.csv r.csv --on k --how {how} {plan}")), expected, "{plan}");
        }
    }
}

#[test]
fn output_columns() {
    let scratch = Scratch::new();
    assert_eq!(scratch.lines("l.csv r.csv --on k --suffix -2 --select v-2,k"), "v-2,k x,2");
    let expected = "k,_match 1,left_only 2,both 3,right_only";
    assert_eq!(
        scratch.lines("l.csv r.csv --on k --how full --indicator --select k --select _match"),
        expected
    );
}

#[test]
fn keys_by_name() {
    let scratch = Scratch::new();
    scratch.write("a.csv", "x,y,\"p,q=r\"\n1,1,s\n1,2,t\n").write("b.csv", "x,z,\"p,q=r\"\n1,2,s\n");
    assert_eq!(scratch.lines("a.csv b.csv --on x,y=z --select y"), "y 2");
    assert_eq!(scratch.lines("a.csv b.csv --on x --on y=z --select p,q=r"), "\"p,q=r\" t");
    assert_eq!(scratch.lines("a.csv b.csv --on p,q=r --select y"), "y 1");
}

#[test]
fn how_keys_compare() {
    let scratch = Scratch::new();
    scratch
        .write("a.csv", "k,row\n,null\n a,spaced\nB,upper\n07,padded\n")
        .write("b.csv", "k,w\n,0\na,0\nb,0\n7,0\n");
    let matched = |options: &str| scratch.lines(&format!("a.csv b.csv --select row --on k{options}"));
    assert_eq!(matched(""), "row");
    assert_eq!(matched(" --nulls-equal"), "row null");
    assert_eq!(matched(" --trim"), "row spaced");
    assert_eq!(matched(" --ignore-case"), "row upper");
    assert_eq!(matched(" --key-type int"), "row padded");
}

#[test]
fn order() {
    let scratch = Scratch::new();
    scratch.write("a.csv", "k\nc\na\nb\n").write("b.csv", "k\nb\nc\na\nd\ne\n");
    assert_eq!(scratch.join("a.csv b.csv --on k --order left"), "k\nc\na\nb\n");
    assert_eq!(scratch.join("a.csv b.csv --on k --order key"), "k\na\nb\nc\n");
}

#[test]
fn the_report() {
    let scratch = Scratch::new();
    let said = |args: &str| String::from_utf8(scratch.command(args).output().unwrap().stderr).unwrap();
    assert!(said("l.csv r.csv --on k").starts_with("left:    2 rows, 1 matched\n"));
    assert_eq!(said("l.csv r.csv --on k --quiet --strategy hash --build left --report r.json"), "");
    let report = scratch.json("r.json");
    assert_eq!((&report["strategy"], &report["build_side"]), (&"hash".into(), &"left".into()));
    assert_eq!((&report["output_rows"], &report["right"]["rows"]), (&1.into(), &2.into()));
    assert!(report["peak_memory_bytes"].as_u64().unwrap() > 1 << 20);
    assert!(scratch.refusal(1, "l.csv r.csv --on k --report r.json -o o.csv").contains("--overwrite"));
    scratch.refusal(2, "l.csv r.csv --on k --report ./o.csv -o o.csv --overwrite");
}

#[test]
fn bad_usage_exits_with_2() {
    let scratch = Scratch::new();
    for args in [
        "l.csv r.csv",
        "l.csv --on k",
        "missing.csv r.csv --on k --memory 1MiB",
        "l.csv r.csv --on k --how sideways",
        "l.csv r.csv --on k --threads 0",
    ] {
        assert_eq!(scratch.command(args).output().unwrap().status.code(), Some(2), "{args}");
    }
    for args in [
        "-o o.xlsx",
        "-o o.arrow --compression snappy",
        "-o o.csv --compression lz4",
        "--select no",
        "--on =",
    ] {
        scratch.refusal(2, &format!("l.csv r.csv --on k {args}"));
    }
    scratch.refusal(2, "- - --on k");
}

#[test]
fn help_and_completions_have_the_options() {
    for args in [["join", "--help"], ["completions", "bash"], ["completions", "zsh"]] {
        let output = Command::new(RUNJOIN).args(args).output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        assert!(
            output.status.success() && text.contains("--right-skip-rows") && text.contains("semi"),
            "{args:?}"
        );
    }
}

#[test]
fn the_example_files_join() {
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples");
    let mut command =
        Scratch::new().command("orders.csv customers.csv --on customer_id --select order_id,city");
    let text = String::from_utf8(command.current_dir(examples).output().unwrap().stdout).unwrap();
    assert_eq!(crate::scratch::sorted(&text), "order_id,city 1001,Porto 1002,Bergen 1003,Porto 1004,Graz");
}
