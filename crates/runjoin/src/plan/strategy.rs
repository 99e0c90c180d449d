//! Hash or merge, and which side is held while the other streams past.

use crate::memory::Weight;
use crate::spec::{Build, JoinKind, JoinOptions, Order, Side, Sides, Strategy};

/// A table of this many rows stays in cache, where a lookup costs less than verifying order does.
const CACHED_TABLE_ROWS: u64 = 1 << 15;
/// The other side must be this many times longer for that saving to matter.
const LOPSIDED: u64 = 32;
/// To keep the left's order without a sort, a right side up to this many times larger is still the build side.
const ORDER_IS_WORTH: u64 = 4;
/// Fewer rows are sorted in less time than it takes to find out whether they need be.
const QUICK_SORT_ROWS: u64 = 1 << 13;

/// What reading a side's keys has shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FoundOrder {
    #[default]
    Unchecked,
    Unordered,
    /// It is this many stretches, each ascending: 1 if it is sorted.
    Stretches(usize),
}

/// The next thing to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Method {
    /// Read this side's keys for their order, and ask again.
    Check(Side),
    /// Estimate the output's rows from some keys, and ask again.
    Estimate,
    Hash(String),
    Merge(String),
}

/// Everything that the choice depends on.
#[derive(Clone, Copy, Debug)]
pub struct Situation<'a> {
    pub options: &'a JoinOptions,
    /// `None` where a source cannot tell.
    pub weights: Sides<Option<Weight>>,
    pub has_stream: bool,
    pub found: Sides<FoundOrder>,
    /// About the rows of the output, once they have been estimated.
    pub output_rows: Option<u64>,
    pub working_bytes: usize,
    /// Whether walking the keys in order gives the order of `--order key`.
    pub merge_gives_key_order: bool,
    /// Whether that order is wanted, and sorting the output cannot give it.
    pub only_merge_gives_order: bool,
    /// A side with fewer rows is sorted without asking whether it need be.
    pub quick_sort_rows: u64,
}

impl<'a> Situation<'a> {
    /// Sides that can be read again, of which only `weights` are known, and memory enough for anything.
    pub fn new(options: &'a JoinOptions, weights: Sides<Option<Weight>>) -> Self {
        Self {
            options,
            weights,
            has_stream: false,
            found: Sides::default(),
            output_rows: None,
            working_bytes: usize::MAX,
            merge_gives_key_order: true,
            only_merge_gives_order: false,
            quick_sort_rows: QUICK_SORT_ROWS,
        }
    }

    /// [`Self::smaller`], if both sides have told their sizes.
    pub fn known_smaller(&self) -> Option<Side> {
        self.weights.left.and(self.weights.right).map(|_| self.smaller())
    }

    /// Whether an as-of join is likely to have room for its right side, and for sorting it.
    pub fn right_side_seems_to_fit(&self) -> bool {
        self.weights.right.is_none_or(|right| 3 * right.cost() <= self.working_bytes as u64)
    }

    /// The side that seems cheaper to load; the right, if that is unknown.
    pub fn smaller(&self) -> Side {
        match (self.weights.left, self.weights.right) {
            (Some(left), Some(right)) if left.cost() < right.cost() => Side::Left,
            (Some(_), None) => Side::Left,
            _ => Side::Right,
        }
    }

