//! Keys in ascending order: comparing, verifying and searching them.

use std::cmp::Ordering;
use std::ops::Range;

use multiversion::multiversion;

use super::{Keys, Part, Values};

/// One key by itself, as bytes that order as it does.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bound(Box<[u8]>);

impl Bound {
    pub fn len(&self) -> usize {
        self.0.len()
    }
}

impl Keys {
    /// How an entry compares with one of `other`, which may be of either side.
    #[inline]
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

    pub fn bound(&self, entry: usize) -> Bound {
        let mut bytes = Vec::with_capacity(16 * self.parts.len());
        self.parts.iter().for_each(|part| part.encode(entry, self.nulls.first, &mut bytes));
        bytes.extend(self.parts.iter().any(|part| part.is_null(entry)).then_some(self.nulls.rank));
        Bound(bytes.into())
    }

    /// Whether no entry is less than the one before it.
    pub fn ascend(&self) -> bool {
        match &self.parts[..] {
            [Part { values: Values::Narrow(words), nulls: None }] => words_ascend(words),
            [Part { values: Values::Word(words), nulls: None }] => words_ascend(words),
            _ => (1..self.len()).all(|entry| self.compare(entry - 1, self, entry).is_le()),
        }
    }

    /// Of ascending keys, the first entry that is not less than `bound`.
    pub fn first_from(&self, bound: &Bound) -> usize {
        gallop(0..self.len(), |entry| &self.bound(entry) < bound)
    }

    /// Of ascending keys, the first entry that is greater than `bound`.
    pub fn first_after(&self, bound: &Bound) -> usize {
        gallop(0..self.len(), |entry| &self.bound(entry) <= bound)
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
pub fn gallop(within: Range<usize>, before: impl Fn(usize) -> bool) -> usize {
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
