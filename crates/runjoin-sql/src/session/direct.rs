//! Queries that are nothing but a join of two tables.
//!
//! Those go from the files to the output without DataFusion, as in `runjoin join`: blocks that match nothing have only
//! their keys decoded, Parquet chunks are copied, and sorted files are merged.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, NullEquality};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{self, Case, Expr, ExprSchemable, LogicalPlan, Sort};
use runjoin::embedding::OutputColumn;
use runjoin::{Join, JoinKind, JoinOptions, Order, Result, Side, Sides, Source, Strategy};
use runjoin_arrays::runs::value_type;
use runjoin_datafusion::{compares_as_stored, engine_kind};

use crate::tables::{NamedTable, Relabelled};

pub const REMARK: &str =
    "this is only a join of two tables, so runjoin runs it on the files without this plan";

pub struct DirectJoin {
    sources: Sides<Arc<dyn Source>>,
    /// Positions in the sources.
    keys: Vec<Sides<usize>>,
    kind: JoinKind,
    nulls_equal: bool,
    order: Order,
    strategy: Strategy,
    /// A key is numbered by its place in `keys`.
    columns: Vec<OutputColumn>,
}

impl DirectJoin {
    /// `None` unless the optimised `plan` is an equi-join of two of `tables`, of which it chooses and names columns, and
    /// that it perhaps sorts by its keys.
    pub fn of(plan: &LogicalPlan, tables: &[NamedTable], strategy: Strategy) -> Option<Self> {
        let join = match plan {
            LogicalPlan::Join(join) => Self::of_join(join, tables, strategy)?,
            LogicalPlan::SubqueryAlias(alias) => Self::of(&alias.input, tables, strategy)?,
            LogicalPlan::Sort(sort) => Self::of(&sort.input, tables, strategy)?.sorted(sort)?,
            LogicalPlan::Projection(projection) => {
                let join = Self::of(&projection.input, tables, strategy)?;
                let columns =
                    projection.expr.iter().map(|value| join.column(value, projection.input.schema()));
                Self { columns: columns.collect::<Option<_>>()?, ..join }
            }
            _ => return None,
        };
        (!join.columns.is_empty()).then_some(join)
    }

    fn of_join(join: &logical_expr::Join, tables: &[NamedTable], strategy: Strategy) -> Option<Self> {
        let (kind, swapped) = engine_kind(join.join_type);
        if join.filter.is_some() || join.null_aware || join.on.is_empty() || kind == JoinKind::Mark {
            return None;
        }
        let left = if swapped { Side::Right } else { Side::Left };
        let inputs = Sides::with(left, &join.left, &join.right);
        let scans = Sides { left: scanned(inputs.left, tables)?, right: scanned(inputs.right, tables)? };
        let key = |(own, theirs): &(Expr, Expr)| {
            let values = Sides::with(left, own, theirs);
            let position =
                |side: Side| Some(scans[side].1[stored_column(values[side], inputs[side].schema())?]);
            let compared = own.get_type(join.left.schema()).ok()?;
            compares_as_stored(&compared)
                .then_some(Sides { left: position(Side::Left)?, right: position(Side::Right)? })
        };
        let sides = if kind.gives_pairs() { Side::ALL } else { &[Side::Left] };
        let columns =
            sides.iter().flat_map(|&side| scans[side].1.iter().map(move |&at| OutputColumn::Of(side, at)));
        Some(Self {
            sources: Sides::from_fn(|side| Relabelled::numbered(scans[side].0)),
            keys: join.on.iter().map(key).collect::<Option<_>>()?,
            kind,
            nulls_equal: join.null_equality == NullEquality::NullEqualsNull,
            order: Order::Any,
            strategy,
            columns: columns.collect(),
        })
    }

    /// What `value` is, over a plan of `schema` that gives this join's columns.
    fn column(&self, value: &Expr, schema: &DFSchema) -> Option<OutputColumn> {
        match value {
            Expr::Alias(alias) if alias.metadata.is_none() => self.column(&alias.expr, schema),
            Expr::Column(column) => Some(self.columns[schema.maybe_index_of_column(column)?]),
            // This is what `coalesce` becomes.
            Expr::Case(Case { expr: None, when_then_expr, else_expr: Some(other) }) => {
                let [(condition, own)] = &when_then_expr[..] else { return None };
                let both = [self.column(own, schema)?, self.column(other, schema)?];
                let is_key = |key: &Sides<usize>| {
                    let types = Sides::from_fn(|side| {
                        self.sources[side].schema().field(key[side]).data_type().clone()
                    });
                    both == [OutputColumn::Of(Side::Left, key.left), OutputColumn::Of(Side::Right, key.right)]
                        && (types.left == types.right || (types.left.is_string() && types.right.is_string()))
                };
                let is_filled = self.kind == JoinKind::Full && **condition == Expr::IsNotNull(own.clone());
                self.keys.iter().position(is_key).filter(|_| is_filled).map(OutputColumn::Key)
            }
            _ => None,
        }
    }

