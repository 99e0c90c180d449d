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
/// Blocks of this size lose little against the largest.
const GOOD_BLOCK_BYTES: usize = 1 << 20;
/// Inputs that are smaller than this still get blocks of this size, since their output may be larger.
const SMALL_INPUT_BLOCK: usize = 2 << 20;
/// What keys, matches and selections take for each row of a block.
const BYTES_A_BLOCK_ROW: usize = 32;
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

    /// Shares out the limit in three steps: what a thread needs at least, how many threads work, and what each
    /// gets beyond the least. All that is left is working memory.
    pub fn new(options: &JoinOptions, demands: &Demands) -> Result<Self> {
        let Sides { left, right } = demands.inputs;
        let usable = options.memory.unwrap_or_else(default_limit).saturating_sub(options.memory_held_back);
        // A host has read the rows already, and may have many joins to share its memory among.
        let (usable, row_limit, most_block) = match options.host {
            Some(_) => (usable.max(LEAST_HOSTED), RowLimit::default(), MOST_HOSTED_BLOCK),
            None => (usable, RowLimit::new(options.memory), *BLOCK_BYTES.end()),
        };
        let held = left.held_bytes + right.held_bytes + demands.category_bytes;
        let least = ThreadMemory::least(demands, held, usable, options.memory_held_back)?;
        let free = usable - held;

        let asked = options.threads.unwrap_or(demands.cores);
        let wanted = asked.min(demands.useful_threads());
        let threads = wanted.min(least.threads_that_fit(free, demands)).max(1);
        let each = least.enlarged(free, threads, most_block, demands);
        let fixed = held + threads * each.total();
        Ok(Self {
            row_limit,
            stress: demands.stress,
            threads,
            spare_threads: asked - wanted,
            block_rows: demands
                .stress
                .batch_rows
                .unwrap_or(BLOCK_ROWS.min(each.block / BYTES_A_BLOCK_ROW))
                .max(1),
            block_bytes: each.block,
            lane_bytes: each.lane,
            extra_part_share: each.reader_extra as f64 / demands.reader_extra().max(1) as f64,
            fixed,
            working: demands.stress.working_bytes.unwrap_or(usable - fixed),
            remark: (threads < wanted)
                .then(|| format!("{threads} of {wanted} threads work: more would not fit in memory")),
        })
    }
}

impl Demands<'_> {
    /// The memory with which a thread's readers would be fastest, beyond their least.
    fn reader_extra(&self) -> usize {
        self.inputs.left.extra_part_bytes + self.inputs.right.extra_part_bytes
    }

    /// As much of that as makes a great difference.
    fn needed_reader_extra(&self) -> usize {
        self.inputs.left.needed_extra_bytes() + self.inputs.right.needed_extra_bytes()
    }

    /// The most threads that the inputs have rows for.
    fn useful_threads(&self) -> usize {
        let rows = self.inputs.left.certain_rows().zip(self.inputs.right.certain_rows());
        match rows.filter(|_| self.stress.batch_rows.is_none()) {
            Some((left, right)) => {
                usize::try_from(left.saturating_add(right) / ROWS_PER_THREAD).unwrap_or(usize::MAX).max(1)
            }
            None => usize::MAX,
        }
    }
}

/// The most of the `free` memory that all threads take together. Working memory has the rest.
fn threads_may_take(free: usize) -> usize {
    free * 2 / 3
}

/// The bytes that are set aside for one thread.
#[derive(Clone, Copy)]
struct ThreadMemory {
    readers: usize,
    reader_extra: usize,
    /// For each of its [`BLOCKS_PER_THREAD`] blocks.
    block: usize,
    lane: usize,
    categories: usize,
}

impl ThreadMemory {
    fn total(self) -> usize {
        self.readers + self.reader_extra + BLOCKS_PER_THREAD * self.block + self.lane + self.categories
    }

    /// Refuses a limit under which not even one thread can work.
    fn least(demands: &Demands, held: usize, usable: usize, held_back: usize) -> Result<Self> {
        let least = Self {
            readers: demands.inputs.left.part_bytes + demands.inputs.right.part_bytes,
            reader_extra: 0,
            block: *BLOCK_BYTES.start(),
            lane: *demands.lane_bytes.start(),
            categories: CATEGORY_COPIES * demands.category_bytes,
        };
        let needed = held + least.total() + MIN_WORKING;
        let Some(surplus) = usable.checked_sub(needed) else {
            let causes = [
                (least.lane, "a row group of this many columns"),
                (least.readers, "a row, page or compressed buffer of an input"),
                (held, "an input's footer or dictionary"),
                (least.categories, "the list of an ordered column's categories"),
            ];
            let (_, largest) = causes.into_iter().max_by_key(|&(bytes, _)| bytes).expect("there are causes");
            // A quarter more, since what is held back grows with the limit.
            return Err(too_large(largest, (needed + held_back) / 4 * 5));
        };
        // Blocks of many columns must be larger to be worth their cost, as far as there is room.
        let most_block = least.block + threads_may_take(surplus) / BLOCKS_PER_THREAD;
        Ok(Self { block: (COLUMN_BYTES * demands.columns).clamp(least.block, most_block), ..least })
    }

