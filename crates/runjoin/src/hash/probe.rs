//! Streaming one side past a table.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow_array::{Array, ArrayRef, cast::AsArray, new_null_array};
use arrow_buffer::BooleanBuffer;

use super::groups::Segment;
use super::marks::Marks;
use super::partition::Scatter;
use super::table::Table;
use crate::emit::{Emitter, LONG_STRETCH, Outlet, Output};
use crate::error::Result;
use crate::gather::kernels::{set_positions, take};
use crate::gather::{self, Allowance, Selection};
use crate::input::Input;
use crate::job::Job;
use crate::key::KeyReader;
use crate::matches::{Entries, Matches, Settled};
use crate::memory::Reservation;
use crate::source::Block;

/// A loaded side, ready to be probed.
pub struct Probe<'a> {
    pub job: &'a Job<'a>,
    pub emitter: Emitter<'a>,
    pub table: Table,
    pub loaded: Arc<Block>,
    pub regrouping: Regrouping,
}

/// The loaded rows rearranged so that each key's are side by side, and can be copied rather than gathered.
/// It is made once the join has given more pairs than that takes.
#[derive(Default)]
pub struct Regrouping {
    pairs: AtomicUsize,
    block: OnceLock<Option<(Arc<Block>, Reservation)>>,
}

/// One thread's state.
struct Prober {
    marks: Marks,
    /// By loaded row rather than by key: those that have passed the condition, where that matters.
    passed: Marks,
    /// Whether under a quarter of the last block's entries matched.
    mostly_misses: bool,
    dictionary: Option<KnownDictionary>,
}

/// The dictionary of the latest blocks.
struct KnownDictionary {
    values: ArrayRef,
    rows_seen: usize,
    /// The id of each entry and then of null, once enough rows have come for that to pay.
    ids: Option<Vec<u32>>,
}

