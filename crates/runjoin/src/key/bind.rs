//! Deciding how a pair of key columns compares, and making parts of each.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, cast::AsArray};
use arrow_schema::{DataType, Field, TimeUnit};
use runjoin_arrays::meaning::{self, Meaning};
use runjoin_arrays::runs::value_type;
use runjoin_arrays::{check, text};
use runjoin_runtime::{Error, Result};
use runjoin_table::source::{ReadAs, Source};

use super::decoding::Decoding;
use super::edits::Edits;
use super::exact::{AsIntegers, Family};
use super::form::{KeyForm, convert_entries};
use super::{KeyPart, PartValues};
use crate::spec::{JoinOptions, KeyType, Side, Sides};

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
    pub(super) decoding: Decoding,
    /// The type to convert it to then.
    pub(super) converted: Option<DataType>,
    /// The text source that it comes from, which knows how its values are spelled.
    origin: Option<Origin>,
    edits: Edits,
    pub(super) form: KeyForm,
    /// Present when either side's text is read as a type. One more part is then this value for unreadable
    /// text, and 0 for the rest. The sides' values differ, so unreadable text matches nothing.
    pub(super) unreadable_mark: Option<i32>,
    /// Whether that part is the unreadable text itself instead, which then matches the same text. One key type
    /// serves all of a key's columns, and the name beside a date is no date.
    pub(super) keeps_unreadable: bool,
    /// Whether the one part is the stored integer itself.
    pub(super) is_stored_integer: bool,
}

/// A column of a source.
#[derive(Clone)]
struct Origin {
    source: Arc<dyn Source>,
    index: usize,
    /// Whether its spelling may be guessed.
    is_estimate: bool,
}

impl std::fmt::Debug for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "column {}", self.index)
    }
}

impl KeyPair {
    /// `is_text` tells for each side whether its source holds untyped text.
    pub fn new(fields: Sides<&Field>, is_text: Sides<bool>, options: &JoinOptions) -> Result<Self> {
        let key_type = options.key_type;
        let decoded = Sides::from_fn(|side| match is_text[side] {
            true => (Decoding::None, Field::new("", DataType::Utf8, true)),
            false => Decoding::of(fields[side], key_type, is_text[side.other()]),
        });
        let given = Sides::from_fn(|side| value_type(decoded[side].1.data_type()));
        let meanings = Sides::from_fn(|side| Meaning::of(&decoded[side].1));
        let is_uuid_text = |side: Side| {
            key_type == KeyType::Auto && given[side].is_string() && meanings[side.other()] == Meaning::Uuid
        };
        let compared = Sides::from_fn(|side| match is_uuid_text(side) {
            true => given[side.other()].clone(),
            false => compared_type(given[side], given[side.other()], is_text[side], key_type),
        });
        let agree = Side::ALL.iter().any(|&side| is_uuid_text(side))
            || meaning::compare_as_stored(&decoded.left.1, &decoded.right.1);
        // Text made of what is stored would be the text of something else.
        let shows_storage = key_type == KeyType::Text
            && Side::ALL
                .iter()
                .any(|&side| !given[side].is_string() && meaning::needs_spelling(&decoded[side].1));
        let mut pair = Self::comparing(given, compared, is_text, options)
            .filter(|_| agree && !shows_storage)
            .ok_or_else(|| refusal(fields, given, key_type))?;
        for &side in Side::ALL {
            let column = &mut pair.0[side];
            column.decoding = decoded[side].0.clone();
            column.is_stored_integer &= column.decoding == Decoding::None;
            if is_text[side]
                && key_type != KeyType::Text
                && Meaning::of(fields[side.other()]) == Meaning::UtcTime
            {
                column.read_times_in_utc();
            }
        }
        Ok(pair)
    }

    /// Like [`Self::new`], where the column of the side `empty` is known to have only nulls.
    pub fn without_values(
        fields: Sides<&Field>,
        empty: Side,
        is_text: Sides<bool>,
        options: &JoinOptions,
    ) -> Result<Self> {
        let nulls = Field::new(fields[empty].name(), DataType::Null, true);
        let mut pair = Self::new(Sides::with(empty, &nulls, fields[empty.other()]), is_text, options)?;
        pair.0[empty].decoding = Decoding::Nulls;
        Ok(pair)
    }

