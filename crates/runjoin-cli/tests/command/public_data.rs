//! Apache's test files, in the folder that `RUNJOIN_PUBLIC_DATA` names, as payloads.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, RecordBatchReader};
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::Type as Physical;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataReader};
use runjoin_testkit::{Value, ensure, read};

use crate::scratch::Scratch;

/// The parquet crate's reader, spared two faults of its own.
fn parquet_reader(file: File) -> ParquetRecordBatchReader {
    let stored = ParquetMetaDataReader::new().parse_and_finish(&file).unwrap();
    // It reads nothing if the footer's total is 0, whatever the row groups hold.
    let (head, rows) =
        (stored.file_metadata(), stored.row_groups().iter().map(|group| group.num_rows()).sum());
    let pairs = head.key_value_metadata().cloned();
    let head = FileMetaData::new(head.version(), rows, None, pairs, head.schema_descr_ptr(), None);
    let mut options = ArrowReaderOptions::new();
    if head.schema_descr().columns().iter().any(|column| column.physical_type() == Physical::INT96) {
        // It takes these as unzoned nanoseconds, which some of them overflow.
        let instants = |field: &FieldRef| match field.data_type() {
            DataType::Timestamp(..) => Field::clone(field)
                .with_data_type(DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())))
                .into(),
            _ => field.clone(),
        };
        let inferred = parquet_to_arrow_schema(head.schema_descr(), None).unwrap();
        options = options
            .with_schema(Arc::new(Schema::new(inferred.fields().iter().map(instants).collect::<Fields>())));
    }
    let metadata = ArrowReaderMetadata::try_new(
        Arc::new(ParquetMetaData::new(head, stored.row_groups().to_vec())),
        options,
    );
    ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata.unwrap()).build().unwrap()
}

fn contents(path: &Path) -> (Fields, Vec<Vec<Value>>) {
    let file = File::open(path).unwrap();
    let reader: Box<dyn RecordBatchReader> = match path.extension().unwrap().to_str().unwrap() {
        "parquet" => Box::new(parquet_reader(file)),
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
        // The parquet crate refuses its footer. These are the values that pyarrow reads.
        let values = scratch.join("in twice.arrow --on the_key --select l_partkey");
        ensure!(values == format!("l_partkey\n{}", "1552\n".repeat(2 * 39)), "{values}");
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
        // The crate does not mark times in UTC, so metadata may be added.
        let is_kept = |(own, written): (&FieldRef, &FieldRef)| {
            written.contains(own)
                && (own.data_type(), own.is_nullable()) == (written.data_type(), written.is_nullable())
        };
        ensure!(fields.iter().zip(&written).all(is_kept), "{fields:?} became {written:?}");
        rows.iter_mut().for_each(|row| row.truncate(fields.len()));
        rows.sort();
        ensure!(rows == expected, "the values differ with --build {build}");
    }
    Ok(())
}

/// Runs `check` on every public file, and fails with all the faults.
pub fn check_each_file(check: fn(&Path) -> Result<(), String>) {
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

#[test]
fn every_file_passes_through_a_join() {
    check_each_file(check);
}
