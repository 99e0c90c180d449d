//! Values that mean more than they store. DataFusion sees only the storage, so a UUID would equal no text, a month
//! would equal some quarter, and the least of some months would be a number.

use datafusion::arrow::datatypes::{Field, FieldRef, SchemaRef};
use datafusion::common::metadata::FieldMetadata;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    BinaryExpr, Cast, Distinct, Expr, ExprSchemable, LogicalPlan, TryCast, Union,
};
use runjoin::Error;
use runjoin_arrays::meaning::{Meaning, children, compare_as_stored, needs_spelling, type_name};

use crate::error::to_datafusion;

/// The functions that give one of their arguments.
const CHOOSERS: [&str; 7] = ["coalesce", "nvl", "nullif", "greatest", "least", "min", "max"];

/// `plan` with text constants read as the UUIDs that its conditions compare them with. Elsewhere an expression gives
/// its column a name, which must not change.
pub fn read_uuids(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewritten = plan.transform_up_with_subqueries(|plan| {
        if !matches!(plan, LogicalPlan::Filter(_) | LogicalPlan::Join(_)) {
            return Ok(Transformed::no(plan));
        }
        let schema = merge_schema(&plan.inputs());
        let read = |mut expr: Expr| {
            match &mut expr {
                Expr::BinaryExpr(BinaryExpr { left, right, .. }) => {
                    read_uuid(left, right, &schema);
                    read_uuid(right, left, &schema);
                }
                Expr::InList(list) => {
                    list.list.iter_mut().for_each(|item| read_uuid(item, &list.expr, &schema))
                }
                _ => return Ok(Transformed::no(expr)),
            }
            Ok(Transformed::yes(expr))
        };
        plan.map_expressions(|expr| expr.transform_up(read))
    });
    rewritten.data()
}

/// Makes `constant` a UUID, if it is the text of one and `column` holds them.
fn read_uuid(constant: &mut Expr, column: &Expr, schema: &DFSchema) {
    let Expr::Literal(value, _) = constant else { return };
    let Some(field) = field_of(column, schema).filter(|field| Meaning::of(field) == Meaning::Uuid) else {
        return;
    };
    let read =
        value.to_array().ok().and_then(|text| runjoin_arrays::text::read_as(&text, field.data_type()).ok());
    if let Some(Ok(uuid)) =
        read.filter(|read| read.is_valid(0)).map(|read| ScalarValue::try_from_array(&read, 0))
    {
        *value = uuid;
    }
}

/// The columns of `plan`, with what they mean. It is refused if the storage of a column would mislead it.
pub fn check(plan: &LogicalPlan) -> Result<SchemaRef> {
    // Only a copy is labelled, since DataFusion wants its operators' columns to be just those that it planned.
    let mut has_changed = false;
    let labelled = plan.clone().transform_up_with_subqueries(|plan| {
        let schema = merge_schema(&plan.inputs());
        check_step(&plan, &schema)?;
        let plan = match plan {
            LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) => {
                plan.map_expressions(|expr| Ok(label(expr, &schema)))?
            }
            other => Transformed::no(other),
        };
        has_changed |= plan.transformed || matches!(plan.data, LogicalPlan::Union(_));
        match plan.data {
            plan if !has_changed => Ok(Transformed::no(plan)),
            LogicalPlan::Union(union) => label_union(union).map(Transformed::yes),
            plan => plan.recompute_schema().map(Transformed::yes),
        }
    });
    Ok(labelled?.data.schema().inner().clone())
}

/// `expr` under its own name, with the meaning that DataFusion would lose.
fn label(expr: Expr, schema: &DFSchema) -> Transformed<Expr> {
    match (field_of(&expr, schema), expr.to_field(schema)) {
        (Some(meant), Ok((table, planned))) if Meaning::of(&meant) != Meaning::of(&planned) => {
            let metadata = Some(FieldMetadata::from(meant.metadata()));
            Transformed::yes(expr.unalias().alias_qualified_with_metadata(table, planned.name(), metadata))
        }
        _ => Transformed::no(expr),
    }
}

/// `union` with only the metadata that is true of all its inputs. DataFusion passes over those that have none.
fn label_union(Union { inputs, schema }: Union) -> Result<LogicalPlan> {
    let columns = schema.iter().enumerate().map(|(column, (table, field))| {
        let each = inputs.iter().map(|input| input.schema().field(column));
        let mut each = each.filter(|own| !own.data_type().is_null()).map(|own| own.metadata());
        let mut common = each.next().cloned().unwrap_or_default();
        each.for_each(|other| common.retain(|key, value| other.get(key) == Some(value)));
        (table.cloned(), Field::clone(field).with_metadata(common).into())
    });
    let schema = DFSchema::new_with_metadata(columns.collect(), Default::default())?.into();
    Ok(LogicalPlan::Union(Union { inputs, schema }))
}

/// The values of which `expr` gives one, if that is all it does.
fn choices(expr: &Expr) -> Vec<&Expr> {
    let (name, arguments) = match expr {
        Expr::Alias(alias) => return vec![&alias.expr],
        Expr::Case(case) => {
            return case
                .when_then_expr
                .iter()
                .map(|(_, then)| &**then)
                .chain(case.else_expr.as_deref())
                .collect();
        }
        Expr::ScalarFunction(call) => (call.name(), &call.args),
        Expr::AggregateFunction(call) => (call.func.name(), &call.params.args),
        Expr::WindowFunction(call) => (call.fun.name(), &call.params.args),
        _ => return Vec::new(),
    };
    arguments.iter().filter(|_| CHOOSERS.contains(&name)).collect()
}

