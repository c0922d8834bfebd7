//! Empirical Bayes for deaths after surgery in twelve hospitals (Spiegelhalter et al., 1996).

use robbins::family::Binomial;
use robbins::frame::Frame;
use robbins::posterior::PredictOptions;
use robbins::{EbOptions, Model, Monitor, fit_eb};

fn main() -> robbins::Result<()> {
    let frame = Frame::new()
        .with("deaths", vec![0_i64, 18, 8, 46, 8, 13, 9, 31, 14, 8, 29, 24])?
        .with("operations", vec![47_i64, 148, 119, 810, 211, 196, 148, 215, 207, 97, 256, 360])?
        .with("hospital", (1..=12).collect::<Vec<i64>>())?;
    let builder = Model::builder("deaths ~ (1 | hospital)").family(Binomial).trials("operations");
    let monitor = Monitor::default();
    let fit = fit_eb(&builder.build(&frame)?, &EbOptions::default(), &monitor)?;
    fit.notes.iter().for_each(|note| eprintln!("{}", note.text));

    let hospitals = fit.posterior().groups(None, None, "mu", 0.95)?;
    for (label, row) in hospitals.levels.iter().zip(&hospitals.rows) {
        println!("hospital {label}: log odds {:.2}, from {:.2}", row.value.estimate, row.raw);
    }

    let unseen = Frame::new().with("hospital", vec![13_i64])?.with("operations", vec![100_i64])?;
    let deaths = fit.posterior().predict(Some(&unseen), &PredictOptions::default(), &monitor)?[0];
    println!("a new hospital: {:.1} to {:.1} deaths in 100", deaths.lower, deaths.upper);
    assert!(deaths.lower < 7.0 && 7.0 < deaths.upper);
    Ok(())
}
