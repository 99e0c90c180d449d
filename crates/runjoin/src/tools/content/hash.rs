//! A hash of rows that is the same however they are cut into runs and batches.
//!
//! Modulo the prime 2^61 - 1, the value in row `i` adds its own hash times `BASE^(i+1) - BASE^i`. Those
//! factors telescope, so a run adds its value's hash times `BASE^end - BASE^start`. Rows hashed by themselves
//! are put after `n` others by multiplying by `BASE^n`, so threads need not know where their rows are.

use std::fmt;

use arrow_schema::Schema;
use runjoin_runtime::Result;
use serde::{Serialize, Serializer};
use twox_hash::XxHash3_64;

use super::{CanonicalCells, push_field};

const PRIME: u64 = (1 << 61) - 1;
const BASE: u64 = 0x0B5A_D4EC_EDA1_CE2B;

/// A hash of a table's column names and values, whatever their layouts, batches and file format. It guards
/// against accidents, not against someone who crafts a collision. It displays as 16 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ContentHash(pub u64);

impl fmt::Display for ContentHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl Serialize for ContentHash {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The hash of canonical bytes.
#[inline]
pub fn hash_of(value: &[u8]) -> u64 {
    XxHash3_64::oneshot(value)
}

#[inline]
fn add(a: u64, b: u64) -> u64 {
    if a + b >= PRIME { a + b - PRIME } else { a + b }
}

/// Both factors are below [`PRIME`].
#[inline]
fn multiply(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    add(product as u64 & PRIME, (product >> 61) as u64)
}

/// `BASE` to the power of each power of two.
const SQUARES: [u64; 64] = {
    let (mut squares, mut bit) = ([BASE; 64], 1);
    while bit < 64 {
        squares[bit] = (squares[bit - 1] as u128 * squares[bit - 1] as u128 % PRIME as u128) as u64;
        bit += 1;
    }
    squares
};

/// `factor` times `BASE^rows`.
#[inline]
fn shifted(mut factor: u64, mut rows: u64) -> u64 {
    while rows != 0 {
        factor = multiply(factor, SQUARES[rows.trailing_zeros() as usize]);
        rows &= rows - 1;
    }
    factor
}

fn sum_of_runs(hashes: &[u64], ends: &[usize]) -> u64 {
    let (mut sum, mut start, mut power) = (0, 0, 1);
    for (hash, &end) in hashes.iter().zip(ends) {
        let next = shifted(power, (end - start) as u64);
        sum = add(sum, multiply(hash % PRIME, add(next, PRIME - power)));
        (start, power) = (end, next);
    }
    sum
}

/// [`sum_of_runs`] for runs of one row, with one multiplication for each.
fn sum_of_rows(hashes: &[u64]) -> u64 {
    /// This many products of a hash and a factor add up to less than 2^128.
    const STEP: usize = 32;
    let factors: [u64; STEP] = std::array::from_fn(|row| shifted(BASE - 1, row as u64));
    let fold = |word: u128| (word & u128::from(PRIME)) + (word >> 61);
    hashes.chunks(STEP).rfold(0, |later, hashes| {
        let terms = hashes
            .iter()
            .zip(factors)
            .map(|(&hash, factor)| u128::from(fold(hash.into()) as u64) * u128::from(factor));
        add(fold(fold(terms.sum())) as u64 % PRIME, shifted(later, STEP as u64))
    })
}

/// The hash of some consecutive rows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Digest {
    pub rows: u64,
    sum: u64,
}

impl Digest {
    /// Of `rows` with these columns, which are made one at a time.
    pub fn of<C: std::borrow::Borrow<CanonicalCells>>(
        rows: usize,
        columns: impl Iterator<Item = Result<C>>,
    ) -> Result<Self> {
        let mut sum = 0;
        for (position, cells) in columns.enumerate() {
            let cells = cells?;
            let hashes = cells.borrow().values.map(hash_of);
            let own = match &cells.borrow().ends {
                Some(ends) => sum_of_runs(&hashes, ends),
                None => sum_of_rows(&hashes),
            };
            sum = add(sum, multiply(own, hash_of(&(position as u64).to_le_bytes()) % PRIME));
        }
        Ok(Self { rows: rows as u64, sum })
    }

    /// Puts the rows of `next` after these.
    pub fn append(&mut self, next: Self) {
        self.sum = add(self.sum, shifted(next.sum, self.rows));
        self.rows += next.rows;
    }

    /// Adds `count` of a row to a digest in which order plays no part.
    pub fn add_unordered(&mut self, row: &[u8], count: u64) {
        self.sum = add(self.sum, multiply(hash_of(row) % PRIME, count % PRIME));
        self.rows += count;
    }

    /// Adds the rows of another digest in which order plays no part.
    pub fn merge_unordered(&mut self, other: Self) {
        (self.sum, self.rows) = (add(self.sum, other.sum), self.rows + other.rows);
    }

    /// The hash of a table of these rows.
    pub fn finish(self, schema: &Schema) -> ContentHash {
        let mut bytes = [self.rows.to_le_bytes(), self.sum.to_le_bytes()].concat();
        schema.fields().iter().for_each(|field| push_field(field.name().as_bytes(), &mut bytes));
        ContentHash(hash_of(&bytes))
    }
}
