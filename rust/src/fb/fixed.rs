//! From named values of the upper level, in the user's units, to parameters that are held.

use std::collections::BTreeMap;

use nalgebra::DMatrix;

use crate::error::quoted;
use crate::model::covariance::{Cluster, angle_places, angles_of};
use crate::model::{Kind, Model};
use crate::{Error, Result};

/// A lower-triangular root of the correlation matrix with these `entries`, which may be singular.
fn correlation_root(entries: &[f64], size: usize) -> Result<DMatrix<f64>> {
    let mut matrix = DMatrix::identity(size, size);
    // The factor keeps a correlation of 1 just inside the positive definite matrices.
    angle_places(size)
        .zip(entries)
        .for_each(|(place, entry)| matrix[place] = entry * (1.0 - 1e-13));
    let root = matrix.cholesky().map(|factor| factor.unpack());
    root.ok_or_else(|| {
        Error::Input("the fixed correlations are not those of any covariance matrix".into())
    })
}

/// The values `given` for the parameters `indices`, which come all together or not at all.
fn together(
    model: &Model,
    given: &[Option<f64>],
    indices: impl Iterator<Item = usize> + Clone,
) -> Result<Option<Vec<f64>>> {
    let values: Option<Vec<f64>> = indices.clone().map(|index| given[index]).collect();
    if values.is_none() && indices.clone().any(|index| given[index].is_some()) {
        let names: Vec<&String> = indices.map(|index| &model.parameters[index].label).collect();
        return Err(Error::Input(format!("{} can only be fixed all together", quoted(&names, 10))));
    }
    Ok(values)
}

/// Overwrites a cluster's entries of `at`, where they are not its `given` ones in other units.
fn convert_cluster(
    model: &Model,
    cluster: &Cluster,
    given: &[Option<f64>],
    at: &mut [f64],
) -> Result<()> {
    let (Cluster { effects, angles }, size) = (cluster, cluster.effects.len());
    let to_user = model.cluster_as_given(cluster);
    if to_user.lower_triangle() == to_user.upper_triangle() {
        if let Some(values) = together(model, given, angles.clone())? {
            angles
                .clone()
                .zip(angles_of(&correlation_root(&values, size)?))
                .for_each(|(index, angle)| at[index] = angle);
        }
        return Ok(());
    }
    // The intercept's SD at the slopes' mean depends on every SD and correlation as they are given.
    let all = effects.iter().map(|&effect| model.effects[effect].scale).chain(angles.clone());
    if let Some(values) = together(model, given, all)? {
        let mut root = correlation_root(&values[size..], size)?
            .map_with_location(|i, _, entry| entry * values[i]);
        to_user.solve_upper_triangular_mut(&mut root);
        model.set_cluster(cluster, &root.transpose().qr().unpack_r().transpose(), at);
    }
    Ok(())
}

/// The index and the value in standard units of each parameter that `fixed` holds.
pub(super) fn held(model: &Model, fixed: &BTreeMap<String, f64>) -> Result<Vec<(usize, f64)>> {
    let upper: Vec<(&str, usize)> =
        model.levels().0.into_iter().map(|k| (model.parameters[k].label.as_str(), k)).collect();
    let (mut given, mut at) =
        (vec![None; model.parameters.len()], vec![0.0; model.parameters.len()]);
    for (name, &value) in fixed {
        let index = Error::choose("parameter of the upper level:", name, &upper)?;
        let (is_valid, range) = match model.parameters[index].kind {
            Kind::GroupScale(_) => (value >= 0.0, "at least 0"),
            Kind::SharedScale(_) | Kind::Smoothness => (value > 0.0, "positive"),
            Kind::Angle(_) => (value.abs() <= 1.0, "from -1 to 1"),
            Kind::Residual(_) => (value.abs() < 1.0, "between -1 and 1"),
            _ => (true, "a number"),
        };
        if !(is_valid && value.is_finite()) {
            return Err(Error::Input(format!(
                "{name} must be finite and {range}, so it cannot be fixed at {value}"
            )));
        }
        (given[index], at[index]) = (Some(value), model.parameters[index].units.to_standard(value));
    }
    if fixed.len() == model.parameters.len() && model.effects.is_empty() {
        return Err(Error::Input("every parameter is fixed, so there is nothing to sample".into()));
    }
    model
        .clusters
        .iter()
        .try_for_each(|cluster| convert_cluster(model, cluster, &given, &mut at))?;
    let (size, first) = model.residual_block();
    if let Some(values) = together(model, &given, first..model.scales().start)? {
        (first..)
            .zip(angles_of(&correlation_root(&values, size)?))
            .for_each(|(index, angle)| at[index] = angle.tan().asinh());
    }
    Ok((0..at.len())
        .filter(|&index| given[index].is_some())
        .map(|index| (index, at[index]))
        .collect())
}
