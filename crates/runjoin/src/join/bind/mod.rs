//! From names to columns: what each side must read, and what the output looks like.

mod categories;
mod outputs;
mod texts;

use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema, SchemaRef};
use foldhash::HashMap;
use runjoin_arrays::meaning;
use runjoin_arrays::runs::value_type;
use runjoin_runtime::{Error, Result};
use runjoin_table::sink::{Origin, OutputColumns};
use runjoin_table::source::{Access, Content, ReadAs, ScanColumn, Source};

use outputs::{Candidates, From, Planned};

use super::names::find_column;
use crate::execution::input::BlockColumns;
use crate::execution::job::BoundCondition;
use crate::key::{KeyPair, KeyReader, NullRule, TimeColumn, TimeScale};
use crate::spec::{Condition, JoinKind, JoinOptions, KeyNames, KeyType, Nulls, Order, Side, Sides};

/// A join with its names resolved.
#[derive(Clone, Debug)]
pub struct Binding {
    pub wanted: Sides<Vec<ScanColumn>>,
    pub columns: Sides<BlockColumns>,
    pub layout: Arc<OutputColumns>,
    /// The key columns in the sources' schemas.
    pub key_indices: Sides<Vec<usize>>,
    /// What the keys without a type of their own compare as. That of the options may be for an as-of join's time.
    pub key_type: KeyType,
    pub condition: Option<BoundCondition>,
    /// Of an as-of join, whose last key is the time.
    pub time_scale: Option<TimeScale>,
    /// For each side whose unmatched rows have a sink of their own.
    pub unmatched_layouts: Sides<Option<Arc<OutputColumns>>>,
    /// The output's columns and then those to sort it by, if order is wanted and sorting the output can give it.
    pub sortable_layout: Option<Arc<OutputColumns>>,
    /// Whether walking the keys in order gives the order of `--order key`.
    pub merge_gives_key_order: bool,
    /// The output columns that are certain to ascend.
    pub sorted_by: Vec<usize>,
}

struct Binder<'a> {
    options: &'a JoinOptions,
    sources: &'a Sides<Arc<dyn Source>>,
    /// As the output has them: all text, for a text source under `keep_text`.
    schemas: Sides<SchemaRef>,
    is_text: Sides<bool>,
    keys: Vec<(Sides<usize>, KeyPair)>,
    key_type: KeyType,
    time_scale: Option<TimeScale>,
    wanted: Sides<Vec<ScanColumn>>,
    positions: Sides<HashMap<ScanColumn, usize>>,
}

/// The columns of `source`, all of them text if it is a text source and they are to be kept so.
fn schema_of(source: &dyn Source, keep_text: bool) -> SchemaRef {
    if !(keep_text && source.is_text()) {
        return source.schema();
    }
    let as_text = |field: &Arc<Field>| field.as_ref().clone().with_data_type(DataType::Utf8);
    Arc::new(Schema::new(source.schema().fields().iter().map(as_text).collect::<Vec<_>>()))
}

/// `unmatched` has, for each side whose unmatched rows are wanted by themselves, their `keep_text`.
pub fn bind(
    sources: &Sides<Arc<dyn Source>>,
    options: &JoinOptions,
    unmatched: Sides<Option<bool>>,
) -> Result<Binding> {
    if options.on.is_empty() && options.asof.is_none() {
        return Err(Error::Usage("name at least one key column with --on".into()));
    }
    options.check_key_types()?;
    let schemas = Sides::from_fn(|side| schema_of(&*sources[side], options.keep_text));
    let is_text = Sides::from_fn(|side| sources[side].is_text());
    let find = |names: &KeyNames| {
        Sides::try_from_fn(|side| {
            let index = find_column(&schemas[side], &names[side], side, is_text[side])?;
            meaning::check_readable(schemas[side].field(index)).map(|()| index)
        })
    };
    let (mut time, mut time_scale, mut comparing) = (None, None, options.clone());
    if let Some(asof) = &options.asof {
        let timing = options.of_key(&asof.on);
        let (indices, declared) = (find(&asof.on)?, Sides::from_fn(|side| sources[side].schema()));
        let fields = Sides::from_fn(|side| declared[side].field(indices[side]));
        let columns = Sides::try_from_fn(|side| {
            let has_no_type = is_text[side]
                && fields[side].data_type().is_string()
                && matches!(timing.key_type, KeyType::Auto | KeyType::Text);
            let texts = has_no_type.then(|| texts::survey(&*sources[side], indices[side])).transpose()?;
            Ok(TimeColumn { field: fields[side], is_text: is_text[side], texts })
        })?;
        let (pair, scale) = KeyPair::of_times(columns, &timing, asof.tolerance.as_ref())?;
        // A key type without a name is the time's wherever it can be meant for that, and otherwise the groups'.
        let reads_time = Side::ALL.iter().any(|&side| value_type(fields[side].data_type()).is_string());
        let suits_time = matches!(options.key_type, KeyType::Date | KeyType::Timestamp)
            || (reads_time && options.key_type != KeyType::Text);
        if suits_time && options.named_key_type(&asof.on).is_none() {
            comparing.key_type = KeyType::Auto;
        }
        (time, time_scale) = (Some((indices, pair)), Some(scale));
    }
    let keys = options.on.iter().map(|names| {
        let indices = find(names)?;
        Ok((indices, pair_keys(sources, &schemas, indices, &comparing.of_key(names))?))
    });
    let keys = keys.chain(time.map(Ok)).collect::<Result<_>>()?;
    Binder {
        options,
        sources,
        keys,
        key_type: comparing.key_type,
        time_scale,
        schemas,
        is_text,
        wanted: Sides::default(),
        positions: Sides::default(),
    }
    .bind(unmatched)
}

