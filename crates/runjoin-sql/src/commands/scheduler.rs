//! `runjoin-sql scheduler`.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use clap::Args;
use runjoin::Result;

use crate::cluster;
use crate::machine::{Threads, until_signal};

/// Run the scheduler of a cluster
#[derive(Args)]
#[command(after_help = "A cluster has no authentication and no encryption: keep it on a private network.")]
pub struct SchedulerArgs {
    /// The port to listen on; 0 picks a free one
    #[arg(long, value_name = "N", default_value_t = 50050)]
    port: u16,

    /// The address to listen on
    #[arg(long, value_name = "IP", default_value_t = Ipv4Addr::LOCALHOST.into())]
    bind: IpAddr,

    /// How long an executor may be silent before it counts as lost
    #[arg(long, value_name = "SECONDS", default_value_t = 10, value_parser = clap::value_parser!(u32).range(2..))]
    executor_timeout: u32,
}

impl SchedulerArgs {
    pub fn run(self) -> Result<()> {
        let timeout = Duration::from_secs(self.executor_timeout.into());
        let serve = cluster::schedule((self.bind, self.port).into(), timeout);
        Threads::start(runjoin_runtime::workers::cores())?.block_on(until_signal(serve)).map(drop)
    }
}
