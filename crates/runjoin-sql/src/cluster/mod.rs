//! Ballista, set up so that a lost executor gives neither a wrong answer nor a hang.
//!
//! The `client` plans a query and submits it as a job. The `scheduler` cuts it into stages, and each `worker`
//! runs a `task` at a time on each of its slots, reading earlier stages through `shuffle`. Ballista repairs a
//! job by rolling stages back, which can count rows twice, so here the job fails and the client runs it again.

mod address;
mod client;
mod compact;
mod failure;
mod planning;
mod scheduler;
mod shuffle;
mod task;
mod worker;

use std::sync::Arc;

use datafusion_proto::physical_plan::PhysicalExtensionCodec;
use runjoin_datafusion::RunjoinCodec;

pub use address::Address;
pub use client::Client;
pub use planning::{FitForTasks, planning_config};
pub use scheduler::schedule;
pub use worker::Worker;

use crate::tables::{Reopener, ScanCodec};

/// The largest message. A plan lists every file that it reads, and a task every piece of a shuffle.
const MESSAGE_BYTES: usize = 256 << 20;

/// The name of a job whose tasks report their metrics.
///
/// Others' do not. The scheduler drops a finished task's output if its metrics differ in number from another's,
/// and then waits forever or goes on without those rows.
const ANALYZED_JOB: &str = "explain analyze";

fn codec(tables: Option<Arc<Reopener>>) -> Arc<dyn PhysicalExtensionCodec> {
    Arc::new(RunjoinCodec::new(Arc::new(ScanCodec::new(tables))))
}
