//! The one place where a plan is chosen.
//!
//! A run, `explain` and the rehearsal behind `--encoding auto` all call [`choose`]. They differ only in how much they
//! may read to answer its questions, which is their [`Measurements`].

use runjoin_runtime::Result;

use super::strategy::{FoundOrder, Method, Situation};
use crate::spec::{Build, Order, Side, Strategy};

/// How the rows will be matched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plan {
    Hash {
        build: Side,
    },
    Merge {
        probe: Side,
    },
    /// A merge of sides whose order is guaranteed.
    MergeAsTheyArrive {
        probe: Side,
    },
    /// Each left row searches the right side, which is in memory.
    AsOfSearch,
    /// Both sides are walked in order of group and time.
    AsOfWalk,
}

impl Plan {
    /// The strategy, and the side that a table is built of.
    pub fn described(self) -> (Strategy, Option<Side>) {
        match self {
            Self::Hash { build } => (Strategy::Hash, Some(build)),
            Self::AsOfSearch => (Strategy::Hash, Some(Side::Right)),
            Self::Merge { .. } | Self::MergeAsTheyArrive { .. } | Self::AsOfWalk => (Strategy::Merge, None),
        }
    }

    /// The side that streams past the other.
    pub fn probe_side(self) -> Side {
        match self {
            Self::Hash { build } => build.other(),
            Self::Merge { probe } | Self::MergeAsTheyArrive { probe } => probe,
            Self::AsOfSearch | Self::AsOfWalk => Side::Left,
        }
    }
}

/// What [`choose`] may ask about the inputs. The provided methods answer from estimates, without reading a row.
pub trait Measurements {
    /// All that is known so far.
    fn situation(&self) -> Situation<'_>;

    /// Settles [`Situation::found`] for `side`.
    fn check_order(&mut self, side: Side) -> Result<()>;

    /// Settles [`Situation::output_rows`].
    fn estimate_output(&mut self) -> Result<()>;

    /// The side that is cheaper to build a table of, if that can be told.
    fn find_smaller(&mut self) -> Result<Option<Side>> {
        Ok(self.situation().known_smaller())
    }

    /// Whether an as-of join can hold its right side in memory.
    fn right_side_fits(&mut self) -> Result<bool> {
        Ok(self.situation().right_side_seems_to_fit())
    }

    /// Whether `build` proves too large for memory while both sides, of which one is a stream, ascend.
    fn overflows_in_order(&mut self, _build: Side) -> Result<bool> {
        Ok(false)
    }

    /// Of two sorted sides, the one whose keys repeat if the other's do not.
    fn find_repeating(&mut self) -> Result<Option<Side>> {
        Ok(None)
    }

    /// Records a decision for the report.
    fn tell(&self, _decision: String) {}

    /// The size of `side`, in words.
    fn size_of(&self, side: Side) -> String {
        self.situation().weights[side].map_or("of unknown size".into(), |weight| format!("about {weight}"))
    }
}

/// Chooses the plan, and tells its reasons. It asks only what can still change the choice.
pub fn choose(inputs: &mut impl Measurements) -> Result<Plan> {
    if inputs.situation().options.asof.is_some() {
        return choose_asof(inputs);
    }
    if choose_strategy(inputs)? == Strategy::Hash
        && let Some(build) = choose_build_side(inputs)?
    {
        return Ok(Plan::Hash { build });
    }
    if inputs.situation().options.guaranteed_order.is_some() {
        return Ok(Plan::MergeAsTheyArrive { probe: inputs.situation().merge_probe_side(None) });
    }
    let repeating = inputs.find_repeating()?;
    Ok(Plan::Merge { probe: inputs.situation().merge_probe_side(repeating) })
}

fn choose_strategy(inputs: &mut impl Measurements) -> Result<Strategy> {
    loop {
        let (strategy, reason) = match inputs.situation().method() {
            Method::Check(side) => {
                inputs.check_order(side)?;
                continue;
            }
            Method::Estimate => {
                inputs.estimate_output()?;
                continue;
            }
            Method::Hash(_) if inputs.situation().only_merge_gives_order => {
                let reason =
                    "no output column holds the keys as they compare, so only a merge gives their order";
                (Strategy::Merge, reason.into())
            }
            Method::Hash(reason) => (Strategy::Hash, reason),
            Method::Merge(reason) => (Strategy::Merge, reason),
        };
        inputs.tell(format!("{strategy} join: {reason}"));
        return Ok(strategy);
    }
}

