//! The working model: the Gaussian, linear model that matches the likelihood near a point.
//!
//! With delta the globals less their values at the point, and z = (-delta, 1), the log-likelihood is,
//! up to a constant, -(z'Cz - 2 u'Bz + u'Au) / 2, where A, B and C make a [`Bordered`] matrix whose
//! last column is the working response.
//!
//! Each location's weights can also be multiplied by an m that follows its other slots. For a
//! Gaussian outcome m is 1 / sigma^2, and then these are sufficient statistics.

use nalgebra::DMatrix;

use super::sweep::{Point, Sweeper};
use super::visit::Need;
use super::working_rows::{Direction, Products};
use super::{Kind, Model};
use crate::linalg::bordered::Bordered;
use crate::linalg::dense::cholesky;
use crate::math::weighted::quantile;

/// Past this information on one group's effect, sums of squares are taken about the groups' own fits.
const STIFF: f64 = 1e7;

#[derive(Debug, Clone)]
pub(crate) struct Working {
    /// The parameters at the point.
    pub origin: Vec<f64>,
    pub matrix: Bordered,
    /// The other slots' references, each with its location and the derivative of ln m in it.
    pub rates: Vec<Rate>,
    /// Where m does not tell how ln det P changes: a global, and the derivative of -ln det P / 2 in it.
    pub tilts: Vec<(usize, f64)>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Rate {
    pub parameter: usize,
    pub location: usize,
    pub slope: f64,
}

impl Working {
    fn assemble(
        model: &Model,
        point: Point,
        products: Products,
        (shifts, sweep): (&[Vec<f64>], bool),
    ) -> Self {
        let Products { values, border, corner, rates } = products;
        let mut shifts = shifts.to_vec();
        shifts.resize(border.len() - 1, Vec::new());
        shifts.push(point.effects.to_vec());
        let rate = |(index, &slope): (usize, &f64)| Rate {
            parameter: model.predictors[index].reference(),
            location: model.location_of(index),
            slope,
        };
        Self {
            origin: point.parameters.to_vec(),
            matrix: Bordered::new(
                (model.strata().clone(), values),
                (border, corner),
                &shifts,
                sweep,
            ),
            rates: rates.iter().enumerate().map(rate).filter(|rate| rate.slope != 0.0).collect(),
            tilts: Vec::new(),
        }
    }

    /// The first stratum's fits to the columns, where they are swept out, within each column's own predictor.
    fn shifts(&self, model: &Model) -> Vec<Vec<f64>> {
        let mut fits = self
            .matrix
            .swept
            .as_ref()
            .map_or(Vec::new(), |[fits, _]| fits[..self.width()].to_vec());
        for (fit, parameter) in fits.iter_mut().zip(&model.parameters) {
            let others = model
                .effects
                .iter()
                .enumerate()
                .filter(|(_, e)| e.grouping == 0 && e.predictor != parameter.predictor);
            others.for_each(|(effect, _)| fit[model.strata().range(effect)].fill(0.0));
        }
        fits
    }

    /// The working model at `point`, which `is_latest` if the sweeper's latest curved pass was there.
    pub fn new(sweeper: &mut Sweeper, point: Point, is_latest: bool) -> Self {
        let (model, need) = (sweeper.model, if is_latest { Need::Again } else { Need::Curved });
        let products = sweeper.products((point, need), model.predictors.len(), &[]);
        let is_stiff =
            products.values[model.strata().range_of_stratum(0)].iter().any(|value| *value > STIFF);
        let rough = Self::assemble(model, point, products, (&[], is_stiff));
        if !is_stiff {
            return rough;
        }
        let shifts = rough.shifts(model);
        let products = sweeper.products((point, Need::Again), model.predictors.len(), &shifts);
        Self::assemble(model, point, products, (&shifts, true))
    }

