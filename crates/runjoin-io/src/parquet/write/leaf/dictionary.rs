//! The distinct values of a chunk, and of a column that many chunks are picked from.

use std::hash::BuildHasher;
use std::sync::LazyLock;

use arrow_array::{Array, ArrayRef};
use arrow_schema::Field;
use foldhash::fast::RandomState;
use runjoin::Result;
use runjoin_arrays::bytes;
use runjoin_arrays::gather::{Allowance, Column, NO_ROW, Selection, prefetch};

use super::values::{Flat, PresentValues, ValueLayout, is_hash, with_values};
use crate::parquet::format::page::{PageInfo, encoding, kind};
use crate::parquet::write::compress::{Compressor, FinishedPage, Tail};
use crate::parquet::write::convert::to_stored;

/// The values encoded at a time, between which the dictionary is judged.
pub const STEP: usize = 4096;
/// Readers hold a dictionary whole.
pub const DICTIONARY_BYTES: usize = 16 << 20;
/// One for all dictionaries, so that fingerprints carry over from one to another.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);
/// A table with fewer slots is kept sparse, so that nearly every value is found at the first try.
const SMALL_TABLE: usize = 1 << 14;
/// A larger table has left a core's own cache by the time that the other columns have had their turns.
const CACHED_SLOTS: usize = 1 << 14;
/// The values looked up at a time.
const BATCH: usize = 256;
/// Each time that the prefix gets shorter, all ranks are made again.
const LONGEST_PREFIX: usize = 64;
/// 2^64 over the golden ratio. Its multiples spread consecutive numbers more evenly than chance would.
const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// Distinct values, numbered in the order they came. Some readers go wrong if an entry appears twice.
pub struct Dictionary {
    layout: ValueLayout,
    /// The contents of the dictionary page.
    plain: Vec<u8>,
    /// Where each entry starts in `plain`, and where the last one ends. Only for those that vary in length.
    starts: Vec<usize>,
    ranks: Vec<u64>,
    /// How many bytes all entries of varying length start with. Their ranks are of what follows.
    prefix: usize,
    fingerprints: Vec<u64>,
    /// An open-addressed table of codes, [`NO_ROW`] where it is empty.
    slots: Vec<u32>,
    /// How many of the entries are in `slots`.
    indexed: usize,
    /// Whether slots are chosen by [`HASHER`], which is so once the values have crowded together without it.
    is_scrambled: bool,
}

impl Dictionary {
    pub fn new(layout: ValueLayout) -> Self {
        let (plain, ranks, fingerprints, indexed, is_scrambled) = Default::default();
        Self {
            layout,
            plain,
            starts: vec![0],
            ranks,
            prefix: LONGEST_PREFIX,
            fingerprints,
            slots: vec![NO_ROW; 16],
            indexed,
            is_scrambled,
        }
    }

    pub fn len(&self) -> usize {
        self.ranks.len()
    }

    /// The size of its page before compression.
    pub fn bytes(&self) -> usize {
        self.plain.len()
    }

    pub fn memory(&self) -> usize {
        let words = self.starts.capacity() + self.ranks.capacity() + self.fingerprints.capacity();
        self.plain.capacity() + 8 * words + size_of_val(&self.slots[..])
    }

    /// An entry in the PLAIN encoding.
    #[inline]
    pub fn plain(&self, code: usize) -> &[u8] {
        match self.layout.width {
            Some(width) => &self.plain[code * width..][..width],
            None => &self.plain[self.starts[code]..self.starts[code + 1]],
        }
    }

    /// The length of an entry of varying length.
    #[inline]
    pub fn text_bytes(&self, code: u32) -> usize {
        self.starts[code as usize + 1] - self.starts[code as usize] - 4
    }

    pub fn page(&self, compressor: &mut Compressor) -> Result<FinishedPage> {
        let values = self.len() as u32;
        let info =
            PageInfo { kind: kind::DICTIONARY, encoding: encoding::PLAIN, values, ..PageInfo::default() };
        compressor.page(info, &self.plain, Tail::default())
    }

