//! The extension module `robbins._core`: arrays in and out, errors, threads and signals.

use pyo3::prelude::*;

mod advice;
mod allocator;
mod batch;
mod calibrate;
mod checks;
mod draws;
mod error;
mod fits;
mod frame;
mod matrix;
mod model;
mod probes;
mod questions;
mod runtime;
mod save;
mod shrink;
mod tables;
mod vi;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<model::Specification>()?;
    module.add_class::<model::Model>()?;
    module.add_class::<fits::EbFit>()?;
    module.add_class::<fits::FbFit>()?;
    module.add_class::<vi::ViFit>()?;
    module.add_class::<tables::Tables>()?;
    module.add_class::<questions::Questions>()?;
    module.add_class::<checks::Checks>()?;
    module.add_class::<checks::Loo>()?;
    module.add_function(wrap_pyfunction!(batch::batch_columns, module)?)?;
    module.add_function(wrap_pyfunction!(batch::fit_many, module)?)?;
    module.add_function(wrap_pyfunction!(batch::moderate, module)?)?;
    module.add_function(wrap_pyfunction!(calibrate::calibrate, module)?)?;
    module.add_function(wrap_pyfunction!(calibrate::calibrate_sampler, module)?)?;
    module.add_function(wrap_pyfunction!(advice::fit_auto, module)?)?;
    module.add_function(wrap_pyfunction!(advice::recommend, module)?)?;
    module.add_function(wrap_pyfunction!(checks::compare_loo, module)?)?;
    module.add_function(wrap_pyfunction!(checks::simulate_prior, module)?)?;
    module.add_function(wrap_pyfunction!(fits::compare, module)?)?;
    module.add_function(wrap_pyfunction!(probes::mixing, module)?)?;
    module.add_function(wrap_pyfunction!(probes::column_levels, module)?)?;
    module.add_function(wrap_pyfunction!(probes::design_matrix, module)?)?;
    module.add_function(wrap_pyfunction!(probes::formula_columns, module)?)?;
    module.add_function(wrap_pyfunction!(save::to_bytes, module)?)?;
    module.add_function(wrap_pyfunction!(save::from_bytes, module)?)?;
    module.add_function(wrap_pyfunction!(save::save_file, module)?)?;
    module.add_function(wrap_pyfunction!(save::load_file, module)?)?;
    module.add_class::<shrink::Units>()?;
    module.add_function(wrap_pyfunction!(shrink::bayes_risk, module)?)?;
    module.add_function(wrap_pyfunction!(shrink::checked_prior, module)?)?;
    module.add_function(wrap_pyfunction!(shrink::risk, module)?)?;
    module.add("MATERIAL_GAP", robbins::compare::MEAN_LIMIT)?;
    module.add("MATERIAL_WIDTH", robbins::compare::WIDTH_LIMIT)?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))
}
