//! A sparse matrix A over the group effects u, with a dense border B and a corner.
//!
//! For rows with weights W, columns X and effects' columns Z, these are Z'WZ, Z'WX and X'WX. With
//! u = Lambda v and v standard normal, eliminating the effects leaves the Schur complement
//! X'WX - B' Lambda V, where V = H^-1 Lambda' B. That cancels when the groups' data are far more
//! precise than their prior. So the first stratum's own fit D can be *swept* out of the columns,
//! X = X0 + Z D, which gives
//!
//! ```text
//! X0'WX0 + D'G - B0' Lambda V,    G = B - A Lambda V,
//! ```
//!
//! where B0 = Z'WX0 is zero in that stratum. Lambda may be singular.

use std::sync::{Arc, OnceLock};

use nalgebra::DMatrix;

use super::sparse::Factor;
use super::strata::{Strata, Stratum};
use crate::math::vector::{combine, dot, project};
use crate::parallel;

/// From this many values in all, the columns are reduced on several threads.
const SHARED_VALUES: usize = 50_000;

#[derive(Debug, Clone)]
pub(crate) struct Bordered {
    pub strata: Arc<Strata>,
    /// A.
    pub values: Vec<f64>,
    /// The columns of B.
    pub border: Vec<Vec<f64>>,
    /// X'WX, or X0'WX0 once swept.
    pub corner: DMatrix<f64>,
    /// The columns of D, which end with the first stratum, and of B0, which begin after it.
    pub swept: Option<[Vec<Vec<f64>>; 2]>,
    /// How many times each pivot counts in the determinant, where groups are pooled.
    pub counts: Option<Vec<f64>>,
}

/// What is left of a [`Bordered`] without its effects.
#[derive(Debug)]
pub(crate) struct Reduced {
    pub lambda: DMatrix<f64>,
    pub factor: Arc<Factor>,
    /// The columns of V and of G.
    pub solutions: Vec<Vec<f64>>,
    pub scores: Vec<Vec<f64>>,
    pub schur: DMatrix<f64>,
    log_det_slope: OnceLock<DMatrix<f64>>,
}

/// The sum of `columns`, each times its weight.
pub(crate) fn combination(columns: &[Vec<f64>], weights: &[f64]) -> Vec<f64> {
    let mut out = vec![0.0; columns[0].len()];
    combine(&mut out, &columns[..weights.len()], 0, weights);
    out
}

impl Bordered {
    /// The matrix for the columns X0 + Z `shifts`, given `border` and `corner` for X0. A shift may be
    /// empty, or end early. It is swept if `sweep`.
    pub fn new(
        (strata, values): (Arc<Strata>, Vec<f64>),
        (border, corner): (Vec<Vec<f64>>, DMatrix<f64>),
        shifts: &[Vec<f64>],
        sweep: bool,
    ) -> Self {
        let mut matrix =
            Self { strata: strata.clone(), values, border, corner, swept: None, counts: None };
        let (size, inner) = (strata.size(), if sweep { strata.range_of_stratum(0).end } else { 0 });
        let padded = |values: &[f64], start: usize| {
            let mut padded = vec![0.0; size];
            padded[start..start + values.len()].copy_from_slice(values);
            padded
        };
        for (column, shift) in shifts.iter().enumerate().filter(|(_, shift)| shift.len() > inner) {
            matrix.absorb(column, 1.0, &padded(&shift[inner..], inner));
        }
        if inner == 0 {
            return matrix;
        }
        let mut fits = matrix.inner_fits();
        for (column, fit) in fits.iter().enumerate() {
            matrix.absorb(column, -1.0, &padded(fit, 0));
        }
        let rest = matrix.border.iter().map(|column| column[inner..].to_vec()).collect();
        for ((fit, shift), border) in fits.iter_mut().zip(shifts).zip(&mut matrix.border) {
            fit.iter_mut().zip(shift).for_each(|(fit, shift)| *fit += shift);
            border[..inner].fill(0.0);
            strata.pattern.add_product(&matrix.values, 1.0, &padded(fit, 0), border);
        }
        Self { swept: Some([fits, rest]), ..matrix }
    }

