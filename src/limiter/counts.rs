//! The host's counts of its decisions.

use std::sync::atomic::Ordering::Relaxed;

use super::{Limiter, Part, Store};
use crate::atomic::AtomicU64;
use crate::backend::{Action, Answer, MOST_AT_ONCE, Source};
use crate::host::Host;

/// A store's row in the segment.
pub struct Counters<'a> {
    pub admitted: &'a AtomicU64,
    pub denied: &'a AtomicU64,
    pub denied_from_cache: &'a AtomicU64,
    pub degraded: &'a AtomicU64,
    /// Not 0 once a concurrency limiter has been degraded. Its commands may be what Redis refuses.
    pub degraded_slots: &'a AtomicU64,
    /// Not 0 once other users can tell that this one counts under the prefix.
    is_marked: &'a AtomicU64,
}

impl<'a> Counters<'a> {
    #[inline(always)]
    pub fn of(host: &'a Host, store: u64) -> Self {
        let [admitted, denied, denied_from_cache, degraded, degraded_slots, is_marked] = host.counters(store).cells();
        Self { admitted, denied, denied_from_cache, degraded, degraded_slots, is_marked }
    }
}

/// `allowed` is none if the call threw.
#[inline(always)]
pub fn count(host: &Host, parts: &[Part], answers: &[Answer], action: Action, allowed: Option<bool>) {
    // A call that begins with a joined state is the rest of one that has been counted.
    if action == Action::Peek || parts[0].is_joined {
        return;
    }
    let store = parts[0].limiter.store.tag(host);
    let counters = Counters::of(host, store);
    if answers.iter().any(|answer| answer.is_degraded) {
        counters.degraded.fetch_add(1, Relaxed);
        if parts.iter().any(|part| part.limiter.limit.rule().holds_slots()) {
            counters.degraded_slots.store(1, Relaxed);
        }
    }
    let Some(allowed) = allowed.filter(|_| action.admits()) else { return };
    (if allowed { counters.admitted } else { counters.denied }).fetch_add(1, Relaxed);
    if counters.is_marked.load(Relaxed) == 0 {
        mark_prefix(host, &parts[0].limiter.store, counters.is_marked);
    }
    if answers[0].source == Source::Recalled {
        counters.denied_from_cache.fetch_add(1, Relaxed);
    }
    if parts.iter().any(|part| part.limiter.limit.name.is_some()) {
        count_by_name(host, store, parts, answers, allowed);
    }
}

#[cold]
fn mark_prefix(host: &Host, store: &Store, is_marked: &AtomicU64) {
    if is_marked.swap(1, Relaxed) == 0 && store.redis.is_none() {
        host.mark_prefix(&store.prefix);
        host.note_store(store.tag(host), &store.notices, store.timeout);
    }
}

/// Parts that share a name count once.
#[inline(never)]
fn count_by_name(host: &Host, store: u64, parts: &[Part], answers: &[Answer], allowed: bool) {
    let mut counted = smallvec::SmallVec::<[*const AtomicU64; 4]>::new();
    let mut later_answers = answers;
    for joined in parts.chunk_by(|_, next| next.is_joined) {
        let answers = later_answers.split_off(..joined.len()).expect("every part has an answer");
        let fits = answers.iter().all(|answer| answer.fits);
        let Limiter { limit, tag, .. } = &**joined[0].limiter;
        let Some(name) = limit.name.as_deref().map(str::as_bytes) else { continue };
        let known = tag.get().filter(|(seed, _)| *seed == host.segment.seed);
        let known = known.unwrap_or_else(|| (host.segment.seed, host.limit_tag(store, name)));
        tag.set(Some(known));
        let counts = host.limit_counts(known.1, name);
        let count = match (fits, limit.is_shadow) {
            (true, _) if !allowed => continue,
            (true, _) => counts.admitted,
            (false, true) => counts.would_deny,
            (false, false) => counts.denied,
        };
        if !counted.iter().rev().take(MOST_AT_ONCE).any(|&earlier| std::ptr::eq(earlier, count)) {
            count.fetch_add(1, Relaxed);
            counted.push(count);
        }
    }
}
