//! Trying the options that change how keys compare on the samples.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, StringArray, cast::AsArray};
use arrow_schema::{DataType, SchemaRef, TimeUnit};
use foldhash::HashMap;

use super::sampler::{Piece, Sample, Samples};
use crate::error::Result;
use crate::gather::{self, Allowance};
use crate::key::{KeyPair, KeyReader, NullRule, show};
use crate::report::{Key, Misspelling};
use crate::runs::value_type;
use crate::source::Source;
use crate::spec::{JoinOptions, KeyType, Side, Sides};
use crate::{check, text};

/// What programs and people write for no value.
const NULL_WORDS: [&str; 12] =
    ["NA", "N/A", "n/a", "#N/A", "NULL", "null", "Null", "None", "NaN", "nan", "\\N", "<NA>"];
/// This many keys show whether reading them as a type can be of any use.
const TRIAL_KEYS: usize = 64;

/// Where the keys come from, and how they compared. A report keeps this, and so holds on to no table.
pub struct KeyOrigins {
    schemas: Sides<SchemaRef>,
    text_sources: Sides<Option<Arc<dyn Source>>>,
    /// In the schemas.
    indices: Sides<Vec<usize>>,
    options: JoinOptions,
}

/// One way to compare keys.
#[derive(Clone, Copy, PartialEq)]
struct Terms {
    trim: bool,
    ignore_case: bool,
    key_type: KeyType,
}

pub fn diagnose(origins: &KeyOrigins, samples: &Samples) -> Vec<Misspelling> {
    if Side::ALL.iter().all(|&side| samples.unmatched[side].pieces.is_empty()) {
        return Vec::new();
    }
    let JoinOptions { trim, ignore_case, key_type, .. } = origins.options;
    let given = Terms { trim, ignore_case, key_type };
    // Terms under which the keys cannot be read at all are no remedy.
    let attempt = |terms: Terms| {
        (terms != given).then(|| origins.find(samples, given, terms).ok()).flatten().unwrap_or_default()
    };
    // The loosest terms come first, since they mostly find nothing. Of those that find as much, the fewest options win.
    let fewest = |loosest: Terms, stricter: &[Terms]| {
        let found = attempt(loosest);
        let counts = |found: &Sides<Option<Misspelling>>| {
            Sides::from_fn(|side| found[side].as_ref().map(|found| found.rows))
        };
        let as_good = |&terms: &Terms| Some(attempt(terms)).filter(|own| counts(own) == counts(&found));
        let stricter = if counts(&found) == Sides::default() { &[] } else { stricter };
        stricter.iter().filter(|&&terms| terms != loosest).find_map(as_good).unwrap_or(found)
    };
    let (trimmed, folded) = (Terms { trim: true, ..given }, Terms { ignore_case: true, ..given });
    let mut best = fewest(Terms { trim: true, ..folded }, &[trimmed, folded]);
    let rows = |found: &Sides<Option<Misspelling>>| {
        [&found.left, &found.right].into_iter().flatten().map(|found| found.rows).sum::<u64>()
    };
    for types in [[KeyType::Int, KeyType::Decimal], [KeyType::Date, KeyType::Timestamp]] {
        for (position, key_type) in types.into_iter().enumerate().filter(|_| key_type == KeyType::Auto) {
            let terms = Terms { key_type, ..trimmed };
            // The second of each pair is for keys that the first cannot read.
            let narrower = (position > 0).then_some(types[0]);
            if origins.readable(samples, key_type)
                > narrower.map_or(0, |narrower| origins.readable(samples, narrower))
            {
                let found = fewest(terms, &[Terms { key_type, ..given }]);
                best = if rows(&found) > rows(&best) { found } else { best };
            }
        }
    }
    let null_words = Side::ALL.iter().filter_map(|&side| origins.null_word(samples, side).ok().flatten());
    [best.left, best.right].into_iter().flatten().chain(null_words).collect()
}

/// The hash of each key of `piece` that could match something.
fn hashes(reader: &KeyReader, piece: &Piece) -> Result<impl Iterator<Item = (usize, u64)> + use<>> {
    let keys = reader.read_arrays(&piece.arrays)?;
    let (usable, hashes) = (reader.usable(&keys), keys.hashes(0));
    Ok(hashes
        .into_iter()
        .enumerate()
        .filter(move |(key, _)| usable.as_ref().is_none_or(|usable| usable.is_valid(*key))))
}

