//! The order of some keys, found by a parallel sample sort.

use crate::error::Result;
use crate::key::{Keys, Packing};
use crate::workers::Workers;

/// The memory that sorting takes for each entry: two copies of a word and a position, and the result.
pub const BYTES_PER_ENTRY: usize = 2 * size_of::<Item>() + 4;
/// Buckets of about this many entries are sorted within a core's own cache.
const BUCKET_ENTRIES: usize = 1 << 14;
const CHUNK_ENTRIES: usize = 1 << 18;

/// A word that orders as the key does, as far as it goes, above the entry's position.
type Item = u128;

fn position(item: Item) -> usize {
    item as u32 as usize
}

/// The entries of `keys` in ascending order, equal ones as they came.
/// `in_stretches` says that they are a few ascending stretches already.
pub fn permutation(keys: &Keys, in_stretches: bool, workers: &Workers) -> Result<Vec<u32>> {
    let packing = Packing::of(&[keys], keys.parts.len(), true, workers)?;
    let skip = if packing.is_some() { 0 } else { shared_prefix(keys) };
    let items = |start: usize| {
        let entries = start..keys.len().min(start + CHUNK_ENTRIES);
        let mut words = vec![0; entries.len()];
        match &packing {
            Some(packing) => packing.code(keys, entries.clone(), &mut words),
            None => words
                .iter_mut()
                .zip(entries.clone())
                .for_each(|(word, entry)| *word = leading_word(keys, entry, skip)),
        }
        words
            .into_iter()
            .zip(entries)
            .map(|(word, entry)| Item::from(word) << 32 | entry as Item)
            .collect::<Vec<_>>()
    };
    let sort = |mut items: Vec<Item>| {
        if in_stretches {
            items.sort()
        } else {
            items.sort_unstable()
        }
        if packing.is_none() {
            for tied in items.chunk_by_mut(|a, b| a >> 32 == b >> 32) {
                tied.sort_by(|&a, &b| keys.compare(position(a), keys, position(b)));
            }
        }
        items.into_iter().map(|item| item as u32).collect::<Vec<_>>()
    };
    let chunks = workers.map((0..keys.len()).step_by(CHUNK_ENTRIES), |start| Ok(items(start)))?;
    let buckets = (keys.len() / BUCKET_ENTRIES).next_power_of_two().min(512);
    if in_stretches || buckets == 1 {
        return Ok(sort(chunks.concat()));
    }

    const SAMPLES_PER_BUCKET: usize = 8;
    let step = keys.len() / (buckets * SAMPLES_PER_BUCKET);
    let mut sample: Vec<u64> =
        chunks.iter().flat_map(|chunk| chunk.iter().step_by(step)).map(|item| (item >> 32) as u64).collect();
    sample.sort_unstable();
    let splitters: Vec<u64> = (1..buckets).map(|bucket| sample[bucket * sample.len() / buckets]).collect();
    let scattered = workers.map(chunks, |chunk| {
        let homes: Vec<u16> = chunk
            .iter()
            .map(|item| splitters.partition_point(|&splitter| splitter <= (item >> 32) as u64) as u16)
            .collect();
        let mut counts = vec![0; buckets];
        homes.iter().for_each(|&home| counts[usize::from(home)] += 1);
        let mut out: Vec<Vec<Item>> = counts.into_iter().map(Vec::with_capacity).collect();
        chunk.into_iter().zip(homes).for_each(|(item, home)| out[usize::from(home)].push(item));
        Ok(out)
    })?;
    let sorted = workers.map(0..buckets, |bucket| {
        Ok(sort(scattered.iter().map(|chunk| &chunk[bucket][..]).collect::<Vec<_>>().concat()))
    })?;
    drop(scattered);
    Ok(sorted.concat())
}

/// How many bytes all text in the first part starts with, which therefore tell nothing.
fn shared_prefix(keys: &Keys) -> usize {
    let part = &keys.parts[0];
    let mut texts = (0..keys.len()).filter(|&entry| !part.is_null(entry)).map(|entry| part.bytes(entry));
    let first = texts.next().unwrap_or_default();
    texts.fold(first.len(), |shared, text| {
        first[..shared].iter().zip(text).take_while(|(a, b)| a == b).count()
    })
}

/// A word that never orders two keys against their own order.
fn leading_word(keys: &Keys, entry: usize, skip: usize) -> u64 {
    let part = &keys.parts[0];
    match part.word(entry) {
        _ if part.is_null(entry) => {
            if keys.nulls.first {
                0
            } else {
                u64::MAX
            }
        }
        Some(word) => (word ^ i64::MIN) as u64,
        None => {
            let (text, mut word) = (&part.bytes(entry)[skip..], [0; 8]);
            word[..text.len().min(8)].copy_from_slice(&text[..text.len().min(8)]);
            u64::from_be_bytes(word)
        }
    }
}
