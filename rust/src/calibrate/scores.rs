//! The bias, risk and coverage of each method, with an empirical Bayes fit taken as the truth.

use super::replicates::{Failure, Replication, simulated};
use super::shapes::EffectShape;
use super::targets::Targets;
use crate::error::check_level;
use crate::math::random::Random;
use crate::math::weighted::mean_and_sd;
use crate::model::Model;
use crate::model::sweep::Point;
use crate::posterior::Estimate;
use crate::{EbFit, EbOptions, Error, Monitor, Note, Result, fit_eb};

/// The settings of [`calibrate`].
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct CalibrationOptions {
    pub replication: Replication,
    pub effects: EffectShape,
    /// Whether full Bayes is scored too. It takes most of the time.
    pub fb: bool,
    pub level: f64,
}

impl Default for CalibrationOptions {
    fn default() -> Self {
        let replication = Replication::default();
        Self { replication, effects: EffectShape::Normal, fb: true, level: 0.95 }
    }
}

/// A way to get estimates and intervals.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Procedure {
    PlugIn,
    /// Empirical Bayes under the fit's own correction.
    Corrected,
    Fb,
}

impl Procedure {
    const ALL: [Self; 3] = [Self::PlugIn, Self::Corrected, Self::Fb];

    pub fn name(self) -> &'static str {
        match self {
            Self::PlugIn => "plug-in",
            Self::Corrected => "corrected",
            Self::Fb => "fb",
        }
    }
}

/// A mean over replicates, with its Monte Carlo standard error.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Average {
    pub mean: f64,
    pub error: f64,
}

/// How one procedure did on one quantity. A set of group effects, or of points on a curve, is
/// averaged within each replicate first, since its members' errors are correlated.
#[derive(Debug, Clone, PartialEq)]
pub struct Score {
    pub quantity: String,
    pub procedure: Procedure,
    pub bias: Average,
    /// The mean squared error.
    pub risk: Average,
    pub coverage: Average,
    pub width: Average,
    /// The risk less that of full Bayes on the same data sets, if that was run.
    pub excess_risk: Option<Average>,
}

/// The result of [`calibrate`].
#[derive(Debug, Clone, PartialEq)]
pub struct Calibration {
    /// By quantity, and then by procedure.
    pub scores: Vec<Score>,
    /// These are left out for every procedure, so that all are scored on the same data sets.
    pub failures: Vec<Failure>,
    pub notes: Vec<Note>,
}

/// One procedure's means over one set, in one replicate.
#[derive(Default)]
struct Losses {
    error: f64,
    square: f64,
    covered: f64,
    width: f64,
}

struct Replicate {
    /// By procedure, and then by set.
    losses: Vec<Vec<Losses>>,
    is_stuck: bool,
    is_unmixed: bool,
}

fn losses(targets: &Targets, estimates: &[Estimate], truths: &[f64]) -> Vec<Losses> {
    let mut pairs = estimates.iter().zip(truths);
    let of_set = |&(_, size): &(String, usize)| {
        let (mut means, share) = (Losses::default(), 1.0 / size as f64);
        for (&Estimate { estimate, lower, upper, .. }, &truth) in pairs.by_ref().take(size) {
            means.error += share * (estimate - truth);
            means.square += share * (estimate - truth).powi(2);
            means.covered += share * f64::from((lower..=upper).contains(&truth));
            means.width += share * (upper - lower);
        }
        means
    };
    targets.sets.iter().map(of_set).collect()
}

fn replicate(
    (eb, replica, targets): (&EbFit, &Model, &Targets),
    options: &CalibrationOptions,
    random: &mut Random,
    monitor: &Monitor,
) -> Result<Replicate> {
    let parameters = &eb.approximation.parameters;
    let standard: Vec<f64> =
        (0..replica.strata().size()).map(|_| options.effects.draw(random)).collect();
    let effects = replica.strata().coloured(&replica.lambda(parameters), &standard);
    let truth = Point { parameters, effects: &effects };
    let model = simulated(replica, truth, random)?;

    // With one seed, every replicate's bootstrap would share its Monte Carlo error.
    let refit = fit_eb(&model, &EbOptions { seed: random.seed(), ..eb.options }, monitor)?;
    let intervals = refit.both_intervals(options.level)?;
    let mut estimates: Vec<_> = intervals.iter().map(|one| targets.approximated(one)).collect();
    let fb = options.fb.then(|| options.replication.sample(&model, random, monitor)).transpose()?;
    estimates.extend(fb.iter().map(|(fit, _)| targets.sampled(&model, &fit.draws, options.level)));
    let truths = targets.truths(replica, truth);
    Ok(Replicate {
        losses: estimates.iter().map(|own| losses(targets, own, &truths)).collect(),
        is_stuck: !refit.diagnostics.converged,
        is_unmixed: fb.is_some_and(|(_, is_unmixed)| is_unmixed),
    })
}

fn score(all: &[Replicate], (set, name): (usize, &str), procedure: Procedure) -> Score {
    let average = |loss: &dyn Fn(&Replicate) -> f64| {
        let (mean, sd) = mean_and_sd(&all.iter().map(loss).collect::<Vec<_>>(), None);
        Average { mean, error: sd / (all.len() as f64).sqrt() }
    };
    let (own, fb) = (procedure as usize, Procedure::Fb as usize);
    Score {
        quantity: name.into(),
        procedure,
        bias: average(&|one| one.losses[own][set].error),
        risk: average(&|one| one.losses[own][set].square),
        coverage: average(&|one| one.losses[own][set].covered),
        width: average(&|one| one.losses[own][set].width),
        excess_risk: (fb < all[0].losses.len())
            .then(|| average(&|one| one.losses[own][set].square - one.losses[fb][set].square)),
    }
}

/// Simulates new group effects and outcomes at the estimates of `eb`, refits each data set with the
/// same options, and scores the refits. The priors and the anchors stay as they are in `eb`.
pub fn calibrate(
    eb: &EbFit,
    options: &CalibrationOptions,
    monitor: &Monitor,
) -> Result<Calibration> {
    check_level(options.level)?;
    if options.effects != EffectShape::Normal && eb.model.effects.is_empty() {
        return Err(Error::Input("the model has no group effects to give another shape".into()));
    }
    let (replica, replication) = (eb.model.replica()?, options.replication);
    if options.fb {
        replication.check_chains(&replica)?;
    }
    let targets = Targets::new(&replica);
    let (all, failures) = replication.run(monitor, |random, monitor| {
        replicate((eb, &replica, &targets), options, random, monitor)
    })?;
    let mut scores = Vec::new();
    for (set, (name, _)) in targets.sets.iter().enumerate() {
        let procedures = &Procedure::ALL[..all[0].losses.len()];
        scores.extend(procedures.iter().map(|&procedure| score(&all, (set, name), procedure)));
    }
    let stuck = all.iter().filter(|one| one.is_stuck).count();
    let unmixed = all.iter().filter(|one| one.is_unmixed).count();
    Ok(Calibration { scores, notes: replication.notes(&failures, [stuck, unmixed]), failures })
}
