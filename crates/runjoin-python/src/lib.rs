//! `runjoin._native`, the compiled half of the Python package.
//!
//! The Python half tells what kind of object each input is and makes frames of results. This half moves
//! Arrow data across the C stream interface and runs the engine without the GIL.

mod error;
mod exit;
mod ffi;
mod interpreter;

mod conform;
mod import;
mod options;

mod input;

mod export;
mod plan;
mod tools;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;
    use runjoin_runtime::interface::Interface;

    #[pymodule_export]
    use crate::{
        exit::shut_down,
        input::PyInput,
        plan::PyPlan,
        tools::{convert, inspect},
    };

    /// Runs the `runjoin` command and returns its exit status.
    #[pyfunction]
    fn run_command(py: Python<'_>, args: Vec<OsString>) -> u8 {
        let status = py.detach(|| runjoin_cli::run(args));
        Interface::Python.adopt();
        status
    }

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        Interface::Python.adopt();
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
