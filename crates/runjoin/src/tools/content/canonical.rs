//! Values as bytes that are equal exactly when the values are the same.
//!
//! A null is no bytes. Any other value is a [`tag`] and then what the tag's comment says, little-endian. The
//! content hash is defined on these bytes, so changing them changes every hash.

use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, cast::AsArray};
use arrow_buffer::{ArrowNativeType, i256};
use arrow_schema::{DataType, IntervalUnit, TimeUnit};
use runjoin_arrays::check;
use runjoin_arrays::gather::{self, Column, NO_ROW, items_in, list_items};
use runjoin_arrays::runs::value_type;
use runjoin_runtime::Result;

pub mod tag {
    /// An `i16` scale, then the digits as an `i64` or, if they need it, an `i256`: see `number`.
    pub const NUMBER: u8 = b'n';
    /// An `f64` that is no 64-bit integer.
    pub const FLOAT: u8 = b'f';
    /// 0 or 1.
    pub const BOOLEAN: u8 = b'b';
    /// Text or binary, as it is.
    pub const BYTES: u8 = b's';
    /// For these five, nanoseconds as an `i128`.
    pub const DATE: u8 = b'D';
    pub const INSTANT: u8 = b'Z';
    pub const WALL_CLOCK: u8 = b'W';
    pub const TIME_OF_DAY: u8 = b'T';
    pub const DURATION: u8 = b'P';
    /// Months, days and nanoseconds, each an `i64`.
    pub const INTERVAL: u8 = b'I';
    /// For these two, a field for each item: see `push_field`.
    pub const LIST: u8 = b'[';
    pub const STRUCT: u8 = b'{';
    /// The type id, then the member's value.
    pub const UNION: u8 = b'u';
}

/// The canonical bytes of an array's values. Those of a dictionary's entry are made once.
pub struct Canonical {
    bytes: Vec<u8>,
    /// Where each entry starts, and the last one ends.
    offsets: Vec<usize>,
    /// The entry of each value, or [`NO_ROW`] for a null. `None` if each has its own.
    codes: Option<Vec<u32>>,
}

impl Canonical {
    pub fn of(array: &ArrayRef) -> Result<Self> {
        if value_type(array.data_type()) == array.data_type() {
            return Self::of_plain(array);
        }
        let (entries, rows) = gather::entries(array)?;
        if entries.len() > 2 * rows.len() {
            return Self::of(&Column::new(entries).take_all(&rows)?);
        }
        let entries = Self::of(&entries)?;
        let code = |&entry: &u32| if entry == NO_ROW { NO_ROW } else { entries.entry_of(entry as usize) };
        Ok(Self { codes: Some(rows.indices().iter().map(code).collect()), ..entries })
    }

    /// `len` values, each of which `write` appends.
    #[inline]
    pub fn from_fn(len: usize, mut write: impl FnMut(usize, &mut Vec<u8>)) -> Self {
        let mut bytes = Vec::with_capacity(11 * len);
        let mut offsets = vec![0; len + 1];
        for (index, end) in offsets[1..].iter_mut().enumerate() {
            write(index, &mut bytes);
            *end = bytes.len();
        }
        Self { bytes, offsets, codes: None }
    }