    /// Adds `sign` Z `effects` to one of the columns.
    fn absorb(&mut self, column: usize, sign: f64, effects: &[f64]) {
        let mut cross = vec![0.0; self.border.len()];
        project(effects, &self.border, 0, &mut cross);
        self.strata.pattern.add_product(&self.values, sign, effects, &mut self.border[column]);
        for (other, product) in cross.iter().enumerate().filter(|(other, _)| *other != column) {
            self.corner[(other, column)] += sign * product;
            self.corner[(column, other)] += sign * product;
        }
        self.corner[(column, column)] +=
            sign * (cross[column] + dot(effects, &self.border[column]));
    }

    /// Each group's least-squares fit to each column in the first stratum, by Gauss-Jordan
    /// elimination. An effect that the group's earlier ones explain gets zero.
    fn inner_fits(&self) -> Vec<Vec<f64>> {
        let (strata, Stratum { groups, effects }) = (&self.strata, &self.strata.strata[0]);
        let own = |a| effects.clone().map(move |b| self.values[strata.span(a, b)].to_vec());
        let border = |a| self.border.iter().map(move |column| column[strata.range(a)].to_vec());
        let mut rows: Vec<Vec<Vec<f64>>> =
            effects.clone().map(|a| own(a).chain(border(a)).collect()).collect();
        for a in effects.clone() {
            let mut pivot_row = std::mem::take(&mut rows[a]);
            let pivots = pivot_row[a].iter().zip(&self.values[strata.range(a)]);
            let inverses: Vec<f64> = pivots
                .map(|(pivot, whole)| if *pivot > 1e-9 * whole { 1.0 / pivot } else { 0.0 })
                .collect();
            for entries in &mut pivot_row {
                entries.iter_mut().zip(&inverses).for_each(|(entry, inverse)| *entry *= inverse);
            }
            for row in rows.iter_mut().filter(|row| !row.is_empty()) {
                let multiples = row[a].clone();
                for (entries, pivots) in row.iter_mut().zip(&pivot_row) {
                    crate::math::vector::add_product(entries, -1.0, &multiples[..*groups], pivots);
                }
            }
            rows[a] = pivot_row;
        }
        let fit = |column: usize| {
            rows.iter().flat_map(|row| &row[effects.len() + column]).copied().collect()
        };
        (0..self.border.len()).map(fit).collect()
    }

    /// V and G for the border column `scores`. They are linked by V = Lambda' G, so `unmix`, the
    /// inverse of Lambda', gives G at once if there is one.
    fn solve(
        &self,
        (factor, lambda): (&Factor, &DMatrix<f64>),
        unmix: Option<&DMatrix<f64>>,
        scores: &[f64],
    ) -> [Vec<f64>; 2] {
        let strata = &self.strata;
        let mut solution = strata.step((factor, lambda), &[], scores);
        if let Some(scores) = unmix.map(|unmix| strata.coloured(unmix, &solution)) {
            return [solution, scores];
        }
        // G is a small difference where a pivot is large. A second step removes its rounding.
        let mut scores = scores.to_vec();
        strata.pattern.add_product(
            &self.values,
            -1.0,
            &strata.coloured(lambda, &solution),
            &mut scores,
        );
        let step = strata.step((factor, lambda), &solution, &scores);
        strata.pattern.add_product(
            &self.values,
            -1.0,
            &strata.coloured(lambda, &step),
            &mut scores,
        );
        combine(&mut solution, &[step], 0, &[1.0]);
        [solution, scores]
    }

    /// `None` unless H is positive definite.
    pub fn reduce(&self, lambda: DMatrix<f64>) -> Option<Reduced> {
        let strata = &self.strata;
        let factor = strata.factor(&self.values, &lambda).filter(|factor| !factor.is_repaired)?;
        let is_regular =
            lambda.row_iter().enumerate().all(|(k, row)| row[k].abs() > 1e-3 * row.amax() + 1e-100);
        let mut unmix = DMatrix::identity(lambda.nrows(), lambda.nrows());
        let unmix =
            (is_regular && lambda.tr_solve_lower_triangular_mut(&mut unmix)).then_some(&unmix);
        let (width, mut schur) = (self.border.len(), self.corner.clone());
        let reduce = |(index, (column, out)): (usize, (&Vec<f64>, &mut [f64]))| {
            let [solution, score] = self.solve((&factor, &lambda), unmix, column);
            let (inner, rest) = self.swept.as_ref().map_or((0, &self.border), |[fits, rest]| {
                project(&score[..fits[0].len()], &fits[..=index], 0, out);
                (fits[0].len(), rest)
            });
            if inner < strata.size() {
                project(&strata.coloured(&-&lambda, &solution)[inner..], &rest[..=index], 0, out);
            }
            (solution, score)
        };
        let columns = self.border.iter().zip(schur.as_mut_slice().chunks_mut(width)).enumerate();
        let (solutions, scores) = match strata.pattern.len() * width {
            0..SHARED_VALUES => columns.map(reduce).unzip(),
            _ => parallel::map(columns, reduce).into_iter().unzip(),
        };
        schur.fill_lower_triangle_with_upper_triangle();
        Some(Reduced {
            lambda,
            factor: Arc::new(factor),
            solutions,
            scores,
            schur,
            log_det_slope: OnceLock::new(),
        })
    }

