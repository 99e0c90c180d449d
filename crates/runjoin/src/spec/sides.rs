//! The two inputs, and things that come in pairs with them.

use std::fmt;
use std::ops::{Index, IndexMut};
use std::str::FromStr;

use runjoin_runtime::{Error, Result, word_option};
use runjoin_table::sink::InputColumn;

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
    /// Its number among the inputs of a recipe.
    pub(crate) fn input(self) -> usize {
        self as usize
    }

    /// The column at `column` in this side's blocks.
    pub(crate) fn column(self, column: usize) -> InputColumn {
        InputColumn { input: self.input(), column }
    }

    pub(crate) fn of(column: InputColumn) -> Self {
        Self::ALL[column.input]
    }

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

impl<T> From<Sides<T>> for [T; 2] {
    fn from(sides: Sides<T>) -> Self {
        [sides.left, sides.right]
    }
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
