//! What a plan needs in order to be right when each partition runs in a process of its own.

use std::sync::Arc;

use ballista_core::config::BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK;
use ballista_core::extension::SessionConfigExt;
use datafusion::common::JoinType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::joins::NestedLoopJoinExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, replace_children_if_necessary};
use datafusion::prelude::SessionConfig;

type PhysicalPlan = Arc<dyn ExecutionPlan>;

/// The client submits a finished physical plan, so Ballista's adaptive planner never sees it.
pub fn planning_config(partitions: usize) -> SessionConfig {
    SessionConfig::new_with_ballista()
        .with_target_partitions(partitions)
        // Ballista prefers the merge join, which can spill but sorts both sides whether or not it has to.
        .set_bool("datafusion.optimizer.prefer_hash_join", true)
        // A task then takes one slot of an executor, and one slot's share of its memory.
        .set_usize(BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK, 1)
}

/// Replaces the operators that go wrong as separate tasks.
#[derive(Debug)]
pub struct FitForTasks;

impl PhysicalOptimizerRule for FitForTasks {
    fn optimize(&self, plan: PhysicalPlan, _: &ConfigOptions) -> Result<PhysicalPlan> {
        plan.transform_up(gather_for_nested_loop).data()
    }

    fn name(&self) -> &str {
        "fit_for_tasks"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Makes one task of a nested-loop join that must know which left rows matched.
///
/// Its partitions share that knowledge through memory, so as separate tasks each would give the rows that it
/// alone did not match.
fn gather_for_nested_loop(node: PhysicalPlan) -> Result<Transformed<PhysicalPlan>> {
    use JoinType::{Full, Left, LeftAnti, LeftMark, LeftSemi};
    match node.downcast_ref::<NestedLoopJoinExec>() {
        Some(join)
            if matches!(join.join_type(), Left | Full | LeftSemi | LeftAnti | LeftMark)
                && join.right().output_partitioning().partition_count() > 1 =>
        {
            let right = Arc::new(CoalescePartitionsExec::new(join.right().clone()));
            // The scheduler removes a gathering that nothing requires. A limit does, even one with no bound.
            let inputs = vec![join.left().clone(), Arc::new(GlobalLimitExec::new(right, 0, None))];
            replace_children_if_necessary(node, inputs).map(Transformed::yes)
        }
        _ => Ok(Transformed::no(node)),
    }
}
