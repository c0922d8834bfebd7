//! The ways in which the rows fall into groups, and the order in which those are eliminated.

use std::collections::HashSet;
use std::sync::Arc;

use super::Model;
use super::runs::{Block, Index};
use crate::family::pair;
use crate::frame::{Frame, Label, Levels};
use crate::limits::{CROSSED_EFFECTS, EFFECTS, check_table};
use crate::linalg::strata::{Strata, Stratum};
use crate::math::pages;
use crate::{Error, Result};

/// The groups that the combinations of some columns' levels form, in the order of those levels.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Grouping {
    pub name: String,
    /// Its place among the groupings as they were written.
    pub written: usize,
    pub factors: Vec<(String, Levels)>,
    /// For each factor after the first, the sorted pairs of a combination so far and its level.
    pub combinations: Vec<Vec<[u32; 2]>>,
    /// The labels of the combinations, where there are several factors.
    pub joined: Vec<Label>,
    /// Each row's group.
    pub codes: Arc<Vec<u32>>,
}

/// Where each group's rows would begin once sorted, and where the last one's would end.
fn starts(codes: &[u32], groups: usize) -> Vec<usize> {
    if codes.is_sorted() {
        return (0..=groups as u32)
            .map(|group| codes.partition_point(|&code| code < group))
            .collect();
    }
    let mut starts = vec![0; groups + 1];
    codes.iter().for_each(|&code| starts[code as usize + 1] += 1);
    (0..groups).for_each(|group| starts[group + 1] += starts[group]);
    starts
}

/// The rows sorted by group, and where each group's begin.
pub(crate) fn members(codes: &[u32], groups: usize) -> (Vec<u32>, Vec<usize>) {
    let starts = starts(codes, groups);
    if codes.is_sorted() {
        return ((0..codes.len() as u32).collect(), starts);
    }
    let (mut next, mut order) = (starts.clone(), vec![0; codes.len()]);
    for (&code, row) in codes.iter().zip(0..) {
        order[next[code as usize]] = row;
        next[code as usize] += 1;
    }
    (order, starts)
}

/// The sorted pairs of codes that occur, and each row's pair. Each side comes with its count.
fn cross(first: (&[u32], usize), (second, count): (&[u32], usize)) -> (Vec<[u32; 2]>, Vec<u32>) {
    let (order, starts) = members(first.0, first.1);
    let (mut cells, mut codes) = (Vec::new(), vec![0; second.len()]);
    let (mut seen_in, mut cell_of) = (vec![u32::MAX; count], vec![0; count]);
    for (bounds, group) in starts.windows(2).zip(0..) {
        let (rows, start) = (&order[bounds[0]..bounds[1]], cells.len());
        for level in rows.iter().map(|&row| second[row as usize]) {
            if std::mem::replace(&mut seen_in[level as usize], group) != group {
                cells.push([group, level]);
            }
        }
        cells[start..].sort_unstable_by_key(|cell| cell[1]);
        (start..cells.len()).for_each(|cell| cell_of[cells[cell][1] as usize] = cell as u32);
        rows.iter().for_each(|&row| codes[row as usize] = cell_of[second[row as usize] as usize]);
    }
    (cells, codes)
}

impl Grouping {
    pub(super) fn learn(
        (names, written): (&[String], usize),
        frame: &Frame,
        rows: &[u32],
    ) -> Result<Self> {
        let (levels, codes) = Levels::learn(frame, &names[0], rows)?;
        let mut grouping = Self {
            name: names.join(":"),
            written,
            factors: vec![(names[0].clone(), levels)],
            combinations: Vec::new(),
            joined: Vec::new(),
            codes: Arc::new(codes),
        };
        for name in &names[1..] {
            let (levels, own) = Levels::learn(frame, name, rows)?;
            let (cells, codes) =
                cross((&grouping.codes, grouping.len()), (&own, levels.labels().len()));
            let (left, right) = (grouping.labels(), levels.labels());
            let join = |&[a, b]: &[u32; 2]| {
                Label::Text(format!("{}:{}", left[a as usize], right[b as usize]))
            };
            let is_ambiguous =
                right.iter().any(|label| matches!(label, Label::Text(text) if text.contains(':')));
            grouping.joined = cells.iter().map(join).collect();
            let mut seen = HashSet::new();
            if let Some(label) = grouping
                .joined
                .iter()
                .filter(|_| is_ambiguous)
                .find(|label| !seen.insert(label.to_string()))
            {
                return Err(Error::Input(format!(
                    "two groups of {:?} would both be called \"{label}\": take the colons out of {name:?}",
                    grouping.name
                )));
            }
            grouping.factors.push((name.clone(), levels));
            grouping.combinations.push(cells);
            grouping.codes = Arc::new(codes);
        }
        Ok(grouping)
    }

