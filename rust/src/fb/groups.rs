//! One stratum's effects from standard normal coordinates, several groups at a time.
//!
//! A group with information A and a score s at zero has, under the working model,
//!
//! ```text
//! H = I + Lambda' A Lambda = L L',   y = L^-1 Lambda' s,   v = L^-T (y + z),   u = Lambda v,
//! ```
//!
//! and the log density gains -v'v / 2 - ln det L. This is the centred form where the data dominate
//! and the non-centred one where the prior does, and nothing divides by Lambda. The derivative of
//! the Cholesky factor follows Murray (2016).

// Plain counted loops are the ones that the compiler unrolls into vector code.
#![allow(clippy::needless_range_loop)]

use std::ops::{Add, Mul, Range, Sub};

use nalgebra::DMatrix;

use crate::family::pair;
use crate::limits::EFFECTS;
use crate::math::elementary::Products;
use crate::math::simd::{LANES, apply, vectorised};
use crate::math::vector::total;

/// One number for each of several groups.
#[derive(Clone, Copy)]
struct Lanes([f64; LANES]);

const ZERO: Lanes = Lanes([0.0; LANES]);

macro_rules! by_lane {
    ($($name:ident $method:ident),*) => {$(
        impl $name for Lanes {
            type Output = Self;

            #[inline(always)]
            fn $method(mut self, other: Self) -> Self {
                for lane in 0..LANES {
                    self.0[lane] = self.0[lane].$method(other.0[lane]);
                }
                self
            }
        }
    )*};
}
by_lane!(Add add, Sub sub, Mul mul);

impl Lanes {
    #[inline(always)]
    fn all(value: f64) -> Self {
        Self([value; LANES])
    }

    #[inline(always)]
    fn map(mut self, function: impl Fn(f64) -> f64) -> Self {
        for lane in 0..LANES {
            self.0[lane] = function(self.0[lane]);
        }
        self
    }
}

/// Some adjacent groups, out of `all`. Lanes past the last group are zero, and so add nothing.
#[derive(Clone, Copy)]
struct Batch {
    first: usize,
    length: usize,
    all: usize,
}

impl Batch {
    #[inline(always)]
    fn load(self, columns: &[f64], column: usize) -> Lanes {
        let mut lanes = ZERO;
        lanes.0[..self.length]
            .copy_from_slice(&columns[column * self.all + self.first..][..self.length]);
        lanes
    }

    #[inline(always)]
    fn store(self, lanes: Lanes, columns: &mut [f64], column: usize) {
        columns[column * self.all + self.first..][..self.length]
            .copy_from_slice(&lanes.0[..self.length]);
    }
}

/// A stratum's A by [`pair`] of effects, and its s and z by effect: each a column over the groups.
pub(super) struct Groups<'a> {
    pub effects: Range<usize>,
    pub lambda: &'a DMatrix<f64>,
    pub information: &'a [f64],
    pub pulls: &'a [f64],
    pub z: &'a [f64],
}

/// A batch's matrices, with room for `D` effects.
struct Frame<const D: usize> {
    width: usize,
    lambda: [[f64; D]; D],
    /// A Lambda.
    product: [[Lanes; D]; D],
    /// L, with the reciprocals of its diagonal.
    root: [[Lanes; D]; D],
    pulls: [Lanes; D],
    y: [Lanes; D],
    z: [Lanes; D],
    v: [Lanes; D],
}

impl<const D: usize> Frame<D> {
    #[inline(always)]
    fn new(groups: &Groups) -> Self {
        let (mut lambda, first) = ([[0.0; D]; D], groups.effects.start);
        for (a, row) in lambda.iter_mut().enumerate().take(groups.effects.len()) {
            (0..=a).for_each(|b| row[b] = groups.lambda[(first + a, first + b)]);
        }
        let (vector, matrix) = ([ZERO; D], [[ZERO; D]; D]);
        Self {
            width: groups.effects.len(),
            lambda,
            product: matrix,
            root: matrix,
            pulls: vector,
            y: vector,
            z: vector,
            v: vector,
        }
    }

    /// The number of effects, which the compiler knows where it is small.
    #[inline(always)]
    fn width(&self) -> usize {
        if D <= 2 { D } else { self.width.min(D) }
    }

    /// Entry `a` of Lambda `vector`.
    #[inline(always)]
    fn coloured(&self, vector: &[Lanes; D], a: usize) -> Lanes {
        let mut sum = Lanes::all(self.lambda[a][0]) * vector[0];
        for b in 1..a + 1 {
            sum = sum + Lanes::all(self.lambda[a][b]) * vector[b];
        }
        sum
    }

    /// Entry `b` of Lambda' times the vector whose entries `entry` gives.
    #[inline(always)]
    fn whitened(&self, entry: impl Fn(usize) -> Lanes, b: usize) -> Lanes {
        let mut sum = Lanes::all(self.lambda[b][b]) * entry(b);
        for a in b + 1..self.width() {
            sum = sum + Lanes::all(self.lambda[a][b]) * entry(a);
        }
        sum
    }

    /// Multiplies `vector` by the inverse of L.
    #[inline(always)]
    fn forward(&self, vector: &mut [Lanes; D]) {
        for i in 0..self.width() {
            for k in 0..i {
                vector[i] = vector[i] - self.root[i][k] * vector[k];
            }
            vector[i] = vector[i] * self.root[i][i];
        }
    }

    /// Multiplies `vector` by the inverse of L'.
    #[inline(always)]
    fn backward(&self, vector: &mut [Lanes; D]) {
        for i in (0..self.width()).rev() {
            for k in i + 1..self.width() {
                vector[i] = vector[i] - self.root[k][i] * vector[k];
            }
            vector[i] = vector[i] * self.root[i][i];
        }
    }

