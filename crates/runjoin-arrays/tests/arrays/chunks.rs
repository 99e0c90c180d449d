//! Few rows of a long column, which are taken from its chunks where they lie.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, StringArray};
use arrow_buffer::{Buffer, OffsetBuffer, ScalarBuffer};
use arrow_schema::DataType;
use runjoin_arrays::gather::{Column, NO_ROW, Selection, Shape};
use runjoin_runtime::workers::Workers;
use runjoin_testkit::generate::Gen;
use runjoin_testkit::{Value, read, seeds};

#[test]
fn few_rows_equal_the_naive_gather() {
    seeds::check_each(seeds::chosen(0..150), |seed| {
        let mut random = Gen::new(seed);
        let data_type = random.data_type(1 + seed as usize % 2);
        let field = random.field("column", data_type.clone());
        let values = random.values(&field, 120);
        let rows: Vec<_> = values.iter().map(|value| vec![value.clone()]).collect();
        let chunks = random.chunks(std::slice::from_ref(&field), &rows).concat();
        // Each gather adds to the cost, so later ones come from a copy.
        let column = Column::concat(&data_type, chunks, &Workers::default());
        for count in [1, 1, 2, 3, 5, 5, 20, 1] {
            let mut rows: Vec<u32> = (0..count)
                .map(|_| if random.one_in(6) { NO_ROW } else { random.below(120) as u32 })
                .collect();
            if random.one_in(2) {
                rows.sort_unstable();
            }
            let value = |&row: &u32| values.get(row as usize).cloned().unwrap_or(Value::Null);
            let expected: Vec<_> = rows.iter().map(value).collect();
            let taken =
                column.take_all(&Selection::new(Shape::Indices(rows))).map_err(|error| error.to_string())?;
            if read::values(&taken) != expected {
                return Err(format!("{data_type}: {taken:?} is not {expected:?}"));
            }
        }
        Ok(())
    });
}

#[test]
#[allow(unsafe_code)]
fn offsets_that_are_followed_are_checked() {
    for bad in [-1, 5, 1 << 20] {
        let mut offsets: Vec<i32> = (0..=1000).collect();
        offsets[500] = bad;
        // SAFETY: the array is only given to a gather, which must check it.
        let texts: ArrayRef = Arc::new(unsafe {
            let offsets = OffsetBuffer::new_unchecked(ScalarBuffer::from(offsets));
            StringArray::new_unchecked(offsets, Buffer::from(vec![b'a'; 1000]), None)
        });
        for chunks in [vec![texts.clone()], vec![texts.clone(), texts.slice(0, 9)]] {
            let column = Column::concat(&DataType::Utf8, chunks, &Workers::default());
            let refusal = column.take_all(&Selection::of_rows(vec![499])).unwrap_err();
            assert!(refusal.to_string().contains("offsets decrease or overrun"), "{refusal}");
        }
    }
}

#[test]
fn a_short_stretch_does_not_keep_the_whole_column_in_memory() {
    let chunk: ArrayRef = Arc::new(StringArray::from_iter_values((0..1000).map(|row| format!("{row:020}"))));
    let column = Column::concat(&DataType::Utf8, vec![chunk; 100], &Workers::default());
    let whole = column.array().unwrap();
    let stretch = column.take_all(&Selection::range(900..1900)).unwrap();
    assert_eq!(&stretch, &whole.slice(900, 1000));
    assert!(stretch.get_buffer_memory_size() < whole.get_buffer_memory_size() / 50);
}
