//! Random values of a type, with a taste for extremes and for values that are nearly equal.

use arrow_array::ArrowPrimitiveType;
use arrow_schema::DataType::{self, *};
use arrow_schema::Field;
use num_bigint::BigInt;

use super::{Gen, plain};
use crate::value::{Exact, Grid, Value};

pub(super) type Half = <arrow_array::types::Float16Type as ArrowPrimitiveType>::Native;

const NAN_WITH_PAYLOAD: f64 = f64::from_bits(0xfffc_0000_0000_0000);
#[rustfmt::skip]
const FLOATS: &[f64] = &[
    0.0, -0.0, 0.0, -0.0, f64::NAN, NAN_WITH_PAYLOAD, f64::INFINITY, f64::NEG_INFINITY, f64::MAX, f64::MIN, 5e-324,
    0.1, 2.5, -0.125, 65504.0, 16777216.0, 9007199254740992.0, 9223372036854775808.0, -9223372036854775808.0,
    18446744073709551616.0, 1e22, 1e38,
];
/// Lengths lie around those at which keys and views change form.
const STEMS: &[&str] = &[
    "",
    "",
    "a",
    "é",
    "sixsix",
    "eight888",
    "eleven11111",
    "fifteen15151515",
    "a stem that is longer than thirty-two bytes",
];

/// The value of `data_type` that is nearest to `value`, which must be of a type that compares with it.
pub fn nearest(value: &Value, data_type: &DataType) -> Value {
    match (value, plain(data_type)) {
        (Value::Null, _) | (_, Null) => Value::Null,
        (Value::Exact(exact), float) if float.is_floating() => {
            nearest(&Value::float(exact.nearest_float()), float)
        }
        (Value::Float(bits), Float16) => Value::float(Half::from_f64(f64::from_bits(*bits)).to_f64()),
        (Value::Float(bits), Float32) => Value::float((f64::from_bits(*bits) as f32).into()),
        (Value::Float(_), Float64) => value.clone(),
        (Value::Float(bits), exact) => {
            nearest(&Exact::of_float(f64::from_bits(*bits)).map_or(Value::int(0), Value::Exact), exact)
        }
        (Value::Exact(exact), other) => {
            Grid::of(other).map_or(Value::Null, |grid| Value::Exact(grid.value(grid.count(exact))))
        }
        (Value::Bytes(bytes), FixedSizeBinary(width)) => {
            Value::Bytes(bytes.iter().copied().chain(std::iter::repeat(0)).take(*width as usize).collect())
        }
        (Value::List(values), Struct(fields)) => Value::List(
            values.iter().zip(fields).map(|(value, field)| nearest(value, field.data_type())).collect(),
        ),
        (Value::List(items), List(item) | LargeList(item) | ListView(item) | LargeListView(item)) => {
            let items = items.iter().map(|value| nearest(value, item.data_type()));
            Value::List(items.filter(|value| item.is_nullable() || *value != Value::Null).collect())
        }
        _ => value.clone(),
    }
}

/// Whether the type `wide` holds the hardest values of `narrow` exactly. Nested types are not looked into.
pub fn holds(wide: &DataType, narrow: &DataType) -> bool {
    let hardest = match (plain(narrow), Grid::of(plain(narrow))) {
        (_, Some(grid)) => {
            let [least, most] = grid.range.clone();
            [least, &most - 1, most, 1.into()].map(|count| Value::Exact(grid.value(count))).to_vec()
        }
        (Null, _) => Vec::new(),
        (float, _) if float.is_floating() => {
            FLOATS.iter().map(|&x| nearest(&Value::float(x), float)).collect()
        }
        (other, _) => vec![Gen::new(0).present(other), nearest(&Value::text("x"), other)],
    };
    hardest.iter().all(|value| nearest(value, wide).untyped() == value.untyped())
}

