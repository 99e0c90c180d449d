//! One column of comparable values.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, BinaryArray, BinaryViewArray, Int32Array, Int64Array, LargeBinaryArray, cast::AsArray,
};
use arrow_buffer::{NullBuffer, ScalarBuffer};
use arrow_schema::DataType;

use crate::error::Result;
use crate::gather::kernels::prefetch;
use crate::gather::{Column, Selection};
use crate::workers::Workers;

/// A key column, or a piece of one. The value under a null is arbitrary.
#[derive(Clone, Debug)]
pub struct Part {
    pub values: Values,
    /// `None` unless there is a null.
    pub nulls: Option<NullBuffer>,
}

/// Both sides have the same variant, except that the three kinds of byte string mix freely.
#[derive(Clone, Debug)]
pub enum Values {
    Narrow(ScalarBuffer<i32>),
    Word(ScalarBuffer<i64>),
    Bytes(BinaryArray),
    LargeBytes(LargeBinaryArray),
    Views(BinaryViewArray),
}

/// Evaluates `$words` with `$values` as a slice of either width of word, or else `$bytes`.
macro_rules! with_words {
    ($part:expr, $values:ident => $words:expr, _ => $bytes:expr) => {
        match &$part.values {
            $crate::key::Values::Narrow($values) => $words,
            $crate::key::Values::Word($values) => $words,
            _ => $bytes,
        }
    };
}
pub(super) use with_words;

impl Part {
    pub fn new(values: Values, nulls: Option<NullBuffer>) -> Self {
        Self { values, nulls: nulls.filter(|nulls| nulls.null_count() > 0) }
    }

    /// From an array of one of the five types that [`Values`] has.
    pub fn of_array(array: &dyn Array) -> Self {
        let values = match array.data_type() {
            DataType::Int32 => Values::Narrow(array.as_primitive::<Int32Type>().values().clone()),
            DataType::Int64 => Values::Word(array.as_primitive::<Int64Type>().values().clone()),
            DataType::Binary => Values::Bytes(array.as_binary().clone()),
            DataType::LargeBinary => Values::LargeBytes(array.as_binary().clone()),
            _ => Values::Views(array.as_binary_view().clone()),
        };
        Self::new(values, array.nulls().cloned())
    }

    /// Byte strings carry their own nulls, which are always those of the part.
    fn array(&self) -> ArrayRef {
        match &self.values {
            Values::Narrow(words) => Arc::new(Int32Array::new(words.clone(), self.nulls.clone())),
            Values::Word(words) => Arc::new(Int64Array::new(words.clone(), self.nulls.clone())),
            Values::Bytes(bytes) => Arc::new(bytes.clone()),
            Values::LargeBytes(bytes) => Arc::new(bytes.clone()),
            Values::Views(bytes) => Arc::new(bytes.clone()),
        }
    }

    pub fn take(&self, entries: &Selection) -> Result<Self> {
        let mut array = self.array();
        if let Values::Bytes(bytes) = &self.values
            && entries.len() > self.len()
            && bytes.offsets().lengths().max().unwrap_or(0) * entries.len() > i32::MAX as usize
        {
            array = arrow_cast::cast(&array, &DataType::BinaryView)?;
        }
        Ok(Self::of_array(&Column::new(array).take_all(entries)?))
    }

    /// `parts`, of which there is at least one, end to end.
    pub fn concat<'a>(parts: impl Iterator<Item = &'a Self>, workers: &Workers) -> Result<Self> {
        let mut arrays: Vec<ArrayRef> = parts.map(Self::array).collect();
        let bytes: usize = arrays.iter().map(|array| crate::size::physical_bytes(array)).sum();
        let mixed = arrays.iter().any(|array| array.data_type() != arrays[0].data_type());
        if mixed || (arrays[0].data_type() == &DataType::Binary && bytes > i32::MAX as usize) {
            arrays = workers.map(&arrays, |array| Ok(arrow_cast::cast(array, &DataType::LargeBinary)?))?;
        }
        Ok(Self::of_array(&Column::concat(&arrays[0].data_type().clone(), arrays, workers).array()?))
    }

    pub fn len(&self) -> usize {
        match &self.values {
            Values::Narrow(words) => words.len(),
            Values::Word(words) => words.len(),
            Values::Bytes(bytes) => bytes.len(),
            Values::LargeBytes(bytes) => bytes.len(),
            Values::Views(bytes) => bytes.len(),
        }
    }

    #[inline]
    pub fn is_null(&self, entry: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(entry))
    }

    /// The word at `entry`, if this part has words.
    #[inline]
    pub fn word(&self, entry: usize) -> Option<i64> {
        match &self.values {
            Values::Narrow(words) => Some(words[entry].into()),
            Values::Word(words) => Some(words[entry]),
            _ => None,
        }
    }

    /// The byte string at `entry`; empty if this part has words.
    #[inline(always)]
    pub fn bytes(&self, entry: usize) -> &[u8] {
        match &self.values {
            Values::Bytes(bytes) => bytes.value(entry),
            Values::LargeBytes(bytes) => bytes.value(entry),
            Values::Views(bytes) => bytes.value(entry),
            _ => &[],
        }
    }

    /// Starts to fetch the word, or the place of the byte string, at `entry`, which need not exist.
    #[inline(always)]
    pub fn prefetch(&self, entry: usize) {
        match &self.values {
            Values::Narrow(words) => prefetch(words, entry),
            Values::Word(words) => prefetch(words, entry),
            Values::Bytes(bytes) => prefetch(bytes.value_offsets(), entry),
            Values::LargeBytes(bytes) => prefetch(bytes.value_offsets(), entry),
            Values::Views(bytes) => prefetch(bytes.views(), entry),
        }
    }

    #[inline]
    pub fn compare(&self, entry: usize, other: &Self, other_entry: usize, nulls_first: bool) -> Ordering {
        match (self.is_null(entry), other.is_null(other_entry)) {
            (false, false) => match self.word(entry) {
                Some(word) => Some(word).cmp(&other.word(other_entry)),
                None => self.bytes(entry).cmp(other.bytes(other_entry)),
            },
            (own, theirs) if nulls_first => theirs.cmp(&own),
            (own, theirs) => own.cmp(&theirs),
        }
    }

    /// Appends bytes that order as the value does, and that are no prefix of another value's.
    pub fn encode(&self, entry: usize, nulls_first: bool, out: &mut Vec<u8>) {
        if self.is_null(entry) {
            return out.push(if nulls_first { 0 } else { 2 });
        }
        out.push(1);
        if let Some(word) = self.word(entry) {
            return out.extend((word ^ i64::MIN).to_be_bytes());
        }
        for piece in self.bytes(entry).split_inclusive(|&byte| byte == 0) {
            out.extend_from_slice(piece);
            out.extend(piece.ends_with(&[0]).then_some(0xFF));
        }
        out.extend([0, 0]);
    }
}
