//! The operator through SQL and through plans built by hand.

mod fuzz;
mod kinds;
mod order;
mod resources;

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::datasource::MemTable;
use datafusion::physical_plan::{ExecutionPlan, collect, displayable};
use datafusion::prelude::{SessionConfig, SessionContext};
use runjoin_testkit::{Value, read};

/// A session of three partitions with runjoin, after `SET` with each of `settings`.
async fn session(settings: &[&str]) -> SessionContext {
    let context = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(3));
    runjoin_datafusion::enable(&context);
    for setting in settings {
        context.sql(&format!("SET {setting}")).await.unwrap();
    }
    context
}

/// Each way in which the operator can run.
const WAYS: [&[&str]; 5] = [
    &[],
    &["runjoin.strategy = 'merge'"],
    &["runjoin.partitioned = true"],
    &["datafusion.optimizer.prefer_hash_join = false"],
    &["datafusion.execution.target_partitions = 1", "datafusion.execution.batch_size = 2"],
];

/// A table with a partition for each batch.
fn table(batches: Vec<RecordBatch>) -> MemTable {
    MemTable::try_new(batches[0].schema(), batches.into_iter().map(|batch| vec![batch]).collect()).unwrap()
}

async fn plan(context: &SessionContext, query: &str) -> Arc<dyn ExecutionPlan> {
    context.sql(query).await.unwrap().create_physical_plan().await.unwrap()
}

fn text(plan: &Arc<dyn ExecutionPlan>) -> String {
    displayable(&**plan).indent(true).to_string()
}

/// The rows of `query` as they come, and the plan once it has run.
async fn run(context: &SessionContext, query: &str) -> (Vec<Vec<Value>>, String) {
    let plan = plan(context, query).await;
    let batches =
        collect(plan.clone(), context.task_ctx()).await.unwrap_or_else(|error| panic!("{query}: {error}"));
    (read::rows(&batches), text(&plan))
}

/// The rows of `query`, sorted, which runjoin must have had a part in.
async fn joined(context: &SessionContext, query: &str) -> Vec<Vec<Value>> {
    let (mut rows, plan) = run(context, query).await;
    assert!(plan.contains("RunjoinExec") && !plan.contains("JoinExec"), "{query}\n{plan}");
    rows.sort();
    rows
}
