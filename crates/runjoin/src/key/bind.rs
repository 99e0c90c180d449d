//! Deciding how a pair of key columns compares, and reading blocks' keys accordingly.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, LargeStringArray, cast::AsArray};
use arrow_schema::{DataType, Field, TimeUnit};

use super::exact::{Counted, Family};
use super::form::{Form, convert_entries};
use super::{Keys, NullRule, Part, Values};
use crate::error::{Error, Result};
use crate::gather::{Column, Selection, Shape};
use crate::runs::{Runs, run_values, value_type};
use crate::source::{Block, ReadAs};
use crate::spec::{JoinOptions, KeyType, Side, Sides};
use crate::{check, text};

/// How a left and a right column compare.
#[derive(Clone, Debug)]
pub struct KeyPair(pub Sides<KeyColumn>);

/// How one column becomes parts.
#[derive(Clone, Debug)]
pub struct KeyColumn {
    /// The form in which to ask a source for it.
    pub read_as: ReadAs,
    /// Its position in a block.
    pub position: usize,
    /// The position of its text, for a source that reads it as a type: the text tells null from unreadable.
    pub text_position: Option<usize>,
    /// The type to convert it to first.
    converted: Option<DataType>,
    trim: bool,
    ignore_case: bool,
    form: Form,
    /// Present when either side's text is read as a type. One more part is then this value for unreadable
    /// text, and 0 for the rest. The sides' values differ, so unreadable text matches nothing.
    unreadable_mark: Option<i32>,
    /// Whether the one part is the stored integer itself.
    is_stored_integer: bool,
}

impl KeyPair {
    /// `is_text` tells for each side whether its source holds untyped text.
    pub fn new(fields: Sides<&Field>, is_text: Sides<bool>, options: &JoinOptions) -> Result<Self> {
        let given = Sides::from_fn(|side| {
            if is_text[side] { &DataType::Utf8 } else { value_type(fields[side].data_type()) }
        });
        let compared = Sides::from_fn(|side| {
            compared_type(given[side], given[side.other()], is_text[side], options.key_type)
        });
        let is_read = Sides::from_fn(|side| given[side].is_string() && !compared[side].is_string());
        let possible = |side: Side| match is_read[side] {
            true => text::is_readable(&compared[side]),
            false => {
                arrow_cast::can_cast_types(given[side], &compared[side]) || given[side] == &compared[side]
            }
        };
        let forms = Form::pair(&compared.left, &compared.right, options.key_type == KeyType::Timestamp)
            .filter(|_| possible(Side::Left) && possible(Side::Right))
            .ok_or_else(|| refusal(fields, given, options.key_type))?;
        Ok(Self(Sides::from_fn(|side| {
            let changes = given[side] != &compared[side];
            let has_text = given[side].is_string() || compared[side].is_string();
            let stores_integers = given[side].is_signed_integer()
                || matches!(given[side], DataType::Date32 | DataType::Timestamp(..));
            let edits_text = has_text && (options.trim || options.ignore_case);
            let source_reads = is_text[side] && changes && !edits_text;
            let unreadable_mark = (is_read.left || is_read.right).then_some(side as i32 + 1);
            KeyColumn {
                read_as: match is_text[side] {
                    true if source_reads => ReadAs::Type(compared[side].clone()),
                    true => ReadAs::Text,
                    false => ReadAs::Declared,
                },
                position: 0,
                text_position: None,
                converted: (changes && !source_reads).then(|| compared[side].clone()),
                trim: has_text && options.trim,
                ignore_case: has_text && options.ignore_case,
                is_stored_integer: stores_integers
                    && !changes
                    && unreadable_mark.is_none()
                    && matches!(&forms[side], Form::Exact(exact) if exact.is_identity()),
                form: forms[side].clone(),
                unreadable_mark,
            }
        })))
    }