    /// Appends the code of each row of `array` to `codes`, or [`NO_ROW`] for a null. Returns how many were new.
    pub fn add_array(&mut self, array: &ArrayRef, field: &Field, codes: &mut Vec<u32>) -> Result<usize> {
        let flat = Flat::of_present(array, self.layout, field)?;
        let Some(nulls) = array.nulls() else {
            return Ok(with_values!(&flat, values => self.add_all(values, codes)));
        };
        let (mut present, start) = (Vec::new(), codes.len());
        let added = with_values!(&flat, values => self.add_all(values, &mut present));
        codes.resize(start + array.len(), NO_ROW);
        nulls.valid_indices().zip(present).for_each(|(row, code)| codes[start + row] = code);
        Ok(added)
    }

    /// Appends the code of each of `values` to `codes`. Returns how many were new.
    pub fn add_all<V: PresentValues>(&mut self, values: &V, codes: &mut Vec<u32>) -> usize {
        if self.indexed < self.len() {
            self.grow();
        }
        let (hasher, before) = (&*HASHER, self.len());
        let mut fingerprints = [0; BATCH];
        for start in (0..values.len()).step_by(BATCH) {
            // Hashing apart from probing lets the processor overlap the probes' cache misses.
            let fingerprints = &mut fingerprints[..BATCH.min(values.len() - start)];
            (start..)
                .zip(&mut *fingerprints)
                .for_each(|(index, out)| *out = values.fingerprint(index, hasher));
            if self.slots.len() > CACHED_SLOTS {
                let slots = fingerprints.iter().map(|&fingerprint| self.slot_of(fingerprint));
                slots.clone().for_each(|slot| prefetch(&self.slots, slot));
                slots.for_each(|slot| {
                    prefetch(&self.fingerprints, (self.slots[slot] as usize).min(self.len()))
                });
            }
            let mut steps = 0;
            codes.extend((start..).zip(&*fingerprints).map(|(index, &fingerprint)| {
                let mut slot = self.slot_of(fingerprint);
                loop {
                    slot &= self.slots.len() - 1;
                    let code = self.slots[slot];
                    match self.fingerprints.get(code as usize) {
                        None => break self.insert(slot, fingerprint, values.rank(index), values.get(index)),
                        Some(&known) if known != fingerprint => {}
                        _ if !is_hash::<V>(fingerprint)
                            || bytes::same(self.get(code as usize), values.get(index)) =>
                        {
                            break code;
                        }
                        _ => {}
                    }
                    (slot, steps) = (slot + 1, steps + 1);
                }
            }));
            if steps > BATCH && !std::mem::replace(&mut self.is_scrambled, true) {
                self.index(self.slots.len());
            }
        }

        self.len() - before
    }

    /// Like [`Self::add_all`] for values that are known to be new, which saves looking for them.
    pub fn add_new(&mut self, values: &impl PresentValues, codes: &mut Vec<u32>) -> usize {
        let hasher = &*HASHER;
        codes.extend(self.len() as u32..(self.len() + values.len()) as u32);
        for index in 0..values.len() {
            self.append(values.fingerprint(index, hasher), values.rank(index), values.get(index));
        }
        values.len()
    }

    /// Appends the code of each of `entries` of `source` to `codes`. If they are `known_new`, that saves
    /// looking for them.
    pub fn add_entries(&mut self, source: &Self, entries: &[u32], known_new: bool, codes: &mut Vec<u32>) {
        if !known_new {
            self.add_all(&Picked(source, entries), codes);
            return;
        }
        codes.extend(self.len() as u32..(self.len() + entries.len()) as u32);
        const AHEAD: usize = 12;
        let entry_at = |position: usize| entries[position.min(entries.len() - 1)] as usize;
        for (position, entry) in entries.iter().map(|&entry| entry as usize).enumerate() {
            prefetch(&source.starts, entry_at(position + 2 * AHEAD));
            let later = entry_at(position + AHEAD);
            prefetch(&source.fingerprints, later);
            prefetch(&source.ranks, later);
            prefetch(source.plain(later), 0);
            self.append(source.fingerprints[entry], source.ranks[entry], source.get(entry));
        }
    }

