//! Normal scores of the ranks of sorted draws, and of their distances from the median.

use std::hint::select_unpredictable;

use crate::math::normal;

/// Blom's normal score for every rank among `count` draws, in steps of a half for the sake of
/// ties. Draws tied from index `first` to index `last` have the score at `first + last`.
pub(super) fn normal_scores(count: usize) -> Vec<f64> {
    let mut table = vec![0.0; 2 * count - 1];
    for index in 0..count - 1 {
        let rank = 0.5 * index as f64 + 1.0;
        table[index] = normal::quantile((rank - 0.375) / (count as f64 + 0.25));
        table[2 * count - 2 - index] = -table[index];
    }
    table
}

/// Looks up the scores of sorted values.
pub(super) struct Scorer<'a> {
    table: &'a [f64],
    /// For each value, the index of the first that equals it.
    firsts: Vec<u32>,
}

impl<'a> Scorer<'a> {
    pub fn new(table: &'a [f64]) -> Self {
        Self { table, firsts: vec![0; table.len().div_ceil(2)] }
    }

    /// Writes the score of `sorted[i]` to `scores[order[i]]`.
    pub fn score<T: Copy + PartialEq>(&mut self, sorted: &[T], order: &[u32], scores: &mut [f64]) {
        // Rejected proposals scatter ties at random, so a branch on them would be mispredicted.
        let count = sorted.len();
        let (firsts, order) = (&mut self.firsts[..count], &order[..count]);
        let mut first = 0;
        for index in 1..count {
            first = select_unpredictable(sorted[index] == sorted[index - 1], first, index as u32);
            firsts[index] = first;
        }
        let mut last = count - 1;
        for index in (0..count).rev() {
            let first = firsts[index] as usize;
            scores[order[index] as usize] = self.table[first + last];
            last = select_unpredictable(first == index, index.wrapping_sub(1), last);
        }
    }
}

/// Orders draws by their distance from the median.
pub(super) struct Folder {
    /// The distances in the order of the draws' values, which fall and then rise. They are held
    /// as bits, which order as non-negative floats do and are quicker to compare.
    valley: Vec<u64>,
    distances: Vec<u64>,
    order: Vec<u32>,
}

impl Folder {
    /// Storage for an even `count` of draws.
    pub fn new(count: usize) -> Self {
        Self { valley: vec![0; count], distances: vec![0; count], order: vec![0; count] }
    }

    /// The ascending distances, and the entry of `order` that goes with each.
    pub fn fold(&mut self, sorted: &[f64], order: &[u32]) -> (&[u64], &[u32]) {
        let (count, half) = (sorted.len(), sorted.len() / 2);
        let median = sorted[half - 1].midpoint(sorted[half]);
        let (valley, order) = (&mut self.valley[..count], &order[..count]);
        for (distance, value) in valley.iter_mut().zip(sorted) {
            *distance = (value - median).abs().to_bits();
        }

        // Each choice in a merge waits for the one before, so two merges run side by side: one
        // outwards for the nearer half of the draws and one inwards for the rest. They break ties
        // in opposite ways, so they take different draws, and neither can exhaust a side early.
        let (near_distances, far_distances) = self.distances.split_at_mut(half);
        let (near_order, far_order) = self.order.split_at_mut(half);
        let near = near_distances.iter_mut().zip(near_order);
        let far = far_distances.iter_mut().zip(far_order).rev();
        let (mut inner_left, mut outer_left) = (half - 1, 0);
        for (step, (near, far)) in near.zip(far).enumerate() {
            let inner_right = inner_left + 1 + step;
            let left_is_nearer = valley[inner_left] <= valley[inner_right];
            let taken = select_unpredictable(left_is_nearer, inner_left, inner_right);
            (*near.0, *near.1) = (valley[taken], order[taken]);
            inner_left = inner_left.wrapping_sub(usize::from(left_is_nearer));

            let outer_right = outer_left + (count - 1 - step);
            let left_is_further = valley[outer_left] > valley[outer_right];
            let taken = select_unpredictable(left_is_further, outer_left, outer_right);
            (*far.0, *far.1) = (valley[taken], order[taken]);
            outer_left += usize::from(left_is_further);
        }
        (&self.distances, &self.order)
    }
}
