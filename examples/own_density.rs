//! The optimiser and the sampler on a density of one's own: the log of a rate, after 3 events in 2 years.

use robbins::diagnostics::mixing;
use robbins::hmc::{Chain, Density, Kernel};
use robbins::math::random::Random;
use robbins::nalgebra::{DMatrix, DVector};
use robbins::optim::{Objective, Quadratic, maximise};
use robbins::{Monitor, Result};

const EVENTS: f64 = 3.0;
const YEARS: f64 = 2.0;

struct LogRate;

impl Objective for LogRate {
    fn value(&mut self, point: &DVector<f64>) -> Result<f64> {
        Ok(EVENTS * point[0] - YEARS * point[0].exp())
    }

    fn expand(&mut self, point: &DVector<f64>, _precise: bool) -> Result<Quadratic> {
        let expected = YEARS * point[0].exp();
        Ok(Quadratic {
            value: self.value(point)?,
            gradient: DVector::from_element(1, EVENTS - expected),
            curvature: DMatrix::from_element(1, 1, expected),
        })
    }
}

/// The sampler wants a density near the standard normal, so it moves in SDs from the mode.
struct Whitened {
    mode: f64,
    sd: f64,
}

impl Whitened {
    fn log_rate(&self, position: &[f64]) -> f64 {
        self.mode + self.sd * position[0]
    }
}

impl Density for Whitened {
    fn dimension(&self) -> usize {
        1
    }

    fn log_density(&mut self, position: &[f64], gradient: &mut [f64]) -> f64 {
        let log_rate = self.log_rate(position);
        gradient[0] = self.sd * (EVENTS - YEARS * log_rate.exp());
        EVENTS * log_rate - YEARS * log_rate.exp()
    }
}

fn main() -> Result<()> {
    let maximum = maximise(&mut LogRate, DVector::zeros(1))?;
    let (mode, sd) = (maximum.point[0], maximum.quadratic.curvature[0].powf(-0.5));
    assert!((mode.exp() - EVENTS / YEARS).abs() < 1e-6);

    let (monitor, mut rates) = (Monitor::default(), Vec::new());
    for stream in 0..4 {
        let random = Random::new(1, stream);
        let mut chain = Chain::new(Whitened { mode, sd }, &[0.0], Kernel::Nuts, random)?;
        chain.tune(200, 0.8, &monitor, |_| {})?;
        for _ in 0..2000 {
            chain.step(&monitor)?;
            rates.push(Whitened { mode, sd }.log_rate(chain.position()).exp());
        }
    }
    let mean = rates.iter().sum::<f64>() / rates.len() as f64;
    println!("mean rate {mean:.2}, {:.3?}", mixing(&[&rates], 4, &monitor)?[0]);
    // The rate's posterior is Gamma(3, 2).
    assert!((mean - EVENTS / YEARS).abs() < 0.06);
    Ok(())
}
