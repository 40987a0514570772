//! Servers that differ from Redis, as their documentation describes them. The relay stands in for each.

use weir::backend::Action;
use weir::time::SECOND;

use crate::bound::{ALGORITHMS, Bound, START};
use crate::history::Kind;
use crate::outages::Site;
use crate::relay::{Fault, Service};
use crate::server::RedisServer;

#[test]
fn debts_and_leases_are_exact_where_a_hash_tag_ends_at_the_last_brace() {
    let redis = RedisServer::start();
    let site = Site::new(&redis);
    site.relay.imitate(Service::TagEndsAtLastBrace);
    for kind in ALGORITHMS.into_iter().chain([Kind::Slots]) {
        let clients = ["one", "{another}"].map(|key| site.client(&Bound::new(kind, 10, 60 * SECOND), key, 0.0));
        clients[0].set(Fault::Refusing);
        let during = clients.each_ref().map(|client| client.call(Action::Attempt, START, 1));
        assert!(during.iter().all(|decision| decision.is_allowed() && decision.is_degraded()), "{kind:?}");
        clients[0].set(Fault::None);
        for client in &clients {
            let after: Vec<_> = (0..20).map(|_| client.call(Action::Attempt, START, 1)).collect();
            assert_eq!(after.iter().filter(|decision| decision.is_allowed()).count(), 9, "{kind:?}");
            assert!(after.iter().all(|decision| !decision.is_degraded()), "{kind:?}");
        }
    }

    let leased = site.client(&Bound::new(Kind::Bucket, 100_000, 60 * SECOND), "busy", 0.05);
    let calls_before = site.relay.calls();
    assert!((0..2000).all(|call| !leased.call(Action::Attempt, START + 100 * call, 1).is_degraded()));
    assert!(site.relay.calls() - calls_before < 100);
    weir::limiter::release_all(|_| ());
}

#[test]
fn ping_fails_where_a_side_key_is_on_another_shard() {
    let redis = RedisServer::start();
    let site = Site::new(&redis);
    let client = site.client(&Bound::new(Kind::Bucket, 10, SECOND), "key", 0.0);
    site.relay.imitate(Service::WithoutHashTags);
    assert!(client.ping().is_err_and(|failure| failure.cause.contains("different slots")));
}

#[test]
fn slots_work_where_a_script_gets_scores_as_numbers() {
    let redis = RedisServer::start();
    let site = Site::new(&redis);
    site.relay.imitate(Service::ScoresAsNumbers);
    let client = site.client(&Bound::new(Kind::Slots, 2, 10 * SECOND), "key", 0.0);
    let decisions = [0, 5, 6, 11, 12].map(|second| client.call(Action::Attempt, START + second * SECOND, 1));
    assert_eq!(decisions.each_ref().map(|decision| decision.is_allowed()), [true, true, false, true, false]);
    assert!(decisions.iter().all(|decision| !decision.is_degraded()));
    weir::limiter::release_all(|_| ());
}
