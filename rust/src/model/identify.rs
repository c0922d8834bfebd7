//! Whether the data can tell the model's terms apart, and where they give no finite estimate.

use nalgebra::DMatrix;

use super::Model;
use crate::error::quoted;
use crate::family::Role;
use crate::linalg::dense::{COLLINEAR, Equilibrated, collinear_sets};
use crate::math::vector::{BLOCK, Buffer, add_gram};
use crate::math::weighted::mean_and_sd;
use crate::{Error, Result, parallel};

/// The correlation matrix of centred columns.
fn correlation(columns: &[&[f64]], weights: Option<&[f64]>) -> DMatrix<f64> {
    const PIECE: usize = 256 * BLOCK;
    let (width, rows) = (columns.len(), columns.first().map_or(0, |column| column.len()));
    let mut total = DMatrix::zeros(width, width);
    for piece in parallel::map((0..rows).step_by(PIECE), |start| {
        let (mut gram, mut scratch) = (DMatrix::zeros(width, width), Buffer::filled(0.0));
        for first in (start..rows.min(start + PIECE)).step_by(BLOCK) {
            let length = BLOCK.min(rows - first);
            let weights = weights.map_or(&[1.0; BLOCK][..], |weights| &weights[first..]);
            add_gram(gram.as_mut_slice(), columns, first, &weights[..length], &mut scratch);
        }
        gram
    }) {
        total += piece;
    }
    total.fill_lower_triangle_with_upper_triangle();
    Equilibrated::new(&total).matrix
}

/// The centred columns by which the curves' coefficients enter the predictor, at anchors that are
/// spread over the bases' range with no pattern that a design could share.
fn curve_columns(model: &Model) -> Vec<Vec<f64>> {
    let (location, groups) = (model.location(), model.anchor_count());
    let mut columns = Vec::new();
    for (curve, column) in location.curves.iter().zip(&model.designs[0].varying) {
        let (low, high) = curve.basis.span(location.anchor);
        let fraction = |group: usize| {
            let jitter = ((group + 1) as f64 * 0.618_033_988_749_895).fract();
            (group as f64 + 0.1 + 0.8 * jitter) / groups as f64
        };
        let anchors: Vec<f64> = (0..groups).map(|g| low + (high - low) * fraction(g)).collect();
        for values in curve.basis.tabulate(&anchors) {
            let rows = model.anchor_rows().zip(values);
            let mut product: Vec<f64> = rows
                .flat_map(|(rows, value)| column[rows].iter().map(move |x| x * value))
                .collect();
            let (mean, _) = mean_and_sd(&product, model.weights.as_deref());
            product.iter_mut().for_each(|value| *value -= mean);
            columns.push(product);
        }
    }
    columns
}

/// Refuses a model that the data cannot identify. Otherwise returns the correlation matrix of the
/// columns of the location's coefficients.
pub(super) fn check(model: &Model) -> Result<DMatrix<f64>> {
    let location = model.location();
    let names: Vec<&str> = location.coefficients().map(|k| &*model.parameters[k].name).collect();
    if names.len() >= model.rows() && !names.is_empty() {
        return Err(Error::Identifiability(format!(
            "{} rows cannot identify the intercept and {} coefficients ({})",
            model.rows(),
            names.len(),
            quoted(&names, 5)
        )));
    }
    let curves = curve_columns(model);
    let columns: Vec<&[f64]> =
        model.designs[0].additive.iter().chain(&curves).map(|c| &c[..]).collect();
    let correlation = correlation(&columns, model.weights.as_deref());
    if let Some(set) = collinear_sets(&correlation, COLLINEAR).first() {
        let cause = match model.grouping() {
            _ if set.iter().all(|&k| k < columns.len() - curves.len()) => {
                "their columns are collinear"
            }
            None => "without groups there is one theta, so each gives only a slope",
            Some(_) => "they are the same function of these groups' anchors and columns",
        };
        let set: Vec<&str> = set.iter().map(|&column| names[column]).collect();
        return Err(Error::Identifiability(format!(
            "the terms {} collide: {cause}; remove one",
            quoted(&set, 20)
        )));
    }
    let modulated = names.iter().find(|name| name.starts_with("W(") && !curves.is_empty());
    if let (Some(name), None, None) = (modulated, model.grouping(), model.options.anchor) {
        return Err(Error::Identifiability(format!(
            "without groups, {name:?} collides with \"theta_ref\": the default anchor is theta_ref's \
             own estimate, where W is 0; give `anchor`"
        )));
    }
    check_scales(model)?;
    Ok(correlation)
}

