//! Adaptive integration of a monotone function under a normal density.

use super::elementary::exp;
use super::normal;

/// The mean of a monotone `function` of a standard normal, which is taken as constant beyond `reach`.
pub(crate) fn monotone_mean(
    function: &mut impl FnMut(f64) -> [f64; 2],
    reach: f64,
    tolerance: f64,
) -> [f64; 2] {
    let [first, last] = [-reach, reach].map(|z| Knot::new(z, function));
    let inner = between(function, [first, last], tolerance);
    [0, 1].map(|k| inner[k] + first.below * (first.value[k] + last.value[k]))
}

/// A normal score, with the probability below it and a function's value there.
#[derive(Clone, Copy)]
struct Knot {
    z: f64,
    below: f64,
    value: [f64; 2],
}

impl Knot {
    fn new(z: f64, function: &mut impl FnMut(f64) -> [f64; 2]) -> Self {
        Self { z, below: normal::cdf(z), value: function(z) }
    }
}

/// The part of that mean between two knots, by Simpson's rule on halves until they are straight. A
/// monotone function lies between its values at the ends, so no step can hide from this.
fn between(
    function: &mut impl FnMut(f64) -> [f64; 2],
    [left, right]: [Knot; 2],
    tolerance: f64,
) -> [f64; 2] {
    let mass = right.below - left.below;
    let rise = (left.value[0] - right.value[0]).abs().max((left.value[1] - right.value[1]).abs());
    if mass * rise < 0.1 * tolerance || rise.is_nan() {
        return [0, 1].map(|k| 0.5 * mass * (left.value[k] + right.value[k]));
    }
    let middle = Knot::new(0.5 * (left.z + right.z), function);
    let bend = (left.value[1] + right.value[1] - 2.0 * middle.value[1]).abs();
    // A step that is centred on the middle has no bend, so a large rise is always split.
    if right.z - left.z > 0.8 || rise > 0.3 || mass * bend > 4.0 * tolerance {
        if mass < 0.1 * tolerance {
            return middle.value.map(|value| mass * value);
        }
        let halves = [[left, middle], [middle, right]].map(|h| between(function, h, tolerance));
        return [0, 1].map(|k| halves[0][k] + halves[1][k]);
    }
    let [a, b, c] = [(left, 1.0), (middle, 4.0), (right, 1.0)]
        .map(|(knot, weight)| weight * exp(-0.5 * knot.z * knot.z));
    [0, 1].map(|k| {
        mass * (a * left.value[k] + b * middle.value[k] + c * right.value[k]) / (a + b + c)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_of_any_width_has_its_exact_mean() {
        for (place, width) in [-2.0, 0.0, 0.625, 1.9]
            .into_iter()
            .flat_map(|place| [1.0, 0.3, 0.05, 1e-3, 1e-9].map(|width: f64| (place, width)))
        {
            let [found, _] =
                monotone_mean(&mut |z| [normal::cdf((place - z) / width); 2], 5.0, 1e-5);
            assert!(
                (found - normal::cdf(place / width.hypot(1.0))).abs() < 3e-5,
                "{place} {width}"
            );
        }
    }
}
