//! The intercepts and slopes that vary by group, and which of them are correlated.

use super::covariance::{Cluster, angle_places};
use super::predictor::{Centring, Columns, Design, Predictor};
use super::rows::Sample;
use super::{Kind, Model, Parameter, Units};
use crate::formula::GroupTerm;
use crate::{Error, Result};

/// One column's coefficient in each group of a grouping, less the population's.
#[derive(Debug, Clone)]
pub(crate) struct Effect {
    pub grouping: usize,
    pub predictor: usize,
    pub term: String,
    /// For a slope, its place in [`Design::slopes`] and the units of that column.
    pub slope: Option<(usize, Units)>,
    /// The parameter that is its SD.
    pub scale: usize,
    /// The effects that the formula correlates share this number, which is the first one's place
    /// as they were written. If that is an intercept, the others' columns are centred.
    pub set: usize,
    /// The groups that are left to estimate its SD, after the columns that are constant within them.
    pub spare_groups: usize,
}

impl Effect {
    /// Reads the slopes of `term` for the predictor numbered `owner`, and appends its effects.
    pub(super) fn learn(
        (term, grouping): (&GroupTerm, usize),
        (owner, predictor, design): (usize, &mut Predictor, &mut Design),
        sample: Sample,
        effects: &mut Vec<Self>,
    ) -> Result<()> {
        let centring = match (term.intercept, term.correlated) {
            (true, true) => Centring::Centred,
            (true, false) => Centring::Uncentred,
            (false, _) => Centring::WithoutIntercept,
        };
        let (columns, values) = Columns::learn(&term.slopes, sample, centring)?;
        let slopes = columns
            .coding
            .names()
            .iter()
            .zip(columns.units.iter().copied().zip(design.slopes.len()..));
        let slopes = slopes.map(|(name, (units, place))| (name.clone(), Some((place, units))));
        let first = effects.len();
        for (name, slope) in
            term.intercept.then(|| ("Intercept".into(), None)).into_iter().chain(slopes)
        {
            if effects
                .iter()
                .any(|e| (e.grouping, e.predictor, &e.term) == (grouping, owner, &name))
            {
                return Err(Error::Identifiability(format!(
                    "{name:?} varies by {:?} in two terms, which collide: keep one, or write the \
                     second with `0 +`",
                    term.factors.join(":")
                )));
            }
            let set = if term.correlated { first } else { effects.len() };
            effects.push(Self {
                grouping,
                predictor: owner,
                term: name,
                slope,
                scale: 0,
                set,
                spare_groups: 0,
            });
        }
        predictor.slopes.push(columns);
        design.slopes.extend(values);
        Ok(())
    }
}

impl Model {
    /// Takes `effects` as they were written, orders them by grouping, and adds their scales and angles.
    pub(super) fn adopt(&mut self, mut effects: Vec<Effect>) {
        let mut order: Vec<usize> = (0..effects.len()).collect();
        order.sort_by_key(|&written| effects[written].grouping);
        let place =
            |written: usize| order.iter().position(|&other| other == written).unwrap_or_default();
        let mut clusters: Vec<(usize, Vec<usize>)> = Vec::new();
        for (written, effect) in effects.iter().enumerate() {
            let slot = |effect: &Effect| self.predictors[effect.predictor].slot.name;
            let is_twin = |other: &Effect| {
                let [other, own] = [other, effect].map(|member| &effects[member.set]);
                self.options.correlate_anchors
                    && other.slope.or(own.slope).is_none()
                    && (other.grouping, slot(other)) == (own.grouping, slot(own))
            };
            match clusters
                .iter_mut()
                .find(|(first, _)| *first == effect.set || is_twin(&effects[*first]))
            {
                Some((_, members)) => members.push(place(written)),
                None => clusters.push((written, vec![place(written)])),
            }
        }
        for (written, effect) in effects.iter_mut().enumerate() {
            let predictor = &mut self.predictors[effect.predictor];
            predictor.effects.push(place(written));
            predictor.anchored =
                predictor.anchored.or(effect.slope.is_none().then(|| place(written)));
            let mut inner = vec![self.groupings[effect.grouping].name.as_str()];
            inner.extend(effect.slope.map(|_| effect.term.as_str()));
            effect.scale = self.parameters.len();
            self.parameters.push(Parameter {
                name: effect.term.clone(),
                label: predictor.label("tau", &inner),
                kind: Kind::GroupScale(place(written)),
                predictor: effect.predictor,
                units: Units::scaled(
                    predictor.units.scale / effect.slope.map_or(1.0, |(_, units)| units.scale),
                ),
            });
        }
        effects.sort_by_key(|effect| effect.grouping);
        self.effects = effects;
        clusters.into_iter().for_each(|(_, members)| self.add_cluster(members));
    }

