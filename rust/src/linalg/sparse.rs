//! Symmetric matrices whose first unknowns can be eliminated without fill, leaving a dense tail.
//!
//! A matrix is a slice of *values*: its diagonal, and then one value for each entry of its
//! [`Pattern`]. It is factorised as L D L' down to the tail. With no entries and no tail, every loop
//! that is left runs over whole vectors.

use std::ops::Range;
use std::sync::Arc;

use nalgebra::DMatrix;

use super::dense::log_det;
use super::large::{Root, negated_product, subtract_outer};
use crate::math::elementary::ln;
use crate::math::simd::{apply, vectorised};
use crate::math::vector::{add_product, combine, dot, sum, sum_of_logs};
use crate::parallel;

/// The pairs of entries in the tail that make one task, and the most tasks.
const PAIRS_IN_A_TASK: usize = 50_000;
const MOST_TASKS: usize = 64;

/// Where a matrix is not zero. Any two rows of a column before the tail must form an entry too,
/// unless both are in the tail.
#[derive(Debug, Default)]
pub(crate) struct Pattern {
    pub size: usize,
    /// The first unknown of the tail.
    pub tail: usize,
    /// The column and the greater row of each entry, by column and then by row.
    places: Vec<[u32; 2]>,
    /// Where each of those is among the values.
    slots: Vec<u32>,
    /// The columns before the tail that have entries.
    columns: Vec<Column>,
    /// For each pair of a column's entries, the first before the tail, the place that they update.
    targets: Vec<u32>,
    /// Whether those columns have so many rows in the tail that dense products are faster.
    is_crowded: bool,
    /// If not, for each row of the tail, the places from each of its entries to the end of that column.
    by_row: Vec<Vec<Range<u32>>>,
    /// How many tasks the columns' work in the tail is worth.
    tasks: usize,
}

#[derive(Debug)]
struct Column {
    index: usize,
    /// Its places: those with rows before the tail, and the rest.
    near: Range<usize>,
    far: Range<usize>,
    first_target: usize,
}

impl Column {
    fn all(&self) -> Range<usize> {
        self.near.start..self.far.end
    }
}

/// A matrix with some of its unknowns eliminated.
struct Elimination {
    pivots: Vec<f64>,
    lower: Vec<f64>,
    tail: DMatrix<f64>,
    is_repaired: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Factor {
    /// D, for the unknowns before the tail.
    pub pivots: Vec<f64>,
    /// L, by place.
    pub lower: Vec<f64>,
    pub root: Root,
    /// Whether the matrix was not positive definite, and this is the factor of one that is.
    pub is_repaired: bool,
}

/// The entries of a matrix's inverse on its pattern, and in all of its tail.
#[derive(Debug)]
pub(crate) struct Inverse {
    pub values: Vec<f64>,
    tail: Arc<DMatrix<f64>>,
}

#[apply(vectorised)]
fn divide(vector: &mut [f64], pivots: &[f64]) {
    vector.iter_mut().zip(pivots).for_each(|(value, pivot)| *value /= pivot);
}

#[apply(vectorised)]
fn divide_by_roots(vector: &mut [f64], pivots: &[f64]) {
    vector.iter_mut().zip(pivots).for_each(|(value, pivot)| *value /= pivot.sqrt());
}

#[apply(vectorised)]
fn logarithms(pivots: &[f64]) -> Vec<f64> {
    let mut logs = pivots.to_vec();
    logs.iter_mut().for_each(|value| *value = ln(*value));
    logs
}

/// Replaces a pivot that is not positive by one that gives a cautious step uphill.
#[inline(always)]
fn repair(pivot: &mut f64) -> bool {
    let is_broken = *pivot <= 0.0;
    *pivot = if is_broken { 1.0 - *pivot } else { *pivot };
    is_broken
}

impl Pattern {
    /// Each of `entries` is a column and a greater row.
    pub fn new(size: usize, tail: usize, entries: &[[u32; 2]]) -> Self {
        let mut order: Vec<u32> = (0..entries.len() as u32).collect();
        order.sort_by_key(|&k| entries[k as usize]);
        let places: Vec<[u32; 2]> = order.iter().map(|&k| entries[k as usize]).collect();
        let slots = order.iter().map(|k| size as u32 + k).collect();
        let (mut columns, mut targets, mut start) = (Vec::new(), Vec::new(), 0);
        for column in places.chunk_by(|a, b| a[0] == b[0]).filter(|c| (c[0][0] as usize) < tail) {
            let near = column.partition_point(|place| (place[1] as usize) < tail);
            columns.push(Column {
                index: column[0][0] as usize,
                near: start..start + near,
                far: start + near..start + column.len(),
                first_target: targets.len(),
            });
            for (k, first) in column[..near].iter().enumerate() {
                let target =
                    |second: &[u32; 2]| places.partition_point(|p| *p < [first[1], second[1]]);
                targets.extend(column[k + 1..].iter().map(|second| target(second) as u32));
            }
            start += column.len();
        }
        let pairs: usize = columns.iter().map(|column| column.far.len().pow(2)).sum();
        let is_crowded = size - tail >= 8 && 5 * pairs > columns.len() * (size - tail).pow(2);
        let mut by_row = vec![Vec::new(); if is_crowded { 0 } else { size - tail }];
        for Column { far, .. } in columns.iter().filter(|_| !is_crowded) {
            far.clone()
                .for_each(|k| by_row[places[k][1] as usize - tail].push(k as u32..far.end as u32));
        }
        let tasks = (pairs / PAIRS_IN_A_TASK).clamp(1, MOST_TASKS);
        Self { size, tail, places, slots, columns, targets, is_crowded, by_row, tasks }
    }

