//! Arrow IPC, and the handling of files in any format.

mod changes;
mod drive;
mod ipc;
mod ipc_faults;
mod limits;
mod outputs;
mod tables;
