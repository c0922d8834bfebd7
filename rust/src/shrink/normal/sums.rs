//! The weighted sums of squares and products that every criterion for a normal prior is made of.

use nalgebra::DMatrix;

use crate::linalg::dense::{COLLINEAR, Equilibrated, collinear_sets};
use crate::math::elementary::ln;
use crate::math::simd::{LANES, apply, vectorised};
use crate::math::vector::{BLOCK, Buffer, add_gram, total};
use crate::math::weighted::quantile;
use crate::shrink::Units;
use crate::shrink::estimates::is_informative;
use crate::{Error, Monitor, Result};

/// In the fit no se is below this share of x's scale. The rounding in a smaller one's squared weight
/// would swamp every other unit.
const LEAST_ERROR: f64 = 1e-6;

/// How a unit with the variance v is weighted, given omega = 1 / (v + tau^2).
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Weighting {
    Equal,
    /// By omega, as in the likelihood.
    Precision,
    /// By (v omega)^2, as in Stein's risk estimate.
    Risk,
}

/// Sums over the informative units, of the columns (1, covariates, x) in standard units.
pub(super) struct Sums {
    /// Their weighted products, and the same with one more factor omega.
    pub products: DMatrix<f64>,
    pub slopes: DMatrix<f64>,
    /// The part of the criterion, as a deviance, that has no residuals in it.
    pub penalty: f64,
}

/// Units in standard form: each column centred and scaled.
pub(super) struct Standardised<'a> {
    pub units: &'a Units<'a>,
    pub monitor: &'a Monitor,
    /// For each covariate and then x.
    pub centers: Vec<f64>,
    pub scales: Vec<f64>,
    pub count: f64,
    /// That of the covariates.
    pub correlation: DMatrix<f64>,
    pub least_error: f64,
    pub most_error: f64,
}

/// `value` if `is_set`, and otherwise 0. A branch would keep a loop from being vectorised.
#[inline(always)]
fn mask(is_set: bool, value: f64) -> f64 {
    f64::from_bits(value.to_bits() & u64::from(is_set).wrapping_neg())
}

/// How to weigh a unit, given the reciprocal of x's scale and tau^2.
#[derive(Clone, Copy)]
struct Weigher {
    weighting: Weighting,
    unit: f64,
    spread: f64,
}

impl Weigher {
    /// A unit's weight, and that times omega.
    #[inline(always)]
    fn weights(self, x: f64, se: f64) -> [f64; 2] {
        let variance = (se * self.unit).max(LEAST_ERROR).powi(2);
        let omega = 1.0 / (variance + self.spread);
        let own = f64::from(self.weighting == Weighting::Equal)
            + mask(self.weighting == Weighting::Precision, omega)
            + mask(self.weighting == Weighting::Risk, (variance * omega) * (variance * omega));
        [mask(is_informative(x, se), own), mask(is_informative(x, se), own * omega)]
    }
}

#[apply(vectorised)]
fn weigh(weigher: Weigher, x: &[f64], se: &[f64], weights: &mut [f64], slopes: &mut [f64]) {
    for (((&x, &se), weight), slope) in x.iter().zip(se).zip(weights).zip(slopes) {
        [*weight, *slope] = weigher.weights(x, se);
    }
}

/// Both sets of products for the columns (1, x) alone. They fit in registers, which makes a pass
/// four times as fast as one through [`add_gram`].
#[apply(vectorised)]
fn plain_products(weigher: Weigher, center: f64, x: &[f64], se: &[f64]) -> [[f64; 3]; 2] {
    let (mut sums, mut last) = ([[[0.0; LANES]; 3]; 2], [[f64::NAN; LANES]; 2]);
    let ((xs, x_rest), (ses, se_rest)) = (x.as_chunks::<LANES>(), se.as_chunks::<LANES>());
    last[0][..x_rest.len()].copy_from_slice(x_rest);
    last[1][..se_rest.len()].copy_from_slice(se_rest);
    for (xs, ses) in [(xs, ses), (&last[..1], &last[1..])] {
        for (x, se) in xs.iter().zip(ses) {
            for lane in 0..LANES {
                let value = mask(!x[lane].is_nan(), (x[lane] - center) * weigher.unit);
                for (sums, weight) in sums.iter_mut().zip(weigher.weights(x[lane], se[lane])) {
                    sums[0][lane] += weight;
                    sums[1][lane] += weight * value;
                    sums[2][lane] += weight * value * value;
                }
            }
        }
    }
    std::hint::black_box(sums).map(|sums| sums.map(total))
}

/// The least and the greatest informative se. Positive numbers are ordered as their bits are, and
/// extremes of integers vectorise.
#[apply(vectorised)]
fn error_range(x: &[f64], se: &[f64]) -> [f64; 2] {
    let (mut least, mut most) = (f64::MAX.to_bits(), 0);
    for (&x, &se) in x.iter().zip(se) {
        let bits = mask(is_informative(x, se), se).to_bits();
        (least, most) = (least.min(bits.wrapping_sub(1)), most.max(bits));
    }
    [least + 1, most].map(f64::from_bits)
}

#[apply(vectorised)]
fn standardise(values: &[f64], [center, unit]: [f64; 2], out: &mut [f64]) {
    for (&value, out) in values.iter().zip(out) {
        *out = if value.is_nan() { 0.0 } else { (value - center) * unit };
    }
}

