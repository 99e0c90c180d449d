//! The layout of each output column, as `--encoding` asks.
//!
//! The schema is fixed before the join runs, so `auto` rehearses it: a sample of the probe side
//! is matched with a sample of the other, and each column is measured as it would come out.

use arrow_schema::DataType;
use foldhash::HashMap;
use runjoin_arrays::encoding::{Layout, plain_type, runs_type};
use runjoin_arrays::gather::{NO_ROW, Selection, Shape};
use runjoin_arrays::meaning::needs_its_layout;
use runjoin_arrays::runs::value_type;
use runjoin_runtime::Result;
use runjoin_runtime::limits::RowLimit;
use runjoin_runtime::workers::{Cancel, Workers, cores};
use runjoin_table::sink::Origin;
use runjoin_table::source::Source;

use super::bind::Binding;
use crate::key::{Keys, gallop, scale};
use crate::memory::Weight;
use crate::plan::sample::{MOST_THREADS, Sample, SampledOutput, WINDOW_ROWS, WINDOWS};
use crate::plan::{Plan, Situation, choose};
use crate::spec::{Encoding, JoinOptions, Order, Side, Sides};

/// A rehearsal takes one in this many of the probe rows, so that it costs little beside the join.
const ONE_IN: usize = 32;
/// Shorter windows would hide runs.
const LEAST_WINDOW_ROWS: usize = 64;
/// A lookup costs about as much as giving this many rows does.
const USES_A_LOOKUP: f64 = 16.0;
/// More repeats of a row than this change no choice.
const MOST_REPEATS: usize = 256;
/// Fewer sampled values are measured in less time than it takes to start a thread.
const VALUES_A_THREAD: usize = 1 << 14;

/// The type of each output column.
pub fn output_types(
    sources: Sides<&dyn Source>,
    options: &JoinOptions,
    bound: &Binding,
) -> Result<Vec<DataType>> {
    let kept = bound.layout.schema.fields().iter().map(|field| field.data_type());
    match options.encoding {
        Encoding::Keep => Ok(kept.cloned().collect()),
        Encoding::Plain => Ok(kept.map(plain_type).collect()),
        Encoding::Auto => {
            let workers = Workers::new(options.threads.unwrap_or_else(cores), &Cancel::default());
            let rehearsal = Rehearsal::new(sources, options, bound, &workers)?;
            let columns = bound.layout.schema.fields().iter().zip(&bound.layout.origins);
            let values = rehearsal.outputs.left.rows.len() * columns.len();
            workers.at_most((values / VALUES_A_THREAD).min(MOST_THREADS)).map(columns, |(field, origin)| {
                match needs_its_layout(field) {
                    true => Ok(field.data_type().clone()),
                    false => rehearsal.choose(field.data_type(), origin),
                }
            })
        }
    }
}

struct Rehearsal {
    probe: Side,
    samples: Sides<Option<Sample>>,
    outputs: Sides<SampledOutput>,
    /// The probe side cannot be sampled, but its type says that its keys come in runs.
    assumes_runs: bool,
    indicator_has_runs: bool,
}

/// The rows of a sample, grouped by key.
struct Grouped {
    keys: Keys,
    /// Of each entry.
    hashes: Vec<u64>,
    /// For each hash, its first entry and how many have it.
    firsts: HashMap<u64, (u32, usize)>,
    /// For each entry, the next with its hash, or [`NO_ROW`].
    next: Vec<u32>,
}

impl Grouped {
    fn new(sample: &Sample, bound: &Binding, side: Side) -> Result<Option<Self>> {
        if sample.block.rows() == 0 {
            return Ok(None);
        }
        // Windows of a narrow dictionary may not fit one array; then there is no rehearsal.
        let Ok(keys) = bound.columns[side].keys.read(&sample.block) else { return Ok(None) };
        let keys = keys.with_whole_runs()?;
        let (hashes, mut next) = (keys.hashes(0), vec![NO_ROW; keys.len()]);
        let mut firsts = HashMap::with_capacity_and_hasher(keys.len(), Default::default());
        for (entry, &hash) in hashes.iter().enumerate().rev() {
            let (first, count) = firsts.entry(hash).or_insert((NO_ROW, 0));
            (next[entry], *count) = (std::mem::replace(first, entry as u32), *count + 1);
        }
        Ok(Some(Self { keys, hashes, firsts, next }))
    }

