//! Which types compare, and how an array of each becomes parts.

use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, BinaryArray, LargeBinaryArray, cast::AsArray, new_null_array};
use arrow_buffer::{IntervalDayTime, IntervalMonthDayNano, OffsetBuffer};
use arrow_schema::{DataType, Field, IntervalUnit};
use runjoin_arrays::gather::{self, items_in, list_items};
use runjoin_arrays::runs::value_type;
use runjoin_arrays::{check, meaning};
use runjoin_runtime::Result;

use super::exact::{AsIntegers, Exact, Family, ordered_bits, stored};
use super::{KeyPart, PartValues};
use crate::spec::Sides;

/// How one side's column becomes parts that compare with the other side's.
#[derive(Clone, Debug)]
pub enum KeyForm {
    Exact(Exact),
    Float,
    Bytes,
    /// Months, days and nanoseconds, each compared by itself.
    Interval,
    /// The position of each field to compare, and its form.
    Struct(Vec<(usize, KeyForm)>),
    List(Box<KeyForm>),
}

fn is_bytes(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(data_type, Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView | FixedSizeBinary(_))
}

fn item(data_type: &DataType) -> Option<&Field> {
    use DataType::*;
    match data_type {
        List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item)
        | FixedSizeList(item, _)
        | Map(item, _) => Some(item),
        _ => None,
    }
}

impl KeyForm {
    /// The forms in which two types compare, if they do. With `as_instants`, dates and unzoned timestamps
    /// are taken to be in UTC.
    pub fn pair(left: &DataType, right: &DataType, as_instants: bool) -> Option<Sides<Self>> {
        let both = |form: Self| Some(Sides { left: form.clone(), right: form });
        match (value_type(left), value_type(right)) {
            (DataType::Null, DataType::Null) => Self::pair(&DataType::Int32, &DataType::Int32, false),
            (DataType::Null, other) | (other, DataType::Null) => Self::pair(other, other, false),
            (left, right) if left.is_floating() && right.is_floating() => both(Self::Float),
            (left, right) if is_bytes(left) && is_bytes(right) => both(Self::Bytes),
            (DataType::Interval(_), DataType::Interval(_)) => both(Self::Interval),
            (DataType::Struct(left), DataType::Struct(right)) if left.len() == right.len() => {
                let by_name: Option<Vec<usize>> =
                    left.iter().map(|field| Some(right.find(field.name())?.0)).collect();
                let is_permutation =
                    |order: &Vec<usize>| (0..right.len()).all(|position| order.contains(&position));
                let positions = by_name.filter(is_permutation).unwrap_or_else(|| (0..right.len()).collect());
                let mut fields = Sides::<Vec<_>>::default();
                for (own, theirs) in positions.into_iter().enumerate() {
                    let forms = Self::of_children(&left[own], &right[theirs], as_instants)?;
                    fields.left.push((own, forms.left));
                    fields.right.push((theirs, forms.right));
                }
                Some(Sides { left: Self::Struct(fields.left), right: Self::Struct(fields.right) })
            }
            (left, right) if item(left).is_some() => {
                let items = Self::of_children(item(left)?, item(right)?, as_instants)?;
                Some(Sides { left: Self::List(items.left.into()), right: Self::List(items.right.into()) })
            }
            (left, right) => {
                let types = Sides { left: AsIntegers::of(left)?, right: AsIntegers::of(right)? };
                let family = |of: AsIntegers| match of.family {
                    Family::Date | Family::WallClock if as_instants => Family::Instant,
                    family => family,
                };
                let forms = (family(types.left) == family(types.right)).then(|| Exact::pair(types))?;
                Some(Sides { left: Self::Exact(forms.left), right: Self::Exact(forms.right) })
            }
        }
    }

    fn of_children(left: &Field, right: &Field, as_instants: bool) -> Option<Sides<Self>> {
        Self::pair(left.data_type(), right.data_type(), as_instants)
            .filter(|_| meaning::compare_as_stored(left, right))
    }

    pub fn part_count(&self) -> usize {
        match self {
            Self::Exact(exact) => exact.part_count(),
            Self::Interval => 3,
            _ => 1,
        }
    }

    /// The parts of `array`, one entry a row whatever its layout.
    pub fn parts(&self, array: &ArrayRef) -> Result<Vec<KeyPart>> {
        convert_entries(array, &|plain| self.plain_parts(plain))
    }

