use std::sync::Arc;

use datafusion::arrow::array::{Int64Array, RecordBatch};
use datafusion::datasource::MemTable;
use datafusion::physical_plan::collect;
use datafusion::prelude::{SessionContext, col};

use crate::{joined, plan, run, session};

fn register(context: &SessionContext, name: &str, keys: Vec<Option<i64>>, nulls_first: bool) {
    let rows = Arc::new(Int64Array::from_iter_values(0..keys.len() as i64));
    let batch = RecordBatch::try_from_iter_with_nullable([
        ("k", Arc::new(Int64Array::from(keys)) as _, true),
        ("n", rows as _, true),
    ])
    .unwrap();
    let batches =
        (0..batch.num_rows()).step_by(700).map(|start| batch.slice(start, 700.min(batch.num_rows() - start)));
    let table = MemTable::try_new(batch.schema(), vec![batches.collect()]).unwrap();
    context
        .register_table(name, Arc::new(table.with_sort_order(vec![vec![col("k").sort(true, nulls_first)]])))
        .unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn sorted_inputs_are_merged_and_not_sorted_again() {
    for nulls_first in [false, true] {
        let contexts = [session(&[]).await, session(&["runjoin.enabled = false"]).await];
        for context in &contexts {
            for (name, step) in [("l", 2), ("r", 3)] {
                let mut keys: Vec<_> = (0..3000).map(|row| Some(row / 3 * step)).collect();
                keys.insert(if nulls_first { 0 } else { keys.len() }, None);
                register(context, name, keys, nulls_first);
            }
        }
        let nulls = if nulls_first { "FIRST" } else { "LAST" };
        for (join, key, is_free) in [
            ("JOIN r ON l.k = r.k", "l.k", true),
            ("JOIN r ON l.k = r.k AND l.n % 2 < r.n % 3", "r.k", true),
            ("LEFT JOIN r ON l.k = r.k", "l.k", true),
            ("RIGHT JOIN r ON l.k = r.k", "r.k", true),
            ("LEFT ANTI JOIN r ON l.k = r.k AND l.n % 2 < r.n % 2", "l.k", true),
            ("LEFT JOIN r ON l.k = r.k", "r.k", false),
            ("LEFT JOIN r ON l.k = r.k AND l.n % 3 < r.n % 2", "l.k", false),
            ("FULL JOIN r ON l.k = r.k", "l.k", false),
        ] {
            let query = format!("SELECT {key}, l.n FROM l {join} ORDER BY {key} NULLS {nulls}");
            let ((rows, plan), (mut expected, _)) =
                (run(&contexts[0], &query).await, run(&contexts[1], &query).await);
            assert!(plan.contains("mode=Sorted") && plan.contains("strategy=merge"), "{query}\n{plan}");
            assert_eq!(plan.contains("SortExec"), !is_free, "{query}\n{plan}");
            assert!(rows.iter().map(|row| &row[0]).eq(expected.iter().map(|row| &row[0])), "{query}");
            expected.sort();
            assert_eq!(joined(&contexts[0], &query).await, expected, "{query}");
        }
    }
}

#[tokio::test]
async fn a_breach_of_the_plans_order_is_an_error() {
    let context = session(&[]).await;
    register(&context, "l", vec![Some(3), Some(1), Some(2)], false);
    register(&context, "r", vec![Some(1), Some(2), Some(3)], false);
    let error = collect(plan(&context, "SELECT * FROM l JOIN r USING (k)").await, context.task_ctx())
        .await
        .unwrap_err();
    assert!(error.to_string().contains("guaranteed to be sorted"), "{error}");
}
