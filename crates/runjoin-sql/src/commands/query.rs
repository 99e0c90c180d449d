//! `runjoin-sql query`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use datafusion::prelude::SessionConfig;
use runjoin::{Cancel, Error, Result};
use runjoin_cli::args::{OneCsvArgs, OutputArgs, ResourceArgs};
use runjoin_datafusion::RunjoinConfig;
use runjoin_io::{Consumer, ReadOptions};

use crate::cluster::{self, Address, Client};
use crate::error::{from_datafusion, without_panic};
use crate::machine::{MachineShare, Threads, WorkFolder, until_signal};
use crate::output::Results;
use crate::session::Session;

const EXAMPLES: &str = "\
Examples:
  Look at the result:
    runjoin-sql query 'SELECT * FROM o JOIN c USING (customer_id)' -t o=orders.csv -t c=customers.csv
  Write it, inside a memory limit:
    runjoin-sql query \"$(cat report.sql)\" -t readings=readings/ --memory 256MiB -o out.parquet
  Run it on a cluster whose executors see the same paths:
    runjoin-sql query \"$(cat report.sql)\" -t readings=/data/readings --cluster 127.0.0.1:50050

Exit status: 0 done, 1 bad data, I/O or a failed cluster, 2 bad usage or bad SQL.";

/// Run SQL over files
#[derive(Args)]
#[command(after_help = EXAMPLES, mut_arg("memory", |memory| memory.help(super::MEMORY_HELP)))]
pub struct QueryArgs {
    /// One statement, or several separated by semicolons
    #[arg(allow_hyphen_values = true, value_parser = parse_sql)]
    sql: String,

    /// A table of CSV, TSV, Parquet or Arrow IPC: a file, a folder, a quoted glob, or - for standard input
    #[arg(short, long = "table", value_name = "NAME=PATH", value_parser = parse_pair)]
    tables: Vec<(String, String)>,

    /// A setting of DataFusion, Ballista or runjoin, such as runjoin.enabled=false
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = parse_pair)]
    settings: Vec<(String, String)>,

    /// Print nothing on standard error but errors
    #[arg(short, long)]
    quiet: bool,

    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    csv: OneCsvArgs,
    #[command(flatten)]
    resources: ResourceArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
struct ClusterArgs {
    /// The scheduler to run on [default: run in this process]
    #[arg(long, value_name = "HOST:PORT")]
    cluster: Option<Address>,

    /// How many pieces each step is cut into
    #[arg(long, value_name = "N", default_value = "16", requires = "cluster")]
    partitions: NonZeroUsize,

    /// How many times to run a query again, whole, after an executor is lost
    #[arg(long, value_name = "N", default_value_t = 3, requires = "cluster")]
    retries: u32,
}

/// SQL may begin with a comment, which a mistyped option must not pass for.
fn parse_sql(text: &str) -> Result<String> {
    match text.starts_with('-') && !text.contains('\n') {
        true => Err(Error::Usage("it is neither an option nor a statement".into())),
        false => Ok(text.into()),
    }
}

fn parse_pair(text: &str) -> Result<(String, String)> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    pair.map(|(name, value)| (name.into(), value.into()))
        .ok_or_else(|| Error::Usage("a name and = must come first".into()))
}

impl QueryArgs {
    pub fn run(self) -> Result<()> {
        // They are reported as errors.
        runjoin_runtime::error::set_panic_hook(|panic| log::error!("{panic}"));
        let (limits, workers) = self.resources.claim(&Cancel::default());
        let share = MachineShare::of(&limits);
        let config = self.config(share)?;
        let folder = WorkFolder::create(limits.spill_dir.clone())?;
        let environment = share.environment(folder.path()).map_err(from_datafusion)?;
        let threads = Threads::start(limits.threads.unwrap_or(share.partitions))?;
        let Self { sql, tables, csv, quiet, output, cluster: ClusterArgs { cluster, retries, .. }, .. } =
            self;

        let tables: Vec<_> = tables.into_iter().map(|(name, path)| (name, PathBuf::from(path))).collect();
        let inputs: Vec<_> = tables.iter().map(|(_, path)| path.as_path()).collect();
        runjoin_io::check_unread([("--output", Some(output.path()))], &inputs)?;

        let connect = |scheduler| Client::new(scheduler, retries, folder.path(), quiet);
        let client = threads.block_on(async { cluster.map(connect) });
        let work = async {
            let mut session = Session::new(config, environment, client.as_ref());
            let statements = session.parse(&sql)?;
            let mut results = Results::new(output, statements.results(), limits.clone(), quiet)?;
            let consumer = results.format().map_or(Consumer::Batches, Consumer::File);
            let mut reading = ReadOptions::new(&limits, consumer).with_csv(csv.options());
            // SQL computes with values, wherever they go.
            reading.typed = true;
            session.add_tables(tables, &reading, &workers).await?;
            session.run(statements, &mut results).await?;
            results.tell(session.notes());
            Ok(())
        };
        let signal = threads.block_on(async {
            let outcome = until_signal(without_panic(work)).await;
            if let Some(client) = &client {
                client.release().await;
            }
            outcome
        })?;
        drop((threads, folder));
        signal.map_or(Ok(()), |signal| std::process::exit(128 + signal))
    }

    fn config(&self, share: MachineShare) -> Result<SessionConfig> {
        let config = match self.cluster.cluster {
            Some(_) => cluster::planning_config(self.cluster.partitions.get()),
            None => SessionConfig::new().with_target_partitions(share.partitions),
        };
        let mut config = config.with_information_schema(true).with_option_extension(RunjoinConfig::default());
        share.fit(config.options_mut());
        for (key, value) in &self.settings {
            let refusal = |cause| Error::Usage(format!("cannot set {key}: {}", from_datafusion(cause)));
            config.options_mut().set(key, value).map_err(refusal)?;
        }
        Ok(config)
    }
}
