//! Whether the data can tell the model's terms apart.

use nalgebra::DMatrix;

use super::Model;
use super::effects::Effect;
use super::predictor::{Design, Predictor};
use crate::error::quoted;
use crate::family::Role;
use crate::linalg::dense::{COLLINEAR, Equilibrated, collinear_sets};
use crate::math::bell::FEW_GROUPS;
use crate::math::vector::{BLOCK, add_gram};
use crate::math::weighted::mean_and_sd;
use crate::{Error, Result, parallel};

/// The correlation matrix of centred columns.
fn correlation(columns: &[&[f64]], weights: Option<&[f64]>) -> DMatrix<f64> {
    let (width, rows) = (columns.len(), columns.first().map_or(0, |column| column.len()));
    // Each piece has a matrix of its own, so there are at most eight.
    let piece = rows.div_ceil(8 * BLOCK).max(1024 / width.max(1)).max(8) * BLOCK;
    let mut total = DMatrix::zeros(width, width);
    for part in parallel::map((0..rows).step_by(piece), |start| {
        let (mut gram, end) = (DMatrix::zeros(width, width), rows.min(start + piece));
        let weights =
            weights.map_or_else(|| vec![1.0; end - start], |all| all[start..end].to_vec());
        add_gram(gram.as_mut_slice(), columns, start, &weights);
        gram
    }) {
        total += part;
    }
    total.fill_lower_triangle_with_upper_triangle();
    Equilibrated::new(&total).matrix
}

/// The centred columns by which the curves' coefficients enter the predictor, at anchors that are
/// spread over the bases' range with no pattern that a design could share.
fn curve_columns(model: &Model, predictor: &Predictor, design: &Design) -> Vec<Vec<f64>> {
    let grouping =
        predictor.anchored.map(|effect| &model.groupings[model.effects[effect].grouping]);
    let (groups, mut columns) = (grouping.map_or(1, |grouping| grouping.len()), Vec::new());
    for (curve, column) in predictor.curves.iter().zip(&design.varying) {
        let (low, high) = curve.basis.span(predictor.anchor);
        let fraction = |group: usize| {
            let jitter = ((group + 1) as f64 * 0.618_033_988_749_895).fract();
            (group as f64 + 0.1 + 0.8 * jitter) / groups as f64
        };
        let anchors: Vec<f64> = (0..groups).map(|g| low + (high - low) * fraction(g)).collect();
        for values in curve.basis.tabulate(&anchors) {
            let group = |row: usize| grouping.map_or(0, |grouping| grouping.codes[row] as usize);
            let mut product: Vec<f64> =
                column.iter().enumerate().map(|(row, x)| x * values[group(row)]).collect();
            let (mean, _) =
                mean_and_sd(&product, model.outcomes[predictor.outcome].weights.as_deref());
            product.iter_mut().for_each(|value| *value -= mean);
            columns.push(product);
        }
    }
    columns
}

fn collide(names: &[impl AsRef<str>], cause: &str) -> Error {
    Error::Identifiability(format!("the terms {} collide: {cause}; remove one", quoted(names, 20)))
}

