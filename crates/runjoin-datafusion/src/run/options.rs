//! A DataFusion join in the engine's terms.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::cast::as_boolean_array;
use datafusion::common::{JoinSide, JoinType, NullEquality, Result};
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter, build_join_schema};
use runjoin::embedding::Condition;
use runjoin::embedding::OutputColumn;
use runjoin::{JoinKind, JoinOptions, Order, Side, Sides};

use super::Shared;
use super::input::KeyedPlan;
use crate::exec::{Mode, Settings};
use crate::properties::{input, keys, ordering_side};

/// The options, and the plans that are the engine's left and right.
#[derive(Debug)]
pub struct Request {
    pub options: JoinOptions,
    pub inputs: Sides<KeyedPlan>,
}

impl Request {
    pub(super) fn new(
        join: &HashJoinExec,
        settings: Settings,
        resources: JoinOptions,
        shared: &Arc<Shared>,
    ) -> Result<Self> {
        let (kind, swapped) = engine_kind(*join.join_type());
        let across = |side: Side| if swapped { side.other() } else { side };
        let place = |column: &ColumnIndex| match column.side {
            JoinSide::Left => Some((across(Side::Left), column.index)),
            JoinSide::Right => Some((across(Side::Right), column.index)),
            JoinSide::None => None,
        };
        let keyed = |side: Side| KeyedPlan::new(input(join, across(side)), keys(join, across(side)));
        let inputs = Sides { left: keyed(Side::Left)?, right: keyed(Side::Right)? };

        let (_, all) = build_join_schema(&join.left().schema(), &join.right().schema(), join.join_type());
        let chosen =
            join.projection.as_ref().map_or_else(|| (0..all.len()).collect(), |chosen| chosen.to_vec());
        let column = |&index: &usize| {
            place(&all[index]).map_or(OutputColumn::Mark, |(side, index)| OutputColumn::Of(side, index))
        };
        let mut columns: Vec<OutputColumn> = chosen.iter().map(column).collect();
        columns.extend(join.null_aware.then(|| OutputColumn::Of(Side::Left, inputs.left.keys[0])));

        let guaranteed_order = if let Mode::Sorted(nulls) = settings.mode { Some(nulls) } else { None };
        let mut options = resources;
        options.on =
            (0..join.on().len()).map(|key| Sides::from_fn(|side| inputs[side].key_name(key))).collect();
        options.kind = kind;
        options.strategy = settings.strategy;
        options.nulls_equal = join.null_equality() == NullEquality::NullEqualsNull;
        options.order =
            if guaranteed_order.and(ordering_side(join)).is_some() { Order::Key } else { Order::Any };
        options.guaranteed_order = guaranteed_order;
        options.condition = join.filter().map(|filter| {
            let (filter, shared) = (filter.clone(), shared.clone());
            Condition {
                columns: filter.column_indices().iter().filter_map(place).collect(),
                test: Arc::new(move |columns, pairs| {
                    shared.queue.announce(false);
                    evaluate(&filter, columns, pairs).map_err(|error| shared.fail(error))
                }),
            }
        });
        options.columns = Some(columns);
        options.diagnose = false;
        options.count_matched = false;
        Ok(Self { options, inputs })
    }
}

/// The engine's kind of join, and whether its left is DataFusion's right: it filters and marks only its left.
pub fn engine_kind(of: JoinType) -> (JoinKind, bool) {
    match of {
        JoinType::Inner => (JoinKind::Inner, false),
        JoinType::Left => (JoinKind::Left, false),
        JoinType::Right => (JoinKind::Right, false),
        JoinType::Full => (JoinKind::Full, false),
        JoinType::LeftSemi => (JoinKind::Semi, false),
        JoinType::LeftAnti => (JoinKind::Anti, false),
        JoinType::LeftMark => (JoinKind::Mark, false),
        JoinType::RightSemi => (JoinKind::Semi, true),
        JoinType::RightAnti => (JoinKind::Anti, true),
        JoinType::RightMark => (JoinKind::Mark, true),
    }
}

/// A bit for each pair of which `filter` is true, and not false or null.
fn evaluate(filter: &JoinFilter, columns: Vec<ArrayRef>, pairs: usize) -> Result<BooleanBuffer> {
    let options = RecordBatchOptions::new().with_row_count(Some(pairs));
    let batch = RecordBatch::try_new_with_options(filter.schema().clone(), columns, &options)?;
    let answers = filter.expression().evaluate(&batch)?.into_array(pairs)?;
    let answers = cast(&answers, &DataType::Boolean)?;
    let answers = as_boolean_array(&answers)?;
    Ok(answers.nulls().map_or_else(|| answers.values().clone(), |known| answers.values() & known.inner()))
}
