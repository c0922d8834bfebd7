//! Labels that suggest a file was misread or mistyped.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use unicode_normalization::UnicodeNormalization;

use super::{Label, Levels};
use crate::error::quoted;

/// A factor may have this many levels that are amounts or bands, such as "10 mg" or "18-24".
const MOST_CLASSES: usize = 20;
/// How files and spreadsheets mark a missing value, once folded.
const GAPS: [&str; 11] =
    ["", "-", "?", "na", "n/a", "<na>", "nan", "null", "#n/a", "#ref!", "#value!"];

/// The text without its case, surrounding space, closing punctuation and choice of Unicode form.
fn folded(text: &str) -> String {
    let text = text.trim().trim_end_matches(['.', ',', ';']);
    if text.is_ascii() {
        text.to_ascii_lowercase()
    } else {
        text.nfkc().collect::<String>().to_lowercase()
    }
}

impl Levels {
    /// The texts of warnings about labels that look alike, and labels that may mean "missing".
    pub fn warnings(&self) -> Vec<String> {
        if !self.labels.iter().any(|label| matches!(label, Label::Text(_))) {
            return Vec::new();
        }
        let mut first_spelling =
            FxHashMap::with_capacity_and_hasher(self.labels.len(), <_>::default());
        let (mut alike, mut gaps) = (Vec::new(), Vec::new());
        for (place, label) in self.labels.iter().enumerate() {
            let key = if let Label::Text(text) = label { folded(text) } else { label.to_string() };
            gaps.extend(GAPS.contains(&&*key).then_some(place));
            match first_spelling.entry(key) {
                Entry::Vacant(slot) => _ = slot.insert(place),
                Entry::Occupied(first) => alike.extend([[*first.get(); 2], [*first.get(), place]]),
            }
        }
        alike.sort_unstable();
        alike.dedup();
        let warning = |places: Vec<usize>, fault: &str| {
            let shown: Vec<String> = places.iter().map(|&k| self.labels[k].to_string()).collect();
            let text = || {
                format!("column {:?} has labels that {fault}: {}", self.column, quoted(&shown, 10))
            };
            (!shown.is_empty()).then(text)
        };
        let alike = warning(
            alike.iter().map(|&[_, place]| place).collect(),
            "differ only by case, space, punctuation, Unicode form or type, and they are kept apart",
        );
        let gaps = warning(gaps, "may mean a missing value, and they are taken as levels");
        alike.into_iter().chain(gaps).collect()
    }
}

/// For each of a factor's labels, whether it stands for a quantity.
pub(crate) fn quantities(labels: &[Label]) -> Vec<bool> {
    let (are_many, are_bands) = (labels.len() > MOST_CLASSES, are_bands(labels));
    let is_quantity = |label: &Label| resembles_number(label) || are_many && is_measured(label);
    labels.iter().map(|label| !are_bands && is_quantity(label)).collect()
}

/// Whether the label is a number with a unit, or a date: "12 mg", "(1,200)" or "Jan 5, 2024".
fn is_measured(label: &Label) -> bool {
    let Label::Text(text) = label else { return false };
    let first = text.chars().find(|letter| letter.is_alphanumeric());
    let year = text.rsplit_once(", ").and_then(|(_, last)| last.parse().ok());
    first.is_some_and(|letter| letter.is_ascii_digit()) || matches!(year, Some(1900..2100_u16))
}

/// Whether the labels are a few classes of a count, such as "0", "1-2" and "3+".
fn are_bands(labels: &[Label]) -> bool {
    let is_whole = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let is_band = |text: &str| {
        text.strip_suffix('+').is_some_and(is_whole)
            || text.split_once('-').is_some_and(|(low, high)| is_whole(low) && is_whole(high))
    };
    let texts = || labels.iter().map(Label::to_string);
    labels.len() <= MOST_CLASSES
        && texts().any(|text| is_band(&text))
        && texts().all(|text| is_band(&text) || is_whole(&text))
}

/// Whether a person would read the label as a number: "3.2", " 1,5", "12%" or "$1 200".
pub(crate) fn resembles_number(label: &Label) -> bool {
    let Label::Text(text) = label else { return label.as_number().is_some() };
    let bare = text.replace(|letter: char| letter.is_whitespace() || ",.%$€£".contains(letter), "");
    bare.contains(|letter: char| letter.is_ascii_digit()) && bare.parse::<f64>().is_ok()
}
