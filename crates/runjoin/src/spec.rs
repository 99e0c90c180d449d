//! What to join and how: the options, their defaults and their spelling as text.

use std::fmt;
use std::ops::{Index, IndexMut};
use std::path::PathBuf;
use std::str::FromStr;

use crate::error::{Error, Result};

/// Defines an option with a fixed set of words. The first is the default.
#[macro_export]
macro_rules! word_option {
    ($(#[$doc:meta])* $name:ident, $label:literal {
        $(#[$first_doc:meta])* $first:ident = $first_word:literal,
        $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub enum $name {
            $(#[$first_doc])* #[default] $first,
            $($(#[$variant_doc])* $variant,)*
        }

        impl $name {
            /// Every value, the default first.
            pub const ALL: &[Self] = &[Self::$first, $(Self::$variant),*];
            /// The word for each of [`Self::ALL`].
            pub const WORDS: &[&str] = &[$first_word, $($word),*];

            /// This value as an option spells it.
            pub fn word(self) -> &'static str {
                Self::WORDS[self as usize]
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.word())
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::Error;

            fn from_str(text: &str) -> $crate::Result<Self> {
                let found = Self::ALL.iter().find(|value| value.word().eq_ignore_ascii_case(text));
                found.copied().ok_or_else(|| {
                    let words = Self::WORDS.join(", ");
                    $crate::Error::Usage(format!("{} must be one of {words}, not {text:?}", $label))
                })
            }
        }
    };
}

word_option! {
    /// Which rows a join gives.
    JoinKind, "how" {
        /// Matching pairs.
        Inner = "inner",
        /// Matching pairs, and left rows that match nothing.
        Left = "left",
        /// Matching pairs, and right rows that match nothing.
        Right = "right",
        /// Matching pairs, and rows of either side that match nothing.
        Full = "full",
        /// Left rows that match, once each.
        Semi = "semi",
        /// Left rows that match nothing.
        Anti = "anti",
    }
}

impl JoinKind {
    /// Whether the output pairs rows of both sides, rather than filtering the left.
    pub fn gives_pairs(self) -> bool {
        !matches!(self, Self::Semi | Self::Anti)
    }

    /// Whether rows of `side` that match nothing are in the output.
    pub fn keeps_unmatched(self, side: Side) -> bool {
        match side {
            Side::Left => matches!(self, Self::Left | Self::Full | Self::Anti),
            Side::Right => matches!(self, Self::Right | Self::Full),
        }
    }

    /// Whether rows of `side` that match are in the output by themselves.
    pub fn keeps_matched_alone(self, side: Side) -> bool {
        self == Self::Semi && side == Side::Left
    }
}

word_option! {
    /// How rows are matched.
    Strategy, "strategy" {
        /// Chosen from the inputs' size and order.
        Auto = "auto",
        /// Load one side into a lookup and stream the other past it.
        Hash = "hash",
        /// Walk both sides in key order, sorting any that is not in it.
        Merge = "merge",
    }
}

word_option! {
    /// The side that a hash join loads.
    Build, "build" {
        /// The smaller side, once decoded.
        Auto = "auto",
        /// The left side.
        Left = "left",
        /// The right side.
        Right = "right",
    }
}

word_option! {
    /// The order of the output's rows.
    Order, "order" {
        /// Whatever is fastest.
        Any = "any",
        /// The left input's row order; rows that only the right side has come last.
        Left = "left",
        /// Ascending by key, nulls last.
        Key = "key",
    }
}

word_option! {
    /// The layout of the output's columns.
    Encoding, "encoding" {
        /// As they came in.
        Keep = "keep",
        /// The smallest of run-end encoded, dictionary and plain for each, measured on a sample.
        Auto = "auto",
        /// No runs and no dictionaries, so that every Arrow reader can open them.
        Plain = "plain",
    }
}

word_option! {
    /// What keys are compared as. It never changes the values written.
    KeyType, "key type" {
        /// Their own types; untyped text as the other side's type.
        Auto = "auto",
        /// Text: typed keys are formatted.
        Text = "text",
        /// Whole numbers: text is read as such.
        Int = "int",
        /// Numbers: text is read as such.
        Decimal = "decimal",
        /// Days: text is read as such, and a timestamp gives its date in its own zone.
        Date = "date",
        /// Instants: text is read as such, a date is its midnight, and times without a zone are in UTC.
        Timestamp = "timestamp",
    }
}

word_option! {
    /// One of the two inputs.
    Side, "side" {
        /// The first input.
        Left = "left",
        /// The second input.
        Right = "right",
    }
}

impl Side {
    /// The opposite side.
    pub fn other(self) -> Self {
        match self {
            Self::Left => Self::Right,
            Self::Right => Self::Left,
        }
    }
}

/// One value for each side, indexed by [`Side`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sides<T> {
    /// The left side's.
    pub left: T,
    /// The right side's.
    pub right: T,
}

impl<T> Sides<T> {
    /// `own` for `side`, and `other` for the opposite side.
    pub fn with(side: Side, own: T, other: T) -> Self {
        match side {
            Side::Left => Self { left: own, right: other },
            Side::Right => Self { left: other, right: own },
        }
    }

    /// Makes the value of each side, the left first.
    pub fn from_fn(mut make: impl FnMut(Side) -> T) -> Self {
        Self { left: make(Side::Left), right: make(Side::Right) }
    }

    /// Like [`Self::from_fn`], stopping at the first error.
    pub fn try_from_fn(mut make: impl FnMut(Side) -> Result<T>) -> Result<Self> {
        Ok(Self { left: make(Side::Left)?, right: make(Side::Right)? })
    }

    /// The value of `side`, then the other.
    pub fn split(self, side: Side) -> (T, T) {
        let Sides { left, right } = Self::with(side, self.left, self.right);
        (left, right)
    }
}

impl<T> Index<Side> for Sides<T> {
    type Output = T;

    fn index(&self, side: Side) -> &T {
        Sides { left: &self.left, right: &self.right }.split(side).0
    }
}

impl<T> IndexMut<Side> for Sides<T> {
    fn index_mut(&mut self, side: Side) -> &mut T {
        Sides { left: &mut self.left, right: &mut self.right }.split(side).0
    }
}

/// The names of a pair of key columns. As text: `name`, or `left_name=right_name`.
pub type KeyNames = Sides<String>;

impl FromStr for KeyNames {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (left, right) = text.split_once('=').unwrap_or((text, text));
        if left.is_empty() || right.is_empty() {
            return Err(Error::Usage(format!("{text:?} is not a key; write NAME or LEFT_NAME=RIGHT_NAME")));
        }
        Ok(Self { left: left.into(), right: right.into() })
    }
}

impl fmt::Display for KeyNames {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.left == self.right {
            f.write_str(&self.left)
        } else {
            write!(f, "{}={}", self.left, self.right)
        }
    }
}

/// Everything that describes a join, apart from its inputs.
///
/// ```
/// use runjoin::{JoinKind, JoinOptions};
///
/// let options = JoinOptions { kind: JoinKind::Left, ..JoinOptions::on(["id"]) };
/// assert_eq!(options.suffix, "_right");
/// ```
#[derive(Clone, Debug)]
pub struct JoinOptions {
    /// The key columns.
    pub on: Vec<KeyNames>,
    /// Which rows the join gives.
    pub kind: JoinKind,
    /// How rows are matched.
    pub strategy: Strategy,
    /// The side that a hash join loads.
    pub build: Build,
    /// The order of the output's rows.
    pub order: Order,
    /// The layout of the output's columns.
    pub encoding: Encoding,
    /// Whether a null key matches a null key.
    pub nulls_equal: bool,
    /// What keys are compared as.
    pub key_type: KeyType,
    /// Whether text keys are compared without their outer white space.
    pub trim: bool,
    /// Whether text keys are compared without regard to letter case.
    pub ignore_case: bool,
    /// The output columns to keep, by their output names; all of them if `None`.
    pub select: Option<Vec<String>>,
    /// Added to a right column's name when the left has that name too.
    pub suffix: String,
    /// Whether to add `_match`: `both`, `left_only` or `right_only`.
    pub indicator: bool,
    /// The most threads to use; all cores if `None`.
    pub threads: Option<usize>,
    /// The memory limit in bytes; [`crate::memory::default_limit`] if `None`.
    pub memory: Option<usize>,
    /// The part of `memory` that the caller uses itself, such as a program's code and its allocator's slack.
    pub memory_held_back: usize,
    /// The folder for spill files; [`crate::memory::default_spill_dir`] if `None`.
    pub spill_dir: Option<PathBuf>,
    /// Per side, the caller's word that it is sorted by the keys. It is verified, never trusted.
    pub sorted_hint: Sides<bool>,
    /// Settings that drive small inputs down the paths of large ones.
    #[doc(hidden)]
    pub stress: Stress,
}

impl JoinOptions {
    /// An inner join on columns that have the same names on both sides.
    pub fn on(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let on = names.into_iter().map(|name| Sides::from_fn(|_| name.as_ref().to_owned())).collect();
        Self { on, ..Self::default() }
    }
}

impl Default for JoinOptions {
    fn default() -> Self {
        Self {
            on: Vec::new(),
            kind: JoinKind::default(),
            strategy: Strategy::default(),
            build: Build::default(),
            order: Order::default(),
            encoding: Encoding::default(),
            nulls_equal: false,
            key_type: KeyType::default(),
            trim: false,
            ignore_case: false,
            select: None,
            suffix: "_right".into(),
            indicator: false,
            threads: None,
            memory: None,
            memory_held_back: 0,
            spill_dir: None,
            sorted_hint: Sides::default(),
            stress: Stress::default(),
        }
    }
}

/// For tests. None of these changes a join's answer.
#[doc(hidden)]
#[derive(Clone, Debug, Default)]
pub struct Stress {
    /// The most rows in a batch, read or emitted.
    pub batch_rows: Option<usize>,
    /// Keeps only this many bits of each hash, so that keys collide.
    pub hash_bits: Option<u32>,
    /// The bytes available to tables, sorts and spools, in place of their share of the limit.
    pub working_bytes: Option<usize>,
    /// Fails the spill operation with this number, counted from 0.
    pub fail_spill_operation: Option<usize>,
}
