//! Every structured operation against dense algebra on the rows.

use std::sync::Arc;

use nalgebra::{DMatrix, DVector};

use super::bordered::Bordered;
use super::strata::{Strata, Stratum};
use crate::family::pair;
use crate::math::random::Random;

const ROWS: usize = 120;
const WIDTH: usize = 3;

/// A stratum's number of groups and of effects, and the group of a row.
type Shape = (usize, usize, fn(usize) -> usize);

const INNER: Shape = (24, 2, |row| row / 5);
const CHAIN: [Shape; 3] = [INNER, (6, 2, |row| row / 20), (2, 1, |row| row / 60)];
const CROSSED: [Shape; 2] = [(11, 2, |row| row * 7 % 11), (3, 1, |row| row % 3)];

struct Example {
    strata: Arc<Strata>,
    z: DMatrix<f64>,
    x: DMatrix<f64>,
    lambda: DMatrix<f64>,
}

impl Example {
    fn new(shapes: &[Shape], chain: usize) -> Self {
        let (mut random, mut strata, mut cells) = (Random::new(4, 0), Vec::new(), Vec::new());
        for (later, &(groups, width, second)) in shapes.iter().enumerate() {
            let first = strata.last().map_or(0, |last: &Stratum| last.effects.end);
            strata.push(Stratum { groups, effects: first..first + width });
            for (_, _, first) in &shapes[..=later] {
                let mut pairs: Vec<_> =
                    (0..ROWS).map(|i| [first(i) as u32, second(i) as u32]).collect();
                pairs.sort_unstable();
                pairs.dedup();
                cells.push(pairs);
            }
        }
        assert_eq!(cells.len(), pair(0, shapes.len()));
        let strata = Arc::new(Strata::new(strata, chain, cells));
        let mut z = DMatrix::zeros(ROWS, strata.size());
        let mut lambda = DMatrix::zeros(strata.effects(), strata.effects());
        for (stratum, (_, _, group)) in strata.strata.iter().zip(shapes) {
            for a in stratum.effects.clone() {
                let power = (a - stratum.effects.start) as i32;
                (0..ROWS).for_each(|i| {
                    z[(i, strata.range(a).start + group(i))] = ((i % 5) as f64).powi(power)
                });
                (stratum.effects.start..=a).for_each(|b| lambda[(a, b)] = 0.3 + random.uniform());
            }
        }
        Self { strata, z, lambda, x: DMatrix::from_fn(ROWS, WIDTH, |_, _| random.normal()) }
    }

    /// The dense matrix of a linear `map` of vectors.
    fn dense(&self, map: impl Fn(&[f64]) -> Vec<f64>) -> DMatrix<f64> {
        let identity = DMatrix::identity(self.strata.size(), self.strata.size());
        let columns: Vec<DVector<f64>> =
            identity.column_iter().map(|e| map(e.as_slice()).into()).collect();
        DMatrix::from_columns(&columns)
    }

    fn bordered(&self, sweep: bool) -> Bordered {
        let (strata, gram) = (&self.strata, self.z.tr_mul(&self.z));
        let mut values = vec![0.0; strata.pattern.len()];
        for slot in 0..values.len() {
            let mut unit = vec![0.0; values.len()];
            unit[slot] = 1.0;
            let place = self.dense(|vector| {
                let mut out = vec![0.0; vector.len()];
                strata.pattern.add_product(&unit, 1.0, vector, &mut out);
                out
            });
            values[slot] = place.dot(&gram) / place.sum();
        }
        let shifts = DMatrix::from_fn(strata.size(), WIDTH, |i, j| ((i + j) % 3) as f64);
        let shifted = &self.x - &self.z * &shifts;
        let columns = |matrix: DMatrix<f64>| -> Vec<Vec<f64>> {
            matrix.column_iter().map(|column| column.as_slice().to_vec()).collect()
        };
        let dense = (columns(self.z.tr_mul(&shifted)), shifted.tr_mul(&shifted));
        Bordered::new((strata.clone(), values), dense, &columns(shifts), sweep)
    }

    /// H, and the Schur complement.
    fn eliminate(&self, lambda: &DMatrix<f64>) -> (DMatrix<f64>, DMatrix<f64>) {
        let z = &self.z * self.dense(|vector| self.strata.coloured(lambda, vector));
        let covariance = &z * z.transpose() + DMatrix::identity(ROWS, ROWS);
        let schur = self.x.tr_mul(&covariance.cholesky().unwrap().solve(&self.x));
        (z.tr_mul(&z) + DMatrix::identity(z.ncols(), z.ncols()), schur)
    }
}

