//! `gather::Column` against picking values from a vector.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Int8Array, Int16Array, ListArray, RunArray, StructArray, cast::AsArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field};
use runjoin_arrays::gather::{Allowance, Column, NO_ROW, Selection, Shape, expand, in_pieces};
use runjoin_runtime::workers::Workers;
use runjoin_testkit::generate::{Gen, plain};
use runjoin_testkit::{Value, ensure, read, seeds};

/// A selection from `len` rows, and the rows that it stands for.
fn selection(random: &mut Gen, len: usize) -> (Selection, Vec<u32>) {
    let missing = if len == 0 { 1 } else { random.pick(&[1, 2, 8, 8, usize::MAX, usize::MAX]) };
    let row = |random: &mut Gen| if random.one_in(missing) { NO_ROW } else { random.below(len) as u32 };
    let range = |random: &mut Gen| {
        let range = random.range(len);
        range.start as u32..range.end as u32
    };
    let (shape, rows) = match random.below(4) {
        0 => {
            let range = range(random);
            (Shape::Range(range.clone()), range.collect())
        }
        1 => {
            let ranges: Vec<_> = (0..random.below(4)).map(|_| range(random)).collect();
            (Shape::Ranges(ranges.clone()), ranges.into_iter().flatten().collect())
        }
        2 => {
            let (mut rows, mut ends, mut all) = (Vec::new(), Vec::new(), Vec::new());
            for _ in 0..random.below(8) {
                let row = row(random);
                all.resize(all.len() + 1 + random.below(12), row);
                rows.push(row);
                ends.push(all.len() as u32);
            }
            (Shape::Repeats { rows, ends }, all)
        }
        _ => {
            let rows: Vec<u32> = (0..random.below(2 * len + 3)).map(|_| row(random)).collect();
            (Shape::Indices(rows.clone()), rows)
        }
    };
    (Selection::new(shape), rows)
}

/// The values of `pieces`, which must be valid arrays of `data_type`.
fn values_of(pieces: &[ArrayRef], data_type: &DataType) -> Result<Vec<Value>, String> {
    for piece in pieces {
        ensure!(piece.data_type() == data_type, "the type became {}", piece.data_type());
        piece.to_data().validate_full().map_err(|fault| fault.to_string())?;
    }
    Ok(pieces.iter().flat_map(|piece| read::values(piece)).collect())
}

fn take_in_pieces(column: &Column, rows: &Selection, allowance: Allowance) -> Result<Vec<ArrayRef>, String> {
    let mut pieces = Vec::new();
    let taken = in_pieces(rows.len(), rows.len(), allowance, |part, allowance| {
        pieces.push(column.take(&rows.slice(part), allowance)?);
        Ok(())
    });
    taken.map(|()| pieces).map_err(|error| error.to_string())
}

fn check_gathers(random: &mut Gen, field: Arc<Field>) -> Result<(), String> {
    let len = random.pick(&[0, 1, 2, 9, 9, 30, 70, 330]);
    let mut values = random.values(&field, len);
    let rows: Vec<_> = values.iter().map(|value| vec![value.clone()]).collect();
    let mut chunks = random.chunks(std::slice::from_ref(&field), &rows).concat();
    ensure!(values_of(&chunks, field.data_type())? == values, "the generator lost values");
    // Each round gathers from what the last one gave, as a join does after it spills.
    for _ in 0..3 {
        let column = Column::concat(field.data_type(), chunks, &Workers::default());
        let (selection, rows) = selection(random, values.len());
        let allowance = Allowance {
            bytes: random.pick(&[0, 40, 1000, usize::MAX, usize::MAX]),
            compact: random.one_in(2),
        };
        chunks = take_in_pieces(&column, &selection, allowance)?;
        let expected: Vec<_> =
            rows.iter().map(|&row| values.get(row as usize).cloned().unwrap_or(Value::Null)).collect();
        let found = values_of(&chunks, field.data_type())?;
        ensure!(
            found == expected,
            "{:?} with {allowance:?} gave {found:?}, not {expected:?}",
            selection.shape()
        );
        if let Some(first) = chunks.first()
            && let Ok(expanded) = expand(first, &mut Allowance::unlimited())
        {
            let found = values_of(&[expanded], plain(field.data_type()))?;
            ensure!(found == expected[..first.len()], "expanding gave {found:?}");
        }
        values = expected;
    }
    Ok(())
}

#[test]
fn gathers_equal_the_naive_gather() {
    seeds::check_each(seeds::chosen(0..2500), |seed| {
        let mut random = Gen::new(seed);
        let data_type = random.data_type(1 + seed as usize % 3);
        let field = random.field("column", data_type.clone());
        seeds::caught(|| check_gathers(&mut random, field))
            .map_err(|failure| format!("{data_type}: {failure}"))
    });
}

#[test]
fn narrow_run_ends_are_cut_to_fit_at_any_depth() {
    let runs: ArrayRef =
        Arc::new(RunArray::try_new(&Int16Array::from(vec![2]), &Int8Array::from(vec![7])).unwrap());
    let field = Arc::new(Field::new("item", runs.data_type().clone(), true));
    let list = ListArray::new(field.clone(), OffsetBuffer::from_lengths([2]), runs.clone(), None);
    let fields = StructArray::from(vec![(field, runs.clone())]);
    for array in [runs, Arc::new(list), Arc::new(fields)] {
        for row in [0, NO_ROW] {
            let rows = Selection::new(Shape::Repeats { rows: vec![row], ends: vec![40_000] });
            let pieces = take_in_pieces(&Column::new(array.clone()), &rows, Allowance::unlimited()).unwrap();
            let expected = if row == 0 { read::values(&array).remove(0) } else { Value::Null };
            assert!(values_of(&pieces, array.data_type()).unwrap() == vec![expected; 40_000]);
        }
    }
}

#[test]
fn an_allowance_bounds_each_piece() {
    let column = Column::new(Arc::new(arrow_array::StringArray::from(vec!["x".repeat(1000)])));
    let allowance = Allowance { bytes: 10_000, compact: true };
    let pieces = take_in_pieces(&column, &Selection::of_rows(vec![0; 500]), allowance).unwrap();
    assert_eq!(pieces.iter().map(|piece| piece.len()).sum::<usize>(), 500);
    assert!(pieces.iter().all(|piece| piece.as_string::<i32>().value_data().len() <= 10_000));
}

#[test]
fn selections_compose() {
    seeds::check_each(seeds::chosen(0..2000), |seed| {
        let random = &mut Gen::new(seed);
        let len = random.below(30);
        let (first, first_rows) = selection(random, len);
        let (second, second_rows) = selection(random, first_rows.len());
        let through_both = |&row: &u32| if row == NO_ROW { NO_ROW } else { first_rows[row as usize] };
        let expected: Vec<u32> = second_rows.iter().map(through_both).collect();
        let composed = first.compose(&second);
        ensure!(composed.indices() == expected, "{first:?} and {second:?} gave {composed:?}");
        ensure!(composed.has_missing() == expected.contains(&NO_ROW), "{composed:?} mistakes its gaps");
        Ok(())
    });
}
