//! The root of a function of one variable.

/// Where `function` changes sign between two points, each given with its value, to within
/// `tolerance`. It is regula falsi with Anderson and Bjorck's damping of a stale end, and bisects
/// when that has not halved the bracket in four steps, so it also finds a jump.
pub(crate) fn find<E>(
    mut function: impl FnMut(f64) -> Result<f64, E>,
    [mut stale, mut latest]: [(f64, f64); 2],
    tolerance: f64,
) -> Result<f64, E> {
    if (stale.1 > 0.0) == (latest.1 > 0.0) {
        // The root is at one end, and rounding has put it just outside.
        return Ok(if stale.1.abs() < latest.1.abs() { stale.0 } else { latest.0 });
    }
    let mut width = (latest.0 - stale.0).abs();
    for step in 1..=400 {
        let gap = stale.0 - latest.0;
        if latest.1 == 0.0 || gap.abs() <= tolerance {
            break;
        }
        let mut share = latest.1 / (latest.1 - stale.1);
        if step % 4 == 0 {
            share = if gap.abs() > 0.5 * width { 0.5 } else { share };
            width = gap.abs();
        }
        // A step of at least half the tolerance closes the bracket once the root is that near.
        let share =
            if (0.0..=1.0).contains(&share) { share.max(0.5 * tolerance / gap.abs()) } else { 0.5 };
        let next = latest.0 + share * gap;
        let value = function(next)?;
        if (value > 0.0) == (latest.1 > 0.0) {
            let damping = 1.0 - value / latest.1;
            stale.1 *= if damping > 0.0 { damping } else { 0.5 };
        } else {
            stale = latest;
        }
        latest = (next, value);
    }
    Ok(latest.0)
}

/// [`find`] for a function that cannot fail, between `ends`.
pub(crate) fn between(mut function: impl FnMut(f64) -> f64, ends: [f64; 2], tolerance: f64) -> f64 {
    let ends = ends.map(|end| (end, function(end)));
    let Ok(root) = find::<std::convert::Infallible>(|x| Ok(function(x)), ends, tolerance);
    root
}

#[cfg(test)]
mod tests {
    use super::between;

    #[test]
    fn it_is_quick_on_a_smooth_function_and_safe_on_a_jump() {
        let mut calls = 0;
        let smooth = |x: f64| {
            calls += 1;
            x.exp() - 3.0
        };
        assert!((between(smooth, [0.0, 2.0], 1e-12) - 3f64.ln()).abs() < 1e-12 && calls < 14);
        assert_eq!(between(|x| x + 1e-17, [0.0, 9.0], 1e-12), 0.0);
        let jump = |x: f64| if x < 0.3 { -1e-9 } else { 5.0 };
        assert!((between(jump, [-50.0, 7.0], 1e-10) - 0.3).abs() < 1e-9);
    }
}
