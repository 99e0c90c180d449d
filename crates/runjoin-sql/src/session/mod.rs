//! Statements, from their text to their rows.

mod direct;
mod meanings;
mod using;

use std::path::PathBuf;
use std::sync::Arc;

use ballista_core::optimizer::ballista_default_optimizer_rules;
use ballista_core::planner::scans_only_information_schema;
use datafusion::common::TableReference;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream_partitioned;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion::sql::parser::{DFParser, Statement};
use datafusion::sql::sqlparser::ast::Statement as Sql;
use datafusion::sql::sqlparser::dialect::dialect_from_str;
use runjoin::{Error, Result};
use runjoin_datafusion::RunjoinConfig;
use runjoin_io::ReadOptions;
use runjoin_runtime::workers::Workers;

use direct::DirectJoin;

use crate::cluster::{Client, FitForTasks};
use crate::error::from_datafusion;
use crate::output::{QueryRows, Results, is_view};
use crate::tables::{self, NamedTable};

/// Statements that have been parsed and not yet run.
pub struct Statements(Vec<Statement>);

impl Statements {
    /// How many of them give rows.
    pub fn results(&self) -> usize {
        self.0.iter().filter(|statement| gives_rows(statement)).count()
    }
}

fn gives_rows(statement: &Statement) -> bool {
    let Statement::Statement(sql) = statement else { return matches!(statement, Statement::Explain(_)) };
    match &**sql {
        Sql::Query(query) => query.body.as_select().is_none_or(|select| select.into.is_none()),
        Sql::Execute { .. }
        | Sql::Explain { .. }
        | Sql::ExplainTable { .. }
        | Sql::ShowColumns { .. }
        | Sql::ShowCreate { .. }
        | Sql::ShowFunctions { .. }
        | Sql::ShowTables { .. }
        | Sql::ShowVariable { .. } => true,
        _ => false,
    }
}

/// DataFusion's own readers and writers keep none of runjoin's rules for files.
fn refuse_files(statement: &Statement) -> Result<()> {
    match statement {
        Statement::CreateExternalTable(_) => {
            Err(Error::Usage("give files with --table NAME=PATH, not CREATE EXTERNAL TABLE".into()))
        }
        Statement::CopyTo(_) => Err(Error::Usage("write a result with -o FILE, not COPY".into())),
        Statement::Explain(explain) => refuse_files(&explain.statement),
        Statement::Statement(_) | Statement::Reset(_) => Ok(()),
    }
}

fn explained(plan: &LogicalPlan) -> &LogicalPlan {
    match plan {
        LogicalPlan::Explain(explain) => &explain.plan,
        LogicalPlan::Analyze(analyze) => &analyze.input,
        other => other,
    }
}

pub struct Session<'a> {
    context: SessionContext,
    cluster: Option<&'a Client>,
    tables: Vec<NamedTable>,
}

impl<'a> Session<'a> {
    pub fn new(config: SessionConfig, environment: Arc<RuntimeEnv>, cluster: Option<&'a Client>) -> Self {
        let mut state = SessionStateBuilder::new().with_default_features();
        if cluster.is_some() {
            state = state
                .with_optimizer_rules(ballista_default_optimizer_rules())
                .with_physical_optimizer_rule(Arc::new(FitForTasks));
        }
        let state = runjoin_datafusion::install(state.with_config(config).with_runtime_env(environment));
        Self { context: SessionContext::new_with_state(state.build()), cluster, tables: Vec::new() }
    }

    pub fn parse(&self, sql: &str) -> Result<Statements> {
        let name = self.context.copied_config().options().sql_parser.dialect;
        let dialect =
            dialect_from_str(name).ok_or_else(|| Error::Usage(format!("no dialect is named {name}")))?;
        let statements = DFParser::parse_sql_with_dialect(sql, &*dialect).map_err(from_datafusion)?;
        if statements.is_empty() {
            return Err(Error::Usage("the SQL has no statement".into()));
        }
        statements.iter().try_for_each(refuse_files)?;
        Ok(Statements(statements.into()))
    }

    /// Opens each path as a table under its name, and under that name in lower case if it is free.
    pub async fn add_tables(
        &mut self,
        tables: Vec<(String, PathBuf)>,
        reading: &ReadOptions,
        workers: &Workers,
    ) -> Result<()> {
        for (at, (name, path)) in tables.iter().enumerate() {
            if tables[..at].iter().any(|(earlier, _)| earlier == name) {
                return Err(Error::Usage(format!("the table {name:?} is given twice")));
            }
            let location = tables::TableLocation::new(path, reading, self.cluster.is_some())?;
            let table = tables::open(location, reading, workers, &self.context.state()).await?;
            let lower = name.to_lowercase();
            let is_free = tables.iter().filter(|(other, _)| other.to_lowercase() == lower).count() == 1;
            for name in [name].into_iter().chain((is_free && lower != *name).then_some(&lower)) {
                let name = TableReference::bare(name.as_str());
                self.context.register_table(name, table.provider.clone()).map_err(from_datafusion)?;
            }
            self.tables.push(table);
        }
        Ok(())
    }

