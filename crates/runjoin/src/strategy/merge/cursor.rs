//! One thread's place in the build side.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_schema::Schema;
use runjoin_runtime::Result;

use crate::key::KeyBound;
use crate::strategy::sort::{Ordered, SortedBlock, Walk};

/// Enough for a key that straddles two blocks to be revisited without reading again.
const BLOCKS_HELD: usize = 3;

/// Gives blocks in which no key appears in two entries.
pub struct BuildCursor<'a> {
    side: &'a Ordered,
    walk: Walk<'a>,
    recent: VecDeque<Arc<SortedBlock>>,
    /// The current block's position in `recent`, or its length if that block has yet to be read.
    at: usize,
    /// Rows with lesser keys may have been skipped.
    floor: Option<KeyBound>,
    /// Rows with keys up to this may have been dropped.
    dropped: Option<KeyBound>,
}

impl<'a> BuildCursor<'a> {
    pub fn new(side: &'a Ordered) -> Self {
        Self { side, walk: side.walk(), recent: VecDeque::new(), at: 0, floor: None, dropped: None }
    }

    /// Moves, forward or back, to the first block that reaches `key`; to the very first without one.
    pub fn seek(&mut self, key: Option<&KeyBound>) {
        if key < self.floor.as_ref() || (self.dropped.is_some() && key <= self.dropped.as_ref()) {
            *self = Self::new(self.side);
        }
        self.at = self.recent.partition_point(|span| Some(&span.last) < key);
        if let (Some(key), true) = (key, self.at == self.recent.len()) {
            self.walk.skip_to(key);
            self.recent.clear();
            (self.at, self.floor) = (0, Some(key.clone()));
        }
    }

    pub fn current(&mut self) -> Result<Option<Arc<SortedBlock>>> {
        self.ahead(0)
    }

    pub fn advance(&mut self) {
        self.at += 1;
    }

    /// Moves on from the `current` block if the rows with `key` do.
    pub fn advance_within(&mut self, current: &SortedBlock, key: &KeyBound) -> Result<bool> {
        let goes_on = current.last == *key && self.next_starts_with(key)?;
        self.at += usize::from(goes_on);
        Ok(goes_on)
    }

    pub fn schema(&self) -> &'a Schema {
        &self.side.columns.schema
    }

    /// Whether the block after the current one starts with `key`.
    pub fn next_starts_with(&mut self, key: &KeyBound) -> Result<bool> {
        Ok(self.ahead(1)?.is_some_and(|next| next.first == *key))
    }

    fn ahead(&mut self, steps: usize) -> Result<Option<Arc<SortedBlock>>> {
        while self.at + steps >= self.recent.len() {
            if self.recent.len() >= BLOCKS_HELD && self.at > 0 {
                self.dropped = self.recent.pop_front().map(|span| span.last.clone());
                self.at -= 1;
            }
            let Some(span) = self.walk.next()? else { return Ok(None) };
            if self.floor.as_ref().is_none_or(|floor| span.last >= *floor) {
                self.recent.push_back(Arc::new(SortedBlock { keys: span.keys.with_whole_runs()?, ..span }));
            }
        }
        Ok(Some(self.recent[self.at + steps].clone()))
    }
}
