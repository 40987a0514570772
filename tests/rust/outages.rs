//! Interleaves calls and faults, and holds what is admitted to the bounds in docs/reference/guarantees.md.

use std::rc::Rc;

use fastrand::Rng;
use weir::backend::Action;
use weir::failure::Failure;
use weir::limiter::{self, Decision, Limiter, Part};
use weir::time::SECOND;

use crate::bound::{ALGORITHMS, Bound, START};
use crate::history::Kind;
use crate::host::Host;
use crate::relay::{Fault, Relay};
use crate::server::RedisServer;

const FAULTS: [Fault; 3] = [Fault::Refusing, Fault::LosingReplies, Fault::Delaying];
const WINDOW: u64 = 60 * SECOND;

/// A host, and its own way to Redis.
pub struct Site {
    pub relay: Relay,
    host: Host,
}

pub struct Client<'a> {
    pub site: &'a Site,
    limiter: Rc<Limiter>,
    key: String,
}

impl Site {
    pub fn new(redis: &RedisServer) -> Self {
        let host = Host::new();
        Self { relay: Relay::new(&host.0, &redis.socket), host }
    }

    pub fn client(&self, bound: &Bound, key: impl ToString, lease_seconds: f64) -> Client<'_> {
        let limiter = bound.limiter(self.host.store(&self.relay.url), lease_seconds);
        let client = Client { site: self, limiter, key: key.to_string() };
        client.set(Fault::None);
        client
    }
}

impl Client<'_> {
    pub fn call(&self, action: Action, now: u64, cost: u64) -> Decision {
        limiter::decide(&[Part::new(&self.limiter, self.key.as_bytes(), cost)], action, Some(now)).unwrap()
    }

    pub fn set(&self, fault: Fault) {
        self.site.relay.set(fault);
        if fault == Fault::None {
            // Closes the breaker, which would otherwise wait a real second.
            self.ping().unwrap();
        }
    }

    pub fn ping(&self) -> Result<(), Failure> {
        self.limiter.store().ping()
    }

    /// Now and then, starts or ends one of these faults.
    pub fn disturb(&self, random: &mut Rng, faults: &[Fault], one_in: u32) {
        if random.u32(..one_in) == 0 {
            self.set(if random.bool() { Fault::None } else { *random.choice(faults).unwrap() });
        }
    }
}

#[test]
fn one_host_gets_at_most_the_limit_and_redis_is_charged_for_it() {
    let redis = RedisServer::start();
    let site = Site::new(&redis);
    for (kind, seed) in ALGORITHMS.into_iter().flat_map(|kind| (0..12).map(move |seed| (kind, seed))) {
        let random = &mut Rng::with_seed(seed);
        let mut bound = Bound::new(kind, random.u64(3..60), WINDOW);
        let (client, mut now, mut stood_in) = (site.client(&bound, seed, 0.0), START, 0);
        for step in 0..400 {
            client.disturb(random, &FAULTS, 12);
            let stride = if random.u8(..30) == 0 { 30 } else { 2 };
            now += random.u64(..stride * WINDOW / bound.limit);
            let (cost, context) = (random.u64(1..4), format!("{kind:?} seed {seed} step {step}"));
            let decision = client.call(Action::Attempt, now, cost);
            if decision.is_allowed() && random.u8(..8) == 0 {
                decision.refund();
            } else if decision.is_allowed() {
                assert!(bound.admit(now, cost), "one too many: {context}");
                stood_in += u64::from(decision.is_degraded());
            } else if !decision.is_degraded() {
                assert!(decision.verdict().used as u64 >= bound.used(now), "a debt was lost: {context}");
            }
        }
        assert!(stood_in > 0, "{kind:?} seed {seed} never met a fault");
    }
}

#[test]
fn a_steady_client_at_three_quarters_is_never_denied() {
    let redis = RedisServer::start();
    let site = Site::new(&redis);
    for (kind, seed) in ALGORITHMS.into_iter().flat_map(|kind| (0..10).map(move |seed| (kind, seed))) {
        let random = &mut Rng::with_seed(seed);
        let bound = Bound::new(kind, 4 * random.u64(1..30), WINDOW);
        let (client, start, one_in) = (site.client(&bound, seed, 0.0), START + random.u64(..WINDOW), random.u32(2..80));
        for step in 0..500 {
            client.disturb(random, &[Fault::Refusing], one_in);
            let decision = client.call(Action::Attempt, start + step * WINDOW / (bound.limit / 4 * 3), 1);
            assert!(decision.is_allowed(), "{kind:?} seed {seed} step {step}: {:?}", decision.verdict());
        }
    }
}

