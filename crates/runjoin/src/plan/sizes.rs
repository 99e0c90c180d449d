//! Sharing out the memory limit.
//!
//! ```text
//! limit = held back by the caller + held by the sources + threads x (readers + blocks + lane) + working
//! ```
//!
//! What a thread needs for the rows passing through it is set aside at the start, so only what accumulates
//! (tables, sorts and spools) competes for the *working* memory.

use std::ops::RangeInclusive;

use runjoin_runtime::figures::format_size;
use runjoin_runtime::limits::{MIN_LIMIT, RowLimit, default_limit, too_large};
use runjoin_runtime::{Error, Result};
use runjoin_table::source::Facts;

use crate::spec::{JoinOptions, Sides, Stress};

/// Blocks that one thread may have at once: read, being matched, being made, buffered for spill, or queued.
const BLOCKS_PER_THREAD: usize = 10;
/// Smaller blocks cost too much each, and larger ones gain nothing.
const BLOCK_BYTES: RangeInclusive<usize> = 128 << 10..=16 << 20;
/// Each column of a block has a cost of its own, which is worth paying for this many of its bytes.
const COLUMN_BYTES: usize = 512;
/// Keeps a block's keys, matches and selections in a core's own cache.
const BLOCK_ROWS: usize = 1 << 16;
/// Below this many input rows, starting a thread costs more than it saves.
const ROWS_PER_THREAD: u64 = 4096;
/// Once the threads have this much to spare, most of any more serves better as working memory.
const AMPLE_BYTES: usize = 96 << 20;
/// The least working memory with which every strategy still makes progress.
const MIN_WORKING: usize = 2 << 20;
/// The least share of a host's memory that a join counts on.
const LEAST_HOSTED: usize = 6 << 20;
/// What is set aside for blocks is lost to a host's other operators, and its batches are small anyway.
const MOST_HOSTED_BLOCK: usize = 2 << 20;

/// A thread that writes an ordered column has its categories in a lookup, in a page, and compressed.
const CATEGORY_COPIES: usize = 3;

/// What the parts of a join ask for.
#[derive(Debug)]
pub struct Demands<'a> {
    pub inputs: Sides<&'a Facts>,
    /// The columns read of the wider input.
    pub columns: usize,
    pub lane_bytes: RangeInclusive<usize>,
    /// The categories of the output's ordered columns, which cannot be cut.
    pub category_bytes: usize,
    pub cores: usize,
    pub stress: Stress,
}

/// How large things may be.
#[derive(Clone, Debug)]
pub struct Sizes {
    pub row_limit: RowLimit,
    pub threads: usize,
    /// More that may be used, though the inputs have too few rows to give them any.
    pub spare_threads: usize,
    pub block_rows: usize,
    pub block_bytes: usize,
    pub lane_bytes: usize,
    /// The fraction of its [`Facts::extra_part_bytes`] that each input gets.
    pub extra_part_share: f64,
    /// Set aside for the sources and the threads.
    pub fixed: usize,
    /// For tables, sorts and spools.
    pub working: usize,
    /// Why fewer threads run than were asked for, if memory is the reason.
    pub remark: Option<String>,
    pub stress: Stress,
}

impl Sizes {
    /// Refuses options under which no join can run.
    pub fn check(options: &JoinOptions) -> Result<()> {
        if options.threads == Some(0) {
            return Err(Error::Usage("threads must be at least 1".into()));
        }
        match options.memory {
            Some(limit) if limit < MIN_LIMIT && options.host.is_none() => Err(Error::Usage(format!(
                "a memory limit of {} is too small; the least is 64MiB",
                format_size(limit)
            ))),
            _ => Ok(()),
        }
    }

    /// What is set aside for the blocks of all threads.
    pub fn all_blocks_bytes(&self) -> usize {
        self.threads * BLOCKS_PER_THREAD * self.block_bytes
    }

