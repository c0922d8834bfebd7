//! The estimators for counts and variances, on simulated and on awkward data.

use rand::{RngExt, SeedableRng};
use rand_distr::{Beta, Binomial, Gamma, Poisson};
use rand_xoshiro::Xoshiro256PlusPlus as Generator;

use super::rule::{Rule, fill};
use super::*;
use crate::{Error, Monitor, NoteKind, Result};

const METHODS: [CountMethod; 2] = [CountMethod::Marginal, CountMethod::Ml];

fn units<'a>(observed: &'a [f64], size: &'a [f64]) -> Units<'a> {
    Units::new(observed, size).unwrap()
}

/// The share of 95% intervals that hold the truth, over data sets of `count` units. `draw` gives a
/// unit's truth, observation and size.
fn coverage<P: Rule>(
    count: usize,
    draw: impl Fn(&mut Generator) -> [f64; 3],
    fit: impl Fn(&Units, CountMethod, &Monitor) -> Result<Fit<P>>,
) -> f64 {
    let (mut generator, monitor) = (Generator::seed_from_u64(1), Monitor::default());
    let (mut held, mut total) = (0, 0);
    for _ in 0..4000 / count {
        let rows: Vec<[f64; 3]> = (0..count).map(|_| draw(&mut generator)).collect();
        let [truth, observed, size] =
            [0, 1, 2].map(|at| rows.iter().map(|row| row[at]).collect::<Vec<_>>());
        let units = units(&observed, &size);
        let fit = match fit(&units, CountMethod::Marginal, &monitor) {
            Err(Error::Identifiability(_)) => continue,
            other => other.unwrap(),
        };
        assert_eq!(fit.notes, []);
        let [lower, upper] = fit.prior.interval(&units, 0.95, &monitor).unwrap();
        assert!((0..count).all(|row| lower[row] < upper[row]));
        held += (0..count).filter(|&row| (lower[row]..=upper[row]).contains(&truth[row])).count();
        total += count;
    }
    held as f64 / total as f64
}

#[test]
fn beta_intervals_cover() {
    for (count, spread) in [8, 30]
        .into_iter()
        .flat_map(|count| [0.05, 0.3, 0.7, 1.5, 2.5].map(|spread| (count, spread)))
    {
        for (mean, trials) in
            [(0.5, 4), (0.3, 20), (0.3, 2000), (0.02, 50), (0.003, 50), (0.002, 5000)]
        {
            let prior =
                Beta::new(1.0 / (spread * spread * (1.0 - mean)), 1.0 / (spread * spread * mean))
                    .unwrap();
            let draw = |generator: &mut Generator| {
                let (truth, trials) =
                    (generator.sample(prior), generator.random_range(trials / 2..=2 * trials));
                [
                    truth,
                    generator.sample(Binomial::new(trials, truth).unwrap()) as f64,
                    trials as f64,
                ]
            };
            let share = coverage(count, draw, beta_binomial);
            assert!(share >= 0.9, "{count} {spread} {mean} {trials}: {share}");
        }
    }
}

#[test]
fn gamma_intervals_cover() {
    for (count, spread) in [8, 30]
        .into_iter()
        .flat_map(|count| [0.05, 0.3, 0.7, 1.5, 2.5].map(|spread| (count, spread)))
    {
        for mean in [0.15, 0.5, 2.0, 10.0, 1000.0] {
            let prior = Gamma::new(1.0 / (spread * spread), mean * spread * spread).unwrap();
            let draw = |generator: &mut Generator| {
                let (truth, exposure) = (generator.sample(prior), generator.random_range(0.5..2.0));
                [truth, generator.sample(Poisson::new(truth * exposure).unwrap()), exposure]
            };
            let share = coverage(count, draw, gamma_poisson);
            assert!(share >= 0.9, "{count} {spread} {mean}: {share}");
        }
    }
}

