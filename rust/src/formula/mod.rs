//! Formulas: text to terms, and terms to the columns of a design.
//!
//! The grammar is closed, so a formula never runs code. `docs/formulas.md` describes it.

mod algebra;
mod basis;
mod calls;
mod coding;
mod contrasts;
mod encoder;
mod expr;
mod knots;
mod parts;
mod penalised;
#[cfg(test)]
mod smooth_tests;
mod smoother;
mod syntax;
mod term;
#[cfg(test)]
mod tests;

pub use coding::{Coding, Smooth};
pub use expr::Expr;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
pub use term::Term;

use crate::limits::FORMULA_BYTES;
use crate::{Error, Result};

/// A parsed formula. In every list of terms, main effects come before interactions.
///
/// ```
/// use robbins::formula::Formula;
///
/// let formula = Formula::parse("log(y) ~ x * f + b(x) + (1 | school/class)")?;
/// assert_eq!(formula.additive[2].to_string(), "x:f");
/// assert_eq!(formula.groups[1].factors, ["school", "class"]);
/// # Ok::<(), robbins::Error>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Formula {
    /// The left side. Empty for `~ x`, and for `x` alone.
    pub outcomes: Vec<Expr>,
    /// The terms outside any part, and those in `a(...)`.
    pub additive: Vec<Term>,
    /// The terms in `b(...)`.
    pub multiplied: Vec<Term>,
    /// One entry for each `W(...)`.
    pub modulated: Vec<Modulated>,
    /// The terms with a bar. `(1 | a/b)` gives two.
    pub groups: Vec<GroupTerm>,
    /// Any `net(...)`. Its inputs are among the additive terms too.
    pub network: Option<Net>,
}

/// The contents of `net(...)`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Net {
    pub inputs: Vec<Term>,
    /// The units of each hidden layer.
    pub hidden: Vec<usize>,
}

impl Net {
    const UNITS: [usize; 2] = [2, 256];
    const MOST_LAYERS: usize = 4;

    pub(crate) fn admits(hidden: &[usize]) -> bool {
        (1..=Self::MOST_LAYERS).contains(&hidden.len())
            && hidden.iter().all(|units| (Self::UNITS[0]..=Self::UNITS[1]).contains(units))
    }
}

impl std::fmt::Display for Net {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            out,
            "net({})",
            self.inputs.iter().map(Term::to_string).collect::<Vec<_>>().join(", ")
        )
    }
}

/// The contents of one `W(...)`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Modulated {
    /// The terms whose effect varies with the group's anchor.
    pub terms: Vec<Term>,
    /// How it varies.
    pub basis: Basis,
}

/// The functions of a group's anchor from which W is built.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Basis {
    /// Powers from 1 to `degree`.
    Polynomial {
        /// At least 1.
        degree: usize,
    },
    /// A B-spline.
    Spline {
        /// The number of functions, at least 3.
        df: usize,
    },
    /// A penalised spline, written `W(x, k=8)`.
    Penalised {
        /// The number of functions, at least 3.
        df: usize,
    },
}

/// Effects that vary by group, such as `(1 + x | g)`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GroupTerm {
    /// The columns whose combinations of levels are the groups.
    pub factors: Vec<String>,
    /// False after `0 +` or `- 1`.
    pub intercept: bool,
    /// The terms whose slopes vary.
    pub slopes: Vec<Term>,
    /// True for `|`, false for `||`.
    pub correlated: bool,
}

impl Formula {
    /// Parses `outcomes ~ terms`, `~ terms` or `terms`. An error points at the place.
    pub fn parse(text: &str) -> Result<Self> {
        if text.len() > FORMULA_BYTES {
            let length = text.len();
            return Err(Error::Input(format!(
                "the formula has {length} bytes, and the limit is {FORMULA_BYTES}"
            )));
        }
        syntax::parse(text)
            .and_then(|(left, right)| parts::formula(left.as_ref(), &right))
            .map_err(|fault| fault.in_text(text))
    }

    /// The terms of a, b and W, and the slopes.
    pub fn terms(&self) -> impl Iterator<Item = &Term> {
        (self.additive.iter().chain(&self.multiplied))
            .chain(self.modulated.iter().flat_map(|part| &part.terms))
            .chain(self.groups.iter().flat_map(|group| &group.slopes))
    }

    /// Every column that the formula uses, once each, outcomes first.
    pub fn columns(&self) -> Vec<&str> {
        let factors = self.groups.iter().flat_map(|group| &group.factors).map(String::as_str);
        let outcomes = self.outcomes.iter().flat_map(Expr::columns);
        once_each(outcomes.chain(self.terms().flat_map(Term::columns)).chain(factors))
    }
}

pub(crate) fn once_each<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = FxHashSet::default();
    names.filter(|name| seen.insert(*name)).collect()
}
