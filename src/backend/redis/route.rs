//! Gets one script call to the server that has to run it, past breakers, failovers and redirects.

use std::fmt::Display;

use redis::Value;

use super::Redis;
use super::breaker::Breaker;
use super::budget::Budget;
use super::cluster;
use super::connection::Connection;
use super::fault::{Fault, Kind};
use super::script::Invocation;
use super::sentinel::Sentinels;
use crate::backend::location::{Address, Topology};
use crate::failure::{Failure, Reach};
use crate::host::Notices;
use crate::host::Signals;

const MOST_REDIRECTS: usize = 5;

/// An optional refresh of the slots has too little time to judge a node by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    Required,
    Optional,
}

/// What the calls of one operation share.
pub struct Route<'a> {
    pub redis: &'a Redis,
    pub signals: Signals<'a>,
    pub notices: &'a Notices,
    /// Tries the server even while its breaker is open, as an operator's command should.
    pub insists: bool,
}

impl Route<'_> {
    pub fn send(&self, invocation: &mut Invocation, budget: &mut Budget) -> Result<Value, Fault> {
        let url = &self.redis.url;
        match &url.topology {
            Topology::Cluster { seeds } => self.send_to_cluster(seeds, invocation, budget),
            _ => self.guarded(self.redis.breaker(self.signals, None), url, invocation, |invocation| {
                self.send_to_primary(invocation, budget)
            }),
        }
    }

    /// The server that holds this key, as far as is known.
    pub fn primary_for(&self, key: &[u8], budget: &mut Budget) -> Result<Address, Fault> {
        match &self.redis.url.topology {
            Topology::Single(address) => Ok(address.clone()),
            Topology::Sentinel { .. } => self.sentinels().expect("the topology has sentinels").primary(budget),
            Topology::Cluster { seeds } => self.node_for(cluster::slot_of(key), seeds, budget),
        }
    }

    pub(super) fn failure(&self, fault: Fault) -> Failure {
        let failure = Failure::new(format!("Redis at {}: {}", self.redis.url, fault.cause))
            .in_doubt(matches!(fault.kind, Kind::TimedOut | Kind::Closed));
        if fault.kind == Kind::TryAgain {
            return failure.reaching(Reach::Together);
        }
        // The breaker logs the others.
        if !fault.blames_server() {
            self.notices.push_sparingly(self.signals, &failure.cause);
        }
        failure
    }

    fn guarded(
        &self,
        breaker: Breaker,
        server: impl Display,
        invocation: &mut Invocation,
        send: impl FnOnce(&mut Invocation) -> Result<Value, Fault>,
    ) -> Result<Value, Fault> {
        let is_probe = breaker.is_open();
        if is_probe {
            // A refund proves nothing about writes, so it never probes.
            if !(invocation.may_run_twice && (self.insists || breaker.claim_probe())) {
                return Err(breaker.refusal());
            }
            invocation.require_write();
        }
        let result = send(invocation);
        match &result {
            Err(fault) if fault.blames_server() => breaker.failed(fault, server, self.notices),
            Err(Fault { kind: Kind::NotTried, .. }) => {}
            _ => breaker.succeeded(is_probe, server, self.notices),
        }
        result
    }

    fn send_to_primary(&self, invocation: &mut Invocation, budget: &mut Budget) -> Result<Value, Fault> {
        let sentinels = self.sentinels();
        let mut may_run_twice = invocation.may_run_twice;
        let mut send = |budget: &mut Budget| {
            let primary = self.primary_for(&[], budget)?;
            let result = self.run(&primary, invocation, false, budget, &mut may_run_twice);
            if let Some(sentinels) = sentinels.as_ref().filter(|_| result.as_ref().is_err_and(Fault::blames_server)) {
                sentinels.doubt();
            }
            result
        };
        match send(budget) {
            // Nothing was charged, and a second look may find the new primary.
            Err(Fault { kind: Kind::ReadOnly, .. }) => send(budget),
            Err(Fault { kind: Kind::Unreachable, .. }) if sentinels.is_some() && !budget.connect.is_spent() => {
                send(budget)
            }
            done => done,
        }
    }

    fn sentinels(&self) -> Option<Sentinels<'_>> {
        let Topology::Sentinel { sentinels, service } = &self.redis.url.topology else { return None };
        let (handshake, pool) = (self.redis.sentinel_handshake(), self.redis.pool());
        Some(Sentinels { addresses: sentinels, service, handshake, pool })
    }

    fn send_to_cluster(
        &self,
        seeds: &[Address],
        invocation: &mut Invocation,
        budget: &mut Budget,
    ) -> Result<Value, Fault> {
        let (slots, slot) = (&self.redis.pool().slots, cluster::slot_of(&invocation.keys[0]));
        let mut may_run_twice = invocation.may_run_twice;
        let (mut node, mut asking) = (self.node_for(slot, seeds, budget)?, false);
        for _ in 0..MOST_REDIRECTS {
            let result = self.guarded(self.redis.breaker(self.signals, Some(&node)), &node, invocation, |invocation| {
                self.run(&node, invocation, asking, budget, &mut may_run_twice)
            });
            let Err(fault) = result else { return result };
            let may_have_moved = matches!(fault.kind, Kind::Moved(_) | Kind::Unreachable | Kind::ReadOnly);
            if may_have_moved && slots.claim_refresh() {
                // Without a new map, the redirect or the fault still stands.
                let _ = budget.on_the_side(|budget| self.refresh_slots(seeds, Need::Optional, budget));
            }
            (node, asking) = match fault.kind {
                Kind::Moved(target) => (target, false),
                Kind::Ask(target) => (target, true),
                _ => match slots.primary_of(slot) {
                    Some(successor) if may_have_moved && successor != node => (successor, false),
                    _ => return Err(fault.within(format_args!("node {node}"))),
                },
            };
        }
        Err(Fault::new(Kind::Rejected, "the Cluster's nodes keep redirecting to each other"))
    }

    fn node_for(&self, slot: u16, seeds: &[Address], budget: &mut Budget) -> Result<Address, Fault> {
        let slots = &self.redis.pool().slots;
        if let Some(node) = slots.primary_of(slot) {
            return Ok(node);
        }
        if slots.primaries().is_empty() || slots.claim_refresh() {
            self.refresh_slots(seeds, Need::Required, budget)?;
        }
        slots.primary_of(slot).ok_or_else(|| Fault::new(Kind::Rejected, "no node of the Cluster serves the key's slot"))
    }

    /// Asks the nodes that are not known to be down. Only if none answers does it probe the others.
    pub(super) fn refresh_slots(&self, seeds: &[Address], need: Need, budget: &mut Budget) -> Result<(), Fault> {
        let pool = self.redis.pool();
        let mut nodes = pool.slots.informants(seeds);
        nodes.sort_by_cached_key(|node| self.redis.breaker(self.signals, Some(node)).is_open());
        let mut failure = None;
        for (asked, node) in nodes.iter().enumerate() {
            let breaker = self.redis.breaker(self.signals, Some(node));
            let is_probe = breaker.is_open() && !breaker.still_reads();
            if is_probe && (need == Need::Optional || !self.insists && !breaker.claim_probe()) {
                failure.get_or_insert_with(|| breaker.refusal());
                continue;
            }
            let reply = budget.with_share((nodes.len() - asked + 1).min(4) as u64, |budget| {
                pool.ask(node, self.redis.handshake(), budget, redis::cmd("CLUSTER").arg("SLOTS"))
            });
            let fault = match reply.map(|reply| pool.slots.learn(reply, node)) {
                Ok(true) => {
                    breaker.succeeded(is_probe, node, self.notices);
                    let known = pool.slots.informants(&[]);
                    pool.keep_only(|address| known.contains(address));
                    return Ok(());
                }
                Ok(false) => Fault::new(Kind::Refusing, "it knows of no slots"),
                Err(fault) => fault,
            };
            if need == Need::Required && fault.blames_server() {
                breaker.failed(&fault, node, self.notices);
            }
            failure = Some(fault.within(format_args!("node {node}")));
        }
        Err(failure.expect("a Cluster has a seed"))
    }

    fn run(
        &self,
        address: &Address,
        invocation: &Invocation,
        asking: bool,
        budget: &mut Budget,
        may_run_twice: &mut bool,
    ) -> Result<Value, Fault> {
        if budget.reply.is_spent() {
            return Err(Fault::new(Kind::NotTried, "timed out"));
        }
        let work = |connection: &mut Connection, budget: &mut Budget| {
            budget.reply.spend(|deadline| {
                let mut call = |command: Vec<u8>| {
                    if asking {
                        connection.call(&redis::cmd("ASKING").get_packed_command(), deadline)?;
                    }
                    connection.call(&command, deadline)
                };
                match call(invocation.by_hash()) {
                    Err(Fault { kind: Kind::NoScript, .. }) => call(invocation.by_source()),
                    done => done,
                }
            })
        };
        self.redis.pool().with_connection(address, self.redis.handshake(), budget, may_run_twice, work)
    }
}
