//! Redis, and what this host remembers of each key in it.
//!
//! Every reply is remembered. That one memory repeats a denial without Redis, holds a lease's slice, and is where
//! the fallback starts in an outage. What the fallback admits is a debt, which the key's next call takes along.

mod fallback;
mod holds;
mod known;
mod lease;

use std::slice;

use smallvec::SmallVec;

use self::known::{Known, Sent};
use self::lease::Claim;
use super::redis::{Budget, Invocation, Route, Update};
use super::{Action, Answer, Backend, Change, Context, Receipt, Request, Source};
use crate::failure::{Failure, Reach};
use crate::host::memory::{LockedShard, Shard};
use crate::time::{self, Micros};

pub use holds::HOLDER_BITS;

// A key's records in the host's memory.
const KNOWN_PAGE: u64 = 0;
const LEASE_PAGE: u64 = 1;
const FIRST_NOTES_PAGE: u64 = 2;

pub struct Cached<'a> {
    context: Context<'a>,
    route: Route<'a>,
    budget: Budget,
    /// How long a denial may be repeated without asking.
    denial_life: Micros,
    /// How many of the call's requests are for Redis.
    to_ask: usize,
    /// The leases that this call has undertaken to renew.
    claims: SmallVec<[Claim; 1]>,
}

/// What a call to Redis is for, besides its requests.
#[derive(Clone, Copy)]
enum Purpose {
    Decision,
    Update(Update),
    Extension,
}

impl Backend for Cached<'_> {
    #[inline]
    fn recall(&mut self, requests: &[Request], action: Action, answers: &mut [Answer]) -> usize {
        self.to_ask = requests.len();
        if let Some(problem) = &self.context.host.problem {
            self.context.logged(problem.clone());
        }
        if !action.admits() {
            return 0;
        }
        let was_denied =
            |request: &Request| self.shard(request).read_unlocked(KNOWN_PAGE, known::DENIED).unwrap_or(0) > 0;
        let denier = self.repeats_denials(action).then(|| requests.iter().position(was_denied)).flatten();
        if denier.is_some() && self.repeat_denial(requests, action, answers) {
            return 0;
        }
        for (request, answer) in requests.iter().zip(answers).filter(|(request, _)| request.limit.lease > 0) {
            if let Some(leased) = self.spend_lease(request) {
                (*answer, self.to_ask) = (leased, self.to_ask - 1);
            }
        }
        denier.unwrap_or(0)
    }

    fn group_of(&self, request: &Request) -> u64 {
        let redis = self.route.redis;
        if redis.splits() { redis.group_of(&request.limit.redis_key(request.key)) } else { 0 }
    }

    fn decide(&mut self, requests: &[Request], action: Action, answers: &mut [Answer]) -> Result<(), Failure> {
        if matches!(action, Action::Reset | Action::Unblock) {
            // These hold on this host even if Redis is away.
            requests.iter().try_for_each(|request| self.decide_from_memory(request, action).map(drop))?;
        }
        self.call(requests, action, answers, Purpose::Decision).inspect_err(|failure| {
            if matches!(action, Action::Block(_)) && failure.reach == Reach::All {
                // So does a block, which the host then owes to Redis.
                requests.iter().for_each(|request| drop(self.decide_from_memory(request, action)));
            }
        })
    }

    fn fall_back(&mut self, request: &Request, action: Action) -> Result<Answer, Failure> {
        self.decide_from_memory(request, action)
    }

    fn adjust(&mut self, request: &Request, receipt: &mut Receipt, change: Change) -> Result<bool, Failure> {
        match change {
            Change::Refund(amount) if !request.rule.holds_slots() => match receipt.source {
                Source::Fallback => self.refund_from_memory(request, receipt, amount),
                Source::Lease if self.refund_to_lease(request, receipt, amount) => Ok(true),
                _ => self.call_for(request, Purpose::Update(Update::Refund { amount, of: *receipt })).map(|_| true),
            },
            _ => self.adjust_hold(request, receipt, change),
        }
    }
}

impl<'a> Cached<'a> {
    #[inline]
    pub fn new(context: Context<'a>, route: Route<'a>, budget: Budget, denial_life: Micros) -> Self {
        Self { context, route, budget, denial_life, to_ask: 0, claims: SmallVec::new() }
    }

    fn repeats_denials(&self, action: Action) -> bool {
        self.denial_life > 0 && self.context.clock.is_none() && matches!(action, Action::Admit | Action::Attempt)
    }

    /// Fills in every answer if Redis would still deny the call.
    #[inline(never)]
    fn repeat_denial(&self, requests: &[Request], action: Action, answers: &mut [Answer]) -> bool {
        let (host_now, mut is_denied) = (time::unix_now(), false);
        let are_all_known = requests.iter().zip(answers.iter_mut()).all(|(request, answer)| {
            let known = self.lock(request).ok().map(|shard| Known::on(&shard, request, &self.context, host_now));
            known.and_then(|known| known.repeat(request, action, self.denial_life)).is_some_and(|repeated| {
                (*answer, is_denied) = (repeated, is_denied || request.denies(&repeated));
                true
            })
        });
        if !(are_all_known && is_denied) {
            answers.fill(Answer::default());
        }
        are_all_known && is_denied
    }

