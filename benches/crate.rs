//! Milliseconds for the crate's own calls, on data shaped like those of `benches/calls.py`.

use std::time::Instant;

use robbins::family::Poisson;
use robbins::frame::Frame;
use robbins::math::random::Random;
use robbins::{EbOptions, FbOptions, Model, Monitor, Result, fit_eb, fit_fb};

fn frame(rows: usize) -> Result<Frame<'static>> {
    let (mut random, groups) = (Random::new(1, 0), (rows / 100).max(10));
    let anchors: Vec<f64> = (0..groups).map(|_| 0.3 + 0.5 * random.normal()).collect();
    let codes: Vec<i64> = (0..rows).map(|_| (random.uniform() * groups as f64) as i64).collect();
    let mut eta: Vec<f64> = codes.iter().map(|&code| anchors[code as usize]).collect();
    let mut frame = Frame::new().with("g", codes)?;
    for index in 0..10 {
        let x: Vec<f64> = (0..rows).map(|_| random.normal()).collect();
        let slope = 0.3 * (f64::from(index) / 4.5 - 1.0);
        eta.iter_mut().zip(&x).for_each(|(eta, x)| *eta += slope * x);
        frame = frame.with(format!("x{index}"), x)?;
    }
    frame.with("y", eta.iter().map(|eta| random.poisson(eta.exp())).collect::<Vec<_>>())
}

/// The best of the calls that fit in half a second.
fn report<T>(label: &str, call: impl Fn() -> Result<T>) -> Result<()> {
    let (begun, mut best) = (Instant::now(), f64::INFINITY);
    while begun.elapsed().as_millis() < 500 {
        let start = Instant::now();
        std::hint::black_box(call()?);
        best = best.min(start.elapsed().as_secs_f64());
    }
    println!("  {label}: {:.3}", 1e3 * best);
    Ok(())
}

fn main() -> Result<()> {
    let terms: String = (0..10).map(|index| format!("x{index} + ")).collect();
    let (builder, monitor) =
        (Model::builder(format!("y ~ {terms}(1 | g)")).family(Poisson), Monitor::default());
    for rows in [200, 100_000, 1_000_000] {
        println!("{rows} rows");
        let frame = frame(rows)?;
        let model = builder.build(&frame)?;
        report("build", || builder.build(&frame))?;
        report("fit_eb", || fit_eb(&model, &EbOptions::default(), &monitor))?;
        if rows < 1_000_000 {
            report("fit_fb", || fit_fb(&model, &FbOptions::default(), &monitor))?;
        }
    }
    Ok(())
}
