//! `convert`, `verify` and `inspect`.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{cast::AsArray, *};
use arrow_schema::{DataType, Field, TimeUnit};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use runjoin_testkit::{Value, ensure, read};

use crate::public_data::check_each_file;
use crate::scratch::{RUNJOIN, Scratch};

/// The exit status of a command with `args` split at spaces, and all that it prints.
fn run(scratch: &Scratch, args: &str) -> (i32, String) {
    let output = Command::new(RUNJOIN).current_dir(scratch.path("")).args(args.split(' ')).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[track_caller]
fn done(scratch: &Scratch, args: &str) -> String {
    let (status, printed) = run(scratch, args);
    assert_eq!(status, 0, "{args}: {printed}");
    printed
}

#[track_caller]
fn fails(scratch: &Scratch, args: &str, status: i32, with: &str) {
    let (found, printed) = run(scratch, args);
    assert!(found == status && printed.contains(with), "{args}: {found}: {printed}");
}

fn hash_in(printed: &str) -> &str {
    printed.lines().find_map(|line| line.strip_prefix("hash:")).unwrap().trim()
}

fn inspected(scratch: &Scratch, args: &str) -> serde_json::Value {
    serde_json::from_str(&done(scratch, &format!("inspect {args} --json"))).unwrap()
}

fn table(column: impl Array + 'static) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable([("v", Arc::new(column) as ArrayRef, true)]).unwrap()
}

#[test]
fn every_format_and_layout_has_one_hash() {
    let scratch = Scratch::new();
    let text = "id,price,day,note\n007,1.50,2024-02-29,\"\"\n007,1.50,2024-03-01,\n8,2.25,,0\n";
    let hash = hash_in(&done(scratch.write("a.csv", text), "convert a.csv -o b.csv")).to_owned();
    assert_eq!(scratch.read("b.csv"), text.as_bytes());
    let steps = ["b.csv", "c.parquet", "ree.arrow", "d.parquet", "dictionary.arrows", "plain.arrow"];
    for pair in steps.windows(2) {
        let layout = pair[1].split_once(".arrow").map_or("auto", |(layout, _)| layout);
        let printed = done(&scratch, &format!("convert {} --encoding {layout} -o {}", pair[0], pair[1]));
        assert_eq!(hash_in(&printed), hash, "{pair:?}");
        assert_eq!(printed.contains("decoded: the runs of \"id\""), pair[0] == "ree.arrow", "{printed}");
        assert_eq!(done(&scratch, &format!("verify a.csv {}", pair[1])).matches(&hash).count(), 2);
    }
    done(&scratch, "convert ree.arrow --columns note,id -o two.csv");
    assert_eq!(scratch.read("two.csv"), b"note,id\n\"\",007\n,007\n0,8\n");
    fails(&scratch, "convert a.csv --columns nite -o e.csv", 2, "did you mean \"note\"");
    fails(&scratch, "convert a.csv -o two.csv", 1, "--overwrite");
}

#[test]
fn a_difference_is_named_and_escaped() {
    let scratch = Scratch::new();
    scratch.write("a.csv", "k,v\n1,a\n2,\x1b[2J\n").write("b.csv", "k,v\n2,b\n1,a\n");
    fails(
        &scratch,
        "verify l.csv a.csv",
        1,
        r#"row 2, column "v": "b" in the first, "\u{1b}[2J" in the second"#,
    );
    fails(&scratch, "verify l.csv b.csv", 1, "row 1, column \"k\": 1 in the first, 2 in the second");
    done(&scratch, "verify l.csv b.csv --ignore-order");
    fails(&scratch, "verify l.csv a.csv --ignore-order", 1, "column \"v\" has different values");
}

#[test]
fn csv_is_read_in_the_other_tables_types() {
    let scratch = Scratch::new();
    scratch.write_arrow("floats.arrow", &table(Float32Array::from(vec![Some(0.1), None, Some(2.0)])));
    scratch.write_arrow("texts.arrow", &table(StringArray::from(vec![Some("0.1"), None, Some("2")])));
    scratch.write("a.csv", "v\n0.1\nNA\n2\n");
    done(&scratch, "verify a.csv floats.arrow --null NA");
    done(&scratch, "verify texts.arrow a.csv --null NA");
    fails(
        &scratch,
        "verify a.csv floats.arrow",
        1,
        "row 2, column \"v\": \"NA\" in the first, null in the second",
    );
}

#[test]
fn a_run_goes_on_across_pages_and_row_groups() {
    let (scratch, ok) = (Scratch::new(), table(StringArray::from(vec!["ok"; 50_000])));
    for group_rows in [50_000, 7_000] {
        let cuts = WriterProperties::builder()
            .set_data_page_row_count_limit(20_000)
            .set_max_row_group_row_count(Some(group_rows));
        let mut writer = ArrowWriter::try_new(Vec::new(), ok.schema(), Some(cuts.build())).unwrap();
        writer.write(&ok).unwrap();
        scratch.write("ok.parquet", writer.into_inner().unwrap());
        done(&scratch, "convert ok.parquet --encoding ree -o ok.arrow --overwrite --memory 64MiB");
        assert_eq!(scratch.table("ok.arrow").column(0).as_run::<Int32Type>().run_ends().values(), [50_000]);
        assert_eq!(inspected(&scratch, "ok.parquet")["columns"][0]["runs"], 1);
    }
}

#[test]
fn runs_reach_parquet_as_their_rows() {
    let scratch = Scratch::new();
    scratch.write_arrow("a.arrow", &table(RunArray::<Int32Type>::from_iter([Some("u"), Some("u"), None])));
    done(&scratch, "convert a.arrow -o a.parquet");
    assert_eq!(
        read::values(scratch.table("a.parquet").column(0)),
        [Value::text("u"), Value::text("u"), Value::Null]
    );
}

#[test]
fn fixtures_survive_a_file_of_runs() {
    let fixtures: [fn(i64) -> Option<i64>; 5] = [
        |_| Some(7),
        Some,
        |row| Some(row % 2),
        |row| Some(row / 400),
        |row| (row / 3 % 2 == 0).then_some(0),
    ];
    for (fixture, rows) in fixtures.iter().flat_map(|fixture| [(fixture, 0), (fixture, 1000)]) {
        let (scratch, given) = (Scratch::new(), table((0..rows).map(fixture).collect::<Int64Array>()));
        done(scratch.write_arrow("a.arrow", &given), "convert a.arrow --encoding ree -o b.arrows");
        assert_eq!(read::values(scratch.table("b.arrows").column(0)), read::values(given.column(0)));
        done(&scratch, "convert b.arrows --encoding plain -o c.arrow");
        assert_eq!(scratch.table("c.arrow"), given);
    }
}

#[test]
fn five_billion_rows_take_a_few_bytes() {
    let (scratch, ends) = (Scratch::new(), Int64Array::from(vec![3_000_000_000, 5_000_000_000]));
    scratch.write_arrow(
        "a.arrow",
        &table(RunArray::<Int64Type>::try_new(&ends, &Int32Array::from(vec![1, 2])).unwrap()),
    );
    assert!(done(&scratch, "convert a.arrow -o b.arrow").contains("5,000,000,000"));
    assert!(scratch.read("b.arrow").len() < 4000);
    done(&scratch, "verify a.arrow b.arrow");
    done(&scratch, "verify a.arrow b.arrow --ignore-order");
    let column = &inspected(&scratch, "b.arrow")["columns"][0];
    assert_eq!((&column["runs"], &column["run_lengths"]["max"]), (&2.into(), &3_000_000_000u64.into()));
    assert!((20e9..20.4e9).contains(&column["bytes"]["plain"].as_f64().unwrap()));
}

#[test]
fn invalid_run_ends_in_a_file_are_refused() {
    let (scratch, ends) = (Scratch::new(), [0x111, 0x222]);
    let runs = RunArray::try_new(&Int32Array::from(ends.to_vec()), &Int32Array::from(vec![1, 2])).unwrap();
    let valid = scratch.write_arrow("a.arrow", &table(runs)).read("a.arrow");
    let at = valid.windows(8).position(|bytes| bytes == ends.map(i32::to_le_bytes).concat()).unwrap();
    for ends in [[0x222, 0x222], [0x111, 0x221], [-1, 0x222]] {
        scratch.write(
            "b.arrow",
            [&valid[..at], &ends.map(i32::to_le_bytes).concat(), &valid[at + 8..]].concat(),
        );
        for args in ["convert b.arrow -o c.arrow", "inspect b.arrow", "verify a.arrow b.arrow"] {
            fails(&scratch, args, 1, "run end");
        }
    }
    assert!(!scratch.path("c.arrow").exists());
}

/// Columns of the common types, each with a value for each of `numbers`.
fn of_common_types(numbers: &Int64Array) -> Vec<ArrayRef> {
    use DataType::*;
    let cast = |to: &DataType| arrow_cast::cast(numbers, to).unwrap();
    let types = [
        Int64,
        Int32,
        Float64,
        Boolean,
        Decimal128(20, 2),
        Timestamp(TimeUnit::Second, None),
        Utf8,
        LargeUtf8,
    ];
    let long: StringViewArray =
        numbers.iter().map(|number| Some(format!("a longer text, {}", number?))).collect();
    let lists = numbers.iter().map(|number| Some(vec![number; number? as usize % 3]));
    let member = Arc::new(Field::new("m", Utf8, true));
    let others: [ArrayRef; 3] = [
        Arc::new(long),
        Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists)),
        Arc::new(StructArray::from(vec![(member, cast(&Utf8))])),
    ];
    types.iter().map(cast).chain(others).collect()
}

