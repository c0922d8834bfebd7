use nalgebra::DMatrix;

use super::tests::{assert_refused, learn};
use super::*;
use crate::frame::{Factor, Frame};

const ROWS: usize = 300;

/// Evenly scattered over 0 to 1.
fn scattered(row: usize, step: f64) -> f64 {
    ((row + 1) as f64 * step.sqrt()).fract()
}

fn sample_in_units(scale: f64, origin: f64) -> Frame<'static> {
    let column = |value: &dyn Fn(usize) -> f64| (0..ROWS).map(value).collect::<Vec<f64>>();
    let moved = |value: &dyn Fn(usize) -> f64| column(&|row| origin + scale * value(row));
    Frame::new()
        .with("z", moved(&|row| 1.0 + 4.0 * scattered(row, 2.0)))
        .and_then(|frame| frame.with("skewed", moved(&|row| (7.0 * scattered(row, 5.0)).exp())))
        .and_then(|frame| frame.with("lattice", moved(&|row| (row % 97) as f64)))
        .and_then(|frame| frame.with("few", moved(&|row| (row % 5) as f64)))
        .and_then(|frame| frame.with("x", column(&|row| 3.0 * scattered(row, 3.0) - 1.0)))
        .and_then(|frame| frame.with("two", column(&|row| (row % 2) as f64)))
        .and_then(|frame| frame.with("f", Factor::from_strings(&["A", "B", "C"].repeat(ROWS / 3))))
        .unwrap()
}

fn sample() -> Frame<'static> {
    sample_in_units(1.0, 0.0)
}

fn all_rows() -> Vec<u32> {
    (0..ROWS as u32).collect()
}

fn mean_product(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(x, y)| x * y).sum::<f64>() / left.len() as f64
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(expected) {
        assert!((found - expected).abs() <= tolerance, "{found} is not {expected}");
    }
}

#[test]
fn smooths_are_parsed_in_a_and_b() {
    let formula = Formula::parse("y ~ a(s(log(x), k=5)) + b(s(z,k=4,by=u)) + W(v, k=8)").unwrap();
    assert_eq!(formula.additive[0].to_string(), "s(log(x))");
    assert_eq!(formula.multiplied[0].to_string(), "s(z, by=u)");
    assert_eq!(formula.modulated[0].basis, Basis::Penalised { df: 8 });
    assert_eq!(formula.columns(), ["y", "x", "z", "u", "v"]);
}

#[test]
fn the_penalty_is_the_integrated_squared_second_derivative() {
    const STEPS: usize = 20_000;
    for text in ["s(z)", "s(few)", "s(z, by=x)", "s(z, by=f, k=6)"] {
        let (coding, _) = learn(text, &sample()).unwrap();
        let Smooth { range: [low, high], penalised, .. } = coding.smooths()[0].clone();
        // The grid runs beyond the data, where a curve must add no roughness.
        let step = 2.0 * (high - low) / STEPS as f64;
        let at: Vec<f64> = (0..STEPS).map(|i| 1.5 * low - 0.5 * high + step * i as f64).collect();
        let bend = |values: &[f64]| values.windows(3).map(|v| v[0] - 2.0 * v[1] + v[2]).collect();
        let bends: Vec<Vec<f64>> = coding.curve(0, &at).iter().map(|(_, v)| bend(v)).collect();
        let unit = mean_product(&bends[penalised.start], &bends[penalised.start]);
        for (one, left) in bends.iter().enumerate() {
            assert_close(&[left[0], left[STEPS - 3]], &[0.0; 2], 1e-13);
            for (other, right) in bends.iter().enumerate() {
                let expected = f64::from(one == other && penalised.contains(&one));
                assert_close(&[mean_product(left, right) / unit], &[expected], 1e-4);
            }
        }
    }
}

#[test]
fn penalised_columns_are_centred_orthogonal_and_ordered() {
    for (text, total) in [
        ("s(z)", 1.0),
        ("s(skewed, k=30)", 1.0),
        ("s(few)", 1.0),
        ("s(z, by=x)", 1.0),
        ("s(z, by=two)", 1.0),
        ("s(z, by=f)", 1.0 / 3.0),
    ] {
        let (coding, columns) = learn(text, &sample()).unwrap();
        for smooth in coding.smooths() {
            let mut variances = Vec::new();
            for one in smooth.penalised.clone() {
                let earlier = columns[smooth.columns.start..one].iter().map(Vec::as_slice);
                for other in earlier.chain([&[1.0; ROWS][..]]) {
                    assert_close(&[mean_product(&columns[one], other)], &[0.0], 1e-12);
                }
                variances.push(mean_product(&columns[one], &columns[one]));
            }
            assert!(variances.is_sorted_by(|left, right| left > right), "{text}");
            assert_close(&[variances.iter().sum()], &[total], 1e-12);
        }
    }
}