    /// The number of values in a matrix.
    pub fn len(&self) -> usize {
        self.size + self.places.len()
    }

    /// Rough nanoseconds to factorise a matrix and invert it, and to solve with the factor.
    pub fn costs(&self) -> [f64; 2] {
        let pairs = self.columns.iter().map(|column| column.all().len().pow(2));
        let [size, entries, pairs, tail] =
            [self.size, self.places.len(), pairs.sum(), self.size - self.tail].map(|n| n as f64);
        [
            3.0 * size + 10.0 * entries + 1.5 * pairs + tail.powi(3) / 30.0,
            size + 4.0 * entries + 0.3 * tail * tail,
        ]
    }

    /// The number of places in columns before the tail.
    fn sparse_places(&self) -> usize {
        self.columns.last().map_or(0, |column| column.far.end)
    }

    /// The entries of `lower` in the tail's rows, for the first `count` columns that have entries.
    fn far_block(&self, lower: &[f64], count: usize) -> DMatrix<f64> {
        let width = self.size - self.tail;
        let mut block = DMatrix::zeros(width, count);
        for (column, out) in self.columns.iter().zip(block.as_mut_slice().chunks_mut(width)) {
            let entries = self.places[column.far.clone()].iter().zip(&lower[column.far.clone()]);
            entries.for_each(|(place, value)| out[place[1] as usize - self.tail] = *value);
        }
        block
    }

    /// Whether the rows of `column` are all of the tail's and no others.
    fn is_full(&self, column: &Column) -> bool {
        column.near.is_empty() && column.far.len() == self.size - self.tail
    }

    /// `out += sign * matrix * vector`.
    pub fn add_product(&self, values: &[f64], sign: f64, vector: &[f64], out: &mut [f64]) {
        add_product(out, sign, &values[..self.size], vector);
        for (&[column, row], &slot) in self.places.iter().zip(&self.slots) {
            let (column, row, value) =
                (column as usize, row as usize, sign * values[slot as usize]);
            out[row] += value * vector[column];
            out[column] += value * vector[row];
        }
    }

