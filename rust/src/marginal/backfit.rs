//! A first guess at the scales of large crossed groupings that needs no factorisation.

use nalgebra::{DMatrix, DVector};

use super::Marginal;
use crate::linalg::bordered::{Bordered, combination};
use crate::linalg::dense::select;
use crate::math::vector::{combine, dot, project};

const SWEEPS: usize = 8;

/// X' W r for the residual r = X z - Z u, whose `scores` are Z' W r.
fn column_scores(matrix: &Bordered, z: &[f64], effects: &[f64], scores: &[f64]) -> DVector<f64> {
    let (mut out, mut taken) = (&matrix.corner * DVector::from_row_slice(z), vec![0.0; z.len()]);
    let (inner, rest) = matrix.swept.as_ref().map_or((0, &matrix.border), |[fits, rest]| {
        project(&scores[..fits[0].len()], fits, 0, out.as_mut_slice());
        (fits[0].len(), rest)
    });
    project(&effects[inner..], rest, 0, &mut taken);
    out - DVector::from(taken)
}

impl Marginal<'_> {
    /// Whether one factorisation costs more than all the sweeps.
    pub(super) fn suits_backfitting(&self) -> bool {
        let pattern = &self.matrix().strata.pattern;
        pattern.costs()[0] > (10 * SWEEPS * self.model.effects.len() * pattern.len()) as f64
    }

    /// Fits the `linear` columns and each effect in turn to what the others leave (Ghosh, Hastie and
    /// Owen 2022), with MacKay's update of each variance as if the others were known.
    pub(super) fn backfit(
        &self,
        guess: &mut [f64],
        linear: &[usize],
        noises: &[f64],
    ) -> Option<()> {
        let (model, matrix, mut z) = (self.model, self.matrix(), self.working.contrast(guess));
        let (strata, mut effects) = (&matrix.strata, vec![0.0; matrix.strata.size()]);
        let (mut gram, mut scores) = (matrix.corner.clone(), combination(&matrix.border, &z));
        for (k, unit) in DMatrix::identity(z.len(), z.len()).as_slice().chunks(z.len()).enumerate()
        {
            gram.set_column(k, &column_scores(matrix, unit, &effects, &matrix.border[k]));
        }
        let gram = select(&gram, linear, linear).cholesky()?;
        for _ in 0..SWEEPS {
            let step =
                gram.solve(&column_scores(matrix, &z, &effects, &scores).select_rows(linear));
            for (&k, step) in linear.iter().zip(&step) {
                z[k] -= step;
                combine(&mut scores, &matrix.border[k..=k], 0, &[-step]);
            }
            let mut penalty = 0.0;
            for (index, (effect, noise)) in model.effects.iter().zip(noises).enumerate() {
                let root = self.working.root_multiplier(effect.predictor, guess);
                let precision = (guess[effect.scale] * root).powi(-2);
                let (mut moves, mut freedom) = (vec![0.0; effects.len()], 0.0);
                for k in strata.range(index) {
                    let total = matrix.values[k] + precision;
                    moves[k] = (scores[k] - precision * effects[k]) / total;
                    effects[k] += moves[k];
                    freedom += matrix.values[k] / total;
                }
                strata.pattern.add_product(&matrix.values, -1.0, &moves, &mut scores);
                let own = &effects[strata.range(index)];
                penalty += precision * dot(own, own);
                guess[effect.scale] = (dot(own, own) / freedom).sqrt().max(0.5 * noise).min(2.0);
            }
            if let Some(rate) = self.working.rates.first().filter(|_| self.exact.is_some()) {
                let by_columns = column_scores(matrix, &z, &effects, &scores);
                let squares = dot(by_columns.as_slice(), &z) - dot(&effects, &scores) + penalty;
                guess[rate.parameter] = 0.5 * (squares / model.outcomes[0].count).ln();
            }
        }
        Some(())
    }
}
