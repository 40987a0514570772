//! Holds the Rust and the Lua form of each algorithm to a naive model, over seeded random histories.
//! `outages` and `leases` hold several hosts to each algorithm's bound, and `simulation` races their workers.

mod bound;
mod history;
mod host;
mod leases;
mod model;
mod outages;
mod relay;
mod server;
mod services;
mod simulation;

use history::{Kind, Scale};
use server::RedisServer;

fn holds_on_both_stores(kind: Kind) {
    let redis = RedisServer::start();
    for url in ["memory://", &redis.url()] {
        for (scale, seeds, steps) in
            [(Scale::Small, 0..40, 200), (Scale::Extreme, 40..120, 60), (Scale::Busy, 120..124, 4000)]
        {
            seeds.for_each(|seed| history::replay(url, kind, scale, seed, steps));
        }
    }
}

#[test]
fn sliding_log() {
    holds_on_both_stores(Kind::Log);
}

#[test]
fn sliding_counter() {
    holds_on_both_stores(Kind::Counter);
}

#[test]
fn aligned_fixed_window() {
    holds_on_both_stores(Kind::Aligned);
}

#[test]
fn unaligned_fixed_window() {
    holds_on_both_stores(Kind::Unaligned);
}

#[test]
fn token_bucket() {
    holds_on_both_stores(Kind::Bucket);
}

#[test]
fn calendar() {
    holds_on_both_stores(Kind::Calendar);
}

#[test]
fn tally() {
    holds_on_both_stores(Kind::Tally);
}

#[test]
fn slots() {
    holds_on_both_stores(Kind::Slots);
}
