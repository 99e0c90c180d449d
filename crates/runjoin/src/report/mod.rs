//! What a join did, for people and for programs.

mod keys;

use std::fmt;

use runjoin_runtime::Error;
use runjoin_runtime::figures::{count_of, format_count, format_size};
use runjoin_runtime::interface::respell;
use serde::Serialize;

pub use crate::spec::{Progress, Stage, Watcher};
pub use keys::{Diagnosis, HeavyKey, Key, Misspelling};
pub use runjoin_table::sink::{Decoded, WrittenBytes};

use crate::spec::{Order, Side, Strategy};

/// The counts of one input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SideReport {
    /// Rows read.
    pub rows: u64,
    /// Rows that matched at least one row of the other side.
    pub matched_rows: u64,
    /// Rows with a null in some key column.
    pub null_keys: u64,
    /// Rows whose key is text that is no value of the other side's type, and so matched nothing.
    pub unreadable_keys: u64,
}

/// The guard that stopped a join.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct FailedGuard {
    /// Which one.
    pub guard: Guard,
    /// The words of the error.
    pub message: String,
}

/// One of the [`crate::Guards`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Guard {
    /// A key repeats. This is found before any rows are matched.
    Validate,
    /// Too few left rows match.
    MinMatch,
    /// The output would have too many rows.
    MaxRows,
}

/// What a join did. It serialises to the JSON of `--report`, and displays as the lines on standard error.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The strategy taken: never [`Strategy::Auto`].
    pub strategy: Strategy,
    /// The side that a hash join built its table of.
    pub build_side: Option<Side>,
    /// Each choice and change of plan, with its reason.
    pub decisions: Vec<String>,
    /// What the inputs had to say, such as lines skipped.
    pub notes: Vec<String>,
    /// The left input's counts.
    pub left: SideReport,
    /// The right input's counts.
    pub right: SideReport,
    /// Why keys fail to match, where the reason is their spelling.
    pub spelling: Diagnosis,
    /// Whether the rows were only counted.
    pub dry_run: bool,
    /// If there is one, no row was given.
    pub failed_guard: Option<FailedGuard>,
    /// In a dry run or after a failed guard, the matching keys that give the most rows.
    pub heaviest_keys: Vec<HeavyKey>,
    /// Rows given, or that would be.
    pub output_rows: u64,
    /// The order that the output is certain to have.
    pub output_order: Order,
    /// Rows that runjoin had to sort itself: 0 when order was inherited.
    pub sorted_rows: u64,
    /// Bytes written to spill files.
    pub spilled_bytes: u64,
    /// For a Parquet output, how much was copied, thinned and encoded.
    pub written_bytes: Option<WrittenBytes>,
    /// The columns whose runs were expanded on their way out.
    pub decoded: Vec<Decoded>,
    /// The most memory reserved at once. The command puts the whole process's peak here.
    pub peak_memory_bytes: u64,
    /// The time taken.
    pub seconds: f64,
}

impl Report {
    /// The report, or [`Error::Guard`] if it tells of a guard that failed.
    pub fn passed(self) -> Result<Self, Error> {
        match self.failed_guard {
            Some(failed) => Err(Error::Guard(failed.message)),
            None => Ok(self),
        }
    }
}

impl fmt::Display for SideReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {} matched", count_of(self.rows, "row"), format_count(self.matched_rows))?;
        if self.null_keys > 0 {
            write!(f, ", {} with a null key", format_count(self.null_keys))?;
        }
        if self.unreadable_keys > 0 {
            write!(
                f,
                ", {} with a key that is not of the other side's type",
                format_count(self.unreadable_keys)
            )?;
        }
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "left:    {}\nright:   {}", self.left, self.right)?;
        write!(f, "output:  {}", count_of(self.output_rows, "row"))?;
        if self.dry_run {
            write!(f, " (a dry run: none written)")?;
        } else if self.output_order != Order::Any {
            write!(f, " in {} order", self.output_order)?;
        }
        write!(f, ", {:.2} s, {} of memory", self.seconds, format_size(self.peak_memory_bytes as usize))?;
        if self.spilled_bytes > 0 {
            write!(f, ", {} spilled", format_size(self.spilled_bytes as usize))?;
        }
        if let Some(written) = self.written_bytes.filter(|written| written.copied + written.thinned > 0) {
            let [copied, thinned, encoded] =
                [written.copied, written.thinned, written.encoded].map(|bytes| format_size(bytes as usize));
            write!(f, "\nwritten: {copied} copied, {thinned} thinned, {encoded} encoded")?;
        }
        self.heaviest_keys
            .iter()
            .filter(|key| key.left_rows + key.right_rows > 2)
            .try_for_each(|key| write!(f, "\nheavy:   {key}"))?;
        self.decisions.iter().try_for_each(|decision| write!(f, "\nplan:    {decision}"))?;
        for Decoded { column, bytes, seconds } in &self.decoded {
            write!(
                f,
                "\ndecoded: the runs of {column:?} to {} in {seconds:.3} s",
                format_size(*bytes as usize)
            )?;
        }
        self.notes.iter().try_for_each(|note| write!(f, "\nnote:    {note}"))?;
        self.spelling.findings().iter().try_for_each(|finding| write!(f, "\nhint:    {finding}"))
    }
}

impl FailedGuard {
    pub(crate) fn new(guard: Guard, message: &str) -> Self {
        Self { guard, message: respell(message).into() }
    }
}

/// What sources have to say, with any options as the caller spells them.
pub(crate) fn spelled_notes(notes: impl IntoIterator<Item = String>) -> Vec<String> {
    notes.into_iter().map(|note| respell(&note).into()).collect()
}
