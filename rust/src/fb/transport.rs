//! Takes the skew out of small groups, whose effects the whitening leaves far from normal.
//!
//! It serves a first stratum of one effect. The whitening's coordinate z follows from the sampler's x by
//!
//! ```text
//! z = m + (1 + s + s^2/2) T(x),      T(x) = c0 + c1 x + c2 h + c3 x / h,      h^2 = x^2 + KNEE^2.
//! ```
//!
//! T rises, is straight in both tails, and is close to the cubic of Cornish and Fisher in between. The
//! mean m and the stretch s are linear in the parameters' coordinates. All come from each group's
//! moments by quadrature. Any such map gives the exact posterior: it affects only speed.

use crate::Result;
use crate::math::elementary::exp;
use crate::math::hermite::rule;
use crate::math::simd::{apply, vectorised};
use crate::math::vector::{combine, dot, project, sum_of_logs};

const KNEE: f64 = 4.0;
const NODES: usize = 11;
/// T's slope is at least this share of its average.
const LEAST_SLOPE: f64 = 0.15;
/// The step in a coordinate of the differences that give m and s.
const STEP: f64 = 0.01;
/// Below this sum of the groups' squared means and skewnesses, trajectories are short already.
const LEAST_MISFIT: f64 = 4.0;
/// A coordinate is left out if following it would change its precision by less than this.
const LEAST_COUPLING: f64 = 0.02;

/// The mean, the SD, the skewness and the excess kurtosis of a group's z.
type Moments = [f64; 4];

#[derive(Clone)]
pub(super) struct Transport {
    /// The columns of c, and of m at the origin.
    shape: [Vec<f64>; 4],
    means: Vec<f64>,
    /// The coordinates that m and s follow, and a column of slopes in each.
    axes: Vec<usize>,
    responses: [Vec<Vec<f64>>; 2],
    // What the latest call of `forward` passed through: the derivatives in x and in s, of z and of the
    // log Jacobian.
    by_x: [Vec<f64>; 2],
    by_stretch: [Vec<f64>; 2],
}

/// Each group's moments, from the log densities that `heights` gives at each node.
fn moments(
    nodes: &[(f64, f64)],
    mut heights: impl FnMut(f64) -> Result<Vec<f64>>,
) -> Result<Vec<Moments>> {
    let at_mode = heights(0.0)?;
    let mut sums = vec![[0.0; 5]; at_mode.len()];
    for &(z, weight) in nodes {
        let powers: [f64; 5] = std::array::from_fn(|k| weight * z.powi(k as i32));
        for ((sums, height), top) in sums.iter_mut().zip(heights(z)?).zip(&at_mode) {
            // Beyond a link's range there is no mass.
            let mass = exp((height - top).max(f64::MIN) + 0.5 * z * z);
            sums.iter_mut().zip(powers).for_each(|(sum, power)| *sum += mass * power);
        }
    }
    let standardise = |sums: [f64; 5]| {
        let [_, mean, second, third, fourth] = sums.map(|sum| sum / sums[0]);
        let variance = second - mean * mean;
        let skew = third - mean * (3.0 * variance + mean * mean);
        let peak = fourth - mean * (4.0 * skew + mean * (6.0 * variance + mean * mean));
        let all = [
            mean,
            variance.sqrt(),
            skew / (variance * variance.sqrt()),
            peak / (variance * variance) - 3.0,
        ];
        // The nodes cannot measure a group that is much narrower than their spacing.
        if variance > 0.1 { all } else { [0.0, 1.0, 0.0, 0.0] }
    };
    Ok(sums.into_iter().map(standardise).collect())
}

/// The function that gives c for some moments. It matches T's Hermite coefficients to theirs.
fn shaper(nodes: &[(f64, f64)]) -> impl Fn(&Moments) -> [f64; 4] {
    let average = |f: fn(f64, f64) -> f64| {
        nodes.iter().map(|&(x, weight)| weight * f(x, x.hypot(KNEE))).sum::<f64>()
    };
    let [level, quadratic, linear, cubic] = [
        average(|_, h| h),
        average(|x, h| h * (x * x - 1.0) / 2.0),
        average(|x, h| x / h * x),
        average(|x, h| x / h * x * (x * x - 3.0) / 6.0),
    ];
    move |&[_, sd, skewness, kurtosis]| {
        let [even, odd] =
            [skewness / 6.0 / quadratic, (kurtosis / 24.0 - skewness * skewness / 18.0) / cubic];
        let dip = even.abs() + odd * linear - odd.min(0.0) / KNEE;
        let [even, odd] = [even, odd].map(|own| own / (dip / (1.0 - LEAST_SLOPE)).max(1.0));
        [-even * level, 1.0 - odd * linear, even, odd].map(|own| sd * own)
    }
}

