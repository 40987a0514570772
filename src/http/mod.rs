//! A decision in HTTP's terms.

mod ip_key;

pub use ip_key::ip_key;

use crate::algorithm::Verdict;
use crate::time::SECOND;

pub const TOO_MANY_REQUESTS: u16 = 429;

/// Whole seconds, rounded up so that a client who waits that long is admitted. None unless denied for a time.
fn retry_after(verdict: &Verdict) -> Option<u64> {
    verdict.retry_after.filter(|_| !verdict.allowed).map(|wait| wait.div_ceil(SECOND).max(1))
}

pub fn headers(verdict: &Verdict) -> impl Iterator<Item = (&'static str, u64)> {
    let wait = verdict.retry_after.filter(|_| !verdict.allowed).unwrap_or(verdict.reset_after);
    [
        ("X-RateLimit-Limit", verdict.limit),
        ("X-RateLimit-Remaining", verdict.remaining),
        ("X-RateLimit-Reset", (verdict.now + wait).div_ceil(SECOND)),
    ]
    .into_iter()
    .chain(retry_after(verdict).map(|seconds| ("Retry-After", seconds)))
}

/// The RFC 9457 body of a denial. It holds nothing but fixed text and numbers, so nothing needs escaping.
pub fn problem(verdict: &Verdict) -> Option<String> {
    let (detail, retry_after) = match retry_after(verdict) {
        _ if verdict.allowed => return None,
        Some(1) => ("Try again in 1 second.".to_owned(), "1".to_owned()),
        Some(seconds) => (format!("Try again in {seconds} seconds."), seconds.to_string()),
        None => (format!("This request costs more than the whole limit of {}.", verdict.limit), "null".to_owned()),
    };
    Some(format!(
        concat!(
            r#"{{"type":"about:blank","title":"Too Many Requests","status":{},"#,
            r#""detail":"Rate limit exceeded. {}","retry_after":{}}}"#
        ),
        TOO_MANY_REQUESTS, detail, retry_after
    ))
}