    /// A call that only reads the key, after its update.
    fn call_for(&mut self, request: &Request, purpose: Purpose) -> Result<Answer, Failure> {
        let mut answer = Answer::default();
        let request = if let Purpose::Update(_) = purpose { Request { cost: 0, ..*request } } else { *request };
        self.to_ask = 1;
        self.call(&[request], Action::Peek, slice::from_mut(&mut answer), purpose).map(|()| answer)
    }

    /// One round trip, which takes along what the host owes on these keys and is remembered afterwards.
    fn call(
        &mut self,
        requests: &[Request],
        action: Action,
        answers: &mut [Answer],
        purpose: Purpose,
    ) -> Result<(), Failure> {
        let (mut invocation, asked_at) = (Invocation::new(requests, action, self.context.clock), time::unix_now());
        let mut sent = SmallVec::<[Sent; 3]>::new();
        for (index, request) in requests.iter().enumerate() {
            let mut add_update = |update| invocation.add_update(index, request, update);
            let mut taken = self.debts(request, asked_at, &mut add_update)?;
            let update = match purpose {
                Purpose::Decision if request.limit.lease > 0 => self.hand_back_lease(request),
                Purpose::Update(update) => Some(update),
                Purpose::Decision | Purpose::Extension => None,
            };
            update.into_iter().for_each(add_update);
            if let Some(Update::Refund { amount, of }) = update {
                taken.refund = Some((of.stamp, amount));
            } else if let Purpose::Extension = purpose {
                invocation.extend_instead();
            }
            sent.push(taken);
            invocation.ask(index, request, if action.admits() { self.slice_wanted(request) } else { 0 });
        }

        // A silent shard must leave time for the others.
        let (shares, route) = (if requests.len() < self.to_ask { 2 } else { 1 }, &self.route);
        let called = self.budget.with_share(shares, |budget| route.invoke(&mut invocation, requests, answers, budget));
        if let Err(failure) = called {
            if failure.is_in_doubt {
                requests.iter().for_each(|request| self.doubt_holds(request, action));
            }
            return Err(failure);
        }
        let flight = asked_at..time::unix_now();
        for ((request, answer), sent) in requests.iter().zip(answers).zip(&sent) {
            let unseen = self.learn(request, answer, action, sent, &flight);
            if unseen > 0 {
                request.overrule_if_over(answer, action, unseen);
            }
            if action.admits() && !self.claims.is_empty() {
                self.renew_lease(request, answer, unseen == 0);
            }
        }
        Ok(())
    }

    #[inline]
    fn debts(&self, request: &Request, host_now: Micros, add: &mut impl FnMut(Update)) -> Result<Sent, Failure> {
        match self.lock(request) {
            Ok(shard) => Ok(Known::debts_on(&shard, request, &self.context, host_now, add)),
            // Redis would admit past a debt that it has not been told of.
            Err(failure) if self.shard(request).read_unlocked(KNOWN_PAGE, known::OWED).unwrap_or(0) > 0 => Err(failure),
            Err(_) => Ok(Sent::default()),
        }
    }

    /// Returns what the fallback admitted while the call was under way.
    #[inline]
    fn learn(&self, request: &Request, answer: &Answer, action: Action, sent: &Sent, flight: &known::Flight) -> u64 {
        let Ok(shard) = self.lock(request) else {
            // The fallback looks there too. If that is full as well, this admission is forgotten.
            let _ = self.context.spill(request, &answer.reading, answer.charged);
            return 0;
        };
        let mut known = Known::as_of(&shard, request, answer.reading.now);
        let unseen = known.learn(&shard, request, answer, sent, flight);
        if !answer.fits && !action.is_unconditional() && self.denial_life > 0 {
            known.note_denial(request, answer);
        }
        known.save(&shard, request, &self.context, self.denial_life);
        if answer.reading.is_locked() || action == Action::Reset {
            shard.remove(LEASE_PAGE);
        }
        unseen
    }

    #[inline]
    fn shard(&self, request: &Request) -> Shard<'a> {
        self.context.host.annex.memory().shard(request.id)
    }

    #[inline]
    fn lock(&self, request: &Request) -> Result<LockedShard<'a>, Failure> {
        self.shard(request).lock(self.context.timeout).map_err(|failure| self.context.logged(failure))
    }
}

impl Drop for Cached<'_> {
    #[inline]
    fn drop(&mut self) {
        while let Some(claim) = self.claims.pop() {
            self.abandon(claim);
        }
    }
}
