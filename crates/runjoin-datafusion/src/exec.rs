//! The operator.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{NullEquality, Result, Statistics, internal_datafusion_err, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{LexOrdering, OrderingRequirements, PhysicalExprRef};
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, InputDistributionRequirements, PlanProperties,
};
use parking_lot::Mutex;
use runjoin::embedding::Nulls;
use runjoin::{Report, Side, Strategy};

use crate::properties::{self, key_order};
use crate::run::{Findings, RunningJoin};

/// How the inputs' partitions become the output's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// One join reads all partitions, and its rows go to whichever of these asks first.
    Shared { partitions: usize },
    /// The inputs are shuffled by key, and each pair of partitions is a join of its own.
    Partitioned,
    /// As [`Self::Shared`], with this small side gathered into one partition. A cluster may then divide the other
    /// side's partitions among tasks, giving each the small side whole.
    Broadcast(Side),
    /// Each input is one partition.
    Single,
    /// Each input is one partition that ascends by the keys.
    Sorted(Nulls),
}

/// What planning has decided.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub mode: Mode,
    pub strategy: Strategy,
    /// How many joins the query has, which all want memory.
    pub joins: usize,
}

/// An equi-join done by runjoin.
#[derive(Debug)]
pub struct RunjoinExec {
    /// Never executed. It describes the join, and gives its schema, statistics and wire form.
    pub(crate) join: Arc<HashJoinExec>,
    pub(crate) settings: Settings,
    properties: Arc<PlanProperties>,
    pub(crate) findings: Arc<Findings>,
    /// Where partitions share a run, it is here for each partition that has yet to ask. It stops when nobody holds it.
    waiting: Mutex<Vec<Option<Arc<RunningJoin>>>>,
}

impl RunjoinExec {
    pub(crate) fn new(join: HashJoinExec, settings: Settings) -> Result<Self> {
        Ok(Self {
            properties: Arc::new(properties::of_output(&join, settings.mode)?),
            join: Arc::new(join),
            settings,
            findings: Arc::default(),
            waiting: Mutex::default(),
        })
    }

    /// The same operator for what a `HashJoinExec` has made of itself.
    pub(crate) fn like(plan: &Arc<dyn ExecutionPlan>, settings: Settings) -> Result<Arc<dyn ExecutionPlan>> {
        let join = plan
            .downcast_ref::<HashJoinExec>()
            .ok_or_else(|| internal_datafusion_err!("{} is no join", plan.name()))?;
        Ok(Arc::new(Self::new(join.builder().build()?, settings)?))
    }

    /// What each finished run did. Where the join keeps only its right input's rows, that is the report's left.
    pub fn reports(&self) -> Vec<Report> {
        self.findings.reports()
    }

    fn run_for(&self, partition: usize, context: Arc<TaskContext>) -> Result<Arc<RunningJoin>> {
        let new_run = || RunningJoin::new(self, partition, context).map(Arc::new);
        if self.settings.mode == Mode::Partitioned {
            return new_run();
        }
        let mut waiting = self.waiting.lock();
        // A partition that asks again starts the plan anew.
        if waiting.get(partition).is_none_or(Option::is_none) {
            *waiting = vec![Some(new_run()?); self.properties.partitioning.partition_count()];
        }
        match waiting.get_mut(partition).and_then(Option::take) {
            Some(run) => Ok(run),
            None => internal_err!("RunjoinExec has no partition {partition}"),
        }
    }

    fn details(&self) -> Vec<(&'static str, String)> {
        let join = &self.join;
        let mode = match self.settings.mode {
            Mode::Shared { .. } => "Shared",
            Mode::Partitioned => "Partitioned",
            Mode::Broadcast(Side::Left) => "BroadcastLeft",
            Mode::Broadcast(Side::Right) => "BroadcastRight",
            Mode::Single => "Single",
            Mode::Sorted(_) => "Sorted",
        };
        let list = |items: Vec<String>| format!("[{}]", items.join(", "));
        let on = join.on().iter().map(|(left, right)| format!("({left}, {right})"));
        let mut details = vec![
            ("mode", mode.into()),
            ("join_type", join.join_type().to_string()),
            ("on", list(on.collect())),
        ];
        details.extend(join.filter().map(|filter| ("filter", filter.expression().to_string())));
        let name = |&index: &usize| format!("{}@{index}", join.join_schema().field(index).name());
        details.extend(
            join.projection.as_ref().map(|columns| ("projection", list(columns.iter().map(name).collect()))),
        );
        details.extend(
            (join.null_equality() == NullEquality::NullEqualsNull).then(|| ("nulls_equal", "true".into())),
        );
        details.extend(join.null_aware.then(|| ("null_aware", "true".into())));
        details.extend(self.findings.details());
        details
    }
}

impl DisplayAs for RunjoinExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let details: Vec<_> =
            self.details().into_iter().map(|(name, value)| format!("{name}={value}")).collect();
        match format {
            DisplayFormatType::TreeRender => f.write_str(&details.join("\n")),
            _ => write!(f, "RunjoinExec: {}", details.join(", ")),
        }
    }
}

impl ExecutionPlan for RunjoinExec {
    fn name(&self) -> &str {
        "RunjoinExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        properties::required_distribution(&self.join, self.settings.mode)
    }

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        let Mode::Sorted(nulls) = self.settings.mode else { return vec![None; 2] };
        Side::ALL
            .iter()
            .map(|&side| LexOrdering::new(key_order(&self.join, side, nulls)).map(Into::into))
            .collect()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.join.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.join.apply_expressions(visit)
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let join = self.join.builder().recompute_properties().with_new_children(children)?.build()?;
        Ok(Arc::new(Self::new(join, self.settings)?))
    }

    fn try_swapping_with_projection(
        &self,
        projection: &ProjectionExec,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        // It comes back as the join alone, or under what is left of the projection.
        let Some(swapped) = self.join.try_swapping_with_projection(projection)? else { return Ok(None) };
        Ok(Some(match swapped.downcast_ref::<ProjectionExec>() {
            Some(rest) => Arc::new(ProjectionExec::try_new_with_schema_metadata(
                rest.expr().to_vec(),
                Self::like(rest.input(), self.settings)?,
                &rest.schema(),
            )?),
            None => Self::like(&swapped, self.settings)?,
        }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        Ok(self.run_for(partition, context)?.stream(partition))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.findings.metrics.clone_inner())
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![if partition.is_none() { ChildStats::At(None) } else { ChildStats::Skip }; 2]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        match args.partition() {
            None => self.join.statistics_from_inputs(inputs, args),
            Some(_) => Ok(Arc::new(Statistics::new_unknown(&self.schema()))),
        }
    }
}
