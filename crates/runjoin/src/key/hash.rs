//! Hashing keys.

use std::hash::{BuildHasher, Hasher};
use std::hint::select_unpredictable;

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
    /// The hash of each entry. Different seeds give unrelated hashes.
    pub fn hashes(&self, seed: u64) -> Vec<u64> {
        const NULL: u64 = 0x5851_F42D_4C95_7F2D;
        let (mut hashes, bytes_hasher) = (vec![mix(seed); self.len()], FixedState::with_seed(seed));
        let absorb = |hash: &mut u64, word: u64| *hash = mix(*hash ^ word).wrapping_add(hash.rotate_left(23));
        for part in &self.parts {
            let part = part.as_words(
                #[inline(always)]
                |bytes| {
                    let mut hasher = bytes_hasher.build_hasher();
                    hasher.write(bytes);
                    hasher.finish() as i64
                },
            );
            with_words!(part, words => match &part.nulls {
                None => hashes.iter_mut().zip(words).for_each(|(hash, &word)| absorb(hash, word as u64)),
                Some(nulls) => hashes.iter_mut().zip(words).zip(nulls).for_each(|((hash, &word), is_valid)| {
                    absorb(hash, select_unpredictable(is_valid, word as u64, NULL));
                }),
            });
        }
        hashes
    }
}
