//! Damaged files give an error that names them.

use std::sync::Arc;

use arrow_array::Int64Array;
use runjoin::source::ScanRequest;
use runjoin::{Error, Source};
use runjoin_io::Compression;
use runjoin_testkit::generate::Gen;
use runjoin_testkit::seeds;

use crate::files::*;
use crate::reading::random_file;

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

#[test]
fn changed_bytes_never_panic() {
    runjoin::error::silence_contained_panics();
    let failures = std::cell::Cell::new(0);
    seeds::check_each(seeds::chosen(0..600), |seed| {
        let random = &mut Gen::new(seed);
        let mut bytes = random_file(random, 150).1.to_vec();
        for _ in 0..=random.below(3) {
            let position = random.below(bytes.len());
            bytes[position] = random.below(256) as u8;
        }
        let read = open(&bytes).and_then(|source| {
            let request = ScanRequest { key_columns: 1, ..request(&source, 100, random.pick(&[200, AMPLE])) };
            source.facts(&request.columns)?;
            all_rows(&source, &request).map(|_| source)
        });
        match read {
            // A changed value may be one that its type does not allow, which is an error too.
            Ok(source) => drop(converted(&source, Compression::Snappy)),
            Err(Error::Data(message)) if message.contains("test.parquet") => failures.set(failures.get() + 1),
            Err(other) => return Err(format!("{other:?}")),
        }
        Ok(())
    });
    assert!(failures.get() > 0);
}
