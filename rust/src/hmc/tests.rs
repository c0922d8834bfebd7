//! The integrator's geometry, each kernel's invariant distribution, and warm-up.

use nalgebra::DMatrix;

use super::leapfrog::Leapfrog;
use super::*;
use crate::math::{normal, student};

const KERNELS: [Kernel; 2] = [Kernel::Static, Kernel::Nuts];

/// A dimension, and a function that fills the gradient and returns the log density.
struct Target<F>(usize, F);

impl<F: FnMut(&[f64], &mut [f64]) -> f64> Density for Target<F> {
    fn dimension(&self) -> usize {
        self.0
    }

    fn log_density(&mut self, position: &[f64], gradient: &mut [f64]) -> f64 {
        (self.1)(position, gradient)
    }
}

/// Independent coordinates, each with this log density and slope.
fn independent(dimension: usize, each: impl Fn(f64) -> (f64, f64)) -> impl Density {
    Target(dimension, move |position: &[f64], gradient: &mut [f64]| {
        let terms = position.iter().zip(gradient).map(|(&x, slope)| {
            let term;
            (term, *slope) = each(x);
            term
        });
        terms.sum()
    })
}

fn gaussian(dimension: usize, mean: f64, sd: f64) -> impl Density {
    independent(dimension, move |x| (-0.5 * ((x - mean) / sd).powi(2), (mean - x) / (sd * sd)))
}

/// The log of a gamma variable: skewed, with an exponential wall on the right.
fn log_gamma(dimension: usize, shape: f64) -> impl Density {
    independent(dimension, move |x| (shape * x - x.exp(), shape - x.exp()))
}

/// A standard normal that sets the log of a second normal's standard deviation.
fn funnel(widening: f64) -> impl Density {
    Target(2, move |x: &[f64], gradient: &mut [f64]| {
        let precision = (-2.0 * widening * x[0]).exp();
        gradient[0] = -x[0] - widening + widening * precision * x[1] * x[1];
        gradient[1] = -precision * x[1];
        -0.5 * x[0] * x[0] - widening * x[0] - 0.5 * precision * x[1] * x[1]
    })
}

fn chain_at<D: Density>(density: D, start: f64, kernel: Kernel) -> Chain<D> {
    let start = vec![start; density.dimension()];
    Chain::new(density, &start, kernel, Random::new(1, 0)).unwrap()
}

fn run(chain: &mut Chain<impl Density>, iterations: usize) -> Vec<Transition> {
    (0..iterations).map(|_| chain.step(&Monitor::default()).unwrap()).collect()
}

fn mean_acceptance(transitions: &[Transition]) -> f64 {
    transitions.iter().map(|each| each.acceptance).sum::<f64>() / transitions.len() as f64
}

/// The phase with the position and then the momentum in `state`.
fn phase_at(density: &mut impl Density, state: &[f64]) -> Phase {
    let (position, momentum) = state.split_at(density.dimension());
    let mut phase = Phase::new(position.len());
    phase.point.position.copy_from_slice(position);
    phase.momentum.copy_from_slice(momentum);
    phase.point.evaluate(density);
    phase.energy = 0.5 * momentum.iter().map(|p| p * p).sum::<f64>() - phase.point.log_density;
    phase
}

fn flow(density: &mut impl Density, leapfrog: Leapfrog, steps: usize, state: &[f64]) -> Vec<f64> {
    let mut phase = phase_at(density, state);
    (0..steps).for_each(|_| leapfrog.advance(&mut phase, density));
    [phase.point.position, phase.momentum].concat()
}

#[test]
fn the_integrator_retraces_its_steps() {
    let (mut density, leapfrog) = (log_gamma(11, 2.0), Leapfrog::new(0.4));
    let mut start = [0.0; 22];
    Random::new(2, 0).fill_normal(&mut start);
    let end = flow(&mut density, leapfrog, 9, &start);
    let back = flow(&mut density, leapfrog.reversed(), 9, &end);
    assert!(start.iter().zip(&end).all(|(start, end)| (start - end).abs() > 1e-4));
    assert!(start.iter().zip(&back).all(|(start, back)| (start - back).abs() < 1e-11));
}

