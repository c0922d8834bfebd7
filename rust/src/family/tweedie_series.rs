//! The part of the Tweedie log density that mu does not enter (Dunn and Smyth, 2005).
//!
//! Let a be each amount's gamma shape, k = 1 + a, m the expected number of amounts when mu = y,
//! and S the error of Stirling's formula. At mu = y, 2 pi y times the density is
//!
//! ```text
//! sqrt(a) * sum over j >= 1 of exp(-k (m - j + j ln(j / m)) - S(j) - S(j a)).
//! ```
//!
//! The terms form a bell at m with variance m / k. A narrow bell is summed term by term. Over a
//! wide one the sum is an integral to rounding, and a fixed number of nodes finds it, so no row
//! takes more than about 300 terms. The jets are in the predictors of phi and of the power.

use super::tweedie::Power;
use super::{Buffer, Derivatives, Jet, Order, Rows, pair};
use crate::math::elementary::{exp, ln};
use crate::math::simd::{LANES, apply, vectorised};
use crate::math::vector::{BLOCK, total};

/// The variance from which a bell is wide.
const WIDE: f64 = 256.0;
/// Terms further than this below the largest, in logs, are left out.
const DEPTH: f64 = 36.0;
/// The trapezoid rule's nodes on a wide bell, and their spacing in SDs.
const NODES: usize = 24;
const SPACING: f64 = 0.8;
/// Enough chunks of terms for any narrow bell.
const CHUNKS: usize = 48;

/// A jet's value and its derivatives, lowest order first.
type Entries = [f64; 10];

#[inline(always)]
fn entries(jet: Jet<2>) -> Entries {
    [
        jet.value,
        jet.first(0),
        jet.first(1),
        jet.second(0, 0),
        jet.second(0, 1),
        jet.second(1, 1),
        jet.third(0, 0, 0),
        jet.third(0, 0, 1),
        jet.third(0, 1, 1),
        jet.third(1, 1, 1),
    ]
}

/// Running sums of the first `N` entries of jets.
struct Sums<const N: usize>([[f64; LANES]; N]);

impl<const N: usize> Sums<N> {
    #[inline(always)]
    fn add(&mut self, lane: usize, jet: Jet<2>) {
        let entries = entries(jet);
        for (sums, entry) in self.0.iter_mut().zip(entries) {
            sums[lane] += entry;
        }
    }

    /// The logarithm of the sum.
    #[inline(always)]
    fn ln(&self) -> Jet<2> {
        let mut sums = [0.0; 10];
        // Without this barrier the compiler vectorises across entries rather than across terms.
        for (sum, lanes) in sums.iter_mut().zip(std::hint::black_box(&self.0)) {
            *sum = total(*lanes);
        }
        let [value, s, t, ss, st, tt, sss, sst, stt, ttt] = sums;
        // The Taylor polynomial about the present point has the same derivatives.
        let [u, v] = Jet::variables([0.0, 0.0]);
        let along_v = |entries| v.chain(entries);
        let sum = along_v([value, t, tt, ttt])
            + u * along_v([s, st, stt, 0.0])
            + u.chain([0.0, 0.0, 1.0, 0.0]) * along_v([ss, sst, 0.0, 0.0])
            + u.chain([0.0, 0.0, 0.0, sss]);
        sum.ln()
    }
}

/// For consecutive counts j, the part of each log term that depends on the power alone.
#[derive(Clone, Copy)]
struct Chunk {
    /// The first count and the power's predictor.
    key: [f64; 2],
    /// The value and three derivatives in that predictor.
    parts: [[f64; LANES]; 4],
}

#[apply(vectorised)]
fn tabulate(chunk: &mut Chunk, first: f64, logit: f64) {
    chunk.key = [first, logit];
    let [logit] = Jet::variables([logit]);
    let steepness = (-logit).exp() + 1.0;
    for lane in 0..LANES {
        let count = first + lane as f64;
        let log_count = Jet::constant(ln(count));
        let part = steepness * (count * (1.0 - log_count.value))
            - log_count.stirling_error()
            - (log_count - logit).stirling_error();
        chunk.parts[0][lane] = part.value;
        chunk.parts[1][lane] = part.first(0);
        chunk.parts[2][lane] = part.second(0, 0);
        chunk.parts[3][lane] = part.third(0, 0, 0);
    }
}

/// One row's bell.
struct Bell {
    logit: Jet<2>,
    /// k.
    steepness: Jet<2>,
    /// ln m.
    log_centre: Jet<2>,
}

