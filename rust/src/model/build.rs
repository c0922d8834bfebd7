//! From formulas and a frame to a model.

use super::effects::Effect;
use super::grouping::{Grouping, Layout, elimination_order};
use super::likelihood::Likelihoods;
use super::predictor::{Design, Predictor, Shape};
use super::priors::JointPrior;
use super::recipe::Recipe;
use super::rows::{Sample, Usable};
use super::{
    Kind, Model, ModelOptions, Outcome, Parameter, Part, Units, extremes, identify, read_precision,
};
use crate::family::Role;
use crate::formula::{Formula, GroupTerm};
use crate::frame::Frame;
use crate::limits::{PARAMETERS, check_design};
use crate::math::weighted::quantile;
use crate::{Error, Note, NoteKind, Result};

fn is_of(term: &GroupTerm, grouping: &Grouping) -> bool {
    term.factors.len() == grouping.factors.len()
        && grouping.factors.iter().all(|(name, _)| term.factors.contains(name))
}

/// The groupings of every group term, in the order of elimination, with `rows` sorted to match.
fn learn_groupings(
    recipes: &[Recipe],
    frame: &Frame,
    rows: &mut Vec<u32>,
) -> Result<(Vec<Grouping>, usize)> {
    let (mut groupings, mut widths) = (Vec::<Grouping>::new(), Vec::new());
    for term in
        recipes.iter().flat_map(|recipe| &recipe.formulas).flat_map(|formula| &formula.groups)
    {
        let known = groupings.iter().position(|grouping| is_of(term, grouping));
        if known.is_none() {
            groupings.push(Grouping::learn((&term.factors, groupings.len()), frame, rows)?);
            widths.push(0);
        }
        widths[known.unwrap_or(groupings.len() - 1)] +=
            usize::from(term.intercept) + term.slopes.len();
    }
    let (order, chain) = elimination_order(&groupings, &widths);
    groupings.sort_by_key(|grouping| order.iter().position(|&written| written == grouping.written));
    super::grouping::sort_rows(&mut groupings, rows);
    Ok((groupings, chain))
}

/// The range over which a spline W has its knots: for a location with anchors, nearly all of the
/// groups' own estimates.
fn knot_range(own: Option<Vec<f64>>, centre: f64) -> (f64, f64) {
    let mut own = own.unwrap_or_else(|| vec![centre - 1.0, centre + 1.0]);
    own.retain(|estimate| estimate.is_finite());
    let [low, high] = [0.02, 0.98].map(|share| quantile(&own, None, share));
    if high > low { (low, high) } else { (low - 0.5, high + 0.5) }
}

/// Refuses a model that has grown too large, before its next predictor adds to it.
fn check_parameters(rows: usize, parameters: usize) -> Result<()> {
    if parameters <= PARAMETERS {
        return check_design(rows, parameters);
    }
    Err(Error::Input(format!(
        "the model has at least {parameters} parameters, and the limit is {PARAMETERS}"
    )))
}

/// An outcome whose predictors begin at `first`, with any offset and log precisions.
pub(super) fn read_outcome(
    (recipe, first): (&Recipe, usize),
    sample: Sample,
    notes: &mut Vec<Note>,
) -> Result<(Outcome, [Option<Vec<f64>>; 2])> {
    let (frame, special) = (sample.frame, &recipe.special);
    let offset = special.offset.as_ref().map(|name| sample.read(|rows| frame.numbers(name, rows)));
    let precision = special
        .precision
        .as_ref()
        .map(|name| sample.read(|rows| read_precision(frame, name, rows)));
    let (mut offset, precision) = (offset.transpose()?, precision.transpose()?);
    let outcome = Outcome::read((recipe, first), sample, offset.as_deref_mut(), notes)?;
    Ok((outcome, [offset, precision]))
}

impl Model {
    /// The start of a model, which cannot be used until it is filled.
    pub(crate) fn empty() -> Self {
        Self {
            outcomes: Vec::new(),
            predictors: Vec::new(),
            designs: Vec::new(),
            effects: Vec::new(),
            clusters: Vec::new(),
            parameters: Vec::new(),
            prior: JointPrior::flat(0),
            positions: Vec::new(),
            input_rows: 0,
            correlations: Vec::new(),
            layout: Layout::default(),
            likelihoods: Likelihoods::default(),
            extreme_cells: Vec::new(),
            groupings: Vec::new(),
            options: ModelOptions::default(),
            notes: Vec::new(),
        }
    }

    /// The model that the text `formula` describes, with its data from `frame`.
    ///
    /// The columns are copied once, sorted by group and standardised, so `frame` need not outlive
    /// the model.
    pub fn new(formula: &str, frame: &Frame, options: ModelOptions) -> Result<Self> {
        Self::from_formulas(&[Formula::parse(formula)?], frame, options)
    }

