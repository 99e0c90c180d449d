//! Times a join of two tables in memory through the library, for `bench/run shapes --through rust`.
//!
//!     join_in_memory LEFT.arrow RIGHT.arrow OUT.arrows RUNS BATCH_ROWS on=k,j how=left ...
//!
//! Each run prints its seconds, and the last one's result is written as an Arrow stream.

use std::error::Error;
use std::fs::File;
use std::sync::Arc;
use std::time::Instant;

use arrow_ipc::reader::FileReader;
use runjoin::tools::{Conversion, ConvertOptions, Target};
use runjoin::{AsOf, Cancel, Join, JoinKind, JoinOptions, TableSource};
// For its allocator.
use runjoin_cli as _;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn load(path: &str, batch_rows: usize) -> Result<Arc<TableSource>> {
    let reader = FileReader::try_new(File::open(path)?, None)?;
    let (schema, mut batches) = (reader.schema(), Vec::new());
    for whole in reader {
        let whole = whole?;
        let starts = (0..whole.num_rows()).step_by(batch_rows);
        batches.extend(starts.map(|start| whole.slice(start, batch_rows.min(whole.num_rows() - start))));
    }
    Ok(Arc::new(TableSource::new(schema, batches)?))
}

fn options(words: &[String]) -> Result<JoinOptions> {
    let mut options = JoinOptions::default();
    for word in words {
        match word.split_once('=').ok_or("an option is NAME=VALUE")? {
            ("on", keys) => options.on = keys.split(',').map(str::parse).collect::<runjoin::Result<_>>()?,
            ("asof", time) => (options.asof, options.kind) = (Some(AsOf::on(time)), JoinKind::Left),
            ("direction", way) => options.asof.as_mut().ok_or("give asof first")?.direction = way.parse()?,
            ("how", kind) => options.kind = kind.parse()?,
            ("strategy", strategy) => options.strategy = strategy.parse()?,
            ("order", order) => options.order = order.parse()?,
            ("encoding", encoding) => options.encoding = encoding.parse()?,
            ("threads", threads) => options.threads = Some(threads.parse()?),
            (name, _) => return Err(format!("there is no option {name}").into()),
        }
    }
    Ok(options)
}

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [left, right, out, runs, batch_rows, words @ ..] = &args[..] else {
        return Err("give LEFT RIGHT OUT RUNS BATCH_ROWS and options".into());
    };
    let batch_rows = batch_rows.parse()?;
    let (left, right, options) = (load(left, batch_rows)?, load(right, batch_rows)?, options(words)?);
    for runs_left in (0..runs.parse::<usize>()?).rev() {
        let start = Instant::now();
        let join = Join::new(left.clone(), right.clone(), options.clone())?;
        let (batches, _report) = join.collect(&Cancel::default())?;
        println!("runjoin {}", start.elapsed().as_secs_f64());
        if runs_left == 0 {
            let (result, sink) = (
                TableSource::new(join.schema(), batches)?,
                runjoin_io::create(out.as_ref(), &Default::default())?,
            );
            let mut options = ConvertOptions::default();
            options.encoding = Target::Keep;
            Conversion::new(Arc::new(result), &options)?.copy(&*sink, &Cancel::default())?;
        }
    }
    Ok(())
}
