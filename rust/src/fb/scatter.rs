//! The likelihood of a Gaussian outcome, or several with correlated residuals, from sums of squares alone.
//!
//! With S the residuals' sums of products in units of their SDs, Q the inverse of their correlation
//! matrix and n the rows, it is (n ln det Q - tr Q S) / 2 - n sum ln sigma. S is the scatter within
//! groups, which is a quadratic form in the coefficients, plus that of the groups' mean residuals.

use nalgebra::DMatrix;

use super::Likelihood;
use crate::math::vector::{combine, dot, gram, multiply, project, short_dot, sum};
use crate::model::Model;
use crate::model::covariance::{angle_places, correlation_root, correlation_slope};
use crate::model::predictor::Predictor;
use crate::model::sweep::Point;

#[derive(Clone)]
pub(super) struct Scatter<'a> {
    model: &'a Model,
    /// Each group's rows. Without a grouping, all the rows are one group.
    counts: Vec<f64>,
    /// Each outcome has a column for each of its location's parameters: y in the reference's place,
    /// and then its covariates. These are their means by group, and the products of what those leave.
    means: Vec<Vec<Vec<f64>>>,
    within: Vec<Vec<DMatrix<f64>>>,
    // Scratch space, by outcome: the weights that turn its columns into residuals, the groups' mean
    // residuals, and those times the counts.
    contrasts: Vec<Vec<f64>>,
    misses: Vec<Vec<f64>>,
    totals: Vec<Vec<f64>>,
    pulls: Vec<f64>,
    /// S, the inverse of the root of the correlation matrix, Q, Q S, and Q S Q - n Q.
    matrices: [DMatrix<f64>; 5],
}

/// Whether every row has every outcome, the SDs are constant, and only anchors vary by group.
pub(crate) fn is_sufficient(model: &Model) -> bool {
    let is_plain = |(index, predictor): (usize, &Predictor)| match model.location_of(index) == index
    {
        true => predictor.effects.len() == usize::from(predictor.anchored.is_some()),
        false => {
            predictor.parameters.len() == 1
                && predictor.effects.is_empty()
                && model.designs[index].offset.is_none()
        }
    };
    model.outcomes[0].family.is_gaussian()
        && model.outcomes[0].predictors.len() == 2
        && model.residual_block().0 == model.outcomes.len()
        && model.outcomes.iter().all(|outcome| outcome.weights.is_none())
        && model.groupings.len() <= 1
        && !model.has_curves()
        && model.predictors.iter().enumerate().all(is_plain)
}

impl<'a> Scatter<'a> {
    pub fn new(model: &'a Model) -> Option<Self> {
        if !is_sufficient(model) {
            return None;
        }
        let (size, grouping) = (model.outcomes.len(), model.groupings.first());
        let group = |row: usize| grouping.map_or(0, |grouping| grouping.codes[row] as usize);
        let mut counts = vec![0.0; grouping.map_or(1, |grouping| grouping.len())];
        (0..model.rows()).for_each(|row| counts[group(row)] += 1.0);
        let (mut columns, mut means, mut firsts) = (Vec::new(), Vec::new(), Vec::new());
        for outcome in &model.outcomes {
            let (design, mut y) = (&model.designs[outcome.predictors.start], outcome.y.clone());
            combine(&mut y, design.offset.as_slice(), 0, &[-1.0]);
            firsts.push(columns.len());
            columns.extend([y].into_iter().chain(design.additive.iter().cloned()));
            let centre = |column: &mut Vec<f64>| {
                let mut mean = vec![0.0; counts.len()];
                column.iter().enumerate().for_each(|(row, x)| mean[group(row)] += x);
                mean.iter_mut().zip(&counts).for_each(|(mean, count)| *mean /= count);
                column.iter_mut().enumerate().for_each(|(row, x)| *x -= mean[group(row)]);
                mean
            };
            means.push(columns[firsts[means.len()]..].iter_mut().map(centre).collect::<Vec<_>>());
        }
        let products = gram(&columns, &vec![1.0; model.rows()]);
        let block = |k: usize, l: usize| {
            products.view((firsts[l], firsts[k]), (means[l].len(), means[k].len())).into_owned()
        };
        Some(Self {
            model,
            within: (0..size).map(|k| (0..size).map(|l| block(k, l)).collect()).collect(),
            contrasts: means.iter().map(|own| vec![1.0; own.len()]).collect(),
            misses: vec![counts.clone(); size],
            totals: vec![counts.clone(); size],
            pulls: counts.clone(),
            matrices: std::array::from_fn(|_| DMatrix::zeros(size, size)),
            counts,
            means,
        })
    }

