//! Lays out the sampler's coordinates from a Laplace fit.

use nalgebra::{DMatrix, DVector};

use super::coordinates::{Coordinates, Funnel, Shrunk};
use crate::linalg::dense::{Equilibrated, cholesky, eigen, select};
use crate::marginal::{Covariance, Marginal, ScaleMap};
use crate::model::priors::Belief;
use crate::{Prior, Result};

const GRID: usize = 20;

/// One scale's posterior in the sampler's coordinate u.
struct Profile {
    map: ScaleMap,
    /// The mean and the SD of |u|.
    mean: f64,
    sd: f64,
    /// Whether there is enough mass near zero that a chain will visit both signs.
    crosses_zero: bool,
    /// The change of each parameter's conditional mode for a unit of u, and u at the pilot fit.
    ridge: DVector<f64>,
    mode: f64,
}

/// Integrates the criterion over a grid in one scale, with the globals on their ridge. The mode and
/// the curvature alone would miss the long tail towards zero.
fn profile(
    marginal: &mut Marginal,
    (point, rivals): (&DVector<f64>, &[Vec<f64>]),
    total: &DMatrix<f64>,
    index: usize,
) -> Result<Profile> {
    let model = marginal.model;
    let noise = marginal.working.noise(&marginal.criterion.parameters(point));
    let is_tau = model.tau_index() == Some(index);
    let map = match model.prior.beliefs[index] {
        Belief::Direct(Prior::HalfNormal { scale } | Prior::HalfStudentT { scale, .. })
            if is_tau =>
        {
            ScaleMap::Sinh(noise.min(scale))
        }
        _ => ScaleMap::Log,
    };
    let (log_sd, mode) =
        (total[(index, index)].sqrt().min(2.0), map.coordinate(point[index].exp()));
    let (scale, stretch, _) = map.at(mode);
    let mut ridge = total.column(index) * (stretch / scale / total[(index, index)]);
    model.scales().for_each(|other| ridge[other] = 0.0);
    let high = map.coordinate(scale * (5.0 * log_sd).exp());
    let low = (mode - 7.0 * log_sd * scale / stretch).max(if map == ScaleMap::Log {
        f64::MIN
    } else {
        0.0
    });

    let (low, high) =
        rivals.iter().map(|rival| rival[index]).fold((low, high), |(low, high), scale| {
            (low.min(map.coordinate(scale / 10.0)), high.max(map.coordinate(scale * 5.0)))
        });

    let points = GRID * (1 + 2 * rivals.len());
    let cell = (high - low) / points as f64;
    let mut grid = Vec::with_capacity(points);
    for step in 0..points {
        let u = low + cell * (step as f64 + 0.5);
        let (scale, stretch, _) = map.at(u);
        let mut moved = point + &ridge * (u - mode);
        moved[index] = scale.ln();
        // The reference is maximised rather than integrated, and its SD grows with tau.
        let volume = if is_tau { scale.hypot(noise) } else { 1.0 };
        let value = marginal.evaluate(&moved, true)?.0 + (volume * stretch / scale).ln();
        grid.push((u, if value.is_finite() { value } else { f64::MIN }));
    }
    let top = grid.iter().map(|&(_, value)| value).fold(f64::MIN, f64::max);
    let moment = |f: &dyn Fn(f64) -> f64| {
        grid.iter().map(|&(u, value)| f(u) * (value - top).exp()).sum::<f64>()
    };
    let mean = moment(&|u| u) / moment(&|_| 1.0);
    let sd = (moment(&|u| (u - mean).powi(2)) / moment(&|_| 1.0)).sqrt().max(0.3 * cell);
    let crosses_zero = low == 0.0 && grid[0].1 > top - 2.0;
    Ok(Profile { map, mean, sd, crosses_zero, ridge, mode })
}

/// A lower-triangular square root of a covariance matrix.
pub(crate) fn root(covariance: &DMatrix<f64>) -> Result<DMatrix<f64>> {
    let mut scaled = Equilibrated::new(covariance);
    scaled.make_positive()?;
    let root = cholesky(scaled.matrix, "the Laplace covariance")?.unpack();
    Ok(root.map_with_location(|i, _, entry| entry * scaled.roots[i]))
}

