//! Finding ascending keys among ascending, distinct keys.

use std::cmp::Ordering;
use std::ops::Range;

use arrow_buffer::BooleanBuffer;
use multiversion::multiversion;
use runjoin_arrays::bytes;
use runjoin_arrays::gather::NO_ROW;
use runjoin_arrays::gather::kernels::merge_lanes;

use crate::key::{Keys, Part, Values, gallop};

/// From this many loaded keys for each streamed one, galloping beats stepping.
const GAPS: usize = 12;
/// Independent merges run side by side, since each step of one must wait for the step before.
const LANES: usize = 4;

/// Where some streamed entries fall among the loaded ones.
pub struct Found {
    /// For each, the first loaded entry that is not less.
    pub places: Vec<u32>,
    /// Each place, where the loaded key there equals the streamed one, and otherwise [`NO_ROW`].
    pub hits: Vec<u32>,
}

pub fn find(streamed: &Keys, entries: Range<usize>, loaded: &Keys) -> Found {
    fn words<T: Copy + Ord>(streamed: &[T], loaded: &[T]) -> Found {
        let places = word_places(streamed, loaded);
        Found { hits: word_hits(streamed, loaded, &places), places }
    }
    match (&streamed.parts[..], &loaded.parts[..]) {
        (
            [Part { values: Values::Word(own), nulls: None }],
            [Part { values: Values::Word(theirs), nulls: None }],
        ) => words(&own[entries], theirs),
        (
            [Part { values: Values::Narrow(own), nulls: None }],
            [Part { values: Values::Narrow(theirs), nulls: None }],
        ) => words(&own[entries], theirs),
        (
            [Part { values: Values::Bytes(own), nulls: None }],
            [Part { values: Values::Bytes(theirs), nulls: None }],
        ) => step_through(
            entries,
            loaded.len(),
            #[inline(always)]
            |entry, place| bytes::compare(theirs.value(place), own.value(entry)),
        ),
        _ => step_through(
            entries,
            loaded.len(),
            #[inline(always)]
            |entry, place| loaded.compare(place, streamed, entry),
        ),
    }
}

/// Most keys are at the place of the one before or at the next, and one comparison tells a place and a hit. Where one
/// side keeps moving and the other does not, it gallops.
/// `order_at` tells how the key at one of `len` places compares with an entry's.
fn step_through(entries: Range<usize>, len: usize, order_at: impl Fn(usize, usize) -> Ordering) -> Found {
    const STEPS_IN_PLACE: usize = 6;
    let (mut places, mut hits) = (vec![len as u32; entries.len()], vec![NO_ROW; entries.len()]);
    let (mut at, mut place, mut steps_in_place) = (0, 0, 0);
    while at < places.len() {
        let far = place + 2;
        let order = loop {
            if place == len {
                return Found { places, hits };
            }
            match order_at(entries.start + at, place) {
                Ordering::Less if place < far => place += 1,
                Ordering::Less => {
                    place = gallop(place + 1..len, |place| order_at(entries.start + at, place).is_lt())
                }
                order => break order,
            }
            steps_in_place = 0;
        };
        let hit = if order.is_eq() { place as u32 } else { NO_ROW };
        (places[at], hits[at]) = (place as u32, hit);
        (at, steps_in_place) = (at + 1, steps_in_place + 1);
        if steps_in_place > STEPS_IN_PLACE {
            let alike = at..gallop(at..places.len(), |at| order_at(entries.start + at, place) == order);
            places[alike.clone()].fill(place as u32);
            hits[alike.clone()].fill(hit);
            at = alike.end;
        }
    }
    Found { places, hits }
}

fn gallop_all(
    entries: Range<usize>,
    mut within: Range<usize>,
    before: impl Fn(usize, usize) -> bool,
) -> Vec<u32> {
    let place = |entry| {
        within.start = gallop(within.clone(), |place| before(entry, place));
        within.start as u32
    };
    entries.map(place).collect()
}

