//! The small simulated models that the tests of the engines share.

use crate::family::{Buffer, Derivatives, Family, Order, Poisson, Rows, Slot};
use crate::frame::Frame;
use crate::math::random::Random;
use crate::model::{CoefficientPrior, Priors};
use crate::{Model, ModelOptions, Prior, family};

/// Columns for every family, in 9 groups of uneven size.
pub fn frame(rows: usize) -> Frame<'static> {
    let mut random = Random::new(11, 0);
    let mut column = |make: &dyn Fn(usize, f64) -> f64| -> Vec<f64> {
        (0..rows).map(|row| make(row, random.normal())).collect()
    };
    let group = |row: usize| (row * row + row / 7) % 9;
    let x = column(&|_, noise| 3.0 + 2.0 * noise);
    let eta = |row: usize| 0.3 * group(row) as f64 - 1.5 + 0.2 * x[row];
    let columns = [
        ("z", column(&|_, noise| noise)),
        ("g", column(&|row, _| group(row) as f64)),
        ("shift", column(&|_, noise| 0.3 * noise)),
        ("w", column(&|row, _| 1.0 + (row % 3) as f64)),
        ("se", column(&|_, noise| 0.5 + noise.abs())),
        ("trials", column(&|row, _| 4.0 + (row % 2) as f64)),
        ("real", column(&|row, noise| 5.0 + 3.0 * (eta(row) + noise))),
        ("flag", column(&|row, noise| f64::from(eta(row) + 1.6 * noise > 0.0))),
        ("count", column(&|row, noise| (eta(row) + 1.0 + 0.8 * noise).exp().floor())),
        ("successes", column(&|row, noise| (2.0 + eta(row) + noise).round().clamp(0.0, 4.0))),
        ("h", column(&|row, _| (row % 7) as f64)),
        ("cell", column(&|row, _| (row % 4) as f64)),
        (
            "other",
            column(&|row, noise| if row % 5 == 0 { f64::NAN } else { x[row] - eta(row) + noise }),
        ),
        ("third", column(&|row, noise| eta(row) + (0.1 * x[row]).exp() * noise)),
        ("positive", column(&|row, noise| (eta(row) + 0.5 * noise).exp())),
        ("share", column(&|row, noise| 1.0 / (1.0 + (-eta(row) - 0.5 * noise).exp()))),
        (
            "sparse",
            column(&|row, noise| {
                f64::from(row % 3 > 0) * (eta(row) + 1.5 + 0.6 * noise).exp().floor()
            }),
        ),
        ("x", x.clone()),
    ];
    columns
        .into_iter()
        .fold(Frame::new(), |frame, (name, values)| frame.with(name, values).unwrap())
}

/// Every family under every kind of term, with offsets, weights and each kind of prior.
pub fn models() -> Vec<(String, Model)> {
    let outcomes = [
        ("real", "gaussian", None, None),
        ("real", "gaussian", Some("se"), None),
        ("flag", "bernoulli", None, None),
        ("successes", "binomial", None, Some("trials")),
        ("count", "poisson", None, None),
        ("count", "negative_binomial", None, None),
    ];
    let heavy = Priors {
        tau: Some(Prior::LogNormal { mean: 0.0, sd: 1.0 }),
        coefficients: [("z".into(), Prior::StudentT { df: 4.0, location: 0.1, scale: 0.5 })].into(),
        ..Priors::default()
    };
    let learned =
        Priors { additive: Some(CoefficientPrior::LearnedScale(None)), ..Priors::default() };
    let sides = [
        ("x + z + (1 | g)", Priors::default()),
        ("x + z", Priors::default()),
        ("x + b(z)", Priors::default()),
        ("x + b(x) + W(z, degree=2) + (1 | g)", Priors::default()),
        ("x + W(x, df=4) + (1 | g)", Priors::default()),
        ("x + z + (1 | g)", heavy),
        ("x + z + shift + (1 | g)", learned),
    ];
    let (frame, mut models) = (frame(300), Vec::new());
    for (outcome, name, se, trials) in outcomes {
        for (index, (side, priors)) in sides.iter().enumerate() {
            let options = ModelOptions {
                family: family::named(name).unwrap(),
                se: se.map(Into::into),
                trials: trials.map(Into::into),
                offset: Some("shift".into()).filter(|_| index % 2 == 0),
                weights: Some("w".into()).filter(|_| index % 3 == 0),
                priors: priors.clone(),
                ..ModelOptions::default()
            };
            let formula = format!("{outcome} ~ {side}");
            let model = Model::new(&formula, &frame, options).unwrap();
            models.push((format!("{name} {se:?} {formula} (case {index})"), model));
        }
    }
    models.extend(structured(&frame));
    models
}

