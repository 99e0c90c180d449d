//! Comparing what the engine gives with the oracle's answer.

use std::collections::HashMap;

use arrow_array::{Array, RecordBatch};
use arrow_schema::SchemaRef;
use runjoin::{Build, Cancel, Error, JoinKind, KeyType, Order, Report, Side, Sides, Strategy};

use super::columns::{OutputColumn, output_columns};
use super::extras::Kept;
use super::{Case, PLANS, Setup};
use crate::generate::Gen;
use crate::oracle::{self, Answer};
use crate::sources::Delivery;
use crate::{Value, ensure, read};

/// The right result of a [`Case`].
pub struct Expected<'a> {
    case: &'a Case,
    answer: Answer,
    columns: Vec<OutputColumn>,
    /// One for each of the answer's pairs, with every column.
    rows: Vec<Vec<Value>>,
}

fn failed(error: impl std::fmt::Display) -> String {
    format!("the join failed: {error}")
}

impl<'a> Expected<'a> {
    /// Asks the oracle.
    pub fn of(case: &'a Case) -> Result<Self, String> {
        let answer =
            oracle::join(&case.keys(), case.options.kind, case.options.nulls_equal, |left, right| {
                case.passes(left, right)
            });
        Self::new(case, answer)
    }

    pub(super) fn new(case: &'a Case, answer: Answer) -> Result<Self, String> {
        let schema =
            Setup::plain(case, PLANS[0], Order::Any).join(case, None).map_err(failed)?.schema().clone();
        let columns = output_columns(case, &schema)?;
        let row = |&pair| columns.iter().map(|column| column.value(case, pair)).collect();
        Ok(Self { case, rows: answer.pairs.iter().map(row).collect(), answer, columns })
    }

    /// The output's rows, in the left input's order.
    pub fn rows(&self) -> &[Vec<Value>] {
        &self.rows
    }

    /// The oracle's answer.
    pub fn answer(&self) -> &Answer {
        &self.answer
    }

    /// Runs the join, and checks its schema, batches, rows, order and report.
    pub fn check(&self, setup: &Setup) -> Result<(), String> {
        let mut selected: Vec<usize> = (0..self.columns.len()).collect();
        let select = setup.selection_seed.map(|seed| {
            let mut random = Gen::new(seed);
            random.shuffle(&mut selected);
            selected.truncate(1 + random.below(selected.len()));
            selected.iter().map(|&column| self.columns[column].field.name().clone()).collect()
        });
        let indicator = self.columns.len() - 1;
        if (setup.options.indicator || setup.options.kind == JoinKind::Mark) && !selected.contains(&indicator)
        {
            selected.push(indicator);
        }
        let mut setup = setup.clone();
        let is_sorted = |&side: &Side| self.answer.ranks[side].is_sorted();
        setup.options.guaranteed_order.take_if(|_| !Side::ALL.iter().all(is_sorted));
        let setup = &setup;
        let aside = Sides::from_fn(|side| setup.sets_aside[side].then(Kept::default));
        let join = setup
            .join_with(self.case, select, Sides::from_fn(|side| aside[side].as_ref().map(Kept::unmatched)))
            .map_err(failed)?;
        let schema = join.schema().clone();
        ensure!(
            schema.fields().len() == selected.len(),
            "the schema is {schema}, not {} columns",
            selected.len()
        );
        selected
            .iter()
            .zip(schema.fields())
            .try_for_each(|(&column, field)| self.columns[column].check(field, setup.options.encoding))?;

        let (batches, report) = match setup.streamed && setup.options.condition.is_none() {
            true => (join.stream(&Cancel::default()).collect::<Result<_, _>>().map_err(failed)?, None),
            false => match join.collect(&Cancel::default()) {
                Err(Error::Usage(refusal))
                    if setup.options.condition.is_some() && refusal.contains("key order") =>
                {
                    return Ok(());
                }
                outcome => outcome.map(|(batches, report)| (batches, Some(report))).map_err(failed)?,
            },
        };
        let checks = || {
            batches.iter().try_for_each(|batch| check_batch(batch, &schema))?;
            let comparable = |row: Vec<Value>| {
                row.into_iter().zip(&selected).map(|(value, &c)| self.columns[c].comparable(value)).collect()
            };
            let rows: Vec<Vec<Value>> = read::rows(&batches).into_iter().map(comparable).collect();
            self.check_rows(&rows, &selected, Order::Any)?;
            let claimed = report.as_ref().map_or(Order::Any, |report| report.output_order);
            for (order, why) in [(setup.options.order, "asked for"), (claimed, "claimed")] {
                if order != Order::Any {
                    self.check_rows(&rows, &selected, order)
                        .map_err(|fault| format!("the {order} order {why} does not hold: {fault}"))?;
                }
            }
            for &side in Side::ALL {
                aside[side].iter().try_for_each(|kept| kept.check(self.case, &self.answer, side))?;
            }
            let sorted_by = join.sorted_by();
            let sort_keys =
                rows.iter().map(|row| sorted_by.iter().map(|&column| row[column].key()).collect::<Vec<_>>());
            ensure!(sort_keys.is_sorted(), "the rows are not sorted by the columns claimed, {sorted_by:?}");
            report.as_ref().map_or(Ok(()), |report| self.check_report(report, setup))
        };
        checks().map_err(|fault| {
            format!("{fault}\n  decisions {:?}", report.as_ref().map(|report| &report.decisions))
        })
    }

