//! Full Bayes for simulated growth curves, with a slope for each child and a spread that grows.

use robbins::frame::Frame;
use robbins::math::random::Random;
use robbins::{FbOptions, Model, Monitor, fit_fb};

fn main() -> robbins::Result<()> {
    let mut random = Random::new(1, 0);
    let (mut children, mut ages, mut heights) = (Vec::new(), Vec::new(), Vec::new());
    for child in 0..20_i64 {
        let (start, growth) = (80.0 + 4.0 * random.normal(), 6.0 + 0.5 * random.normal());
        for age in (2..8).map(f64::from) {
            children.push(child);
            ages.push(age);
            heights.push(start + growth * age + 0.2 * age * random.normal());
        }
    }
    let frame = Frame::new().with("child", children)?.with("age", ages)?.with("height", heights)?;
    let model = Model::builder("height ~ age + (1 + age | child)").slot("sigma", "age");

    let options = FbOptions { draws: 250, seed: 1, ..FbOptions::default() };
    let fit = fit_fb(&model.build(&frame)?, &options, &Monitor::default())?;
    fit.notes.iter().for_each(|note| eprintln!("{}", note.text));
    println!("{:.3?}", fit.diagnostics.worst);
    let coefficients = fit.posterior().coef("mu", 0.95)?;
    coefficients.iter().for_each(|row| println!("{}: {:.2?}", row.term, row.value));
    assert!((coefficients[1].value.estimate - 6.0).abs() < 0.5);
    Ok(())
}
