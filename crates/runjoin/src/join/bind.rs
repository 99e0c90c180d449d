//! From names to columns: what each side must read, and what the output looks like.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema, SchemaRef};

use super::names::{find_column, unknown_column};
use crate::error::{Error, Result};
use crate::input::Columns;
use crate::job::BoundCondition;
use crate::key::{KeyPair, KeyReader, NullRule, common_type};
use crate::output::{Origin, OutputColumns};
use crate::runs::value_type;
use crate::source::{ReadAs, ScanColumn, Source};
use crate::spec::{Condition, JoinKind, JoinOptions, Nulls, Order, OutputColumn, Side, Sides};

const INDICATOR: &str = "_match";

/// A join with its names resolved.
#[derive(Clone, Debug)]
pub struct Bound {
    pub wanted: Sides<Vec<ScanColumn>>,
    pub columns: Sides<Columns>,
    pub layout: Arc<OutputColumns>,
    /// The key columns in the sources' schemas.
    pub key_indices: Sides<Vec<usize>>,
    pub condition: Option<BoundCondition>,
    /// The output's columns and then those to sort it by, if order is wanted and sorting the output can give it.
    pub sortable_layout: Option<Arc<OutputColumns>>,
    /// Whether walking the keys in order gives the order of `--order key`.
    pub merge_gives_key_order: bool,
    /// The output columns that are certain to ascend.
    pub sorted_by: Vec<usize>,
}

/// An output column before its side's blocks are laid out.
#[derive(Clone, Debug)]
struct Planned {
    field: Field,
    from: From,
}

#[derive(Clone, Debug)]
enum From {
    Column(Side, usize),
    Key { columns: Sides<ScanColumn>, interchangeable: bool },
    Indicator,
    Mark,
}

struct Binder<'a> {
    options: &'a JoinOptions,
    schemas: Sides<SchemaRef>,
    is_text: Sides<bool>,
    keys: Vec<(Sides<usize>, KeyPair)>,
    wanted: Sides<Vec<ScanColumn>>,
}

pub fn bind(sources: Sides<&dyn Source>, options: &JoinOptions) -> Result<Bound> {
    if options.on.is_empty() {
        return Err(Error::Usage("name at least one key column with --on".into()));
    }
    let (schemas, is_text) =
        (Sides::from_fn(|side| sources[side].schema()), Sides::from_fn(|side| sources[side].is_text()));
    let keys = options.on.iter().map(|names| {
        let indices =
            Sides::try_from_fn(|side| find_column(&schemas[side], &names[side], side, is_text[side]))?;
        Ok((
            indices,
            KeyPair::new(Sides::from_fn(|side| schemas[side].field(indices[side])), is_text, options)?,
        ))
    });
    Binder { options, keys: keys.collect::<Result<_>>()?, schemas, is_text, wanted: Sides::default() }.bind()
}

