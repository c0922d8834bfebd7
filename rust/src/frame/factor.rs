//! A column stored as codes into a list of labels.

use std::borrow::Cow;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Label;
use crate::{Error, Result};

/// Integer codes and the labels they stand for. A negative code marks a missing value.
#[derive(Debug, Clone)]
pub struct Factor<'a> {
    pub(super) codes: Cow<'a, [i32]>,
    pub(crate) labels: Vec<Label>,
    pub(super) declared: bool,
}

impl<'a> Factor<'a> {
    /// A column that is merely stored as codes: the order of `labels` means nothing.
    pub fn new(codes: impl Into<Cow<'a, [i32]>>, labels: Vec<Label>) -> Result<Self> {
        let codes = codes.into();
        let largest = codes.iter().copied().fold(-1, i32::max);
        if usize::try_from(largest).is_ok_and(|code| code >= labels.len()) {
            let count = labels.len();
            return Err(Error::Input(format!("code {largest} has no label: there are {count}")));
        }
        let mut seen = FxHashSet::with_capacity_and_hasher(labels.len(), Default::default());
        if let Some(label) = labels.iter().find(|label| !seen.insert(label.key())) {
            return Err(Error::Input(format!("the label {:?} is listed twice", label.to_string())));
        }
        Ok(Self { codes, labels, declared: false })
    }

    /// A column declared categorical: always a factor, with levels in the order of `labels`.
    pub fn categorical(codes: impl Into<Cow<'a, [i32]>>, labels: Vec<Label>) -> Result<Self> {
        Ok(Self { declared: true, ..Self::new(codes, labels)? })
    }

    /// A text column.
    pub fn from_strings(values: &[impl AsRef<str>]) -> Self {
        let mut known = FxHashMap::default();
        let mut labels = Vec::new();
        let code = |text| {
            *known.entry(text).or_insert_with(|| {
                labels.push(Label::from(text));
                (labels.len() - 1) as i32
            })
        };
        let codes = values.iter().map(AsRef::as_ref).map(code).collect();
        Self { codes, labels, declared: false }
    }

    /// A true-or-false column, which counts as 1 or 0.
    pub fn from_bools(values: &[bool]) -> Self {
        let codes = values.iter().map(|&flag| i32::from(flag)).collect();
        Self { codes, labels: vec![Label::Bool(false), Label::Bool(true)], declared: false }
    }

    /// The labels, whether or not a row uses them.
    pub fn labels(&self) -> &[Label] {
        &self.labels
    }

    /// Whether the column was declared categorical.
    pub fn is_declared(&self) -> bool {
        self.declared
    }

    /// A copy of some `rows`. Its cost does not grow with the labels that those do not use.
    pub(super) fn take(&self, rows: &[u32]) -> Factor<'static> {
        let mut codes: Vec<i32> = rows.iter().map(|&row| self.codes[row as usize]).collect();
        if self.labels.len() <= rows.len() / 8 {
            return Factor {
                codes: codes.into(),
                labels: self.labels.clone(),
                declared: self.declared,
            };
        }
        let mut places: FxHashMap<i32, i32> =
            codes.iter().filter(|code| **code >= 0).map(|&code| (code, 0)).collect();
        let mut used: Vec<i32> = places.keys().copied().collect();
        used.sort_unstable();
        places.extend(used.iter().copied().zip(0..));
        codes.iter_mut().for_each(|code| *code = places.get(code).copied().unwrap_or(-1));
        let labels = used.iter().map(|&code| self.labels[code as usize].clone()).collect();
        Factor { codes: codes.into(), labels, declared: self.declared }
    }

    pub(super) fn code(&self, row: u32) -> Option<usize> {
        usize::try_from(*self.codes.get(row as usize)?).ok()
    }
}
