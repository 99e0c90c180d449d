//! Decisions, as pure functions from measurements to a choice and its reason in words.

mod sizes;
mod strategy;

pub use sizes::{Demands, Sizes};
pub use strategy::{Found, Method, Situation, Weight};
