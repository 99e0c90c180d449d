//! What a join tells besides its rows: the unmatched rows, the dry run and the guards.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use runjoin::{Cancel, Error, Guards, Side, Sides, Unmatched, Validate};
use runjoin_table::sink::{Lane, Outbox, Recipe, Sink};

use super::{Case, Setup};
use crate::oracle::Answer;
use crate::updated;
use crate::{Value, ensure, read};

/// A sink that keeps its rows.
#[derive(Clone, Default)]
pub struct Kept(Arc<Mutex<Vec<Vec<Value>>>>);

impl Kept {
    pub fn unmatched(&self) -> Unmatched {
        let kept = self.clone();
        Unmatched { open: Arc::new(move || Ok(Box::new(kept.clone()))), keep_text: false }
    }

    pub fn check(&self, case: &Case, answer: &Answer, side: Side) -> Result<(), String> {
        let mut expected: Vec<_> =
            answer.unmatched[side].iter().map(|&row| case.tables[side].rows[row].clone()).collect();
        let mut found = self.0.lock().expect("no lane panicked").clone();
        expected.sort();
        found.sort();
        ensure!(
            found == expected,
            "{} unmatched {side} rows were set aside, not the {} expected",
            found.len(),
            expected.len()
        );
        Ok(())
    }
}

impl Sink for Kept {
    fn lane(&self) -> runjoin::Result<Box<dyn Lane>> {
        Ok(Box::new(self.clone()))
    }
}

impl Lane for Kept {
    fn push(&mut self, recipe: Recipe, _: &mut dyn Outbox) -> runjoin::Result<()> {
        recipe.batches(|batch| {
            self.0.lock().expect("no lane panicked").extend(read::rows(&[batch]));
            Ok(())
        })
    }
}

/// Checks the dry run, and each guard on either side of its limit.
pub fn check_counts(case: &Case, answer: &Answer, setup: &Setup) -> Result<(), String> {
    let keys = case.keys();
    let rows_by_key = Sides::from_fn(|side| {
        let usable = keys[side]
            .iter()
            .zip(&answer.ranks[side])
            .filter(|(key, _)| case.options.nulls_equal || !key.contains(&Value::Null));
        let mut counts = HashMap::<usize, u64>::new();
        usable.for_each(|(_, &rank)| *counts.entry(rank).or_default() += 1);
        counts
    });
    let guarded = |guards: Guards| {
        let mut setup = setup.clone();
        (setup.options.guards, setup.options.guaranteed_order) = (guards, None);
        setup.join(case, None)
    };
    let report = guarded(Guards::default())
        .and_then(|join| join.dry_run(&Cancel::default()))
        .map_err(|error| error.to_string())?;
    let (rows, counts) = (answer.pairs.len() as u64, Sides { left: report.left, right: report.right });
    ensure!((report.output_rows, counts) == (rows, answer.counts), "the dry run has {report:?}");
    let weight = |left: u64, right: u64| if case.options.kind.gives_pairs() { left * right } else { left };
    let mut weights: Vec<u64> = rows_by_key
        .left
        .iter()
        .filter_map(|(key, &left)| Some(weight(left, *rows_by_key.right.get(key)?)))
        .collect();
    weights.sort_by(|a, b| b.cmp(a));
    let named = report.heaviest_keys.iter().map(|key| weight(key.left_rows, key.right_rows));
    ensure!(named.eq(weights.into_iter().take(5)), "the heaviest keys are not {:?}", report.heaviest_keys);

    let share = answer.counts.left.matched_rows as f64 / answer.counts.left.rows.max(1) as f64;
    let repeats = |side: Side| rows_by_key[side].values().any(|&rows| rows > 1);
    let none = Guards::default();
    for (guards, fails) in [
        (updated! { max_rows: Some(rows), min_match: Some(share), ..none }, false),
        (updated! { max_rows: Some(rows.saturating_sub(1)), ..none }, rows > 0),
        (updated! { min_match: Some(share.next_up().min(1.0)), ..none }, share < 1.0),
        (updated! { validate: Validate::OneToMany, ..none }, repeats(Side::Left)),
        (updated! { validate: Validate::ManyToOne, ..none }, repeats(Side::Right)),
    ] {
        let kept = Kept::default();
        let outcome = guarded(guards).and_then(|join| join.run(&kept, &Cancel::default()));
        let given = kept.0.lock().expect("no lane panicked").len() as u64;
        let is_right = match &outcome {
            Ok(report) => {
                !fails && given == rows && Sides { left: report.left, right: report.right } == answer.counts
            }
            Err(error) => fails && given == 0 && matches!(error, Error::Guard(_)),
        };
        ensure!(is_right, "{guards:?} gave {given} rows and {outcome:?}");
    }
    Ok(())
}