#[test]
fn an_outlier_leaves_the_other_rows_their_resolution() {
    for outlier in [-1e4, 1e4] {
        let x: Vec<f64> = (1..ROWS).map(|row| scattered(row, 2.0)).chain([outlier]).collect();
        let wave: Vec<f64> = x.iter().map(|x| (10.0 * x).sin()).collect();
        let (_, columns) = learn("s(x)", &Frame::new().with("x", x).unwrap()).unwrap();
        assert_eq!(columns.len(), 9);
        let explained = |c: &Vec<f64>| mean_product(c, &wave).powi(2) / mean_product(c, c);
        let explained: f64 = columns.iter().chain([&vec![1.0; ROWS]]).map(explained).sum();
        assert_close(&[explained / mean_product(&wave, &wave)], &[1.0], 1e-2);
    }
}

#[test]
fn units_and_origin_do_not_matter() {
    let text = "s(z) + s(skewed) + s(lattice) + s(few) + s(z, by=x) + s(lattice, by=f)";
    let (_, expected) = learn(text, &sample()).unwrap();
    for (scale, origin) in [(0.1, 0.7), (1e-30, 0.0), (86_400.0, 1.7e9)] {
        let (_, found) = learn(text, &sample_in_units(scale, origin)).unwrap();
        assert_close(&found.concat(), &expected.concat(), 1e-8);
    }
}

#[test]
fn weights_act_like_repeated_rows() {
    let terms = Formula::parse("s(z) + s(skewed) + s(z, by=x) + s(z, by=f)").unwrap().additive;
    let weights: Vec<f64> = (0..ROWS).map(|row| (row % 4) as f64).collect();
    let repeats: Vec<u32> = (0..ROWS).flat_map(|row| vec![row as u32; row % 4]).collect();
    let (_, weighted) = Coding::learn(&terms, &sample(), &all_rows(), Some(&weights)).unwrap();
    let (_, repeated) = Coding::learn(&terms, &sample(), &repeats, None).unwrap();
    assert_eq!(weighted.len(), repeated.len());
    for (weighted, repeated) in weighted.iter().zip(&repeated) {
        let spread: Vec<f64> = repeats.iter().map(|&row| weighted[row as usize]).collect();
        assert_close(&spread, repeated, 1e-9);
    }
}

#[test]
fn one_new_row_gets_the_columns_it_had_at_the_fit() {
    let frame = sample();
    let (coding, columns) = learn("s(scale(z)) + s(z, by=x) + s(log(z), by=f)", &frame).unwrap();
    assert_eq!(coding.columns(), ["z", "x", "f"]);
    for row in all_rows() {
        let expected: Vec<Vec<f64>> = columns.iter().map(|c| vec![c[row as usize]]).collect();
        assert_eq!(coding.apply(&frame, &[row]).unwrap(), expected);
    }
}

