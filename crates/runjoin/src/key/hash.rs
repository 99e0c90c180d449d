//! Hashing keys.

use std::hash::{BuildHasher, Hasher};
use std::ops::Range;

use foldhash::fast::FixedState;

use super::Keys;
use super::part::with_words;

/// Spreads a word's bits over the whole result.
#[inline(always)]
pub fn mix(word: u64) -> u64 {
    let product = u128::from(word ^ 0x243F_6A88_85A3_08D3) * 0x9E37_79B9_7F4A_7C15;
    (product >> 64) as u64 ^ product as u64
}

/// Maps a hash onto `0..count` by its high bits.
#[inline(always)]
pub fn scale(hash: u64, count: usize) -> usize {
    ((u128::from(hash) * count as u128) >> 64) as usize
}

impl Keys {
    /// Fills `out` with the hashes of `entries`. Different seeds give unrelated hashes.
    pub fn hash(&self, entries: Range<usize>, seed: u64, out: &mut [u64]) {
        out.fill(mix(seed));
        let bytes_hasher = FixedState::with_seed(seed);
        for part in &self.parts {
            let hash_bytes = |entry: usize| {
                let mut hasher = bytes_hasher.build_hasher();
                hasher.write(part.bytes(entry));
                hasher.finish()
            };
            let absorb =
                |hash: &mut u64, word: u64| *hash = mix(*hash ^ word).wrapping_add(hash.rotate_left(23));
            if part.nulls.is_some() {
                const NULL: u64 = 0x5851_F42D_4C95_7F2D;
                for (hash, entry) in out.iter_mut().zip(entries.clone()) {
                    let word = || part.word(entry).map_or_else(|| hash_bytes(entry), |word| word as u64);
                    absorb(hash, if part.is_null(entry) { NULL } else { word() });
                }
                continue;
            }
            with_words!(part,
                words => out.iter_mut().zip(&words[entries.clone()]).for_each(|(hash, &word)| absorb(hash, word as u64)),
                _ => out.iter_mut().zip(entries.clone()).for_each(|(hash, entry)| absorb(hash, hash_bytes(entry)))
            );
        }
    }
}
