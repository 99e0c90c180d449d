//! From 64-bit codes to ids: an array where codes are dense, and otherwise buckets of one cache line each.
#![allow(unsafe_code)]

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use multiversion::multiversion;
use runjoin_arrays::gather::NO_ROW;
use runjoin_arrays::gather::bits::flagged;
use runjoin_arrays::gather::kernels::{fill_parts, prefetch, prefetch_to_write};
use runjoin_runtime::Result;
use runjoin_runtime::workers::Workers;

use super::bucket::{Bucket, Inserted};
use super::filter::Filter;
use crate::key::{NO_CODE, mix, scale};

/// With this many keys on average, about one bucket in twelve overflows into the next.
const KEYS_PER_BUCKET: usize = 3;
/// Codes this sparse still take no more room in an array than in buckets.
const DENSE_SPAN_PER_KEY: u64 = 6;
/// How many lookups ahead their memory is fetched.
const AHEAD: usize = 24;
/// Up to this size, a table or a bitmap stays in a core's own cache.
const CACHED_BYTES: usize = 256 << 10;
/// Codes are looked up this many at a time, so that they stay in the first-level cache.
pub const VECTOR: usize = 1024;

pub struct HashIndex {
    slots: Slots,
    span: u64,
    /// Made when most lookups first miss.
    sieve: OnceLock<Option<Sieve>>,
}

/// A cheaper test that most absent codes fail.
enum Sieve {
    /// A bit for each code, and a last word that stays empty.
    Exact(Vec<u64>),
    Bloom(Filter),
}

enum Slots {
    /// An id plus one for each code, and a last slot that stays empty.
    Dense(Vec<AtomicU32>),
    Sparse(Vec<Bucket>),
}

fn zeroed<T: Default + Send>(len: usize, workers: &Workers) -> Result<Vec<T>> {
    let step = (2 << 20) / size_of::<T>();
    let lens: Vec<usize> = (0..len).step_by(step).map(|start| step.min(len - start)).collect();
    fill_parts(&lens, workers, |part, out| out.extend((0..lens[part]).map(|_| T::default())))
}

impl HashIndex {
    /// The most memory that an index and its filter take for each key.
    pub const BYTES_PER_KEY: usize = size_of::<Bucket>().div_ceil(KEYS_PER_BUCKET) + Filter::BYTES_PER_KEY;

    /// Whether `entries` codes below `span` are best kept in an array, whose size does not depend on their repeats.
    pub fn is_dense(entries: usize, span: u64) -> bool {
        span <= DENSE_SPAN_PER_KEY * entries as u64 + 4096
    }
}

/// An index that is being built. Lookups read whole vectors, which would race with an insert.
pub struct Filling(HashIndex);

impl Filling {
    /// Room for `keys` different codes, all below `span`.
    pub fn new(keys: usize, span: u64, workers: &Workers) -> Result<Self> {
        let slots = match HashIndex::is_dense(keys, span) {
            true => Slots::Dense(zeroed(span as usize + 1, workers)?),
            false => {
                // Within the cache, an overflow costs more than all the rest of a lookup.
                let roomy = keys.min(CACHED_BYTES / size_of::<Bucket>() / 2);
                Slots::Sparse(zeroed(roomy.max(keys / KEYS_PER_BUCKET) + 1, workers)?)
            }
        };
        Ok(Self(HashIndex { slots, span, sieve: OnceLock::new() }))
    }

