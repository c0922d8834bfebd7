//! Checks the lengths and indices of a model that was read from a file, and rebuilds the rest.

use std::ops::Range;

use super::basis::Basis;
use super::covariance::Cluster;
use super::grouping::{Grouping, Layout};
use super::likelihood::Likelihoods;
use super::network::Network;
use super::predictor::{Columns, Curve, Design, Predictor, Shape, Smooth};
use super::priors::{Belief, JointPrior};
use super::{Kind, Model, Parameter, Part};
use crate::Result;
use crate::error::ensure_sound;
use crate::family::pair;

/// Where `ranges` end, if each begins where the last one ended and the first at `start`.
fn end_of<'a>(start: usize, mut ranges: impl Iterator<Item = &'a Range<usize>>) -> Option<usize> {
    ranges.try_fold(start, |end, next| (next.start == end && next.end > end).then_some(next.end))
}

fn is_within(inner: &Range<usize>, outer: &Range<usize>) -> bool {
    outer.start <= inner.start && inner.start <= inner.end && inner.end <= outer.end
}

fn width(all: &[Columns]) -> usize {
    all.iter().map(|columns| columns.units.len()).sum()
}

impl Grouping {
    fn is_sound(&self, rows: usize) -> bool {
        if self.factors.len() != self.combinations.len() + 1 || self.codes.len() != rows {
            return false;
        }
        let mut is_used = vec![false; self.len()];
        let mut mark = |code: u32| is_used.get_mut(code as usize).map(|used| *used = true);
        self.combinations.last().map_or(0, Vec::len) == self.joined.len()
            && self.codes.iter().all(|&code| mark(code).is_some())
            && !is_used.contains(&false)
    }
}

impl Curve {
    fn is_sound(&self) -> bool {
        let length = self.parameters.len();
        match &self.basis {
            Basis::Powers { powers, .. } => {
                (1..=2).contains(powers.start()) && *powers.end() == powers.start() + length - 1
            }
            Basis::Hidden { units, .. } => units.len() == length,
            Basis::Spline { df, count, mixing, .. } => {
                (3..=length + 1).contains(df)
                    && count <= df
                    && mixing.as_ref().map_or(*count == length, |all| all.shape() == (*df, length))
            }
        }
    }
}

impl Predictor {
    fn is_sound(&self, design: &Design, rows: usize) -> bool {
        let Design { additive, varying, slopes, offset } = design;
        // A trained network adds units to the additive columns, and has the last of the varying ones.
        let [extra, own] = self.network.as_ref().map_or([0; 2], Network::widths);
        let varying_extras =
            (1..=self.varying.len()).map(|k| if k == self.varying.len() { own } else { 0 });
        let mut codings = [(&self.additive, extra)]
            .into_iter()
            .chain(self.varying.iter().zip(varying_extras))
            .chain(self.slopes.iter().map(|columns| (columns, 0)));
        let curves = self.curves.iter().map(|curve| &curve.parameters);
        end_of(self.additive_parameters().end, curves) == Some(self.parameters.end)
            && self
                .network
                .iter()
                .all(|network| network.is_sound(self.additive.coding.names().len()))
            && own <= width(&self.varying)
            && codings.all(|(columns, extra)| {
                columns.units.len() == columns.coding.names().len() + extra
                    && columns.coding.has_sound_smooths()
            })
            && [additive.len(), varying.len(), varying.len(), slopes.len()]
                == [
                    self.additive.units.len(),
                    width(&self.varying),
                    self.curves.len(),
                    width(&self.slopes),
                ]
            && additive.iter().chain(varying).chain(slopes).chain(offset).all(|c| c.len() == rows)
            && self.curves.iter().all(|curve| {
                curve.is_sound() && curve.partner.is_none_or(|k| self.parameters.contains(&k))
            })
            && self.smooths.iter().all(|smooth| self.has_room_for(smooth))
            && self.anchored.is_none_or(|effect| self.effects.contains(&effect))
    }

    fn has_room_for(&self, Smooth { parameters, penalised, shape, .. }: &Smooth) -> bool {
        let has_shape = match *shape {
            Shape::Network => true,
            Shape::Curve { curve, .. } => curve < self.curves.len(),
            Shape::Columns { part, index, first } => {
                let additive = Some(&self.additive).filter(|_| part == Part::Additive);
                additive.or(self.varying.first()).is_some_and(|columns| {
                    let own = first..first.saturating_add(columns.units.len());
                    index < columns.coding.smooths().len() && is_within(&own, &self.parameters)
                })
            }
        };
        has_shape && is_within(parameters, &self.coefficients()) && is_within(penalised, parameters)
    }
}

impl Model {
    /// Completes a model that has only its stored fields. Its first `chain` groupings are nested.
    pub(crate) fn restored(mut self, chain: usize) -> Result<Self> {
        let correlated = self.correlated_outcomes();
        ensure_sound("outcomes", self.has_sound_outcomes(&correlated))?;
        ensure_sound("predictors", self.has_sound_predictors())?;
        ensure_sound("groupings", self.has_sound_groupings(chain))?;
        ensure_sound("effects", self.has_sound_effects())?;
        ensure_sound("parameters", self.has_sound_parameters())?;
        for outcome in &self.outcomes {
            let own = self.predictors[outcome.predictors.clone()].iter_mut();
            own.zip(outcome.family.slots()).for_each(|(predictor, slot)| predictor.slot = *slot);
        }
        self.layout = Layout::new(&self, chain)?;
        self.likelihoods = Likelihoods::new(&self, correlated);
        Ok(self)
    }

