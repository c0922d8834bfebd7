//! Terms and a frame to the columns of a design, repeatably for new data.

mod smooths;

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
pub use smooths::Smooth;

use super::basis::Weights;
use super::contrasts::{Piece, Span};
use super::encoder::{Encoder, Values};
use super::term::Variable;
use super::{Term, once_each};
use crate::frame::{Frame, Levels, non_finite_rows};
use crate::limits::{COLUMNS, INTERACTION, check_design};
use crate::{Error, Result, parallel};

/// Below this many values, handing work to other threads costs more than it saves.
const PARALLEL_VALUES: usize = 200_000;

/// How a list of terms became columns: the levels, means, SDs and knots of the fitted rows.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Coding {
    encoders: Vec<Encoder>,
    names: Vec<String>,
    /// Each column of the design is the product of its parts.
    products: Vec<Vec<Part>>,
    terms: Vec<Range<usize>>,
    smooths: Vec<Smooth>,
}

/// One column of a numeric variable, or the indicator of one level of a factor.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Part {
    encoder: usize,
    index: usize,
}

impl Coding {
    /// The coding of `terms`, and its columns for `rows` in the order given.
    ///
    /// There is no intercept column, but contrasts assume one. `weights`, one for each of `rows`,
    /// act like repeated rows; a row of weight 0 teaches nothing and its columns are 0.
    pub fn learn(
        terms: &[Term],
        frame: &Frame<'_>,
        rows: &[u32],
        weights: Option<&[f64]>,
    ) -> Result<(Self, Vec<Vec<f64>>)> {
        Self::learn_from(Span::new(true), terms, frame, rows, weights)
    }

    /// As [`learn`](Self::learn), but the first factor keeps every level, as in `(0 + f | g)`.
    pub fn learn_without_intercept(
        terms: &[Term],
        frame: &Frame<'_>,
        rows: &[u32],
        weights: Option<&[f64]>,
    ) -> Result<(Self, Vec<Vec<f64>>)> {
        Self::learn_from(Span::new(false), terms, frame, rows, weights)
    }

    /// The columns for `rows` of new data. A level that the fit did not see is an error.
    pub fn apply(&self, frame: &Frame<'_>, rows: &[u32]) -> Result<Vec<Vec<f64>>> {
        let known =
            |part: &Part| self.encoders.get(part.encoder).is_some_and(|e| part.index < e.width());
        let damaged = || Error::Input("the stored coding of the terms is damaged".to_owned());
        if self.names.len() != self.products.len() || !self.products.iter().flatten().all(known) {
            return Err(damaged());
        }
        let values = each(&self.encoders, rows, |encoder| encoder.apply(frame, rows))?;
        let columns = self.multiply(values, rows)?;
        columns.iter().all(|c| c.len() == rows.len()).then_some(columns).ok_or_else(damaged)
    }

    /// The name of each column.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The columns of each term.
    pub fn term_columns(&self) -> Vec<Range<usize>> {
        self.terms.clone()
    }

    /// Warnings about its factors' labels.
    pub fn warnings(&self) -> Vec<String> {
        let by = self.encoders.iter().filter_map(|encoder| encoder.smoother()?.by.as_deref());
        let unlisted = by.filter(|by| !self.encoders.iter().any(|encoder| encoder.reads_as(by)));
        let encoders = self.encoders.iter().chain(unlisted);
        encoders.filter_map(Encoder::levels).flat_map(Levels::warnings).collect()
    }

    /// The frame's columns that the coding reads, once each.
    pub fn columns(&self) -> Vec<&str> {
        once_each(self.encoders.iter().flat_map(Encoder::columns))
    }

    fn learn_from(
        mut span: Span,
        terms: &[Term],
        frame: &Frame<'_>,
        rows: &[u32],
        weights: Option<&[f64]>,
    ) -> Result<(Self, Vec<Vec<f64>>)> {
        if terms.is_empty() {
            return Ok((Self::default(), Vec::new()));
        }
        check_rows(rows, weights)?;
        if let Some(weights) = weights.filter(|weights| weights.contains(&0.0)) {
            let counted = rows.iter().zip(weights).filter(|(_, weight)| **weight > 0.0);
            let (rows, positive): (Vec<u32>, Vec<f64>) = counted.unzip();
            let (coding, columns) = Self::learn_from(span, terms, frame, &rows, Some(&positive))?;
            return Ok((coding, columns.into_iter().map(|c| with_zeros(c, weights)).collect()));
        }
        let mut numbers = FxHashMap::default();
        let mut variables: Vec<&Variable> = Vec::new();
        for variable in terms.iter().flat_map(|term| &term.variables) {
            numbers.entry(variable.key()).or_insert_with(|| {
                variables.push(variable);
                variables.len() - 1
            });
        }
        check_width(&variables, rows.len())?;
        let learn = |variable: &&Variable| Encoder::learn(variable, frame, rows, Weights(weights));
        let (encoders, values) = each(&variables, rows, learn)?.into_iter().unzip();
        let mut coding = Self { encoders, ..Self::default() };
        let members = |term: &Term| term.variables.iter().map(|v| numbers[&v.key()]).collect();
        let all_members: Vec<Vec<usize>> = terms.iter().map(members).collect();
        for (term, members) in terms.iter().zip(&all_members) {
            match members[..] {
                [only] if term.has_smooth() => coding.add_smooth(term, only, &all_members)?,
                _ => coding.add_term(term, members, &mut span)?,
            }
        }
        coding.share_columns();
        let mut seen = FxHashSet::default();
        if let Some(name) = coding.names.iter().find(|name| !seen.insert(*name)) {
            return Err(Error::Input(format!("two columns of the design are both named {name:?}")));
        }
        let columns = coding.multiply(values, rows)?;
        Ok((coding, columns))
    }

