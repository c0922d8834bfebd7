//! Hierarchical models by empirical Bayes (EB) and full Bayes (FB), and a comparison of the two.
//!
//! ```
//! use robbins::frame::Frame;
//! use robbins::{EbOptions, FbOptions, Model, Monitor, compare, fit_eb, fit_fb};
//!
//! let frame = Frame::new()
//!     .with("effect", vec![28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0])?
//!     .with("se", vec![15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0])?
//!     .with("school", (1..=8).collect::<Vec<i64>>())?;
//! let model = Model::builder("effect ~ 1 + (1 | school)").se("se").build(&frame)?;
//!
//! let eb = fit_eb(&model, &EbOptions::default(), &Monitor::default())?;
//! let fb = fit_fb(&model, &FbOptions::default(), &Monitor::default())?;
//! let schools = fb.posterior().groups(None, None, "mu", 0.95)?;
//! assert!(schools.rows[0].value.estimate < 15.0);
//! println!("{}", compare(&eb, &fb, 0.95)?.verdict);
//! # Ok::<(), robbins::Error>(())
//! ```
//!
//! | to do this | start at |
//! |---|---|
//! | describe a model | [`Model::builder`], [`frame`], [`formula`], [`family`] |
//! | fit it | [`fit_eb`], [`fit_fb`], [`fit_vi`], [`fit_many`] |
//! | read a fit | [`posterior`], [`checks`], [`save`] |
//! | choose between the fits | [`compare()`], [`recommend`], [`calibrate()`] |
//! | shrink arrays of estimates or counts | [`shrink`] |
//! | maximise or sample a density of your own | [`optim`], [`hmc`], [`diagnostics`] |
//!
//! Work runs in the caller's rayon pool, and a [`Monitor`] follows or cancels it. The feature
//! `portable` leaves out the kernels for AVX2 and AVX-512, which are otherwise chosen at run time.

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
pub mod limits;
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
pub use error::{Error, Result};
pub use fb::{FbFit, FbOptions, fit_fb};
pub use marginal::Method;
pub use model::{Model, ModelBuilder, ModelOptions};
/// The matrix library whose types [`optim`] and some results use.
pub use nalgebra;
pub use note::{Note, NoteKind};
pub use parallel::Monitor;
pub use posterior::Correction;
pub use prior::Prior;
pub use save::{Loaded, load};
pub use vi::{ViFit, ViOptions, fit_vi};
