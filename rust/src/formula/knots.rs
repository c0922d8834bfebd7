//! The knots of a penalised spline, and piecewise cubics on them.

use serde::{Deserialize, Serialize};

use super::basis::Weights;

/// Values closer than this share of the range differ only by rounding, and count as one.
const RESOLUTION: f64 = 1e-12;

/// Coefficients of the powers 0 to 3 of a [`Place`]'s offset.
pub(super) type Cubic = [f64; 4];

/// Increasing values, from the least of the data to the greatest. They cut the line into one more
/// piece than there are knots.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Knots(Vec<f64>);

/// A value's piece, and its distance from that piece's origin as a share of the range.
#[derive(Debug, Clone, Copy)]
pub(super) struct Place {
    pub piece: usize,
    pub offset: f64,
}

impl Knots {
    /// `most` of the distinct values, evenly spread among them, or all if there are no more.
    pub fn choose(x: &[f64], weights: Weights<'_>, most: usize) -> Self {
        let widen = |[low, high]: [f64; 2], &x: &f64| {
            [if x < low { x } else { low }, if x > high { x } else { high }]
        };
        let range = x.iter().fold([f64::INFINITY, f64::NEG_INFINITY], widen);
        let mut values = thinned(x, weights, range, most).unwrap_or_else(|| {
            let mut sorted = x.to_vec();
            sorted.sort_unstable_by(f64::total_cmp);
            sorted
        });
        values.dedup_by(|next, kept| *next - *kept <= RESOLUTION * (range[1] - range[0]));
        if let Some(last) = values.last_mut() {
            *last = range[1];
        }
        if values.len() <= most {
            return Self(values);
        }
        let rank = |knot: usize| (knot * (values.len() - 1) + (most - 1) / 2) / (most - 1);
        Self((0..most).map(|knot| values[rank(knot)]).collect())
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn range(&self) -> [f64; 2] {
        [self.0[0], self.0[self.count() - 1]]
    }

    /// The knot at which a piece starts, or for the first piece the one at which it ends.
    pub fn origin(&self, piece: usize) -> f64 {
        self.0[piece.saturating_sub(1)]
    }

    /// The distances between neighbours, as shares of the range.
    pub fn gaps(&self) -> Vec<f64> {
        let [low, high] = self.range();
        self.0.windows(2).map(|pair| (pair[1] - pair[0]) / (high - low)).collect()
    }

    pub fn locate(&self, x: &[f64]) -> Vec<Place> {
        let [low, high] = self.range();
        let scale = (high - low).recip();
        let place = |&x: &f64| {
            let piece = self.0.partition_point(|&knot| knot <= x);
            Place { piece, offset: (x - self.origin(piece)) * scale }
        };
        x.iter().map(place).collect()
    }
}

impl Place {
    pub fn value(self, pieces: &[Cubic]) -> f64 {
        let [constant, linear, square, cube] = pieces[self.piece];
        constant + self.offset * (linear + self.offset * (square + self.offset * cube))
    }
}

/// The least value in each of many equal cells, which spares a sort. `None` if a cell holds more
/// than one knot's share of the weight, because the cells are then too coarse.
fn thinned(x: &[f64], weights: Weights<'_>, range: [f64; 2], knots: usize) -> Option<Vec<f64>> {
    const CELLS_PER_KNOT: usize = 32;
    // Irrational, so that evenly spaced values never lie on an edge, where rounding would decide.
    const SHIFT: f64 = std::f64::consts::FRAC_1_PI;
    let last = CELLS_PER_KNOT * knots;
    let scale = last as f64 / (range[1] - range[0]);
    let mut cells = vec![(f64::INFINITY, 0.0); last + 1];
    for (row, &x) in x.iter().enumerate() {
        let cell = ((x - range[0]) * scale + SHIFT) as u32;
        let (least, weight) = &mut cells[last.min(cell as usize)];
        *least = least.min(x);
        *weight += weights.at(row);
    }
    let total: f64 = cells.iter().map(|(_, weight)| weight).sum();
    let fine = cells.iter().all(|(_, weight)| weight * knots as f64 <= total);
    fine.then(|| cells.iter().map(|&(least, _)| least).filter(|least| least.is_finite()).collect())
}
