use nalgebra::{DMatrix, DVector};

use super::chains::Target;
use super::*;
use crate::hmc::Density;
use crate::math::random::Random;
use crate::specimens::{assert_gradient, models};

fn check_gradient(name: &str, mut target: impl Target) {
    let mut random = Random::new(2, 0);
    let size = target.coordinates().dimension();
    let mut position: Vec<f64> = (0..target.dimension()).map(|_| 0.5 * random.normal()).collect();
    let mut gradient = position.clone();
    for _ in 0..2 {
        target.log_density(&position, &mut gradient);
        let mut unused = gradient.clone();
        assert_gradient(name, &position, &gradient, |moved| target.log_density(moved, &mut unused));

        // Learning new coordinates must move the position with them, and keep the gradient exact.
        let before = target.record(&position, &mut Random::new(0, 0)).0.to_vec();
        let factor = DMatrix::from_fn(size, size, |i, j| f64::from(i == j) + 0.1 * random.normal());
        let mean = DVector::from_fn(size, |_, _| 0.2 * random.normal());
        target.coordinates().standardise(mean, factor.lower_triangle(), &mut position[..size]);
        let after = target.record(&position, &mut Random::new(0, 0)).0;
        assert!(before.iter().zip(after).all(|(a, b)| (a - b).abs() < 1e-10), "{name}");
    }
}

#[test]
fn every_target_has_its_exact_gradient() {
    let (monitor, mut unskewed) = (Monitor::default(), 0);
    for (name, model) in models() {
        let sampling = Sampling::of_everything(&model, (&[], true), &monitor).unwrap();
        if sampling.is_collapsed {
            for may_outline in [true, false] {
                check_gradient(&name, sampling.collapsed(may_outline, &monitor));
            }
        }
        let sampling = Sampling::of_everything(&model, (&[], false), &monitor).unwrap();
        let make = sampling.joint(true, &monitor).unwrap();
        unskewed += usize::from(make(None).is_unskewed());
        for surrogate in [None, sampling.surrogate()] {
            check_gradient(&name, make(surrogate.as_ref()));
        }
    }
    assert!(unskewed > 0);
}

#[test]
fn sums_of_squares_give_the_likelihood_of_the_rows() {
    let (models, mut random, mut checked) = (models(), Random::new(5, 0), 0);
    for ((name, model), mut scatter) in
        models.iter().filter_map(|case| Some(case).zip(Scatter::new(&case.1)))
    {
        let mut draw = |length| (0..length).map(|_| 0.5 * random.normal()).collect::<Vec<f64>>();
        let (parameters, mut effects) = (draw(model.parameters.len()), draw(model.strata().size()));
        let point = Point { parameters: &parameters, effects: &effects.clone() };
        let ours = scatter.gradient(point, &mut vec![0.0; parameters.len()], &mut effects);
        let rows = crate::model::sweep::Sweeper::new(model, false).log_likelihood(point);
        assert!((ours - rows).abs() < 1e-11 * rows.abs(), "{name}: {ours} against {rows}");
        checked += 1;
    }
    assert_eq!(checked, 4);
}

#[test]
fn an_outline_and_its_shortfall_make_the_density() {
    let (monitor, mut outlined) = (Monitor::default(), 0);
    for (name, model) in models().iter().filter(|(_, model)| model.is_conjugate(&model.prior)) {
        let sampling = Sampling::of_everything(model, (&[], true), &monitor).unwrap();
        let [mut quick, mut exact] =
            [true, false].map(|may_outline| sampling.collapsed(may_outline, &monitor));
        let position: Vec<f64> = (0..exact.dimension()).map(|k| 1.3 - 0.7 * k as f64).collect();
        let mut unused = position.clone();
        let stand_in = quick.log_density(&position, &mut unused);
        let Some(shortfall) = quick.shortfall(&position) else { continue };
        assert!(
            (stand_in + shortfall - exact.log_density(&position, &mut unused)).abs() < 1e-9,
            "{name}"
        );
        outlined += 1;
    }
    assert!(outlined > 2);
}

