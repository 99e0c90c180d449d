//! The as-of join: each left row with the right row of its group that is nearest in time.
//!
//! With the right side in order of group and time, a left row has a place in it, and only the rows on either side of
//! that place can be its match. The direction chooses between them, and the tolerance may reject the choice.
//!
//! ```text
//! right times of one group    10    20    20    35
//! a left time of 28                          ^         backward takes the second 20; forward and nearest take 35
//! ```
//!
//! There are two ways to find the place:
//!
//! - `lookup`, if the right side fits in memory. It is the build side of a hash table on the groups, with each group's
//!   times in order. A left row looks up its group and searches those times, so the left is neither sorted nor copied.
//! - `walk`, otherwise. Both sides are put in order of group and time, and walked together as in a merge join.

mod lookup;
mod search;
mod times;
mod walk;

use runjoin_runtime::Result;

use times::Rule;

use crate::emit::OutputSinks;
use crate::execution::input::Input;
use crate::execution::job::Job;
use crate::key::TimeScale;
use crate::spec::{Direction, Sides};
use crate::strategy::hash;
use crate::strategy::sort::KeyOrder;

/// Reads the right side into memory, and returns whether it fits there with all that a search of it needs.
pub fn load(job: &Job, right: &mut Input) -> Result<bool> {
    Ok(hash::load(job, right)? && job.budget.has_room(lookup::bytes_needed(job, right)))
}

/// Joins the left side with a right side that has been [`load`]ed. Rows come in the left's order.
pub fn look_up(
    job: &Job,
    out: &OutputSinks,
    inputs: Sides<Input>,
    scale: TimeScale,
    direction: Direction,
) -> Result<()> {
    let rule = Rule { scale, direction };
    if scale.words == 1 {
        lookup::join::<i64>(job, out, inputs, rule)
    } else {
        lookup::join::<i128>(job, out, inputs, rule)
    }
}

/// Joins sides of any size, which are not streams. Rows come in order of group and time.
pub fn walk(
    job: &Job,
    out: &OutputSinks,
    inputs: Sides<Input>,
    orders: Sides<KeyOrder>,
    scale: TimeScale,
    direction: Direction,
) -> Result<()> {
    let (sides, rule) = (walk::order_both(job, inputs, orders)?, Rule { scale, direction });
    if scale.words == 1 {
        walk::join::<i64>(job, out, &sides, rule)
    } else {
        walk::join::<i128>(job, out, &sides, rule)
    }
}