    #[inline(always)]
    fn locate(&mut self, groups: &Groups, batch: Batch) {
        let width = self.width();
        for a in 0..width {
            (self.pulls[a], self.z[a]) = (batch.load(groups.pulls, a), batch.load(groups.z, a));
            for b in 0..width {
                self.product[a][b] = self.whitened(
                    #[inline(always)]
                    |c| batch.load(groups.information, pair(a, c)),
                    b,
                );
            }
        }
        let mut y = [ZERO; D];
        for j in 0..width {
            for i in j..width {
                let mut entry = self.whitened(
                    #[inline(always)]
                    |c| self.product[c][j],
                    i,
                );
                for k in 0..j {
                    entry = entry - self.root[i][k] * self.root[j][k];
                }
                self.root[i][j] = if i == j {
                    entry.map(
                        #[inline(always)]
                        |x| 1.0 / (1.0 + x).sqrt(),
                    )
                } else {
                    entry * self.root[j][j]
                };
            }
            y[j] = self.whitened(
                #[inline(always)]
                |c| self.pulls[c],
                j,
            );
        }
        self.forward(&mut y);
        self.y = y;
        for a in 0..width {
            y[a] = y[a] + self.z[a];
        }
        self.backward(&mut y);
        self.v = y;
    }
}

/// Calls `visit` with each batch. With few effects, whole ones get a loop of their own, in which the
/// compiler knows their length.
#[inline(always)]
fn for_batches<const D: usize>(groups: &Groups, mut visit: impl FnMut(Batch)) {
    let all = groups.z.len() / groups.effects.len();
    let whole = if D <= 2 { all / LANES * LANES } else { 0 };
    for first in (0..whole).step_by(LANES) {
        visit(Batch { first, length: LANES, all });
    }
    for first in (whole..all).step_by(LANES) {
        visit(Batch { first, length: LANES.min(all - first), all });
    }
}

#[apply(vectorised)]
fn place<const D: usize>(groups: &Groups, effects: &mut [f64]) -> f64 {
    let (mut frame, mut squares, mut volume) = (Frame::<D>::new(groups), ZERO, Products::ONE);
    for_batches::<D>(
        groups,
        #[inline(always)]
        |batch| {
            frame.locate(groups, batch);
            for a in 0..frame.width() {
                batch.store(frame.coloured(&frame.v, a), effects, a);
                squares = squares + frame.v[a] * frame.v[a];
                volume.times(frame.root[a][a].0);
            }
        },
    );
    volume.ln() - 0.5 * total(squares.0)
}

#[apply(vectorised)]
fn pull_back<const D: usize>(
    groups: &Groups,
    scores: &mut [f64],
    by_z: &mut [f64],
    by_lambda: &mut DMatrix<f64>,
) {
    let mut frame = Frame::<D>::new(groups);
    let (width, mut slopes) = (frame.width(), [[ZERO; D]; D]);
    let (mut own, mut w, mut bends) = ([ZERO; D], [ZERO; D], [[ZERO; D]; D]);
    for_batches::<D>(
        groups,
        #[inline(always)]
        |batch| {
            frame.locate(groups, batch);
            for a in (0..width).rev() {
                own[a] = batch.load(scores, a);
                w[a] = frame.whitened(
                    #[inline(always)]
                    |c| own[c],
                    a,
                ) - frame.v[a];
            }
            frame.forward(&mut w);
            let mut p = w;
            frame.backward(&mut p);
            // Minus twice the derivative in H, by its columns and then by its rows.
            for j in 0..width {
                for i in 0..width {
                    let (low, high) = (i.min(j), i.max(j));
                    bends[j][i] = (frame.y[high] + frame.z[high]) * w[low]
                        + w[high] * frame.y[low]
                        + Lanes::all(f64::from(i == j));
                }
                frame.backward(&mut bends[j]);
            }
            for j in 0..width {
                for i in 0..j {
                    (bends[i][j], bends[j][i]) = (bends[j][i], bends[i][j]);
                }
            }
            for j in 0..width {
                frame.backward(&mut bends[j]);
            }
            for a in 0..width {
                batch.store(w[a], by_z, a);
                batch.store(frame.coloured(&p, a), scores, a);
                for b in 0..a + 1 {
                    slopes[a][b] = slopes[a][b] + own[a] * frame.v[b] + frame.pulls[a] * p[b];
                    for c in 0..width {
                        slopes[a][b] = slopes[a][b] - frame.product[a][c] * bends[c][b];
                    }
                }
            }
        },
    );
    // Without this barrier the compiler shapes the whole loop for the narrow vectors of the totals.
    for (a, row) in groups.effects.clone().zip(std::hint::black_box(&slopes)) {
        (groups.effects.start..=a)
            .zip(row)
            .for_each(|(b, slope)| by_lambda[(a, b)] = total(slope.0));
    }
}

/// The version of `$kernel` with room for `$width` effects.
macro_rules! sized {
    ($kernel:ident, $width:expr) => {
        match $width {
            1 => $kernel::<1>,
            2 => $kernel::<2>,
            3..=6 => $kernel::<6>,
            _ => $kernel::<EFFECTS>,
        }
    };
}

impl Groups<'_> {
    /// Overwrites `effects`, and returns what they add to the log density.
    pub fn place(&self, effects: &mut [f64]) -> f64 {
        sized!(place, self.effects.len())(self, effects)
    }

    /// Turns `scores`, the likelihood's derivatives in the effects, into the log density's in s.
    /// Overwrites those in z, and in this stratum's entries of Lambda.
    pub fn pull_back(&self, scores: &mut [f64], by_z: &mut [f64], by_lambda: &mut DMatrix<f64>) {
        sized!(pull_back, self.effects.len())(self, scores, by_z, by_lambda);
    }
}