    /// The derivative of ln det H / 2 in Lambda.
    pub fn half_log_det_slope<'a>(&self, reduced: &'a Reduced) -> &'a DMatrix<f64> {
        reduced.log_det_slope.get_or_init(|| {
            let inverse =
                reduced.factor.inverse(&self.strata.pattern, self.counts.as_deref()).values;
            self.strata.log_det_slope([&self.values, &inverse], &reduced.lambda)
        })
    }

    /// Adds `weight` times the derivative in Lambda of -z' (Schur complement) z / 2 to `slope`.
    pub fn add_schur_slope(
        &self,
        reduced: &Reduced,
        (weight, z): (f64, &[f64]),
        slope: &mut DMatrix<f64>,
    ) {
        let sides = [&reduced.scores, &reduced.solutions].map(|columns| combination(columns, z));
        self.strata.add_bilinear_slope(weight, [&sides[0], &sides[1]], slope);
    }

    /// For one swept stratum, a matrix with the same Schur complements and determinants but fewer
    /// groups: those with equal blocks of A are replaced by the triangular factor of their fits.
    pub fn pooled(&self) -> Option<Self> {
        let (strata, [fits, _]) = (&self.strata, self.swept.as_ref()?);
        let [Stratum { groups, effects }] = strata.strata.as_slice() else { return None };
        let pairs = || effects.clone().flat_map(|a| (a..effects.end).map(move |b| (a, b)));
        let blocks: Vec<&[f64]> = pairs().map(|(a, b)| &self.values[strata.span(a, b)]).collect();
        let key = |group: usize| blocks.iter().map(move |block| block[group].to_bits());
        let mut order: Vec<usize> = (0..*groups).collect();
        order.sort_by(|&g, &h| key(g).cmp(key(h)));
        let sources: Vec<&[f64]> = fits.iter().flat_map(|fit| fit.chunks(*groups)).collect();
        let mut targets = vec![Vec::new(); sources.len()];
        let (mut kept, mut counts) = (Vec::new(), Vec::new());
        for equal in order.chunk_by(|&g, &h| key(g).eq(key(h))) {
            let mut rows =
                DMatrix::from_fn(equal.len(), sources.len(), |i, j| sources[j][equal[i]]);
            if equal.len() > sources.len() {
                rows = rows.qr().unpack_r();
            }
            targets
                .iter_mut()
                .zip(rows.column_iter())
                .for_each(|(all, new)| all.extend(new.iter()));
            kept.resize(targets[0].len(), equal[0]);
            counts.push(equal.len() as f64);
            counts.resize(kept.len(), 0.0);
        }
        let fewer = Strata::new(
            vec![Stratum { groups: kept.len(), effects: effects.clone() }],
            1,
            Vec::new(),
        );
        let mut values = vec![0.0; fewer.pattern.len()];
        for ((a, b), block) in pairs().zip(blocks) {
            values[fewer.span(a, b)].iter_mut().zip(&kept).for_each(|(out, &g)| *out = block[g]);
        }
        let fits: Vec<Vec<f64>> = targets.chunks(effects.len()).map(<[_]>::concat).collect();
        let mut border = vec![vec![0.0; fewer.size()]; fits.len()];
        for (fit, column) in fits.iter().zip(&mut border) {
            fewer.pattern.add_product(&values, 1.0, fit, column);
        }
        Some(Self {
            swept: Some([fits, vec![Vec::new(); border.len()]]),
            counts: Some(counts.repeat(effects.len())),
            strata: Arc::new(fewer),
            corner: self.corner.clone(),
            values,
            border,
        })
    }
}
