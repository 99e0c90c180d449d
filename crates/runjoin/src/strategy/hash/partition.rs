//! Cutting both sides by hash, so that each pair of partitions can be joined by itself.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use parking_lot::Mutex;
use runjoin_arrays::gather::bits::set_positions;
use runjoin_arrays::gather::{Allowance, Selection};
use runjoin_arrays::size::Footprint;
use runjoin_runtime::Result;
use runjoin_runtime::workers::Workers;
use runjoin_table::source::Block;

use super::filter::Filter;
use crate::execution::input::{BlockColumns, Input};
use crate::execution::job::Job;
use crate::key::{Keys, mix, scale};
use crate::memory::Reservation;
use crate::memory::spill::{Spool, SpoolWriter};

/// Segments smaller than this cost more to describe and to read than to copy.
const LEAST_SEGMENT_BYTES: usize = 64 << 10;
const LEAST_COLUMN_BYTES: usize = 2 << 10;
/// More rows than this are gathered from outside the cache.
const MOST_LENT_BYTES: usize = 12 << 20;
/// Rows sampled to find heavy keys.
const SAMPLE_ROWS: usize = 2048;
/// A key with at least one in this many of the sampled rows gets a partition to itself.
const HEAVY_ONE_IN: usize = 16;
/// Keeping less than this share in memory saves less than larger write buffers do.
const LEAST_KEPT_SHARE: f64 = 0.1;

/// Where each hash goes: the lowest stay in memory, the others are spread evenly, and heavy ones go apart.
pub struct Partitioning {
    seed: u64,
    mask: u64,
    partitions: usize,
    heavy: Vec<u64>,
    /// The share of all hashes that stays in memory.
    kept: f64,
    /// The keys of the build rows that were spilled.
    filter: Filter,
    filter_keys: AtomicUsize,
    _reservation: Reservation,
}

impl Partitioning {
    /// A cut for `build`, whose held rows fill the memory. Each `depth` has unrelated hashes.
    pub fn new(job: &Job, build: &Input, depth: usize) -> Result<Self> {
        let overflow = 1.0 / progress(build);
        let least_segment = LEAST_SEGMENT_BYTES.max(LEAST_COLUMN_BYTES * build.columns.schema.fields().len());
        let most = ((3 * job.sizes.block_bytes + job.sizes.working / (3 * job.sizes.threads)).min(16 << 20)
            / least_segment)
            .clamp(4, 256);
        let expected_keys = (build.usage().entries as f64 * overflow) as usize;
        let mut reservation = job.budget.reservation();
        reservation.set((expected_keys * Filter::BYTES_PER_KEY).min(job.sizes.working / 8));
        let mut cut = Self {
            seed: depth as u64 + 1,
            mask: job.hash_mask(),
            partitions: if build.is_stream() {
                most.min(64)
            } else {
                ((3.0 * overflow) as usize).clamp(4, most)
            },
            heavy: Vec::new(),
            kept: 1.0,
            filter: Filter::new(reservation.bytes()),
            filter_keys: AtomicUsize::new(0),
            _reservation: reservation,
        };
        cut.heavy = cut.find_heavy(build)?;
        Ok(cut)
    }

    fn find_heavy(&self, build: &Input) -> Result<Vec<u64>> {
        let step = build.usage().rows.div_ceil(SAMPLE_ROWS).max(1);
        let (mut hashes, mut skip) = (Vec::new(), 0);
        for block in build.held_blocks() {
            let rows = Selection::of_rows((skip..block.rows()).step_by(step).map(|row| row as u32).collect());
            skip = skip + rows.len() * step - block.rows();
            let sample = (0..build.columns.key_columns).map(|column| block.column(column)?.take_all(&rows));
            let keys =
                build.columns.keys.read(&Block::new(rows.len(), sample.collect::<Result<Vec<_>>>()?))?;
            for (entry, hash) in self.hashes(&keys).into_iter().enumerate() {
                hashes.extend(keys.rows_of(entry..entry + 1).map(|_| hash));
            }
        }
        hashes.sort_unstable();
        let heavy = hashes
            .chunk_by(u64::eq)
            .filter(|same| same.len() > 1 && same.len() * HEAVY_ONE_IN >= hashes.len());
        Ok(heavy.map(|same| same[0]).collect())
    }

