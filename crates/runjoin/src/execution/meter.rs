//! Measuring progress. Half the work is taken to be reading the inputs and half matching the probe side, which
//! go together in memory and follow each other where rows are spilled or sorted in between.

use parking_lot::Mutex;

use crate::spec::{Progress, Side, Sides, Stage, Watcher};

pub struct Meter {
    watcher: Option<Watcher>,
    counts: Mutex<Counts>,
}

#[derive(Default)]
struct Counts {
    stage: Stage,
    expected: Sides<Option<u64>>,
    read: Sides<u64>,
    matched: Sides<u64>,
}

impl Meter {
    pub fn new(watcher: Option<Watcher>) -> Self {
        Self { watcher, counts: Mutex::default() }
    }

    pub fn begin(&self, stage: Stage, expected: Sides<Option<u64>>) {
        self.change(|counts| *counts = Counts { stage, expected, ..Counts::default() });
    }

    /// What was read of `side` will be read again.
    pub fn rewind(&self, side: Side) {
        self.change(|counts| counts.read[side] = 0);
    }

    pub fn read(&self, side: Side, rows: usize) {
        self.change(|counts| counts.read[side] += rows as u64);
    }

    /// These rows have met the other side, whatever came of it.
    pub fn matched(&self, side: Side, rows: u64) {
        self.change(|counts| counts.matched[side] += rows);
    }

    fn change(&self, change: impl FnOnce(&mut Counts)) {
        let Some(Watcher(tell)) = &self.watcher else { return };
        let counts = &mut *self.counts.lock();
        change(counts);
        let share = counts.expected.left.zip(counts.expected.right).map(|(left, right)| {
            let expected = Sides { left, right };
            let of = |done: u64, all: u64| done.min(all) as f64 / all.max(1) as f64;
            let read =
                of(counts.read.left.min(left) + counts.read.right.min(right), left.saturating_add(right));
            let matched = Sides::from_fn(|side| of(counts.matched[side], expected[side]));
            (read + matched.left.max(matched.right)) / 2.0
        });
        tell(Progress { stage: counts.stage, rows_read: counts.read.left + counts.read.right, share });
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.begin(Stage::Done, Sides::default());
    }
}
