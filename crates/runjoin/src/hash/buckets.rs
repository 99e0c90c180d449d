//! From 64-bit codes to ids: an array where codes are dense, and otherwise buckets of one cache line each.

use std::hint::select_unpredictable;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use multiversion::multiversion;

use super::filter::Filter;
use crate::error::Result;
use crate::gather::NO_ROW;
use crate::gather::kernels::{fill_parts, prefetch};
use crate::key::{NO_CODE, mix, scale};
use crate::workers::Workers;

const SLOTS: usize = 5;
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

const LOCKED: u32 = 1 << 31;
const OVERFLOWED: u32 = 1 << 30;

/// Slots fill in order and never change. Ids are stored plus one, so that an empty slot gives [`NO_ROW`].
#[derive(Default)]
#[repr(C, align(64))]
pub struct Bucket {
    codes: [AtomicU64; SLOTS],
    ids: [AtomicU32; SLOTS],
    /// The number of slots filled, and the two flags.
    state: AtomicU32,
}

impl Bucket {
    fn filled(&self) -> usize {
        (self.state.load(Relaxed) & !OVERFLOWED) as usize
    }

    /// The first id stored under `code`, without a branch.
    #[inline(always)]
    fn first(&self, code: u64) -> u32 {
        let mut stored = 0;
        for slot in (0..SLOTS).rev() {
            stored = select_unpredictable(
                self.codes[slot].load(Relaxed) == code,
                self.ids[slot].load(Relaxed),
                stored,
            );
        }
        stored.wrapping_sub(1)
    }

    fn find(&self, code: u64, is_it: &impl Fn(u32) -> bool) -> Option<u32> {
        let slots = self.ids.iter().zip(&self.codes).map(|(id, code)| (id.load(Acquire), code.load(Relaxed)));
        slots.filter(|&(id, stored)| id != 0 && stored == code).map(|(id, _)| id - 1).find(|&id| is_it(id))
    }
}

pub struct Index {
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

impl Index {
    /// The most memory that an index and its filter take for each key.
    pub const BYTES_PER_KEY: usize = size_of::<Bucket>().div_ceil(KEYS_PER_BUCKET) + Filter::BYTES_PER_KEY;

