//! A Bloom filter that keeps all of a key's bits in one word.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use multiversion::multiversion;
use runjoin_arrays::gather::bits::flagged;
use runjoin_arrays::gather::kernels::prefetch;

use crate::key::scale;

pub struct Filter(Vec<AtomicU64>);

#[inline(always)]
fn bits(hash: u64) -> u64 {
    1 << (hash & 63) | 1 << (hash >> 6 & 63) | 1 << (hash >> 12 & 63)
}

impl Filter {
    /// At this size, about one absent key in a hundred passes.
    pub const BYTES_PER_KEY: usize = 2;

    pub fn new(bytes: usize) -> Self {
        Self((0..bytes / 8 + 1).map(|_| AtomicU64::new(0)).collect())
    }

    pub fn bytes(&self) -> usize {
        8 * self.0.len()
    }

    /// Threads may insert at once.
    pub fn insert(&self, hashes: &[u64]) {
        for (i, &hash) in hashes.iter().enumerate() {
            prefetch(&self.0, scale(hashes.get(i + 16).copied().unwrap_or(hash), self.0.len()));
            self.0[scale(hash, self.0.len())].fetch_or(bits(hash), Relaxed);
        }
    }

    #[inline]
    pub fn insert_alone(&mut self, hash: u64) {
        let word = scale(hash, self.0.len());
        *self.0[word].get_mut() |= bits(hash);
    }

    /// Writes the positions of the hashes that may have been inserted, and returns how many they are.
    /// `positions` has room for all, and for a multiple of eight.
    pub fn sieve(&self, hashes: &[u64], positions: &mut [u32]) -> usize {
        sieve(&self.0, hashes, positions)
    }
}

#[multiversion(targets("x86_64+avx2+bmi2+popcnt"))]
fn sieve(words: &[AtomicU64], hashes: &[u64], positions: &mut [u32]) -> usize {
    // The words are fetched in a loop of their own, short enough for many fetches to overlap.
    const STEP: usize = 256;
    let (mut fetched, mut flags) = ([0; STEP], vec![0; hashes.len()]);
    for (flags, hashes) in flags.chunks_mut(STEP).zip(hashes.chunks(STEP)) {
        for (word, &hash) in fetched.iter_mut().zip(hashes) {
            *word = words[scale(hash, words.len())].load(Relaxed);
        }
        for ((flag, &word), &hash) in flags.iter_mut().zip(&fetched).zip(hashes) {
            *flag = u8::from(bits(hash) & !word == 0);
        }
    }
    flagged(&flags, positions)
}
