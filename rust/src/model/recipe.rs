//! What the formulas and the options ask for each outcome, before any data are read.

use std::sync::Arc;

use super::{ModelOptions, OutcomeOptions};
use crate::family::{Family, KnownErrors, Size, with_link};
use crate::formula::{Expr, Formula};
use crate::limits::OUTCOMES;
use crate::{Error, Result};

/// The columns that an outcome reads besides those of its formulas.
#[derive(Debug, Clone, Default)]
pub(crate) struct Special {
    pub se: Option<String>,
    pub trials: Option<String>,
    pub offset: Option<String>,
    pub precision: Option<String>,
}

pub(super) struct Recipe {
    pub expr: Expr,
    pub family: Arc<dyn Family>,
    /// One for each slot, without outcomes.
    pub formulas: Vec<Formula>,
    pub special: Special,
    pub anchor: Option<f64>,
}

fn slot_formula(slot: &str, text: &str) -> Result<Formula> {
    let formula = Formula::parse(text)?;
    if formula.outcomes.is_empty() {
        return Ok(formula);
    }
    Err(Error::Input(format!("the formula for {slot:?} has a left side; give only its terms")))
}

fn does_not_take(family: &dyn Family, option: &str) -> Error {
    let known = if family.size() == Size::Precision { " with `se`" } else { "" };
    Error::Input(format!("the family {:?}{known} does not take `{option}`", family.name()))
}

/// The error for a formula given to `name`, which is not one of `family`'s other slots.
fn no_such_slot(family: &dyn Family, name: &str) -> Error {
    let names = family.slots().iter().map(|slot| slot.name);
    match name {
        _ if name == family.slots()[0].name => Error::Input(format!(
            "the terms of {name:?} belong in the main formula, not in `slots`"
        )),
        _ if family.size() == Size::Precision => {
            Error::Input(format!("with `se` the spread is known, so there is no slot {name:?}"))
        }
        _ => {
            Error::unknown(&format!("slot of the family {:?}:", family.name()), name, names.skip(1))
        }
    }
}

impl Recipe {
    fn new(expr: &Expr, formula: &Formula, shared: &ModelOptions) -> Result<Self> {
        let own = shared.outcomes.get(&expr.to_string()).cloned().unwrap_or_default();
        let OutcomeOptions { link, slots, anchor, .. } = own;
        let mut family = own.family.unwrap_or_else(|| shared.family.clone());
        let takes_errors = family.size() == Size::Precision || family.name() == KnownErrors.name();
        let pick = |option: &str,
                    own: Option<String>,
                    shared: &Option<String>,
                    family: &dyn Family,
                    fits: bool| match own {
            Some(_) if !fits => Err(does_not_take(family, option)),
            own => Ok(own.or(shared.clone()).filter(|_| fits)),
        };
        let se = pick("se", own.se, &shared.se, &*family, takes_errors)?;
        if se.is_some() && family.size() != Size::Precision {
            family = Arc::new(KnownErrors);
        }
        if let Some(link) = link.or(shared.link) {
            family = with_link(family, link)?;
        }
        let has_dispersion = family.slots().iter().any(|slot| slot.precision_power != 0.0);
        let special = Special {
            se,
            trials: pick(
                "trials",
                own.trials,
                &shared.trials,
                &*family,
                family.size() == Size::Trials,
            )?,
            precision: pick(
                "precision",
                own.precision,
                &shared.precision,
                &*family,
                has_dispersion,
            )?,
            offset: own.offset.or(shared.offset.clone()),
        };
        for (option, column, size) in
            [("se", &special.se, Size::Precision), ("trials", &special.trials, Size::Trials)]
        {
            if column.is_none() && family.size() == size {
                return Err(Error::Input(format!(
                    "the family {:?} needs `{option}`",
                    family.name()
                )));
            }
        }
        let mut formulas = vec![Formula { outcomes: Vec::new(), ..formula.clone() }];
        for slot in &family.slots()[1..] {
            let text = slots.get(slot.name).or(shared.slots.get(slot.name));
            formulas.push(
                text.map(|text| slot_formula(slot.name, text)).transpose()?.unwrap_or_default(),
            );
        }
        let recipe = Self {
            expr: expr.clone(),
            family,
            formulas,
            special,
            anchor: anchor.or(shared.anchor),
        };
        if let Some(name) = slots.keys().find(|name| !recipe.has_slot(name)) {
            return Err(no_such_slot(&*recipe.family, name));
        }
        recipe.check().map(|()| recipe)
    }

    fn has_slot(&self, name: &str) -> bool {
        self.family.slots()[1..].iter().any(|slot| slot.name == name)
    }

    fn check(&self) -> Result<()> {
        if self.anchor.is_some_and(|anchor| !anchor.is_finite()) {
            return Err(Error::Input("the anchor must be a finite number".into()));
        }
        let mut terms = self.formulas.iter().flat_map(Formula::terms);
        match terms.find(|term| term.columns().any(|name| Some(name) == self.expr.as_column())) {
            Some(term) => Err(Error::Input(format!(
                "the outcome \"{}\" is also in the term \"{term}\": remove it",
                self.expr
            ))),
            None => Ok(()),
        }
    }

