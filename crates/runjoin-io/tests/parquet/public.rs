//! The Apache projects' test files, in the folder that `RUNJOIN_PUBLIC_DATA` names.

use std::path::PathBuf;

use arrow_array::{cast::AsArray, types::TimestampMicrosecondType};
use bytes::Bytes;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use runjoin::Source;
use runjoin_io::Compression;
use runjoin_testkit::read::rows;

use crate::files::*;

fn folder() -> Option<PathBuf> {
    let folder = std::env::var_os("RUNJOIN_PUBLIC_DATA");
    if folder.is_none() {
        eprintln!("skipped: RUNJOIN_PUBLIC_DATA is not set");
    }
    folder.map(PathBuf::from)
}

#[test]
fn every_file_reads_as_the_crate_reads_it_and_is_written_back() {
    let Some(folder) = folder() else { return };
    let paths: Vec<_> =
        glob::glob(&format!("{}/**/*.parquet", folder.display())).unwrap().flatten().collect();
    assert!(!paths.is_empty());
    for path in paths {
        eprintln!("{}", path.display());
        let bytes = Bytes::from(std::fs::read(&path).unwrap());
        let source = match open(&bytes) {
            Ok(source) => source,
            Err(refusal) => {
                assert!(ParquetRecordBatchReader::try_new(bytes, 1024).is_err(), "{refusal}");
                continue;
            }
        };
        let (small, large) = (request(&source, 333, 4096), request(&source, 1 << 16, AMPLE));
        source.facts(&large.columns).unwrap();
        let read = all_rows(&source, &large).unwrap();
        assert!(all_rows(&source, &small).unwrap() == read);
        let theirs = ParquetRecordBatchReader::try_new(bytes, 1024).ok();
        let theirs = theirs.and_then(|reader| reader.collect::<Result<Vec<_>, _>>().ok());
        if let Some(theirs) = theirs.filter(|batches| {
            batches.first().is_some_and(|b| b.schema().fields() == source.schema().fields())
        }) {
            assert!(rows(&theirs) == read);
        }
        assert!(rows(&read_by_crate(&converted(&source, Compression::Snappy).unwrap()).0) == read);
    }
}

#[test]
fn int96_beyond_the_range_of_nanoseconds_is_read_as_microseconds() {
    let Some(folder) = folder() else { return };
    let source =
        open(&std::fs::read(folder.join("parquet-testing/int96_from_spark.parquet")).unwrap()).unwrap();
    let column = parts(&source, &request(&source, 100, AMPLE)).unwrap()[0][0].arrays(1).unwrap().remove(0);
    let last_day_of_9999 = 253_402_225_200_000_000;
    assert_eq!(column.as_primitive::<TimestampMicrosecondType>().value(2), last_day_of_9999);
}