    /// `members` holds the encoder of each of the term's variables.
    fn add_term(&mut self, term: &Term, members: &[usize], span: &mut Span) -> Result<()> {
        if members.len() > INTERACTION {
            return Err(Error::Input(format!("{term} joins more than {INTERACTION} variables")));
        }
        let start = self.names.len();
        let kinds: Vec<(usize, bool)> = members
            .iter()
            .map(|&member| (member, self.encoders[member].levels().is_some()))
            .collect();
        for piece in span.extend(&kinds) {
            self.add_piece(term, members, piece)?;
        }
        self.terms.push(start..self.names.len());
        Ok(())
    }

    fn add_piece(&mut self, term: &Term, members: &[usize], piece: Piece) -> Result<()> {
        let dropped = |position: usize| (piece.reduced >> position & 1) as usize;
        let width = |position: usize| self.encoders[members[position]].width() - dropped(position);
        let count = piece.positions().map(width).fold(1, usize::saturating_mul);
        if count > COLUMNS - self.names.len() {
            return Err(Error::Input(format!(
                "{term} needs {count} columns, which takes the design over its limit of \
                 {COLUMNS}; a factor with many levels belongs in a group term, as in (1 | g)"
            )));
        }
        for column in 0..count {
            // The digits of `column` in a mixed radix, so that the first variable varies fastest.
            let mut rest = column;
            let (mut parts, mut names) = (Vec::new(), Vec::new());
            for position in piece.positions() {
                let (encoder, name) = (members[position], &term.variables[position].name);
                let index = rest % width(position) + dropped(position);
                rest /= width(position);
                parts.push(Part { encoder, index });
                names.push(self.encoders[encoder].column_name(name, index, dropped(position) == 1));
            }
            self.products.push(parts);
            self.names.push(names.join(":"));
        }
        Ok(())
    }

    fn multiply(&self, mut values: Vec<Values>, rows: &[u32]) -> Result<Vec<Vec<f64>>> {
        check_design(rows.len(), self.names.len())?;
        // A numeric main effect is already its column. It is moved once the products have read it.
        let ready = |parts: &[Part]| matches!(parts, [only] if matches!(values[only.encoder], Values::Columns(_)));
        let pending: Vec<usize> =
            (0..self.names.len()).filter(|&c| !ready(&self.products[c])).collect();
        let built = each(&pending, rows, |&column| {
            let parts = &self.products[column];
            let product = product(parts, &values, rows.len());
            match (parts.len() > 1).then(|| non_finite_rows(&product, rows)).flatten() {
                Some(faulty) => {
                    Err(Error::Input(format!("{} overflows in {faulty}", self.names[column])))
                }
                None => Ok(product),
            }
        })?;
        let mut columns = vec![Vec::new(); self.names.len()];
        for (column, parts) in columns.iter_mut().zip(&self.products) {
            if let [only] = parts[..]
                && let Values::Columns(source) = &mut values[only.encoder]
            {
                *column = std::mem::take(&mut source[only.index]);
            }
        }
        for (column, product) in pending.into_iter().zip(built) {
            columns[column] = product;
        }
        Ok(columns)
    }
}

fn product(parts: &[Part], values: &[Values], rows: usize) -> Vec<f64> {
    let mut product = vec![1.0; rows];
    for part in parts {
        match &values[part.encoder] {
            Values::Columns(columns) => {
                product.iter_mut().zip(&columns[part.index]).for_each(|(value, x)| *value *= x);
            }
            Values::Codes(codes) => {
                let level = part.index as u32;
                for (value, &code) in product.iter_mut().zip(codes) {
                    *value = if code == level { *value } else { 0.0 };
                }
            }
        }
    }
    product
}

/// Does one pass over `rows` for each item, on several threads if that is worth it.
fn each<T: Sync, R: Send>(
    items: &[T],
    rows: &[u32],
    work: impl Fn(&T) -> Result<R> + Sync + Send,
) -> Result<Vec<R>> {
    if items.len() * rows.len() < PARALLEL_VALUES {
        items.iter().map(work).collect()
    } else {
        parallel::try_map(items, work)
    }
}

fn check_rows(rows: &[u32], weights: Option<&[f64]>) -> Result<()> {
    let fault = match weights {
        _ if rows.is_empty() => "there are no rows to learn the terms from".to_owned(),
        Some(weights) if weights.len() != rows.len() => {
            format!("there are {} weights for {} rows", weights.len(), rows.len())
        }
        Some(weights) if !weights.iter().all(|weight| (0.0..f64::INFINITY).contains(weight)) => {
            "weights must be finite and not negative".to_owned()
        }
        _ => return Ok(()),
    };
    Err(Error::Input(fault))
}

/// Refuses too many numeric columns before any is computed. Levels are counted once known.
fn check_width(variables: &[&Variable], rows: usize) -> Result<()> {
    match variables.iter().map(|variable| variable.least_width()).fold(0, usize::saturating_add) {
        width @ 0..=COLUMNS => check_design(rows, width),
        width => Err(Error::Input(format!(
            "the terms need at least {width} columns, and the limit is {COLUMNS}"
        ))),
    }
}

/// Spreads `column` over the rows of positive weight, with 0 in the others.
fn with_zeros(column: Vec<f64>, weights: &[f64]) -> Vec<f64> {
    let mut values = column.into_iter();
    weights
        .iter()
        .map(|&weight| if weight > 0.0 { values.next().unwrap_or(0.0) } else { 0.0 })
        .collect()
}