    /// One recipe for each outcome of `formulas`. A setting that no outcome takes is an error.
    pub fn all(formulas: &[Formula], options: &ModelOptions) -> Result<Vec<Self>> {
        if formulas.is_empty() || formulas.iter().any(|formula| formula.outcomes.is_empty()) {
            return Err(Error::Input("the formula needs an outcome, as in \"y ~ x\"".into()));
        }
        let pairs =
            formulas.iter().flat_map(|formula| formula.outcomes.iter().map(move |y| (y, formula)));
        let names: Vec<String> = pairs.clone().map(|(expr, _)| expr.to_string()).collect();
        if names.len() > OUTCOMES {
            return Err(Error::Input(format!(
                "the model has {} outcomes, and the limit is {OUTCOMES}: `fit_many` fits any number \
                 one by one",
                names.len()
            )));
        }
        if let Some(k) = (0..names.len()).find(|&k| names[..k].contains(&names[k])) {
            return Err(Error::Input(format!("the outcome {} is listed twice", names[k])));
        }
        if let Some(name) = options.outcomes.keys().find(|name| !names.contains(name)) {
            return Err(Error::unknown("outcome", name, names.iter().map(String::as_str)));
        }
        let recipes: Vec<Self> = pairs
            .map(|(expr, formula)| Self::new(expr, formula, options))
            .collect::<Result<_>>()?;
        check_dependence(&recipes, options)?;
        let is_taken = |column: fn(&Special) -> &Option<String>| {
            recipes.iter().any(|r| column(&r.special).is_some())
        };
        let columns = [
            ("se", &options.se, is_taken(|special| &special.se)),
            ("trials", &options.trials, is_taken(|special| &special.trials)),
            ("precision", &options.precision, is_taken(|special| &special.precision)),
        ];
        if let Some((option, ..)) =
            columns.iter().find(|(_, given, taken)| given.is_some() && !taken)
        {
            return Err(does_not_take(&*recipes[0].family, option));
        }
        match options.slots.keys().find(|name| !recipes.iter().any(|recipe| recipe.has_slot(name)))
        {
            Some(name) => Err(no_such_slot(&*recipes[0].family, name)),
            None => Ok(recipes),
        }
    }

    /// Every column that the outcome reads, with repeats.
    pub fn columns(&self) -> impl Iterator<Item = &str> {
        let Special { se, trials, offset, precision } = &self.special;
        let special = [se, trials, offset, precision].into_iter().filter_map(Option::as_deref);
        self.expr.columns().chain(self.formulas.iter().flat_map(Formula::columns)).chain(special)
    }
}

/// One outcome may be another's covariate, if that makes no circle and their residuals are
/// independent. Otherwise the coefficient and the correlation would say the same thing.
fn check_dependence(recipes: &[Recipe], options: &ModelOptions) -> Result<()> {
    let uses = |user: &Recipe, used: &Recipe| {
        let mut columns =
            user.formulas.iter().flat_map(Formula::terms).flat_map(|term| term.columns());
        !std::ptr::eq(user, used) && columns.any(|name| Some(name) == used.expr.as_column())
    };
    let correlated =
        || recipes.iter().filter(|r| options.correlate_residuals && has_residual(&*r.family));
    if let Some((user, used)) =
        correlated().find_map(|user| Some((user, correlated().find(|used| uses(user, used))?)))
    {
        return Err(Error::Identifiability(format!(
            "the outcome \"{}\" is a covariate of \"{}\", which collides with the correlation of \
             their residuals: remove it, or set correlate_residuals=False",
            used.expr, user.expr
        )));
    }
    let mut left: Vec<&Recipe> = recipes.iter().collect();
    while let Some(free) = left.iter().position(|user| !left.iter().any(|used| uses(user, used))) {
        left.remove(free);
    }
    let names: Vec<String> = left.iter().map(|recipe| recipe.expr.to_string()).collect();
    match left.is_empty() {
        true => Ok(()),
        false => Err(Error::Input(format!(
            "the outcomes {} are each other's covariates",
            crate::error::quoted(&names, 5)
        ))),
    }
}

/// Whether a family's residuals can be correlated with another's.
pub(super) fn has_residual(family: &dyn Family) -> bool {
    family.is_gaussian() && family.slots().len() == 2
}

/// The columns of a frame that [`Model::from_formulas`](super::Model::from_formulas) reads.
pub fn columns_needed(formulas: &[Formula], options: &ModelOptions) -> Result<Vec<String>> {
    let recipes = Recipe::all(formulas, options)?;
    let names = recipes.iter().flat_map(Recipe::columns).chain(options.weights.as_deref());
    Ok(crate::formula::once_each(names).into_iter().map(str::to_owned).collect())
}
