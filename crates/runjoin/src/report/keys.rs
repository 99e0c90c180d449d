//! What a report says of particular keys.

use std::fmt;
use std::sync::{Arc, LazyLock};

use serde::{Serialize, Serializer};

use super::{count_of, format_count};
use crate::spec::Side;

/// Longer values are cut.
const MOST_CHARACTERS: usize = 100;

/// A key as text: a value for each of its columns, and `None` for a null.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Key(pub Vec<Option<String>>);

impl Key {
    pub(crate) fn new(values: Vec<Option<String>>) -> Self {
        let cut = |text: String| {
            text.char_indices()
                .nth(MOST_CHARACTERS)
                .map_or(text.clone(), |(end, _)| format!("{}…", &text[..end]))
        };
        Self(values.into_iter().map(|value| value.map(cut)).collect())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let values: Vec<_> = self
            .0
            .iter()
            .map(|value| value.as_ref().map_or("null".into(), |text| format!("{text:?}")))
            .collect();
        if let [only] = &values[..] { f.write_str(only) } else { write!(f, "({})", values.join(", ")) }
    }
}

/// A key and its rows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct HeavyKey {
    /// As one of its rows has it.
    pub key: Key,
    /// On the left.
    pub left_rows: u64,
    /// On the right.
    pub right_rows: u64,
    /// In the output.
    pub output_rows: u64,
}

impl fmt::Display for HeavyKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (left, right) = (format_count(self.left_rows), format_count(self.right_rows));
        write!(
            f,
            "{} gives {} from {left} left and {right} right",
            self.key,
            count_of(self.output_rows, "row")
        )
    }
}

/// Rows that match nothing only because of how their keys are written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Misspelling {
    /// The side that has them.
    pub side: Side,
    /// How many they are.
    pub rows: u64,
    /// Whether that is a count, and not an estimate from a sample.
    pub exact: bool,
    /// The options to add, as the command spells them. Empty where none would help.
    pub option: String,
    /// Why they miss and what to do, where no option would help.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// The key of one of them.
    pub example: Key,
    /// The key that it would then match; `None` where there is no such key, or no telling which.
    pub counterpart: Option<Key>,
    /// Whether the keys are the groups of an as-of join, whose rows also need a time that matches.
    #[serde(skip)]
    pub is_asof: bool,
}

impl fmt::Display for Misspelling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (option, example) = (runjoin_runtime::interface::respell(&self.option), &self.example);
        let rows = count_of(self.rows, &format!("unmatched {} row", self.side));
        f.write_str(if self.exact { "" } else { "about " })?;
        let proviso = if self.is_asof { ", if their times do" } else { "" };
        match (&self.cause, &self.counterpart) {
            (None, Some(other)) => {
                write!(f, "{rows} would match with {option}, such as {example} with {other}{proviso}")
            }
            (None, None) => write!(f, "{rows} with the key {example}; if that means no value, use {option}"),
            (Some(cause), Some(other)) => {
                write!(f, "{rows} with a key that nearly matches, such as {example} and {other}: {cause}")
            }
            (Some(cause), None) => write!(f, "{rows} with a key such as {example}: {cause}"),
        }
    }
}

type Findings = LazyLock<Vec<Misspelling>, Box<dyn FnOnce() -> Vec<Misspelling> + Send>>;

/// The [`Misspelling`]s of a join. They are worked out from a sample of its keys when they are first asked for.
#[derive(Clone, Default)]
pub struct Diagnosis(Option<Arc<Findings>>);

impl Diagnosis {
    pub(crate) fn new(find: impl FnOnce() -> Vec<Misspelling> + Send + 'static) -> Self {
        Self(Some(Arc::new(LazyLock::new(Box::new(find)))))
    }

    /// Those of the left side first.
    pub fn findings(&self) -> &[Misspelling] {
        self.0.as_ref().map_or(&[], |findings| findings)
    }
}

impl fmt::Debug for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.findings().fmt(f)
    }
}

impl Serialize for Diagnosis {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.findings().serialize(serializer)
    }
}
