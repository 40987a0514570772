//! A slice of a busy key's limit, which Redis has charged already and this host's workers spend.
//!
//! `decide.lua` takes it so that spending it late keeps the algorithm's bound. Here it is only ever counted down
//! under the shard's lock, so nothing spends it twice.

use std::time::Duration;

use super::known::worth;
use super::{Cached, LEASE_PAGE, Purpose};
use crate::algorithm::{Reading, State};
use crate::backend::redis::{Refund, Update};
use crate::backend::{Answer, Receipt, Request, Source};
use crate::host::memory::{LockedShard, Position, Rank, Words};
use crate::time::{self, Micros, SECOND};

/// A key is busy once this many calls have come within a lease's length.
const BUSY_CALLS: u64 = 8;
const POLL: Duration = Duration::from_micros(20);

/// Times are on the host's monotonic clock, or on the injected one.
#[derive(Default)]
struct Lease {
    position: Option<Position>,
    /// The limit that the slice was taken under. Under another limit it is not spent, only handed back.
    limit: u64,
    taken_at: Micros,
    until: Micros,
    left: u64,
    /// The key in Redis, slice included, when its clock was `offset` ahead of ours.
    state: State,
    generation: u16,
    offset: i64,
    /// The costs that were asked for since a time.
    demand: u64,
    since: Micros,
    /// When a renewal's claim ends, always on the monotonic clock. It also tells one claim from another.
    claimed_until: Micros,
    /// Until then, calls go to Redis without asking for a slice.
    paused_until: Micros,
}

/// One call's undertaking to renew a lease, for which the others wait.
pub struct Claim {
    id: u128,
    until: Micros,
    made_at: Micros,
    slice: u64,
    /// What had been asked for by then.
    demand: u64,
}

enum Outlook {
    Spent(Answer),
    BeingRenewed,
    AskRedis,
}

impl Lease {
    #[inline]
    fn on(shard: &LockedShard) -> Self {
        let Some((position, record)) = shard.get(LEASE_PAGE) else { return Self::default() };
        let [limit, taken_at, until, left, generation, offset, demand, since, claimed_until, paused_until, state @ ..] =
            record;
        let (position, state, generation, offset) =
            (Some(position), State::from_words(state), generation as u16, offset as i64);
        Self {
            position,
            limit,
            taken_at,
            until,
            left,
            state,
            generation,
            offset,
            demand,
            since,
            claimed_until,
            paused_until,
        }
    }

    /// After `life`, its page is the first to be evicted. Until that happens, what is left can still be handed back.
    #[inline]
    fn save(&self, shard: &LockedShard, life: Micros, second: u64) {
        let Self { limit, taken_at, until, left, demand, since, claimed_until, paused_until, .. } = *self;
        let (generation, offset, [stamp, used, carry, period]) =
            (self.generation.into(), self.offset as u64, self.state.to_words());
        let record: Words = [
            limit,
            taken_at,
            until,
            left,
            generation,
            offset,
            demand,
            since,
            claimed_until,
            paused_until,
            stamp,
            used,
            carry,
            period,
        ];
        let is_in_use = left > 0 || claimed_until > 0;
        let rank = Rank { worth: if is_in_use { worth::LEASE } else { 0 }, until: second + 2 + life / SECOND };
        shard.put(LEASE_PAGE, self.position, record, rank, second);
    }

    #[inline]
    fn is_live(&self, request: &Request, now: Micros) -> bool {
        (self.taken_at..self.until).contains(&now) && self.limit == request.rule.limit
    }

    /// The key as Redis would have it, had this host taken only what it has spent.
    #[inline]
    fn answer(&self, request: &Request, now: Micros) -> Answer {
        let now = now.saturating_add_signed(self.offset);
        let state = if request.rule.is_bucket() { request.rule.advance(self.state, now) } else { self.state };
        let state = state.with_used(state.used.saturating_sub(self.left).max(request.cost));
        let reading = Reading { now, state, generation: self.generation, ..Reading::default() };
        Answer { source: Source::Lease, reading, fits: true, charged: request.cost, ..Answer::default() }
    }

