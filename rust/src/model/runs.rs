//! Blocks of rows, and the moves between a value for each row and a value for each cell.

use std::ops::Range;
use std::sync::Arc;

use crate::math::simd::{LANES, apply, vectorised};
use crate::math::vector::{BLOCK, Buffer, sum, total};

/// Up to [`BLOCK`] consecutive rows, which fall into runs of one group each.
#[derive(Debug, Clone)]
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
}

/// Which of some cells each row is in.
#[derive(Debug, Clone)]
pub(crate) enum Index {
    /// There is one cell.
    Whole,
    /// The cells are the groups that the rows are sorted by.
    Runs,
    Codes(Arc<Vec<u32>>),
}

impl Index {
    /// A range that holds the cells of all the rows of `blocks`.
    pub fn cells(&self, blocks: &[Block]) -> Range<usize> {
        let (first, last) = (&blocks[0], &blocks[blocks.len() - 1]);
        match self {
            Self::Whole => 0..1,
            Self::Runs => first.groups.start..last.groups.end,
            Self::Codes(codes) => {
                let codes = codes[first.rows.start..last.rows.end].iter();
                let (low, high) =
                    codes.fold((u32::MAX, 0), |(low, high), &c| (low.min(c), high.max(c)));
                low as usize..high as usize + 1
            }
        }
    }

    /// Gives each row of `block` its cell's entry of `values`.
    pub fn spread(&self, block: &Block, values: &[f64], out: &mut Buffer) {
        match self {
            Self::Whole => out.fill(values[0]),
            Self::Runs => spread(&block.ends, &values[block.groups.clone()], out),
            Self::Codes(codes) => {
                let rows = out.iter_mut().zip(&codes[block.rows.clone()]);
                rows.for_each(|(out, &code)| *out = values[code as usize]);
            }
        }
    }

    /// Adds each of `values` to its cell's entry of `sums`, which begins at the cell `first`.
    pub fn collect(&self, block: &Block, values: &Buffer, (first, sums): (usize, &mut [f64])) {
        match self {
            Self::Whole => sums[0] += sum(&values[..block.rows.len()]),
            Self::Runs => collect(&block.ends, values, &mut sums[block.groups.start - first..]),
            Self::Codes(codes) => {
                let rows = values.iter().zip(&codes[block.rows.clone()]);
                rows.for_each(|(value, &code)| sums[code as usize - first] += value);
            }
        }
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
            Index::Runs.spread(&block, &values, &mut buffer);
            buffer[block.rows.len()..].fill(f64::NAN);
            Index::Runs.collect(&block, &buffer, (0, &mut sums));
        }
        for (group, sum) in sums.iter().enumerate() {
            assert_eq!(*sum, values[group] * (starts[group + 1] - starts[group]) as f64);
        }
    }
}
