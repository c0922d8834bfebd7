//! The one error type, and the wording that several messages share.

/// Why a call failed. Each message names the cause.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The data, the formula or an option is not valid.
    #[error("{0}")]
    Input(String),
    /// The data cannot tell some of the model's terms apart.
    #[error("{0}")]
    Identifiability(String),
    /// The arithmetic broke down on valid input.
    #[error("{0}")]
    Numerical(String),
    /// The operating system could not read or write a file.
    #[error("{}: {message}", path.display())]
    Io {
        path: std::path::PathBuf,
        /// The system's own number for the error, if it gave one.
        code: Option<i32>,
        message: String,
    },
    /// The caller cancelled the work through its [`Monitor`](crate::parallel::Monitor).
    #[error("interrupted")]
    Interrupted,
}

/// The result of any call in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// `name` is not one of the `known` names of this `kind`, such as "column" or "family".
    pub fn unknown<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        const LISTED: usize = 20;
        let known: Vec<&str> = known.into_iter().collect();
        let likeness = |other: &str| {
            strsim::normalized_damerau_levenshtein(&name.to_lowercase(), &other.to_lowercase())
        };
        let nearest = known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        let hint = match nearest {
            Some(nearest) if likeness(nearest) >= 0.5 => format!("; did you mean {nearest:?}?"),
            Some(_) => format!("; the choices are {}", quoted(&known, LISTED)),
            None => "; there are none".to_owned(),
        };
        Self::Input(format!("unknown {kind} {name:?}{hint}"))
    }

    /// The choice called `name`.
    pub(crate) fn choose<T: Clone>(kind: &str, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let found =
            choices.iter().find(|(known, _)| *known == name).map(|(_, value)| value.clone());
        found.ok_or_else(|| Self::unknown(kind, name, choices.iter().map(|(known, _)| *known)))
    }

    /// The same, or without a `name` the only choice. `none` is the message if there are no choices.
    pub(crate) fn choose_or_only<T: Clone>(
        kind: &str,
        name: Option<&str>,
        choices: &[(&str, T)],
        none: impl FnOnce() -> String,
    ) -> Result<T> {
        match (name, choices) {
            (_, []) => Err(Self::Input(none())),
            (Some(name), _) => Self::choose(kind, name, choices),
            (None, [(_, only)]) => Ok(only.clone()),
            (None, _) => {
                let names = quoted(&Vec::from_iter(choices.iter().map(|(name, _)| name)), 10);
                Err(Self::Input(format!("there are several {kind}s, so name one of {names}")))
            }
        }
    }
}

/// Runs `work`, and turns a panic in it into an error.
pub(crate) fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let panic = match panic.downcast::<Error>() {
            Ok(error) => return Err(*error),
            Err(panic) => panic,
        };
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
        Err(Error::Numerical(format!("a fault in robbins itself: {text}")))
    })
}

/// The first `most` of `items`, quoted and joined by commas.
pub(crate) fn quoted(items: &[impl AsRef<str>], most: usize) -> String {
    let shown: Vec<String> =
        items.iter().take(most).map(|item| format!("{:?}", item.as_ref())).collect();
    let rest = if items.len() > most { ", ..." } else { "" };
    format!("{}{rest}", shown.join(", "))
}

/// A count of rows with the first positions: "7 rows (first at positions 0, 3, 4, 9, 12)".
pub(crate) fn counted_rows(positions: &[usize]) -> String {
    let first: Vec<String> = positions.iter().take(5).map(usize::to_string).collect();
    match positions.len() {
        1 => format!("1 row (at position {})", first[0]),
        count @ 2..=5 => format!("{count} rows (at positions {})", first.join(", ")),
        count => format!("{count} rows (first at positions {})", first.join(", ")),
    }
}

pub(crate) fn check_level(level: f64) -> Result<()> {
    if level > 0.0 && level < 1.0 {
        return Ok(());
    }
    Err(Error::Input(format!("level must lie between 0 and 1, as 0.95 does, but is {level}")))
}

pub(crate) fn check_threshold(threshold: f64) -> Result<()> {
    if threshold.is_finite() {
        return Ok(());
    }
    Err(Error::Input("the threshold must be a finite number".into()))
}

/// Fails unless a `part` of something that was read from a file `is_sound`.
pub(crate) fn ensure_sound(part: &str, is_sound: bool) -> Result<()> {
    if is_sound {
        return Ok(());
    }
    Err(Error::Input(format!("lengths or indices disagree in the {part}")))
}
