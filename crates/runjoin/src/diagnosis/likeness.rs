//! Keys that look alike or once were equal, and that no option should pair: the input needs mending.

use std::hash::BuildHasher;

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use runjoin_runtime::Result;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::origins::{KeyOrigins, hashes, texts};
use super::overlap::{Hashes, Overlap};
use super::sampler::{KeySample, SampledKeys, Samples};
use super::terms::Terms;
use crate::key::{mix, normalized, show};
use crate::report::Misspelling;
use crate::spec::{Side, Sides};

/// A spreadsheet shows a number of this many digits with an exponent, and saves what it shows.
const SHOWN_WITH_EXPONENT: usize = 12;

/// The digits of a number that a spreadsheet keeps.
const SPREADSHEET_DIGITS: usize = 15;

/// What is left of a value when one cause of differences is taken out.
type Essence = fn(&str) -> String;

/// Whether numbers of these types can differ only because one type has rounded what the other holds.
pub fn may_round_apart(left: &DataType, right: &DataType) -> bool {
    let rounds = |float: &DataType, other: &DataType| {
        float.is_floating()
            && other.is_numeric()
            && (other.is_decimal() || other.primitive_width() >= float.primitive_width())
    };
    left != right && (rounds(left, right) || rounds(right, left))
}

/// The unmatched keys that are not `explained`, and have a likeness on the other side under `terms`.
pub fn findings(
    origins: &KeyOrigins,
    samples: &Samples,
    terms: &Terms,
    mut explained: Overlap,
) -> Vec<Misspelling> {
    let mut found = Vec::new();
    for key in 0..origins.keys.len() {
        for (essence, cause) in causes(origins, samples, key) {
            let Ok(overlap) = alike(origins, samples, terms, &explained, key, essence) else { continue };
            found.extend(overlap.findings(samples, "", Some(&cause)));
            explained.extend(overlap);
        }
    }
    found
}

/// The causes that the types or the values of a key make possible.
fn causes(origins: &KeyOrigins, samples: &Samples, key: usize) -> Vec<(Essence, String)> {
    let Sides { left, right } = Sides::from_fn(|side| origins.data_type(side, key));
    let mut causes: Vec<(Essence, String)> = Vec::new();
    if may_round_apart(left, right) {
        let is_narrow = [left, right].iter().any(|own| own.is_floating() && **own != DataType::Float64);
        let essence: Essence = match is_narrow {
            true => |text| text.parse::<f32>().map_or(text.into(), |float| float.to_string()),
            false => |text| text.parse::<f64>().map_or(text.into(), |float| float.to_string()),
        };
        causes.push((essence, format!("a float has rounded them, as one side is {left} and the other {right}; store both in one exact type")));
        return causes;
    }
    let has_text = [left, right].iter().any(|own| own.is_string());
    if ![left, right].iter().all(|own| own.is_string() || own.is_integer()) {
        return causes;
    }
    let values = Sides::from_fn(|side| values(samples.of(side), key));
    let of = |side: Side| values[side].iter().flatten().flatten();
    let all = || of(Side::Left).chain(of(Side::Right));
    if has_text && all().any(|text| unwrapped(text) != text) {
        let cause =
            "one is in quotes or in a formula, which keeps it as text in a spreadsheet; take those off";
        causes.push((|text| unwrapped(text).into(), cause.into()));
    }
    if has_text && all().any(|text| !text.bytes().all(|byte| byte.is_ascii_graphic())) {
        let cause =
            "they differ in accents, white space or characters that look alike, which no option ignores";
        causes.push((skeleton, cause.into()));
    }
    let is_cut = |side: Side| {
        let mut long = of(side).filter(|text| is_id(text, SPREADSHEET_DIGITS + 1)).peekable();
        long.peek().is_some() && long.all(|id| id[SPREADSHEET_DIGITS..].bytes().all(|digit| digit == b'0'))
    };
    if is_cut(Side::Left) != is_cut(Side::Right) {
        // The last digit that was kept may have been rounded up.
        let essence: Essence = |text| match is_id(text, SPREADSHEET_DIGITS + 1) {
            true => format!("{}e{}", &text[..SPREADSHEET_DIGITS - 1], text.len()),
            false => text.into(),
        };
        causes.push((essence, format!("a spreadsheet has rounded one side's ids to {SPREADSHEET_DIGITS} digits; export them again as text")));
    }
    causes
}