impl Gen {
    /// `len` values for `field`, often in runs.
    pub fn values(&mut self, field: &Field, len: usize) -> Vec<Value> {
        let longest_run = self.pick(&[1, 1, 3, 20]);
        let mut values = Vec::new();
        while values.len() < len {
            values.resize(len.min(values.len() + 1 + self.below(longest_run)), self.value(field));
        }
        values
    }

    /// A value for `field`: sometimes null, if it may be.
    pub fn value(&mut self, field: &Field) -> Value {
        if field.is_nullable() && self.one_in(6) { Value::Null } else { self.present(field.data_type()) }
    }

    /// A value of `data_type` that is not null, if it has any.
    pub fn present(&mut self, data_type: &DataType) -> Value {
        match plain(data_type) {
            Null => Value::Null,
            Boolean => Value::Bool(self.one_in(2)),
            float @ (Float16 | Float32 | Float64) => {
                let number =
                    if self.one_in(2) { self.pick(FLOATS) } else { self.below(400) as f64 / 4.0 - 20.0 };
                nearest(&Value::float(number), float)
            }
            Utf8 | LargeUtf8 | Utf8View => Value::Bytes(self.string(b"\0\0 abA\x7f")),
            bytes @ (Binary | LargeBinary | BinaryView | FixedSizeBinary(_)) => {
                nearest(&Value::Bytes(self.string(b"\0\0\x01\x02a\x80\xff")), bytes)
            }
            List(item) | LargeList(item) | ListView(item) | LargeListView(item) | Map(item, _) => {
                Value::List((0..self.below(4)).map(|_| self.value(item)).collect())
            }
            FixedSizeList(item, size) => Value::List((0..*size).map(|_| self.value(item)).collect()),
            Struct(fields) => Value::List(fields.iter().map(|field| self.value(field)).collect()),
            Union(members, _) => {
                let (id, member) = self.pick(&members.iter().collect::<Vec<_>>());
                match self.present(member.data_type()) {
                    Value::Null => Value::Null,
                    value => Value::Member(id, Box::new(value)),
                }
            }
            fixed => match Grid::of(fixed) {
                Some(grid) => self.on_grid(&grid),
                None => Value::Bytes(self.bytes(fixed.primitive_width().unwrap_or(0))),
            },
        }
    }

    /// A value of `data_type` that differs from `value` by as little as can be, or not at all.
    pub fn neighbour(&mut self, value: &Value, data_type: &DataType) -> Value {
        let moved = match (nearest(value, data_type), Grid::of(plain(data_type))) {
            (Value::Exact(exact), Some(grid)) => Value::Exact(grid.value(grid.count(&exact) + 1)),
            (Value::Float(bits), _) if f64::from_bits(bits).is_finite() => {
                Value::float(f64::from_bits(bits).next_up())
            }
            (Value::Bytes(bytes), _) => Value::Bytes([bytes, vec![self.pick(b"\0\x01a")]].concat()),
            _ => self.present(data_type),
        };
        nearest(&moved, data_type)
    }

    fn on_grid(&mut self, grid: &Grid) -> Value {
        let near = self.below(3) as i32 - 1;
        let value = match self.below(8) {
            0 => grid.value(self.pick(&grid.range) + near),
            1 => grid.value(
                (BigInt::from(self.pick(&[1, 1, -1])) << self.pick(&[7, 8, 24, 31, 32, 53, 60, 63, 64, 127]))
                    + near,
            ),
            2 | 3 => {
                let width = 1 + self.below(grid.range[1].bits().div_ceil(8) as usize);
                grid.value(BigInt::from_signed_bytes_le(&self.bytes(width)))
            }
            4 | 5 => grid.value(BigInt::from(self.below(300)) - 20),
            _ => Exact::new(BigInt::from(self.below(100)) - 5, 0),
        };
        Value::Exact(grid.value(grid.count(&value)))
    }

    fn string(&mut self, alphabet: &[u8]) -> Vec<u8> {
        self.pick(STEMS).bytes().chain((0..self.below(4)).map(|_| self.pick(alphabet))).collect()
    }
}
