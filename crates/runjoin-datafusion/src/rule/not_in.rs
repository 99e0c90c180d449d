//! `NOT IN` a subquery that depends on the outer row.
//!
//! A null then counts only against the left rows with which it passes the condition, so a left row stays if it
//! survives three plain anti joins: with equal keys, with the right's nulls, and, if it is null, with every row.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::physical_expr::expressions::{is_null, lit};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::joins::HashJoinExec;

pub fn split_if_correlated(node: Arc<dyn ExecutionPlan>) -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
    let found = node.downcast_ref::<HashJoinExec>().filter(|join| join.null_aware && join.filter().is_some());
    let Some(join) = found else { return Ok(Transformed::no(node)) };
    let (left, right) = join.on()[0].clone();
    let mut plan = join.left().clone();
    for keys in [(left.clone(), right.clone()), (lit(true), is_null(right)?), (is_null(left)?, lit(true))] {
        let inputs = vec![plan, reset_plan_states(join.right().clone())?];
        let step = join.builder().reset_state().with_null_aware(false).with_projection(None);
        plan = step.with_new_children(inputs)?.with_on(vec![keys]).build_exec()?;
    }
    let last = plan.downcast_ref::<HashJoinExec>().expect("it was just built as one");
    Ok(Transformed::yes(last.builder().with_projection_ref(join.projection.clone()).build_exec()?))
}
