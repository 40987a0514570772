//! One seed's hosts, workers and messages, and the choice of what happens next.

use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use fastrand::Rng;
use weir::algorithm::Rule;
use weir::backend::Action;
use weir::time::{TEN_YEARS, seconds};

use super::account::Account;
use super::network::{self, Event, LOST, Message, Mishap, REFUSAL};
use super::worker::{self, Call, Definition, Outcome};
use crate::host::Host;
use crate::relay::exchange;
use crate::server::RedisServer;

const WORKERS_ON_A_HOST: usize = 4;

// The places of the limits among the definitions.
const AMPLE: usize = 0;
const TIGHT: usize = 1;
const LOGIN: usize = 2;
const LEASED: usize = 3;
const SLOTS: usize = 4;
const OTHER_TRAFFIC: usize = 5;

pub struct World<'a> {
    name: String,
    random: Rng,
    mishaps: &'static [Mishap],
    kills: bool,
    redis: &'a RedisServer,
    to_redis: UnixStream,
    events: Receiver<Event>,
    hosts: Vec<Host>,
    /// For each host, how many of a hundred messages meet a mishap.
    loss: Vec<u8>,
    workers: Vec<Worker>,
    accounts: Vec<Account>,
    /// Each ticket's limits.
    tickets: Vec<Vec<usize>>,
    delayed: Vec<Delayed>,
}

struct Worker {
    host: usize,
    calls: Sender<Call>,
    call: Option<Call>,
    /// The message that it waits on, and the reply if Redis has run it.
    message: Option<Message>,
    reply: Option<Vec<u8>>,
    /// Each account's, when it sent that message.
    activity: Vec<u64>,
    /// The admissions that it may still change.
    tickets: Vec<usize>,
    is_dead: bool,
}

struct Delayed {
    command: Vec<u8>,
    of: Call,
}

/// Nothing ages out in a run, so the accounts need no clock.
fn definitions(random: &mut Rng) -> Vec<Definition> {
    let window = seconds(TEN_YEARS);
    let mut any_rule = |limit: i64| match random.u8(..4) {
        0 => Rule::sliding_log(limit, window),
        1 => Rule::sliding_counter(limit, window),
        2 => Rule::fixed_window(limit, window, true),
        _ => Rule::token_bucket(limit, limit as f64 / window * 10.0),
    };
    let plain = |name, rule: Result<_, _>| Definition { name, rule: rule.unwrap(), locks_out: false, is_leased: false };
    vec![
        Definition { locks_out: true, ..plain("ample", any_rule(20_000)) },
        Definition { locks_out: true, ..plain("tight", any_rule(150)) },
        Definition { locks_out: true, ..plain("login", any_rule(8)) },
        Definition { is_leased: true, ..plain("leased", any_rule(400)) },
        plain("slots", Rule::slots(3, 3600.0)),
        plain("other", any_rule(1)),
    ]
}

impl<'a> World<'a> {
    pub fn new(
        redis: &'a RedisServer,
        name: String,
        seed: u64,
        host_count: usize,
        mishaps: &'static [Mishap],
        kills: bool,
    ) -> Self {
        let (mut random, (sender, events)) = (Rng::with_seed(seed), channel());
        let (definitions, hosts) = (definitions(&mut random), Vec::from_iter((0..host_count).map(|_| Host::new())));
        let mut workers = Vec::new();
        for (host, Host(folder)) in hosts.iter().enumerate() {
            let url = network::listen(folder, sender.clone());
            workers.extend((0..WORKERS_ON_A_HOST).map(|_| Worker {
                host,
                calls: worker::start(folder.clone(), url.clone(), name.clone(), definitions.clone(), sender.clone()),
                call: None,
                message: None,
                reply: None,
                activity: Vec::new(),
                tickets: Vec::new(),
                is_dead: false,
            }));
        }
        Self {
            name,
            random,
            mishaps,
            kills,
            redis,
            to_redis: UnixStream::connect(&redis.socket).unwrap(),
            events,
            loss: vec![0; host_count],
            hosts,
            workers,
            accounts: definitions.into_iter().map(Account::new).collect(),
            tickets: Vec::new(),
            delayed: Vec::new(),
        }
    }