impl Probe<'_> {
    /// Joins all of `streamed`, but for the rows that `elsewhere` takes, and then emits lone loaded rows.
    pub fn run(&self, out: &Output, streamed: Input, elsewhere: Option<&Scatter>) -> Result<()> {
        let reader = streamed.columns.keys.clone();
        let mut useful_keys = Vec::new();
        if elsewhere.is_none()
            && !self.emitter.needs_unmatched(self.emitter.streamed)
            && !reader.nulls.can_match()
        {
            useful_keys = vec![None; streamed.columns.key_columns];
            reader
                .stored_integers()
                .for_each(|(position, part)| useful_keys[position] = self.table.range(part));
        }
        let (ids, tested_rows) =
            (self.table.groups.ids, if self.tracks_rows() { self.loaded.rows() } else { 0 });
        let probers = out.run(
            streamed.into_parts(self.job, useful_keys)?,
            || Prober {
                marks: Marks::new(ids),
                passed: Marks::new(tested_rows),
                mostly_misses: false,
                dictionary: None,
            },
            |prober, mut part, out| {
                while let Some(block) = part.next()? {
                    self.job.workers.check()?;
                    self.join_block(prober, &Arc::new(block), &reader, elsewhere, out)?;
                }
                Ok(())
            },
        )?;
        let (marks, passed): (Vec<_>, Vec<_>) =
            probers.into_iter().map(|prober| (prober.marks, prober.passed)).unzip();
        self.finish(out, &Marks::union(marks, ids), &Marks::union(passed, tested_rows))
    }

    /// Whether loaded rows with one key may fare differently.
    fn tracks_rows(&self) -> bool {
        self.emitter.condition.is_some() && self.emitter.needs_lone(self.emitter.streamed.other())
    }

    fn join_block(
        &self,
        prober: &mut Prober,
        block: &Arc<Block>,
        reader: &KeyReader,
        elsewhere: Option<&Scatter>,
        out: &mut Outlet,
    ) -> Result<()> {
        let by_dictionary = match reader.dictionary(block)? {
            Some(array) if elsewhere.is_none() => self.look_up_dictionary(prober, &array, reader)?,
            _ => None,
        };
        let keys;
        let mut here = None;
        let matches = match by_dictionary {
            Some(ids) => Matches::of_rows(0..block.rows() as u32, None, ids),
            None => {
                keys = reader.read(block)?.with_long_runs()?;
                here = elsewhere.map(|scatter| scatter.divert_streamed(block, &keys)).transpose()?;
                Matches::new(&keys, 0..keys.len(), self.table.look_up(&keys, prober.mostly_misses))
            }
        };
        prober.mostly_misses = 4 * matches.matched.count_set_bits() < matches.first.len();
        match prober.mostly_misses {
            true => prober.marks.set(&take(&matches.first, &set_positions(&matches.matched, 0))),
            false => prober.marks.set(&matches.first),
        }
        self.job.count_matched(self.emitter.streamed, matches.entries().count(&matches.matched));
        let matches = self.table.groups.resolve(matches);
        let (loaded, matches) = match self.regrouped(&matches) {
            Some(loaded) => (loaded, Matches { order: None, ..matches }),
            None => (&self.loaded, matches),
        };
        self.emitter.matches(out, block, loaded, matches, here.as_ref(), |rows| prober.passed.set(rows))
    }

    fn regrouped(&self, matches: &Matches) -> Option<&Arc<Block>> {
        let (order, counts) = (matches.order.filter(|_| !self.tracks_rows())?, matches.counts.as_ref()?);
        let pairs: usize = counts.iter().map(|&count| count as usize).sum();
        let so_far = self.regrouping.pairs.fetch_add(pairs, Relaxed) + pairs;
        if pairs < LONG_STRETCH * matches.matched.count_set_bits() || so_far < 2 * order.len() {
            return None;
        }
        let regroup = || {
            let (mut reservation, bytes) = (self.job.budget.reservation(), self.loaded.bytes().ok()?);
            let mut allowance = Allowance { bytes: 2 * bytes, compact: false };
            let rows = reservation
                .try_grow(allowance.bytes + size_of_val(order))
                .then(|| Selection::of_rows(order.to_vec()))?;
            let columns = (0..self.loaded.width())
                .map(|column| self.loaded.column(column).ok()?.take(&rows, &mut allowance).ok());
            Some((Arc::new(Block::new(rows.len(), columns.collect::<Option<Vec<_>>>()?)), reservation))
        };
        self.regrouping.block.get_or_init(regroup).as_ref().map(|(block, _)| block)
    }

    /// Each row's id by way of its dictionary's entries, unless those far outnumber the rows seen.
    fn look_up_dictionary(
        &self,
        prober: &mut Prober,
        array: &ArrayRef,
        reader: &KeyReader,
    ) -> Result<Option<Vec<u32>>> {
        let values = array.as_any_dictionary().values();
        let known = prober.dictionary.take().filter(|known| known.values.to_data().ptr_eq(&values.to_data()));
        let known = prober.dictionary.insert(known.unwrap_or(KnownDictionary {
            values: values.clone(),
            rows_seen: 0,
            ids: None,
        }));
        known.rows_seen += array.len();
        let affordable = || {
            let bytes = 16 * values.len() * self.job.sizes.threads;
            bytes <= self.job.sizes.block_bytes || self.job.budget.has_room(bytes)
        };
        if known.ids.is_none() && 4 * known.rows_seen >= values.len() && affordable() {
            let look_up = |values: ArrayRef| {
                Ok::<_, crate::Error>(self.table.look_up(&reader.read_arrays(&[values])?, false))
            };
            let mut ids = look_up(values.clone())?;
            ids.extend(look_up(new_null_array(values.data_type(), 1))?);
            known.ids = Some(ids);
        }
        known.ids.as_ref().map(|ids| Ok(take(ids, gather::entries(array)?.1.indices()))).transpose()
    }

    /// Counts the loaded rows that matched, and emits those that the join gives by themselves.
    fn finish(&self, out: &Output, marks: &BooleanBuffer, passed: &BooleanBuffer) -> Result<()> {
        let side = self.emitter.streamed.other();
        let count = |segment: &Segment| {
            let marked = segment.bits(marks);
            self.job.count_matched(side, segment.entries().count(&marked));
            marked
        };
        let mut segments = self.table.groups.segments.iter();
        if !self.emitter.needs_lone(side) {
            let workers = self.job.workers.at_most(self.table.groups.ids >> 20);
            return workers.map(segments, |segment| Ok(count(segment).len())).map(drop);
        }
        let emit = |(): &mut (), segment: &Segment, out: &mut Outlet| {
            let (mut entries, mut matched) = (segment.entries(), count(segment));
            if self.tracks_rows() {
                let rows = entries.first_row..entries.rows(segment.len() - 1).end;
                (entries, matched) =
                    (Entries::rows_from(rows.start), passed.slice(rows.start as usize, rows.len()));
            }
            self.emitter.lone_rows(
                out,
                &Settled { side, block: &self.loaded, entries, matched: &matched, here: None },
            )
        };
        out.run(|| Ok(segments.next()), || (), emit).map(drop)
    }
}
