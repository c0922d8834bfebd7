//! The independent factors of a row's likelihood, and where each keeps its derivatives.
//!
//! A factor is one outcome's family, or the joint normal of the outcomes with correlated residuals.
//! Each predictor has a *place*, so that a factor's are adjacent. A block's buffers hold the first
//! derivatives by place, and then each factor's second and third ones as [`Derivatives`] has them.

use super::residuals::{Precisions, Residuals};
use super::runs::Block;
use super::{Model, Outcome};
use crate::family::{Derivatives, Order, Role, Rows, pair};
use crate::math::vector::{BLOCK, Buffer, dot};

pub(super) static ONES: [f64; BLOCK] = [1.0; BLOCK];

pub(super) fn or_ones<'a>(column: &'a Option<Vec<f64>>, block: &Block) -> &'a [f64] {
    column.as_ref().map_or(&ONES[..block.rows.len()], |column| &column[block.rows.clone()])
}

#[derive(Debug, Clone)]
struct Factor {
    predictors: Vec<usize>,
    first_place: usize,
    /// Third derivatives are kept for the pairs of this many of its first predictors.
    varying: usize,
    /// The buffers at which its second derivatives begin, its third ones begin, and those end.
    bounds: [usize; 3],
    residuals: Option<Residuals>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Likelihoods {
    factors: Vec<Factor>,
    /// Each predictor's factor, and its number within that.
    owners: Vec<(usize, usize)>,
}

/// Hands the family the outcome and its location unscaled, and scales the derivatives back. The
/// rows' values go in the first of `spare`.
fn evaluate_in_own_units(
    outcome: &Outcome,
    (rows, eta, order): (Rows, &[Buffer], Order),
    spare: &mut Vec<Buffer>,
    out: Derivatives,
) {
    let (unit, slots, Derivatives { first, second, third }) = (outcome.units.scale, eta.len(), out);
    super::visit::reserve(spare, 2 + slots);
    let [values, y, own @ ..] = spare.as_mut_slice() else { return };
    own[..slots].clone_from_slice(eta);
    y[..rows.y.len()].copy_from_slice(rows.y);
    own[0].iter_mut().chain(&mut y[..rows.y.len()]).for_each(|value| *value *= unit);
    let (rows, out) =
        (Rows { y: &y[..rows.y.len()], ..rows }, Derivatives { first, second, third });
    outcome.family.evaluate(rows, &own[..slots], order, values, out);
    let factor = |slot: usize| if slot == 0 { unit } else { 1.0 };
    let pairs = || (0..slots).flat_map(|b| (0..=b).map(move |a| factor(a) * factor(b)));
    let triples = pairs().flat_map(|pair| (0..slots).map(move |c| pair * factor(c)));
    let all = first
        .iter_mut()
        .zip((0..slots).map(factor))
        .chain(second.iter_mut().zip(pairs()))
        .chain(third.iter_mut().zip(triples));
    all.for_each(|(buffer, factor)| {
        buffer[..rows.y.len()].iter_mut().for_each(|value| *value *= factor)
    });
}

impl Likelihoods {
    /// `correlated` are the outcomes that share a factor.
    pub fn new(model: &Model, correlated: Vec<usize>) -> Self {
        let alone = (0..model.outcomes.len()).filter(|outcome| !correlated.contains(outcome));
        let mut lists: Vec<(Vec<usize>, _)> =
            alone.map(|k| (model.outcomes[k].predictors.clone().collect(), None)).collect();
        if !correlated.is_empty() {
            let slot = |slot: usize| {
                correlated.iter().map(move |&k| model.outcomes[k].predictors.start + slot)
            };
            let angles =
                model.outcomes[model.outcomes.len() - 1].predictors.end..model.predictors.len();
            lists.push((
                slot(0).chain(slot(1)).chain(angles).collect(),
                Some(Residuals::new(model, correlated)),
            ));
        }
        let mut all = Self { factors: Vec::new(), owners: vec![(0, 0); model.predictors.len()] };
        let (mut first_place, mut start) = (0, model.predictors.len());
        for (predictors, residuals) in lists {
            let own = || predictors.iter().map(|&index| &model.predictors[index]);
            let locations = own().filter(|predictor| predictor.slot.role == Role::Location).count();
            let varying = match &residuals {
                _ if own().skip(locations).all(|predictor| predictor.effects.is_empty()) => {
                    locations
                }
                Some(_) => 2 * locations,
                None => predictors.len(),
            };
            let middle = start + pair(0, predictors.len());
            let bounds = [start, middle, middle + pair(0, varying) * predictors.len()];
            predictors
                .iter()
                .enumerate()
                .for_each(|(k, &index)| all.owners[index] = (all.factors.len(), k));
            let width = predictors.len();
            all.factors.push(Factor { predictors, first_place, varying, bounds, residuals });
            (first_place, start) = (first_place + width, bounds[2]);
        }
        all
    }

