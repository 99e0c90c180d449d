//! Times as integers, and the choice between two candidates.

use arrow_buffer::{ArrowNativeType, BooleanBuffer, NullBuffer, ScalarBuffer};
use runjoin_runtime::{Error, Result};

use crate::key::{KeyPart, KeyReader, Keys, PartValues, TimeScale};
use crate::spec::{Direction, Side};

/// From here on, a float no longer tells neighbouring integers apart.
const EXACT_FLOATS: f64 = (1u64 << 53) as f64;

/// An integer that orders as the time does.
pub trait Time: ArrowNativeType + Ord + Into<i128> {
    fn of(words: &[KeyPart]) -> ScalarBuffer<Self>;
}

impl Time for i64 {
    fn of(words: &[KeyPart]) -> ScalarBuffer<Self> {
        match &words[0].values {
            PartValues::Word(words) => words.clone(),
            _ => (0..words[0].len()).map(|entry| words[0].word(entry).unwrap_or(0)).collect(),
        }
    }
}

impl Time for i128 {
    fn of(words: &[KeyPart]) -> ScalarBuffer<Self> {
        let (high, low) = (i64::of(words), i64::of(&words[1..]));
        high.iter().zip(&low).map(|(&high, &low)| (Self::from(high) << 64).wrapping_add(low.into())).collect()
    }
}

/// A time for each entry of some keys.
pub struct Times<T: Time> {
    pub values: ScalarBuffer<T>,
    /// Which are times at all, and not null, unreadable or NaN; `None` if all.
    pub known: Option<NullBuffer>,
}

impl<T: Time> Times<T> {
    pub fn get(&self, entry: usize) -> Option<T> {
        self.known.as_ref().is_none_or(|known| known.is_valid(entry)).then(|| self.values[entry])
    }
}

/// A side's key columns, apart: those of the group, which may be none, and the time.
pub struct Readers {
    pub group: KeyReader,
    pub time: KeyReader,
}

impl Readers {
    /// Of `keys`, whose first `count` columns are the group's and the time.
    pub fn new(keys: &KeyReader, count: usize) -> Self {
        let of = |columns: std::ops::Range<usize>| KeyReader {
            columns: keys.columns[columns].to_vec(),
            nulls: keys.nulls,
        };
        Self { group: of(0..count - 1), time: of(count - 1..count) }
    }
}

#[derive(Clone, Copy)]
pub struct Rule {
    pub scale: TimeScale,
    pub direction: Direction,
}

fn float_of(word: i128) -> f64 {
    let word = word as i64;
    f64::from_bits((word ^ ((word >> 63) & i64::MAX)) as u64)
}

impl Rule {
    /// The times in `keys`, which `reader` has read from the time column alone.
    pub fn times<T: Time>(&self, side: Side, reader: &KeyReader, keys: &Keys) -> Result<Times<T>> {
        let values = T::of(&keys.parts[keys.parts.len() - self.scale.words..]);
        let mut times = Times {
            known: NullBuffer::union(reader.usable(keys).as_ref(), keys.complete().as_ref()),
            values,
        };
        if self.scale.is_float {
            let float = |entry: usize| times.get(entry).map(|time| float_of(time.into()));
            if self.scale.rounded == Some(side)
                && (0..keys.len()).filter_map(float).any(|float| float.abs() >= EXACT_FLOATS)
            {
                return Err(Error::Data(format!(
                    "a {side} time is an integer too large to compare exactly with the other side's floats; convert one of them"
                )));
            }
            times.known = Some(
                BooleanBuffer::collect_bool(keys.len(), |entry| {
                    float(entry).is_some_and(|float| !float.is_nan())
                })
                .into(),
            );
        }
        times.known.take_if(|known| known.null_count() == 0);
        Ok(times)
    }

    /// Whether a left row's place is after the right rows of its own time, and not before them.
    pub fn passes_equals(&self) -> bool {
        self.direction != Direction::Forward
    }

    #[inline(always)]
    fn distance<T: Time>(&self, earlier: T, later: T) -> u128 {
        let (earlier, later): (i128, i128) = (earlier.into(), later.into());
        match self.scale.is_float && earlier != later {
            true => (float_of(later) - float_of(earlier)).to_bits().into(),
            false => later.abs_diff(earlier),
        }
    }

    /// Given the times on either side of its place, whether `time` matches the later one, if it matches either.
    #[inline(always)]
    pub fn takes_later<T: Time>(&self, earlier: Option<T>, time: T, later: Option<T>) -> Option<bool> {
        let back = earlier
            .filter(|_| self.direction != Direction::Forward)
            .map(|earlier| self.distance(earlier, time));
        let ahead =
            later.filter(|_| self.direction != Direction::Backward).map(|later| self.distance(time, later));
        let takes_later = back.is_none_or(|back| ahead.is_some_and(|ahead| ahead < back));
        let distance = if takes_later { ahead } else { back }?;
        self.scale.tolerance.is_none_or(|tolerance| distance <= tolerance).then_some(takes_later)
    }
}
