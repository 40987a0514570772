//! One round trip to Redis for some requests: it carries what their keys owe, and its reply is remembered.

use std::ops::Range;
use std::slice;

use smallvec::SmallVec;

use super::known::Known;
use super::payment::{Account, MOST_UPDATES_AT_ONCE, Payment};
use super::record::{Progress, Record};
use super::replies::{Departure, Reply};
use super::{Cached, LEASE_PAGE, Purpose, RECORD_PAGE, has_run_out};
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
    /// None unless one of its keys owes something.
    load: Option<Box<Load>>,
}

/// The debts that a call carries.
struct Load {
    /// Each with the index of its request.
    payments: Vec<(usize, Payment)>,
    /// Whether the call would go wrong if Redis ran it before them.
    must_come_first: bool,
    /// After this, the call starts no further round trip for its debts.
    last_start: Micros,
}

impl Call<'_, '_> {
    /// Takes the payments off the call. Returns false, and keeps them, if they must come first.
    #[cold]
    fn leave_debts_behind(&mut self) -> bool {
        if self.load.as_ref().is_some_and(|load| load.must_come_first) {
            return false;
        }
        for (index, payment) in self.load.take().into_iter().flat_map(|load| load.payments) {
            let departure = &mut self.departures[index];
            (departure.pays_up_to, departure.unpaid) = (0, departure.unpaid + payment.cost);
        }
        true
    }
}

