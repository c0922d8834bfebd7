//! Climbs on the cheapest density that will serve, checks the result, and draws from it.

use super::ascent::{self, Ascent};
use super::gaussian::Gaussian;
use super::{ViDiagnostics, ViOptions, correction, quality};
use crate::fb::surrogate::{self, Surrogate};
use crate::fb::{Joint, Likelihood, Run, Sampling, Target, record};
use crate::math::random::Random;
use crate::model::sweep::Point;
use crate::model::{Minibatches, Model};
use crate::{Error, Monitor, Result};

/// A gap of less than this many SDs is not material.
const SLIGHT_BIAS: f64 = 0.2;

/// Minibatches in a fresh random order for each pass. Each serves both draws of an antithetic pair.
struct Shuffled<'a> {
    batches: Minibatches<'a>,
    queue: Vec<usize>,
    random: Random,
}

impl Likelihood for Shuffled<'_> {
    fn gradient(&mut self, point: Point, gradient: &mut [f64], scores: &mut [f64]) -> f64 {
        if self.queue.is_empty() {
            let mut order: Vec<usize> = (0..self.batches.len()).collect();
            self.random.shuffle(&mut order);
            self.queue.extend(order.into_iter().flat_map(|number| [number; 2]));
        }
        self.batches.gradient(self.queue.pop().unwrap_or(0), point, gradient, scores)
    }
}

/// Antithetic pairs of draws, which leave no Monte Carlo error in what is linear in the coordinates.
fn draw<T: Target>(
    (model, fitted): (&Model, &Gaussian),
    make: &(impl Fn() -> T + Sync),
    (count, seed): (usize, u64),
    monitor: &Monitor,
) -> Result<Run<()>> {
    let streams = if count.is_multiple_of(8) { 4 } else { 1 };
    record(model, (streams, count / streams), |stream, recorder| {
        let (mut target, mut random) = (make(), Random::new(seed, 16 + stream as u64));
        let [mut noise, mut position] = [(); 2].map(|()| vec![0.0; target.dimension()]);
        for sign in [1.0, -1.0].into_iter().cycle().take(count / streams) {
            monitor.check()?;
            if sign > 0.0 {
                random.fill_normal(&mut noise);
            }
            fitted.place((sign, &noise), &mut position);
            recorder.push(target.record(&position, &mut random));
        }
        Ok(())
    })
}

/// Climbs on `noisy`, and then checks the result on the targets of `make`.
fn approximate<T: Target>(
    model: &Model,
    (mut noisy, minibatches): (T, usize),
    make: impl Fn() -> T + Sync,
    seed: u64,
    monitor: &Monitor,
) -> Result<(Gaussian, ViDiagnostics)> {
    let globals = noisy.coordinates().dimension();
    let cost = if make().reads_rows() { model.rows() } else { 0 } + model.strata().size();
    let Ascent { fitted, converged, elbo } =
        ascent::climb(noisy, (globals, minibatches), Random::new(seed, 0), monitor)?;
    let [pareto_k, misfit, bias] =
        quality::measure((&fitted, globals), &make, (cost, seed), monitor)?;
    Ok((fitted, ViDiagnostics { converged, elbo, minibatches, pareto_k, misfit, bias }))
}

/// The same on the sampler's surrogate, and then corrected by the rows; `None` unless that does as well
/// as the rows would.
fn by_surrogate<T: Target>(
    model: &Model,
    (exact, stand_in): (impl Fn() -> T + Sync, impl Fn() -> T + Sync),
    seed: u64,
    monitor: &Monitor,
) -> Result<Option<(Gaussian, ViDiagnostics)>> {
    let mut target = stand_in();
    let globals = target.coordinates().dimension();
    let (fitted, diagnostics) = match approximate(model, (target, 1), &stand_in, seed, monitor) {
        Err(Error::Numerical(_)) => return Ok(None),
        outcome => outcome?,
    };
    let fitted =
        correction::corrected((&fitted, globals), || [exact(), stand_in()], seed, monitor)?;
    Ok(fitted.filter(|_| diagnostics.converged).map(|fitted| (fitted, diagnostics)))
}

/// The approximation to the joint targets of `make`.
fn approximate_joint<'a>(
    (model, sampling): (&'a Model, &Sampling),
    make: &(impl Fn(Option<&Surrogate>) -> Joint<'a> + Sync),
    options: &ViOptions,
    monitor: &Monitor,
) -> Result<(Gaussian, ViDiagnostics)> {
    let ((_, minibatches), seed, exact) = (options.sizes(model)?, options.seed, || make(None));
    let (mut noisy, mut used) = (exact(), 1);
    if options.minibatches.is_none() && surrogate::is_vital(model) && noisy.reads_rows() {
        let surrogate = sampling.surrogate();
        if let Some(found) =
            by_surrogate(model, (exact, || make(surrogate.as_ref())), seed, monitor)?
        {
            return Ok(found);
        }
    }
    if minibatches > 1 && noisy.reads_rows() {
        let (batches, random) =
            (Minibatches::new(model, sampling.pilot(), minibatches), Random::new(seed, 1));
        used = batches.len();
        noisy.summary = Some(Box::new(Shuffled { batches, queue: Vec::new(), random }));
    }
    approximate(model, (noisy, used), exact, seed, monitor)
}

/// The draws and the diagnostics.
pub(super) fn fit(
    (model, sampling): (&Model, &Sampling),
    options: &ViOptions,
    monitor: &Monitor,
) -> Result<(Run<()>, ViDiagnostics)> {
    let drawing = (options.sizes(model)?.0, options.seed);
    if sampling.is_collapsed {
        let make = || sampling.collapsed(false, monitor);
        let (fitted, diagnostics) = approximate(model, (make(), 1), make, options.seed, monitor)?;
        return Ok((draw((model, &fitted), &make, drawing, monitor)?, diagnostics));
    }
    // Large groups are seldom skewed, so they are unskewed only if the fit without that may be biased.
    let mut make = sampling.joint(!model.has_large_groups(), monitor)?;
    let (mut fitted, mut diagnostics) =
        approximate_joint((model, sampling), &make, options, monitor)?;
    // Each of n groups loses a sixth of its squared misfit, which may grow as the cube of tau, and the SD
    // of ln tau is about 1 / sqrt(n). This bound has none of the measured bias's noise.
    let bound = 0.5 * diagnostics.misfit.powi(2) * (model.strata().size() as f64).sqrt();
    if model.has_large_groups() && bound > SLIGHT_BIAS {
        make = sampling.joint(true, monitor)?;
        if make(None).is_unskewed() {
            (fitted, diagnostics) = approximate_joint((model, sampling), &make, options, monitor)?;
        }
    }
    Ok((draw((model, &fitted), &|| make(None), drawing, monitor)?, diagnostics))
}
