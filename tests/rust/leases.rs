//! Holds leases and bookings to each algorithm's bound, by the times at which calls were admitted.

use fastrand::Rng;
use weir::backend::Action;
use weir::time::SECOND;

use crate::bound::{ALGORITHMS, Bound, START};
use crate::history::Kind;
use crate::outages::{Client, Site};
use crate::relay::Fault;
use crate::server::RedisServer;

const LIMIT: u64 = 2000;
const LEASE_SECONDS: f64 = 0.05;

fn calls_to_redis(sites: &[Site]) -> usize {
    sites.iter().map(|site| site.relay.calls()).sum()
}

/// Floods, trickles and pauses, so that slices are taken at one pace and spent at another. Returns the admissions.
fn play(clients: &[Client], bound: &mut Bound, random: &mut Rng, faults: &[Fault]) -> usize {
    let (mut now, mut admitted) = (START + random.u64(..SECOND), 0);
    for phase in 0..30 {
        let (calls, gap) =
            *random.choice(&[(900, 2), (400, 300), (60, 2000), (40, 10), (3, 30_000), (1, 2_000_000)]).unwrap();
        let hosts = random.usize(1..=clients.len());
        for call in 0..calls {
            now += random.u64(..gap);
            let (client, cost) = (&clients[random.usize(..hosts)], random.u64(1..3));
            if !faults.is_empty() {
                client.disturb(random, faults, 200);
            }
            if random.u16(..500) == 0 {
                client.call(Action::Peek, now, 1);
            }
            let decision = client.call(Action::Attempt, now, cost);
            if decision.is_allowed() && random.u8(..50) == 0 {
                decision.refund();
            } else if decision.is_allowed() {
                assert!(bound.admit(now, cost), "{:?}: one too many in phase {phase}, call {call}", bound.kind);
                admitted += 1;
            }
        }
    }
    admitted
}

#[test]
fn four_hosts_never_admit_one_too_many() {
    let redis = RedisServer::start();
    let sites = [(); 4].map(|()| Site::new(&redis));
    for (seed, kind) in (0..).zip(ALGORITHMS) {
        let mut bound = Bound::new(kind, LIMIT, SECOND);
        let clients = sites.each_ref().map(|site| site.client(&bound, seed, LEASE_SECONDS));
        assert!(play(&clients, &mut bound, &mut Rng::with_seed(seed), &[]) > LIMIT as usize);
    }
}

#[test]
fn one_host_keeps_the_bound_through_faults() {
    let redis = RedisServer::start();
    let site = Site::new(&redis);
    for (seed, kind) in (10..).zip(ALGORITHMS) {
        let mut bound = Bound::new(kind, LIMIT, SECOND);
        let clients = [site.client(&bound, seed, LEASE_SECONDS)];
        play(
            &clients,
            &mut bound,
            &mut Rng::with_seed(seed),
            &[Fault::Refusing, Fault::LosingReplies, Fault::Delaying],
        );
    }
}

/// The case that a slice charged only when it is taken gets wrong.
#[test]
fn a_slice_that_is_spent_late_counts_from_then() {
    let redis = RedisServer::start();
    let sites = [(); 2].map(|()| Site::new(&redis));
    for (kind, flood_after) in [(Kind::Log, SECOND), (Kind::Bucket, 49_000)] {
        let mut bound = Bound::new(kind, LIMIT, SECOND);
        let [early, other] = sites.each_ref().map(|site| site.client(&bound, "key", LEASE_SECONDS));
        let mut call = |client: &Client, after: u64, times: u64| {
            for _ in 0..times {
                let is_allowed = client.call(Action::Attempt, START + after, 1).is_allowed();
                assert!(!is_allowed || bound.admit(START + after, 1), "{kind:?}");
            }
        };
        call(&early, 0, 70);
        let before = calls_to_redis(&sites);
        call(&early, 49_000, 50);
        assert_eq!(calls_to_redis(&sites), before, "{kind:?} held no slice");
        call(&other, flood_after, LIMIT + 100);
    }
}

#[test]
fn steady_traffic_loses_little() {
    let redis = RedisServer::start();
    let sites = [(); 4].map(|()| Site::new(&redis));
    for kind in ALGORITHMS {
        let admitted = |percent: u64| {
            let (bound, calls) = (Bound::new(kind, LIMIT, SECOND), 3 * LIMIT * percent / 100);
            let clients = sites.each_ref().map(|site| site.client(&bound, percent, LEASE_SECONDS));
            let times = (0..calls).map(|call| (call as usize % 4, START + call * 3 * SECOND / calls));
            let mut exact = bound.clone();
            let without = times.clone().filter(|&(_, now)| exact.used(now) < LIMIT && exact.admit(now, 1)).count();
            (times.filter(|&(host, now)| clients[host].call(Action::Attempt, now, 1).is_allowed()).count(), without)
        };
        let before = calls_to_redis(&sites);
        assert_eq!(admitted(80), (4800, 4800), "{kind:?}");
        assert!(calls_to_redis(&sites) - before < 4800 / 4, "{kind:?} made {} calls", calls_to_redis(&sites) - before);
        let (with, without) = admitted(200);
        assert!(with * 10 >= without * 9, "{kind:?}: {with} of {without}");
    }
}

#[test]
fn booked_moments_keep_the_bound_whatever_is_refunded() {
    let redis = RedisServer::start();
    let site = Site::new(&redis);
    for (kind, seed) in
        [Kind::Log, Kind::Aligned, Kind::Bucket].into_iter().flat_map(|kind| (0..15).map(move |seed| (kind, seed)))
    {
        let random = &mut Rng::with_seed(seed);
        let mut bound = Bound::new(kind, random.u64(2..10), SECOND);
        let (client, mut now, mut booked) = (site.client(&bound, seed, 0.0), START, Vec::new());
        for _ in 0..200 {
            client.disturb(random, if seed < 8 { &[Fault::None] } else { &[Fault::Refusing] }, 15);
            now += random.u64(..2 * SECOND / bound.limit);
            let cost = random.u64(1..3);
            let decision =
                client.call(if random.bool() { Action::Attempt } else { Action::Reserve(4 * SECOND) }, now, cost);
            booked.extend(decision.is_allowed().then(|| (now + decision.delay(), cost, decision)));
            let chosen = booked.len().saturating_sub(random.usize(1..20));
            if booked.get(chosen).is_some_and(|&(moment, ..)| moment >= now) {
                booked.remove(chosen).2.refund();
            }
        }
        booked.sort_by_key(|&(moment, ..)| moment);
        assert!(booked.iter().all(|&(moment, cost, _)| bound.admit(moment, cost)), "{kind:?} seed {seed}");
    }
}
