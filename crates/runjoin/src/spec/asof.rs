//! The terms of an as-of join.

use std::str::FromStr;
use std::time::Duration;

use runjoin_runtime::{Error, Result, word_option};

use super::KeyNames;

word_option! {
    /// Where an as-of join looks for a row.
    Direction, "direction" {
        /// The latest at or before the left row's time; of several with that time, the last.
        Backward = "backward",
        /// The earliest at or after it; of several with that time, the first.
        Forward = "forward",
        /// The nearer of those two, and the backward one if they are equally near.
        Nearest = "nearest",
    }
}

/// Each left row matches the one right row that is nearest in time.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AsOf {
    /// The time columns: timestamps, dates, times, durations or numbers.
    pub on: KeyNames,
    /// Where to look.
    pub direction: Direction,
    /// How far away a match may be, that distance included.
    pub tolerance: Option<Tolerance>,
}

impl AsOf {
    /// Backward without a limit, on a column that has the same name on both sides.
    pub fn on(name: &str) -> Self {
        Self { on: KeyNames::from_fn(|_| name.into()), direction: Direction::default(), tolerance: None }
    }
}

/// A distance. As text: a number such as `2.5`, or a length of time such as `90s`, `1h30m` or `2d`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tolerance {
    /// Between times.
    Time(Duration),
    /// Between numbers, as written, so that it stays exact.
    Number(String),
}

impl FromStr for Tolerance {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        if text.parse::<f64>().is_ok_and(|number| number.is_finite() && number >= 0.0) {
            return Ok(Self::Number(text.into()));
        }
        // Months and years have no fixed length.
        let mut units = text.split(|letter: char| !letter.is_alphabetic());
        let is_fixed = !units.any(|unit| {
            unit == "M" || ["mo", "y"].iter().any(|start| unit.to_lowercase().starts_with(start))
        });
        humantime::parse_duration(&text.to_lowercase()).ok().filter(|_| is_fixed).map(Self::Time).ok_or_else(|| {
            Error::Usage(format!(
                "{text:?} is not a tolerance; write a number that is not negative, or a length of time in ns, us, ms, s, m, h, d or w, such as 90s or 1h30m"
            ))
        })
    }
}
