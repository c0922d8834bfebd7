//! The derivatives that Laplace's approximation needs, in the notation of [`passes`](super::passes).
//!
//! With C the effects' covariance at their mode, ln det H / 2 changes as tr(C A) / 2 does at a fixed
//! C. That takes third derivatives of the rows, but only C's entries on the pattern.

use super::passes::PullBack;
use super::sweep::{Point, Sweeper};
use super::visit::{Evaluated, Need, reserve, scaled};
use crate::math::vector::{Buffer, add_product, multiply};

/// For each predictor, the derivatives of a sum over rows in it, in its Z and in its Z'.
struct Adjoints<'a> {
    rows: Evaluated<'a>,
    all: &'a mut [[Buffer; 3]],
    /// Whether predictors without effects need theirs.
    to_globals: bool,
}

impl Adjoints<'_> {
    /// Adds `weight` times `factor` times `derivative(k)` for each partner k of the predictor m.
    fn add<'b>(
        &mut self,
        m: usize,
        (weight, factor): (f64, &Buffer),
        derivative: impl Fn(usize) -> &'b Buffer,
    ) {
        let (model, length) = (self.rows.model, self.rows.block.rows.len());
        for &k in model.likelihoods.partners(m) {
            if self.to_globals || !model.predictors[k].effects.is_empty() {
                add_product(&mut self.all[k][0][..length], weight, factor, derivative(k));
            }
        }
    }

    /// Adds those of -tr(C A) / 2.
    fn add_trace(&mut self, covariance: &[f64], [entry, once, twice]: &mut [Buffer; 3]) {
        let (rows, model) = (self.rows, self.rows.model);
        for [a, b] in model.effect_pairs() {
            let [m, n] = [a, b].map(|effect| model.effects[effect].predictor);
            if !model.likelihoods.partners(m).contains(&n) {
                continue;
            }
            rows.spread([a, b], covariance, entry);
            for (own, other, owner) in
                [(a, b, m), (b, a, n)].into_iter().take(1 + usize::from(a != b))
            {
                if rows.bends(own).is_some() {
                    add_product(
                        &mut self.all[owner][1],
                        1.0,
                        scaled(entry, rows.z(other), once),
                        rows.second(m, n),
                    );
                }
            }
            if let Some([_, bend, _]) = rows.bends(a).filter(|_| a == b) {
                add_product(&mut self.all[m][2], 0.5, entry, rows.first(m));
                multiply(once, entry, bend);
                self.add(m, (0.5, once), |k| rows.second(m, k));
            }
            let factor = scaled(scaled(entry, rows.z(a), once), rows.z(b), twice);
            self.add(m, (if a == b { 0.5 } else { 1.0 }, factor), |k| rows.third(m, n, k));
        }
    }

    /// Adds those of `pulls`' G.
    fn add_scores(&mut self, pulls: &[f64], [entry, once, _]: &mut [Buffer; 3]) {
        let rows = self.rows;
        for (a, effect) in rows.model.effects.iter().enumerate() {
            let m = effect.predictor;
            rows.spread([a, a], pulls, entry);
            if rows.bends(a).is_some() {
                add_product(&mut self.all[m][1], 1.0, entry, rows.first(m));
            }
            self.add(m, (1.0, scaled(entry, rows.z(a), once)), |k| rows.second(m, k));
        }
    }
}

impl Sweeper<'_> {
    /// At the point of the latest [`effect_derivatives`](Self::effect_derivatives), the derivatives
    /// in the effects of -tr(C A) / 2. Or, given `pulls`, those in the globals of that plus `pulls`' G,
    /// plus the log-likelihood if it is wanted.
    pub fn adjoint(
        &mut self,
        (point, with_likelihood): (Point, bool),
        covariance: &[f64],
        pulls: Option<&[f64]>,
        out: &mut [f64],
    ) {
        let (model, to_globals) = (self.model, pulls.is_some());
        let pull = PullBack::new(model, [!to_globals, to_globals], 3);
        let sums = self.run(point, pull.plan(model, Need::Again), |rows, spare, sums| {
            reserve(spare, 3 * (1 + model.predictors.len()));
            let [work, all @ ..] = spare.as_chunks_mut::<3>().0 else { return };
            for (index, (predictor, [own, slopes @ ..])) in
                model.predictors.iter().zip(&mut *all).enumerate()
            {
                if with_likelihood {
                    own.clone_from(rows.first(index))
                } else {
                    own.fill(0.0)
                }
                slopes
                    .iter_mut()
                    .filter(|_| !predictor.curves.is_empty())
                    .for_each(|slope| slope.fill(0.0));
            }
            let mut adjoints = Adjoints { rows, all, to_globals };
            adjoints.add_trace(covariance, work);
            pulls.into_iter().for_each(|pulls| adjoints.add_scores(pulls, work));
            pull.sum(
                rows,
                |predictor, order| &adjoints.all[predictor][order],
                (&mut work[0], sums),
            );
        });
        let (gradient, scores) = if to_globals { (out, &mut [][..]) } else { (&mut [][..], out) };
        pull.finish((model, point.parameters), sums, gradient, scores);
    }
}
