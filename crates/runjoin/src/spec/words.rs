//! The options that take one of a few words.

use runjoin_runtime::word_option;

use super::{Side, Sides};

word_option! {
    /// Which rows a join gives.
    #[non_exhaustive]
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
        /// Every left row once, with `_match` to tell whether it matches.
        Mark = "mark",
    }
}

impl JoinKind {
    /// Whether the output pairs rows of both sides, rather than filtering the left.
    pub fn gives_pairs(self) -> bool {
        !matches!(self, Self::Semi | Self::Anti | Self::Mark)
    }

    /// Whether rows of `side` that match nothing are in the output.
    pub fn keeps_unmatched(self, side: Side) -> bool {
        match side {
            Side::Left => matches!(self, Self::Left | Self::Full | Self::Anti | Self::Mark),
            Side::Right => matches!(self, Self::Right | Self::Full),
        }
    }

    /// Whether rows of `side` that match are in the output by themselves.
    pub fn keeps_matched_alone(self, side: Side) -> bool {
        matches!(self, Self::Semi | Self::Mark) && side == Side::Left
    }

    /// The size of the output, where `matched` of the `rows` make so many `pairs`.
    pub(crate) fn output_rows(self, rows: Sides<u64>, matched: Sides<u64>, pairs: u128) -> u128 {
        let alone = Side::ALL.iter().map(|&side| {
            u128::from(matched[side]) * u128::from(self.keeps_matched_alone(side))
                + u128::from(rows[side] - matched[side]) * u128::from(self.keeps_unmatched(side))
        });
        alone.sum::<u128>() + if self.gives_pairs() { pairs } else { 0 }
    }
}

word_option! {
    /// How rows are matched.
    #[non_exhaustive]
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
    #[non_exhaustive]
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
    #[non_exhaustive]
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
    #[non_exhaustive]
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
