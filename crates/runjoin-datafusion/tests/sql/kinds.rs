use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, Float64Array, Int32Array, Int64Array, RecordBatch, RunArray, StringArray,
};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::physical_plan::collect;
use datafusion::prelude::SessionContext;
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};
use datafusion_proto::physical_plan::DefaultPhysicalExtensionCodec;
use runjoin_datafusion::RunjoinCodec;
use runjoin_testkit::{Value, read};

use crate::{WAYS, joined, plan, run, session, table, text};

const TABLES: [&str; 2] = [
    "CREATE TABLE a AS SELECT nullif(value % 23, 7) k, nullif(value % 5, 4) x, 'a' || value s FROM range(200)",
    "CREATE TABLE b AS SELECT CAST(nullif(value % 17 + 10, 12) AS INT) k, nullif(value % 4, 0) y FROM range(40)",
];

const QUERIES: [&str; 18] = [
    "SELECT * FROM a JOIN b ON a.k = b.k",
    "SELECT s, y FROM a LEFT JOIN b ON a.k = b.k AND x < y",
    "SELECT s, b.k, a.k FROM a RIGHT JOIN b ON a.k = b.k AND x < y",
    "SELECT * FROM a FULL JOIN b ON a.k = b.k AND x <> y",
    "SELECT * FROM a FULL JOIN b USING (k)",
    "SELECT count(*) FROM a JOIN b ON a.k + 1 = b.k * 2 AND x = y",
    "SELECT * FROM a JOIN b ON a.k IS NOT DISTINCT FROM b.k",
    "SELECT * FROM a LEFT JOIN b ON a.k = b.k AND (x IS NOT DISTINCT FROM y)",
    "SELECT * FROM a WHERE EXISTS (SELECT 1 FROM b WHERE a.k = b.k AND y > x)",
    "SELECT * FROM b WHERE EXISTS (SELECT 1 FROM a WHERE a.k = b.k AND y > x + 2)",
    "SELECT * FROM a WHERE NOT EXISTS (SELECT 1 FROM b WHERE a.k = b.k AND y > x)",
    "SELECT * FROM b WHERE NOT EXISTS (SELECT 1 FROM a WHERE a.k = b.k)",
    "SELECT s FROM a WHERE x = 1 OR EXISTS (SELECT 1 FROM b WHERE a.k = b.k AND y > x)",
    "SELECT * FROM b WHERE y = 1 OR k IN (SELECT k FROM a)",
    "SELECT s FROM a WHERE k NOT IN (SELECT k FROM b WHERE k IS NOT NULL)",
    "SELECT a.k, sum(c.x) FROM a JOIN b ON a.k = b.k JOIN a c ON c.k = b.k GROUP BY a.k",
    "SELECT s, y FROM a LEFT JOIN (SELECT * FROM b WHERE y = 2) b ON a.k = b.k",
    "WITH RECURSIVE r AS (SELECT 10 n UNION ALL SELECT n + 1 FROM r JOIN (SELECT DISTINCT k FROM a) d ON n = d.k) SELECT * FROM r",
];

async fn with_tables(settings: &[&str]) -> SessionContext {
    let context = session(settings).await;
    for statement in TABLES {
        context.sql(statement).await.unwrap();
    }
    context
}

#[tokio::test(flavor = "multi_thread")]
async fn every_join_type_agrees_with_datafusion() {
    let stock = with_tables(&["runjoin.enabled = false"]).await;
    let mut plans = String::new();
    for way in WAYS {
        let context = with_tables(way).await;
        for query in QUERIES {
            let (mut expected, stock_plan) = run(&stock, query).await;
            expected.sort();
            assert!(!expected.is_empty() && !stock_plan.contains("Runjoin"), "{query}");
            assert_eq!(joined(&context, query).await, expected, "{query} with {way:?}");
            plans += &text(&plan(&context, query).await);
        }
    }
    for kind in "Inner Left Right Full LeftSemi RightSemi LeftAnti RightAnti LeftMark RightMark".split(' ') {
        assert!(plans.contains(&format!("join_type={kind},")), "no query is a {kind} join");
    }
}

#[tokio::test]
async fn plans_survive_the_codec() {
    let codec = RunjoinCodec::new(Arc::new(DefaultPhysicalExtensionCodec {}));
    for way in [WAYS[0], WAYS[2]] {
        let context = with_tables(way).await;
        for query in &QUERIES[..17] {
            let sent = plan(&context, query).await;
            let bytes = physical_plan_to_bytes_with_extension_codec(sent.clone(), &codec).unwrap();
            let received =
                physical_plan_from_bytes_with_extension_codec(&bytes, &context.task_ctx(), &codec).unwrap();
            let joins = |plan| text(plan).lines().filter(|line| line.contains("Runjoin")).collect::<String>();
            assert_eq!(joins(&received), joins(&sent));
            let mut rows = read::rows(&collect(received, context.task_ctx()).await.unwrap());
            rows.sort();
            assert_eq!(rows, joined(&context, query).await, "{query}");
        }
    }
}

