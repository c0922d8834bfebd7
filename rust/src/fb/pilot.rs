//! Lays out the sampler's coordinates from a Laplace fit.

use nalgebra::{DMatrix, DVector};

use super::coordinates::{Coordinates, Funnel, Shrunk, Stretch};
use super::surrogate;
use crate::linalg::dense::{Equilibrated, covariance_root, eigen, select};
use crate::marginal::{Covariance, Goal, LAPLACE_LIMIT, Local, Marginal, ScaleMap, Search};
use crate::model::priors::Belief;
use crate::model::{Kind, Model};
use crate::{Monitor, Prior, Result};

const GRID: usize = 20;
/// A scale whose logarithm has a smaller SD than this is as good as normal.
const SHARP: f64 = 0.1;
/// Quadrature on this many nodes is right to a small part of an SD.
const MOST_NODES: usize = 7;

/// The posterior's mode given what is `held`, with the criterion by which to measure its shape.
pub(super) fn search<'a>(
    model: &'a Model,
    held: &[(usize, f64)],
    monitor: &'a Monitor,
) -> Result<Search<'a>> {
    let mut search = Search::run(model, (Goal::Posterior, held), monitor)?;
    if surrogate::is_vital(model) {
        search.marginal = Marginal::on_statistics(model, search.marginal.statistics(), monitor);
        return Ok(search);
    }
    let at = search.marginal.criterion.parameters(&search.point);
    let error = search.marginal.laplace_error(&at);
    let is_astray = model.has_tiny_groups() && error > LAPLACE_LIMIT;
    let nodes =
        if is_astray { search.marginal.nodes_needed(&at, error).min(MOST_NODES) } else { 1 };
    search.refined(nodes)
}

/// One scale's posterior in the sampler's coordinate u.
struct Profile {
    map: ScaleMap,
    mean: f64,
    sd: f64,
    /// u at the pilot fit, and there the derivative in it of the search coordinate.
    mode: f64,
    rate: f64,
}

/// Integrates the criterion over a grid in one scale, with the globals on their ridge. The mode and the
/// curvature alone would miss the long tail towards zero.
fn profile(
    marginal: &mut Marginal,
    (point, rivals): (&DVector<f64>, &[Vec<f64>]),
    total: &DMatrix<f64>,
    index: usize,
) -> Result<Profile> {
    let (model, kind, log_sd) =
        (marginal.model, marginal.model.parameters[index].kind, total[(index, index)].sqrt());
    if matches!(kind, Kind::Angle(_)) || log_sd < SHARP && rivals.is_empty() {
        let (map, mode) = (marginal.criterion.maps[index].0, point[index]);
        return Ok(Profile { map, mean: mode, sd: log_sd.min(1.0), mode, rate: 1.0 });
    }
    let effect = if let Kind::GroupScale(effect) = kind { Some(effect) } else { None };
    let noise = effect
        .map(|effect| marginal.working.noise(model, effect, &marginal.criterion.parameters(point)));
    let map = match (model.prior.beliefs[index], noise) {
        (
            Belief::Direct(Prior::HalfNormal { scale } | Prior::HalfStudentT { scale, .. }),
            Some(noise),
        ) => {
            let (unit, tau) = (noise.min(scale), point[index].exp());
            ScaleMap::Soft { unit, knee: 0.5 * log_sd.min(2.0) * tau / tau.hypot(unit) }
        }
        _ => ScaleMap::Log,
    };
    let (log_sd, mode) = (log_sd.min(2.0), map.coordinate(point[index].exp()));
    let (scale, stretch, _) = map.at(mode);
    let (rate, ridge) = (stretch / scale, total.column(index) / total[(index, index)]);
    let high = map.coordinate(scale * (5.0 * log_sd).exp());
    let low = mode - 7.0 * log_sd * scale / stretch;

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
        let mut moved = point + &ridge * (rate * (u - mode));
        model.scales().for_each(|other| moved[other] = point[other]);
        moved[index] = scale.ln();
        // The reference is maximised rather than integrated, and its SD grows with tau.
        let volume = noise
            .filter(|_| effect.is_some_and(|k| model.effects[k].slope.is_none()))
            .map_or(1.0, |noise| scale.hypot(noise));
        let value = marginal.evaluate(&moved, true)?.0 + (volume * stretch / scale).ln();
        grid.push((u, if value.is_finite() { value } else { f64::MIN }));
    }
    let top = grid.iter().map(|&(_, value)| value).fold(f64::MIN, f64::max);
    let moment = |f: &dyn Fn(f64) -> f64| {
        grid.iter().map(|&(u, value)| f(u) * (value - top).exp()).sum::<f64>()
    };
    let mean = moment(&|u| u) / moment(&|_| 1.0);
    let sd = (moment(&|u| (u - mean).powi(2)) / moment(&|_| 1.0)).sqrt().max(0.3 * cell);
    Ok(Profile { map, mean, sd, mode, rate })
}

