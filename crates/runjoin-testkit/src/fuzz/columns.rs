//! The columns that a join must give.

use arrow_schema::DataType::{self, *};
use arrow_schema::{Field, Schema, TimeUnit};
use runjoin::{Encoding, JoinKind, Side, Sides};

use super::Case;
use crate::generate::{holds, plain};
use crate::oracle::Pair;
use crate::{Value, ensure};

/// An output column.
#[derive(Clone, Debug)]
pub(super) struct OutputColumn {
    pub field: Field,
    content: Content,
}

#[derive(Clone, Copy, Debug)]
enum Content {
    Copied(Side, usize),
    /// A key from either side. It is `converted` if their types differ.
    Key {
        columns: Sides<usize>,
        converted: bool,
    },
    Indicator,
}

impl OutputColumn {
    /// The value for an output row, as [`Self::comparable`] gives it.
    pub fn value(&self, case: &Case, pair: Pair) -> Value {
        let cell =
            |side: Side, column: usize| pair[side].map(|row| case.tables[side].rows[row][column].clone());
        self.comparable(match self.content {
            Content::Copied(side, column) => cell(side, column).unwrap_or(Value::Null),
            Content::Key { columns, .. } => {
                let side = if case.options.kind == JoinKind::Right || pair.left.is_none() {
                    Side::Right
                } else {
                    Side::Left
                };
                cell(side, columns[side]).expect("an output row has a row of some side")
            }
            Content::Indicator => Value::text(match (pair.left, pair.right) {
                (None, _) => "right_only",
                (_, None) if case.options.kind != JoinKind::Semi => "left_only",
                _ => "both",
            }),
        })
    }

    /// `value` without what a conversion of the key's type may change.
    pub fn comparable(&self, value: Value) -> Value {
        if matches!(self.content, Content::Key { converted: true, .. }) { value.untyped() } else { value }
    }

    /// Checks the field that the engine gave this column.
    pub fn check(&self, found: &Field, encoding: Encoding) -> Result<(), String> {
        let same_metadata =
            !matches!(self.content, Content::Copied(..)) || found.metadata() == self.field.metadata();
        let (given, kept) = (found.data_type(), self.field.data_type());
        let has_layouts = |of: &DataType| {
            ["RunEndEncoded(", "Dictionary("].iter().any(|layout| of.to_string().contains(layout))
        };
        // The rows show whether the values within a nested type or a view are the same.
        let is_changeable = |of: &DataType| of.is_nested() || matches!(of, Utf8View | BinaryView);
        let same_values = plain(given) == plain(kept) || is_changeable(plain(kept));
        let right_type = match encoding {
            Encoding::Keep => given == kept,
            Encoding::Plain if !has_layouts(kept) => given == kept,
            Encoding::Plain => same_values && !has_layouts(given),
            Encoding::Auto => same_values,
            other => unimplemented!("the fuzzer does not know the encoding {other}"),
        };
        let same = found.name() == self.field.name() && right_type && same_metadata;
        ensure!(same, "the schema has {found} in place of {}", self.field);
        Ok(())
    }
}

/// All the output's columns. Where a full join may choose among key types, its choice in `found` is judged.
pub(super) fn output_columns(case: &Case, found: &Schema) -> Result<Vec<OutputColumn>, String> {
    let fields = Sides::from_fn(|side| case.tables[side].schema.fields());
    let keys = Sides::from_fn(|side| case.key_columns(side));
    let copied = |side: Side, column: usize| {
        let field = Field::clone(&fields[side][column]);
        let collides = side == Side::Right && fields.left.find(field.name()).is_some();
        let name = format!("{}{}", field.name(), if collides { case.options.suffix.as_str() } else { "" });
        OutputColumn { field: field.with_name(name), content: Content::Copied(side, column) }
    };
    let mut left: Vec<_> = (0..fields.left.len()).map(|column| copied(Side::Left, column)).collect();
    let mut right: Vec<_> = (0..fields.right.len()).map(|column| Some(copied(Side::Right, column))).collect();
    for (&l, &r) in keys.left.iter().zip(&keys.right) {
        let types = [fields.left[l].data_type(), fields.right[r].data_type()];
        let data_type = match case.options.kind {
            JoinKind::Right => types[1],
            JoinKind::Full if found.field_with_name(copied(Side::Right, r).field.name()).is_ok() => {
                let common = common_type(types);
                ensure!(common.is_none(), "both key columns are kept, though {common:?} holds both");
                continue;
            }
            JoinKind::Full => {
                let chosen =
                    found.field_with_name(fields.left[l].name()).map_err(|e| e.to_string())?.data_type();
                ensure!(is_fit_for_both(chosen, types), "{chosen} is not the type for the keys {types:?}");
                chosen
            }
            _ => types[0],
        };
        left[l] = OutputColumn {
            field: Field::new(fields.left[l].name(), data_type.clone(), true),
            content: Content::Key {
                columns: Sides { left: l, right: r },
                converted: types[0] != types[1] && case.options.kind == JoinKind::Full,
            },
        };
        right[r] = None;
    }
    if case.options.kind.gives_pairs() {
        left.extend(right.into_iter().flatten());
    }
    if case.options.indicator || case.options.kind == JoinKind::Mark {
        left.push(OutputColumn { field: Field::new("_match", Utf8, false), content: Content::Indicator });
    }
    Ok(left)
}

fn is_fit_for_both(chosen: &DataType, [left, right]: [&DataType; 2]) -> bool {
    if let (Dictionary(codes, entries), Dictionary(_, own), Dictionary(_, theirs)) = (chosen, left, right) {
        return codes.primitive_width() >= Some(4) && is_fit_for_both(entries, [own, theirs]);
    }
    match (plain(left), plain(right)) {
        _ if left == right => chosen == left,
        (a, b) if a == b => chosen == a,
        (Null, other) | (other, Null) => plain(chosen) == other,
        // The rows show whether a nested type lost anything.
        (a, _) if a.is_nested() => chosen.is_nested(),
        (a, b) => chosen == plain(chosen) && holds(chosen, a) && holds(chosen, b),
    }
}

/// A type that a full join has no excuse to miss. Nested types and decimals with floats are left to it.
fn common_type([left, right]: [&DataType; 2]) -> Option<DataType> {
    let (left, right) = (plain(left), plain(right));
    let candidates = match (left, right) {
        _ if left == right => return Some(left.clone()),
        (Null, other) | (other, Null) => return Some(other.clone()),
        _ if left.is_nested() => Vec::new(),
        (float, other) | (other, float) if float.is_floating() => {
            if other.is_floating() || other.is_integer() { vec![Float64] } else { Vec::new() }
        }
        _ if left.is_numeric() => (-2..=76).map(|scale| Decimal256(76, scale)).collect(),
        (Time32(_) | Time64(_), _) => vec![Time64(TimeUnit::Nanosecond)],
        _ if left.is_temporal() => vec![left.clone(), right.clone()],
        (Utf8 | LargeUtf8 | Utf8View, _) => vec![LargeUtf8],
        _ => vec![LargeBinary],
    };
    candidates.into_iter().find(|wide| holds(wide, left) && holds(wide, right))
}