/// Checks one predictor's unpenalised coefficients, and returns their columns' correlation matrix.
fn check_coefficients(
    model: &Model,
    predictor: &Predictor,
    design: &Design,
) -> Result<DMatrix<f64>> {
    let (outcome, first) = (&model.outcomes[predictor.outcome], predictor.coefficients().start);
    let indices: Vec<usize> = predictor.unpenalised().collect();
    let names: Vec<&str> = indices.iter().map(|&k| &*model.parameters[k].name).collect();
    let rows = outcome
        .weights
        .as_ref()
        .map_or(model.rows(), |all| all.iter().filter(|w| **w > 0.0).count());
    if names.len() >= rows && !names.is_empty() {
        return Err(Error::Identifiability(format!(
            "{rows} rows cannot identify the intercept and {} coefficients ({})",
            names.len(),
            quoted(&names, 5)
        )));
    }
    let curves = curve_columns(model, predictor, design);
    let all: Vec<&Vec<f64>> = design.additive.iter().chain(&curves).collect();
    let columns: Vec<&[f64]> = indices.iter().map(|index| &all[index - first][..]).collect();
    let correlation = correlation(&columns, outcome.weights.as_deref());
    if let Some(set) = collinear_sets(&correlation, COLLINEAR).first() {
        let cause = match predictor.anchored {
            _ if set.iter().all(|&k| indices[k] - first < design.additive.len()) => {
                "their columns are collinear"
            }
            None => "without groups' anchors there is one theta, so each gives only a slope",
            Some(_) => "they are the same function of these groups' anchors and columns",
        };
        return Err(collide(&set.iter().map(|&column| names[column]).collect::<Vec<_>>(), cause));
    }
    let mut modulated = predictor
        .coefficients()
        .filter(|&k| model.parameters[k].kind == super::Kind::Coefficient(super::Part::Modulated));
    if let Some(index) = modulated.next().filter(|_| predictor.anchored.is_none()) {
        let name = &model.parameters[index].name;
        if !predictor.has_own_anchor {
            return Err(Error::Identifiability(format!(
                "without groups, {name:?} collides with \"theta_ref\": the default anchor is \
                 theta_ref's own estimate, where W is 0; give `anchor`"
            )));
        }
        if modulated.any(|index| predictor.penalty(index).is_some()) {
            return Err(Error::Identifiability(format!(
                "without groups there is one theta, so the spline of {name:?} has nothing to vary over"
            )));
        }
    }
    Ok(correlation)
}

/// The groups that are left to estimate the SD of an intercept effect, once the columns that are
/// constant within groups have had theirs. It is an error if none are.
fn spare_groups(model: &Model, effect: &Effect) -> Result<usize> {
    let (predictor, grouping) =
        (&model.predictors[effect.predictor], &model.groupings[effect.grouping]);
    let (weights, name) = (model.outcomes[predictor.outcome].weights.as_deref(), &grouping.name);
    let additive = &model.designs[effect.predictor].additive;
    let places: Vec<usize> = predictor
        .unpenalised()
        .map(|k| k - predictor.coefficients().start)
        .filter(|&k| k < additive.len())
        .collect();
    if weights.is_none() && grouping.len() > places.len() + FEW_GROUPS {
        return Ok(grouping.len());
    }
    let mut examples = vec![None; grouping.len()];
    for row in (0..model.rows()).filter(|&row| weights.is_none_or(|weights| weights[row] > 0.0)) {
        examples[grouping.codes[row] as usize] = Some(row);
    }
    let groups = examples.iter().flatten().count();
    if groups == 1 {
        let term = if effect.slope.is_some() { &effect.term } else { "1" };
        return Err(Error::Identifiability(format!(
            "{name:?} has a single group, so \"({term} | {name})\" collides with {:?}",
            effect.term
        )));
    }
    if effect.slope.is_some() || groups > places.len() + FEW_GROUPS {
        return Ok(groups);
    }
    let within = |&place: &usize| -> Vec<f64> {
        let (column, codes) = (&additive[place], grouping.codes.iter());
        column
            .iter()
            .zip(codes)
            .map(|(x, &g)| examples[g as usize].map_or(0.0, |row| x - column[row]))
            .collect()
    };
    let within: Vec<Vec<f64>> = places.iter().map(within).collect();
    let within: Vec<&[f64]> = within.iter().map(Vec::as_slice).collect();
    let between = collinear_sets(&correlation(&within, weights), COLLINEAR);
    if between.len() + 1 < groups {
        return Ok(groups - between.len() - 1);
    }
    let names = predictor.additive.coding.names();
    let names: Vec<&String> = between.iter().flatten().map(|&k| &names[places[k]]).collect();
    Err(Error::Identifiability(format!(
        "the terms {} already give each group its own mean, so they collide with \"(1 | {name})\"",
        quoted(&names, 10)
    )))
}

