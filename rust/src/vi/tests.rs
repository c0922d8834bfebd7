use super::*;
use crate::ModelOptions;
use crate::math::random::Random;
use crate::model::PullBack;
use crate::model::sweep::{Point, Sweeper};
use crate::specimens::{assert_gradient, frame, models};

#[test]
fn minibatches_average_to_the_whole_likelihood_and_its_gradient() {
    let mut random = Random::new(3, 0);
    for (name, model) in models() {
        let mut draw = |length| (0..length).map(|_| 0.2 * random.normal()).collect::<Vec<f64>>();
        let [origin, at] = [(); 2].map(|()| {
            let mut point = [model.parameters.len(), model.strata().size()].map(&mut draw);
            model.locations().for_each(|own| point[0][own.reference()] += own.centre);
            point
        });
        let [origin, point] =
            [&origin, &at].map(|[parameters, effects]| Point { parameters, effects });
        let mut batches = Minibatches::new(&model, origin, 2);
        let all = |evaluate: &mut dyn FnMut(&mut [f64], &mut [f64]) -> f64| {
            let [mut gradient, mut scores] = at.each_ref().map(|own| vec![0.0; own.len()]);
            [vec![evaluate(&mut gradient, &mut scores)], gradient, scores].concat()
        };
        let parts = [0, 1]
            .map(|k| all(&mut |gradient, scores| batches.gradient(k, point, gradient, scores)));
        let pull = PullBack::of_gradient(&model);
        let whole = all(&mut |gradient, scores| {
            Sweeper::new(&model, false).gradient(&pull, point, gradient, scores)
        });
        for (k, whole) in whole.iter().enumerate() {
            let mean = 0.5 * (parts[0][k] + parts[1][k]);
            assert!(
                (mean - whole).abs() < 1e-8 * (1.0 + whole.abs()),
                "{name} {k}: {mean} {whole}"
            );
        }
    }
}

/// Each index into the parameters has moved, and W has the hypernetwork's basis.
#[test]
fn a_trained_model_has_its_exact_gradient_and_survives_a_file() {
    let slots = [("sigma".to_owned(), "net(z, hidden=3)".to_owned())].into();
    let formula = "real ~ net(x, z, hidden=[3, 2]) + s(shift, k=4) + b(se) + se + (1 + x | g)";
    let model = Model::new(formula, &frame(200), ModelOptions { slots, ..Default::default() });
    let (model, monitor) = (Arc::new(model.unwrap()), Monitor::default());
    let fit = fit_vi(&model, &ViOptions::default(), &monitor).unwrap();
    let bytes = crate::save::to_bytes(crate::save::Subject::Vi(&fit), "").unwrap();
    let crate::Loaded::Vi(fit) = crate::save::from_bytes(&bytes).unwrap().0 else { unreachable!() };

    let Search { mut marginal, point, .. } =
        Search::run(&fit.model, (Goal::Posterior, &[]), &monitor).unwrap();
    let point = point.add_scalar(0.02);
    marginal.evaluate(&point, true).unwrap();
    marginal.evaluate(&point.add_scalar(1e-6), true).unwrap();
    let gradient = marginal.evaluate(&point, true).unwrap().1;
    assert_gradient(formula, point.as_slice(), gradient.as_slice(), |moved| {
        marginal.evaluate(&moved.to_vec().into(), true).unwrap().0
    });
}