#[test]
fn the_integrator_preserves_volume() {
    let jacobian = DMatrix::from_fn(4, 4, |row, column| {
        let [above, below] = [1e-6, -1e-6].map(|nudge| {
            let mut state = [0.3, -0.8, 1.1, 0.5];
            state[column] += nudge;
            flow(&mut funnel(0.5), Leapfrog::new(0.6), 5, &state)[row]
        });
        (above - below) / 2e-6
    });
    assert!((jacobian.determinant() - 1.0).abs() < 1e-7);
}

#[test]
fn a_shifted_unit_gaussian_is_rotated_exactly() {
    let end = flow(&mut gaussian(1, 5.0, 1.0), Leapfrog::new(1.1), 3, &[7.0, 0.0]);
    assert!((end[0] - 5.0 - 2.0 * 3.3_f64.cos()).abs() < 1e-13);
    assert!((end[1] + 2.0 * 3.3_f64.sin()).abs() < 1e-13);
    for kernel in KERNELS {
        for dimension in [0, 1, 13, 5000] {
            let mut chain = chain_at(gaussian(dimension, 5.0, 1.0), 0.0, kernel);
            chain.tune(150, 0.8, &Monitor::default(), |_| ()).unwrap();
            assert!(chain.step_size() > 1.19);
            assert!(mean_acceptance(&run(&mut chain, 20)) > 1.0 - 1e-9);
        }
    }
}

/// Whether exact draws are still exact after a few iterations on `density`. `from_normal` makes a
/// draw out of standard normals, and `to_uniform` gives its independent probability transforms.
fn keeps_exact_draws(
    density: impl Density,
    kernel: Kernel,
    from_normal: impl Fn([f64; 2]) -> [f64; 2],
    to_uniform: impl Fn([f64; 2]) -> [f64; 2],
) -> bool {
    const DRAWS: usize = 30_000;
    // Five targets, two kernels and two coordinates share a false alarm rate of 1 in 1,000.
    const LEVEL: f64 = 1e-3 / 20.0;
    let mut chain = chain_at(density, 0.1, kernel);
    // So coarse a step leaves much for the acceptance rule to correct.
    chain.dynamics.step_size = 0.9;
    let mut random = Random::new(3, 0);
    let mut draws: Vec<[f64; 2]> = Vec::new();
    for _ in 0..DRAWS {
        chain.restart(&from_normal([random.normal(), random.normal()])).unwrap();
        run(&mut chain, 5);
        draws.push(to_uniform(chain.position().try_into().unwrap()));
    }
    // The Dvoretzky-Kiefer-Wolfowitz bound on the error of an empirical distribution function.
    let limit = ((2.0 / LEVEL).ln() / (2.0 * DRAWS as f64)).sqrt();
    (0..2).all(|axis| {
        draws.sort_by(|a, b| a[axis].total_cmp(&b[axis]));
        let expected = (0..DRAWS).map(|rank| (rank as f64 + 0.5) / DRAWS as f64);
        draws.iter().zip(expected).all(|(draw, expected)| (draw[axis] - expected).abs() < limit)
    })
}

/// Both kernels must keep the draws exact under `density(right)`, and not under `density(wrong)`.
fn assert_samples<D: Density>(
    density: impl Fn(f64) -> D,
    [right, wrong]: [f64; 2],
    from_normal: impl Fn([f64; 2]) -> [f64; 2],
    to_uniform: impl Fn([f64; 2]) -> [f64; 2],
) {
    for kernel in KERNELS {
        let keeps =
            |setting| keeps_exact_draws(density(setting), kernel, &from_normal, &to_uniform);
        assert!(keeps(right), "{kernel:?} changed the distribution");
        assert!(!keeps(wrong), "{kernel:?} passed with the wrong density");
    }
}

#[test]
fn samples_a_skewed_density() {
    assert_samples(
        |shape| log_gamma(2, shape),
        [1.0, 1.07],
        |z| z.map(|z| (-normal::log_cdf(z)).ln()),
        |x| x.map(|x| (-x.exp()).exp()),
    );
}

