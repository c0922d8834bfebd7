use nalgebra::DVector;

use super::search::{Slab, Surface, exact_sums};
use super::*;
use crate::optim::Objective;
use crate::shrink::Units;
use crate::shrink::mixture::tests::{assert_matches_quadrature, assert_near, density, sparse};
use crate::shrink::rule::Rule;
use crate::{Monitor, NoteKind};

fn assert_derivatives<S: Slab>() {
    let ((x, se), monitor) = (sparse(300, 4), Monitor::default());
    let units = Units::new(&x[..], &se[..]).unwrap();
    let sums = |weight, scale| exact_sums::<S>(&units, weight, scale, &monitor);
    let mut surface = Surface { sums, unit: 1.0, last: None };
    for point in [[0.6, 1.0], [1.2, -3.0], [0.1, 4.0]] {
        let point = DVector::from_row_slice(&point);
        let here = surface.expand(&point, true).unwrap();
        for axis in 0..2 {
            let [up, down] = [1e-5, -1e-5].map(|step| {
                let mut moved = point.clone();
                moved[axis] += step;
                surface.expand(&moved, true).unwrap()
            });
            assert_near((up.value - down.value) / 2e-5, here.gradient[axis], 1e-4);
            let bend = (down.gradient - up.gradient) / 2e-5;
            assert_near((bend - here.curvature.column(axis)).amax(), 0.0, 1e-3);
        }
    }
}

#[test]
fn derivatives_match_finite_differences() {
    assert_derivatives::<PointNormalPrior>();
    assert_derivatives::<PointLaplacePrior>();
}

#[test]
fn posteriors_and_likelihoods_match_quadrature() {
    let normal = PointNormalPrior { null_weight: 0.6, sd: 2.0 };
    assert_matches_quadrature(&normal, 0.6, |effect| 0.4 * density(effect, 2.0));
    let laplace = PointLaplacePrior { null_weight: 0.6, scale: 1.5 };
    assert_matches_quadrature(&laplace, 0.6, |effect| 0.4 * (-effect.abs() / 1.5).exp() / 3.0);
}

#[test]
fn no_nearby_laplace_prior_is_better() {
    let ((x, se), monitor) = (sparse(2000, 5), Monitor::default());
    let units = Units::new(&x[..], &se[..]).unwrap();
    let fit = point_laplace(&units, &monitor).unwrap();
    assert!(fit.gap.unwrap() < 1e-6);
    for (by_weight, by_scale) in [(1e-3, 0.0), (-1e-3, 0.0), (0.0, 1e-3), (0.0, -1e-3)] {
        let other = PointLaplacePrior {
            null_weight: fit.prior.null_weight + by_weight,
            scale: fit.prior.scale + by_scale,
        };
        assert!(other.shrink(&units, &monitor).unwrap().loglik < fit.units.loglik);
    }
}

#[test]
fn both_ends_of_the_weight_are_reached() {
    let monitor = Monitor::default();
    let fit = |x: &[f64]| point_normal(&Units::new(x, 1.0).unwrap(), &monitor).unwrap();
    let quiet = fit(&[0.1, -0.5, 0.3, 0.0]);
    assert_eq!(quiet.prior, PointNormalPrior { null_weight: 1.0, sd: 0.0 });
    assert_eq!(quiet.notes[0].kind, NoteKind::Boundary);
    let loud = fit(&[5.0, -5.0, 5.0]);
    assert_eq!(loud.prior.null_weight, 0.0);
    assert_near(loud.prior.sd, 24f64.sqrt(), 1e-8);
}

#[test]
fn far_units_keep_their_precision() {
    let (units, monitor) = (Units::new(&[-1e4, 20.0][..], 1.0).unwrap(), Monitor::default());
    let laplace =
        PointLaplacePrior { null_weight: 0.9, scale: 2.0 }.shrink(&units, &monitor).unwrap();
    assert_near(laplace.mean[0], -9999.5, 1e-9);
    assert_near(laplace.sd[0], 1.0, 1e-9);
    let normal = PointNormalPrior { null_weight: 0.0, sd: 1.0 }.shrink(&units, &monitor).unwrap();
    assert_near(normal.mean[0], -5000.0, 1e-9);
    assert_near(normal.lfsr.unwrap()[1].ln(), crate::math::normal::log_cdf(-200f64.sqrt()), 1e-9);
}
