//! The differential fuzzer.
//!
//! ```text
//! RUNJOIN_SEEDS=17 cargo test -p runjoin --test fuzz                           # replay one seed
//! RUNJOIN_FUZZ_SECONDS=600 cargo test -p runjoin --test fuzz -- --ignored      # a long run
//! ```

use runjoin_testkit::{fuzz, seeds};

const REGULAR_SEEDS: u64 = 200;

#[test]
fn joins_agree_with_the_oracle() {
    seeds::check_each(seeds::chosen(0..REGULAR_SEEDS), fuzz::check);
}

#[test]
#[ignore = "runs for RUNJOIN_FUZZ_SECONDS, 60 by default"]
fn joins_agree_with_the_oracle_for_a_time() {
    seeds::check_each(seeds::fresh(), fuzz::check);
}
