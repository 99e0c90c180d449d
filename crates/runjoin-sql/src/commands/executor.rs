//! `runjoin-sql executor`.

use std::net::{IpAddr, Ipv4Addr};

use clap::Args;
use runjoin::{Cancel, Result};
use runjoin_cli::args::ResourceArgs;
use runjoin_io::{Consumer, ReadOptions};

use crate::cluster::{Address, Worker};
use crate::machine::{MachineShare, Threads, WorkFolder, until_signal};
use crate::tables::Reopener;

/// Tasks have threads of their own. These only answer the network, and so stay prompt.
const NETWORK_THREADS: usize = 2;

/// Run an executor of a cluster
#[derive(Args)]
#[command(after_help = "A cluster has no authentication and no encryption: keep it on a private network.")]
#[command(mut_arg("memory", |memory| memory.help(super::MEMORY_HELP)))]
pub struct ExecutorArgs {
    /// The scheduler to take work from
    #[arg(long, value_name = "HOST:PORT")]
    scheduler: Address,

    /// The address at which others fetch this executor's results
    #[arg(long, value_name = "IP", default_value_t = Ipv4Addr::LOCALHOST.into())]
    bind: IpAddr,

    /// The port for that [default: a free one]
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    port: u16,

    /// The name by which others reach this executor [default: its address]
    #[arg(long, value_name = "HOST")]
    advertise: Option<String>,

    #[command(flatten)]
    resources: ResourceArgs,
}

impl ExecutorArgs {
    pub fn run(self) -> Result<()> {
        let (limits, workers) = self.resources.claim(&Cancel::default());
        let folder = WorkFolder::create(limits.spill_dir.clone())?;
        let tables = Reopener::new(ReadOptions::new(&limits, Consumer::Batches), workers);
        Threads::start(NETWORK_THREADS)?.block_on(async {
            let worker = Worker::new(self.scheduler, MachineShare::of(&limits), folder.path(), tables)?;
            let outcome = until_signal(worker.serve((self.bind, self.port).into(), self.advertise)).await;
            worker.leave().await;
            outcome.map(drop)
        })
    }
}
