//! The dictionaries of columns whose rows are picked again and again, each worked out once for all lanes.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use runjoin::Result;
use runjoin_table::source::Block;

use super::leaf::{Coding, LeafEncoder};

/// A dictionary this small pays in any row group.
const SMALL_BYTES: usize = 4 << 10;

/// How a block's rows are being picked.
pub struct Outlook {
    /// How many are picked now.
    pub rows: usize,
    /// About how many are expected soon; 0 if that is unknown.
    pub to_come: usize,
    /// Whether the block serves many row groups, as a build side does.
    pub is_reused: bool,
}

/// For each output column, the blocks that it has come from. They are held weakly, since a join that spills
/// loads many in turn.
pub struct Codings {
    columns: Vec<Mutex<Vec<Entry>>>,
    memory: AtomicUsize,
}

struct Entry {
    block: Weak<Block>,
    source: usize,
    picked: usize,
    state: State,
}

enum State {
    Unknown,
    /// Too many distinct values, or too little memory.
    Refused,
    Known(Arc<Coding>),
}

impl Codings {
    pub fn new(columns: usize, memory: usize) -> Self {
        Self { columns: (0..columns).map(|_| Mutex::default()).collect(), memory: AtomicUsize::new(memory) }
    }

    /// The coding of column `source` of `block`, if using it for output column `index` would pay.
    pub fn get(
        &self,
        index: usize,
        block: &Arc<Block>,
        source: usize,
        encoder: &LeafEncoder,
        outlook: Outlook,
    ) -> Result<Option<Arc<Coding>>> {
        let mut entries = self.columns[index].lock();
        for gone in entries.extract_if(.., |entry| entry.block.strong_count() == 0) {
            if let State::Known(coding) = gone.state {
                self.memory.fetch_add(coding.memory(), Relaxed);
            }
        }
        let entry =
            match entries.iter().position(|e| e.block.as_ptr() == Arc::as_ptr(block) && e.source == source) {
                Some(position) => &mut entries[position],
                None => entries.push_mut(Entry {
                    block: Arc::downgrade(block),
                    source,
                    picked: 0,
                    state: State::Unknown,
                }),
            };
        entry.picked += outlook.rows;
        let picked = entry.picked.max(outlook.to_come);
        // Working it out costs about as much for each row of the block as going without does for each one picked.
        let rows_needed = if outlook.is_reused { block.rows() / 2 } else { block.rows() * 4 };
        if matches!(entry.state, State::Unknown) && picked >= rows_needed {
            let coding = Coding::of(
                block.column(source)?,
                encoder.field(),
                encoder.layout(),
                encoder.expected_rows / 2,
                self.memory.load(Relaxed),
            );
            let reserve = |coding: &Coding| {
                self.memory.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(coding.memory())).is_ok()
            };
            entry.state = coding.filter(reserve).map_or(State::Refused, |coding| State::Known(coding.into()));
        }
        let State::Known(coding) = &entry.state else { return Ok(None) };
        let coding = coding.clone();
        drop(entries);

        let rows = encoder.expected_rows.min(picked);
        Ok((encoder.is_using(&coding)
            || coding.dictionary_bytes() <= SMALL_BYTES
            || 2 * coding.entries() <= rows)
            .then_some(coding))
    }
}
