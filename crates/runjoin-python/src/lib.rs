//! The runjoin Python module.
