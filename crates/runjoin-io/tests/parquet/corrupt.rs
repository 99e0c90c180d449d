//! Damaged files give an error that names them.

use std::sync::Arc;

use arrow_array::Int64Array;

use crate::files::*;

#[test]
fn files_that_are_not_parquet_say_how() {
    let file = written_by_crate(&table([("k", Arc::new(Int64Array::from(vec![1, 2])))]), snappy());
    let headless = [b"PAR1", &file[file.len() - 30..]].concat();
    for (bytes, cause) in [
        (&b""[..], "empty"),
        (b"a,b\n1,2\n", "start or end"),
        (&file[..file.len() - 1], "cut short"),
        (&headless, ""),
    ] {
        let message = open(bytes).err().unwrap().to_string();
        assert!(
            message.starts_with("test.parquet is not a valid Parquet file") && message.contains(cause),
            "{message}"
        );
    }
}
