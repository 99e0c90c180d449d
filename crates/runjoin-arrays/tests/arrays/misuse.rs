//! Selections and types that contradict their column. Each is an error, never an array that is wrong or invalid.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BinaryArray, Int8Array, Int64Array, StringArray, StringViewArray};
use arrow_schema::DataType;
use runjoin_arrays::encoding::{self, runs_type};
use runjoin_arrays::gather::{Allowance, Column, NO_ROW, Refusal, Selection, Shape};
use runjoin_runtime::Error;
use runjoin_runtime::workers::Workers;
use runjoin_testkit::generate::Gen;
use runjoin_testkit::{ensure, seeds};

#[allow(clippy::reversed_empty_ranges)]
fn unsound_selections(len: u32) -> Vec<Selection> {
    let repeats = |rows: &[u32], ends: &[u32]| Shape::Repeats { rows: rows.to_vec(), ends: ends.to_vec() };
    let shapes = [
        Shape::Range(0..len + 1),
        Shape::Ranges(vec![0..1, len..len + 1]),
        Shape::Ranges(vec![0..2, 2..1]),
        Shape::Indices(vec![0, NO_ROW, len]),
        repeats(&[len], &[3]),
        repeats(&[0], &[1, 1000]),
        repeats(&[0, 1], &[4]),
        repeats(&[0, 1], &[9, 4]),
        repeats(&[0, 1], &[0, 4]),
    ];
    let rows = [vec![len], vec![0, NO_ROW]].map(Selection::of_rows);
    shapes.into_iter().map(Selection::new).chain(rows).collect()
}

#[test]
fn rows_that_do_not_exist_are_refused_for_every_type() {
    seeds::check_each(seeds::chosen(0..300), |seed| {
        let mut random = Gen::new(seed);
        let data_type = random.data_type(1 + seed as usize % 3);
        let field = random.field("column", data_type.clone());
        let rows: Vec<_> = random.values(&field, 9).into_iter().map(|value| vec![value]).collect();
        let chunks = random.chunks(std::slice::from_ref(&field), &rows).concat();
        let column = Column::concat(&data_type, chunks, &Workers::default());
        for rows in unsound_selections(9) {
            let as_runs =
                encoding::take(&column, &rows, &runs_type(&data_type), false, &mut Allowance::unlimited());
            for taken in [column.take_all(&rows), as_runs.map_err(Error::from)] {
                ensure!(matches!(taken, Err(Error::Internal(_))), "{:?} gave {taken:?}", rows.shape());
            }
        }
        Ok(())
    });
}

#[test]
fn chunks_of_another_type_are_refused() {
    let bytes: ArrayRef = Arc::new(BinaryArray::from(vec![&b"\xff"[..]]));
    let text: ArrayRef = Arc::new(StringArray::from(vec!["a"]));
    let narrow: ArrayRef = Arc::new(Int8Array::from(vec![1; 8]));
    for (data_type, chunks) in [
        (DataType::Utf8, vec![bytes.clone()]),
        (DataType::Utf8, vec![bytes.clone(), bytes.clone()]),
        (DataType::Utf8, vec![text, bytes]),
        (DataType::Int64, vec![narrow.clone(), narrow]),
    ] {
        let column = Column::concat(&data_type, chunks, &Workers::default());
        for taken in [column.array(), column.take_all(&Selection::of_rows(vec![0]))] {
            assert!(taken.unwrap_err().to_string().contains(&format!("a column of type {data_type}")));
        }
    }
}

#[test]
fn a_conversion_is_too_large_only_if_fewer_rows_would_do() {
    let convert = |array: ArrayRef, to| encoding::convert(array, &to, &mut Allowance::unlimited());
    let long = Column::new(Arc::new(StringViewArray::from(vec!["x".repeat(1 << 20)])));
    let vast = long.take_all(&Selection::of_rows(vec![0; 2048])).unwrap();
    assert!(matches!(convert(vast.clone(), DataType::Utf8), Err(Refusal::TooLarge)));
    assert_eq!(convert(vast.slice(0, 2), DataType::Utf8).unwrap().len(), 2);

    let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(0..129));
    let coded = |codes| DataType::Dictionary(Box::new(codes), Box::new(DataType::Int64));
    assert!(matches!(convert(numbers.clone(), coded(DataType::Int8)), Err(Refusal::TooLarge)));
    assert_eq!(convert(numbers.slice(0, 128), coded(DataType::Int8)).unwrap().len(), 128);
    for to in [coded(DataType::Utf8), DataType::Int8, DataType::Struct(Default::default())] {
        assert!(matches!(convert(numbers.clone(), to), Err(Refusal::Failed(_))));
    }
    let bytes = Arc::new(BinaryArray::from(vec![&b"\xff"[..]]));
    assert!(matches!(convert(bytes, DataType::Utf8), Err(Refusal::Failed(_))));
}