    fn eliminate(&self, values: &[f64], until: usize) -> Elimination {
        let (first, width) = (self.tail, self.size - self.tail);
        let mut pivots = values[..first].to_vec();
        let mut lower: Vec<f64> = self.slots.iter().map(|&slot| values[slot as usize]).collect();
        let (mut tail, mut is_repaired) = (DMatrix::zeros(width, width), false);
        (0..width).for_each(|k| tail[(k, k)] = values[first + k]);
        for (&[column, row], &value) in self.places.iter().zip(&lower).skip(self.sparse_places()) {
            tail[(row as usize - first, column as usize - first)] = value;
        }
        let count = self.columns.partition_point(|column| column.index < until);
        for column in &self.columns[..count] {
            is_repaired |= repair(&mut pivots[column.index]);
            let inverse = 1.0 / pivots[column.index];
            let mut targets = self.targets[column.first_target..].iter();
            for place in column.near.clone() {
                let ratio = lower[place] * inverse;
                pivots[self.places[place][1] as usize] -= ratio * lower[place];
                for (other, &target) in (place + 1..column.far.end).zip(&mut targets) {
                    lower[target as usize] -= ratio * lower[other];
                }
                lower[place] = ratio;
            }
            lower[column.far.clone()].iter_mut().for_each(|value| *value *= inverse);
        }
        if self.is_crowded {
            let block = self.far_block(&lower, count);
            let mut scaled = block.clone();
            for (entries, column) in scaled.as_mut_slice().chunks_mut(width).zip(&self.columns) {
                entries.iter_mut().for_each(|entry| *entry *= pivots[column.index]);
            }
            subtract_outer(&mut tail, &block, &scaled);
        } else if width > 0 {
            self.update_tail((&pivots, &lower), until, tail.as_mut_slice());
        }
        is_repaired = pivots[..until].iter_mut().fold(is_repaired, |any, p| any | repair(p));
        Elimination { pivots, lower, tail, is_repaired }
    }

    /// Takes the part of the columns before `until` from the `tail`, one of its own columns at a time, so
    /// that the entries it writes stay in the cache.
    fn update_tail(&self, (pivots, lower): (&[f64], &[f64]), until: usize, tail: &mut [f64]) {
        let (width, each) = (self.by_row.len(), self.by_row.len().div_ceil(self.tasks));
        parallel::map(
            tail.chunks_mut(width * each).zip(self.by_row.chunks(each)),
            |(strip, rows)| {
                let first = self.tail;
                for (target, runs) in strip.chunks_mut(width).zip(rows) {
                    for run in runs.iter().map(|run| run.start as usize..run.end as usize) {
                        let column = self.places[run.start][0] as usize;
                        if column >= until {
                            break;
                        }
                        let own = pivots[column] * lower[run.start];
                        for (place, value) in self.places[run.clone()].iter().zip(&lower[run]) {
                            target[place[1] as usize - first] -= own * value;
                        }
                    }
                }
            },
        );
    }

    /// Sets each column's entries of `out` in the tail to minus the product of `tail`, a lower triangle,
    /// with its entries of `lower` there.
    fn far_products(&self, (tail, lower): (&DMatrix<f64>, &[f64]), mut out: &mut [f64]) {
        let mut tasks = Vec::new();
        for columns in self.columns.chunks(self.columns.len().div_ceil(self.tasks).max(1)) {
            let (own, rest) =
                out.split_at_mut(columns[columns.len() - 1].far.end - columns[0].near.start);
            tasks.push((columns, own));
            out = rest;
        }
        parallel::map(tasks, |(columns, out)| {
            let first = self.tail;
            for Column { far, .. } in columns {
                let (places, values) = (&self.places[far.clone()], &lower[far.clone()]);
                let out = &mut out[far.start - columns[0].near.start..][..far.len()];
                for (k, (place, &own)) in places.iter().zip(values).enumerate() {
                    let row = place[1] as usize - first;
                    let source = &tail.as_slice()[row * tail.nrows()..][..tail.nrows()];
                    let mut total = source[row] * own;
                    let others = places[k + 1..].iter().zip(&values[k + 1..]);
                    for ((other, value), out) in others.zip(&mut out[k + 1..]) {
                        let entry = source[other[1] as usize - first];
                        total += entry * value;
                        *out -= entry * own;
                    }
                    out[k] -= total;
                }
            }
        });
    }

