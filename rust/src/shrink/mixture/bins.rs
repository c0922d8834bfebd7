//! Many units condensed to a few thousand weighted points, on which a fit can search cheaply.

use rustc_hash::FxHashMap;

use crate::shrink::Units;
use crate::shrink::estimates::is_informative;
use crate::{Monitor, Result};

/// Bins are widened until there are no more than this.
const MOST_BINS: usize = 1 << 15;

/// The informative units' number and range.
#[derive(Clone, Copy)]
pub(in crate::shrink) struct Extent {
    pub count: f64,
    pub least_se: f64,
    /// Near the most precise unit. Bins and atoms are laid out from it, so they move with the data.
    pub origin: f64,
    /// The largest x^2 - se^2, or 0: no wider normal prior raises any unit's likelihood.
    pub excess: f64,
}

impl Extent {
    pub fn new(units: &Units, monitor: &Monitor) -> Result<Self> {
        let empty = Self { count: 0.0, least_se: f64::INFINITY, origin: 0.0, excess: 0.0 };
        let join = |left: Self, right: Self| Self {
            count: left.count + right.count,
            least_se: if right.least_se < left.least_se { right.least_se } else { left.least_se },
            origin: if right.least_se < left.least_se { right.origin } else { left.origin },
            excess: if right.excess > left.excess { right.excess } else { left.excess },
        };
        let pieces = units.map(monitor, |piece| {
            let rows = piece.rows().filter(|&(x, se)| is_informative(x, se));
            // The offset keeps that unit off the edge of a bin, where rounding would decide its side.
            rows.map(|(x, se)| Self {
                count: 1.0,
                least_se: se,
                origin: x - 0.3719 * se,
                excess: x * x - se * se,
            })
            .fold(empty, join)
        })?;
        Ok(pieces.into_iter().fold(empty, join))
    }
}

/// What a bin must keep of its units.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::shrink) enum Keep {
    /// The mean of x.
    Location,
    /// The mean of (x / se)^2, for a prior that is symmetric about zero.
    Magnitude,
}

/// Points that each stand for `count` similar units.
#[derive(Default)]
pub(in crate::shrink) struct Bins {
    pub x: Vec<f64>,
    pub se: Vec<f64>,
    pub count: Vec<f64>,
}

/// The count and the sums of the kept statistic and of se, by the classes of se and of x.
type Totals = FxHashMap<(i64, i64), [f64; 3]>;

fn add(totals: &mut Totals, key: (i64, i64), parts: [f64; 3]) {
    let sums = totals.entry(key).or_default();
    *sums = std::array::from_fn(|index| sums[index] + parts[index]);
}

/// A float's leading bits are a cheap logarithm: these give 16 classes of se to each doubling, and
/// classes of |z| that are 1/8 wide up to 8 and widen in proportion from there.
#[inline(always)]
fn classify(x: f64, se: f64, least_se: f64, keep: Keep) -> ((i64, i64), f64) {
    let class = (se / least_se).to_bits() >> 48;
    let (place, statistic) = match keep {
        Keep::Location => ((6.0 * x / (f64::from_bits(class << 48) * least_se)) as i64, x),
        Keep::Magnitude => {
            let z = (x / se).abs().min(1e145);
            (((z + 8.0).to_bits() >> 46) as i64, z * z)
        }
    };
    // The cast rounds towards zero, which would make the bin there twice as wide.
    ((class as i64, place.saturating_sub(i64::from(statistic < 0.0))), statistic)
}

impl Bins {
    pub fn new(units: &Units, extent: Extent, keep: Keep, monitor: &Monitor) -> Result<Self> {
        let origin = if keep == Keep::Location { extent.origin } else { 0.0 };
        let pieces = units.map(monitor, |piece| {
            let mut totals =
                Totals::with_capacity_and_hasher(piece.observed.len() / 3, Default::default());
            for (x, se) in piece.rows().filter(|&(x, se)| is_informative(x, se)) {
                let (key, statistic) = classify(x - origin, se, extent.least_se, keep);
                add(&mut totals, key, [1.0, statistic, se]);
            }
            totals
        })?;
        let mut totals = Totals::default();
        pieces.into_iter().flatten().for_each(|(key, parts)| add(&mut totals, key, parts));
        while totals.len() > MOST_BINS {
            monitor.check()?;
            // Classes of se merge only when they alone are too many.
            let mut classes: Vec<i64> = totals.keys().map(|key| key.0).collect();
            classes.sort_unstable();
            classes.dedup();
            let shift = i64::from(classes.len() > MOST_BINS / 8);
            for ((class, place), parts) in std::mem::take(&mut totals) {
                add(&mut totals, (class >> shift, place >> 1), parts);
            }
        }
        let mut sorted: Vec<_> = totals.into_iter().collect();
        sorted.sort_unstable_by_key(|&(key, _)| key);
        let mut bins = Self::default();
        for (_, [count, statistic, se]) in sorted {
            let (mean, se) = (statistic / count, se / count);
            bins.x.push(if keep == Keep::Location { origin + mean } else { mean.sqrt() * se });
            bins.se.push(se);
            bins.count.push(count);
        }
        Ok(bins)
    }
}