/// A field that means what `expr` does. What has no type is DataFusion's to refuse.
fn field_of(expr: &Expr, schema: &DFSchema) -> Option<FieldRef> {
    let chosen = chosen_fields(expr, schema);
    let is_alike = |first: &&FieldRef| chosen.iter().all(|other| Meaning::of(other) == Meaning::of(first));
    chosen.first().filter(is_alike).cloned().or_else(|| Some(expr.to_field(schema).ok()?.1))
}

fn chosen_fields(expr: &Expr, schema: &DFSchema) -> Vec<FieldRef> {
    let fields = choices(expr).into_iter().filter_map(|choice| field_of(choice, schema));
    fields.filter(|field| !field.data_type().is_null()).collect()
}

fn check_step(plan: &LogicalPlan, schema: &DFSchema) -> Result<()> {
    let check_columns = |own: &LogicalPlan, other: &LogicalPlan| {
        let mut pairs = own.schema().fields().iter().zip(other.schema().fields());
        pairs.try_for_each(|(own, theirs)| check_fields(own, theirs))
    };
    match plan {
        LogicalPlan::Join(join) => {
            join.on.iter().try_for_each(|(left, right)| check_pair(left, right, schema))?
        }
        LogicalPlan::Aggregate(groups) => {
            groups.group_expr.iter().try_for_each(|key| check_pair(key, key, schema))?
        }
        LogicalPlan::Distinct(Distinct::All(input)) => check_columns(input, input)?,
        // A union compares nothing, so columns that mean the same always suit it.
        LogicalPlan::Union(union) => {
            let first = union.inputs[0].schema().fields();
            let pairs = union.inputs.iter().flat_map(|input| first.iter().zip(input.schema().fields()));
            pairs
                .filter(|(own, theirs)| !mean_alike(own, theirs))
                .try_for_each(|(a, b)| check_fields(a, b))?;
        }
        _ => {}
    }
    let visit = |expr: &Expr| check_operands(expr, schema).map(|()| TreeNodeRecursion::Continue);
    plan.apply_expressions(|expr| expr.apply(visit)).map(drop)
}

fn mean_alike(own: &Field, theirs: &Field) -> bool {
    Meaning::of(own) == Meaning::of(theirs) && own.data_type() == theirs.data_type()
}

fn check_operands(expr: &Expr, schema: &DFSchema) -> Result<()> {
    let against =
        |own: &Expr, others: Vec<&Expr>| others.iter().try_for_each(|other| check_pair(own, other, schema));
    let within = |own: &Expr, query: &LogicalPlan| {
        field_of(own, schema).map_or(Ok(()), |own| check_fields(&own, query.schema().field(0)))
    };
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, right, .. }) => check_pair(left, right, schema)?,
        Expr::InList(list) => against(&list.expr, list.list.iter().collect())?,
        Expr::Between(between) => against(&between.expr, vec![&between.low, &between.high])?,
        Expr::InSubquery(test) => within(&test.expr, &test.subquery.subquery)?,
        Expr::SetComparison(test) => within(&test.expr, &test.subquery.subquery)?,
        Expr::Case(case) => {
            let tested = || case.when_then_expr.iter().map(|(when, _)| &**when).collect();
            case.expr.iter().try_for_each(|own| against(own, tested()))?;
        }
        Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field })
            if field.data_type().is_string() =>
        {
            if let Some(own) = field_of(expr, schema).filter(|own| needs_spelling(own)) {
                return Err(to_datafusion(Error::Usage(format!(
                    "cannot cast {:?} ({}) to text: SQL would give how it is stored; CSV output has its text",
                    own.name(),
                    type_name(&own)
                ))));
            }
        }
        _ => {}
    }
    let fields = chosen_fields(expr, schema);
    let mut others = fields.iter().filter(|other| !mean_alike(&fields[0], other));
    others.try_for_each(|other| check_fields(&fields[0], other))
}

fn check_pair(left: &Expr, right: &Expr, schema: &DFSchema) -> Result<()> {
    let Some((own, theirs)) = field_of(left, schema).zip(field_of(right, schema)) else { return Ok(()) };
    // A constant is read in the column's type, which is a time of day all the same.
    let is_time =
        |column: &Field, other: &Expr| Meaning::of(column) == Meaning::UtcTime && !other.any_column_refs();
    if is_time(&own, right) || is_time(&theirs, left) { Ok(()) } else { check_fields(&own, &theirs) }
}

fn check_fields(own: &Field, theirs: &Field) -> Result<()> {
    if compare_as_stored(own, theirs) {
        let mut inside = children(own.data_type()).into_iter().zip(children(theirs.data_type()));
        return inside.try_for_each(|(own, theirs)| check_fields(&own, &theirs));
    }
    Err(to_datafusion(Error::Usage(format!(
        "cannot compare or combine {:?} ({}) with {:?} ({}): SQL would see only how they are stored; cast them to \
         that type if it is what you mean, or use runjoin join",
        own.name(),
        type_name(own),
        theirs.name(),
        type_name(theirs)
    ))))
}
