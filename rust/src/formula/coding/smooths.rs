//! The place of each smooth in a design: which columns it has, and which it shares.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Coding, Part};
use crate::formula::encoder::Encoder;
use crate::formula::penalised::{CONSTANT, LINE, Penalised, UNPENALISED};
use crate::formula::smoother::Smoother;
use crate::formula::{Expr, Term};
use crate::limits::COLUMNS;
use crate::{Error, Result};

/// One penalised curve: a term `s(...)`, or one level of it if `by` is a factor.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Smooth {
    /// Such as `s(x)` or `s(z, by=f)[A]`.
    pub name: String,
    /// Its columns in the coding.
    pub columns: Range<usize>,
    /// The tail of `columns`, whose coefficients the penalty makes independent and alike.
    pub penalised: Range<usize>,
    /// Its argument, as text.
    pub variable: String,
    /// The least and greatest argument in the fitted rows, or in those of its level.
    pub range: [f64; 2],
    encoder: usize,
    level: usize,
    /// The function of the basis that is behind each of `columns`.
    functions: Vec<usize>,
    shared: Vec<Shared>,
}

/// A column of another term, which adds `level + slope (x - origin)` to a curve.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Shared {
    column: usize,
    level: f64,
    slope: f64,
    origin: f64,
}

impl Coding {
    /// The penalised curves, in the order of their columns.
    pub fn smooths(&self) -> &[Smooth] {
        &self.smooths
    }

    /// Whether each smooth has a whole basis, and only columns that exist.
    pub(crate) fn has_sound_smooths(&self) -> bool {
        self.smooths.iter().all(|smooth| {
            self.source(smooth).is_some_and(|(_, basis)| basis.is_sound())
                && smooth.columns.end <= self.names.len()
                && smooth.shared.iter().all(|line| line.column < self.names.len())
        })
    }

    /// Smooth number `index` at the values `at` of its argument, as pairs of a column and its
    /// values there: the curve is the sum of coefficient times values. Empty if there is no such
    /// smooth.
    ///
    /// It includes columns that the smooth left to other terms, as in `x + s(x)`. A curve averages
    /// 0 over the fitted rows of its level, but with a numeric `by` it is that variable's slope.
    pub fn curve(&self, index: usize, at: &[f64]) -> Vec<(usize, Vec<f64>)> {
        let Some(smooth) = self.smooths.get(index) else { return Vec::new() };
        let Some((_, basis)) = self.source(smooth) else { return Vec::new() };
        let places = basis.knots.locate(at);
        let shared = smooth.shared.iter().map(|line| {
            (line.column, at.iter().map(|x| line.level + line.slope * (x - line.origin)).collect())
        });
        let own = (smooth.columns.clone().zip(&smooth.functions)).filter_map(|(column, &index)| {
            Some((column, basis.functions.get(index)?.values(&places)))
        });
        shared.chain(own).collect()
    }

    /// Adds the smooth `term`. `terms` holds the encoders of every term in the list.
    pub(super) fn add_smooth(
        &mut self,
        term: &Term,
        encoder: usize,
        terms: &[Vec<usize>],
    ) -> Result<()> {
        let Encoder::Smooth(smoother) = &self.encoders[encoder] else { return Ok(()) };
        let (start, mut first) = (self.names.len(), 0);
        for (level, basis) in smoother.bases.iter().enumerate() {
            let mut functions = self.unpenalised(smoother, level, encoder, terms);
            let (name, from) = (smoother.name(&term.to_string(), level), self.names.len());
            let penalised = from + functions.len();
            functions.extend(UNPENALISED..basis.functions.len());
            for (position, function) in functions.iter().enumerate() {
                self.products.push(vec![Part { encoder, index: first + function }]);
                self.names.push(format!("{name}[{}]", position + 1));
            }
            first += basis.functions.len();
            self.smooths.push(Smooth {
                name,
                columns: from..self.names.len(),
                penalised: penalised..self.names.len(),
                variable: smoother.argument.to_string(),
                range: basis.knots.range(),
                encoder,
                level,
                functions,
                shared: Vec::new(),
            });
        }
        self.terms.push(start..self.names.len());
        match self.names.len() {
            0..=COLUMNS => Ok(()),
            _ => Err(Error::Input(format!(
                "{term} takes the design over its limit of {COLUMNS} columns"
            ))),
        }
    }

    /// Finds the columns that each smooth left to other terms, once all are in place.
    pub(super) fn share_columns(&mut self) {
        for index in 0..self.smooths.len() {
            self.smooths[index].shared = self.shared(&self.smooths[index]);
        }
    }