/// Tau needs variation between groups that the columns leave, and sigma needs some within them.
fn check_scales(model: &Model) -> Result<()> {
    let spread = model.predictors.iter().find(|predictor| predictor.slot.role == Role::Spread);
    let (groups, additive) = (model.anchor_count(), &model.designs[0].additive);
    let name = model.grouping().map(|grouping| &grouping.name);
    match (name, spread) {
        (Some(name), _) if groups == 1 => Err(Error::Identifiability(format!(
            "{name:?} has a single group, so \"(1 | {name})\" collides with \"Intercept\""
        ))),
        (Some(name), Some(spread)) if model.count <= groups as f64 && model.rows() == groups => {
            Err(Error::Identifiability(format!(
                "every group of {name:?} has one row, so \"(1 | {name})\" collides with {:?}: give \
                 each row's known error as `se`",
                spread.slot.name
            )))
        }
        (Some(name), _) if additive.len() + 1 >= groups => {
            let centred = |column: &Vec<f64>| -> Vec<f64> {
                let groups = model.anchor_rows().map(|rows| &column[rows]);
                groups.flat_map(|group| group.iter().map(|value| value - group[0])).collect()
            };
            let within: Vec<Vec<f64>> = additive.iter().map(centred).collect();
            let within: Vec<&[f64]> = within.iter().map(Vec::as_slice).collect();
            let between = collinear_sets(&correlation(&within, None), COLLINEAR);
            if between.len() + 1 < groups {
                return Ok(());
            }
            let names = model.location().additive.coding.names();
            let names: Vec<&String> = between.iter().flatten().map(|&k| &names[k]).collect();
            Err(Error::Identifiability(format!(
                "the terms {} already give each group its own mean, so they collide with \
                 \"(1 | {name})\"",
                quoted(&names, 10)
            )))
        }
        _ => Ok(()),
    }
}

/// Which end of its range every one of `rows` is at, if there are any rows and there is one.
fn common_end(model: &Model, rows: impl Iterator<Item = usize>) -> Option<&'static str> {
    let mut ends = None;
    for row in rows {
        let ([low, high], [all_low, all_high]) =
            (model.outcome().at_ends(row), ends.unwrap_or([true; 2]));
        ends = Some([low && all_low, high && all_high]);
        if ends == Some([false; 2]) {
            return None;
        }
    }
    ends.map(|[low, _]| if low { "zero" } else { "successes" })
}

/// Describes each level of a flag or a factor in which all outcomes are zero, or all successes.
pub(super) fn extreme_cells(model: &Model) -> Vec<String> {
    if model.outcome().link().range().0.is_infinite() || model.outcome().is_extreme() {
        return Vec::new();
    }
    let (additive, columns) = (&model.location().additive, &model.designs[0].additive);
    let names = additive.coding.names();
    let levels = |column: &[f64]| {
        let other = *column.iter().find(|&&value| value != column[0])?;
        let is_flag = column.iter().all(|&value| value == column[0] || value == other);
        is_flag.then_some([column[0].min(other), column[0].max(other)])
    };
    let mut cells = Vec::new();
    for term in additive.coding.term_columns() {
        let Some(flags) = term.clone().map(|k| levels(&columns[k])).collect::<Option<Vec<_>>>()
        else {
            continue;
        };
        let is_set = |k: usize, row: usize| columns[k][row] == flags[k - term.start][1];
        for k in term.clone() {
            let end = common_end(model, (0..model.rows()).filter(|&row| is_set(k, row)));
            cells.extend(end.map(|end| format!("all {end} where {:?} is set", names[k])));
        }
        let baseline = (0..model.rows()).filter(|&row| !term.clone().any(|k| is_set(k, row)));
        cells.extend(common_end(model, baseline).map(|end| {
            format!("all {end} at the baseline of {}", quoted(&names[term.clone()], 3))
        }));
    }
    cells
}
