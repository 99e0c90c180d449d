//! Files that change after they are opened give the rows that they had, or an error that says so.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arrow_array::{Int64Array, cast::AsArray, types::Int64Type};
use runjoin::{Result, Source};

use crate::drive::*;

const NAMES: [&str; 3] = ["t.parquet", "t.arrow", "t.csv"];

/// Every version is of one size and one time of modification.
fn write_version(path: &Path, version: i64) {
    let folder = tempfile::tempdir().unwrap();
    let fresh = folder.path().join(path.file_name().unwrap());
    write(&fresh, &[batch([("version", Arc::new(Int64Array::from(vec![version; 100])))])]);
    fs::write(path, fs::read(fresh).unwrap()).unwrap();
    File::options().write(true).open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
}

/// Opens `path`, and lets the clock by which files are stamped move on.
fn opened(path: &Path) -> Arc<dyn Source> {
    let source = open(path).unwrap();
    std::thread::sleep(Duration::from_millis(15));
    source
}

fn versions(source: &dyn Source) -> Result<Vec<i64>> {
    let batches = blocks(source, 1 << 16, 1 << 20)?;
    let mut versions: Vec<i64> = batches
        .iter()
        .flat_map(|batch| batch.column(0).as_primitive::<Int64Type>().values().to_vec())
        .collect();
    versions.dedup();
    Ok(versions)
}

fn assert_changed(source: &dyn Source, path: &Path) {
    let message = versions(source).unwrap_err().to_string();
    assert!(message.contains(&format!("{}: it changed", path.display())), "{message}");
}

fn replace(path: &Path) {
    let other = path.with_file_name("_new").with_extension(path.extension().unwrap());
    write_version(&other, 2);
    fs::rename(other, path).unwrap();
}

const OVERWRITES: [fn(&Path); 3] = [
    |path| write_version(path, 2),
    |path| File::options().write(true).open(path).unwrap().set_len(20).unwrap(),
    |path| fs::write(path, [fs::read(path).unwrap(), b"2\n".to_vec()].concat()).unwrap(),
];
const MOVES: [fn(&Path); 3] = [
    replace,
    |path| fs::remove_file(path).unwrap(),
    |path| fs::rename(path, path.with_file_name("_old")).unwrap(),
];

#[test]
fn a_file_that_is_written_to_is_an_error() {
    for (name, change) in NAMES.into_iter().flat_map(|name| OVERWRITES.map(|change| (name, change))) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(name);
        write_version(&path, 1);
        let source = opened(&path);
        change(&path);
        assert_changed(&*source, &path);
    }
}

#[test]
fn an_open_file_that_only_loses_its_name_is_read_as_it_was() {
    for (name, change) in NAMES.into_iter().flat_map(|name| MOVES.map(|change| (name, change))) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(name);
        write_version(&path, 1);
        let source = opened(&path);
        change(&path);
        assert_eq!(versions(&*source).unwrap(), [1]);
    }
}

#[test]
fn a_folder_with_too_many_files_to_hold_open_notices_any_change() {
    for name in NAMES {
        for change in OVERWRITES.into_iter().chain(MOVES) {
            let folder = tempfile::tempdir().unwrap();
            let path = |number: usize| folder.path().join(format!("{number}{name}"));
            write_version(&path(0), 1);
            for number in 1..20 {
                fs::copy(path(0), path(number)).unwrap();
            }
            let source = opened(folder.path());
            change(&path(7));
            assert_changed(&*source, &path(7));
        }
    }
}
