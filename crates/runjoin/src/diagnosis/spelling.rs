//! Trying the options that change how keys compare on the samples.

use runjoin_arrays::text::{NULL_WORDS, shell_word};

use super::origins::{KeyOrigins, texts};
use super::overlap::Overlap;
use super::sampler::Samples;
use super::terms::Terms;
use crate::report::{Key, Misspelling};
use crate::spec::{KeyType, Side};

/// The fewest options that match the most keys besides the `explained` ones, and those keys.
/// Keys with `rounded` ids are not read as numbers, which would pair them with the wrong ids.
pub fn best_terms(
    origins: &KeyOrigins,
    samples: &Samples,
    explained: &Overlap,
    rounded: &[Option<Misspelling>],
) -> (Terms, Overlap) {
    let (given, keys) = (&origins.given, 0..origins.keys.len());
    // Terms under which keys that match now would not are no remedy. Two dates that are written alike may
    // rightly part, but numbers that print differently should not.
    let attempt = |terms: &Terms| {
        let prints = keys
            .clone()
            .any(|key| terms.type_of(key) == KeyType::Text && given.type_of(key) != KeyType::Text);
        let overlap = (terms != given).then(|| origins.overlap(samples, terms, explained).ok()).flatten();
        overlap
            .filter(|found| !(found.has_unreadable_matches || prints && found.loses_matches))
            .unwrap_or_default()
    };
    let has_text =
        keys.clone().any(|key| Side::ALL.iter().any(|&side| origins.data_type(side, key).is_string()));
    let edited = match has_text {
        true => Terms { trim: true, ignore_case: true, normalize: true, ..given.clone() },
        false => given.clone(),
    };
    let types: Vec<_> =
        keys.clone().map(|key| likely_type(origins, samples, key, rounded[key].is_some())).collect();

    // The loosest terms come first, since they mostly find nothing. Of those that find as much, the first wins.
    let typed = |is_chosen: &dyn Fn(usize) -> bool| {
        let key_types =
            keys.clone().map(|key| types[key].filter(|_| is_chosen(key)).or(given.key_types[key]));
        Terms { key_types: key_types.collect(), ..edited.clone() }
    };
    let has_named_types = given.key_types.iter().any(Option::is_some);
    let mut candidates = vec![edited.clone()];
    for (key, key_type) in keys.clone().filter_map(|key| Some((key, types[key]?))) {
        // A type without a name is for every key, and in an as-of join perhaps for the time.
        let spares_others = given.key_type == KeyType::Auto
            && key_type != KeyType::Text
            && rounded.iter().all(Option::is_none);
        let terms = match !origins.is_asof && !has_named_types && (keys.len() == 1 || spares_others) {
            true => Terms { key_type, ..edited.clone() },
            false => typed(&|other| other == key),
        };
        if !candidates.contains(&terms) {
            candidates.push(terms);
        }
    }
    if candidates.len() > 2 {
        candidates.push(typed(&|_| true));
    }
    let (mut best, mut found) = (given.clone(), Overlap::default());
    for terms in candidates {
        let overlap = attempt(&terms);
        if overlap.keys() > found.keys() {
            (best, found) = (terms, overlap);
        }
    }

    let mut choice = 0;
    while let Some(stricter) = best.reverted(choice, given).filter(|_| found.keys() > 0) {
        let overlap = if stricter == best { Overlap::default() } else { attempt(&stricter) };
        if overlap.keys() >= found.keys() {
            (best, found) = (stricter, overlap);
        }
        choice += 1;
    }
    (best, found)
}

/// The type that may make more of a key's values match than the given one does.
fn likely_type(origins: &KeyOrigins, samples: &Samples, key: usize, is_rounded: bool) -> Option<KeyType> {
    let (left, right) = (origins.data_type(Side::Left, key), origins.data_type(Side::Right, key));
    let given = origins.given.type_of(key);
    if !left.is_string() && !right.is_string() {
        return match given {
            KeyType::Text => (left.is_numeric() && right.is_numeric()).then_some(KeyType::Decimal),
            // A float is printed with the fewest digits that tell it from others of its own width.
            _ => (left != right && left.is_floating() && right.is_floating()).then_some(KeyType::Text),
        };
    }
    let types: &[KeyType] = match given {
        KeyType::Auto | KeyType::Text => &[KeyType::Int, KeyType::Decimal, KeyType::Date, KeyType::Timestamp],
        KeyType::Int => &[KeyType::Int, KeyType::Decimal],
        _ => &[],
    };
    // Of those that read as much, the narrowest.
    let types = types
        .iter()
        .rev()
        .filter(|key_type| !(is_rounded && matches!(key_type, KeyType::Int | KeyType::Decimal)));
    let readable = types.map(|&key_type| (key_type, origins.readable(samples, key, key_type)));
    let (key_type, count) = readable.max_by_key(|&(_, count)| count)?;
    let mut terms = origins.given.clone();
    terms.key_types[key] = Some(key_type);
    (count > 0 && key_type != given && origins.readers(&terms, &[key]).is_ok()).then_some(key_type)
}

/// The commonest word for no value among the unmatched keys of a text source.
pub fn null_word(origins: &KeyOrigins, samples: &Samples, side: Side) -> Option<Misspelling> {
    let (own, mut counts) = (&samples.unmatched[side], [0; NULL_WORDS.len()]);
    let longest = NULL_WORDS.iter().map(|word| word.len()).max()?;
    for piece in own.pieces.iter().filter(|_| origins.is_text_source(side)) {
        let mut is_counted = vec![false; piece.rows.len()];
        for array in &piece.arrays {
            for (key, text) in texts(array).ok()?.iter().enumerate() {
                let may_be_word = |text: &&str| {
                    text.len() <= longest && !text.ends_with(|last: char| last.is_ascii_digit())
                };
                let word = text
                    .filter(may_be_word)
                    .and_then(|text| NULL_WORDS.iter().position(|&word| word == text));
                if let Some(word) = word.filter(|_| !std::mem::replace(&mut is_counted[key], true)) {
                    counts[word] += u64::from(piece.rows[key]);
                }
            }
        }
    }
    let (word, rows) = NULL_WORDS.into_iter().zip(counts).max_by_key(|&(_, rows)| rows)?;
    let mut theirs = samples.of(side.other()).into_iter().flat_map(|sample| &sample.pieces);
    let meets_nulls = origins.keys.len() == 1 && theirs.any(|piece| piece.arrays[0].logical_null_count() > 0);
    let also = if meets_nulls && !origins.nulls_equal { " --nulls-equal" } else { "" };
    (rows > 0).then(|| Misspelling {
        side,
        rows: own.scaled(rows),
        exact: own.is_complete(),
        option: format!("--null {}{also}", shell_word(word)),
        cause: None,
        example: Key(vec![Some(word.into())]),
        counterpart: meets_nulls.then(|| Key(vec![None])),
        is_asof: false,
    })
}
