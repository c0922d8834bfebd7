//! Shrinks 10,000 simulated experiments, of which one in ten has a real effect.

use robbins::Monitor;
use robbins::math::random::Random;
use robbins::shrink::{Units, scale_mixture};

fn main() -> robbins::Result<()> {
    let mut random = Random::new(1, 0);
    let effect = |k: usize| if k.is_multiple_of(10) { 3.0 * random.normal() } else { 0.0 };
    let truth: Vec<f64> = (0..10_000).map(effect).collect();
    let estimates: Vec<f64> = truth.iter().map(|effect| effect + random.normal()).collect();
    let errors = vec![1.0; truth.len()];

    let fit = scale_mixture(&Units::new(&estimates[..], &errors[..])?, None, &Monitor::default())?;
    let loss = |guesses: &[f64]| {
        guesses.iter().zip(&truth).map(|(guess, effect)| (guess - effect).powi(2)).sum::<f64>()
    };
    let ratio = loss(&fit.units.mean) / loss(&estimates);
    let found = fit.units.lfsr.iter().flatten().filter(|&&rate| rate < 0.05).count();
    println!("squared error falls to {ratio:.2} of the raw estimates'; {found} signs are clear");
    assert!(ratio < 0.4);
    Ok(())
}