/// `None` if building shows that a merge would be better after all.
fn choose_build_side(inputs: &mut impl Measurements) -> Result<Option<Side>> {
    let (build, reason) = match inputs.situation().required_build() {
        Some(required) => required,
        None => match inputs.find_smaller()? {
            Some(smaller) => (smaller, "as the smaller"),
            None => {
                inputs.tell(
                    "both sides are read until one shows itself the smaller, and that one is loaded".into(),
                );
                return Ok(Some(inputs.situation().smaller()));
            }
        },
    };
    let Situation { options, has_stream, .. } = inputs.situation();
    let is_free = options.strategy == Strategy::Auto && options.build == Build::Auto;
    if is_free && has_stream && inputs.overflows_in_order(build)? {
        inputs
            .tell("changed to a merge join: neither side fits in memory, and both are sorted so far".into());
        return Ok(None);
    }
    let probe = build.other();
    let (build_size, probe_size) = (inputs.size_of(build), inputs.size_of(probe));
    inputs.tell(format!(
        "the {build} side ({build_size}) is loaded, {reason}; the {probe} ({probe_size}) streams past"
    ));
    Ok(Some(build))
}

fn choose_asof(inputs: &mut impl Measurements) -> Result<Plan> {
    let options = inputs.situation().options;
    let (plan, reason) = if options.strategy == Strategy::Merge || options.order == Order::Key {
        (Plan::AsOfWalk, "both sides are walked in order of group and time, as the strategy or order asks")
    } else if inputs.right_side_fits()? {
        (Plan::AsOfSearch, "the right side is held in order of group and time, and each left row searches it")
    } else {
        (
            Plan::AsOfWalk,
            "the right side does not fit in memory, so both are walked in order of group and time",
        )
    };
    inputs.tell(format!("as-of join: {reason}"));
    Ok(plan)
}

/// By itself, a situation reads nothing: it takes its sides to be unordered, and its output to be long.
impl Measurements for Situation<'_> {
    fn situation(&self) -> Situation<'_> {
        *self
    }

    fn check_order(&mut self, side: Side) -> Result<()> {
        self.found[side] = FoundOrder::Unordered;
        Ok(())
    }

    fn estimate_output(&mut self) -> Result<()> {
        self.output_rows = self.weights[self.smaller().other()].map(|weight| weight.rows);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::Weight;
    use crate::spec::{AsOf, JoinKind, JoinOptions, Nulls, Sides};

    /// For sides of 16 bytes a row, with 1 GiB to work in.
    fn plan(options: &JoinOptions, left_rows: u64, right_rows: u64) -> Plan {
        let weight = |rows| Some(Weight { rows, bytes: 16 * rows });
        let mut situation =
            Situation::new(options, Sides { left: weight(left_rows), right: weight(right_rows) });
        situation.working_bytes = 1 << 30;
        choose(&mut situation).unwrap()
    }

    #[test]
    fn the_smaller_side_is_built_unless_an_option_decides() {
        let options = JoinOptions::default();
        assert_eq!(plan(&options, 1 << 20, 1 << 21), Plan::Hash { build: Side::Left });
        for options in [
            JoinOptions { build: Build::Right, ..options.clone() },
            JoinOptions { order: Order::Left, ..options },
        ] {
            assert_eq!(plan(&options, 1 << 20, 1 << 21), Plan::Hash { build: Side::Right });
        }
    }

    #[test]
    fn a_merge_probes_with_the_larger_side_or_the_one_that_it_filters() {
        let merge = JoinOptions { strategy: Strategy::Merge, ..JoinOptions::default() };
        assert_eq!(plan(&merge, 10, 1000), Plan::Merge { probe: Side::Right });
        assert_eq!(
            plan(&JoinOptions { kind: JoinKind::Semi, ..merge }, 10, 1000),
            Plan::Merge { probe: Side::Left }
        );
        let guaranteed = JoinOptions { guaranteed_order: Some(Nulls::Last), ..JoinOptions::default() };
        assert_eq!(plan(&guaranteed, 10, 1000), Plan::MergeAsTheyArrive { probe: Side::Right });
    }

    #[test]
    fn an_asof_join_searches_a_right_side_that_fits() {
        let options = JoinOptions::asof(AsOf::on("time"), ["device"]);
        assert_eq!(
            (plan(&options, 1 << 30, 1 << 20), plan(&options, 10, 1 << 30)),
            (Plan::AsOfSearch, Plan::AsOfWalk)
        );
    }
}
