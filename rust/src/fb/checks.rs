//! Whether a run can be trusted, and what to do if not.

use super::chains::ChainReport;
use crate::diagnostics::{Mixing, mixing};
use crate::hmc::Kernel;
use crate::model::Model;
use crate::parallel::Monitor;
use crate::posterior::Draws;
use crate::{Note, NoteKind, Result};

// The limits that Vehtari et al. (2021) and Betancourt (2016) recommend.
const MOST_RHAT: f64 = 1.01;
const LEAST_ESS: f64 = 400.0;
const LEAST_ENERGY_FRACTION: f64 = 0.3;

/// How the chains of a full Bayes fit mixed.
#[derive(Debug, Clone)]
pub struct FbDiagnostics {
    /// For each of [`Draws::scalars`], and then each effect.
    pub mixing: Vec<Mixing>,
    /// The highest R-hat and the lowest sample sizes, over all of those.
    pub worst: Mixing,
    pub divergences: usize,
    pub chains: Vec<ChainReport>,
    pub kernel: Kernel,
    /// Whether the lower level was integrated out and then drawn exactly.
    pub collapsed: bool,
}

impl FbDiagnostics {
    pub(super) fn new(
        draws: &Draws,
        chains: Vec<ChainReport>,
        (kernel, collapsed, has_held): (Kernel, bool, bool),
        monitor: &Monitor,
    ) -> Result<Self> {
        let columns: Vec<&[f64]> =
            draws.scalars().map(|(_, all)| all).chain(draws.effects_by_group()).collect();
        let mixing = mixing(&columns, chains.len(), monitor)?;
        // A parameter that never moved has no figures. Unless it is held, that is the worst possible.
        let is_held = |column: &[f64]| has_held && column.iter().all(|value| *value == column[0]);
        let worst = mixing
            .iter()
            .zip(&columns)
            .filter(|(_, column)| !is_held(column))
            .map(|(own, _)| own)
            .fold(Mixing { rhat: 0.0, ess_bulk: f64::MAX, ess_tail: f64::MAX }, |worst, next| {
                Mixing {
                    rhat: if next.rhat.is_nan() {
                        f64::INFINITY
                    } else {
                        worst.rhat.max(next.rhat)
                    },
                    ess_bulk: worst.ess_bulk.min(next.ess_bulk.max(0.0)),
                    ess_tail: worst.ess_tail.min(next.ess_tail.max(0.0)),
                }
            });
        let divergences = chains.iter().map(|chain| chain.divergences).sum();
        Ok(Self { mixing, worst, divergences, chains, kernel, collapsed })
    }

    fn least_ess(&self) -> f64 {
        self.worst.ess_bulk.min(self.worst.ess_tail)
    }

    /// Whether a sound sampler would have done better with `count` draws. In a short run R-hat is
    /// over its limit by chance, and no other sampler can help that.
    pub(super) fn is_inefficient(&self, count: usize) -> bool {
        self.least_ess() < 0.1 * count as f64
            || self.worst.rhat > MOST_RHAT.max(1.0 + 40.0 / count as f64)
    }

    pub(super) fn is_better_than(&self, other: &Self) -> bool {
        let merit = |run: &Self| {
            (
                run.divergences == 0,
                run.worst.rhat <= MOST_RHAT,
                run.least_ess() / (1 + run.divergences) as f64,
            )
        };
        merit(self) > merit(other)
    }

    /// A note for each check that fails.
    pub(super) fn notes(&self, model: &Model, draws: &Draws) -> Vec<Note> {
        let name_of = |is_worst: &dyn Fn(&Mixing) -> bool| {
            let mut names =
                draws.scalars().map(|(name, _)| name.to_owned()).chain(model.effect_names());
            names.nth(self.mixing.iter().position(is_worst).unwrap_or(0)).unwrap_or_default()
        };
        let mut texts = Vec::new();
        if self.divergences > 0 && model.outcomes.iter().any(|outcome| outcome.has_wall()) {
            texts.push(format!(
                "{} of {} transitions diverged or left the range of the link, so the posterior is \
                 probably cut off at the edge of that range: consider the family's own link",
                self.divergences,
                draws.count()
            ));
        } else if self.divergences > 0 {
            texts.push(format!(
                "{} of {} transitions diverged, so the draws may be biased: raise \
                 `target_acceptance` towards 0.99, or use tighter priors",
                self.divergences,
                draws.count()
            ));
        }
        if self.worst.rhat > MOST_RHAT {
            texts.push(format!(
                "R-hat is {:.3} for {}, over {MOST_RHAT}: take more `draws`, and if it stays high \
                 look for several modes",
                self.worst.rhat,
                name_of(&|mixing| mixing.rhat.is_nan() || mixing.rhat == self.worst.rhat)
            ));
        }
        if self.least_ess() < LEAST_ESS {
            texts.push(format!(
                "the effective sample size is {:.0} for {}, under {LEAST_ESS}: take more `draws`",
                self.least_ess(),
                name_of(&|mixing| mixing.ess_bulk.min(mixing.ess_tail).max(0.0) == self.least_ess())
            ));
        }
        let fraction =
            self.chains.iter().map(|chain| chain.energy_fraction).fold(f64::MAX, f64::min);
        if fraction < LEAST_ENERGY_FRACTION {
            texts.push(format!(
                "E-BFMI is {fraction:.2}, under {LEAST_ENERGY_FRACTION}, so the tails are explored \
                 slowly: take more `draws`, or use priors with lighter tails"
            ));
        }
        texts.into_iter().map(|text| NoteKind::Convergence.note(text)).collect()
    }
}

/// A note if the draws never came near one of `modes`, which R-hat cannot see.
pub(super) fn unvisited(modes: &[Vec<f64>], draws: &Draws) -> Option<Note> {
    let is_inside = |(value, draws): (&f64, &Vec<f64>)| {
        draws.iter().any(|draw| draw <= value) && draws.iter().any(|draw| draw >= value)
    };
    modes.iter().any(|mode| !mode.iter().zip(&draws.parameters).all(is_inside)).then(|| {
        NoteKind::Convergence.note(
            "the posterior has another mode that no chain reached: take more `chains`, or use \
             priors that rule one mode out",
        )
    })
}
