//! Converting, verifying and inspecting random tables, against their plain values.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::{Int64Array, RecordBatch, StringArray, record_batch};
use arrow_schema::{Schema, SchemaRef};
use runjoin::Stress;
use runjoin::tools::{
    self, Conversion, ConvertOptions, Difference, Resources, Target, ValueOrder, Verdict, VerifyOptions,
};
use runjoin::{Cancel, Sides, Source, TableSource};
use runjoin_testkit::generate::Gen;
use runjoin_testkit::sources::Delivery;
use runjoin_testkit::updated;
use runjoin_testkit::{Value, ensure, read, seeds};

fn random_table(random: &mut Gen) -> (SchemaRef, Vec<Vec<Value>>) {
    let (len, mut fields, mut columns) = (random.pick(&[0, 1, 12, 60, 150]), Vec::new(), Vec::new());
    for name in &["a", "b", "c"][..1 + random.below(3)] {
        let data_type = random.data_type(2);
        let field = random.field(name, data_type);
        columns.push(random.values(&field, len));
        fields.push(field);
    }
    let rows = (0..len).map(|row| columns.iter().map(|values| values[row].clone()).collect());
    (Arc::new(Schema::new(fields)), rows.collect())
}

/// The rows in random batches, handed over in a random way.
fn source(random: &mut Gen, schema: &SchemaRef, rows: &[Vec<Value>]) -> Arc<dyn Source> {
    let batch = |columns| RecordBatch::try_new(schema.clone(), columns).unwrap();
    let batches: Vec<_> = random.chunks(schema.fields(), rows).into_iter().map(batch).collect();
    let (rows, bytes) = (Some(rows.len() as u64), Some(24 * rows.len() as u64));
    let file = Delivery::File { rows, bytes, sorted_by: Vec::new(), part_batches: 1, skips: false };
    random.pick(&[Delivery::Table, Delivery::Stream, file]).source(schema, &batches)
}

fn resources(random: &mut Gen) -> Resources {
    let (batch_rows, working_bytes) =
        (random.pick(&[None, Some(3), Some(40)]), random.pick(&[None, Some(8000)]));
    let stress = Stress { batch_rows, working_bytes, ..Stress::default() };
    updated! { threads: Some(1 + random.below(4)), stress, ..Resources::default() }
}

fn verify(random: &mut Gen, first: Arc<dyn Source>, second: Arc<dyn Source>, ignore_order: bool) -> Verdict {
    let options = updated! { ignore_order, resources: resources(random), ..VerifyOptions::default() };
    let verdict = tools::verify(first, second, &options, &Cancel::default()).unwrap();
    assert_eq!(verdict.hashes.left == verdict.hashes.right, verdict.difference.is_none(), "{verdict:?}");
    verdict
}

/// Content has only one NaN.
fn content(value: &Value) -> Value {
    match value {
        Value::Float(bits) if f64::from_bits(*bits).is_nan() => Value::float(f64::NAN),
        Value::List(items) => Value::List(items.iter().map(content).collect()),
        Value::Member(id, value) => Value::Member(*id, content(value).into()),
        other => other.clone(),
    }
}

#[test]
fn conversions_keep_the_content() {
    seeds::check_each(seeds::chosen(0..120), |seed| {
        let random = &mut Gen::new(seed);
        let (schema, rows) = random_table(random);
        let options = updated! {
            encoding: random.pick(Target::ALL),
            resources: resources(random),
            ..ConvertOptions::default()
        };
        let conversion = Conversion::new(source(random, &schema, &rows), &options).unwrap();
        let batches = conversion.collect(&Cancel::default()).unwrap();
        ensure!(read::rows(&batches) == rows, "{} changed the values of {schema}", options.encoding);
        for ignore_order in [false, true] {
            let converted = Arc::new(TableSource::new(conversion.schema(), batches.clone()).unwrap());
            let given = source(random, &schema, &rows);
            let Verdict { difference, rows: counts, .. } = verify(random, given, converted, ignore_order);
            ensure!(difference.is_none() && counts.left == rows.len() as u64, "{difference:?} in {schema}");
        }
        Ok(())
    });
}