impl Cached<'_> {
    /// Sends one update, or extends one hold.
    pub(super) fn call_for(&mut self, request: &Request, purpose: Purpose) -> Result<Answer, Failure> {
        let mut answer = Answer::default();
        let request = if let Purpose::Update(_) = purpose { Request { cost: 0, ..*request } } else { *request };
        self.call(&[request], Action::Peek, slice::from_mut(&mut answer), purpose).map(|()| answer)
    }

    pub(super) fn call(
        &mut self,
        requests: &[Request],
        action: Action,
        answers: &mut [Answer],
        purpose: Purpose,
    ) -> Result<(), Failure> {
        let mut call = Call { requests, action, purpose, departures: SmallVec::new(), load: None };
        self.calls = self.calls.wrapping_add(1);
        let mut budget = self.budget.clone();
        let sent = self.send_call(&mut call, &mut budget);
        self.budget = budget;
        let (replies, flight) = sent.inspect_err(|failure| self.recover_from(&call, failure))?;

        for (index, (request, answer)) in requests.iter().zip(answers).enumerate() {
            let oldest = replies.read_into(index, answer);
            let redis_knew_all = self.learn(request, answer, oldest, &call, index, &flight);
            if request.limit.lease > 0 && action.admits() {
                self.renew_lease(request, answer, redis_knew_all, flight.end.saturating_sub(flight.start));
            }
        }
        Ok(())
    }

    /// Also gives the times, on this host's clock, between which Redis ran it.
    #[inline(always)]
    fn send_call(&self, call: &mut Call, budget: &mut Budget) -> Result<(Replies, Range<Micros>), Failure> {
        if budget.reply.is_spent() {
            return Err(self.out_of_time(call.purpose));
        }
        for request in call.requests {
            let mut departure = self.depart(request, call, budget)?;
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
            match self.invoke(&invocation, budget) {
                Ok(Outcome::Replies(replies)) => return Ok((replies, sent_at..time::unix_now())),
                Ok(Outcome::Foreign(index)) => return Err(self.foreign_data(call.requests, index)),
                // Redis has made only some of the numbered updates, and nothing that follows them.
                Ok(Outcome::SendAgain) => match &call.load {
                    Some(load) if time::monotonic_now() < load.last_start => {}
                    Some(_) => return Err(self.out_of_time(call.purpose)),
                    None => return Err(self.route.unexpected_reply()),
                },
                // While a Cluster moves a slot, it refuses a script whose keys don't all exist on one node.
                Err(failure)
                    if failure.reach == Reach::Together
                        && !failure.is_in_doubt
                        && invocation.has_side_keys()
                        && call.leave_debts_behind() =>
                {
                    may_use_side_keys = false;
                }
                Err(failure) => return Err(failure),
            }
        }
    }

    #[cold]
    fn out_of_time(&self, purpose: Purpose) -> Failure {
        let server = &self.route.redis.shown;
        let failure =
            Failure::new(format!("Redis at {server}: timed out before all of a call's round trips were made"));
        // An update that is not sent becomes a debt, so only a decision is worth a log line.
        if let Purpose::Decision = purpose { self.context.logged(failure) } else { failure }
    }

    #[inline(always)]
    fn invoke(&self, invocation: &Invocation, budget: &mut Budget) -> Result<Outcome, Failure> {
        let outcome = self.route.invoke(invocation, budget);
        if outcome.as_ref().is_err_and(|failure| failure.reach == Reach::All) {
            self.has_failed.set(true);
        }
        outcome
    }

    #[inline(always)]
    fn invocation(&self, call: &Call, may_use_side_keys: bool) -> Invocation {
        let keys = call.requests.iter().map(|request| request.limit.redis_key(request.key)).collect();
        let mut invocation = Invocation::new(keys, call.action, self.context.clock);
        for (index, request) in call.requests.iter().enumerate() {
            let extra = match self.slice_wanted(request) {
                _ if !call.action.admits() => Extra::Nothing,
                0 if request.rule.holds_slots() && may_use_side_keys => Extra::CancelledBy(self.call_number(request)),
                slice @ 1.. if may_use_side_keys || !request.rule.is_bucket() => Extra::Slice(slice),
                _ => Extra::Nothing,
            };
            invocation.ask(index, request, extra);
        }
        for (index, payment) in call.load.iter().flat_map(|load| &load.payments) {
            payment.add_to(&mut invocation, *index, &call.requests[*index].rule);
        }
        for (index, (request, departure)) in call.requests.iter().zip(&call.departures).enumerate() {
            let update = if let Purpose::Update(update) = call.purpose { Some(update) } else { None };
            if let Some(update) = update.or(departure.refund.map(Update::Refund)) {
                invocation.add_update(index, &request.rule, update, None);
            }
        }
        if let Purpose::Extension = call.purpose {
            invocation.extend_instead();
        }
        invocation
    }

    /// Notes how the key stands, and adds what it owes to the call.
    #[inline(always)]
    fn depart(&self, request: &Request, call: &mut Call, budget: &mut Budget) -> Result<Departure, Failure> {
        let shard = match self.lock(request.id) {
            Ok(shard) => shard,
            // Redis would admit past a debt that it has not been told of.
            Err(failure) if self.queue.contains(request.id) => return Err(failure),
            Err(_) => return Ok(Departure::default()),
        };
        let words = shard.get(RECORD_PAGE).map(|(_, words)| words).unwrap_or_default();
        if Record::owes_in(&words) || self.queue.contains(request.id) {
            drop(shard);
            return self.depart_in_debt(request, call, budget);
        }
        Ok(Departure { progress: Progress::in_words(&words), ..Departure::default() })
    }

    #[cold]
    fn depart_in_debt(&self, request: &Request, call: &mut Call, budget: &mut Budget) -> Result<Departure, Failure> {
        let (account, index) = (Account::of(request), call.departures.len());
        // While a debt has no number it can still shrink, so none gets one for a server that is known to be down.
        self.route.reach(&account.key, budget).inspect_err(|_| self.has_failed.set(true))?;
        let load = call.load.get_or_insert_with(|| {
            Box::new(Load { payments: Vec::new(), must_come_first: false, last_start: self.last_start_of_payments() })
        });
        let room = MOST_UPDATES_AT_ONCE - load.payments.iter().map(|(_, payment)| payment.updates.len()).sum::<usize>();
        let has_backlog = |known: &Known| known.debts.as_ref().is_some_and(|debts| debts.is_backlog(room));

        let mut known = self.open(request.id, &request.rule)?;
        if has_backlog(&known) {
            drop(known);
            let paid = self.pay_backlog(&account, load.last_start);
            if let Some(failure) = paid.err().filter(|_| self.has_timed_out.get()) {
                // The call would time out too. It was never sent, so only the payment is in doubt.
                self.has_failed.set(true);
                return Err(failure.in_doubt(false));
            }
            known = self.open(request.id, &request.rule)?;
        }

        // A decision can go without the payment, as the host adds what is unpaid to its answer. An update cannot,
        // nor can a call about a hold that is among the debts.
        let is_about_a_debt = known.debts.as_ref().is_some_and(|debts| debts.mentions(request.holder));
        let must_come_first = is_about_a_debt || known.debts.is_some() && !matches!(call.purpose, Purpose::Decision);
        let unladen = Departure { progress: known.record.progress, unpaid: known.unpaid(), ..Departure::default() };
        let payment = if has_backlog(&known) { None } else { self.make_out(&mut known, &account.key, room).ok() };
        match payment {
            Some(payment) => {
                load.must_come_first |= must_come_first;
                let departure = payment.departure;
                load.payments.push((index, payment));
                Ok(departure)
            }
            None if must_come_first => Err(Failure::new("the key's debts are not paid yet").reaching(Reach::Together)),
            None => Ok(unladen),
        }
    }

    /// Remembers an answer, and adds to it the use and the lock-out that the host still owes. Returns whether Redis
    /// knew all of that already.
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
            // The fallback also reads the spill. If that is full as well, this admission is forgotten.
            let _ = self.context.spill(request, &answer.reading, answer.charged);
            return true;
        };
        let is_close_to_last = now < known.record.heard_at + 2 * self.denial_life;
        let clock_offset = known.record.clock_offset;
        let is_latest = known.take_in(&Reply { answer, oldest, flight }, departure);
        if answer.charged > 0 && request.makes_earlier_charges_final(answer.delay) {
            known.record.lineage = 0;
        }
        if self.context.clock.is_some() {
            // A call that brings its own date says nothing of Redis's clock.
            known.record.clock_offset = clock_offset;
        }
        if is_latest && !call.action.is_unconditional() && self.denial_life > 0 {
            known.record.note_verdict(request, answer, is_close_to_last);
        }
        self.save(&mut known);
        if answer.reading.is_locked() || call.action == Action::Reset {
            known.shard.remove(LEASE_PAGE);
        }

        let admitted_since =
            known.record.progress.admitted_by_fallback.saturating_sub(departure.progress.admitted_by_fallback);
        let owed_lockout = known.owed_lockout();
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

    /// Turns the refunds that a failed call carried into debts, and cancels the holds that it may have taken.
    #[cold]
    fn recover_from(&mut self, call: &Call, failure: &Failure) {
        // One silent shard must not cost the others their turn.
        if has_run_out(&self.budget) && self.route.redis.splits() && !self.has_timed_out.replace(true) {
            self.budget = self.whole_budget.clone();
        }
        for (index, request) in call.requests.iter().enumerate() {
            let refund = match call.purpose {
                Purpose::Update(Update::Refund(refund)) => Some(refund),
                _ => call.departures.get(index).and_then(|departure| departure.refund),
            };
            // Redis makes updates before it reads the requests' keys. So foreign data may have stopped it after this one.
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
