//! Pays debts in round trips of their own: a key's backlog before its call, and a batch of other keys after any call.
//!
//! Each of these has a whole timeout, and none comes out of a decision's. None starts once a quarter of the timeout
//! has gone since the first.

use std::slice;

use super::debts::Debts;
use super::payment::{Account, MOST_UPDATES_AT_ONCE, Payment};
use super::replies::Reply;
use super::{Cached, has_run_out};
use crate::backend::redis::{Budget, Invocation, Outcome};
use crate::backend::{Action, Answer, MOST_AT_ONCE};
use crate::failure::{Failure, Reach};
use crate::host::debt_queue::Entry;
use crate::time::{self, Micros};

impl Cached<'_> {
    #[cold]
    pub(super) fn pay_a_batch(&self) {
        let Ok(entries) = self.queue.lock(self.context.timeout).map(|queue| queue.next_entries(MOST_AT_ONCE)) else {
            return self.queue.pause();
        };
        let account = |entry: Entry| {
            Debts::from_entry(&entry.words).map(|(_, Debts { key, rule, .. })| Account { id: entry.id, key, rule })
        };
        let mut accounts: Vec<_> = entries.into_iter().filter_map(account).collect();
        let group_of = |account: &Account| self.route.redis.group_of(&account.key);
        accounts.sort_by_cached_key(group_of);

        let mut steps: Vec<_> = accounts.chunk_by(|one, other| group_of(one) == group_of(other)).collect();
        // The first step is tried whatever the time. If it has to be split, so is one of its keys.
        let (deadline, mut has_paid, mut must_try) = (self.last_start_of_payments(), false, true);
        while !steps.is_empty() && (must_try || time::monotonic_now() < deadline) {
            // There may be time for only one, and a key that Redis refuses must not always be that one.
            let step = steps.swap_remove(self.context.host.unique_number() as usize % steps.len());
            let result = self.pay(step, deadline);
            has_paid |= result.is_ok();
            // One key may be at fault. If the server is, its breaker turns these away.
            let is_split = result.is_err() && step.len() > 1;
            steps.extend(step.chunks(1).filter(|_| is_split));
            must_try &= is_split && !self.has_timed_out.get();
        }
        if !has_paid {
            self.queue.pause();
        }
    }

    #[cold]
    pub(super) fn pay_backlog(&self, account: &Account, deadline: Micros) -> Result<(), Failure> {
        if time::monotonic_now() < deadline { self.pay(slice::from_ref(account), deadline) } else { Ok(()) }
    }

    pub(super) fn last_start_of_payments(&self) -> Micros {
        time::monotonic_now() + self.context.timeout / 4
    }

    /// Pays all that is owed on keys that one script may touch together, but starts no second round trip past `deadline`.
    fn pay(&self, accounts: &[Account], deadline: Micros) -> Result<(), Failure> {
        // While a debt has no number it can still shrink, so none gets one for a server that is known to be down.
        self.on_the_side(|budget| self.route.reach(&accounts[0].key, budget))?;
        loop {
            let (mut payments, mut room) = (Vec::new(), MOST_UPDATES_AT_ONCE);
            for account in accounts {
                let payment = self.make_out(&mut self.open(account.id, &account.rule)?, &account.key, room)?;
                room -= payment.updates.len();
                payments.push((account, payment));
            }
            let is_all = payments.iter().all(|(_, payment)| payment.is_all);
            payments.retain(|(_, payment)| !payment.updates.is_empty());
            if payments.is_empty() || self.send(&payments)? && is_all || time::monotonic_now() >= deadline {
                return Ok(());
            }
        }
    }

    /// Returns false if Redis wants them sent again.
    fn send(&self, payments: &[(&Account, Payment)]) -> Result<bool, Failure> {
        let keys = payments.iter().map(|(account, _)| account.key.clone()).collect();
        let mut invocation = Invocation::new(keys, Action::Peek, self.context.clock);
        for (index, (account, payment)) in payments.iter().enumerate() {
            invocation.read(&account.rule);
            payment.add_to(&mut invocation, index, &account.rule);
        }
        let sent_at = time::unix_now();
        let replies = match self.on_the_side(|budget| self.route.invoke(&invocation, budget))? {
            Outcome::Replies(replies) => replies,
            Outcome::SendAgain => return Ok(false),
            Outcome::Foreign(index) => return Err(Failure::new("a key holds foreign data").reaching(Reach::One(index))),
        };
        let flight = &(sent_at..time::unix_now());
        for (index, (account, payment)) in payments.iter().enumerate() {
            let answer = &mut Answer::default();
            let oldest = replies.read_into(index, answer);
            let mut known = self.open_at(account.id, &account.rule, |_| answer.reading.now)?;
            known.take_in(&Reply { answer, oldest, flight }, &payment.departure);
            self.save(&mut known);
        }
        Ok(true)
    }

    fn on_the_side<T>(&self, work: impl FnOnce(&mut Budget) -> T) -> T {
        let mut budget = self.whole_budget.clone();
        let result = work(&mut budget);
        self.has_timed_out.update(|has| has || has_run_out(&budget));
        result
    }
}