#[test]
fn columns_that_other_terms_give_are_left_out() {
    for (text, unpenalised) in [
        ("s(z)", &[1][..]),
        ("s(log(z)) + log(z)", &[0]),
        ("s(z, by=x)", &[2]),
        ("x + s(z, by=x)", &[1]),
        ("x*z + s(z, by=x)", &[0]),
        ("s(z, by=x) + s(x) + s(few, by=x)", &[1, 1, 1]),
        ("s(z, by=x) + s(few, by=x)", &[2, 1]),
        ("f + s(z, by=f)", &[1, 1, 1]),
        ("f + z + s(z, by=f)", &[0, 1, 1]),
        ("f + s(z, by=f) + s(z)", &[0, 1, 1, 1]),
        ("f*z + s(z, by=f)", &[0, 0, 0]),
        ("f + two + s(z, by=f) + s(z, by=C(two))", &[1, 1, 1, 0, 1]),
    ] {
        let (coding, columns) = learn(text, &sample()).unwrap();
        let counts = coding.smooths().iter().map(|s| s.columns.len() - s.penalised.len());
        assert_eq!(counts.collect::<Vec<_>>(), unpenalised, "{text}");
        let is_free = |c: &usize| coding.smooths().iter().all(|s| !s.penalised.contains(c));
        let free = (0..columns.len()).filter(is_free).flat_map(|c| columns[c].clone());
        let values: Vec<f64> = free.chain([1.0; ROWS]).collect();
        let design = DMatrix::from_vec(ROWS, values.len() / ROWS, values);
        assert_eq!(design.rank(1e-6), design.ncols(), "{text}");
    }
    let (coding, _) = learn("s(few) + s(z, k=3, by=f)", &sample()).unwrap();
    assert_eq!(coding.names()[3..6], ["s(few)[4]", "s(z, by=f)[A][1]", "s(z, by=f)[A][2]"]);
    assert_eq!(coding.term_columns(), [0..4, 4..10]);
    let last = &coding.smooths()[3];
    assert_eq!((&*last.name, &*last.variable), ("s(z, by=f)[C]", "z"));
    assert_eq!(coding.smooths()[0].range, [0.0, 4.0]);
}

#[test]
fn a_curve_is_its_columns_centred_in_its_level() {
    let frame = sample();
    for (text, index, step, count) in [
        ("s(z)", 0, 1, 9),
        ("s(z) + z", 0, 1, 9),
        ("z + s(z, by=f)", 0, 3, 9),
        ("z + s(z, by=f)", 1, 3, 10),
        ("z*f + s(z, by=f)", 2, 3, 10),
    ] {
        let (coding, _) = learn(text, &frame).unwrap();
        let rows: Vec<u32> = (index as u32..ROWS as u32).step_by(step).collect();
        let columns = coding.apply(&frame, &rows).unwrap();
        let curve = coding.curve(index, &frame.numbers("z", &rows).unwrap());
        assert_eq!(curve.len(), count, "{text}");
        for (column, values) in curve {
            let mean = columns[column].iter().sum::<f64>() / rows.len() as f64;
            let centred: Vec<f64> = columns[column].iter().map(|value| value - mean).collect();
            assert_close(&values, &centred, 1e-12);
        }
    }
}

#[test]
fn a_varying_coefficient_is_the_whole_slope() {
    let new = Frame::new().with("z", vec![2.5; 2]).and_then(|f| f.with("x", vec![0.0, 1.0]));
    let new = new.unwrap();
    for text in ["s(z, by=x)", "x + s(z, by=x)", "x*z + s(z, by=x)", "s(z, by=x) + s(x)"] {
        let (coding, _) = learn(text, &sample()).unwrap();
        let columns = coding.apply(&new, &[0, 1]).unwrap();
        let curve = coding.curve(0, &[2.5]);
        assert_eq!(curve.len(), 10, "{text}");
        for (column, values) in curve {
            assert_close(&values, &[columns[column][1] - columns[column][0]], 1e-12);
        }
    }
}

#[test]
fn mistakes_are_named() {
    for (text, expected) in [
        ("s(z):x", "cannot be part of an interaction"),
        ("f/s(z)", "cannot be part of an interaction"),
        ("(s(z) | f)", "cannot be used in a group term"),
        ("W(s(z))", "cannot be used in W()"),
        ("W(z, k=2)", "from 3 to 200"),
        ("log(s(z))", "several columns"),
        ("s(z, by=poly(x, 2))", "several columns"),
        ("s(z, x)", "one column and then named options"),
        ("s(z, k=2)", "from 3 to 200"),
        ("s(z, k=4, k=5)", "k is given twice"),
        ("s(z, df=4)", "unknown option \"df\""),
        ("s(z) + s(z, k=4)", "twice, with different k"),
        ("s(f)", "must hold numbers"),
        ("s(two)", "s(two) needs 3 distinct values, but the data have 2"),
        ("s(0 * z)", "the data have 1"),
        ("s(few, k=6)", "needs 6 distinct values for k=6, but the data have 5"),
        ("s(few, by=C(few))", "s(few, by=C(few))[0"),
        ("s(z, by=0 * x)", "by= in s(z, by=0 * x) needs 2 distinct values"),
        ("s(z, by=1e200 * x)", "too extreme"),
        ("s(z, k=60, by=C(lattice))", "limit of 5000"),
    ] {
        assert_refused(learn(text, &sample()), expected);
    }
}
