//! What a file holds of a model. The names here are the format: see [`super`] before changing one.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use chrono::{DateTime, NaiveDate, NaiveDateTime, Utc};
use nalgebra::DMatrix;

use super::stored::{Read, Record, Stored, Value, choices, records, through_serde};
use crate::family::{self, Family, KnownErrors, Link, Size};
use crate::formula::Coding;
use crate::frame::{Label, Levels};
use crate::model::basis::Basis;
use crate::model::covariance::Cluster;
use crate::model::effects::Effect;
use crate::model::grouping::Grouping;
use crate::model::network::Network;
use crate::model::predictor::{Columns, Curve, Design, Predictor, Shape, Smooth};
use crate::model::priors::{Belief, JointPrior};
use crate::model::{
    CoefficientPrior, Kind, Missing, Outcome, OutcomeOptions, Parameter, Part, Priors, Special,
    Units, residuals,
};
use crate::{Error, Model, ModelOptions, Note, NoteKind, Prior, Result};

// A coding has a serde form of its own, and checks it when it is applied.
through_serde!(Coding, NaiveDate, NaiveDateTime, DateTime<Utc>);

records! {
    Outcome {
        name: String, family: Arc<dyn Family>, predictors: Range<usize>, special: Special,
        y: Vec<f64>, size: Option<Vec<f64>> = None, weights: Option<Vec<f64>> = None,
        count: f64, units: Units, centre: f64, constant: f64
    }
    Special {
        se: Option<String> = None, trials: Option<String> = None,
        offset: Option<String> = None, precision: Option<String> = None
    }
    Predictor {
        outcome: usize, qualifiers: Vec<String>, units: Units, centre: f64, anchor: f64,
        has_own_anchor: bool, parameters: Range<usize>, effects: Vec<usize>,
        anchored: Option<usize> = None, additive: Columns, varying: Vec<Columns>,
        slopes: Vec<Columns>, curves: Vec<Curve>, smooths: Vec<Smooth>,
        network: Option<Network> = None;
        slot = residuals::SLOT
    }
    Network {
        name: String, inputs: Vec<usize>, hidden: Vec<usize>, layers: Vec<DMatrix<f64>>,
        multiplied: usize
    }
    Columns { coding: Coding, units: Vec<Units> }
    Curve { basis: Basis, parameters: Range<usize>, partner: Option<usize> = None }
    Smooth {
        name: String, parameters: Range<usize>, penalised: Range<usize>, scale: usize, shape: Shape
    }
    Design {
        additive: Vec<Vec<f64>>, varying: Vec<Vec<f64>>, slopes: Vec<Vec<f64>>,
        offset: Option<Vec<f64>> = None
    }
    Grouping {
        name: String, written: usize, factors: Vec<(String, Levels)>,
        combinations: Vec<Vec<[u32; 2]>>, joined: Vec<Label>, codes: Arc<Vec<u32>>
    }
    Levels { column: String, labels: Vec<Label> }
    Effect {
        grouping: usize, predictor: usize, term: String, slope: Option<(usize, Units)> = None,
        scale: usize, set: usize, spare_groups: usize
    }
    Cluster { effects: Vec<usize>, angles: Range<usize> }
    Parameter { name: String, label: String, kind: Kind, predictor: usize, units: Units }
    Units { shift: f64, scale: f64 }
    JointPrior { beliefs: Vec<Belief>, whitened: Vec<usize>, precision: DMatrix<f64> }
    Note { kind: NoteKind, text: String }
    ModelOptions {
        family: Arc<dyn Family>, link: Option<Link> = None, slots: BTreeMap<String, String>,
        se: Option<String> = None, trials: Option<String> = None, offset: Option<String> = None,
        precision: Option<String> = None, weights: Option<String> = None,
        anchor: Option<f64> = None, outcomes: BTreeMap<String, OutcomeOptions>,
        correlate_anchors: bool, correlate_residuals: bool, missing: Missing, priors: Priors
    }
    OutcomeOptions {
        family: Option<Arc<dyn Family>> = None, link: Option<Link> = None,
        slots: BTreeMap<String, String>, se: Option<String> = None, trials: Option<String> = None,
        offset: Option<String> = None, precision: Option<String> = None, anchor: Option<f64> = None
    }
    Priors {
        reference: Option<Prior> = None, tau: Option<Prior> = None,
        additive: Option<CoefficientPrior> = None, multiplied: Option<CoefficientPrior> = None,
        modulated: Option<CoefficientPrior> = None, coefficients: BTreeMap<String, Prior>,
        slots: BTreeMap<String, Prior>, scales: BTreeMap<String, Prior>,
        correlation: Option<f64> = None
    }
    FamilyName { name: String, link: Link, has_known_errors: bool = false }
}