    /// How many threads are worth having in `free` bytes, if this is the least for each.
    fn threads_that_fit(self, free: usize, demands: &Demands) -> usize {
        // Up to the cores, a thread gains if its readers are quick too. One reader cannot claim all that it might use.
        let with_quick_readers = Self { reader_extra: demands.needed_reader_extra().min(free / 4), ..self };
        let up_to_cores = demands.cores.min(threads_may_take(free) / with_quick_readers.total());
        // Further threads only take turns, so they must have good blocks and leave half the memory for tables.
        let with_good_blocks = Self { block: self.block.max(GOOD_BLOCK_BYTES), ..self };
        up_to_cores.max(free / 2 / with_good_blocks.total())
    }

    /// This least, and one thread's part of the surplus. Readers get up to half of that; lane and blocks share the rest.
    fn enlarged(self, free: usize, threads: usize, most_block: usize, demands: &Demands) -> Self {
        let useful_surplus = (free / 2).min(AMPLE_BYTES + free / 8);
        let surplus =
            (threads_may_take(free) / threads).saturating_sub(self.total()).min(useful_surplus / threads);
        let reader_extra = demands.reader_extra().min(surplus / 2);
        let half_of_rest = (surplus - reader_extra) / 2;
        // Where memory is ample, readers of giant pages get more, since they would otherwise go by way of disk.
        let ample = (free / 2).saturating_sub(useful_surplus) / threads;
        let ample = ample.min((threads_may_take(free) / threads).saturating_sub(self.total() + surplus));
        let reader_extra = reader_extra.max(demands.needed_reader_extra().min(reader_extra + ample));

        let Sides { left, right } = demands.inputs;
        let input_bytes =
            left.bytes.zip(right.bytes).map_or(u64::MAX, |(left, right)| left.saturating_add(right));
        let useful_block =
            usize::try_from(input_bytes).unwrap_or(usize::MAX).clamp(SMALL_INPUT_BLOCK, most_block);
        Self {
            reader_extra,
            block: useful_block.min(self.block + half_of_rest / BLOCKS_PER_THREAD),
            lane: (self.lane + half_of_rest).min(*demands.lane_bytes.end()).max(self.lane),
            ..self
        }
    }
}

#[cfg(test)]
mod tests {
    use runjoin_table::source::Access;

    use super::*;

    const MIB: usize = 1 << 20;

    fn file(rows: u64, part_bytes: usize, held_bytes: usize) -> Facts {
        let (access, bytes, extra_part_bytes) = (Access::Seekable, Some(100 * rows), 8 * part_bytes);
        Facts {
            access,
            rows: Some(rows),
            bytes,
            part_bytes,
            extra_part_bytes,
            held_bytes,
            ..Facts::default()
        }
    }

    /// For a join of `input` with itself on 16 cores, in a process that holds back an eighth of the limit.
    fn sizes(mib: usize, input: &Facts) -> Result<Sizes> {
        let options = JoinOptions {
            memory: Some(mib * MIB),
            memory_held_back: mib * MIB / 8,
            ..JoinOptions::default()
        };
        let demands = Demands {
            inputs: Sides { left: input, right: input },
            columns: 20,
            lane_bytes: 2 * MIB..=256 * MIB,
            category_bytes: 0,
            cores: 16,
            stress: Stress::default(),
        };
        Sizes::new(&options, &demands)
    }

    #[test]
    fn every_limit_is_shared_out_whole_and_a_larger_one_has_no_fewer_threads() {
        let (input, mut threads) = (file(1 << 30, 6 * MIB, MIB), 1);
        for mib in (64..8192).step_by(61) {
            let sizes = sizes(mib, &input).unwrap();
            assert_eq!(sizes.fixed + sizes.working, mib * MIB - mib * MIB / 8);
            assert!(sizes.fixed >= sizes.all_blocks_bytes() + sizes.threads * (12 * MIB + sizes.lane_bytes));
            assert!(sizes.working >= sizes.fixed / 3 && sizes.threads >= threads, "{sizes:?}");
            assert_eq!(sizes.remark.is_some(), sizes.threads < 16);
            threads = sizes.threads;
        }
        assert_eq!(threads, 16);
    }

    #[test]
    fn no_thread_is_given_up_for_optional_memory() {
        let needy = file(1 << 30, 6 * MIB, 0);
        let modest = Facts { optional_part_bytes: needy.extra_part_bytes, ..needy.clone() };
        assert!(sizes(128, &modest).unwrap().threads > sizes(128, &needy).unwrap().threads);
    }

    #[test]
    fn small_inputs_get_one_thread() {
        let sizes = sizes(4096, &file(1000, MIB, 0)).unwrap();
        assert_eq!((sizes.threads, sizes.spare_threads, sizes.remark), (1, 15, None));
    }

    #[test]
    fn a_refusal_names_its_cause_and_a_limit_that_is_just_enough() {
        for (input, cause) in
            [(file(1 << 20, 100 * MIB, 0), "page"), (file(1 << 20, MIB, 100 * MIB), "footer")]
        {
            let Err(Error::Memory(message)) = sizes(64, &input) else { panic!("it was not refused") };
            let advice = message.split(' ').find_map(|word| word.strip_suffix("MiB")?.parse().ok()).unwrap();
            assert!(message.contains(cause), "{message}");
            assert!(sizes(advice, &input).is_ok() && sizes(advice / 2, &input).is_err(), "{message}");
        }
    }
}