    fn hashes(&self, keys: &Keys) -> Vec<u64> {
        let mut hashes = keys.hashes(self.seed);
        hashes.iter_mut().for_each(|hash| *hash = mix(*hash & self.mask));
        hashes
    }

    /// Keeps fewer hashes in memory: as many as should fit once all of `build` is read.
    pub fn keep_less(&mut self, build: &Input) {
        self.kept *= 0.88 * progress(build);
        if self.kept < LEAST_KEPT_SHARE {
            self.kept = 0.0;
        }
    }

    pub fn kept_share(&self) -> f64 {
        self.kept
    }

    pub fn heavy_keys(&self) -> usize {
        self.heavy.len()
    }

    /// Whether `partition` holds a single hash, so that cutting it again cannot help.
    pub fn is_heavy(&self, partition: usize) -> bool {
        partition >= self.partitions
    }

    /// The partition of a hash, or `None` if it stays in memory.
    #[inline]
    fn partition(&self, hash: u64) -> Option<u16> {
        let spread = (hash as f64 >= self.kept * u64::MAX as f64)
            .then(|| scale(hash.rotate_left(32), self.partitions));
        self.heavy
            .iter()
            .position(|&heavy| heavy == hash)
            .map(|heavy| self.partitions + heavy)
            .or(spread)
            .map(|p| p as u16)
    }
}

/// The share of an input that has been read. A half, where nothing tells.
fn progress(input: &Input) -> f64 {
    match input.facts.rows {
        _ if input.has_ended() => 1.0,
        Some(rows) if rows >= input.read().rows => {
            (input.read().rows.max(1) as f64 / rows.max(1) as f64).min(1.0)
        }
        _ => 0.5,
    }
}

/// Rows waiting to be written, so that each partition's segment is of a useful size.
#[derive(Default)]
struct Pending {
    chunks: Vec<Vec<ArrayRef>>,
    rows: usize,
    bytes: usize,
    /// For each partition, its rows or runs.
    partitions: Vec<Vec<Range<u32>>>,
}

/// One side's spilled partitions while they are written.
pub struct Partitions {
    columns: BlockColumns,
    writer: Arc<SpoolWriter>,
    pending_bytes: AtomicUsize,
    /// One for each thread at most.
    pending: Mutex<Vec<Pending>>,
    spools: Vec<Mutex<Spool>>,
}

impl Partitions {
    pub fn new(job: &Job, columns: &BlockColumns, cut: &Partitioning) -> Self {
        let writer = Arc::new(job.spool_writer(&columns.schema, job.sizes.block_bytes, 0));
        Self {
            columns: columns.clone(),
            pending_bytes: AtomicUsize::new(3 * job.sizes.block_bytes),
            pending: Mutex::default(),
            spools: (0..cut.partitions + cut.heavy.len())
                .map(|_| Mutex::new(Spool::new(writer.clone())))
                .collect(),
            writer,
        }
    }

    /// Lets rows wait in `bytes` of the working memory too, which makes for fewer and larger segments.
    pub fn lend(&self, job: &Job, bytes: usize) {
        // They are copied into one block, and from that into segments.
        self.pending_bytes.fetch_add((bytes / (3 * job.sizes.threads)).min(MOST_LENT_BYTES), Relaxed);
    }

    /// Takes the entries of `block` that have a partition, and returns a bit for each of the others.
    fn add(&self, block: &Block, keys: &Keys, partitions: &[Option<u16>]) -> Result<BooleanBuffer> {
        let stays = BooleanBuffer::collect_bool(partitions.len(), |entry| partitions[entry].is_none());
        let entries = set_positions(&!&stays, 0);
        if entries.is_empty() {
            return Ok(stays);
        }
        let idle = self.pending.lock().pop();
        let mut pending = idle.unwrap_or_default();
        pending.partitions.resize(self.spools.len(), Vec::new());
        for (entry, partition) in
            entries.iter().map(|&entry| (entry as usize, partitions[entry as usize].unwrap_or(0)))
        {
            let start = pending.rows;
            pending.rows += keys.rows_of(entry..entry + 1).len();
            pending.partitions[usize::from(partition)].push(start as u32..pending.rows as u32);
        }
        pending.bytes += size_of::<Range<u32>>() * entries.len();
        let arrays = match entries.len() == keys.len() {
            true => block.take(
                &self.columns.schema,
                &Selection::range(0..block.rows()),
                &mut Allowance::unlimited(),
            )?,
            false => copy_rows(block, keys, entries, &self.columns)?,
        };
        let mut footprint = Footprint::default();
        pending.bytes += arrays.iter().map(|array| footprint.add(array)).sum::<usize>();
        pending.chunks.push(arrays);
        if pending.bytes >= self.pending_bytes.load(Relaxed) || pending.rows > i32::MAX as usize {
            self.write(pending)?;
        } else {
            self.pending.lock().push(pending);
        }
        Ok(stays)
    }