choices! {
    Label {
        Bool(value: bool), Int(value: i64), Float(value: f64), Text(value: String),
        Date(value: NaiveDate), Time(value: NaiveDateTime), Instant(value: DateTime<Utc>)
    }
    Link { Identity, Log, Logit, Probit, Cloglog, OneToTwo }
    Part { Additive, Multiplied, Modulated }
    Kind {
        Reference, Coefficient(part: Part), GroupScale(effect: usize), Angle(effects: [usize; 2]),
        Residual(outcomes: [usize; 2]), SharedScale(part: Part), Smoothness
    }
    Basis {
        Powers { origin: f64, powers: RangeInclusive<usize> },
        Spline {
            start: f64, spacing: f64, df: usize, count: usize, anchor: f64,
            mixing: Option<DMatrix<f64>>
        },
        Hidden { anchor: f64, units: Vec<[f64; 2]> }
    }
    Shape {
        Columns { part: Part, index: usize, first: usize }, Curve { curve: usize, unit: f64 },
        Network
    }
    Prior {
        Flat, Normal { mean: f64, sd: f64 }, StudentT { df: f64, location: f64, scale: f64 },
        HalfNormal { scale: f64 }, HalfStudentT { df: f64, scale: f64 },
        LogNormal { mean: f64, sd: f64 }, Gamma { shape: f64, rate: f64 }
    }
    CoefficientPrior { Each(prior: Prior), LearnedScale(prior: Option<Prior>) }
    Belief {
        Direct(prior: Prior), OnExp(prior: Prior), Whitened, Shared(scale: usize),
        Angle(shape: f64), Fisher(shape: f64)
    }
    Missing { Drop, Raise }
    NoteKind { Remark, Data, Boundary, Convergence }
}

/// A model's own fields, which are filled in one by one because some of the rest are private.
macro_rules! model_record {
    ($($field:ident),*) => {
        impl Stored for Model {
            fn store(&self) -> Value {
                let mut is_used = vec![false; self.input_rows];
                self.positions.iter().for_each(|&row| is_used[row as usize] = true);
                let left_out: Vec<u32> =
                    (0..self.input_rows as u32).filter(|&row| !is_used[row as usize]).collect();
                Record::default()
                    $(.with(stringify!($field), &self.$field))*
                    .with("left_out", &left_out)
                    .with("chain", &self.strata().chain)
                    .done()
            }

            fn restore(value: Value) -> Read<Self> {
                Record::read(value, |record| {
                    let mut model = Self::empty();
                    $(model.$field = record.take(stringify!($field), None)?;)*
                    let left_out: Vec<u32> = record.take("left_out", None)?;
                    model.input_rows = model.rows() + left_out.len();
                    model.restored(record.take("chain", None)?).map_err(|error| error.to_string())
                })
            }
        }
    };
}

model_record! {
    outcomes, predictors, designs, groupings, effects, clusters, parameters, prior, options,
    positions, correlations, extreme_cells, notes
}

/// What picks out one of the crate's own families.
struct FamilyName {
    name: String,
    link: Link,
    has_known_errors: bool,
}

impl FamilyName {
    fn of(family: &dyn Family) -> Self {
        let has_known_errors = family.size() == Size::Precision;
        Self { name: family.name().into(), link: family.slots()[0].link, has_known_errors }
    }

    fn look_up(&self) -> Result<Arc<dyn Family>> {
        let family =
            if self.has_known_errors { Arc::new(KnownErrors) } else { family::named(&self.name)? };
        family::with_link(family, self.link)
    }
}

impl Stored for Arc<dyn Family> {
    fn store(&self) -> Value {
        FamilyName::of(&**self).store()
    }

    fn restore(value: Value) -> Read<Self> {
        FamilyName::restore(value)?.look_up().map_err(|error| error.to_string())
    }
}

/// Refuses a family that its name would not bring back, even one that borrows a built-in name.
pub(super) fn require_built_in_families(model: &Model) -> Result<()> {
    let ModelOptions { family, outcomes, .. } = &model.options;
    let mut given = outcomes.values().filter_map(|own| own.family.as_ref()).chain([family]);
    let is_foreign = |family: &&Arc<dyn Family>| {
        let found = FamilyName::of(&***family).look_up();
        !found.is_ok_and(|found| format!("{found:?}") == format!("{family:?}"))
    };
    match given.find(is_foreign) {
        Some(family) => Err(Error::Input(format!(
            "the family {:?} is not one of robbins's own, and a file cannot hold its code",
            family.name()
        ))),
        None => Ok(()),
    }
}
