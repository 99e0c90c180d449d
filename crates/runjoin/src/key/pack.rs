//! Packing whole keys into single words, where the values present leave room for it.
//!
//! Each part is a digit of a mixed-radix number, counted from the least value seen. Codes are therefore
//! exact, as dense as the keys, and in the keys' order. Text of up to seven bytes counts as a word.

use std::ops::{Range, RangeInclusive};

use multiversion::multiversion;

use super::part::with_words;
use super::{Keys, Part};
use crate::error::Result;
use crate::workers::Workers;

/// The code of a key that is none of those packed.
pub const NO_CODE: u64 = u64::MAX;

const SHORT_TEXT: usize = 7;

/// The least and greatest word of a part, and whether it has nulls. Empty if `low > high`.
#[derive(Clone, Copy, Debug)]
struct Digit {
    low: i64,
    high: i64,
    has_nulls: bool,
}

impl Digit {
    const EMPTY: Self = Self { low: i64::MAX, high: i64::MIN, has_nulls: false };

    fn of(part: &Part) -> Option<Self> {
        let valid = (0..part.len()).filter(|&entry| !part.is_null(entry));
        let widen = |(low, high): (i64, i64), word: i64| (low.min(word), high.max(word));
        let empty = (Self::EMPTY.low, Self::EMPTY.high);
        let (low, high) = with_words!(part,
            words => match &part.nulls {
                None => extremes(words).unwrap_or(empty),
                Some(nulls) => nulls.valid_slices().filter_map(|(start, end)| extremes(&words[start..end]))
                    .fold(empty, |all, (low, high)| widen(widen(all, low), high)),
            },
            _ => valid.map(|entry| short_text(part.bytes(entry))).try_fold(empty, |all, word| Some(widen(all, word?)))?
        );
        Some(Self { low, high, has_nulls: part.nulls.is_some() })
    }

    fn union(self, other: Self) -> Self {
        Self {
            low: self.low.min(other.low),
            high: self.high.max(other.high),
            has_nulls: self.has_nulls || other.has_nulls,
        }
    }

    /// How many words lie between the extremes.
    fn values(self) -> u128 {
        (i128::from(self.high) - i128::from(self.low) + 1).max(0) as u128
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn extremes<T: Copy + Ord + Into<i64>>(words: &[T]) -> Option<(i64, i64)> {
    let first = *words.first()?;
    let (low, high) = words.iter().fold((first, first), |(low, high), &word| (low.min(word), high.max(word)));
    Some((low.into(), high.into()))
}

/// The bytes, highest first, then the length: a word that orders as the text does.
#[inline(always)]
fn short_text(bytes: &[u8]) -> Option<i64> {
    let len = bytes.len();
    let top = match (bytes.first_chunk(), bytes.last_chunk()) {
        _ if len > SHORT_TEXT => return None,
        (Some(&head), Some(&tail)) => {
            u64::from(u32::from_be_bytes(head)) << 24 | u64::from(u32::from_be_bytes(tail)) << (56 - 8 * len)
        }
        _ => bytes.iter().enumerate().fold(0, |word, (i, &byte)| word | u64::from(byte) << (48 - 8 * i)),
    };
    Some((top << 3 | len as u64) as i64)
}

/// How the keys of one side pack into codes below [`Self::span`].
#[derive(Clone, Debug)]
pub struct Packing {
    digits: Vec<Digit>,
    span: u64,
}

impl Packing {
    /// The packing of all `chunks`, if they fit a word. Nulls get codes only if `code_nulls`.
    pub fn of(chunks: &[&Keys], parts: usize, code_nulls: bool, workers: &Workers) -> Result<Option<Self>> {
        let measured =
            workers.map(chunks, |keys| Ok(keys.parts.iter().map(Digit::of).collect::<Option<Vec<_>>>()))?;
        let mut digits = vec![Digit::EMPTY; parts];
        for chunk in measured {
            let Some(chunk) = chunk else { return Ok(None) };
            digits.iter_mut().zip(chunk).for_each(|(all, own)| *all = all.union(own));
        }
        digits.iter_mut().for_each(|digit| digit.has_nulls &= code_nulls);
        let radix = |digit: &Digit| u64::try_from(digit.values() + u128::from(digit.has_nulls)).ok();
        let span = digits.iter().try_fold(1u64, |span, digit| span.checked_mul(radix(digit)?));
        Ok(span.map(|span| Self { digits, span }))
    }

    /// The number of possible codes.
    pub fn span(&self) -> u64 {
        self.span
    }

    /// The words that part `index` has.
    pub fn range(&self, index: usize) -> RangeInclusive<i64> {
        self.digits[index].low..=self.digits[index].high
    }

    /// Fills `out` with the codes of `entries`. A key outside the packed ranges gets a code that no packed
    /// key has: [`NO_CODE`], or another not below the span.
    pub fn code(&self, keys: &Keys, entries: Range<usize>, out: &mut [u64]) {
        if let ([digit @ Digit { has_nulls: false, .. }], [part @ Part { nulls: None, .. }]) =
            (&self.digits[..], &keys.parts[..])
        {
            with_words!(part, words => return offsets_from(digit.low, &words[entries], out), _ => {});
        }
        out.fill(0);
        for (digit, part) in self.digits.iter().zip(&keys.parts) {
            let (values, radix) = (digit.values() as u64, digit.values() as u64 + u64::from(digit.has_nulls));
            let shift = u64::from(digit.has_nulls && keys.nulls.first);
            let null = digit.has_nulls.then_some(if keys.nulls.first { 0 } else { values });
            let of_word = |word: i64| {
                Some(word.wrapping_sub(digit.low) as u64).filter(|&offset| offset < values).map(|o| o + shift)
            };
            let append = |code: &mut u64, digit: Option<u64>| {
                let known = digit.is_some() & (*code != NO_CODE);
                *code = std::hint::select_unpredictable(
                    known,
                    code.wrapping_mul(radix).wrapping_add(digit.unwrap_or(0)),
                    NO_CODE,
                );
            };
            let slots = out.iter_mut().zip(entries.clone());
            with_words!(part,
                words => match &part.nulls {
                    None => slots.for_each(|(code, entry)| append(code, of_word(wide(words[entry])))),
                    Some(nulls) => slots.for_each(|(code, entry)| {
                        append(code, std::hint::select_unpredictable(nulls.is_null(entry), null, of_word(wide(words[entry]))));
                    }),
                },
                _ => slots.for_each(|(code, entry)| {
                    append(code, if part.is_null(entry) { null } else { short_text(part.bytes(entry)).and_then(of_word) });
                })
            );
        }
    }
}

fn wide(word: impl Into<i64>) -> i64 {
    word.into()
}

#[multiversion(targets("x86_64+avx2"))]
fn offsets_from<T: Copy + Into<i64>>(low: i64, words: &[T], out: &mut [u64]) {
    out.iter_mut().zip(words).for_each(|(code, &word)| *code = word.into().wrapping_sub(low) as u64);
}
