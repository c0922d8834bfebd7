use nalgebra::DVector;

use super::*;
use crate::math::random::Random;
use crate::model::Kind;
use crate::model::sweep::{Point, Sweeper};
use crate::specimens::{assert_gradient, frame, models};
use crate::{ModelOptions, family};

const GOALS: [Goal; 4] = [
    Goal::Posterior,
    Goal::Estimate(Method::Marginal),
    Goal::Estimate(Method::Ml),
    Goal::Estimate(Method::Reml),
];

#[test]
fn every_criterion_has_its_exact_gradient() {
    let (monitor, mut random) = (Monitor::default(), Random::new(1, 0));
    for (name, model) in models() {
        let has_learned_scale =
            model.parameters.iter().any(|p| matches!(p.kind, Kind::SharedScale(_)));
        for goal in &GOALS[..if has_learned_scale { 2 } else { 4 }] {
            let (mut marginal, guess) = Marginal::new(&model, (*goal, &[]), &monitor).unwrap();
            let point = marginal.criterion.point(&guess).map(|x| x + 0.05 * random.normal());
            marginal.use_nodes(if model.admits_quadrature() && *goal == GOALS[1] { 3 } else { 1 });
            marginal
                .rows
                .iter_mut()
                .filter(|_| *goal == GOALS[1])
                .for_each(|rows| rows.use_expected());
            marginal.recentre(&guess, 0.0).unwrap();
            marginal.evaluate(&point, true).unwrap();
            marginal.sharpen();
            let (_, gradient) = marginal.evaluate(&point, true).unwrap();
            assert_gradient(&name, point.as_slice(), gradient.as_slice(), |moved| {
                marginal.evaluate(&DVector::from_column_slice(moved), true).unwrap().0
            });
        }
    }
}

#[test]
fn the_search_ends_where_the_gradient_vanishes_with_the_true_curvature_and_sensitivities() {
    let monitor = Monitor::default();
    for (name, model) in models() {
        let Search { mut marginal, point, converged, .. } =
            Search::run(&model, (GOALS[1], &[]), &monitor).unwrap();
        let steepest = marginal.evaluate(&point, true).unwrap().1.amax();
        assert!(converged && steepest < 1e-4, "{name} {converged} {steepest}");
        let local = marginal.local(&point).unwrap();
        for index in 0..point.len() {
            let [above, below] = [1e-4, -1e-4].map(|step| {
                let mut moved = point.clone();
                moved[index] += step;
                let gradient = marginal.evaluate(&moved, true).unwrap().1;
                (
                    gradient,
                    DVector::from(
                        marginal.conditional(&marginal.criterion.parameters(&moved)).unwrap().0,
                    ),
                )
            });
            let error = (below.0 - above.0) / 2e-4 - local.curvature.column(index);
            assert!(error.amax() < 2e-4 * local.curvature.amax(), "{name} {index}");
            let error = (above.1 - below.1) / 2e-4 - local.sensitivity.row(index).transpose();
            assert!(error.amax() < 2e-4 * (1.0 + local.sensitivity.amax()), "{name} {index}");
        }
    }
}

/// Groups of five rows make the determinant's share large.
#[test]
fn the_closed_form_gives_the_curvature_that_differences_do() {
    let (monitor, frame) = (Monitor::default(), frame(300));
    let outcomes = [
        ("flag", "bernoulli"),
        ("count", "poisson"),
        ("sparse", "negative_binomial"),
        ("positive", "gamma"),
        ("sparse", "tweedie"),
    ];
    for ((outcome, name), groups) in
        outcomes.into_iter().flat_map(|own| [(own, ""), (own, "+ (1 | g:h)")])
    {
        let options = ModelOptions {
            family: family::named(name).unwrap(),
            weights: Some("w".into()),
            ..ModelOptions::default()
        };
        let model =
            Model::new(&format!("{outcome} ~ x + z + shift + se {groups}"), &frame, options)
                .unwrap();
        let Search { mut marginal, point, .. } =
            Search::run(&model, (GOALS[1], &[]), &monitor).unwrap();
        assert!(model.has_closed_curvature());
        marginal.sharpen();
        marginal.recentre(&marginal.criterion.parameters(&point), 0.0).unwrap();
        let closed = marginal.free_block(&point, true).unwrap();
        for k in 0..closed.ncols() {
            let [above, below] = [1e-4, -1e-4].map(|step| {
                let mut moved = point.clone();
                moved[k] += step;
                marginal.evaluate(&moved, false).unwrap().1.rows(0, closed.nrows()).into_owned()
            });
            let error = (below - above) / 2e-4 - closed.column(k);
            assert!(error.amax() < 2e-5 * closed[(k, k)], "{name} {groups} {k} {error}");
        }
    }
}