    /// [`Model::new`] for formulas that are parsed already, each with its own outcomes.
    pub fn from_formulas(
        formulas: &[Formula],
        frame: &Frame,
        options: ModelOptions,
    ) -> Result<Self> {
        let (recipes, mut notes) = (Recipe::all(formulas, &options)?, Vec::new());
        let mut usable = Usable::find(&recipes, &options, frame, &mut notes)?;
        let (groupings, chain) = learn_groupings(&recipes, frame, &mut usable.rows)?;
        let levels = groupings.iter().flat_map(|grouping| &grouping.factors);
        notes.extend(
            levels.flat_map(|(_, levels)| levels.warnings()).map(|text| NoteKind::Data.note(text)),
        );
        let weights =
            options.weights.as_ref().map(|name| frame.numbers(name, &usable.rows)).transpose()?;
        let mut model =
            Self { input_rows: frame.rows(), groupings, options, notes, ..Self::empty() };
        let mut effects = Vec::new();
        for (index, recipe) in recipes.iter().enumerate() {
            let weights = usable.weights_of(index, weights.as_deref());
            let sample = Sample { frame, rows: &usable.rows, weights: weights.as_deref() };
            model.add_outcome((recipe, recipes.len() > 1), sample, &mut effects)?;
        }
        model.positions = usable.rows;
        let correlated = model.add_residual_correlations();
        model.adopt(effects);
        model.add_smoothness();
        model.layout = Layout::new(&model, chain)?;
        model.likelihoods = Likelihoods::new(&model, correlated);
        identify::check(&mut model)?;
        model.extreme_cells = extremes::extreme_cells(&model);
        model.prior = JointPrior::assign(&mut model)?;
        let mut seen = rustc_hash::FxHashSet::default();
        model.notes.retain(|note| seen.insert(note.text.clone()));
        Ok(model)
    }

    fn add_outcome(
        &mut self,
        (recipe, is_one_of_several): (&Recipe, bool),
        sample: Sample,
        effects: &mut Vec<Effect>,
    ) -> Result<()> {
        let (outcome, [mut offset, precision]) =
            read_outcome((recipe, self.predictors.len()), sample, &mut self.notes)?;
        for (&slot, formula) in recipe.family.slots().iter().zip(&recipe.formulas) {
            let is_location = slot.role == Role::Location;
            let start = outcome.start(slot);
            let qualifiers = [
                is_one_of_several.then(|| outcome.name.clone()),
                (!is_location).then(|| slot.name.into()),
            ];
            let owner = (self.outcomes.len(), slot, qualifiers.into_iter().flatten().collect());
            let mut predictor = Predictor::new(owner, start, &mut self.parameters);
            if let Some(anchor) = recipe.anchor.filter(|_| is_location) {
                (predictor.anchor, predictor.has_own_anchor) =
                    (predictor.units.to_standard(anchor), true);
            }
            let grouping_of = |term: &GroupTerm| {
                self.groupings.iter().position(|g| is_of(term, g)).unwrap_or_default()
            };
            let anchored =
                formula.groups.iter().find(|term| term.intercept && is_location).map(grouping_of);
            let own = || {
                anchored.map(|k| outcome.group_intercepts(&self.groupings[k], offset.as_deref()))
            };
            let mut design = predictor.learn(
                (formula, sample),
                || knot_range(own(), start.1),
                &mut self.parameters,
            )?;
            check_parameters(sample.rows.len(), self.parameters.len())?;
            for term in &formula.groups {
                let owner = (self.predictors.len(), &mut predictor, &mut design);
                Effect::learn((term, grouping_of(term)), owner, sample, effects)?;
            }
            design.offset = if is_location {
                offset.take()
            } else {
                predictor.offset_from(precision.as_deref())
            };
            let warnings = predictor.codings(true).flat_map(|coding| coding.warnings());
            self.notes.extend(warnings.map(|text| NoteKind::Data.note(text)));
            self.predictors.push(predictor);
            self.designs.push(design);
        }
        self.outcomes.push(outcome);
        Ok(())
    }

    /// Adds a constant predictor for each pair of the outcomes whose residuals are correlated, and
    /// returns those outcomes.
    fn add_residual_correlations(&mut self) -> Vec<usize> {
        let is_joint = |&k: &usize| super::recipe::has_residual(&*self.outcomes[k].family);
        let joint: Vec<usize> = (0..self.outcomes.len()).filter(is_joint).collect();
        if !self.options.correlate_residuals || joint.len() < 2 {
            return Vec::new();
        }
        for (row, column) in super::covariance::angle_places(joint.len()) {
            let pair = [joint[column], joint[row]];
            let owner = (pair[0], super::residuals::SLOT, Vec::new());
            self.predictors.push(Predictor::new(owner, (Units::SAME, 0.0), &mut self.parameters));
            self.designs.push(Design::default());
            let (last, [left, right]) =
                (self.parameters.len() - 1, pair.map(|k| &self.outcomes[k].name));
            self.parameters[last].kind = Kind::Residual(pair);
            self.parameters[last].label = format!("cor[residual, {left}, {right}]");
        }
        joint
    }

    fn add_smoothness(&mut self) {
        for (index, predictor) in self.predictors.iter_mut().enumerate() {
            for k in 0..predictor.smooths.len() {
                let (name, shape) = (&predictor.smooths[k].name, predictor.smooths[k].shape);
                let part =
                    if let Shape::Columns { part, .. } = shape { part } else { Part::Modulated };
                self.parameters.push(Parameter {
                    name: name.clone(),
                    label: predictor.label("scale", &[name]),
                    kind: Kind::Smoothness,
                    predictor: index,
                    units: predictor.units_of(part),
                });
                predictor.smooths[k].scale = self.parameters.len() - 1;
            }
        }
    }
}
