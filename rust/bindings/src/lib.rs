//! The extension module `robbins._core`: arrays in and out, errors, threads and signals.

use pyo3::prelude::*;

mod error;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))
}
