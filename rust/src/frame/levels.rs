//! The distinct values of a column, and each row's position among them.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::column::integer;
use super::{Column, Factor, Frame, Label, Numbers, describe_rows};
use crate::{Error, Result};

/// The levels that a column used at the fit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Levels {
    pub(crate) column: String,
    pub(crate) labels: Vec<Label>,
}

/// Labels in their final order with each row's code, or `None` if a row has no value.
type Coded = Option<(Vec<Label>, Vec<u32>)>;

impl Levels {
    /// The levels that `rows` use, and the code of each of those rows.
    ///
    /// A categorical keeps its declared order, numbers and dates are in increasing order, and
    /// text is in byte order. A missing value among `rows` is an error.
    pub fn learn(frame: &Frame<'_>, name: &str, rows: &[u32]) -> Result<(Self, Vec<u32>)> {
        let column = frame.column(name)?;
        let coded = match column {
            Column::Numbers(numbers) => code_numbers(numbers, rows),
            Column::Integers(values) => code_integers(values, rows),
            Column::Factor(factor) => code_factor(factor, rows),
        };
        let (labels, codes) = coded.ok_or_else(|| {
            let missing = describe_rows(rows.iter().copied().filter(|&row| column.is_missing(row)));
            Error::Input(format!("column {name:?} has no value in {missing}"))
        })?;
        Ok((Self { column: name.to_owned(), labels }, codes))
    }

    /// The labels, in the order of their codes.
    pub fn labels(&self) -> &[Label] {
        &self.labels
    }

    /// The code of each of `rows` in new data, or `None` for a level that the fit did not see.
    ///
    /// 10.0 matches 10. Text where the fit had numbers, or the reverse, is an error, because it
    /// would otherwise make every level look new.
    pub fn find(&self, frame: &Frame<'_>, name: &str, rows: &[u32]) -> Result<Vec<Option<u32>>> {
        let (new, codes) = Self::learn(frame, name, rows)?;
        let mut kinds: Vec<&str> = self.labels.iter().map(Label::kind).collect();
        kinds.dedup();
        let stranger = new.labels.iter().find(|label| !kinds.contains(&label.kind()));
        if let (Some(stranger), Some(fitted)) = (stranger, self.labels.first()) {
            return Err(Error::Input(format!(
                "column {name:?} held {} at the fit, such as {fitted}, but now holds {}, \
                 such as {stranger}; convert it to the same type",
                fitted.kind(),
                stranger.kind()
            )));
        }
        let known: FxHashMap<_, u32> = self.labels.iter().map(Label::key).zip(0..).collect();
        let table: Vec<_> = new.labels.iter().map(|l| known.get(&l.key()).copied()).collect();
        Ok(codes.iter().map(|&code| table[code as usize]).collect())
    }
}

fn code_factor(factor: &Factor<'_>, rows: &[u32]) -> Coded {
    let labels = &factor.labels;
    let (mut codes, mut used) = code_by_table(rows, labels.len(), |row| factor.code(row))?;
    if !factor.declared {
        used.sort_unstable_by(|&left, &right| labels[left].order(&labels[right]));
    }
    renumber(&mut codes, &used, labels.len());
    Some((used.iter().map(|&slot| labels[slot].clone()).collect(), codes))
}

fn code_integers(values: &[i64], rows: &[u32]) -> Coded {
    let (low, high) = rows.iter().try_fold((i64::MAX, i64::MIN), |(low, high), &row| {
        integer(values, row).map(|value| (low.min(value), high.max(value)))
    })?;
    // A table beats hashing while it is no longer than the pass over the rows.
    if high.abs_diff(low) >= rows.len().max(1024) as u64 {
        let bits = |row: u32| Some(values[row as usize].cast_unsigned());
        return code_by_hash(rows, bits, |bits| Label::Int(bits.cast_signed()));
    }
    let slots = high.abs_diff(low) as usize + 1;
    let slot = |row: u32| Some((values[row as usize] - low) as usize);
    let (mut codes, used) = code_by_table(rows, slots, slot)?;
    renumber(&mut codes, &used, slots);
    Some((used.iter().map(|&slot| Label::Int(low + slot as i64)).collect(), codes))
}

fn code_numbers(numbers: &Numbers<'_>, rows: &[u32]) -> Coded {
    // Round numbers differ only in their high bits, which a multiplicative hash spreads poorly.
    // Folding those onto the low bits is its own inverse. Adding 0 turns -0 into 0.
    let fold = |bits: u64| bits ^ (bits >> 36);
    let bits = |row: u32| {
        let value = numbers.get(row as usize) + 0.0;
        (!value.is_nan()).then(|| fold(value.to_bits()))
    };
    code_by_hash(rows, bits, |bits| Label::Float(f64::from_bits(fold(bits))))
}

/// Each row's slot, and the slots in use in increasing order.
fn code_by_table(
    rows: &[u32],
    slots: usize,
    slot_of: impl Fn(u32) -> Option<usize>,
) -> Option<(Vec<u32>, Vec<usize>)> {
    let mut used = vec![false; slots];
    let mut codes = vec![0; rows.len()];
    for (code, &row) in codes.iter_mut().zip(rows) {
        let slot = slot_of(row)?;
        used[slot] = true;
        *code = slot as u32;
    }
    Some((codes, (0..slots).filter(|&slot| used[slot]).collect()))
}

fn code_by_hash(
    rows: &[u32],
    bits_of: impl Fn(u32) -> Option<u64>,
    label_of: impl Fn(u64) -> Label,
) -> Coded {
    let mut known = FxHashMap::default();
    let mut labels = Vec::new();
    let mut codes = vec![0; rows.len()];
    for (code, &row) in codes.iter_mut().zip(rows) {
        *code = *known.entry(bits_of(row)?).or_insert_with_key(|&bits| {
            labels.push(label_of(bits));
            (labels.len() - 1) as u32
        });
    }
    let mut order: Vec<usize> = (0..labels.len()).collect();
    order.sort_unstable_by(|&left, &right| labels[left].order(&labels[right]));
    renumber(&mut codes, &order, labels.len());
    Some((order.iter().map(|&slot| labels[slot].clone()).collect(), codes))
}

/// Replaces each code, which is below `slots`, by its position in `order`.
fn renumber(codes: &mut [u32], order: &[usize], slots: usize) {
    if order.iter().copied().eq(0..order.len()) {
        return;
    }
    let mut positions = vec![0; slots];
    for (&slot, position) in order.iter().zip(0..) {
        positions[slot] = position;
    }
    for code in codes {
        *code = positions[*code as usize];
    }
}
