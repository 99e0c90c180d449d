//! Finding the places of many times, each among the ascending times of its own group.

use std::hint::select_unpredictable;

use runjoin_arrays::gather::prefetch;

use crate::key::gallop;

/// Searches that run side by side, so that their cache misses overlap.
const VECTOR: usize = 128;
/// After following has failed, it is tried again in one of this many vectors.
const RETRY: u32 = 32;

/// A group's positions.
#[derive(Clone, Copy, Debug, Default)]
pub struct GroupRange {
    pub start: u32,
    pub end: u32,
}

/// One thread's searches. Left rows that come in order of time find their places at or just after the last one
/// of their group, so that is tried first for as long as it mostly holds.
pub struct Searcher {
    /// For each group.
    last_places: Vec<u32>,
    /// Vectors until following is tried again.
    rest: u32,
}

impl Searcher {
    pub fn new(groups: usize) -> Self {
        Self { last_places: vec![0; groups], rest: 0 }
    }

    /// For each of `wanted`, the first position in its group of `sorted` whose time `is_past` it.
    /// `sorted` has one time more than any span reaches.
    #[inline(always)]
    pub fn places<T: Copy + Ord>(
        &mut self,
        sorted: &[T],
        spans: &[GroupRange],
        groups: &[u32],
        wanted: &[T],
        is_past: impl Fn(T, T) -> bool + Copy,
    ) -> Vec<u32> {
        let mut places = vec![0; groups.len()];
        for ((places, groups), wanted) in
            places.chunks_mut(VECTOR).zip(groups.chunks(VECTOR)).zip(wanted.chunks(VECTOR))
        {
            let group = groups[0] as usize;
            if groups.iter().fold(true, |all, &own| all & (own as usize == group)) && wanted.is_sorted() {
                self.last_places[group] =
                    merge(sorted, spans[group], self.last_places[group], wanted, is_past, places);
            } else if self.rest == 0 {
                let misses = self.follow(sorted, spans, groups, wanted, is_past, places);
                self.rest = if 4 * misses > VECTOR { RETRY } else { 0 };
            } else {
                self.rest -= 1;
                bisect(sorted, spans, groups, wanted, is_past, places);
                groups
                    .iter()
                    .zip(&*places)
                    .for_each(|(&group, &place)| self.last_places[group as usize] = place);
            }
        }
        places
    }

    /// Returns how many places were not near the last.
    #[inline(always)]
    fn follow<T: Copy>(
        &mut self,
        sorted: &[T],
        spans: &[GroupRange],
        groups: &[u32],
        wanted: &[T],
        is_past: impl Fn(T, T) -> bool,
        places: &mut [u32],
    ) -> usize {
        groups.iter().for_each(|&group| prefetch(sorted, self.last_places[group as usize] as usize));
        let mut misses = 0;
        for ((place, &group), &time) in places.iter_mut().zip(groups).zip(wanted) {
            let (GroupRange { start, end }, last) =
                (spans[group as usize], &mut self.last_places[group as usize]);
            let is_before = |at: u32| (at < end) & !is_past(sorted[at as usize], time);
            let mut at = (*last).max(start);
            at += u32::from(is_before(at));
            at += u32::from(is_before(at));
            if is_before(at) | ((at > start) & !is_before(at.saturating_sub(1))) {
                misses += 1;
                at = start
                    + sorted[start as usize..end as usize].partition_point(|&own| !is_past(own, time)) as u32;
            }
            (*place, *last) = (at, at);
        }
        misses
    }
}

/// For times of one group that ascend, starting from `last` if they are not before it. Returns the last place.
#[inline(always)]
fn merge<T: Copy>(
    sorted: &[T],
    span: GroupRange,
    last: u32,
    wanted: &[T],
    is_past: impl Fn(T, T) -> bool,
    places: &mut [u32],
) -> u32 {
    let is_behind = last > span.start && !is_past(sorted[last as usize - 1], wanted[0]);
    let (mut at, end) = (if is_behind { last } else { span.start } as usize, span.end as usize);
    for (place, &time) in places.iter_mut().zip(wanted) {
        if at < end && !is_past(sorted[at], time) {
            at = gallop(at + 1..end, |position| !is_past(sorted[position], time));
        }
        *place = at as u32;
    }
    at as u32
}

/// Binary searches, all a step at a time and without a branch.
#[inline(always)]
fn bisect<T: Copy>(
    sorted: &[T],
    spans: &[GroupRange],
    groups: &[u32],
    wanted: &[T],
    is_past: impl Fn(T, T) -> bool,
    places: &mut [u32],
) {
    let (mut lengths, mut longest) = ([0; VECTOR], 0);
    for ((place, length), &group) in places.iter_mut().zip(&mut lengths).zip(groups) {
        let span = spans[group as usize];
        (*place, *length) = (span.start, span.end - span.start);
        longest = longest.max(*length);
        prefetch(sorted, (*place + *length / 2) as usize);
    }
    while longest > 1 {
        for ((place, length), &time) in places.iter_mut().zip(&mut lengths).zip(wanted) {
            let half = *length / 2;
            *place =
                select_unpredictable(is_past(sorted[(*place + half) as usize], time), *place, *place + half);
            *length -= half;
            prefetch(sorted, (*place + *length / 2) as usize);
        }
        longest -= longest / 2;
    }
    for ((place, &length), &time) in places.iter_mut().zip(&lengths).zip(wanted) {
        *place += length & u32::from(!is_past(sorted[*place as usize], time));
    }
}
