//! Single orders of events, played on one host.

use fastrand::Rng;
use weir::algorithm::{Rule, State};
use weir::time::{MILLISECOND, Micros, SECOND, TEN_YEARS};

use super::network::Mishap;
use super::storm::{self, SLOTS, TIGHT};
use super::worker::{Call, Definition};
use super::world::{Setup, World};
use crate::server::RedisServer;

/// Its first two workers have their connections, and Redis has the script.
fn world(redis: &RedisServer, mishap: &'static [Mishap], round_trip: Micros, definitions: Vec<Definition>) -> World {
    let name = format!("{round_trip} us, {definitions:?}");
    let mut world = World::new(redis, Setup { name, seed: 0, hosts: 1, round_trip, mishaps: mishap, definitions });
    world.watch(Call::Peek { limit: 0 });
    (0..2).for_each(|worker| _ = world.make(worker, Call::Peek { limit: 0 }));
    world
}

fn quotas() -> Vec<Definition> {
    ["first", "second", "third"].map(|name| Definition::plain(name, Rule::sliding_log(60, 3600.0))).to_vec()
}

fn is_admitted(world: &mut World, worker: usize, limit: usize, cost: u64) -> bool {
    let attempt = world.attempt(&[limit], cost);
    world.make(worker, attempt).is_allowed
}

#[test]
fn one_late_reply_from_a_distant_redis_degrades_one_call() {
    let redis = RedisServer::start();
    for (round_trip, limits) in [(140, &[0][..]), (70, &[0, 1, 2]), (230, &[0, 1, 2])] {
        let world = &mut world(&redis, &[Mishap::ReplyDropped], round_trip * MILLISECOND, quotas());
        let mut degraded = 0;
        for call in 0..51 {
            let attempt = world.attempt(limits, 1);
            world.begin(0, attempt);
            if call == 5 {
                world.meet(0, Mishap::ReplyDropped);
            }
            degraded += u64::from(world.finish(0).is_degraded);
        }
        assert_eq!((degraded, world.watch(Call::Peek { limit: 0 }).used), (1, 52), "{}", world.name);
    }
}

#[test]
fn the_debts_of_two_hundred_keys_reach_a_distant_redis() {
    let redis = RedisServer::start();
    for round_trip in [70 * MILLISECOND, 200 * MILLISECOND] {
        let world = &mut world(&redis, &[Mishap::Refused], round_trip, quotas());
        world.set_loss(100);
        (0..200).for_each(|key| _ = world.make(0, Call::Visit { limit: 1, key, cost: 1 }));
        world.set_loss(0);
        world.pass_time(SECOND);
        (0..7).for_each(|_| assert!(is_admitted(world, 0, 0, 1)));

        let paid: u64 = (0..200).map(|key| world.watch(Call::Visit { limit: 1, key, cost: 0 }).used).sum();
        let start = world.clock.now();
        assert!(is_admitted(world, 0, 0, 1));
        assert_eq!((paid, (world.clock.now() - start) / MILLISECOND), (200, round_trip / MILLISECOND));
    }
}

#[test]
fn a_buckets_debt_that_was_sent_in_vain_goes_on_refilling() {
    let redis = RedisServer::start();
    for (before, missing) in [(0, 6), (9, 15)] {
        let bucket = Definition::plain(if before == 0 { "full" } else { "used" }, Rule::token_bucket(100, 1.0));
        let world = &mut world(&redis, &[Mishap::Dropped], 0, vec![bucket]);
        assert!(is_admitted(world, 0, 0, before));
        world.set_loss(100);
        assert!(is_admitted(world, 0, 0, 91));
        world.make(0, Call::Peek { limit: 0 });
        world.pass_time(85 * SECOND);
        world.set_loss(0);
        world.make(0, Call::Peek { limit: 0 });
        assert_eq!(world.watch(Call::Peek { limit: 0 }).used, missing);
    }
}

#[test]
fn debts_are_refunded_although_their_key_expired_in_redis() {
    let redis = RedisServer::start();
    for rule in [Rule::sliding_log(100, 60.0), Rule::token_bucket(100, 0.02)] {
        let world = &mut world(&redis, &[Mishap::Refused], 0, vec![Definition::plain("expires", rule)]);
        assert!(is_admitted(world, 0, 0, 1));
        world.set_loss(100);
        world.pass_time(40 * SECOND);
        [30, 20, 10].into_iter().for_each(|cost| assert!(is_admitted(world, 0, 0, cost)));
        world.set_loss(0);
        world.pass_time(30 * SECOND);
        world.make(0, Call::Peek { limit: 0 });
        world.make(0, Call::Refund { ticket: 1 });
        assert_eq!(world.watch(Call::Peek { limit: 0 }).used, 30, "{}", world.name);
    }
}