    pub fn len(&self) -> usize {
        self.codes.as_ref().map_or(self.offsets.len() - 1, Vec::len)
    }

    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        match self.entry_of(index) {
            NO_ROW => &[],
            entry => &self.bytes[self.offsets[entry as usize]..self.offsets[entry as usize + 1]],
        }
    }

    /// `map` of each value, called once for each entry.
    pub fn map<T: Copy>(&self, map: impl Fn(&[u8]) -> T) -> Vec<T> {
        let entries: Vec<T> =
            self.offsets.windows(2).map(|ends| map(&self.bytes[ends[0]..ends[1]])).collect();
        let (Some(codes), null) = (&self.codes, map(&[])) else { return entries };
        codes.iter().map(|&code| entries.get(code as usize).copied().unwrap_or(null)).collect()
    }

    /// Whether `len` values from `start` are plainly those of `other` from its own. They may be even if not.
    pub fn is_same_stretch(&self, start: usize, other: &Self, other_start: usize, len: usize) -> bool {
        if self.codes.is_some() || other.codes.is_some() {
            return false;
        }
        let (own, theirs) =
            (&self.offsets[start..=start + len], &other.offsets[other_start..=other_start + len]);
        own.iter().zip(theirs).fold(true, |all, (a, b)| all & (a - own[0] == b - theirs[0]))
            && self.bytes[own[0]..own[len]] == other.bytes[theirs[0]..theirs[len]]
    }

    /// The memory held.
    pub fn bytes(&self) -> usize {
        self.bytes.capacity()
            + size_of_val(&self.offsets[..])
            + self.codes.as_ref().map_or(0, |codes| 4 * codes.len())
    }

    #[inline]
    fn entry_of(&self, index: usize) -> u32 {
        self.codes.as_ref().map_or(index as u32, |codes| codes[index])
    }

    fn of_plain(array: &ArrayRef) -> Result<Self> {
        use DataType::*;
        check::references(array)?;
        Ok(match *array.data_type() {
            Null => Self::from_fn(array.len(), |_, _| {}),
            Boolean => {
                each(array, |row, out| out.extend([tag::BOOLEAN, array.as_boolean().value(row).into()]))
            }
            Int8 => numbers::<i8>(array, 0),
            Int16 => numbers::<i16>(array, 0),
            Int32 => numbers::<i32>(array, 0),
            Int64 => numbers::<i64>(array, 0),
            UInt8 => numbers::<u8>(array, 0),
            UInt16 => numbers::<u16>(array, 0),
            UInt32 => numbers::<u32>(array, 0),
            UInt64 => numbers::<u64>(array, 0),
            Decimal32(_, scale) => numbers::<i32>(array, scale),
            Decimal64(_, scale) => numbers::<i64>(array, scale),
            Decimal128(_, scale) => numbers::<i128>(array, scale),
            Decimal256(_, scale) => stored(array, |digits, out| wide_number(digits, scale.into(), out)),
            Float16 | Float32 | Float64 => stored(&arrow_cast::cast(array, &Float64)?, float),
            Date32 => moments(array, tag::DATE, 86_400 * nanoseconds(TimeUnit::Second)),
            Date64 => moments(array, tag::DATE, nanoseconds(TimeUnit::Millisecond)),
            Timestamp(unit, Some(_)) => moments(array, tag::INSTANT, nanoseconds(unit)),
            Timestamp(unit, None) => moments(array, tag::WALL_CLOCK, nanoseconds(unit)),
            Time32(unit) | Time64(unit) => moments(array, tag::TIME_OF_DAY, nanoseconds(unit)),
            Duration(unit) => moments(array, tag::DURATION, nanoseconds(unit)),
            Interval(IntervalUnit::YearMonth) => {
                stored(array, |months: i32, out| interval(months, 0, 0, out))
            }
            Interval(IntervalUnit::DayTime) => stored(array, |of: IntervalDayTime, out| {
                interval(0, of.days, i64::from(of.milliseconds) * 1_000_000, out)
            }),
            Interval(IntervalUnit::MonthDayNano) => stored(array, |of: IntervalMonthDayNano, out| {
                interval(of.months, of.days, of.nanoseconds, out)
            }),
            Utf8 => texts(array.as_string::<i32>()),
            LargeUtf8 => texts(array.as_string::<i64>()),
            Utf8View => texts(array.as_string_view()),
            Binary => texts(array.as_binary::<i32>()),
            LargeBinary => texts(array.as_binary::<i64>()),
            BinaryView => texts(array.as_binary_view()),
            FixedSizeBinary(_) => texts(array.as_fixed_size_binary()),
            Struct(_) => {
                let children =
                    array.as_struct().columns().iter().map(Self::of).collect::<Result<Vec<_>>>()?;
                each(array, |row, out| {
                    out.push(tag::STRUCT);
                    children.iter().for_each(|child| push_field(child.get(row), out));
                })
            }
            Union(..) => unions(array)?,
            _ => {
                let (items, spans) = list_items(array)?;
                let items = Self::of(&items)?;
                each(array, |row, out| {
                    out.push(tag::LIST);
                    items_in(spans[row]).for_each(|item| push_field(items.get(item), out));
                })
            }
        })
    }
}

/// Appends one of several values, after its length in groups of seven bits.
#[inline]
pub fn push_field(value: &[u8], out: &mut Vec<u8>) {
    let mut len = value.len();
    while len >= 0x80 {
        out.push(len as u8 | 0x80);
        len >>= 7;
    }
    out.push(len as u8);
    out.extend_from_slice(value);
}

/// The values that [`push_field`] appended.
pub fn fields(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (groups, rest) = bytes.split_at(bytes.iter().position(|&group| group < 0x80)? + 1);
        let len = groups.iter().rev().fold(0, |len, &group| len << 7 | usize::from(group & 0x7F));
        let value;
        (value, bytes) = rest.split_at_checked(len)?;
        Some(value)
    })
}