    fn plain_parts(&self, array: &ArrayRef) -> Result<Vec<KeyPart>> {
        check::references(array)?;
        let words = |words: Vec<i64>| KeyPart::new(PartValues::Word(words.into()), array.logical_nulls());
        let is_null_type = array.data_type() == &DataType::Null;
        Ok(match self {
            Self::Exact(exact) => exact.parts(array)?,
            Self::Float | Self::Interval if is_null_type => {
                vec![words(vec![0; array.len()]); self.part_count()]
            }
            _ if is_null_type => vec![KeyPart::of_array(&new_null_array(&DataType::Binary, array.len()))],
            Self::Float => {
                let floats = arrow_cast::cast(array, &DataType::Float64)?;
                vec![words(
                    floats
                        .as_primitive::<Float64Type>()
                        .values()
                        .iter()
                        .map(|&float| ordered_bits(float))
                        .collect(),
                )]
            }
            Self::Interval => {
                let fields = interval_fields(array);
                (0..3).map(|field| words(fields.iter().map(|fields| fields[field]).collect())).collect()
            }
            Self::Bytes => vec![match array.data_type() {
                DataType::Utf8 => KeyPart::of_array(&BinaryArray::from(array.as_string::<i32>().clone())),
                DataType::LargeUtf8 => {
                    KeyPart::of_array(&LargeBinaryArray::from(array.as_string::<i64>().clone()))
                }
                DataType::Utf8View => KeyPart::of_array(&array.as_string_view().clone().to_binary_view()),
                DataType::FixedSizeBinary(_) => {
                    KeyPart::of_array(&arrow_cast::cast(array, &DataType::LargeBinary)?)
                }
                _ => KeyPart::of_array(array),
            }],
            Self::Struct(fields) => {
                let parts =
                    fields.iter().map(|(position, form)| form.parts(array.as_struct().column(*position)));
                let parts = parts.collect::<Result<Vec<_>>>()?.concat();
                vec![encoded(array, |row, out| parts.iter().for_each(|part| part.encode(row, false, out)))]
            }
            Self::List(form) => {
                let (items, spans) = list_items(array)?;
                let parts = form.parts(&items)?;
                vec![encoded(array, |row, out| {
                    items_in(spans[row])
                        .for_each(|item| parts.iter().for_each(|part| part.encode(item, false, out)));
                })]
            }
        })
    }
}

/// Applies `convert` once to each run or dictionary entry of `array`, and gives its parts a row at a time.
pub fn convert_entries(
    array: &ArrayRef,
    convert: &dyn Fn(&ArrayRef) -> Result<Vec<KeyPart>>,
) -> Result<Vec<KeyPart>> {
    if value_type(array.data_type()) == array.data_type() {
        return convert(array);
    }
    let (entries, rows) = gather::entries(array)?;
    if entries.len() > 2 * array.len() {
        return convert_entries(&gather::Column::new(entries).take_all(&rows)?, convert);
    }
    convert_entries(&entries, convert)?.iter().map(|part| part.spread(&rows)).collect()
}

fn interval_fields(array: &dyn Array) -> Vec<[i64; 3]> {
    match array.data_type() {
        DataType::Interval(IntervalUnit::YearMonth) => {
            stored::<i32>(array).iter().map(|&months| [months.into(), 0, 0]).collect()
        }
        DataType::Interval(IntervalUnit::DayTime) => {
            let fields = |of: &IntervalDayTime| [0, of.days.into(), i64::from(of.milliseconds) * 1_000_000];
            stored(array).iter().map(fields).collect()
        }
        _ => stored(array)
            .iter()
            .map(|of: &IntervalMonthDayNano| [of.months.into(), of.days.into(), of.nanoseconds])
            .collect(),
    }
}

/// One byte string for each row of `array`, null where it is.
fn encoded(array: &dyn Array, write: impl Fn(usize, &mut Vec<u8>)) -> KeyPart {
    let (mut bytes, mut offsets) = (Vec::new(), vec![0]);
    for row in 0..array.len() {
        if array.is_valid(row) {
            write(row, &mut bytes);
        }
        offsets.push(bytes.len() as i64);
    }
    KeyPart::of_array(&LargeBinaryArray::new(
        OffsetBuffer::new(offsets.into()),
        bytes.into(),
        array.nulls().cloned(),
    ))
}
