//! Student's t distribution, for real degrees of freedom from a half to infinity.
//!
//! With a = df/2 and x = df / (df + t^2), the probability above t > 0 is half the regularised
//! incomplete beta function I(x; a, 1/2). Its power series serves when df or x is small. Otherwise
//! the substitution x = exp(-u), with r = a - 1/4, gives
//!
//! ```text
//! B(a, 1/2) I = integral from -log x to infinity of exp(-r u) u^(-1/2) s(u) du,
//! s(u) = (sinh(u/2) / (u/2))^(-1/2),
//! ```
//!
//! and the Taylor series of s turns that into a short sum of incomplete gamma functions.

use std::f64::consts::{PI, TAU};

use super::normal;

/// From here the sum of gamma functions is good to 1e-13.
const MANY_DF: f64 = 20.0;
/// From here no double can tell the distribution from the normal.
const NORMAL_DF: f64 = 1e22;
/// The coefficients of u^2, u^4 and so on in s(u).
const SINH_SERIES: [f64; 8] = [
    -0.020833333333333332,
    0.000390625,
    -7.879670965608466e-06,
    1.6967665791721782e-07,
    -3.805064191721906e-09,
    8.748377596315407e-11,
    -2.044523359411974e-12,
    4.833351797967704e-14,
];

/// The probability of a value below `t`, with a small relative error in the lower tail.
/// It is NaN unless `df` is positive.
pub fn cdf(t: f64, df: f64) -> f64 {
    if df >= NORMAL_DF {
        return normal::cdf(t);
    }
    if t.is_nan() || df.is_nan() || df <= 0.0 {
        return f64::NAN;
    }
    let tail = Student::new(df).tail(t.abs()).probability;
    if t < 0.0 { tail } else { 1.0 - tail }
}

/// The inverse of [`cdf`]. It is infinite at 0 and 1, and NaN beyond them.
pub fn quantile(probability: f64, df: f64) -> f64 {
    if df >= NORMAL_DF {
        return normal::quantile(probability);
    }
    if !(0.0..=1.0).contains(&probability) || df.is_nan() || df <= 0.0 {
        return f64::NAN;
    }
    Student::new(df).point_with_tail(probability.min(1.0 - probability)).copysign(probability - 0.5)
}

struct Student {
    df: f64,
    /// B(df/2, 1/2).
    beta: f64,
}

/// The distribution above some t >= 0.
struct Tail {
    probability: f64,
    /// How fast the probability falls with log t, which is t times the density.
    slope: f64,
}

impl Student {
    fn new(df: f64) -> Self {
        // A difference of log gamma functions would lose digits as df grows, so B comes from the
        // integral at x = 1, after the recurrence in a has made df large enough for it.
        let (mut raised, mut above, mut below) = (df, 1.0, 1.0);
        while raised < MANY_DF {
            above *= raised + 1.0;
            below *= raised;
            raised += 2.0;
        }
        Self { df, beta: gamma_sum(raised, 0.0, 1.0, 0.0) * above / below }
    }

    fn tail(&self, t: f64) -> Tail {
        let half_df = 0.5 * self.df;
        let ratio = t / self.df.sqrt();
        let odds = ratio * ratio;
        let (depth, sine) = if odds < 1e20 {
            (libm::log1p(odds), ratio / (1.0 + odds).sqrt())
        } else {
            (2.0 * libm::log(t) - libm::log(self.df), 1.0)
        };
        // `depth` is -log x, and `sine` is the square root of 1 - x.
        let slope = libm::exp(-half_df * depth) * sine / self.beta;
        let probability = if odds >= 1.0 {
            slope / self.df * beta_series(half_df + 0.5, half_df + 1.0, 1.0 / (1.0 + odds))
        } else if self.df < MANY_DF {
            0.5 - slope * beta_series(half_df + 0.5, 1.5, sine * sine)
        } else {
            let limit = (half_df - 0.25) * depth;
            let edge = (limit / PI).sqrt() * libm::exp(-limit);
            0.5 * gamma_sum(self.df, depth, libm::erfc(limit.sqrt()), edge) / self.beta
        };
        Tail { probability, slope }
    }

    /// The t >= 0 that has `probability` above it.
    fn point_with_tail(&self, probability: f64) -> f64 {
        const MOST_ITERATIONS: usize = 20;
        let df = self.df;
        let peak = 1.0 / (df.sqrt() * self.beta);
        // Near zero the tail is too close to a half to be solved for, but its series inverts.
        let linear = (0.5 - probability) / peak;
        if linear < 1e-3 {
            return linear * (1.0 + (df + 1.0) / (6.0 * df) * linear * linear);
        }
        // Far out the tail is x^a / (df B). Nearer in, -df log x is close to a squared normal.
        let far_depth = -2.0 * (libm::log(probability) + libm::log(df * self.beta)) / df;
        if far_depth > 40.0 {
            return libm::exp(0.5 * (far_depth + libm::log(df)));
        }
        let depth = if far_depth > 1.0 {
            far_depth
        } else {
            (normal::quantile(probability) / peak).powi(2) / (TAU * df)
        };
        let mut t = (df * libm::expm1(depth)).sqrt();

        // Halley's method on the log of the tail against log t, which is smooth and concave.
        for _ in 0..MOST_ITERATIONS {
            let tail = self.tail(t);
            let elasticity = tail.slope / tail.probability;
            let newton = libm::log(tail.probability / probability) / elasticity;
            let bend = 1.0 + elasticity - (df + 1.0) * t * t / (df + t * t);
            let step = newton / (1.0 + 0.5 * newton * bend).max(0.5);
            // The tail can underflow when the probability is subnormal.
            if !step.is_finite() {
                break;
            }
            t *= libm::exp(step);
            if step.abs() < 1e-4 {
                break;
            }
        }
        t
    }
}

