//! Summaries under frequency weights: a whole weight acts exactly like a repeated value.

use super::vector::{dot, sum};

/// The divisor of a variance: the count less one, unless fractional weights leave too little.
pub(crate) fn degrees_of_freedom(count: f64) -> f64 {
    if count >= 2.0 { count - 1.0 } else { 0.5 * count }
}

pub(crate) fn mean_and_sd(values: &[f64], weights: Option<&[f64]>) -> (f64, f64) {
    let count = weights.map_or(values.len() as f64, sum);
    let rough = weights.map_or_else(|| sum(values), |weights| dot(weights, values)) / count;
    // A second pass about the rough mean removes the rounding that a distant origin brings.
    let (mut first, mut second) = (0.0, 0.0);
    let (mut deviations, mut weighted) = ([0.0; 256], [0.0; 256]);
    for (block, values) in values.chunks(deviations.len()).enumerate() {
        let start = block * deviations.len();
        let deviations = &mut deviations[..values.len()];
        deviations.iter_mut().zip(values).for_each(|(out, value)| *out = value - rough);
        let weighted = weights.map_or(&*deviations, |weights| {
            super::vector::multiply(&mut weighted, deviations, &weights[start..]);
            &weighted[..values.len()]
        });
        first += sum(weighted);
        second += dot(weighted, deviations);
    }
    let squares =
        if second.is_finite() { (second - first * first / count).max(0.0) } else { second };
    (rough + first / count, (squares / degrees_of_freedom(count)).sqrt())
}

/// The value that has the share `probability` of the weight below it; midway between two values
/// where that falls exactly between them, so that 0.5 gives the usual median.
pub(crate) fn quantile(values: &[f64], weights: Option<&[f64]>, probability: f64) -> f64 {
    let Some(weights) = weights else {
        let (mut values, target) = (values.to_vec(), probability * values.len() as f64);
        let index = (target as usize).min(values.len() - 1);
        let (below, &mut value, _) = values.select_nth_unstable_by(index, f64::total_cmp);
        let previous = below.iter().copied().reduce(f64::max).filter(|_| target == index as f64);
        return previous.map_or(value, |previous| 0.5 * (previous + value));
    };
    let mut order: Vec<usize> = (0..values.len()).collect();
    order.sort_unstable_by(|&a, &b| values[a].total_cmp(&values[b]));
    let mut remaining = probability * sum(weights);
    for pair in order.windows(2) {
        remaining -= weights[pair[0]];
        if remaining <= 0.0 {
            return 0.5 * (values[pair[0]] + values[pair[usize::from(remaining == 0.0)]]);
        }
    }
    values[order[values.len() - 1]]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weights_act_like_repeats() {
        let (values, weights) = ([4.0, 1.0, 2.0].map(|x| x + 1e9), [3.0, 2.0, 1.0]);
        let repeated = [4.0, 4.0, 4.0, 1.0, 1.0, 2.0].map(|x| x + 1e9);
        for (mean, sd) in [mean_and_sd(&values, Some(&weights)), mean_and_sd(&repeated, None)] {
            assert!((mean - 1e9 - 8.0 / 3.0).abs() < 1e-6 && (sd * sd - 34.0 / 15.0).abs() < 1e-12);
        }
        for (probability, expected) in [(0.1, 1.0), (0.4, 2.0), (0.5, 3.0), (0.9, 4.0)] {
            assert_eq!(quantile(&values, Some(&weights), probability), 1e9 + expected);
            assert_eq!(quantile(&repeated, None, probability), 1e9 + expected);
        }
    }
}
