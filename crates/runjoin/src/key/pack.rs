//! Packing whole keys into single words, where the values present leave room for it.
//!
//! Each part is a digit of a mixed-radix number, counted from the least value seen. Codes are therefore
//! exact, as dense as the keys, and in the keys' order. [`ShortTexts`] count as words.

use std::hint::select_unpredictable;
use std::ops::{Range, RangeInclusive};

use arrow_buffer::{BooleanBuffer, NullBuffer};
use multiversion::multiversion;
use runjoin_runtime::Result;
use runjoin_runtime::workers::Workers;

use super::part::with_words;
use super::short_text::ShortTexts;
use super::{KeyPart, Keys};

/// The code of a key that is none of those packed.
pub const NO_CODE: u64 = u64::MAX;

/// The least and greatest word of a part, and whether it has nulls. Empty if `low > high`.
#[derive(Clone, Copy, Debug)]
struct Digit {
    low: i64,
    high: i64,
    has_nulls: bool,
}

impl Digit {
    const EMPTY: Self = Self { low: i64::MAX, high: i64::MIN, has_nulls: false };

    fn of(part: &KeyPart) -> Self {
        let found = with_words!(part, words => match &part.nulls {
            None => extremes(words),
            Some(nulls) => valid_extremes(words, nulls),
        });
        let (low, high) = found.unwrap_or((Self::EMPTY.low, Self::EMPTY.high));
        Self { low, high, has_nulls: part.nulls.is_some() }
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

    fn radix(self) -> Option<u64> {
        u64::try_from(self.values() + u128::from(self.has_nulls)).ok()
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn extremes<T: Copy + Ord + Into<i64>>(words: &[T]) -> Option<(i64, i64)> {
    let first = *words.first()?;
    let (low, high) = words.iter().fold((first, first), |(low, high), &word| (low.min(word), high.max(word)));
    Some((low.into(), high.into()))
}

#[multiversion(targets("x86_64+avx2"))]
fn valid_extremes<T: Copy + Ord + Into<i64>>(words: &[T], nulls: &NullBuffer) -> Option<(i64, i64)> {
    let first: i64 = words[nulls.valid_indices().next()?].into();
    let (mut low, mut high) = (first, first);
    for (words, valid) in words.chunks(64).zip(nulls.inner().bit_chunks().iter_padded()) {
        for (i, &word) in words.iter().enumerate() {
            let word = select_unpredictable(valid >> i & 1 == 1, word.into(), first);
            (low, high) = (low.min(word), high.max(word));
        }
    }
    Some((low, high))
}

/// How the keys of one side pack into codes below [`Self::span`].
#[derive(Clone, Debug)]
pub struct Packing {
    /// For each part. It plays no role in one that has words.
    texts: Vec<ShortTexts>,
    digits: Vec<Digit>,
    span: u64,
}

impl Packing {
    /// The packing of all `chunks`, if they fit a word. Nulls get codes only if `code_nulls`.
    pub fn of(chunks: &[&Keys], parts: usize, code_nulls: bool, workers: &Workers) -> Result<Option<Self>> {
        let mut texts = vec![ShortTexts::default(); parts];
        for (part, texts) in texts.iter_mut().enumerate() {
            let chunks = chunks.iter().map(|keys| &keys.parts[part]).filter(|part| !part.has_words());
            let Some(short) = short_texts(workers.map(chunks, |part| Ok(ShortTexts::of(part)))?) else {
                return Ok(None);
            };
            *texts = short;
        }
        let measure = |keys: &&Keys| {
            Ok(keys
                .parts
                .iter()
                .zip(&texts)
                .map(|(part, texts)| Digit::of(&texts.words(part)))
                .collect::<Vec<_>>())
        };
        let mut digits = vec![Digit::EMPTY; parts];
        for chunk in workers.map(chunks, measure)? {
            digits.iter_mut().zip(chunk).for_each(|(all, own)| *all = all.union(own));
        }
        digits.iter_mut().for_each(|digit| digit.has_nulls &= code_nulls);
        let span = digits.iter().try_fold(1u64, |span, digit| span.checked_mul(digit.radix()?));
        Ok(span.map(|span| Self { texts, digits, span }))
    }

    /// The number of possible codes.
    pub fn span(&self) -> u64 {
        self.span
    }

    /// The words that part `index` has.
    pub fn range(&self, index: usize) -> RangeInclusive<i64> {
        self.digits[index].low..=self.digits[index].high
    }

    pub fn coder(&self, keys: &Keys) -> KeyCoder<'_> {
        let parts = keys.parts.iter().zip(&self.texts).map(|(part, texts)| texts.words(part)).collect();
        KeyCoder { digits: &self.digits, parts, nulls_first: keys.nulls.first }
    }
}

fn short_texts(chunks: Vec<Option<Option<ShortTexts>>>) -> Option<ShortTexts> {
    let mut chunks = chunks.into_iter().collect::<Option<Vec<_>>>()?.into_iter().flatten();
    let first = chunks.next().unwrap_or_default();
    chunks.try_fold(first, |all, own| all.union(&own))
}

/// Gives the codes of one block's keys.
pub struct KeyCoder<'a> {
    digits: &'a [Digit],
    parts: Vec<KeyPart>,
    nulls_first: bool,
}

impl KeyCoder<'_> {
    /// Fills `out` with the codes of `entries`. A key outside the packed ranges gets a code that no packed
    /// key has: [`NO_CODE`], or another not below the span.
    pub fn code(&self, entries: Range<usize>, out: &mut [u64]) {
        if let ([digit @ Digit { has_nulls: false, .. }], [part @ KeyPart { nulls: None, .. }]) =
            (self.digits, &self.parts[..])
        {
            return with_words!(part, words => offsets_from(digit.low, &words[entries], out));
        }
        out.fill(0);
        for (digit, part) in self.digits.iter().zip(&self.parts) {
            let values = digit.values() as u64;
            let place = Place {
                low: digit.low,
                values,
                radix: values + u64::from(digit.has_nulls),
                shift: u64::from(digit.has_nulls && self.nulls_first),
                null: digit.has_nulls.then_some(if self.nulls_first { 0 } else { values }),
            };
            let nulls = part.nulls.as_ref().map(|nulls| nulls.inner().slice(entries.start, entries.len()));
            with_words!(part, words => match &nulls {
                None => append(place, &words[entries.clone()], out),
                Some(nulls) => append_nullable(place, &words[entries.clone()], nulls, out),
            });
        }
    }
}