/// Checks that a fit's prior is valid, gives the fit again, and has tails that match its quantiles.
fn assert_coherent<P: Rule>(fit: &Fit<P>, units: &Units) {
    let monitor = Monitor::default();
    fit.prior.validate().unwrap();
    let again = fit.prior.shrink(units, &monitor).unwrap();
    assert_eq!((&again.mean, &again.sd), (&fit.units.mean, &fit.units.sd));
    assert!((again.loglik - fit.units.loglik).abs() < 1e-9 * fit.units.loglik.abs());
    let upper = fit.prior.interval(units, 0.8, &monitor).unwrap()[1][0];
    let above = fill(units, &monitor, |piece, out| fit.prior.above(piece, upper, out)).unwrap();
    assert!((above[0] - 0.1).abs() < 1e-6, "{above:?}");
}

#[test]
fn empty_and_missing_units_get_the_prior_and_do_not_move_it() {
    let (counts, sizes) =
        ([1.0, 9.0, 4.0, 30.0, 0.0, f64::NAN, 2.0], [20.0, 15.0, 40.0, 70.0, 0.0, 9.0, f64::NAN]);
    let (all, part, monitor) =
        (units(&counts, &sizes), units(&counts[..4], &sizes[..4]), Monitor::default());
    let assert_prior = |means: &[f64], mean: f64| {
        assert!(means[4..].iter().all(|it| (it / mean - 1.0).abs() < 1e-9))
    };
    for method in METHODS {
        let fit = beta_binomial(&all, method, &monitor).unwrap();
        assert_prior(&fit.units.mean, beta_binomial(&part, method, &monitor).unwrap().prior.mean);
        assert_coherent(&fit, &all);
        let fit = gamma_poisson(&all, method, &monitor).unwrap();
        assert_prior(&fit.units.mean, gamma_poisson(&part, method, &monitor).unwrap().prior.mean);
        assert_coherent(&fit, &all);
        assert_eq!(fit.notes[0].kind, NoteKind::Data);
    }
    let fit = variances(&all, &monitor).unwrap();
    assert_prior(&fit.units.mean, variances(&part, &monitor).unwrap().prior.variance);
    assert_coherent(&fit, &all);
}

#[test]
fn without_excess_spread_the_classical_priors_are_points() {
    let (even, monitor) = (units(&[5.0, 6.0, 5.0, 4.0], &[20.0; 4]), Monitor::default());
    let beta = beta_binomial(&even, CountMethod::Ml, &monitor).unwrap();
    let gamma = gamma_poisson(&even, CountMethod::Ml, &monitor).unwrap();
    let variance = variances(&even, &monitor).unwrap();
    assert_eq!([beta.prior.alpha, gamma.prior.shape, variance.prior.df], [None; 3]);
    for (units, notes, mean) in [
        (beta.units, beta.notes, 0.25),
        (gamma.units, gamma.notes, 0.25),
        (variance.units, variance.notes, 5.0),
    ] {
        assert!((units.mean[1] - mean).abs() < 1e-14 && units.sd == [0.0; 4]);
        assert_eq!(notes[0].kind, NoteKind::Boundary);
    }
}

#[test]
fn hopeless_and_invalid_counts_are_refused() {
    let (monitor, sizes) = (Monitor::default(), [12.0, 40.0, 7.0]);
    let errors = |counts: &[f64], sizes: &[f64]| {
        let (units, method) = (units(counts, sizes), CountMethod::Marginal);
        [
            beta_binomial(&units, method, &monitor).err(),
            gamma_poisson(&units, method, &monitor).err(),
        ]
    };
    let is_hopeless = |error: &Option<Error>| matches!(error, Some(Error::Identifiability(_)));
    assert!(errors(&[0.0; 3], &sizes).iter().all(is_hopeless));
    assert!(errors(&[3.0, 0.0], &[5.0, 0.0]).iter().all(is_hopeless));
    assert!(
        is_hopeless(&errors(&sizes, &sizes)[0]) && is_hopeless(&errors(&[0.0, 1.0], &[1.0; 2])[0])
    );
    for (count, size) in [
        (2.5, 4.0),
        (-1.0, 4.0),
        (1.0, 0.0),
        (0.0, -2.0),
        (f64::INFINITY, 4.0),
        (1.0, f64::INFINITY),
    ] {
        let errors = errors(&[1.0, 2.0, count], &[4.0, 5.0, size]);
        assert!(errors.iter().all(|error| matches!(error, Some(Error::Input(_)))));
    }
}

