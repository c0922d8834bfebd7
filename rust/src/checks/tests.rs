use std::sync::Arc;

use super::*;
use crate::math::random::Random;
use crate::model::sweep::{Point, Sweeper};
use crate::posterior::Information;
use crate::specimens;

/// Checks by 30 arbitrary draws near the middle of the standard units.
fn arbitrary(model: Model) -> Checks {
    let mut random = Random::new(5, 0);
    let mut column = || -> Vec<f64> { (0..30).map(|_| 0.1 + 0.2 * random.uniform()).collect() };
    let parameters = model.parameters.iter().map(|_| column()).collect();
    let mut effects: Vec<f64> = (0..model.strata().size()).flat_map(|_| column()).collect();
    // Under an identity link, anchors near 0 would give a positive family a negative mean.
    for &effect in model
        .locations()
        .filter(|p| model.outcomes[p.outcome].needs_own_units())
        .flat_map(|p| &p.effects)
    {
        let range = model.strata().range(effect);
        effects[30 * range.start..30 * range.end].iter_mut().for_each(|anchor| *anchor += 10.0);
    }
    let draws = Draws::new(&model, (1, 0), (parameters, effects), Information::default());
    let draws = Arc::new(draws);
    Checks { model: Arc::new(model), draws }
}

#[test]
fn pointwise_densities_add_up_to_the_likelihood_that_is_fitted() {
    for (name, model) in specimens::models() {
        let checks = arbitrary(model);
        let (model, all) = (checks.model(), checks.log_likelihood(&Monitor::default()).unwrap());
        let [parameters, effects] = &checks.draws.point(model, |draws| draws[17]);
        let whole = Sweeper::new(model, false).log_likelihood(Point { parameters, effects });
        let rows = model.frequencies().into_iter().zip(all.chunks(30));
        let total: f64 = rows.map(|(weight, draws)| weight * draws[17]).sum();
        assert!((total / (whole + model.constant()) - 1.0).abs() < 1e-10, "{name}");
    }
}

/// Under a density p on the real line the mean of d ln p / dx is 0, and that of x d ln p / dx is -1.
/// The second holds on the positive numbers too, and between the zeros of an angle's density.
#[test]
fn prior_draws_follow_the_prior_density() {
    const COUNT: usize = 4000;
    for (name, model) in specimens::models() {
        let (size, mut random) = (model.parameters.len(), Random::new(6, 0));
        let mut products = vec![Vec::new(); size];
        for _ in 0..COUNT {
            let (at, mut slopes) = (model.draw_parameters(&mut random).unwrap(), vec![0.0; size]);
            model.prior.log_kernel(0..size, &at, &mut slopes);
            (0..size).for_each(|k| products[k].push(at[k] * slopes[k]));
        }
        for (parameter, products) in model.parameters.iter().zip(products) {
            let (mean, sd) = crate::math::weighted::mean_and_sd(&products, None);
            let errors = (mean + 1.0) / sd * (COUNT as f64).sqrt();
            assert!(errors.abs() < 5.0, "{name}, {}: {errors}", parameter.label);
        }
    }
}
