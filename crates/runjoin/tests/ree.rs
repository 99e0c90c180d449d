//! `runjoin::ree`, against plain lists of values.

use std::sync::Arc;

use arrow_array::types::{Int16Type, Int32Type, Int64Type, RunEndIndexType};
use arrow_array::*;
use runjoin::ree::{self, Cursor};
use runjoin_testkit::generate::Gen;
use runjoin_testkit::{Value, ensure, read, seeds};

/// Checks the values, and that the array is canonical.
fn holds<R: RunEndIndexType>(step: &str, runs: &RunArray<R>, expected: &[Value]) -> Result<(), String> {
    ree::validate(&runs.to_data()).map_err(|fault| format!("{step}: {fault}"))?;
    ensure!(read::values(runs) == expected, "{step} of {} gave other values", runs.data_type());
    let (count, least) = (runs.values().len(), expected.chunk_by(|a, b| a == b).count());
    // A union has a null for each member, which the test's values do not tell apart.
    let has_union = runs.data_type().to_string().contains("Union");
    ensure!(count == least || has_union, "{step} of {} gave {count} runs for {least}", runs.data_type());
    ensure!(runs.offset() == 0 && runs.run_ends().max_value() == expected.len(), "{step} has spare rows");
    Ok(())
}

fn check<R: RunEndIndexType>(random: &mut Gen, array: &dyn Array) -> Result<(), String> {
    let (values, runs) = (read::values(array), ree::encode::<R>(array).unwrap());
    holds("encode", &runs, &values)?;
    ensure!(read::values(&ree::decode(&runs).unwrap()) == values, "decode gave other values");

    let part = random.range(values.len());
    let (view, own) = (runs.slice(part.start, part.len()), &values[part.clone()]);
    holds("slice", &ree::slice(&runs, part.start, part.len()).unwrap(), own)?;
    holds("concat", &ree::concat(&[&view, &view, &runs]).unwrap(), &[own, own, &values].concat())?;

    let mask: BooleanArray =
        own.iter().map(|_| random.pick(&[Some(true), Some(true), Some(false), None])).collect();
    let kept: Vec<Value> =
        own.iter().zip(&mask).filter(|(_, keep)| *keep == Some(true)).map(|(v, _)| v.clone()).collect();
    holds("filter", &ree::filter(&view, &mask).unwrap(), &kept)?;
    holds("filter by runs", &ree::filter(&view, &ree::encode::<R>(&mask).unwrap()).unwrap(), &kept)?;

    let rows: Vec<usize> = own.iter().map(|_| random.below(own.len())).collect();
    let gathered: Vec<Value> = rows.iter().map(|&row| own[row].clone()).collect();
    holds("gather", &ree::gather(&view, rows.clone()).unwrap(), &gathered)?;
    let (physical, mut cursor) = (read::values(view.values()), Cursor::new(&view));
    for row in rows.into_iter().chain([own.len()]) {
        let run = ree::lookup(&view, row);
        ensure!(
            run == cursor.seek(row) && run.map(|run| &physical[run]) == own.get(row),
            "row {row} is misplaced"
        );
    }
    let walked = Cursor::new(&view).flat_map(|(run, rows)| rows.map(move |_| run)).map(|run| &physical[run]);
    ensure!(walked.eq(own), "the cursor gave other runs");
    Ok(())
}

#[test]
fn any_type_agrees_with_its_values() {
    seeds::check_each(seeds::chosen(0..600), |seed| {
        let random = &mut Gen::new(seed);
        let (data_type, len) = (random.data_type(2), random.pick(&[0, 1, 9, 70]));
        let field = random.field("v", data_type);
        let values = random.values(&field, len);
        let Some(array) = random.array(&field, &values) else { return Ok(()) };
        random.pick(&[check::<Int16Type>, check::<Int32Type>, check::<Int64Type>])(random, &array)
    });
}

#[test]
fn fixtures_agree_with_their_values() {
    let fixtures: [fn(u32) -> Option<f64>; 5] = [
        |_| Some(f64::NAN),
        |row| Some(row.into()),
        |row| Some([0.0, -0.0][row as usize % 2]),
        |row| Some((row / 700).into()),
        |_| None,
    ];
    for fixture in fixtures {
        assert_eq!(
            check::<Int16Type>(&mut Gen::new(1), &(0..2000).map(fixture).collect::<Float64Array>()),
            Ok(())
        );
    }
}

#[test]
fn five_billion_rows_go_by_runs() {
    const BILLION: usize = 1_000_000_000;
    let ends = |array: &RunArray<Int64Type>| {
        array.run_ends().values().iter().map(|&end| end as usize).collect::<Vec<_>>()
    };
    let of = |ends: [usize; 2], values: ArrayRef| {
        RunArray::<Int64Type>::try_new(&Int64Array::from_iter_values(ends.map(|end| end as i64)), &values)
            .unwrap()
    };
    let runs = of([3 * BILLION, 5 * BILLION], Arc::new(StringArray::from(vec!["a", "b"])));
    assert_eq!(
        [3 * BILLION - 1, 3 * BILLION, 5 * BILLION].map(|row| ree::lookup(&runs, row)),
        [Some(0), Some(1), None]
    );
    let tail = ree::slice(&runs, 5 * BILLION - 2, 2).unwrap();
    assert_eq!(read::values(&ree::decode(&tail).unwrap()), [Value::text("b"), Value::text("b")]);
    assert_eq!(ends(&ree::concat(&[&runs, &tail]).unwrap()), [3 * BILLION, 5 * BILLION + 2]);
    assert_eq!(ends(&ree::gather(&runs, [(1 << 32) + 1, 1, 2]).unwrap()), [1, 3]);
    let mask = of([BILLION, 5 * BILLION], Arc::new(BooleanArray::from(vec![false, true])));
    assert_eq!(ends(&ree::filter(&runs, &mask).unwrap()), [2 * BILLION, 4 * BILLION]);

    assert!(ree::decode(&runs).unwrap_err().to_string().contains("slices"));
    assert!(ree::encode::<Int32Type>(&runs).unwrap_err().to_string().contains("5000000000 rows do not fit"));
    let chunks = ree::encode_chunks::<Int32Type>(&runs).unwrap();
    assert_eq!(chunks.iter().map(|chunk| chunk.values().len()).collect::<Vec<_>>(), [1, 2, 1]);
    assert_eq!(chunks.iter().map(Array::len).sum::<usize>(), 5 * BILLION);
}

#[test]
fn misuse_is_an_error() {
    let runs = ree::encode::<Int16Type>(&Int8Array::from(vec![0; 20_000])).unwrap();
    assert!(ree::concat(&[&runs, &runs]).unwrap_err().to_string().contains("40000 rows do not fit"));
    assert!(
        ree::concat(&[&runs, &RunArray::from_iter(["a"])]).is_err() && ree::concat::<Int16Type>(&[]).is_err()
    );
    assert!(ree::slice(&runs, 1, 20_000).is_err() && ree::slice(&runs, 1, usize::MAX).is_err());
    assert!(
        ree::gather(&runs, [20_000]).is_err() && ree::filter(&runs, &BooleanArray::from(vec![true])).is_err()
    );
    assert!(ree::validate(&runs.values().to_data()).is_err());
}
