//! The process as a whole: its memory, its pipes and its death.

use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::sync::Arc;

use arrow_array::{ArrayRef, DictionaryArray, FixedSizeBinaryArray, Int64Array, RecordBatch};
use arrow_ipc::writer::{FileWriter, IpcWriteOptions};
use rustix::process::{Pid, Signal, kill_process};

use crate::scratch::{Scratch, keys};

/// 128 MiB in one batch.
fn large_batch() -> RecordBatch {
    let rows = 1 << 17;
    let payload = FixedSizeBinaryArray::new(1024, vec![7u8; rows << 10].into(), None);
    let columns: [(_, ArrayRef); 2] =
        [("k", Arc::new(Int64Array::from(vec![2; rows]))), ("p", Arc::new(payload))];
    RecordBatch::try_from_iter(columns).unwrap()
}

#[test]
fn a_record_batch_larger_than_the_limit_stays_within_it() {
    let (scratch, batch) = (Scratch::new(), large_batch());
    for codec in [None, Some(arrow_ipc::CompressionType::ZSTD)] {
        let options = IpcWriteOptions::default().try_with_compression(codec).unwrap();
        let mut writer = FileWriter::try_new_with_options(Vec::new(), &batch.schema(), options).unwrap();
        writer.write(&batch).unwrap();
        scratch.write("in.arrow", writer.into_inner().unwrap());
        scratch.join(
            "in.arrow r.csv --on k --memory 64MiB --format arrow -o /dev/null --report r.json --overwrite",
        );
        let report = scratch.json("r.json");
        assert_eq!(report["output_rows"], 1 << 17);
        assert!(report["peak_memory_bytes"].as_u64().unwrap() <= 64 << 20, "{report}");
    }
}

#[test]
fn what_cannot_fit_is_refused_with_the_limit_needed() {
    let (scratch, batch) = (Scratch::new(), large_batch());
    let coded = DictionaryArray::new(Int64Array::from(vec![2]), batch.column(1).clone());
    let columns: [(_, ArrayRef); 2] = [("k", batch.column(0).slice(0, 1)), ("p", Arc::new(coded))];
    scratch.write_arrow("in.arrow", &RecordBatch::try_from_iter(columns).unwrap());
    let message = scratch.refusal(1, "in.arrow r.csv --on k --memory 64MiB -o o.arrow");
    let needed = message.split(' ').find(|word| word.ends_with("MiB") && word.len() > 5).expect(&message);
    scratch.join(&format!(
        "in.arrow r.csv --on k --memory {needed} --format arrow -o /dev/null --report r.json"
    ));
    let peak = scratch.json("r.json")["peak_memory_bytes"].as_u64().unwrap();
    assert!(peak <= runjoin_runtime::figures::parse_size(needed).unwrap() as u64, "{peak}");
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let scratch = Scratch::new();
    scratch.write("keys.csv", keys(100_000));
    for format in ["csv", "arrows", "parquet"] {
        let mut command = scratch.command(&format!("keys.csv keys.csv --on k --format {format}"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 4]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!(
            (output.status.code(), String::from_utf8(output.stderr).unwrap()),
            (Some(0), String::new())
        );
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_an_error() {
    let scratch = Scratch::new();
    for format in ["csv", "arrow", "parquet"] {
        let message = scratch.refusal(1, &format!("l.csv r.csv --on k --format {format} -o /dev/full"));
        assert!(message.contains("/dev/full") && message.contains("free some space"), "{message}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_signal_in_the_middle_of_writing_leaves_nothing() {
    let scratch = Scratch::new();
    // Ten billion rows, so that it cannot finish first.
    scratch.write("same.csv", "k\n".repeat(100_001)).write("old.csv", "old");
    let before = scratch.names();
    for (signal, output) in [(Signal::TERM, "new.csv"), (Signal::KILL, "old.csv")] {
        let mut child =
            scratch.command(&format!("same.csv same.csv --on k --overwrite -o {output}")).spawn().unwrap();
        let descriptors = format!("/proc/{}/fd", child.id());
        let has_written = || {
            let mut open = std::fs::read_dir(&descriptors).into_iter().flatten().flatten();
            open.any(|entry| {
                let is_here =
                    std::fs::read_link(entry.path()).is_ok_and(|file| file.starts_with(scratch.path("")));
                is_here && std::fs::metadata(entry.path()).is_ok_and(|file| file.len() > 1 << 20)
            })
        };
        while !has_written() {
            assert!(child.try_wait().unwrap().is_none());
            std::thread::yield_now();
        }
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(signal.as_raw()));
        assert_eq!((scratch.names(), scratch.read("old.csv")), (before.clone(), b"old".into()));
    }
}
