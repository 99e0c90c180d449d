//! The differential fuzzer: each seed makes a [`Case`], which is joined in many ways and compared with the oracle.

mod case;
mod columns;
mod setup;
mod spelling;
mod verify;

pub use case::{Case, Table};
pub use setup::{PLANS, Setup};
pub use verify::Expected;

use runjoin::Order;

use crate::generate::Gen;
use crate::seeds::caught;

/// Joins the case of `seed` under every plan and order. A failure describes the case and the setup.
pub fn check(seed: u64) -> Result<(), String> {
    let mut random = Gen::new(seed);
    let case = if seed % 8 == 7 { spelling::case(&mut random) } else { Case::random(&mut random) };
    let expected = caught(|| Expected::of(&case)).map_err(|failure| format!("{failure}\n{case}"))?;
    for plan in PLANS {
        for &order in Order::ALL {
            let setup = Setup::random(&mut random, &case, plan, order);
            caught(|| expected.check(&setup)).map_err(|failure| format!("{failure}\n  {setup}\n{case}"))?;
        }
    }
    Ok(())
}
