//! The diagnostics against ArviZ's figures and against a slow, literal implementation.

use super::*;
use crate::math::normal;
use crate::math::random::Random;

/// Chains, their length, the autoregression, the share of repeated draws, and each chain's offset.
type Design = (usize, usize, f64, f64, f64);

/// Autoregressive chains from a Lehmer generator, which any language can repeat bit for bit.
fn series((chains, length, memory, repeats, drift): Design) -> Vec<f64> {
    let mut state = 1_u64;
    let mut uniform = || {
        state = state * 48_271 % 2_147_483_647;
        state as f64 / 2_147_483_647.0
    };
    let mut draws = Vec::new();
    for chain in 0..chains {
        let mut value = 0.0;
        for _ in 0..length {
            let noise = uniform() - uniform();
            if uniform() >= repeats {
                value = memory * value + noise;
            }
            draws.push(value + drift * chain as f64);
        }
    }
    draws
}

fn figures(draws: &[f64], chains: usize) -> [f64; 3] {
    let found = mixing(&[draws], chains, &Monitor::default()).unwrap()[0];
    [found.rhat, found.ess_bulk, found.ess_tail]
}

fn agree(found: [f64; 3], expected: [f64; 3]) -> bool {
    found.iter().zip(expected).all(|(found, expected)| (found / expected - 1.0).abs() < 1e-9)
}

/// The paper's definitions, one at a time.
mod slow {
    use super::{normal, quantile};

    pub fn sorted(values: &[f64]) -> Vec<f64> {
        let mut values = values.to_vec();
        values.sort_by(f64::total_cmp);
        values
    }

    fn mean(values: &[f64]) -> f64 {
        values.iter().sum::<f64>() / values.len() as f64
    }

    fn variance(values: &[f64]) -> f64 {
        autocovariance(values, 0) * values.len() as f64 / (values.len() - 1) as f64
    }

    fn autocovariance(values: &[f64], lag: usize) -> f64 {
        let mean = mean(values);
        let products = values.iter().zip(&values[lag..]).map(|(a, b)| (a - mean) * (b - mean));
        products.sum::<f64>() / values.len() as f64
    }

    fn scores(values: &[f64]) -> Vec<f64> {
        let score = |value: &f64| {
            let below = values.iter().filter(|&other| other < value).count() as f64;
            let equal = values.iter().filter(|&other| other == value).count() as f64;
            normal::quantile((below + (equal + 1.0) / 2.0 - 0.375) / (values.len() as f64 + 0.25))
        };
        values.iter().map(score).collect()
    }

    fn within_and_pooled(values: &[f64], half: usize) -> (f64, f64) {
        let within = mean(&values.chunks(half).map(variance).collect::<Vec<_>>());
        let between = variance(&values.chunks(half).map(mean).collect::<Vec<_>>());
        (within, within * (half - 1) as f64 / half as f64 + between)
    }

    fn rhat(values: &[f64], half: usize) -> f64 {
        let (within, pooled) = within_and_pooled(values, half);
        (pooled / within).sqrt()
    }

    fn ess(values: &[f64], half: usize) -> f64 {
        let total = values.len() as f64;
        if values.iter().all(|&value| value == values[0]) {
            return total;
        }
        let (within, pooled) = within_and_pooled(values, half);
        let correlation = |lag| {
            let each: Vec<f64> = values.chunks(half).map(|one| autocovariance(one, lag)).collect();
            if lag == 0 { 1.0 } else { 1.0 - (within - mean(&each)) / pooled }
        };
        let pairs: Vec<f64> =
            (0..half / 2).map(|pair| correlation(2 * pair) + correlation(2 * pair + 1)).collect();
        let stop = (0..).find(|&pair| pairs[pair] <= 0.0 || 2 * pair + 4 >= half).unwrap();
        let sum: f64 = (0..stop).map(|pair| sorted(&pairs[..=pair])[0]).sum();
        let even = correlation(2 * stop);
        let last = if even > 0.0 || pairs[stop] >= 0.0 { even } else { 0.0 };
        total / (2.0 * sum - 1.0 + last).max(1.0 / total.log10())
    }