/// At the maximum of a nearly balanced model, the observed and the expected information agree.
#[test]
fn the_average_information_is_close_to_the_curvature() {
    let model = Model::new("real ~ x + (1 | g)", &frame(3000), ModelOptions::default()).unwrap();
    let monitor = Monitor::default();
    let Search { mut marginal, point, .. } =
        Search::run(&model, (GOALS[2], &[]), &monitor).unwrap();
    let (block, slopes) =
        (marginal.free_block(&point, false).unwrap(), marginal.informed_slopes(&point).unwrap());
    let exact = marginal.local(&point).unwrap().curvature;
    let error = (marginal.assemble(&block, &slopes) - &exact)
        .map_with_location(|i, j, entry| entry / (exact[(i, i)] * exact[(j, j)]).sqrt());
    assert!(error.amax() < 0.01, "{error}");
}

#[test]
fn sufficient_statistics_give_what_the_rows_give() {
    let monitor = Monitor::default();
    for (name, model) in models().iter().filter(|(_, model)| model.is_conjugate(&model.prior)) {
        let (mut exact, guess) = Marginal::new(model, (GOALS[0], &[]), &monitor).unwrap();
        let mut on_rows = Marginal::on_statistics(model, exact.statistics(), &monitor);
        (on_rows.exact, on_rows.rows) =
            (None, Some(Box::new(Laplace::new(Sweeper::new(model, true), false))));
        let point = exact.criterion.point(&guess).add_scalar(0.1);
        let [exact, on_rows] =
            [&mut exact, &mut on_rows].map(|side| side.evaluate(&point, true).unwrap());
        assert!(
            (exact.0 - on_rows.0).abs() < 1e-9 && (exact.1 - on_rows.1).amax() < 1e-8,
            "{name}"
        );
    }
}

/// For Gaussian outcomes, holding the working model still while a spread or a correlation moves must
/// give the same derivative as making a new one.
#[test]
fn the_determinant_follows_gaussian_weights_exactly() {
    let monitor = Monitor::default();
    let is_linear = |model: &Model| {
        model
            .predictors
            .iter()
            .all(|p| p.curves.is_empty() && (p.slot.role == Role::Location || p.effects.is_empty()))
    };
    let chosen = models()
        .into_iter()
        .filter(|(_, model)| Working::tilted(model).next().is_some() && is_linear(model));
    let mut count = 0;
    for (name, model) in chosen {
        let Search { mut marginal, point, .. } =
            Search::run(&model, (GOALS[3], &[]), &monitor).unwrap();
        let point = point.add_scalar(0.05);
        let mut afresh = |point: &DVector<f64>| {
            marginal.recentre(&marginal.criterion.parameters(point), 0.0).unwrap();
            marginal.sharpen();
            marginal.evaluate(point, true).unwrap()
        };
        let gradient = afresh(&point).1;
        assert_gradient(&name, point.as_slice(), gradient.as_slice(), |moved| {
            afresh(&DVector::from_column_slice(moved)).0
        });
        count += 1;
    }
    assert_eq!(count, 4);
}

/// With hundreds of rows a group, Laplace's error is far below any term that could be left out.
#[test]
fn laplace_agrees_with_quadrature_across_shards() {
    let options =
        ModelOptions { family: family::named("poisson").unwrap(), ..ModelOptions::default() };
    let model = Model::new("count ~ x + b(x) + (1 | g)", &frame(20_000), options).unwrap();
    let monitor = Monitor::default();
    let Search { mut marginal, point, .. } =
        Search::run(&model, (GOALS[2], &[]), &monitor).unwrap();
    let at = marginal.criterion.parameters(&point);
    let laplace = marginal.likelihood(&at, &mut at.clone()).unwrap();
    let (modes, factor) = marginal.conditional(&at).unwrap();
    let (mut sweeper, tau) = (Sweeper::new(&model, false), at[model.effects[0].scale]);
    let mut joint = |effects: &[f64]| {
        let prior: f64 = effects.iter().map(|effect| -0.5 * (effect / tau).powi(2)).sum();
        prior + sweeper.log_likelihood(Point { parameters: &at, effects })
    };
    let top = joint(&modes);
    let mut quadrature = top;
    for group in 0..modes.len() {
        let (mut anchors, step) = (modes.clone(), 0.5 * tau / factor.pivots[group].sqrt());
        let heights = (-16..=16).map(|node| {
            anchors[group] = modes[group] + step * f64::from(node);
            (joint(&anchors) - top).exp()
        });
        quadrature += (heights.sum::<f64>() * step / (tau * std::f64::consts::TAU.sqrt())).ln();
    }
    assert!((laplace - quadrature).abs() < 1e-3, "{laplace} {quadrature}");
}