    fn source(&self, smooth: &Smooth) -> Option<(&Smoother, &Penalised)> {
        let smoother = self.encoders.get(smooth.encoder)?.smoother()?;
        Some((smoother, smoother.bases.get(smooth.level).filter(|basis| basis.is_sound())?))
    }

    fn smoothers(&self) -> impl Iterator<Item = &Smoother> {
        self.encoders.iter().filter_map(Encoder::smoother)
    }

    fn has_plain_smooth(&self, argument: &Expr) -> bool {
        self.smoothers().any(|other| other.by.is_none() && other.argument.steps == argument.steps)
    }

    /// Whether `members` are the encoders of the product of `variables`.
    fn is_product(&self, members: &[usize], variables: &[&Encoder]) -> bool {
        let is_member = |one: &&Encoder| members.iter().any(|&m| self.encoders[m].reads_as(one));
        let is_variable = |&m: &usize| variables.iter().any(|one| self.encoders[m].reads_as(one));
        members.len() == variables.len()
            && variables.iter().all(is_member)
            && members.iter().all(is_variable)
    }

    /// The unpenalised functions whose columns no other term gives.
    fn unpenalised(
        &self,
        smoother: &Smoother,
        level: usize,
        encoder: usize,
        terms: &[Vec<usize>],
    ) -> Vec<usize> {
        let has = |variables: &[&Encoder]| terms.iter().any(|t| self.is_product(t, variables));
        let x = &Encoder::Numeric(smoother.argument.clone());
        let mut earlier = self.encoders[..encoder].iter().filter_map(Encoder::smoother);
        let (constant, line) = match smoother.by.as_deref() {
            None => (false, !has(&[x])),
            Some(by @ Encoder::Numeric(expr)) => {
                let given = has(&[by])
                    || self.has_plain_smooth(expr)
                    || earlier.any(|other| other.numeric_by().is_some_and(|it| it.reads_as(by)));
                (!given, !has(&[x, by]))
            }
            // The lines of all levels add up to one line, so beside that the first is redundant.
            Some(by) => {
                let common = has(&[x])
                    || self.has_plain_smooth(&smoother.argument)
                    || earlier.any(|other| {
                        other.numeric_by().is_none()
                            && other.argument.steps == smoother.argument.steps
                    });
                (false, !(has(&[x, by]) || common && level == 0))
            }
        };
        constant.then_some(CONSTANT).into_iter().chain(line.then_some(LINE)).collect()
    }

    fn shared(&self, smooth: &Smooth) -> Vec<Shared> {
        let Some((smoother, basis)) = self.source(smooth) else { return Vec::new() };
        let x = &Encoder::Numeric(smoother.argument.clone());
        let share = |(column, parts): (usize, &Vec<Part>)| {
            let members: Vec<usize> = parts.iter().map(|part| part.encoder).collect();
            let is = |variables: &[&Encoder]| self.is_product(&members, variables);
            let line = |origin| Shared { column, level: 0.0, slope: 1.0, origin };
            let flat = |level| Shared { column, level, slope: 0.0, origin: 0.0 };
            match smoother.by.as_deref() {
                None => is(&[x]).then(|| line(basis.mean)),
                Some(by @ Encoder::Numeric(_)) if is(&[x, by]) => Some(line(0.0)),
                Some(by @ Encoder::Numeric(_)) if is(&[by]) => Some(flat(1.0)),
                Some(_) if smooth.columns.contains(&column) => None,
                Some(by @ Encoder::Numeric(_)) => self.slope_in_smooth(parts, by).map(flat),
                // Beside s(x), which has the common line, a level's curve is a departure from it.
                Some(by) => {
                    let in_level = |part: &Part| {
                        !self.encoders[part.encoder].reads_as(by) || part.index == smooth.level
                    };
                    let common = is(&[x]) && !self.has_plain_smooth(&smoother.argument);
                    (common || is(&[x, by]) && parts.iter().all(in_level)).then(|| line(basis.mean))
                }
            }
        };
        self.products.iter().enumerate().filter_map(share).collect()
    }

    /// The slope in `variable` of a smooth's column, if that column is linear in it alone.
    fn slope_in_smooth(&self, parts: &[Part], variable: &Encoder) -> Option<f64> {
        let [part] = parts else { return None };
        let smoother = self.encoders[part.encoder].smoother()?;
        match (smoother.by.as_deref(), part.index) {
            (Some(by), CONSTANT) => by.reads_as(variable).then_some(1.0),
            (None, LINE) => (Encoder::Numeric(smoother.argument.clone()).reads_as(variable))
                .then(|| smoother.bases[0].sd.recip()),
            _ => None,
        }
    }
}
