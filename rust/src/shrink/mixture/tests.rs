use super::*;
use crate::math::random::Random;
use crate::shrink::rule::fill;

/// Estimates and errors, with 70% of the effects zero and the rest normal with sd 3.
pub(in crate::shrink) fn sparse(count: usize, seed: u64) -> (Vec<f64>, Vec<f64>) {
    let mut random = Random::new(seed, 0);
    let draw = |_| {
        let se = 0.5 + 1.5 * random.uniform();
        let effect = if random.uniform() < 0.7 { 0.0 } else { 3.0 * random.normal() };
        (effect + se * random.normal(), se)
    };
    (0..count).map(draw).unzip()
}

pub(in crate::shrink) fn density(x: f64, sd: f64) -> f64 {
    (-0.5 * (x / sd).powi(2)).exp() / (sd * crate::math::mills::ROOT_TAU)
}

#[track_caller]
pub(in crate::shrink) fn assert_near(found: f64, wanted: f64, tolerance: f64) {
    assert!((found - wanted).abs() <= tolerance, "{found} is not {wanted}");
}

/// Checks `rule` against Simpson's rule, given its mass at zero and the density of the rest.
pub(in crate::shrink) fn assert_matches_quadrature(
    rule: &impl Rule,
    null: f64,
    slab: impl Fn(f64) -> f64,
) {
    let monitor = Monitor::default();
    for (x, se) in [(0.3, 1.0), (-4.0, 0.7), (6.0, 2.0), (25.0, 60.0), (1.0, f64::INFINITY)] {
        let likelihood = |effect: f64| if se.is_finite() { density(x - effect, se) } else { 1.0 };
        let simpson = |power: i32, from: f64, to: f64| -> f64 {
            let width = (to - from) / 6000.0;
            let at = |effect: f64| effect.powi(power) * slab(effect) * likelihood(effect);
            let panel = |left: f64| at(left) + 4.0 * at(left + 0.5 * width) + at(left + width);
            (0..6000).map(|index| panel(from + f64::from(index) * width) * width / 6.0).sum()
        };
        let beyond = |power, from: f64| {
            simpson(power, from.min(0.0), 0.0) + simpson(power, from.max(0.0), 60.0)
        };
        let atom = null * likelihood(0.0);
        let total = atom + beyond(0, -60.0);
        let tail = |from: f64| (beyond(0, from) + if from < 0.0 { atom } else { 0.0 }) / total;
        let mean = beyond(1, -60.0) / total;

        let units = Units::new(x, se).unwrap();
        let shrunk = rule.shrink(&units, &monitor).unwrap();
        assert_near(shrunk.loglik, total.ln(), 1e-8);
        assert_near(shrunk.mean[0], mean, 1e-8);
        assert_near(shrunk.sd[0], (beyond(2, -60.0) / total - mean * mean).sqrt(), 1e-8);
        assert_near(shrunk.lfsr.unwrap()[0], (1.0 - tail(0.0)).min(tail(0.0) + atom / total), 1e-8);
        for threshold in [-1.5, 0.0, 0.8] {
            let above = fill(&units, &monitor, |piece, out| rule.above(piece, threshold, out));
            assert_near(above.unwrap()[0], tail(threshold), 1e-8);
        }
        for probability in [0.001, 0.3, 0.5, 0.975] {
            let point =
                fill(&units, &monitor, |piece, out| rule.quantiles(piece, probability, out))
                    .unwrap()[0];
            let jump = if point == 0.0 { atom / total } else { 0.0 };
            assert_near(1.0 - probability, tail(point) + 0.5 * jump, 0.5 * jump + 1e-8);
        }
    }
}

#[test]
fn scale_mixture_posteriors_match_quadrature() {
    let prior =
        ScaleMixturePrior { grid: vec![0.0, 0.5, 1.0, 4.0], weights: vec![0.5, 0.3, 0.0, 0.2] };
    assert_matches_quadrature(&prior, 0.5, |effect| {
        0.3 * density(effect, 0.5) + 0.2 * density(effect, 4.0)
    });
}

#[test]
fn discrete_posteriors_stay_on_the_atoms_however_far_the_unit() {
    let monitor = Monitor::default();
    let prior = NpmlePrior { grid: vec![2.0, -1.0, 1e4], weights: vec![0.5, 0.5, 0.0] };
    let units =
        Units::new(&[0.5, 1e4, -200.0, 7.0, 30.0][..], &[1.0, 1.0, 1.0, 0.0, 1.0][..]).unwrap();
    let shrunk = prior.shrink(&units, &monitor).unwrap();
    assert_eq!(shrunk.mean, [0.5, 2.0, -1.0, 7.0, 2.0]);
    assert_eq!(shrunk.sd[..2], [1.5, 0.0]);
    assert_near(shrunk.lfsr.unwrap()[4].ln(), -88.5, 1e-9);
    let [lower, upper] = prior.interval(&units, 0.9, &monitor).unwrap();
    assert_eq!(lower, [-1.0, 2.0, -1.0, 7.0, 2.0]);
    assert_eq!(upper, [2.0, 2.0, -1.0, 7.0, 2.0]);
}

