//! A decision in HTTP's terms.

mod ip_key;

pub use ip_key::ip_key;

use crate::algorithm::Verdict;
use crate::limiter::Decision;
use crate::time::SECOND;

const TOO_MANY_REQUESTS: u16 = 429;
const SERVICE_UNAVAILABLE: u16 = 503;

/// Whole seconds, rounded up so that a client who waits that long is admitted. None unless denied for a time.
fn retry_after(verdict: &Verdict) -> Option<u64> {
    verdict.retry_after.filter(|_| !verdict.allowed).map(|wait| wait.div_ceil(SECOND).max(1))
}

/// None for a shadow limiter, of which clients must learn nothing.
pub fn headers(decision: &Decision) -> impl Iterator<Item = (&'static str, u64)> {
    let verdict = decision.verdict();
    let wait = verdict.retry_after.filter(|_| !verdict.allowed).unwrap_or(verdict.reset_after);
    [
        ("X-RateLimit-Limit", verdict.limit),
        ("X-RateLimit-Remaining", verdict.remaining),
        ("X-RateLimit-Reset", (verdict.now + wait).div_ceil(SECOND)),
    ]
    .into_iter()
    .chain(retry_after(&verdict).map(|seconds| ("Retry-After", seconds)))
    .filter(|_| !decision.is_shadow())
}

/// A denial's status and its RFC 9457 body. That holds nothing but fixed text and numbers, so nothing needs escaping.
pub fn problem(decision: &Decision) -> Option<(u16, String)> {
    let verdict = Some(decision.verdict()).filter(|verdict| !verdict.allowed)?;
    let wait = retry_after(&verdict);
    let exceeded = |advice: String| (TOO_MANY_REQUESTS, "Too Many Requests", format!("Rate limit exceeded. {advice}"));
    let (status, title, detail) = match wait {
        _ if decision.is_outage() => {
            (SERVICE_UNAVAILABLE, "Service Unavailable", "The rate limit cannot be checked just now.".to_owned())
        }
        Some(1) => exceeded("Try again in 1 second.".to_owned()),
        Some(seconds) => exceeded(format!("Try again in {seconds} seconds.")),
        None => exceeded(format!("This request costs more than the whole limit of {}.", verdict.limit)),
    };
    let wait = wait.map_or("null".to_owned(), |seconds| seconds.to_string());
    let fields = format!(r#""title":"{title}","status":{status},"detail":"{detail}","retry_after":{wait}"#);
    Some((status, format!(r#"{{"type":"about:blank",{fields}}}"#)))
}