#[test]
fn a_debt_that_is_sent_again_and_again_is_charged_once() {
    let redis = RedisServer::start();
    let site = Site::new(&redis);
    for kind in ALGORITHMS {
        let client = site.client(&Bound::new(kind, 100, WINDOW), "key", 0.0);
        client.set(Fault::Refusing);
        assert!(client.call(Action::Attempt, START, 40).is_allowed());
        for fault in [Fault::LosingReplies, Fault::Delaying, Fault::LosingReplies] {
            client.set(Fault::None);
            client.set(fault);
            assert!(client.call(Action::Peek, START, 1).is_degraded());
        }
        client.set(Fault::None);
        assert_eq!(client.call(Action::Peek, START, 1).verdict().used, 40, "{kind:?}");
    }
}

#[test]
fn no_host_of_three_grants_more_than_it_last_knew_to_remain() {
    let redis = RedisServer::start();
    let sites = [(); 3].map(|()| Site::new(&redis));
    for (kind, seed) in ALGORITHMS.into_iter().flat_map(|kind| (0..10).map(move |seed| (kind, seed))) {
        let random = &mut Rng::with_seed(seed);
        let (bound, mut now) = (Bound::new(kind, random.u64(10..60), WINDOW), START);
        let clients = sites.each_ref().map(|site| site.client(&bound, seed, 0.0));
        // Each admission's time and cost, and who knows of it: the three hosts, then Redis.
        let mut admissions: Vec<(u64, u64, [bool; 4])> = Vec::new();
        // For a bucket: what each host was last told to be in use, when, and what it has admitted since.
        let mut told: [Vec<(u64, u64)>; 3] = Default::default();
        for step in 0..500 {
            let (host, cost) = (random.usize(..3), random.u64(1..4));
            clients[host].disturb(random, &FAULTS, 8);
            now += random.u64(..2 * WINDOW / bound.limit);
            let decision = clients[host].call(Action::Attempt, now, cost);
            let reached_redis = !decision.is_degraded();
            if reached_redis {
                for (.., knows) in &mut admissions {
                    let is_known = knows[host] || knows[3];
                    (knows[host], knows[3]) = (is_known, is_known);
                }
                // Use is told rounded up.
                told[host] = vec![(now, (decision.verdict().used as u64).saturating_sub(1))];
            }
            if !decision.is_allowed() {
                continue;
            }
            let known = admissions.iter().filter(|(.., knows)| knows[host]).map(|&(time, cost, _)| (time, cost));
            let is_within = match kind {
                Kind::Bucket => reached_redis || bound.of(told[host].iter().copied()).admit(now, cost),
                _ => bound.of(known).admit(now, cost),
            };
            assert!(is_within, "{kind:?} seed {seed} step {step}: host {host}, {:?}", decision.verdict());
            admissions.push((now, cost, std::array::from_fn(|who| who == host || who == 3 && reached_redis)));
            told[host].extend((!reached_redis).then_some((now, cost)));
        }
    }
}

#[test]
fn slots_stay_within_the_limit_and_none_is_lost() {
    let redis = RedisServer::start();
    let site = Site::new(&redis);
    for seed in 0..20 {
        let random = &mut Rng::with_seed(seed);
        let bound = Bound::new(Kind::Slots, random.u64(1..25), WINDOW);
        let (client, mut now) = (site.client(&bound, seed, 0.0), START);
        let mut holds: Vec<(u64, u64, Decision)> = Vec::new();
        for step in 0..300 {
            client.disturb(random, &FAULTS, 10);
            now += random.u64(..WINDOW / 50);
            holds.retain(|&(ends_at, ..)| ends_at > now);
            let (cost, chosen) = (random.u64(1..3), random.usize(..holds.len().max(1)));
            match random.u8(..5) {
                0 | 1 if !holds.is_empty() => holds.swap_remove(chosen).2.release(),
                2 if !holds.is_empty() => {
                    assert!(holds[chosen].2.extend(Some(now)), "seed {seed} step {step}");
                    holds[chosen].0 = now + WINDOW;
                }
                _ => {
                    let decision = client.call(Action::Attempt, now, cost);
                    holds.extend(decision.is_allowed().then_some((now + WINDOW, cost, decision)));
                }
            }
            assert!(holds.iter().map(|(_, cost, _)| cost).sum::<u64>() <= bound.limit, "seed {seed} step {step}");
        }
        client.set(Fault::None);
        let held = holds.iter().map(|&(_, cost, _)| cost as i64).sum::<i64>();
        assert_eq!(client.call(Action::Peek, now, 1).verdict().used, held, "seed {seed}");
        limiter::release_all(|_| ());
    }
}
