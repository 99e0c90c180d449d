//! The lookup of a build side: from a key to the id of the first entry that has it.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use runjoin_arrays::gather::kernels::prefetch;
use runjoin_arrays::gather::{self, NO_ROW, Selection};
use runjoin_runtime::Result;
use runjoin_runtime::workers::Workers;
use runjoin_table::source::Block;

use super::groups::{BlockKeys, Groups};
use super::index::{Filling, HashIndex, VECTOR};
use crate::execution::input::Usage;
use crate::execution::job::Job;
use crate::key::{KeyCoder, KeyReader, Keys, NO_CODE, Packing, mix, scale};
use crate::plan::sample::with_unseen;

/// An index for fewer keys than there are entries has room for this many times the estimate, which skew makes too low.
const SPARE_ROOM: usize = 3;

/// How a key becomes one word.
enum Coding {
    /// Exactly, so equal codes are equal keys.
    Packed(Packing),
    /// By a masked hash, so a match is confirmed against the build keys.
    Hashed { build: Keys, mask: u64 },
}

pub struct HashTable {
    coding: Coding,
    index: HashIndex,
    pub groups: Groups,
}

impl HashTable {
    /// The most memory that building a table takes, beyond the rows themselves.
    pub fn bytes_needed(usage: &Usage, reader: &KeyReader) -> usize {
        let per_entry = HashIndex::BYTES_PER_KEY + Groups::BYTES_PER_ENTRY + 8 * reader.part_count();
        usage.entries * per_entry + 4 * usage.rows + usage.key_bytes
    }

    /// `with_rows` is whether the rows of each key will be asked for.
    pub fn build(job: &Job, blocks: Vec<Block>, reader: &KeyReader, with_rows: bool) -> Result<Self> {
        let workers = job
            .workers
            .at_most(blocks.iter().map(Block::rows).sum::<usize>() / job.sizes.block_rows.div_ceil(4));
        let mut chunks = workers.map(blocks, |block| distinct_entries(&block, reader))?;
        let mut entries = 0;
        for chunk in &mut chunks {
            chunk.first_id = entries as u32;
            entries += chunk.keys.len();
        }
        let keys: Vec<&Keys> = chunks.iter().map(|chunk| &chunk.keys).collect();
        let packing = Packing::of(&keys, reader.part_count(), reader.nulls.can_match(), &workers)?;
        let (span, coding) = match packing.filter(|_| job.hash_mask() == u64::MAX || keys.is_empty()) {
            Some(packing) => (packing.span(), Coding::Packed(packing)),
            None => (
                u64::MAX,
                Coding::Hashed { build: Keys::concat(&keys, &workers)?, mask: job.hash_mask() >> 1 },
            ),
        };
        // Where keys repeat, an index for the different ones is far smaller. Should the estimate prove low, it is made anew.
        let may_shrink = entries >= 2 * job.sizes.block_rows && !HashIndex::is_dense(entries, span);
        let longest = chunks.iter().map(|chunk| chunk.keys.len().min(VECTOR)).max().unwrap_or(0);
        let room = may_shrink.then(|| estimate_distinct(&chunks, entries, &workers)).transpose()?;
        let room = room
            .map(|distinct| SPARE_ROOM * distinct + workers.threads() * longest)
            .filter(|&room| 2 * room <= entries);
        let mut index = Filling::new(room.unwrap_or(entries), span, &workers)?;
        if !fill(&index, room, &coding, &mut chunks, &workers)? {
            drop(index);
            index = Filling::new(entries, span, &workers)?;
            fill(&index, None, &coding, &mut chunks, &workers)?;
        }
        Ok(Self { coding, index: index.finish(), groups: Groups::new(chunks, entries, with_rows, &workers)? })
    }

    /// The range of words in part `index` of the build keys, if known.
    pub fn range(&self, index: usize) -> Option<std::ops::RangeInclusive<i64>> {
        match &self.coding {
            Coding::Packed(packing) => Some(packing.range(index)),
            Coding::Hashed { .. } => None,
        }
    }

