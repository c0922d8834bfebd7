//! What a model or a fit has to tell its user.

/// A sentence about a model or a fit.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Note {
    pub kind: NoteKind,
    pub text: String,
}

/// What a [`Note`] is about. Every kind but a remark deserves a warning.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NoteKind {
    /// Nothing is wrong.
    Remark,
    /// Part of the input was not used, or may not be what was meant.
    Data,
    /// The likelihood is highest at the edge of a parameter's range.
    Boundary,
    /// A check on the optimiser or the sampler failed.
    Convergence,
}

impl NoteKind {
    pub(crate) fn note(self, text: impl Into<String>) -> Note {
        Note { kind: self, text: text.into() }
    }
}
