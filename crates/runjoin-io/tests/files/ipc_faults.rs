//! Damaged Arrow IPC gets an error that names the file.

use std::fs;
use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::*;
use runjoin::Error;
use runjoin_arrays::check;
use runjoin_io::{Compression, WriteOptions};
use runjoin_testkit::generate::Gen;
use runjoin_testkit::updated;

use crate::drive::{batch, blocks, open, write_with};

fn sample() -> RecordBatch {
    let runs =
        RunArray::try_new(&Int32Array::from(vec![111, 222, 333]), &Int8Array::from(vec![1, 2, 3])).unwrap();
    let text = || (0..333).map(|row| (row % 5 > 0).then_some(["short", "too long for one view"][row % 2]));
    let lists = (0..333).map(|row| Some(vec![Some(row); row as usize % 2]));
    batch([
        ("runs", Arc::new(runs)),
        ("text", Arc::new(text().collect::<StringArray>())),
        ("view", Arc::new(text().collect::<StringViewArray>())),
        ("word", Arc::new(text().collect::<DictionaryArray<Int32Type>>())),
        ("list", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists))),
    ])
}

fn encoded(table: RecordBatch, name: &str, compression: Option<Compression>) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    write_with(&path, &[table], &updated! { compression, ..WriteOptions::default() }).unwrap();
    fs::read(path).unwrap()
}

/// Why `bytes` cannot be read. If they can, every array is valid.
fn refusal(bytes: &[u8], block_rows: usize) -> Option<String> {
    let file = tempfile::Builder::new().suffix("-bad.arrow").tempfile().unwrap();
    fs::write(&file, bytes).unwrap();
    match open(file.path()).and_then(|source| blocks(&*source, block_rows, 1 << 20)) {
        Ok(batches) => {
            batches
                .iter()
                .flat_map(RecordBatch::columns)
                .for_each(|column| check::everything(column).unwrap());
            None
        }
        Err(Error::Data(message)) if message.contains("-bad.arrow") && !message.contains('\n') => {
            Some(message)
        }
        Err(other) => panic!("{other:?}"),
    }
}

fn replaced(bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let at = bytes.windows(old.len()).rposition(|window| window == old).unwrap();
    [&bytes[..at], new, &bytes[at + old.len()..]].concat()
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    let bytes = encoded(sample().slice(0, 4), "t.arrow", None);
    (0..bytes.len()).step_by(3).for_each(|len| assert!(refusal(&bytes[..len], 100).is_some(), "{len}"));
}

#[test]
fn a_stream_may_end_only_between_messages() {
    let bytes = encoded(sample().slice(0, 4), "t.arrows", None);
    let ends = (0..=bytes.len()).step_by(4).filter(|&len| refusal(&bytes[..len], 100).is_none());
    assert_eq!(ends.count(), ["schema", "dictionary", "batch", "end mark"].len());
    assert!(refusal(&bytes.repeat(2), 100).unwrap().contains("more bytes follow"));
}

#[test]
fn run_ends_are_checked_wherever_the_slices_fall() {
    let bytes = encoded(sample(), "t.arrow", None);
    let as_bytes = |ends: [i32; 3]| ends.map(i32::to_le_bytes).concat();
    let faults =
        [([111, 111, 333], "increasing"), ([0, 222, 333], "positive"), ([111, 222, 332], "stop short")];
    for (ends, fault) in faults {
        for block_rows in [1, 111, 1000] {
            let message =
                refusal(&replaced(&bytes, &as_bytes([111, 222, 333]), &as_bytes(ends)), block_rows).unwrap();
            assert!(message.contains(fault) && message.contains("\"runs\""), "{message}");
        }
    }
}

#[test]
fn a_false_decoded_length_is_refused() {
    let zeros = batch([("zero", Arc::new(Int8Array::from(vec![0; 1234])))]);
    for (codec, magic) in [(Compression::Zstd, [0x28, 0xb5]), (Compression::Lz4, [0x04, 0x22])] {
        let bytes = encoded(zeros.clone(), "t.arrow", Some(codec));
        let prefix = |len: i64| [&len.to_le_bytes()[..], &magic].concat();
        for len in [1 << 50, -2, 1233, 1235] {
            assert!(refusal(&replaced(&bytes, &prefix(1234), &prefix(len)), 100).is_some(), "{len}");
        }
    }
}

#[test]
fn any_damage_gives_valid_arrays_or_an_error() {
    let random = &mut Gen::new(1);
    let mut refused = 0;
    for (name, codec) in
        [("t.arrow", None), ("t.arrows", Some(Compression::Zstd)), ("t.arrows", Some(Compression::Lz4))]
    {
        let whole = encoded(sample().slice(100, 20), name, codec);
        for _ in 0..1000 {
            let mut bytes = whole.clone();
            bytes[random.below(whole.len())] = random.pick(&[0, 1, 7, 0x40, 0x7f, 0x80, 0xff]);
            refused += usize::from(refusal(&bytes, random.pick(&[7, 100])).is_some());
        }
    }
    assert!(refused > 500, "{refused}");
}