    /// What the tables' readers have to say, such as lines skipped.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.tables.iter().flat_map(|table| table.source.notes()).map(|note| format!("note: {note}"))
    }

    pub async fn run(&self, statements: Statements, results: &mut Results) -> Result<()> {
        let schemas: Vec<_> = self.tables.iter().map(|table| table.source.schema()).collect();
        let has_views =
            schemas.iter().flat_map(|schema| schema.fields()).any(|field| is_view(field.data_type()));
        for statement in statements.0 {
            let gives_rows = gives_rows(&statement);
            let plan = meanings::read_uuids(self.plan(&statement).await?);
            let plan = plan.and_then(|plan| using::fill_keys(plan, &statement)).map_err(from_datafusion)?;
            let meant = meanings::check(&plan).map_err(from_datafusion)?;
            // This carries out what only changes the session, such as CREATE VIEW and SET.
            let frame = self.context.execute_logical_plan(plan).await.map_err(from_datafusion)?;
            match frame.logical_plan() {
                _ if !gives_rows => drop(frame.collect().await.map_err(from_datafusion)?),
                plan @ (LogicalPlan::Explain(_) | LogicalPlan::Analyze(_)) => {
                    let is_direct =
                        self.optimize(explained(plan)).is_ok_and(|plan| self.direct_join(&plan).is_some());
                    let rows = self.execute(&self.optimize(plan)?).await?;
                    results.write_plans(rows, is_direct.then_some(direct::REMARK)).await?;
                }
                plan => {
                    let plan = self.optimize(plan)?;
                    match self.direct_join(&plan) {
                        Some(join) => {
                            let run = |limits| join.prepare(limits);
                            results.write_join(plan.schema().as_arrow(), has_views, run).await?;
                        }
                        None => {
                            let rows = self.guarded(self.execute(&plan).await?);
                            results.write_rows(rows.meaning(&meant), has_views).await?
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// `rows`, which fail if a file that DataFusion reads has changed.
    fn guarded(&self, QueryRows { schema, partitions }: QueryRows) -> QueryRows {
        let guard = |rows| self.tables.iter().fold(rows, |rows, table| table.versions.guard(rows));
        QueryRows { schema, partitions: partitions.into_iter().map(guard).collect() }
    }

    /// SQL folds unquoted names to lower case. Where that finds no column, they are taken as written.
    async fn plan(&self, statement: &Statement) -> Result<LogicalPlan> {
        let mut state = self.context.state();
        let refusal = match state.statement_to_plan(statement.clone()).await {
            Ok(plan) => return Ok(plan),
            Err(refusal) => refusal,
        };
        state.config_mut().options_mut().sql_parser.enable_ident_normalization = false;
        state.statement_to_plan(statement.clone()).await.map_err(|_| from_datafusion(refusal))
    }

    fn optimize(&self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        self.context.state().optimize(plan).map_err(from_datafusion)
    }

    fn direct_join(&self, plan: &LogicalPlan) -> Option<DirectJoin> {
        let config = RunjoinConfig::of(self.context.copied_config().options());
        (config.enabled && self.cluster.is_none())
            .then(|| DirectJoin::of(plan, &self.tables, config.strategy))?
    }

    /// Runs a `plan` that has been optimised.
    async fn execute(&self, plan: &LogicalPlan) -> Result<QueryRows> {
        let mut state = self.context.state();
        if let Some(runjoin) = state.config_mut().options_mut().extensions.get_mut::<RunjoinConfig>() {
            // Whatever was set: tasks cannot share one join.
            runjoin.partitioned |= self.cluster.is_some();
        }
        let physical = async |plan| {
            state.query_planner().create_physical_plan(plan, &state).await.map_err(from_datafusion)
        };
        let is_local = || {
            Ok::<_, Error>(
                matches!(plan, LogicalPlan::Explain(_) | LogicalPlan::DescribeTable(_))
                    || scans_only_information_schema(plan).map_err(from_datafusion)?,
            )
        };
        match (self.cluster, plan) {
            (Some(cluster), LogicalPlan::Analyze(analyze)) => {
                cluster.analyze(physical(&analyze.input).await?, state.config()).await.map(QueryRows::from)
            }
            (Some(cluster), _) if !is_local()? => {
                cluster.run(physical(plan).await?, state.config()).await.map(QueryRows::from)
            }
            _ => {
                let plan = physical(plan).await?;
                let schema = plan.schema();
                Ok(QueryRows {
                    schema,
                    partitions: execute_stream_partitioned(plan, state.task_ctx())
                        .map_err(from_datafusion)?,
                })
            }
        }
    }
}
