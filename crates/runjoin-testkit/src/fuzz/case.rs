//! Two tables and a question to ask of them.

use std::collections::HashMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use runjoin::embedding::Condition;
use runjoin::{JoinKind, JoinOptions, Side, Sides};

use crate::generate::{Gen, nearest, plain};
use crate::updated;
use crate::value::Grid;
use crate::{Value, oracle, read};

/// Cases are thinned until their output is no larger, which keeps each quick.
const MOST_OUTPUT_ROWS: usize = 2500;
/// Tables up to this size are printed with a failure.
const MOST_PRINTED_ROWS: usize = 12;

/// One input, as batches and as values.
#[derive(Clone, Debug)]
pub struct Table {
    /// Its columns.
    pub schema: SchemaRef,
    /// What the engine reads.
    pub batches: Vec<RecordBatch>,
    /// What the oracle reads.
    pub rows: Vec<Vec<Value>>,
}

impl Table {
    /// A table of one or more batches.
    pub fn new(batches: Vec<RecordBatch>) -> Self {
        Self { schema: batches[0].schema(), rows: read::rows(&batches), batches }
    }

    /// A table of one batch, whose columns may all have nulls.
    pub fn of(columns: impl IntoIterator<Item = (&'static str, ArrayRef)>) -> Self {
        let columns = columns.into_iter().map(|(name, array)| (name, array, true));
        Self::new(vec![RecordBatch::try_from_iter_with_nullable(columns).expect("columns of one length")])
    }
}

/// Everything that determines a join's answer.
#[derive(Clone, Debug)]
pub struct Case {
    /// The inputs.
    pub tables: Sides<Table>,
    /// The keys, the kind, and the other options that change the answer, apart from `select`.
    pub options: JoinOptions,
}

impl Case {
    /// The positions of the key columns of `side`.
    pub fn key_columns(&self, side: Side) -> Vec<usize> {
        let position =
            |names: &Sides<String>| self.tables[side].schema.index_of(&names[side]).expect("keys exist");
        self.options.on.iter().map(position).collect()
    }

    /// The key columns of each row, as the options have them compared.
    pub fn keys(&self) -> Sides<Vec<Vec<Value>>> {
        Sides::from_fn(|side| {
            let columns = self.key_columns(side);
            self.tables[side]
                .rows
                .iter()
                .map(|row| {
                    columns.iter().map(|&c| super::spelling::compared(&row[c], &self.options)).collect()
                })
                .collect()
        })
    }

    /// A random case.
    pub fn random(random: &mut Gen) -> Self {
        // The fastest paths are for some hundreds of ordinary keys without nulls, which chance seldom gives.
        let ordinary = random.one_in(5);
        let key_count = random.pick(&[1, 1, 1, 2, 2, 3]);
        let ordinary_type = random.pick(&[DataType::Int32, DataType::Int64, DataType::Int64, DataType::Utf8]);
        let key_types = |_| match ordinary {
            true => [(); 2].map(|()| ordinary_type.clone()),
            false => random.key_types(2),
        };
        let types: Vec<[DataType; 2]> = (0..key_count).map(key_types).collect();
        let names = |key: usize| Sides {
            left: format!("k{key}"),
            right: format!("{}{key}", random.pick(&["k", "r"])),
        };
        let mut options = updated! {
            on: (0..types.len()).map(names).collect(),
            kind: random.pick(JoinKind::ALL),
            nulls_equal: random.one_in(3),
            suffix: random.pick(&["_right", "_right", ".2"]).into(),
            indicator: random.one_in(3),
            ..JoinOptions::default()
        };
        let most_rows = match ordinary {
            true => random.pick(&[300, 300, 300, 300, 900, 900, 900, 6000]),
            false if random.one_in(100) => 6000,
            false => random.pick(&[3, 8, 8, 30, 30, 80, 200]),
        };
        let distinct = random.pick(&[1, 3, most_rows / 3 + 1, most_rows, 2 * most_rows]);
        let pool =
            key_pool(random, &types, if most_rows > 200 { distinct.max(most_rows / 3) } else { distinct });
        let mut keys = Sides::from_fn(|side| {
            let rows = if random.one_in(25) { 0 } else { 1 + random.below(most_rows) };
            let types: Vec<_> = types.iter().map(|pair| &pair[side as usize]).collect();
            let nulls = if ordinary { usize::MAX } else { random.pick(&[usize::MAX, usize::MAX, 20, 3]) };
            draw_keys(random, &pool, &types, rows, nulls)
        });
        while output_rows(&keys, options.nulls_equal) > MOST_OUTPUT_ROWS.max(most_rows) {
            let side = &mut keys[random.pick(Side::ALL)];
            side.truncate(side.len() / 2);
        }
        let both_sorted = random.one_in(4);
        let tables = Sides::from_fn(|side| {
            let keys = &mut keys[side];
            arrange(random, keys, both_sorted);
            let fields = types.iter().zip(&options.on).enumerate().map(|(key, (pair, names))| {
                let field = random.field(&names[side], pair[side as usize].clone());
                let has_nulls = keys.iter().any(|row| row[key] == Value::Null);
                Field::clone(&field).with_nullable(field.is_nullable() || has_nulls)
            });
            let fields = fields.collect();
            with_payload(random, side, fields, keys)
        });

        options.condition = random.one_in(3).then(|| {
            let columns =
                Side::ALL.iter().map(|&side| (side, random.below(tables[side].schema.fields().len())));
            condition(columns.collect())
        });
        Self { tables, options }
    }

