//! Apache's test files, in the folder that `RUNJOIN_PUBLIC_DATA` names, as payloads.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, RecordBatchReader};
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_schema::Fields;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use runjoin_testkit::{Value, ensure, read};

use crate::scratch::Scratch;

fn contents(path: &Path) -> (Fields, Vec<Vec<Value>>) {
    let file = File::open(path).unwrap();
    let reader: Box<dyn RecordBatchReader> = match path.extension().unwrap().to_str().unwrap() {
        "parquet" => Box::new(ParquetRecordBatchReaderBuilder::try_new(file).unwrap().build().unwrap()),
        "arrow" | "arrow_file" => Box::new(FileReader::try_new(file, None).unwrap()),
        _ => Box::new(StreamReader::try_new(file, None).unwrap()),
    };
    (reader.schema().fields().clone(), read::rows(&reader.collect::<Result<Vec<_>, _>>().unwrap()))
}

/// Joins the file, in a partition folder that gives it a key, with a table that has the key twice.
fn check(path: &Path) -> Result<(), String> {
    let scratch = Scratch::new();
    let twice: [(_, ArrayRef); 1] = [("the_key", Arc::new(Int64Array::from(vec![1, 1])))];
    scratch.write_arrow("twice.arrow", &RecordBatch::try_from_iter(twice).unwrap());
    std::fs::create_dir_all(scratch.path("in/the_key=1")).unwrap();
    std::os::unix::fs::symlink(path, scratch.path("in/the_key=1").join(path.file_name().unwrap())).unwrap();

    if path.ends_with("dict-page-offset-zero.parquet") {
        // Its footer has a field of a type that the parquet crate refuses, so no values can be compared.
        let output = scratch.command("in twice.arrow --on the_key -o o.arrow").output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        let is_refused = output.status.code() == Some(1) && message.contains("dict-page-offset-zero");
        ensure!(output.status.success() || is_refused, "{message}");
        return Ok(());
    }
    let (fields, rows) = contents(path);
    let mut expected = [rows.clone(), rows].concat();
    expected.sort();
    for (build, name) in [("left", "o.arrow"), ("right", "o.arrows")] {
        let output = scratch
            .command(&format!("in twice.arrow --on the_key --build {build} -o {name}"))
            .output()
            .unwrap();
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let (written, mut rows) = contents(&scratch.path(name));
        ensure!(written[..fields.len()] == fields[..], "{fields:?} became {written:?}");
        rows.iter_mut().for_each(|row| row.truncate(fields.len()));
        rows.sort();
        ensure!(rows == expected, "the values differ with --build {build}");
    }
    Ok(())
}

#[test]
fn every_file_passes_through_a_join() {
    let Some(folder) =
        std::env::var_os("RUNJOIN_PUBLIC_DATA").map(|folder| std::path::absolute(folder).unwrap())
    else {
        return eprintln!("RUNJOIN_PUBLIC_DATA is not set");
    };
    let entries =
        ["arrow-testing", "parquet-testing"].into_iter().flat_map(|set| folder.join(set).read_dir().unwrap());
    let is_data = |path: &PathBuf| {
        path.extension().is_some_and(|e| e == "parquet" || e == "arrow_file" || e == "stream")
    };
    let paths: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).filter(is_data).collect();
    let fault = |path: &PathBuf| {
        runjoin_testkit::seeds::caught(|| check(path)).err().map(|fault| format!("{path:?}: {fault}"))
    };
    let faults: Vec<String> = paths.iter().filter_map(fault).collect();
    assert!(!paths.is_empty() && faults.is_empty(), "{}", faults.join("\n"));
}
