//! Counts repeat, so work on them is done once for each value.

use crate::math::gamma::ln_multichoose;
use crate::parallel;

/// Doubles hold every whole number up to here.
const LARGEST: f64 = 9_007_199_254_740_992.0;

/// Whether `value` is neither a count nor missing.
#[inline(always)]
pub(super) fn is_not_count(value: f64) -> bool {
    (value < 0.0) | (value.floor().min(LARGEST) < value)
}

/// The nearest whole number, or a huge one if `value` is huge, negative or NaN. Adding 2^52 leaves
/// it in the low bits, which is quicker than a saturating cast.
#[inline(always)]
fn position(value: f64) -> usize {
    let offset = 0.5 * LARGEST;
    usize::try_from((value + offset).to_bits().wrapping_sub(offset.to_bits())).unwrap_or(usize::MAX)
}

/// How often each positive count occurs.
#[derive(Debug, Default)]
pub(super) struct Tally {
    /// By count. Zeros are here too, but are never read.
    small: Vec<usize>,
    /// The counts beyond `small`, with repeats.
    large: Vec<f64>,
}

impl Tally {
    /// An empty tally for `len` counts up to `largest`, with a table of at most twice `len`.
    pub fn new(len: usize, largest: f64) -> Self {
        Self { small: vec![0; (2 * len).min(largest as usize) + 1], large: Vec::new() }
    }

    #[inline(always)]
    pub fn add(&mut self, count: f64) {
        match self.small.get_mut(position(count)) {
            Some(frequency) => *frequency += 1,
            None => self.add_large(count),
        }
    }

    #[cold]
    fn add_large(&mut self, count: f64) {
        self.large.push(count);
    }

    /// The same, without the unused end of the table.
    pub fn trimmed(self) -> Self {
        let used = self.small.iter().rposition(|&frequency| frequency > 0).unwrap_or(0);
        Self { small: self.small[..=used].to_vec(), large: self.large }
    }

    pub fn merge(&mut self, other: &Self) {
        self.small.resize(self.small.len().max(other.small.len()), 0);
        self.small.iter_mut().zip(&other.small).for_each(|(total, part)| *total += part);
        self.large.extend(&other.large);
    }

    fn small_cells(&self) -> impl Iterator<Item = (f64, f64)> {
        let cells = self.small.iter().enumerate().skip(1).filter(|(_, frequency)| **frequency > 0);
        cells.map(|(count, &frequency)| (count as f64, frequency as f64))
    }

    /// Positive counts with their frequencies. A count may come more than once.
    pub fn cells(&self) -> impl Iterator<Item = (f64, f64)> {
        self.small_cells().chain(self.large.iter().map(|&count| (count, 1.0)))
    }

    /// The sum of `term` over the positive counts.
    pub fn sum(&self, term: impl Fn(f64) -> f64) -> f64 {
        self.cells().map(|(count, frequency)| frequency * term(count)).sum()
    }

    /// The sum of [`ln_multichoose`] over the counts.
    pub fn multichoose(&self, x: f64) -> [f64; 3] {
        let term = ln_multichoose(x);
        let cell = |(count, frequency): (f64, f64)| term(count).map(|value| frequency * value);
        let large = parallel::map(self.large.chunks(super::units::PIECE), |counts| {
            totals(counts.iter().map(|&count| term(count)))
        });
        totals(self.small_cells().map(cell).chain(large))
    }
}

/// The sum of arrays, element by element.
pub(super) fn totals<const N: usize>(parts: impl IntoIterator<Item = [f64; N]>) -> [f64; N] {
    parts.into_iter().fold([0.0; N], |sums, part| std::array::from_fn(|at| sums[at] + part[at]))
}

/// `function`, remembering its values at small whole numbers and at the last other argument.
pub(super) fn remembered<T: Copy>(function: impl Fn(f64) -> T) -> impl FnMut(f64) -> T {
    const WHOLE: usize = 1024;
    let mut known: Vec<Option<(f64, T)>> = Vec::new();
    move |argument| {
        let slot = position(argument).min(WHOLE);
        if let Some(Some((_, value))) =
            known.get(slot).map(|entry| entry.filter(|entry| entry.0 == argument))
        {
            return value;
        }
        known.resize(known.len().max(slot + 1), None);
        known[slot].insert((argument, function(argument))).1
    }
}
