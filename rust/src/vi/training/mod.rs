//! Trains the hidden layers of `net()` terms, by Adam (Kingma and Ba 2015) on minibatches.
//!
//! Several networks start from the fit without them. Each holds out its own share of the rows, and
//! stops where those are likeliest. Their hidden layers then stay as they are, side by side, and one
//! last layer over them all joins the model's parameters. A single network's last layer could not tell
//! the signal from the noise that its hidden layers had learned.

mod deviation;
mod lesson;
mod readout;

use std::sync::Arc;

use deviation::Weights;
use lesson::{Lesson, State};
use nalgebra::DMatrix;

use crate::fb::Sampling;
use crate::math::random::Random;
use crate::math::vector::BLOCK;
use crate::model::network::MEMBERS;
use crate::model::sweep::Sweeper;
use crate::{Model, Monitor, Result, parallel};

/// Training takes about this many steps, within these numbers of passes over the rows.
const STEPS: usize = 3000;
const PASSES: [usize; 2] = [4, 300];
const LEARNING_RATE: f64 = 0.02;

/// Running means of a matrix's gradient and of its square.
struct Moments([DMatrix<f64>; 2]);

impl Moments {
    /// Step number `step` uphill, of about this `size`.
    fn climb(
        &mut self,
        weights: &mut DMatrix<f64>,
        gradient: &DMatrix<f64>,
        (step, size): (i32, f64),
    ) {
        const MEMORIES: [f64; 2] = [0.9, 0.99];
        let ([means, squares], [early, early_square]) =
            (&mut self.0, MEMORIES.map(|memory| 1.0 - memory.powi(step)));
        let moments = means.as_mut_slice().iter_mut().zip(squares.as_mut_slice());
        for ((weight, slope), (mean, square)) in
            weights.as_mut_slice().iter_mut().zip(gradient.as_slice()).zip(moments)
        {
            *mean += (1.0 - MEMORIES[0]) * (slope - *mean);
            *square += (1.0 - MEMORIES[1]) * (slope * slope - *square);
            *weight += size * *mean / early / ((*square / early_square).sqrt() + 1e-8);
        }
    }
}

/// The state at which the `held` rows are likeliest, on the way to fitting the others.
fn train(
    lesson: &mut Lesson,
    mut state: State,
    (held, rows): (&[usize], &mut [usize]),
    random: &mut Random,
    monitor: &Monitor,
) -> Result<State> {
    let batches = rows.len().div_ceil(BLOCK);
    let passes = STEPS.div_ceil(batches).clamp(PASSES[0], PASSES[1]);
    let zeros = |own: &DMatrix<f64>| Moments([own.map(|_| 0.0), own.map(|_| 0.0)]);
    let mut moments: Vec<Moments> =
        state.weights.0.iter().chain([&state.changes]).map(zeros).collect();
    let merit = |lesson: &mut Lesson, state: &State| -> f64 {
        held.chunks(BLOCK).map(|rows| lesson.evaluate(state, rows).value).sum()
    };
    let (mut best, mut step) = ((merit(lesson, &state), state.clone()), 0);
    monitor.plan(passes * batches);
    for _ in 0..passes {
        random.shuffle(rows);
        let mut sums = vec![[0.0; 2]; state.moves.len()];
        for batch in rows.chunks(rows.len().div_ceil(batches)) {
            monitor.check()?;
            monitor.advance(1);
            let marks = lesson.evaluate(&state, batch);
            let mut gradients = lesson.gradient(&state, &marks, &mut sums);
            state.weights.add_prior(1.0 / batches as f64, &mut gradients);
            let size = LEARNING_RATE * (1.0 - f64::from(step) / (passes * batches) as f64);
            step += 1;
            let all = state.weights.0.iter_mut().chain([&mut state.changes]).zip(&gradients);
            all.zip(&mut moments)
                .for_each(|((weights, gradient), own)| own.climb(weights, gradient, (step, size)));
        }
        lesson.move_anchors(&mut state, &sums);
        let value = merit(lesson, &state);
        if value > best.0 {
            best = (value, state.clone());
        }
    }
    Ok(best.1)
}

/// `model` with its networks trained, one slot after another.
pub(super) fn train_networks(
    model: &Arc<Model>,
    seed: u64,
    monitor: &Monitor,
) -> Result<Arc<Model>> {
    let untrained =
        |index: usize| model.predictors[index].network.as_ref().filter(|own| own.layers.is_empty());
    if (0..model.predictors.len()).all(|index| untrained(index).is_none()) {
        return Ok(model.clone());
    }
    let (linear, mut trained) =
        (Sampling::of_everything(model, (&[], true), monitor)?, Model::clone(model));
    let mut random = Random::new(seed, 2);
    for outcome in &model.outcomes {
        let mut base = Sweeper::new(model, false).slots(linear.pilot(), outcome);
        let mut rows: Vec<usize> =
            (0..model.rows()).filter(|&row| outcome.weight_of(row) > 0.0).collect();
        random.shuffle(&mut rows);
        for (index, network) in outcome.predictors.clone().filter_map(|k| Some((k, untrained(k)?)))
        {
            let lesson = || Lesson::new(model, (index, network), linear.pilot(), &base);
            let seeds: Vec<u64> = (0..MEMBERS).map(|_| random.seed()).collect();
            let states = parallel::map_outer(seeds.into_iter().enumerate(), |(member, seed)| {
                let (mut lesson, mut random) = (lesson(), Random::new(seed, 0));
                let start =
                    lesson.start(Weights::new(network.inputs.len(), &network.hidden, &mut random));
                let mut own = rows.clone();
                let held: Vec<usize> = own
                    .drain(member * rows.len() / MEMBERS..(member + 1) * rows.len() / MEMBERS)
                    .collect();
                train(&mut lesson, start, (&held, &mut own), &mut random, monitor)
            });
            let (states, mut lesson) =
                (states.into_iter().collect::<Result<Vec<State>>>()?, lesson());
            let weights = Weights::side_by_side(
                &states.iter().map(|state| &state.weights).collect::<Vec<_>>(),
            );
            let (network, basis) =
                readout::finish((model, index, network), (&weights, lesson.tau))?;
            trained.adopt_network(index, network, basis)?;
            // Any network of a later slot starts from what this one has fitted.
            let mut fitted = base.clone();
            for marks in rows.chunks(BLOCK).map(|rows| lesson.evaluate(&states[0], rows)) {
                for (all, own) in fitted.iter_mut().zip(marks.eta) {
                    marks.rows.iter().zip(own).for_each(|(&row, eta)| all[row] = eta);
                }
            }
            base = fitted;
        }
    }
    Ok(Arc::new(trained))
}
