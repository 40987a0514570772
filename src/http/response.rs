//! A decision as a response. Headers and bodies hold nothing but fixed text and numbers, so nothing needs escaping.

use crate::algorithm::Verdict;
use crate::limiter::Decision;
use crate::time::SECOND;

const PROBLEM_JSON: &str = "Content-Type: application/problem+json";
const HTML: &str = "Content-Type: text/html; charset=utf-8";

/// Why a request is refused, in RFC 9457's terms.
pub struct Problem {
    status: u16,
    title: &'static str,
    detail: String,
    retry_after: Option<u64>,
}

/// The whole answer to a request that the guard refuses.
pub struct Response {
    pub status: u16,
    pub headers: Vec<String>,
    pub body: String,
}

/// Whole seconds, rounded up so that a client who waits that long is admitted. None unless denied for a time.
fn retry_after(verdict: &Verdict) -> Option<u64> {
    verdict.retry_after.filter(|_| !verdict.allowed).map(|wait| wait.div_ceil(SECOND).max(1))
}

/// None for a shadow limiter, of which clients must learn nothing.
pub fn headers(decision: &Decision) -> impl Iterator<Item = (&'static str, u64)> {
    let verdict = decision.verdict_for_client();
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

/// A denial's status and its body.
pub fn problem(decision: &Decision) -> Option<(u16, String)> {
    Problem::of(decision).map(|problem| (problem.status, problem.json()))
}

impl Problem {
    /// None if the decision allows.
    pub fn of(decision: &Decision) -> Option<Self> {
        let verdict = Some(decision.verdict()).filter(|verdict| !verdict.allowed)?;
        let retry_after = retry_after(&verdict);
        if decision.is_outage() {
            let detail = "The rate limit cannot be checked just now.".to_owned();
            return Some(Self { status: 503, title: "Service Unavailable", detail, retry_after });
        }
        let detail = match retry_after {
            Some(1) => "Rate limit exceeded. Try again in 1 second.".to_owned(),
            Some(seconds) => format!("Rate limit exceeded. Try again in {seconds} seconds."),
            None => format!("Rate limit exceeded. This request costs more than the whole limit of {}.", verdict.limit),
        };
        Some(Self { status: 429, title: "Too Many Requests", detail, retry_after })
    }

    pub fn banned() -> Self {
        let detail = "Requests from this address are not accepted.".to_owned();
        Self { status: 403, title: "Forbidden", detail, retry_after: None }
    }

    /// `accept` is the request's header of that name.
    pub fn response(&self, accept: &[u8], limits: impl IntoIterator<Item = (&'static str, u64)>) -> Response {
        let (content_type, body) = if prefers_html(accept) { (HTML, self.page()) } else { (PROBLEM_JSON, self.json()) };
        // A cache in front would serve one client's refusal to all.
        let mut headers = vec![content_type.to_owned(), "Cache-Control: no-store".to_owned()];
        headers
            .extend(limits.into_iter().map(|(name, number)| [name, ": ", itoa::Buffer::new().format(number)].concat()));
        Response { status: self.status, headers, body }
    }

    fn json(&self) -> String {
        let Self { status, title, detail, retry_after } = self;
        let wait = retry_after.map_or("null".to_owned(), |seconds| seconds.to_string());
        format!(
            r#"{{"type":"about:blank","title":"{title}","status":{status},"detail":"{detail}","retry_after":{wait}}}"#
        )
    }

    fn page(&self) -> String {
        let Self { status, title, detail, .. } = self;
        format!(
            "<!DOCTYPE html>\n<html lang=\"en\">\n<meta name=\"viewport\" content=\"width=device-width\">\n\
             <title>{status} {title}</title>\n<h1>{title}</h1>\n<p>{detail}</p>\n</html>\n"
        )
    }
}

/// Whether the client names HTML, and weighs it above JSON. Only a browser's page load does.
fn prefers_html(accept: &[u8]) -> bool {
    let (mut html, mut json) = (0.0, 0.0_f32);
    for range in str::from_utf8(accept).unwrap_or_default().to_ascii_lowercase().split(',') {
        let mut fields = range.split(';').map(str::trim);
        let media_type = fields.next().unwrap_or_default();
        let weight = fields.find_map(|field| field.strip_prefix("q=")?.parse().ok()).unwrap_or(1.0);
        match media_type {
            "text/html" => html = weight,
            "application/json" | "application/problem+json" => json = json.max(weight),
            _ => {}
        }
    }
    html > json
}