    /// The values of a matrix from its parts, by place and in the tail.
    fn gather(&self, mut values: Vec<f64>, lower: &[f64], tail: &DMatrix<f64>) -> Vec<f64> {
        values.extend((0..tail.nrows()).map(|k| tail[(k, k)]));
        values.resize(self.len(), 0.0);
        for ((&[column, row], &slot), &value) in self.places.iter().zip(&self.slots).zip(lower) {
            values[slot as usize] = match (column as usize).checked_sub(self.tail) {
                Some(column) => tail[(row as usize - self.tail, column)],
                None => value,
            };
        }
        values
    }

    /// The matrix without the unknowns before `until`, on the pattern. Their values mean nothing.
    pub fn complement(&self, values: &[f64], until: usize) -> Vec<f64> {
        let Elimination { pivots, lower, tail, .. } = self.eliminate(values, until.min(self.tail));
        self.gather(pivots, &lower, &tail)
    }

    /// `None` if the values are not finite.
    pub fn factor(&self, values: &[f64]) -> Option<Factor> {
        let Elimination { pivots, lower, tail, mut is_repaired } =
            self.eliminate(values, self.tail);
        let mut root = Root::new(tail);
        if root.is_none() {
            // The tail's diagonal alone still points uphill.
            let tail = self.eliminate(values, self.tail).tail;
            root =
                Root::new(DMatrix::from_diagonal(&tail.diagonal().map(|entry| 1.0 + entry.abs())));
            is_repaired = true;
        }
        root.filter(|_| sum(&pivots).is_finite()).map(|root| Factor {
            pivots,
            lower,
            root,
            is_repaired,
        })
    }
}

impl Factor {
    fn backward(&self, pattern: &Pattern, vector: &mut [f64]) {
        self.root.backward(&mut vector[pattern.tail..]);
        let places = &pattern.places[..pattern.sparse_places()];
        // A loop for each column pays only where they are long.
        if places.len() < 4 * pattern.columns.len() {
            for (&[column, row], value) in places.iter().zip(&self.lower).rev() {
                vector[column as usize] -= value * vector[row as usize];
            }
            return;
        }
        for column in pattern.columns.iter().rev() {
            let (places, values) = (&pattern.places[column.all()], &self.lower[column.all()]);
            vector[column.index] -= if pattern.is_crowded && pattern.is_full(column) {
                dot(values, &vector[pattern.tail..])
            } else {
                places.iter().zip(values).map(|(at, value)| value * vector[at[1] as usize]).sum()
            };
        }
    }

    /// Multiplies `vector` by the inverse of the matrix.
    pub fn solve(&self, pattern: &Pattern, vector: &mut [f64]) {
        let forward = |places: Range<usize>, vector: &mut [f64]| {
            for (&[column, row], value) in
                pattern.places[places.clone()].iter().zip(&self.lower[places])
            {
                vector[row as usize] -= value * vector[column as usize];
            }
        };
        if pattern.is_crowded {
            for column in &pattern.columns {
                let (own, values) = (vector[column.index], &self.lower[column.all()]);
                match pattern.is_full(column) {
                    true => combine(&mut vector[pattern.tail..], &[values], 0, &[-own]),
                    false => forward(column.all(), vector),
                }
            }
        } else {
            forward(0..pattern.sparse_places(), vector);
        }
        divide(vector, &self.pivots);
        self.root.forward(&mut vector[pattern.tail..]);
        self.backward(pattern, vector);
    }