    /// Rows that `order` does not tell apart are compared as a multiset.
    fn check_rows(&self, found: &[Vec<Value>], selected: &[usize], order: Order) -> Result<(), String> {
        let place = |&row: &usize| match (order, self.answer.pairs[row]) {
            (Order::Any, _) => 0,
            (Order::Left, pair) => pair.left.unwrap_or(usize::MAX),
            (Order::Key, pair) => {
                let rank = |side: Side| pair[side].map(|row| self.answer.ranks[side][row]);
                rank(Side::Left).or(rank(Side::Right)).expect("an output row has a row of some side")
            }
            (other, _) => unimplemented!("the fuzzer does not know the order {other}"),
        };
        let mut expected: Vec<usize> = (0..self.rows.len()).collect();
        expected.sort_by_key(place);
        let (mut start, total) = (0, self.rows.len());
        ensure!(total > 0 || found.is_empty(), "{} rows for 0, such as {:?}", found.len(), found[0]);
        for group in expected.chunk_by(|a, b| place(a) == place(b)) {
            let end = if order == Order::Any { found.len() } else { start + group.len() };
            let mut surplus: HashMap<Vec<&Value>, isize> = HashMap::new();
            found[start..end].iter().for_each(|row| *surplus.entry(row.iter().collect()).or_default() += 1);
            for &row in group {
                *surplus
                    .entry(selected.iter().map(|&column| &self.rows[row][column]).collect())
                    .or_default() -= 1;
            }
            let example = |sign: isize| {
                surplus.iter().filter(|(_, count)| count.signum() == sign).map(|(row, _)| row).min()
            };
            let (extra, missing) = (example(1), example(-1));
            ensure!(
                extra.or(missing).is_none(),
                "{} rows for {total}; from row {start}, extra {extra:?}, missing {missing:?}",
                found.len()
            );
            start = end;
        }
        Ok(())
    }

    fn check_report(&self, report: &Report, setup: &Setup) -> Result<(), String> {
        let options = &setup.options;
        ensure!(
            report.spelling.findings().iter().all(|found| found.rows > 0),
            "the diagnosis is {:?}",
            report.spelling
        );
        for (side, found) in [(Side::Left, report.left), (Side::Right, report.right)] {
            let expected = self.answer.counts[side];
            ensure!(found == expected, "the report's {side} side is {found:?}, not {expected:?}");
        }
        ensure!(
            report.output_rows == self.rows.len() as u64,
            "the report has {} output rows",
            report.output_rows
        );
        ensure!(report.strategy != Strategy::Auto, "the report names no strategy");
        ensure!(
            options.order == Order::Any || report.output_order == options.order,
            "the report's order is {}",
            report.output_order
        );

        let is_sorted_table = |&side: &Side| {
            matches!(setup.deliveries[side], Delivery::Table) && self.answer.ranks[side].is_sorted()
        };
        let may_merge = options.strategy == Strategy::Merge
            || (options.strategy, options.build) == (Strategy::Auto, Build::Auto);
        if may_merge
            && options.asof.is_none()
            && options.condition.is_none()
            && options.guaranteed_order.is_none()
            && Side::ALL.iter().all(is_sorted_table)
        {
            // Rows that only the right has must wait for the end, which may take a sort and the disk.
            let holds_back =
                options.order == Order::Left && matches!(options.kind, JoinKind::Right | JoinKind::Full);
            // Keys that are compared as another type than they are written in may have another order.
            let is_retyped = options.order == Order::Key && options.key_type != KeyType::Auto;
            let Report { sorted_rows, spilled_bytes, .. } = *report;
            ensure!(
                holds_back || is_retyped || (sorted_rows, spilled_bytes) == (0, 0),
                "sorted tables had {sorted_rows} rows sorted and {spilled_bytes} bytes spilled"
            );
        }
        Ok(())
    }
}

fn check_batch(batch: &RecordBatch, schema: &SchemaRef) -> Result<(), String> {
    ensure!(batch.schema_ref() == schema, "a batch has the schema {}", batch.schema_ref());
    for (column, field) in batch.columns().iter().zip(schema.fields()) {
        column
            .to_data()
            .validate_full()
            .map_err(|fault| format!("column {} is invalid: {fault}", field.name()))?;
        let has_nulls = || read::values(column).contains(&Value::Null);
        ensure!(field.is_nullable() || !has_nulls(), "column {} is declared to have no nulls", field.name());
    }
    Ok(())
}