    /// Stores `first_id + i` under `codes[i]`, unless that is [`NO_CODE`] or an id is there already of which
    /// `same(i, id)` holds. Then `duplicate(i, id)` is called. Threads may insert at once.
    pub fn insert(
        &self,
        codes: &[u64],
        first_id: u32,
        same: impl Fn(usize, u32) -> bool,
        mut duplicate: impl FnMut(usize, u32),
    ) {
        match &self.0.slots {
            Slots::Dense(slots) => {
                for (i, &code) in codes.iter().enumerate().filter(|(_, code)| **code != NO_CODE) {
                    prefetch(slots, codes.get(i + AHEAD).map_or(0, |&later| later as usize));
                    let (slot, id) = (&slots[code as usize], first_id + i as u32);
                    let stored = match slot.load(Relaxed) {
                        0 => slot.compare_exchange(0, id + 1, Relaxed, Relaxed).err(),
                        stored => Some(stored),
                    };
                    stored.inspect(|stored| duplicate(i, stored - 1));
                }
            }
            Slots::Sparse(buckets) => {
                // Those that find their bucket full go round again, by when the next has been fetched.
                let (flags, mut positions) =
                    (Vec::from_iter(codes.iter().map(|&code| u8::from(code != NO_CODE))), [0; VECTOR]);
                let count = flagged(&flags, &mut positions);
                let home = |&i: &u32| (i as usize, scale(mix(codes[i as usize]), buckets.len()));
                let mut pending: Vec<_> = positions[..count].iter().map(home).collect();
                while !pending.is_empty() {
                    pending.iter().take(AHEAD).for_each(|&(_, at)| prefetch_to_write(buckets, at));
                    let mut kept = 0;
                    for position in 0..pending.len() {
                        pending.get(position + AHEAD).inspect(|&&(_, at)| prefetch_to_write(buckets, at));
                        let (i, at) = pending[position];
                        match buckets[at].insert(codes[i], first_id + i as u32, |other| same(i, other)) {
                            Inserted::New => {}
                            Inserted::Duplicate(existing) => duplicate(i, existing),
                            Inserted::Full => {
                                (pending[kept], kept) = ((i, next_bucket(buckets, at)), kept + 1)
                            }
                        }
                    }
                    pending.truncate(kept);
                }
            }
        }
    }

    pub fn finish(self) -> HashIndex {
        self.0
    }
}

impl HashIndex {
    /// Fills `out` with the first id under each code, or [`NO_ROW`]. `mostly_misses` only affects speed.
    pub fn look_up(&self, codes: &[u64], mostly_misses: bool, out: &mut [u32]) {
        let Some(sieve) =
            mostly_misses.then(|| self.sieve.get_or_init(|| self.new_sieve()).as_ref()).flatten()
        else {
            return self.look_up_all(codes, out);
        };
        let (mut candidates, mut positions, mut ids) = ([0; VECTOR], [0; VECTOR], [0; VECTOR]);
        let passed = match sieve {
            Sieve::Exact(words) => sieve_exactly(words, codes, &mut positions),
            Sieve::Bloom(filter) => {
                candidates.iter_mut().zip(codes).for_each(|(hash, &code)| *hash = mix(code));
                filter.sieve(&candidates[..codes.len()], &mut positions)
            }
        };
        candidates
            .iter_mut()
            .zip(&positions[..passed])
            .for_each(|(code, &position)| *code = codes[position as usize]);
        self.look_up_all(&candidates[..passed], &mut ids[..passed]);
        out.fill(NO_ROW);
        positions.iter().zip(&ids[..passed]).for_each(|(&position, &id)| out[position as usize] = id);
    }

    fn look_up_all(&self, codes: &[u64], out: &mut [u32]) {
        match &self.slots {
            Slots::Dense(slots) => look_up_dense(slots, codes, out),
            #[cfg(target_arch = "x86_64")]
            Slots::Sparse(buckets)
                if is_x86_feature_detected!("avx2")
                    && is_x86_feature_detected!("bmi1")
                    && is_x86_feature_detected!("bmi2")
                    && is_x86_feature_detected!("popcnt") =>
            {
                // SAFETY: the processor has the instructions, and only a `Filling` inserts.
                unsafe { look_up_by_vectors(buckets, codes, out) }
            }
            Slots::Sparse(buckets) => look_up_sparse(buckets, codes, out, Bucket::first),
        }
    }

    fn new_sieve(&self) -> Option<Sieve> {
        match &self.slots {
            Slots::Dense(slots) if size_of_val(&slots[..]) > CACHED_BYTES => {
                let word = |slots: &[AtomicU32]| {
                    slots.iter().rfold(0, |word, slot| word << 1 | u64::from(slot.load(Relaxed) != 0))
                };
                Some(Sieve::Exact(slots.chunks(64).map(word).chain([0]).collect()))
            }
            Slots::Sparse(buckets)
                if self.span / 8
                    <= CACHED_BYTES.max(buckets.len() * KEYS_PER_BUCKET * Filter::BYTES_PER_KEY) as u64 =>
            {
                let mut words = vec![0; self.span as usize / 64 + 2];
                for code in buckets.iter().filter(|bucket| !bucket.is_empty()).flat_map(Bucket::codes) {
                    words[code as usize / 64] |= 1 << (code % 64);
                }
                Some(Sieve::Exact(words))
            }
            Slots::Sparse(buckets) if size_of_val(&buckets[..]) > CACHED_BYTES => {
                Some(Sieve::Bloom(filter_of(buckets)))
            }
            _ => None,
        }
    }

