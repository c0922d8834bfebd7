//! The quantiles of a new observation whose predictors are uncertain: the family's distribution
//! function is averaged over them by quadrature, and then inverted.

use std::convert::Infallible;
use std::sync::LazyLock;

use crate::family::{Family, Link, Role};
use crate::math::bell::Bell;
use crate::math::elementary::{exp, ln};
use crate::math::monotone::monotone_mean;
use crate::math::{hermite, normal, root};

/// The most nodes of a Gauss-Hermite rule over the location, and over another slot.
const MOST_NODES: usize = 40;
const MOST_OTHER_NODES: usize = 15;
/// The error that is allowed in a tail's probability, as a share of it.
const TOLERANCE: f64 = 2e-3;
/// A predictor at which a probability is 0, or a shape endless, to rounding.
const FAR: f64 = 40.0;

static RULES: LazyLock<Vec<Vec<(f64, f64)>>> =
    LazyLock::new(|| (1..=MOST_NODES).map(hermite::rule).collect());

/// The point of `bell` that has the normal score `z`. Wallace's (1959) approximation is within about
/// 1% of Student's quantiles from 3 degrees of freedom on.
pub(super) fn at_score(Bell { centre, scale, df }: Bell, z: f64) -> f64 {
    if df > 1e4 {
        return centre + scale * z;
    }
    let df = df.max(3.0);
    let stretched = z * (8.0 * df + 3.0) / (8.0 * df + 1.0);
    centre + scale * (df * (exp(stretched * stretched / df) - 1.0)).sqrt().copysign(z)
}

/// The lowest and the highest predictor that keep mu inside its range.
pub(super) fn walls(family: &dyn Family) -> [f64; 2] {
    let (link, (low, high)) = (family.slots()[0].link, family.range());
    [
        if low > link.range().0 { link.apply(low + 1e-100) } else { f64::NEG_INFINITY },
        if high < link.range().1 { link.apply(high - 1e-12) } else { f64::INFINITY },
    ]
}

/// One row's distribution, with room for the next row's.
pub(super) struct Mixture<'a> {
    family: &'a dyn Family,
    /// The probability beyond each end of the interval, and the upper end's normal score.
    tail: f64,
    z: f64,
    walls: [f64; 2],
    size: f64,
    location: Bell,
    /// Nodes, each a weight and then every slot's predictor. The location is too wide for a rule at
    /// the `wide` ones, and is integrated adaptively there.
    nodes: Vec<f64>,
    wide: Vec<f64>,
    others: Vec<f64>,
    eta: Vec<f64>,
}

impl<'a> Mixture<'a> {
    pub fn new(family: &'a dyn Family, level: f64) -> Self {
        let tail = 0.5 - 0.5 * level;
        Self {
            family,
            tail,
            z: -normal::quantile(tail),
            walls: walls(family),
            size: 1.0,
            location: Bell::normal(0.0, 0.0),
            nodes: Vec::new(),
            wide: Vec::new(),
            others: Vec::new(),
            eta: vec![0.0; family.slots().len()],
        }
    }

    /// The location's predictor `eta`, moved to where mu is inside its range.
    pub fn inside(&self, eta: f64) -> f64 {
        eta.clamp(self.walls[0], self.walls[1])
    }

    /// The central interval for a row of this `size`. The slots' predictors are independent `bells`,
    /// and `temper` bounds the error of each but the location's.
    pub fn interval(
        &mut self,
        size: f64,
        bells: &[Bell],
        temper: impl Fn(Role, f64) -> f64,
    ) -> [f64; 2] {
        (self.size, self.location) = (size, bells[0]);
        self.cross_others(bells, temper);
        self.cross_location();
        self.eta.iter_mut().zip(bells).for_each(|(eta, bell)| *eta = bell.centre);
        let [mean, variance, slope] = self.core(bells[0].centre);
        let variance = variance + (slope * bells[0].scale).powi(2);
        [(self.tail, -self.z), (1.0 - self.tail, self.z)].map(|target| {
            if self.family.admits(0.5, size) {
                self.continuous_quantile(target, [mean, variance])
            } else {
                self.count_quantile(target, [mean, variance])
            }
        })
    }