    /// Sets the contrasts and the groups' residuals, each times its outcome's entry of `units`.
    fn standardise(&mut self, Point { parameters, effects }: Point, units: &[f64]) {
        for (k, (location, &unit)) in self.model.locations().zip(units).enumerate() {
            let (contrast, miss) = (&mut self.contrasts[k], &mut self.misses[k]);
            let own = &parameters[location.parameters.clone()];
            contrast.iter_mut().zip(own).for_each(|(out, value)| *out = -unit * value);
            miss.fill(std::mem::replace(&mut contrast[0], unit));
            combine(miss, &self.means[k], 0, contrast);
            if let Some(effect) = location.anchored {
                combine(miss, &[effects], self.model.strata().range(effect).start, &[-unit]);
            }
            multiply(&mut self.totals[k], miss, &self.counts);
        }
    }
}

impl Likelihood for Scatter<'_> {
    fn gradient(&mut self, point: Point, gradient: &mut [f64], scores: &mut [f64]) -> f64 {
        let (model, at, rows) = (self.model, point.parameters, self.model.rows() as f64);
        let spread =
            |k: usize| model.predictors[model.outcomes[k].predictors.start + 1].reference();
        let units: Vec<f64> = (0..self.means.len()).map(|k| (-at[spread(k)]).exp()).collect();
        self.standardise(point, &units);
        let Self { within, contrasts, misses, totals, pulls, matrices, .. } = self;
        let [squares, inverse, precision, product, excess] = matrices;
        let across = |k: usize, l: usize| {
            let (block, other): (&DMatrix<f64>, &Vec<f64>) = (&within[k][l], &contrasts[l]);
            block.as_slice().chunks_exact(other.len()).map(|column| short_dot(column, other))
        };
        for (k, l) in (0..units.len()).flat_map(|k| (0..=k).map(move |l| (k, l))) {
            let inside: f64 = across(k, l).zip(&contrasts[k]).map(|(a, b)| a * b).sum();
            squares[(k, l)] = inside + dot(&totals[k], &misses[l]);
            squares[(l, k)] = squares[(k, l)];
        }

        let angles = model.residual_angles(at);
        let root = correlation_root(&angles, units.len());
        inverse.fill_with_identity();
        root.solve_lower_triangular_unchecked_mut(inverse);
        inverse.tr_mul_to(inverse, precision);
        precision.mul_to(squares, product);
        excess.copy_from(precision);
        excess.gemm(1.0, product, precision, -rows);
        let places = angle_places(units.len()).zip(&angles);
        for ((place, angle), out) in places.zip(&mut gradient[model.residual_block().1..]) {
            *out = 0.5 * correlation_slope(&angles, &root, place).dot(excess) * angle.cos();
        }

        let mut volume = 1.0;
        for (k, location) in model.locations().enumerate() {
            let weights = &precision.as_slice()[k * units.len()..][..units.len()];
            pulls.fill(0.0);
            combine(pulls, totals, 0, weights);
            pulls.iter_mut().for_each(|pull| *pull *= units[k]);
            let own = &mut gradient[location.parameters.clone()];
            for (l, weight) in weights.iter().enumerate() {
                own.iter_mut().zip(across(k, l)).for_each(|(out, x)| *out += weight * units[k] * x);
            }
            own[0] = sum(pulls);
            project(pulls, &self.means[k][1..], 0, &mut own[1..]);
            if let Some(effect) = location.anchored {
                scores[model.strata().range(effect)].copy_from_slice(pulls);
            }
            gradient[spread(k)] = product[(k, k)] - rows;
            volume *= units[k] / root[(k, k)];
        }
        rows * volume.ln() - 0.5 * product.trace()
    }
}
