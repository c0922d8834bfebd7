//! An unbiased estimate of the log-likelihood and its gradient, from one of K batches of the rows.
//!
//! K times a batch's own would be far too noisy. With Q the working model about a point and Q_b the
//! batch's share of it, the estimate is K (l_b - Q_b) + Q, so only what Q misses is sampled.

use nalgebra::DMatrix;

use super::sweep::{Point, Sweeper};
use super::visit::Need;
use super::working_rows::Products;
use super::{Model, PullBack};
use crate::math::vector::{combine, dot, project};

pub(crate) struct Minibatches<'a> {
    /// Each batch's rows, with Q - K Q_b and its value at the origin.
    batches: Vec<(Sweeper<'a>, Products, f64)>,
    origin: [Vec<f64>; 2],
    pull: PullBack,
}

impl Products {
    /// `self = own * self + weight * other`.
    fn blend(&mut self, own: f64, (weight, other): (f64, &Self)) {
        let ours = self.border.iter_mut().flatten().chain(&mut self.values).chain(&mut self.corner);
        let theirs = other.border.iter().flatten().chain(&other.values).chain(&other.corner);
        ours.zip(theirs).for_each(|(ours, theirs)| *ours = own * *ours + weight * theirs);
    }
}

impl<'a> Minibatches<'a> {
    /// The rows in `count` batches, or in as many as there are blocks.
    pub fn new(model: &'a Model, origin: Point, count: usize) -> Self {
        let (blocks, count) = (&model.layout.blocks, count.min(model.layout.blocks.len()));
        let batch = |k: usize| {
            let own = &blocks[k * blocks.len() / count..(k + 1) * blocks.len() / count];
            let mut sweeper = Sweeper::on_blocks(model, own, false);
            let products = sweeper.products((origin, Need::Curved), model.predictors.len(), &[]);
            let value = sweeper.log_likelihood(origin);
            (sweeper, products, value)
        };
        let mut batches: Vec<_> = (0..count).map(batch).collect();
        let (mut whole, total) =
            (batches[0].1.clone(), batches.iter().map(|own| own.2).sum::<f64>());
        batches[1..].iter().for_each(|(_, own, _)| whole.blend(1.0, (1.0, own)));
        for (_, products, value) in &mut batches {
            products.blend(-(count as f64), (1.0, &whole));
            *value = total - count as f64 * *value;
        }
        let origin = [origin.parameters[..model.scales().start].to_vec(), origin.effects.to_vec()];
        Self { batches, origin, pull: PullBack::of_gradient(model) }
    }

    pub fn len(&self) -> usize {
        self.batches.len()
    }

    /// The numbers that each batch stores.
    pub fn weight(model: &Model) -> usize {
        let (strata, width) = (model.strata(), model.scales().start + 1);
        strata.pattern.len() + width * (strata.size() + width)
    }

    /// The estimate of [`Sweeper::gradient`] from the batch `number`.
    pub fn gradient(
        &mut self,
        number: usize,
        point: Point,
        gradient: &mut [f64],
        scores: &mut [f64],
    ) -> f64 {
        let (count, width) = (self.batches.len() as f64, self.origin[0].len());
        let (sweeper, Products { values, border, corner, .. }, at_origin) =
            &mut self.batches[number];
        let own = sweeper.gradient(&self.pull, point, gradient, scores);
        // With these two, the control's slopes are its matrix's products, as in the working model.
        let back = |(origin, value): (&f64, &f64)| origin - value;
        let contrast: Vec<f64> =
            self.origin[0].iter().zip(point.parameters).map(back).chain([1.0]).collect();
        let returns: Vec<f64> = self.origin[1].iter().zip(point.effects).map(back).collect();
        let mut by_globals = &*corner * DMatrix::from_column_slice(width + 1, 1, &contrast);
        let mut by_effects = vec![0.0; returns.len()];
        project(&returns, border, 0, by_globals.as_mut_slice());
        combine(&mut by_effects, border, 0, &contrast);
        sweeper.model.strata().pattern.add_product(values, 1.0, &returns, &mut by_effects);
        let ours = gradient[..width].iter_mut().chain(scores);
        ours.zip(by_globals.iter().take(width).chain(&by_effects))
            .for_each(|(out, control)| *out = count * *out + control);
        let form = dot(&contrast, by_globals.as_slice()) + dot(&returns, &by_effects);
        count * own + *at_origin - 0.5 * (form - corner[(width, width)])
    }
}
