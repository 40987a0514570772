//! Which limit a response's X-RateLimit headers show, and what they say.

use super::Part;
use crate::http;
use crate::limiter::Decision;

const REMAINING: &str = "X-RateLimit-Remaining";

#[derive(Default)]
pub struct Headers {
    pub numbers: Vec<(&'static str, u64)>,
    /// For `X-RateLimit-Resource`: the limit's `named()`, with its control characters escaped.
    pub resource: Option<Vec<u8>>,
}

impl Headers {
    /// `decision` is that part's, or the whole one if the part is binding.
    pub fn of(part: &Part, decision: &Decision) -> Self {
        let refunded = if part.is_refunded.get() { part.cost } else { 0 };
        let with_refund = |(name, number): (_, u64)| match name {
            REMAINING => (name, number.saturating_add(refunded).min(decision.verdict().limit)),
            _ => (name, number),
        };
        let numbers: Vec<_> = http::headers(decision).map(with_refund).collect();
        let name = part.limit.options.name.as_deref().filter(|_| !numbers.is_empty());
        Self { resource: name.map(without_controls), numbers }
    }

    /// For an admitted request: those of its tightest limit, unless an inner middleware's has no more left. Slots show
    /// only if the route has no other limit, which may be among the `outer` middleware's too.
    pub fn of_tightest(parts: &[&Part], outer: &[&Part], inner_remaining: Option<u64>) -> Self {
        let shows_rate = |part: &&Part| part.sends_headers && !part.holds_slots() && !part.is_shadow;
        let has_rate = inner_remaining.is_some() || parts.iter().chain(outer).any(shows_rate);
        let shown = parts.iter().filter(|part| part.sends_headers && !(part.holds_slots() && has_rate));
        shown
            .filter_map(|part| Some(Self::of(part, part.decision.borrow().as_ref()?)))
            .filter(|headers| headers.remaining() < inner_remaining.unwrap_or(u64::MAX))
            .min_by_key(Self::remaining)
            .unwrap_or_default()
    }

    fn remaining(&self) -> u64 {
        self.numbers.iter().find(|(name, _)| *name == REMAINING).map_or(u64::MAX, |&(_, number)| number)
    }
}

fn without_controls(text: &[u8]) -> Vec<u8> {
    text.iter()
        .flat_map(|&byte| if byte.is_ascii_control() { byte.escape_ascii().collect() } else { vec![byte] })
        .collect()
}
