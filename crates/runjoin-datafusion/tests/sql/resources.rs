use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::memory_pool::{FairSpillPool, GreedyMemoryPool, MemoryPool};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::{collect, execute_stream};
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::StreamExt;
use runjoin_testkit::Value;

use crate::{joined, plan, run, session};

const POOL_BYTES: usize = 16 << 20;
const LARGE: &str = "SELECT count(*), count(b.value), sum(a.value) FROM range(600000) a LEFT JOIN range(600000) b \
                     ON a.value * 1000003 = b.value * 1000003 AND a.value + b.value < 600000";

fn limited(pool: Arc<dyn MemoryPool>, disk: DiskManagerMode) -> SessionContext {
    let runtime = RuntimeEnvBuilder::new()
        .with_memory_pool(pool)
        .with_disk_manager_builder(DiskManagerBuilder::default().with_mode(disk));
    let context = SessionContext::new_with_config_rt(
        SessionConfig::new().with_target_partitions(2),
        runtime.build_arc().unwrap(),
    );
    runjoin_datafusion::enable(&context);
    context
}

/// Fails if the join's threads never give their memory and files back.
async fn until_all_is_returned(context: &SessionContext) {
    let (runtime, started) = (context.runtime_env(), Instant::now());
    while runtime.memory_pool.reserved() > 0 || runtime.disk_manager.used_disk_space() > 0 {
        assert!(started.elapsed() < Duration::from_secs(120), "the join still runs");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_join_larger_than_the_pool_spills_and_says_so() {
    let pools: [Arc<dyn MemoryPool>; 2] =
        [Arc::new(GreedyMemoryPool::new(POOL_BYTES)), Arc::new(FairSpillPool::new(POOL_BYTES))];
    for pool in pools {
        let context = limited(pool, DiskManagerMode::OsTmpDirectory);
        let expected = [600_000i64, 300_000, 599_999 * 300_000].map(Value::int);
        assert_eq!(joined(&context, LARGE).await, [expected]);
        until_all_is_returned(&context).await;
    }
    let context = limited(Arc::new(GreedyMemoryPool::new(POOL_BYTES)), DiskManagerMode::OsTmpDirectory);
    let (rows, _) = run(&context, &format!("EXPLAIN ANALYZE {LARGE}")).await;
    let Value::Bytes(explained) = &rows[0][1] else { panic!("the plan is text") };
    let line = str::from_utf8(explained).unwrap().lines().find(|line| line.contains("RunjoinExec")).unwrap();
    for part in
        ["strategy=hash", "did not fit in memory", "output_rows=600", "left_rows=600", "spilled_bytes="]
    {
        assert!(line.contains(part), "{part} is not in {line}");
    }
    assert!(!line.contains("spill_count=0"), "{line}");
}

#[tokio::test]
async fn without_a_disk_it_is_refused() {
    let context = limited(Arc::new(GreedyMemoryPool::new(POOL_BYTES)), DiskManagerMode::Disabled);
    let error = collect(plan(&context, LARGE).await, context.task_ctx()).await.unwrap_err();
    assert!(error.to_string().contains("DiskManager is disabled"), "{error}");
    until_all_is_returned(&context).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_limit_or_a_drop_stops_a_join_that_would_never_end() {
    let context = session(&[]).await;
    let endless =
        "SELECT a.value FROM range(1000000000000) a JOIN range(1000) b ON a.value % 10 = b.value % 10";
    assert_eq!(joined(&context, &format!("{endless} LIMIT 5")).await.len(), 5);
    until_all_is_returned(&context).await;

    // This one gives no batch at which it could notice.
    let silent = plan(&context, &format!("{endless} AND a.value + b.value < 0")).await;
    let mut stream = execute_stream(silent, context.task_ctx()).unwrap();
    while context.runtime_env().memory_pool.reserved() == 0 {
        assert!(tokio::time::timeout(Duration::from_millis(20), stream.next()).await.is_err());
    }
    drop(stream);
    until_all_is_returned(&context).await;
}
