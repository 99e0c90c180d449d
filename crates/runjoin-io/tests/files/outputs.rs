//! A file appears whole or not at all.

use std::fs::{self, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;
use std::time::Duration;

use runjoin::{Cancel, Error, Join, JoinOptions, Sides};
use runjoin_io::{Format, OutputFile};

fn begun(path: &Path, overwrite: bool) -> OutputFile {
    let mut file = OutputFile::create(path, overwrite).unwrap();
    file.write_all(b"new").unwrap();
    file
}

fn names(folder: &Path) -> Vec<String> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn nothing_is_there_until_it_is_published() {
    let folder = tempfile::tempdir().unwrap();
    let (path, usual) = (folder.path().join("out"), folder.path().join("usual"));
    drop(begun(&path, false));
    let file = begun(&path, false);
    assert!(names(folder.path()).is_empty());
    file.publish().unwrap();
    assert_eq!(names(folder.path()), ["out"]);
    fs::write(&usual, "").unwrap();
    assert_eq!(path.metadata().unwrap().permissions(), usual.metadata().unwrap().permissions());
    assert_eq!(fs::read(path).unwrap(), b"new");
}

#[test]
fn a_file_that_exists_or_appears_meanwhile_is_kept() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out");
    let file = begun(&path, false);
    fs::write(&path, "old").unwrap();
    for refusal in [OutputFile::create(&path, false).unwrap_err(), file.publish().unwrap_err()] {
        assert!(matches!(refusal, Error::Io { kind: ErrorKind::AlreadyExists, .. }));
    }
    assert_eq!((fs::read(path).unwrap(), names(folder.path())), (b"old".into(), vec!["out".into()]));
}

#[test]
fn replacing_keeps_permissions_and_links() {
    let folder = tempfile::tempdir().unwrap();
    let (path, link) = (folder.path().join("out"), folder.path().join("link"));
    fs::write(&path, "old").and_then(|()| fs::set_permissions(&path, Permissions::from_mode(0o640))).unwrap();
    symlink("out", &link).unwrap();
    let file = begun(&link, true);
    assert_eq!(fs::read(&path).unwrap(), b"old");
    file.publish().unwrap();
    assert_eq!(fs::read(&path).unwrap(), b"new");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert!(link.is_symlink() && names(folder.path()).len() == 2);
}

#[test]
fn the_format_follows_the_extension() {
    let format = |name: &str| Format::of_path(name.as_ref()).ok();
    assert_eq!(format("a.b.PARQUET"), Some(Format::Parquet));
    assert_eq!(format("a.feather"), Some(Format::Arrow));
    assert_eq!(format("a.csv.zst"), Some(Format::Csv));
    assert_eq!(format("/dev/null"), Some(Format::Csv));
    assert_eq!((format("a.gz"), format("a.xlsx"), format("csv")), (None, None, None));
}

#[test]
fn a_large_file_keeps_no_blocks_beyond_its_end() {
    let folder = tempfile::tempdir().unwrap();
    let (path, piece) = (folder.path().join("out"), vec![7; 1 << 20]);
    let mut file = begun(&path, false);
    (0..20).for_each(|_| file.write_all(&piece).unwrap());
    file.publish().unwrap();
    assert!(fs::read(&path).unwrap() == [b"new".to_vec(), piece.repeat(20)].concat());
    assert!(path.metadata().unwrap().blocks() * 512 < 21 << 20);
}

/// A join of `l.csv` with itself in `folder`, whose unmatched rows go to `rest.csv`.
fn join_in(folder: &Path) -> Join {
    fs::write(folder.join("l.csv"), "k,v\n1,a\n,b\n").unwrap();
    let input = runjoin_io::open(&folder.join("l.csv"), &Default::default(), &Default::default()).unwrap();
    let left = Some(runjoin_io::unmatched_to(&folder.join("rest.csv"), false).unwrap());
    Join::with_unmatched(input.clone(), input, JoinOptions::on(["k"]), Sides { left, right: None }).unwrap()
}

#[test]
fn the_files_of_a_join_appear_together_or_not_at_all() {
    let folder = tempfile::tempdir().unwrap();
    let (join, path) = (join_in(folder.path()), folder.path().join("out.csv"));
    let sink = runjoin_io::create(&path, &Default::default()).unwrap();
    fs::write(&path, "theirs").unwrap();
    let outcome = join.run(&*sink, &Cancel::default());
    assert!(matches!(outcome, Err(Error::Io { kind: ErrorKind::AlreadyExists, .. })));
    assert_eq!((fs::read(&path).unwrap(), names(folder.path()).len()), (b"theirs".into(), 2));
}

#[test]
fn the_files_of_a_stream_appear_when_its_end_is_read() {
    let folder = tempfile::tempdir().unwrap();
    let mut stream = join_in(folder.path()).stream(&Cancel::default());
    stream.next().unwrap().unwrap();
    while !stream.wait(Duration::from_secs(1)) {}
    assert_eq!(names(folder.path()), ["l.csv"]);
    assert!(stream.next().is_none());
    assert_eq!(fs::read(folder.path().join("rest.csv")).unwrap(), b"k,v\n,b\n");
}
