//! The values that Parquet stores, and Arrow arrays seen as those: little-endian numbers, or byte arrays.

use std::hash::{BuildHasher, Hasher};

use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, BinaryViewArray, BooleanArray, OffsetSizeTrait, cast::AsArray};
use arrow_buffer::{ArrowNativeType, Buffer, OffsetBuffer};
use arrow_schema::{DataType, Field};
use foldhash::fast::RandomState;
use multiversion::multiversion;
use parquet::basic::{ConvertedType, SortOrder, Type as Physical};
use parquet::schema::types::{ColumnDescriptor, Type};
use runjoin::Result;
use runjoin_arrays::bytes::head;

use super::plain::Spans;
use crate::parquet::write::errors::cannot_write;

pub const SIGN: u64 = 1 << 63;
/// The top byte of a fingerprint that is only a hash. That of a short byte array is its length.
const HASHED: u64 = 0xff << 56;

/// How values compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Signed,
    Unsigned,
    Float,
    /// Big-endian two's complement.
    Decimal,
    Binary,
    Text,
    /// A byte of 0 or 1, which is one bit in a page.
    Boolean,
    /// Bytes that have no order, or none that bounds could be found by.
    None,
}

/// How a primitive column's values are stored.
#[derive(Clone, Copy, Debug)]
pub struct ValueLayout {
    pub order: Order,
    /// The bytes of each value; `None` if each follows its length.
    pub width: Option<usize>,
}

impl ValueLayout {
    /// The layout of `data_type` stored as `stored`, if this encoder can write it.
    pub fn of(data_type: &DataType, stored: &Type) -> Option<Self> {
        use DataType::*;
        let Type::PrimitiveType { physical_type, type_length, .. } = stored else { return None };
        let order = match data_type {
            Decimal32(..) | Decimal64(..) | Decimal128(..)
                if *physical_type == Physical::FIXED_LEN_BYTE_ARRAY =>
            {
                Order::Decimal
            }
            Int8 | Int16 | Int32 | Int64 | Decimal32(..) | Decimal64(..) | Decimal128(..) => Order::Signed,
            Date32 | Time32(_) | Time64(_) | Timestamp(..) | Duration(_) => Order::Signed,
            UInt8 | UInt16 | UInt32 | UInt64 => Order::Unsigned,
            Float32 | Float64 => Order::Float,
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Order::Binary,
            Utf8 | LargeUtf8 | Utf8View => Order::Text,
            _ => return None,
        };
        Some(Self { order, width: width_of(*physical_type, *type_length) })
    }

    /// The layout of any primitive column, for values that come in stored form.
    pub fn of_leaf(leaf: &ColumnDescriptor) -> Self {
        let is_decimal = leaf.converted_type() == ConvertedType::DECIMAL;
        let is_text =
            matches!(leaf.converted_type(), ConvertedType::UTF8 | ConvertedType::JSON | ConvertedType::ENUM);
        let order = match (leaf.physical_type(), leaf.sort_order()) {
            (Physical::BOOLEAN, _) => Order::Boolean,
            (Physical::FLOAT | Physical::DOUBLE, _) => Order::Float,
            (Physical::INT32 | Physical::INT64, SortOrder::UNSIGNED) => Order::Unsigned,
            (Physical::INT32 | Physical::INT64, _) => Order::Signed,
            (Physical::FIXED_LEN_BYTE_ARRAY, _) if is_decimal => Order::Decimal,
            (_, SortOrder::UNSIGNED) if is_text => Order::Text,
            (_, SortOrder::UNSIGNED) => Order::Binary,
            _ => Order::None,
        };
        let width = if order == Order::Boolean {
            Some(1)
        } else {
            width_of(leaf.physical_type(), leaf.type_length())
        };
        Self { order, width }
    }

    /// Whether the values are [`Numbers`].
    pub fn has_numbers(self) -> bool {
        matches!(self.order, Order::Signed | Order::Unsigned | Order::Float)
    }
}

fn width_of(physical_type: Physical, type_length: i32) -> Option<usize> {
    match physical_type {
        Physical::INT32 | Physical::FLOAT => Some(4),
        Physical::INT64 | Physical::DOUBLE => Some(8),
        Physical::FIXED_LEN_BYTE_ARRAY => Some(type_length as usize),
        _ => None,
    }
}

/// Values with no nulls among them.
pub trait PresentValues {
    /// Whether equal ranks, and equal fingerprints, mean equal values.
    const IS_NUMBER: bool = false;

    fn len(&self) -> usize;

    /// A value in its plain form, without any length.
    fn get(&self, index: usize) -> &[u8];

    /// A number that orders the values. Those of equal rank are ordered by their bytes.
    /// Only for a fixed width is it the same whatever values are with it.
    fn rank(&self, index: usize) -> u64;

    /// A number that is the same for equal values. Unless [`is_hash`], it is the same for no others.
    #[inline]
    fn fingerprint(&self, index: usize, hasher: &RandomState) -> u64 {
        fingerprint(self.get(index), hasher)
    }