    /// The id that each entry of `keys` matches, or [`NO_ROW`].
    pub fn look_up(&self, keys: &Keys, mostly_misses: bool) -> Vec<u32> {
        let (mut ids, mut codes) = (Vec::with_capacity(keys.len() + 1), [0; VECTOR]);
        let coded = self.coding.codes(keys);
        for vector in vectors(keys.len()) {
            let codes = coded.get(vector.clone(), &mut codes);
            ids.resize(vector.end, 0);
            self.index.look_up(codes, mostly_misses, &mut ids[vector.clone()]);
            if let Coding::Hashed { build, .. } = &self.coding {
                for i in mismatches(keys, vector.start, build, &ids[vector.clone()]) {
                    ids[vector.start + i] =
                        self.index.find(codes[i], |id| keys.same(vector.start + i, build, id as usize));
                }
            }
        }
        ids
    }
}

/// Inserts the keys of `chunks`, and gives whether they fitted the `room`, if that is for fewer than all.
fn fill(
    index: &Filling,
    room: Option<usize>,
    coding: &Coding,
    chunks: &mut [BlockKeys],
    workers: &Workers,
) -> Result<bool> {
    // A vector counts whole until its repeats are known, so that the index is never full.
    let taken = AtomicUsize::new(0);
    let fitted = workers.map(chunks, |BlockKeys { keys, first_id, ids, .. }| {
        if room.is_some_and(|room| taken.load(Relaxed) > room) {
            return Ok(false);
        }
        let (mut codes, coded) = ([0; VECTOR], coding.codes(keys));
        *ids = None;
        for vector in vectors(keys.len()) {
            let codes = coded.get(vector.clone(), &mut codes);
            if room.is_some_and(|room| taken.fetch_add(codes.len(), Relaxed) + codes.len() > room) {
                return Ok(false);
            }
            let same = |i: usize, id: u32| match coding {
                Coding::Packed(_) => true,
                Coding::Hashed { build, .. } => keys.same(vector.start + i, build, id as usize),
            };
            let mut repeats = 0;
            index.insert(codes, *first_id + vector.start as u32, same, |i, existing| {
                ids.get_or_insert_with(|| (*first_id..).take(keys.len()).collect())[vector.start + i] =
                    existing;
                repeats += 1;
            });
            if room.is_some() {
                taken.fetch_sub(repeats + codes.iter().filter(|&&code| code == NO_CODE).count(), Relaxed);
            }
        }
        Ok(true)
    })?;
    Ok(!fitted.contains(&false))
}

/// About how many different keys `chunks` have, from the collisions within a random sample of their `entries`.
fn estimate_distinct(chunks: &[BlockKeys], entries: usize, workers: &Workers) -> Result<usize> {
    // As with birthdays, d draws from n different keys have about d² / 2n equal pairs. With 6√n draws that is at
    // least 18, which gives n to within a quarter or so.
    let draws = 6 * entries.isqrt();
    let mut ids: Vec<u32> = (0..draws).map(|draw| scale(mix(mix(draw as u64)), entries) as u32).collect();
    ids.sort_unstable();
    let hashes = workers.map(chunks, |BlockKeys { keys, first_id, .. }| {
        let place = |id: u32| ids.partition_point(|&drawn| drawn < id);
        let own = ids[place(*first_id)..place(first_id + keys.len() as u32)].iter().map(|id| id - first_id);
        Ok(keys.take(&Selection::of_rows(own.collect()))?.hashes(0))
    })?;
    let mut hashes = hashes.concat();
    hashes.sort_unstable();
    Ok(with_unseen(hashes.chunk_by(u64::eq).map(<[u64]>::len)) as usize)
}

impl Coding {
    fn codes(&self, keys: &Keys) -> Codes<'_> {
        match self {
            Self::Packed(packing) => Codes::Packed(packing.coder(keys)),
            Self::Hashed { mask, .. } => {
                let mut codes = keys.hashes(0);
                codes.iter_mut().for_each(|code| *code &= mask);
                if let Some(matchable) = keys.matchable() {
                    (!matchable.inner()).set_indices().for_each(|entry| codes[entry] = NO_CODE);
                }
                Codes::Hashed(codes)
            }
        }
    }
}