/// The log-likelihood after many steps of EM, given each unit's density under each component.
fn long_em(rows: &[Vec<f64>]) -> f64 {
    let mut weights = vec![1.0 / rows[0].len() as f64; rows[0].len()];
    let mixed = |row: &[f64], weights: &[f64]| crate::math::vector::dot(row, weights);
    for _ in 0..5000 {
        let mut next = vec![0.0; weights.len()];
        for row in rows {
            let total = mixed(row, &weights) * rows.len() as f64;
            for ((next, weight), density) in next.iter_mut().zip(&weights).zip(row) {
                *next += weight.max(1e-100) * density / total;
            }
        }
        weights = next;
    }
    rows.iter().map(|row| mixed(row, &weights).ln()).sum()
}

#[test]
fn a_long_run_of_em_stays_within_the_gap() {
    let ((x, se), monitor) = (sparse(500, 1), Monitor::default());
    let units = Units::new(&x[..], &se[..]).unwrap();
    let check = |grid: &[f64], loglik: f64, gap: f64, component: fn(f64, f64, f64) -> f64| {
        let row = |(&x, &se)| grid.iter().map(|&point| component(x, se, point)).collect();
        let reached = long_em(&x.iter().zip(&se).map(row).collect::<Vec<_>>());
        assert!(gap < 1e-4 && reached <= loglik + gap + 1e-9, "{reached}, {loglik}, {gap}");
        assert_near(reached, loglik, 0.1);
    };
    let fit = scale_mixture(&units, None, &monitor).unwrap();
    check(&fit.prior.grid, fit.units.loglik, fit.gap.unwrap(), |x, se, sd| {
        density(x, se.hypot(sd))
    });
    let grid: Vec<f64> = (-12..=12).map(f64::from).collect();
    let fit = npmle(&units, Some(&grid), &monitor).unwrap();
    check(&grid, fit.units.loglik, fit.gap.unwrap(), |x, se, atom| density(x - atom, se));
}

#[test]
fn an_outlier_leaves_the_other_units_alone() {
    let (mut random, monitor) = (Random::new(2, 0), Monitor::default());
    let x: Vec<f64> = (0..999).map(|_| 2.0 * random.normal()).chain([1e4]).collect();
    let means = |x: &[f64]| npmle(&Units::new(x, 1.0).unwrap(), None, &monitor).unwrap().units.mean;
    let (with, without) = (means(&x), means(&x[..999]));
    with.iter().zip(without).for_each(|(&with, without)| assert_near(with, without, 0.01));
    assert_near(with[999], 1e4, 0.2);
}

#[test]
fn fits_ignore_the_unit_of_measurement_and_uninformative_rows() {
    let ((x, se), monitor) = (sparse(800, 3), Monitor::default());
    let scaled = |values: &[f64], extra: [f64; 3]| -> Vec<f64> {
        values.iter().map(|value| value * 1e-40).chain(extra).collect()
    };
    let (other_x, other_se) =
        (scaled(&x, [5.0, f64::NAN, 1.0]), scaled(&se, [0.0, 1.0, f64::INFINITY]));
    let both =
        [Units::new(&x[..], &se[..]).unwrap(), Units::new(&other_x[..], &other_se[..]).unwrap()];
    for [plain, other] in [
        both.map(|units| scale_mixture(&units, None, &monitor).unwrap().units),
        both.map(|units| npmle(&units, None, &monitor).unwrap().units),
        both.map(|units| crate::shrink::point_normal(&units, &monitor).unwrap().units),
        both.map(|units| crate::shrink::point_laplace(&units, &monitor).unwrap().units),
    ] {
        assert_near(other.loglik + 800.0 * 1e-40f64.ln(), plain.loglik, 1e-6);
        plain
            .mean
            .iter()
            .zip(&other.mean)
            .for_each(|(&plain, other)| assert_near(other * 1e40, plain, 1e-6));
        assert_eq!((other.mean[800], other.sd[800]), (5.0, 0.0));
        assert_eq!(other.sd[801], other.sd[802]);
    }
}

#[test]
fn bad_grids_and_weights_are_refused() {
    let (units, monitor) = (Units::new(1.0, 1.0).unwrap(), Monitor::default());
    assert!(scale_mixture(&units, Some(&[1.0, -1.0]), &monitor).is_err());
    assert!(npmle(&units, Some(&[]), &monitor).is_err());
    assert!(npmle(&units, Some(&[f64::NAN]), &monitor).is_err());
    assert!(NpmlePrior { grid: vec![0.0, 1.0], weights: vec![1.0] }.validate().is_err());
    assert!(ScaleMixturePrior { grid: vec![1.0], weights: vec![0.5] }.validate().is_err());
}

#[test]
fn scores_along_even_atoms_match_the_plain_sums() {
    let (x, se) = sparse(200, 6);
    let atom = |step| Component { weight: 1.0 / 400.0, mean: 0.15 * f64::from(step), sd: 0.0 };
    let grid: Vec<_> = (-200..200).map(atom).collect();
    let (mut block, mut scores) = (block::Block::new(400), [0.0; 400]);
    block.load(&x, &se, &grid);
    block::add_scores(&block, &grid, &mut scores);
    for (score, shares) in scores.iter().zip(&block.shares) {
        assert_near(*score, 400.0 * shares[..200].iter().sum::<f64>(), 1e-10 * score + 1e-40);
    }
}
