//! As-of cases: any case, with a time added to each table.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use arrow_schema::{DataType, Field, Schema, TimeUnit};
use runjoin::Tolerance;
use runjoin::report::SideReport;
use runjoin::{AsOf, Direction, JoinKind, Sides};

use super::{Case, Table};
use crate::Value;
use crate::generate::{Gen, run_end_encoded};
use crate::oracle::{self, Answer, Pair};
use crate::updated;

/// A case, with each row's time in whole seconds, or units of a number, and the tolerance in the same.
pub struct Timed {
    pub case: Case,
    times: Sides<Vec<Option<i64>>>,
    tolerance: Option<i64>,
}

pub fn case(random: &mut Gen) -> Timed {
    use DataType::*;
    let Case { tables, mut options } = Case::random(random);
    let seconds = Timestamp(TimeUnit::Second, None);
    let family = match random.below(3) {
        0 => vec![
            seconds.clone(),
            Timestamp(TimeUnit::Millisecond, None),
            Timestamp(TimeUnit::Nanosecond, None),
        ],
        1 => vec![Int16, Int32, Int64, Decimal128(20, 2)],
        _ => vec![Float64, Float32, Int32],
    };
    let (span, nulls, are_sorted) =
        (random.pick(&[2, 10, 100, 5000]), random.pick(&[usize::MAX, 10]), random.one_in(2));
    let times = Sides::from_fn(|side| {
        let draw = |_| (!random.one_in(nulls)).then(|| random.below(span) as i64 - 5);
        let mut times: Vec<_> = (0..tables[side].rows.len()).map(draw).collect();
        times.sort_by_key(|time| are_sorted.then(|| time.unwrap_or(i64::MAX)));
        times
    });
    let is_time = family[0] == seconds;
    let tables = Sides::from_fn(|side| {
        let counts: ArrayRef = Arc::new(Int64Array::from(times[side].clone()));
        let counts =
            arrow_cast::cast(&counts, if is_time { &seconds } else { &Int64 }).expect("it is a count");
        let column = arrow_cast::cast(&counts, &random.pick(&family)).expect("the times are small");
        let runs = run_end_encoded(Int32, column.data_type().clone());
        with_column(
            &tables[side],
            if random.one_in(4) {
                arrow_cast::cast(&column, &runs).expect("any type has runs")
            } else {
                column
            },
        )
    });
    let tolerance = random.pick(&[None, None, Some(0), Some(1), Some(7)]);
    let written = tolerance.map(|whole| match is_time {
        true => {
            Tolerance::Time(std::time::Duration::from_millis(whole * 1000 + random.below(2) as u64 * 999))
        }
        false => Tolerance::Number(format!("{whole}{}", random.pick(&["", ".5"]))),
    });
    options.on.truncate(if random.one_in(4) { 0 } else { usize::MAX });
    let asof =
        Some(updated! { direction: random.pick(Direction::ALL), tolerance: written, ..AsOf::on("time") });
    let options = updated! { asof, kind: JoinKind::Left, condition: None, ..options };
    Timed { case: Case { tables, options }, times, tolerance: tolerance.map(|whole| whole as i64) }
}

fn with_column(table: &Table, times: ArrayRef) -> Table {
    let field = Arc::new(Field::new("time", times.data_type().clone(), true));
    let (schema, mut start) = (Arc::new(Schema::new([&table.schema.fields()[..], &[field]].concat())), 0);
    let batches = table.batches.iter().map(|batch| {
        start += batch.num_rows();
        let own = times.slice(start - batch.num_rows(), batch.num_rows());
        RecordBatch::try_new(schema.clone(), [batch.columns(), &[own]].concat()).expect("the columns fit")
    });
    let batches: Vec<_> = batches.collect();
    Table { schema, rows: crate::read::rows(&batches), batches }
}

impl Timed {
    /// Tries every right row for every left row.
    pub fn answer(&self) -> Answer {
        let (groups, options) = (self.case.keys(), &self.case.options);
        let keys = Sides::from_fn(|side| {
            let rows = groups[side].iter().zip(&self.times[side]);
            rows.map(|(group, time)| [&group[..], &[time.map_or(Value::Null, Value::int)]].concat())
                .collect::<Vec<_>>()
        });
        let (group_ranks, direction) =
            (oracle::ranks(&groups), options.asof.as_ref().expect("it is an as-of case").direction);
        let nearest = |left: usize| {
            let time = self.times.left[left]
                .filter(|_| options.nulls_equal || !groups.left[left].contains(&Value::Null))?;
            let group =
                (0..keys.right.len()).filter(|&right| group_ranks.right[right] == group_ranks.left[left]);
            let gaps = group.filter_map(|right| Some((self.times.right[right]? - time, right)));
            let back = gaps.clone().filter(|&(gap, _)| gap <= 0 && direction != Direction::Forward).max();
            let ahead = gaps.filter(|&(gap, _)| gap >= 0 && direction != Direction::Backward).min();
            let (gap, right) = back.into_iter().chain(ahead).min_by_key(|(gap, _)| gap.abs())?;
            self.tolerance.is_none_or(|tolerance| gap.abs() <= tolerance).then_some(right)
        };
        let pairs: Vec<Pair> =
            (0..keys.left.len()).map(|left| Pair { left: Some(left), right: nearest(left) }).collect();
        let matched: Sides<std::collections::BTreeSet<usize>> =
            Sides::from_fn(|side| pairs.iter().filter_map(|pair| pair.right.and(pair[side])).collect());
        Answer {
            unmatched: Sides::from_fn(|side| {
                (0..keys[side].len()).filter(|row| !matched[side].contains(row)).collect()
            }),
            counts: Sides::from_fn(|side| {
                updated! {
                    rows: keys[side].len() as u64,
                    matched_rows: matched[side].len() as u64,
                    null_keys: keys[side].iter().filter(|key| key.contains(&Value::Null)).count() as u64,
                    ..SideReport::default()
                }
            }),
            ranks: oracle::ranks(&keys),
            pairs,
        }
    }
}