/// Has `write` append each value that is not null.
fn each(array: &dyn Array, write: impl Fn(usize, &mut Vec<u8>)) -> Canonical {
    let nulls = array.nulls();
    Canonical::from_fn(array.len(), |row, out| {
        if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
            write(row, out);
        }
    })
}

fn stored<T: ArrowNativeType>(array: &dyn Array, write: impl Fn(T, &mut Vec<u8>)) -> Canonical {
    let data = array.to_data();
    let values = data.buffer::<T>(0);
    each(array, |row, out| write(values[row], out))
}

fn texts(array: impl arrow_array::ArrayAccessor<Item: AsRef<[u8]>>) -> Canonical {
    each(&array, |row, out| {
        out.push(tag::BYTES);
        out.extend_from_slice(array.value(row).as_ref());
    })
}

fn numbers<T: ArrowNativeType + Into<i128>>(array: &dyn Array, scale: i8) -> Canonical {
    stored(array, |digits: T, out| match i64::try_from(digits.into()) {
        Ok(digits) => number(digits, scale.into(), out),
        Err(_) => wide_number(i256::from_i128(digits.into()), scale.into(), out),
    })
}

/// `digits` / 10^`scale`, with no zero at the end of the digits, and zero itself at scale 0.
#[inline]
fn number(mut digits: i64, mut scale: i16, out: &mut Vec<u8>) {
    while digits != 0 && digits % 10 == 0 {
        (digits, scale) = (digits / 10, scale - 1);
    }
    let [low, high] = if digits == 0 { 0 } else { scale }.to_le_bytes();
    out.extend_from_slice(&[tag::NUMBER, low, high]);
    out.extend_from_slice(&digits.to_le_bytes());
}

fn wide_number(mut digits: i256, mut scale: i16, out: &mut Vec<u8>) {
    let ten = i256::from_i128(10);
    loop {
        if let Some(narrow) = digits.to_i128().and_then(|digits| i64::try_from(digits).ok()) {
            return number(narrow, scale, out);
        }
        if digits % ten != i256::ZERO {
            return out
                .extend([tag::NUMBER].into_iter().chain(scale.to_le_bytes()).chain(digits.to_le_bytes()));
        }
        (digits, scale) = (digits / ten, scale - 1);
    }
}

/// All NaNs are one value, since text and narrower floats do not keep their bits. -0.0 is not 0.0.
#[inline]
fn float(value: f64, out: &mut Vec<u8>) {
    if (value as i64 as f64).to_bits() == value.to_bits() && value < i64::MAX as f64 {
        return number(value as i64, 0, out);
    }
    const NAN: u64 = 0x7FF8 << 48;
    out.push(tag::FLOAT);
    out.extend_from_slice(&if value.is_nan() { NAN } else { value.to_bits() }.to_le_bytes());
}

fn nanoseconds(unit: TimeUnit) -> i128 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}

fn moments(array: &dyn Array, tag: u8, tick: i128) -> Canonical {
    let write = |ticks: i64, out: &mut Vec<u8>| {
        out.push(tag);
        out.extend_from_slice(&(i128::from(ticks) * tick).to_le_bytes());
    };
    match array.data_type().primitive_width() {
        Some(4) => stored(array, |ticks: i32, out| write(ticks.into(), out)),
        _ => stored(array, write),
    }
}

fn interval(months: i32, days: i32, nanoseconds: i64, out: &mut Vec<u8>) {
    out.push(tag::INTERVAL);
    out.extend([months.into(), days.into(), nanoseconds].into_iter().flat_map(i64::to_le_bytes));
}

fn unions(array: &ArrayRef) -> Result<Canonical> {
    // A slice of a dense union keeps the members of all rows.
    let mut compact = gather::Allowance { compact: true, ..gather::Allowance::unlimited() };
    let own = Column::new(array.clone()).take(&gather::Selection::range(0..array.len()), &mut compact)?;
    let (union, mut members) = (own.as_union(), Vec::new());
    for (id, _) in union.fields().iter() {
        members.push((id, Canonical::of(union.child(id))?));
    }
    Ok(Canonical::from_fn(union.len(), |row, out| {
        if let Some((id, member)) = members.iter().find(|(id, _)| *id == union.type_id(row))
            && let value @ [_, ..] = member.get(union.value_offset(row))
        {
            out.extend([tag::UNION, *id as u8].iter().chain(value));
        }
    }))
}
