//! One seed's hosts, workers and messages: how a call runs, and what is checked as it does.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use fastrand::Rng;
use weir::time::{MILLISECOND, Micros, SECOND};

use super::account::Account;
use super::ageing::HOUR;
use super::clock::Clock;
use super::network::{self, Event, LOST, Message, Mishap, REFUSAL};
use super::server::Server;
use super::worker::{self, Call, Definition, Outcome};
use crate::bound::START;
use crate::host::Host;
use crate::server::RedisServer;

pub const WORKERS_ON_A_HOST: usize = 4;
/// A host probes once in this time, and has as long again to be rid of its fallback.
const RECOVERY: Micros = SECOND;

pub struct Setup {
    pub name: String,
    pub seed: u64,
    pub hosts: usize,
    pub round_trip: Micros,
    pub mishaps: &'static [Mishap],
    pub definitions: Vec<Definition>,
}

pub struct World {
    pub name: String,
    pub random: Rng,
    pub clock: &'static Clock,
    pub mishaps: &'static [Mishap],
    /// The last only watches, and is next to Redis.
    pub sites: Vec<Site>,
    pub workers: Vec<Worker>,
    pub accounts: Vec<Account>,
    /// Each ticket's limits.
    pub tickets: Vec<Vec<usize>>,
    pub delayed: Vec<Delayed>,
    server: Server,
    events: Receiver<Event>,
    deadlines: Receiver<Micros>,
}

/// A host, and its way to Redis.
pub struct Site {
    /// How many of a hundred messages meet a mishap.
    pub loss: u8,
    host: Host,
    round_trip: Micros,
    last_mishap: Micros,
    /// When it first sent a message once a probe was due after that.
    healed_at: Option<Micros>,
}

pub struct Worker {
    pub host: usize,
    pub call: Option<Call>,
    pub flight: Option<Flight>,
    /// The admissions that it may still change.
    pub tickets: Vec<usize>,
    pub is_dead: bool,
    calls: Sender<Call>,
    began_at: Micros,
    outcome: Outcome,
}

/// The message that a worker waits on.
pub struct Flight {
    /// Once its fate is settled.
    pub reply: Option<Vec<u8>>,
    message: Message,
    answered_at: Micros,
    deadline: Micros,
    has_met_mishap: bool,
    /// Each account's, when it was sent.
    activity: Vec<u64>,
}

pub struct Delayed {
    command: Vec<u8>,
    of: Call,
}

impl World {
    pub fn new(redis: &RedisServer, setup: Setup) -> Self {
        let Setup { name, seed, hosts, round_trip, mishaps, definitions } = setup;
        let (mut random, (sender, events)) = (Rng::with_seed(seed), channel());
        // A calendar's period ends early in the run.
        let (clock, deadlines) = Clock::new(START.next_multiple_of(HOUR) - random.u64(30 * SECOND..150 * SECOND));
        let (mut sites, mut workers) = (Vec::new(), Vec::new());
        for index in 0..=hosts {
            let (round_trip, count) = if index < hosts { (round_trip, WORKERS_ON_A_HOST) } else { (0, 1) };
            let site = Site { loss: 0, host: Host::new(), round_trip, last_mishap: 0, healed_at: None };
            let url = network::listen(&site.host.0, sender.clone());
            workers.extend((0..count).map(|_| Worker {
                host: index,
                call: None,
                flight: None,
                tickets: Vec::new(),
                is_dead: false,
                calls: worker::start(&site.host.0, &url, &name, &definitions, clock, sender.clone()),
                began_at: 0,
                outcome: Outcome::default(),
            }));
            sites.push(site);
        }
        let accounts = definitions.into_iter().map(|definition| Account::new(definition, clock)).collect();
        let (server, tickets, delayed) = (Server::new(redis, clock), Vec::new(), Vec::new());
        Self { name, random, clock, mishaps, sites, workers, accounts, tickets, delayed, server, events, deadlines }
    }

    pub fn hosts(&self) -> usize {
        self.sites.len() - 1
    }

    pub fn set_loss(&mut self, loss: u8) {
        let hosts = self.hosts();
        self.sites[..hosts].iter_mut().for_each(|site| site.loss = loss);
    }

    pub fn attempt(&mut self, limits: &[usize], cost: u64) -> Call {
        self.tickets.push(limits.to_vec());
        Call::Attempt { ticket: self.tickets.len() - 1, limits: limits.to_vec(), cost }
    }

    pub fn make(&mut self, worker: usize, call: Call) -> Outcome {
        self.begin(worker, call);
        self.finish(worker)
    }