    pub fn run(mut self, steps: usize) {
        (0..steps * self.hosts.len()).for_each(|_| self.step());
        self.loss.fill(0);
        for worker in self.living() {
            self.finish(worker);
            while let Some(ticket) = self.workers[worker].tickets.pop() {
                if self.tickets[ticket].contains(&SLOTS) {
                    self.make(worker, Call::Refund { ticket });
                }
            }
        }
        self.on_each_host(Call::Unblock { limit: OTHER_TRAFFIC });
        self.on_each_host(Call::Peek { limit: LEASED });
        self.await_the_truth();
        while !self.delayed.is_empty() {
            self.deliver_a_delayed_message();
        }
        self.await_the_truth();
        self.hosts.iter().for_each(|host| network::stop_listening(&host.0));
    }

    /// Every slot is taken. One is released, and another worker takes it while the release's reply is on its way. Then
    /// that reply is lost, and Redis with it.
    pub fn release_a_slot_with_a_late_reply(mut self) {
        let take_a_slot = |world: &mut Self, worker| {
            world.tickets.push(vec![SLOTS]);
            world.make(worker, Call::Attempt { ticket: world.tickets.len() - 1, limits: vec![SLOTS], cost: 1 });
        };
        (0..3).for_each(|_| take_a_slot(&mut self, 0));
        self.begin(0, Call::Refund { ticket: 0 });
        self.move_message(0);
        take_a_slot(&mut self, 1);
        self.workers[0].reply = Some(LOST[1].to_vec());
        self.loss.fill(100);
        self.finish(0);
        take_a_slot(&mut self, 2);
        assert_eq!([1, 2].map(|worker| self.workers[worker].tickets.len()), [1, 0]);
        network::stop_listening(&self.hosts[0].0);
    }

    /// A refund finds Redis gone while a reply that still has its charge is on its way.
    pub fn refund_before_a_late_reply(mut self) {
        let attempt = |world: &mut Self, worker, cost| {
            world.tickets.push(vec![TIGHT]);
            world.begin(worker, Call::Attempt { ticket: world.tickets.len() - 1, limits: vec![TIGHT], cost });
        };
        attempt(&mut self, 0, 100);
        self.finish(0);
        attempt(&mut self, 1, 10);
        self.move_message(1);
        self.loss.fill(100);
        self.make(0, Call::Refund { ticket: 0 });
        self.finish(1);
        for (worker, cost) in [(2, 140), (3, 1)] {
            attempt(&mut self, worker, cost);
            self.finish(worker);
        }
        assert_eq!([2, 3].map(|worker| self.workers[worker].tickets.len()), [1, 0], "{}", self.name);
        network::stop_listening(&self.hosts[0].0);
    }

