//! Comparisons of values that mean more than they store. DataFusion sees only the storage, so a UUID would equal
//! no text, and a month would equal some quarter.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan};
use runjoin::Error;
use runjoin::meaning::{Meaning, compare_as_stored, type_name};

use crate::error::to_datafusion;

/// `plan` with text constants read as the UUIDs that they are compared with. It is refused if it compares columns
/// whose storage would mislead.
pub fn check_comparisons(plan: LogicalPlan) -> Result<LogicalPlan> {
    let checked = plan.transform_up_with_subqueries(|plan| {
        let schema = merge_schema(&plan.inputs());
        if let LogicalPlan::Join(join) = &plan {
            join.on.iter().try_for_each(|(left, right)| check(left, right, &schema))?;
        }
        // Elsewhere an expression gives its column a name, which must not change.
        let may_rewrite = matches!(plan, LogicalPlan::Filter(_) | LogicalPlan::Join(_));
        plan.map_expressions(|expr| expr.transform_up(|expr| compared(expr, &schema, may_rewrite)))
    });
    Ok(checked?.data)
}

fn compared(mut expr: Expr, schema: &DFSchema, may_rewrite: bool) -> Result<Transformed<Expr>> {
    let mut pair = |own: &mut Expr, other: &mut Expr| {
        if may_rewrite {
            read_uuid(other, own, schema);
            read_uuid(own, other, schema);
        }
        check(own, other, schema)
    };
    match &mut expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right })
            if op.swap().is_some() && !op.is_logic_operator() =>
        {
            pair(left, right)?
        }
        Expr::InList(list) => list.list.iter_mut().try_for_each(|item| pair(&mut list.expr, item))?,
        Expr::InSubquery(within) => {
            let given = within.subquery.subquery.schema();
            let column = Expr::Column(given.qualified_field(0).into());
            check_fields((&within.expr, schema), (&column, given))?;
        }
        _ => return Ok(Transformed::no(expr)),
    }
    Ok(Transformed::yes(expr))
}

/// Makes `constant` a UUID, if it is the text of one and `column` holds them.
fn read_uuid(constant: &mut Expr, column: &Expr, schema: &DFSchema) {
    let Expr::Literal(value, _) = constant else { return };
    let Some((_, field)) =
        column.to_field(schema).ok().filter(|(_, field)| Meaning::of(field) == Meaning::Uuid)
    else {
        return;
    };
    let read = value.to_array().ok().and_then(|text| runjoin::text::read_as(&text, field.data_type()).ok());
    if let Some(Ok(uuid)) =
        read.filter(|read| read.is_valid(0)).map(|read| ScalarValue::try_from_array(&read, 0))
    {
        *value = uuid;
    }
}

fn check(left: &Expr, right: &Expr, schema: &DFSchema) -> Result<()> {
    check_fields((left, schema), (right, schema))
}

fn check_fields(left: (&Expr, &DFSchema), right: (&Expr, &DFSchema)) -> Result<()> {
    // What has no type here is DataFusion's to refuse.
    let (Ok((_, own)), Ok((_, theirs))) = (left.0.to_field(left.1), right.0.to_field(right.1)) else {
        return Ok(());
    };
    // A constant is read in the column's type, which is a time of day all the same.
    let is_time =
        |column: &Meaning, other: &Expr| *column == Meaning::UtcTime && other.column_refs().is_empty();
    if compare_as_stored(&own, &theirs)
        || is_time(&Meaning::of(&own), right.0)
        || is_time(&Meaning::of(&theirs), left.0)
    {
        return Ok(());
    }
    Err(to_datafusion(Error::Usage(format!(
        "cannot compare {} ({}) with {} ({}): SQL would compare only how they are stored; convert one of them, or \
         use runjoin join",
        left.0,
        type_name(&own),
        right.0,
        type_name(&theirs)
    ))))
}
