//! A sort for draws from a distribution, in linear time for all but contrived ones.
//!
//! A non-decreasing map spreads the draws over a million integer keys, two counting passes order
//! the keys, and comparisons settle the few draws that share one. The map only affects the speed.

use crate::math::simd::{apply, vectorised};

const DIGIT_BITS: u32 = 10;
const DIGITS: usize = 1 << DIGIT_BITS;
/// With fewer draws the tables of digits cost more than comparing.
const FEWEST_TO_COUNT: usize = 128;
/// The draws that choose the centre and scale of the map.
const PILOT: usize = 15;

/// Sorts one set of draws after another in the same storage.
#[derive(Debug, Default)]
pub struct Sorter {
    keys: Vec<u32>,
    /// Positions in the order of their keys' low digits.
    halfway: Vec<u32>,
    /// The position among the draws of each sorted value.
    order: Vec<u32>,
    values: Vec<f64>,
}

impl Sorter {
    /// A sorter that has no storage yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The draws in ascending order, with any NaN last.
    pub fn sorted(&mut self, draws: &[f64]) -> &[f64] {
        self.values.resize(draws.len(), 0.0);
        let Ok(count) = u32::try_from(draws.len()) else {
            self.values.copy_from_slice(draws);
            self.values.sort_unstable_by_key(|&value| ordinal(value));
            return &self.values;
        };
        self.keys.resize(draws.len(), 0);
        if draws.len() >= FEWEST_TO_COUNT && quantise(draws, Map::fit(draws), &mut self.keys) {
            self.order_by_key(draws);
            self.settle_shared_keys(draws);
        } else {
            self.order.clear();
            self.order.extend(0..count);
            sort_by_comparing(draws, &mut self.order, &mut self.values);
        }
        &self.values
    }

    /// The same, with the position of each among the draws.
    pub(crate) fn ordered(&mut self, draws: &[f64]) -> (&[f64], &[u32]) {
        self.sorted(draws);
        (&self.values, &self.order)
    }

    /// The values and positions of the last sort, cut down to the first `count` draws.
    pub(super) fn keep_first(&mut self, count: usize) -> (&[f64], &[u32]) {
        if count < self.order.len() {
            let mut kept = 0;
            for rank in 0..self.order.len() {
                let position = self.order[rank];
                (self.values[kept], self.order[kept]) = (self.values[rank], position);
                kept += usize::from((position as usize) < count);
            }
        }
        (&self.values[..count], &self.order[..count])
    }

    fn order_by_key(&mut self, draws: &[f64]) {
        let low = |key: u32| key as usize % DIGITS;
        let high = |key: u32| (key >> DIGIT_BITS) as usize % DIGITS;
        self.halfway.resize(draws.len(), 0);
        self.order.resize(draws.len(), 0);
        let count = draws.len();
        let (keys, halfway) = (&self.keys[..count], &mut self.halfway[..count]);
        let (order, values) = (&mut self.order[..count], &mut self.values[..count]);

        let (mut low_slots, mut high_slots) = ([0_u32; DIGITS], [0_u32; DIGITS]);
        for &key in keys {
            low_slots[low(key)] += 1;
            high_slots[high(key)] += 1;
        }
        let (mut low_total, mut high_total) = (0, 0);
        for (low_slot, high_slot) in low_slots.iter_mut().zip(&mut high_slots) {
            (*low_slot, low_total) = (low_total, low_total + *low_slot);
            (*high_slot, high_total) = (high_total, high_total + *high_slot);
        }
        for (position, &key) in keys.iter().enumerate() {
            let slot = low_slots[low(key)];
            low_slots[low(key)] = slot + 1;
            halfway[slot as usize] = position as u32;
        }
        for &position in &*halfway {
            let digit = high(keys[position as usize]);
            let slot = high_slots[digit];
            high_slots[digit] = slot + 1;
            order[slot as usize] = position;
        }
        for (value, &position) in values.iter_mut().zip(&*order) {
            *value = draws[position as usize];
        }
    }

    /// Sorts each run of equal keys that is out of order. A run of tied draws never is.
    fn settle_shared_keys(&mut self, draws: &[f64]) {
        let mut settled = 0;
        while let Some(offset) = first_descent(&self.values[settled..]) {
            let descent = settled + offset;
            let key = self.keys[self.order[descent] as usize];
            let shares = |position: &&u32| self.keys[**position as usize] == key;
            let start = descent - self.order[..descent].iter().rev().take_while(shares).count();
            settled = descent + self.order[descent..].iter().take_while(shares).count();
            let run = start..settled;
            sort_by_comparing(draws, &mut self.order[run.clone()], &mut self.values[run]);
        }
    }
}

/// The map from x to `1 - scale / (scale + |x - centre|)`, with the sign of `x - centre`.
///
/// Its tails fall off slowly enough to tell outliers apart, and each of its operations is
/// monotone, so rounding cannot put two draws in the wrong order.
#[derive(Debug, Clone, Copy)]
struct Map {
    centre: f64,
    scale: f64,
}

impl Map {
    fn fit(draws: &[f64]) -> Self {
        let stride = draws.len() / PILOT;
        let mut pilot: [f64; PILOT] = std::array::from_fn(|index| draws[index * stride]);
        pilot.sort_unstable_by(f64::total_cmp);
        let scale = pilot[PILOT - 3] - pilot[2];
        Self { centre: pilot[PILOT / 2], scale: scale.max(f64::MIN_POSITIVE) }
    }
}

/// Fills `keys`, and says whether all are valid: a NaN in the draws or in the map spoils them.
#[apply(vectorised)]
fn quantise(draws: &[f64], map: Map, keys: &mut [u32]) -> bool {
    const REACH: f64 = (DIGITS * DIGITS / 2 - 1) as f64;
    // Adding 2^52 rounds to an integer and leaves it in the low bits.
    const SHIFT: f64 = (1_u64 << 52) as f64 + REACH;
    let mut spoilt = false;
    for (key, draw) in keys.iter_mut().zip(draws) {
        let offset = draw - map.centre;
        let squashed = (1.0 - map.scale / (map.scale + offset.abs())).copysign(offset);
        spoilt |= squashed.is_nan();
        *key = (squashed * REACH + SHIFT).to_bits() as u32;
    }
    !spoilt
}

/// The first index whose value exceeds the next.
#[apply(vectorised)]
fn first_descent(values: &[f64]) -> Option<usize> {
    const BLOCK: usize = 32;
    let blocks = values.as_chunks::<BLOCK>().0.iter().zip(values.get(1..)?.as_chunks::<BLOCK>().0);
    let mut ascending = 0;
    for (block, next) in blocks {
        let mut descends = false;
        for lane in 0..BLOCK {
            descends |= block[lane] > next[lane];
        }
        if descends {
            break;
        }
        ascending += BLOCK;
    }
    values[ascending..].windows(2).position(|pair| pair[0] > pair[1]).map(|at| ascending + at)
}

fn sort_by_comparing(draws: &[f64], order: &mut [u32], values: &mut [f64]) {
    order.sort_unstable_by_key(|&position| ordinal(draws[position as usize]));
    for (value, &position) in values.iter_mut().zip(&*order) {
        *value = draws[position as usize];
    }
}

/// An integer that orders as `value` does, with NaN of either sign last.
fn ordinal(value: f64) -> i64 {
    let size = value.abs().to_bits() as i64;
    if value < 0.0 { -size } else { size }
}