    /// The nodes that average a normal distribution function over a normal shift of `ratio` times its
    /// SD. The error of n nodes falls as (ratio^2 / (1 + ratio^2))^n.
    fn nodes_for(&self, ratio: f64) -> usize {
        let digits = 4.3 + 0.5 * self.z * self.z;
        ((digits / ln(1.0 + 1.0 / (ratio * ratio).max(1e-30))) as usize).saturating_add(1)
    }

    /// Fills `others` with the product of a rule for each slot but the location.
    fn cross_others(&mut self, bells: &[Bell], temper: impl Fn(Role, f64) -> f64) {
        self.others.clear();
        self.others.push(1.0);
        self.others.extend(bells.iter().map(|bell| bell.centre));
        for (k, (bell, slot)) in bells.iter().zip(self.family.slots()).enumerate().skip(1) {
            let error = |z| temper(slot.role, at_score(Bell { centre: 0.0, ..*bell }, z));
            // A spread moves an end by its score. A shape acts as a variance, or less.
            let leverage = self.z.max(1.0) * if slot.role == Role::Spread { 1.0 } else { 0.5 };
            let count = self.nodes_for(leverage * error(2.0) / 2.0).min(MOST_OTHER_NODES);
            let length = self.others.len();
            for &(z, weight) in &RULES[count - 1] {
                let first = self.others.len();
                self.others.extend_from_within(..length);
                for node in self.others[first..].chunks_mut(bells.len() + 1) {
                    node[0] *= weight;
                    node[k + 1] += error(z);
                }
            }
            self.others.drain(..length);
        }
    }

    /// Crosses each of the `others` with as fine a rule over the location as its noise needs.
    fn cross_location(&mut self) {
        let (others, location) = (std::mem::take(&mut self.others), self.location);
        let (least, sd) =
            (1e-2 * TOLERANCE * self.tail, (at_score(location, 2.5) - location.centre) / 2.5);
        self.nodes.clear();
        self.wide.clear();
        for other in others.chunks(self.eta.len() + 1).filter(|other| other[0] > least) {
            self.eta.copy_from_slice(&other[1..]);
            let sharpness = [-2.0, 2.0].map(|z| self.sharpness(location.centre + z * sd));
            let count = self.nodes_for(sd * sharpness[0].max(sharpness[1]));
            let Some(rule) = RULES.get(count - 1) else {
                self.wide.extend(other);
                continue;
            };
            for &(z, weight) in rule.iter().filter(|(_, weight)| weight * other[0] > least) {
                self.nodes.extend([weight * other[0], self.inside(at_score(location, z))]);
                self.nodes.extend(&other[2..]);
            }
        }
        self.others = others;
    }

    /// The mean, the variance and the mean's slope at this `location` and the other slots in `eta`.
    /// Extra zeros and heavy tails are left out: they add variance, but do not blur the rest.
    fn core(&mut self, location: f64) -> [f64; 3] {
        for (eta, slot) in self.eta.iter_mut().zip(self.family.slots()) {
            match slot.name {
                "pi" => *eta = -FAR,
                "nu" => *eta = FAR,
                _ => {}
            }
        }
        self.eta[0] = self.inside(location);
        let [mean, variance] = self.family.moments(self.size, &self.eta);
        let (_, slope) = self.family.slots()[0].link.invert(self.eta[0]);
        let is_counted = self.family.size() == crate::family::Size::Trials;
        [mean, variance, if is_counted { self.size * slope } else { slope }]
    }

    /// The reciprocal of the change in the location's predictor that moves the outcome by its SD.
    fn sharpness(&mut self, location: f64) -> f64 {
        let [_, variance, slope] = self.core(location);
        let bend = f64::from(self.family.slots()[0].link != Link::Identity);
        (slope / variance.sqrt()).max(bend)
    }

