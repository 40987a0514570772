//! Several workers on one or three hosts, on a real Redis, while a seeded network delays, reorders and drops their
//! messages. One worker runs at a time, until it sends a message or ends its call, and the seed picks what comes next.
//!
//! `account` holds the outcome to both directions of the guarantees. WEIR_SEEDS sets how many seeds are played.

mod account;
mod network;
mod worker;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};

use self::network::Mishap;
use self::world::World;
use crate::server::RedisServer;

const IN_DOUBT: &[Mishap] = &[Mishap::Refused, Mishap::Dropped, Mishap::Delayed, Mishap::ReplyDropped];

/// Plays every seed, so that a failure lists all that went wrong.
fn play(hosts: usize, mishaps: &'static [Mishap], kills: bool) {
    let redis = RedisServer::start();
    let seeds = std::env::var("WEIR_SEEDS").map_or(4, |count| count.parse().unwrap());
    let fails = |&seed: &u64| {
        let name = format!("seed {seed}, {hosts} hosts, {mishaps:?}");
        catch_unwind(AssertUnwindSafe(|| World::new(&redis, name, seed, hosts, mishaps, kills).run(1500))).is_err()
    };
    assert_eq!((0..seeds).filter(fails).collect::<Vec<_>>(), [0; 0], "these seeds failed");
}

#[test]
fn one_host_whose_calls_are_refused() {
    play(1, &[Mishap::Refused], false);
}

#[test]
fn three_hosts_whose_calls_are_refused() {
    play(3, &[Mishap::Refused], false);
}

#[test]
fn one_host_whose_messages_and_workers_are_lost() {
    play(1, IN_DOUBT, true);
}

#[test]
fn three_hosts_whose_messages_and_workers_are_lost() {
    play(3, IN_DOUBT, true);
}

#[test]
fn a_release_whose_reply_is_late_frees_no_other_holders_slot() {
    World::new(&RedisServer::start(), "late".into(), 0, 1, &[Mishap::Refused], false)
        .release_a_slot_with_a_late_reply();
}

#[test]
fn a_late_reply_does_not_undo_a_refund_that_is_owed() {
    let redis = RedisServer::start();
    // The seed picks the algorithm.
    for seed in 0..12 {
        World::new(&redis, format!("seed {seed}"), seed, 1, &[Mishap::Refused], false).refund_before_a_late_reply();
    }
}
