//! From a formula and a frame to a model.

use super::outcome::require;
use super::predictor::{Predictor, Sample};
use super::priors::JointPrior;
use super::runs::Block;
use super::{Grouping, Kind, Missing, Model, ModelOptions, Outcome, Parameter, Units, identify};
use crate::error::{counted_rows, quoted};
use crate::formula::{Expr, Formula};
use crate::frame::{Frame, Levels};
use crate::{Error, Note, NoteKind, Result};

/// The outcome and the grouping column of a formula that can be fitted.
fn supported(formula: &Formula) -> Result<(&Expr, Option<&str>)> {
    let refuse = |what: &str| Err(Error::Input(format!("{what} not supported")));
    let outcome = match formula.outcomes.as_slice() {
        [outcome] => outcome,
        [] => return Err(Error::Input("the formula needs an outcome, as in \"y ~ x\"".into())),
        _ => return refuse("several outcomes are"),
    };
    let modulated = formula.modulated.iter().flat_map(|part| &part.terms);
    let mut terms = formula.additive.iter().chain(&formula.multiplied).chain(modulated);
    if let Some(term) =
        terms.find(|term| term.columns().any(|name| Some(name) == outcome.as_column()))
    {
        return Err(Error::Input(format!(
            "the outcome \"{outcome}\" is also in the term \"{term}\": remove it"
        )));
    }
    match formula.groups.as_slice() {
        [] => Ok((outcome, None)),
        [term] if !term.slopes.is_empty() || !term.intercept => {
            refuse(&format!("slopes that vary by {:?} are", term.factors.join(":")))
        }
        [term] if term.factors.len() == 1 => Ok((outcome, Some(&term.factors[0]))),
        terms => {
            let names: Vec<String> = terms.iter().map(|term| term.factors.join(":")).collect();
            refuse(&format!("nested and crossed groups ({}) are", quoted(&names, 5)))
        }
    }
}

/// The rows that have every value, and a weight above zero.
fn usable_rows(
    (formula, options): (&Formula, &ModelOptions),
    frame: &Frame,
    notes: &mut Vec<Note>,
) -> Result<Vec<u32>> {
    let mut names = formula.columns();
    let special = [&options.se, &options.trials, &options.offset, &options.weights];
    names.extend(special.into_iter().filter_map(Option::as_deref));
    let mut rows = frame.complete_rows(&names)?;
    if frame.rows() == 0 {
        return Err(Error::Input("the frame is empty: it has no rows".into()));
    }
    if rows.len() < frame.rows() {
        let is_dropped = |row: &usize| rows.binary_search(&(*row as u32)).is_err();
        let dropped: Vec<usize> = (0..frame.rows()).filter(is_dropped).collect();
        names.retain(|name| {
            let column = frame.column(name);
            column.is_ok_and(|column| dropped.iter().any(|&row| column.is_missing(row as u32)))
        });
        let text = format!("missing values of {} in {}", quoted(&names, 5), counted_rows(&dropped));
        if rows.is_empty() {
            return Err(Error::Input(format!("no row is complete: there are {text}")));
        }
        if options.missing == Missing::Raise {
            return Err(Error::Input(format!("there are {text}")));
        }
        notes.push(NoteKind::Data.note(format!("{text} are left out of the fit")));
    }
    if let Some(name) = &options.weights {
        let weights = frame.numbers(name, &rows)?;
        require(name, "weights cannot be negative", (&weights, &rows), |row| weights[row] >= 0.0)?;
        let mut weights = weights.into_iter();
        rows.retain(|_| weights.next() != Some(0.0));
        if rows.is_empty() {
            return Err(Error::Input(format!("every weight in {name:?} is 0")));
        }
    }
    Ok(rows)
}

