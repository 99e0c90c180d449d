//! Finding the keys of a join that DataFusion planned as a nested loop, as it does for types that it cannot hash.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinSide, NullEquality, Result};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr, Column};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExprRef, conjunction_opt, split_conjunction};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{HashJoinExecBuilder, NestedLoopJoinExec};
use runjoin_arrays::runs::value_type;

/// The same join with its equalities as keys, if it has any.
pub fn as_keys(join: &NestedLoopJoinExec) -> Result<Option<HashJoinExecBuilder>> {
    let Some(filter) = join.filter() else { return Ok(None) };
    // A join's keys all treat nulls alike, so only one of the two operators can give them.
    let operators = [
        (Operator::Eq, NullEquality::NullEqualsNothing),
        (Operator::IsNotDistinctFrom, NullEquality::NullEqualsNull),
    ];
    for (operator, nulls) in operators {
        let (mut on, mut rest) = (Vec::new(), Vec::new());
        for term in split_conjunction(filter.expression()) {
            match key_pair(join, filter, term, operator)? {
                Some(pair) => on.push(pair),
                None => rest.push(term.clone()),
            }
        }
        if !on.is_empty() {
            let residual = conjunction_opt(rest)
                .map(|rest| JoinFilter::new(rest, filter.column_indices().to_vec(), filter.schema().clone()));
            let builder =
                HashJoinExecBuilder::new(join.left().clone(), join.right().clone(), on, *join.join_type());
            return Ok(Some(
                builder
                    .with_filter(residual)
                    .with_null_equality(nulls)
                    .with_projection_ref(join.projection().clone()),
            ));
        }
    }
    Ok(None)
}

fn key_pair(
    join: &NestedLoopJoinExec,
    filter: &JoinFilter,
    term: &PhysicalExprRef,
    operator: Operator,
) -> Result<Option<(PhysicalExprRef, PhysicalExprRef)>> {
    let comparison =
        term.downcast_ref::<BinaryExpr>().filter(|found| *found.op() == operator && !is_volatile(term));
    let Some(comparison) = comparison else { return Ok(None) };
    let only_side = |operand: &PhysicalExprRef| {
        let mut sides =
            collect_columns(operand).into_iter().map(|column| filter.column_indices()[column.index()].side);
        sides.next().filter(|&first| sides.all(|side| side == first))
    };
    let (left, right) = match (only_side(comparison.left()), only_side(comparison.right())) {
        (Some(JoinSide::Left), Some(JoinSide::Right)) => (comparison.left(), comparison.right()),
        (Some(JoinSide::Right), Some(JoinSide::Left)) => (comparison.right(), comparison.left()),
        _ => return Ok(None),
    };
    let key = |operand, input: &Schema| without_layout_cast(over_input(operand, filter, input)?, input);
    Ok(Some((key(left, &join.left().schema())?, key(right, &join.right().schema())?)))
}

/// `operand`, reading its columns from the input that they belong to and not from the filter's own list.
fn over_input(operand: &PhysicalExprRef, filter: &JoinFilter, input: &Schema) -> Result<PhysicalExprRef> {
    let rebind = |node: PhysicalExprRef| {
        let Some(column) = node.downcast_ref::<Column>() else { return Ok(Transformed::no(node)) };
        let index = filter.column_indices()[column.index()].index;
        Ok(Transformed::yes(Arc::new(Column::new(input.field(index).name(), index)) as _))
    };
    operand.clone().transform_up(rebind).data()
}

/// runjoin compares any layout with any other, so a cast need change no more than the values' type.
fn without_layout_cast(key: PhysicalExprRef, input: &Schema) -> Result<PhysicalExprRef> {
    let Some(cast) = key.downcast_ref::<CastExpr>() else { return Ok(key) };
    let wanted = value_type(cast.cast_type());
    Ok(match value_type(&cast.expr().data_type(input)?) == wanted {
        true => cast.expr().clone(),
        false => {
            Arc::new(CastExpr::new(cast.expr().clone(), wanted.clone(), Some(cast.cast_options().clone())))
        }
    })
}