    /// A least and a greatest value as values of their own, where those are quicker to find than by [`Self::rank`].
    fn extremes(&self) -> Option<Self>
    where
        Self: Sized,
    {
        None
    }

    /// Appends every value in the PLAIN encoding.
    fn write_plain(&self, out: &mut Vec<u8>) {
        for index in 0..self.len() {
            let value = self.get(index);
            out.extend_from_slice(&(value.len() as u32).to_le_bytes());
            out.extend_from_slice(value);
        }
    }
}

#[inline]
fn fingerprint(bytes: &[u8], hasher: &RandomState) -> u64 {
    if bytes.len() < 8 {
        return head(bytes) | (bytes.len() as u64) << 56;
    }
    let mut hasher = hasher.build_hasher();
    hasher.write(bytes);
    hasher.finish() | HASHED
}

/// Whether different values may share this fingerprint.
#[inline]
pub fn is_hash<V: PresentValues>(fingerprint: u64) -> bool {
    !V::IS_NUMBER && fingerprint >= HASHED
}

/// Numbers of `WIDTH` bytes.
pub struct Numbers<const WIDTH: usize> {
    bytes: Buffer,
    /// The bits to flip in every value, and in negative ones, to make unsigned order the right one.
    flips: (u64, u64),
}

impl<const WIDTH: usize> Numbers<WIDTH> {
    pub fn new(bytes: Buffer, order: Order) -> Self {
        Self {
            bytes,
            flips: (
                if order == Order::Unsigned { 0 } else { SIGN },
                if order == Order::Float { !SIGN } else { 0 },
            ),
        }
    }
}

impl<const WIDTH: usize> PresentValues for Numbers<WIDTH> {
    const IS_NUMBER: bool = true;

    fn len(&self) -> usize {
        self.bytes.len() / WIDTH
    }

    #[inline]
    fn get(&self, index: usize) -> &[u8] {
        &self.bytes.as_chunks::<WIDTH>().0[index]
    }

    #[inline]
    fn rank(&self, index: usize) -> u64 {
        let bits = head(self.get(index)) << (64 - 8 * WIDTH);
        bits ^ self.flips.0 ^ ((bits as i64 >> 63) as u64 & self.flips.1)
    }

    #[inline]
    fn fingerprint(&self, index: usize, _: &RandomState) -> u64 {
        head(self.get(index))
    }

    fn extremes(&self) -> Option<Self> {
        // Signed order is the one that every processor has vector instructions for.
        let flips = [self.flips.0 ^ SIGN, self.flips.1].map(|flips| flips as i64 >> (64 - 8 * WIDTH));
        let bytes = match WIDTH {
            _ if self.bytes.is_empty() => return None,
            4 => Buffer::from_slice_ref(extremes_of_four(
                self.bytes.as_chunks().0,
                flips.map(|flips| flips as i32),
            )),
            _ => Buffer::from_slice_ref(extremes_of_eight(self.bytes.as_chunks().0, flips)),
        };
        Some(Self { bytes, ..*self })
    }

    fn write_plain(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.bytes);
    }
}

/// Defines a function that finds the least and the greatest number. At most one of its `flips` is not zero, so
/// flipping twice gives a number back.
macro_rules! extremes {
    ($name:ident, $number:ty) => {
        #[multiversion(targets("x86_64+avx512f+avx512vl", "x86_64+avx2"))]
        fn $name(numbers: &[[u8; size_of::<$number>()]], flips: [$number; 2]) -> [$number; 2] {
            let flip = |number: $number| number ^ flips[0] ^ (number >> (<$number>::BITS - 1) & flips[1]);
            let (mut low, mut high) = (<$number>::MAX, <$number>::MIN);
            for &bytes in numbers {
                let number = flip(<$number>::from_le_bytes(bytes));
                (low, high) = (low.min(number), high.max(number));
            }
            [flip(low).to_le(), flip(high).to_le()]
        }
    };
}
extremes!(extremes_of_four, i32);
extremes!(extremes_of_eight, i64);

/// Byte arrays of one length.
pub struct Records {
    bytes: Buffer,
    width: usize,
    flip: u64,
}

impl PresentValues for Records {
    fn len(&self) -> usize {
        self.bytes.len() / self.width
    }

    #[inline]
    fn get(&self, index: usize) -> &[u8] {
        &self.bytes[index * self.width..][..self.width]
    }

    #[inline]
    fn rank(&self, index: usize) -> u64 {
        head(self.get(index)).swap_bytes() ^ self.flip
    }

    fn write_plain(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.bytes);
    }
}

/// Byte arrays between offsets.
pub struct Strings<O: ArrowNativeType>(OffsetBuffer<O>, Buffer);

impl<O: OffsetSizeTrait> PresentValues for Strings<O> {
    fn len(&self) -> usize {
        self.0.len() - 1
    }

    #[inline]
    fn get(&self, index: usize) -> &[u8] {
        &self.1[self.0[index].as_usize()..self.0[index + 1].as_usize()]
    }

