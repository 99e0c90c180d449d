//! runjoin as the equi-join of a DataFusion session.
//!
//! ```
//! use datafusion::prelude::SessionContext;
//!
//! # #[tokio::main]
//! # async fn main() -> datafusion::error::Result<()> {
//! let context = SessionContext::new();
//! runjoin_datafusion::enable(&context);
//!
//! let query = "SELECT a.value FROM range(10) a JOIN range(5, 20) b ON a.value = b.value";
//! assert_eq!(context.sql(query).await?.count().await?, 5);
//! # Ok(())
//! # }
//! ```
//!
//! `rule` finds the joins in a plan and `exec` is the operator that stands in for them. `run` connects one run of
//! the engine to DataFusion's streams, pool and disk, and `codec` sends the operator to other processes.

mod codec;
mod config;
mod exec;
mod properties;
mod rule;
mod run;

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use datafusion::optimizer::{Analyzer, AnalyzerRule, Optimizer, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::prelude::{SessionConfig, SessionContext};

pub use codec::RunjoinCodec;
pub use config::RunjoinConfig;
pub use exec::RunjoinExec;
pub use run::{compares_as_stored, engine_kind};

/// Makes runjoin the equi-join of the session being built, and adds its settings if the session lacks them.
pub fn install(mut session: SessionStateBuilder) -> SessionStateBuilder {
    let settings = &mut session.config().get_or_insert_with(SessionConfig::new).options_mut().extensions;
    if settings.get::<RunjoinConfig>().is_none() {
        settings.insert(RunjoinConfig::default());
    }
    let rules = &mut session.physical_optimizers().get_or_insert_with(PhysicalOptimizer::new).rules;
    rules.retain(|known| known.name() != rule::UseRunjoin.name());
    // After DataFusion has ordered the joins, and before it decides how their inputs are partitioned and sorted.
    let place = rules.iter().position(|known| known.name() == "join_selection").map_or(0, |found| found + 1);
    rules.insert(place, Arc::new(rule::UseRunjoin));
    let logical = &mut session.optimizer().get_or_insert_with(Optimizer::new).rules;
    logical.retain(|known| known.name() != rule::KeysOfAnyLayout.name());
    logical.push(Arc::new(rule::KeysOfAnyLayout));
    let analysis = &mut session.analyzer().get_or_insert_with(Analyzer::new).rules;
    analysis.retain(|known| known.name() != rule::UnknownMembership.name());
    analysis.insert(0, Arc::new(rule::UnknownMembership));
    session
}

/// Like [`install`], for a session that exists. Its tables, functions and settings stay as they are.
pub fn enable(context: &SessionContext) {
    let state = context.state_ref();
    let mut state = state.write();
    let session =
        SessionStateBuilder::new_from_existing(state.clone()).with_session_id(state.session_id().into());
    *state = install(session).build();
}
