//! One outcome's likelihood on minibatches, as a function of one slot's network and anchors.

use nalgebra::DMatrix;

use super::deviation::{Pass, Weights};
use crate::family::{Derivatives, Order, Rows, pair};
use crate::math::vector::{Buffer, dot, sum};
use crate::model::Model;
use crate::model::network::Network;
use crate::model::sweep::Point;

pub(super) struct Lesson<'a> {
    model: &'a Model,
    index: usize,
    network: &'a Network,
    /// By slot, each row's predictor without the network, in the user's units.
    base: &'a [Vec<f64>],
    /// Each group's effect in `base`, and the SD of those.
    effects: &'a [f64],
    pub tau: f64,
    /// The reference less the anchor.
    offset: f64,
    buffers: Vec<Buffer>,
}

/// What is learned.
#[derive(Clone)]
pub(super) struct State {
    pub weights: Weights,
    /// A change in each of the slot's additive coefficients, and then in each slot's reference.
    pub changes: DMatrix<f64>,
    /// A change in each group's anchor.
    pub moves: Vec<f64>,
}

/// The likelihood of a minibatch.
pub(super) struct Marks {
    pub value: f64,
    pub rows: Vec<usize>,
    pass: Pass,
    t: Vec<f64>,
    /// By slot, the rows' predictors in the user's units, and the derivatives in their standard ones.
    pub eta: Vec<Vec<f64>>,
    scores: Vec<Vec<f64>>,
    information: Vec<f64>,
}

impl<'a> Lesson<'a> {
    /// For the `network` of the predictor `index`, on top of the fit at `point`.
    pub fn new(
        model: &'a Model,
        (index, network): (usize, &'a Network),
        point: Point<'a>,
        base: &'a [Vec<f64>],
    ) -> Self {
        let (predictor, slots) = (&model.predictors[index], base.len());
        let (effects, tau) = predictor.anchored.map_or((&[][..], 1.0), |effect| {
            (
                &point.effects[model.strata().range(effect)],
                point.parameters[model.effects[effect].scale],
            )
        });
        let offset = point.parameters[predictor.reference()] - predictor.anchor;
        let buffers = vec![Buffer::filled(0.0); 1 + 2 * slots + pair(0, slots) * (1 + slots)];
        Self { model, index, network, base, effects, tau, offset, buffers }
    }

    pub fn start(&self, weights: Weights) -> State {
        let width = self.model.designs[self.index].additive.len() + self.base.len();
        State { weights, changes: DMatrix::zeros(width, 1), moves: vec![0.0; self.effects.len()] }
    }

    fn group(&self, row: usize) -> Option<usize> {
        let effect = &self.model.effects[self.model.predictors[self.index].anchored?];
        Some(self.model.groupings[effect.grouping].codes[row] as usize)
    }

    pub fn evaluate(&mut self, state: &State, rows: &[usize]) -> Marks {
        let (model, additive) = (self.model, &self.model.designs[self.index].additive);
        let outcome = &model.outcomes[model.predictors[self.index].outcome];
        let (own, slots) = (self.index - outcome.predictors.start, self.base.len());
        let unit = |slot: usize| model.predictors[outcome.predictors.start + slot].units.scale;
        let each = |value: &dyn Fn(usize) -> f64| -> Vec<f64> {
            rows.iter().map(|&row| value(row)).collect()
        };
        let distance = |g: usize| (self.offset + self.effects[g] + state.moves[g]) / self.tau;
        let t = each(&|row| self.group(row).map_or(0.0, distance));
        let pass = state.weights.forward(self.network.gather(additive, rows), &t);
        let mut eta: Vec<Vec<f64>> = (0..slots)
            .map(|slot| {
                each(&|row| {
                    self.base[slot][row] + unit(slot) * state.changes[additive.len() + slot]
                })
            })
            .collect();
        for ((eta, value), &row) in eta[own].iter_mut().zip(&pass.values).zip(rows) {
            let linear: f64 =
                additive.iter().zip(&state.changes).map(|(x, change)| x[row] * change).sum();
            *eta += unit(own) * (value + linear + self.group(row).map_or(0.0, |g| state.moves[g]));
        }

        let y = each(&|row| outcome.family.transformed(outcome.given(row)).0);
        let (size, weight) =
            (each(&|row| outcome.given_size(row)), each(&|row| outcome.weight_of(row)));
        let (values, rest) = self.buffers.split_at_mut(1);
        let (inputs, rest) = rest.split_at_mut(slots);
        let (first, rest) = rest.split_at_mut(slots);
        let (second, third) = rest.split_at_mut(pair(0, slots));
        inputs
            .iter_mut()
            .zip(&eta)
            .for_each(|(buffer, eta)| buffer[..rows.len()].copy_from_slice(eta));
        let (given, out) =
            (Rows { y: &y, size: &size, weight: &weight }, Derivatives { first, second, third });
        outcome.family.evaluate(given, inputs, Order::Full, &mut values[0], out);
        // A row beyond its link's range teaches nothing.
        let scaled = |buffer: &Buffer, factor: f64| -> Vec<f64> {
            buffer[..rows.len()]
                .iter()
                .map(|x| if x.is_finite() { x * factor } else { 0.0 })
                .collect()
        };
        Marks {
            value: dot(&weight, &values[0]),
            scores: (0..slots).map(|slot| scaled(&first[slot], unit(slot))).collect(),
            information: scaled(&second[pair(own, own)], -unit(own).powi(2)),
            rows: rows.to_vec(),
            pass,
            t,
            eta,
        }
    }

    /// The derivatives in the weights and then in the changes. Adds each row's score and information
    /// for its anchor to its group's `sums`.
    pub fn gradient(
        &self,
        state: &State,
        marks: &Marks,
        sums: &mut [[f64; 2]],
    ) -> Vec<DMatrix<f64>> {
        let Marks { rows, pass, t, scores, information, .. } = marks;
        let own = &scores[self.index - self.model.location_of(self.index)];
        for (k, group) in
            rows.iter().enumerate().filter_map(|(k, &row)| Some((k, self.group(row)?)))
        {
            let slope = 1.0 + pass.slopes[k] / self.tau;
            sums[group][0] += own[k] * slope;
            sums[group][1] += information[k].abs() * slope * slope;
        }
        let along =
            |column: &Vec<f64>| rows.iter().zip(own).map(|(&row, score)| column[row] * score).sum();
        let changes = self.model.designs[self.index]
            .additive
            .iter()
            .map(along)
            .chain(scores.iter().map(|all| sum(all)));
        let mut all = state.weights.backward(pass, t, own);
        all.push(DMatrix::from_iterator(state.changes.len(), 1, changes));
        all
    }

    /// Half a Newton step for each anchor, from the `sums` of a whole pass.
    pub fn move_anchors(&self, state: &mut State, sums: &[[f64; 2]]) {
        let precision = self.tau.powi(-2);
        for ((moved, effect), [score, information]) in
            state.moves.iter_mut().zip(self.effects).zip(sums)
        {
            let step = (score - precision * (effect + *moved)) / (information + precision);
            *moved += (0.5 * step).clamp(-self.tau, self.tau);
        }
    }
}