/// How one part's words become digits.
#[derive(Clone, Copy)]
struct Place {
    low: i64,
    values: u64,
    radix: u64,
    /// Makes room for a null that comes first.
    shift: u64,
    null: Option<u64>,
}

impl Place {
    #[inline(always)]
    fn append(self, code: &mut u64, word: i64, is_valid: bool) {
        let offset = word.wrapping_sub(self.low) as u64;
        let digit = select_unpredictable(is_valid, offset.wrapping_add(self.shift), self.null.unwrap_or(0));
        let is_known =
            select_unpredictable(is_valid, offset < self.values, self.null.is_some()) & (*code != NO_CODE);
        *code = select_unpredictable(is_known, code.wrapping_mul(self.radix).wrapping_add(digit), NO_CODE);
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn append<T: Copy + Into<i64>>(place: Place, words: &[T], codes: &mut [u64]) {
    codes.iter_mut().zip(words).for_each(|(code, &word)| place.append(code, word.into(), true));
}

#[multiversion(targets("x86_64+avx2"))]
fn append_nullable<T: Copy + Into<i64>>(place: Place, words: &[T], valid: &BooleanBuffer, codes: &mut [u64]) {
    for ((codes, words), valid) in
        codes.chunks_mut(64).zip(words.chunks(64)).zip(valid.bit_chunks().iter_padded())
    {
        for (i, (code, &word)) in codes.iter_mut().zip(words).enumerate() {
            place.append(code, word.into(), valid >> i & 1 == 1);
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn offsets_from<T: Copy + Into<i64>>(low: i64, words: &[T], out: &mut [u64]) {
    out.iter_mut().zip(words).for_each(|(code, &word)| *code = word.into().wrapping_sub(low) as u64);
}