/// How the columns at `indices` compare. One with only nulls does with any other, since its type was then a guess.
fn pair_keys(
    sources: &Sides<Arc<dyn Source>>,
    schemas: &Sides<SchemaRef>,
    indices: Sides<usize>,
    options: &JoinOptions,
) -> Result<KeyPair> {
    let fields = Sides::from_fn(|side| schemas[side].field(indices[side]));
    let is_text = Sides::from_fn(|side| sources[side].is_text());
    KeyPair::new(fields, is_text, options).or_else(|refusal| {
        for side in [Side::Right, Side::Left].into_iter().filter(|&side| !is_text[side]) {
            let (source, index) = (&*sources[side], indices[side]);
            let can_look = source.facts(&[ScanColumn::declared(index)])?.access != Access::Once;
            if can_look && Content::of(source, index)? == Content::Nulls {
                return KeyPair::without_values(fields, side, is_text, options);
            }
        }
        Err(refusal)
    })
}

impl Binder<'_> {
    /// The keys that must be equal: all but an as-of join's time.
    fn equal_keys(&self) -> &[(Sides<usize>, KeyPair)] {
        &self.keys[..self.options.on.len()]
    }

    /// Whether the key compares just as it is written.
    fn is_literal(&self, key: usize) -> bool {
        let is_time_as_text = key == self.options.on.len() && self.is_text.left && self.options.keep_text;
        self.keys[key].1.is_literal() && !is_time_as_text
    }

    fn bind(mut self, unmatched: Sides<Option<bool>>) -> Result<Binding> {
        let readers = Sides::from_fn(|side| self.key_reader(side));
        let key_columns = Sides::from_fn(|side| self.wanted[side].len());
        let condition =
            self.options.condition.as_ref().map(|condition| self.bind_condition(condition)).transpose()?;
        let unmatched_layouts =
            Sides::from_fn(|side| unmatched[side].map(|keep_text| self.whole_side(side, keep_text)));
        let Candidates { all, key_outputs, chosen } = self.candidates()?;
        let mut planned: Vec<Planned> = chosen.iter().map(|&column| all[column].clone()).collect();
        let layout = self.lay_out(&planned);

        // Keys read as another type than the one they are written in have two orders. The written one counts,
        // unless it is only text.
        let written = |key: usize| key_outputs[key].map(|column| value_type(all[column].field.data_type()));
        let is_retyped = |key: usize| match written(key) {
            Some(written) => {
                !written.is_string() && (self.is_text.left || self.is_text.right || !self.is_literal(key))
            }
            None => false,
        };
        let is_own_order = |key: usize| written(key).is_some() && (is_retyped(key) || self.is_literal(key));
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
        for &side in Side::ALL {
            self.wanted[side]
                .iter()
                .try_for_each(|column| meaning::check_readable(self.field(side, column.index)))?;
        }
        let mut fields = Sides::from_fn(|side| {
            self.wanted[side].iter().map(|column| self.block_field(side, column)).collect::<Vec<_>>()
        });
        let number = Field::new("row", DataType::Int64, true);
        fields.right.extend(self.time_scale.map(|_| number.clone()));
        if self.options.order == Order::Left {
            let origins =
                [&layout.origins[..], &[Origin::Column(Side::Left.column(fields.left.len()))]].concat();
            let schema = Schema::new([&layout.schema.fields()[..], &[Arc::new(number.clone())]].concat());
            sortable_layout = Some(Arc::new(OutputColumns::new(Arc::new(schema), origins)));
            fields.left.push(number);
        }
        Ok(Binding {
            columns: Sides::from_fn(|side| BlockColumns {
                schema: Arc::new(Schema::new(std::mem::take(&mut fields[side]))),
                key_columns: key_columns[side],
                keys: readers[side].clone(),
            }),
            key_indices: Sides::from_fn(|side| self.keys.iter().map(|(indices, _)| indices[side]).collect()),
            key_type: self.key_type,
            wanted: self.wanted,
            condition,
            time_scale: self.time_scale,
            unmatched_layouts,
            layout,
            sortable_layout,
            merge_gives_key_order,
            sorted_by,
        })
    }

    /// The position in the side's blocks of a column as the output has it.
    fn position(&mut self, side: Side, column: ScanColumn) -> usize {
        let as_text = column.read_as == ReadAs::Declared
            && self.field(side, column.index).data_type() == &DataType::Utf8;
        self.scanned(
            side,
            if as_text && self.is_text[side] {
                ScanColumn { read_as: ReadAs::Text, ..column }
            } else {
                column
            },
        )
    }

    /// The position of a column in the side's blocks, which it joins if it is new.
    fn scanned(&mut self, side: Side, column: ScanColumn) -> usize {
        *self.positions[side].entry(column).or_insert_with_key(|column| {
            self.wanted[side].push(column.clone());
            self.wanted[side].len() - 1
        })
    }

    /// All the columns of one side, as they came.
    fn whole_side(&mut self, side: Side, keep_text: bool) -> Arc<OutputColumns> {
        let schema = schema_of(&*self.sources[side], keep_text);
        let origins = schema.fields().iter().enumerate().map(|(index, field)| {
            let as_text = self.is_text[side] && field.data_type() == &DataType::Utf8;
            let read_as = if as_text { ReadAs::Text } else { ReadAs::Declared };
            Origin::Column(side.column(self.scanned(side, ScanColumn { index, read_as })))
        });
        Arc::new(OutputColumns::new(Arc::new(Schema::new(schema.fields().clone())), origins.collect()))
    }

    fn field(&self, side: Side, index: usize) -> &Field {
        self.schemas[side].field(index)
    }

    fn block_field(&self, side: Side, column: &ScanColumn) -> Field {
        let declared = self.sources[side].schema();
        let data_type = match &column.read_as {
            ReadAs::Declared => declared.field(column.index).data_type(),
            ReadAs::Text => &DataType::Utf8,
            ReadAs::Type(data_type) => data_type,
        };
        Field::new("", data_type.clone(), true)
    }

    fn key_reader(&mut self, side: Side) -> KeyReader {
        let columns = self.keys.clone().into_iter().map(|(indices, pair)| {
            let index = indices[side];
            let mut column =
                pair.0.split(side).0.spelled_by(self.is_text[side].then_some(&self.sources[side]), index);
            column.position = self.scanned(side, ScanColumn { index, read_as: column.read_as.clone() });
            if let ReadAs::Type(_) = column.read_as {
                column.text_position = Some(self.position(side, ScanColumn { index, read_as: ReadAs::Text }));
            }
            column
        });
        let columns = columns.collect();
        KeyReader { columns, nulls: NullRule::of(side, self.options) }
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

    fn lay_out(&mut self, planned: &[Planned]) -> Arc<OutputColumns> {
        let (kind, inputs) = (self.options.kind, Sides::from_fn(Side::input).into());
        let origins = planned.iter().map(|column| match &column.from {
            From::Column(side, index) => {
                Origin::Column(side.column(self.position(*side, ScanColumn::declared(*index))))
            }
            From::Key { columns, interchangeable, spelled } if *interchangeable || kind == JoinKind::Full => {
                Origin::Key {
                    columns: Sides::from_fn(|side| side.column(self.position(side, columns[side].clone())))
                        .into(),
                    interchangeable: *interchangeable,
                    spelled: spelled.clone().into(),
                }
            }
            From::Key { columns, .. } => {
                let side = if kind == JoinKind::Right { Side::Right } else { Side::Left };
                Origin::Column(side.column(self.position(side, columns[side].clone())))
            }
            From::Indicator => Origin::Indicator { inputs, left_rows_match: kind == JoinKind::Semi },
            From::Mark => Origin::Mark(inputs),
        });
        let origins = origins.collect();
        let fields: Vec<Field> = planned.iter().map(|column| column.field.clone()).collect();
        Arc::new(OutputColumns::new(Arc::new(Schema::new(fields)), origins))
    }
}