impl<'a> Standardised<'a> {
    /// The scale of x is its SD, or the median se if that is more, as in a model.
    pub fn new(units: &'a Units<'a>, monitor: &'a Monitor) -> Result<Self> {
        let width = units.covariates.len() + 1;
        let firsts = units.map(monitor, |piece| {
            (
                piece.rows().find(|&(x, se)| is_informative(x, se)),
                error_range(piece.observed, piece.size),
            )
        })?;
        let first = firsts.iter().find_map(|(first, _)| *first).map_or(0.0, |(x, _)| x);
        let mut this = Self {
            units,
            monitor,
            centers: units.covariates.iter().map(|column| column[0]).chain([first]).collect(),
            scales: vec![1.0; width],
            count: 0.0,
            correlation: DMatrix::zeros(0, 0),
            least_error: firsts.iter().fold(f64::MAX, |least, (_, range)| least.min(range[0])),
            most_error: firsts.iter().fold(0.0, |most, (_, range)| most.max(range[1])),
        };
        let products = this.sums(Weighting::Equal, 1.0, false)?.products;
        let (count, totals) = (products[(0, 0)], products.view((1, 0), (width, 1)));
        let covariance = (products.view((1, 1), (width, width))
            - totals * totals.transpose() / count)
            / (count - 1.0);
        this.count = count;
        this.centers.iter_mut().zip(&totals).for_each(|(center, total)| *center += total / count);
        this.scales =
            covariance.diagonal().iter().map(|variance| variance.max(0.0).sqrt()).collect();
        let scaled =
            covariance.map_with_location(|i, j, entry| entry / (this.scales[i] * this.scales[j]));
        let correlation = scaled.map(|entry| if entry.is_finite() { entry } else { 0.0 });
        this.correlation =
            Equilibrated::new(&correlation.view((0, 0), (width - 1, width - 1)).into()).matrix;
        if let Some(set) = collinear_sets(&this.correlation, COLLINEAR).first() {
            return Err(Error::Identifiability(format!(
                "the prior is not identified: the covariates {set:?} are constant or collinear (the \
                 intercept is added for you)"
            )));
        }
        let sd = this.scales[width - 1];
        if 2.0 * units.count_if(monitor, |x, se| is_informative(x, se) & (se > sd))? as f64 >= count
        {
            let errors = units.map(monitor, |piece| -> Vec<f64> {
                piece.rows().filter(|&(x, se)| is_informative(x, se)).map(|(_, se)| se).collect()
            })?;
            this.scales[width - 1] = sd.max(quantile(&errors.concat(), None, 0.5));
        }
        this.least_error = (this.least_error / this.scale()).max(LEAST_ERROR);
        this.most_error = (this.most_error / this.scale()).max(LEAST_ERROR);
        Ok(this)
    }

    /// The scale of x.
    pub fn scale(&self) -> f64 {
        self.scales[self.scales.len() - 1]
    }

    /// The sums at tau^2 = `spread`. The penalty is left at 0 unless it is wanted.
    pub fn sums(&self, weighting: Weighting, spread: f64, with_penalty: bool) -> Result<Sums> {
        let (width, unit) = (self.centers.len() + 1, 1.0 / self.scale());
        let weigher = Weigher { weighting, unit, spread };
        let pieces = self.units.map(self.monitor, |piece| {
            if let [center] = self.centers[..] {
                let products = plain_products(weigher, center, piece.observed, piece.size);
                return products.map(|[a, b, c]| DMatrix::from_row_slice(2, 2, &[a, b, b, c]));
            }
            let mut totals = [DMatrix::zeros(width, width), DMatrix::zeros(width, width)];
            let mut columns = vec![Buffer::filled(1.0); width];
            let [mut weights, mut slopes] = [0.0; 2].map(Buffer::filled);
            for (block, (x, se)) in
                piece.observed.chunks(BLOCK).zip(piece.size.chunks(BLOCK)).enumerate()
            {
                let first = piece.start + block * BLOCK;
                let sources = piece
                    .covariates
                    .iter()
                    .map(|column| &column[first..first + x.len()])
                    .chain([x]);
                for (k, (source, column)) in sources.zip(&mut columns[1..]).enumerate() {
                    standardise(source, [self.centers[k], 1.0 / self.scales[k]], column);
                }
                weigh(weigher, x, se, &mut weights, &mut slopes);
                for (total, weights) in totals.iter_mut().zip([&weights, &slopes]) {
                    add_gram(total.as_mut_slice(), &columns, 0, &weights[..x.len()]);
                }
            }
            totals
        })?;
        let [products, slopes] = [0, 1].map(|part| {
            let mut total = pieces
                .iter()
                .fold(DMatrix::zeros(width, width), |total, piece| total + &piece[part]);
            total.fill_lower_triangle_with_upper_triangle();
            total
        });
        let penalty = |x: f64, se: f64| match (se * unit).max(LEAST_ERROR).powi(2) {
            _ if !is_informative(x, se) => 0.0,
            variance if weighting == Weighting::Risk => {
                variance * (spread - variance) / (spread + variance)
            }
            variance => ln(variance + spread),
        };
        let penalty = if with_penalty { self.units.sum(self.monitor, penalty)? } else { 0.0 };
        Ok(Sums { products, slopes, penalty })
    }
}
