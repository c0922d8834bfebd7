//! Gauss-Hermite quadrature.

use nalgebra::DMatrix;

/// The nodes and weights of the rule for a standard normal. The nodes are the eigenvalues of the
/// polynomials' recurrence (Golub and Welsch 1969). Christoffel's formula keeps tiny weights accurate.
pub(crate) fn rule(count: usize) -> Vec<(f64, f64)> {
    let recurrence = DMatrix::from_fn(count, count, |i, j| {
        f64::from(i.abs_diff(j) == 1) * (i.max(j) as f64).sqrt()
    });
    let weight = |node: f64| {
        let (mut earlier, mut current, mut squares) = (0.0, 1.0, 0.0);
        for degree in 0..count {
            squares += current * current;
            (earlier, current) = (
                current,
                (node * current - (degree as f64).sqrt() * earlier) / (degree as f64 + 1.0).sqrt(),
            );
        }
        1.0 / squares
    };
    recurrence.symmetric_eigenvalues().iter().map(|&node| (node, weight(node))).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn rules_give_the_normal_moments() {
        for count in [4, 7, 15, 100] {
            for (power, expected) in [(0, 1.0), (1, 0.0), (2, 1.0), (4, 3.0), (6, 15.0)] {
                let moment: f64 =
                    super::rule(count).iter().map(|(node, weight)| weight * node.powi(power)).sum();
                assert!((moment - expected).abs() < 1e-11, "{count} {power}");
            }
        }
    }
}
