//! The engine's work on single arrays: gathering, measuring and checking them.

mod check;
mod chunks;
mod gather;
mod ree;
mod runs;
mod size;