/// Every slot is taken. One is released, and another worker takes it while the release's reply is on its way. Then that
/// reply is lost, and Redis with it.
#[test]
fn a_release_whose_reply_is_late_frees_no_other_holders_slot() {
    let redis = RedisServer::start();
    let world = &mut world(&redis, &[Mishap::Refused], 0, storm::definitions(0, TEN_YEARS));
    (0..3).for_each(|_| assert!(is_admitted(world, 0, SLOTS, 1)));
    world.begin(0, Call::Refund { ticket: 0 });
    world.move_message(0);
    assert!(is_admitted(world, 1, SLOTS, 1));
    world.meet(0, Mishap::ReplyDropped);
    world.set_loss(100);
    world.finish(0);
    assert!(!is_admitted(world, 2, SLOTS, 1));
}

/// A refund finds Redis gone while a reply that still has its charge is on its way.
#[test]
fn a_late_reply_does_not_undo_a_refund_that_is_owed() {
    // The seed picks the algorithm.
    for seed in 0..12 {
        let redis = RedisServer::start();
        let world = &mut world(&redis, &[Mishap::Refused], 0, storm::definitions(seed, TEN_YEARS));
        assert!(is_admitted(world, 0, TIGHT, 100));
        let attempt = world.attempt(&[TIGHT], 10);
        world.begin(1, attempt);
        world.move_message(1);
        world.set_loss(100);
        world.make(0, Call::Refund { ticket: 0 });
        world.finish(1);
        assert_eq!([140, 1].map(|cost| is_admitted(world, 2, TIGHT, cost)), [true, false], "{}", world.name);
    }
}

/// The refund comes when the 10 tokens that Redis took have refilled, and its key has expired.
#[test]
fn a_buckets_refund_from_before_an_outage_takes_from_the_outages_use() {
    let redis = RedisServer::start();
    for (name, is_paid_first) in [("during", false), ("after", true)] {
        let bucket = Definition::plain(name, Rule::token_bucket(100, 1.0));
        let world = &mut world(&redis, &[Mishap::Refused], 0, vec![bucket]);
        assert!(is_admitted(world, 0, 0, 10));
        world.set_loss(100);
        assert!(is_admitted(world, 0, 0, 50));
        world.pass_time(30 * SECOND);
        if is_paid_first {
            world.set_loss(0);
            world.make(0, Call::Peek { limit: 0 });
        }
        world.make(0, Call::Refund { ticket: 0 });
        assert_eq!(world.make(0, Call::Peek { limit: 0 }).used, 20, "{name}");
        world.set_loss(0);
        world.pass_time(5 * SECOND);
        world.make(0, Call::Peek { limit: 0 });
        assert_eq!(world.watch(Call::Peek { limit: 0 }).used, 15, "{name}");
    }
}

#[test]
fn a_buckets_debt_goes_on_refilling_while_its_payment_is_delayed() {
    let redis = RedisServer::start();
    let world =
        &mut world(&redis, &[Mishap::Refused], 0, vec![Definition::plain("late", Rule::token_bucket(100, 1.0))]);
    world.set_loss(100);
    assert!(is_admitted(world, 0, 0, 50));
    world.set_loss(0);
    world.pass_time(SECOND);
    world.begin(0, Call::Peek { limit: 0 });
    while !world.workers[0].flight.as_ref().unwrap().pays(&world.accounts[0].definition) {
        world.move_message(0);
    }
    world.meet(0, Mishap::Delayed);
    world.set_loss(100);
    world.finish(0);
    world.pass_time(30 * SECOND);
    assert_eq!(world.watch(Call::Peek { limit: 0 }).used, 0);
    world.deliver_a_delayed_message();
    assert_eq!(world.watch(Call::Peek { limit: 0 }).used, 19);
}

#[test]
fn a_buckets_debt_keeps_the_part_of_a_token_that_has_refilled() {
    let redis = RedisServer::start();
    let world = &mut world(&redis, &[Mishap::Refused], 0, vec![Definition::plain("slow", Rule::token_bucket(1, 0.01))]);
    world.set_loss(100);
    assert!(is_admitted(world, 0, 0, 1));
    world.set_loss(0);
    world.pass_time(90 * SECOND);
    assert!(!is_admitted(world, 0, 0, 1));
    world.pass_time(9 * SECOND);
    assert!(!is_admitted(world, 0, 0, 1));
    world.pass_time(2 * SECOND);
    assert!(is_admitted(world, 0, 0, 1));
}

