//! Seeded random types, values and arrays.

mod arrays;
mod types;
mod values;

use std::ops::Range;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

pub use types::{plain, run_end_encoded};
pub use values::{holds, nearest};

/// A source of random test data. One seed always gives the same.
pub struct Gen(StdRng);

impl Gen {
    /// The generator for `seed`.
    pub fn new(seed: u64) -> Self {
        Self(StdRng::seed_from_u64(seed))
    }

    /// A number under `end`, or 0 if that is 0.
    pub fn below(&mut self, end: usize) -> usize {
        self.0.random_range(0..end.max(1))
    }

    /// True once in `times`.
    pub fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == 0
    }

    /// One of `choices`.
    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// Puts `items` in a random order.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        items.shuffle(&mut self.0);
    }

    /// A part of `0..len`, perhaps empty.
    pub fn range(&mut self, len: usize) -> Range<usize> {
        let start = self.below(len + 1);
        start..start + self.below(len - start + 1)
    }

    /// `0..len` cut into consecutive pieces, some of them empty.
    pub fn cuts(&mut self, len: usize) -> Vec<Range<usize>> {
        let count = self.pick(&[0, 0, 1, 2, 5, len.min(24)]);
        let mut ends: Vec<usize> = (0..count).map(|_| self.below(len + 1)).chain([0, len]).collect();
        ends.sort_unstable();
        ends.windows(2).map(|pair| pair[0]..pair[1]).collect()
    }

    fn bytes(&mut self, count: usize) -> Vec<u8> {
        (0..count).map(|_| self.0.random()).collect()
    }
}