/// Adds a funnel for each group SD, and turns `root` so that they change the variance along each of
/// its columns as separately as they can.
fn add_funnels(
    (marginal, local, total): (&Marginal, &Local, &DMatrix<f64>),
    (pilot, globals): (&[f64], &[usize]),
    root: &mut DMatrix<f64>,
    layout: &mut Coordinates,
) -> Result<()> {
    let (mut slopes, mut blend) = (Vec::new(), DMatrix::zeros(globals.len(), globals.len()));
    for (effect, noise) in marginal.model.effects.iter().zip(marginal.noises(pilot)) {
        let index = effect.scale;
        if layout.maps.iter().all(|(scale, _)| *scale != index) {
            continue;
        }
        let Some((_, slope)) = local.covariance_slopes.iter().find(|(scale, _)| *scale == index)
        else {
            continue;
        };
        let mut whitened =
            select(&slope.clone().resize(pilot.len(), pilot.len(), 0.0), globals, globals);
        for _ in 0..2 {
            root.solve_lower_triangular_mut(&mut whitened);
            whitened.transpose_mut();
        }
        // Unequal weights keep two funnels' axes apart where each is as strong as the other.
        blend += &whitened * total[(index, index)].sqrt() * (1.0 + 0.1 * slopes.len() as f64);
        let variance = pilot[index].powi(2) + noise * noise;
        slopes.push(whitened * (variance / (2.0 * pilot[index].powi(2))));
        layout.funnels.push(Funnel { index, noise, variance });
    }
    if slopes.is_empty() || globals.is_empty() {
        return Ok(());
    }
    let turn = eigen(blend)?.eigenvectors;
    for (axis, direction) in turn.column_iter().enumerate() {
        let shares: Vec<f64> =
            slopes.iter().map(|slope| (slope * direction).dot(&direction).max(0.0)).collect();
        let share: f64 = shares.iter().sum();
        if share > 0.01 {
            layout.stretches.push(Stretch {
                axis,
                share: share.min(1.0),
                weights: shares.iter().map(|own| own / share).collect(),
            });
        }
    }
    *root *= turn;
    Ok(())
}

/// Coordinates for the `globals` and the scales that are not held, about the posterior's mode `point`.
/// They are wide enough in the scales to take in the parameters of any `rivals`.
pub(super) fn coordinates(
    marginal: &mut Marginal,
    (point, rivals): (&DVector<f64>, &[Vec<f64>]),
    (local, covariance): (&Local, &Covariance),
    globals: &[usize],
) -> Result<Coordinates> {
    let (model, total, pilot) =
        (marginal.model, covariance.total(), marginal.criterion.parameters(point));
    let scales: Vec<usize> =
        model.scales().filter(|&index| !marginal.criterion.is_held(index)).collect();
    let (cross, among_scales) =
        (select(&total, globals, &scales), Equilibrated::new(&select(&total, &scales, &scales)));
    let mut ridges = &cross
        * Equilibrated::new(&select(&total, &scales, &scales)).inverse("the scales' covariance")?;
    let given_scales = select(&total, globals, globals) - &ridges * cross.transpose();
    let mut layout = Coordinates::affine(
        pilot.clone().into(),
        DMatrix::zeros(point.len(), globals.len() + scales.len()),
    );
    for (row, &index) in globals.iter().enumerate() {
        let Belief::Shared(scale) = model.prior.beliefs[index] else { continue };
        let Ok(column) = scales.binary_search(&scale) else { continue };
        let share = (given_scales[(row, row)] / pilot[scale].powi(2)).clamp(0.0, 1.0);
        layout.shrunk.push(Shrunk { index, scale, pilot: [pilot[index], pilot[scale]], share });
        ridges[(row, column)] = 0.0;
    }

    let mut spreads = Vec::new();
    for (k, &index) in scales.iter().enumerate() {
        let Profile { map, mean, sd, mode, rate } =
            profile(marginal, (point, rivals), &total, index)?;
        let ridge = ridges.column(k) * rate;
        globals
            .iter()
            .zip(&ridge)
            .for_each(|(&global, slope)| layout.centre[global] += slope * (mean - mode));
        ridges.set_column(k, &ridge);
        layout.centre[index] = mean;
        spreads.push(sd);
        layout.maps.push((index, map));
    }
    let scale_axes =
        covariance_root(&among_scales.matrix)?.map_with_location(|i, _, entry| entry * spreads[i]);
    let mut root = covariance_root(&given_scales)?;
    add_funnels((marginal, local, &total), (&pilot, globals), &mut root, &mut layout)?;
    place_rows(&mut layout.axes, (globals, 0), &root);
    place_rows(&mut layout.axes, (globals, globals.len()), &(ridges * &scale_axes));
    place_rows(&mut layout.axes, (&scales, globals.len()), &scale_axes);
    Ok(layout)
}

/// Copies each row of `block` to its row of `axes` among `indices`, from the column `first` on.
fn place_rows(axes: &mut DMatrix<f64>, (indices, first): (&[usize], usize), block: &DMatrix<f64>) {
    for (row, &index) in block.row_iter().zip(indices) {
        axes.view_mut((index, first), (1, block.ncols())).copy_from(&row);
    }
}

/// Coordinates for the coefficients `free` alone, with every other parameter held at `parameters`.
pub(super) fn given_upper(
    parameters: &[f64],
    covariance: &Covariance,
    free: &[usize],
) -> Result<Coordinates> {
    let mut axes = DMatrix::zeros(parameters.len(), free.len());
    place_rows(
        &mut axes,
        (free, 0),
        &covariance_root(&select(&covariance.conditional, free, free))?,
    );
    Ok(Coordinates::affine(parameters.to_vec().into(), axes))
}
