//! Invalid arrays, such as the C data interface lets through, are refused without a panic.
#![allow(unsafe_code)]

use std::sync::Arc;

use arrow_array::{Array, Int32Array, make_array};
use arrow_buffer::Buffer;
use arrow_data::{ArrayData, ArrayDataBuilder};
use arrow_schema::{DataType, Field, UnionMode};
use runjoin_arrays::check;
use runjoin_arrays::gather::{Column, Selection};
use runjoin_arrays::size::{physical_bytes, plain_bytes};
use runjoin_runtime::Error;
use runjoin_testkit::generate::{Gen, run_end_encoded};
use runjoin_testkit::{Value, read, seeds};

fn unchecked(builder: ArrayDataBuilder) -> ArrayData {
    // SAFETY: the result goes only to code whose job is to refuse it before reading through it.
    unsafe { builder.build_unchecked() }
}

fn of(data_type: DataType, len: usize, buffers: &[Buffer]) -> ArrayDataBuilder {
    ArrayData::builder(data_type).len(len).buffers(buffers.to_vec())
}

fn buffer(numbers: &[i32]) -> Buffer {
    Buffer::from_slice_ref(numbers)
}

fn ints(numbers: &[i32]) -> ArrayData {
    Int32Array::from(numbers.to_vec()).into_data()
}

fn item(data_type: DataType) -> Arc<Field> {
    Arc::new(Field::new("item", data_type, true))
}

fn runs(ends: ArrayData, values: &[i32], len: usize) -> ArrayDataBuilder {
    of(run_end_encoded(DataType::Int32, DataType::Int32), len, &[]).child_data(vec![ends, ints(values)])
}

/// The array by itself, and inside a struct and a list.
fn at_each_depth(data: ArrayData) -> [ArrayData; 3] {
    let field = item(data.data_type().clone());
    let fields = of(DataType::Struct(vec![field.clone()].into()), data.len(), &[]);
    let list = of(DataType::List(field), 1, &[buffer(&[0, data.len() as i32])]);
    [unchecked(fields.add_child_data(data.clone())), unchecked(list.add_child_data(data.clone())), data]
}

#[test]
fn valid_arrays_pass() {
    seeds::check_each(seeds::chosen(0..600), |seed| {
        let mut random = Gen::new(seed);
        let field = item(random.data_type(3));
        let values = random.values(&field, seed as usize % 12);
        let Some(array) = random.array(&field, &values) else { return Ok(()) };
        check::structure(&array.to_data()).and(check::everything(&array)).map_err(|error| error.to_string())
    });
}

#[test]
fn more_values_than_runs_are_allowed() {
    for data in at_each_depth(unchecked(runs(ints(&[2, 4]), &[7, 8, 9], 4))) {
        check::structure(&data).unwrap();
        check::everything(&make_array(data)).unwrap();
    }
    let column = Column::new(make_array(unchecked(runs(ints(&[2, 4]), &[7, 8, 9], 4))));
    let taken = column.take_all(&Selection::of_rows(vec![0, 1, 2, 3])).unwrap();
    assert_eq!(read::values(&taken), [7, 7, 8, 8].map(Value::int));
}

#[test]
fn a_broken_structure_is_refused() {
    let broken = [
        runs(ints(&[2, 2]), &[7, 8], 2),
        runs(ints(&[3, 2]), &[7, 8], 2),
        runs(ints(&[0, 2]), &[7, 8], 2),
        runs(ints(&[-1]), &[7], 2),
        runs(ints(&[1, 2]), &[7, 8], 3),
        runs(ints(&[1, 2]), &[7, 8], 2).offset(1),
        runs(ints(&[1, 2]), &[7], 2),
        runs(ints(&[]), &[], 1),
        runs(Int32Array::from(vec![None, Some(2)]).into_data(), &[7, 8], 2),
        of(DataType::Int32, 3, &[buffer(&[1, 2])]),
        of(DataType::Utf8, 1, &[buffer(&[0, 9]), Buffer::from(b"ab")]),
        of(DataType::List(item(DataType::Int32)), 1, &[buffer(&[0, 3])]).add_child_data(ints(&[1])),
        of(DataType::ListView(item(DataType::Int32)), 1, &[buffer(&[1]), buffer(&[2])])
            .add_child_data(ints(&[1, 2])),
        of(DataType::ListView(item(DataType::Int32)), 1, &[buffer(&[0]), buffer(&[-1])])
            .add_child_data(ints(&[1])),
        of(DataType::FixedSizeList(item(DataType::Int32), 2), 2, &[]).add_child_data(ints(&[1, 2, 3])),
        of(DataType::FixedSizeList(item(DataType::Int32), 2), 1, &[]).offset(1).add_child_data(ints(&[1, 2])),
        of(DataType::Struct(vec![item(DataType::Int32)].into()), 2, &[]).add_child_data(ints(&[1])),
        of(DataType::Struct(vec![item(DataType::Int32)].into()), 1, &[]).offset(1).add_child_data(ints(&[1])),
    ];
    for (case, builder) in broken.into_iter().enumerate() {
        for data in at_each_depth(unchecked(builder)) {
            assert!(
                matches!(check::structure(&data), Err(Error::Data(_))),
                "case {case}: {}",
                data.data_type()
            );
        }
    }
}