/// Sorts `rows` by their codes, keeping their order within a group. Returns where each group starts.
fn sort_by_group(rows: &mut Vec<u32>, codes: &[u32], groups: usize) -> Vec<usize> {
    let mut starts = vec![0; groups + 1];
    codes.iter().for_each(|&code| starts[code as usize + 1] += 1);
    (0..groups).for_each(|group| starts[group + 1] += starts[group]);
    let (mut next, mut sorted) = (starts.clone(), vec![0; rows.len()]);
    for (&row, &code) in rows.iter().zip(codes) {
        sorted[next[code as usize]] = row;
        next[code as usize] += 1;
    }
    *rows = sorted;
    starts
}

impl Model {
    /// The model that the text `formula` describes, with its data from `frame`.
    ///
    /// The columns are copied once, sorted by group and standardised, so `frame` need not outlive
    /// the model.
    pub fn new(formula: &str, frame: &Frame, options: ModelOptions) -> Result<Self> {
        Self::from_formula(&Formula::parse(formula)?, frame, options)
    }

    /// [`Model::new`] for a formula that is parsed already, or built without text.
    pub fn from_formula(formula: &Formula, frame: &Frame, options: ModelOptions) -> Result<Self> {
        let (expr, group) = supported(formula)?;
        if options.anchor.is_some_and(|anchor| !anchor.is_finite()) {
            return Err(Error::Input("the anchor must be a finite number".into()));
        }
        let mut notes = Vec::new();
        let mut rows = usable_rows((formula, &options), frame, &mut notes)?;
        let (mut starts, mut levels) = (vec![0, rows.len()], None);
        if let Some(name) = group {
            let (learned, codes) = Levels::learn(frame, name, &rows)?;
            starts = sort_by_group(&mut rows, &codes, learned.labels().len());
            notes.extend(learned.lookalikes().map(|text| NoteKind::Data.note(text)));
            levels = Some((name, learned));
        }
        let read = |name: &Option<String>| name.as_ref().map(|name| frame.numbers(name, &rows));
        let weights = read(&options.weights).transpose()?;
        let mut offset = read(&options.offset).transpose()?;
        let sample = Sample { frame, rows: &rows, weights: weights.as_deref(), starts: &starts };
        let (data, shift) = ((frame, rows.as_slice()), offset.as_deref_mut());
        let outcome = Outcome::read((expr, &options), data, sample.weights, shift, &mut notes)?;

        let (mut parameters, mut predictors, mut designs) = (Vec::new(), Vec::new(), Vec::new());
        let constant = Formula::default();
        for (index, &slot) in outcome.family.slots().iter().enumerate() {
            let (terms, anchor) =
                if index == 0 { (formula, options.anchor) } else { (&constant, None) };
            let shifts = (anchor, offset.take());
            let (predictor, design) =
                Predictor::learn((terms, sample), (&outcome, slot), shifts, &mut parameters)?;
            let warnings = predictor.codings().flat_map(|coding| coding.warnings());
            notes.extend(warnings.map(|text| NoteKind::Data.note(text)));
            predictors.push(predictor);
            designs.push(design);
        }
        notes.dedup();
        let mut groupings = Vec::new();
        if let Some((name, levels)) = levels {
            let (kind, units) = (Kind::GroupScale(0), Units::scaled(outcome.units.scale));
            predictors[0].grouping = Some(groupings.len());
            groupings.push(Grouping { name: name.into(), levels, scale: parameters.len() });
            parameters.push(Parameter { name: "Intercept".into(), kind, predictor: 0, units });
        }

        let mut model = Self {
            count: weights.as_deref().map_or(rows.len() as f64, crate::math::vector::sum),
            blocks: Block::divide(&starts),
            prior: JointPrior::flat(parameters.len()),
            extreme_cells: Vec::new(),
            correlation: nalgebra::DMatrix::zeros(0, 0),
            input_rows: frame.rows(),
            outcomes: vec![outcome],
            positions: rows,
            predictors,
            designs,
            groupings,
            parameters,
            options,
            weights,
            starts,
            notes,
        };
        model.correlation = identify::check(&model)?;
        model.extreme_cells = identify::extreme_cells(&model);
        model.prior = JointPrior::assign(&mut model)?;
        Ok(model)
    }
}
