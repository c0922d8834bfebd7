//! A stand-in for a costly density of few coordinates: the sum of its slices along the axes.
//!
//! The coordinates are whitened already, so what is left is mostly each one's own skew and tails.
//! Each slice is a cubic Hermite spline through the density's values and slopes.

use crate::hmc::Density;

const SPACING: f64 = 1.0;
/// The knots on each side of the origin. A slice goes on beyond them as a straight line, which is no
/// lighter a tail than a log-concave density has.
const REACH: usize = 5;
const KNOTS: usize = 2 * REACH + 1;
/// A chain sticks where the density is far above its outline. This much in the logarithm is allowed at
/// the corners of a square in each pair of axes, which are this far out on both.
const MOST_EXCESS: f64 = 0.5;
const CORNER: f64 = 2.0;
/// With more coordinates than this, their interactions add up to too much.
pub(super) const MOST_AXES: usize = 8;

/// For each axis, the value and the slope at each knot.
pub(super) struct Outline(Vec<[[f64; 2]; KNOTS]>);

impl Outline {
    /// `None` if the outline would be a poor likeness.
    pub fn of(density: &mut impl Density) -> Option<Self> {
        let (outline, size) = (Self::slices(density)?, density.dimension());
        let mut unused = vec![0.0; size];
        let mut excess = |moves: &[(usize, f64)]| {
            let mut position = vec![0.0; size];
            moves.iter().for_each(|&(axis, sign)| position[axis] = sign * CORNER);
            density.log_density(&position, &mut unused)
                - outline.log_density(&position, &mut unused)
        };
        let (centre, ends) = (excess(&[]), |axis| [(axis, -1.0), (axis, 1.0)]);
        let mut corners = (0..size)
            .flat_map(ends)
            .flat_map(|first| (0..first.0).flat_map(ends).map(move |second| [first, second]));
        corners.all(|corner| excess(&corner) - centre < MOST_EXCESS).then_some(outline)
    }

    /// `None` unless `density` is finite at every knot, and falling at the outer ones.
    fn slices(density: &mut impl Density) -> Option<Self> {
        let size = density.dimension();
        let mut gradient = vec![0.0; size];
        let slice = |axis: usize| {
            let knots: [[f64; 2]; KNOTS] = std::array::from_fn(|knot| {
                let mut position = vec![0.0; size];
                position[axis] = (knot as f64 - REACH as f64) * SPACING;
                [density.log_density(&position, &mut gradient), gradient[axis] * SPACING]
            });
            let is_proper = knots[0][1] > 0.0 && knots[KNOTS - 1][1] < 0.0;
            (is_proper && knots.as_flattened().iter().all(|x| x.is_finite())).then_some(knots)
        };
        (0..size).map(slice).collect::<Option<_>>().map(Self)
    }

    /// As [`Density::log_density`].
    pub fn log_density(&self, position: &[f64], gradient: &mut [f64]) -> f64 {
        let along = |((knots, x), slope): ((&[[f64; 2]; KNOTS], &f64), &mut f64)| {
            let place = x / SPACING + REACH as f64;
            let inside = place.clamp(0.0, (KNOTS - 1) as f64);
            let cell = (inside as usize).min(KNOTS - 2);
            let (t, [start, leaving], [end, arriving]) =
                (inside - cell as f64, knots[cell], knots[cell + 1]);
            let cubic = leaving + arriving - 2.0 * (end - start);
            let square = end - start - leaving - cubic;
            let rate = leaving + t * (2.0 * square + 3.0 * t * cubic);
            *slope = rate / SPACING;
            start + t * (leaving + t * (square + t * cubic)) + rate * (place - inside)
        };
        self.0.iter().zip(position).zip(gradient).map(along).sum()
    }
}
