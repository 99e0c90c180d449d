//! Decisions, as pure functions from measurements to a choice and its reason in words.

pub mod sample;
mod sizes;
mod strategy;

pub use sizes::{Demands, Sizes};
pub use strategy::{Found, Method, Situation};
