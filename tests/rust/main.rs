//! Holds the Rust and the Lua form of each algorithm to a naive model, over seeded random histories.

mod history;
mod model;
mod server;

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