    /// The number of buffers that a block needs for every derivative.
    pub fn buffers(&self) -> usize {
        self.factors.last().map_or(0, |last| last.bounds[2])
    }

    pub fn place(&self, predictor: usize) -> usize {
        let (factor, number) = self.owners[predictor];
        self.factors[factor].first_place + number
    }

    /// The predictors of the same factor, itself included.
    pub fn partners(&self, predictor: usize) -> &[usize] {
        &self.factors[self.owners[predictor].0].predictors
    }

    /// The buffer of the second derivative in two partners.
    pub fn second(&self, a: usize, b: usize) -> usize {
        self.factors[self.owners[a].0].bounds[0] + pair(self.owners[a].1, self.owners[b].1)
    }

    /// The buffer of the third derivative in three partners, the first two of which are locations
    /// or have effects.
    pub fn third(&self, a: usize, b: usize, c: usize) -> usize {
        let (factor, [a, b, c]) =
            (&self.factors[self.owners[a].0], [a, b, c].map(|k| self.owners[k].1));
        factor.bounds[1] + pair(a, b) * factor.predictors.len() + c
    }

    /// What a pass at the parameters `at` works out once.
    pub fn prepare(&self, model: &Model, at: &[f64]) -> Option<Precisions> {
        Some(self.factors.last()?.residuals.as_ref()?.precisions(model, at))
    }

    /// The log-likelihood of a block, given its predictors by place. Fills the first derivatives in
    /// `buffers`, and the others if `curved`.
    pub fn evaluate(
        &self,
        (model, block, precisions): (&Model, &Block, Option<&Precisions>),
        (eta, curved): (&[Buffer], bool),
        (buffers, spare): (&mut [Buffer], &mut Vec<Buffer>),
    ) -> f64 {
        let (firsts, higher) = buffers.split_at_mut(eta.len());
        let mut total = 0.0;
        for factor in &self.factors {
            let places = factor.first_place..factor.first_place + factor.predictors.len();
            let [start, middle, end] =
                factor.bounds.map(|bound| if curved { bound - eta.len() } else { 0 });
            let (second, third) = higher[start..end].split_at_mut(middle - start);
            let out = Derivatives { first: &mut firsts[places.clone()], second, third };
            if let (Some(residuals), Some(precisions)) = (&factor.residuals, precisions) {
                total += residuals.evaluate((model, block, precisions), &eta[places], out, spare);
                continue;
            }
            let outcome = &model.outcomes[model.predictors[factor.predictors[0]].outcome];
            let rows = Rows {
                y: &outcome.y[block.rows.clone()],
                size: or_ones(&outcome.size, block),
                weight: or_ones(&outcome.weights, block),
            };
            let order = match factor.varying {
                _ if !curved => Order::First,
                1 => Order::Location,
                _ => Order::Full,
            };
            if outcome.needs_own_units() {
                evaluate_in_own_units(outcome, (rows, &eta[places], order), spare, out);
            } else {
                outcome.family.evaluate(rows, &eta[places], order, &mut spare[0], out);
            }
            total += dot(rows.weight, &spare[0]);
        }
        total
    }
}