    /// The id under `code` of which `is_it` holds, or [`NO_ROW`]. For when the first was another key's.
    pub fn find(&self, code: u64, is_it: impl Fn(u32) -> bool) -> u32 {
        match &self.slots {
            Slots::Dense(_) => NO_ROW,
            Slots::Sparse(buckets) => find_from(buckets, scale(mix(code), buckets.len()), code, is_it),
        }
    }
}

fn next_bucket(buckets: &[Bucket], at: usize) -> usize {
    if at + 1 == buckets.len() { 0 } else { at + 1 }
}

fn find_from(buckets: &[Bucket], mut at: usize, code: u64, is_it: impl Fn(u32) -> bool) -> u32 {
    loop {
        match buckets[at].find(code, &is_it) {
            Some(id) => return id,
            None if !buckets[at].has_overflowed() => return NO_ROW,
            None => at = next_bucket(buckets, at),
        }
    }
}

#[inline(never)]
fn look_up_dense(slots: &[AtomicU32], codes: &[u64], out: &mut [u32]) {
    let Some(last) = slots.len().checked_sub(1) else { return };
    let id = move |code: u64| slots[(code as usize).min(last)].load(Relaxed).wrapping_sub(1);
    let mut done = 0;
    if size_of_val(slots) > 1 << 20 {
        done = codes.len().saturating_sub(AHEAD);
        codes.iter().take(AHEAD).for_each(|&code| prefetch(slots, (code as usize).min(last)));
        for ((out, &code), &later) in out.iter_mut().zip(codes).zip(&codes[codes.len() - done..]) {
            prefetch(slots, (later as usize).min(last));
            *out = id(code);
        }
    }
    out[done..].iter_mut().zip(&codes[done..]).for_each(|(out, &code)| *out = id(code));
}

/// Writes the positions of the codes whose bits are set, and returns how many they are.
#[multiversion(targets("x86_64+avx2+bmi2+popcnt"))]
fn sieve_exactly(words: &[u64], codes: &[u64], positions: &mut [u32; VECTOR]) -> usize {
    let (Some(last), mut flags) = (words.len().checked_sub(1), [0; VECTOR]) else { return 0 };
    for (flag, &code) in flags.iter_mut().zip(codes) {
        *flag = (words[(code as usize / 64).min(last)] >> (code % 64) & 1) as u8;
    }
    flagged(&flags[..codes.len()], positions)
}

/// # Safety
///
/// No thread may be inserting.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
unsafe fn look_up_by_vectors(buckets: &[Bucket], codes: &[u64], out: &mut [u32]) {
    // SAFETY: the caller's promise is the one needed.
    look_up_sparse(buckets, codes, out, |bucket, code| unsafe { bucket.first_by_vectors(code) });
}

#[inline(always)]
fn look_up_sparse(buckets: &[Bucket], codes: &[u64], out: &mut [u32], first: impl Fn(&Bucket, u64) -> u32) {
    let mut homes = [0u32; VECTOR + AHEAD];
    homes.iter_mut().zip(codes).for_each(|(home, &code)| *home = scale(mix(code), buckets.len()) as u32);
    homes[..AHEAD].iter().for_each(|&home| prefetch(buckets, home as usize));
    // The few that must go on to the next bucket are put off, so that this loop never mispredicts.
    let (mut goes_on, mut pending) = ([0; VECTOR], [0; VECTOR]);
    for (i, (&code, id)) in codes.iter().zip(out.iter_mut()).enumerate().take(VECTOR) {
        prefetch(buckets, homes[i + AHEAD] as usize);
        let bucket = &buckets[homes[i] as usize];
        *id = first(bucket, code);
        goes_on[i] = u8::from((*id == NO_ROW) & bucket.has_overflowed());
    }
    let count = flagged(&goes_on[..codes.len()], &mut pending);
    let pending = pending[..count].iter().map(|&i| i as usize);
    pending.clone().for_each(|i| prefetch(buckets, homes[i] as usize + 1));
    for i in pending {
        out[i] = find_from(buckets, next_bucket(buckets, homes[i] as usize), codes[i], |_| true);
    }
}

/// Buckets and filter words are both in the order of the hashes, so this reads and writes in sequence.
fn filter_of(buckets: &[Bucket]) -> Filter {
    let mut filter = Filter::new(buckets.len() * KEYS_PER_BUCKET * Filter::BYTES_PER_KEY);
    buckets.iter().flat_map(Bucket::codes).for_each(|code| filter.insert_alone(mix(code)));
    filter
}
