//! Numbers that carry their derivatives to third order.
//!
//! Everything here is inlined and free of loops. The compiler therefore sees which derivatives are
//! zero by construction and which are never read, and emits the arithmetic of the rest alone.

use std::ops::{Add, Mul, Neg, Sub};

use crate::math::elementary::{exp, ln, ln_1p};

/// Repeats a statement for each ascending list of one, two or three indices below `K`.
macro_rules! each {
    ([$a:ident] $body:expr) => { each!(@ [$a] $body; []0 []1 []2 []3) };
    ([$a:ident, $b:ident] $body:expr) => {
        each!(@ [$a, $b] $body; [0]0 [0]1 [1]1 [0]2 [1]2 [2]2 [0]3 [1]3 [2]3 [3]3)
    };
    ([$a:ident, $b:ident, $c:ident] $body:expr) => {
        each!(@ [$a, $b, $c] $body;
            [0 0]0 [0 0]1 [0 1]1 [1 1]1 [0 0]2 [0 1]2 [1 1]2 [0 2]2 [1 2]2 [2 2]2
            [0 0]3 [0 1]3 [1 1]3 [0 2]3 [1 2]3 [2 2]3 [0 3]3 [1 3]3 [2 3]3 [3 3]3)
    };
    (@ $names:tt $body:expr; $([$($lower:literal)*]$highest:literal)*) => {
        $(if const { K > $highest } {
            let $names: [usize; _] = [$($lower,)* $highest];
            $body;
        })*
    };
}
pub(super) use each;

/// One derivative. Unless it is `live` it is -0, which the compiler drops from sums.
#[derive(Debug, Clone, Copy)]
struct Entry {
    value: f64,
    live: bool,
}

impl Entry {
    const ZERO: Self = Self { value: -0.0, live: false };

    #[inline(always)]
    fn new(value: f64) -> Self {
        Self { value, live: true }
    }
}

impl Add for Entry {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self { value: self.value + other.value, live: self.live | other.live }
    }
}

impl Mul for Entry {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let live = self.live & other.live;
        Self { value: if live { self.value * other.value } else { -0.0 }, live }
    }
}

/// A value with its first three derivatives in `K` variables, for `K` up to 4.
///
/// Jets add, subtract and multiply, with each other and with a number on the right.
/// [`chain`](Self::chain) applies any function whose derivatives are known.
#[derive(Debug, Clone, Copy)]
pub struct Jet<const K: usize> {
    pub value: f64,
    first: [Entry; K],
    // Only entries with ascending indices are used.
    second: [[Entry; K]; K],
    third: [[[Entry; K]; K]; K],
}

impl<const K: usize> Jet<K> {
    /// A number that no variable enters.
    #[inline(always)]
    pub fn constant(value: f64) -> Self {
        const { assert!(K <= 4, "a jet has at most four variables") };
        let mut jet = Self { value, ..const { Self::unset() } };
        each!([a] jet.first[a] = Entry::ZERO);
        each!([a, b] jet.second[a][b] = Entry::ZERO);
        each!([a, b, c] jet.third[a][b][c] = Entry::ZERO);
        jet
    }

    /// A jet whose derivatives are yet to be written. A repeated -0 would be written by a loop.
    const fn unset() -> Self {
        const BLANK: Entry = Entry { value: 0.0, live: false };
        Self { value: 0.0, first: [BLANK; K], second: [[BLANK; K]; K], third: [[[BLANK; K]; K]; K] }
    }

    /// The variables themselves, at these values.
    #[inline(always)]
    pub fn variables(values: [f64; K]) -> [Self; K] {
        let mut jets = const { [Self::unset(); K] };
        each!([a] {
            jets[a] = Self::constant(values[a]);
            jets[a].first[a] = Entry::new(1.0);
        });
        jets
    }

    /// The derivative in variable `a`.
    #[inline(always)]
    pub fn first(&self, a: usize) -> f64 {
        self.first[a].value
    }

    /// The derivative in variables `a` and `b`.
    #[inline(always)]
    pub fn second(&self, a: usize, b: usize) -> f64 {
        self.second[a.min(b)][a.max(b)].value
    }

    /// The derivative in variables `a`, `b` and `c`.
    #[inline(always)]
    pub fn third(&self, a: usize, b: usize, c: usize) -> f64 {
        let (low, high) = (a.min(b).min(c), a.max(b).max(c));
        self.third[low][a + b + c - low - high][high].value
    }

    /// f(self), given f and its first three derivatives at `self.value`.
    #[inline(always)]
    pub fn chain(self, [value, slope, bend, twist]: [f64; 4]) -> Self {
        let (slope, bend, twist) = (Entry::new(slope), Entry::new(bend), Entry::new(twist));
        let Self { first, second, third, .. } = &self;
        let mut out = Self { value, ..self };
        each!([a] out.first[a] = slope * first[a]);
        each!([a, b] out.second[a][b] = slope * second[a][b] + bend * first[a] * first[b]);
        each!([a, b, c] {
            out.third[a][b][c] = slope * third[a][b][c]
                + (twist * first[a] * first[b] + bend * second[a][b]) * first[c]
                + bend * first[a] * second[b][c]
                + bend * first[b] * second[a][c];
        });
        out
    }

    /// `self` if `condition` holds and otherwise `other`, without a branch.
    #[inline(always)]
    pub fn when(mut self, condition: bool, other: Self) -> Self {
        #[inline(always)]
        fn pick(condition: bool, own: &mut Entry, other: Entry) {
            own.value = if condition { own.value } else { other.value };
            own.live |= other.live;
        }
        self.value = if condition { self.value } else { other.value };
        each!([a] pick(condition, &mut self.first[a], other.first[a]));
        each!([a, b] pick(condition, &mut self.second[a][b], other.second[a][b]));
        each!([a, b, c] pick(condition, &mut self.third[a][b][c], other.third[a][b][c]));
        self
    }