fn examples() -> [Example; 7] {
    let mut singular = Example::new(&CHAIN, 3);
    singular.lambda[(1, 1)] = 0.0;
    [
        singular,
        Example::new(&[INNER], 1),
        Example::new(&CHAIN, 3),
        Example::new(&[INNER, CROSSED[0], CROSSED[1]], 1),
        Example::new(&[CHAIN[0], CHAIN[1], CROSSED[0]], 2),
        // Every column meets all of the tail, and then very little of it.
        Example::new(&[(12, 1, |row| row / 10), (10, 1, |row| row % 10)], 1),
        Example::new(&[INNER, (40, 1, |row| row * 7 % 40)], 1),
    ]
}

#[test]
fn a_scale_that_has_overflowed_has_no_factor() {
    let stratum = |groups, effect| Stratum { groups, effects: effect..effect + 1 };
    let cells = vec![Vec::new(), vec![[0, 0], [1, 0], [2, 1]], Vec::new()];
    let strata = Strata::new(vec![stratum(3, 0), stratum(2, 1)], 2, cells);
    let lambda = DMatrix::identity(2, 2) * f64::INFINITY;
    assert!(strata.factor(&vec![1.0; strata.pattern.len()], &lambda).is_none());
}

#[test]
fn factors_solve_invert_and_colour_as_dense_ones_do() {
    for example in examples() {
        let (pattern, (dense, _)) = (&example.strata.pattern, example.eliminate(&example.lambda));
        let factor =
            example.strata.factor(&example.bordered(false).values, &example.lambda).unwrap();
        let inverse = dense.clone().try_inverse().unwrap();
        let through = |work: &dyn Fn(&mut [f64])| {
            example.dense(|vector| {
                let mut out = vector.to_vec();
                work(&mut out);
                out
            })
        };
        assert!((through(&|vector| factor.solve(pattern, vector)) - &inverse).amax() < 1e-10);
        let root = through(&|vector| factor.colour(pattern, vector));
        assert!((&root * root.transpose() - &inverse).amax() < 1e-10);
        let selected = factor.inverse(pattern, None);
        let entries = inverse.map_with_location(|i, j, _| selected.entry((pattern, &factor), i, j));
        assert!((entries - &inverse).amax() < 1e-10);
        assert!((factor.log_det(None) - dense.cholesky().unwrap().ln_determinant()).abs() < 1e-9);
    }
}

#[test]
fn reductions_and_their_slopes_match_dense_elimination() {
    let weights = DVector::from(vec![0.5, -1.0, 2.0]);
    for example in examples() {
        let swept = example.bordered(true);
        let pooled = swept.pooled();
        assert_eq!(
            pooled.as_ref().map(|fewer| fewer.strata.size()),
            (example.strata.strata.len() == 1).then_some(12)
        );
        for matrix in [example.bordered(false), swept].into_iter().chain(pooled) {
            let reduced = matrix.reduce(example.lambda.clone()).unwrap();
            assert!((&reduced.schur - example.eliminate(&example.lambda).1).amax() < 1e-8);
            let value = |lambda: &DMatrix<f64>| {
                let (precision, schur) = example.eliminate(lambda);
                -0.5 * (precision.cholesky().unwrap().ln_determinant()
                    + (schur * &weights).dot(&weights))
            };
            let (half, slope) = (
                0.5 * reduced.factor.log_det(matrix.counts.as_deref()),
                matrix.half_log_det_slope(&reduced),
            );
            let ours = -half - 0.5 * (&reduced.schur * &weights).dot(&weights);
            assert!((ours - value(&example.lambda)).abs() < 1e-7);
            let mut slope = -slope;
            matrix.add_schur_slope(&reduced, (1.0, weights.as_slice()), &mut slope);
            for index in (0..slope.len()).filter(|&index| example.lambda[index] != 0.0) {
                let [above, below] = [1e-5, -1e-5].map(|step| {
                    let mut lambda = example.lambda.clone();
                    lambda[index] += step;
                    value(&lambda)
                });
                assert!(((above - below) / 2e-5 - slope[index]).abs() < 1e-5);
            }
        }
    }
}
