//! Mutation fuzzers for the readers. Whatever the bytes, a read gives valid arrays or an error, in bounded memory.
//!
//! ```text
//! RUNJOIN_SEEDS=17 cargo test -p runjoin-io --test fuzz                           # replay one seed
//! RUNJOIN_FUZZ_SECONDS=600 cargo test -p runjoin-io --test fuzz -- --ignored      # a long run
//! ```

mod csv;
mod decoders;
// The library keeps these private.
#[allow(dead_code, unused_imports)]
#[path = "../../src/decompress/mod.rs"]
mod decompress;
#[allow(dead_code)]
#[path = "../../src/parquet/format/mod.rs"]
mod format;
mod mutate;
#[allow(dead_code, unused_imports)]
#[path = "../../src/ranged/mod.rs"]
mod ranged;
mod scan;
mod typed;
mod watch;

use std::cell::RefCell;

use runjoin_testkit::generate::Gen;
use runjoin_testkit::seeds;

const REGULAR_SEEDS: u64 = 1800;

/// The memory limit of every read.
const MEMORY: usize = runjoin_runtime::limits::MIN_LIMIT;

/// Says whether its file was read, rather than refused.
type Fuzzer = fn(&mut Gen) -> Result<bool, String>;

/// They take the seeds in turn within one test, since [`watch`] sees the whole process.
const FUZZERS: [Fuzzer; 6] =
    [typed::parquet, typed::parquet, decoders::pieces, typed::ipc, csv::against_reference, csv::undeclared];

/// For each fuzzer, how many files were refused and how many read.
fn run(seeds: impl Iterator<Item = u64>) -> [[u64; 2]; FUZZERS.len()] {
    watch::note_panics();
    let outcomes = RefCell::new([[0; 2]; FUZZERS.len()]);
    seeds::check_each(seeds, |seed| {
        let turn = seed as usize % FUZZERS.len();
        let is_read = watch::watched(move || FUZZERS[turn](&mut Gen::new(seed)))?;
        outcomes.borrow_mut()[turn][usize::from(is_read)] += 1;
        Ok(())
    });
    outcomes.into_inner()
}

#[test]
fn damaged_files_are_read_or_refused() {
    let seeds = seeds::chosen(0..REGULAR_SEEDS);
    let outcomes = run(seeds.clone());
    // Damage that is always, or never, noticed would reach little of a reader.
    assert!(seeds != (0..REGULAR_SEEDS) || outcomes.as_flattened().iter().all(|&n| n >= 20), "{outcomes:?}");
}

#[test]
#[ignore = "runs for RUNJOIN_FUZZ_SECONDS, 60 by default"]
fn damaged_files_are_read_or_refused_for_a_time() {
    let outcomes = run(seeds::fresh());
    eprintln!("refused and read, for each fuzzer: {outcomes:?}");
}