    /// P(Y < y) and P(Y <= y).
    fn tails(&mut self, y: f64) -> [f64; 2] {
        let (mut sums, width) = ([0.0; 2], self.eta.len() + 1);
        let mut add = |weight: f64, tails: [f64; 2]| {
            sums = [0, 1].map(|k| sums[k] + weight * tails[k]);
        };
        for node in self.nodes.chunks_exact(width) {
            add(node[0], self.family.tails(y, self.size, &node[1..]));
        }
        let mut eta = std::mem::take(&mut self.eta);
        for node in self.wide.chunks_exact(width) {
            eta.copy_from_slice(&node[1..]);
            let mut at = |z: f64| {
                eta[0] = self.inside(at_score(self.location, z).clamp(-1e300, 1e300));
                self.family.tails(y, self.size, &eta)
            };
            let tolerance = 0.25 * TOLERANCE * self.tail / node[0].sqrt();
            add(node[0], monotone_mean(&mut at, self.z + 3.0, tolerance));
        }
        self.eta = eta;
        sums
    }

    /// The least count with `probability` at or below it.
    fn count_quantile(&mut self, (probability, z): (f64, f64), [mean, variance]: [f64; 2]) -> f64 {
        let (mut low, mut high) = (0.0, (self.size * self.family.range().1).min(1e300));
        // Cornish and Fisher's start, with the skewness of a binomial or a negative binomial count.
        let skew = (2.0 * variance / mean - 1.0).min(2.0 * variance.sqrt());
        let mut guess = mean + z * variance.sqrt() + skew * (z * z - 1.0) / 6.0;
        for step in 0..400 {
            let count = (guess + 0.5).floor().max(low).min(high);
            if low >= high * (1.0 - 1e-12) {
                return count;
            }
            let [below, up_to] = self.tails(count);
            match (probability <= below, probability <= up_to) {
                (true, _) => high = count - 1.0,
                (_, true) => return count,
                _ => low = count + 1.0,
            }
            // Newton's step on the normal scores, while that is making headway.
            let [from, to] = [below, up_to].map(normal::quantile);
            guess = count + 0.5 + (z - to) / (to - from);
            if !guess.is_finite() || step > 6 {
                guess = if step == 0 { count } else { (low * high + 0.25).sqrt().max(0.1 * high) };
            }
            guess = guess.min((count + 1.0) * if step > 6 { count + 8.0 } else { 8.0 });
        }
        low
    }

    /// The value with `probability` below it, sought on a scale where the support has no ends.
    fn continuous_quantile(&mut self, (_, z): (f64, f64), [mean, variance]: [f64; 2]) -> f64 {
        let (family, size) = (self.family, self.size);
        let link = match [-1.0, 2.0].map(|y| family.admits(y, size)) {
            [true, _] => Link::Identity,
            [_, true] => Link::Log,
            _ => Link::Logit,
        };
        if link == Link::Log && family.admits(0.0, size) && self.tails(0.0)[1] >= normal::cdf(z) {
            return 0.0;
        }
        let centre = link.apply(mean);
        let spread = variance.sqrt() / link.invert(centre).1;
        let (start, spread, ends) = match link {
            Link::Identity => (centre + z * spread, spread, [-1e300, 1e300]),
            Link::Log => {
                let variance = (spread * spread).ln_1p();
                (centre - 0.5 * variance + z * variance.sqrt(), variance.sqrt(), [-700.0, 700.0])
            }
            _ => (centre + z * spread.min(3.0), spread.min(3.0), [-700.0, 36.0]),
        };
        let miss = |x: f64| {
            let below = self.tails(link.invert(x).0)[1];
            let miss = normal::quantile(below.clamp(1e-300, 1f64.next_down())) - z;
            if miss.abs() < 0.25 * TOLERANCE { 0.0 } else { miss }
        };
        link.invert(rising_root(miss, (start, spread), ends)).0
    }
}