/// A sampled key under some terms.
struct Seen<'a> {
    piece: &'a Piece,
    row: usize,
    /// One in this many of such keys was sampled.
    one_in: u64,
}

impl KeyOrigins {
    pub fn new(sources: &Sides<Arc<dyn Source>>, indices: Sides<Vec<usize>>, options: &JoinOptions) -> Self {
        let JoinOptions { trim, ignore_case, key_type, nulls_equal, .. } = *options;
        Self {
            schemas: Sides::from_fn(|side| sources[side].schema()),
            text_sources: Sides::from_fn(|side| {
                Some(sources[side].clone()).filter(|source| source.is_text())
            }),
            indices,
            options: JoinOptions {
                on: options.on.clone(),
                trim,
                ignore_case,
                key_type,
                nulls_equal,
                ..JoinOptions::default()
            },
        }
    }

    fn readers(&self, Terms { trim, ignore_case, key_type }: Terms) -> Result<Sides<KeyReader>> {
        let options = JoinOptions { trim, ignore_case, key_type, ..self.options.clone() };
        let (schemas, is_text) = (&self.schemas, Sides::from_fn(|side| self.text_sources[side].is_some()));
        let mut readers = Sides::from_fn(|side| KeyReader {
            columns: Vec::new(),
            nulls: NullRule::of(side, &self.options),
        });
        for key in 0..self.indices.left.len() {
            let pair = KeyPair::new(
                Sides::from_fn(|side| schemas[side].field(self.indices[side][key])),
                is_text,
                &options,
            )?;
            for &side in Side::ALL {
                readers[side].columns.push(
                    pair.0[side]
                        .clone()
                        .spelled_by(self.text_sources[side].as_ref(), self.indices[side][key])
                        .of_sampled_text(),
                );
            }
        }
        Ok(readers)
    }

    /// How many of a few values of the samples can be read as `key_type`; none, if a whole side has none.
    fn readable(&self, samples: &Samples, key_type: KeyType) -> usize {
        let to = match key_type {
            KeyType::Int => DataType::Decimal128(38, 0),
            KeyType::Decimal => DataType::Float64,
            KeyType::Date => DataType::Date32,
            _ => DataType::Timestamp(TimeUnit::Microsecond, None),
        };
        let count = |side: Side, key: usize, array: &ArrayRef| {
            let few =
                gather::expand(&array.slice(0, array.len().min(TRIAL_KEYS)), &mut Allowance::unlimited())?;
            if !few.data_type().is_string() {
                return Ok(few.len());
            }
            check::everything(&few)?;
            let few = arrow_cast::cast(&few, &DataType::Utf8)?;
            let few: ArrayRef = Arc::new(
                few.as_string::<i32>().iter().map(|text| text.map(str::trim)).collect::<StringArray>(),
            );
            let read = match &self.text_sources[side] {
                Some(source) => source.guess_text(self.indices[side][key], &few, &to)?,
                None => text::read_as(&few, &to)?,
            };
            Ok::<_, crate::Error>(read.len() - read.null_count())
        };
        let of_side = |side: Side, key: usize| {
            let firsts = [&samples.unmatched[side], &samples.matched[side]]
                .into_iter()
                .filter_map(|sample| sample.pieces.first());
            firsts.map(|piece| count(side, key, &piece.arrays[key]).unwrap_or(0)).sum::<usize>()
        };
        (0..self.indices.left.len()).map(|key| of_side(Side::Left, key) * of_side(Side::Right, key)).sum()
    }

