//! Cargo builds a package's binary only for its integration tests, and `tests/sql` runs the one built for this.

use std::process::Command;

#[test]
fn a_join_of_values_gives_csv() {
    let sql = "SELECT k, w FROM (VALUES (1), (2)) l(k) JOIN (VALUES (2, 'b'), (3, 'c')) r(k, w) USING (k)";
    let done = Command::new(env!("CARGO_BIN_EXE_runjoin-sql")).args(["query", sql]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&done.stderr), "");
    assert_eq!(String::from_utf8_lossy(&done.stdout), "k,w\n2,b\n");
}
