//! One observation's log density at every draw, in the user's units and with all constants.
//!
//! A family's kernel works on a block of rows. Here the same row fills the block, once for each draw.

use nalgebra::DMatrix;
use rustc_hash::FxHashMap;

use super::Checks;
use crate::family::{Derivatives, Order, Rows, pair};
use crate::linalg::dense::log_det;
use crate::math::elementary::exp;
use crate::math::simd::{apply, vectorised};
use crate::math::vector::{BLOCK, Buffer, add_product, combine, multiply};
use crate::model::{Model, Outcome};
use crate::posterior::request::Member;
use crate::{Monitor, Result, parallel};

/// The rows that a thread takes at a time.
pub(super) const ROWS_IN_A_TASK: usize = 64;

/// What correlation adds to the separate log densities of residuals z: z'(I - Q)z / 2 + ln det Q / 2,
/// where Q is the inverse of their correlation matrix. Each vector has a value for each draw.
struct Coupling {
    /// By [`pair`], the multiplier of the two residuals' product.
    multipliers: Vec<Vec<f64>>,
    constant: Vec<f64>,
}

impl Coupling {
    /// For those of the correlated outcomes that are `present`.
    fn new(Checks { model, draws }: &Checks, present: &[usize]) -> Self {
        let size = present.len();
        let mut all = Self { multipliers: vec![Vec::new(); pair(0, size)], constant: Vec::new() };
        for draw in 0..draws.count() {
            let root = model.residual_root(&draws.at(draw)).select_rows(present);
            let (precision, log_det) = match (&root * root.transpose()).cholesky() {
                Some(factor) => (factor.inverse(), log_det(factor.l_dirty())),
                None => (DMatrix::repeat(size, size, f64::NAN), f64::NAN),
            };
            all.constant.push(-0.5 * log_det);
            for (i, j) in (0..size).flat_map(|j| (0..=j).map(move |i| (i, j))) {
                let entry = precision[(i, j)];
                all.multipliers[pair(i, j)].push(if i == j { 0.5 - 0.5 * entry } else { -entry });
            }
        }
        all
    }
}

/// What the evaluations of all rows share.
pub(super) struct Densities<'a> {
    checks: &'a Checks,
    correlated: Vec<usize>,
    /// By the places in `correlated` of the outcomes that a row has, if it has several.
    couplings: FxHashMap<Vec<usize>, Coupling>,
}

fn find_present(model: &Model, correlated: &[usize], row: usize, present: &mut Vec<usize>) {
    present.clear();
    present.extend(
        (0..correlated.len()).filter(|&k| model.outcomes[correlated[k]].weight_of(row) > 0.0),
    );
}

impl<'a> Densities<'a> {
    pub fn new(checks: &'a Checks, monitor: &Monitor) -> Result<Self> {
        let (model, mut present) = (&*checks.model, Vec::new());
        let (correlated, mut couplings) = (model.correlated_outcomes(), FxHashMap::default());
        for row in 0..model.rows() {
            find_present(model, &correlated, row, &mut present);
            if present.len() > 1 && !couplings.contains_key(&present) {
                monitor.check()?;
                couplings.insert(present.clone(), Coupling::new(checks, &present));
            }
        }
        Ok(Self { checks, correlated, couplings })
    }

    pub fn evaluator(&self) -> Evaluator<'_> {
        let Checks { model, draws } = self.checks;
        let columns = |count: usize| vec![vec![0.0; draws.count()]; count];
        let slots = model.outcomes.iter().map(|outcome| outcome.predictors.len());
        Evaluator {
            shared: self,
            eta: columns(slots.clone().sum()),
            is_settled: vec![false; slots.clone().sum()],
            residuals: columns(self.correlated.len() + 1),
            present: Vec::new(),
            buffers: vec![Buffer::filled(0.0); 2 * slots.max().unwrap_or(0) + 1],
        }
    }
}

/// One thread's storage for evaluating a row after another.
pub(super) struct Evaluator<'a> {
    shared: &'a Densities<'a>,
    /// By predictor, its draws.
    eta: Vec<Vec<f64>>,
    /// Whether those are the same for every row, and have been found.
    is_settled: Vec<bool>,
    /// Those of the correlated outcomes that the row has, and a spare column.
    residuals: Vec<Vec<f64>>,
    present: Vec<usize>,
    buffers: Vec<Buffer>,
}

