//! Blocks of rows, and the moves between a value for each row and a value for each group.

use std::ops::Range;

use crate::math::simd::{LANES, apply, vectorised};
use crate::math::vector::{BLOCK, Buffer, total};

/// Up to [`BLOCK`] consecutive rows, which fall into runs of one group each.
#[derive(Debug)]
pub(crate) struct Block {
    pub rows: Range<usize>,
    pub groups: Range<usize>,
    /// Where each run ends, counted from the block's first row.
    ends: Vec<u16>,
}

impl Block {
    /// The blocks of rows whose groups begin at `starts`.
    pub fn divide(starts: &[usize]) -> Vec<Self> {
        let total = starts[starts.len() - 1];
        let block = |first: usize| {
            let rows = first..total.min(first + BLOCK);
            let groups = starts.partition_point(|&start| start <= rows.start) - 1
                ..starts.partition_point(|&start| start < rows.end);
            let ends = groups.clone().map(|group| (starts[group + 1].min(rows.end) - first) as u16);
            Self { ends: ends.collect(), rows, groups }
        };
        (0..total).step_by(BLOCK).map(block).collect()
    }

    /// Gives each row its group's entry of `values`.
    pub fn spread(&self, values: &[f64], out: &mut Buffer) {
        spread(&self.ends, &values[self.groups.clone()], out);
    }

    /// Adds each run of `values` to its entry of `sums`, which begins at the block's first group.
    pub fn collect(&self, values: &Buffer, sums: &mut [f64]) {
        collect(&self.ends, values, sums);
    }
}

/// Whole vectors are written, and each run overwrites what the one before it spilled.
#[apply(vectorised)]
fn spread(ends: &[u16], values: &[f64], out: &mut Buffer) {
    let mut start = 0;
    for (&end, &value) in ends.iter().zip(values) {
        let end = usize::from(end).min(BLOCK);
        while start < end {
            out.0[start..start + LANES].copy_from_slice(&[value; LANES]);
            start += LANES;
        }
        start = end;
    }
}

/// The last vector of a run is read whole, and masked.
#[apply(vectorised)]
fn collect(ends: &[u16], values: &Buffer, sums: &mut [f64]) {
    const MASKS: [[u64; LANES]; 2] = [[u64::MAX; LANES], [0; LANES]];
    let mut start = 0;
    for (&end, sum) in ends.iter().zip(sums) {
        let end = usize::from(end).min(BLOCK);
        let mut lanes = [0.0; LANES];
        while start + LANES < end {
            lanes = std::array::from_fn(|lane| lanes[lane] + values.0[start + lane]);
            start += LANES;
        }
        let mask = &MASKS.as_flattened()[LANES - (end - start)..][..LANES];
        let last = &values.0[start..start + LANES];
        *sum += total(std::array::from_fn(|lane| {
            lanes[lane] + f64::from_bits(last[lane].to_bits() & mask[lane])
        }));
        start = end;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spreading_then_collecting_multiplies_by_the_group_sizes() {
        let starts = [0, 1, 9, 10, 27, 256, 257, 900, 903];
        let values: Vec<f64> = (1..starts.len()).map(|group| group as f64).collect();
        let mut sums = vec![0.0; values.len()];
        for block in Block::divide(&starts) {
            let mut buffer = Buffer::filled(f64::NAN);
            block.spread(&values, &mut buffer);
            buffer[block.rows.len()..].fill(f64::NAN);
            block.collect(&buffer, &mut sums[block.groups.start..]);
        }
        for (group, sum) in sums.iter().enumerate() {
            assert_eq!(*sum, values[group] * (starts[group + 1] - starts[group]) as f64);
        }
    }
}
