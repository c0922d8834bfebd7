//! Fits and models as files of plain data. `docs/saving.md` describes the format.
//!
//! Whatever a release has saved must open in every later one, so the format is what the lists in
//! `model.rs` and `fits.rs` say, and a change to the engine's structs stops those from compiling.
//! To add a field, list it with the value that older files imply, as in `nodes: usize = 1`. To add
//! a choice, list it. For any other change, keep the stored form through an `impl Stored`, or raise
//! the version and migrate older contents in `file::unseal`. `tests/saved` holds the proof.

mod file;
mod fits;
mod model;
mod stored;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

pub use file::read;
use fits::{Eb, Fb, Vi};
use stored::{Record, Value};

use crate::{EbFit, Error, FbFit, Model, Result, ViFit};

/// What to save.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Model(&'a Model),
    Eb(&'a EbFit),
    Fb(&'a FbFit),
    Vi(&'a ViFit),
}

/// What was saved.
pub enum Loaded {
    Model(Arc<Model>),
    Eb(Box<EbFit>),
    Fb(Box<FbFit>),
    Vi(Box<ViFit>),
}

/// The bytes of a file that holds `subject`, and an `attachment` of the caller's own.
///
/// A family that is not one of this crate's is an [`Error::Input`].
pub fn to_bytes(subject: Subject, attachment: &str) -> Result<Vec<u8>> {
    Ok(file::seal(&contents(subject, attachment)?))
}

/// Writes that file. If this fails, an older one at `path` stays whole.
pub fn to_file(subject: Subject, attachment: &str, path: &Path) -> Result<()> {
    file::write(path, &contents(subject, attachment)?)
}

fn contents(subject: Subject, attachment: &str) -> Result<Value> {
    let record = Record::default()
        .with_value("release", env!("CARGO_PKG_VERSION").into(), None)
        .with_value("attachment", attachment.into(), None);
    let (model, record) = match subject {
        Subject::Model(model) => (model, record),
        Subject::Eb(fit) => (&*fit.model, record.with("eb", &Eb::of(fit))),
        Subject::Fb(fit) => {
            (&*fit.model, record.with("fb", &Fb::of(&fit.draws, &fit.diagnostics, &fit.notes)))
        }
        Subject::Vi(fit) => {
            (&*fit.model, record.with("vi", &Vi::of(&fit.draws, &fit.diagnostics, &fit.notes)))
        }
    };
    model::require_built_in_families(model)?;
    Ok(record.with("model", model).done())
}

/// The subject and the attachment that [`to_bytes`] was given.
pub fn from_bytes(bytes: &[u8]) -> Result<(Loaded, String)> {
    let mut release = "?".to_owned();
    let restored = Record::read(file::unseal(bytes)?, |record| {
        release = record.take("release", None)?;
        let model: Arc<Model> = record.take("model", None)?;
        let loaded = if let Some(eb) = record.take::<Option<Eb>>("eb", Some(None))? {
            eb.into_fit(model).map(Box::new).map(Loaded::Eb)
        } else if let Some(fb) = record.take::<Option<Fb>>("fb", Some(None))? {
            fb.into_fit(model).map(Box::new).map(Loaded::Fb)
        } else if let Some(vi) = record.take::<Option<Vi>>("vi", Some(None))? {
            vi.into_fit(model).map(Box::new).map(Loaded::Vi)
        } else {
            Ok(Loaded::Model(model))
        };
        Ok((loaded.map_err(|error| error.to_string())?, record.take("attachment", None)?))
    });
    restored.map_err(|fault| {
        Error::Input(format!(
            "the file, saved by robbins {release}, is damaged or needs a newer release than {} \
             ({fault})",
            env!("CARGO_PKG_VERSION")
        ))
    })
}

/// Opens a file that [`Model::save`], or a fit's `save`, wrote.
pub fn load(path: impl AsRef<Path>) -> Result<Loaded> {
    Ok(from_bytes(&read(path.as_ref())?)?.0)
}

impl Model {
    /// Writes the model and its data for [`load`]. If that fails, an older file stays whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        to_file(Subject::Model(self), "", path.as_ref())
    }
}

impl EbFit {
    /// As [`Model::save`], with the fit.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        to_file(Subject::Eb(self), "", path.as_ref())
    }
}

impl FbFit {
    /// As [`Model::save`], with the fit.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        to_file(Subject::Fb(self), "", path.as_ref())
    }
}

impl ViFit {
    /// As [`Model::save`], with the fit.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        to_file(Subject::Vi(self), "", path.as_ref())
    }
}
