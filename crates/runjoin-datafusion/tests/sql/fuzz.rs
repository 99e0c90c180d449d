//! The engine's fuzzer, through SQL.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::physical_plan::collect;
use runjoin::{JoinKind, Side, Sides};
use runjoin_arrays::runs::value_type;
use runjoin_testkit::fuzz::{Case, Expected};
use runjoin_testkit::generate::Gen;
use runjoin_testkit::{Value, read, seeds};

use crate::{WAYS, session, table, text};

const REGULAR_SEEDS: u64 = 250;

/// Whether DataFusion compares these types by exact value, as the oracle does.
fn is_exact([left, right]: [&DataType; 2]) -> bool {
    let is_narrow = |of: &DataType| of.is_integer() && of != &DataType::UInt64;
    let is_same = left == right && !left.is_floating() && !left.is_nested() && !left.is_null();
    is_same || (is_narrow(left) && is_narrow(right)) || (left.is_string() && right.is_string())
}

fn query(case: &Case) -> String {
    let equals = if case.options.nulls_equal { "IS NOT DISTINCT FROM" } else { "=" };
    let keys: Vec<_> =
        case.options.on.iter().map(|key| format!("(l.{} {equals} r.{})", key.left, key.right)).collect();
    let on = keys.join(" AND ");
    match case.options.kind {
        JoinKind::Semi => format!("SELECT * FROM l WHERE EXISTS (SELECT 1 FROM r WHERE {on})"),
        JoinKind::Anti => format!("SELECT * FROM l WHERE NOT EXISTS (SELECT 1 FROM r WHERE {on})"),
        JoinKind::Mark => {
            format!("SELECT * FROM l WHERE random() > 2 OR EXISTS (SELECT 1 FROM r WHERE {on})")
        }
        kind => format!("SELECT * FROM l {kind} JOIN r ON {on}"),
    }
}

async fn check(seed: u64) -> Result<(), String> {
    let mut random = Gen::new(seed);
    let types = |case: &Case, side: Side| {
        let schema = case.tables[side].schema.clone();
        case.key_columns(side).into_iter().map(move |key| value_type(schema.field(key).data_type()).clone())
    };
    let is_comparable = |case: &Case| {
        types(case, Side::Left).zip(types(case, Side::Right)).all(|(left, right)| is_exact([&left, &right]))
    };
    let way = WAYS[seed as usize % WAYS.len()];
    // DataFusion's own shuffle fails on these: on codes under nulls, in a debug build, and on values of no bytes.
    let can_shuffle = |case: &Case| {
        !["Dictionary(", "FixedSizeBinary(0)", "FixedSizeList(0"]
            .iter()
            .any(|name| case.to_string().contains(name))
    };
    let is_usable = |case: &Case| is_comparable(case) && (way != WAYS[2] || can_shuffle(case));
    let mut case =
        std::iter::repeat_with(|| Case::random(&mut random)).find(is_usable).expect("it is endless");
    case.options.condition = None;
    let (query, kind) = (query(&case), case.options.kind);
    let widths = Sides::from_fn(|side| case.tables[side].schema.fields().len());
    let cells = |side: Side, row: Option<usize>| {
        row.map_or_else(|| vec![Value::Null; widths[side]], |row| case.tables[side].rows[row].clone())
    };
    let pairs = Expected::of(&case)?.answer().pairs.clone();
    let mut expected: Vec<Vec<Value>> = (pairs.into_iter())
        .filter(|pair| kind != JoinKind::Mark || pair.right.is_some())
        .map(|pair| match kind.gives_pairs() {
            true => [cells(Side::Left, pair.left), cells(Side::Right, pair.right)].concat(),
            false => cells(Side::Left, pair.left),
        })
        .collect();
    expected.sort();

    let context = session(way).await;
    for (name, side) in [("l", Side::Left), ("r", Side::Right)] {
        let mut batches = case.tables[side].batches.clone();
        batches.push(datafusion::arrow::array::RecordBatch::new_empty(case.tables[side].schema.clone()));
        context.register_table(name, Arc::new(table(batches))).map_err(|error| error.to_string())?;
    }
    let failed = |error| format!("{error}\n{query} with {way:?}\n{case}");
    let plan = context.sql(&query).await.map_err(failed)?.create_physical_plan().await.map_err(failed)?;
    let mut rows = read::rows(&collect(plan.clone(), context.task_ctx()).await.map_err(failed)?);
    rows.sort();
    match rows == expected && !text(&plan).contains("JoinExec") {
        true => Ok(()),
        false => Err(format!(
            "{} rows for {}: {query} with {way:?}\n{}\n{case}",
            rows.len(),
            expected.len(),
            text(&plan)
        )),
    }
}

#[test]
fn joins_agree_with_the_oracle() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    seeds::check_each(seeds::chosen(0..REGULAR_SEEDS), |seed| runtime.block_on(check(seed)));
}