    /// The same join in key order, if that is an order that `sort` asks for.
    fn sorted(mut self, sort: &Sort) -> Option<Self> {
        let is_flat = |key: &Sides<usize>| {
            let schema = self.sources.left.schema();
            let stored = value_type(schema.field(key.left).data_type());
            !stored.is_nested() && !matches!(stored, DataType::Interval(_))
        };
        if sort.fetch.is_some() || self.order == Order::Key || !self.keys.iter().all(is_flat) {
            return None;
        }
        for (place, by) in sort.expr.iter().enumerate() {
            let column = self.column(&by.expr, sort.input.schema()).filter(|_| by.asc && !by.nulls_first)?;
            let key = (place..self.keys.len()).find(|&key| match column {
                OutputColumn::Of(side, at) => {
                    self.keys[key][side] == at && !self.kind.keeps_unmatched(side.other())
                }
                other => other == OutputColumn::Key(key),
            })?;
            self.swap_keys(place, key);
        }
        Some(Self { order: Order::Key, ..self })
    }

    fn swap_keys(&mut self, one: usize, other: usize) {
        self.keys.swap(one, other);
        for column in &mut self.columns {
            match column {
                OutputColumn::Key(key) if *key == one => *key = other,
                OutputColumn::Key(key) if *key == other => *key = one,
                _ => {}
            }
        }
    }

    /// The join within `limits`. Its columns have yet to be named.
    pub fn prepare(self, limits: JoinOptions) -> Result<Join> {
        let Self { sources, keys, kind, nulls_equal, order, strategy, columns } = self;
        let mut options = limits;
        options.on = keys.iter().map(|key| Sides::from_fn(|side| key[side].to_string())).collect();
        options.kind = kind;
        options.nulls_equal = nulls_equal;
        options.order = order;
        options.strategy = strategy;
        options.columns = Some(columns);
        options.diagnose = false;
        options.count_matched = false;
        Join::new(sources.left, sources.right, options)
    }
}

/// The table of which `plan` gives all rows, and the position there of each of its columns.
fn scanned<'a>(plan: &LogicalPlan, tables: &'a [NamedTable]) -> Option<(&'a Arc<dyn Source>, Vec<usize>)> {
    match plan {
        LogicalPlan::TableScan(scan) if scan.filters.is_empty() && scan.fetch.is_none() => {
            let provider = source_as_provider(&scan.source).ok()?;
            let NamedTable { source, .. } =
                tables.iter().find(|table| Arc::ptr_eq(&table.provider, &provider))?;
            Some((
                source,
                scan.projection.clone().unwrap_or_else(|| (0..source.schema().fields().len()).collect()),
            ))
        }
        LogicalPlan::SubqueryAlias(alias) => scanned(&alias.input, tables),
        LogicalPlan::Projection(projection) => {
            let (source, positions) = scanned(&projection.input, tables)?;
            let position = |value: &Expr| {
                let column = value.clone().unalias();
                Some(positions[projection.input.schema().maybe_index_of_column(column.try_as_col()?)?])
            };
            Some((source, projection.expr.iter().map(position).collect::<Option<_>>()?))
        }
        _ => None,
    }
}

/// The column that `key` is, but for a cast that changes no value and so nothing that runjoin compares.
fn stored_column(key: &Expr, schema: &DFSchema) -> Option<usize> {
    let Expr::Cast(cast) = key else { return schema.maybe_index_of_column(key.try_as_col()?) };
    let (from, to) = (cast.expr.get_type(schema).ok()?, key.get_type(schema).ok()?);
    let (from, to) = (value_type(&from), value_type(&to));
    let widens =
        from.is_signed_integer() && to.is_signed_integer() && from.primitive_width() <= to.primitive_width();
    (widens || (from.is_string() && to.is_string())).then(|| stored_column(&cast.expr, schema))?
}