    pub fn figures(draws: &[f64], chains: usize) -> [f64; 3] {
        let length = draws.len() / chains;
        let half = length / 2;
        let halves = draws.chunks(length).flat_map(|one| [&one[..half], &one[length - half..]]);
        let split: Vec<f64> = halves.flatten().copied().collect();
        let median = mean(&sorted(&split)[chains * half - 1..][..2]);
        let folded: Vec<f64> = split.iter().map(|draw| (draw - median).abs()).collect();
        let [lower, upper] = [0.05, 0.95].map(|probability| {
            let limit = quantile(&sorted(draws), probability);
            ess(&split.iter().map(|&draw| f64::from(draw <= limit)).collect::<Vec<_>>(), half)
        });
        let bulk = scores(&split);
        [rhat(&bulk, half).max(rhat(&scores(&folded), half)), ess(&bulk, half), lower.min(upper)]
    }
}

/// Monotone changes of shape that strain the sort: heavy tails, ties, clusters and extreme scales.
const SHAPES: [fn(f64) -> f64; 8] = [
    |x| x,
    |x| x.powi(9),
    |x| (20.0 * x).exp(),
    |x| (3.0 * x).round(),
    |x| x.max(0.4),
    |x| 1e-9 * x + x.signum(),
    |x| 1e9 + 1e-5 * x,
    |x| 1e-310 * x,
];

#[test]
fn agrees_with_arviz() {
    // ArviZ 0.23.4. It declines to give R-hat for one chain, so that figure is from its internals.
    let cases: [(Design, [f64; 3]); 8] = [
        ((4, 1000, 0.0, 0.0, 0.0), [1.00040789489, 3952.41760228, 3688.1195874]),
        ((4, 1000, -0.6, 0.1, 0.0), [0.999804171773, 13692.4963392, 2878.73894155]),
        ((4, 501, 0.9, 0.3, 0.0), [1.10781408819, 26.6352134507, 27.6868753886]),
        ((3, 2000, 0.5, 0.0, 0.5), [1.38188579721, 6.57972776927, 46.1913093065]),
        ((2, 3001, 0.999, 0.0, 0.0), [1.32940535724, 4.863835073, 14.4179767311]),
        ((1, 400, 0.3, 0.2, 0.0), [0.998559544966, 209.756740824, 228.216863361]),
        ((4, 4, 0.0, 0.0, 0.0), [1.23313171547, 19.2659197225, 19.2659197225]),
        ((2, 11, 0.5, 0.0, 0.0), [0.990022326967, 26.0205999133, 26.0205999133]),
    ];
    for (design, expected) in cases {
        let found = figures(&series(design), design.0);
        assert!(agree(found, expected), "{design:?}: {found:?}");
    }
    let fraction = energy_fraction(&series((1, 400, 0.3, 0.2, 0.0)));
    assert!((fraction - 1.292098855769623).abs() < 1e-12);
}

#[test]
fn agrees_with_the_slow_twin() {
    let designs: [Design; 8] = [
        (4, 128, 0.0, 0.1, 0.0),
        (3, 257, -0.7, 0.0, 0.0),
        (2, 700, 0.6, 0.5, 0.9),
        (1, 1301, 0.95, 0.9, 0.0),
        (5, 7, 0.0, 0.0, 0.0),
        (2, 13, 0.8, 0.0, 0.1),
        (4, 20, 0.0, 0.2, 0.3),
        (40, 10, 0.3, 0.0, 0.0),
    ];
    for design in designs {
        // One call for all shapes, so that each inherits the storage of the one before.
        let shaped = SHAPES.map(|shape| series(design).into_iter().map(shape).collect::<Vec<_>>());
        let parameters = shaped.each_ref().map(Vec::as_slice);
        let found = mixing(&parameters, design.0, &Monitor::default()).unwrap();
        for (draws, found) in parameters.into_iter().zip(found) {
            let expected = slow::figures(draws, design.0);
            let agrees = agree([found.rhat, found.ess_bulk, found.ess_tail], expected);
            assert!(agrees, "{design:?}: {found:?} against {expected:?}");
        }
    }
}

