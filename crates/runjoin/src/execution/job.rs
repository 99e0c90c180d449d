//! What the steps of one run of a join share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow_schema::{DataType, SchemaRef};
use parking_lot::Mutex;
use runjoin_runtime::workers::{Cancel, Idle, Workers};
use runjoin_table::sink::DecodingLog;

use crate::diagnosis::Sampler;
use crate::execution::meter::Meter;
use crate::memory::spill::{SpillArea, SpoolWriter};
use crate::memory::{Budget, LargeRows};
use crate::plan::Sizes;
use crate::spec::{Condition, JoinOptions, Side, Sides};

/// A condition, and for each column that it reads: its side, its position in that side's blocks, and its type.
#[derive(Clone, Debug)]
pub struct BoundCondition {
    pub condition: Condition,
    pub columns: Vec<(Side, usize, DataType)>,
}

pub struct Job<'a> {
    pub options: &'a JoinOptions,
    pub condition: Option<BoundCondition>,
    pub sizes: Sizes,
    /// The working memory.
    pub budget: Budget,
    pub workers: Workers,
    /// Those of them that have run out of tasks in the current step.
    pub idle: Idle,
    pub large_rows: Arc<LargeRows>,
    pub spill: Arc<SpillArea>,
    pub matched_rows: Sides<AtomicU64>,
    pub sorted_rows: AtomicU64,
    pub decoding: Arc<DecodingLog>,
    pub meter: Arc<Meter>,
    /// Where keys are sampled for a diagnosis.
    pub sampler: Option<Sampler>,
    decisions: Mutex<Vec<String>>,
}

impl<'a> Job<'a> {
    pub fn new(options: &'a JoinOptions, sizes: Sizes, cancel: &Cancel) -> Self {
        let workers = Workers::new(sizes.threads, cancel);
        Self {
            options,
            condition: None,
            budget: match options.host.clone().filter(|_| sizes.stress.working_bytes.is_none()) {
                Some(host) => Budget::lent(host, sizes.fixed, sizes.working),
                None => Budget::new(sizes.working),
            },
            idle: Idle::among(&workers),
            large_rows: Arc::new(LargeRows::new(&workers, sizes.block_bytes)),
            workers,
            spill: SpillArea::new(options, sizes.stress),
            matched_rows: Sides::default(),
            sorted_rows: AtomicU64::new(0),
            decoding: Arc::default(),
            meter: Arc::new(Meter::new(options.watcher.clone())),
            sampler: None,
            decisions: Mutex::default(),
            sizes,
        }
    }

    /// Records a decision for the report, once however often it is taken.
    pub fn decide(&self, decision: impl Into<String>) {
        let (decision, mut decisions) = (decision.into(), self.decisions.lock());
        if !decisions.contains(&decision) {
            decisions.push(decision);
        }
    }

    /// Does `work`, whose decisions are not those of the join itself.
    pub fn unreported<T>(&self, work: impl FnOnce() -> T) -> T {
        let before = self.decisions.lock().len();
        let outcome = work();
        self.decisions.lock().truncate(before);
        outcome
    }

    pub fn decisions(&self) -> Vec<String> {
        self.decisions.lock().iter().chain(&self.sizes.remark).cloned().collect()
    }

    pub fn count_matched(&self, side: Side, rows: u64) {
        self.matched_rows[side].fetch_add(rows, Relaxed);
    }

    /// All ones, unless a test wants hashes to collide. Tables go by the high bits.
    pub fn hash_mask(&self) -> u64 {
        self.sizes.stress.hash_bits.map_or(u64::MAX, |bits| !u64::MAX.unbounded_shr(bits))
    }

    /// The bytes of rows that the threads together can be reading or spilling, with two or three copies of each.
    pub fn room_to_read(&self) -> usize {
        self.sizes.all_blocks_bytes() / 2
    }

    /// The bytes of rows that they can be joining and writing, with the help of the working memory that is free.
    pub fn room_to_write(&self) -> usize {
        /// The rows of both sides, and their copies as they are gathered, encoded and compressed.
        const COPIES: usize = 7;
        self.sizes.all_blocks_bytes().saturating_add(self.budget.available()) / COPIES
    }

    /// The memory that one spool may keep. A join has three at most: one a side, and one for its output.
    pub fn spool_share(&self) -> usize {
        self.sizes.working / 4
    }

    /// A writer of segments of `segment_bytes`, which keeps up to `in_memory` bytes of them off the disk.
    pub fn spool_writer(&self, schema: &SchemaRef, segment_bytes: usize, in_memory: usize) -> SpoolWriter {
        SpoolWriter::new(schema, &self.spill, &self.budget, segment_bytes, in_memory)
    }
}