    /// As much as the host's recent rate would spend in one lease, but at most twice what it has just asked for.
    fn slice_wanted(&mut self, request: &Request, now: Micros) -> u64 {
        let (length, elapsed) = (request.limit.lease, now.wrapping_sub(self.since));
        let wanted = u128::from(self.demand) * u128::from(length) / u128::from(elapsed.max(length.div_ceil(2)));
        let wanted = wanted.min(request.rule.limit.into()) as u64;
        if wanted.min(self.demand) >= BUSY_CALLS * request.cost {
            return wanted;
        }
        if elapsed > length {
            (self.demand, self.since) = (request.cost, now);
        }
        0
    }
}

impl Cached<'_> {
    /// None if the request has to go to Redis. It may wait for another's renewal, which takes none of Redis's time.
    #[inline]
    pub(super) fn spend_lease(&mut self, request: &Request) -> Option<Answer> {
        match self.look_at_lease(request, true) {
            Outlook::Spent(answer) => Some(answer),
            // With a claim of its own it must not wait, as the other may be waiting for that.
            Outlook::BeingRenewed if self.claims.is_empty() => self.wait_for_renewal(request),
            _ => None,
        }
    }

    #[cold]
    fn wait_for_renewal(&mut self, request: &Request) -> Option<Answer> {
        let (deadline, mut pause) = (time::monotonic_now() + self.patience, POLL);
        let mut outlook = Outlook::BeingRenewed;
        while matches!(outlook, Outlook::BeingRenewed) && time::monotonic_now() < deadline {
            std::thread::sleep(pause);
            (outlook, pause) = (self.look_at_lease(request, false), (pause + pause / 2).min(50 * POLL));
        }
        self.patience = deadline.saturating_sub(time::monotonic_now());
        if let Outlook::Spent(answer) = outlook { Some(answer) } else { None }
    }

    #[inline]
    fn look_at_lease(&mut self, request: &Request, is_first_look: bool) -> Outlook {
        let Ok(shard) = self.lock(request.id) else { return Outlook::AskRedis };
        let (mut lease, real_now) = (Lease::on(&shard), time::monotonic_now());
        let (now, patience) = (self.context.clock.unwrap_or(real_now), self.context.timeout / 2);
        lease.demand = lease.demand.saturating_add(if is_first_look { request.cost } else { 0 });
        let outlook = if lease.is_live(request, now) && lease.left >= request.cost {
            lease.left -= request.cost;
            Outlook::Spent(lease.answer(request, now))
        } else if (1..=self.context.timeout).contains(&lease.claimed_until.wrapping_sub(real_now)) {
            Outlook::BeingRenewed
        } else {
            let is_paused = (1..=request.limit.lease).contains(&lease.paused_until.wrapping_sub(now));
            if let (slice @ 1.., false) = (lease.slice_wanted(request, now), is_paused || request.cost == 0) {
                lease.claimed_until = real_now + patience;
                let (until, demand) = (lease.claimed_until, lease.demand);
                self.claims.push(Claim { id: request.id, until, made_at: now, slice, demand });
            }
            Outlook::AskRedis
        };
        self.save_lease(&shard, request, &lease);
        outlook
    }

    #[inline]
    pub(super) fn slice_wanted(&self, request: &Request) -> u64 {
        self.claims.iter().find(|claim| claim.id == request.id).map_or(0, |claim| claim.slice)
    }

    /// Whatever goes to Redis for a key takes back what is left of its slice.
    pub(super) fn hand_back_lease(&self, request: &Request) -> Option<Refund> {
        let shard = self.lock(request.id).ok()?;
        let (mut lease, now) = (Lease::on(&shard), self.lease_now());
        let amount = Some(std::mem::take(&mut lease.left)).filter(|&left| left > 0)?;
        if lease.is_live(request, now) && self.slice_wanted(request) == 0 {
            // A key whose calls keep going to Redis anyway gains nothing from another.
            lease.paused_until = lease.until;
        }
        self.save_lease(&shard, request, &lease);
        Some(handing_back(amount, lease.state, lease.generation))
    }

    /// Ends this call's claim, and moves any slice from the answer into the lease.
    pub(super) fn renew_lease(&mut self, request: &Request, answer: &mut Answer, may_keep: bool, round_trip: Micros) {
        if round_trip >= request.limit.lease && self.context.clock.is_none() {
            self.pause_lease(request);
        }
        let Some(index) = self.claims.iter().position(|claim| claim.id == request.id) else { return };
        let (claim, taken) = (self.claims.remove(index), answer.reading);
        let slice = answer.charged.saturating_sub(request.cost);
        if slice > 0 {
            (answer.charged, answer.delay) = (request.cost, 0);
            answer.reading.state.used -= slice;
        }
        let is_kept = self.lock(request.id).is_ok_and(|shard| {
            let (mut lease, now) = (Lease::on(&shard), self.lease_now());
            // A reset, a block or a later claim has come in between.
            if lease.claimed_until != claim.until {
                return false;
            }
            lease.claimed_until = 0;
            if slice > 0 && may_keep {
                let window_left = request.rule.window_end(taken.state).map_or(Micros::MAX, |end| end - taken.now);
                // Counted from before Redis was asked, so that it ends here no later than there.
                (lease.taken_at, lease.until) = (claim.made_at, claim.made_at + request.limit.lease.min(window_left));
                (lease.limit, lease.left) = (request.rule.limit, slice);
                // Those who asked meanwhile are about to spend from this slice.
                (lease.demand, lease.since) = (lease.demand.saturating_sub(claim.demand), claim.made_at);
                (lease.state, lease.generation, lease.offset) =
                    (taken.state, taken.generation, taken.now as i64 - now as i64);
            } else if answer.charged > 0 || !answer.fits {
                // Too little remains to share out, and calls should not queue up to find that out.
                lease.paused_until = now + request.limit.lease / 4;
            }
            self.save_lease(&shard, request, &lease);
            may_keep
        });
        if slice > 0 && !is_kept {
            let refund = handing_back(slice, taken.state, taken.generation);
            let _ = self.call_for(request, Purpose::Update(Update::Refund(refund)));
        }
    }

    /// While round trips outlast a lease, a slice would end before it arrives, so nobody should wait for one.
    #[cold]
    fn pause_lease(&self, request: &Request) {
        let Ok(shard) = self.lock(request.id) else { return };
        self.save_lease(
            &shard,
            request,
            &Lease { paused_until: self.lease_now() + request.limit.lease, ..Lease::on(&shard) },
        );
    }

    /// For a claim whose call failed or was never made.
    pub(super) fn abandon(&self, claim: Claim) {
        let Ok(shard) = self.shard(claim.id).lock(self.context.timeout) else { return };
        let lease = Lease::on(&shard);
        if lease.claimed_until == claim.until {
            Lease { claimed_until: 0, ..lease }.save(&shard, 0, self.context.host.second.get());
        }
    }

    /// False if the slice that was charged is no longer being spent.
    pub(super) fn refund_to_lease(&self, request: &Request, receipt: &Receipt, amount: u64) -> bool {
        let Ok(shard) = self.lock(request.id) else { return false };
        let lease = Lease::on(&shard);
        // A bucket has refilled since an earlier slice, so a refund of that would overfill this one.
        let is_of_slice =
            lease.state.stamp == receipt.stamp || request.rule.is_bucket() && lease.state.stamp < receipt.stamp;
        let is_same = lease.generation == receipt.generation && is_of_slice;
        // A renewal that is under way will replace what is left.
        let is_refunded = is_same && lease.is_live(request, self.lease_now()) && lease.claimed_until == 0;
        if is_refunded {
            self.save_lease(&shard, request, &Lease { left: lease.left + amount, ..lease });
        }
        is_refunded
    }

    #[inline]
    fn save_lease(&self, shard: &LockedShard, request: &Request, lease: &Lease) {
        lease.save(shard, request.limit.lease, self.context.host.second.get());
    }

    fn lease_now(&self) -> Micros {
        self.context.clock.unwrap_or_else(time::monotonic_now)
    }
}

/// The slice's entry in a log costs more than what is left of it, so the refund names no cost to match.
fn handing_back(amount: u64, state: State, generation: u16) -> Refund {
    Refund { amount, stamp: state.stamp, generation: Some(generation), whole: 0, was_debt: false }
}