    pub fn labels(&self) -> &[Label] {
        if self.joined.is_empty() { self.factors[0].1.labels() } else { &self.joined }
    }

    pub fn len(&self) -> usize {
        self.labels().len()
    }

    /// The rows of each group in order, and where each group's begin and the last one's end.
    pub fn members(&self) -> (Vec<u32>, Vec<usize>) {
        members(&self.codes, self.len())
    }

    /// The group of each of `rows` in new data, or `None` for one that the fit did not see.
    pub fn find(&self, frame: &Frame, rows: &[u32]) -> Result<Vec<Option<u32>>> {
        let find = |(name, levels): &(String, Levels)| levels.find(frame, name, rows);
        let mut groups = find(&self.factors[0])?;
        for (factor, cells) in self.factors[1..].iter().zip(&self.combinations) {
            for (group, level) in groups.iter_mut().zip(find(factor)?) {
                let cell = group.zip(level).and_then(|(a, b)| cells.binary_search(&[a, b]).ok());
                *group = cell.map(|cell| cell as u32);
            }
        }
        Ok(groups)
    }

    /// For each group, the one group of `other` that holds it, if it is nested in that.
    pub(super) fn parents(&self, other: &Self) -> Option<Vec<u32>> {
        let mut parents = vec![u32::MAX; self.len()];
        let mut rows = self.codes.iter().zip(other.codes.iter());
        let is_nested = rows.all(|(&own, &parent)| {
            [u32::MAX, parent].contains(&std::mem::replace(&mut parents[own as usize], parent))
        });
        is_nested.then_some(parents)
    }
}

/// The order in which to eliminate groupings that have `widths` effects, and the length of the
/// nested chain that it starts with. The chain is chosen to leave the smallest dense tail.
pub(super) fn elimination_order(groupings: &[Grouping], widths: &[usize]) -> (Vec<usize>, usize) {
    let size = |list: &[usize]| list.iter().map(|&k| groupings[k].len() * widths[k]).sum::<usize>();
    let mut order: Vec<usize> = (0..groupings.len()).collect();
    order.sort_by_key(|&k| groupings[k].len());
    // From the coarsest grouping on, the largest chain that starts with each.
    let mut chains: Vec<Vec<usize>> = Vec::new();
    for &k in &order {
        let above =
            chains.iter().filter(|chain| groupings[k].parents(&groupings[chain[0]]).is_some());
        let above = above.max_by_key(|chain| size(chain)).cloned().unwrap_or_default();
        chains.push([k].into_iter().chain(above).collect());
    }
    let chain = chains.into_iter().max_by_key(|chain| size(chain)).unwrap_or_default();
    let tail: Vec<usize> = order.into_iter().rev().filter(|k| !chain.contains(k)).collect();
    ([&chain[..], &tail].concat(), chain.len())
}

/// Sorts `rows`, and the codes of every grouping, by the first of `groupings`.
pub(super) fn sort_rows(groupings: &mut [Grouping], rows: &mut Vec<u32>) {
    let Some((first, others)) = groupings.split_first_mut() else { return };
    let (order, starts) = first.members();
    let sorted = |values: &[u32]| pages::gather(&order, move |k| values[k as usize]);
    *rows = sorted(rows);
    others.iter_mut().for_each(|other| other.codes = Arc::new(sorted(&other.codes)));
    let codes = Arc::make_mut(&mut first.codes);
    starts.windows(2).zip(0..).for_each(|(run, group)| codes[run[0]..run[1]].fill(group));
}

