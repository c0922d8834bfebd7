//! Hierarchical models by empirical Bayes (EB) and full Bayes (FB), and a comparison of the two.
//!
//! ```
//! use std::sync::Arc;
//!
//! use robbins::frame::Frame;
//! use robbins::{EbOptions, FbOptions, Model, ModelOptions, Monitor, compare, fit_eb, fit_fb};
//!
//! let frame = Frame::new()
//!     .with("effect", vec![28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0])?
//!     .with("se", vec![15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0])?
//!     .with("school", (1..=8).collect::<Vec<i64>>())?;
//! let options = ModelOptions { se: Some("se".into()), ..ModelOptions::default() };
//! let model = Arc::new(Model::new("effect ~ 1 + (1 | school)", &frame, options)?);
//!
//! let eb = fit_eb(&model, &EbOptions::default(), &Monitor::default())?;
//! let fb = fit_fb(&model, &FbOptions::default(), &Monitor::default())?;
//! let schools = fb.posterior().groups(None, None, "mu", 0.95)?;
//! assert!(schools.rows[0].value.estimate < 15.0);
//! println!("{}", compare(&eb, &fb, 0.95)?.verdict);
//! # Ok::<(), robbins::Error>(())
//! ```

pub mod advice;
pub mod batch;
pub mod calibrate;
pub mod checks;
pub mod compare;
pub mod diagnostics;
pub mod eb;
mod error;
pub mod family;
pub mod fb;
pub mod formula;
pub mod frame;
pub mod hmc;
mod linalg;
mod marginal;
pub mod math;
pub mod model;
mod note;
pub mod optim;
pub mod parallel;
pub mod posterior;
mod prior;
pub mod save;
pub mod shrink;
#[cfg(test)]
mod specimens;
pub mod vi;

pub use advice::{fit_auto, recommend};
pub use batch::fit_many;
pub use calibrate::{calibrate, calibrate_sampler};
pub use compare::compare;
pub use eb::{EbFit, EbOptions, fit_eb};
pub use error::{Error, Result, guarded};
pub use fb::{FbFit, FbOptions, fit_fb};
pub use marginal::Method;
pub use model::{Model, ModelOptions};
pub use note::{Note, NoteKind};
pub use parallel::Monitor;
pub use posterior::Correction;
pub use prior::Prior;
pub use save::{Loaded, load};
pub use vi::{ViFit, ViOptions, fit_vi};
