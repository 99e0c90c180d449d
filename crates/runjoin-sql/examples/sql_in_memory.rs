//! Times one query over two tables in memory, on stock DataFusion and with runjoin, for `bench/run`.
//!
//!     sql_in_memory LEFT.arrow RIGHT.arrow "SELECT ... FROM l JOIN r ..." THREADS RUNS [OUT.arrows]
//!
//! Each run prints a line: the engine, its seconds, the rows, and a checksum that ignores their order.
//! With `OUT`, only runjoin runs, and in place of a checksum its last result is written as an Arrow stream.

use std::error::Error;
use std::fs::File;
use std::sync::Arc;
use std::time::Instant;

use datafusion::arrow::array::{RecordBatch, UInt64Array};
use datafusion::arrow::compute::take_record_batch;
use datafusion::arrow::ipc::reader::FileReader;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::datasource::MemTable;
use datafusion::prelude::{SessionConfig, SessionContext};
use runjoin::tools::{Conversion, ConvertOptions, Target};
use runjoin::{Cancel, TableSource};
use runjoin_arrays::gather::{Allowance, expand};
// For the allocator, which both engines then share with `runjoin-sql`.
use runjoin_cli as _;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const BATCH_ROWS: usize = 8192;

/// Batches with buffers of their own, as a scan gives them, shared evenly among `partitions`.
fn load(path: &str, partitions: usize) -> Result<Arc<MemTable>> {
    let reader = FileReader::try_new(File::open(path)?, None)?;
    let (schema, mut batches) = (reader.schema(), Vec::new());
    for whole in reader {
        let whole = whole?;
        for start in (0..whole.num_rows()).step_by(BATCH_ROWS) {
            let rows = start as u64..whole.num_rows().min(start + BATCH_ROWS) as u64;
            batches.push(take_record_batch(&whole, &UInt64Array::from_iter_values(rows))?);
        }
    }
    let partitions = batches.chunks(batches.len().div_ceil(partitions)).map(<[_]>::to_vec).collect();
    Ok(Arc::new(MemTable::try_new(schema, partitions)?))
}

fn checksum(batches: &[RecordBatch], hasher: &RandomState) -> Result<u64> {
    let mut sum = 0u64;
    for batch in batches {
        let mut hashes = vec![0; batch.num_rows()];
        // DataFusion would hash the whole of a dictionary for each batch.
        let plain = batch
            .columns()
            .iter()
            .map(|column| expand(column, &mut Allowance::unlimited()).map_err(runjoin::Error::from));
        create_hashes(&plain.collect::<runjoin::Result<Vec<_>>>()?, hasher, &mut hashes)?;
        // Squared, so that the sum depends on which values share a row however the columns are combined.
        sum = hashes.iter().fold(sum, |sum, hash| sum.wrapping_add(hash.wrapping_mul(hash >> 17 | 1)));
    }
    Ok(sum)
}

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [left, right, sql, threads, runs, out @ ..] = &args[..] else {
        return Err("give LEFT RIGHT SQL THREADS RUNS [OUT]".into());
    };
    let (threads, runs): (usize, usize) = (threads.parse()?, runs.parse()?);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    let (left, right, hasher) = (load(left, threads)?, load(right, threads)?, RandomState::default());
    let engines = ["datafusion", "runjoin"][out.len().min(1)..].repeat(runs);
    for (run, &engine) in engines.iter().enumerate() {
        let context = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(threads));
        if engine == "runjoin" {
            runjoin_datafusion::enable(&context);
        }
        context.register_table("l", left.clone())?;
        context.register_table("r", right.clone())?;
        let start = Instant::now();
        let query = runtime.block_on(context.sql(sql))?;
        let schema = query.schema().inner().clone();
        let batches = runtime.block_on(query.collect())?;
        let seconds = start.elapsed().as_secs_f64();
        let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
        let Some(out) = out.first() else {
            println!("{engine} {seconds} {rows} {}", checksum(&batches, &hasher)?);
            continue;
        };
        println!("{engine} {seconds}");
        if run + 1 == engines.len() {
            let (result, sink) =
                (TableSource::new(schema, batches)?, runjoin_io::create(out.as_ref(), &Default::default())?);
            let mut options = ConvertOptions::default();
            options.encoding = Target::Keep;
            Conversion::new(Arc::new(result), &options)?.copy(&*sink, &Cancel::default())?;
        }
    }
    Ok(())
}
