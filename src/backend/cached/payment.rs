//! Numbers a key's oldest debts, so that a round trip can carry them.

use super::Cached;
use super::debts::{Debts, LONGEST_DELAY};
use super::known::Known;
use super::replies::Departure;
use crate::algorithm::Rule;
use crate::backend::Request;
use crate::backend::redis::{Invocation, Sequence, Update};
use crate::failure::{Failure, Reach};

/// Keeps one call to a few milliseconds of Redis's time.
pub const MOST_UPDATES_AT_ONCE: usize = 200;
/// Past this, newer use stays one sum, or a key that Redis keeps refusing would fill the queue.
const MOST_UNCONFIRMED: usize = 16;
/// The unsent use of a log becomes one update for each cell of its sketch.
const MOST_ITEMS: usize = 9;

/// A key that has debts.
pub struct Account {
    pub id: u128,
    pub key: Vec<u8>,
    pub rule: Rule,
}

/// The oldest of a key's debts, as they are sent.
pub struct Payment {
    pub updates: Vec<(Update, Sequence)>,
    /// The use that they charge.
    pub cost: u64,
    /// Whether the key owes nothing more.
    pub is_all: bool,
    pub departure: Departure,
}

impl Account {
    pub fn of(request: &Request) -> Self {
        Self { id: request.id, key: request.limit.redis_key(request.key), rule: request.rule }
    }
}

impl Payment {
    /// `index` is that of its key in the invocation.
    pub fn add_to(&self, invocation: &mut Invocation, index: usize, rule: &Rule) {
        for &(update, sequence) in &self.updates {
            invocation.add_update(index, rule, update, Some(sequence));
        }
    }
}

impl Debts {
    /// Whether they may not fit in `room` updates, or Redis keeps failing them. They must not burden a decision then.
    pub fn is_backlog(&self, room: usize) -> bool {
        let items = if self.unsent.amount > 0 { MOST_ITEMS } else { 0 };
        self.numbered() >= MOST_UNCONFIRMED || self.updates.len() + items > room
    }
}

impl Cached<'_> {
    /// Numbers up to `room` of the key's oldest updates, and saves that before anything is sent.
    pub(super) fn make_out(&self, known: &mut Known, key: &[u8], room: usize) -> Result<Payment, Failure> {
        let departure = Departure { progress: known.record.progress, ..Departure::default() };
        let mut payment = Payment { updates: Vec::new(), cost: 0, is_all: true, departure };
        let Some(debts) = &mut known.debts else { return Ok(payment) };
        key.clone_into(&mut debts.key);
        let count = match debts.numbered() {
            numbered @ MOST_UNCONFIRMED.. => numbered.min(room),
            _ => {
                debts.itemize(&known.record);
                debts.updates.len().min(room)
            }
        };
        payment.is_all = count == debts.updates.len() && debts.unsent.amount == 0;

        let queue = self.queue.lock(self.context.timeout)?;
        if debts.sender == 0 {
            // Without a segment, a forked child has a copy of the queue, and would send the same numbers.
            let process = if self.context.host.problem.is_some() { std::process::id() << 1 } else { 0 };
            debts.sender = queue.sender(|| self.context.host.unique_number()) as u32 ^ process;
        }
        let numbers = queue.draw_numbers(count)..;
        drop(queue);
        let generation = known.record.generation;
        let last_end = debts.updates.iter().map(|owed| owed.until).max().unwrap_or(0);
        let life = self.context.real_life(last_end.saturating_sub(known.record.now) + LONGEST_DELAY);
        for (owed, drawn) in debts.updates.iter_mut().take(count).zip(numbers) {
            let number = *owed.number.get_or_insert(drawn);
            owed.may_be_in_redis = true;
            let sequence = Sequence { sender: debts.sender.into(), number, life, until: owed.until, generation };
            payment.updates.push((owed.update, sequence));
            payment.departure.pays_up_to = number;
            payment.cost += owed.cost();
        }
        payment.departure.unpaid = debts.unpaid() - payment.cost;
        self.save_whole(known).map_err(|failure| failure.reaching(Reach::Together))?;
        Ok(payment)
    }
}
