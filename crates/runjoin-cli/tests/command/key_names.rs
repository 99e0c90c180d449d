//! Keys whose columns have `=` in their names.

use crate::scratch::Scratch;

#[test]
fn a_key_divides_at_the_sign_that_gives_columns() {
    let scratch = Scratch::new();
    scratch.write("e.csv", "a=b\n2\n");
    assert_eq!(scratch.join("e.csv r.csv --on a=b=k --select v"), "v\nx\n");
    assert_eq!(scratch.join("r.csv e.csv --on K=a=b --select v"), "v\nx\n");
    assert_eq!(scratch.join("e.csv e.csv --on a=b=a=b"), "a=b\n2\n");
    assert_eq!(scratch.shell("$0 asof e.csv r.csv --on a=b=k --select v"), "v\nx\n");
    assert!(scratch.refusal(2, "l.csv r.csv --on k=v=k").contains("more than one \"=\""));
}
