//! What to join and how: the options, their defaults and their spelling as text.

mod asof;
pub mod embedding;
mod guards;
mod key_types;
mod progress;
mod sides;
mod stress;
mod words;

use std::path::PathBuf;
use std::sync::Arc;

pub use asof::{AsOf, Direction, Tolerance};
pub use embedding::{Condition, Host, Nulls, OutputColumn, SpillSpace};
pub use guards::{Guards, Validate};
pub use key_types::KeyTypes;
pub use progress::{Progress, Stage, Watcher};
pub use sides::{KeyNames, Side, Sides};
pub use stress::Stress;
pub use words::{Build, Encoding, JoinKind, KeyType, Order, Strategy};

/// Everything that describes a join, apart from its inputs.
///
/// ```
/// use runjoin::{JoinKind, JoinOptions};
///
/// let mut options = JoinOptions::on(["id"]);
/// options.kind = JoinKind::Left;
/// assert_eq!(options.suffix, "_right");
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct JoinOptions {
    /// The key columns.
    pub on: Vec<KeyNames>,
    /// Which rows the join gives.
    pub kind: JoinKind,
    /// Makes it an as-of join, of which `on` names the groups, if there are any.
    pub asof: Option<AsOf>,
    /// What must hold before any row is given.
    pub guards: Guards,
    /// How rows are matched.
    pub strategy: Strategy,
    /// The side that a hash join loads.
    pub build: Build,
    /// The order of the output's rows.
    pub order: Order,
    /// The layout of the output's columns.
    pub encoding: Encoding,
    /// Whether a null key matches a null key.
    pub nulls_equal: bool,
    /// What keys are compared as.
    pub key_type: KeyType,
    /// What some keys are compared as instead, by their left names.
    pub key_types: Vec<(String, KeyType)>,
    /// Whether text keys are compared without their outer white space.
    pub trim: bool,
    /// Whether text keys are compared without regard to letter case.
    pub ignore_case: bool,
    /// Whether text keys are compared in Unicode NFKC, without zero-width characters, and with any run of white
    /// space as one space.
    pub normalize: bool,
    /// The output columns to keep, by their output names; all of them if `None`.
    pub select: Option<Vec<String>>,
    /// Added to a right column's name when the left has that name too.
    pub suffix: String,
    /// Whether to add `_match`: `both`, `left_only` or `right_only`.
    pub indicator: bool,
    /// Whether the columns of a text source, such as CSV, are given as written rather than in their types.
    pub keep_text: bool,
    /// Whether to sample keys that miss, for [`crate::Report::spelling`].
    pub diagnose: bool,
    /// Whether the report must have each side's `matched_rows`. Without, they may be too low, and a hash join is
    /// spared noting which build keys are found.
    pub count_matched: bool,
    /// Told how far the join has come.
    pub watcher: Option<Watcher>,
    /// The most threads to use; all cores if `None`.
    pub threads: Option<usize>,
    /// The memory limit in bytes; [`runjoin_runtime::limits::default_limit`] if `None`.
    pub memory: Option<usize>,
    /// The part of `memory` that the caller uses itself, such as a program's code and its allocator's slack.
    pub memory_held_back: usize,
    /// The folder for spill files; [`runjoin_runtime::disk::default_spill_dir`] if `None`.
    pub spill_dir: Option<PathBuf>,
    /// Per side, the caller's word that it is sorted by the keys. It is verified, never trusted.
    pub sorted_hint: Sides<bool>,
    /// The caller's guarantee that both sides ascend by the keys, with their nulls there. Streams are then
    /// merged as they arrive, [`Order::Key`] has its nulls in the same place, and a breach is an error.
    pub guaranteed_order: Option<Nulls>,
    /// What a pair of rows must satisfy besides having equal keys.
    pub condition: Option<Condition>,
    /// The output's columns by position, as SQL gives them: keys are not merged and nothing is renamed.
    /// It takes the place of `select`, `suffix` and `indicator`.
    pub columns: Option<Vec<OutputColumn>>,
    /// A program that shares out memory and disk itself. `memory` is then this join's fair share, which
    /// sizes its batches; its tables grow as far as the host allows.
    pub host: Option<Arc<dyn Host>>,
}

impl JoinOptions {
    /// An inner join on columns that have the same names on both sides.
    pub fn on(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let on = names.into_iter().map(|name| Sides::from_fn(|_| name.as_ref().to_owned())).collect();
        Self { on, ..Self::default() }
    }

    /// An as-of join that keeps every left row, within groups whose columns have the same names on both sides.
    pub fn asof(asof: AsOf, by: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { asof: Some(asof), kind: JoinKind::Left, ..Self::on(by) }
    }
}

impl Default for JoinOptions {
    fn default() -> Self {
        Self {
            on: Vec::new(),
            kind: JoinKind::default(),
            asof: None,
            guards: Guards::default(),
            keep_text: false,
            diagnose: true,
            count_matched: true,
            watcher: None,
            strategy: Strategy::default(),
            build: Build::default(),
            order: Order::default(),
            encoding: Encoding::default(),
            nulls_equal: false,
            key_type: KeyType::default(),
            key_types: Vec::new(),
            trim: false,
            ignore_case: false,
            normalize: false,
            select: None,
            suffix: "_right".into(),
            indicator: false,
            threads: None,
            memory: None,
            memory_held_back: 0,
            spill_dir: None,
            sorted_hint: Sides::default(),
            guaranteed_order: None,
            condition: None,
            columns: None,
            host: None,
        }
    }
}