    /// Makes a call from a host that knows nothing but what Redis holds.
    pub fn watch(&mut self, call: Call) -> Outcome {
        self.make(self.workers.len() - 1, call)
    }

    pub fn begin(&mut self, worker: usize, call: Call) {
        self.clock.tick();
        self.tell(worker, &call);
        let host = self.workers[worker].host;
        match call {
            Call::Attempt { ticket, cost, .. } => {
                self.book(ticket, |account| account.begin_attempt(ticket, host, cost))
            }
            Call::Settle { ticket, cost } => self.book(ticket, |account| account.begin_change(ticket, cost)),
            Call::Refund { ticket } => self.book(ticket, |account| account.begin_change(ticket, 0)),
            _ => self.note_reset(&call),
        }
        self.workers[worker].calls.send(call.clone()).unwrap();
        (self.workers[worker].call, self.workers[worker].began_at) = (Some(call), self.clock.now());
        self.let_run(worker);
    }

    pub fn finish(&mut self, worker: usize) -> Outcome {
        while self.workers[worker].call.is_some() {
            self.move_message(worker);
        }
        self.workers[worker].outcome
    }

    pub fn pass_time(&mut self, span: Micros) {
        self.pass_until(self.clock.now() + span);
    }

    /// The messages that are due meanwhile are answered at their times.
    fn pass_until(&mut self, end: Micros) {
        loop {
            let due = |index: usize| Some((self.workers[index].flight.as_ref()?.answered_at, index));
            match self.living().into_iter().filter_map(due).min() {
                Some((time, worker)) if time < end => self.move_message(worker),
                _ => return self.clock.advance_to(end),
            }
        }
    }

    /// Takes a worker's message to Redis unless it meets a mishap, or else brings the reply back.
    pub fn move_message(&mut self, index: usize) {
        let worker = &self.workers[index];
        let (flight, host) = (worker.flight.as_ref().unwrap(), worker.host);
        if flight.reply.is_some() {
            if flight.answered_at > self.clock.now() {
                self.pass_until(flight.answered_at);
            }
            self.answer(index);
        } else if self.random.u8(..100) < self.sites[host].loss {
            let mishap = *self.random.choice(self.mishaps).unwrap();
            self.meet(index, mishap);
        } else {
            self.tell(index, format_args!("Redis runs {} bytes", flight.message.command.len()));
            let (reply, call) = (self.server.run(&flight.message.command), worker.call.clone());
            self.workers[index].flight.as_mut().unwrap().reply = Some(reply);
            self.note_reset(&call.unwrap());
        }
    }

    /// For a message that Redis has run, only its reply can be lost.
    pub fn meet(&mut self, index: usize, mishap: Mishap) {
        self.tell(index, mishap);
        let worker = &mut self.workers[index];
        let (flight, call) = (worker.flight.as_mut().unwrap(), worker.call.clone().unwrap());
        let command = flight.message.command.clone();
        match mishap {
            _ if flight.reply.is_some() => {}
            Mishap::Delayed => self.delayed.push(Delayed { command, of: call.clone() }),
            Mishap::ReplyDropped => drop(self.server.run(&command)),
            Mishap::Refused | Mishap::Dropped => {}
        }
        flight.has_met_mishap = true;
        self.sites[worker.host].note_mishap(self.clock.now());
        if mishap == Mishap::Refused {
            flight.reply = Some(REFUSAL.to_vec());
            return;
        }
        flight.reply = Some(self.random.choice(LOST).unwrap().to_vec());
        if self.mishaps.len() == 1 || self.random.bool() {
            flight.answered_at = flight.deadline;
        }
        for account in self.accounts.iter_mut().filter(|account| flight.pays(&account.definition)) {
            account.doubt_payment(worker.host);
        }
        match call {
            Call::Attempt { ticket, .. } | Call::Settle { ticket, .. } | Call::Refund { ticket } => {
                self.book(ticket, |account| account.doubt(ticket));
            }
            Call::Peek { limit } => self.accounts[limit].doubt_slice(None),
            _ => self.note_reset(&call),
        }
    }

    pub fn deliver_a_delayed_message(&mut self) {
        let message = self.delayed.swap_remove(self.random.usize(..self.delayed.len()));
        self.server.run(&message.command);
        match message.of {
            Call::Attempt { ticket, .. } | Call::Settle { ticket, .. } => {
                self.book(ticket, |account| account.run_late(ticket));
            }
            call => self.note_reset(&call),
        }
    }

    /// Without the one that watches.
    pub fn living(&self) -> Vec<usize> {
        (0..self.workers.len() - 1).filter(|&index| !self.workers[index].is_dead).collect()
    }

