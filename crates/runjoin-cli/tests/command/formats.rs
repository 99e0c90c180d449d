//! Each format and each kind of path, in and out.

use std::io::Read;

use arrow_array::{cast::AsArray, types::Int64Type};
use parquet::basic::Compression;
use parquet::file::reader::{FileReader, SerializedFileReader};

use crate::scratch::{Scratch, keys, sorted};

const JOINED: &str = "k,v,v_right 2,b,x";

#[test]
fn every_format_out_and_in_again() {
    let scratch = Scratch::new();
    for name in ["o.csv", "o.TSV", "o.csv.gz", "o.tsv.zst", "o.parquet", "o.arrow", "o.arrows"] {
        scratch.join(&format!("l.csv l.csv --on k --how semi -o {name}"));
        assert_eq!(scratch.lines(&format!("{name} r.csv --on k")), JOINED, "{name}");
        assert_eq!(sorted(&scratch.shell(&format!("cat {name} | $0 join - r.csv --on k"))), JOINED, "{name}");
    }
    assert_eq!(scratch.read("o.TSV"), b"k\tv\n1\ta\n2\tb\n");
    assert_eq!(zstd::decode_all(&scratch.read("o.tsv.zst")[..]).unwrap(), scratch.read("o.TSV"));
    let mut expanded = Vec::new();
    flate2::read::GzDecoder::new(&scratch.read("o.csv.gz")[..]).read_to_end(&mut expanded).unwrap();
    assert_eq!(expanded, scratch.read("l.csv"));
    for name in ["o.parquet", "o.arrow", "o.arrows"] {
        assert_eq!(scratch.table(name).column(0).as_primitive::<Int64Type>().values(), &[1, 2]);
    }
}

#[test]
fn compression() {
    let scratch = Scratch::new();
    scratch.write("keys.csv", keys(20_000));
    let written = |name: &str, options: &str| {
        scratch.join(&format!("keys.csv keys.csv --on k --overwrite -o {name}{options}"));
        assert_eq!(scratch.table(name).num_rows(), 20_000);
        scratch.read(name).len()
    };
    let plain = written("o.arrow", "");
    assert!(plain > 160_000 && written("o.arrow", " --compression lz4") < plain);
    assert!(written("o.arrows", " --compression zstd") < plain / 2);
    for (options, expected) in [("", Compression::SNAPPY), (" --compression none", Compression::UNCOMPRESSED)]
    {
        written("o.parquet", options);
        let reader = SerializedFileReader::try_from(scratch.path("o.parquet").as_path()).unwrap();
        assert_eq!(reader.metadata().row_group(0).column(0).compression(), expected);
    }
}

#[test]
fn pipes_and_devices() {
    let scratch = Scratch::new();
    for script in [
        "$0 join <(cat l.csv) <(gzip < r.csv) --on k",
        "$0 join l.csv l.csv --on k --how semi --format arrows | $0 join /dev/stdin r.csv --on k",
        "$0 join l.csv l.csv --on k --how semi --format parquet | $0 join - r.csv --on k",
        "mkfifo pipe; cat pipe & $0 join l.csv r.csv --on k -o pipe; wait; test -p pipe",
        "$0 join l.csv r.csv --on k -o /dev/null; $0 join l.csv r.csv --on k -o /dev/stdout > o; cat o",
    ] {
        assert_eq!(sorted(&scratch.shell(script)), JOINED, "{script}");
    }
}

#[test]
fn the_output_may_be_an_input() {
    let scratch = Scratch::new();
    scratch.join("l.csv r.csv --on k -o l.csv --overwrite");
    assert_eq!(scratch.read("l.csv"), b"k,v,v_right\n2,b,x\n");
}

#[test]
fn a_partitioned_folder_of_csv() {
    let scratch = Scratch::new();
    scratch
        .write("in/k=1/a.csv", "x,y\na,b\n")
        .write("in/k=2/a.csv", "y,z,x\nd,e,c\n")
        .write("in/_SUCCESS", "");
    assert_eq!(scratch.lines("in r.csv --on k --how left"), "x,y,z,k,v a,b,,1, c,d,e,2,x");
    assert_eq!(scratch.lines("in/*/*.csv r.csv --on k --select x,k"), "x,k c,2");
}

#[test]
fn more_files_than_descriptors() {
    let scratch = Scratch::new();
    for extension in ["parquet", "arrow", "csv", "csv.gz"] {
        scratch.join(&format!("l.csv l.csv --on k --how semi -o one.{extension}"));
        let bytes = scratch.read(&format!("one.{extension}"));
        (0..300).for_each(|file| _ = scratch.write(&format!("{extension}/{file}.{extension}"), &bytes));
        for (side, output) in [("left", "o.parquet"), ("right", "o.parquet"), ("right", "o.arrow")] {
            let args = format!("{extension} r.csv --on k --how left --build {side} -o {output} --overwrite");
            scratch.shell(&format!("ulimit -n 100; $0 join {args} --threads 4"));
            assert_eq!(scratch.table(output).num_rows(), 600);
        }
    }
}