    pub fn method(&self) -> Method {
        let JoinOptions { strategy, build, order, .. } = *self.options;
        match (strategy, build) {
            (Strategy::Merge, _) => return Method::Merge("it was asked for".into()),
            (Strategy::Hash, _) => return Method::Hash("it was asked for".into()),
            (_, Build::Left | Build::Right) => return Method::Hash("a side to load was named".into()),
            _ if self.options.guaranteed_order.is_some() => {
                return Method::Merge("both sides are guaranteed to be sorted by the key".into());
            }
            _ if order == Order::Key && self.merge_gives_key_order => {
                return self.method_for_key_order();
            }
            _ => {}
        }
        let (small, large) = (self.smaller(), self.smaller().other());
        let (Some(lighter), Some(heavier), false) =
            (self.weights[small], self.weights[large], self.has_stream)
        else {
            return Method::Hash("the order of a stream cannot be verified beforehand".into());
        };
        let fits = lighter.cost() <= self.working_bytes as u64;
        if fits
            && lighter.rows <= CACHED_TABLE_ROWS
            && heavier.rows >= LOPSIDED * lighter.rows.max(CACHED_TABLE_ROWS / 8)
        {
            return Method::Hash(format!(
                "the {small} side is so small that looking up costs less than verifying order"
            ));
        }
        if fits && order == Order::Left && !self.merge_keeps_left_order() {
            return Method::Hash("left order is wanted, with rows of only the right side last".into());
        }
        let (own, other) = (self.found[small], self.found[large]);
        let sorted = FoundOrder::Stretches(1);
        match () {
            () if own == FoundOrder::Unchecked => Method::Check(small),
            () if fits && own != sorted => Method::Hash(format!("the {small} side is not sorted by the key")),
            () if other == FoundOrder::Unchecked => Method::Check(large),
            () if own == sorted && other == sorted => {
                Method::Merge("both sides are sorted by the key".into())
            }
            () if fits || other == FoundOrder::Unordered => {
                Method::Hash(format!("the {large} side is not sorted by the key"))
            }
            () if own == FoundOrder::Unordered => Method::Merge(format!(
                "neither side fits in memory, and only the smaller, the {small}, needs sorting"
            )),
            () => Method::Merge("neither side fits in memory, and both are made of sorted stretches".into()),
        }
    }

    /// A merge sorts the inputs, and a hash join its output.
    fn method_for_key_order(&self) -> Method {
        let merge = || Method::Merge("key order is wanted, and a merge gives it".into());
        let (small, large) = (self.smaller(), self.smaller().other());
        let (Some(lighter), Some(heavier), false) =
            (self.weights[small], self.weights[large], self.has_stream)
        else {
            return merge();
        };
        let is_quick = heavier.rows < self.quick_sort_rows;
        let keeps_large = self.options.kind.keeps_unmatched(large) && self.options.kind != JoinKind::Anti;
        if is_quick || keeps_large || lighter.cost() > self.working_bytes as u64 / 2 {
            return merge();
        }
        match (self.found[large], self.output_rows) {
            (FoundOrder::Unchecked, _) => Method::Check(large),
            (FoundOrder::Unordered, None) => Method::Estimate,
            (FoundOrder::Unordered, Some(rows)) if 2 * rows < heavier.rows => Method::Hash(format!(
                "key order is wanted, and the output is much shorter to sort than the {large} side"
            )),
            _ => merge(),
        }
    }

    /// The side that a hash join must load, if it is not simply to be the smaller, and why.
    pub fn required_build(&self) -> Option<(Side, &'static str)> {
        let right_is_affordable = match (self.weights.left, self.weights.right) {
            // Wide rows cost less to load once than to sort as often as they match.
            (Some(left), Some(right))
                if right.cost() <= self.working_bytes as u64 / 2
                    && right.rows <= ORDER_IS_WORTH * left.rows.max(CACHED_TABLE_ROWS) =>
            {
                true
            }
            (Some(left), Some(right)) => right.cost() <= ORDER_IS_WORTH * left.cost(),
            _ => true,
        };
        match self.options.build {
            Build::Left => Some((Side::Left, "as asked")),
            Build::Right => Some((Side::Right, "as asked")),
            _ if self.options.order == Order::Left
                && self.options.kind.gives_pairs()
                && right_is_affordable =>
            {
                Some((Side::Right, "so that the left streams past in its own order"))
            }
            Build::Auto => None,
        }
    }

    /// Whether merging a sorted left side gives `--order left`.
    pub fn merge_keeps_left_order(&self) -> bool {
        !self.options.kind.keeps_unmatched(Side::Right)
    }