    fn has_sound_outcomes(&self, correlated: &[usize]) -> bool {
        let (rows, angles) = (self.rows(), pair(0, correlated.len().saturating_sub(1)));
        let slots = end_of(0, self.outcomes.iter().map(|outcome| &outcome.predictors));
        (rows > 0 && !self.outcomes.is_empty())
            && self.positions.iter().all(|&row| (row as usize) < self.input_rows)
            && slots.is_some_and(|end| self.predictors.len().checked_sub(end) == Some(angles))
            && correlated.iter().all(|&k| self.outcomes[k].predictors.len() == 2)
            && self.outcomes.iter().enumerate().all(|(k, outcome)| {
                let mut columns = outcome.size.iter().chain(&outcome.weights).chain([&outcome.y]);
                outcome.predictors.len() == outcome.family.slots().len()
                    && columns.all(|column| column.len() == rows)
                    && self.predictors[outcome.predictors.clone()].iter().all(|p| p.outcome == k)
            })
    }

    fn has_sound_predictors(&self) -> bool {
        let globals = end_of(0, self.predictors.iter().map(|predictor| &predictor.parameters));
        globals.is_some_and(|end| end <= self.parameters.len())
            && [self.designs.len(), self.correlations.len()] == [self.predictors.len(); 2]
            && self.predictors.iter().enumerate().all(|(k, predictor)| {
                let (free, mut own) = (predictor.unpenalised().count(), predictor.effects.iter());
                predictor.is_sound(&self.designs[k], self.rows())
                    && predictor.outcome < self.outcomes.len()
                    && self.correlations[k].shape() == (free, free)
                    && own.all(|&e| self.effects.get(e).is_some_and(|effect| effect.predictor == k))
                    && predictor.smooths.iter().all(|smooth| self.scales().contains(&smooth.scale))
                    && self.parameters[predictor.parameters.clone()]
                        .iter()
                        .all(|p| p.predictor == k)
            })
    }

    fn has_sound_groupings(&self, chain: usize) -> bool {
        let all = &self.groupings;
        all.iter().all(|grouping| grouping.is_sound(self.rows()))
            && all.first().is_none_or(|first| first.codes.is_sorted())
            && (all.len().min(1)..=all.len()).contains(&chain)
            && all[..chain].windows(2).all(|pair| pair[0].parents(&pair[1]).is_some())
    }

    fn has_sound_effects(&self) -> bool {
        let strata = self.effects.chunk_by(|a, b| a.grouping == b.grouping);
        let mut clustered: Vec<usize> =
            self.clusters.iter().flat_map(|c| &c.effects).copied().collect();
        clustered.sort_unstable();
        strata.map(|effects| effects[0].grouping).eq(0..self.groupings.len())
            && clustered.into_iter().eq(0..self.effects.len())
            && self.effects.iter().enumerate().all(|(k, effect)| {
                self.predictors.get(effect.predictor).is_some_and(|owner| {
                    owner.effects.contains(&k)
                        && effect.slope.is_none_or(|(place, _)| place < width(&owner.slopes))
                }) && self
                    .parameters
                    .get(effect.scale)
                    .is_some_and(|p| p.kind == Kind::GroupScale(k))
            })
            && self.clusters.iter().all(|Cluster { effects, angles }| {
                let grouping = |k: usize| self.effects[k].grouping;
                let shares_set = |k: usize, e: usize| self.effects[k].set == self.effects[e].set;
                is_within(angles, &self.scales())
                    && effects.len().checked_sub(1).is_some_and(|n| angles.len() == pair(0, n))
                    && effects.windows(2).all(|k| k[0] < k[1] && grouping(k[0]) == grouping(k[1]))
                    && (0..self.effects.len())
                        .all(|e| effects.contains(&e) || !effects.iter().any(|&k| shares_set(k, e)))
            })
    }

    fn has_sound_parameters(&self) -> bool {
        let (JointPrior { beliefs, whitened, precision }, size) =
            (&self.prior, self.parameters.len());
        let is_in_cluster = |index: usize, pair: [usize; 2]| {
            let mut clusters = self.clusters.iter().filter(|c| c.angles.contains(&index));
            clusters.any(|cluster| pair.iter().all(|k| cluster.effects.contains(k)))
        };
        let has_sound_kind = |(index, parameter): (usize, &Parameter)| match parameter.kind {
            Kind::GroupScale(k) => self.effects.get(k).is_some_and(|effect| effect.scale == index),
            Kind::Angle(pair) => is_in_cluster(index, pair),
            Kind::Residual([a, b]) => a < b && b < self.outcomes.len(),
            Kind::Reference | Kind::Coefficient(_) => index < self.scales().start,
            Kind::SharedScale(_) | Kind::Smoothness => index >= self.scales().start,
        };
        (beliefs.len(), precision.shape()) == (size, (whitened.len(), whitened.len()))
            && whitened.iter().all(|&index| index < self.scales().start)
            && !beliefs.iter().any(|belief| matches!(belief, Belief::Shared(k) if *k >= size))
            && self.parameters.iter().all(|parameter| parameter.predictor < self.predictors.len())
            && self.parameters.iter().enumerate().all(has_sound_kind)
    }
}