    /// The sufficient statistics of a Gaussian outcome with additive terms, and the residual sum of
    /// squares once each group of the first stratum has its own fit.
    ///
    /// If that is a small share of the total, a second pass takes squares about that fit, so no
    /// digits are lost when sigma is tiny beside tau or beside the covariates' effects.
    pub fn sufficient(sweeper: &mut Sweeper) -> (Self, f64) {
        let model = sweeper.model;
        let (mut parameters, mut effects) =
            (vec![0.0; model.parameters.len()], vec![0.0; model.strata().size()]);
        let point = Point { parameters: &parameters, effects: &effects };
        let products = sweeper.products((point, Need::Curved), 1, &[]);
        let total = products.corner[products.corner.len() - 1];
        let rough = Self::assemble(model, point, products, (&[], true));
        let (coefficients, squares) = rough.within_fit(1e-12);
        if squares > 1e-3 * total {
            return (rough, squares);
        }
        parameters[..coefficients.len()].copy_from_slice(&coefficients);
        if let Some([fits, _]) = &rough.matrix.swept {
            crate::math::vector::combine(
                &mut effects[..fits[0].len()],
                fits,
                0,
                &rough.contrast(&parameters),
            );
        }
        let (point, shifts) =
            (Point { parameters: &parameters, effects: &effects }, rough.shifts(model));
        let products = sweeper.products((point, Need::Curved), 1, &shifts);
        let exact = Self::assemble(model, point, products, (&shifts, true));
        let squares = exact.within_fit(1e-14).1;
        (exact, squares)
    }

    /// The least-squares coefficients of the corner, and their residual sum of squares. The `ridge`
    /// keeps the columns that are constant within groups from explaining rounding.
    fn within_fit(&self, ridge: f64) -> (Vec<f64>, f64) {
        let (corner, width) = (&self.matrix.corner, self.width());
        let information =
            self.matrix.values[..self.matrix.strata.size()].iter().sum::<f64>() + corner[0];
        let design = corner.view((0, 0), (width, width))
            + DMatrix::identity(width, width) * (ridge * information);
        let cross = corner.view((0, width), (width, 1));
        let solution = cholesky(design, "the design")
            .map_or(DMatrix::zeros(width, 1), |design| design.solve(&cross));
        (solution.as_slice().to_vec(), corner[(width, width)] - solution.dot(&cross))
    }

    /// The globals that need a tilt: those, besides sigma's reference, that a Gaussian outcome's
    /// weights depend on.
    pub fn tilted(model: &Model) -> impl Iterator<Item = usize> {
        (0..model.scales().start).filter(|&index| {
            let (kind, owner) = (model.parameters[index].kind, model.parameters[index].predictor);
            let is_gaussian = model.outcomes[model.predictors[owner].outcome].family.is_gaussian();
            is_gaussian && owner != model.location_of(owner) && kind != Kind::Reference
        })
    }

    /// Sets the tilts, given `directions` whose outer products sum to the inverse of P. The sweeper's
    /// latest curved pass must have been at `point`.
    pub fn tilt(&mut self, sweeper: &mut Sweeper, point: Point, directions: &[Direction]) {
        let slopes = sweeper.leverage(point, directions);
        self.tilts = Self::tilted(sweeper.model).map(|index| (index, slopes[index])).collect();
    }

    /// The number of globals that have columns.
    pub fn width(&self) -> usize {
        self.matrix.border.len() - 1
    }

    /// The square root of m, for a predictor.
    pub fn root_multiplier(&self, predictor: usize, at: &[f64]) -> f64 {
        let own = self.rates.iter().filter(|rate| rate.location == predictor);
        (0.5 * own
            .map(|rate| rate.slope * (at[rate.parameter] - self.origin[rate.parameter]))
            .sum::<f64>())
        .exp()
    }

    /// Each group's information on each of its effects, given all the others.
    pub fn information(&self, model: &Model, at: &[f64]) -> Vec<f64> {
        let mut information = self.matrix.values[..model.strata().size()].to_vec();
        for (index, effect) in model.effects.iter().enumerate() {
            let multiplier = self.root_multiplier(effect.predictor, at).powi(2);
            information[model.strata().range(index)]
                .iter_mut()
                .for_each(|value| *value *= multiplier);
        }
        information
    }

    /// The standard error of a typical group's own estimate of an effect.
    pub fn noise(&self, model: &Model, effect: usize, at: &[f64]) -> f64 {
        let mut information = self.matrix.values[model.strata().range(effect)].to_vec();
        let most = information.iter().copied().fold(0.0, f64::max);
        information.retain(|value| *value >= 1e-100 * most);
        let typical = if information.is_empty() { 1.0 } else { quantile(&information, None, 0.5) };
        typical.powf(-0.5) / self.root_multiplier(model.effects[effect].predictor, at)
    }

    /// z, the vector that turns the columns into a residual.
    pub fn contrast(&self, parameters: &[f64]) -> Vec<f64> {
        (0..self.width()).map(|k| self.origin[k] - parameters[k]).chain([1.0]).collect()
    }
}
