//! Gets one script call to the server that has to run it, past breakers, failovers and redirects.

use std::fmt::Display;

use redis::Value;

use super::breaker::Breaker;
use super::budget::Budget;
use super::call::{Call, TrialWrite};
use super::connection::{Connection, Handshake};
use super::fault::{Fault, Kind, Setting};
use super::lookup::Lookups;
use super::sentinel::Sentinels;
use super::sharding::Sharding;
use super::{Redis, cluster, pool};
use crate::backend::location::{Address, Topology};
use crate::failure::{Failure, Reach};
use crate::host::{Notices, Signals};

const MOST_REDIRECTS: usize = 5;

/// An optional refresh of the slots ends at the first silent node, and has too little time to judge it by.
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

/// A call and the key that it goes by. Without a call, only the way to the server is tried.
#[derive(Clone, Copy)]
struct Delivery<'a> {
    key: &'a [u8],
    call: Option<&'a dyn Call>,
}

/// How a call has fared so far, over all its connections and servers.
struct Tries {
    may_run_twice: bool,
    may_have_run: bool,
}

impl Route<'_> {
    #[inline]
    pub fn send(&self, call: &dyn Call, budget: &mut Budget) -> Result<Value, Fault> {
        self.deliver(call.first_key(), Some(call), budget)
    }

    /// Fails if a call for this key would be turned away by a breaker. It probes the server if that is due.
    pub fn reach(&self, key: &[u8], budget: &mut Budget) -> Result<(), Failure> {
        self.deliver(key, None, budget).map(drop).map_err(|fault| self.failure(fault))
    }

    /// Whether every call would be turned away. A Cluster's nodes each have a breaker of their own.
    pub fn is_down(&self) -> bool {
        !matches!(self.redis.url.topology, Topology::Cluster { .. }) && self.redis.is_breaker_open(self.signals)
    }

    fn deliver(&self, key: &[u8], call: Option<&dyn Call>, budget: &mut Budget) -> Result<Value, Fault> {
        let tries = &mut Tries { may_run_twice: call.is_some_and(Call::may_run_twice), may_have_run: false };
        let delivery = Delivery { key, call };
        let result = match &self.redis.url.topology {
            Topology::Cluster { seeds } => self.send_to_cluster(seeds, delivery, tries, budget),
            _ => self.guarded(
                self.redis.breaker(self.signals, None),
                &self.redis.shown,
                delivery,
                tries,
                budget,
                |call, tries, budget| self.send_to_primary(call, tries, budget),
            ),
        };
        result.map_err(|fault| Fault { is_in_doubt: tries.may_have_run, ..fault })
    }

    /// The server that holds this key, as far as is known.
    pub fn primary_for(&self, key: &[u8], budget: &mut Budget) -> Result<Address, Fault> {
        match &self.redis.url.topology {
            Topology::Single(address) => Ok(address.clone()),
            Topology::Sentinel { .. } => self.sentinels().expect("the topology has sentinels").primary(budget),
            Topology::Cluster { seeds } => self.node_for(cluster::slot_of(key), seeds, budget),
        }
    }

    #[inline]
    pub(super) fn handshake(&self) -> Handshake<'_> {
        let Redis { identity, url, options, tls, .. } = self.redis;
        Handshake {
            identity: *identity,
            tls: tls.as_ref(),
            url_addresses: match &url.topology {
                Topology::Single(_) => &[],
                Topology::Sentinel { sentinels: addresses, .. } | Topology::Cluster { seeds: addresses } => addresses,
            },
            login: &url.login,
            database: url.database,
            requires_database: options.requires_database,
            lookups: self.lookups(),
            crowding_timeout: (!options.proxy).then_some(options.timeout),
        }
    }

    pub(super) fn lookups(&self) -> Lookups<'_> {
        Lookups { signals: self.signals, url: &self.redis.shown }
    }

    /// Also logs what no breaker does.
    #[cold]
    pub(super) fn failure(&self, fault: Fault) -> Failure {
        let server = &self.redis.shown;
        let mut failure = Failure::new(format!("Redis at {server}: {}", fault.cause)).in_doubt(fault.is_in_doubt);
        failure.has_timed_out = fault.kind == Kind::TimedOut;
        let mut warn = |topic: &str, advice: &str| {
            failure.cause = format!("{}. {advice}", failure.cause.trim_end_matches('.'));
            let line = format!("{}. Meanwhile limits follow their onFailure", failure.cause);
            self.notices.warn(
                self.signals,
                &[server.as_bytes(), &self.redis.url.login.username, topic.as_bytes()],
                line,
            );
        };
        match fault.kind {
            Kind::TryAgain | Kind::CrossSlot => failure.reach = Reach::Together,
            Kind::Wrong(setting) => warn(setting.remedy(), setting.remedy()),
            // A command that is switched off, or refused inside a script, has no code of its own.
            Kind::Unlisted => warn("", "If this lasts, a command or script may be forbidden: ping() names it"),
            _ if fault.blames_server() => {}
            _ => self.notices.push_sparingly(self.signals, &failure.cause),
        }
        failure
    }

    /// Past an open breaker, the call goes only once a probe that carries nothing has closed it.
    fn guarded(
        &self,
        breaker: Breaker,
        server: impl Display,
        delivery: Delivery,
        tries: &mut Tries,
        budget: &mut Budget,
        mut send: impl FnMut(&dyn Call, &mut Tries, &mut Budget) -> Result<Value, Fault>,
    ) -> Result<Value, Fault> {
        let mut send_and_judge = |call: &dyn Call, tries: &mut Tries, budget: &mut Budget, is_probe: bool| {
            let result = send(call, tries, budget);
            match &result {
                Err(fault) if fault.blames_server() => breaker.failed(fault, &server, self.notices),
                Err(Fault { kind: Kind::NotTried, .. }) => {}
                _ => breaker.succeeded(is_probe, &server, self.notices),
            }
            result
        };
        if breaker.is_open() {
            if !self.insists && !breaker.claim_probe(self.lookups()) {
                return Err(breaker.refusal());
            }
            let probe_tries = &mut Tries { may_run_twice: true, may_have_run: false };
            match send_and_judge(&TrialWrite { key: delivery.key }, probe_tries, budget, true) {
                // The server has answered. A key of another type, or a forbidden command, is the call's own matter.
                Ok(_) | Err(Fault { kind: Kind::Unlisted | Kind::Wrong(Setting::Command), .. }) => {}
                Err(fault) => return Err(fault),
            }
        }
        delivery.call.map_or(Ok(Value::Nil), |call| send_and_judge(call, tries, budget, false))
    }

    fn send_to_primary(&self, call: &dyn Call, tries: &mut Tries, budget: &mut Budget) -> Result<Value, Fault> {
        let sentinels = self.sentinels();
        let mut may_look_again = true;
        loop {
            let result = match &self.redis.url.topology {
                Topology::Single(address) => self.run(address, call, false, tries, budget),
                _ => self.run(&self.primary_for(&[], budget)?, call, false, tries, budget),
            };
            let Err(fault) = result else { return result };
            if let Some(sentinels) = sentinels.as_ref().filter(|_| fault.blames_server()) {
                sentinels.doubt();
            }
            match fault.kind {
                // Nothing was charged, and a second look may find the new primary.
                Kind::ReadOnly if may_look_again => {}
                Kind::Unreachable if may_look_again && sentinels.is_some() && !budget.connect.is_spent() => {}
                Kind::Moved(_) | Kind::Ask(_) => return Err(fault.taken_as(Kind::Wrong(Setting::Scheme))),
                Kind::CrossSlot if !self.redis.splits() => {
                    self.redis.sharding.set(Sharding::BySlot);
                    return Err(fault);
                }
                _ => return Err(fault),
            }
            may_look_again = false;
        }
    }

    fn sentinels(&self) -> Option<Sentinels<'_>> {
        let Topology::Sentinel { sentinels, service } = &self.redis.url.topology else { return None };
        let login = &self.redis.options.sentinel_login;
        let handshake = Handshake { login, database: 0, crowding_timeout: None, ..self.handshake() };
        Some(Sentinels { addresses: sentinels, service, handshake, watch: &self.redis.watch })
    }

    fn send_to_cluster(
        &self,
        seeds: &[Address],
        delivery: Delivery,
        tries: &mut Tries,
        budget: &mut Budget,
    ) -> Result<Value, Fault> {
        let (slots, slot) = (&self.redis.slots, cluster::slot_of(delivery.key));
        let (mut node, mut asking) = (self.node_for(slot, seeds, budget)?, false);
        for _ in 0..MOST_REDIRECTS {
            let result = self.guarded(
                self.redis.breaker(self.signals, Some(&node)),
                &node,
                delivery,
                tries,
                budget,
                |call, tries, budget| self.run(&node, call, asking, tries, budget),
            );
            let Err(fault) = result else { return result };
            let may_have_moved = matches!(fault.kind, Kind::Moved(_) | Kind::Unreachable | Kind::ReadOnly);
            if may_have_moved && !self.lookups().is_one_slow() && slots.claim_refresh() {
                // Without a new map, the redirect or the fault still stands.
                let _ = self.refresh_slots(seeds, Need::Optional, &mut budget.on_the_side());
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
        let slots = &self.redis.slots;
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
        let slots = &self.redis.slots;
        let mut nodes = slots.informants(seeds);
        nodes.sort_by_cached_key(|node| self.redis.breaker(self.signals, Some(node)).is_open());
        let mut failure = None;
        for (asked, node) in nodes.iter().enumerate() {
            let breaker = self.redis.breaker(self.signals, Some(node));
            let is_probe = breaker.is_open() && !breaker.still_reads();
            if is_probe && (need == Need::Optional || !self.insists && !breaker.claim_probe(self.lookups())) {
                failure.get_or_insert_with(|| breaker.refusal());
                continue;
            }
            let shares = if need == Need::Optional { 1 } else { (nodes.len() - asked + 1).min(4) };
            let reply = budget.with_share(shares as u64, |budget| {
                pool::ask(node, self.handshake(), budget, redis::cmd("CLUSTER").arg("SLOTS"))
            });
            let fault = match reply.map(|reply| slots.learn(reply, node)) {
                Ok(true) => {
                    breaker.succeeded(is_probe, node, self.notices);
                    let known = slots.informants(&[]);
                    pool::keep_only(self.redis.identity, |address| known.contains(address));
                    return Ok(());
                }
                Ok(false) => Fault::new(Kind::Unavailable, "it knows of no slots"),
                Err(fault) => fault.blaming(Setting::Discovery),
            };
            if need == Need::Required && fault.blames_server() {
                breaker.failed(&fault, node, self.notices);
            }
            failure = Some(fault.within(format_args!("node {node}")));
            slots.ask_last(node);
            if budget.connect.is_spent() {
                break;
            }
        }
        Err(failure.expect("a Cluster has a seed"))
    }

    fn run(
        &self,
        address: &Address,
        call: &dyn Call,
        asking: bool,
        tries: &mut Tries,
        budget: &mut Budget,
    ) -> Result<Value, Fault> {
        if budget.reply.is_spent() {
            return Err(Fault::new(Kind::NotTried, "timed out"));
        }
        let is_hurried = budget.connect.is_scant(self.redis.options.connect_timeout);
        let work = |connection: &mut Connection, budget: &mut Budget| {
            let result = call.exchange(&mut |command| {
                let mut send = |command: &[u8]| budget.reply.wait_for(|deadline| connection.call(command, deadline));
                if asking {
                    send(&redis::cmd("ASKING").get_packed_command())?;
                }
                send(command)
            });
            tries.may_have_run |= result.as_ref().is_err_and(Fault::leaves_doubt);
            result
        };
        let result = pool::with_connection(address, self.handshake(), budget, &mut tries.may_run_twice, work);
        result.map_err(|fault| match fault.kind {
            Kind::Unreachable if is_hurried && budget.connect.is_spent() => fault.taken_as(Kind::NotTried),
            _ => fault,
        })
    }
}