    fn rows_with(&self, hash: u64) -> impl Iterator<Item = u32> + '_ {
        let next = |&entry: &u32| Some(self.next[entry as usize]).filter(|&next| next != NO_ROW);
        let same = std::iter::successors(self.firsts.get(&hash).map(|&(first, _)| first), next);
        same.flat_map(|entry| self.keys.rows_of(entry as usize..entry as usize + 1))
    }

    /// About how many rows of the whole source share a row's key: its own run, and as many other runs as the
    /// meetings within the sample suggest.
    fn rows_a_key(&self, sample: &Sample) -> f64 {
        let meetings: usize = self.firsts.values().map(|(_, count)| count * (count - 1)).sum();
        let (rows, runs) = (sample.block.rows() as f64, self.keys.len() as f64);
        rows / runs * (1.0 + meetings as f64 / runs * sample.of_rows / rows)
    }
}

impl Rehearsal {
    fn new(
        sources: Sides<&dyn Source>,
        options: &JoinOptions,
        bound: &Binding,
        workers: &Workers,
    ) -> Result<Self> {
        let weights = Sides::try_from_fn(|side| Ok(Weight::of(&sources[side].facts(&bound.wanted[side])?)))?;
        let plan = choose(&mut Situation::new(options, weights))?;
        let sorts = matches!(plan, Plan::Merge { .. } | Plan::AsOfWalk) || options.order == Order::Key;
        // The output follows the left's rows where it has no others, or is sorted into their order.
        let follows_left = !options.kind.gives_pairs() || options.order == Order::Left;
        let probe = if follows_left { Side::Left } else { plan.probe_side() };
        let probe_rows = weights[probe].map_or(0, |weight| weight.rows as usize);
        let window_rows = (probe_rows / ONE_IN / WINDOWS).clamp(LEAST_WINDOW_ROWS, WINDOW_ROWS);
        let samples = Sides::try_from_fn(|side| {
            let (wanted, columns) = (&bound.wanted[side], &bound.columns[side]);
            Sample::of(
                sources[side],
                wanted,
                columns.key_columns,
                &columns.schema.project(&(0..wanted.len()).collect::<Vec<_>>())?,
                (RowLimit::new(options.memory), &options.spill_dir, workers),
                if side == probe { window_rows } else { WINDOW_ROWS },
            )
        })?;
        let columns = &bound.columns[probe];
        let keys_have_runs = columns.schema.fields()[..columns.key_columns]
            .iter()
            .all(|key| matches!(key.data_type(), DataType::RunEndEncoded(..)));
        let sampled_rows = |side: Side| samples[side].as_ref().map_or(0, |sample| sample.block.rows());
        let of_rows =
            Side::ALL.iter().filter_map(|&side| Some(samples[side].as_ref()?.of_rows)).fold(0.0, f64::max);
        let mut rehearsal = Self {
            probe,
            outputs: Sides::from_fn(|side| SampledOutput {
                rows: Selection::range(0..sampled_rows(side)),
                of_rows,
            }),
            assumes_runs: samples[probe].is_none() && keys_have_runs,
            indicator_has_runs: keys_have_runs
                || !options.kind.gives_pairs()
                || !options.kind.keeps_unmatched(probe),
            samples,
        };
        if let Sides { left: Some(left), right: Some(right) } = &rehearsal.samples
            && let (Some(left_keys), Some(right_keys)) =
                (Grouped::new(left, bound, Side::Left)?, Grouped::new(right, bound, Side::Right)?)
        {
            let (own, theirs) = Sides { left: (left, &left_keys), right: (right, &right_keys) }.split(probe);
            let (rows, of_rows) =
                pair_up(own, theirs, options, probe, sorts && !own.1.keys.ascend(), 2 * window_rows);
            // A run of the indicator takes about as much as four of its codes.
            let changes = rows.1.windows(2).filter(|pair| (pair[0] == NO_ROW) != (pair[1] == NO_ROW)).count();
            rehearsal.indicator_has_runs |= theirs.0.is_complete() && 4 * changes < rows.1.len();
            let output = |rows| SampledOutput { rows: Selection::new(Shape::Indices(rows)), of_rows };
            rehearsal.outputs = Sides::with(probe, output(rows.0), output(rows.1));
        }
        Ok(rehearsal)
    }