    #[inline]
    fn rank(&self, index: usize) -> u64 {
        head(self.get(index)).swap_bytes()
    }
}

impl PresentValues for BinaryViewArray {
    fn len(&self) -> usize {
        Array::len(self)
    }

    #[inline]
    fn get(&self, index: usize) -> &[u8] {
        self.value(index)
    }

    #[inline]
    fn rank(&self, index: usize) -> u64 {
        head(self.value(index)).swap_bytes()
    }
}

/// Any of the kinds of [`PresentValues`].
pub enum Flat {
    Four(Numbers<4>),
    Eight(Numbers<8>),
    Records(Records),
    Strings(Strings<i32>),
    LargeStrings(Strings<i64>),
    Views(BinaryViewArray),
    Spans(Spans),
}

/// Evaluates an expression with the values of a [`Flat`], whatever their kind.
macro_rules! with_values {
    ($flat:expr, $values:ident => $body:expr) => {
        match $flat {
            Flat::Four($values) => $body,
            Flat::Eight($values) => $body,
            Flat::Records($values) => $body,
            Flat::Strings($values) => $body,
            Flat::LargeStrings($values) => $body,
            Flat::Views($values) => $body,
            Flat::Spans($values) => $body,
        }
    };
}
pub(super) use with_values;

impl Flat {
    /// The values of `array` that are not null.
    pub fn of_present(array: &ArrayRef, layout: ValueLayout, field: &Field) -> Result<Self> {
        use DataType::*;
        fn widened<T: ArrowPrimitiveType<Native: Into<i32>>>(array: &dyn Array) -> Buffer {
            array.as_primitive::<T>().values().iter().map(|&value| value.into()).collect::<Vec<i32>>().into()
        }
        fn strings<T: ByteArrayType>(array: &dyn Array) -> Strings<T::Offset> {
            Strings(array.as_bytes::<T>().offsets().clone(), array.as_bytes::<T>().values().clone())
        }
        let array = &match array.nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) => {
                arrow_select::filter::filter(array, &BooleanArray::new(nulls.inner().clone(), None))?
            }
            None => array.clone(),
        };
        let width = layout.width.unwrap_or(0);
        let bytes = match array.data_type() {
            Utf8 => return Ok(Self::Strings(strings::<Utf8Type>(array))),
            Binary => return Ok(Self::Strings(strings::<BinaryType>(array))),
            LargeUtf8 => return Ok(Self::LargeStrings(strings::<LargeUtf8Type>(array))),
            LargeBinary => return Ok(Self::LargeStrings(strings::<LargeBinaryType>(array))),
            Utf8View => return Ok(Self::Views(array.as_string_view().clone().to_binary_view())),
            BinaryView => return Ok(Self::Views(array.as_binary_view().clone())),
            Int8 => widened::<Int8Type>(array),
            Int16 => widened::<Int16Type>(array),
            UInt8 => widened::<UInt8Type>(array),
            UInt16 => widened::<UInt16Type>(array),
            Decimal32(..) => decimals(array.as_primitive::<Decimal32Type>().values(), layout, field)?,
            Decimal64(..) => decimals(array.as_primitive::<Decimal64Type>().values(), layout, field)?,
            Decimal128(..) => decimals(array.as_primitive::<Decimal128Type>().values(), layout, field)?,
            _ => {
                let data = array.to_data();
                data.buffers()[0].slice_with_length(data.offset() * width, data.len() * width)
            }
        };
        Ok(match layout.order {
            Order::Decimal => Self::Records(Records { bytes, width, flip: SIGN }),
            Order::Binary => Self::Records(Records { bytes, width, flip: 0 }),
            order if width == 4 => Self::Four(Numbers::new(bytes, order)),
            order => Self::Eight(Numbers::new(bytes, order)),
        })
    }
}

fn decimals<T: Copy + Into<i128>>(values: &[T], layout: ValueLayout, field: &Field) -> Result<Buffer> {
    let (values, width) = (values.iter().map(|&value| value.into()), layout.width.unwrap_or(16));
    // Arrow does not hold values to their precision, so some may not fit the width that it implies.
    let magnitudes = values.clone().fold(0, |bits, value: i128| bits | (value ^ (value >> 127)));
    if magnitudes >> (8 * width - 1) != 0 {
        return Err(cannot_write(field, "a decimal has more digits than its type allows"));
    }
    Ok(match layout.order {
        Order::Decimal => {
            let (mut bytes, len) = (vec![0; values.len() * width + 16], values.len() * width);
            for (index, value) in values.enumerate() {
                bytes[index * width..][..16].copy_from_slice(&(value << (128 - 8 * width)).to_be_bytes());
            }
            bytes.truncate(len);
            bytes.into()
        }
        _ if width == 4 => values.map(|value| value as i32).collect::<Vec<_>>().into(),
        _ => values.map(|value| value as i64).collect::<Vec<_>>().into(),
    })
}
