//! The as-of join: each left row with the right row of its group that is nearest in time.
//!
//! Either way the right side is in order of group and time, and a left row's place in it leaves two candidates,
//! the rows on either side. A right side that fits in memory is searched, so the left is neither sorted nor
//! copied. One that does not is walked beside the left, as in a merge join.

mod lookup;
mod search;
mod times;
mod walk;

use runjoin_runtime::Result;

use times::Rule;

use crate::emit::Output;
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
    out: &Output,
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
    out: &Output,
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
