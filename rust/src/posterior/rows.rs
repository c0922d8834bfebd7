//! One predictor for a block of rows under the normal approximation, a column at a time.

use std::ops::Range;

use nalgebra::DMatrix;

use super::approximation::{Approximation, Intervals, Linearised};
use super::request::Member;
use crate::math::vector::{add_product, combine};
use crate::model::predictor::Design;

/// What a [`Linearised`] holds, for each of some rows.
#[derive(Default)]
pub(super) struct Rows {
    pub values: Vec<f64>,
    /// A column for each search coordinate.
    gradient: Vec<Vec<f64>>,
    /// For each of the predictor's effects: itself, its derivatives, and the rows' groups.
    effects: Vec<(usize, Vec<f64>, Vec<Member>)>,
    bends: Vec<f64>,
}

fn reset(column: &mut Vec<f64>, length: usize, value: f64) {
    column.clear();
    column.resize(length, value);
}

impl Rows {
    /// Makes these the `rows` of the predictor `index`, given which group of each grouping each is a
    /// `member` of.
    pub fn fill(
        &mut self,
        intervals: &Intervals,
        index: usize,
        (design, rows): (&Design, Range<usize>),
        member: impl Fn(usize, usize) -> Member,
    ) {
        let (model, Approximation { parameters, local, .. }) = (intervals.model, intervals.fit);
        let (predictor, length, unit) =
            (&model.predictors[index], rows.len(), model.predictors[index].units.scale);
        self.gradient.resize(parameters.len(), Vec::new());
        self.gradient
            .iter_mut()
            .chain([&mut self.bends])
            .for_each(|column| reset(column, length, 0.0));
        self.gradient[predictor.reference()].fill(unit);
        for (own, column) in predictor.additive_parameters().zip(&design.additive) {
            combine(&mut self.gradient[own], &[&column[..]], rows.start, &[unit]);
        }
        reset(&mut self.values, length, parameters[predictor.reference()]);
        combine(
            &mut self.values,
            &design.additive,
            rows.start,
            &parameters[predictor.additive_parameters()],
        );
        design
            .offset
            .iter()
            .for_each(|offset| combine(&mut self.values, &[&offset[..]], rows.start, &[1.0]));
        self.effects.resize(predictor.effects.len(), Default::default());
        for (&effect, (own, weights, members)) in predictor.effects.iter().zip(&mut self.effects) {
            *own = effect;
            members.clear();
            members.extend(rows.clone().map(|row| member(model.effects[effect].grouping, row)));
            let column =
                model.effects[effect].slope.and_then(|(place, _)| design.slopes.get(place));
            reset(weights, length, if column.is_some() { 0.0 } else { unit });
            column
                .into_iter()
                .for_each(|column| combine(weights, &[&column[..]], rows.start, &[unit]));
            let modes = &local.effects[model.strata().range(effect)];
            for ((value, weight), member) in self.values.iter_mut().zip(&*weights).zip(&*members) {
                *value += if let Member::Fitted(group) = *member {
                    weight / unit * modes[group]
                } else {
                    0.0
                };
            }
        }
        if !predictor.curves.is_empty() {
            self.modulate(intervals, index, (design, rows));
        }
        for (effect, weights, members) in &self.effects {
            let first = model.strata().range(*effect).start * parameters.len();
            for (index, column) in self.gradient.iter_mut().enumerate() {
                let sensitivities = &local.sensitivity.as_slice()[first + index..];
                for ((out, weight), member) in column.iter_mut().zip(weights).zip(members) {
                    *out += if let Member::Fitted(group) = *member {
                        weight * sensitivities[group * parameters.len()]
                    } else {
                        0.0
                    };
                }
            }
        }
        self.values.iter_mut().for_each(|value| *value = predictor.units.to_user(*value));
    }

    /// Adds b and W.
    fn modulate(
        &mut self,
        intervals: &Intervals,
        index: usize,
        (design, rows): (&Design, Range<usize>),
    ) {
        let (model, Approximation { parameters, local, .. }) = (intervals.model, intervals.fit);
        let (predictor, unit) = (&model.predictors[index], model.predictors[index].units.scale);
        let mut anchored =
            self.effects.iter_mut().find(|(effect, ..)| predictor.anchored == Some(*effect));
        for (place, row) in rows.enumerate() {
            // A new group's mean comes from the three-point Gauss-Hermite rule.
            let (deviation, reach) =
                match anchored.as_ref().map(|(effect, _, members)| (*effect, members[place])) {
                    Some((effect, Member::Fitted(group))) => {
                        (local.effects[model.strata().range(effect).start + group], 0.0)
                    }
                    Some((effect, Member::New)) => {
                        (0.0, 3f64.sqrt() * parameters[model.effects[effect].scale])
                    }
                    _ => (0.0, 0.0),
                };
            let (theta, mut slope) = (parameters[predictor.reference()] + deviation, unit);
            for (curve, column) in predictor.curves.iter().zip(&design.varying) {
                let at = |step: f64| {
                    curve.basis.combine(theta + step, &parameters[curve.parameters.clone()])
                };
                let [value, first, ..] = at(0.0);
                self.values[place] += column[row] * value;
                slope += unit * column[row] * first;
                if reach > 0.0 {
                    self.bends[place] +=
                        unit * column[row] * (at(reach)[0] + at(-reach)[0] - 2.0 * value) / 6.0;
                }
                curve.basis.visit(theta, |k, jet| {
                    self.gradient[curve.parameters.start + k][place] += unit * column[row] * jet[0]
                });
            }
            self.gradient[predictor.reference()][place] = slope;
            anchored.iter_mut().for_each(|(_, weights, _)| weights[place] = slope);
        }
    }

    pub fn has_new_groups(&self) -> bool {
        self.effects.iter().any(|(.., members)| members.contains(&Member::New))
    }

    /// Makes `out` the row at `place`, but for its gradient.
    pub fn outline(&self, place: usize, out: &mut Linearised) {
        out.effects.clear();
        (out.value, out.bend, out.is_population) = (self.values[place], self.bends[place], true);
        for (effect, weights, members) in &self.effects {
            out.fresh[*effect] = if members[place] == Member::New { weights[place] } else { 0.0 };
            out.is_population &= members[place] == Member::Zero;
            if let Member::Fitted(group) = members[place] {
                out.effects.push((*effect, group, weights[place]));
            }
        }
    }

    /// Makes `out` the row at `place`.
    pub fn row(&self, place: usize, out: &mut Linearised) {
        self.outline(place, out);
        out.gradient.iter_mut().zip(&self.gradient).for_each(|(out, column)| *out = column[place]);
    }

    /// Each row's quadratic form of the symmetric `matrix` in its gradient.
    pub fn quadratic_forms(&self, matrix: &DMatrix<f64>) -> Vec<f64> {
        let (mut forms, mut product) = (vec![0.0; self.values.len()], Vec::new());
        for (k, column) in self.gradient.iter().enumerate().take(matrix.nrows()) {
            let mut weights = matrix.column(k).rows(0, k + 1).into_owned();
            weights[k] *= 0.5;
            reset(&mut product, forms.len(), 0.0);
            combine(&mut product, &self.gradient[..=k], 0, weights.as_slice());
            add_product(&mut forms, 2.0, &product, column);
        }
        forms
    }
}
