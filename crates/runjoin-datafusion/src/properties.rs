//! What the operator needs of its inputs, and what it promises of its output.

use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::common::{JoinType, Result};
use datafusion::physical_expr::equivalence::{ProjectionMapping, join_equivalence_properties};
use datafusion::physical_expr::expressions::CastExpr;
use datafusion::physical_expr::{
    Distribution, EquivalenceProperties, PhysicalExprRef, PhysicalSortExpr, add_offset_to_physical_sort_exprs,
};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, EvaluationType, SchedulingType};
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::joins::utils::adjust_right_output_partitioning;
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, InputDistributionRequirements, Partitioning, PlanProperties,
};
use runjoin::embedding::Nulls;
use runjoin::{Side, Sides};
use runjoin_arrays::runs::value_type;

use crate::exec::Mode;

pub fn input(join: &HashJoinExec, side: Side) -> &Arc<dyn ExecutionPlan> {
    Sides { left: join.left(), right: join.right() }[side]
}

pub fn keys(join: &HashJoinExec, side: Side) -> impl Iterator<Item = &PhysicalExprRef> {
    join.on().iter().map(move |(left, right)| Sides { left, right }[side])
}

/// The keys of one input, ascending.
pub fn key_order(join: &HashJoinExec, side: Side, nulls: Nulls) -> Vec<PhysicalSortExpr> {
    let options = SortOptions { descending: false, nulls_first: nulls == Nulls::First };
    keys(join, side).map(|key| PhysicalSortExpr::new(key.clone(), options)).collect()
}

/// The input that has a row in every output row, if one has.
fn leading_side(join: &HashJoinExec) -> Option<Side> {
    use JoinType::*;
    match join.join_type() {
        Inner | Left | LeftSemi | LeftAnti | LeftMark => Some(Side::Left),
        Right | RightSemi | RightAnti | RightMark => Some(Side::Right),
        Full => None,
    }
}

/// Whether each piece of the other input can be joined with all of `side`, knowing nothing of the other pieces.
pub fn can_broadcast(join: &HashJoinExec, side: Side) -> bool {
    *join.join_type() == JoinType::Inner || leading_side(join) == Some(side.other())
}

/// The input by whose keys a merge gives its rows without having to sort them, if there is one.
pub fn ordering_side(join: &HashJoinExec) -> Option<Side> {
    leading_side(join).filter(|_| !(join.filter().is_some() && join.join_type().is_outer()))
}

pub fn required_distribution(join: &HashJoinExec, mode: Mode) -> InputDistributionRequirements {
    // A shuffle's hash depends on the layout, so equal keys meet only if both sides have the plain one.
    let by_key = |&side: &Side| {
        let plain = |key: &PhysicalExprRef| match key.data_type(&input(join, side).schema()) {
            Ok(given) if value_type(&given) != &given => {
                Arc::new(CastExpr::new(key.clone(), value_type(&given).clone(), None))
            }
            _ => key.clone(),
        };
        Distribution::KeyPartitioned(keys(join, side).map(plain).collect())
    };
    match mode {
        Mode::Partitioned => {
            InputDistributionRequirements::co_partitioned(Side::ALL.iter().map(by_key).collect())
        }
        Mode::Shared { .. } => {
            InputDistributionRequirements::new(vec![Distribution::UnspecifiedDistribution; 2])
        }
        Mode::Broadcast(small) => {
            let Sides { left, right } =
                Sides::with(small, Distribution::SinglePartition, Distribution::UnspecifiedDistribution);
            InputDistributionRequirements::new(vec![left, right])
        }
        Mode::Single | Mode::Sorted(_) => {
            InputDistributionRequirements::new(vec![Distribution::SinglePartition; 2])
        }
    }
}

pub fn of_output(join: &HashJoinExec, mode: Mode) -> Result<PlanProperties> {
    let (kind, schemas) = (*join.join_type(), Sides::from_fn(|side| input(join, side).schema()));
    let right_offset = if kind == JoinType::Right { schemas.left.fields().len() } else { 0 };
    let partitions_of = |side| input(join, side).output_partitioning().partition_count();
    let mut partitioning = match (mode, leading_side(join)) {
        (Mode::Shared { partitions }, _) => Partitioning::UnknownPartitioning(partitions),
        (Mode::Broadcast(small), _) => Partitioning::UnknownPartitioning(partitions_of(small.other())),
        (Mode::Single | Mode::Sorted(_), _) => Partitioning::UnknownPartitioning(1),
        (Mode::Partitioned, Some(Side::Left)) => join.left().output_partitioning().clone(),
        (Mode::Partitioned, Some(Side::Right)) => {
            adjust_right_output_partitioning(join.right().output_partitioning(), right_offset)?
        }
        (Mode::Partitioned, None) => Partitioning::UnknownPartitioning(partitions_of(Side::Left)),
    };

    // Nothing that is known of an input holds once nulls stand in for its rows.
    let known = |side: Side| match kind == JoinType::Inner || leading_side(join) == Some(side) {
        true => input(join, side).equivalence_properties().clone(),
        false => EquivalenceProperties::new(schemas[side].clone()),
    };
    let has_one_type = |(left, right): &(PhysicalExprRef, PhysicalExprRef)| {
        left.data_type(&schemas.left).ok() == right.data_type(&schemas.right).ok()
    };
    let alike: Vec<_> = join.on().iter().filter(|&pair| has_one_type(pair)).cloned().collect();
    let (left, right, schema) = (known(Side::Left), known(Side::Right), join.join_schema());
    let mut equivalences =
        join_equivalence_properties(left, right, &kind, schema.clone(), &[false, false], None, &alike)?;
    match (mode, ordering_side(join)) {
        (Mode::Shared { .. } | Mode::Broadcast(_), _) => equivalences.clear_per_partition_constants(),
        (Mode::Sorted(nulls), Some(side)) => {
            equivalences.add_ordering(add_offset_to_physical_sort_exprs(
                key_order(join, side, nulls),
                right_offset as isize,
            )?);
        }
        _ => {}
    }
    if let Some(projection) = &join.projection {
        let mapping = ProjectionMapping::from_indices(projection, schema)?;
        partitioning = partitioning.project(&mapping, &equivalences);
        equivalences = equivalences.project(&mapping, join.schema());
    }
    let properties =
        PlanProperties::new(equivalences, partitioning, EmissionType::Both, Boundedness::Bounded);
    Ok(properties
        .with_evaluation_type(EvaluationType::Eager)
        .with_scheduling_type(SchedulingType::Cooperative))
}
