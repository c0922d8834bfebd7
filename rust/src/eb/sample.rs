//! Draws from an empirical Bayes fit.

use nalgebra::DVector;

use super::EbFit;
use crate::fb::{ChainReport, FbOptions, Run, Sampling};
use crate::linalg::dense::covariance_root;
use crate::math::random::{Random, streams};
use crate::math::vector::{combine, sum};
use crate::model::{Kind, Parameter};
use crate::parallel::{self, Monitor};
use crate::posterior::{Correction, Draws};
use crate::{Method, Result};

/// The settings of [`EbFit::sample`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SampleOptions {
    pub chains: usize,
    pub draws: usize,
    pub seed: u64,
    /// Whether the fit's correction applies. If not, the upper level stays at its estimate.
    pub corrected: bool,
}

impl Default for SampleOptions {
    fn default() -> Self {
        Self { chains: 4, draws: 1000, seed: 0, corrected: true }
    }
}

impl EbFit {
    /// Draws the lower level from its posterior given the estimated upper level: directly where that
    /// is Gaussian, and otherwise by HMC. The correction then draws the upper level from its normal
    /// approximation, and moves the lower level by its sensitivity to it.
    pub fn sample(&self, options: &SampleOptions, monitor: &Monitor) -> Result<Draws> {
        let (model, fit, SampleOptions { chains, draws, seed, .. }) =
            (&*self.model, &self.approximation, *options);
        let schedule = FbOptions { chains, draws, seed, ..FbOptions::default() }.schedule();
        schedule.validate(model)?;
        let mut run =
            Sampling::given_upper(model, &self.statistics, fit)?.run(&schedule, monitor)?;
        if options.corrected && fit.correction != Correction::None {
            self.correct(&mut run, seed)?;
        }
        if options.corrected && !fit.widening.is_empty() {
            let effects = (0..model.effects.len()).flat_map(|k| {
                model.strata().range(k).map(move |_| fit.widening[model.parameters.len() + k])
            });
            let columns = run
                .parameters
                .iter_mut()
                .map(Vec::as_mut_slice)
                .chain(run.effects.chunks_mut(chains * draws));
            for (column, factor) in
                columns.zip(fit.widening[..model.parameters.len()].iter().copied().chain(effects))
            {
                let mean = sum(column) / column.len() as f64;
                column.iter_mut().for_each(|value| *value += (factor - 1.0) * (*value - mean));
            }
        }
        Ok(Draws::new(
            model,
            (chains, seed),
            (run.parameters, run.effects),
            fit.information.clone(),
        ))
    }

    fn correct(&self, run: &mut Run<ChainReport>, seed: u64) -> Result<()> {
        let (model, fit, count) = (&*self.model, &self.approximation, run.parameters[0].len());
        let ((upper, lower), root) = (model.levels(), covariance_root(&fit.covariance.upper)?);
        let (mut errors, mut random) =
            (vec![vec![0.0; count]; upper.len()], Random::new(seed, streams::CORRECTION));
        for draw in 0..count {
            let error = &root * DVector::from_fn(upper.len(), |_, _| random.normal());
            errors.iter_mut().zip(&error).for_each(|(column, &value)| column[draw] = value);
        }
        for (place, (&index, errors)) in upper.iter().zip(&mut errors).enumerate() {
            let Parameter { kind, predictor, .. } = model.parameters[index];
            if kind == Kind::Reference {
                let role = model.predictors[predictor].slot.role;
                errors.iter_mut().for_each(|error| *error = fit.tempered(role, *error));
            } else if matches!(kind, Kind::GroupScale(_)) && fit.parameters[index] == 0.0 {
                let sd = root.row(place).norm();
                let share = fit.reach_from_edge(model, index, (2.0, sd)) / (2.0 * sd);
                errors.iter_mut().for_each(|error| *error *= share);
            }
            run.parameters[index] =
                errors.iter().map(|error| fit.maps[index].at(fit.point[index] + error).0).collect();
        }
        for draw in (0..count).filter(|_| self.options.method != Method::Marginal) {
            let mut at: Vec<f64> = run.parameters.iter().map(|all| all[draw]).collect();
            model.fold(&mut at);
            run.parameters.iter_mut().zip(at).for_each(|(all, value)| all[draw] = value);
        }
        let shares = fit.correction.shares(model, 0.95)?;
        let transfer = fit.covariance.transfer.map_with_location(|_, j, entry| entry * shares[j]);
        for index in lower {
            combine(
                &mut run.parameters[index],
                &errors,
                0,
                transfer.row(index).transpose().as_slice(),
            );
        }
        let mut by_group = transfer.tr_mul(&fit.local.sensitivity);
        for effect in 0..model.effects.len() {
            let (units, reference) = model.effect_units(effect);
            for mut column in
                by_group.columns_range_mut(model.strata().range(effect)).column_iter_mut()
            {
                reference.into_iter().for_each(|index| column += transfer.row(index).transpose());
                column *= units.scale;
            }
        }
        parallel::map(run.effects.chunks_mut(count).enumerate(), |(group, effects)| {
            combine(effects, &errors, 0, by_group.column(group).as_slice());
        });
        Ok(())
    }
}
