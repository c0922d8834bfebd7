//! The passes over the rows that a [`Working`](super::working::Working) model is made from.

use nalgebra::DMatrix;

use super::Model;
use super::likelihood::ONES;
use super::sweep::{Point, Sweeper};
use super::visit::{Evaluated, Need, Plan, Sums, reserve, scaled};
use crate::family::Role;
use crate::math::simd::{apply, vectorised};
use crate::math::vector::{
    Buffer, PANEL, add_product, combine, dot, multiply, project, project_panel, sum,
};

/// A direction in the globals that have columns, and in the effects.
pub(crate) type Direction = [Vec<f64>; 2];

/// The weighted sums of products of the columns, with the working response last.
#[derive(Clone)]
pub(super) struct Products {
    pub values: Vec<f64>,
    pub border: Vec<Vec<f64>>,
    pub corner: DMatrix<f64>,
    /// For each predictor that is not a location, the derivative in it of the logarithm of the
    /// total weight of its outcome's location.
    pub rates: Vec<f64>,
}

/// Minus `second`. The floor keeps the weight positive where the likelihood is locally convex.
#[apply(vectorised)]
fn floored_weight(first: &[f64], second: &[f64], weight: &mut [f64]) {
    for ((weight, first), second) in weight.iter_mut().zip(first).zip(second) {
        *weight = (-second).max(1e-9 * first.abs()).max(1e-150);
    }
}

impl Model {
    /// Whether a predictor's working weights must make a positive definite matrix, because its
    /// effects or its coefficients are integrated out under a scale.
    pub(crate) fn is_guarded(&self, index: usize) -> bool {
        let predictor = &self.predictors[index];
        predictor.slot.role == Role::Location
            || !predictor.effects.is_empty()
            || !predictor.smooths.is_empty()
    }

    /// The predictor of the location that goes with the predictor `index`.
    pub(crate) fn location_of(&self, index: usize) -> usize {
        self.outcomes[self.predictors[index].outcome].predictors.start
    }
}

/// Fills in the working weight between two partners, unless there is none. It is the observed one,
/// but that of guarded predictors is floored, and they are linked only if both are locations.
fn weight(rows: Evaluated, [m, n]: [usize; 2], out: &mut Buffer) -> bool {
    let (model, length) = (rows.model, rows.block.rows.len());
    let is_guarded = model.is_guarded(m) && model.is_guarded(n);
    if is_guarded && m == n {
        floored_weight(rows.first(m), rows.second(m, m), &mut out[..length]);
    } else if is_guarded && [m, n].iter().any(|&k| model.predictors[k].slot.role != Role::Location)
    {
        return false;
    } else {
        out.fill(0.0);
        combine(&mut out[..length], &[&rows.second(m, n)[..]], 0, &[-1.0]);
    }
    true
}

/// The derivatives of the predictors in the first `width` globals, less Z `shifts`.
struct Columns<'a> {
    width: usize,
    /// For each global, the values at the anchors of its basis function, if it has one.
    bases: Vec<Option<(&'a [f64], Vec<f64>)>>,
    shifts: &'a [Vec<f64>],
}

impl<'a> Columns<'a> {
    fn new<'m: 'a>(
        sweeper: &mut Sweeper<'m>,
        point: Point,
        width: usize,
        shifts: &'a [Vec<f64>],
    ) -> Self {
        let (model, mut bases) = (sweeper.model, vec![None; width]);
        for ((predictor, design), table) in
            model.predictors.iter().zip(&model.designs).zip(sweeper.tabulate(point))
        {
            for (curve, column) in predictor.curves.iter().zip(&design.varying) {
                let functions = curve
                    .basis
                    .tabulate(&table.anchors)
                    .into_iter()
                    .map(|values| Some((&column[..], values)));
                bases.splice(curve.parameters.clone(), functions);
            }
        }
        Self { width, bases, shifts }
    }

