//! Decisions, as pure functions from measurements to a choice and its reason in words.

mod choose;
pub mod sample;
mod sizes;
mod strategy;

pub use choose::{Measurements, Plan, choose};
pub use sizes::{Demands, Sizes};
pub use strategy::{FoundOrder, Situation};
