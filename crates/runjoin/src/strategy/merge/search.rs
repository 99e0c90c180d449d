//! Finding ascending keys among ascending, distinct keys.

use std::cmp::Ordering;
use std::ops::Range;

use arrow_buffer::BooleanBuffer;
use multiversion::multiversion;
use runjoin_arrays::bytes;
use runjoin_arrays::gather::NO_ROW;
use runjoin_arrays::gather::kernels::merge_interleaved;

use crate::key::{KeyPart, Keys, PartValues, gallop};

/// From this many build keys for each probe one, galloping beats stepping.
const GAPS: usize = 12;
/// Independent merges run side by side, since each step of one must wait for the step before.
const TRACKS: usize = 4;

/// Where some probe entries fall among the build ones.
pub struct KeyPlaces {
    /// For each, the first build entry that is not less.
    pub places: Vec<u32>,
    /// Each place, where the build key there equals the probe one, and otherwise [`NO_ROW`].
    pub hits: Vec<u32>,
}

pub fn find(probe: &Keys, entries: Range<usize>, build: &Keys) -> KeyPlaces {
    fn words<T: Copy + Ord>(probe: &[T], build: &[T]) -> KeyPlaces {
        let places = word_places(probe, build);
        KeyPlaces { hits: word_hits(probe, build, &places), places }
    }
    match (&probe.parts[..], &build.parts[..]) {
        (
            [KeyPart { values: PartValues::Word(own), nulls: None }],
            [KeyPart { values: PartValues::Word(theirs), nulls: None }],
        ) => words(&own[entries], theirs),
        (
            [KeyPart { values: PartValues::Narrow(own), nulls: None }],
            [KeyPart { values: PartValues::Narrow(theirs), nulls: None }],
        ) => words(&own[entries], theirs),
        (
            [KeyPart { values: PartValues::Bytes(own), nulls: None }],
            [KeyPart { values: PartValues::Bytes(theirs), nulls: None }],
        ) => step_through(
            entries,
            build.len(),
            #[inline(always)]
            |entry, place| bytes::compare(theirs.value(place), own.value(entry)),
        ),
        _ => step_through(
            entries,
            build.len(),
            #[inline(always)]
            |entry, place| build.compare(place, probe, entry),
        ),
    }
}

/// Most keys are at the place of the one before or at the next, and one comparison tells a place and a hit. Where one
/// side keeps moving and the other does not, it gallops.
/// `order_at` tells how the key at one of `len` places compares with an entry's.
fn step_through(entries: Range<usize>, len: usize, order_at: impl Fn(usize, usize) -> Ordering) -> KeyPlaces {
    const STEPS_IN_PLACE: usize = 6;
    let (mut places, mut hits) = (vec![len as u32; entries.len()], vec![NO_ROW; entries.len()]);
    let (mut at, mut place, mut steps_in_place) = (0, 0, 0);
    while at < places.len() {
        let far = place + 2;
        let order = loop {
            if place == len {
                return KeyPlaces { places, hits };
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
    KeyPlaces { places, hits }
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

fn word_places<T: Copy + Ord>(probe: &[T], build: &[T]) -> Vec<u32> {
    let place_of = |key: &T| build.partition_point(|build| build < key);
    let (Some(start), Some(end)) = (probe.first().map(place_of), probe.last().map(place_of)) else {
        return Vec::new();
    };
    if end - start > GAPS * probe.len() || probe.len() < 16 * TRACKS {
        return gallop_all(0..probe.len(), start..end, |entry, place| build[place] < probe[entry]);
    }
    let mut places = vec![0; probe.len()];
    // Every step moves on in one of the two lists, so cutting the path into equal lengths balances the tracks.
    let length = (probe.len() + end - start) / TRACKS;
    let mut tracks: [(usize, usize); TRACKS] = std::array::from_fn(|track| {
        let own = gallop(0..probe.len(), |own| own + place_of(&probe[own]) - start < track * length);
        (own, start + track * length - own)
    });
    let firsts = tracks.map(|(own, _)| own);
    let mut left = length;
    loop {
        let room = tracks.iter().map(|(own, theirs)| (probe.len() - own).min(build.len() - theirs));
        let steps = room.fold(left, usize::min);
        if steps < TRACKS {
            break;
        }
        tracks = merge_interleaved(probe, build, tracks, steps, &mut places);
        left -= steps;
    }
    // What each track has left is searched for.
    for (track, &(own, theirs)) in tracks.iter().enumerate() {
        let rest = own..firsts.get(track + 1).copied().unwrap_or(probe.len()).max(own);
        let found =
            gallop_all(rest.clone(), theirs.min(end)..end, |entry, place| build[place] < probe[entry]);
        places[rest].copy_from_slice(&found);
    }
    // A track may end on its way to the place of the next track's first key.
    firsts.into_iter().for_each(|own| places[own] = place_of(&probe[own]) as u32);
    places
}

fn word_hits<T: Copy + Eq>(probe: &[T], build: &[T], places: &[u32]) -> Vec<u32> {
    let Some(last) = build.len().checked_sub(1) else { return vec![NO_ROW; places.len()] };
    let hit = |(&key, &place): (&T, &u32)| {
        std::hint::select_unpredictable(build[(place as usize).min(last)] == key, place, NO_ROW)
    };
    probe.iter().zip(places).map(hit).collect()
}

/// How many rows the entries of `build` in `hits` have, each counted once, from entry `from` on.
pub fn rows_hit(hits: &[u32], build: &Keys, from: usize) -> u64 {
    // Hits ascend and equal ones are neighbours, so only those at the start can be before `from`.
    let hits = &hits[hits.iter().position(|&hit| hit as usize >= from).unwrap_or(hits.len())..];
    match build.ends {
        None => distinct(hits),
        Some(_) => {
            let entries = hits.chunk_by(u32::eq).map(|same| same[0]).filter(|&hit| hit != NO_ROW);
            entries.map(|hit| build.rows_of(hit as usize..hit as usize + 1).len() as u64).sum()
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