impl Bell {
    /// The logarithm of the sum, term by term. Rows with one power share the chunks in `table`.
    #[inline(always)]
    fn narrow<const N: usize>(&self, table: &mut [Chunk; CHUNKS]) -> Jet<2> {
        let centre = self.log_centre.exp();
        let (offset, slope) = (self.steepness * centre, self.steepness * self.log_centre);
        // Bernstein's bounds on the tails of a Poisson distribution give the range of counts.
        let (m, depth) = (centre.value, DEPTH / self.steepness.value);
        let lowest = m - (2.0 * depth * m).sqrt() - 1.0;
        let highest = m + depth / 3.0 + (depth * (depth / 9.0 + 2.0 * m)).sqrt() + 1.0;
        let [first, last] = [lowest, highest].map(|j| ((j - 1.0).min(1e15) as usize) / LANES);
        let chunks = first..(last + 1).min(first + CHUNKS);

        let mut peaks = [f64::NEG_INFINITY; LANES];
        for index in chunks.clone() {
            let (chunk, start) = (&mut table[index % CHUNKS], (index * LANES + 1) as f64);
            if chunk.key != [start, self.logit.value] {
                tabulate(chunk, start, self.logit.value);
            }
            for (lane, peak) in peaks.iter_mut().enumerate() {
                let term = slope.value * (start + lane as f64) + chunk.parts[0][lane];
                *peak = if term > *peak { term } else { *peak };
            }
        }
        let peak = peaks.into_iter().fold(f64::NEG_INFINITY, |a, b| if a > b { a } else { b });

        let mut sums = Sums([[0.0; LANES]; N]);
        for index in chunks {
            let Chunk { key: [start, _], parts: [value, first, second, third] } =
                &table[index % CHUNKS];
            for lane in 0..LANES {
                let part = [value[lane], first[lane], second[lane], third[lane]];
                let term = slope * (start + lane as f64) + self.logit.chain(part) - peak;
                // The offset centres the derivatives, which keeps their cubes from cancelling.
                let mut centred = term - offset;
                // The floor keeps the products clear of subnormal numbers, which are slow.
                centred.value = if term.value < -500.0 { -500.0 } else { term.value };
                sums.add(lane, centred.exp());
            }
        }
        sums.ln() + (peak - offset.value)
    }

    /// The logarithm of the integral, over nodes that move and stretch with the bell.
    #[inline(always)]
    fn wide<const N: usize>(&self) -> Jet<2> {
        let log_precision = self.log_centre + self.steepness.ln();
        let (precision, sd) = (log_precision.exp(), (log_precision * -0.5).exp());
        let mut sums = Sums([[0.0; LANES]; N]);
        for chunk in 0..NODES / LANES {
            for lane in 0..LANES {
                let node = (chunk * LANES + lane) as f64 - 0.5 * (NODES - 1) as f64;
                let log_ratio = sd * (SPACING * node);
                let log_count = self.log_centre + log_ratio;
                let term = log_ratio
                    - precision * (log_ratio.exp() * (-log_ratio).exp_excess())
                    - log_count.stirling_error()
                    - (log_count - self.logit).stirling_error();
                sums.add(lane, term.exp());
            }
        }
        sums.ln() + self.log_centre - log_precision * 0.5 + ln(SPACING)
    }
}

#[apply(vectorised)]
fn add_entries<const N: usize>(rows: Rows, eta: &[Buffer], values: &mut Buffer, out: Derivatives) {
    let mut table = [Chunk { key: [0.0; 2], parts: [[0.0; LANES]; 4] }; CHUNKS];
    let mut power = Power::new(Jet::variables([0.0, eta[2][0]])[1]);
    let mut steepness = (-power.logit).exp() + 1.0;
    for (row, (&y, &weight)) in rows.y.iter().zip(rows.weight).enumerate().take(BLOCK) {
        if y == 0.0 {
            continue;
        }
        let [log_phi, logit] = Jet::variables([eta[1][row], eta[2][row]]);
        if logit.value != power.logit.value {
            power = Power::new(logit);
            steepness = (-power.logit).exp() + 1.0;
        }
        let log_centre = power.log_count(Jet::constant(ln(y)), log_phi);
        let bell = Bell { logit: power.logit, steepness, log_centre };
        let is_wide = exp(log_centre.value) >= WIDE * steepness.value;
        let sum = if is_wide { bell.wide::<N>() } else { bell.narrow::<N>(&mut table) };
        let series = entries(sum - power.logit * 0.5);
        if weight == 0.0 {
            values[row] += if (values[row] + series[0]).is_finite() { series[0] } else { 0.0 };
            continue;
        }
        values[row] += series[0];
        // Within an order, entries are listed by how often they are taken in the power.
        for a in 1..3 {
            out.first[a][row] += weight * series[a];
            for b in a..if N > 3 { 3 } else { 0 } {
                out.second[pair(a, b)][row] += weight * series[a + b + 1];
                for c in 1..if N > 6 { 3 } else { 0 } {
                    out.third[pair(a, b) * 3 + c][row] += weight * series[a + b + c + 3];
                }
            }
        }
    }
}

/// Adds this part to the values and derivatives of the rows with a positive y.
pub(super) fn add(rows: Rows, eta: &[Buffer], order: Order, values: &mut Buffer, out: Derivatives) {
    match order {
        Order::First => add_entries::<3>(rows, eta, values, out),
        Order::Location => add_entries::<6>(rows, eta, values, out),
        Order::Full => add_entries::<10>(rows, eta, values, out),
    }
}
