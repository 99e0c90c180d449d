//! The optimizer rule that puts a [`RunjoinExec`] in the place of each equi-join.

mod equalities;
mod keys;
mod not_in;
mod unknown;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::joins::{
    HashJoinExec, HashJoinExecBuilder, NestedLoopJoinExec, SortMergeJoinExec,
};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use runjoin::embedding::Nulls;
use runjoin::{Side, Strategy};

pub use keys::KeysOfAnyLayout;
pub use unknown::UnknownMembership;

use crate::RunjoinConfig;
use crate::exec::{Mode, RunjoinExec, Settings};
use crate::properties::{can_broadcast, input, key_order};
use crate::run::{compares_as_stored, rows};

/// Looking keys up among this few costs less than merging the other side's partitions into one order.
const FEW_ROWS: usize = 1 << 15;

#[derive(Debug)]
pub struct UseRunjoin;

impl PhysicalOptimizerRule for UseRunjoin {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        options: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let config = RunjoinConfig::of(options);
        if !config.enabled {
            return Ok(plan);
        }
        let plan = plan.transform_up(not_in::split_if_correlated).data()?;
        let mut joins = 0;
        plan.apply(|node| {
            joins += usize::from(equi_join(node)?.is_some());
            Ok(TreeNodeRecursion::Continue)
        })?;
        let replace = |node: Arc<dyn ExecutionPlan>| {
            let Some(join) = equi_join(&node)? else { return Ok(Transformed::no(node)) };
            let (join, mode) = choose_mode(join, &config, options)?;
            let settings = Settings { mode, strategy: config.strategy, joins };
            Ok(Transformed::yes(Arc::new(RunjoinExec::new(join, settings)?) as _))
        };
        plan.transform_up(replace).data()
    }

    fn name(&self) -> &str {
        "runjoin"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// What `node` asks for, if it is a join with an equality, of inputs that end.
fn equi_join(node: &Arc<dyn ExecutionPlan>) -> Result<Option<HashJoinExec>> {
    if node.boundedness().is_unbounded() {
        return Ok(None);
    }
    let builder =
        if let Some(join) = node.downcast_ref::<HashJoinExec>().filter(|join| join.fetch().is_none()) {
            join.builder().reset_state()
        } else if let Some(join) = node.downcast_ref::<SortMergeJoinExec>() {
            HashJoinExecBuilder::new(
                join.left().clone(),
                join.right().clone(),
                join.on().to_vec(),
                join.join_type(),
            )
            .with_filter(join.filter().clone())
            .with_null_equality(join.null_equality())
        } else if let Some(join) = node.downcast_ref::<NestedLoopJoinExec>() {
            let Some(builder) = equalities::as_keys(join)? else { return Ok(None) };
            builder
        } else {
            return Ok(None);
        };
    builder.build().map(Some)
}

/// A side so small that a copy for every partition moves fewer rows than a shuffle would. An estimate that is too
/// low only costs time, since each join spills if it must.
fn side_to_broadcast(join: &HashJoinExec, options: &ConfigOptions) -> Option<Side> {
    let estimate = |side| rows(input(join, side), None).get_value().copied();
    Side::ALL.iter().copied().find(|&side| {
        let (Some(small), Some(large)) = (estimate(side), estimate(side.other())) else { return false };
        can_broadcast(join, side)
            && small < options.optimizer.hash_join_single_partition_threshold_rows
            && small.saturating_mul(options.execution.target_partitions) < large
    })
}

/// The mode, and the join with its keys in the order that the mode needs.
fn choose_mode(
    join: HashJoinExec,
    config: &RunjoinConfig,
    options: &ConfigOptions,
) -> Result<(HashJoinExec, Mode)> {
    let unordered = match (config.partitioned, join.null_aware) {
        (false, _) => Mode::Shared { partitions: options.execution.target_partitions },
        (true, false) => side_to_broadcast(&join, options).map_or(Mode::Partitioned, Mode::Broadcast),
        // One null on the right decides every row on the left.
        (true, true) => Mode::Single,
    };
    let inputs = [join.left(), join.right()];
    let is_spread = inputs.iter().any(|input| input.output_partitioning().partition_count() > 1);
    let is_lopsided = inputs.iter().any(|input| matches!(rows(input, None), Precision::Exact(..=FEW_ROWS)));
    let may_merge = match config.strategy {
        Strategy::Hash => false,
        Strategy::Merge => true,
        _ => !(is_spread && is_lopsided),
    };
    let are_ordered = inputs.iter().all(|input| input.output_ordering().is_some());
    if config.partitioned || join.null_aware || !may_merge || !are_ordered {
        return Ok((join, unordered));
    }

    let left_keys: Vec<PhysicalExprRef> = join.on().iter().map(|(left, _)| left.clone()).collect();
    let (_, places) = join.left().equivalence_properties().find_longest_permutation(&left_keys)?;
    let schema = join.left().schema();
    let is_plain = |key: &PhysicalExprRef| {
        key.data_type(&schema).is_ok_and(|key| compares_as_stored(&key) && !key.is_nested())
    };
    if places.len() < left_keys.len() || !left_keys.iter().all(is_plain) {
        return Ok((join, unordered));
    }
    let reordered =
        join.builder().with_on(places.iter().map(|&key| join.on()[key].clone()).collect()).build()?;
    for nulls in [Nulls::Last, Nulls::First] {
        let holds = |input: &Arc<dyn ExecutionPlan>, side| {
            input.equivalence_properties().ordering_satisfy(key_order(&reordered, side, nulls))
        };
        if holds(join.left(), Side::Left)? && holds(join.right(), Side::Right)? {
            return Ok((reordered, Mode::Sorted(nulls)));
        }
    }
    Ok((join, unordered))
}