/// Where a rising `function`, with a slope of about 1 / `spread` near `start`, is 0; or else an end.
fn rising_root(
    mut function: impl FnMut(f64) -> f64,
    (start, spread): (f64, f64),
    [low, high]: [f64; 2],
) -> f64 {
    let (start, mut reach) = (start.max(low).min(high), spread.max(1e-15 * start.abs()));
    let mut latest = (start, function(start));
    for _ in 0..200 {
        let next = (latest.0 - reach * latest.1).clamp(low, high);
        if next == latest.0 || next.is_nan() {
            break;
        }
        let next = (next, function(next));
        if next.1 * latest.1 < 0.0 {
            let function = |x| Ok::<_, Infallible>(function(x));
            let Ok(root) = root::find(function, [latest, next], 1e-6 * spread);
            return root;
        }
        let secant = (next.0 - latest.0) / (next.1 - latest.1);
        reach = if secant > 0.0 { secant.min(8.0 * reach) } else { 8.0 * reach };
        latest = next;
    }
    latest.0
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::family::named;
    use crate::math::random::Random;

    /// Each end has the right share of simulated values beyond it, from narrow predictors to wide.
    #[test]
    fn intervals_agree_with_simulation() {
        const DRAWS: usize = 60_000;
        let cases: [(&str, f64, &[f64]); 16] = [
            ("bernoulli", 1.0, &[-3.9]),
            ("binomial", 20.0, &[-1.0]),
            ("binomial", 1e5, &[0.5]),
            ("poisson", 1.0, &[1.0]),
            ("poisson", 1.0, &[9.0]),
            ("negative_binomial", 1.0, &[3.0, 0.5]),
            ("zero_inflated_poisson", 1.0, &[7.0, -1.0]),
            ("hurdle_negative_binomial", 1.0, &[0.0, 1.0, -5.0]),
            ("beta_binomial", 30.0, &[0.5, 2.0]),
            ("gamma", 1.0, &[-20.0, -1.0]),
            ("gamma", 1.0, &[2.0, 8.0]),
            ("beta", 1.0, &[-1.0, 3.0]),
            ("student_t", 1.0, &[1e3, -2.0, 0.3]),
            ("student_t", 1.0, &[0.0, 1.0, 2.0]),
            ("tweedie", 1.0, &[0.0, 0.5, 0.0]),
            ("tweedie", 1.0, &[3.0, -1.0, 0.5]),
        ];
        let spreads = [(0.0, 0.0, 1e9), (0.1, 0.1, 1e9), (0.4, 0.5, 6.0), (2.0, 0.2, 1e9)];
        let mut random = Random::new(1, 0);
        for ((name, size, centres), (sd, other, df)) in
            cases.into_iter().flat_map(|case| spreads.map(|spread| (case, spread)))
        {
            let family = named(name).unwrap();
            let mut bells: Vec<_> = centres.iter().map(|&at| Bell::normal(at, other)).collect();
            bells[0] = Bell { centre: centres[0], scale: sd, df };
            let mut draw = |_| {
                let mut eta: Vec<f64> =
                    centres.iter().map(|at| at + other * random.normal()).collect();
                eta[0] = centres[0] + sd * random.normal() * exp(-0.5 * random.ln_gamma(0.5 * df));
                family.simulate(size, &eta, &mut random)
            };
            let values: Vec<f64> = (0..DRAWS).map(&mut draw).collect();
            for level in [0.5, 0.95, 0.995] {
                let ends = Mixture::new(&*family, level).interval(size, &bells, |_, error| error);
                for (end, target) in ends.into_iter().zip([0.5 - 0.5 * level, 0.5 + 0.5 * level]) {
                    let share = |count: usize| count as f64 / DRAWS as f64;
                    let below = share(values.iter().filter(|y| **y < end).count());
                    let up_to = share(values.iter().filter(|y| **y <= end).count());
                    let slack = 4.0 * (target * (1.0 - target) / DRAWS as f64).sqrt();
                    assert!(
                        below - slack < target && target < up_to + slack,
                        "{name} {centres:?} {sd} {target}: {end} has {below} to {up_to}"
                    );
                }
            }
        }
    }
}