/// Given m in `z` and s in `z_by_stretch`, fills in z and the four derivatives.
// The outputs are separate arguments so that the compiler knows they do not overlap.
#[apply(vectorised)]
fn place(
    inputs: [&[f64]; 5],
    z: &mut [f64],
    z_by_x: &mut [f64],
    log_by_x: &mut [f64],
    z_by_stretch: &mut [f64],
    log_by_stretch: &mut [f64],
) {
    let groups = z.len();
    let [x, c0, c1, c2, c3] = inputs.map(|column| &column[..groups]);
    let (z_by_x, log_by_x) = (&mut z_by_x[..groups], &mut log_by_x[..groups]);
    let (z_by_stretch, log_by_stretch) =
        (&mut z_by_stretch[..groups], &mut log_by_stretch[..groups]);
    for g in 0..groups {
        let (h, rate) = ((x[g] * x[g] + KNEE * KNEE).sqrt(), 1.0 + z_by_stretch[g]);
        let (inverse, factor) = (1.0 / h, 0.5 * (1.0 + rate * rate));
        let (t, bell) = (x[g] * inverse, KNEE * KNEE * inverse * inverse * inverse);
        let value = c0[g] + c1[g] * x[g] + c2[g] * h + c3[g] * t;
        let slope = c1[g] + c2[g] * t + c3[g] * bell;
        let reciprocal = 1.0 / (factor * slope);
        z[g] += factor * value;
        z_by_x[g] = factor * slope;
        log_by_x[g] = bell * (c2[g] - 3.0 * c3[g] * t * inverse) * factor * reciprocal;
        z_by_stretch[g] = rate * value;
        log_by_stretch[g] = rate * slope * reciprocal;
    }
}

/// Turns `slopes` in z into those in something else, given z's and the log Jacobian's derivatives in it.
#[apply(vectorised)]
fn chain(slopes: &[f64], derivatives: &[Vec<f64>; 2], out: &mut [f64]) {
    for (((out, slope), of_z), of_log) in
        out.iter_mut().zip(slopes).zip(&derivatives[0]).zip(&derivatives[1])
    {
        *out = slope * of_z + of_log;
    }
}

impl Transport {
    /// The map, if it is worth having. `heights` gives each group's log density at some `size`
    /// coordinates for the parameters and one z for all the groups.
    pub fn fit(
        size: usize,
        mut heights: impl FnMut(&[f64], f64) -> Result<Vec<f64>>,
    ) -> Result<Option<Self>> {
        let nodes = rule(NODES);
        let origin = moments(&nodes, |z| heights(&vec![0.0; size], z))?;
        if origin
            .iter()
            .map(|[mean, _, skewness, _]| mean * mean + skewness * skewness)
            .sum::<f64>()
            < LEAST_MISFIT
        {
            return Ok(None);
        }
        let (mut axes, mut responses) = (Vec::new(), [Vec::new(), Vec::new()]);
        for axis in 0..size {
            let outer = Vec::from_iter((0..size).map(|k| STEP * f64::from(k == axis)));
            let moved = moments(&nodes, |z| heights(&outer, z))?;
            let slope = |(moved, origin): (&Moments, &Moments)| {
                [moved[0] - origin[0], moved[1] / origin[1] - 1.0]
                    .map(|change| (change / STEP).clamp(-0.3, 0.3))
                    .into()
            };
            let (means, stretches): (Vec<f64>, Vec<f64>) =
                moved.iter().zip(&origin).map::<(f64, f64), _>(slope).unzip();
            if dot(&means, &means) + 2.0 * dot(&stretches, &stretches) > LEAST_COUPLING {
                axes.push(axis);
                responses[0].push(means);
                responses[1].push(stretches);
            }
        }
        let (shapes, means) = (
            Vec::from_iter(origin.iter().map(shaper(&nodes))),
            Vec::from_iter(origin.iter().map(|own| own[0])),
        );
        Ok(Some(Self {
            shape: std::array::from_fn(|k| shapes.iter().map(|own| own[k]).collect()),
            by_x: [means.clone(), means.clone()],
            by_stretch: [means.clone(), means.clone()],
            means,
            axes,
            responses,
        }))
    }

