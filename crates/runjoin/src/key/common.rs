//! The type of a full join's key column, which takes values from both sides.

use std::sync::Arc;

use arrow_schema::{DataType, Field};

use super::exact::{Counted, Family};
use crate::runs::value_type;

/// A type that holds every value of two comparable types exactly, if there is one.
pub fn common_type(left: &DataType, right: &DataType) -> Option<DataType> {
    use DataType::*;
    if left == right {
        return Some(left.clone());
    }
    let (left, right) = (value_type(left), value_type(right));
    let either = |is: fn(&DataType) -> bool| is(left) || is(right);
    let field = |left: &Field, right: &Field| {
        let nullable = left.is_nullable() || right.is_nullable();
        Some(Arc::new(
            left.clone()
                .with_data_type(common_type(left.data_type(), right.data_type())?)
                .with_nullable(nullable),
        ))
    };
    match (left, right) {
        _ if left == right => Some(left.clone()),
        (Null, other) | (other, Null) => Some(other.clone()),
        _ if left.is_numeric() && right.is_numeric() => common_number(left, right),
        _ if left.is_string() && right.is_string() => {
            Some(if either(|t| t == &LargeUtf8) { LargeUtf8 } else { Utf8View })
        }
        _ if [left, right]
            .iter()
            .all(|t| t.is_string() || t.is_binary() || matches!(t, FixedSizeBinary(_))) =>
        {
            Some(LargeBinary)
        }
        (List(left), List(right)) => Some(List(field(left, right)?)),
        (List(left) | LargeList(left), List(right) | LargeList(right)) => {
            Some(LargeList(field(left, right)?))
        }
        (Struct(left), Struct(right)) if left.iter().map(|f| f.name()).eq(right.iter().map(|f| f.name())) => {
            Some(Struct(
                left.iter().zip(right).map(|(left, right)| field(left, right)).collect::<Option<_>>()?,
            ))
        }
        _ => {
            let (own, theirs) = (Counted::of(left)?, Counted::of(right)?);
            // A finer unit has a shorter range, except where values are few enough for it.
            let finer_holds = matches!(own.family, Family::Date | Family::TimeOfDay);
            let holds = own.family == theirs.family && (own.scale == theirs.scale || finer_holds);
            holds.then(|| if theirs.scale > own.scale { right } else { left }.clone())
        }
    }
}

fn common_number(left: &DataType, right: &DataType) -> Option<DataType> {
    use DataType::*;
    let width = |of: &DataType| of.primitive_width().unwrap_or(0);
    // An unsigned integer needs the next wider signed one, and any integer the next wider float.
    let candidates: &[DataType] = match (left, right) {
        _ if left.is_floating() || right.is_floating() => &[Float16, Float32, Float64],
        _ if left.is_unsigned_integer() && right.is_unsigned_integer() => &[UInt16, UInt32, UInt64],
        _ => &[Int16, Int32, Int64],
    };
    let holds = |wide: &DataType, narrow: &DataType| match narrow {
        _ if narrow.is_decimal() => false,
        _ if narrow.is_floating() == wide.is_floating()
            && narrow.is_unsigned_integer() == wide.is_unsigned_integer() =>
        {
            width(wide) >= width(narrow)
        }
        _ => width(wide) > width(narrow),
    };
    if let Some(found) = candidates.iter().find(|wide| holds(wide, left) && holds(wide, right)) {
        return Some(found.clone());
    }

    let digits_and_scale = |of: &DataType| match of {
        Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s) => {
            Some((i32::from(*p) - i32::from(*s), *s))
        }
        UInt64 => Some((20, 0)),
        integer if integer.is_integer() => Some(((1u64 << (8 * width(integer) - 1)).ilog10() as i32 + 1, 0)),
        _ => None,
    };
    let (left, right) = (digits_and_scale(left)?, digits_and_scale(right)?);
    let scale = left.1.max(right.1);
    match left.0.max(right.0) + i32::from(scale) {
        precision @ ..=38 => Some(Decimal128(precision as u8, scale)),
        precision @ ..=76 => Some(Decimal256(precision as u8, scale)),
        _ => None,
    }
}