#[test]
fn any_change_is_found() {
    seeds::check_each(seeds::chosen(0..120), |seed| {
        let random = &mut Gen::new(seed);
        let (schema, rows) = random_table(random);
        let (mut changed, row, column) =
            (rows.clone(), random.below(rows.len()), random.below(schema.fields().len()));
        let Some(value) = changed.get_mut(row).map(|row| &mut row[column]) else { return Ok(()) };
        *value = random.value(schema.field(column));
        let differs = content(value) != content(&rows[row][column]);
        for ignore_order in [false, true] {
            let (first, second) = (source(random, &schema, &rows), source(random, &schema, &changed));
            let name = schema.field(column).name();
            let is_right = match verify(random, first, second, ignore_order).difference {
                Some(Difference::Value { row: found, column, .. }) => {
                    differs && (found, &column) == (row as u64, name)
                }
                Some(Difference::Count { column, .. }) => differs && column.as_ref() == Some(name),
                other => !differs && other.is_none(),
            };
            ensure!(is_right, "row {row} of {name} in {schema}, ignoring order: {ignore_order}");
            random.shuffle(&mut changed);
        }
        Ok(())
    });
}

#[test]
fn differences_of_shape_are_named() {
    let differ = |first: &RecordBatch, second: RecordBatch, ignore_order: bool| {
        let [first, second] = [first.clone(), second].map(|batch| Arc::new(TableSource::from(batch)));
        verify(&mut Gen::new(0), first, second, ignore_order).difference.unwrap()
    };
    let pairs = record_batch!(("a", Int32, [1, 2]), ("b", Int32, [1, 2])).unwrap();
    assert_eq!(
        differ(&pairs, pairs.slice(0, 1), false),
        Difference::Length { rows: Sides { left: 2, right: 1 } }
    );
    let narrow = differ(&pairs, pairs.project(&[0]).unwrap(), false);
    assert_eq!(narrow.to_string(), "column 2 is \"b\" in the first, missing in the second");
    let crossed = differ(&pairs, record_batch!(("a", Int32, [1, 2]), ("b", Int32, [2, 1])).unwrap(), true);
    assert_eq!(crossed.to_string(), "rows with \"a\" = 1, \"b\" = 1: 1 in the first, 0 in the second");

    let lone = |column| RecordBatch::try_from_iter([("v", column)]).unwrap();
    let texts = [None, Some(""), Some("0")].map(|text| lone(Arc::new(StringArray::from(vec![text]))));
    let all = [&texts[..], &[lone(Arc::new(Int64Array::from(vec![0])))]].concat();
    for (first, second) in (0..4).flat_map(|first| (0..first).map(move |second| (first, second))) {
        assert!(matches!(differ(&all[first], all[second].clone(), false), Difference::Value { row: 0, .. }));
    }
}

#[test]
fn inspections_count_exactly() {
    seeds::check_each(seeds::chosen(0..120), |seed| {
        let random = &mut Gen::new(seed);
        let (schema, mut rows) = random_table(random);
        if random.one_in(2) {
            rows.sort_by_key(|row| row[0].key());
        }
        let found =
            tools::inspect(source(random, &schema, &rows), &resources(random), &Cancel::default()).unwrap();
        for (index, column) in found.columns.iter().enumerate() {
            let values: Vec<&Value> = rows.iter().map(|row| &row[index]).collect();
            let present: Vec<Value> =
                values.iter().filter(|&&value| *value != Value::Null).map(|v| content(v)).collect();
            let distinct = present.iter().collect::<HashSet<_>>().len();
            ensure!(column.nulls as usize == rows.len() - present.len(), "the nulls of {column:?}");
            ensure!(
                !column.distinct_is_exact || column.distinct as usize == distinct,
                "the values of {column:?}"
            );
            // These have values that are the same content without being identical.
            if column.data_type.contains("Union") || values.iter().any(|&value| content(value) != *value) {
                continue;
            }
            let lengths: Vec<u64> = values.chunk_by(|a, b| a == b).map(|run| run.len() as u64).collect();
            let longest = lengths.iter().copied().max().unwrap_or(0);
            ensure!(
                (column.runs, column.run_lengths.max) == (lengths.len() as u64, longest),
                "{lengths:?} for {column:?}"
            );
            let keys: Vec<Value> = present.iter().map(Value::key).collect();
            let ascends = matches!(column.order, ValueOrder::Ascending | ValueOrder::Constant);
            // The test has intervals as their bytes, which are in another order.
            ensure!(
                ascends == keys.is_sorted() || column.data_type.contains("Interval"),
                "the order of {column:?}"
            );
        }
        Ok(())
    });
}
