//! The engine's work on single arrays: gathering, measuring and checking them.

mod check;
mod chunks;
mod gather;
mod misuse;
mod ree;
mod runs;
mod size;
