//! Damaged files give an error that names them.

use std::sync::Arc;

use arrow_array::{Int64Array, StringArray};
use parquet::basic::Encoding;
use parquet::file::properties::WriterProperties;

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

#[test]
fn lengths_are_not_allocated_on_a_pages_word() {
    let texts =
        table([("v", Arc::new(StringArray::from_iter_values((0..100).map(|n| (n * n).to_string()))))]);
    // Blocks of 128 in 4 parts, and 100 values in all.
    let header = [0x80, 1, 4, 100];
    for (encoding, headers) in [(Encoding::DELTA_LENGTH_BYTE_ARRAY, 1), (Encoding::DELTA_BYTE_ARRAY, 2)] {
        let properties = WriterProperties::builder().set_dictionary_enabled(false).set_encoding(encoding);
        let file = written_by_crate(&texts, properties);
        let places: Vec<_> = (0..file.len()).filter(|&at| file[at..].starts_with(&header)).collect();
        assert_eq!(places.len(), headers);
        for at in places {
            let mut damaged = file.to_vec();
            damaged[at + 3..at + 8].copy_from_slice(&[0xff, 0xff, 0xff, 0xff, 7]);
            let source = open(&damaged).unwrap();
            let message = all_rows(&source, &request(&source, 1000, AMPLE)).unwrap_err().to_string();
            assert!(message.contains("a page has invalid lengths"), "{message}");
        }
    }
}
