//! The unmatched keys that the other side turns out to have, once keys are compared in another way.

use std::collections::BTreeMap;

use foldhash::HashMap;
use runjoin_runtime::Result;

use super::sampler::{KeySample, SampledKeys, Samples};
use crate::key::show;
use crate::report::Misspelling;
use crate::spec::{Side, Sides};

/// A hash for each key of a piece, unless the key can match nothing.
pub type Hashes = Vec<Option<u64>>;

/// The position of a key in a sample: that of its piece, and its own there.
type Place = (usize, usize);

/// A key of the other side.
#[derive(Clone, Copy)]
struct Counterpart {
    /// Its sample, among [`Samples::of`].
    sample: usize,
    place: Place,
    /// One in this many of such keys was sampled.
    one_in: u64,
}

#[derive(Default)]
pub struct Overlap {
    hits: Sides<BTreeMap<Place, Counterpart>>,
    /// Whether some left key that matches now could not be read.
    pub has_unreadable_matches: bool,
    /// Whether some left key that matches now is sure to match no longer.
    pub loses_matches: bool,
}

impl Overlap {
    /// Compares keys by `hash`, and leaves out those that are `explained` already.
    pub fn find(
        samples: &Samples,
        explained: &Self,
        hash: impl Fn(Side, &SampledKeys) -> Result<Hashes>,
    ) -> Result<Self> {
        let hashed = Sides::try_from_fn(|side| {
            let of_sample =
                |sample: &KeySample| sample.pieces.iter().map(|piece| hash(side, piece)).collect();
            let [unmatched, matched]: [Result<Vec<Hashes>>; 2] = samples.of(side).map(of_sample);
            Ok::<_, runjoin_runtime::Error>([unmatched?, matched?])
        })?;
        let [_, matched] = &hashed.left;
        let mut overlap =
            Self { has_unreadable_matches: matched.iter().flatten().any(Option::is_none), ..Self::default() };
        for &side in Side::ALL {
            let (unmatched, theirs) = (&hashed[side][0], samples.of(side.other()));
            if side == Side::Right && placed(unmatched).next().is_none() {
                continue;
            }
            let mut known: HashMap<u64, Counterpart> = HashMap::default();
            known.reserve(hashed[side.other()].iter().flatten().map(Vec::len).sum());
            for (sample, hashes) in hashed[side.other()].iter().enumerate() {
                for (place, hash) in placed(hashes) {
                    // A key that was sampled twice is frequent, and would hardly have been missed.
                    let first = Counterpart { sample, place, one_in: 1 << theirs[sample].level };
                    known.entry(hash).and_modify(|seen| seen.one_in = 1).or_insert(first);
                }
            }
            let open = placed(unmatched).filter(|(place, _)| !explained.hits[side].contains_key(place));
            overlap.hits[side] = open.filter_map(|(place, hash)| Some((place, *known.get(&hash)?))).collect();
            if side == Side::Left && theirs.iter().all(|sample| sample.is_complete()) {
                overlap.loses_matches = placed(matched).any(|(_, hash)| !known.contains_key(&hash));
            }
        }
        Ok(overlap)
    }

    /// The sampled keys of both sides that were found.
    pub fn keys(&self) -> usize {
        self.hits.left.len() + self.hits.right.len()
    }

    pub fn extend(&mut self, mut other: Self) {
        Side::ALL.iter().for_each(|&side| self.hits[side].append(&mut other.hits[side]));
    }

    /// What the report says of each side that has some.
    pub fn findings(&self, samples: &Samples, option: &str, cause: Option<&str>) -> Vec<Misspelling> {
        let finding = |&side: &Side| {
            let (own, theirs, hits) = (&samples.unmatched[side], samples.of(side.other()), &self.hits[side]);
            let key = |sample: &KeySample, (piece, row): Place| show(&sample.pieces[piece].arrays, row).ok();
            let (&place, counterpart) = hits.first_key_value()?;
            let rows = hits.iter().map(|(&(piece, row), seen)| {
                u64::from(own.pieces[piece].rows[row]).saturating_mul(seen.one_in)
            });
            Some(Misspelling {
                side,
                rows: own.scaled(rows.fold(0, u64::saturating_add)),
                exact: own.is_complete() && theirs.iter().all(|sample| sample.is_complete()),
                option: option.into(),
                cause: cause.map(String::from),
                example: key(own, place)?,
                counterpart: Some(key(theirs[counterpart.sample], counterpart.place)?),
                is_asof: false,
            })
        };
        Side::ALL.iter().filter_map(finding).collect()
    }
}

fn placed(pieces: &[Hashes]) -> impl Iterator<Item = (Place, u64)> {
    pieces.iter().enumerate().flat_map(|(piece, hashes)| {
        hashes.iter().enumerate().filter_map(move |(row, hash)| Some(((piece, row), (*hash)?)))
    })
}