    /// Whether a left and a right row pass the condition, if there is one.
    pub fn passes(&self, left: usize, right: usize) -> bool {
        let rows = Sides { left, right };
        let value = |&(side, column): &(Side, usize)| &self.tables[side].rows[rows[side]][column];
        self.options.condition.as_ref().is_none_or(|condition| passes(condition.columns.iter().map(value)))
    }
}

/// True of about a third of all lists of values.
fn passes<'a>(values: impl Iterator<Item = &'a Value>) -> bool {
    let mut hasher = DefaultHasher::new();
    values.for_each(|value| value.hash(&mut hasher));
    hasher.finish().is_multiple_of(3)
}

fn condition(columns: Vec<(Side, usize)>) -> Condition {
    let test = |arrays: Vec<ArrayRef>, pairs: usize| {
        let values: Vec<_> = arrays.iter().map(|array| read::values(array)).collect();
        Ok((0..pairs).map(|pair| passes(values.iter().map(|column| &column[pair]))).collect())
    };
    Condition { columns, test: Arc::new(test) }
}

/// The size of an inner join, without making it.
fn output_rows(keys: &Sides<Vec<Vec<Value>>>, nulls_equal: bool) -> usize {
    let ranks = oracle::ranks(keys);
    let mut counts: HashMap<usize, usize> = HashMap::new();
    ranks.right.iter().for_each(|&rank| *counts.entry(rank).or_default() += 1);
    let matchable =
        keys.left.iter().zip(&ranks.left).filter(|(key, _)| nulls_equal || !key.contains(&Value::Null));
    matchable.filter_map(|(_, rank)| counts.get(rank)).sum()
}

/// Keys for both sides to draw from. Each value is of one side's type.
fn key_pool(random: &mut Gen, types: &[[DataType; 2]], size: usize) -> Vec<Vec<Value>> {
    let mut pool = vec![Vec::new(); size];
    for pair in types {
        let count = if types.len() == 1 || size > 1000 { size } else { random.pick(&[2, 5, size]) };
        let mut values = vec![random.present(&pair[0])];
        // Dense keys are consecutive, or evenly spaced, from some first value.
        let stride = if size > 1000 { 1 } else { random.pick(&[0, 0, 0, 1, 1, 3]) };
        if stride > 0 && random.one_in(2) && Grid::of(plain(&pair[0])).is_some() {
            values[0] = nearest(&Value::int(0), &pair[0]);
        }
        while values.len() < count {
            let data_type = &pair[random.below(2)];
            let last = values[values.len() - 1].clone();
            values.push(match random.below(4) {
                _ if stride > 0 && Grid::of(plain(&pair[0])).is_some() => {
                    (0..stride).fold(last, |value, _| random.neighbour(&value, &pair[0]))
                }
                0 => random.neighbour(&last, data_type),
                _ => random.present(data_type),
            });
        }
        for (row, key) in pool.iter_mut().enumerate() {
            key.push(if count == size { values[row].clone() } else { random.pick(&values) });
        }
    }
    pool
}