    fn write(&self, pending: Pending) -> Result<()> {
        let block = Block::concat(&self.columns.schema, pending.rows, pending.chunks, &Workers::default());
        for (partition, runs) in pending.partitions.into_iter().enumerate() {
            let rows = match runs.iter().all(|run| run.len() == 1) {
                true => Selection::of_rows(runs.iter().map(|run| run.start).collect()),
                false => Selection::of_ranges(runs),
            };
            let segments = self.writer.write(&block, &rows)?;
            self.spools[partition].lock().extend(segments)?;
        }
        Ok(())
    }

    pub fn finish(self, job: &Job) -> Result<Vec<Spool>> {
        let pending = std::mem::take(&mut *self.pending.lock());
        job.workers.map(pending, |pending| self.write(pending))?;
        Ok(self.spools.into_iter().map(Mutex::into_inner).collect())
    }
}

/// The rows of `entries`, in arrays that keep nothing else alive.
fn copy_rows(block: &Block, keys: &Keys, entries: Vec<u32>, columns: &BlockColumns) -> Result<Vec<ArrayRef>> {
    Ok(block.take(
        &columns.schema,
        &keys.select(entries),
        &mut Allowance { compact: true, ..Allowance::unlimited() },
    )?)
}

/// Sends one side's rows to their partitions.
pub struct Scatter<'a> {
    pub cut: &'a Partitioning,
    pub partitions: &'a Partitions,
}

impl Scatter<'_> {
    /// Spills the build rows that do not stay in memory, and returns those that do.
    pub fn sift_build(&self, block: Block) -> Result<Block> {
        let columns = &self.partitions.columns;
        let keys = columns.keys.read(&block)?.with_long_runs()?;
        let mut hashes = self.cut.hashes(&keys);
        let partitions: Vec<_> = hashes.iter().map(|&hash| self.cut.partition(hash)).collect();
        let stays = self.partitions.add(&block, &keys, &partitions)?;
        let mut spilled = partitions.iter().map(Option::is_some);
        hashes.retain(|_| spilled.next().unwrap_or(false));
        hashes.dedup();
        if self.cut.filter_keys.fetch_add(hashes.len(), Relaxed) < 2 * self.cut.filter.bytes() {
            self.cut.filter.insert(&hashes);
        }
        let entries = set_positions(&stays, 0);
        let rows = entries.iter().map(|&entry| keys.rows_of(entry as usize..entry as usize + 1).len()).sum();
        Ok(Block::new(rows, copy_rows(&block, &keys, entries, columns)?))
    }

    /// Spills the probe entries that may match a spilled row, and returns a bit for each of the others.
    pub fn divert_probe(&self, block: &Block, keys: &Keys) -> Result<BooleanBuffer> {
        let hashes = self.cut.hashes(keys);
        let mut candidates: Vec<u32> = (0..hashes.len().next_multiple_of(8) as u32).collect();
        // With under four bits a key the filter passes nearly everything, and was no longer filled.
        let is_filled = self.cut.filter_keys.load(Relaxed) < 2 * self.cut.filter.bytes();
        let passed = if is_filled { self.cut.filter.sieve(&hashes, &mut candidates) } else { hashes.len() };
        candidates.truncate(passed);
        let (matchable, mut partitions) = (keys.matchable(), vec![None; hashes.len()]);
        for entry in candidates.into_iter().map(|entry| entry as usize) {
            if matchable.as_ref().is_none_or(|matchable| matchable.is_valid(entry)) {
                partitions[entry] = self.cut.partition(hashes[entry]);
            }
        }
        self.partitions.add(block, keys, &partitions)
    }
}