    /// A block's columns. Those that have to be worked out go in `space`, which has one to spare.
    fn of_block<'b>(&self, rows: Evaluated<'b>, space: &'b mut [Buffer]) -> Vec<&'b [f64]> {
        let (model, block, length) = (rows.model, rows.block, rows.block.rows.len());
        let [spread, space @ ..] = space else { return Vec::new() };
        let column = |(index, out): (usize, &'b mut Buffer)| -> &'b [f64] {
            let owner = model.parameters[index].predictor;
            let predictor = &model.predictors[owner];
            match (&self.bases[index], (index - predictor.reference()).checked_sub(1)) {
                (Some((column, values)), _) => {
                    model.layout.indices[model.anchor_index(owner)].spread(block, values, spread);
                    multiply(out, &column[block.rows.clone()], spread);
                }
                (None, additive) => {
                    let reference =
                        rows.slopes[owner].as_ref().map_or(&ONES[..], |slopes| &slopes[0]);
                    let plain = additive.map_or(&reference[..length], |k| {
                        &model.designs[owner].additive[k][block.rows.clone()]
                    });
                    if self.shifts.is_empty() {
                        return plain;
                    }
                    out[..length].copy_from_slice(plain);
                }
            }
            let is_shifted =
                |effect: &&usize| !self.shifts.is_empty() && model.effects[**effect].grouping == 0;
            for &effect in predictor.effects.iter().filter(is_shifted) {
                rows.spread([effect; 2], &self.shifts[index], spread);
                add_product(out, -1.0, rows.z(effect).unwrap_or(&ONES), spread);
            }
            &out[..length]
        };
        space[..self.width].iter_mut().enumerate().map(column).collect()
    }
}

/// Adds one block's products under the `weight` between the predictors m and n.
fn add_products(
    rows: Evaluated,
    ([m, n], weight): ([usize; 2], &Buffer),
    columns: &[&[f64]],
    ([once, twice], panel, sums): ([&mut Buffer; 2], &mut [Buffer], &mut Sums),
) {
    let (model, length, size) = (rows.model, rows.block.rows.len(), columns.len() + 1);
    let (effects, other) = (model.effects.len(), &model.predictors[n]);
    for (tally, [a, b]) in model.effect_pairs().enumerate() {
        if [a, b].map(|effect| model.effects[effect].predictor) == [m, n] {
            sums.collect(rows, tally, scaled(scaled(weight, rows.z(a), once), rows.z(b), twice));
        }
    }
    let (own, theirs) = (&model.predictors[m].parameters, &other.parameters);
    for first in own.clone().step_by(PANEL).filter(|_| n <= m || !other.effects.is_empty()) {
        let panel = &mut panel[..PANEL.min(own.end - first)];
        for (index, weighted) in (first..).zip(&mut *panel) {
            multiply(weighted, columns[index], weight);
            for &effect in &other.effects {
                let tally = crate::family::pair(0, effects) + index * effects + effect;
                sums.collect(rows, tally, scaled(weighted, rows.z(effect), twice));
            }
        }
        if n <= m {
            let (reach, totals) =
                (first + 1 - theirs.start, &mut sums.totals[first * size + theirs.start..]);
            project_panel(panel, &columns[theirs.clone()], 0..length, reach, size, totals);
        }
    }
}

impl Sweeper<'_> {
    /// The products of the columns of the first `predictors`, less Z `shifts`, at `point`. The square
    /// of the response is taken only for a location alone, where it is a residual sum of squares.
    pub(super) fn products(
        &mut self,
        (point, need): (Point, Need),
        predictors: usize,
        shifts: &[Vec<f64>],
    ) -> Products {
        let (model, effects) = (self.model, self.model.effects.len());
        let width = model.predictors[predictors - 1].parameters.end;
        let (columns, size) = (Columns::new(self, point, width, shifts), width + 1);
        let cells =
            model.effect_pairs().chain((0..size).flat_map(|_| (0..effects).map(|a| [a, a])));
        let tallies: Vec<usize> = cells.map(|pair| model.index_of(pair)).collect();
        let plan = Plan { need, totals: size * size + model.predictors.len(), tallies: &tallies };
        let (sums, _) = self.run(point, plan, |rows, spare, sums| {
            reserve(spare, 4 + width + width.min(PANEL));
            let [weights, once, twice, rest @ ..] = spare.as_mut_slice() else { return };
            let (space, panel) = rest.split_at_mut(1 + width);
            let (columns, length) = (columns.of_block(rows, space), rows.block.rows.len());
            for (m, predictor) in model.predictors.iter().enumerate().take(predictors) {
                for &n in model.likelihoods.partners(m).iter().filter(|&&n| n < predictors) {
                    if weight(rows, [m, n], weights) {
                        add_products(
                            rows,
                            ([m, n], weights),
                            &columns,
                            ([once, twice], panel, sums),
                        );
                    }
                }
                let (scores, own) = (rows.first(m), predictor.parameters.clone());
                project(
                    &scores[..length],
                    &columns[own.clone()],
                    0,
                    &mut sums.totals[width * size + own.start..],
                );
                for &effect in &predictor.effects {
                    sums.collect(
                        rows,
                        tallies.len() - effects + effect,
                        scaled(scores, rows.z(effect), once),
                    );
                }
            }
            if predictors == 1 && model.outcomes[0].family.is_gaussian() {
                once.iter_mut()
                    .zip(&rows.first(0)[..length])
                    .zip(weights.iter())
                    .for_each(|((out, score), weight)| *out = score / weight);
                sums.totals[size * size - 1] += dot(&once[..length], rows.first(0));
            }
            for outcome in model.outcomes.iter().filter(|outcome| outcome.predictors.len() > 1) {
                let m = outcome.predictors.start;
                for k in outcome.predictors.clone() {
                    let values = if k == m { rows.second(m, m) } else { rows.third(m, m, k) };
                    sums.totals[size * size + k] += sum(&values[..length]);
                }
            }
        });
        let (values, border) = sums.cells.split_at(model.strata().pattern.len());
        let (corner, totals) = sums.totals.split_at(size * size);
        let mut corner = DMatrix::from_column_slice(size, size, corner);
        corner.fill_lower_triangle_with_upper_triangle();
        // A location's weight can follow another slot no faster than it follows an SD.
        let rate = |k: usize| {
            Some(totals[k] / totals[model.location_of(k)])
                .filter(|rate| rate.is_finite() && k != model.location_of(k))
        };
        let length = model.strata().size();
        Products {
            values: values.to_vec(),
            border: (0..size).map(|column| border[column * length..][..length].to_vec()).collect(),
            corner,
            rates: (0..totals.len()).map(|k| rate(k).unwrap_or(0.0).clamp(-2.0, 2.0)).collect(),
        }
    }

