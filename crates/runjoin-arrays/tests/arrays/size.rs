//! Sizes follow the rows of a slice, not the buffers behind it.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, DictionaryArray, Int8Array, Int32Array, Int64Array, RunArray, StringArray,
};
use runjoin_arrays::gather::{Allowance, Column, Selection};
use runjoin_arrays::size::{Footprint, physical_bytes, plain_bytes};
use runjoin_testkit::generate::Gen;
use runjoin_testkit::{ensure, seeds};

#[test]
fn a_slice_counts_only_its_rows() {
    assert_eq!(physical_bytes(&Int64Array::from_iter_values(0..1000).slice(10, 5)), 40);
    assert_eq!(physical_bytes(&StringArray::from(vec!["abc"; 1000]).slice(10, 5)), 35);
}

#[test]
fn encoded_arrays_have_two_sizes() {
    let runs = RunArray::try_new(&Int32Array::from(vec![500, 1000]), &Int64Array::from(vec![1, 2])).unwrap();
    assert_eq!((physical_bytes(&runs), plain_bytes(&runs)), (24, 8000));
    let codes = DictionaryArray::new(Int8Array::from(vec![0; 1000]), Arc::new(Int64Array::from(vec![1])));
    assert_eq!((physical_bytes(&codes), plain_bytes(&codes)), (1008, 8000));
}

#[test]
fn a_footprint_counts_each_allocation_once() {
    let array: ArrayRef = Arc::new(Int64Array::from_iter_values(0..10_000));
    let mut footprint = Footprint::default();
    assert!(footprint.add(&array.slice(5, 1)) >= 80_000);
    assert!(footprint.add(&array.slice(9, 100)) < 1000);
}

#[test]
fn any_array_measures_about_as_much_as_its_compact_copy() {
    seeds::check_each(seeds::chosen(0..600), |seed| {
        let mut random = Gen::new(seed);
        let data_type = random.data_type(2);
        let field = random.field("column", data_type.clone());
        let values = random.values(&field, 60);
        let Some(whole) = random.array(&field, &values) else { return Ok(()) };
        let rows = random.range(60);
        let slice = whole.slice(rows.start, rows.len());
        let mut compact = Allowance { compact: true, ..Allowance::unlimited() };
        let copy =
            Column::new(whole).take(&Selection::range(rows), &mut compact).map_err(|e| format!("{e:?}"))?;
        for measure in [physical_bytes, plain_bytes] {
            let (a, b) = (measure(&slice), measure(&copy));
            ensure!(a.max(b) <= 3 * a.min(b) + 512, "{data_type}: {a} bytes as a slice, {b} as a copy");
        }
        let held = Footprint::default().add(&copy);
        ensure!(
            held >= copy.to_data().buffers().iter().map(|b| b.len()).sum(),
            "{data_type}: holds only {held} bytes"
        );
        Ok(())
    });
}
