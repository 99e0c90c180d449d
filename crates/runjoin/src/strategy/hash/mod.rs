//! The hash join: build a table of one side's keys, and look up each key of the other.
//!
//! 1. **Build.** The smaller side is read into memory. Its keys go into a [`HashTable`], which lists the rows of each
//!    key side by side, so that a key's matches are one range.
//! 2. **Probe.** Threads take the parts of the other side, look up a block of keys at a time, and hand the matches to
//!    `emit`. Nothing of that side is kept.
//! 3. **Finish.** If the join gives build rows that match nothing, they follow, since only now are they known.
//!
//! If memory fills during the build, this becomes a *hybrid* hash join. A hash of the key decides where each row goes:
//!
//! ```text
//!                hashes kept in memory | partition 0 | partition 1 | ... | a heavy key
//! build side     into the table        | to disk     | to disk     |     | to disk
//! probe side     joined at once        | to disk     | to disk     |     | to disk
//! ```
//!
//! Equal keys hash alike, so each pair of partitions is a smaller join of its own. It is done in the same way, with
//! other hash bits, and builds whichever of its sides is now the smaller. Fitting in memory is simply the case of no
//! partitions. No hash can split one key, so a key that is too large on both sides goes to the merge join.

mod bucket;
mod census;
mod estimate;
mod filter;
mod finder;
mod groups;
mod index;
mod marks;
mod partition;
mod probe;
mod table;

use std::sync::Arc;

use runjoin_arrays::gather::NO_ROW;
use runjoin_runtime::Result;
use runjoin_table::source::Block;

pub use census::{Census, CensusScope, count_both, count_repeats};
pub use estimate::estimate_rows;
pub use finder::Finder;
pub use marks::MatchedBits;
use partition::{Partitioning, Partitions, Scatter};
pub use table::HashTable;

use crate::emit::OutputSinks;
use crate::execution::input::{BlockColumns, Input, Usage};
use crate::execution::job::Job;
use crate::key::KeyReader;
use crate::memory::spill::Spool;
use crate::memory::{Reservation, Weight};
use crate::spec::{Side, Sides};

/// Each level cuts by 4 at the least, and by far more where sizes are known, so only keys that all hash
/// alike get this deep.
const DEEPEST: usize = 6;
/// Streams are compared only from this size, since below it either is cheap to load.
const FIRST_READ_AHEAD: u64 = 1 << 20;

fn extra_bytes(job: &Job, usage: &Usage, keys: &KeyReader) -> usize {
    usage.concat_bytes() + HashTable::bytes_needed(usage, keys) + usage.entries / 4 * (job.sizes.threads + 1)
}

fn fits(job: &Job, usage: &Usage, keys: &KeyReader) -> bool {
    usage.rows == 0 || (usage.rows < NO_ROW as usize && job.budget.has_room(extra_bytes(job, usage, keys)))
}

/// Reads `input` into memory as far as a table of it would fit, or until it costs `most`.
/// Returns whether it still fits.
fn read_while_fitting(job: &Job, input: &mut Input, most: u64) -> Result<bool> {
    let keys = input.columns.keys.clone();
    let cost = |usage: &Usage| Weight { rows: usage.rows as u64, bytes: usage.bytes as u64 }.cost();
    input.read_ahead(job, |usage| cost(usage) > most || !fits(job, usage, &keys), None)?;
    Ok(fits(job, input.usage(), &keys))
}

/// Reads `input` into memory, and returns whether all of it fits there with its table.
pub fn load(job: &Job, input: &mut Input) -> Result<bool> {
    Ok(read_while_fitting(job, input, u64::MAX)? && input.has_ended())
}

/// Finds the side to load by loading it: always the one that seems smaller, until one ends or memory does.
pub fn find_smaller(job: &Job, inputs: &mut Sides<Input>) -> Result<Side> {
    loop {
        let costs = Sides::from_fn(|side| inputs[side].weight().cost());
        let side = if costs.left < costs.right { Side::Left } else { Side::Right };
        let (own, rival) = (costs[side], costs[side.other()]);
        let has_estimate = Sides::from_fn(|side| Weight::of(&inputs[side].facts).is_some());
        // An estimate must be far out before the work done on its side is given up.
        let most = if has_estimate[side] { rival.saturating_mul(2) } else { rival.max(2 * own) };
        let fits = inputs[side].has_ended()
            || read_while_fitting(job, &mut inputs[side], most.max(FIRST_READ_AHEAD))?;
        let other_has_ended = inputs[side.other()].has_ended();
        if inputs[side].has_ended() && (has_estimate[side.other()] || inputs[side].weight().cost() <= rival) {
            return Ok(side);
        }
        if !fits {
            let other_is_smaller = has_estimate[side.other()] && inputs[side].weight().cost() > rival;
            return Ok(if other_has_ended || other_is_smaller { side.other() } else { side });
        }
        if has_estimate[side] && !inputs[side].has_ended() {
            job.decide(format!("the {side} side proved larger than its estimate, so the other was tried"));
        }
    }
}

/// A side in memory, with its table.
pub struct BuildSide {
    pub table: HashTable,
    pub block: Arc<Block>,
    _reservation: Reservation,
}