    /// At the point of the latest curved pass, the derivatives in the globals outside the locations
    /// of minus half the sum of the quadratic forms of the Gaussian locations' weights in `directions`.
    pub(super) fn leverage(&mut self, point: Point, directions: &[Direction]) -> Vec<f64> {
        let (model, width) = (self.model, self.model.scales().start);
        let columns = Columns::new(self, point, width, &[]);
        let gaussian = model.outcomes.iter().filter(|outcome| outcome.family.is_gaussian());
        let locations: Vec<usize> = gaussian.map(|outcome| outcome.predictors.start).collect();
        let pairs = || (0..locations.len()).flat_map(|b| (0..=b).map(move |a| (a, b)));
        let plan = Plan { need: Need::Again, totals: width, tallies: &[] };
        let (sums, _) = self.run(point, plan, |rows, spare, sums| {
            reserve(spare, locations.len() + pairs().count() + 2 + width);
            let (moves, rest) = spare.split_at_mut(locations.len());
            let (squares, [work, space @ ..]) = rest.split_at_mut(pairs().count()) else { return };
            let (columns, length) = (columns.of_block(rows, space), rows.block.rows.len());
            squares.iter_mut().for_each(|square| square.fill(0.0));
            for [globals, effects] in directions {
                for (&m, out) in locations.iter().zip(&mut *moves) {
                    let own = model.predictors[m].parameters.clone();
                    out.fill(0.0);
                    combine(&mut out[..length], &columns[own.clone()], 0, &globals[own]);
                    for &effect in &model.predictors[m].effects {
                        rows.spread([effect; 2], effects, work);
                        add_product(&mut out[..length], 1.0, rows.z(effect).unwrap_or(&ONES), work);
                    }
                }
                for ((a, b), square) in pairs().zip(&mut *squares) {
                    add_product(square, if a == b { 0.5 } else { 1.0 }, &moves[a], &moves[b]);
                }
            }
            for ((a, b), square) in pairs().zip(&*squares) {
                let (m, n, partners) =
                    (locations[a], locations[b], model.likelihoods.partners(locations[a]));
                for &k in
                    partners.iter().filter(|&k| partners.contains(&n) && !locations.contains(k))
                {
                    let own = model.predictors[k].parameters.clone();
                    multiply(work, square, rows.third(m, n, k));
                    project(&work[..length], &columns[own.clone()], 0, &mut sums.totals[own]);
                }
            }
        });
        sums.totals.clone()
    }
}