/// The unmatched keys that match once `key` is compared by its essence.
fn alike(
    origins: &KeyOrigins,
    samples: &Samples,
    terms: &Terms,
    explained: &Overlap,
    key: usize,
    essence: Essence,
) -> Result<Overlap> {
    let others: Vec<usize> = (0..origins.keys.len()).filter(|&other| other != key).collect();
    let (readers, hasher) = (origins.readers(terms, &others)?, foldhash::fast::FixedState::default());
    Overlap::find(samples, explained, |side, piece: &SampledKeys| {
        let arrays: Vec<ArrayRef> = others.iter().map(|&other| piece.arrays[other].clone()).collect();
        let rest: Hashes = if others.is_empty() {
            vec![Some(0); piece.rows.len()]
        } else {
            hashes(&readers[side], &arrays)?
        };
        let combined = |(text, rest): (Option<&str>, Option<u64>)| {
            let essence = Some(essence(text?)).filter(|essence| !essence.is_empty())?;
            Some(
                mix(rest?)
                    ^ hasher.hash_one(if terms.ignore_case { essence.to_lowercase() } else { essence }),
            )
        };
        Ok(texts(&piece.arrays[key])?.iter().zip(rest).map(combined).collect())
    })
}

/// For each key, its unmatched values such as `1.23457E+11`, if the other side has ids that long.
pub fn rounded_ids(origins: &KeyOrigins, samples: &Samples) -> Vec<Option<Misspelling>> {
    let of_side = |side: Side, key: usize| {
        let (own, theirs) = (&samples.unmatched[side], origins.data_type(side.other(), key));
        (origins.data_type(side, key).is_string() && (theirs.is_string() || theirs.is_integer()))
            .then_some(())?;
        let (mut rows, mut example) = (0, None);
        for piece in &own.pieces {
            for (row, text) in texts(&piece.arrays[key]).ok()?.iter().enumerate() {
                if text.is_some_and(is_rounded_id) {
                    rows += u64::from(piece.rows[row]);
                    example = example.or_else(|| show(&piece.arrays, row).ok());
                }
            }
        }
        let (example, theirs) = (example?, values(samples.of(side.other()), key));
        theirs.iter().flatten().flatten().any(|text| is_id(text.trim(), SHOWN_WITH_EXPONENT)).then(|| Misspelling {
            side,
            rows: own.scaled(rows),
            exact: own.is_complete(),
            option: String::new(),
            cause: Some("a spreadsheet has rounded the ids, and their last digits are lost; export them again as text".into()),
            example,
            counterpart: None,
            is_asof: false,
        })
    };
    (0..origins.keys.len()).map(|key| Side::ALL.iter().find_map(|&side| of_side(side, key))).collect()
}

fn values(samples: [&KeySample; 2], key: usize) -> Vec<arrow_array::StringArray> {
    samples
        .iter()
        .flat_map(|sample| &sample.pieces)
        .filter_map(|piece| texts(&piece.arrays[key]).ok())
        .collect()
}

fn is_id(text: &str, least_digits: usize) -> bool {
    text.len() >= least_digits && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether `text` is a long whole number with an exponent in place of its last digits.
fn is_rounded_id(text: &str) -> bool {
    let Some((mantissa, exponent)) = text.trim().split_once('+') else { return false };
    let (Some(mantissa), Ok(exponent)) = (mantissa.strip_suffix(['E', 'e']), exponent.parse::<usize>())
    else {
        return false;
    };
    let digits = mantissa.replacen(['.', ','], "", 1);
    is_id(&digits, 1) && exponent >= digits.len().max(SHOWN_WITH_EXPONENT - 1)
}

/// `001` for `="001"`, `'001` or `"001"`.
fn unwrapped(text: &str) -> &str {
    let within = |before: &str, after: &str| text.strip_prefix(before)?.strip_suffix(after);
    within("=\"", "\"").or(within("\"", "\"")).or(within("'", "'")).or(within("'", "")).unwrap_or(text)
}

/// `text` without accents and what is invisible, and with ASCII for the characters that pass for it.
fn skeleton(text: &str) -> String {
    /// Cyrillic and Greek letters, dashes and quotation marks, each above its double.
    const LOOKALIKES: [&str; 2] =
        ["АВЕКМНОРСТХаеорсухіΑΒΕΖΗΙΚΜΝΟΡΤΥΧο‐‒–—−‘’ʼ“”", "ABEKMHOPCTXaeopcyxiABEZHIKMNOPTYXo-----'''\"\""];
    if text.is_ascii() {
        return text.chars().filter(char::is_ascii_graphic).collect();
    }
    let is_visible = |&own: &char| !(own.is_whitespace() || own.is_control() || is_combining_mark(own));
    let plain = |own: char| {
        LOOKALIKES[0]
            .chars()
            .zip(LOOKALIKES[1].chars())
            .find(|&(odd, _)| odd == own)
            .map_or(own, |(_, plain)| plain)
    };
    normalized(text).nfd().filter(is_visible).map(plain).collect()
}