fn word_places<T: Copy + Ord>(streamed: &[T], loaded: &[T]) -> Vec<u32> {
    let place_of = |key: &T| loaded.partition_point(|loaded| loaded < key);
    let (Some(start), Some(end)) = (streamed.first().map(place_of), streamed.last().map(place_of)) else {
        return Vec::new();
    };
    if end - start > GAPS * streamed.len() || streamed.len() < 16 * LANES {
        return gallop_all(0..streamed.len(), start..end, |entry, place| loaded[place] < streamed[entry]);
    }
    let mut places = vec![0; streamed.len()];
    // Every step moves on in one of the two lists, so cutting the path into equal lengths balances the lanes.
    let length = (streamed.len() + end - start) / LANES;
    let mut lanes: [(usize, usize); LANES] = std::array::from_fn(|lane| {
        let own = gallop(0..streamed.len(), |own| own + place_of(&streamed[own]) - start < lane * length);
        (own, start + lane * length - own)
    });
    let firsts = lanes.map(|(own, _)| own);
    let mut left = length;
    loop {
        let room = lanes.iter().map(|(own, theirs)| (streamed.len() - own).min(loaded.len() - theirs));
        let steps = room.fold(left, usize::min);
        if steps < LANES {
            break;
        }
        lanes = merge_lanes(streamed, loaded, lanes, steps, &mut places);
        left -= steps;
    }
    // What each lane has left is searched for.
    for (lane, &(own, theirs)) in lanes.iter().enumerate() {
        let rest = own..firsts.get(lane + 1).copied().unwrap_or(streamed.len()).max(own);
        let found =
            gallop_all(rest.clone(), theirs.min(end)..end, |entry, place| loaded[place] < streamed[entry]);
        places[rest].copy_from_slice(&found);
    }
    // A lane may end on its way to the place of the next lane's first key.
    firsts.into_iter().for_each(|own| places[own] = place_of(&streamed[own]) as u32);
    places
}

fn word_hits<T: Copy + Eq>(streamed: &[T], loaded: &[T], places: &[u32]) -> Vec<u32> {
    let Some(last) = loaded.len().checked_sub(1) else { return vec![NO_ROW; places.len()] };
    let hit = |(&key, &place): (&T, &u32)| {
        std::hint::select_unpredictable(loaded[(place as usize).min(last)] == key, place, NO_ROW)
    };
    streamed.iter().zip(places).map(hit).collect()
}

/// How many rows the entries of `loaded` in `hits` have, each counted once, from entry `from` on.
pub fn rows_hit(hits: &[u32], loaded: &Keys, from: usize) -> u64 {
    // Hits ascend and equal ones are neighbours, so only those at the start can be before `from`.
    let hits = &hits[hits.iter().position(|&hit| hit as usize >= from).unwrap_or(hits.len())..];
    match loaded.ends {
        None => distinct(hits),
        Some(_) => {
            let entries = hits.chunk_by(u32::eq).map(|same| same[0]).filter(|&hit| hit != NO_ROW);
            entries.map(|hit| loaded.rows_of(hit as usize..hit as usize + 1).len() as u64).sum()
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn distinct(hits: &[u32]) -> u64 {
    let Some((&first, rest)) = hits.split_first() else { return 0 };
    let changes: u32 =
        hits.iter().zip(rest).map(|(&before, &hit)| u32::from((hit != before) & (hit != NO_ROW))).sum();
    u64::from(changes) + u64::from(first != NO_ROW)
}

/// A bit for each of `entries` that is in `hits`.
pub fn were_hit(hits: &[u32], entries: Range<usize>) -> BooleanBuffer {
    let mut is_hit = vec![false; entries.len() + 1];
    hits.iter().for_each(|&hit| is_hit[(hit as usize).wrapping_sub(entries.start).min(entries.len())] = true);
    BooleanBuffer::collect_bool(entries.len(), |entry| is_hit[entry])
}
