use std::sync::Arc;

use super::ranks::uniformity;
use super::*;
use crate::frame::Frame;
use crate::math::random::Random;
use crate::model::{CoefficientPrior, Priors};
use crate::specimens::Impostor;
use crate::{Error, Model, ModelOptions, Monitor, Prior};

fn check(
    simulator: fn(f64, &mut Random) -> f64,
    monitor: &Monitor,
) -> Result<SamplerCalibration, Error> {
    let column = |value: fn(i32) -> f64| (0..40).map(value).collect::<Vec<f64>>();
    let frame = Frame::new()
        .with("y", column(|row| f64::from(row % 7)))?
        .with("x", column(|row| f64::from(row) / 20.0))?
        .with("g", (0..40).map(|row| row % 5).collect::<Vec<i64>>())?;
    let priors = Priors {
        reference: Some(Prior::Normal { mean: 1.5, sd: 0.4 }),
        tau: Some(Prior::HalfNormal { scale: 0.4 }),
        additive: Some(CoefficientPrior::Each(Prior::Normal { mean: 0.0, sd: 0.3 })),
        ..Priors::default()
    };
    let family = Arc::new(Impostor(simulator));
    let options = ModelOptions { family, priors, ..ModelOptions::default() };
    let model = Model::new("y ~ x + (1 | g)", &frame, options)?;
    calibrate_sampler(&model, &Replication { replicates: 100, draws: 150, seed: 1 }, monitor)
}

#[test]
fn a_density_passes_only_with_its_own_simulator() {
    let monitor = Monitor::default();
    let right = check(|mean, random| random.poisson(mean), &monitor).unwrap();
    assert!(right.passed && right.failures.is_empty(), "{}", right.verdict);
    assert_eq!(monitor.progress(), (100, 100));

    let shifted = check(|mean, random| random.poisson(1.2 * mean), &monitor).unwrap();
    let dispersed = check(|mean, random| 2.0 * random.poisson(0.5 * mean), &monitor).unwrap();
    for wrong in [shifted, dispersed] {
        assert!(!wrong.passed && wrong.p_value < 1e-5, "{}", wrong.verdict);
    }
}

#[test]
fn failed_replicates_are_reported() {
    let monitor = Monitor::default();
    let sometimes: fn(f64, &mut Random) -> f64 =
        |mean, random| if random.uniform() < 0.005 { -1.0 } else { random.poisson(mean) };
    let result = check(sometimes, &monitor).unwrap();
    let failed = result.failures.len();
    assert!(failed > 5 && result.quantities[0].ranks.len() == 100 - failed);
    assert!(result.notes[0].text.starts_with(&format!("{failed} of 100 replicates failed")));

    let error = check(|_, _| f64::NAN, &monitor).unwrap_err().to_string();
    assert!(error.contains("100 of 100") && error.contains("\"y\" was NaN"), "{error}");
}

#[test]
fn cancelling_is_not_a_failed_replicate() {
    let monitor = Monitor::default();
    let result = Replication::default().run(&monitor, |_, inner| {
        monitor.cancel();
        inner.check().map(|()| unreachable!("the fits must see the cancellation"))
    });
    assert_eq!(result.map(|(_, failures): (Vec<()>, _)| failures), Err(Error::Interrupted));
}

#[test]
fn uniform_values_give_uniform_p_values() {
    let mut random = Random::new(1, 0);
    let p_values: Vec<f64> = (0..40_000)
        .map(|_| uniformity(&(0..100).map(|_| random.uniform()).collect::<Vec<_>>()))
        .collect();
    for (limit, tolerance) in [(0.5, 0.02), (0.05, 0.1), (0.002, 0.5)] {
        let share = p_values.iter().filter(|&&p| p < limit).count() as f64 / 40_000.0;
        assert!((share / limit - 1.0).abs() < tolerance, "{share} are below {limit}");
    }
}

#[test]
fn the_shapes_differ_only_beyond_the_variance() {
    // The mean absolute value, and the third moment.
    let shapes = [
        (EffectShape::Normal, 0.798, 0.0),
        (EffectShape::Heavy, 0.735, 0.0),
        (EffectShape::Skewed, 0.736, 2.0),
        (EffectShape::Clusters, 0.950, 0.0),
    ];
    let mut random = Random::new(1, 0);
    for (shape, absolute, third) in shapes {
        let draws: Vec<f64> = (0..400_000).map(|_| shape.draw(&mut random)).collect();
        let mean = |term: fn(&f64) -> f64| draws.iter().map(term).sum::<f64>() / 400_000.0;
        assert!(mean(|x| *x).abs() < 0.01 && (mean(|x| x * x) - 1.0).abs() < 0.02, "{shape:?}");
        assert!((mean(|x| x.abs()) - absolute).abs() < 0.005, "{shape:?}");
        assert!((mean(|x| x.powi(3)) - third).abs() < 0.15, "{shape:?}");
    }
}
