//! The default grids, and the checks on given ones.

use std::collections::BTreeMap;
use std::f64::consts::SQRT_2;

use super::bins::{Bins, Extent};
use crate::{Error, Note, NoteKind, Result};

/// Atoms are thinned to this many, while they stay within half a standard error of each other.
const ENOUGH_ATOMS: usize = 320;
/// They are thinned to this many in any case, since the work grows with the cube of their number.
const MOST_ATOMS: usize = 1000;

/// Refuses a grid with a value that is below `least` or too large to square.
pub(super) fn check(grid: &[f64], least: f64) -> Result<()> {
    if grid.is_empty() {
        return Err(Error::Input("the grid is empty".into()));
    }
    match grid.iter().find(|value| !(least..=1e151).contains(*value)) {
        Some(value) if least == 0.0 => Err(Error::Input(format!(
            "the grid's standard deviations must be finite (under 1e151) and not negative, but one is {value}"
        ))),
        Some(value) => {
            Err(Error::Input(format!("the grid must be finite (under 1e151), but it has {value}")))
        }
        None => Ok(()),
    }
}

/// In increasing order without repeats, so that neighbours in the list are alike.
pub(super) fn sorted(mut grid: Vec<f64>) -> Vec<f64> {
    grid.sort_by(f64::total_cmp);
    grid.dedup();
    grid
}

/// Stephens' (2017) grid: 0, then steps of sqrt(2) from a tenth of the least se to twice the
/// largest effect in sight.
pub(in crate::shrink) fn scales(extent: Extent) -> Vec<f64> {
    let least = extent.least_se / 10.0;
    let most = if extent.excess > 0.0 { 2.0 * extent.excess.sqrt() } else { 8.0 * least };
    let steps = (2.0 * (most / least).log2() - 1e-9).ceil().max(0.0) as i32;
    std::iter::once(0.0).chain((0..=steps).rev().map(|step| most / SQRT_2.powi(step))).collect()
}

/// Atoms near the data, closer together where the units are precise or many. Every atom of the
/// unrestricted maximum is within one se of some unit, so the space between distant ones needs none.
pub(super) fn atoms(bins: &Bins, extent: Extent) -> (Vec<f64>, Option<Note>) {
    // Units are counted in cells about one se wide. In units of the least se all the widths are
    // powers of two, so the atoms of overlapping cells coincide.
    let mut cells = BTreeMap::<(i32, u64), f64>::new();
    for ((x, se), count) in bins.x.iter().zip(&bins.se).zip(&bins.count) {
        let level = ((se / extent.least_se).log2() + 1e-9) as i32;
        let place = ((x - extent.origin) / extent.least_se / 2f64.powi(level)).floor();
        *cells.entry((level, place.to_bits())).or_default() += count;
    }
    let mut halvings = 3;
    loop {
        let mut grid = Vec::new();
        for (&(level, place), &count) in &cells {
            let crowding = [16.0, 2048.0].iter().filter(|&&many| count >= many).count() as i32;
            let (place, density) = (f64::from_bits(place), 2f64.powi(halvings + crowding));
            let (first, last) =
                (((place - 1.0) * density).floor(), ((place + 2.0) * density).ceil());
            let spacing = 2f64.powi(level - halvings - crowding);
            grid.extend(
                (0..=(last - first) as u32).map(|step| {
                    extent.origin + (first + f64::from(step)) * spacing * extent.least_se
                }),
            );
        }
        let grid = sorted(grid.into_iter().map(|atom| atom.clamp(-1e151, 1e151)).collect());
        if grid.len() <= if halvings > 1 { ENOUGH_ATOMS } else { MOST_ATOMS } {
            let text = "the estimates span so many standard errors that the grid is coarser than they are: \
                        posteriors are rounded to it, and their sds are too small";
            return (grid, (halvings < 0).then(|| NoteKind::Data.note(text)));
        }
        halvings -= 1;
    }
}