    /// The pair that converts values of the `given` types to the `compared` ones, if those compare.
    pub(super) fn comparing(
        given: Sides<&DataType>,
        compared: Sides<DataType>,
        is_text: Sides<bool>,
        options: &JoinOptions,
    ) -> Option<Self> {
        let is_read = Sides::from_fn(|side| given[side].is_string() && !compared[side].is_string());
        let possible = |side: Side| match is_read[side] {
            true => text::is_readable(&compared[side]),
            false => {
                arrow_cast::can_cast_types(given[side], &compared[side]) || given[side] == &compared[side]
            }
        };
        let forms = KeyForm::pair(&compared.left, &compared.right, options.key_type == KeyType::Timestamp)
            .filter(|_| possible(Side::Left) && possible(Side::Right))?;
        Some(Self(Sides::from_fn(|side| {
            let changes = given[side] != &compared[side];
            let has_text = given[side].is_string() || compared[side].is_string();
            let stores_integers = given[side].is_signed_integer()
                || matches!(given[side], DataType::Date32 | DataType::Timestamp(..));
            let edits = if has_text { Edits::of(options) } else { Edits::default() };
            let source_reads = is_text[side] && changes && edits.is_none();
            let unreadable_mark = (is_read.left || is_read.right).then_some(side as i32 + 1);
            KeyColumn {
                read_as: match is_text[side] {
                    true if source_reads => ReadAs::Type(compared[side].clone()),
                    true => ReadAs::Text,
                    false => ReadAs::Declared,
                },
                position: 0,
                text_position: None,
                origin: None,
                decoding: Decoding::None,
                converted: (changes && !source_reads).then(|| compared[side].clone()),
                edits,
                is_stored_integer: stores_integers
                    && !changes
                    && unreadable_mark.is_none()
                    && matches!(&forms[side], KeyForm::Exact(exact) if exact.is_identity()),
                form: forms[side].clone(),
                unreadable_mark,
                keeps_unreadable: is_read.left && is_read.right && options.on.len() > 1,
            }
        })))
    }

    /// Whether values compare as they are, so that equal keys look alike and key order is their own order.
    pub fn is_literal(&self) -> bool {
        [&self.0.left, &self.0.right].iter().all(|column| {
            column.decoding == Decoding::None
                && column.converted.is_none()
                && column.edits.is_none()
                && !matches!(column.read_as, ReadAs::Type(_))
        })
    }
}

fn compared_type(own: &DataType, other: &DataType, is_untyped: bool, key_type: KeyType) -> DataType {
    let family = AsIntegers::of(other).map(|other| other.family);
    match key_type {
        _ if own == &DataType::Null => DataType::Null,
        KeyType::Text if !own.is_string() => DataType::LargeUtf8,
        KeyType::Date if own.is_string() || matches!(own, DataType::Timestamp(..)) => DataType::Date32,
        _ if !own.is_string() => own.clone(),
        KeyType::Auto if is_untyped && KeyForm::pair(own, other, false).is_none() => other.clone(),
        KeyType::Int if other.is_integer() => other.clone(),
        KeyType::Int => DataType::Decimal128(38, 0),
        KeyType::Decimal if family == Some(Family::Number) => other.clone(),
        KeyType::Decimal => DataType::Decimal256(76, 38),
        KeyType::Timestamp => text::assuming_utc(match other {
            DataType::Timestamp(unit, _) => *unit,
            _ => TimeUnit::Microsecond,
        }),
        _ => own.clone(),
    }
}