#[test]
fn long_stuck_chains_are_found_out() {
    let draws: Vec<f64> = (0..400_000).map(|draw| f64::from(draw / 100_000)).collect();
    let [rhat, ess_bulk, ess_tail] = figures(&draws, 4);
    assert!(rhat > 1e3 && ess_bulk < 5.0 && ess_tail < 5.0);
}

#[test]
fn degenerate_parameters_are_undefined() {
    let undefined = |draws: &[f64], chains| figures(draws, chains).iter().all(|x| x.is_nan());
    assert!(undefined(&[2.5; 400], 4));
    assert!(undefined(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], 2));
    assert!(undefined(&[], 2));
    for bad in [f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        for position in [0, 50, 201] {
            let mut draws = series((2, 101, 0.0, 0.0, 0.0));
            draws[position] = bad;
            assert!(undefined(&draws, 2));
        }
    }
    assert!(energy_fraction(&[]).is_nan() && energy_fraction(&[1.0, 1.0]).is_nan());
}

#[test]
fn ragged_draws_and_cancellation_are_errors() {
    let (draws, monitor) = (series((2, 10, 0.0, 0.0, 0.0)), Monitor::default());
    assert_eq!(mixing(&[], 2, &monitor), Ok(Vec::new()));
    assert!(matches!(mixing(&[&draws], 0, &monitor), Err(Error::Input(_))));
    assert!(matches!(mixing(&[&draws], 3, &monitor), Err(Error::Input(_))));
    assert!(matches!(mixing(&[&draws, &draws[2..]], 2, &monitor), Err(Error::Input(_))));
    monitor.cancel();
    assert_eq!(mixing(&[&draws], 2, &monitor), Err(Error::Interrupted));
}

#[test]
fn threads_do_not_change_the_figures() {
    let draws = series((100, 200, 0.5, 0.1, 0.0));
    let parameters: Vec<&[f64]> = draws.chunks(200).collect();
    let diagnose = || mixing(&parameters, 2, &Monitor::default());
    assert_eq!(diagnose(), parallel::serially(diagnose));
}

#[test]
fn the_sorter_agrees_with_comparison() {
    let (mut sorter, mut random) = (Sorter::new(), Random::new(1, 0));
    for count in [4000, 0, 1, 127, 128, 50_000, 333] {
        for shape in SHAPES {
            let mut draws: Vec<f64> = (0..count).map(|_| shape(random.normal())).collect();
            assert_eq!(sorter.sorted(&draws), slow::sorted(&draws));
            draws.extend([f64::INFINITY, f64::MAX, f64::MIN, f64::NEG_INFINITY]);
            draws.reverse();
            let expected = slow::sorted(&draws);
            assert_eq!(sorter.sorted(&draws), expected);
            draws.push(-f64::NAN);
            assert_eq!(sorter.sorted(&draws)[..count + 4], expected);
        }
    }
}

#[test]
fn quantiles_interpolate_as_numpy_does() {
    let found =
        [0.0, 0.25, 0.5, 1.0].map(|probability| quantile(&[1.0, 2.0, 4.0, 8.0], probability));
    assert_eq!(found, [1.0, 1.75, 3.0, 8.0]);
    assert_eq!(quantile(&[f64::MIN, f64::MAX], 0.5), 0.0);
    assert_eq!(quantile(&[f64::NEG_INFINITY, 1.0], 0.5), f64::NEG_INFINITY);
    assert!(quantile(&[], 0.5).is_nan() && quantile(&[1.0], 1.5).is_nan());
}