    pub fn new(options: &JoinOptions, demands: &Demands) -> Result<Self> {
        let Sides { left, right } = demands.inputs;
        let held_back = options.memory_held_back;
        let usable = options.memory.unwrap_or_else(default_limit).saturating_sub(held_back);
        // A host has read the rows already, and may have many joins to share its memory among.
        let (usable, row_limit, most_block) = match options.host {
            Some(_) => (usable.max(LEAST_HOSTED), RowLimit::default(), MOST_HOSTED_BLOCK),
            None => (usable, RowLimit::new(options.memory), *BLOCK_BYTES.end()),
        };
        let held = left.held_bytes + right.held_bytes + demands.category_bytes;
        let readers = left.part_bytes + right.part_bytes;
        let (least_lane, most_lane) = demands.lane_bytes.clone().into_inner();
        let categories = CATEGORY_COPIES * demands.category_bytes;
        let per_thread = |block: usize, lane: usize| readers + BLOCKS_PER_THREAD * block + lane + categories;

        let least_thread = per_thread(*BLOCK_BYTES.start(), least_lane);
        if held + least_thread + MIN_WORKING > usable {
            let what = match held.max(readers).max(least_lane).max(categories) {
                most if most == categories => "the list of an ordered column's categories",
                most if most == held => "an input's footer or dictionary",
                most if most == readers => "a row, page or compressed buffer of an input",
                _ => "a row group of this many columns",
            };
            // What is held back grows with the limit.
            return Err(too_large(what, (held + least_thread + MIN_WORKING + held_back) / 4 * 5));
        }

        let free = usable - held;
        let most_for_columns =
            BLOCK_BYTES.start() + (free - least_thread - MIN_WORKING) * 2 / 3 / BLOCKS_PER_THREAD;
        let least_block = (COLUMN_BYTES * demands.columns).clamp(*BLOCK_BYTES.start(), most_for_columns);
        let least_thread = per_thread(least_block, least_lane);
        let rows = left
            .certain_rows()
            .zip(right.certain_rows())
            .map_or(u64::MAX, |(left, right)| left.saturating_add(right));
        let useful = usize::try_from(rows / ROWS_PER_THREAD).unwrap_or(usize::MAX).max(1);
        let asked = options.threads.unwrap_or(demands.cores);
        let wanted = if demands.stress.batch_rows.is_some() { asked } else { asked.min(useful) };
        // Threads beyond the cores only take turns, so they are not worth a smaller table.
        let comfortable = per_thread(least_block.max(8 * BLOCK_BYTES.start()), least_lane);
        let extra_wanted = left.extra_part_bytes + right.extra_part_bytes;
        // A thread whose readers are starved gains less than it takes from the others.
        let fed = least_thread + extra_wanted.min(free / 4);
        let threads = wanted.min((free * 2 / 3 / fed).min(demands.cores).max(free / 2 / comfortable)).max(1);

        let spare = (free * 2 / 3 / threads)
            .saturating_sub(least_thread)
            .min((free / 2).min(AMPLE_BYTES + free / 8) / threads);
        let extra = extra_wanted.min(spare / 2);
        let spare = spare - extra;
        let lane_bytes = most_lane.min(least_lane + spare / 2).max(least_lane);
        let input_bytes =
            left.bytes.zip(right.bytes).map_or(u64::MAX, |(left, right)| left.saturating_add(right));
        let enough = usize::try_from(input_bytes).unwrap_or(usize::MAX).clamp(2 << 20, most_block);
        let block_bytes = enough.min(least_block + spare / 2 / BLOCKS_PER_THREAD);
        let fixed = held + threads * (per_thread(block_bytes, lane_bytes) + extra);
        Ok(Self {
            row_limit,
            stress: demands.stress,
            threads,
            spare_threads: asked - wanted,
            block_rows: demands.stress.batch_rows.unwrap_or(BLOCK_ROWS.min(block_bytes / 32)).max(1),
            block_bytes,
            lane_bytes,
            extra_part_share: extra as f64 / extra_wanted.max(1) as f64,
            fixed,
            working: demands.stress.working_bytes.unwrap_or(usable - fixed),
            remark: (threads < wanted)
                .then(|| format!("{threads} of {wanted} threads work: more would not fit in memory")),
        })
    }
}
