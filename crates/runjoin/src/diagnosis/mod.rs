//! Why keys fail to match. The join samples them as they go by, and the samples are then read again as each
//! option would have them read, by the very code that the option runs.
//!
//! - `sampler` takes the samples, and `origins` reads them under some `terms`.
//! - `overlap` finds the unmatched keys that the other side has, by any way of comparing.
//! - `spelling` looks for the options that match most, and `likeness` for causes that no option mends.

mod likeness;
mod origins;
mod overlap;
mod sampler;
mod spelling;
mod terms;

pub use likeness::may_round_apart;
pub use origins::KeyOrigins;
use overlap::Overlap;
pub use sampler::{Sampler, Samples};

use crate::report::Misspelling;
use crate::spec::Side;

pub fn diagnose(origins: &KeyOrigins, samples: &Samples) -> Vec<Misspelling> {
    if Side::ALL.iter().all(|&side| samples.unmatched[side].pieces.is_empty()) {
        return Vec::new();
    }
    // In an as-of join, a row may have its group and miss only for its time.
    let as_given =
        origins.is_asof.then(|| origins.overlap(samples, &origins.given, &Overlap::default()).ok());
    let mut explained = as_given.flatten().unwrap_or_default();

    let rounded = likeness::rounded_ids(origins, samples);
    let (terms, overlap) = spelling::best_terms(origins, samples, &explained, &rounded);
    let mut found = overlap.findings(samples, &origins.options_for(&terms), None);
    explained.extend(overlap);
    found.extend(likeness::findings(origins, samples, &terms, explained));
    found.extend(rounded.into_iter().flatten());
    found.extend(Side::ALL.iter().filter_map(|&side| spelling::null_word(origins, samples, side)));
    found.iter_mut().for_each(|finding| finding.is_asof = origins.is_asof);
    found.sort_by_key(|finding| finding.side == Side::Right);
    found
}
