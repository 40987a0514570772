//! The stated limits on what callers pass in, and the error that names a breach.

use std::fmt::Display;
use std::ops::RangeInclusive;

use crate::time::{Micros, SECOND, TEN_YEARS};

/// Bad input. It never goes through a failure policy.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
#[error("{subject} {problem}")]
pub struct Invalid {
    subject: &'static str,
    problem: String,
}

impl Invalid {
    pub fn new(subject: &'static str, problem: impl Into<String>) -> Self {
        Self { subject, problem: problem.into() }
    }

    pub fn range(subject: &'static str, range: impl Display, given: impl Display) -> Self {
        Self::new(subject, format!("must be {range}, {given} given"))
    }
}

pub fn cost(given: i64) -> Result<u64, Invalid> {
    u64::try_from(given).map_err(|_| Invalid::range("$cost", "0 or more", given))
}

/// A span of `least` to ten years, given in seconds.
#[inline(always)]
pub fn span(subject: &'static str, seconds: f64, least: Micros) -> Result<Micros, Invalid> {
    micros(subject, seconds, least, TEN_YEARS, "seconds (10 years)")
}

/// A reading of an injected clock. Its bound leaves every later sum exact in Lua's doubles.
pub fn instant(seconds: f64) -> Result<Micros, Invalid> {
    micros("The result of $clock", seconds, 0, 8_000_000_000 * SECOND, "Unix seconds")
}

#[inline(always)]
fn micros(subject: &'static str, seconds: f64, least: Micros, most: Micros, unit: &str) -> Result<Micros, Invalid> {
    let allowed = crate::time::seconds(least)..=crate::time::seconds(most);
    if !allowed.contains(&seconds) {
        return Err(outside(subject, allowed, unit, seconds));
    }
    // Scaling the whole value would round twice, and could miss the nearest microsecond.
    let whole = seconds as i64;
    Ok(whole as u64 * SECOND + ((seconds - whole as f64) * 1e6 + 0.5) as u64)
}

#[cold]
fn outside(subject: &'static str, allowed: RangeInclusive<f64>, unit: &str, given: f64) -> Invalid {
    Invalid::range(subject, format!("between {} and {} {unit}", allowed.start(), allowed.end()), float(given))
}

/// A float for a message, with NAN and INF spelt as PHP spells them.
pub fn float(value: f64) -> String {
    format!("{value:?}").trim_end_matches(".0").to_uppercase()
}

/// Untrusted text for a message: short, and free of control characters.
pub fn quoted(text: &[u8]) -> String {
    const SHOWN: usize = 64;
    let cut = if text.len() > SHOWN { "..." } else { "" };
    format!("\"{}{cut}\"", text[..text.len().min(SHOWN)].escape_ascii())
}

/// At most so many bytes, ending on a whole character if the text is UTF-8.
pub fn cut(text: &[u8], most: usize) -> &[u8] {
    if text.len() <= most {
        return text;
    }
    let starts_a_character = |&at: &usize| text[at] & 0xc0 != 0x80;
    &text[..(most.saturating_sub(3)..=most).rev().find(starts_a_character).unwrap_or(most)]
}
