//! Counting distinct values in bounded memory.

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::tools::content::{Canonical, hash_of};

/// The most values kept, at which an estimate is typically within half a percent.
const MOST_KEPT: usize = 1 << 17;
const LEAST_KEPT: usize = 64;
/// What the map spends on a value when it has just doubled.
const KEPT_BYTES: usize = 64;

/// The values whose hashes end in `level` zeros: all at first, and half as many each time they are too many.
pub struct Distinct {
    /// The length of each, by its hash.
    kept: HashMap<u64, usize>,
    capacity: usize,
    level: u32,
}

impl Distinct {
    pub fn within(bytes: usize) -> Self {
        Self {
            kept: HashMap::default(),
            capacity: (bytes / KEPT_BYTES).clamp(LEAST_KEPT, MOST_KEPT),
            level: 0,
        }
    }

    /// Adds all but the nulls, hashing them before it takes the lock.
    pub fn add(shared: &Mutex<Self>, values: &Canonical) {
        let (mut hashed, known_level) =
            (values.map(|value| (hash_of(value), value.len())), shared.lock().level);
        hashed.retain(|&(hash, len)| len > 0 && hash.trailing_zeros() >= known_level);
        let Self { kept, capacity, level } = &mut *shared.lock();
        for (hash, len) in hashed {
            if hash.trailing_zeros() >= *level {
                kept.insert(hash, len - 1);
            }
            if kept.len() > *capacity {
                *level += 1;
                kept.retain(|hash, _| hash.trailing_zeros() >= *level);
            }
        }
    }

    pub fn is_exact(&self) -> bool {
        self.level == 0
    }

    /// How many values there are and, if they are text or binary, their bytes.
    pub fn estimate(&self) -> (u64, u64) {
        ((self.kept.len() as u64) << self.level, (self.kept.values().sum::<usize>() as u64) << self.level)
    }
}
