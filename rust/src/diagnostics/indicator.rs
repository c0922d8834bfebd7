//! Half-chains of zeros and ones, held as bits.

use super::autocovariance::Series;
use super::halves::Spread;
use crate::math::simd::{apply, vectorised};

const WORD: usize = u64::BITS as usize;

/// Which draws lie in one tail.
pub(super) struct Indicator {
    /// A row of words for each half. A spare word of zeros ends each, for shifted reads.
    words: Vec<u64>,
    row: usize,
    length: usize,
    means: Vec<f64>,
}

impl Indicator {
    pub fn new(count: usize, length: usize) -> Self {
        let row = length.div_ceil(WORD) + 1;
        Self { words: vec![0; count * row], row, length, means: vec![0.0; count] }
    }

    /// Sets the draws at `positions` to one, and all others to zero.
    pub fn mark(&mut self, positions: &[u32]) -> Spread {
        self.words.fill(0);
        let length = self.length as u32;
        for position in positions {
            let (half, draw) = ((position / length) as usize, (position % length) as usize);
            self.words[half * self.row + draw / WORD] |= 1 << (draw % WORD);
        }
        let mut squares = 0.0;
        for (row, mean) in self.words.chunks_exact(self.row).zip(&mut self.means) {
            let ones = f64::from(ones_before(row, self.length));
            *mean = ones / f64::from(length);
            squares += ones * (1.0 - *mean);
        }
        Spread::new(&self.means, squares, self.length)
    }
}

impl Series for Indicator {
    const DIRECT_LAGS: usize = 256;

    fn lagged_products(&self, lag: usize) -> f64 {
        centred_products(&self.words, &self.means, self.length, lag)
    }

    fn centred(&self, half: usize, draw: usize) -> f64 {
        let bit = (self.words[half * self.row + draw / WORD] >> (draw % WORD)) & 1;
        bit as f64 - self.means[half]
    }
}

/// Expands the sum of `(x[i] - mean) (x[i + lag] - mean)` into counts of bits, row by row.
#[apply(vectorised)]
fn centred_products(words: &[u64], means: &[f64], length: usize, lag: usize) -> f64 {
    let (skip, shift) = (lag / WORD, lag % WORD);
    let mut sum = 0.0;
    for (row, mean) in words.chunks_exact(words.len() / means.len()).zip(means) {
        let (mut both, mut later) = (0, 0);
        for ((word, low), high) in row.iter().zip(&row[skip..]).zip(&row[skip + 1..]) {
            // Two shifts, because one by a whole word would overflow.
            let shifted = (low >> shift) | (high << 1 << (WORD - 1 - shift));
            both += (word & shifted).count_ones();
            later += shifted.count_ones();
        }
        let either = f64::from(ones_before(row, length - lag)) + f64::from(later);
        sum += f64::from(both) - mean * (either - (length - lag) as f64 * mean);
    }
    sum
}

#[inline(always)]
fn ones_before(row: &[u64], end: usize) -> u32 {
    let mut ones = (row[end / WORD] & ((1 << (end % WORD)) - 1)).count_ones();
    for word in &row[..end / WORD] {
        ones += word.count_ones();
    }
    ones
}