    /// Whether values compare as they are, so that equal keys look alike and key order is their own order.
    pub fn is_literal(&self) -> bool {
        [&self.0.left, &self.0.right].iter().all(|column| {
            column.converted.is_none()
                && !column.trim
                && !column.ignore_case
                && !matches!(column.read_as, ReadAs::Type(_))
        })
    }
}

fn compared_type(own: &DataType, other: &DataType, is_untyped: bool, key_type: KeyType) -> DataType {
    let family = Counted::of(other).map(|other| other.family);
    match key_type {
        _ if own == &DataType::Null => DataType::Null,
        KeyType::Text if !own.is_string() => DataType::LargeUtf8,
        KeyType::Date if own.is_string() || matches!(own, DataType::Timestamp(..)) => DataType::Date32,
        _ if !own.is_string() => own.clone(),
        KeyType::Auto if is_untyped && Form::pair(own, other, false).is_none() => other.clone(),
        KeyType::Int if other.is_integer() => other.clone(),
        KeyType::Int => DataType::Decimal128(38, 0),
        KeyType::Decimal if family == Some(Family::Number) => other.clone(),
        KeyType::Decimal => DataType::Decimal256(76, 38),
        KeyType::Timestamp if matches!(other, DataType::Timestamp(..)) => other.clone(),
        KeyType::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
        _ => own.clone(),
    }
}

fn refusal(fields: Sides<&Field>, given: Sides<&DataType>, key_type: KeyType) -> Error {
    let either = |is: fn(&DataType) -> bool| is(given.left) || is(given.right);
    let is_time = |of: &DataType| matches!(of, DataType::Date32 | DataType::Date64 | DataType::Timestamp(..));
    let both_times = is_time(given.left) && is_time(given.right);
    let remedy = match () {
        () if key_type != KeyType::Auto => format!("--key-type {key_type} does not fit both"),
        () if both_times && either(|of| matches!(of, DataType::Date32 | DataType::Date64)) => {
            "use --key-type date to compare days, or --key-type timestamp to take a date as midnight UTC"
                .into()
        }
        () if both_times => "use --key-type timestamp to take the unzoned times as UTC".into(),
        () if either(DataType::is_string) && (either(DataType::is_numeric) || either(is_time)) => {
            let word = match () {
                () if either(DataType::is_integer) => KeyType::Int,
                () if either(DataType::is_numeric) => KeyType::Decimal,
                () if either(|of| matches!(of, DataType::Timestamp(..))) => KeyType::Timestamp,
                () => KeyType::Date,
            };
            format!("use --key-type {word} to read the text as such, or --key-type text to compare as text")
        }
        () => "convert one of them, or use --key-type text to compare as text".into(),
    };
    let name = |side: Side| format!("{side} key {:?} ({})", fields[side].name(), fields[side].data_type());
    Error::Usage(format!("cannot compare the {} with the {}; {remedy}", name(Side::Left), name(Side::Right)))
}

impl KeyColumn {
    fn parts(&self, array: &ArrayRef, text: Option<&ArrayRef>) -> Result<Vec<Part>> {
        convert_entries(array, &|given| {
            let compared = self.prepare(given)?;
            let parts = self.form.parts(&compared)?;
            let Some(mark) = self.unreadable_mark else { return Ok(parts) };
            // Unreadable text is not null. Its parts are zeroed so that it has one place in the order.
            let (read, nulls) = (compared.logical_nulls(), text.unwrap_or(given).logical_nulls());
            let is_unreadable = |row| {
                read.as_ref().is_some_and(|r| r.is_null(row))
                    && nulls.as_ref().is_none_or(|n| n.is_valid(row))
            };
            let marks = (0..given.len()).map(|row| if is_unreadable(row) { mark } else { 0 }).collect();
            let zeroed = parts.into_iter().map(|part| match &part.values {
                _ if read == nulls => part.values,
                Values::Narrow(words) => Values::Narrow(zero_where(words, is_unreadable)),
                Values::Word(words) => Values::Word(zero_where(words, is_unreadable)),
                _ => part.values,
            });
            Ok([Values::Narrow(marks)]
                .into_iter()
                .chain(zeroed)
                .map(|values| Part::new(values, nulls.clone()))
                .collect())
        })
    }