    /// The side whose blocks a merge passes through, while it searches the other's.
    /// `referring` is the side whose keys repeat, if only one's do: each of its rows then appears once at most,
    /// so that its columns need not be gathered.
    pub fn merge_probe_side(&self, referring: Option<Side>) -> Side {
        // Threads share out the probe side, so a much shorter one would leave them idle.
        let rows = |side: Side| self.weights[side].map_or(0, |weight| weight.rows);
        let is_long_enough = |side: &Side| LOPSIDED * rows(*side) >= rows(side.other());
        match (self.options.kind, self.options.order) {
            (JoinKind::Semi | JoinKind::Anti | JoinKind::Mark, _) | (JoinKind::Left, Order::Key) => {
                Side::Left
            }
            (JoinKind::Right, Order::Key) => Side::Right,
            (_, Order::Left) if self.merge_keeps_left_order() => Side::Left,
            (JoinKind::Left, _) if self.options.condition.is_some() => Side::Left,
            (JoinKind::Right, _) if self.options.condition.is_some() => Side::Right,
            _ => referring.filter(is_long_enough).unwrap_or(self.smaller().other()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SORTED: FoundOrder = FoundOrder::Stretches(1);
    const MILLION: u64 = 1 << 20;

    /// Sides of 16 bytes a row, with 1 GiB to work in.
    fn situation(options: &JoinOptions, left_rows: u64, right_rows: u64) -> Situation<'_> {
        let weight = |rows| Some(Weight { rows, bytes: 16 * rows });
        let weights = Sides { left: weight(left_rows), right: weight(right_rows) };
        Situation { working_bytes: 1 << 30, ..Situation::new(options, weights) }
    }

    /// The strategy that is chosen where the sides turn out to be in `order`, and the sides that were read to tell.
    fn decide(mut situation: Situation, order: Sides<FoundOrder>, output_rows: u64) -> (Strategy, Vec<Side>) {
        let mut checked = Vec::new();
        loop {
            match situation.method() {
                Method::Check(side) => situation.found[*checked.push_mut(side)] = order[side],
                Method::Estimate => situation.output_rows = Some(output_rows),
                Method::Hash(_) => return (Strategy::Hash, checked),
                Method::Merge(_) => return (Strategy::Merge, checked),
            }
        }
    }

    #[test]
    fn order_is_checked_only_while_it_can_change_the_choice() {
        use {FoundOrder::Unordered, Side::*, Strategy::*};
        let options = JoinOptions::default();
        for (left_rows, right_rows, left, right, expected) in [
            (8 * MILLION, 1000, SORTED, SORTED, (Hash, vec![])),
            (8 * MILLION, MILLION, SORTED, Unordered, (Hash, vec![Right])),
            (8 * MILLION, MILLION, Unordered, SORTED, (Hash, vec![Right, Left])),
            (MILLION, 8 * MILLION, SORTED, SORTED, (Merge, vec![Left, Right])),
            // Neither side fits.
            (800 * MILLION, 100 * MILLION, SORTED, Unordered, (Merge, vec![Right, Left])),
            (800 * MILLION, 100 * MILLION, FoundOrder::Stretches(9), SORTED, (Merge, vec![Right, Left])),
            (800 * MILLION, 100 * MILLION, Unordered, SORTED, (Hash, vec![Right, Left])),
        ] {
            let chosen = decide(situation(&options, left_rows, right_rows), Sides { left, right }, 0);
            assert_eq!(chosen, expected, "{left_rows} rows {left:?} with {right_rows} rows {right:?}");
        }
    }

    #[test]
    fn a_stream_is_never_read_for_its_order() {
        let options = JoinOptions::default();
        let with_stream = Situation { has_stream: true, ..situation(&options, MILLION, MILLION) };
        assert_eq!(decide(with_stream, Sides::from_fn(|_| SORTED), 0), (Strategy::Hash, vec![]));
    }

    #[test]
    fn for_key_order_the_shorter_of_input_and_output_is_sorted() {
        let options = JoinOptions { order: Order::Key, ..JoinOptions::default() };
        let giving = |rows| {
            decide(situation(&options, 8 * MILLION, 1000), Sides::from_fn(|_| FoundOrder::Unordered), rows).0
        };
        assert_eq!((giving(MILLION), giving(8 * MILLION)), (Strategy::Hash, Strategy::Merge));
    }

    #[test]
    fn left_order_is_worth_a_somewhat_larger_build_side() {
        let options = JoinOptions { order: Order::Left, ..JoinOptions::default() };
        let build =
            |right_rows| situation(&options, MILLION, right_rows).required_build().map(|(side, _)| side);
        assert_eq!((build(3 * MILLION), build(30 * MILLION)), (Some(Side::Right), None));
    }
}