/// The codes of one block's keys.
enum Codes<'a> {
    Packed(KeyCoder<'a>),
    Hashed(Vec<u64>),
}

impl Codes<'_> {
    fn get<'a>(&'a self, entries: Range<usize>, buffer: &'a mut [u64; VECTOR]) -> &'a [u64] {
        match self {
            Self::Packed(coder) => {
                let codes = &mut buffer[..entries.len()];
                coder.code(entries, codes);
                codes
            }
            Self::Hashed(codes) => &codes[entries],
        }
    }
}

fn vectors(len: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len).step_by(VECTOR).map(move |start| start..len.min(start + VECTOR))
}

/// A block's keys, with each run and each dictionary entry in use appearing once.
fn distinct_entries(block: &Block, reader: &KeyReader) -> Result<BlockKeys> {
    let keys = reader.read(block)?.with_long_runs()?;
    let chunk = |keys, entry_of_row| BlockKeys {
        usable: reader.usable(&keys),
        keys,
        entry_of_row,
        first_id: 0,
        ids: None,
    };
    let Some(array) = reader.dictionary(block)?.filter(|_| keys.ends.is_none()) else {
        return Ok(chunk(keys, None));
    };
    let (values, codes) = gather::entries(&array)?;
    if values.len() > block.rows() / 2 {
        return Ok(chunk(keys, None));
    }
    let (mut entry_of_code, mut first_rows) = (vec![NO_ROW; values.len() + 1], Vec::new());
    let entry_of_row = codes.indices().iter().enumerate().map(|(row, &code)| {
        let entry = &mut entry_of_code[(code as usize).min(values.len())];
        if *entry == NO_ROW {
            *entry = first_rows.len() as u32;
            first_rows.push(row as u32);
        }
        *entry
    });
    let entry_of_row = Some(entry_of_row.collect());
    Ok(chunk(keys.take(&Selection::of_rows(first_rows))?, entry_of_row))
}

/// The positions in `ids` whose build key, for all its equal hash, is not entry `start + position` of `keys`.
fn mismatches(keys: &Keys, start: usize, build: &Keys, ids: &[u32]) -> Vec<usize> {
    const AHEAD: usize = 12;
    const CACHED_KEYS: usize = 1 << 14;
    let (mut found, mut count) = ([(0u32, 0u32); VECTOR], 0);
    for (i, &id) in ids.iter().enumerate() {
        found[count % VECTOR] = (i as u32, id);
        count += usize::from(id != NO_ROW);
    }
    let found = &found[..count];
    let id_at = |position: usize| found[position.min(count - 1)].1 as usize;
    let mut wrong = Vec::new();
    for (own, theirs) in keys.parts.iter().zip(&build.parts) {
        // A null that matches nothing has no code, and so was not found.
        let has_nulls = keys.nulls.can_match() && (own.nulls.is_some() || theirs.nulls.is_some());
        let (is_far, has_bytes) = (theirs.len() > CACHED_KEYS, !own.has_words());
        (0..count.min(2 * AHEAD)).for_each(|position| theirs.prefetch(id_at(position)));
        for (position, &(i, id)) in found.iter().enumerate() {
            // First where the string lies, and once that has arrived, the string.
            if is_far {
                theirs.prefetch(id_at(position + 2 * AHEAD));
            }
            if is_far && has_bytes {
                let later = theirs.bytes(id_at(position + AHEAD));
                prefetch(later, 0);
                prefetch(later, later.len().saturating_sub(1));
            }
            let (entry, id) = (start + i as usize, id as usize);
            let is_same =
                if has_nulls { own.same(entry, theirs, id) } else { own.same_value(entry, theirs, id) };
            if !is_same {
                wrong.push(i as usize);
            }
        }
    }
    wrong
}
