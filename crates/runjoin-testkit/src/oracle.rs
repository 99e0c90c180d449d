//! The join as a nested loop over [`Value`]s.

use std::collections::BTreeMap;

use runjoin::report::SideReport;
use runjoin::{JoinKind, Side, Sides};

use crate::Value;

/// The row of each input that makes an output row.
pub type Pair = Sides<Option<usize>>;

/// What a join must give.
#[derive(Clone, Debug)]
pub struct Answer {
    /// The output in the left input's order, then the rows that only the right has.
    pub pairs: Vec<Pair>,
    /// The rows that match nothing.
    pub unmatched: Sides<Vec<usize>>,
    /// The counts for the report.
    pub counts: Sides<SideReport>,
    /// For each input row, its key's place in ascending order among the keys of both sides.
    pub ranks: Sides<Vec<usize>>,
}

/// Joins two tables, given the key columns of each row, and whether a left and a right row pass the condition.
pub fn join(
    keys: &Sides<Vec<Vec<Value>>>,
    kind: JoinKind,
    nulls_equal: bool,
    passes: impl Fn(usize, usize) -> bool,
) -> Answer {
    let has_null = |key: &Vec<Value>| key.contains(&Value::Null);
    let ranks = ranks(keys);
    let (mut right_key_matched, mut unmatched) =
        (vec![false; keys.right.len()], Sides::<Vec<usize>>::default());
    let (mut pairs, mut right_matched) = (Vec::new(), vec![false; keys.right.len()]);
    let mut counts = Sides::from_fn(|side| {
        crate::updated! {
            rows: keys[side].len() as u64,
            null_keys: keys[side].iter().filter(|key| has_null(key)).count() as u64,
            ..SideReport::default()
        }
    });
    for (left, key) in keys.left.iter().enumerate() {
        let mut matches = Vec::new();
        if nulls_equal || !has_null(key) {
            let rank = ranks.left[left];
            matches.extend(ranks.right.iter().enumerate().filter(|(_, r)| **r == rank).map(|(row, _)| row));
        }
        matches.iter().for_each(|&right| right_key_matched[right] = true);
        counts.left.matched_rows += u64::from(!matches.is_empty());
        matches.retain(|&right| passes(left, right));
        matches.iter().for_each(|&right| right_matched[right] = true);
        unmatched.left.extend(matches.is_empty().then_some(left));
        if kind == JoinKind::Mark {
            matches.truncate(1);
        }
        let left = Some(left);
        match (kind, matches.is_empty()) {
            (JoinKind::Left | JoinKind::Full | JoinKind::Anti | JoinKind::Mark, true)
            | (JoinKind::Semi, false) => {
                pairs.push(Pair { left, right: None });
            }
            (JoinKind::Semi | JoinKind::Anti, _) => {}
            _ => pairs.extend(matches.into_iter().map(|right| Pair { left, right: Some(right) })),
        }
    }
    for (right, matched) in right_matched.into_iter().enumerate() {
        counts.right.matched_rows += u64::from(right_key_matched[right]);
        unmatched.right.extend((!matched).then_some(right));
        if !matched && matches!(kind, JoinKind::Right | JoinKind::Full) {
            pairs.push(Pair { left: None, right: Some(right) });
        }
    }
    Answer { pairs, unmatched, counts, ranks }
}

/// Numbers the distinct keys, so that the nested loop compares machine integers.
pub(crate) fn ranks(keys: &Sides<Vec<Vec<Value>>>) -> Sides<Vec<usize>> {
    let mut rows_of: BTreeMap<Vec<Value>, Vec<(Side, usize)>> = BTreeMap::new();
    for &side in Side::ALL {
        for (row, key) in keys[side].iter().enumerate() {
            rows_of.entry(key.iter().map(Value::key).collect()).or_default().push((side, row));
        }
    }
    let mut ranks = Sides::from_fn(|side| vec![0; keys[side].len()]);
    for (rank, rows) in rows_of.into_values().enumerate() {
        rows.into_iter().for_each(|(side, row)| ranks[side][row] = rank);
    }
    ranks
}
