//! Any text gives a model of a small frame or an error.
#![no_main]

use robbins::Model;
use robbins::frame::Frame;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let wave = |rate: f64| (0..24).map(|row| (rate * f64::from(row)).sin()).collect::<Vec<_>>();
    let cycle = |levels: i64| (0..24).map(|row| row % levels).collect::<Vec<_>>();
    let frame = Frame::new()
        .with("y", wave(1.0))
        .and_then(|frame| frame.with("x", wave(2.0))?.with("z", wave(5.0)))
        .and_then(|frame| frame.with("g", cycle(4))?.with("h", cycle(3)))
        .unwrap();
    let _ = robbins::parallel::serially(|| Model::builder(text).build(&frame));
});
