//! `runjoin asof`.

use crate::scratch::{Scratch, sorted};

fn asof(scratch: &Scratch, args: &str) -> String {
    sorted(&scratch.shell(&format!("$0 asof l.csv r.csv {args} 2>&1 -q || echo status $?")))
}

#[test]
fn directions_ties_and_tolerance() {
    let scratch = Scratch::new();
    scratch
        .write("l.csv", "t,g\n10,a\n9,a\n7,a\n100,a\n,a\n10,b\n")
        .write("r.csv", "g,t,v\na,9,x\na,5,w\na,9,y\na,,z\n");
    for strategy in ["auto", "merge"] {
        let matched =
            |args: &str| asof(&scratch, &format!("--on t --by g --select t,v --strategy {strategy} {args}"));
        assert_eq!(matched(""), "t,v , 10, 10,y 100,y 7,w 9,y");
        assert_eq!(matched("--direction forward"), "t,v , 10, 10, 100, 7,x 9,x");
        assert_eq!(matched("--direction nearest --tolerance 2"), "t,v , 10, 10,y 100, 7,w 9,y");
    }
    assert_eq!(asof(&scratch, "--on t --tolerance 0").split(' ').next(), Some("t,g,g_right,t_right,v"));
}

#[test]
fn csv_times_compare_as_times_and_are_written_as_they_were() {
    let scratch = Scratch::new();
    scratch.write("l.csv", "at,n\n13/01/2024 9:30,1.50\n02/02/2024 10:00,2\n");
    scratch.write("r.csv", "since,v\n2024-01-13T09:00:00,a\n2024-02-02T08:00:00,b\n");
    let expected = "at,n,since,v 02/02/2024 10:00,2,, 13/01/2024 9:30,1.50,2024-01-13T09:00:00,a";
    assert_eq!(asof(&scratch, "--on at=since --tolerance 1h --unmatched-left late.csv"), expected);
    assert_eq!(scratch.read("late.csv"), b"at,n\n02/02/2024 10:00,2\n");
    assert!(
        scratch
            .shell("$0 asof l.csv r.csv --on at=since --order key")
            .lines()
            .nth(1)
            .unwrap()
            .starts_with("13/01")
    );
}

#[test]
fn what_cannot_be_measured_is_refused() {
    let scratch = Scratch::new();
    scratch.write("l.csv", "t,n,w\n2024-01-01,1,x\n").write("r.csv", "t,n,w\n2024-01-01,1,x\n");
    for (args, remedy) in [
        ("--on w", "must be times, dates or numbers"),
        ("--on t --tolerance 5", "needs a unit"),
        ("--on n --tolerance 5s", "no unit"),
        ("--on t --tolerance 1month", "is not a tolerance"),
        ("--on t --tolerance -1", "is not a tolerance"),
        ("--on tt", "\"t\""),
    ] {
        let said = asof(&scratch, args);
        assert!(said.contains(remedy) && said.contains("status 2"), "{args}: {said}");
    }
}

#[test]
fn no_time_goes_unread_in_favour_of_a_stale_one() {
    let scratch = Scratch::new();
    scratch.write("l.csv", "t\n10\n").write("r.csv", "t,w\n5,old\n9.5,new\nNA,z\n");
    let said = asof(&scratch, "--on t");
    assert!(said.contains("such as \"NA\"") && said.contains("status 2"), "{said}");
    for remedy in ["--null NA", "--key-type decimal"] {
        assert_eq!(asof(&scratch, &format!("--on t --select w {remedy}")), "w new");
    }
}

#[test]
fn times_of_day_and_empty_files_serve() {
    let scratch = Scratch::new();
    scratch.write("l.csv", "t\n10:00\n").write("r.csv", "t,w\n09:00,x\n09:59:30,y\n10:30,z\n");
    assert_eq!(asof(&scratch, "--on t --tolerance 1m"), "t,t_right,w 10:00,09:59:30,y");
    scratch.write("r.csv", "t,w\n");
    assert_eq!(asof(&scratch, "--on t --tolerance 1H"), "t,t_right,w 10:00,,");
    scratch.write("l.csv", "t\n");
    assert_eq!(asof(&scratch, "--on t --tolerance 1h"), "t,t_right,w");
}
