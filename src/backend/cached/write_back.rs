//! Pays the host's debts: a key's own before any call for that key, and a batch of the others after any call.

use std::slice;

use super::Cached;
use super::debts::{Debts, LONGEST_DELAY};
use super::replies::{Departure, Reply};
use crate::algorithm::Rule;
use crate::backend::redis::{Budget, Invocation, Outcome, Sequence, Update};
use crate::backend::{Action, Answer, MOST_AT_ONCE};
use crate::failure::{Failure, Reach};
use crate::host::debt_queue::Entry;
use crate::time::{self, Micros};

/// Keeps one call to a few milliseconds of Redis's time.
const MOST_UPDATES_AT_ONCE: usize = 200;

/// A key that has debts.
pub struct Account {
    pub id: u128,
    pub key: Vec<u8>,
    pub rule: Rule,
}

/// The oldest of a key's debts, as they are sent.
struct Payment<'a> {
    account: &'a Account,
    updates: Vec<(Update, Sequence)>,
    is_all: bool,
    departure: Departure,
}

impl Cached<'_> {
    /// Starts no further round trip once a quarter of the timeout has gone.
    #[cold]
    pub(super) fn pay_a_batch(&self, budget: &mut Budget) {
        let Ok(entries) = self.queue.lock(self.context.timeout).map(|queue| queue.next_entries(MOST_AT_ONCE)) else {
            return self.queue.pause();
        };
        let account = |entry: Entry| {
            Debts::from_entry(&entry.words).map(|(_, Debts { key, rule, .. })| Account { id: entry.id, key, rule })
        };
        let mut accounts: Vec<_> = entries.into_iter().filter_map(account).collect();
        let group_of = |account: &Account| self.route.redis.group_of(&account.key);
        accounts.sort_by_cached_key(group_of);
        // Single limits work behind a proxy that the store has not been told of, and so must their debts.
        let may_group =
            accounts.len() < 2 || self.route.redis.splits() || self.route.is_one_server(&accounts[0].key, budget);

        let (deadline, mut has_paid) = (time::monotonic_now() + self.context.timeout / 4, false);
        let mut steps: Vec<_> = accounts.chunk_by(|one, other| may_group && group_of(one) == group_of(other)).collect();
        while let Some(step) = steps.pop().filter(|_| time::monotonic_now() < deadline) {
            match self.pay(step, deadline, budget) {
                Ok(()) => has_paid = true,
                // One key may be at fault. If the server is, its breaker turns these away.
                Err(_) if step.len() > 1 => steps.extend(step.chunks(1)),
                Err(_) => {}
            }
        }
        if !has_paid {
            self.queue.pause();
        }
    }

    #[cold]
    pub(super) fn pay_for(&self, account: &Account, budget: &mut Budget) -> Result<(), Failure> {
        self.pay(slice::from_ref(account), Micros::MAX, budget)
    }

    /// Pays all that is owed on keys that one script may touch together, but starts no round trip past `deadline`.
    fn pay(&self, accounts: &[Account], deadline: Micros, budget: &mut Budget) -> Result<(), Failure> {
        // While a debt has no number it can still shrink, so none gets one for a server that is known to be down.
        self.route.reach(&accounts[0].key, budget)?;
        loop {
            let (mut payments, mut room) = (Vec::new(), MOST_UPDATES_AT_ONCE);
            for account in accounts {
                let payment = self.make_out(account, room, budget)?;
                room -= payment.updates.len();
                payments.push(payment);
            }
            let is_all = payments.iter().all(|payment| payment.is_all);
            payments.retain(|payment| !payment.updates.is_empty());
            if payments.is_empty() || self.send(&payments, budget)? && is_all || time::monotonic_now() >= deadline {
                return Ok(());
            }
        }
    }

    /// Numbers up to `room` of the key's oldest updates, and saves that before anything is sent.
    fn make_out<'p>(&self, account: &'p Account, room: usize, budget: &mut Budget) -> Result<Payment<'p>, Failure> {
        let mut known = self.open(account.id, &account.rule)?;
        if let Some(sender @ 1..) = known.debts.as_ref().map(|debts| debts.earlier_sender) {
            drop(known);
            self.deduct_earlier_payments(account, sender, budget)?;
            known = self.open(account.id, &account.rule)?;
        }
        let departure = Departure { progress: known.record.progress, ..Departure::default() };
        let mut payment = Payment { account, updates: Vec::new(), is_all: true, departure };
        let Some(debts) = &mut known.debts else { return Ok(payment) };
        debts.key.clone_from(&account.key);
        // Nothing is added to a payment that is unconfirmed, or a key that Redis keeps refusing would fill the queue.
        let count = match debts.updates.iter().take_while(|owed| owed.number > 0).count() {
            0 => {
                debts.itemize(&known.record);
                debts.updates.len().min(room)
            }
            unconfirmed => unconfirmed.min(room),
        };
        payment.is_all = count == debts.updates.len() && debts.unsent == 0;

        let queue = self.queue.lock(self.context.timeout)?;
        if debts.sender == 0 {
            // Memory of a process's own is copied by a fork, numbers and all.
            let process = if self.context.host.problem.is_some() { std::process::id() << 1 } else { 0 };
            debts.sender = queue.sender(|| self.context.host.unique_number()) as u32 ^ process;
        }
        let numbers = queue.draw_numbers(count)..;
        drop(queue);
        let last_end = debts.updates.iter().map(|owed| owed.until).max().unwrap_or(0);
        let life = self.context.real_life(last_end.saturating_sub(known.record.now) + LONGEST_DELAY);
        for (owed, number) in debts.updates.iter_mut().take(count).zip(numbers) {
            if owed.number == 0 {
                (owed.number, owed.may_be_in_redis) = (number, true);
            }
            payment.updates.push((owed.update, Sequence { sender: debts.sender.into(), number: owed.number, life }));
        }
        self.save_whole(&mut known).map_err(|failure| failure.reaching(Reach::Together))?;
        Ok(payment)
    }

    /// Returns false if Redis wants them sent again.
    fn send(&self, payments: &[Payment], budget: &mut Budget) -> Result<bool, Failure> {
        let keys = payments.iter().map(|payment| payment.account.key.clone()).collect();
        let mut invocation = Invocation::new(keys, Action::Peek, self.context.clock);
        for (index, Payment { account, updates, .. }) in payments.iter().enumerate() {
            invocation.read(&account.rule);
            for &(update, sequence) in updates {
                invocation.add_update(index, &account.rule, update, Some(sequence));
            }
        }
        let sent_at = time::unix_now();
        let replies = match self.route.invoke(&invocation, budget)? {
            Outcome::Replies(replies) => replies,
            Outcome::SendAgain => return Ok(false),
            Outcome::Foreign(index) => return Err(Failure::new("a key holds foreign data").reaching(Reach::One(index))),
        };
        let flight = &(sent_at..time::unix_now());
        for (index, Payment { account, updates, departure, .. }) in payments.iter().enumerate() {
            let answer = &mut Answer::default();
            let oldest = replies.read_into(index, answer);
            let mut known = self.open_at(account.id, &account.rule, |_| answer.reading.now)?;
            let last = updates.last().map_or(0, |(_, sequence)| sequence.number);
            let paid = known.debts.as_mut().map_or(0, |debts| debts.confirm(last));
            known.take_in(&Reply { answer, oldest, paid, flight }, departure);
            self.save(&mut known);
        }
        Ok(true)
    }
}