    /// Each side's unmatched rows that match under `terms`.
    fn find(&self, samples: &Samples, given: Terms, terms: Terms) -> Result<Sides<Option<Misspelling>>> {
        let readers = self.readers(terms)?;
        let mut options = Vec::new();
        options.extend((terms.trim && !given.trim).then(|| "--trim".to_owned()));
        options.extend((terms.ignore_case && !given.ignore_case).then(|| "--ignore-case".to_owned()));
        options.extend((terms.key_type != given.key_type).then(|| format!("--key-type {}", terms.key_type)));
        let hashed = |sample: &'_ Sample, side: Side| -> Result<Vec<Vec<(usize, u64)>>> {
            sample.pieces.iter().map(|piece| Ok(hashes(&readers[side], piece)?.collect())).collect()
        };
        let unmatched = Sides::try_from_fn(|side| hashed(&samples.unmatched[side], side))?;
        let matched = Sides::try_from_fn(|side| hashed(&samples.matched[side], side))?;
        // An option under which keys that match now could not be read is no remedy.
        if samples
            .matched
            .left
            .pieces
            .iter()
            .zip(&matched.left)
            .any(|(piece, usable)| usable.len() < piece.rows.len())
        {
            return Ok(Sides::default());
        }
        Sides::try_from_fn(|side| {
            let (own, other) = (&samples.unmatched[side], side.other());
            if unmatched[side].iter().all(Vec::is_empty) {
                return Ok(None);
            }
            let theirs =
                [(&samples.unmatched[other], &unmatched[other]), (&samples.matched[other], &matched[other])];
            let mut known: HashMap<u64, Seen> = HashMap::default();
            known.reserve(theirs.iter().flat_map(|(_, hashes)| hashes.iter()).map(Vec::len).sum());
            for (sample, hashes) in theirs {
                for (piece, hashes) in sample.pieces.iter().zip(hashes) {
                    // A key that was sampled twice is frequent, and would hardly have been missed.
                    for &(row, hash) in hashes {
                        known.entry(hash).and_modify(|seen| seen.one_in = 1).or_insert(Seen {
                            piece,
                            row,
                            one_in: 1 << sample.level,
                        });
                    }
                }
            }
            let keys = own
                .pieces
                .iter()
                .zip(&unmatched[side])
                .flat_map(|(piece, hashes)| hashes.iter().map(move |key| (piece, key)));
            let hits: Vec<_> =
                keys.filter_map(|(piece, (row, hash))| Some((piece, *row, known.get(hash)?))).collect();
            let Some(&(piece, row, seen)) = hits.first() else { return Ok(None) };
            let rows =
                hits.iter().map(|(piece, row, seen)| u64::from(piece.rows[*row]).saturating_mul(seen.one_in));
            let exact = own.is_complete() && theirs.iter().all(|(sample, _)| sample.is_complete());
            Ok(Some(Misspelling {
                side,
                rows: scaled(rows.fold(0, u64::saturating_add), own),
                exact,
                option: options.join(" "),
                example: show(&piece.arrays, row)?,
                counterpart: Some(show(&seen.piece.arrays, seen.row)?),
            }))
        })
    }

    /// The commonest word for no value among the unmatched keys of a text source.
    fn null_word(&self, samples: &Samples, side: Side) -> Result<Option<Misspelling>> {
        let (own, mut counts) = (&samples.unmatched[side], [0; NULL_WORDS.len()]);
        for piece in own.pieces.iter().filter(|_| self.text_sources[side].is_some()) {
            let mut is_counted = vec![false; piece.rows.len()];
            for array in piece.arrays.iter().filter(|array| value_type(array.data_type()) == &DataType::Utf8)
            {
                for (key, text) in
                    gather::expand(array, &mut Allowance::unlimited())?.as_string::<i32>().iter().enumerate()
                {
                    let word = NULL_WORDS.iter().position(|&word| Some(word) == text);
                    if let Some(word) = word.filter(|_| !std::mem::replace(&mut is_counted[key], true)) {
                        counts[word] += u64::from(piece.rows[key]);
                    }
                }
            }
        }
        let (word, rows) =
            NULL_WORDS.into_iter().zip(counts).max_by_key(|&(_, rows)| rows).unwrap_or_default();
        let theirs = samples.unmatched[side.other()].pieces.iter().flat_map(|piece| &piece.arrays);
        let meets_nulls =
            self.indices.left.len() == 1 && theirs.into_iter().any(|array| array.logical_null_count() > 0);
        let quoted = if word.chars().all(char::is_alphabetic) { word.into() } else { format!("'{word}'") };
        let also = if meets_nulls && !self.options.nulls_equal { " --nulls-equal" } else { "" };
        Ok((rows > 0).then(|| Misspelling {
            side,
            rows: scaled(rows, own),
            exact: own.is_complete(),
            option: format!("--null {quoted}{also}"),
            example: Key(vec![Some(word.into())]),
            counterpart: meets_nulls.then(|| Key(vec![None])),
        }))
    }
}

/// How many rows `rows` of a sample stand for.
fn scaled(rows: u64, sample: &Sample) -> u64 {
    rows.saturating_mul(1 << sample.level).min(sample.of_rows)
}
