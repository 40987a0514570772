//! Remembers what Redis read for a denied call, so that this host can answer repeats by itself.
//!
//! The cache has its own region of the segment, so it never takes room from a limit, and it takes no lock. An
//! entry's first word is its tag mixed with its other words: a torn or half-written entry matches nothing.
//!
//! The tag covers the server, the state, the rule and the cost, so only the very same call finds an entry. It
//! also covers the state's *change count*, as read before Redis was asked. Raising that count voids the entry,
//! even one that a slower worker has yet to write.

use std::hash::{Hash, Hasher};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use smallvec::SmallVec;

use crate::algorithm::{Reading, State};
use crate::backend::{Action, Check};
use crate::host::{DENIAL_WORDS, Segment};
use crate::time::{self, Micros};

/// A change count's high half counts resets, refunds and blocks. Its low half counts charges.
const RESET: u64 = 1 << 32;

pub struct DenialCache<'a> {
    segment: &'a Segment,
    server: u128,
    /// 0 if this call may not use the cache.
    lifetime: Micros,
    locks_out: bool,
    asked_at: Micros,
    changes: SmallVec<[u64; 4]>,
    /// A check that `recall` found denied, or else the first.
    pub known_denier: usize,
}

/// A reading, and the monotonic times at which it arrived and ceases to hold.
struct Entry {
    reading: Reading,
    received_at: Micros,
    good_until: Micros,
}

impl<'a> DenialCache<'a> {
    #[inline]
    pub fn new(segment: &'a Segment, server: u128, lifetime: Micros, action: Action) -> Self {
        Self {
            segment,
            server,
            lifetime,
            locks_out: action.locks_out(),
            asked_at: 0,
            changes: SmallVec::new(),
            known_denier: 0,
        }
    }

    /// Call after any change that may have freed quota.
    pub fn forget(segment: &Segment, id: u128) {
        segment.changes(id).fetch_add(RESET, Release);
    }

    /// Fills in the checks and returns true if Redis would still deny them.
    #[inline]
    pub fn recall(&mut self, checks: &mut [Check]) -> bool {
        if self.lifetime == 0 {
            return false;
        }
        self.asked_at = time::monotonic_now();
        self.changes.extend(checks.iter().map(|check| self.segment.changes(check.id).load(Acquire)));
        let (mut all_known, mut denied) = (true, false);
        for (index, check) in checks.iter_mut().enumerate() {
            let Some(reading) = self.find(check, self.changes[index]) else {
                all_known = false;
                continue;
            };
            check.reading = reading;
            if !check.is_admitted() {
                (denied, self.known_denier) = (true, index);
            }
        }
        if !(all_known && denied) {
            checks.iter_mut().for_each(|check| check.reading = Reading::default());
        }
        all_known && denied
    }

    /// Takes Redis's answer to the checks that `recall` could not answer.
    #[inline]
    pub fn learn(&self, checks: &[Check], denied: bool) {
        for check in checks.iter().filter(|check| check.charged) {
            self.segment.changes(check.id).fetch_add(1, Release);
        }
        if denied && self.lifetime > 0 {
            let received_at = time::monotonic_now();
            for (check, &changes) in checks.iter().zip(&self.changes) {
                // Counted from before the call was sent, so that it cannot outlast the denial.
                let good_until = self.asked_at + self.lifetime.min(self.time_that_it_holds(check));
                self.remember(check, changes, &Entry { reading: check.reading, received_at, good_until });
            }
        }
    }

    fn time_that_it_holds(&self, check: &Check) -> Micros {
        let Check { reading, rule, cost, .. } = check;
        if self.may_lock_out(check) && reading.is_locked() {
            // The first denial after a lock-out starts the next.
            reading.locked_until - reading.now
        } else {
            reading.verdict(rule, *cost, false).retry_after.filter(|&wait| wait > 0).unwrap_or(Micros::MAX)
        }
    }

    fn may_lock_out(&self, check: &Check) -> bool {
        self.locks_out && check.lockout > 0
    }

    #[inline]
    fn find(&self, check: &Check, changes: u64) -> Option<Reading> {
        let tag = self.tag(check, changes);
        self.segment.denials(tag).iter().find_map(|words| {
            let [seal, body @ ..] = words.each_ref().map(|word| word.load(Relaxed));
            let entry = Entry::unpack(body);
            let age = self.asked_at.saturating_sub(entry.received_at);
            let is_fresh = self.asked_at < entry.good_until && age < self.lifetime;
            let is_ours = || [changes, changes / RESET].iter().any(|&seen| seal == seal_of(tag ^ seen, &body));
            (is_fresh && is_ours()).then(|| {
                let now = entry.reading.now + age;
                Reading { now, state: check.rule.advance(entry.reading.state, now), ..entry.reading }
            })
        })
    }

    fn remember(&self, check: &Check, changes: u64, entry: &Entry) {
        let (tag, body) = (self.tag(check, changes), entry.pack());
        // A part that had room says nothing of the denial, so other clients' charges to it don't void its entry.
        let seen = if check.is_admitted() && !self.may_lock_out(check) { changes / RESET } else { changes };
        let is_older_twin = |words: &[AtomicU64; DENIAL_WORDS]| {
            let [seal, body @ ..] = words.each_ref().map(|word| word.load(Relaxed));
            seal == seal_of(tag ^ seen, &body)
        };
        let set = self.segment.denials(tag).iter();
        let words = set.min_by_key(|words| if is_older_twin(words) { 0 } else { words[RECEIVED_AT].load(Relaxed) });
        let sealed = [seal_of(tag ^ seen, &body)].into_iter().chain(body);
        words.into_iter().flatten().zip(sealed).for_each(|(word, value)| word.store(value, Relaxed));
    }

    #[inline]
    fn tag(&self, check: &Check, changes: u64) -> u64 {
        let mut tag = self.segment.seed().hasher();
        let lockout = if self.locks_out { check.lockout } else { 0 };
        (check.id ^ self.server, check.rule, check.cost, lockout, changes / RESET).hash(&mut tag);
        tag.finish()
    }
}

/// The oldest entry makes way. By expiry, a store with a long cache time would hold every set for itself.
const RECEIVED_AT: usize = 2;

impl Entry {
    fn pack(&self) -> [u64; DENIAL_WORDS - 1] {
        let Reading { now, state: State { stamp, used, carry, period }, locked_until, .. } = self.reading;
        [self.good_until, self.received_at, now, locked_until, stamp, used, carry, period]
    }

    #[inline]
    fn unpack(body: [u64; DENIAL_WORDS - 1]) -> Self {
        let [good_until, received_at, now, locked_until, stamp, used, carry, period] = body;
        let reading = Reading { now, state: State { stamp, used, carry, period }, locked_until, generation: 0 };
        Self { reading, received_at, good_until }
    }
}

/// Need not resist chosen input: the tag is secret, and the body comes from Redis.
#[inline]
fn seal_of(tag: u64, body: &[u64]) -> u64 {
    body.iter().fold(tag, |seal, word| (seal ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29))
}
