//! How far a join has come.

use std::fmt;
use std::sync::Arc;

use runjoin_runtime::word_option;

word_option! {
    /// What a join is doing.
    #[non_exhaustive]
    Stage, "stage" {
        /// Nothing has been read yet.
        Opening = "opening",
        /// A pass over the keys, for a guard or a dry run.
        Counting = "counting keys",
        /// The join itself.
        Joining = "joining",
        /// Putting the output in order.
        Sorting = "sorting the output",
        /// Only completing the output is left, or the join has failed.
        Done = "done",
    }
}

/// The state of the current stage.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Progress {
    /// What the join is doing.
    pub stage: Stage,
    /// Input rows read.
    pub rows_read: u64,
    /// About the share of the stage that is done, if the inputs' sizes are known.
    pub share: Option<f64>,
}

/// A function that is called from the join's threads, once a batch. It should do no more than take note.
#[derive(Clone)]
pub struct Watcher(pub Arc<dyn Fn(Progress) + Send + Sync>);

impl Watcher {
    /// Tells it that there is no more to come.
    pub fn end(&self) {
        self.0(Progress { stage: Stage::Done, ..Progress::default() });
    }
}

impl fmt::Debug for Watcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Watcher")
    }
}