impl Binder<'_> {
    fn bind(mut self) -> Result<Bound> {
        let readers = Sides::from_fn(|side| self.key_reader(side));
        let key_columns = Sides::from_fn(|side| self.wanted[side].len());
        let condition =
            self.options.condition.as_ref().map(|condition| self.bind_condition(condition)).transpose()?;
        let (all, key_outputs, chosen) = match &self.options.columns {
            Some(columns) => self.columns_by_position(columns)?,
            None => {
                let (all, key_outputs) = self.all_columns()?;
                let chosen = self.choose(&all)?;
                (all, key_outputs, chosen)
            }
        };
        let mut planned: Vec<Planned> = chosen.iter().map(|&column| all[column].clone()).collect();
        let layout = self.lay_out(&planned);

        // Keys read as another type than the one they are written in have two orders. The written one counts,
        // unless it is only text.
        let written = |key: usize| key_outputs[key].map(|column| value_type(all[column].field.data_type()));
        let is_retyped = |key: usize| match written(key) {
            Some(written) => {
                !written.is_string()
                    && (self.is_text.left || self.is_text.right || !self.keys[key].1.is_literal())
            }
            None => false,
        };
        let is_own_order =
            |key: usize| written(key).is_some() && (is_retyped(key) || self.keys[key].1.is_literal());
        let sortable = (0..self.keys.len()).all(is_own_order);
        let merge_gives_key_order = !sortable || !(0..self.keys.len()).any(is_retyped);
        let ascending = (0..self.keys.len()).map_while(|key| {
            let holds = is_own_order(key) && (sortable || !is_retyped(key)) && !written(key)?.is_nested();
            chosen.iter().position(|&column| Some(column) == key_outputs[key]).filter(|_| holds)
        });
        let nulls_come_last = self.options.guaranteed_order != Some(Nulls::First);
        let sorted_by = if self.options.order == Order::Key && nulls_come_last {
            ascending.collect()
        } else {
            Vec::new()
        };

        let mut sortable_layout = None;
        if self.options.order == Order::Key && sortable {
            planned.extend(key_outputs.iter().flatten().map(|&column| all[column].clone()));
            sortable_layout = Some(self.lay_out(&planned));
        }
        let mut fields = Sides::from_fn(|side| {
            self.wanted[side].iter().map(|column| self.block_field(side, column)).collect::<Vec<_>>()
        });
        if self.options.order == Order::Left {
            let number = Field::new("row", DataType::Int64, true);
            let origins = [&layout.origins[..], &[Origin::Column(Side::Left, fields.left.len())]].concat();
            let schema = Schema::new([&layout.schema.fields()[..], &[Arc::new(number.clone())]].concat());
            sortable_layout = Some(Arc::new(OutputColumns::new(Arc::new(schema), origins)));
            fields.left.push(number);
        }
        Ok(Bound {
            columns: Sides::from_fn(|side| Columns {
                schema: Arc::new(Schema::new(std::mem::take(&mut fields[side]))),
                key_columns: key_columns[side],
                keys: readers[side].clone(),
            }),
            key_indices: Sides::from_fn(|side| self.keys.iter().map(|(indices, _)| indices[side]).collect()),
            wanted: self.wanted,
            condition,
            layout,
            sortable_layout,
            merge_gives_key_order,
            sorted_by,
        })
    }

    /// The position of a column in the side's blocks, which it joins if it is new.
    fn position(&mut self, side: Side, mut column: ScanColumn) -> usize {
        if self.is_text[side]
            && column.read_as == ReadAs::Declared
            && self.field(side, column.index).data_type() == &DataType::Utf8
        {
            column.read_as = ReadAs::Text;
        }
        let wanted = &mut self.wanted[side];
        wanted.iter().position(|known| *known == column).unwrap_or_else(|| {
            wanted.push(column);
            wanted.len() - 1
        })
    }

    fn field(&self, side: Side, index: usize) -> &Field {
        self.schemas[side].field(index)
    }

    fn block_field(&self, side: Side, column: &ScanColumn) -> Field {
        let data_type = match &column.read_as {
            ReadAs::Declared => self.field(side, column.index).data_type(),
            ReadAs::Text => &DataType::Utf8,
            ReadAs::Type(data_type) => data_type,
        };
        Field::new("", data_type.clone(), true)
    }

    fn key_reader(&mut self, side: Side) -> KeyReader {
        let columns = self.keys.clone().into_iter().map(|(indices, pair)| {
            let (mut column, index) = (pair.0.split(side).0, indices[side]);
            column.position = self.position(side, ScanColumn { index, read_as: column.read_as.clone() });
            if let ReadAs::Type(_) = column.read_as {
                column.text_position = Some(self.position(side, ScanColumn { index, read_as: ReadAs::Text }));
            }
            column
        });
        let columns = columns.collect();
        KeyReader {
            columns,
            nulls: NullRule {
                first: self.options.guaranteed_order == Some(Nulls::First),
                rank: if self.options.nulls_equal { 0 } else { side as u8 + 1 },
            },
        }
    }

    fn check_position(&self, side: Side, index: usize) -> Result<()> {
        match index < self.schemas[side].fields().len() {
            true => Ok(()),
            false => Err(Error::Usage(format!("the {side} side has no column at position {index}"))),
        }
    }

    fn bind_condition(&mut self, condition: &Condition) -> Result<BoundCondition> {
        let columns = condition.columns.iter().map(|&(side, index)| {
            self.check_position(side, index)?;
            Ok((
                side,
                self.position(side, ScanColumn::declared(index)),
                self.field(side, index).data_type().clone(),
            ))
        });
        Ok(BoundCondition { columns: columns.collect::<Result<_>>()?, condition: condition.clone() })
    }

    fn plain(&self, side: Side, index: usize) -> Planned {
        let field = self.field(side, index);
        let nullable = field.is_nullable() || self.options.kind.keeps_unmatched(side.other());
        Planned { field: field.clone().with_nullable(nullable), from: From::Column(side, index) }
    }

    /// `columns` and then the keys; for each key the one that holds it on every row; and those to give.
    fn columns_by_position(
        &self,
        columns: &[OutputColumn],
    ) -> Result<(Vec<Planned>, Vec<Option<usize>>, Vec<usize>)> {
        let kind = self.options.kind;
        let column = |&column: &OutputColumn| match column {
            OutputColumn::Mark => {
                Ok(Planned { field: Field::new("mark", DataType::Boolean, false), from: From::Mark })
            }
            OutputColumn::Of(Side::Right, _) if !kind.gives_pairs() => {
                Err(Error::Usage(format!("a {kind} join has no right columns")))
            }
            OutputColumn::Of(side, index) => {
                self.check_position(side, index)?;
                // Where this side has every row, either side can give a key that is the same on both.
                let keys = self.keys.iter().filter(|(indices, _)| indices[side] == index);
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
        Ok((all, key_outputs, (0..columns.len()).collect()))
    }

    /// Every column that the join could give, and for each key the one that holds it on every row, if any.
    fn all_columns(&self) -> Result<(Vec<Planned>, Vec<Option<usize>>)> {
        let kind = self.options.kind;
        let mut all: Vec<Planned> =
            (0..self.schemas.left.fields().len()).map(|index| self.plain(Side::Left, index)).collect();
        let mut merged: Vec<Sides<usize>> = Vec::new();
        let mut key_outputs = Vec::new();
        let right_rows_stand_alone = kind.keeps_unmatched(Side::Right);
        for (indices, pair) in &self.keys {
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
                if !names.insert(name.clone()) {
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
        let field = match self.options.kind {
            JoinKind::Right => fields.right.clone().with_name(fields.left.name()),
            JoinKind::Full => {
                let data_type =
                    common_type(fields.left.data_type(), fields.right.data_type()).or_else(|| {
                        // Untyped text has its spelling to fall back on, and any flat value can be written beside it.
                        columns = Sides::from_fn(|side| match self.is_text[side] {
                            true => ScanColumn { index: indices[side], read_as: ReadAs::Text },
                            false => ScanColumn::declared(indices[side]),
                        });
                        (self.is_text.left || self.is_text.right).then_some(DataType::Utf8)
                    })?;
                let same_type = &data_type == fields.left.data_type();
                let field = if same_type {
                    fields.left.clone()
                } else {
                    Field::new(fields.left.name(), data_type, true)
                };
                field.with_nullable(fields.left.is_nullable() || fields.right.is_nullable())
            }
            _ => fields.left.clone(),
        };
        let data_type = field.data_type();
        let interchangeable = pair.is_literal()
            && fields.left.data_type() == fields.right.data_type()
            && (data_type == &DataType::Utf8 || !(self.is_text.left || self.is_text.right))
            && !(value_type(data_type).is_floating() || value_type(data_type).is_nested())
            && !matches!(data_type, DataType::Dictionary(..));
        Some(Planned { field, from: From::Key { columns, interchangeable } })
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
            let column = super::names::position(&schema, name, lenient)?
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

    fn lay_out(&mut self, planned: &[Planned]) -> Arc<OutputColumns> {
        let kind = self.options.kind;
        let origins = planned.iter().map(|column| match &column.from {
            From::Column(side, index) => {
                Origin::Column(*side, self.position(*side, ScanColumn::declared(*index)))
            }
            From::Key { columns, interchangeable } if *interchangeable || kind == JoinKind::Full => {
                Origin::Key {
                    columns: Sides::from_fn(|side| self.position(side, columns[side].clone())),
                    interchangeable: *interchangeable,
                }
            }
            From::Key { columns, .. } => {
                let side = if kind == JoinKind::Right { Side::Right } else { Side::Left };
                Origin::Column(side, self.position(side, columns[side].clone()))
            }
            From::Indicator => Origin::Indicator { left_rows_match: kind == JoinKind::Semi },
            From::Mark => Origin::Mark,
        });
        let origins = origins.collect();
        let fields: Vec<Field> = planned.iter().map(|column| column.field.clone()).collect();
        Arc::new(OutputColumns::new(Arc::new(Schema::new(fields)), origins))
    }
}