    /// The hosts serve only another key, until Redis holds what the accounts say.
    fn await_the_truth(&mut self) {
        let (observer, deadline) = (Host::new(), Instant::now() + Duration::from_secs(5));
        let definitions: Vec<_> = self.accounts.iter().map(|account| account.definition).collect();
        let limiters = worker::limiters(&observer.0, &self.redis.url(), &self.name, &definitions);
        loop {
            self.on_each_host(Call::Peek { limit: OTHER_TRAFFIC });
            let problem = |(limit, account): (usize, &Account)| {
                let decision = worker::decide(&limiters, &[limit], 0, Action::Peek);
                let problem = account.check_end(decision.verdict().used as u64, !decision.is_allowed()).err()?;
                Some(format!("{:?}: {problem}", account.definition))
            };
            let problems: Vec<_> = self.accounts.iter().enumerate().filter_map(problem).collect();
            if problems.is_empty() {
                return;
            }
            assert!(Instant::now() < deadline, "{}: {problems:#?}", self.name);
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    fn step(&mut self) {
        let living = self.living();
        let worker = living[self.random.usize(..living.len())];
        let host = self.workers[worker].host;
        match self.random.u16(..600) {
            0..10 => self.loss[host] = *self.random.choice(&[0, 0, 0, 15, 50, 100]).unwrap(),
            10..25 if !self.delayed.is_empty() => self.deliver_a_delayed_message(),
            25 if self.may_kill(worker) => {
                self.meet(worker, Mishap::Delayed);
                self.workers[worker].is_dead = true;
            }
            _ if self.workers[worker].call.is_some() => self.move_message(worker),
            _ => {
                let call = self.choose_call(worker);
                self.begin(worker, call);
            }
        }
    }

    fn choose_call(&mut self, worker: usize) -> Call {
        let (host, tickets) = (self.workers[worker].host, &self.workers[worker].tickets);
        if !tickets.is_empty() && self.random.bool() {
            let index = self.random.usize(..tickets.len());
            let (ticket, choice) = (tickets[index], self.random.u8(..6));
            if choice == 0 && self.tickets[ticket].contains(&SLOTS) {
                return Call::Extend { ticket };
            }
            self.workers[worker].tickets.swap_remove(index);
            return match self.tickets[ticket][..] {
                [AMPLE | TIGHT] if choice > 1 => Call::Settle { ticket, cost: self.random.u64(..12) },
                _ => Call::Refund { ticket },
            };
        }
        let (limits, cost) = match self.random.u8(..24) {
            0..2 => return Call::Unblock { limit: *self.random.choice(&[AMPLE, SLOTS, OTHER_TRAFFIC]).unwrap() },
            2 => return Call::Reset { limit: LOGIN },
            3 => return Call::Peek { limit: self.random.usize(..OTHER_TRAFFIC) },
            4..6 => (vec![LOGIN], 1),
            6..8 => (vec![TIGHT], self.random.u64(1..10)),
            8..11 => (vec![SLOTS], 1),
            11 => (vec![AMPLE, SLOTS], 1),
            12 => (vec![AMPLE, TIGHT], self.random.u64(1..10)),
            // A second worker could wait for the first's renewal, and so neither send nor finish.
            16.. if !self.workers.iter().any(|other| other.host == host && self.may_renew(other)) => (vec![LEASED], 1),
            _ => (vec![AMPLE], self.random.u64(1..40)),
        };
        self.tickets.push(limits.clone());
        Call::Attempt { ticket: self.tickets.len() - 1, limits, cost }
    }

    fn begin(&mut self, worker: usize, call: Call) {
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
        self.workers[worker].call = Some(call);
        self.let_run(worker);
    }

    fn end(&mut self, worker: usize, outcome: Outcome) {
        let (call, name) = (self.workers[worker].call.take().unwrap(), self.name.clone());
        match call {
            Call::Attempt { ticket, ref limits, .. } => {
                let may_deny = limits.iter().any(|&limit| self.accounts[limit].may_deny());
                assert!(outcome.is_allowed || may_deny, "{name}: an honest client is denied in {call:?}");
                self.book(ticket, |account| {
                    let problem = account.end_attempt(ticket, outcome).err();
                    assert_eq!(problem, None, "{name}: {:?}", account.definition);
                });
                // Most leased calls are never changed, so that slices run out.
                let is_kept = outcome.is_allowed && (limits[0] != LEASED || self.random.u8(..8) == 0);
                self.workers[worker].tickets.extend(is_kept.then_some(ticket));
            }
            Call::Settle { ticket, cost } => self.book(ticket, |account| account.end_change(ticket, cost)),
            Call::Refund { ticket } => self.book(ticket, |account| account.end_change(ticket, 0)),
            Call::Extend { .. } => assert!(outcome.is_allowed, "{name}: a hold was lost"),
            _ => self.note_reset(&call),
        }
    }

    /// Takes a worker's message to Redis, or the reply back, unless it meets a mishap.
    fn move_message(&mut self, index: usize) {
        let is_lost = self.random.u8(..100) < self.loss[self.workers[index].host];
        let worker = &mut self.workers[index];
        let reply = match worker.reply.take() {
            Some(reply) => reply,
            None if is_lost => {
                let mishap = *self.random.choice(self.mishaps).unwrap();
                self.meet(index, mishap);
                if mishap == Mishap::Refused { REFUSAL } else { LOST[usize::from(self.random.bool())] }.to_vec()
            }
            None => {
                worker.reply = Some(exchange(&mut self.to_redis, &worker.message.as_ref().unwrap().command));
                let call = worker.call.clone().unwrap();
                return self.note_reset(&call);
            }
        };
        for (account, &activity) in self.accounts.iter_mut().zip(&self.workers[index].activity) {
            account.end_flight(activity);
        }
        self.workers[index].message.take().unwrap().answer(&reply);
        self.let_run(index);
    }

    fn meet(&mut self, index: usize, mishap: Mishap) {
        let worker = &self.workers[index];
        let (command, call) = (worker.message.as_ref().unwrap().command.clone(), worker.call.clone().unwrap());
        match mishap {
            Mishap::Refused => return,
            Mishap::Delayed if worker.reply.is_none() => self.delayed.push(Delayed { command, of: call.clone() }),
            Mishap::ReplyDropped => drop(exchange(&mut self.to_redis, &command)),
            _ => {}
        }
        match call {
            Call::Attempt { ticket, .. } | Call::Settle { ticket, .. } | Call::Refund { ticket } => {
                self.book(ticket, |account| account.doubt(ticket));
            }
            Call::Peek { limit } => self.accounts[limit].doubt_slice(),
            _ => self.note_reset(&call),
        }
    }

    fn deliver_a_delayed_message(&mut self) {
        let message = self.delayed.swap_remove(self.random.usize(..self.delayed.len()));
        exchange(&mut self.to_redis, &message.command);
        self.note_reset(&message.of);
    }

    fn let_run(&mut self, worker: usize) {
        match self.events.recv_timeout(Duration::from_secs(60)).expect("the worker is stuck") {
            Event::Sent(message) => {
                self.workers[worker].activity = self.accounts.iter().map(|account| account.activity).collect();
                self.workers[worker].message = Some(message);
            }
            Event::Finished(outcome) => self.end(worker, outcome),
            Event::Panicked => panic!("{}: a worker has panicked", self.name),
        }
    }

    fn make(&mut self, worker: usize, call: Call) {
        self.begin(worker, call);
        self.finish(worker);
    }

    fn finish(&mut self, worker: usize) {
        while self.workers[worker].call.is_some() {
            self.move_message(worker);
        }
    }

    fn on_each_host(&mut self, call: Call) {
        (0..self.hosts.len()).for_each(|host| self.make(host * WORKERS_ON_A_HOST, call.clone()));
    }

    fn note_reset(&mut self, call: &Call) {
        if let Call::Reset { limit } = *call {
            self.accounts[limit].reset();
        }
    }

    fn book(&mut self, ticket: usize, mut entry: impl FnMut(&mut Account)) {
        self.tickets[ticket].iter().for_each(|&limit| entry(&mut self.accounts[limit]));
    }

    /// It dies in mid-call. Each host's first worker lives on.
    fn may_kill(&self, index: usize) -> bool {
        let worker = &self.workers[index];
        self.kills && !index.is_multiple_of(WORKERS_ON_A_HOST) && worker.call.is_some() && !self.may_renew(worker)
    }

    fn may_renew(&self, worker: &Worker) -> bool {
        matches!(&worker.call, Some(Call::Attempt { limits, .. }) if limits[0] == LEASED)
    }

    fn living(&self) -> Vec<usize> {
        (0..self.workers.len()).filter(|&index| !self.workers[index].is_dead).collect()
    }
}
