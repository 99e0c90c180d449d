//! The outputs of a run appear together or not at all, and agree with its exit status.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::process::Stdio;

use crate::scratch::{Scratch, keys, sorted};

const OUTPUTS: [(&str, &str); 4] = [
    ("--unmatched-left", "ul.csv"),
    ("--unmatched-right", "ur.csv"),
    ("-o", "o.csv"),
    ("--report", "r.json"),
];

fn all_outputs() -> String {
    OUTPUTS.map(|(option, name)| format!("{option} {name}")).join(" ")
}

#[cfg(target_os = "linux")]
#[test]
fn if_one_cannot_be_written_none_appears_and_old_files_stay() {
    for (_, full) in OUTPUTS {
        let scratch = Scratch::new();
        let args = format!("l.csv r.csv --on k {}", all_outputs().replace(&format!(" {full}"), " /dev/full"));
        assert!(scratch.refusal(1, &args).contains("/dev/full"));
        OUTPUTS.iter().for_each(|(_, name)| _ = scratch.write(name, "old"));
        scratch.refusal(1, &format!("{args} --overwrite"));
        assert!(OUTPUTS.iter().all(|(_, name)| scratch.read(name) == b"old"), "{args}");
    }
}

#[test]
fn a_name_that_is_taken_meanwhile_withdraws_the_others() {
    for taken in ["o.csv", "r.json"] {
        let scratch = Scratch::new();
        scratch.write("ul.csv", "old").shell("mkfifo in");
        let mut command = scratch.command(&format!("in r.csv --on k --overwrite {}", all_outputs()));
        let child = command.stderr(Stdio::piped()).spawn().unwrap();
        // An input is opened only once these two outputs are.
        let mut input = File::options().write(true).open(scratch.path("in")).unwrap();
        fs::create_dir(scratch.path(taken)).unwrap();
        input.write_all(b"k\n1\n2\n").unwrap();
        drop(input);
        let done = child.wait_with_output().unwrap();
        assert_eq!(done.status.code(), Some(1));
        assert!(String::from_utf8(done.stderr).unwrap().contains(taken));
        let mut expected = ["in", "l.csv", "r.csv", "ul.csv", taken];
        expected.sort_unstable();
        assert_eq!(scratch.names(), expected);
        assert_eq!(scratch.read("ul.csv"), b"old");
    }
}

#[test]
fn files_are_finished_though_the_reader_of_a_pipe_leaves() {
    for outputs in ["--unmatched-left rest.csv", "-o rest.csv --how anti --unmatched-left /dev/stdout"] {
        let scratch = Scratch::new();
        scratch.write("l.csv", keys(100_000)).write("r.csv", keys(50_000));
        let mut command = scratch.command(&format!("l.csv r.csv --on k -q --report r.json {outputs}"));
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 2]).unwrap();
        assert!(child.wait().unwrap().success());
        assert_eq!(scratch.read("rest.csv").len(), "k\n".len() + 50_000 * "50000\n".len());
        assert_eq!(scratch.json("r.json")["left"]["rows"], 100_000);
    }
}

#[test]
fn one_script_can_feed_and_then_read_named_pipes() {
    let scratch = Scratch::new();
    let run = |key: &str| {
        scratch.shell(&format!(
            "rm -f in out report; mkfifo in out report
             timeout 60 $0 join in r.csv --on {key} -o out --report report 2>/dev/null &
             timeout 60 bash -c 'cat l.csv > in; cat out; grep -c output_rows report || true'"
        ))
    };
    assert_eq!(run("k"), "k,v,v_right\n2,b,x\n1\n");
    assert_eq!(run("unknown"), "0\n");
}

#[test]
fn an_output_is_never_read_as_part_of_an_input() {
    let scratch = Scratch::new();
    scratch.write("d/a.csv", "k\n1\n2\n");
    scratch.join("d r.csv --on k -o d/o.csv --report d/_r.json");
    for args in ["d r.csv -o d/o.csv", "r.csv d/*.csv -o ./d/o.csv", "d r.csv --unmatched-left d/a.csv"] {
        let message = scratch.refusal(2, &format!("{args} --on k --overwrite"));
        assert!(message.contains("part of the input d"), "{message}");
    }
    assert_eq!(scratch.shell("$0 convert d -o d/o.csv --overwrite || echo $?"), "2\n");
    assert_eq!(scratch.shell("$0 join d/a.csv r.csv --on k >> d/a.csv || echo $?"), "2\n");
    assert_eq!(scratch.shell("$0 join l.csv r.csv --on k --report x --overwrite > x || echo $?"), "2\n");
    scratch.refusal(2, "d/a.csv r.csv --on k --report d/a.csv --overwrite");
    assert_eq!(
        (scratch.read("d/a.csv"), scratch.read("d/o.csv")),
        (b"k\n1\n2\n".into(), b"k,v\n2,x\n".into())
    );
}

#[test]
fn an_output_may_replace_an_input() {
    let scratch = Scratch::new();
    scratch.join("l.csv r.csv --on k -o r.csv --unmatched-left l.csv --overwrite");
    assert_eq!(scratch.read("l.csv"), b"k,v\n1,a\n");
    assert_eq!(sorted(str::from_utf8(&scratch.read("r.csv")).unwrap()), "k,v,v_right 2,b,x");
    assert_eq!(scratch.names(), ["l.csv", "r.csv"]);
}