impl BuildSide {
    /// Of the rows that `input` holds, by the keys that `reader` reads. `with_rows` is whether the rows of each
    /// key will be asked for.
    pub fn new(job: &Job, mut input: Input, reader: &KeyReader, with_rows: bool) -> Result<Self> {
        let (extra, blocks) = (extra_bytes(job, input.usage(), reader), input.held_blocks());
        let (block, mut reservation) = input.take_held(job);
        reservation.set(reservation.bytes() + extra);
        Ok(Self {
            table: HashTable::build(job, blocks, reader, with_rows)?,
            block: Arc::new(block),
            _reservation: reservation,
        })
    }
}

/// What is done with both sides, or with a pair of their partitions, once they have been cut small enough.
trait Work {
    /// Whether rows of `side` matter even where the other side has none.
    fn needs_lone(&self, side: Side) -> bool;

    /// Streams one side past the other, `build_side`, but for the rows that `elsewhere` takes.
    fn probe(&self, build: Input, probe: Input, build_side: Side, elsewhere: Option<&Scatter>) -> Result<()>;

    /// For sides that do not fit and have too few different keys to be cut.
    fn without_table(&self, inputs: Sides<Input>, smaller: Side) -> Result<()>;

    /// Whether either side may be the build side.
    fn may_swap(&self) -> bool {
        true
    }
}

/// Joins `inputs`, loading the side `build_side`.
pub fn join(job: &Job, out: &OutputSinks, inputs: Sides<Input>, build_side: Side) -> Result<()> {
    join_at(job, out, inputs, build_side, 0)
}

fn join_at(job: &Job, work: &dyn Work, inputs: Sides<Input>, build_side: Side, depth: usize) -> Result<()> {
    let columns = Sides::from_fn(|side| inputs[side].columns.clone());
    let (mut build, probe) = inputs.split(build_side);
    if load(job, &mut build)? {
        return work.probe(build, probe, build_side, None);
    }

    let mut cut = Partitioning::new(job, &build, depth)?;
    let spilled = Sides::from_fn(|side| Partitions::new(job, &columns[side], &cut));
    let (keys, mut lent) = (&columns[build_side].keys, job.budget.reservation());
    loop {
        cut.keep_less(&build);
        let sift = |block| Scatter { cut: &cut, partitions: &spilled[build_side] }.sift_build(block);
        build.sift_held(job, &sift)?;
        if cut.kept_share() == 0.0 {
            lent.set(job.budget.available());
            Side::ALL.iter().for_each(|&side| spilled[side].lend(job, lent.bytes()));
        }
        build.read_ahead(job, |usage| !fits(job, usage, keys), Some(&sift))?;
        if build.has_ended() && fits(job, build.usage(), keys) {
            break;
        }
    }
    job.decide(match depth {
        0 => format!(
            "the {build_side} side did not fit in memory: {:.0}% of its keys stayed there, and the rest went to disk",
            100.0 * cut.kept_share()
        ),
        _ => "some partitions did not fit either, and were cut again".into(),
    });
    if cut.heavy_keys() > 0 {
        job.decide("keys that hold a large share of the rows were set apart");
    }

    let (own, theirs) = spilled.split(build_side);
    let own = own.finish(job)?;
    work.probe(build, probe, build_side, Some(&Scatter { cut: &cut, partitions: &theirs }))?;
    let pairs = own.into_iter().zip(theirs.finish(job)?).enumerate();
    let pairs: Vec<_> = pairs
        .map(|(partition, (own, theirs))| (cut.is_heavy(partition), Sides::with(build_side, own, theirs)))
        .collect();
    drop((cut, lent));
    pairs.into_iter().try_for_each(|(is_heavy, spools)| {
        join_partition(job, work, &columns, spools, build_side, is_heavy || depth >= DEEPEST, depth)
    })
}

fn join_partition(
    job: &Job,
    work: &dyn Work,
    columns: &Sides<BlockColumns>,
    mut spools: Sides<Spool>,
    build_side: Side,
    cannot_be_cut: bool,
    depth: usize,
) -> Result<()> {
    let gives_nothing =
        |side: Side| spools[side.other()].is_empty() && (spools[side].is_empty() || !work.needs_lone(side));
    if gives_nothing(Side::Left) || gives_nothing(Side::Right) {
        return Ok(());
    }
    let costs = Sides::from_fn(|side| spools[side].weight().cost());
    let smaller = if work.may_swap() && costs[build_side.other()] < costs[build_side] {
        build_side.other()
    } else {
        build_side
    };
    if smaller != build_side {
        job.decide(format!("in some partitions the {smaller} side was the smaller, and was loaded instead"));
    }
    let mut inputs = Sides::try_from_fn(|side| Input::of_spool(&columns[side], spools[side].take()))?;
    // One row that does not fit is no smaller for being cut.
    let cannot_be_cut = cannot_be_cut || inputs[smaller].weight().rows == 1;
    if !cannot_be_cut || load(job, &mut inputs[smaller])? {
        return join_at(job, work, inputs, smaller, depth + 1);
    }
    inputs[smaller].rewind();
    work.without_table(inputs, smaller)
}