#[test]
fn samples_a_heavy_tailed_density() {
    let heavy = |df: f64| {
        independent(2, move |x| {
            (-0.5 * (df + 1.0) * (x * x / df).ln_1p(), -(df + 1.0) * x / (df + x * x))
        })
    };
    assert_samples(
        heavy,
        [2.0, 4.0],
        |z| z.map(|z| student::quantile(normal::cdf(z), 2.0)),
        |x| x.map(|x| student::cdf(x, 2.0)),
    );
}

#[test]
fn samples_a_correlated_density() {
    let regression = |slope: f64| {
        Target(2, move |x: &[f64], gradient: &mut [f64]| {
            let residual = (x[1] - slope * x[0]) / 0.6;
            gradient.copy_from_slice(&[slope * residual / 0.6 - x[0], -residual / 0.6]);
            -0.5 * (x[0] * x[0] + residual * residual)
        })
    };
    assert_samples(
        regression,
        [0.8, 0.5],
        |z| [z[0], 0.8 * z[0] + 0.6 * z[1]],
        |x| [x[0], (x[1] - 0.8 * x[0]) / 0.6].map(normal::cdf),
    );
}

#[test]
fn samples_a_funnel_whose_neck_diverges() {
    assert_samples(
        funnel,
        [0.8, 0.4],
        |z| [z[0], z[1] * (0.8 * z[0]).exp()],
        |x| [x[0], x[1] * (-0.8 * x[0]).exp()].map(normal::cdf),
    );
}

#[test]
fn samples_a_density_that_is_undefined_beyond_a_bound() {
    let bounded = |sd: f64| {
        independent(2, move |x| {
            (if x < 1.0 { -0.5 * (x / sd).powi(2) } else { f64::NAN }, -x / (sd * sd))
        })
    };
    assert_samples(
        bounded,
        [1.0, 0.85],
        |z| z.map(|z| normal::quantile(normal::cdf(z) * normal::cdf(1.0))),
        |x| x.map(|x| normal::cdf(x) / normal::cdf(1.0)),
    );
}

#[test]
fn the_tree_balances_the_flow_between_states_of_one_orbit() {
    const STATES: usize = 8;
    const TRIALS: f64 = 40_000.0;
    let mut chain = chain_at(funnel(0.5), 0.0, Kernel::Nuts);
    let Chain { dynamics, point, front, tree } = &mut chain;
    dynamics.step_size = 0.75;
    let orbit: Vec<Phase> = (0..STATES)
        .map(|steps| flow(&mut funnel(0.5), Leapfrog::new(0.75), steps, &[0.3, -0.8, 1.1, 1.5]))
        .map(|state| phase_at(&mut funnel(0.5), &state))
        .collect();
    let mut moves = [[0.0; STATES]; STATES];
    for (from, moves) in orbit.iter().zip(&mut moves) {
        for _ in 0..TRIALS as usize {
            front.copy_from(from);
            tree.as_mut().unwrap().transition(dynamics, front, point, &Monitor::default()).unwrap();
            let reached = |to: &Phase| (to.point.position[0] - point.position[0]).abs() < 1e-9;
            orbit.iter().position(reached).into_iter().for_each(|to| moves[to] += 1.0);
        }
    }
    let limit = -normal::quantile(1e-3 / (STATES * STATES) as f64);
    for (a, b) in (0..STATES).flat_map(|a| (0..a).map(move |b| (a, b))) {
        let odds = (orbit[a].energy - orbit[b].energy).exp();
        let error = f64::sqrt(moves[a][b] + odds * odds * moves[b][a]);
        assert!((moves[a][b] - odds * moves[b][a]).abs() <= limit * error, "{a} and {b}");
    }
    assert!(moves[0][3] > 0.01 * TRIALS, "the tree hardly grew: {moves:?}");
}

#[test]
fn a_great_fall_in_energy_is_a_divergence_only_once_draws_are_kept() {
    let mut chain = chain_at(gaussian(1, 0.0, 0.7), 1e3, Kernel::Static);
    assert!(run(&mut chain, 10).iter().all(|each| each.diverged && each.steps == 1));
    chain.transition(Stage::WarmUp, &Monitor::default()).unwrap();
    assert!(chain.position()[0].abs() < 1e3);
}