impl Evaluator<'_> {
    /// Fills `out` with the log density of one of the model's rows, counted once, at each draw.
    pub fn fill(&mut self, row: usize, out: &mut [f64]) {
        let Checks { model, draws } = self.shared.checks;
        let member =
            |grouping: usize| Member::Fitted(model.groupings[grouping].codes[row] as usize);
        out.fill(0.0);
        for outcome in model.outcomes.iter().filter(|outcome| outcome.weight_of(row) > 0.0) {
            for index in outcome.predictors.clone() {
                let (predictor, design) = (&model.predictors[index], &model.designs[index]);
                if !self.is_settled[index] {
                    draws.row((model, index), (design, row), (member, &[]), &mut self.eta[index]);
                    self.is_settled[index] = predictor.coefficients().is_empty()
                        && predictor.effects.is_empty()
                        && design.offset.is_none();
                }
            }
            self.add_outcome(outcome, row, out);
        }
        self.add_coupling(row, out);
    }

    fn add_outcome(&mut self, outcome: &Outcome, row: usize, out: &mut [f64]) {
        let (family, slots) = (&outcome.family, &self.eta[outcome.predictors.clone()]);
        let ((y, log_jacobian), size) =
            (family.transformed(outcome.given(row)), outcome.given_size(row));
        let constant = family.constant(y, size) + log_jacobian;
        let [y, size, weight] = [y, size, 1.0].map(Buffer::filled);
        let (values, rest) = self.buffers.split_at_mut(1);
        let (eta, first) = rest[..2 * slots.len()].split_at_mut(slots.len());
        for (block, out) in out.chunks_mut(BLOCK).enumerate() {
            let count = out.len();
            for (buffer, slot) in eta.iter_mut().zip(slots) {
                buffer[..count].copy_from_slice(&slot[block * BLOCK..][..count]);
            }
            let rows = Rows { y: &y[..count], size: &size[..count], weight: &weight[..count] };
            let unused = Derivatives { first, second: &mut [], third: &mut [] };
            family.evaluate(rows, eta, Order::First, &mut values[0], unused);
            out.iter_mut().zip(&*values[0]).for_each(|(out, value)| *out += value + constant);
        }
    }

    fn add_coupling(&mut self, row: usize, out: &mut [f64]) {
        let Densities { checks: Checks { model, .. }, correlated, couplings } = self.shared;
        find_present(model, correlated, row, &mut self.present);
        let Some(coupling) = couplings.get(&self.present) else { return };
        let (spare, residuals) = self.residuals.split_at_mut(1);
        for (j, &place) in self.present.iter().enumerate() {
            let outcome = &model.outcomes[correlated[place]];
            let (y, slots) =
                (outcome.units.to_user(outcome.y[row]), &self.eta[outcome.predictors.clone()]);
            standardise(y, &slots[0], &slots[1], &mut residuals[j]);
            for i in 0..=j {
                multiply(&mut spare[0], &residuals[i], &residuals[j]);
                add_product(out, 1.0, &coupling.multipliers[pair(i, j)], &spare[0]);
            }
        }
        combine(out, std::slice::from_ref(&coupling.constant), 0, &[1.0]);
    }
}

#[apply(vectorised)]
fn standardise(y: f64, means: &[f64], log_sds: &[f64], out: &mut [f64]) {
    for ((out, mean), log_sd) in out.iter_mut().zip(means).zip(log_sds) {
        *out = (y - mean) * exp(-log_sd);
    }
}

impl Checks {
    /// Each observation's log density, counted once, at every draw: all the draws for the first row
    /// of the input, then for the second, and so on. [`loo`](Self::loo) does not need it.
    pub fn log_likelihood(&self, monitor: &Monitor) -> Result<Vec<f64>> {
        let (model, count) = (&*self.model, self.draws.count());
        let mut all = model.matrix(count, "use `loo`, which does not store them")?;
        let mut rows = vec![None; model.input_rows];
        model.positions.iter().zip(0..).for_each(|(&at, row)| rows[at as usize] = Some(row));
        let densities = Densities::new(self, monitor)?;
        let tasks = rows.chunks(ROWS_IN_A_TASK).zip(all.chunks_mut(ROWS_IN_A_TASK * count));
        parallel::try_map(tasks, |(rows, out)| {
            monitor.check()?;
            let mut evaluator = densities.evaluator();
            for (row, out) in rows.iter().zip(out.chunks_mut(count)) {
                row.iter().for_each(|&row| evaluator.fill(row, out));
            }
            Ok(())
        })?;
        Ok(all)
    }
}