    fn choose(&self, kept: &DataType, origin: &Origin) -> Result<DataType> {
        let (side, column) = match *origin {
            Origin::Column(from) => (Side::of(from), from.column),
            Origin::Key { columns, .. } => (self.probe, columns[self.probe.input()].column),
            Origin::Mark(_) => return Ok(kept.clone()),
            Origin::Indicator { .. } => {
                let layout = if self.indicator_has_runs { Layout::Runs } else { Layout::Dictionary };
                return Ok(layout.data_type(kept).unwrap_or(kept.clone()));
            }
        };
        Ok(match &self.samples[side] {
            None => kept.clone(),
            Some(_) if self.assumes_runs => runs_type(kept),
            Some(sample) => {
                let output = &self.outputs[side];
                // A new dictionary of numbers saves a few bytes a row, and costs a lookup for each row of its side.
                let is_new =
                    value_type(kept).primitive_width().is_some() && !matches!(kept, DataType::Dictionary(..));
                let may_have_dictionary = !is_new || USES_A_LOOKUP * sample.of_rows <= output.of_rows;
                let layout = sample.profile(column, output, may_have_dictionary)?.best(kept);
                layout.data_type(kept).unwrap_or(kept.clone())
            }
        })
    }
}

/// The probe and the build rows of a sample of the output, about `quota` from each window, and the
/// rows of the whole output.
/// Where only part of the build side is known, every key is taken to match some rows of it.
fn pair_up(
    (own_sample, own): (&Sample, &Grouped),
    (their_sample, theirs): (&Sample, &Grouped),
    options: &JoinOptions,
    probe: Side,
    will_be_sorted: bool,
    quota: usize,
) -> ((Vec<u32>, Vec<u32>), f64) {
    let kind = options.kind;
    let fan_out = if kind.gives_pairs() { theirs.rows_a_key(their_sample).round() } else { 1.0 };
    let both_ascend = will_be_sorted || (own.keys.ascend() && theirs.keys.ascend());
    let build_rows = their_sample.block.rows();
    let matches_of = |entry: usize, matches: &mut Vec<u32>| {
        matches.clear();
        if their_sample.is_complete() && options.asof.is_none() {
            matches.extend(theirs.rows_with(own.hashes[entry]).take(if kind.gives_pairs() {
                MOST_REPEATS
            } else {
                1
            }));
        } else {
            let first = if both_ascend {
                entry % theirs.keys.len()
            } else {
                scale(own.hashes[entry], theirs.keys.len())
            };
            let first = theirs.keys.row_of(first) as usize;
            matches.extend(
                (first..first + (fan_out as usize).min(MOST_REPEATS)).map(|row| (row % build_rows) as u32),
            );
        }
        let is_unknown = !their_sample.is_complete() && !kind.gives_pairs();
        match matches.is_empty() {
            true if kind.keeps_unmatched(probe) => matches.push(NO_ROW),
            false if !(kind.gives_pairs() || kind.keeps_matched_alone(probe) || is_unknown) => {
                matches.clear()
            }
            _ => {}
        }
    };

    // Sorting brings together rows of one key that a sample of the unsorted side has few of.
    let gathered =
        if will_be_sorted { (own.rows_a_key(own_sample) as usize).clamp(1, MOST_REPEATS) } else { 1 };
    let (mut pairs, mut matches, mut unthinned) = ((Vec::new(), Vec::new()), Vec::new(), 0.0);
    let (sampled, window) =
        (own_sample.block.rows(), own_sample.block.rows().div_ceil(WINDOWS).next_multiple_of(gathered));
    for rows in (0..sampled).step_by(window).map(|start| start..sampled.min(start + window)) {
        let (before, mut entry, mut visited) = (pairs.0.len(), own.keys.entry_of(rows.start), 0);
        matches_of(entry, &mut matches);
        while visited < rows.len() && pairs.0.len() < before + quota {
            let row = rows.start + visited;
            if visited.is_multiple_of(gathered) && row >= own.keys.row_of(entry + 1) as usize {
                entry = gallop(entry..own.keys.len(), |entry| own.keys.row_of(entry + 1) as usize <= row);
                matches_of(entry, &mut matches);
            }
            pairs.0.extend(matches.iter().map(|_| row as u32));
            pairs.1.extend_from_slice(&matches);
            visited += 1;
        }
        unthinned += ((pairs.0.len() - before) * rows.len()) as f64 / visited as f64;
    }
    (pairs, unthinned * own_sample.of_rows / sampled as f64 * (fan_out / MOST_REPEATS as f64).max(1.0))
}
