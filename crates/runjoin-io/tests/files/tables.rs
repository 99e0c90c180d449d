//! Several files as one table.

use std::fs;
use std::sync::Arc;

use arrow_array::*;
use arrow_schema::DataType;
use arrow_select::concat::concat_batches;
use runjoin_io::{Format, WriteOptions};
use runjoin_testkit::updated;

use crate::drive::{batch, open, read, write, write_with};

fn whole(path: &std::path::Path) -> RecordBatch {
    concat_batches(&open(path).unwrap().schema(), &read(path).unwrap()).unwrap()
}

fn numbers(numbers: &[i64]) -> RecordBatch {
    batch([("n", Arc::new(Int64Array::from(numbers.to_vec())))])
}

#[test]
fn files_come_in_natural_order_without_bookkeeping() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    for (name, number) in [("part-10.parquet", 10), ("part-9.ARROW", 9), ("_tmp/a.arrow", 0), (".a.arrow", 0)]
    {
        write(&at(name), &[numbers(&[number])]);
    }
    write(&at("part-11.arrows.gz"), &[numbers(&[])]);
    write(&at("part-12.parquet.zst"), &[numbers(&[12])]);
    write(&at("part-13.parquet.gz"), &[numbers(&[13])]);
    fs::write(at("_SUCCESS"), "").and_then(|()| fs::write(at("notes.md"), "hello")).unwrap();
    assert_eq!(whole(folder.path()), numbers(&[9, 10, 12, 13]));
    assert_eq!(whole(&at("*")), numbers(&[9, 10, 12, 13]));
    assert_eq!(whole(&at("part-?.*")), numbers(&[9]));
    assert!(open(folder.path()).unwrap().notes()[0].contains("notes.md"));
}

#[test]
fn empty_parts_are_left_out_only_if_they_are_csv_beside_others() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    fs::write(at("0.csv"), "").unwrap();
    assert!(read(folder.path()).unwrap_err().to_string().contains("0.csv is empty"));
    fs::write(at("1.csv"), "n\n1\n").unwrap();
    assert_eq!(whole(folder.path()), numbers(&[1]));
    assert!(open(folder.path()).unwrap().notes()[0].ends_with("0.csv was left out, as it is empty"));
    write(&at("1.parquet"), &[numbers(&[1])]);
    fs::write(at("2.parquet"), "").unwrap();
    assert!(read(&at("*.parquet")).unwrap_err().to_string().contains("2.parquet is empty"));
}

#[test]
fn a_name_that_exists_is_no_glob_and_needs_no_extension() {
    let folder = tempfile::tempdir().unwrap();
    for format in [Format::Parquet, Format::Arrow, Format::ArrowStream] {
        let path = folder.path().join(format!("data[{format}]"));
        write_with(&path, &[numbers(&[1])], &updated! { format: Some(format), ..WriteOptions::default() })
            .unwrap();
        assert_eq!(whole(&path).columns(), numbers(&[1]).columns());
    }
}

#[test]
fn columns_are_matched_by_name_and_widened() {
    let folder = tempfile::tempdir().unwrap();
    let text = |values: &[Option<&str>]| Arc::new(StringArray::from(values.to_vec()));
    let first = batch([("n", Arc::new(UInt8Array::from(vec![200]))), ("a", text(&[Some("x")]))]);
    let second = batch([("b", text(&[Some("y")])), ("n", Arc::new(Int32Array::from(vec![-70_000])))]);
    write(&folder.path().join("1.arrow"), &[first]);
    write(&folder.path().join("2.parquet"), &[second]);
    let expected = batch([
        ("n", Arc::new(Int32Array::from(vec![200, -70_000]))),
        ("a", text(&[Some("x"), None])),
        ("b", text(&[None, Some("y")])),
    ]);
    assert_eq!(whole(folder.path()), expected);

    write(&folder.path().join("3.arrow"), &[batch([("n", text(&[Some("z")]))])]);
    let refusal = read(folder.path()).unwrap_err().to_string();
    assert!(["\"n\"", "2.parquet", "3.arrow"].iter().all(|part| refusal.contains(part)), "{refusal}");
}

#[test]
fn numbers_are_widened_only_exactly() {
    let unified = |a: ArrayRef, b: ArrayRef| {
        let folder = tempfile::tempdir().unwrap();
        write(&folder.path().join("1.arrow"), &[batch([("n", a)])]);
        write(&folder.path().join("2.arrow"), &[batch([("n", b)])]);
        read(folder.path()).ok().map(|batches| batches[0].column(0).data_type().clone())
    };
    let (signed, float) =
        (Arc::new(Int64Array::from(vec![i64::MIN])), Arc::new(Float32Array::from(vec![0.1])));
    assert_eq!(
        unified(signed.clone(), Arc::new(UInt64Array::from(vec![u64::MAX]))),
        Some(DataType::Decimal128(20, 0))
    );
    assert_eq!(unified(Arc::new(Int32Array::from(vec![1])), float.clone()), Some(DataType::Float64));
    assert_eq!(unified(signed, float.clone()), Some(DataType::Float64));
    assert_eq!(unified(Arc::new(Int64Array::from(vec![i64::MIN + 1])), float), None);
    let far = Arc::new(TimestampSecondArray::from(vec![1 << 40]));
    assert_eq!(unified(far, Arc::new(TimestampNanosecondArray::from(vec![1]))), None);
}

#[test]
fn folders_give_columns() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().join("above=1");
    write(&root.join("year=2023/zip=007/day=1970-01-02/a.arrow"), &[numbers(&[1, 2])]);
    write(&root.join("year=2024/zip=a%2Fb/day=__HIVE_DEFAULT_PARTITION__/a.parquet"), &[numbers(&[3])]);
    let expected = batch([
        ("n", Arc::new(Int64Array::from(vec![1, 2, 3]))),
        ("year", Arc::new(Int64Array::from(vec![2023, 2023, 2024]))),
        ("zip", Arc::new(StringArray::from(vec!["007", "007", "a/b"]))),
        ("day", Arc::new(Date32Array::from(vec![Some(1), Some(1), None]))),
    ]);
    assert_eq!(whole(&root), expected);
}
