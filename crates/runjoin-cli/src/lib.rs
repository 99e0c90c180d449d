//! The runjoin command.
