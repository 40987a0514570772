//! Redis, and what this host remembers of each key in it.
//!
//! | File | Job |
//! |---|---|
//! | `call`, `replies` | one round trip, and what the host learns from it |
//! | `known`, `record`, `usage` | what the host remembers of a key |
//! | `denials` | repeats a denial without Redis |
//! | `lease` | admits from a slice without Redis |
//! | `fallback`, `slots`, `refunds` | decide and change charges while Redis is unreachable |
//! | `debts`, `entry` | what the host then owes, and how that is stored |
//! | `payment`, `write_back` | how it reaches Redis: with its key's call, or in a round trip of its own |

mod call;
mod debts;
mod denials;
mod entry;
mod fallback;
mod known;
mod lease;
mod payment;
mod record;
mod refunds;
mod replies;
mod slots;
mod usage;
mod write_back;

use std::cell::Cell;

use smallvec::SmallVec;

use self::lease::Claim;
use super::redis::{Budget, Route, Update};
use super::{Action, Answer, Backend, Change, Context, Receipt, Request};
use crate::failure::{Failure, Reach};
use crate::host::debt_queue::DebtQueue;
use crate::time::Micros;

pub use slots::HOLDER_BITS;

// A key's pages in the host's memory. `entry` keeps updates on the further multiples of `RECORD_PAGE`.
const LEASE_PAGE: u64 = 1;
const RECORD_PAGE: u64 = 1 << 16;

pub struct Cached<'a> {
    context: Context<'a>,
    route: Route<'a>,
    queue: DebtQueue<'a>,
    /// For the decision's own round trips. A timeout uses it up.
    budget: Budget,
    /// The time for each round trip that only pays debts.
    whole_budget: Budget,
    /// How much longer the decision may wait for others to renew leases.
    patience: Micros,
    /// How long a denial may be repeated without asking.
    denial_life: Micros,
    /// How many round trips the decision has begun.
    calls: u8,
    /// Whether Redis has failed one of them.
    has_failed: Cell<bool>,
    /// Whether any round trip has used up its time.
    has_timed_out: Cell<bool>,
    /// The leases that the decision has undertaken to renew.
    claims: SmallVec<[Claim; 1]>,
}

/// What a round trip is for.
#[derive(Clone, Copy)]
enum Purpose {
    Decision,
    Update(Update),
    Extension,
}

impl Backend for Cached<'_> {
    #[inline]
    fn recall(&mut self, requests: &[Request], action: Action, answers: &mut [Answer]) -> usize {
        if let Some(problem) = &self.context.host.problem {
            self.context.logged(problem.clone());
        }
        if self.context.host.has_lost_debts.take() {
            self.context
                .logged(Failure::new("shared memory was removed, and with it counts that Redis had yet to get"));
        }
        if !action.admits() {
            return 0;
        }
        let denier = self.last_denied(requests, action);
        if denier.is_some() && self.repeat_denial(requests, action, answers) {
            return 0;
        }
        for (request, answer) in requests.iter().zip(answers).filter(|(request, _)| request.limit.lease > 0) {
            if let Some(leased) = self.spend_lease(request) {
                *answer = leased;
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
            // These hold on this host even if Redis is unreachable.
            for request in requests {
                self.decide_locally(request, action)?;
            }
        }
        self.call(requests, action, answers, Purpose::Decision).inspect_err(|failure| {
            if matches!(action, Action::Block(_)) && (failure.reach == Reach::All || requests.len() == 1) {
                // The block holds on this host, which owes it to Redis. In other cases, each key is asked again alone.
                requests.iter().for_each(|request| drop(self.decide_locally(request, action)));
            }
        })
    }

    fn fall_back(&mut self, request: &Request, action: Action) -> Result<Answer, Failure> {
        self.decide_locally(request, action)
    }

    fn adjust(&mut self, request: &Request, receipt: &mut Receipt, change: Change) -> Result<bool, Failure> {
        match change {
            Change::Refund(amount) if !request.rule.holds_slots() => self.refund(request, receipt, amount),
            _ => self.adjust_hold(request, receipt, change),
        }
    }
}

fn has_run_out(budget: &Budget) -> bool {
    budget.reply.is_spent() || budget.connect.is_spent()
}

impl<'a> Cached<'a> {
    /// `store` tells this store's debts from others' on the host.
    #[inline]
    pub fn new(context: Context<'a>, route: Route<'a>, store: u64, budget: Budget, denial_life: Micros) -> Self {
        let queue = DebtQueue::new(context.host.segment.debts(), store);
        Self {
            context,
            route,
            queue,
            whole_budget: budget.clone(),
            budget,
            patience: context.timeout / 2,
            denial_life,
            calls: 0,
            has_failed: Cell::new(false),
            has_timed_out: Cell::new(false),
            claims: SmallVec::new(),
        }
    }

    /// Ends a call from PHP, and pays some of the store's debts if there are any.
    #[inline]
    pub fn finish(&mut self) {
        while let Some(claim) = self.claims.pop() {
            self.abandon(claim);
        }
        if self.queue.has_entries() && !self.has_failed.get() && !self.route.is_down() && !self.queue.is_paused() {
            self.route.insists = false;
            self.pay_a_batch();
        }
    }
}
