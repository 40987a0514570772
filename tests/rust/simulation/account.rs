//! What was really used of one limit, and so the least and the most that Redis may hold.

use std::collections::HashMap;

use weir::time::Micros;

use super::ageing::{self, Dated, HOUR};
use super::clock::Clock;
use super::worker::{Definition, LOCKOUT, Outcome, TIMEOUT};

pub struct Account {
    pub definition: Definition,
    clock: &'static Clock,
    /// By ticket, from the start of its attempt.
    charges: HashMap<usize, Charge>,
    /// What the calls that timed out may have added: a charge made twice, a lost refund or a lost slice.
    slack: Vec<Slack>,
    asked_in_all: u64,
    hosts: HashMap<usize, HostsPart>,
    /// Rises by a call's cost as it begins and as it ends.
    pub activity: u64,
    /// The most activity during one message's flight. A host cannot tell how much of that the reply has counted.
    overlap: u64,
    /// Use, calls under way and slack together have passed the limit, and a host may go by that until then.
    over_limit_until: Micros,
    /// When no host last owed anything.
    all_paid_at: Micros,
}

#[derive(Default)]
struct HostsPart {
    /// Another host may not have heard of it, and Redis may not have either.
    given_back: u64,
    /// What the others had given back when it last sent a call that Redis admitted.
    heard_of: u64,
    /// What its fallback has admitted since, and when it last did.
    owed: Dated,
}

#[derive(Default)]
struct Charge {
    host: usize,
    /// By the other hosts, as its attempt began.
    given_back_before: u64,
    /// These differ while a call that changes it is under way, and for good if its worker dies then.
    least: u64,
    most: u64,
    /// The part of `least` that had to fit in the limit.
    admitted: u64,
    /// All of it was charged between these times.
    earliest: Micros,
    latest: Micros,
    is_degraded: bool,
    is_reset: bool,
    /// Its host cannot tell whether Redis was paid before another host's reset, so its refund may take from later use.
    is_paid_in_doubt: bool,
    refunded: Dated,
}

struct Slack {
    ticket: Option<usize>,
    charge: Dated,
}

impl Account {
    pub fn new(definition: Definition, clock: &'static Clock) -> Self {
        let (charges, slack, hosts) = Default::default();
        let (asked_in_all, activity, overlap, over_limit_until, all_paid_at) = Default::default();
        Self {
            definition,
            clock,
            charges,
            slack,
            asked_in_all,
            hosts,
            activity,
            overlap,
            over_limit_until,
            all_paid_at,
        }
    }

    pub fn begin_attempt(&mut self, ticket: usize, host: usize, most: u64) {
        // A host knows Redis's clock to within a round trip.
        let (earliest, latest) = (self.clock.now() - TIMEOUT, Micros::MAX);
        let given_back_before = self.given_back_by_others(host);
        self.charges.insert(ticket, Charge { host, given_back_before, most, earliest, latest, ..Charge::default() });
        self.asked_in_all += most;
        self.activity += most;
        self.hosts.entry(host).or_default();
        self.note_peak();
    }

    /// Says what is wrong with an admission.
    pub fn end_attempt(&mut self, ticket: usize, outcome: Outcome) -> Result<(), String> {
        let charge = self.charges.get_mut(&ticket).unwrap();
        self.activity += charge.most;
        charge.latest = self.clock.now();
        if !outcome.is_allowed {
            charge.most = 0;
            return Ok(());
        }
        (charge.least, charge.admitted, charge.is_degraded) = (charge.most, charge.most, outcome.is_degraded);
        let (host, limit) = (charge.host, self.definition.rule.limit);
        if charge.is_degraded {
            let owed = &mut self.hosts.get_mut(&host).unwrap().owed;
            *owed = Dated { time: charge.latest, amount: owed.amount + charge.most };
        } else {
            let heard_of = charge.given_back_before;
            self.note_paid(host, heard_of);
        }
        let by_host = self.least(|charge| if charge.host == host { charge.admitted } else { 0 });
        let by_redis = self.least(|charge| if charge.is_degraded { 0 } else { charge.admitted });
        if by_host.max(by_redis) > limit {
            return Err(format!("one too many: {by_host} by one host and {by_redis} by Redis, of {limit}"));
        }
        Ok(())
    }

    pub fn begin_change(&mut self, ticket: usize, cost: u64) {
        let charge = self.charges.get_mut(&ticket).unwrap();
        if cost > charge.most {
            charge.latest = Micros::MAX;
        }
        charge.refunded = Dated { time: self.clock.now(), amount: charge.most.saturating_sub(cost) };
        (charge.least, charge.most) = (charge.least.min(cost), charge.most.max(cost));
        charge.admitted = charge.admitted.min(cost);
        self.activity += charge.most - charge.least;
        self.note_peak();
    }

    pub fn end_change(&mut self, ticket: usize, cost: u64) {
        let charge = self.charges.get_mut(&ticket).unwrap();
        self.activity += charge.most - charge.least;
        self.hosts.get_mut(&charge.host).unwrap().given_back += charge.most - cost;
        (charge.least, charge.most, charge.latest) = (cost, cost, charge.latest.min(self.clock.now()));
    }

    pub fn end_flight(&mut self, activity_before: u64) {
        self.overlap = self.overlap.max(self.activity - activity_before);
        self.note_peak();
    }

    /// A message of a call about this ticket has timed out. A slot is never lost that way.
    pub fn doubt(&mut self, ticket: usize) {
        if !self.definition.rule.holds_slots() {
            self.add_slack(Some(ticket), self.charges[&ticket].most - self.charges[&ticket].least);
        }
        self.doubt_slice(Some(ticket));
    }

