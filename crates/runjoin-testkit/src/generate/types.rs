//! Random Arrow types, and pairs of them that compare as keys.

use std::sync::Arc;

use arrow_schema::DataType::{self, *};
use arrow_schema::TimeUnit::{self, *};
use arrow_schema::{Field, FieldRef, IntervalUnit, UnionFields, UnionMode};

use super::Gen;

const INTEGERS: &[DataType] = &[Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64];
const UNITS: &[TimeUnit] = &[Second, Millisecond, Microsecond, Nanosecond];

/// Types that compare with one another.
#[derive(Clone, Copy)]
enum Family {
    Machine,
    Integer,
    Float,
    Decimal,
    Number,
    Text,
    Bytes,
    Flag,
    Date,
    Time,
    Span,
    Local,
    Instant,
}

const FAMILIES: &[Family] = {
    use Family::*;
    &[
        Machine, Machine, Machine, Integer, Integer, Float, Decimal, Number, Number, Text, Text, Text, Bytes,
        Flag, Date, Time, Span, Local, Instant,
    ]
};

/// The type under any dictionaries and runs.
pub fn plain(data_type: &DataType) -> &DataType {
    match data_type {
        Dictionary(_, values) => plain(values),
        RunEndEncoded(_, values) => plain(values.data_type()),
        other => other,
    }
}

/// The type of runs of `values`.
pub fn run_end_encoded(ends: DataType, values: DataType) -> DataType {
    RunEndEncoded(Arc::new(Field::new("run_ends", ends, false)), Arc::new(Field::new("values", values, true)))
}

impl Gen {
    /// Any type, nested and encoded up to `depth` levels.
    pub fn data_type(&mut self, depth: usize) -> DataType {
        if depth == 0 || self.one_in(4) {
            let family = self.pick(FAMILIES);
            return match self.below(16) {
                0 => Null,
                1 => FixedSizeBinary(self.pick(&[0, 1, 5])),
                2 => Interval(self.pick(&[
                    IntervalUnit::YearMonth,
                    IntervalUnit::DayTime,
                    IntervalUnit::MonthDayNano,
                ])),
                _ => self.member_of(family),
            };
        }
        let inner = self.data_type(depth - 1);
        match self.below(10) {
            0..4 => self.encoded(inner),
            4 | 5 => self.list_of(inner),
            6 => FixedSizeList(self.field("item", inner), self.pick(&[0, 1, 3])),
            7 => {
                Struct(self.fields(inner, depth - 1).into_iter().skip(usize::from(self.one_in(4))).collect())
            }
            8 => {
                let entry =
                    [Field::new("key", self.pick(&[Utf8, Int32]), false), Field::new("value", inner, true)];
                Map(Arc::new(Field::new("entries", Struct(entry.into_iter().collect()), false)), false)
            }
            _ => {
                let members = self.fields(inner, depth - 1);
                let members = members.iter().map(|field| Arc::new(Field::clone(field).with_nullable(true)));
                let members: UnionFields =
                    self.pick(&[[0, 1, 2], [7, 2, 127]]).into_iter().zip(members).collect();
                Union(members, self.pick(&[UnionMode::Sparse, UnionMode::Dense]))
            }
        }
    }

    /// Two types that compare as keys, nested up to `depth` levels.
    pub fn key_types(&mut self, depth: usize) -> [DataType; 2] {
        let mut pair = match self.below(14) {
            0 if depth > 0 => self.key_types(depth - 1).map(|item| self.list_of(item)),
            1 if depth > 0 => {
                let fields: Vec<_> = (0..=self.below(2)).map(|_| self.key_types(depth - 1)).collect();
                [0, 1].map(|side| {
                    let named = fields.iter().zip(["a", "b"]);
                    Struct(named.map(|(pair, name)| Field::new(name, pair[side].clone(), true)).collect())
                })
            }
            _ => {
                let family = self.pick(FAMILIES);
                [self.member_of(family), self.member_of(family)]
            }
        };
        if self.one_in(3) {
            pair[1] = pair[0].clone();
        }
        if self.one_in(40) {
            pair[self.below(2)] = Null;
        }
        if self.one_in(8) {
            let shared = self.encoded(pair[0].clone());
            return [shared.clone(), shared];
        }
        for _ in 0..self.pick(&[0, 0, 0, 1, 1, 2]) {
            let side = self.below(2);
            pair[side] = self.encoded(pair[side].clone());
        }
        pair
    }

    /// A field of `data_type` that may be declared to have no nulls.
    pub fn field(&mut self, name: &str, data_type: DataType) -> FieldRef {
        let nullable = matches!(plain(&data_type), Null | Union(..)) || !self.one_in(4);
        Arc::new(Field::new(name, data_type, nullable))
    }

    fn fields(&mut self, first: DataType, depth: usize) -> Vec<FieldRef> {
        let types: Vec<_> =
            [first].into_iter().chain((0..self.below(3)).map(|_| self.data_type(depth))).collect();
        types.into_iter().zip(["a", "b", "c"]).map(|(data_type, name)| self.field(name, data_type)).collect()
    }

    fn encoded(&mut self, values: DataType) -> DataType {
        match self.one_in(2) {
            true => Dictionary(Box::new(self.pick(INTEGERS)), Box::new(values)),
            false => run_end_encoded(self.pick(&[Int16, Int32, Int64]), values),
        }
    }

    fn list_of(&mut self, item: DataType) -> DataType {
        let kinds: [fn(FieldRef) -> DataType; 5] = [List, List, LargeList, ListView, LargeListView];
        self.pick(&kinds)(self.field("item", item))
    }

    fn member_of(&mut self, family: Family) -> DataType {
        match family {
            Family::Machine => self.pick(&[Int32, Int64, Int64]),
            Family::Integer => self.pick(INTEGERS),
            Family::Float => self.pick(&[Float16, Float32, Float64, Float64]),
            Family::Decimal => {
                type Width = fn(u8, i8) -> DataType;
                let widths: [(Width, u8); 4] =
                    [(Decimal32, 9), (Decimal64, 18), (Decimal128, 38), (Decimal256, 76)];
                let (width, most) = self.pick(&widths);
                let precision = self.pick(&[most, most, most / 2, 3]);
                width(precision, self.pick(&[0, 0, 1, 2, 3, -2, precision as i8]))
            }
            Family::Number => {
                let family = self.pick(&[Family::Integer, Family::Machine, Family::Float, Family::Decimal]);
                self.member_of(family)
            }
            Family::Text => self.pick(&[Utf8, Utf8, LargeUtf8, Utf8View]),
            Family::Bytes => {
                self.pick(&[Binary, LargeBinary, BinaryView, FixedSizeBinary(2), FixedSizeBinary(13)])
            }
            Family::Flag => Boolean,
            Family::Date => self.pick(&[Date32, Date64]),
            Family::Time => {
                self.pick(&[Time32(Second), Time32(Millisecond), Time64(Microsecond), Time64(Nanosecond)])
            }
            Family::Span => Duration(self.pick(UNITS)),
            Family::Local => Timestamp(self.pick(UNITS), None),
            Family::Instant => {
                Timestamp(self.pick(UNITS), Some(self.pick(&["UTC", "+05:30", "Europe/Oslo"]).into()))
            }
        }
    }
}
