//! The order of some keys, found by a parallel sample sort.

use std::ops::RangeInclusive;

use runjoin_arrays::bytes::{head, shared_len};
use runjoin_arrays::gather::Selection;
use runjoin_runtime::Result;
use runjoin_runtime::workers::Workers;

use crate::key::{Keys, Packing};

/// The memory that sorting takes for each entry: two copies of a word and a position, and the result.
pub const BYTES_PER_ENTRY: usize = 2 * size_of::<Item>() + 4;
/// Buckets of about this many entries are sorted within a core's own cache.
const BUCKET_ENTRIES: usize = 1 << 14;
const CHUNK_ENTRIES: RangeInclusive<usize> = 1 << 15..=1 << 18;

/// A word that orders as the key does, as far as it goes, above the entry's position.
type Item = u128;

fn position(item: Item) -> usize {
    item as u32 as usize
}

fn word(item: Item) -> u64 {
    (item >> 32) as u64
}

/// The entries of `keys` in ascending order, equal ones as they came.
/// `in_stretches` says that they are a few ascending stretches already.
pub fn permutation(keys: &Keys, in_stretches: bool, workers: &Workers) -> Result<Vec<u32>> {
    let step = (keys.len() / 16).clamp(*CHUNK_ENTRIES.start(), *CHUNK_ENTRIES.end());
    let slices = workers.map((0..keys.len()).step_by(step), |start| {
        keys.take(&Selection::range(start..keys.len().min(start + step)))
    })?;
    let packing = Packing::of(&slices.iter().collect::<Vec<_>>(), keys.parts.len(), true, workers)?;
    let skip = if packing.is_some() { 0 } else { shared_prefix(keys) };
    let chunks = workers.map(slices.iter().zip((0..).step_by(step)), |(slice, start)| {
        let mut words = vec![0; slice.len()];
        match &packing {
            Some(packing) => packing.coder(slice).code(0..slice.len(), &mut words),
            None => words
                .iter_mut()
                .enumerate()
                .for_each(|(entry, word)| *word = leading_word(slice, entry, skip)),
        }
        Ok(words
            .into_iter()
            .zip(start..)
            .map(|(word, entry): (_, usize)| Item::from(word) << 32 | entry as Item)
            .collect::<Vec<_>>())
    })?;
    let finish = |mut items: Vec<Item>| {
        if packing.is_none() {
            break_ties(keys, skip, &mut items);
        }
        items.into_iter().map(|item| item as u32).collect::<Vec<_>>()
    };
    if in_stretches {
        let mut items = chunks.concat();
        items.sort();
        return Ok(finish(items));
    }
    let buckets = (keys.len() / BUCKET_ENTRIES).next_power_of_two().min(512);
    if buckets == 1 {
        return Ok(finish(sorted(chunks.iter().flatten())));
    }

    const SAMPLES_PER_BUCKET: usize = 8;
    let step = keys.len() / (buckets * SAMPLES_PER_BUCKET);
    let mut sample: Vec<u64> =
        chunks.iter().flat_map(|chunk| chunk.iter().step_by(step)).map(|&item| word(item)).collect();
    sample.sort_unstable();
    let splitters: Vec<u64> = (1..buckets).map(|bucket| sample[bucket * sample.len() / buckets]).collect();
    let scattered = workers.map(chunks, |chunk| {
        let homes: Vec<u16> = chunk
            .iter()
            .map(|&item| splitters.partition_point(|&splitter| splitter <= word(item)) as u16)
            .collect();
        let mut counts = vec![0; buckets];
        homes.iter().for_each(|&home| counts[usize::from(home)] += 1);
        let mut out: Vec<Vec<Item>> = counts.into_iter().map(Vec::with_capacity).collect();
        chunk.into_iter().zip(homes).for_each(|(item, home)| out[usize::from(home)].push(item));
        Ok(out)
    })?;
    let orders = workers
        .map(0..buckets, |bucket| Ok(finish(sorted(scattered.iter().flat_map(|chunk| &chunk[bucket])))))?;
    drop(scattered);
    Ok(orders.concat())
}

/// Sorts by counting the words' leading bits, which mostly leaves only a few items with the same ones.
fn sorted<'a>(items: impl Iterator<Item = &'a Item> + Clone) -> Vec<Item> {
    let widen =
        |(low, high, len): (u64, u64, usize), &item| (low.min(word(item)), high.max(word(item)), len + 1);
    let (low, high, len) = items.clone().fold((u64::MAX, 0, 0), widen);
    let range = high.saturating_sub(low);
    let shift =
        (u64::BITS - range.leading_zeros()).saturating_sub(len.clamp(2, 2 * BUCKET_ENTRIES).ilog2() + 1);
    let slot = |item: Item| ((word(item) - low) >> shift) as usize;
    let mut next = vec![0u32; (range >> shift) as usize + 1];
    items.clone().for_each(|&item| next[slot(item)] += 1);
    let mut total = 0;
    next.iter_mut().for_each(|count| total += std::mem::replace(count, total));
    let mut out = vec![0; len];
    items.for_each(|&item| {
        out[next[slot(item)] as usize] = item;
        next[slot(item)] += 1;
    });
    if shift > 0 {
        out.chunk_by_mut(|&a, &b| slot(a) == slot(b)).for_each(<[Item]>::sort_unstable);
    }
    out
}

/// Sorts the items that have equal words by the rest of their keys, a word at a time: that reads each key a few
/// times, where comparing them would for every step of the sort.
fn break_ties(keys: &Keys, skip: usize, items: &mut [Item]) {
    const TEXT_BYTES: usize = 7;
    let is_tie = |a: &Item, b: &Item| a >> 32 == b >> 32;
    let first = usize::from(keys.parts[0].has_words() && keys.parts[0].nulls.is_none());
    let mut pending = Vec::new();
    for tied in items.chunk_by_mut(is_tie).filter(|tied| tied.len() > 1) {
        pending.push((tied, first, skip));
        while let Some((tied, index, offset)) = pending.pop() {
            let Some(part) = keys.parts.get(index) else { continue };
            for item in &mut *tied {
                let entry = position(*item);
                let rank: Item = match part.word(entry) {
                    _ if part.is_null(entry) => Item::from(!keys.nulls.first) << 65,
                    Some(word) => 1 << 64 | Item::from((word ^ i64::MIN) as u64),
                    None => {
                        // The last byte is the length, up to one more than a word holds.
                        let rest = &part.bytes(entry)[offset..];
                        1 << 64
                            | Item::from(
                                head(rest).swap_bytes() & !0xFF | rest.len().min(TEXT_BYTES + 1) as u64,
                            )
                    }
                };
                *item = rank << 32 | entry as Item;
            }
            tied.sort_unstable();
            for tied in tied.chunk_by_mut(is_tie).filter(|tied| tied.len() > 1) {
                let goes_on = !part.has_words() && usize::from(word(tied[0]) as u8) > TEXT_BYTES;
                pending.push(if goes_on { (tied, index, offset + TEXT_BYTES) } else { (tied, index + 1, 0) });
            }
        }
    }
}

/// How many bytes all text in the first part starts with, which therefore tell nothing.
fn shared_prefix(keys: &Keys) -> usize {
    let part = &keys.parts[0];
    let mut texts = (0..keys.len()).filter(|&entry| !part.is_null(entry)).map(|entry| part.bytes(entry));
    let first = texts.next().unwrap_or_default();
    texts.fold(first.len(), |shared, text| shared_len(&first[..shared], text))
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
        None => head(&part.bytes(entry)[skip..]).swap_bytes(),
    }
}