    fn answer(&mut self, index: usize) {
        let flight = self.workers[index].flight.take().unwrap();
        for (account, &activity) in self.accounts.iter_mut().zip(&flight.activity) {
            account.end_flight(activity);
        }
        if flight.has_met_mishap {
            self.sites[self.workers[index].host].note_mishap(self.clock.now());
        }
        self.clock.tick();
        flight.message.answer(&flight.reply.unwrap());
        self.let_run(index);
    }

    fn let_run(&mut self, worker: usize) {
        const PATIENCE: Duration = Duration::from_secs(60);
        match self.events.recv_timeout(PATIENCE).expect("the worker is stuck") {
            Event::Sent(message) => {
                let deadline = self.deadlines.recv_timeout(PATIENCE).expect("the worker waits for no reply");
                self.take_off(worker, message, deadline);
            }
            Event::Finished(outcome) => self.end(worker, outcome),
            Event::Panicked => panic!("{}: a worker has panicked", self.name),
        }
    }

    fn take_off(&mut self, index: usize, message: Message, deadline: Micros) {
        let (worker, now) = (&mut self.workers[index], self.clock.now());
        let site = &mut self.sites[worker.host];
        let (answered_at, left) = (now + site.round_trip, (deadline - now) / MILLISECOND);
        // A PING only looks into an error that has failed the call already.
        let is_ping = message.command.ends_with(b"\nPING\r\n");
        assert!(answered_at < deadline || is_ping, "{}: {:?} sends with {left} ms left", self.name, worker.call);
        if now >= site.last_mishap + RECOVERY {
            site.healed_at.get_or_insert(now);
        }
        let activity = self.accounts.iter().map(|account| account.activity).collect();
        worker.flight = Some(Flight { reply: None, message, answered_at, deadline, has_met_mishap: is_ping, activity });
    }

    fn end(&mut self, index: usize, outcome: Outcome) {
        self.tell(index, outcome);
        let (worker, name) = (&mut self.workers[index], self.name.clone());
        let call = worker.call.take().unwrap();
        worker.outcome = outcome;
        let has_recovered = self.sites[worker.host].healed_at.is_some_and(|time| time + RECOVERY < worker.began_at);
        assert!(!(outcome.is_degraded && has_recovered), "{name}: {call:?} is degraded long after the last mishap");
        match call {
            Call::Attempt { ticket, ref limits, .. } => {
                let may_deny = limits.iter().any(|&limit| self.accounts[limit].may_deny());
                assert!(outcome.is_allowed || may_deny, "{name}: an honest client is denied in {call:?}");
                self.book(ticket, |account| {
                    let problem = account.end_attempt(ticket, outcome).err();
                    assert_eq!(problem, None, "{name}: {:?}", account.definition);
                });
                // Most leased calls are never changed, so that slices run out.
                let is_kept = !self.accounts[limits[0]].definition.is_leased || self.random.u8(..8) == 0;
                self.workers[index].tickets.extend((outcome.is_allowed && is_kept).then_some(ticket));
            }
            Call::Settle { ticket, cost } => self.book(ticket, |account| account.end_change(ticket, cost)),
            Call::Refund { ticket } => self.book(ticket, |account| account.end_change(ticket, 0)),
            Call::Extend { .. } => assert!(outcome.is_allowed, "{name}: a hold was lost"),
            _ => self.note_reset(&call),
        }
    }

    fn tell(&self, worker: usize, event: impl std::fmt::Debug) {
        if std::env::var_os("WEIR_SEED").is_some() {
            println!("{} ms, worker {worker}: {event:?}", self.clock.now() / MILLISECOND);
        }
    }

    fn note_reset(&mut self, call: &Call) {
        if let Call::Reset { limit } = *call {
            self.accounts[limit].reset();
        }
    }

    fn book(&mut self, ticket: usize, mut entry: impl FnMut(&mut Account)) {
        self.tickets[ticket].iter().for_each(|&limit| entry(&mut self.accounts[limit]));
    }
}

impl Flight {
    /// Whether it names a watermark of this limit's key.
    pub fn pays(&self, limit: &Definition) -> bool {
        String::from_utf8_lossy(&self.message.command).contains(&format!("@{}\x1fpaid:", limit.name))
    }
}

impl Site {
    fn note_mishap(&mut self, now: Micros) {
        (self.last_mishap, self.healed_at) = (now, None);
    }
}

impl Drop for World {
    fn drop(&mut self) {
        self.sites.iter().for_each(|site| network::stop_listening(&site.host.0));
    }
}
