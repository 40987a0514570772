//! One round trip to Redis for some requests: pay what their keys owe, ask, and remember the reply.

use std::ops::Range;
use std::slice;

use smallvec::SmallVec;

use super::record::{Progress, Record};
use super::replies::{Departure, Reply};
use super::upgrade::EARLIER_RECORD_PAGE;
use super::write_back::Account;
use super::{Cached, LEASE_PAGE, Purpose, RECORD_PAGE};
use crate::algorithm::Elsewhere;
use crate::backend::redis::{Budget, Extra, Invocation, Outcome, Replies, Update};
use crate::backend::{Action, Answer, Request};
use crate::failure::{Failure, Reach};
use crate::time::{self, Micros, SECOND};

struct Call<'a, 'r> {
    requests: &'a [Request<'r>],
    action: Action,
    purpose: Purpose,
    departures: SmallVec<[Departure; 3]>,
}

impl Cached<'_> {
    /// A call that is not for a decision.
    pub(super) fn call_for(&mut self, request: &Request, purpose: Purpose) -> Result<Answer, Failure> {
        let mut answer = Answer::default();
        let request = if let Purpose::Update(_) = purpose { Request { cost: 0, ..*request } } else { *request };
        self.to_ask = 1;
        self.call(&[request], Action::Peek, slice::from_mut(&mut answer), purpose).map(|()| answer)
    }

    pub(super) fn call(
        &mut self,
        requests: &[Request],
        action: Action,
        answers: &mut [Answer],
        purpose: Purpose,
    ) -> Result<(), Failure> {
        let mut call = Call { requests, action, purpose, departures: SmallVec::new() };
        // A silent shard must leave time for the others.
        let (mut budget, shares) = (self.budget.clone(), if requests.len() < self.to_ask { 2 } else { 1 });
        self.calls = self.calls.wrapping_add(1);
        let sent = budget.with_share(shares, |budget| self.send_call(&mut call, budget));
        self.budget = budget;
        let (replies, flight) = sent.inspect_err(|failure| self.owe_what_failed(&call, failure))?;

        for (index, (request, answer)) in requests.iter().zip(answers).enumerate() {
            let oldest = replies.read_into(index, answer);
            let is_unchallenged = self.learn(request, answer, oldest, &call, index, &flight);
            if request.limit.lease > 0 && action.admits() {
                self.renew_lease(request, answer, is_unchallenged, flight.end.saturating_sub(flight.start));
            }
        }
        Ok(())
    }

    /// Also gives the times, on this host's clock, between which Redis ran it.
    #[inline(always)]
    fn send_call(&self, call: &mut Call, budget: &mut Budget) -> Result<(Replies, Range<Micros>), Failure> {
        for request in call.requests {
            let mut departure = self.depart(request, call.purpose, budget)?;
            departure.refund = match call.purpose {
                Purpose::Decision if request.limit.lease > 0 => self.hand_back_lease(request),
                Purpose::Update(Update::Refund(refund)) => Some(refund),
                _ => None,
            };
            call.departures.push(departure);
        }
        let mut may_use_side_keys = true;
        loop {
            let (invocation, sent_at) = (self.invocation(call, may_use_side_keys), time::unix_now());
            return match self.route.invoke(&invocation, budget) {
                Ok(Outcome::Replies(replies)) => Ok((replies, sent_at..time::unix_now())),
                Ok(Outcome::Foreign(index)) => Err(self.foreign_data(call.requests, index)),
                Ok(Outcome::SendAgain) => Err(self.route.unexpected_reply()),
                // While a Cluster moves a slot, it refuses a script whose keys don't all exist on one node.
                Err(failure)
                    if failure.reach == Reach::Together && !failure.is_in_doubt && invocation.has_side_keys() =>
                {
                    may_use_side_keys = false;
                    continue;
                }
                Err(failure) => Err(failure),
            };
        }
    }

    #[inline(always)]
    fn invocation(&self, call: &Call, may_use_side_keys: bool) -> Invocation {
        let keys = call.requests.iter().map(|request| request.limit.redis_key(request.key)).collect();
        let mut invocation = Invocation::new(keys, call.action, self.context.clock);
        for (index, (request, departure)) in call.requests.iter().zip(&call.departures).enumerate() {
            let update = if let Purpose::Update(update) = call.purpose { Some(update) } else { None };
            if let Some(update) = update.or(departure.refund.map(Update::Refund)) {
                invocation.add_update(index, &request.rule, update, None);
            }
            let extra = match self.slice_wanted(request) {
                _ if !call.action.admits() => Extra::Nothing,
                0 if request.rule.holds_slots() && may_use_side_keys => Extra::CancelledBy(self.call_number(request)),
                slice @ 1.. if may_use_side_keys || !request.rule.is_bucket() => Extra::Slice(slice),
                _ => Extra::Nothing,
            };
            invocation.ask(index, request, extra);
        }
        if let Purpose::Extension = call.purpose {
            invocation.extend_instead();
        }
        invocation
    }

    /// Pays the key's debts, and notes how it stands then.
    #[inline(always)]
    fn depart(&self, request: &Request, purpose: Purpose, budget: &mut Budget) -> Result<Departure, Failure> {
        let shard = match self.lock(request.id) {
            Ok(shard) => shard,
            // Redis would admit past a debt that it has not been told of.
            Err(failure) if self.queue.contains(request.id) => return Err(failure),
            Err(_) => return Ok(Departure::default()),
        };
        let has_earlier_record = shard.get_live(EARLIER_RECORD_PAGE, self.context.host.second.get()).is_some();
        let words = shard.get(RECORD_PAGE).map(|(_, words)| words).unwrap_or_default();
        if has_earlier_record || Record::unsent_in(&words) > 0 || self.queue.contains(request.id) {
            drop(shard);
            return self.pay_and_depart(request, purpose, has_earlier_record, budget);
        }
        Ok(Departure { progress: Progress::in_words(&words), ..Departure::default() })
    }

    #[cold]
    fn pay_and_depart(
        &self,
        request: &Request,
        purpose: Purpose,
        has_earlier_record: bool,
        budget: &mut Budget,
    ) -> Result<Departure, Failure> {
        if has_earlier_record {
            self.take_over(request)?;
        }
        let account = Account { id: request.id, key: request.limit.redis_key(request.key), rule: request.rule };
        let paid = self.pay_for(&account, budget);
        let known = self.open(request.id, &request.rule)?;
        if let Err(failure) = paid {
            // A decision can do without the payment, as the host adds what is unpaid. No other call may overtake it.
            let is_about_a_debt = known.debts.as_ref().is_some_and(|debts| debts.mentions(request.holder));
            let would_fail_too = budget.reply.is_spent() || failure.is_in_doubt && request.rule.holds_slots();
            if !matches!(purpose, Purpose::Decision) || is_about_a_debt || would_fail_too {
                // It was the payment that may have run, not this call.
                let reach = if failure.reach == Reach::All { Reach::All } else { Reach::Together };
                return Err(failure.in_doubt(false).reaching(reach));
            }
        }
        Ok(Departure { progress: known.record.progress, unpaid: known.unpaid(), refund: None })
    }

    /// Remembers an answer, and holds it against what Redis could not know. Returns false if there was any of that.
    #[inline(always)]
    fn learn(
        &self,
        request: &Request,
        answer: &mut Answer,
        oldest: Micros,
        call: &Call,
        index: usize,
        flight: &Range<Micros>,
    ) -> bool {
        let (departure, now) = (&call.departures[index], answer.reading.now);
        let Ok(mut known) = self.open_at(request.id, &request.rule, |_| now) else {
            // The fallback looks there too. If that is full as well, this admission is forgotten.
            let _ = self.context.spill(request, &answer.reading, answer.charged);
            return true;
        };
        let is_close_to_last = now < known.record.heard_at + 2 * self.denial_life;
        let is_latest = known.take_in(&Reply { answer, oldest, paid: 0, flight }, departure);
        if is_latest && !call.action.is_unconditional() && self.denial_life > 0 {
            known.record.note_verdict(request, answer, is_close_to_last);
        }
        self.save(&mut known);
        if answer.reading.is_locked() || call.action == Action::Reset {
            known.shard.remove(LEASE_PAGE);
        }

        let admitted_since =
            known.record.progress.admitted_by_fallback.saturating_sub(departure.progress.admitted_by_fallback);
        let owed_lockout = known.debts.as_ref().map_or(0, |debts| debts.lockout());
        if departure.unpaid + admitted_since == 0 && owed_lockout <= now {
            return true;
        }
        if departure.unpaid > 0 {
            answer.reading.elsewhere = Elsewhere { used: departure.unpaid, until: now + SECOND };
        }
        request.overrule_if_over(answer, call.action, admitted_since);
        if owed_lockout > now {
            (answer.fits, answer.reading.locked_until) = (false, owed_lockout.max(answer.reading.locked_until));
        }
        false
    }

    #[cold]
    fn owe_what_failed(&self, call: &Call, failure: &Failure) {
        self.has_failed.set(self.has_failed.get() || failure.reach == Reach::All);
        for (index, request) in call.requests.iter().enumerate() {
            let refund = match call.purpose {
                Purpose::Update(Update::Refund(refund)) => Some(refund),
                _ => call.departures.get(index).and_then(|departure| departure.refund),
            };
            // Updates come before the request that finds foreign data, so another key's may have been made.
            let has_not_run = !failure.is_in_doubt && !matches!(failure.reach, Reach::One(_));
            if let Some(refund) = refund.filter(|_| has_not_run) {
                let _ = self.owe_refund(request, refund);
            }
            if failure.is_in_doubt && request.rule.holds_slots() && call.action.admits() && request.cost > 0 {
                let _ = self.cancel_hold(request);
            }
        }
    }

    pub(super) fn replies_so_far(&self, id: u128) -> Option<u16> {
        self.lock(id).ok()?.get(RECORD_PAGE).map(|(_, words)| Progress::in_words(&words).replies)
    }

    #[cold]
    fn foreign_data(&self, requests: &[Request], index: usize) -> Failure {
        let cause = format!("a Redis key of the form {} holds foreign data", requests[index].limit.key_pattern());
        self.context.logged(Failure::new(cause).reaching(Reach::One(index)))
    }
}