    /// e^self, with the exponent held within 708 of zero.
    #[inline(always)]
    pub fn exp(self) -> Self {
        let value = exp(self.value);
        self.chain([value, value, value, value])
    }

    /// The logarithm, which is NaN unless the value is positive and finite.
    #[inline(always)]
    pub fn ln(self) -> Self {
        self.logarithm(self.value, ln(self.value))
    }

    /// ln(1 + self).
    #[inline(always)]
    pub fn ln_1p(self) -> Self {
        self.logarithm(1.0 + self.value, ln_1p(self.value))
    }

    /// The jet of `log`, the logarithm of an `argument` that has the derivatives of `self`.
    #[inline(always)]
    fn logarithm(self, argument: f64, log: f64) -> Self {
        let log = if (argument > 0.0) & (argument < f64::INFINITY) { log } else { f64::NAN };
        // Dividing first keeps the cube of a reciprocal from overflowing.
        (self * (1.0 / argument)).chain([log, 1.0, -1.0, 2.0])
    }

    /// ln(1 + e^self).
    #[inline(always)]
    pub fn softplus(self) -> Self {
        let Logistic { excess, success, variance, skew, .. } = Logistic::at(self.value);
        self.chain([self.value.max(0.0) + excess, success, variance, skew])
    }

    /// The logarithms of the probability whose logit this is, and of its complement.
    #[inline(always)]
    pub fn ln_probabilities(self) -> [Self; 2] {
        let Logistic { excess, success, failure, variance, skew } = Logistic::at(self.value);
        [
            self.chain([self.value.min(0.0) - excess, failure, -variance, -skew]),
            self.chain([-self.value.max(0.0) - excess, -success, -variance, -skew]),
        ]
    }
}

/// The probabilities at a logit. Both come from the smaller odds, so neither is a difference from 1.
pub(super) struct Logistic {
    /// Minus the logarithm of the larger probability.
    pub excess: f64,
    pub success: f64,
    pub failure: f64,
    /// The first derivative of `success`.
    pub variance: f64,
    /// Its second derivative.
    pub skew: f64,
}

impl Logistic {
    #[inline(always)]
    pub fn at(logit: f64) -> Self {
        Self::given(logit, Self::lesser_odds(logit))
    }

    /// The odds of the rarer outcome.
    #[inline(always)]
    pub fn lesser_odds(logit: f64) -> f64 {
        exp(-logit.abs())
    }

    #[inline(always)]
    pub fn given(logit: f64, odds: f64) -> Self {
        let likelier = 1.0 / (1.0 + odds);
        let rarer = odds * likelier;
        let (success, failure) = if logit > 0.0 { (likelier, rarer) } else { (rarer, likelier) };
        let variance = likelier * rarer;
        // The logarithm works on the bits, so only the product passes a NaN on.
        let excess = ln_1p(odds) + 0.0 * odds;
        Self { excess, success, failure, variance, skew: variance * (failure - success) }
    }
}

impl<const K: usize> Add for Jet<K> {
    type Output = Self;

    #[inline(always)]
    fn add(mut self, other: Self) -> Self {
        self.value += other.value;
        each!([a] self.first[a] = self.first[a] + other.first[a]);
        each!([a, b] self.second[a][b] = self.second[a][b] + other.second[a][b]);
        each!([a, b, c] self.third[a][b][c] = self.third[a][b][c] + other.third[a][b][c]);
        self
    }
}

impl<const K: usize> Mul for Jet<K> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let (f, g) = (&self, &other);
        let (f0, g0) = (Entry::new(f.value), Entry::new(g.value));
        let mut out = Self { value: f.value * g.value, ..self };
        each!([a] out.first[a] = f.first[a] * g0 + f0 * g.first[a]);
        each!([a, b] {
            out.second[a][b] = (f.second[a][b] * g0 + f0 * g.second[a][b])
                + (f.first[a] * g.first[b] + f.first[b] * g.first[a]);
        });
        each!([a, b, c] {
            out.third[a][b][c] = (f.third[a][b][c] * g0 + f0 * g.third[a][b][c])
                + (f.second[a][b] * g.first[c] + f.first[c] * g.second[a][b])
                + (f.second[a][c] * g.first[b] + f.first[b] * g.second[a][c])
                + (f.second[b][c] * g.first[a] + f.first[a] * g.second[b][c]);
        });
        out
    }
}

impl<const K: usize> Mul<f64> for Jet<K> {
    type Output = Self;

    #[inline(always)]
    fn mul(mut self, factor: f64) -> Self {
        self.value *= factor;
        let factor = Entry::new(factor);
        each!([a] self.first[a] = self.first[a] * factor);
        each!([a, b] self.second[a][b] = self.second[a][b] * factor);
        each!([a, b, c] self.third[a][b][c] = self.third[a][b][c] * factor);
        self
    }
}

impl<const K: usize> Add<f64> for Jet<K> {
    type Output = Self;

    #[inline(always)]
    fn add(self, term: f64) -> Self {
        Self { value: self.value + term, ..self }
    }
}

impl<const K: usize> Neg for Jet<K> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        self * -1.0
    }
}

impl<const K: usize> Sub for Jet<K> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl<const K: usize> Sub<f64> for Jet<K> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, term: f64) -> Self {
        self + -term
    }
}
