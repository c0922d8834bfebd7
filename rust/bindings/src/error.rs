//! The crate's errors as the package's exceptions.

use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::{PyErr, import_exception};
use robbins::Error;

import_exception!(robbins.errors, InputError);
import_exception!(robbins.errors, IdentifiabilityError);
import_exception!(robbins.errors, NumericalError);

pub fn raise(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::Input(_) => InputError::new_err(message),
        Error::Identifiability(_) => IdentifiabilityError::new_err(message),
        Error::Interrupted => PyKeyboardInterrupt::new_err(message),
        _ => NumericalError::new_err(message),
    }
}