    /// Turns standard normal `noise` into a draw whose precision is the matrix.
    pub fn colour(&self, pattern: &Pattern, noise: &mut [f64]) {
        divide_by_roots(noise, &self.pivots);
        self.backward(pattern, noise);
    }

    /// The log determinant, with each pivot counted `counts` times.
    pub fn log_det(&self, counts: Option<&[f64]>) -> f64 {
        let counted = |counts| dot(&logarithms(&self.pivots), counts);
        log_det(&self.root.0) + counts.map_or_else(|| sum_of_logs(&self.pivots), counted)
    }

    /// The inverse by Takahashi's recurrence, with `weights` / D in place of 1 / D. That is the
    /// derivative in the matrix of the log determinant, when each pivot's term has that weight.
    pub fn inverse(&self, pattern: &Pattern, weights: Option<&[f64]>) -> Inverse {
        let Pattern { places, targets, tail: first, .. } = pattern;
        let mut diagonal = weights.map_or_else(|| vec![1.0; *first], <[f64]>::to_vec);
        divide(&mut diagonal, &self.pivots);
        let (tail, mut lower) = (self.root.inverse().clone(), vec![0.0; places.len()]);
        if pattern.is_crowded {
            let block = pattern.far_block(&self.lower, pattern.columns.len());
            let product = negated_product(&tail, &block);
            for (column, all) in pattern.columns.iter().zip(product.as_slice().chunks(tail.nrows()))
            {
                column.far.clone().for_each(|k| lower[k] = all[places[k][1] as usize - first]);
            }
        } else if !tail.is_empty() {
            pattern.far_products((&tail, &self.lower), &mut lower);
        }
        for column in pattern.columns.iter().rev() {
            let mut targets = targets[column.first_target..].iter();
            for place in column.near.clone() {
                lower[place] -= diagonal[places[place][1] as usize] * self.lower[place];
                for (other, &target) in (place + 1..column.far.end).zip(&mut targets) {
                    let entry = lower[target as usize];
                    lower[place] -= entry * self.lower[other];
                    lower[other] -= entry * self.lower[place];
                }
            }
            diagonal[column.index] -= column.all().map(|k| lower[k] * self.lower[k]).sum::<f64>();
        }
        Inverse { values: pattern.gather(diagonal, &lower, &tail), tail }
    }
}

impl Inverse {
    /// Any entry of the inverse. One that is off the pattern follows from the same recurrence.
    pub fn entry(&self, (pattern, factor): (&Pattern, &Factor), i: usize, j: usize) -> f64 {
        let (column, row) = (i.min(j), i.max(j));
        if column == row {
            return self.values[row];
        }
        if column >= pattern.tail {
            return self.tail[(row - pattern.tail, column - pattern.tail)];
        }
        let Ok(found) = pattern.columns.binary_search_by_key(&column, |column| column.index) else {
            return 0.0;
        };
        let all = pattern.columns[found].all();
        match pattern.places[all.clone()].binary_search_by_key(&row, |place| place[1] as usize) {
            Ok(place) => self.values[pattern.slots[all.start + place] as usize],
            Err(_) => {
                let through =
                    |k: usize| self.entry((pattern, factor), pattern.places[k][1] as usize, row);
                -all.map(|k| factor.lower[k] * through(k)).sum::<f64>()
            }
        }
    }
}

#[test]
fn the_number_of_tasks_changes_no_bit() {
    let entries = Vec::from_iter((0..60).map(|k| [k / 2, 30 + k * 7 % 20]));
    let [one, several] = [1, 7].map(|tasks| {
        let pattern = Pattern { tasks, ..Pattern::new(50, 30, &entries) };
        let values = (0..pattern.len()).map(|k| if k < 50 { 9.0 } else { (k as f64).sin() });
        let factor = pattern.factor(&Vec::from_iter(values)).unwrap();
        assert!(!pattern.is_crowded && !factor.is_repaired);
        factor.inverse(&pattern, None).values
    });
    assert_eq!(one, several);
}