    #[inline]
    fn slot_of(&self, fingerprint: u64) -> usize {
        let hash =
            if self.is_scrambled { HASHER.hash_one(fingerprint) } else { fingerprint.wrapping_mul(GOLDEN) };
        (hash >> (self.slots.len().leading_zeros() + 1 + u64::BITS - usize::BITS)) as usize
    }

    /// The rank of a new entry of varying length.
    #[inline]
    fn rank_after_prefix(&mut self, value: &[u8]) -> u64 {
        let first = if self.len() == 0 { value } else { self.get(0) };
        let shared = bytes::shared_len(&first[..self.prefix.min(first.len())], value);
        let rank = |value: &[u8]| bytes::head(&value[shared..]).swap_bytes();
        if std::mem::replace(&mut self.prefix, shared) > shared {
            self.ranks = (0..self.len()).map(|code| rank(self.get(code))).collect();
        }
        rank(value)
    }

    #[inline]
    fn append(&mut self, fingerprint: u64, mut rank: u64, value: &[u8]) {
        if self.layout.width.is_none() {
            rank = self.rank_after_prefix(value);
            self.plain.extend_from_slice(&(value.len() as u32).to_le_bytes());
            self.starts.push(self.plain.len() + value.len());
        }
        self.plain.extend_from_slice(value);
        self.ranks.push(rank);
        self.fingerprints.push(fingerprint);
    }

    #[inline]
    fn insert(&mut self, slot: usize, fingerprint: u64, rank: u64, value: &[u8]) -> u32 {
        let code = self.len() as u32;
        self.append(fingerprint, rank, value);
        (self.slots[slot], self.indexed) = (code, self.len());
        if self.len() * if self.slots.len() < SMALL_TABLE { 8 } else { 3 } > self.slots.len() {
            self.grow();
        }
        code
    }

    #[cold]
    fn grow(&mut self) {
        self.index((4 * self.slots.len()).max((4 * self.len()).next_power_of_two()));
    }

    /// Puts every entry into a new table of `slots`.
    fn index(&mut self, slots: usize) {
        (self.slots, self.indexed) = (vec![NO_ROW; slots], self.len());
        let mut steps = 0;
        for (code, &fingerprint) in self.fingerprints.iter().enumerate() {
            if steps > code + BATCH && !std::mem::replace(&mut self.is_scrambled, true) {
                return self.index(slots);
            }
            let mut slot = self.slot_of(fingerprint);
            while self.slots[slot] != NO_ROW {
                (slot, steps) = ((slot + 1) & (slots - 1), steps + 1);
            }
            self.slots[slot] = code as u32;
        }
    }
}

impl PresentValues for Dictionary {
    fn len(&self) -> usize {
        self.ranks.len()
    }

    #[inline]
    fn get(&self, code: usize) -> &[u8] {
        &self.plain(code)[if self.layout.width.is_none() { 4 } else { 0 }..]
    }

    #[inline]
    fn rank(&self, code: usize) -> u64 {
        self.ranks[code]
    }

    fn fingerprint(&self, code: usize, _: &RandomState) -> u64 {
        self.fingerprints[code]
    }
}

/// Some entries of a dictionary.
struct Picked<'a>(&'a Dictionary, &'a [u32]);

impl PresentValues for Picked<'_> {
    fn len(&self) -> usize {
        self.1.len()
    }

    fn get(&self, index: usize) -> &[u8] {
        self.0.get(self.1[index] as usize)
    }

    fn rank(&self, index: usize) -> u64 {
        self.0.ranks[self.1[index] as usize]
    }

    fn fingerprint(&self, index: usize, _: &RandomState) -> u64 {
        self.0.fingerprints[self.1[index] as usize]
    }
}

