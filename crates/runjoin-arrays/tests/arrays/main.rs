//! Gathering, measuring and checking arrays of every type.

mod check;
mod chunks;
mod gather;
mod misuse;
mod runs;
mod size;
