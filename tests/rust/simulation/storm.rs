//! Seeded calls and mishaps, with calm spells in which every debt has to be paid.

use fastrand::Rng;
use weir::algorithm::Rule;
use weir::time::{MILLISECOND, Micros, SECOND, TEN_YEARS, seconds};

use super::network::Mishap;
use super::worker::{Call, Definition};
use super::world::{WORKERS_ON_A_HOST, Worker, World};

// The places of the limits among the definitions.
pub const AMPLE: usize = 0;
pub const TIGHT: usize = 1;
const LOGIN: usize = 2;
const LEASED: usize = 3;
pub const SLOTS: usize = 4;
pub const OTHER_TRAFFIC: usize = 5;

const STORMS: usize = 5;
const STEPS_FOR_A_HOST: usize = 300;

/// A run lasts some minutes.
pub fn definitions(seed: u64, window: Micros) -> Vec<Definition> {
    let (mut random, ends) = (Rng::with_seed(!seed), window < TEN_YEARS);
    let mut any_rule = |limit: i64| match random.u8(..if ends { 6 } else { 4 }) {
        0 => Rule::sliding_log(limit, seconds(window)),
        1 => Rule::sliding_counter(limit, seconds(window)),
        2 => Rule::fixed_window(limit, seconds(window), true),
        3 => Rule::token_bucket(limit, limit as f64 / seconds(window.min(TEN_YEARS / 10))),
        4 => Rule::fixed_window(limit, seconds(window), false),
        _ => Rule::calendar(limit),
    };
    let [ample, tight, login, leased] = if ends { [1500, 50, 4, 100] } else { [20_000, 150, 8, 400] };
    vec![
        Definition { locks_out: true, ..Definition::plain("ample", any_rule(ample)) },
        Definition { locks_out: true, ..Definition::plain("tight", any_rule(tight)) },
        Definition { locks_out: true, ..Definition::plain("login", any_rule(login)) },
        Definition { is_leased: true, ..Definition::plain("leased", any_rule(leased)) },
        Definition::plain("slots", Rule::slots(3, 36_000.0)),
        Definition::plain("other", any_rule(1)),
    ]
}

impl World {
    pub fn weather_storms(mut self, kills: bool) {
        for _ in 0..STORMS {
            (0..STEPS_FOR_A_HOST * self.hosts()).for_each(|_| self.step(kills));
            self.calm_down();
        }
        for worker in self.living() {
            while let Some(ticket) = self.workers[worker].tickets.pop() {
                if self.tickets[ticket].contains(&SLOTS) {
                    self.make(worker, Call::Refund { ticket });
                }
            }
        }
        while !self.delayed.is_empty() {
            self.deliver_a_delayed_message();
        }
        self.calm_down();
    }

    /// Redis answers every call in time. The hosts serve only another key, and soon it holds what the accounts say.
    fn calm_down(&mut self) {
        self.set_loss(0);
        self.living().into_iter().for_each(|worker| _ = self.finish(worker));
        self.pass_time(SECOND);
        for host in 0..self.hosts() {
            for limit in [OTHER_TRAFFIC, LEASED, OTHER_TRAFFIC, OTHER_TRAFFIC] {
                let outcome = self.make(host * WORKERS_ON_A_HOST, Call::Peek { limit });
                assert!(!outcome.is_degraded, "{}: Redis is back, and a call is degraded", self.name);
            }
        }
        for limit in 0..self.accounts.len() {
            let (outcome, account) = (self.watch(Call::Peek { limit }), &mut self.accounts[limit]);
            let problem = account.check(outcome.used, !outcome.is_allowed).err();
            assert_eq!(problem, None, "{}: {:?}", self.name, account.definition);
            account.note_all_paid();
        }
    }

    fn step(&mut self, kills: bool) {
        let living = self.living();
        let worker = living[self.random.usize(..living.len())];
        let host = self.workers[worker].host;
        match self.random.u16(..600) {
            0..12 => self.sites[host].loss = *self.random.choice(&[0, 0, 15, 50, 100]).unwrap(),
            12..25 if !self.delayed.is_empty() => self.deliver_a_delayed_message(),
            25 if kills && self.may_kill(worker) => {
                self.meet(worker, Mishap::Delayed);
                self.workers[worker].is_dead = true;
            }
            26..60 => {
                let longest = if self.random.u8(..8) == 0 { 30 * SECOND } else { 900 * MILLISECOND };
                let span = self.random.u64(..longest) / self.hosts() as u64;
                self.pass_time(span);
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
        if !tickets.is_empty() && self.random.u8(..5) < 2 {
            let index = self.random.usize(..tickets.len());
            // Slots are few, so they must not be kept for long.
            let index = tickets.iter().position(|&ticket| self.tickets[ticket].contains(&SLOTS)).unwrap_or(index);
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
        let (limits, cost): (&[_], _) = match self.random.u8(..24) {
            0..2 => return Call::Unblock { limit: *self.random.choice(&[AMPLE, SLOTS, OTHER_TRAFFIC]).unwrap() },
            2 => return Call::Reset { limit: LOGIN },
            3 => return Call::Peek { limit: self.random.usize(..OTHER_TRAFFIC) },
            4..6 => (&[LOGIN], 1),
            6..8 => (&[TIGHT], self.random.u64(1..10)),
            8..11 => (&[SLOTS], 1),
            11 => (&[AMPLE, SLOTS], 1),
            12 => (&[AMPLE, TIGHT], self.random.u64(1..10)),
            // A second worker could wait for the first's renewal, and so neither send nor finish.
            16.. if !self.workers.iter().any(|other| other.host == host && may_renew(other)) => (&[LEASED], 1),
            _ => (&[AMPLE], self.random.u64(1..40)),
        };
        self.attempt(limits, cost)
    }

    /// It dies in mid-call. Each host's first worker lives on.
    fn may_kill(&self, index: usize) -> bool {
        let worker = &self.workers[index];
        !index.is_multiple_of(WORKERS_ON_A_HOST) && worker.call.is_some() && !may_renew(worker)
    }
}

fn may_renew(worker: &Worker) -> bool {
    matches!(&worker.call, Some(Call::Attempt { limits, .. }) if limits[0] == LEASED)
}