/// The storms have no lower bound for a bucket that refills. With one call at a time, its state is known exactly.
#[test]
fn a_bucket_on_one_host_is_the_same_with_outages_as_without() {
    let (redis, rule) = (RedisServer::start(), Rule::token_bucket(10_000, 2.0).unwrap());
    for (seed, name) in ["a", "b", "c", "d", "e", "f"].into_iter().enumerate() {
        let bucket = Definition { name, rule, locks_out: false, is_leased: false };
        let (world, mut random) =
            (&mut world(&redis, &[Mishap::Refused], 0, vec![bucket]), Rng::with_seed(seed as u64));
        let (mut state, mut refundable) = (State::UNSEEN, Vec::new());
        for step in 0..300 {
            world.pass_time(random.u64(..6 * SECOND));
            state = rule.advance(state, world.clock.now());
            if state.used == 0 {
                // A refund of these is made only if Redis still has the key.
                refundable.clear();
            }
            match random.u8(..10) {
                0..2 => world.set_loss(*random.choice(&[0, 50, 100]).unwrap()),
                2..4 if !refundable.is_empty() => {
                    let (ticket, cost) = refundable.swap_remove(random.usize(..refundable.len()));
                    world.make(0, Call::Refund { ticket });
                    state = rule.refund(state, 0, cost);
                }
                4..7 => {
                    let cost = random.u64(1..60);
                    refundable.push((world.tickets.len(), cost));
                    assert!(is_admitted(world, 0, 0, cost));
                    state = rule.charge(state, world.clock.now(), cost);
                }
                _ => assert_eq!(world.make(0, Call::Peek { limit: 0 }).used, state.used, "seed {seed}, step {step}"),
            }
        }
    }
}

/// The fallback admits a call just before a window ends. A reply then tells of use in the next window.
#[test]
fn a_counters_debt_stays_in_its_window_when_newer_use_is_heard_of() {
    let (redis, window) = (RedisServer::start(), 60 * SECOND);
    let counter = Definition::plain("counter", Rule::sliding_counter(100, 60.0));
    let world = &mut world(&redis, &[Mishap::Refused], 0, vec![counter]);
    let end = world.clock.now().next_multiple_of(window);
    world.clock.advance_to(end - 50 * MILLISECOND);
    let attempt = world.attempt(&[0], 30);
    world.begin(1, attempt);
    world.set_loss(100);
    assert!(is_admitted(world, 0, 0, 20));
    world.set_loss(0);
    world.clock.advance_to(end + 50 * MILLISECOND);
    assert!(!world.finish(1).is_degraded);
    world.clock.advance_to(end + window / 2 - SECOND);
    assert_eq!(world.make(0, Call::Peek { limit: 0 }).used, 30 + 10);
}

#[test]
fn a_slow_first_reply_does_not_date_a_debt_in_the_window_before() {
    let (redis, window) = (RedisServer::start(), 4 * SECOND);
    let fixed = Definition::plain("fixed", Rule::fixed_window(100, 4.0, true));
    let world = &mut world(&redis, &[Mishap::Refused], 200 * MILLISECOND, vec![fixed]);
    let left_of_window = |world: &World| window - world.clock.now() % window;
    world.pass_time(left_of_window(world) + SECOND);
    assert!(is_admitted(world, 0, 0, 1));
    world.set_loss(100);
    // The call is refused twice, and so falls back 30 ms into the next window.
    world.pass_time(left_of_window(world) - 370 * MILLISECOND);
    assert!(is_admitted(world, 0, 0, 99));
    world.set_loss(0);
    world.pass_time(2 * SECOND);
    assert!(!is_admitted(world, 0, 0, 2));
}

/// The watching host opens the window in Redis, and the other counts in one that ends later.
#[test]
fn a_refund_follows_its_debt_into_another_hosts_window_and_no_further() {
    let redis = RedisServer::start();
    for (name, is_sent_along, wait, used) in [("late", false, 45, 7), ("after", false, 0, 10), ("along", true, 0, 10)] {
        let unaligned = Definition::plain(name, Rule::fixed_window(100, 60.0, false));
        let world = &mut world(&redis, &[Mishap::Refused], 0, vec![unaligned]);
        let opening = world.attempt(&[0], 10);
        world.watch(opening);
        world.pass_time(20 * SECOND);
        world.set_loss(100);
        assert!(is_admitted(world, 0, 0, 6));
        world.set_loss(0);
        world.pass_time(2 * SECOND);

        // The probe goes by its hash and by its source, each there and back. The next message carries the debt.
        world.begin(1, Call::Peek { limit: 0 });
        (0..if is_sent_along { 4 } else { 5 }).for_each(|_| world.move_message(1));
        world.set_loss(100);
        world.make(0, Call::Refund { ticket: 1 });
        world.finish(1);
        if wait > 0 {
            world.pass_time(wait * SECOND);
            let next = world.attempt(&[0], 7);
            world.watch(next);
        }
        world.set_loss(0);
        world.pass_time(2 * SECOND);
        assert_eq!(world.make(0, Call::Peek { limit: 0 }).used, used, "{name}");
    }
}
