//! Running a check over a range of seeds, which the environment can choose.

use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::time::{Duration, Instant, SystemTime};

/// The seeds in `RUNJOIN_SEEDS` (`17` or `1000..2000`), or else `default`.
pub fn chosen(default: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("RUNJOIN_SEEDS") else { return default };
    let number = |text: &str| text.parse::<u64>().expect("RUNJOIN_SEEDS is SEED or FIRST..END");
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

/// Seeds that no earlier run has had, unless they are [`chosen`], for `RUNJOIN_FUZZ_SECONDS` or else a minute.
pub fn fresh() -> impl Iterator<Item = u64> {
    let seconds =
        std::env::var("RUNJOIN_FUZZ_SECONDS").map_or(60, |text| text.parse().expect("whole seconds"));
    let end = Instant::now() + Duration::from_secs(seconds);
    let now = SystemTime::UNIX_EPOCH.elapsed().expect("it is after 1970");
    let seeds = chosen(now.as_micros() as u64..u64::MAX);
    let first = seeds.start;
    seeds.take_while(move |&seed| {
        let is_in_time = Instant::now() < end;
        if !is_in_time {
            eprintln!("{} seeds, from {first}", seed - first);
        }
        is_in_time
    })
}

/// Runs `work`, and turns a panic into a failure.
pub fn caught<T>(work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        Err(format!("panic: {}", text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message")))
    })
}

/// Runs `check` on each seed, printing each failure.
///
/// # Panics
/// At the end, if any failed.
pub fn check_each(seeds: impl Iterator<Item = u64>, check: impl Fn(u64) -> Result<(), String>) {
    const ENOUGH_FAILURES: usize = 40;
    let fails = |&seed: &u64| {
        caught(|| check(seed)).inspect_err(|failure| eprintln!("seed {seed}: {failure}\n")).is_err()
    };
    let failed: Vec<u64> = seeds.filter(fails).take(ENOUGH_FAILURES).collect();
    assert!(failed.is_empty(), "seeds {failed:?} failed; replay one with RUNJOIN_SEEDS={}", failed[0]);
}

/// Returns a formatted failure from the enclosing check unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(format!($($message)+));
        }
    };
}
