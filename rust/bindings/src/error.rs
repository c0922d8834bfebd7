//! The crate's errors as the package's exceptions.

use pyo3::exceptions::{PyKeyboardInterrupt, PyOSError};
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
        // Given the number, Python picks the subclass, such as FileNotFoundError.
        Error::Io { path, code: Some(code), message } => {
            let text = message.trim_end_matches(&format!(" (os error {code})")).to_owned();
            let windows_code = cfg!(windows).then_some(code);
            PyOSError::new_err((code, text, path.into_os_string(), windows_code))
        }
        Error::Io { .. } => PyOSError::new_err(message),
        Error::Interrupted => PyKeyboardInterrupt::new_err(message),
        _ => NumericalError::new_err(message),
    }
}