#[test]
fn inspected_sizes_are_those_written() {
    let (scratch, mut faults) = (Scratch::new(), Vec::new());
    let mut check = |name: &str, limits: &str| {
        let found = inspected(&scratch, &format!("a.arrow{limits}"));
        for layout in ["plain", "dictionary", "ree"] {
            done(&scratch, &format!("convert a.arrow --encoding {layout} -o b.arrow --overwrite{limits}"));
            let (said, written) =
                (found["file_bytes"][layout].as_f64().unwrap(), scratch.read("b.arrow").len() as f64);
            if (said - written).abs() > 0.02 * written {
                faults.push(format!("{name} as {layout}: {said} for {written}"));
            }
        }
    };
    for (rows, run) in [(0, 1), (5, 2), (3000, 1), (140_000, 900)] {
        let columns =
            of_common_types(&(0..rows).map(|row| (row / run % 7 != 1).then_some(row / run)).collect());
        for column in &columns {
            scratch.write_arrow("a.arrow", &table(column.clone()));
            check(&format!("{rows} of {}", column.data_type()), "");
        }
        let named = columns.into_iter().enumerate().map(|(index, column)| (format!("c{index}"), column));
        scratch.write_arrow("a.arrow", &RecordBatch::try_from_iter(named).unwrap());
        check(&format!("{rows} of all types"), " --memory 64MiB");
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn inspect_tells_of_each_column() {
    let scratch = Scratch::new();
    let rows: String = (0..900).map(|row| format!("{},{}\n", row / 300, 900 - row)).collect();
    let printed = done(scratch.write("a.csv", format!("day,\u{9b}n\n{rows}")), "inspect a.csv");
    for part in [
        "runs 3, of length min 300",
        "order ascending",
        "advice: ree",
        "order descending",
        "advice: plain",
        " ns",
    ] {
        assert!(printed.contains(part), "{part}: {printed}");
    }
    assert!(!(printed + &done(&scratch, "inspect a.csv --json")).contains('\u{9b}'));
    assert_eq!(inspected(&scratch, "a.csv")["columns"][1]["name"], "\u{9b}n");
}

fn converts_and_verifies(path: &Path) -> Result<(), String> {
    let (scratch, name) = (Scratch::new(), format!("in.{}", path.extension().unwrap().display()));
    std::os::unix::fs::symlink(path, scratch.path(&name)).unwrap();
    // The Parquet library cannot parse this file's footer.
    if path.ends_with("dict-page-offset-zero.parquet")
        && run(&scratch, "inspect in.parquet").1.contains("list element type")
    {
        return Ok(());
    }
    let commands = [
        "inspect IN",
        "convert IN --encoding ree -o ree.arrow",
        "convert ree.arrow -o auto.arrows",
        "convert auto.arrows --encoding plain -o plain.arrow",
        "verify IN ree.arrow",
        "verify auto.arrows IN --ignore-order",
        "verify plain.arrow IN",
    ];
    commands.iter().try_for_each(|command| {
        let (status, printed) = run(&scratch, &command.replace("IN", &name));
        ensure!(status == 0, "{command}: {printed}");
        Ok(())
    })
}

#[test]
fn every_public_file_converts_and_verifies() {
    check_each_file(converts_and_verifies);
}

#[test]
fn hashes_that_people_have_noted_down_stay_the_same() {
    let scratch = Scratch::new();
    scratch.write("a.csv", "k,v,t\n1,2.5,ab\n-7,,a longer text value\n");
    assert_eq!(hash_in(&done(&scratch, "convert a.csv -o a.parquet")), "2f0ca43845adca92");
    assert!(done(&scratch, "verify a.csv a.parquet --ignore-order").starts_with("53e903a228d36d9f"));
}