/// One value in `nulls` is null.
fn draw_keys(
    random: &mut Gen,
    pool: &[Vec<Value>],
    types: &[&DataType],
    rows: usize,
    nulls: usize,
) -> Vec<Vec<Value>> {
    let (spread, first) = (random.below(7), random.below(pool.len()));
    let draw = |row: usize| {
        let drawn = match spread {
            0 => row % pool.len(),
            1 => (first + row) % pool.len(),
            2 => random.below(pool.len()).pow(3) / pool.len().pow(2),
            3 if !random.one_in(8) => 0,
            _ => random.below(pool.len()),
        };
        let values = pool[drawn].iter().zip(types);
        values
            .map(|(value, to)| if random.one_in(nulls) { Value::Null } else { nearest(value, to) })
            .collect()
    };
    (0..rows).map(draw).collect()
}

/// Shuffles the rows, or sorts them: wholly, with nulls first, downwards, in stretches, or but for one.
fn arrange(random: &mut Gen, keys: &mut [Vec<Value>], must_sort: bool) {
    let sort = |keys: &mut [Vec<Value>], nulls_first: bool| {
        keys.sort_by_cached_key(|key| {
            key.iter().map(|v| (nulls_first && *v != Value::Null, v.key())).collect::<Vec<_>>()
        });
    };
    random.shuffle(keys);
    match if must_sort { 0 } else { random.below(10) } {
        0 | 1 => sort(keys, false),
        2 => sort(keys, true),
        3 => random.cuts(keys.len()).into_iter().for_each(|stretch| sort(&mut keys[stretch], false)),
        4 | 5 if !keys.is_empty() => {
            sort(keys, false);
            let from = random.below(keys.len());
            let end = if random.one_in(2) { keys.len() } else { from + 1 + random.below(keys.len() - from) };
            keys[from..end].rotate_left(1);
        }
        6 => {
            sort(keys, false);
            keys.reverse();
        }
        _ => {}
    }
}

/// Adds payload columns, whose names may collide with the other side's, and lays the table out.
pub(super) fn with_payload(
    random: &mut Gen,
    side: Side,
    key_fields: Vec<Field>,
    keys: &[Vec<Value>],
) -> Table {
    let key_values = |key: usize| keys.iter().map(|row| row[key].clone()).collect();
    let mut columns: Vec<(Field, Vec<Value>)> =
        key_fields.into_iter().enumerate().map(|(key, field)| (field, key_values(key))).collect();
    if !random.one_in(5) {
        columns.push((
            Field::new(format!("{side}_row"), DataType::Int32, false),
            (0..keys.len()).map(Value::int).collect(),
        ));
    }
    for name in ["v", Sides { left: "r0", right: "k0" }[side]] {
        if random.one_in(2) && columns.iter().all(|(field, _)| field.name() != name) {
            let data_type = random.data_type(if keys.len() > 200 { 0 } else { 2 });
            let metadata = HashMap::from([("origin".into(), format!("{side} {name}"))]);
            let field = Field::clone(&random.field(name, data_type)).with_metadata(metadata);
            let values = random.values(&field, keys.len());
            columns.push((field, values));
        }
    }
    random.shuffle(&mut columns);
    let rows: Vec<Vec<Value>> =
        (0..keys.len()).map(|row| columns.iter().map(|(_, values)| values[row].clone()).collect()).collect();
    let schema = Arc::new(Schema::new(columns.into_iter().map(|(field, _)| field).collect::<Vec<_>>()));
    let batch =
        |columns| RecordBatch::try_new(schema.clone(), columns).expect("columns have their fields' types");
    let mut batches: Vec<_> = random.chunks(schema.fields(), &rows).into_iter().map(batch).collect();
    if random.one_in(2) {
        batches.retain(|batch| batch.num_rows() > 0);
    }
    Table { schema, batches, rows }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let JoinOptions { on, kind, nulls_equal, indicator, trim, ignore_case, key_type, .. } = &self.options;
        let on: Vec<_> = on.iter().map(ToString::to_string).collect();
        write!(f, "  {kind} join on {}, nulls_equal {nulls_equal}, indicator {indicator}", on.join(","))?;
        write!(f, ", trim {trim}, ignore_case {ignore_case}, key_type {key_type}")?;
        for (&side, keys) in Side::ALL.iter().zip([self.keys().left, self.keys().right]) {
            let Table { schema, batches, .. } = &self.tables[side];
            let columns: Vec<_> =
                schema.fields().iter().map(|c| format!("{}: {}", c.name(), c.data_type())).collect();
            write!(
                f,
                "\n  {side}: {} rows in {} batches; {}",
                keys.len(),
                batches.len(),
                columns.join(", ")
            )?;
            if keys.len() <= MOST_PRINTED_ROWS {
                write!(f, "\n    keys {keys:?}")?;
            }
        }
        Ok(())
    }
}
