//! The name of a level, in its original type.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use serde::{Deserialize, Serialize};

/// One level of a factor or of a grouping column.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Label {
    /// True or false.
    Bool(bool),
    /// A whole number.
    Int(i64),
    /// A floating-point number.
    Float(f64),
    /// Text.
    Text(String),
    /// A calendar day.
    Date(NaiveDate),
    /// A date and time without a time zone.
    Time(NaiveDateTime),
    /// A date and time that had a time zone.
    Instant(DateTime<Utc>),
}

/// What makes two labels the same level: 10.0 is 10, true is 1, and a date is its midnight.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Key<'a> {
    Whole(i64),
    FloatBits(u64),
    Time(NaiveDateTime),
    Instant(DateTime<Utc>),
    Text(&'a str),
}

// NaN is a missing value, and never a label.
impl Eq for Label {}

impl Hash for Label {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl Label {
    /// A text that is the same for labels of the same level, such as 10 and 10.0.
    pub(crate) fn canonical(&self) -> String {
        match self.key() {
            Key::Whole(value) => value.to_string(),
            Key::Time(time) => time.to_string(),
            _ => self.to_string(),
        }
    }

    /// The label as a number, if it is one. False is 0 and true is 1.
    pub fn as_number(&self) -> Option<f64> {
        match *self {
            Self::Bool(flag) => Some(f64::from(flag)),
            Self::Int(value) => Some(value as f64),
            Self::Float(value) => Some(value),
            _ => None,
        }
    }

    pub(super) fn key(&self) -> Key<'_> {
        let whole_range = i64::MIN as f64..i64::MAX as f64;
        match self {
            Self::Bool(flag) => Key::Whole(i64::from(*flag)),
            Self::Int(value) => Key::Whole(*value),
            Self::Float(value) if value.fract() == 0.0 && whole_range.contains(value) => {
                Key::Whole(*value as i64)
            }
            Self::Float(value) => Key::FloatBits(value.to_bits()),
            Self::Text(text) => Key::Text(text),
            Self::Date(day) => Key::Time(day.and_time(NaiveTime::MIN)),
            Self::Time(time) => Key::Time(*time),
            Self::Instant(instant) => Key::Instant(*instant),
        }
    }

    /// Numbers by value, then times, then text by bytes.
    pub(super) fn order(&self, other: &Self) -> Ordering {
        let by_key = || self.key().cmp(&other.key());
        match (self, other, self.as_number(), other.as_number()) {
            (Self::Text(left), Self::Text(right), ..) => left.cmp(right),
            // Adding 0 turns -0 into 0. The key separates integers that share a nearest float.
            (.., Some(left), Some(right)) => {
                (left + 0.0).total_cmp(&(right + 0.0)).then_with(by_key)
            }
            _ => by_key(),
        }
    }

    /// The label's type, as a message names it. Labels of different kinds never match.
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Bool(_) | Self::Int(_) | Self::Float(_) => "numbers",
            Self::Text(_) => "text",
            Self::Date(_) | Self::Time(_) => "dates",
            Self::Instant(_) => "times with a time zone",
        }
    }
}

/// Spelt as in Python, so that a column has one name in both languages.
impl fmt::Display for Label {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(flag) => out.write_str(if *flag { "True" } else { "False" }),
            Self::Int(value) => write!(out, "{value}"),
            Self::Float(value) => match format!("{value:?}").split_once('e') {
                Some((digits, power)) => match power.strip_prefix('-') {
                    Some(power) => write!(out, "{digits}e-{power:0>2}"),
                    None => write!(out, "{digits}e+{power}"),
                },
                None => write!(out, "{value:?}"),
            },
            Self::Text(text) => out.write_str(text),
            Self::Date(day) => write!(out, "{day}"),
            Self::Time(time) => write!(out, "{time}"),
            Self::Instant(instant) => write!(out, "{}", instant.format("%F %T%.f%:z")),
        }
    }
}

impl From<&str> for Label {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<i64> for Label {
    fn from(value: i64) -> Self {
        Self::Int(value)
    }
}