#[test]
fn tuning_finds_the_step_for_a_poor_whitening() {
    for kernel in KERNELS {
        for (dimension, sd) in [(1, 0.3), (20, 0.3), (20, 0.01), (3, 1e-4), (2000, 0.8)] {
            let mut chain = chain_at(gaussian(dimension, 0.0, sd), 1.0, kernel);
            let mut observed = 0;
            chain.tune(150, 0.9, &Monitor::default(), |_| observed += 1).unwrap();
            let frozen = chain.step_size();
            let acceptance = mean_acceptance(&run(&mut chain, 300));
            assert!((0.8..0.98).contains(&acceptance), "{kernel:?} {dimension} {sd} {acceptance}");
            assert_eq!((observed, chain.step_size()), (150, frozen));
        }
    }
}

#[test]
fn tuning_comes_down_from_a_wall_quickly() {
    for kernel in KERNELS {
        for (dimension, start) in [(1, 4.0), (1, 30.0), (1, 700.0), (1, -60.0), (50, 40.0)] {
            let mut gradients = 0;
            let mut wall = log_gamma(dimension, 2.0);
            let counted = Target(dimension, |position: &[f64], gradient: &mut [f64]| {
                gradients += 1;
                wall.log_density(position, gradient)
            });
            let mut chain = chain_at(counted, start, kernel);
            chain.tune(150, 0.9, &Monitor::default(), |_| ()).unwrap();
            let case = format!("{kernel:?} from {start}, step {}", chain.step_size());
            assert!(chain.position().iter().all(|x| (-6.0..3.0).contains(x)), "{case}");
            assert!(chain.step_size() > 0.15, "{case}");
            assert!(gradients < 4000, "{case}: {gradients} gradients");
        }
    }
}

#[test]
fn trajectories_stop_at_their_caps() {
    for (kernel, steps) in [(Kernel::Static, 256), (Kernel::Nuts, 1023)] {
        let mut chain = chain_at(gaussian(3, 0.0, 1.0), 0.5, kernel);
        assert!(!run(&mut chain, 1)[0].saturated);
        chain.dynamics.step_size = 1e-5;
        assert!(run(&mut chain, 3).iter().all(|each| each.saturated && each.steps == steps));
    }
}

#[test]
fn a_start_is_halved_until_it_is_finite() {
    assert_eq!(chain_at(log_gamma(1, 1.0), 4000.0, Kernel::Static).position(), [500.0]);
    assert_eq!(chain_at(log_gamma(1, 1.0), 1e300, Kernel::Static).position(), [0.0]);
    let nowhere = independent(1, |_| (0.0, f64::NAN));
    let chain = Chain::new(nowhere, &[1.0], Kernel::Static, Random::new(1, 0));
    assert!(matches!(chain, Err(Error::Numerical(_))));
}

#[test]
fn bad_arguments_leave_the_chain_where_it_was() {
    let mut chain = chain_at(gaussian(2, 0.0, 1.0), 0.5, Kernel::Static);
    assert!(matches!(chain.restart(&[1.0]), Err(Error::Input(_))));
    assert!(matches!(chain.restart(&[1.0, f64::NAN]), Err(Error::Input(_))));
    assert!(matches!(chain.tune(9, 1.0, &Monitor::default(), |_| ()), Err(Error::Input(_))));
    chain.tune(0, 0.9, &Monitor::default(), |_| ()).unwrap();
    assert_eq!((chain.position(), chain.step_size()), (&[0.5, 0.5][..], 1.0));
}

#[test]
fn cancelling_stops_a_trajectory_at_the_next_gradient() {
    for kernel in KERNELS {
        let (monitor, mut gradients) = (Monitor::default(), 0);
        let cancelling = Target(1, |_: &[f64], gradient: &mut [f64]| {
            gradients += 1;
            if gradients == 5 {
                monitor.cancel();
            }
            gradient[0] = 0.0;
            0.0
        });
        let mut chain = chain_at(cancelling, 0.5, kernel);
        chain.dynamics.step_size = 0.01;
        assert_eq!(chain.step(&monitor), Err(Error::Interrupted));
        assert_eq!(chain.position(), [0.5]);
        assert_eq!(gradients, 5);
    }
}
