//! Counting a column's runs and nulls, and following its order, a batch at a time.

use arrow_schema::Field;
use foldhash::HashMap;
use runjoin_arrays::gather::{Column, Selection};
use runjoin_arrays::runs::Runs;
use runjoin_runtime::Result;

use super::{RunLengths, ValueOrder};
use crate::key::{KeyBound, KeyReader};
use crate::tools::content::Canonical;

/// The runs of consecutive rows.
#[derive(Default)]
pub struct RunTally {
    pub nulls: u64,
    /// How many runs have each length.
    lengths: HashMap<u64, u64>,
    /// The first run and the last, which may go on in the rows before and after.
    edges: Option<[Edge; 2]>,
    /// The first and the last value other than null, while they may still be in order.
    bounds: Option<[KeyBound; 2]>,
    rises: bool,
    falls: bool,
}

struct Edge {
    value: Vec<u8>,
    len: u64,
}

impl RunTally {
    /// Of one or more runs, no two neighbours identical, whose values are `values`.
    pub fn of(runs: &Runs, values: &Canonical) -> Result<Self> {
        let len_of =
            |run: usize| (runs.ends[run] - run.checked_sub(1).map_or(0, |run| runs.ends[run])) as u64;
        let edge = |run: usize| Edge { value: values.get(run).to_vec(), len: len_of(run) };
        let mut tally = Self { edges: Some([edge(0), edge(values.len() - 1)]), ..Self::default() };
        let mut present = Vec::new();
        let mut short = [0; 64];
        for run in 0..values.len() {
            *short
                .get_mut(len_of(run) as usize)
                .unwrap_or_else(|| tally.lengths.entry(len_of(run)).or_default()) += 1;
            if values.get(run).is_empty() { tally.nulls += len_of(run) } else { present.push(run as u32) }
        }
        tally.lengths.extend((0..).zip(short).filter(|&(_, count)| count > 0));
        let field = Field::new("", runs.values.data_type().clone(), true);
        match KeyReader::for_sorting([(0, &field)]) {
            _ if present.is_empty() => {}
            Ok(reader) => {
                let present = Column::new(runs.values.clone()).take_all(&Selection::of_ascending(present))?;
                let keys = reader.read_arrays(&[present])?;
                tally.falls = !keys.ascend();
                tally.rises = (1..keys.len()).any(|entry| keys.compare(entry - 1, &keys, entry).is_lt());
                tally.bounds = Some([keys.bound(0), keys.bound(keys.len() - 1)]);
            }
            Err(_) => (tally.rises, tally.falls) = (true, true),
        }
        Ok(tally)
    }

    /// Puts the rows of `next` after these.
    pub fn append(&mut self, next: Self) {
        self.nulls += next.nulls;
        self.rises |= next.rises;
        self.falls |= next.falls;
        if let Some([first, last]) = next.bounds {
            if let Some([_, before]) = &self.bounds {
                self.rises |= *before < first;
                self.falls |= *before > first;
            }
            self.bounds = Some([first, last]);
        }

        let is_one_run = next.lengths.values().sum::<u64>() == 1;
        next.lengths.into_iter().for_each(|(len, count)| *self.lengths.entry(len).or_default() += count);
        let Some([first, mut last]) = next.edges else { return };
        if let Some([_, before]) = self.edges.take().filter(|[_, before]| before.value == first.value) {
            self.forget(before.len);
            self.forget(first.len);
            *self.lengths.entry(before.len + first.len).or_default() += 1;
            last.len += if is_one_run { before.len } else { 0 };
        }
        self.edges = Some([first, last]);
    }

    fn forget(&mut self, len: u64) {
        if let Some(count @ 2..) = self.lengths.remove(&len) {
            self.lengths.insert(len, count - 1);
        }
    }

    pub fn order(&self) -> ValueOrder {
        match (self.rises, self.falls) {
            (false, false) => ValueOrder::Constant,
            (true, false) => ValueOrder::Ascending,
            (false, true) => ValueOrder::Descending,
            (true, true) => ValueOrder::Unordered,
        }
    }

    /// The number of runs, and their lengths.
    pub fn into_lengths(self) -> (u64, RunLengths) {
        let mut lengths: Vec<(u64, u64)> = self.lengths.into_iter().collect();
        lengths.sort_unstable();
        let runs: u64 = lengths.iter().map(|(_, count)| count).sum();
        let rows: u64 = lengths.iter().map(|(len, count)| len * count).sum();
        let decile = |tenths: u64| {
            let mut seen = 0;
            let reaches = |(_, count): &&(u64, u64)| {
                seen += count;
                10 * seen >= tenths * runs
            };
            lengths.iter().find(reaches).map_or(0, |(len, _)| *len)
        };
        let mean = rows as f64 / runs.max(1) as f64;
        (runs, RunLengths { min: decile(0), median: decile(5), p90: decile(9), max: decile(10), mean })
    }
}