/// A formula, a family, and the terms of other slots.
type Case = (&'static str, &'static str, &'static [(&'static str, &'static str)]);

/// Each kind of group term, smooth, slot formula and joint outcome.
fn structured(frame: &Frame) -> Vec<(String, Model)> {
    let cases: [Case; 26] = [
        ("real ~ x + (1 + x | g)", "gaussian", &[]),
        ("real ~ x + (1 + x || g) + (1 | h)", "gaussian", &[]),
        ("real ~ s(x) + (1 | g/cell)", "gaussian", &[]),
        ("real ~ x + (1 + x + z | g) + (1 + z | h)", "gaussian", &[]),
        ("count ~ x + (1 + z | g/cell) + (1 | h)", "poisson", &[]),
        ("flag ~ s(x, k=5) + (1 | g) + (1 | h) + (1 | cell)", "bernoulli", &[]),
        ("count ~ x + b(x) + (1 + z | g) + (1 | h)", "poisson", &[]),
        ("real ~ x + W(x, k=4) + b(s(z, k=4)) + (1 | g)", "gaussian", &[]),
        ("real ~ x + (1 | g)", "gaussian", &[("sigma", "z")]),
        ("real ~ x + (1 | g)", "gaussian", &[("sigma", "z + b(z) + (1 | g)")]),
        ("real ~ x + (1 | g)", "student_t", &[("sigma", "b(z)")]),
        ("real ~ x + (1 + x | g)", "student_t", &[("sigma", "z")]),
        ("positive ~ x + (1 | g)", "gamma", &[("shape", "s(z, k=4)")]),
        ("positive ~ x + (1 | g)", "lognormal", &[]),
        ("I(positive + 9) ~ x + (1 | g)", "gamma", &[("shape", "(1 | h)")]),
        ("share ~ x + (1 | g)", "beta", &[("phi", "(1 | h)")]),
        ("sparse ~ x + (1 | g)", "zero_inflated_negative_binomial", &[("pi", "z + (1 | g)")]),
        ("sparse ~ x + (1 | g)", "hurdle_poisson", &[("pi", "z")]),
        ("sparse ~ x + (1 | g)", "tweedie", &[]),
        ("real + other ~ x + (1 | g)", "gaussian", &[]),
        ("real + other + third ~ z + (1 | g)", "gaussian", &[("sigma", "x + (1 | h)")]),
        ("real + third + positive ~ x + z + (1 | g)", "gaussian", &[]),
        ("real + third ~ x", "gaussian", &[]),
        ("flag ~ x + z + shift + se + (1 | g:h)", "bernoulli", &[]),
        ("sparse ~ x + (1 | g:h:cell)", "poisson", &[]),
        ("count + successes ~ x + (1 | g)", "poisson", &[]),
    ];
    let model = |(formula, name, slots): Case| {
        let options = ModelOptions {
            family: family::named(name).unwrap(),
            link: formula.starts_with("I(").then_some(family::Link::Identity),
            slots: slots.iter().map(|&(slot, terms)| (slot.into(), terms.into())).collect(),
            precision: Some("w".into()).filter(|_| name == "lognormal"),
            ..ModelOptions::default()
        };
        (format!("{name} {formula} {slots:?}"), Model::new(formula, frame, options).unwrap())
    };
    cases.map(model).into()
}

/// Checks `gradient` at `point` against central differences of `value`.
pub fn assert_gradient(
    name: &str,
    point: &[f64],
    gradient: &[f64],
    mut value: impl FnMut(&[f64]) -> f64,
) {
    for (index, exact) in gradient.iter().enumerate() {
        let [above, below] = [1e-5, -1e-5].map(|step| {
            let mut moved = point.to_vec();
            moved[index] += step;
            value(&moved)
        });
        let numeric = (above - below) / 2e-5;
        assert!(
            (numeric - exact).abs() < 2e-6 * (1.0 + exact.abs()),
            "{name}, entry {index}: {numeric} against {exact}"
        );
    }
}

/// The Poisson density, under its own name, as a user's family with a simulator of its own.
#[derive(Debug)]
pub struct Impostor(pub fn(f64, &mut Random) -> f64);

impl Family for Impostor {
    fn name(&self) -> &'static str {
        Poisson.name()
    }

    fn slots(&self) -> &[Slot] {
        Poisson.slots()
    }

    fn admits(&self, y: f64, size: f64) -> bool {
        Poisson.admits(y, size)
    }

    fn support(&self) -> &'static str {
        Poisson.support()
    }

    fn constant(&self, y: f64, size: f64) -> f64 {
        Poisson.constant(y, size)
    }

    fn evaluate(
        &self,
        rows: Rows,
        eta: &[Buffer],
        order: Order,
        values: &mut Buffer,
        out: Derivatives,
    ) {
        Poisson.evaluate(rows, eta, order, values, out);
    }

    fn moments(&self, size: f64, eta: &[f64]) -> [f64; 2] {
        Poisson.moments(size, eta)
    }

    fn simulate(&self, _size: f64, eta: &[f64], random: &mut Random) -> f64 {
        self.0(eta[0].exp(), random)
    }

    fn tails(&self, y: f64, size: f64, eta: &[f64]) -> [f64; 2] {
        Poisson.tails(y, size, eta)
    }
}
