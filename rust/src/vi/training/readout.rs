//! The last layer of a trained network: centred columns whose coefficients are exchangeable.

use nalgebra::DMatrix;

use super::deviation::Weights;
use crate::linalg::dense::{cholesky, eigen};
use crate::math::vector::BLOCK;
use crate::model::basis::Basis;
use crate::model::network::Network;
use crate::{Model, Result};

/// The most columns of a, and those of b besides its trained head.
const MOST_ADDITIVE: usize = 64;
const SPARE_MULTIPLIED: usize = 3;
/// A direction with less than this share of the largest variance is left out.
const NEGLIGIBLE: f64 = 1e-7;

/// The leading `most` principal axes of `covariance`, scaled so that their variances add up to 1. Each
/// is in proportion to its SD before, which leaves the minor axes some say in the uncertainty.
fn leading(covariance: DMatrix<f64>, most: usize) -> Result<DMatrix<f64>> {
    let parts = eigen(covariance)?;
    let variances = &parts.eigenvalues;
    let mut order: Vec<usize> = (0..variances.len()).collect();
    order.sort_by(|&a, &b| variances[b].total_cmp(&variances[a]));
    order.truncate(most);
    order.retain(|&k| variances[k] > (NEGLIGIBLE * variances.max()).max(1e-12));
    let kept = variances.select_rows(&order);
    let wanted = kept.map(f64::sqrt);
    let axes = parts.eigenvectors.select_columns(&order);
    Ok(axes.map_with_location(|_, k, entry| entry * (wanted[k] / wanted.sum() / kept[k]).sqrt()))
}

/// The network of the predictor `index` with the trained `weights`, and W's basis if it has anchors.
/// The hypernetwork was trained on anchors in units of `tau`.
pub(super) fn finish(
    (model, index, network): (&Model, usize, &Network),
    (weights, tau): (&Weights, f64),
) -> Result<(Network, Option<Basis>)> {
    let (predictor, (trunk, [heads, hyper, _])) = (&model.predictors[index], weights.parts());
    let (outcome, inputs, units) =
        (&model.outcomes[predictor.outcome], network.inputs.len(), heads.nrows() - 1);
    let (width, rows): (_, Vec<usize>) = (inputs + units, (0..model.rows()).collect());
    let mut moments = DMatrix::zeros(width + 1, width + 1);
    for rows in rows.chunks(BLOCK) {
        let features = network.features(trunk, &model.designs[index].additive, rows);
        let weighted = features.map_with_location(|row, _, x| x * outcome.weight_of(rows[row]));
        moments.gemm(1.0 / outcome.count, &weighted.transpose(), &features, 1.0);
    }
    let means = moments.view((width, 0), (1, width));
    let covariance = moments.view((0, 0), (width, width)) - means.transpose() * means;
    let of = |map: &DMatrix<f64>| map.transpose() * &covariance * map;
    let hidden = DMatrix::identity(units, units).insert_rows(0, inputs, 0.0);

    // The inputs are columns of a already, so the units lose their linear part.
    let mut curved = hidden.clone();
    let among_inputs =
        cholesky(covariance.view((0, 0), (inputs, inputs)).into(), "the inputs' covariance")?;
    curved
        .rows_mut(0, inputs)
        .copy_from(&-among_inputs.solve(&covariance.view((0, inputs), (inputs, units))));
    let mut maps = vec![&curved * leading(of(&curved), MOST_ADDITIVE)?];
    let mut basis = None;
    if predictor.anchored.is_some() {
        let head = &hidden * heads.view((0, 1), (units, 1));
        maps.extend([
            &head * leading(of(&head), 1)?,
            &hidden * leading(of(&hidden), SPARE_MULTIPLIED)?,
        ]);
        let units = hyper.column_iter().map(|unit| [unit[0] / tau, unit[1]]).collect();
        basis = Some(Basis::Hidden { anchor: predictor.anchor, units });
    }
    let columns: Vec<f64> = maps.iter().flatten().copied().collect();
    let map = DMatrix::from_vec(width, columns.len() / width, columns);
    let mut last = map.clone().insert_row(width, 0.0);
    last.row_mut(width).copy_from(&-(means * &map));
    let (layers, multiplied) =
        (trunk.iter().cloned().chain([last]).collect(), map.ncols() - maps[0].ncols());
    Ok((Network { layers, multiplied, ..network.clone() }, basis.filter(|_| multiplied > 0)))
}
