//! Arrow types and arrays in the form that Parquet stores: no runs or dictionaries, and only the units that it has.

use std::sync::Arc;

use arrow_array::types::{Date32Type, Date64Type};
use arrow_array::{Array, ArrayRef, cast::AsArray, make_array};
use arrow_schema::{DataType, Field, FieldRef, IntervalUnit, TimeUnit};
use runjoin_arrays::gather::{self, Allowance, Gathered};
use runjoin_arrays::meaning::{self, map_children};
use runjoin_arrays::runs::value_type;

use super::errors::cannot_write;
use crate::parquet::format::interval;

const MILLISECONDS_A_DAY: i64 = 86_400_000;

/// `field` as it is stored.
pub fn stored_field(field: &FieldRef) -> FieldRef {
    let stored = match value_type(field.data_type()) {
        DataType::Timestamp(TimeUnit::Second, zone) => {
            DataType::Timestamp(TimeUnit::Millisecond, zone.clone())
        }
        DataType::Time32(TimeUnit::Second) => DataType::Time32(TimeUnit::Millisecond),
        DataType::Date64 => DataType::Date32,
        DataType::Interval(IntervalUnit::MonthDayNano) => interval::BYTES,
        other => map_children(other, stored_field).unwrap_or_else(|| other.clone()),
    };
    // A run-end encoded array has no nulls of its own, so its field may not admit to those of its values.
    let hides_nulls = matches!(field.data_type(), DataType::RunEndEncoded(_, values) if values.is_nullable());
    let is_nullable = field.is_nullable() || hides_nulls || stored.is_null();
    Arc::new(Field::clone(field).with_data_type(stored).with_nullable(is_nullable))
}

/// `array` in the type of `stored`. A nested array must be compact.
pub fn to_stored(array: &ArrayRef, stored: &Field, allowance: &mut Allowance) -> Gathered<ArrayRef> {
    convert(array, stored.data_type(), stored, allowance)
}

/// `array`, which is all or part of the `column`, as `to`.
fn convert(array: &ArrayRef, to: &DataType, column: &Field, allowance: &mut Allowance) -> Gathered<ArrayRef> {
    let array = gather::expand(array, allowance)?;
    if array.data_type() == to {
        return Ok(array);
    }
    let fields = meaning::children(to);
    let converted = if to.is_nested() {
        let data = array.to_data();
        let children = data.child_data().iter().zip(&fields);
        let children = children.map(|(child, field)| {
            Ok(convert(&make_array(child.clone()), field.data_type(), column, allowance)?.to_data())
        });
        let children = children.collect::<Gathered<_>>()?;
        data.into_builder().data_type(to.clone()).child_data(children).build().map(make_array)
    } else if let Some(dates) = array.as_primitive_opt::<Date64Type>() {
        let day = |date: i64| {
            i32::try_from(date / MILLISECONDS_A_DAY).ok().filter(|_| date % MILLISECONDS_A_DAY == 0)
        };
        let fault = |date| arrow_schema::ArrowError::CastError(format!("{date} ms is not a date"));
        dates
            .try_unary::<_, Date32Type, _>(|date| day(date).ok_or_else(|| fault(date)))
            .map(|days| Arc::new(days) as _)
    } else if array.data_type() == &DataType::Interval(IntervalUnit::MonthDayNano) {
        interval::encode(&array)
    } else {
        runjoin_arrays::encoding::cast(&array, to)
    };
    Ok(converted.map_err(|cause| cannot_write(column, cause))?)
}
