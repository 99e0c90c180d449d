//! One column of comparable values.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::types::{Int32Type, Int64Type, UInt32Type};
use arrow_array::{
    Array, ArrayRef, BinaryArray, BinaryViewArray, GenericBinaryArray, Int32Array, Int64Array,
    LargeBinaryArray, OffsetSizeTrait, UInt32Array, cast::AsArray,
};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, ScalarBuffer};
use arrow_schema::DataType;
use runjoin_arrays::bytes;
use runjoin_arrays::gather::kernels::{self, prefetch};
use runjoin_arrays::gather::{Column, NO_ROW, Selection, Shape, bits};
use runjoin_runtime::Result;
use runjoin_runtime::workers::Workers;

/// A key column, or a piece of one. The value under a null is arbitrary.
#[derive(Clone, Debug)]
pub struct KeyPart {
    pub values: PartValues,
    /// `None` unless there is a null.
    pub nulls: Option<NullBuffer>,
}

/// Both sides have the same variant, except that the kinds of byte string mix freely.
#[derive(Clone, Debug)]
pub enum PartValues {
    Narrow(ScalarBuffer<i32>),
    Word(ScalarBuffer<i64>),
    Bytes(BinaryArray),
    LargeBytes(LargeBinaryArray),
    Views(BinaryViewArray),
    /// For each entry, which of a few byte strings it has. Those need not be distinct.
    Coded(ScalarBuffer<u32>, LargeBinaryArray),
}

/// Evaluates `$words` with `$values` as a slice of either width of word, which the part must have.
macro_rules! with_words {
    ($part:expr, $values:ident => $words:expr) => {
        match &$part.values {
            $crate::key::PartValues::Narrow($values) => $words,
            $crate::key::PartValues::Word($values) => $words,
            _ => unreachable!("byte strings are made into words first"),
        }
    };
}
pub(super) use with_words;

impl KeyPart {
    pub fn new(values: PartValues, nulls: Option<NullBuffer>) -> Self {
        Self { values, nulls: nulls.filter(|nulls| nulls.null_count() > 0) }
    }

    /// From an array of one of the first five types that [`PartValues`] has.
    pub fn of_array(array: &dyn Array) -> Self {
        let values = match array.data_type() {
            DataType::Int32 => PartValues::Narrow(array.as_primitive::<Int32Type>().values().clone()),
            DataType::Int64 => PartValues::Word(array.as_primitive::<Int64Type>().values().clone()),
            DataType::Binary => PartValues::Bytes(array.as_binary().clone()),
            DataType::LargeBinary => PartValues::LargeBytes(array.as_binary().clone()),
            _ => PartValues::Views(array.as_binary_view().clone()),
        };
        Self::new(values, array.nulls().cloned())
    }

    /// Byte strings carry their own nulls, which are always those of the part.
    fn array(&self) -> Result<ArrayRef> {
        Ok(match &self.values {
            PartValues::Narrow(words) => Arc::new(Int32Array::new(words.clone(), self.nulls.clone())),
            PartValues::Word(words) => Arc::new(Int64Array::new(words.clone(), self.nulls.clone())),
            PartValues::Bytes(bytes) => Arc::new(bytes.clone()),
            PartValues::LargeBytes(bytes) => Arc::new(bytes.clone()),
            PartValues::Views(bytes) => Arc::new(bytes.clone()),
            PartValues::Coded(codes, texts) => {
                let code = |(entry, &code): (usize, &u32)| if self.is_null(entry) { NO_ROW } else { code };
                let rows = Selection::new(Shape::Indices(codes.iter().enumerate().map(code).collect()));
                Column::new(Arc::new(texts.clone())).take_all(&rows)?
            }
        })
    }

    /// Like [`Self::take`]. Byte strings that are taken several times each are not copied.
    pub fn spread(&self, entries: &Selection) -> Result<Self> {
        let is_plain_bytes =
            matches!(self.values, PartValues::Bytes(_) | PartValues::LargeBytes(_) | PartValues::Views(_));
        if !is_plain_bytes || !(1..=entries.len() / 2).contains(&self.len()) {
            return self.take(entries);
        }
        let texts = arrow_cast::cast(&self.array()?, &DataType::LargeBinary)?.as_binary().clone();
        Self::new(PartValues::Coded((0..self.len() as u32).collect(), texts), self.nulls.clone())
            .take(entries)
    }