    /// Overwrites the first groups' `z`, from their `x`. Returns the log Jacobian.
    pub fn forward(&mut self, (outer, x): (&[f64], &[f64]), z: &mut [f64]) -> f64 {
        let (followed, z) =
            (Vec::from_iter(self.axes.iter().map(|&axis| outer[axis])), &mut z[..self.means.len()]);
        let ([z_by_x, log_by_x], [stretch, log_by_stretch]) =
            (&mut self.by_x, &mut self.by_stretch);
        z.copy_from_slice(&self.means);
        stretch.fill(0.0);
        combine(z, &self.responses[0], 0, &followed);
        combine(stretch, &self.responses[1], 0, &followed);
        let [c0, c1, c2, c3] = &self.shape;
        place([x, c0, c1, c2, c3], z, z_by_x, log_by_x, stretch, log_by_stretch);
        sum_of_logs(z_by_x)
    }

    /// Turns a gradient in the latest z into one in x, and adds to that in the `outer` coordinates.
    /// `spare` is at least as long as z.
    pub fn backward(&self, (outer, inner): (&mut [f64], &mut [f64]), spare: &mut [f64]) {
        let (mut followed, groups) = (vec![0.0; self.axes.len()], self.means.len());
        let (inner, spare) = (&mut inner[..groups], &mut spare[..groups]);
        project(inner, &self.responses[0], 0, &mut followed);
        chain(inner, &self.by_stretch, spare);
        project(spare, &self.responses[1], 0, &mut followed);
        self.axes.iter().zip(followed).for_each(|(&axis, slope)| outer[axis] += slope);
        chain(inner, &self.by_x, spare);
        inner.copy_from_slice(spare);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The logarithm of a gamma variable of shape 8 about its mode, whose mean and SD follow a parameter.
    fn height(outer: f64, z: f64) -> f64 {
        let t = (z - 0.1 * outer) * (-0.05 * outer).exp() / 8f64.sqrt();
        8.0 * (t - t.exp())
    }

    #[test]
    fn it_leaves_a_skewed_density_nearly_normal() {
        let heights = |outer: &[f64], z| Ok(vec![height(outer[0], z); 50]);
        let mut transport = Transport::fit(2, heights).unwrap().unwrap();
        assert_eq!(transport.axes, [0]);
        for outer in [-1.0, 0.0, 1.0] {
            let excesses = [-2.0, -1.0, 0.0, 1.0, 2.0].map(|x| {
                let mut z = [0.0; 50];
                let log_jacobian = transport.forward((&[outer, 0.0], &[x; 50]), &mut z) / 50.0;
                height(outer, z[0]) + log_jacobian + 0.5 * x * x
            });
            // Without the map, they would be up to 0.57 apart.
            assert!(excesses.iter().all(|own| (own - excesses[2]).abs() < 0.03), "{excesses:?}");
        }
    }

    #[test]
    fn it_rises_whatever_the_moments() {
        let nodes = rule(NODES);
        let shape = shaper(&nodes);
        for [skewness, kurtosis] in [[0.0, -1.9], [0.0, 30.0], [-4.0, 5.0], [3.0, 40.0]] {
            let [_, linear, even, odd] = shape(&[0.0, 1.0, skewness, kurtosis]);
            let value = |x: f64| linear * x + even * x.hypot(KNEE) + odd * x / x.hypot(KNEE);
            let mut slopes =
                (-400..400).map(|k| value(0.25 * f64::from(k + 1)) - value(0.25 * f64::from(k)));
            assert!(slopes.all(|rise| rise > 0.249 * LEAST_SLOPE), "{skewness} {kurtosis}");
        }
    }
}
