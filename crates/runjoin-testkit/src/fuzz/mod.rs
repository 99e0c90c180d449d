//! The differential fuzzer: each seed makes a [`Case`], which is joined in many ways and compared with the oracle.

mod asof;
mod case;
mod columns;
mod extras;
mod setup;
mod spelling;
mod verify;

use runjoin::Order;

pub use case::{Case, Table};
pub use setup::{PLANS, Setup};
pub use verify::Expected;

use crate::generate::Gen;
use crate::seeds::caught;

/// Joins the case of `seed` under every plan and order. A failure describes the case and the setup.
pub fn check(seed: u64) -> Result<(), String> {
    let mut random = Gen::new(seed);
    let timed = (seed % 8 == 3).then(|| asof::case(&mut random));
    let case = match &timed {
        Some(timed) => timed.case.clone(),
        None if seed % 8 == 7 => spelling::case(&mut random),
        None => Case::random(&mut random),
    };
    let expected = caught(|| {
        timed.as_ref().map_or_else(|| Expected::of(&case), |timed| Expected::new(&case, timed.answer()))
    });
    let expected = expected.map_err(|failure| format!("{failure}\n{case}"))?;
    if timed.is_none() && case.options.condition.is_none() {
        let setup = Setup::random(&mut random, &case, PLANS[3], Order::Any);
        caught(|| extras::check_counts(&case, expected.answer(), &setup))
            .map_err(|failure| format!("{failure}\n  {setup}\n{case}"))?;
    }
    for plan in PLANS {
        for &order in Order::ALL {
            let setup = Setup::random(&mut random, &case, plan, order);
            caught(|| expected.check(&setup)).map_err(|failure| format!("{failure}\n  {setup}\n{case}"))?;
        }
    }
    Ok(())
}
