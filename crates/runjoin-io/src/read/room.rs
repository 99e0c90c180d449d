//! The memory for opening inputs, which comes before a join has shared out the limit.

use parking_lot::{Mutex, MutexGuard};
use runjoin::Result;
use runjoin_runtime::figures::format_size;
use runjoin_runtime::limits::{RowLimit, too_large};

/// A thread that opens files is allowed for with this much of the limit.
const THREAD_BYTES: usize = 32 << 20;
/// The Zstandard window of every level up to 19, which is within that.
const ORDINARY_WINDOW: usize = 8 << 20;
/// What a process has resident before it has read anything.
const PROCESS_BYTES: usize = 8 << 20;

/// What the inputs that are opened together may take.
pub struct Room {
    limit: usize,
    /// The pipes that are read at once. They cannot take turns, since one writer may feed them all.
    pipes: usize,
    threads: usize,
    turn: Mutex<()>,
}

impl Room {
    pub fn new(limit: RowLimit, threads: usize, pipes: usize) -> Self {
        let limit = limit.memory().unwrap_or(usize::MAX);
        Self { limit, pipes, threads: threads.min(limit / THREAD_BYTES).max(1), turn: Mutex::default() }
    }

    /// How many files may be expanded at once.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Admits the Zstandard windows of the file called `name`. Large ones share half of the limit, by turns if they
    /// must. A turn lasts until the result is dropped.
    pub fn windows<'a>(&'a self, name: &'a str) -> impl FnMut(usize, usize) -> Result<()> + 'a {
        let (shares, mut turn) = (2 * self.pipes.max(1), None::<MutexGuard<'a, ()>>);
        move |window, in_use| {
            if in_use > self.limit / shares {
                let what = format_args!("the Zstandard window of {name}, {},", format_size(window));
                return Err(too_large(what, shares * window));
            }
            if self.pipes <= 1 && window > ORDINARY_WINDOW.max(self.limit / 2 / self.threads) {
                turn.get_or_insert_with(|| self.turn.lock());
            }
            Ok(())
        }
    }

    /// How many threads may parse footers. Each table gives the name and the memory of its largest, and how many
    /// such it holds at once while it is read.
    pub fn threads_for_footers(&self, tables: &[(&str, usize, usize)]) -> Result<usize> {
        let Some(&(name, largest, _)) = tables.iter().max_by_key(|table| table.1) else { return Ok(1) };
        let needed = tables
            .iter()
            .map(|(_, bytes, count)| bytes.saturating_mul(*count))
            .fold(0, usize::saturating_add);
        // An eighth of the limit is the allocator's.
        let Some(spare) = (self.limit / 8 * 7).saturating_sub(PROCESS_BYTES).checked_sub(needed) else {
            // The join needs room beside them, and how much is not yet known.
            let least = needed.saturating_add(PROCESS_BYTES) / 7 * 8;
            return Err(too_large(format_args!("the footer of {name}"), least.saturating_add(least / 2)));
        };
        Ok(self.threads.min(1 + spare / largest.max(1)))
    }
}