    /// A message with this host's debts on the key has timed out.
    pub fn doubt_payment(&mut self, host: usize) {
        let may_be_owed = |charge: &&mut Charge| {
            charge.host == host
                && charge.latest > self.all_paid_at
                && (charge.is_degraded || charge.latest == Micros::MAX)
        };
        self.charges.values_mut().filter(may_be_owed).for_each(|charge| charge.is_paid_in_doubt = true);
    }

    pub fn note_all_paid(&mut self) {
        self.all_paid_at = self.clock.now();
    }

    /// A host's debts on a bucket wait for tokens to refill that, unknown to it, another host has given back.
    fn note_paid(&mut self, host: usize, heard_of: u64) {
        let given_back = self.given_back_by_others(host);
        let part = self.hosts.get_mut(&host).unwrap();
        let owed = std::mem::take(&mut part.owed);
        let amount = owed.amount.min(given_back - part.heard_of);
        part.heard_of = part.heard_of.max(heard_of);
        if self.refills() {
            self.slack.push(Slack { ticket: None, charge: Dated { amount, ..owed } });
        }
    }

    /// A slice is at most twice what was asked for since the last.
    pub fn doubt_slice(&mut self, ticket: Option<usize>) {
        self.add_slack(ticket, if self.definition.is_leased { 2 * self.asked_in_all } else { 0 });
    }

    /// Redis runs such a message only now.
    pub fn run_late(&mut self, ticket: usize) {
        for slack in self.slack.iter_mut().filter(|slack| slack.ticket == Some(ticket)) {
            slack.charge.time = self.clock.now();
        }
        self.note_peak();
    }

    /// A reset may take effect now. It may also have been lost, so only the least that is used falls.
    pub fn reset(&mut self) {
        for charge in self.charges.values_mut() {
            charge.is_reset = true;
            if charge.refunded.time < self.all_paid_at {
                // Redis has made it, so it takes nothing from the use after this reset.
                charge.refunded.amount = 0;
            }
        }
        // A refund of use from before it may be lost.
        self.add_slack(None, self.charges.values().map(|charge| charge.most).sum());
    }

    /// Slots come and go, and a leased limit has room set aside, so these may deny at other times too.
    pub fn may_deny(&self) -> bool {
        self.was_over_limit() || self.definition.rule.holds_slots() || self.definition.is_leased
    }

    /// For what Redis holds once every debt is paid.
    pub fn check(&mut self, used: u64, is_locked_out: bool) -> Result<(), String> {
        for host in self.hosts.keys().copied().collect::<Vec<_>>() {
            self.note_paid(host, 0);
        }
        let may_stray = |charge: &&Charge| charge.is_reset && charge.is_paid_in_doubt && self.has_several_hosts();
        let stray_refunds = self.charges.values().filter(may_stray).map(|charge| charge.refunded.amount).sum();
        let (least, most) = (self.least(|charge| charge.least).saturating_sub(stray_refunds), self.most());
        // A bucket counts slices as held for as long as their lease lasts.
        let is_leased_bucket = self.definition.is_leased && self.definition.rule.is_bucket();
        if used < least || used > most && !is_leased_bucket {
            return Err(format!("Redis holds {used}, not {least} to {most}"));
        }
        if is_locked_out && !self.was_over_limit() {
            return Err(format!("it is locked out at {used} of {}", self.definition.rule.limit));
        }
        Ok(())
    }

    fn least(&self, amount: impl Fn(&Charge) -> u64) -> u64 {
        let charges = self.charges.values().filter(|charge| !charge.is_reset);
        let dated = charges.map(|charge| Dated { time: charge.earliest, amount: amount(charge) });
        ageing::least(&self.definition.rule, self.clock.now(), dated)
    }

    fn most(&self) -> u64 {
        let rule = &self.definition.rule;
        // A bucket that another host has used takes a debt in whole tokens.
        let rounds_up = self.refills() && self.has_several_hosts();
        let dated = |charge: &Charge| Dated {
            time: charge.latest,
            amount: charge.most + u64::from(rounds_up && charge.is_degraded),
        };
        let slack = self.slack.iter().map(|slack| slack.charge);
        ageing::most(rule, self.clock.now(), self.charges.values().map(dated).chain(slack))
    }

    fn add_slack(&mut self, ticket: Option<usize>, amount: u64) {
        self.slack.push(Slack { ticket, charge: Dated { time: self.clock.now() + TIMEOUT, amount } });
        self.note_peak();
    }

    fn has_several_hosts(&self) -> bool {
        self.hosts.len() > 1
    }

    /// Whether it is a bucket that gains tokens during a run.
    fn refills(&self) -> bool {
        self.definition.rule.is_bucket() && self.definition.rule.span() < HOUR
    }

    fn given_back_by_others(&self, host: usize) -> u64 {
        self.hosts.iter().filter(|&(&other, _)| other != host).map(|(_, part)| part.given_back).sum()
    }

    fn was_over_limit(&self) -> bool {
        self.clock.now() < self.over_limit_until
    }

    fn note_peak(&mut self) {
        let by_other_hosts = self.hosts.keys().map(|&host| self.given_back_by_others(host)).max().unwrap_or(0);
        if self.most() + by_other_hosts + self.overlap > self.definition.rule.limit {
            self.over_limit_until = self.clock.now() + self.definition.rule.span() + LOCKOUT;
        }
    }
}
