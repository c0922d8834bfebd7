//! Fits of the same observations, in the order of how well they predict.

use super::loo::{Loo, total_with_error};
use crate::model::Outcome;
use crate::{Error, Result};

/// One fit's place among several.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Ranked {
    /// Its place among the fits as they were given.
    pub index: usize,
    /// Its elpd less the best one's.
    pub difference: f64,
    /// The standard error of that, from the differences for each observation.
    pub difference_se: f64,
}

/// Each outcome's name and its value in each observation.
fn outcomes(Loo { model, pointwise, .. }: &Loo) -> Vec<(&str, Vec<f64>)> {
    let values = |outcome: &Outcome| {
        let all = model.by_input_row(outcome, |row| outcome.given(row));
        pointwise.iter().map(|one| all[one.position]).collect()
    };
    model.outcomes.iter().map(|outcome| (outcome.name.as_str(), values(outcome))).collect()
}

/// Whether two outcomes are equal but for the rounding that standardising them leaves.
fn is_same(left: &[f64], right: &[f64]) -> bool {
    let slack = 1e-12 * left.iter().fold(0.0, |most, value| value.abs().max(most));
    left.iter().zip(right).all(|(a, b)| (a - b).abs() <= slack || a.is_nan() && b.is_nan())
}

/// How the observations of two fits differ, if they do.
fn mismatch(left: &Loo, right: &Loo) -> Option<String> {
    let counts = [left, right].map(|loo| loo.pointwise.len());
    if counts[0] != counts[1] {
        return Some(format!("they have {} and {} rows", counts[0], counts[1]));
    }
    let mut pairs = left.pointwise.iter().zip(&right.pointwise);
    let is_one_frame = left.model.input_rows == right.model.input_rows;
    if is_one_frame && pairs.clone().any(|(a, b)| a.position != b.position) {
        return Some("they leave out different rows".into());
    }
    if pairs.any(|(a, b)| a.weight != b.weight) {
        return Some("their weights differ".into());
    }
    let (left, right) = (outcomes(left), outcomes(right));
    [(&left, &right), (&right, &left)].into_iter().find_map(|(own, other)| {
        let (name, _) = own.iter().find(|(_, a)| !other.iter().any(|(_, b)| is_same(a, b)))?;
        Some(format!("only one has the values of {name:?}"))
    })
}

/// Ranks named fits from the highest elpd down. They must have the same rows, in the same order,
/// with the same outcome values and weights.
pub fn compare_loo(fits: &[(&str, &Loo)]) -> Result<Vec<Ranked>> {
    let [(first_name, first), others @ ..] = fits else {
        return Err(Error::Input("there are no fits to compare".into()));
    };
    for (name, other) in others {
        if let Some(reason) = mismatch(first, other) {
            return Err(Error::Input(format!(
                "{first_name:?} and {name:?} are not fits of the same observations: {reason}"
            )));
        }
    }
    let mut order: Vec<usize> = (0..fits.len()).collect();
    order.sort_by(|&a, &b| fits[b].1.elpd.total_cmp(&fits[a].1.elpd));
    let rank = |&index: &usize| {
        let pairs = fits[index].1.pointwise.iter().zip(&fits[order[0]].1.pointwise);
        let (difference, difference_se) =
            total_with_error(pairs.map(|(own, best)| (own.elpd - best.elpd, own.weight)));
        Ranked { index, difference, difference_se }
    };
    Ok(order.iter().map(rank).collect())
}