    fn add_cluster(&mut self, effects: Vec<usize>) {
        let first = self.parameters.len();
        for (row, column) in angle_places(effects.len()) {
            let pair = [effects[column], effects[row]];
            let ([left, right], Effect { grouping, predictor, .. }) =
                (pair.map(|effect| self.effect_term(effect)), &self.effects[pair[0]]);
            self.parameters.push(Parameter {
                name: String::new(),
                label: format!("cor[{}, {left}, {right}]", self.groupings[*grouping].name),
                kind: Kind::Angle(pair),
                predictor: *predictor,
                units: Units::SAME,
            });
        }
        self.clusters.push(Cluster { effects, angles: first..self.parameters.len() });
    }

    /// An effect's term, after its outcome where there are several: "Days" or "y2:Intercept".
    pub(crate) fn effect_term(&self, effect: usize) -> String {
        let Effect { predictor, term, .. } = &self.effects[effect];
        let outcome = &self.outcomes[self.predictors[*predictor].outcome].name;
        if self.outcomes.len() > 1 { format!("{outcome}:{term}") } else { term.clone() }
    }

    /// An effect's name among the draws: `theta[g]` for anchors, and `slope[g, x]` for the rest.
    pub(crate) fn effect_label(&self, effect: usize) -> String {
        let Effect { predictor, grouping, term, slope, .. } = &self.effects[effect];
        let (predictor, grouping) = (&self.predictors[*predictor], &self.groupings[*grouping].name);
        match slope {
            None => predictor.label("theta", &[grouping]),
            Some(_) => predictor.label("slope", &[grouping, term]),
        }
    }

    /// The name of each entry of the effects' vector, such as `theta[school][A]`.
    pub fn effect_names(&self) -> impl Iterator<Item = String> {
        self.effects.iter().enumerate().flat_map(|(index, effect)| {
            let label = self.effect_label(index);
            self.groupings[effect.grouping]
                .labels()
                .iter()
                .map(move |level| format!("{label}[{level}]"))
        })
    }

    /// How an effect is reported: its units, and for an anchor the reference that is added first.
    pub(crate) fn effect_units(&self, effect: usize) -> (Units, Option<usize>) {
        let Effect { predictor, slope, scale, .. } = &self.effects[effect];
        match slope {
            None => {
                (self.predictors[*predictor].units, Some(self.predictors[*predictor].reference()))
            }
            Some(_) => (self.parameters[*scale].units, None),
        }
    }

    /// The upper-triangular map from a cluster's effects to those [`as_given`](Self::as_given).
    pub(crate) fn cluster_as_given(
        &self,
        Cluster { effects, .. }: &Cluster,
    ) -> nalgebra::DMatrix<f64> {
        let mut map = nalgebra::DMatrix::zeros(effects.len(), effects.len());
        for (row, &effect) in effects.iter().enumerate() {
            self.as_given(effect).into_iter().for_each(|(other, weight)| {
                map[(row, effects.partition_point(|&k| k < other))] = weight
            });
        }
        map
    }

    /// The effects, each with a weight, whose sum is `effect` for the covariates as they were given
    /// and in the user's units: an intercept is then the one at slopes' columns of zero.
    pub(crate) fn as_given(&self, effect: usize) -> Vec<(usize, f64)> {
        let own = &self.effects[effect];
        let unit = self.parameters[own.scale].units.scale;
        let centred = self
            .effects
            .iter()
            .enumerate()
            .filter(|(_, e)| own.slope.is_none() && e.set == own.set);
        let centred =
            centred.filter_map(|(k, other)| Some((k, unit * other.slope?.1.to_standard(0.0))));
        [(effect, unit)].into_iter().chain(centred).collect()
    }
}
