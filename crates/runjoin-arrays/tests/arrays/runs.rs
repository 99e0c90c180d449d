//! Run-end encoding, as run ends / values.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, DictionaryArray, Int32Array, RunArray, StringArray, StructArray, cast::AsArray,
    new_empty_array,
};
use arrow_schema::{DataType, Field};
use runjoin_arrays::gather::Column;
use runjoin_arrays::runs::Runs;
use runjoin_runtime::workers::Workers;
use runjoin_testkit::{Value, read};

fn encoded(ends: &[i32], values: &[&str]) -> ArrayRef {
    Arc::new(
        RunArray::try_new(&Int32Array::from(ends.to_vec()), &StringArray::from(values.to_vec())).unwrap(),
    )
}

fn assert_runs(array: &dyn Array, ends: &[usize], values: &[&str]) {
    let runs = Runs::of(array).unwrap();
    assert_eq!(runs.ends, ends);
    assert_eq!(read::values(&runs.values), values.iter().map(|text| Value::text(text)).collect::<Vec<_>>());
    assert_eq!(read::values(&runs.into_array(array.data_type()).unwrap()), read::values(array));
}

#[test]
fn runs_are_trimmed_to_a_slice() {
    assert_runs(&encoded(&[4, 7], &["idle", "busy"]), &[4, 7], &["idle", "busy"]);
    assert_runs(&encoded(&[3, 5, 9], &["a", "b", "c"]).slice(4, 3), &[1, 3], &["b", "c"]);
    assert_runs(&encoded(&[2, 5, 8], &["a", "b", "c"]).slice(0, 3), &[2, 3], &["a", "b"]);
    assert_runs(&encoded(&[4], &["z"]).slice(4, 0), &[], &[]);
}

#[test]
fn sliced_runs_concatenate() {
    let chunks = vec![encoded(&[6], &["a"]).slice(0, 2), encoded(&[1], &["b"])];
    let column = Column::concat(&chunks[0].data_type().clone(), chunks, &Workers::default());
    assert_runs(&column.array().unwrap(), &[2, 3], &["a", "b"]);
}

#[test]
fn a_nested_dictionary_of_no_entries_is_cast_though_they_would_have_runs() {
    let of = |inner: DataType| DataType::Struct(vec![Field::new("a", inner, true)].into());
    let entries = of(runjoin_arrays::encoding::runs_type(&DataType::Date32));
    let nulls = DictionaryArray::new(Int32Array::new_null(3), new_empty_array(&entries));
    let keys = StructArray::try_from(vec![("a", Arc::new(nulls) as _)]).unwrap();
    let cast = runjoin_arrays::encoding::cast(&keys, &of(entries.clone())).unwrap();
    let inner = cast.as_struct().column(0);
    assert_eq!((inner.data_type(), inner.null_count()), (&entries, 3));
}