    fn prepare(&self, given: &ArrayRef) -> Result<ArrayRef> {
        if self.converted.is_none() && !self.trim && !self.ignore_case {
            return Ok(given.clone());
        }
        check::everything(given)?;
        match &self.converted {
            Some(to) if given.data_type().is_string() => text::read_as(&self.edit(given)?, to),
            Some(to) => {
                let options = arrow_cast::CastOptions { safe: false, ..Default::default() };
                self.edit(&arrow_cast::cast_with_options(given, to, &options)?)
            }
            None => self.edit(given),
        }
    }

    fn edit(&self, array: &ArrayRef) -> Result<ArrayRef> {
        if !array.data_type().is_string() || !(self.trim || self.ignore_case) {
            return Ok(array.clone());
        }
        let edit = |text: &str| {
            let text = if self.trim { text.trim() } else { text };
            // Through upper case, so that letters with two lower-case forms agree.
            if self.ignore_case { text.to_uppercase().to_lowercase() } else { text.to_owned() }
        };
        let large = arrow_cast::cast(array, &DataType::LargeUtf8)?;
        Ok(Arc::new(large.as_string::<i64>().iter().map(|text| text.map(edit)).collect::<LargeStringArray>()))
    }

    fn part_count(&self) -> usize {
        self.form.part_count() + usize::from(self.unreadable_mark.is_some())
    }
}

fn zero_where<T: Copy + Default, Out: FromIterator<T>>(words: &[T], is_zero: impl Fn(usize) -> bool) -> Out {
    words.iter().enumerate().map(|(row, &word)| if is_zero(row) { T::default() } else { word }).collect()
}

/// Reads the keys of one side's blocks.
#[derive(Clone, Debug)]
pub struct KeyReader {
    pub columns: Vec<KeyColumn>,
    pub nulls: NullRule,
}