fn refusal(fields: Sides<&Field>, given: Sides<&DataType>, key_type: KeyType) -> Error {
    let either = |is: fn(&DataType) -> bool| is(given.left) || is(given.right);
    let is_time = |of: &DataType| matches!(of, DataType::Date32 | DataType::Date64 | DataType::Timestamp(..));
    let both_times = is_time(given.left) && is_time(given.right);
    let means = |is: fn(&Meaning) -> bool| Side::ALL.iter().any(|&side| is(&Meaning::of(fields[side])));
    let has_text = Side::ALL.iter().all(|&side| meaning::check_spelling(fields[side]).is_ok());
    let is_plain = Side::ALL.iter().all(|&side| !meaning::needs_spelling(fields[side]));
    let remedy = match () {
        () if means(|meaning| *meaning == Meaning::Variant) => {
            "equal variants need not be stored alike, so extract the key into a column of its own".into()
        }
        () if !has_text || either(DataType::is_nested) && !is_plain => "convert them to one type".into(),
        () if key_type != KeyType::Auto => format!("--key-type {key_type} does not fit both"),
        () if means(|meaning| *meaning == Meaning::Collated) => {
            "use --key-type text to compare the text itself, with --ignore-case or --trim for what the collation \
             ignores".into()
        }
        () if means(|meaning| *meaning == Meaning::UtcTime) && !either(DataType::is_string) => {
            "use --key-type timestamp to take unzoned times as UTC".into()
        }
        () if !is_plain => "convert one of them, or use --key-type text to compare as text".into(),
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
    let name =
        |side: Side| format!("{side} key {:?} ({})", fields[side].name(), meaning::type_name(fields[side]));
    Error::Usage(format!("cannot compare the {} with the {}; {remedy}", name(Side::Left), name(Side::Right)))
}

impl KeyColumn {
    /// Has `source` read whatever text is converted here, from its column at `index`.
    pub fn spelled_by(self, source: Option<&Arc<dyn Source>>, index: usize) -> Self {
        Self {
            origin: source.map(|source| Origin { source: source.clone(), index, is_estimate: false }),
            ..self
        }
    }

    /// Lets the text of a time end as one in UTC does.
    fn read_times_in_utc(&mut self) {
        self.edits = self.edits.without_utc_offset();
        if let ReadAs::Type(to) = std::mem::replace(&mut self.read_as, ReadAs::Text) {
            self.converted = Some(to);
        }
    }

    /// The same column for a sample, which has already been scanned as text.
    pub fn of_sampled_text(mut self) -> Self {
        self.origin.iter_mut().for_each(|origin| origin.is_estimate = true);
        match self.read_as.clone() {
            ReadAs::Type(to) => Self { read_as: ReadAs::Text, converted: Some(to), ..self },
            _ => self,
        }
    }

    /// Whether it is known to have only nulls.
    pub fn has_no_values(&self) -> bool {
        self.decoding == Decoding::Nulls
    }

    /// The position in a block of the values as the input has them.
    pub fn given_position(&self) -> usize {
        self.text_position.unwrap_or(self.position)
    }

    pub(super) fn parts(&self, array: &ArrayRef, text: Option<&ArrayRef>) -> Result<Vec<KeyPart>> {
        convert_entries(array, &|stored| {
            let given = &self.decoding.apply(stored)?;
            let compared = self.prepare(given)?;
            let parts = self.form.parts(&compared)?;
            let Some(mark) = self.unreadable_mark else { return Ok(parts) };
            // Unreadable text is not null. Its parts are zeroed so that it has one place in the order.
            let (read, nulls) = (compared.logical_nulls(), text.unwrap_or(given).logical_nulls());
            let is_unreadable = |row| {
                read.as_ref().is_some_and(|r| r.is_null(row))
                    && nulls.as_ref().is_none_or(|n| n.is_valid(row))
            };
            let marks = match self.keeps_unreadable {
                true => unreadable_texts(&self.edits.apply(text.unwrap_or(given))?, is_unreadable)?,
                false => PartValues::Narrow(
                    (0..given.len()).map(|row| if is_unreadable(row) { mark } else { 0 }).collect(),
                ),
            };
            let zeroed = parts.into_iter().map(|part| match &part.values {
                _ if read == nulls => part.values,
                PartValues::Narrow(words) => PartValues::Narrow(zero_where(words, is_unreadable)),
                PartValues::Word(words) => PartValues::Word(zero_where(words, is_unreadable)),
                _ => part.values,
            });
            Ok([marks].into_iter().chain(zeroed).map(|values| KeyPart::new(values, nulls.clone())).collect())
        })
    }

    fn prepare(&self, given: &ArrayRef) -> Result<ArrayRef> {
        if self.converted.is_none() && self.edits.is_none() {
            return Ok(given.clone());
        }
        check::everything(given)?;
        match &self.converted {
            Some(to) if given.data_type().is_string() => match &self.origin {
                Some(Origin { source, index, is_estimate: true }) => {
                    source.guess_text(*index, &self.edits.apply(given)?, to)
                }
                Some(Origin { source, index, .. }) => source.read_text(*index, &self.edits.apply(given)?, to),
                None => text::read_as(&self.edits.apply(given)?, to),
            },
            Some(to) => self.edits.apply(&runjoin_arrays::encoding::cast(given, to)?),
            None => self.edits.apply(given),
        }
    }

    pub(super) fn part_count(&self) -> usize {
        self.form.part_count() + usize::from(self.unreadable_mark.is_some())
    }
}

/// For each row, nothing if it was read, and else a byte and its text, so that it comes after all that were.
fn unreadable_texts(texts: &ArrayRef, is_unreadable: impl Fn(usize) -> bool) -> Result<PartValues> {
    let texts = arrow_cast::cast(texts, &DataType::LargeBinary)?;
    let marked = |(row, text): (usize, Option<&[u8]>)| {
        text.map(|text| if is_unreadable(row) { [&[1], text].concat() } else { Vec::new() })
    };
    Ok(PartValues::LargeBytes(texts.as_binary::<i64>().iter().enumerate().map(marked).collect()))
}

fn zero_where<T: Copy + Default, Out: FromIterator<T>>(words: &[T], is_zero: impl Fn(usize) -> bool) -> Out {
    words.iter().enumerate().map(|(row, &word)| if is_zero(row) { T::default() } else { word }).collect()
}
