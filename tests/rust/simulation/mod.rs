//! Several workers on one or three hosts, on a real Redis, while a seeded network delays, reorders and drops their
//! messages. One worker runs at a time, until it sends a message or ends its call, and the seed picks what comes next.
//! Time is simulated, so windows end, and a round trip can take most of the timeout.
//!
//! `account` holds the outcome to both directions of the guarantees. `world` checks that no message is sent with too
//! little time, and that no call is degraded for long once Redis answers. WEIR_SEEDS sets how many seeds are played
//! and WEIR_FIRST_SEED where they start. WEIR_SEED plays one of them and tells what happens.

mod account;
mod ageing;
mod clock;
mod network;
mod scenes;
mod server;
mod storm;
mod worker;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};

use weir::time::{MILLISECOND, SECOND, TEN_YEARS};

use self::network::Mishap;
use self::world::{Setup, World};
use crate::server::RedisServer;

const IN_DOUBT: &[Mishap] = &[Mishap::Refused, Mishap::Dropped, Mishap::Delayed, Mishap::ReplyDropped];

/// Plays every seed, so that a failure lists all that went wrong.
fn play(hosts: usize, mishaps: &'static [Mishap], kills: bool) {
    let redis = RedisServer::start();
    let number = |name| std::env::var(name).ok().map(|number| number.parse::<u64>().unwrap());
    let (first, count) = (number("WEIR_FIRST_SEED").unwrap_or(0), number("WEIR_SEEDS").unwrap_or(6));
    let seeds = number("WEIR_SEED").map_or(first..first + count, |seed| seed..seed + 1);
    let fails = |&seed: &u64| {
        // Nothing ages out of ten years, so there a charge that is lost or made twice shows for good.
        let window = if seed % 3 == 0 { TEN_YEARS } else { 60 * SECOND };
        let round_trip = [0, 140, 0, 70, 200][seed as usize % 5] * MILLISECOND;
        let name = format!("seed {seed}, {hosts} hosts, {mishaps:?}");
        let setup = Setup { name, seed, hosts, round_trip, mishaps, definitions: storm::definitions(seed, window) };
        catch_unwind(AssertUnwindSafe(|| World::new(&redis, setup).weather_storms(kills))).is_err()
    };
    assert_eq!(seeds.filter(fails).collect::<Vec<_>>(), [0; 0], "these seeds failed");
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