/// The two share no code below the priors: one integrates the lower level, the other walks the rows.
#[test]
fn collapsed_and_joint_sampling_agree() {
    let (monitor, options) =
        (Monitor::default(), FbOptions { draws: 2500, ..FbOptions::default() });
    for (name, model) in models().iter().filter(|(_, model)| model.is_conjugate(&model.prior)) {
        let [(exact, exact_checks), (walked, checks)] = [true, false].map(|may_collapse| {
            let sampling = Sampling::of_everything(model, (&[], may_collapse), &monitor).unwrap();
            assert_eq!(sampling.is_collapsed, may_collapse, "{name}");
            sampling.checked_run(&options.schedule(), &monitor).unwrap()
        });
        let moments = |draws: &Draws| -> Vec<(f64, f64)> {
            let columns = draws.scalars().map(|(_, all)| all).chain(draws.effects_by_group());
            let moments = |column: &[f64]| {
                // The SD of a scale with few groups is at the mercy of its largest draws.
                let mean = column.iter().sum::<f64>() / column.len() as f64;
                (
                    mean,
                    1.25 * column.iter().map(|x| (x - mean).abs()).sum::<f64>()
                        / column.len() as f64,
                )
            };
            columns.map(moments).collect()
        };
        for (k, (exact, walked)) in moments(&exact).into_iter().zip(moments(&walked)).enumerate() {
            let error =
                (1.0 / exact_checks.mixing[k].ess_bulk + 1.0 / checks.mixing[k].ess_bulk).sqrt();
            assert!(
                (exact.0 - walked.0).abs() < 4.5 * error * exact.1,
                "{name} {k} {exact:?} {walked:?}"
            );
            assert!((exact.1 / walked.1 - 1.0).abs() < 0.08, "{name} {k} {exact:?} {walked:?}");
        }
    }
}

#[test]
fn every_specimen_mixes_at_the_defaults() {
    for (name, model) in models() {
        let fit = fit_fb(&Arc::new(model), &FbOptions::default(), &Monitor::default()).unwrap();
        let failed: Vec<_> =
            fit.notes.iter().filter(|note| note.kind == NoteKind::Convergence).collect();
        assert!(failed.is_empty(), "{name}: {failed:?}");
    }
}

/// Four successes in 80 rows leave the reference skewed, and a surrogate built at the wrong place
/// is visibly off. Only the correction can bring the draws back to the posterior.
#[test]
fn the_correction_makes_a_wrong_surrogate_exact() {
    let flags: Vec<f64> = (0..80).map(|row| f64::from(row < 4)).collect();
    let frame = crate::frame::Frame::new().with("y", flags).unwrap();
    let options = crate::ModelOptions {
        family: crate::family::named("bernoulli").unwrap(),
        ..Default::default()
    };
    let (model, monitor) = (Model::new("y ~ 1", &frame, options).unwrap(), Monitor::default());
    let sampling = Sampling::of_everything(&model, (&[], true), &monitor).unwrap();
    let surrogate = Surrogate::new(&model, Point { parameters: &[-2.2], effects: &[] });
    assert!(surrogate.is_some());
    let schedule = FbOptions { draws: 25_000, ..FbOptions::default() }.schedule();
    let make = sampling.joint(true, &monitor).unwrap();
    let run = chains::run((&model, &[]), || make(surrogate.as_ref()), &schedule, &monitor).unwrap();

    let density = |x: f64| {
        (4.0 * x - 80.0 * x.exp().ln_1p() + model.prior.log_kernel(0..1, &[x], &mut [0.0])).exp()
    };
    let moment = |power| {
        (-1500..200)
            .map(|step| 0.01 * f64::from(step))
            .map(|x| density(x) * x.powi(power))
            .sum::<f64>()
    };
    let (mean, square) = (moment(1) / moment(0), moment(2) / moment(0));
    let drawn = crate::math::weighted::mean_and_sd(&run.parameters[0], None);
    assert!((drawn.0 - mean).abs() < 0.008, "{drawn:?} {mean}");
    assert!((drawn.1 / (square - mean * mean).sqrt() - 1.0).abs() < 0.02, "{drawn:?}");
}