/// The hypergeometric series F(`above`, 1; `below`; x), for x up to a half.
fn beta_series(mut above: f64, mut below: f64, x: f64) -> f64 {
    let (mut term, mut sum) = (1.0, 1.0);
    while term > 1e-16 * sum {
        term *= x * above / below;
        sum += term;
        above += 1.0;
        below += 1.0;
    }
    sum
}

/// The module's integral from `depth`. With z = r `depth`, the sum starts from `tail`, which is
/// Gamma(1/2, z), and `edge`, which is z^(1/2) exp(-z), each over the square root of pi.
fn gamma_sum(df: f64, depth: f64, mut tail: f64, mut edge: f64) -> f64 {
    let scale = 1.0 / (0.5 * df - 0.25);
    let (mut shape, mut sum) = (0.5, tail);
    for coefficient in SINH_SERIES {
        // Gamma(s + 1, z) = s Gamma(s, z) + z^s exp(-z), twice, each time divided by r.
        for _ in 0..2 {
            tail = (shape * tail + edge) * scale;
            edge *= depth;
            shape += 1.0;
        }
        sum += coefficient * tail;
    }
    sum * (PI * scale).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn close(found: f64, expected: f64) -> bool {
        (found / expected - 1.0).abs() < 1e-10
    }

    #[test]
    fn agrees_with_scipy() {
        let probabilities = [
            (-0.3, 0.5, 0.42242957606524545),
            (-40.0, 0.7, 0.02349836693938258),
            (1.5, 2.5, 0.8760817734568519),
            (-4.4, 19.9, 0.00013956344285349941),
            (-4.4, 20.0, 0.0001381090454591019),
            (-4.5, 20.0, 0.0001093856058685913),
            (-0.01, 33.3, 0.4960404791819091),
            (-30.0, 250.0, 4.069368824099302e-85),
            (-2.0, 10000.0, 0.022763630330717714),
            (-25.0, 1e7, 3.086788615946612e-138),
            (-1.7, 1e13, 0.04456546275855859),
        ];
        for (t, df, expected) in probabilities {
            assert!(close(cdf(t, df), expected), "{t} {df}");
        }
        let quantiles = [
            (0.025, 0.5, -164.55767348048846),
            (1e-09, 0.8, -41257832420.112854),
            (0.4, 1.3, -0.3081832765664806),
            (0.975, 3.0, 3.1824463052837078),
            (0.4999, 7.0, -0.00025974603090261677),
            (0.05, 19.5, -1.7268661988837501),
            (1e-30, 45.0, -28.477644317683417),
            (0.995, 1234.5, 2.579817729733322),
            (1e-06, 1e9, -4.753424336862212),
        ];
        for (probability, df, expected) in quantiles {
            assert!(close(quantile(probability, df), expected), "{probability} {df}");
        }
    }

    #[test]
    fn one_degree_of_freedom_is_the_cauchy_distribution() {
        for t in [1e-5, 0.3, 1.0, 7.0, 1e9, 1e11, 1e200] {
            let tail = f64::atan(1.0 / t) / PI;
            assert!(close(cdf(-t, 1.0), tail) && close(quantile(tail, 1.0), -t), "{t}");
        }
    }

    #[test]
    fn the_quantile_inverts_the_cdf() {
        for df in (0..250).map(|step| 0.5 * 1.25_f64.powi(step)) {
            for probability in (0..300).map(|step| 0.5 * (-1e-5 * f64::from(step).powi(3)).exp()) {
                assert!(
                    close(cdf(quantile(probability, df), df), probability),
                    "{probability} {df}"
                );
            }
        }
    }

    #[test]
    fn the_ends_are_limits() {
        let ends = [f64::NEG_INFINITY, 0.0, f64::INFINITY];
        for df in [0.5, 30.0, 1e15, f64::INFINITY] {
            assert_eq!(ends.map(|t| cdf(t, df)), [0.0, 0.5, 1.0]);
            assert_eq!([0.0, 0.5, 1.0].map(|probability| quantile(probability, df)), ends);
            assert!(cdf(f64::NAN, df).is_nan() && quantile(1.5, df).is_nan());
            assert!(quantile(5e-324, df) < -38.0);
        }
        for df in [0.0, -1.0, f64::NAN] {
            assert!(cdf(1.0, df).is_nan() && quantile(0.3, df).is_nan());
        }
    }
}
