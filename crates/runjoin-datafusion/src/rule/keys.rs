//! The logical rule that readies keys of any layout for runjoin.
//!
//! DataFusion casts one key to the other's dictionary or run-end type, which is slow and fails when the codes run
//! out, and it takes no run-end encoded column for a key, so that `NOT IN` forgets its nulls.

use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::utils::{conjunction, find_valid_equijoin_key_pair, split_conjunction_owned};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Join, LogicalPlan, Operator};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use runjoin_arrays::runs::value_type;

use crate::RunjoinConfig;

#[derive(Debug)]
pub struct KeysOfAnyLayout;

impl OptimizerRule for KeysOfAnyLayout {
    fn name(&self) -> &str {
        "runjoin_keys"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let is_enabled = || RunjoinConfig::of(&config.options()).enabled;
        let mut join = match plan {
            LogicalPlan::Join(join) if is_enabled() => join,
            other => return Ok(Transformed::no(other)),
        };
        let before = join.on.clone();
        if join.null_aware && join.on.is_empty() {
            take_first_equality(&mut join)?;
        }
        for (left, right) in &mut join.on {
            *left = without_layout_cast(left, join.left.schema())?;
            *right = without_layout_cast(right, join.right.schema())?;
        }
        let changed = join.on != before;
        Ok(Transformed::new_transformed(LogicalPlan::Join(join), changed))
    }
}

/// The comparison of `NOT IN` itself is the first term of the join's filter.
fn take_first_equality(join: &mut Join) -> Result<()> {
    let mut terms = join.filter.clone().map(split_conjunction_owned).unwrap_or_default();
    if let Some(Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right })) = terms.first()
        && let Some(keys) =
            find_valid_equijoin_key_pair(left, right, join.left.schema(), join.right.schema())?
    {
        join.on.push(keys);
        join.filter = conjunction(terms.drain(1..));
    }
    Ok(())
}

fn without_layout_cast(key: &Expr, input: &DFSchema) -> Result<Expr> {
    let wanted = key.get_type(input)?;
    match key {
        Expr::Cast(cast)
            if value_type(&cast.expr.get_type(input)?) == value_type(&wanted)
                && value_type(&wanted) != &wanted =>
        {
            Ok(cast.expr.as_ref().clone())
        }
        Expr::Cast(cast) if value_type(&wanted) != &wanted => {
            cast.expr.as_ref().clone().cast_to(value_type(&wanted), input)
        }
        _ => Ok(key.clone()),
    }
}