#[test]
fn broken_references_are_refused_where_they_are_followed() {
    let codes = DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Int32));
    let union = |mode| DataType::Union([(1, item(DataType::Int32))].into_iter().collect(), mode);
    let view = |buffer: u128, offset: u128| Buffer::from_slice_ref([13 | buffer << 64 | offset << 96]);
    let broken = [
        of(DataType::Utf8, 2, &[buffer(&[0, 9, 2]), Buffer::from(b"ab")]),
        of(DataType::Binary, 2, &[buffer(&[0, -1, 2]), Buffer::from(b"ab")]),
        of(DataType::List(item(DataType::Int32)), 2, &[buffer(&[0, 9, 1])]).add_child_data(ints(&[1])),
        of(DataType::BinaryView, 1, &[view(1, 0), Buffer::from(&[0; 13])]),
        of(DataType::BinaryView, 1, &[view(0, 1), Buffer::from(&[0; 13])]),
        of(codes.clone(), 2, &[buffer(&[0, 1])]).add_child_data(ints(&[7])),
        of(codes.clone(), 2, &[buffer(&[0, -1])]).add_child_data(ints(&[7])),
        of(codes, 1, &[buffer(&[0])]).add_child_data(ints(&[])),
        of(union(UnionMode::Sparse), 1, &[Buffer::from(&[0])]).add_child_data(ints(&[7])),
        of(union(UnionMode::Sparse), 1, &[Buffer::from(&[255])]).add_child_data(ints(&[7])),
        of(union(UnionMode::Dense), 1, &[Buffer::from(&[1]), buffer(&[1])]).add_child_data(ints(&[7])),
        of(union(UnionMode::Dense), 1, &[Buffer::from(&[1]), buffer(&[-1])]).add_child_data(ints(&[7])),
    ];
    for (case, builder) in broken.into_iter().enumerate() {
        for data in at_each_depth(unchecked(builder)) {
            check::structure(&data).unwrap();
            let array = make_array(data);
            assert!(matches!(check::everything(&array), Err(Error::Data(_))), "case {case}");
            // Blocks are sliced and measured before anything is checked.
            for row in 0..array.len() {
                assert!(
                    physical_bytes(&array.slice(row, 1)).max(plain_bytes(&array.slice(row, 1))) < 1000,
                    "case {case}"
                );
            }
            let taken = Column::new(array).take_all(&Selection::of_rows(vec![0, 0]));
            assert!(matches!(taken, Err(Error::Data(_))), "case {case}");
        }
    }
}

/// A slice's first and last offsets were inner ones when the structure was checked.
#[test]
fn a_slice_of_broken_offsets_is_refused() {
    let broken = [
        of(DataType::Utf8, 2, &[buffer(&[0, 9, 2]), Buffer::from(b"ab")]),
        of(DataType::Binary, 2, &[buffer(&[0, -1, 2]), Buffer::from(b"ab")]),
        of(DataType::List(item(DataType::Int32)), 2, &[buffer(&[0, 9, 1])]).add_child_data(ints(&[1])),
    ];
    for array in broken.map(|builder| make_array(unchecked(builder))) {
        for row in 0..2 {
            let taken = Column::new(array.slice(row, 1)).take_all(&Selection::of_rows(vec![0, 0]));
            assert!(matches!(taken, Err(Error::Data(_))), "row {row} of {}", array.data_type());
        }
    }
}

#[test]
fn text_that_is_not_utf8_is_refused() {
    for data in at_each_depth(unchecked(of(DataType::Utf8, 1, &[buffer(&[0, 1]), Buffer::from(&[0xff])]))) {
        assert!(matches!(check::everything(&make_array(data)), Err(Error::Data(_))));
    }
}