/// A predictor's effects must differ from each other, and leave a spread something to explain.
fn check_effects(model: &Model, predictor: &Predictor, design: &Design) -> Result<()> {
    let (outcome, mut effects) = (&model.outcomes[predictor.outcome], predictor.effects.clone());
    let slots = outcome.family.slots().iter().filter(|_| predictor.slot.role == Role::Location);
    let spread = slots.into_iter().find(|slot| slot.role == Role::Spread).map(|slot| slot.name);
    effects.sort_unstable();
    let effects: Vec<&Effect> = effects.into_iter().map(|effect| &model.effects[effect]).collect();
    for (k, effect) in effects.iter().enumerate() {
        let grouping = &model.groupings[effect.grouping];
        let is_twin = |other: &&&Effect| {
            let theirs = &model.groupings[other.grouping];
            other.term == effect.term
                && theirs.len() == grouping.len()
                && theirs.parents(grouping).is_some()
        };
        if let Some(twin) = effects[..k].iter().find(is_twin) {
            let names = [&model.groupings[twin.grouping].name, &grouping.name];
            return Err(collide(&names, "they divide the rows into the same groups"));
        }
    }
    for own in effects.chunk_by(|a, b| a.grouping == b.grouping) {
        let (grouping, name) =
            (&model.groupings[own[0].grouping], &model.groupings[own[0].grouping].name);
        let unknowns = grouping.len() * own.len();
        if let Some(spread) =
            spread.filter(|_| outcome.count <= unknowns as f64 && model.rows() <= unknowns)
        {
            return Err(Error::Identifiability(match own {
                [only] if only.slope.is_none() => format!(
                    "every group of {name:?} has one row, so \"(1 | {name})\" collides with {spread:?}: \
                     give each row's known error as `se`"
                ),
                _ => format!(
                    "the groups of {name:?} have {unknowns} effects for {} rows, so they collide with \
                     {spread:?}: remove a slope",
                    model.rows()
                ),
            }));
        }
        if own.len() > 1 {
            let ones = vec![1.0; model.rows()];
            let column = |effect: &&Effect| {
                &effect.slope.map_or(&ones, |(place, _)| &design.slopes[place])[..]
            };
            let products = correlation(
                &own.iter().map(column).collect::<Vec<_>>(),
                outcome.weights.as_deref(),
            );
            if let Some(set) = collinear_sets(&products, COLLINEAR).first() {
                let names: Vec<&String> = set.iter().map(|&k| &own[k].term).collect();
                return Err(collide(
                    &names,
                    &format!("they vary by {name:?} with collinear columns"),
                ));
            }
        }
    }
    Ok(())
}

/// Two outcomes whose residuals are correlated must not lie on one line.
fn check_residuals(model: &Model) -> Result<()> {
    for parameter in &model.parameters {
        let super::Kind::Residual(pair) = parameter.kind else { continue };
        let [left, right] = pair.map(|outcome| &model.outcomes[outcome]);
        let shared: Vec<f64> = (0..model.rows())
            .map(|row| f64::from(left.weight_of(row) * right.weight_of(row) > 0.0))
            .collect();
        let count = crate::math::vector::sum(&shared);
        let products = correlation(&[&shared, &left.y, &right.y], Some(&shared));
        if count < 3.0 || collinear_sets(&products, COLLINEAR).is_empty() {
            continue;
        }
        return Err(Error::Identifiability(format!(
            "the outcome {:?} is a linear function of {:?}, so their residuals' correlation is \
             exactly 1 or -1: remove one",
            left.name, right.name
        )));
    }
    Ok(())
}

/// Refuses a model that the data cannot identify, and records what it measured on the way.
pub(super) fn check(model: &mut Model) -> Result<()> {
    check_residuals(model)?;
    let parts = || model.predictors.iter().zip(&model.designs);
    let correlations =
        parts().map(|(predictor, design)| check_coefficients(model, predictor, design));
    let correlations = correlations.collect::<Result<_>>()?;
    let spare: Vec<usize> =
        model.effects.iter().map(|effect| spare_groups(model, effect)).collect::<Result<_>>()?;
    parts().try_for_each(|(predictor, design)| check_effects(model, predictor, design))?;
    model.effects.iter_mut().zip(spare).for_each(|(effect, spare)| effect.spare_groups = spare);
    model.correlations = correlations;
    Ok(())
}
