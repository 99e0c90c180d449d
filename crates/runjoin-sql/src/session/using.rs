//! The key of an outer join with `USING` or `NATURAL`.
//!
//! In SQL that key, named bare or through `*`, is filled from whichever side has the row. DataFusion gives one
//! side's column instead, which is null for the other side's unmatched rows. So that column is filled here,
//! unless the statement also asks for it by its table's name: one column cannot be both.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::common::{Column, JoinConstraint, JoinType, plan_err};
use datafusion::error::Result;
use datafusion::functions::expr_fn::coalesce;
use datafusion::logical_expr::{Expr, Join, LogicalPlan, Projection};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    self, JoinOperator, SelectItem, SelectItemQualifiedWildcardKind, Visit, Visitor, visit_expressions,
};

/// `plan`, which was made from `statement`, with such keys filled.
pub fn fill_keys(plan: LogicalPlan, statement: &Statement) -> Result<LogicalPlan> {
    let mut mentions = Mentions::default();
    match statement {
        Statement::Explain(explain) => return fill_keys(plan, &explain.statement),
        Statement::Statement(sql) => drop(sql.visit(&mut mentions)),
        _ => {}
    }
    let mut has_changed = false;
    let fill = |node| match node {
        LogicalPlan::Join(join)
            if join.join_constraint == JoinConstraint::Using && join.join_type.is_outer() =>
        {
            has_changed = true;
            mentions.fill(join).map(Transformed::yes)
        }
        // A key may now have the other side's type.
        node if has_changed => node.recompute_schema().map(Transformed::yes),
        node => Ok(Transformed::no(node)),
    };
    plan.transform_up_with_subqueries(fill).data()
}

/// How the `SELECT`s that have such a join name columns, in lower case.
#[derive(Default)]
struct Mentions {
    has_wildcard: bool,
    bare: HashSet<String>,
    /// Tables and columns, with `*` for all of a table's.
    qualified: HashSet<(String, String)>,
}

impl Mentions {
    fn fill(&self, join: Join) -> Result<LogicalPlan> {
        let mut columns: Vec<Expr> = join.schema.columns().into_iter().map(Expr::Column).collect();
        let keys = join
            .on
            .iter()
            .filter_map(|(left, right)| left.get_as_join_column().zip(right.get_as_join_column()));
        for (left, right) in keys {
            let value = |column: &Column| Expr::Column(column.clone());
            let (filled, partial) = match join.join_type {
                JoinType::Left => (value(left), vec![right]),
                JoinType::Right => (value(right), vec![left]),
                _ => (coalesce(vec![value(left), value(right)]), vec![left, right]),
            };
            for column in partial {
                let (table, name) =
                    (column.relation.as_ref().map_or("", |table| table.table()), &column.name);
                let is_qualified = [name, "*"]
                    .iter()
                    .any(|name| self.qualified.contains(&(table.to_lowercase(), name.to_lowercase())));
                // DataFusion takes a bare name for the left column, and `*` for the first by table name.
                let is_the_key = (column == left && self.bare.contains(&name.to_lowercase()))
                    || (column == left.min(right) && self.has_wildcard);
                if !is_qualified {
                    columns[join.schema.index_of_column(column)?] =
                        filled.clone().alias_qualified(column.relation.clone(), name);
                } else if is_the_key {
                    return plan_err!(
                        "an outer join with USING cannot give both its key {name} and {column}; join with ON instead"
                    );
                }
            }
        }
        // A view's plan passes this way again in each statement that reads it.
        let join = LogicalPlan::Join(Join { join_constraint: JoinConstraint::On, ..join });
        Ok(LogicalPlan::Projection(Projection::try_new(columns, join.into())?))
    }

    fn note(&mut self, clause: &impl Visit, with_bare: bool) {
        let _ = visit_expressions(clause, |expression| {
            match expression {
                ast::Expr::Identifier(name) if with_bare => drop(self.bare.insert(name.value.to_lowercase())),
                ast::Expr::CompoundIdentifier(names) => {
                    let pairs = names
                        .windows(2)
                        .map(|pair| (pair[0].value.to_lowercase(), pair[1].value.to_lowercase()));
                    self.qualified.extend(pairs);
                }
                _ => {}
            }
            ControlFlow::<()>::Continue(())
        });
    }
}

/// Whether `select` may have an outer join with `USING` or `NATURAL` in its own `FROM`.
fn may_merge_keys(select: &ast::Select) -> bool {
    use JoinOperator::{FullOuter, Left, LeftOuter, Right, RightOuter};
    let is_nested = |table: &ast::TableFactor| matches!(table, ast::TableFactor::NestedJoin { .. });
    let merges = |join: &ast::Join| match &join.join_operator {
        Left(keys) | LeftOuter(keys) | Right(keys) | RightOuter(keys) | FullOuter(keys) => {
            matches!(keys, ast::JoinConstraint::Using(_) | ast::JoinConstraint::Natural)
        }
        _ => false,
    };
    let mut from = select.from.iter();
    from.any(|from| {
        is_nested(&from.relation) || from.joins.iter().any(|join| merges(join) || is_nested(&join.relation))
    })
}

impl Visitor for Mentions {
    type Break = ();

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<()> {
        if query.body.as_select().is_some_and(may_merge_keys) {
            // A bare name there is usually an output column's.
            self.note(&query.order_by, false);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &ast::Select) -> ControlFlow<()> {
        if may_merge_keys(select) {
            let outside_from = ast::Select { from: Vec::new(), ..select.clone() };
            self.note(&outside_from, true);
            for from in &select.from {
                from.joins.iter().for_each(|join| self.note(&join.join_operator, true));
            }
            for item in &select.projection {
                match item {
                    SelectItem::Wildcard(_) => self.has_wildcard = true,
                    SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), _) => {
                        self.qualified.extend(last_name(table).map(|table| (table, "*".into())));
                    }
                    _ => {}
                }
            }
        }
        ControlFlow::Continue(())
    }
}

fn last_name(name: &ast::ObjectName) -> Option<String> {
    Some(name.0.last()?.as_ident()?.value.to_lowercase())
}