/// A column as a dictionary, and the code of each of its rows.
pub struct Coding {
    pub(super) dictionary: Dictionary,
    /// [`NO_ROW`] for a null.
    codes: Vec<u32>,
}

impl Coding {
    /// The coding of `source` as it is stored in `field`, unless it has more than `entries` distinct values or would exceed `memory`.
    pub fn of(
        source: &Column,
        field: &Field,
        layout: ValueLayout,
        entries: usize,
        memory: usize,
    ) -> Option<Self> {
        let code_bytes = size_of::<u32>() * source.len();
        let memory = memory.checked_sub(code_bytes)?;
        let (mut dictionary, mut codes) = (Dictionary::new(layout), Vec::with_capacity(source.len()));
        for start in (0..source.len()).step_by(STEP) {
            let rows = Selection::range(start..source.len().min(start + STEP));
            let mut allowance = Allowance { bytes: DICTIONARY_BYTES.min(memory / 4), compact: true };
            let taken = source.take(&rows, &mut allowance);
            let stored = taken.and_then(|array| to_stored(&array, field, &mut allowance));
            // A value that cannot be stored is an error only if its row is picked.
            if !stored.is_ok_and(|array| dictionary.add_array(&array, field, &mut codes).is_ok()) {
                return None;
            }
            if dictionary.len() > entries
                || dictionary.bytes() > DICTIONARY_BYTES
                || dictionary.memory() > memory
            {
                return None;
            }
        }
        // Nothing more is looked up in it.
        (dictionary.slots, dictionary.indexed) = (vec![NO_ROW; 16], 0);
        Some(Self { dictionary, codes })
    }

    /// The code of each of `rows`.
    pub fn codes_of(&self, rows: &[u32]) -> Vec<u32> {
        rows.iter().map(|&row| self.codes.get(row as usize).copied().unwrap_or(NO_ROW)).collect()
    }

    pub fn entries(&self) -> usize {
        self.dictionary.len()
    }

    pub fn dictionary_bytes(&self) -> usize {
        self.dictionary.bytes()
    }

    pub fn memory(&self) -> usize {
        self.dictionary.memory() + size_of_val(&self.codes[..])
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{StringArray, UInt64Array};

    use super::super::values::Order;
    use super::*;

    fn dictionary_of(array: ArrayRef, order: Order) -> (Dictionary, Vec<u32>) {
        let mut dictionary =
            Dictionary::new(ValueLayout { order, width: array.data_type().primitive_width() });
        let (field, mut codes) = (Field::new("", array.data_type().clone(), true), Vec::new());
        dictionary.add_array(&array, &field, &mut codes).unwrap();
        (dictionary, codes)
    }

    #[test]
    fn only_numbers_that_crowd_together_are_scrambled() {
        const FIBONACCI: u64 = 1_836_311_903;
        for (step, crowds) in [(1, false), (FIBONACCI, true)] {
            let twice = || (0..20_000).chain(0..20_000);
            let numbers = UInt64Array::from_iter_values(twice().map(|code| u64::from(code) * step));
            let (dictionary, codes) = dictionary_of(Arc::new(numbers), Order::Unsigned);
            assert_eq!((dictionary.is_scrambled, codes), (crowds, twice().collect()));
        }
    }

    #[test]
    fn ranks_follow_the_order_of_text_as_its_shared_prefix_shrinks() {
        let texts = ["customer number 27", "customer number 13", "customer name", "customers", "cu", "b", ""];
        for count in 2..=texts.len() {
            let (dictionary, _) =
                dictionary_of(Arc::new(StringArray::from(texts[..count].to_vec())), Order::Text);
            let mut codes: Vec<_> = (0..count).collect();
            codes.sort_by_key(|&code| (dictionary.rank(code), texts[code]));
            assert!(codes.is_sorted_by_key(|&code| texts[code]), "{codes:?}");
            assert_ne!(dictionary.rank(count - 1), dictionary.rank(0));
        }
    }
}
