use super::*;

/// One row's full log density, and its derivatives by slot.
fn row(family: &dyn Family, y: f64, size: f64, eta: &[f64]) -> (f64, Vec<[f64; 3]>) {
    let empty = || Buffer::filled(0.0);
    let mut out = vec![Derivatives { first: empty(), second: empty(), third: empty() }; eta.len()];
    let eta: Vec<Buffer> = eta.iter().map(|&value| Buffer::filled(value)).collect();
    let rows = Rows { y: &[y], size: &[size], weight: &[1.0] };
    let value = family.evaluate(rows, &eta, true, &mut out) + family.constant(y, size);
    (value, out.iter().map(|slot| [slot.first[0], slot.second[0], slot.third[0]]).collect())
}

#[test]
fn derivatives_match_finite_differences() {
    let cases: [(&dyn Family, f64, f64); 7] = [
        (&Gaussian, 0.4, 1.0),
        (&KnownErrors, -1.2, 3.0),
        (&Bernoulli, 1.0, 1.0),
        (&Binomial, 3.0, 11.0),
        (&Poisson, 4.0, 1.0),
        (&NegativeBinomial, 0.0, 1.0),
        (&NegativeBinomial, 23.0, 1.0),
    ];
    for (family, y, size) in cases {
        for point in [[-3.0, -1.0], [0.3, 0.2], [2.5, 6.0]] {
            let eta = &point[..family.slots().len()];
            let (_, derivatives) = row(family, y, size, eta);
            for (slot, exact) in derivatives.iter().enumerate() {
                let moved = |step: f64| {
                    let mut eta = eta.to_vec();
                    eta[slot] += step;
                    let (value, derivatives) = row(family, y, size, &eta);
                    [value, derivatives[0][0], derivatives[0][1]]
                };
                for (order, exact) in exact.iter().enumerate() {
                    let numeric = (moved(1e-5)[order] - moved(-1e-5)[order]) / 2e-5;
                    let error = (numeric - exact).abs() / (1.0 + exact.abs());
                    assert!(error < 1e-7, "{family:?} {eta:?} slot {slot} order {order}");
                }
            }
        }
    }
}

#[test]
fn densities_have_unit_mass_and_the_stated_moments() {
    let mean = 1.3f64.exp();
    let p = mean / (1.0 + mean);
    let cases: [(&dyn Family, _, &[f64], _); 6] = [
        (&Gaussian, 1.0, &[1.3, 0.7], [1.3, 1.4f64.exp()]),
        (&KnownErrors, 0.25, &[1.3], [1.3, 4.0]),
        (&Bernoulli, 1.0, &[1.3], [p, p * (1.0 - p)]),
        (&Binomial, 9.0, &[1.3], [9.0 * p, 9.0 * p * (1.0 - p)]),
        (&Poisson, 1.0, &[1.3], [mean, mean]),
        (&NegativeBinomial, 1.0, &[1.3, 0.7], [mean, mean + mean * mean / 0.7f64.exp()]),
    ];
    for (family, size, eta, [mean, variance]) in cases {
        // On a normal density this wide, the sum over integers is the integral to rounding.
        let values = (-50..300).map(f64::from).filter(|&y| family.admits(y, size));
        let moment = |power| -> f64 {
            values.clone().map(|y| row(family, y, size, eta).0.exp() * (y - mean).powi(power)).sum()
        };
        assert!((moment(0) - 1.0).abs() < 1e-12 && moment(1).abs() < 1e-11, "{family:?}");
        assert!((moment(2) - variance).abs() < 1e-10, "{family:?}");
    }
}

#[test]
fn the_negative_binomial_tends_smoothly_to_the_poisson() {
    let eta = 5f64.ln();
    let limit = row(&Poisson, 7.0, 1.0, &[eta]).0;
    assert!((limit + 2.259_096).abs() < 1e-6);
    for power in 2..=18 {
        let phi = 10f64.powi(power);
        let (value, derivatives) = row(&NegativeBinomial, 7.0, 1.0, &[eta, phi.ln()]);
        // The first term of the expansion in 1 / phi is ((y - mu)^2 - y) / (2 phi).
        let (leading, rest) = (-1.5 / phi, 20.0 / (phi * phi) + 1e-13);
        assert!((value - limit - leading).abs() < rest, "{phi}");
        assert!((derivatives[1][0] + leading).abs() < rest, "{phi}");
    }
}
