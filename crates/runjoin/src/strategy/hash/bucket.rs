//! One cache line of a hash table: five codes and their ids.
#![allow(unsafe_code)]

use std::hint::select_unpredictable;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Acquire, Ordering::Relaxed, Ordering::Release};

use runjoin_arrays::gather::NO_ROW;

const SLOTS: usize = 5;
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

pub enum Inserted {
    New,
    /// The key is there already, under this id.
    Duplicate(u32),
    /// The key belongs in the next bucket.
    Full,
}

impl Bucket {
    pub fn is_empty(&self) -> bool {
        self.state.load(Relaxed) == 0
    }

    #[inline(always)]
    pub fn has_overflowed(&self) -> bool {
        self.state.load(Relaxed) & OVERFLOWED != 0
    }

    /// Its codes, the first in place of any empty slot, which costs less than a loop of unpredictable length.
    #[inline(always)]
    pub fn codes(&self) -> [u64; SLOTS] {
        let filled = (self.state.load(Relaxed) & !OVERFLOWED) as usize;
        std::array::from_fn(|slot| self.codes[select_unpredictable(slot < filled, slot, 0)].load(Relaxed))
    }

    /// The first id stored under `code`, without a branch.
    #[inline(always)]
    pub fn first(&self, code: u64) -> u32 {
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

    /// [`Self::first`] in half the instructions.
    ///
    /// # Safety
    ///
    /// No thread may be inserting.
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,bmi1")]
    #[inline]
    pub unsafe fn first_by_vectors(&self, code: u64) -> u32 {
        use std::arch::x86_64::*;
        // SAFETY: a bucket starts with four codes and is aligned, and nothing writes to it meanwhile.
        let four = unsafe { _mm256_load_si256(std::ptr::from_ref(self).cast()) };
        let equal = _mm256_movemask_pd(_mm256_castsi256_pd(_mm256_cmpeq_epi64(
            four,
            _mm256_set1_epi64x(code as i64),
        )));
        let slot = (equal | 1 << 4).trailing_zeros() as usize;
        select_unpredictable(self.codes[slot].load(Relaxed) == code, self.ids[slot].load(Relaxed), 0)
            .wrapping_sub(1)
    }

    /// The id under `code` of which `is_it` holds.
    pub fn find(&self, code: u64, is_it: &impl Fn(u32) -> bool) -> Option<u32> {
        let slots = self.ids.iter().zip(&self.codes).map(|(id, code)| (id.load(Acquire), code.load(Relaxed)));
        slots.filter(|&(id, stored)| id != 0 && stored == code).map(|(id, _)| id - 1).find(|&id| is_it(id))
    }

    /// Stores `id` under `code`, unless an id is there of which `same` holds. Threads may insert at once.
    #[inline(always)]
    pub fn insert(&self, code: u64, id: u32, same: impl Fn(u32) -> bool) -> Inserted {
        loop {
            let state = self.state.load(Acquire);
            if state & LOCKED != 0 {
                std::thread::yield_now();
                continue;
            }
            if self.first(code) != NO_ROW
                && let Some(existing) = self.find(code, &same)
            {
                return Inserted::Duplicate(existing);
            }
            let filled = (state & !OVERFLOWED) as usize;
            if filled >= SLOTS {
                self.state.store(state | OVERFLOWED, Release);
                return Inserted::Full;
            }
            // The state is unchanged only if nothing was added since the search above.
            if self.state.compare_exchange_weak(state, state | LOCKED, Acquire, Relaxed).is_ok() {
                self.codes[filled].store(code, Relaxed);
                self.ids[filled].store(id + 1, Release);
                self.state.store(state + 1, Release);
                return Inserted::New;
            }
        }
    }
}
