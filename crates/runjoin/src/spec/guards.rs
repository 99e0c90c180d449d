//! Conditions on a join's keys and size.

use runjoin_runtime::{Error, Result, word_option};

use super::Side;

word_option! {
    /// The sides on which no key may repeat. Keys that can match nothing, as nulls do, never count.
    Validate, "validate" {
        /// Neither.
        ManyToMany = "m:m",
        /// Both.
        OneToOne = "1:1",
        /// The left.
        OneToMany = "1:m",
        /// The right.
        ManyToOne = "m:1",
    }
}

impl Validate {
    /// Whether each key may appear only once on `side`.
    pub fn is_unique(self, side: Side) -> bool {
        matches!(
            (self, side),
            (Self::OneToOne, _) | (Self::OneToMany, Side::Left) | (Self::ManyToOne, Side::Right)
        )
    }
}

/// They are checked by a pass over the keys before the join, which fails with [`Error::Guard`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Guards {
    /// The sides on which no key may repeat.
    pub validate: Validate,
    /// The least share of left rows that must match, from 0 to 1. Of no rows, the share is 0.
    pub min_match: Option<f64>,
    /// The most rows that the output may have.
    pub max_rows: Option<u64>,
}

impl Guards {
    /// Reads a share, such as `0.95` or `95%`.
    pub fn parse_share(text: &str) -> Result<f64> {
        // As an exponent, so that 95.1% is the very number that 0.951 is.
        let number = text
            .trim()
            .strip_suffix('%')
            .map_or(text.trim().into(), |percent| format!("{}e-2", percent.trim()));
        let share = number.parse().ok().filter(|share| (0.0..=1.0).contains(share));
        share.ok_or_else(|| {
            Error::Usage(format!("{text:?} is not a share; write one from 0 to 1, such as 0.95, or 95%"))
        })
    }
}