    pub fn take(&self, entries: &Selection) -> Result<Self> {
        if let PartValues::Coded(codes, texts) = &self.values {
            let codes = Column::new(Arc::new(UInt32Array::new(codes.clone(), self.nulls.clone())))
                .take_all(entries)?;
            let (_, codes, nulls) = codes.as_primitive::<UInt32Type>().clone().into_parts();
            return Ok(Self::new(PartValues::Coded(codes, texts.clone()), nulls));
        }
        let mut array = self.array()?;
        if let PartValues::Bytes(bytes) = &self.values
            && entries.len() > self.len()
            && bytes.offsets().lengths().max().unwrap_or(0) * entries.len() > i32::MAX as usize
        {
            array = arrow_cast::cast(&array, &DataType::BinaryView)?;
        }
        Ok(Self::of_array(&Column::new(array).take_all(entries)?))
    }

    /// `parts`, of which there is at least one, end to end.
    pub fn concat<'a>(parts: impl Iterator<Item = &'a Self>, workers: &Workers) -> Result<Self> {
        let mut arrays: Vec<ArrayRef> = parts.map(Self::array).collect::<Result<_>>()?;
        let bytes: usize = arrays.iter().map(|array| runjoin_arrays::size::physical_bytes(array)).sum();
        let mixed = arrays.iter().any(|array| array.data_type() != arrays[0].data_type());
        if mixed || (arrays[0].data_type() == &DataType::Binary && bytes > i32::MAX as usize) {
            arrays = workers.map(&arrays, |array| Ok(arrow_cast::cast(array, &DataType::LargeBinary)?))?;
        }
        Ok(Self::of_array(&Column::concat(&arrays[0].data_type().clone(), arrays, workers).array()?))
    }

    pub fn len(&self) -> usize {
        match &self.values {
            PartValues::Narrow(words) => words.len(),
            PartValues::Word(words) => words.len(),
            PartValues::Bytes(bytes) => bytes.len(),
            PartValues::LargeBytes(bytes) => bytes.len(),
            PartValues::Views(bytes) => bytes.len(),
            PartValues::Coded(codes, _) => codes.len(),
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
            PartValues::Narrow(words) => Some(words[entry].into()),
            PartValues::Word(words) => Some(words[entry]),
            _ => None,
        }
    }

    /// The byte string at `entry`; empty if this part has words.
    #[inline(always)]
    pub fn bytes(&self, entry: usize) -> &[u8] {
        match &self.values {
            PartValues::Bytes(bytes) => bytes.value(entry),
            PartValues::LargeBytes(bytes) => bytes.value(entry),
            PartValues::Views(bytes) => bytes.value(entry),
            PartValues::Coded(codes, texts) => texts.value(codes[entry] as usize),
            _ => &[],
        }
    }

    pub fn has_words(&self) -> bool {
        matches!(self.values, PartValues::Narrow(_) | PartValues::Word(_))
    }

    /// The same part with each byte string, even one under a null, made into a word. Words stay as they are.
    pub(super) fn as_words(&self, word_of: impl Fn(&[u8]) -> i64) -> Self {
        fn each<O: OffsetSizeTrait>(
            texts: &GenericBinaryArray<O>,
            word_of: impl Fn(&[u8]) -> i64,
        ) -> Vec<i64> {
            let (offsets, data) = (texts.value_offsets(), texts.value_data());
            let mut words = vec![0; texts.len()];
            for ((word, start), end) in words.iter_mut().zip(offsets).zip(&offsets[1..]) {
                *word = word_of(&data[start.as_usize()..end.as_usize()]);
            }
            words
        }
        let words = match &self.values {
            PartValues::Narrow(_) | PartValues::Word(_) => return self.clone(),
            PartValues::Bytes(texts) => each(texts, word_of),
            PartValues::LargeBytes(texts) => each(texts, word_of),
            PartValues::Coded(codes, texts) if texts.len() < codes.len() => {
                kernels::take(&each(texts, word_of), codes)
            }
            _ => (0..self.len()).map(|entry| word_of(self.bytes(entry))).collect(),
        };
        Self { values: PartValues::Word(words.into()), nulls: self.nulls.clone() }
    }

    /// Of the entries that are `tied` with the next, those that still are after this part. The last never is.
    pub(super) fn still_tied(&self, tied: &BooleanBuffer) -> BooleanBuffer {
        self.ties_by(
            tied,
            #[inline(always)]
            |own, next| !bytes::same(own, next),
        )
    }

    /// Like [`Self::still_tied`], asking `differs` of a byte string and the next unless they are known to be equal. That
    /// includes those under nulls.
    #[inline(always)]
    pub(super) fn ties_by(
        &self,
        tied: &BooleanBuffer,
        mut differs: impl FnMut(&[u8], &[u8]) -> bool,
    ) -> BooleanBuffer {
        let lasts = match &self.values {
            PartValues::Narrow(words) => bits::last_bits(words),
            PartValues::Word(words) => bits::last_bits(words),
            PartValues::Bytes(texts) => where_differing(
                tied,
                |entries| are_all_same(texts, entries),
                #[inline(always)]
                |entry| differs(texts.value(entry), texts.value(entry + 1)),
            ),
            values => where_differing(
                &match values {
                    PartValues::Coded(codes, _) => tied & &bits::last_bits(codes),
                    _ => tied.clone(),
                },
                |_| false,
                #[inline(always)]
                |entry| differs(self.bytes(entry), self.bytes(entry + 1)),
            ),
        };
        tied & &!&bits::last_bits_with_nulls(lasts, self.nulls.as_ref())
    }

    /// Starts to fetch the word, or the place of the byte string, at `entry`, which need not exist.
    #[inline(always)]
    pub fn prefetch(&self, entry: usize) {
        match &self.values {
            PartValues::Narrow(words) => prefetch(words, entry),
            PartValues::Word(words) => prefetch(words, entry),
            PartValues::Bytes(bytes) => prefetch(bytes.value_offsets(), entry),
            PartValues::LargeBytes(bytes) => prefetch(bytes.value_offsets(), entry),
            PartValues::Views(bytes) => prefetch(bytes.views(), entry),
            PartValues::Coded(codes, _) => prefetch(codes, entry),
        }
    }

    /// Whether the values are equal, whatever the nulls over them.
    #[inline(always)]
    pub fn same_value(&self, entry: usize, other: &Self, other_entry: usize) -> bool {
        match (&self.values, &other.values) {
            (PartValues::Word(own), PartValues::Word(theirs)) => own[entry] == theirs[other_entry],
            (PartValues::Narrow(own), PartValues::Narrow(theirs)) => own[entry] == theirs[other_entry],
            _ => bytes::same(self.bytes(entry), other.bytes(other_entry)),
        }
    }

    /// Whether the values are equal, or both null.
    #[inline(always)]
    pub fn same(&self, entry: usize, other: &Self, other_entry: usize) -> bool {
        let is_null = self.is_null(entry);
        is_null == other.is_null(other_entry) && (is_null || self.same_value(entry, other, other_entry))
    }

    #[inline(always)]
    pub fn compare(&self, entry: usize, other: &Self, other_entry: usize, nulls_first: bool) -> Ordering {
        match (self.is_null(entry), other.is_null(other_entry)) {
            (false, false) => match (&self.values, &other.values) {
                (PartValues::Word(own), PartValues::Word(theirs)) => own[entry].cmp(&theirs[other_entry]),
                (PartValues::Narrow(own), PartValues::Narrow(theirs)) => own[entry].cmp(&theirs[other_entry]),
                _ => bytes::compare(self.bytes(entry), other.bytes(other_entry)),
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

/// A bit for the last entry, and for each that is `unsure` and `differs` from the next.
#[inline(always)]
fn where_differing(
    unsure: &BooleanBuffer,
    are_all_same: impl Fn(Range<usize>) -> bool,
    mut differs: impl FnMut(usize) -> bool,
) -> BooleanBuffer {
    let last = unsure.len() - 1;
    let (mut words, mut before) = (vec![0u64; last / 64 + 1], 0u64);
    for ((word, mut unsure), base) in
        words.iter_mut().zip(unsure.slice(0, last).bit_chunks().iter_padded()).zip((0..).step_by(64))
    {
        let may_be_one_run = unsure == u64::MAX && before.count_ones() <= 1;
        if may_be_one_run && are_all_same(base..base + 65) {
            continue;
        }
        before = 0;
        while unsure != 0 {
            let bit = unsure.trailing_zeros();
            before |= u64::from(differs(base + bit as usize)) << bit;
            unsure &= unsure - 1;
        }
        *word = before.to_le();
    }
    words[last / 64] |= (1u64 << (last % 64)).to_le();
    BooleanBuffer::new(Buffer::from_vec(words), 0, last + 1)
}

/// Strings of one length are all the same if their bytes equal those one string further on.
fn are_all_same(texts: &BinaryArray, entries: Range<usize>) -> bool {
    let offsets = &texts.value_offsets()[entries.start..=entries.end];
    let (len, bytes) =
        (offsets[1] - offsets[0], &texts.value_data()[offsets[0] as usize..offsets[entries.len()] as usize]);
    offsets.iter().zip(&offsets[1..]).fold(true, |all, (start, end)| all & (end - start == len))
        && bytes[len as usize..] == bytes[..bytes.len() - len as usize]
}
