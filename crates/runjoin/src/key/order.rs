//! Keys in ascending order: comparing, verifying and searching them.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::BooleanBuffer;
use multiversion::multiversion;
use runjoin_arrays::bytes;
use runjoin_arrays::gather::bits::fall_bits;

use super::{KeyPart, Keys, PartValues};

/// One key by itself, as bytes that order as it does.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyBound(Arc<[u8]>);

impl KeyBound {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The least bound that is greater than this one. No key equals it.
    pub fn successor(&self) -> Self {
        Self(self.0.iter().copied().chain([0]).collect())
    }
}

impl Keys {
    /// How an entry compares with one of `other`, which may be of either side.
    #[inline(always)]
    pub fn compare(&self, entry: usize, other: &Self, other_entry: usize) -> Ordering {
        let mut has_null = false;
        for (own, theirs) in self.parts.iter().zip(&other.parts) {
            match own.compare(entry, theirs, other_entry, self.nulls.first) {
                Ordering::Equal => has_null |= own.is_null(entry),
                unequal => return unequal,
            }
        }
        if has_null { self.nulls.rank.cmp(&other.nulls.rank) } else { Ordering::Equal }
    }

    pub fn bound(&self, entry: usize) -> KeyBound {
        let mut bytes = Vec::with_capacity(16 * self.parts.len());
        self.encode(entry, &mut bytes);
        KeyBound(bytes.into())
    }

    fn encode(&self, entry: usize, out: &mut Vec<u8>) {
        self.parts.iter().for_each(|part| part.encode(entry, self.nulls.first, out));
        out.extend(self.parts.iter().any(|part| part.is_null(entry)).then_some(self.nulls.rank));
    }

    /// Whether no entry is less than the one before it.
    pub fn ascend(&self) -> bool {
        match &self.parts[..] {
            [KeyPart { values: PartValues::Narrow(words), nulls: None }] => words_ascend(words),
            [KeyPart { values: PartValues::Word(words), nulls: None }] => words_ascend(words),
            _ => {
                // Disorder mostly shows at once.
                let glance = self.len().min(16);
                (1..glance).all(|entry| self.compare(entry - 1, self, entry).is_le())
                    && (glance == self.len() || self.parts_ascend())
            }
        }
    }

    /// Goes a part at a time, each for the entries that the earlier ones leave tied with the next.
    fn parts_ascend(&self) -> bool {
        let mut tied = BooleanBuffer::new_set(self.len());
        for part in &self.parts {
            let mut bytes_fall = false;
            let still_tied = part.ties_by(
                &tied,
                #[inline(always)]
                |own, next| {
                    let order =
                        if bytes::same(own, next) { Ordering::Equal } else { bytes::compare(own, next) };
                    bytes_fall |= order.is_gt();
                    order.is_ne()
                },
            );
            let falls = match part {
                KeyPart { values: PartValues::Narrow(words), nulls: None } => {
                    (&tied & &fall_bits(words)).has_true()
                }
                KeyPart { values: PartValues::Word(words), nulls: None } => {
                    (&tied & &fall_bits(words)).has_true()
                }
                KeyPart { nulls: None, .. } => bytes_fall,
                _ => {
                    let decided = (&tied ^ &still_tied).slice(0, self.len() - 1);
                    decided
                        .set_indices()
                        .any(|entry| part.compare(entry, part, entry + 1, self.nulls.first).is_gt())
                }
            };
            if falls {
                return false;
            }
            tied = still_tied;
        }
        true
    }

    /// Of ascending keys, the first entry that is not less than `bound`.
    pub fn first_from(&self, bound: &KeyBound) -> usize {
        self.first_where(|own| own >= &bound.0[..])
    }

    /// Of ascending keys, the first entry that is greater than `bound`.
    pub fn first_after(&self, bound: &KeyBound) -> usize {
        self.first_where(|own| own > &bound.0[..])
    }

    fn first_where(&self, is_past: impl Fn(&[u8]) -> bool) -> usize {
        let mut bytes = Vec::new();
        let mut is_before = |entry: usize| {
            bytes.clear();
            self.encode(entry, &mut bytes);
            !is_past(&bytes)
        };
        // A bound is mostly near one of the ends.
        if self.len() == 0 || is_before(self.len() - 1) {
            self.len()
        } else {
            gallop(0..self.len() - 1, is_before)
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn words_ascend<T: Copy + Ord>(words: &[T]) -> bool {
    // Stretches without an exit compile to vector instructions; disorder still ends the search early.
    const STRETCH: usize = 2048;
    for start in (0..words.len()).step_by(STRETCH) {
        let stretch = &words[start..words.len().min(start + STRETCH + 1)];
        if stretch.iter().zip(&stretch[1..]).map(|(a, b)| usize::from(a > b)).sum::<usize>() > 0 {
            return false;
        }
    }
    true
}

/// The first index of `within` that is not `before`, in steps that grow with its distance from the start.
#[inline]
pub fn gallop(within: Range<usize>, mut before: impl FnMut(usize) -> bool) -> usize {
    let (mut low, mut high, mut step) = (within.start, within.end, 1);
    while low + step <= high {
        if !before(low + step - 1) {
            high = low + step - 1;
            break;
        }
        low += step;
        step *= 2;
    }
    while low < high {
        let middle = low + (high - low) / 2;
        if before(middle) { low = middle + 1 } else { high = middle }
    }
    low
}