impl KeyReader {
    /// A reader that orders blocks by their own columns at `positions`, of the given fields.
    pub fn for_sorting<'a>(columns: impl IntoIterator<Item = (usize, &'a Field)>) -> Result<Self> {
        let columns = columns.into_iter().map(|(position, field)| {
            let pair = KeyPair::new(Sides::from_fn(|_| field), Sides::default(), &JoinOptions::default())?;
            Ok(KeyColumn { position, ..pair.0.left })
        });
        Ok(Self { columns: columns.collect::<Result<_>>()?, nulls: NullRule::default() })
    }

    pub fn part_count(&self) -> usize {
        self.columns.iter().map(KeyColumn::part_count).sum()
    }

    /// Each key column that is stored as the integer it compares by: its position, and its part's.
    pub fn stored_integers(&self) -> impl Iterator<Item = (usize, usize)> {
        let parts = self
            .columns
            .iter()
            .scan(0, |next, column| Some(std::mem::replace(next, *next + column.part_count())));
        self.columns
            .iter()
            .zip(parts)
            .filter(|(column, _)| column.is_stored_integer)
            .map(|(column, part)| (column.position, part))
    }

    /// The block's key, if it is one dictionary column whose entries [`Self::read_arrays`] can read.
    pub fn dictionary(&self, block: &Block) -> Result<Option<ArrayRef>> {
        let [column @ KeyColumn { unreadable_mark: None, .. }] = &self.columns[..] else { return Ok(None) };
        let column = block.column(column.position)?;
        matches!(column.data_type(), DataType::Dictionary(..)).then(|| column.array()).transpose()
    }

    /// The block's keys: as runs where every key column has them.
    pub fn read(&self, block: &Block) -> Result<Keys> {
        let array = |position: usize| block.column(position)?.array();
        let arrays = self.columns.iter().map(|column| array(column.position)).collect::<Result<Vec<_>>>()?;
        let texts = self
            .columns
            .iter()
            .map(|column| column.text_position.map(array).transpose())
            .collect::<Result<Vec<_>>>()?;
        let runs: Option<Vec<Runs>> = arrays.iter().map(|array| Runs::of(array)).collect();
        match runs.filter(|_| texts.iter().all(Option::is_none)) {
            Some(runs) => {
                let (ends, values) = common_runs(runs)?;
                self.assemble(&values, &texts, Some(ends))
            }
            None => self.assemble(&arrays, &texts, None),
        }
    }

    /// How many of the block's rows have a null key, and how many an unreadable one.
    pub fn count_missing(&self, block: &Block) -> Result<(usize, usize)> {
        let mut nulls = Vec::new();
        for column in self.columns.iter().filter(|column| column.unreadable_mark.is_none()) {
            nulls.push(null_rows(&block.column(column.position)?.array()?)?);
        }
        nulls.retain(|&count| count > 0);
        if nulls.len() <= 1 && self.columns.iter().all(|column| column.unreadable_mark.is_none()) {
            return Ok((nulls.iter().sum(), 0));
        }
        let keys = self.read(block)?;
        Ok((keys.null_rows(), keys.unreadable_rows))
    }

    /// The keys in `arrays`, one for each key column.
    pub fn read_arrays(&self, arrays: &[ArrayRef]) -> Result<Keys> {
        self.assemble(arrays, &vec![None; arrays.len()], None)
    }

    fn assemble(
        &self,
        arrays: &[ArrayRef],
        texts: &[Option<ArrayRef>],
        ends: Option<Vec<u32>>,
    ) -> Result<Keys> {
        let (mut parts, mut marks) = (Vec::new(), Vec::new());
        for ((column, array), text) in self.columns.iter().zip(arrays).zip(texts) {
            marks.extend(column.unreadable_mark.map(|_| parts.len()));
            parts.extend(column.parts(array, text.as_ref())?);
        }
        let mut keys = Keys { parts, ends, nulls: self.nulls, unreadable_rows: 0 };
        if !marks.is_empty() {
            let marked = |entry: usize, part: &Part| !part.is_null(entry) && part.word(entry) != Some(0);
            let entries =
                (0..keys.len()).filter(|&entry| marks.iter().any(|&mark| marked(entry, &keys.parts[mark])));
            keys.unreadable_rows = entries.map(|entry| keys.rows_of(entry..entry + 1).len()).sum();
        }
        Ok(keys)
    }
}

fn null_rows(array: &ArrayRef) -> Result<usize> {
    if !run_values(array).as_ref().unwrap_or(array).is_nullable() {
        return Ok(0);
    }
    let Some(runs) = Runs::of(array) else {
        check::references(array)?;
        return Ok(array.logical_null_count());
    };
    check::references(&runs.values)?;
    let null_runs = runs.values.logical_nulls().map(|nulls| !nulls.inner());
    let lengths = null_runs
        .iter()
        .flat_map(|bits| bits.set_indices())
        .map(|run| runs.ends[run] - run.checked_sub(1).map_or(0, |run| runs.ends[run]));
    Ok(lengths.sum())
}

/// The runs over which no column changes, and each column's value in them.
fn common_runs(columns: Vec<Runs>) -> Result<(Vec<u32>, Vec<ArrayRef>)> {
    let mut ends: Vec<u32> = columns.iter().flat_map(|runs| &runs.ends).map(|&end| end as u32).collect();
    if columns.len() > 1 {
        ends.sort();
        ends.dedup();
    }
    let values = columns.into_iter().map(|runs| {
        if runs.ends.len() == ends.len() {
            return Ok(runs.values);
        }
        let positions =
            runs.ends.iter().map(|&end| ends.partition_point(|&common| common <= end as u32) as u32);
        let repeats =
            Shape::Repeats { rows: (0..runs.ends.len() as u32).collect(), ends: positions.collect() };
        Column::new(runs.values).take_all(&Selection::new(repeats))
    });
    let values = values.collect::<Result<_>>()?;
    Ok((ends, values))
}
