//! The output's columns: their names, their types and where their values come from.

use arrow_schema::{DataType, Field, FieldRef, Schema};
use runjoin_arrays::meaning::{self, Meaning, Merge};
use runjoin_arrays::runs::value_type;
use runjoin_runtime::{Error, Result};
use runjoin_table::source::{ReadAs, ScanColumn};

use super::Binder;
use crate::join::names::{position, unknown_column};
use crate::key::KeyPair;
use crate::spec::{JoinKind, OutputColumn, Side, Sides};

const INDICATOR: &str = "_match";

/// An output column before its side's blocks are laid out.
#[derive(Clone, Debug)]
pub struct Planned {
    pub field: Field,
    pub from: From,
}

#[derive(Clone, Debug)]
pub enum From {
    Column(Side, usize),
    Key { columns: Sides<ScanColumn>, interchangeable: bool, spelled: Sides<Option<FieldRef>> },
    Indicator,
    Mark,
}

/// Every column that the join could give.
pub struct Candidates {
    pub all: Vec<Planned>,
    /// For each key, the column that holds it on every row, if any does.
    pub key_outputs: Vec<Option<usize>>,
    /// Those to give.
    pub chosen: Vec<usize>,
}

impl Binder<'_> {
    pub(super) fn candidates(&self) -> Result<Candidates> {
        if let Some(columns) = &self.options.columns {
            return self.columns_by_position(columns);
        }
        let (all, key_outputs) = self.all_columns()?;
        Ok(Candidates { chosen: self.choose(&all)?, all, key_outputs })
    }

    fn plain(&self, side: Side, index: usize) -> Planned {
        let field = self.field(side, index);
        let nullable = field.is_nullable() || self.options.kind.keeps_unmatched(side.other());
        Planned { field: field.clone().with_nullable(nullable), from: From::Column(side, index) }
    }

    /// `columns`, and after them the keys.
    fn columns_by_position(&self, columns: &[OutputColumn]) -> Result<Candidates> {
        let kind = self.options.kind;
        let column = |&column: &OutputColumn| match column {
            OutputColumn::Mark => {
                Ok(Planned { field: Field::new("mark", DataType::Boolean, false), from: From::Mark })
            }
            OutputColumn::Key(key) => {
                let column =
                    self.equal_keys().get(key).and_then(|(indices, pair)| self.key_column(*indices, pair));
                column
                    .filter(|_| kind.gives_pairs())
                    .ok_or_else(|| Error::Usage(format!("no column can hold key {key} of both sides")))
            }
            OutputColumn::Of(Side::Right, _) if !kind.gives_pairs() => {
                Err(Error::Usage(format!("a {kind} join has no right columns")))
            }
            OutputColumn::Of(side, index) => {
                self.check_position(side, index)?;
                // Where this side has every row, either side can give a key that is the same on both.
                let keys = self.equal_keys().iter().filter(|(indices, _)| indices[side] == index);
                let shared = keys.filter_map(|(indices, pair)| self.key_column(*indices, pair)).find(|key| {
                    let has_every_row = kind.gives_pairs() && !kind.keeps_unmatched(side.other());
                    has_every_row && matches!(key.from, From::Key { interchangeable: true, .. })
                });
                let own = self.plain(side, index);
                Ok(Planned { from: shared.map_or(own.from, |key| key.from), field: own.field })
            }
        };
        let mut all = columns.iter().map(column).collect::<Result<Vec<_>>>()?;
        let key_output = |(indices, pair): &(Sides<usize>, KeyPair)| {
            all.push(match kind.keeps_unmatched(Side::Right) {
                true => self.key_column(*indices, pair)?,
                false => self.plain(Side::Left, indices.left),
            });
            Some(all.len() - 1)
        };
        let key_outputs = self.keys.iter().map(key_output).collect();
        Ok(Candidates { all, key_outputs, chosen: (0..columns.len()).collect() })
    }

    /// Every column that the join could give, and for each key the one that holds it on every row, if any.
    fn all_columns(&self) -> Result<(Vec<Planned>, Vec<Option<usize>>)> {
        let kind = self.options.kind;
        let mut all: Vec<Planned> =
            (0..self.schemas.left.fields().len()).map(|index| self.plain(Side::Left, index)).collect();
        let mut merged: Vec<Sides<usize>> = Vec::new();
        let mut key_outputs = Vec::new();
        let right_rows_stand_alone = kind.keeps_unmatched(Side::Right);
        for (indices, pair) in self.equal_keys() {
            // A left column can stand in for only one right column on rows that the left does not have.
            let is_taken =
                merged.iter().any(|other| other.left == indices.left && other.right != indices.right);
            let column = self
                .key_column(*indices, pair)
                .filter(|_| kind.gives_pairs() && !(is_taken && right_rows_stand_alone));
            key_outputs.push((column.is_some() || !right_rows_stand_alone).then_some(indices.left));
            if let Some(column) = column {
                merged.push(*indices);
                if !is_taken {
                    all[indices.left] = column;
                }
            }
        }

        key_outputs.extend(self.keys.get(self.equal_keys().len()).map(|(time, _)| Some(time.left)));

        let right = self.schemas.right.fields().iter().enumerate().filter(|_| kind.gives_pairs());
        let right: Vec<_> = right.filter(|(index, _)| merged.iter().all(|key| key.right != *index)).collect();
        let mut names: foldhash::HashSet<String> =
            all.iter().map(|column| column.field.name().clone()).collect();
        let collides: Vec<bool> = right.iter().map(|(_, field)| names.contains(field.name())).collect();
        names.extend(right.iter().map(|(_, field)| field.name().clone()));
        for ((index, field), collides) in right.into_iter().zip(collides) {
            let mut column = self.plain(Side::Right, index);
            if collides {
                let name = format!("{}{}", field.name(), self.options.suffix);
                if !names.insert(name.clone()) && !self.is_left_out(&name) {
                    let original = field.name();
                    return Err(Error::Usage(format!(
                        "both sides have a column {original:?}, and {name:?} is taken too; choose another --suffix"
                    )));
                }
                column.field = column.field.with_name(name);
            }
            all.push(column);
        }
        if self.has_indicator() {
            if names.contains(INDICATOR) {
                return Err(Error::Usage(format!(
                    "--indicator adds {INDICATOR:?}, but an input already has a column of that name"
                )));
            }
            all.push(Planned { field: Field::new(INDICATOR, DataType::Utf8, false), from: From::Indicator });
        }
        Ok((all, key_outputs))
    }

    /// The one column that gives a key from either side, if a type can hold it.
    fn key_column(&self, indices: Sides<usize>, pair: &KeyPair) -> Option<Planned> {
        let fields = Sides::from_fn(|side| self.field(side, indices[side]));
        let mut columns = Sides::from_fn(|side| ScanColumn::declared(indices[side]));
        let mut spelled = Sides::default();
        let field = match self.options.kind {
            JoinKind::Right => fields.right.clone().with_name(fields.left.name()),
            JoinKind::Full => common_key(fields, pair).or_else(|| {
                // Untyped text has its spelling to fall back on, and any flat value can be written beside it.
                for &side in Side::ALL {
                    if self.is_text[side] {
                        columns[side].read_as = ReadAs::Text;
                    } else if meaning::needs_spelling(fields[side]) {
                        spelled[side] = Some(fields[side].clone().into());
                    }
                }
                let is_uuid = |&side: &Side| Meaning::of(fields[side]) == Meaning::Uuid;
                let is_text = |&side: &Side| {
                    self.is_text[side]
                        || (is_uuid(&side.other()) && value_type(fields[side].data_type()).is_string())
                };
                let is_nullable = fields.left.is_nullable() || fields.right.is_nullable();
                Side::ALL
                    .iter()
                    .any(is_text)
                    .then(|| Field::new(fields.left.name(), DataType::Utf8, is_nullable))
            })?,
            _ => fields.left.clone(),
        };
        let data_type = field.data_type();
        let interchangeable = pair.is_literal()
            && fields.left.data_type() == fields.right.data_type()
            && (data_type == &DataType::Utf8 || !(self.is_text.left || self.is_text.right))
            && !(value_type(data_type).is_floating() || value_type(data_type).is_nested())
            && !matches!(data_type, DataType::Dictionary(..));
        Some(Planned { field, from: From::Key { columns, interchangeable, spelled } })
    }

    /// Whether `name` can be left ambiguous, since it is not asked for.
    fn is_left_out(&self, name: &str) -> bool {
        let is_it = |chosen: &String| chosen.trim().to_lowercase() == name.trim().to_lowercase();
        self.options.select.as_ref().is_some_and(|chosen| !chosen.iter().any(is_it))
    }

    fn has_indicator(&self) -> bool {
        self.options.indicator || self.options.kind == JoinKind::Mark
    }

    fn choose(&self, all: &[Planned]) -> Result<Vec<usize>> {
        let Some(names) = &self.options.select else { return Ok((0..all.len()).collect()) };
        let schema = Schema::new(all.iter().map(|column| column.field.clone()).collect::<Vec<_>>());
        let mut chosen = Vec::new();
        for name in names {
            let lenient = self.is_text.left || self.is_text.right;
            let column = position(&schema, name, lenient)?
                .ok_or_else(|| unknown_column("the output", &schema, name))?;
            if chosen.contains(&column) {
                return Err(Error::Usage(format!("--select names {name:?} twice")));
            }
            chosen.push(column);
        }
        if self.has_indicator() && !chosen.contains(&(all.len() - 1)) {
            chosen.push(all.len() - 1);
        }
        if chosen.is_empty() { Err(Error::Usage("--select names no column".into())) } else { Ok(chosen) }
    }
}

/// The field that holds the keys of both sides, if there is one.
fn common_key(fields: Sides<&Field>, pair: &KeyPair) -> Option<Field> {
    let fields = Sides::from_fn(|side| match pair.0[side].has_no_values() {
        true => Field::new(fields[side].name(), DataType::Null, true),
        false => fields[side].clone(),
    });
    let common = meaning::common_field(&fields.left, &fields.right, Merge::Keys)?;
    Some(match common.data_type() {
        // Narrow codes are enough for the categories of each side, but not for those of both.
        DataType::Dictionary(codes, entries)
            if codes.primitive_width() < Some(4) && meaning::declared_categories(&common).is_none() =>
        {
            let data_type = DataType::Dictionary(DataType::Int32.into(), entries.clone());
            common.with_data_type(data_type)
        }
        _ => common,
    })
}