    /// Room for `keys` codes, all below `span`.
    pub fn new(keys: usize, span: u64, workers: &Workers) -> Result<Self> {
        let slots = match span <= DENSE_SPAN_PER_KEY * keys as u64 + 4096 {
            true => Slots::Dense(zeroed(span as usize + 1, workers)?),
            false => {
                // Within the cache, an overflow costs more than all the rest of a lookup.
                let roomy = keys.min(CACHED_BYTES / size_of::<Bucket>() / 2);
                Slots::Sparse(zeroed(roomy.max(keys / KEYS_PER_BUCKET) + 1, workers)?)
            }
        };
        Ok(Self { slots, span, sieve: OnceLock::new() })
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
        for (i, &code) in codes.iter().enumerate() {
            let later = codes.get(i + AHEAD).copied().unwrap_or(code);
            let id = first_id + i as u32;
            let existing = match &self.slots {
                _ if code == NO_CODE => None,
                Slots::Dense(slots) => {
                    prefetch(slots, later as usize);
                    let slot = &slots[code as usize];
                    match slot.load(Relaxed) {
                        0 => {
                            slot.compare_exchange(0, id + 1, Relaxed, Relaxed).err().map(|stored| stored - 1)
                        }
                        stored => Some(stored - 1),
                    }
                }
                Slots::Sparse(buckets) => {
                    prefetch(buckets, scale(mix(later), buckets.len()));
                    insert_sparse(buckets, code, id, |other| same(i, other))
                }
            };
            if let Some(existing) = existing {
                duplicate(i, existing);
            }
        }
    }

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
            Slots::Sparse(buckets) => look_up_sparse(buckets, codes, out),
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
                for bucket in buckets {
                    let codes = bucket.codes[..bucket.filled()].iter().map(|code| code.load(Relaxed));
                    codes.for_each(|code| words[code as usize / 64] |= 1 << (code % 64));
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

#[inline(always)]
fn insert_sparse(buckets: &[Bucket], code: u64, id: u32, same: impl Fn(u32) -> bool) -> Option<u32> {
    let mut at = scale(mix(code), buckets.len());
    loop {
        let bucket = &buckets[at];
        let state = bucket.state.load(Acquire);
        if state & LOCKED != 0 {
            std::thread::yield_now();
            continue;
        }
        if bucket.first(code) != NO_ROW
            && let Some(existing) = bucket.find(code, &same)
        {
            return Some(existing);
        }
        let filled = (state & !OVERFLOWED) as usize;
        if filled >= SLOTS {
            bucket.state.store(state | OVERFLOWED, Release);
            at = next_bucket(buckets, at);
        // The state is unchanged only if nothing was added since the search above.
        } else if bucket.state.compare_exchange_weak(state, state | LOCKED, Acquire, Relaxed).is_ok() {
            bucket.codes[filled].store(code, Relaxed);
            bucket.ids[filled].store(id + 1, Release);
            bucket.state.store(state + 1, Release);
            return None;
        }
    }
}

fn find_from(buckets: &[Bucket], mut at: usize, code: u64, is_it: impl Fn(u32) -> bool) -> u32 {
    loop {
        match buckets[at].find(code, &is_it) {
            Some(id) => return id,
            None if buckets[at].state.load(Relaxed) & OVERFLOWED == 0 => return NO_ROW,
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
#[multiversion(targets("x86_64+avx2+bmi2"))]
fn sieve_exactly(words: &[u64], codes: &[u64], positions: &mut [u32; VECTOR]) -> usize {
    let (Some(last), mut passed) = (words.len().checked_sub(1), 0) else { return 0 };
    for (i, &code) in codes.iter().enumerate() {
        positions[passed % VECTOR] = i as u32;
        passed += (words[(code as usize / 64).min(last)] >> (code % 64) & 1) as usize;
    }
    passed
}

#[multiversion(targets("x86_64+avx2+bmi2"))]
fn look_up_sparse(buckets: &[Bucket], codes: &[u64], out: &mut [u32]) {
    let mut homes = [0u32; VECTOR + AHEAD];
    homes.iter_mut().zip(codes).for_each(|(home, &code)| *home = scale(mix(code), buckets.len()) as u32);
    homes[..AHEAD].iter().for_each(|&home| prefetch(buckets, home as usize));
    // The few that must go on to the next bucket are put off, so that this loop never mispredicts.
    let (mut pending, mut pending_count) = ([0u16; VECTOR], 0);
    for (i, (&code, id)) in codes.iter().zip(out.iter_mut()).enumerate().take(VECTOR) {
        prefetch(buckets, homes[i + AHEAD] as usize);
        let bucket = &buckets[homes[i] as usize];
        *id = bucket.first(code);
        pending[pending_count % VECTOR] = i as u16;
        pending_count += usize::from((*id == NO_ROW) & (bucket.state.load(Relaxed) & OVERFLOWED != 0));
    }
    let pending = pending[..pending_count].iter().map(|&i| usize::from(i));
    pending.clone().for_each(|i| prefetch(buckets, homes[i] as usize + 1));
    for i in pending {
        out[i] = find_from(buckets, next_bucket(buckets, homes[i] as usize), codes[i], |_| true);
    }
}

/// Buckets and filter words are both in the order of the hashes, so this reads and writes in sequence.
fn filter_of(buckets: &[Bucket]) -> Filter {
    let mut filter = Filter::new(buckets.len() * KEYS_PER_BUCKET * Filter::BYTES_PER_KEY);
    for bucket in buckets {
        let filled = bucket.filled();
        for slot in 0..SLOTS {
            // An empty slot repeats the first, which costs less than a loop of unpredictable length.
            filter
                .insert_alone(mix(bucket.codes[select_unpredictable(slot < filled, slot, 0)].load(Relaxed)));
        }
    }
    filter
}