/// Turns `root` so that tau changes the variance along each of its columns separately. Returns the
/// derivative in ln tau of the logarithm of each of those variances.
fn align_with_tau(
    marginal: &mut Marginal,
    (point, tau): (&DVector<f64>, usize),
    globals: &[usize],
    root: &mut DMatrix<f64>,
) -> Result<DVector<f64>> {
    let (covariance, slopes) = marginal.location_covariances(point)?;
    let slope = slopes[tau - covariance.nrows()].clone().resize(point.len(), point.len(), 0.0);
    let mut whitened = select(&slope, globals, globals);
    for _ in 0..2 {
        root.solve_lower_triangular_mut(&mut whitened);
        whitened.transpose_mut();
    }
    let parts = eigen(whitened)?;
    *root *= parts.eigenvectors;
    Ok(parts.eigenvalues)
}

/// Coordinates for the scales and the `globals`, about the posterior's mode `point`. They are wide
/// enough in the scales to take in the parameters of any `rivals`.
pub(super) fn coordinates(
    marginal: &mut Marginal,
    (point, rivals): (&DVector<f64>, &[Vec<f64>]),
    covariance: &Covariance,
    globals: &[usize],
) -> Result<Coordinates> {
    let (model, total) = (marginal.model, covariance.total());
    let (pilot, scales): (_, Vec<usize>) =
        (marginal.criterion.parameters(point), model.scales().collect());
    let cross = select(&total, globals, &scales);
    let explained =
        Equilibrated::new(&select(&total, &scales, &scales)).inverse("the scales' covariance")?;
    let mut given_scales =
        select(&total, globals, globals) - &cross * explained * cross.transpose();
    let mut layout = Coordinates::affine(
        point.clone(),
        DMatrix::zeros(point.len(), globals.len() + scales.len()),
    );

    for (position, &index) in globals.iter().enumerate() {
        if let Belief::Shared(scale) = model.prior.beliefs[index] {
            let share = (given_scales[(position, position)] / pilot[scale].powi(2)).clamp(0.0, 1.0);
            layout.shrunk.push(Shrunk { index, scale, pilot: [pilot[index], pilot[scale]], share });
        }
    }
    for (axis, &index) in (globals.len()..).zip(&scales) {
        let Profile { map, mean, sd, crosses_zero, mut ridge, mode } =
            profile(marginal, (point, rivals), &total, index)?;
        layout
            .shrunk
            .iter()
            .filter(|shrunk| shrunk.scale == index)
            .for_each(|shrunk| ridge[shrunk.index] = 0.0);
        layout.centre.axpy(mean - mode, &ridge, 1.0);
        if crosses_zero {
            // The globals depend on |u|, which is uncorrelated with u.
            let ridge = ridge.select_rows(globals);
            given_scales.ger(sd * sd, &ridge, &ridge, 1.0);
            (layout.centre[index], layout.axes[(index, axis)]) = (0.0, mean.hypot(sd));
        } else {
            layout.axes.set_column(axis, &(ridge * sd));
            (layout.centre[index], layout.axes[(index, axis)]) = (mean, sd);
        }
        layout.maps.push((index, map));
    }

    let mut root = root(&given_scales)?;
    if let Some(index) = model.tau_index() {
        let noise = marginal.working.noise(&pilot);
        let variance = pilot[index].powi(2) + noise * noise;
        let slopes = align_with_tau(marginal, (point, index), globals, &mut root)?;
        let share = |slope: &f64| (slope * variance / (2.0 * pilot[index].powi(2))).min(1.0);
        let shares =
            slopes.iter().map(share).enumerate().filter(|(_, share)| *share > 0.01).collect();
        let place = index - model.scales().start;
        let (axis, map) = (globals.len() + place, layout.maps[place].1);
        layout.funnel = Some(Funnel { index, axis, map, noise, variance, shares });
    }
    place_rows(&mut layout.axes, globals, &root);
    Ok(layout)
}

fn place_rows(axes: &mut DMatrix<f64>, indices: &[usize], root: &DMatrix<f64>) {
    for (row, &index) in root.row_iter().zip(indices) {
        axes.view_mut((index, 0), (1, indices.len())).copy_from(&row);
    }
}

/// Coordinates for the coefficients `free` alone, with every other parameter held at `parameters`.
pub(super) fn given_upper(
    parameters: &[f64],
    covariance: &Covariance,
    free: &[usize],
) -> Result<Coordinates> {
    let mut axes = DMatrix::zeros(parameters.len(), free.len());
    place_rows(&mut axes, free, &root(&select(&covariance.conditional, free, free))?);
    Ok(Coordinates::affine(parameters.to_vec().into(), axes))
}