/// Refuses groupings, with `widths` effects each, whose matrices would be too large.
fn check_size(groupings: &[Grouping], widths: &[usize], chain: usize) -> Result<()> {
    if let Some(k) = (0..widths.len()).find(|&k| widths[k] > EFFECTS) {
        return Err(Error::Input(format!(
            "each group of {:?} has {} effects, and the limit is {EFFECTS}",
            groupings[k].name, widths[k]
        )));
    }
    match (chain..widths.len()).map(|k| groupings[k].len() * widths[k]).sum::<usize>() {
        0..=CROSSED_EFFECTS => Ok(()),
        dense => Err(Error::Input(format!(
            "the groups that cross {:?} have {dense} effects in all, which would need a dense \
             matrix of {} MiB; the limit is {CROSSED_EFFECTS} effects",
            groupings[0].name,
            dense.pow(2) >> 17
        ))),
    }
}

/// How rows lead to the cells of the effects' vectors and matrices.
#[derive(Debug, Clone, Default)]
pub(super) struct Layout {
    pub strata: Arc<Strata>,
    pub blocks: Vec<Block>,
    /// One for each grouping, then [`Index::Whole`], and then one for each pair that is crossed.
    pub indices: Vec<Index>,
    /// The number of cells of each.
    pub cells: Vec<usize>,
    /// By [`pair`] of groupings, the index of their cells.
    pub index_of_pair: Vec<usize>,
}

impl Layout {
    /// For a model whose first `chain` groupings are nested.
    pub fn new(model: &Model, chain: usize) -> Result<Self> {
        let groupings = &model.groupings;
        let widths: Vec<usize> =
            model.effects.chunk_by(|a, b| a.grouping == b.grouping).map(<[_]>::len).collect();
        check_size(groupings, &widths, chain)?;
        let effects = groupings.iter().zip(&widths).map(|(grouping, width)| grouping.len() * width);
        let sides = [(effects.sum(), "group effects"), (model.parameters.len(), "parameters")];
        check_table(sides, "use fewer terms")?;
        let starts = groupings
            .first()
            .map_or(vec![0, model.rows()], |first| starts(&first.codes, first.len()));
        let own = |(k, grouping): (usize, &Grouping)| {
            if k == 0 { Index::Runs } else { Index::Codes(grouping.codes.clone()) }
        };
        let mut indices: Vec<Index> =
            groupings.iter().enumerate().map(own).chain([Index::Whole]).collect();
        let mut counts: Vec<usize> = groupings.iter().map(Grouping::len).chain([1]).collect();
        let (mut strata, mut cells, mut index_of_pair) = (Vec::new(), Vec::new(), Vec::new());
        for (later, second) in groupings.iter().enumerate() {
            let first_effect = widths[..later].iter().sum();
            strata.push(Stratum {
                groups: second.len(),
                effects: first_effect..first_effect + widths[later],
            });
            for (earlier, first) in groupings[..later].iter().enumerate() {
                if let Some(parents) = first.parents(second) {
                    cells.push(
                        parents.into_iter().zip(0..).map(|(parent, g)| [g, parent]).collect(),
                    );
                    index_of_pair.push(earlier);
                } else {
                    let (pairs, codes) =
                        cross((&first.codes, first.len()), (&second.codes, second.len()));
                    counts.push(pairs.len());
                    cells.push(pairs);
                    index_of_pair.push(indices.len());
                    indices.push(Index::Codes(Arc::new(codes)));
                }
            }
            cells.push(Vec::new());
            index_of_pair.push(later);
        }
        debug_assert_eq!(cells.len(), pair(0, groupings.len()));
        let strata = Arc::new(Strata::new(strata, chain, cells));
        Ok(Self { strata, blocks: Block::divide(&starts), indices, cells: counts, index_of_pair })
    }
}
