//! Counting a join from its keys, and holding it to its guards before any row is given.

use runjoin_runtime::figures::{count_of, format_count};
use runjoin_runtime::{Error, Result};

use super::run::Execution;
use crate::execution::input::Input;
use crate::report::{Diagnosis, FailedGuard, Guard};
use crate::spec::{Guards, JoinKind, Side, Sides, Stage};
use crate::strategy::hash::{self, Census, CensusScope};

/// How many unmatched keys a message names.
const KEYS_NAMED: usize = 5;

/// What a join would give.
#[derive(Default)]
pub struct Count {
    pub census: Census,
    pub output_rows: u64,
    pub spelling: Diagnosis,
    pub failed_guard: Option<FailedGuard>,
}

/// Returns the same rows, unread, and if a guard does not hold, what was counted until that was found.
pub fn check(run: &Execution, inputs: Sides<Input>) -> Result<(Sides<Input>, Option<Count>)> {
    let Guards { min_match, max_rows, .. } = run.job.options.guards;
    let (mut inputs, failed_guard) = check_unique(run, inputs)?;
    if failed_guard.is_some() {
        return Ok((inputs, Some(Count { failed_guard, ..Count::default() })));
    }
    if min_match.is_none() && max_rows.is_none() {
        return Ok((inputs, None));
    }
    Side::ALL.iter().try_for_each(|&side| inputs[side].make_rereadable(&run.job))?;
    let count = count(run, &inputs)?;
    Ok((inputs, count.failed_guard.is_some().then_some(count)))
}

/// Returns the same rows, unread, and the failure if a key repeats where it may not.
pub fn check_unique(run: &Execution, inputs: Sides<Input>) -> Result<(Sides<Input>, Option<FailedGuard>)> {
    let (validate, mut failed) = (run.job.options.guards.validate, None);
    let mut check = |side: Side, mut input: Input| -> Result<Input> {
        if !validate.is_unique(side) || failed.is_some() {
            return Ok(input);
        }
        run.job.meter.begin(Stage::Counting, Sides::with(side, input.facts.rows, Some(0)));
        input.make_rereadable(&run.job)?;
        let census = hash::count_repeats(&run.job, side, input.keys_only()?)?;
        let named = census.heaviest.iter().map(|key| {
            format!(
                "{} ({} rows)",
                key.key,
                format_count(Sides { left: key.left_rows, right: key.right_rows }[side])
            )
        });
        failed = (census.keys > 0).then(|| {
            FailedGuard::new(
                Guard::Validate,
                &format!(
                    "--validate {validate} failed: the {side} side has {} more than once: {}",
                    count_of(census.keys, "key"),
                    list(named, census.keys)
                ),
            )
        });
        Ok(input)
    };
    let inputs = Sides { left: check(Side::Left, inputs.left)?, right: check(Side::Right, inputs.right)? };
    Ok((inputs, failed))
}

/// Reads the keys of `inputs` once, and holds the counts to the guards.
pub fn count(run: &Execution, inputs: &Sides<Input>) -> Result<Count> {
    let (kind, Guards { min_match, max_rows, .. }) = (run.job.options.kind, run.job.options.guards);
    run.begin(Stage::Counting, inputs);
    let counted = if kind.gives_pairs() { CensusScope::Pairs } else { CensusScope::LeftRows };
    let mut census =
        hash::count_both(&run.job, Sides::try_from_fn(|side| inputs[side].keys_only())?, counted)?;
    if kind == JoinKind::Anti {
        census.heaviest.iter_mut().for_each(|key| key.output_rows = 0);
    }
    let rows = Sides::from_fn(|side| run.tallies[side].total(0).rows);
    let output_rows = u64::try_from(kind.output_rows(rows, census.rows, census.pairs))
        .map_err(|_| Error::Data("the join has more than 2^64 rows".into()))?;
    let samples = run.samples();
    let unmatched_keys = samples.unmatched.left.examples(KEYS_NAMED)?;
    let such_as = match unmatched_keys.is_empty() {
        true => String::new(),
        false => format!("; left keys that match nothing include {}", list(unmatched_keys.iter(), 0)),
    };
    let spelling = run.diagnosis(samples);

    let share = census.rows.left as f64 / rows.left.max(1) as f64;
    let too_few = min_match.filter(|&least| share < least).map(|least| {
        let hints: String = spelling
            .findings()
            .iter()
            .filter(|finding| finding.side == Side::Left)
            .map(|finding| format!("; {finding}"))
            .collect();
        // Rounded down, so that a share just short of the least never reads as it.
        let percent = (share * 10_000.0).floor() / 100.0;
        let (matched, all) = (format_count(census.rows.left), count_of(rows.left, "left row"));
        let cause = match rows.left {
            0 => "the left side has no rows".into(),
            _ => format!("{matched} of {all} match ({percent}%){such_as}{hints}"),
        };
        FailedGuard::new(Guard::MinMatch, &format!("--min-match {least} failed: {cause}"))
    });
    let too_many = max_rows.filter(|&most| output_rows > most).map(|most| {
        let cause = match kind == JoinKind::Anti || census.keys == 0 {
            true => such_as,
            false => format!("; the heaviest keys: {}", list(census.heaviest.iter(), 0)),
        };
        let message =
            format!("--max-rows {most} failed: the join has {}{cause}", count_of(output_rows, "row"));
        FailedGuard::new(Guard::MaxRows, &message)
    });
    Ok(Count { census, output_rows, spelling, failed_guard: too_few.or(too_many) })
}

/// The items, and how many of `total` they leave out.
fn list(items: impl Iterator<Item = impl ToString>, total: u64) -> String {
    let mut items: Vec<String> = items.map(|item| item.to_string()).collect();
    let more = total.saturating_sub(items.len() as u64);
    items.extend((more > 0).then(|| format!("and {} more", format_count(more))));
    items.join(", ")
}