#[tokio::test]
async fn nulls_in_conditions_and_in_not_in() {
    let left = "(VALUES (4, 1), (6, 2), (NULL, 3)) l(x, c)";
    let not_in = |right: &str, condition: &str| {
        format!(
            "SELECT c FROM {left} WHERE x NOT IN (SELECT y FROM (VALUES {right}) r(y, d) WHERE {condition})"
        )
    };
    let cases = [
        (not_in("(4, 1), (NULL, 1)", "d = 1"), vec![]),
        (not_in("(4, 1), (NULL, 1)", "d = 9"), vec![1, 2, 3]),
        (not_in("(4, 1), (NULL, 2)", "d = 1"), vec![2]),
        (not_in("(4, 1), (NULL, 1)", "d = 1") + " OR c = 1", vec![1]),
 (not_in("(4, 1), (NULL, 2)", "d = 1") + " OR c > 7", vec![2]),
 (not_in("(4, 1), (NULL, 2)", "d = 9") + " OR c > 7", vec![1, 2, 3]),
 (not_in("(5, 1), (NULL, 2)", "d = c") + " OR c > 7", vec![1, 3]),
 // The null counts only against the first row, and for the last the subquery is empty.
        (not_in("(5, 3), (NULL, 2)", "d > c"), vec![2, 3]),
        (not_in("(6, 9), (NULL, 0)", "d > c"), vec![1]),
        ("SELECT c FROM (VALUES (1, 5, 1)) l(k, x, c) WHERE NOT EXISTS (SELECT 1 FROM (VALUES (1, 1), (1, 9)) r(k, y) WHERE l.k = r.k AND y > x)".into(), vec![]),
        ("SELECT count(*) FROM (VALUES (1, CAST(NULL AS INT))) l(k, x) FULL JOIN (VALUES (1, 8)) r(k, y) ON l.k = r.k AND x < y".into(), vec![2]),
    ];
    for way in WAYS {
        let context = session(way).await;
        for (query, expected) in &cases {
            let expected: Vec<_> = expected.iter().map(|&number: &i64| vec![Value::int(number)]).collect();
            assert_eq!(joined(&context, query).await, expected, "{query} with {way:?}");
        }
    }
}

async fn register(context: &SessionContext, name: &str, keys: ArrayRef) {
    let rows = Arc::new(Int64Array::from_iter_values(0..keys.len() as i64));
    let batch = RecordBatch::try_from_iter_with_nullable([("k", keys, true), ("n", rows, true)]).unwrap();
    context
        .register_table(name, Arc::new(table(vec![batch.slice(0, 2), batch.slice(2, batch.num_rows() - 2)])))
        .unwrap();
}

#[tokio::test]
async fn keys_meet_whatever_their_layout() {
    let plain: ArrayRef = Arc::new(StringArray::from(vec![Some("elm"), Some("elm"), None, Some("oak")]));
    let runs = RunArray::try_new(&Int32Array::from(vec![2, 3, 4]), &plain.slice(1, 3)).unwrap();
    let dictionary = DataType::Dictionary(DataType::Int8.into(), DataType::Utf8.into());
    let layouts = [
        Arc::new(runs),
        cast(&plain, &dictionary).unwrap(),
        cast(&plain, &DataType::Utf8View).unwrap(),
        plain,
    ];
    for way in WAYS {
        for left in &layouts {
            for right in &layouts {
                let context = session(way).await;
                register(&context, "l", left.clone()).await;
                register(&context, "r", right.clone()).await;
                for (join, rows) in [
                    ("JOIN r ON l.k = r.k", 5),
                    ("FULL JOIN r ON l.k = r.k", 7),
                    ("LEFT JOIN r ON l.k = r.k AND l.n < r.n", 4),
                    (", r WHERE l.k = r.k", 5),
                    ("WHERE k NOT IN (SELECT k FROM r WHERE n < 2)", 1),
                ] {
                    let found = joined(&context, &format!("SELECT * FROM l {join}")).await;
                    assert_eq!(
                        found.len(),
                        rows,
                        "{join}: {} with {}, {way:?}",
                        left.data_type(),
                        right.data_type()
                    );
                }
            }
        }
    }
}

#[tokio::test]
async fn floats_compare_as_datafusion_has_them() {
    let keys =
        Arc::new(Float64Array::from(vec![Some(0.0), Some(-0.0), Some(f64::NAN), Some(-f64::NAN), None]));
    for way in WAYS {
        let context = session(way).await;
        register(&context, "t", keys.clone()).await;
        // A comparison that is no join's key.
        let (mut expected, _) =
            run(&context, "SELECT l.n, r.n FROM t l, t r WHERE (l.k = r.k) OR l.n > r.n + 9").await;
        expected.sort();
        assert_eq!(joined(&context, "SELECT l.n, r.n FROM t l JOIN t r ON l.k = r.k").await, expected);
        assert_eq!(expected.len(), 6);
    }
}

#[tokio::test]
async fn joins_with_no_equality_stay_datafusions() {
    let (rows, plan) = run(&with_tables(&[]).await, "SELECT * FROM b l JOIN b r ON l.k < r.k").await;
    assert!(!rows.is_empty() && plan.contains("NestedLoopJoinExec") && !plan.contains("Runjoin"), "{plan}");
}

#[tokio::test]
async fn errors_of_inputs_and_conditions_reach_the_query() {
    let context = with_tables(&[]).await;
    for query in [
        "SELECT * FROM a JOIN b ON a.k = b.k AND y / x > 0",
        "SELECT * FROM (SELECT k, 1 / x FROM a) a JOIN b USING (k)",
    ] {
        let error = collect(plan(&context, query).await, context.task_ctx()).await.unwrap_err();
        assert!(error.to_string().contains("Divide by zero"), "{error}");
    }
}
