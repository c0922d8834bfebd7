//! Whether empirical Bayes would have done for the eight schools (Rubin, 1981).

use robbins::frame::Frame;
use robbins::{EbOptions, FbOptions, Model, Monitor, compare, fit_eb, fit_fb};

fn main() -> robbins::Result<()> {
    let frame = Frame::new()
        .with("effect", vec![28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0])?
        .with("se", vec![15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0])?
        .with("school", (1..=8).collect::<Vec<i64>>())?;
    let model = Model::builder("effect ~ (1 | school)").se("se").build(&frame)?;
    let eb = fit_eb(&model, &EbOptions::default(), &Monitor::default())?;
    let fb = fit_fb(&model, &FbOptions::default(), &Monitor::default())?;

    let comparison = compare(&eb, &fb, 0.95)?;
    for gap in &comparison.lower {
        let [before, after] = gap.width_ratio;
        println!("{}: EB's width is {before:.2} of FB's, and {after:.2} once corrected", gap.name);
        assert!(before < after);
    }
    println!("{}", comparison.verdict);
    Ok(())
}
