//! Draws as read-only NumPy views of the crate's memory.

use std::sync::Arc;

use numpy::ndarray::{ArrayViewD, IxDyn};
use numpy::{PyArrayDyn, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use robbins::Error;
use robbins::posterior::Draws;

use crate::error::raise;

/// The base object of the views, which keeps their memory alive.
#[pyclass(frozen, module = "robbins._core")]
struct DrawStore(Arc<Draws>);

/// A mapping from each name to an array shaped (chain, draw), or (chain, draw, level) for effects.
pub fn draws_to_python<'py>(py: Python<'py>, draws: Arc<Draws>) -> PyResult<Bound<'py, PyDict>> {
    let (store, arrays) = (Bound::new(py, DrawStore(draws))?, PyDict::new(py));
    let (draws, (chains, length)) = (&store.get().0, store.get().0.shape());
    let add = |name: &str, values: &[f64], shape: &[usize], axes: &[usize]| {
        let view = ArrayViewD::from_shape(IxDyn(shape), values)
            .map_err(|e| raise(Error::Numerical(e.to_string())))?;
        // SAFETY: `store` is frozen and owns `values`, and the array holds it as its base.
        let array = unsafe {
            PyArrayDyn::borrow_from_array(&view.permuted_axes(axes), store.clone().into_any())
        };
        array.readwrite().make_nonwriteable();
        arrays.set_item(name, array)
    };
    for (name, values) in draws.scalars() {
        add(name, values, &[chains, length], &[0, 1])?;
    }
    for (name, values) in draws.effects() {
        add(name, values, &[values.len() / (chains * length), chains, length], &[1, 2, 0])?;
    }
    Ok(arrays)
}