#[test]
fn huge_counts_are_barely_shrunk() {
    let (counts, monitor) = ([1e12, 3e12, 2.2e12, 0.4e12, 5e12], Monitor::default());
    let assert_raw = |means: &[f64], size: f64| {
        assert!(
            means.iter().zip(counts).all(|(mean, count)| (mean * size / count - 1.0).abs() < 1e-9)
        );
    };
    let huge = units(&counts, &[1e13; 5]);
    for method in METHODS {
        let beta = beta_binomial(&huge, method, &monitor).unwrap();
        let gamma = gamma_poisson(&huge, method, &monitor).unwrap();
        assert_raw(&beta.units.mean, 1e13);
        assert_raw(&gamma.units.mean, 1e13);
        assert_coherent(&beta, &huge);
        assert_coherent(&gamma, &huge);
        assert!(beta.notes.is_empty() && gamma.notes.is_empty());
    }
    let fit = robbins(&units(&counts, &[1.0; 5]), RobbinsMethod::Monotone, &monitor).unwrap();
    assert_raw(&fit.units.mean, 1.0);
}

#[test]
fn robbins_rules_on_thyrions_claims() {
    let frequencies = [7840, 1317, 239, 42, 14, 4, 4, 1].into_iter().zip(0..);
    let claims: Vec<i64> =
        frequencies.flat_map(|(frequency, count)| vec![count; frequency]).collect();
    let (claims, monitor) = (Units::new(&claims[..], 1.0).unwrap(), Monitor::default());
    let counts: Vec<i64> = (0..300).chain([1 << 50]).collect();
    let new = Units::new(&counts[..], 1.0).unwrap();

    let raw = robbins(&claims, RobbinsMethod::Raw, &monitor).unwrap();
    assert!((raw.units.mean[0] - 1317.0 / 7840.0).abs() < 1e-15 && raw.units.mean[9460] == 0.0);
    assert!(raw.prior.check(&new, &monitor).is_err());
    assert!(raw.prior.interval(&claims, 0.9, &monitor).is_err());

    let fit = robbins(&claims, RobbinsMethod::Monotone, &monitor).unwrap();
    fit.prior.validate().unwrap();
    assert!(fit.gap.unwrap() < 1e-3 && fit.units.loglik > -5340.704);
    let means = fit.prior.shrink(&new, &monitor).unwrap().mean;
    assert!(means.is_sorted() && (means[0] - 0.168).abs() < 0.002);
}

#[test]
fn the_prior_of_variances_is_recovered() {
    let mut generator = Generator::seed_from_u64(2);
    let df: Vec<f64> = (0..40_000).map(|row| f64::from(3 + row % 8)).collect();
    let mut scaled = |df: f64| generator.sample(Gamma::new(0.5 * df, 2.0 / df).unwrap());
    let mut observed: Vec<f64> = df.iter().map(|&df| 0.3 * scaled(df) / scaled(6.0)).collect();
    observed[0] = 0.0;
    let fit = variances(&units(&observed, &df), &Monitor::default()).unwrap();
    assert!((fit.prior.df.unwrap() - 6.0).abs() < 0.3 && (fit.prior.variance - 0.3).abs() < 0.01);
    assert!(fit.units.mean[0] > 0.0 && fit.units.loglik.is_finite());
    assert_eq!(fit.notes[0].kind, NoteKind::Data);
}
