//! Asks the sentinels where the primary is.

use std::cell::{Cell, RefCell};

use super::budget::Budget;
use super::connection::Handshake;
use super::fault::{Fault, Kind, Setting};
use super::pool;
use crate::backend::location::Address;
use crate::time::{self, Micros, SECOND};

/// A demoted primary goes on taking writes for several seconds, so waiting for an error would split the counts.
const ASK_AGAIN_AFTER: Micros = SECOND;

#[derive(Default)]
pub struct Watch {
    primary: RefCell<Option<Address>>,
    is_doubted: Cell<bool>,
    asked_at: Cell<Micros>,
    /// Stays on a sentinel that answers, so a silent one costs its wait once.
    turn: Cell<usize>,
}

pub struct Sentinels<'a> {
    pub addresses: &'a [Address],
    pub service: &'a [u8],
    pub handshake: Handshake<'a>,
    pub watch: &'a Watch,
}

impl Sentinels<'_> {
    pub fn primary(&self, budget: &mut Budget) -> Result<Address, Fault> {
        let watch = self.watch;
        let known = watch.primary.borrow().clone();
        let Some(known) = known else { return self.discover(budget) };
        let answer = if watch.is_doubted.take() {
            self.discover(budget)
        } else if time::monotonic_now() >= watch.asked_at.get() + ASK_AGAIN_AFTER
            && !self.handshake.lookups.is_one_slow()
        {
            self.ask_next(&mut budget.on_the_side())
        } else {
            return Ok(known);
        };
        // A primary serves on without its sentinels.
        watch.asked_at.set(time::monotonic_now());
        Ok(answer.unwrap_or(known))
    }

    /// The primary failed: the next call asks again, and asks another sentinel in case this one is behind.
    pub fn doubt(&self) {
        self.watch.is_doubted.set(true);
        self.watch.turn.update(|turn| turn + 1);
    }

    fn discover(&self, budget: &mut Budget) -> Result<Address, Fault> {
        let mut left = self.addresses.len() as u64;
        loop {
            match budget.with_share((left + 1).min(4), |budget| self.ask_next(budget)) {
                Err(_) if left > 1 => left -= 1,
                answer => return answer,
            }
        }
    }

    fn ask_next(&self, budget: &mut Budget) -> Result<Address, Fault> {
        let watch = self.watch;
        let sentinel = &self.addresses[watch.turn.get() % self.addresses.len()];
        let mut command = redis::cmd("SENTINEL");
        command.arg("GET-MASTER-ADDR-BY-NAME").arg(self.service);
        let answer = pool::ask(sentinel, self.handshake, budget, &command).and_then(|reply| {
            redis::from_redis_value(reply)
                .map_err(|_| Fault::wrong(Setting::Discovery, "it knows no service of that name"))
        });
        let (host, port): (String, u16) = answer.map_err(|fault| {
            watch.turn.update(|turn| turn + 1);
            let fault = fault.blaming(Setting::Discovery).within(format_args!("sentinel {sentinel}"));
            match fault.kind {
                Kind::Wrong(Setting::Login) => fault.taken_as(Kind::Wrong(Setting::SentinelLogin)),
                Kind::Wrong(_) | Kind::NotTried => fault,
                _ => fault.taken_as(Kind::Unavailable),
            }
        })?;

        let primary = sentinel.neighbour(&host, port);
        pool::keep_only(self.handshake.identity, |address| address == sentinel || *address == primary);
        watch.primary.replace(Some(primary.clone()));
        watch.asked_at.set(time::monotonic_now());
        Ok(primary)
    }
}
