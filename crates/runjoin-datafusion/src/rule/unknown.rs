//! `IN` a subquery, where it matters whether the answer is false or unknown.
//!
//! Inside a larger predicate DataFusion plans it as a mark join, whose mark is never null, so that
//! `a OR x NOT IN (1, NULL)` holds of every other `x`. Here the unknown case is spelled out beside the mark.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema, Result, ScalarValue};
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::expr::InSubquery;
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, Filter, LogicalPlan, LogicalPlanBuilder, Operator, binary_expr, exists,
    lit, scalar_subquery, when,
};
use datafusion::optimizer::AnalyzerRule;

use crate::RunjoinConfig;

#[derive(Debug)]
pub struct UnknownMembership;

impl AnalyzerRule for UnknownMembership {
    fn name(&self) -> &str {
        "runjoin_unknown_membership"
    }

    fn analyze(&self, plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
        if !RunjoinConfig::of(options).enabled {
            return Ok(plan);
        }
        let rewrite = |node: LogicalPlan| match node {
            LogicalPlan::Filter(Filter { predicate, input, .. }) => {
                let predicate = where_true(predicate, true, input.schema())?;
                Ok(Transformed::yes(LogicalPlan::Filter(Filter::try_new(predicate, input)?)))
            }
            other => Ok(Transformed::no(other)),
        };
        plan.transform_up_with_subqueries(rewrite).data()
    }
}

/// Rewrites a predicate of which only truth matters. One that `is_required` by itself becomes a semi or anti join.
fn where_true(predicate: Expr, is_required: bool, input: &DFSchema) -> Result<Expr> {
    match predicate {
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
            let is_required = is_required && op == Operator::And;
            Ok(binary_expr(
                where_true(*left, is_required, input)?,
                op,
                where_true(*right, is_required, input)?,
            ))
        }
        Expr::InSubquery(ref test) if is_required || !test.negated => Ok(predicate),
        Expr::Not(ref inner) if is_required && matches!(**inner, Expr::InSubquery(_)) => Ok(predicate),
        other => {
            let spell_out = |node: Expr| match node {
                Expr::InSubquery(test) => with_unknown(test, input).map(Transformed::yes),
                other => Ok(Transformed::no(other)),
            };
            other.transform_up(spell_out).data()
        }
    }
}

/// With no match, the answer is unknown if the subquery has a null, or if it has rows and the value is null.
fn with_unknown(test: InSubquery, input: &DFSchema) -> Result<Expr> {
    let (rows, negated) = (test.subquery.subquery.clone(), test.negated);
    let (table, member) = rows.schema().qualified_field(0);
    if !member.is_nullable() && !test.expr.nullable(input)? {
        return Ok(Expr::InSubquery(test));
    }
    // A mark join with no keys would pair every row with every other.
    let has_any = |rows: LogicalPlanBuilder| match test.subquery.outer_ref_columns.is_empty() {
        true => rows
            .aggregate([] as [Expr; 0], [count(lit(1))])?
            .build()
            .map(|rows| scalar_subquery(rows.into()).gt(lit(0i64))),
        false => rows.build().map(|rows| exists(Arc::new(rows))),
    };
    let all = || LogicalPlanBuilder::from(rows.clone());
    let has_null = has_any(all().filter(Expr::Column(Column::from((table, member))).is_null())?)?;
    let is_unknown = has_null.or(test.expr.clone().is_null().and(has_any(all())?));
    let is_member = Expr::InSubquery(InSubquery { negated: false, ..test });
    when(is_member, lit(!negated)).when(is_unknown, lit(ScalarValue::Boolean(None))).otherwise(lit(negated))
}
