//! A circuit breaker that all of a host's workers share, one for each server, login and pair of timeouts.

use std::fmt::Display;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::fault::{Fault, Kind, Setting};
use super::lookup::Lookups;
use crate::atomic::AtomicU64;
use crate::host::{Notices, Row};
use crate::time::{self, Micros, SECOND};

/// One slow reply is not an outage. Any other failure opens the breaker at once.
const TIMEOUTS_TO_OPEN: u64 = 2;
const PROBE_EVERY: Micros = SECOND;
/// If no call has claimed a probe for this long after it was due, the failure is too old to turn a call away.
const STALE_AFTER: Micros = 2 * SECOND;

/// What a call that is turned away is told. The worker that met the failure logged it in full.
const CAUSES: [(Kind, &str); 11] = [
    (Kind::Unavailable, "it failed"),
    (Kind::TimedOut, "timed out"),
    (Kind::Unreachable, "cannot connect"),
    (Kind::Wrong(Setting::Login), "login refused"),
    (Kind::ReadOnly, "read-only"),
    (Kind::OutOfMemory, "out of memory"),
    (Kind::Wrong(Setting::SentinelLogin), "a sentinel's login refused"),
    (Kind::Wrong(Setting::Tls), "TLS failed"),
    (Kind::Wrong(Setting::Database), "database refused"),
    (Kind::Wrong(Setting::Discovery), "no primary was named"),
    (Kind::PlanSpent, "its plan is used up"),
];

pub struct Breaker<'a> {
    /// When the next probe may go, on the monotonic clock; 0 while the breaker is closed.
    probe_at: &'a AtomicU64,
    timeouts_in_a_row: &'a AtomicU64,
    /// An index in `CAUSES`.
    cause: &'a AtomicU64,
}

impl<'a> Breaker<'a> {
    pub fn at(row: Row<'a>) -> Self {
        let [probe_at, timeouts_in_a_row, cause, ..] = row.cells();
        Self { probe_at, timeouts_in_a_row, cause }
    }

    pub fn is_open(&self) -> bool {
        self.probe_at.load(Acquire) != 0
    }

    /// Whether it is open only because the server refuses writes.
    pub fn still_reads(&self) -> bool {
        self.is_open() && matches!(self.cause().0, Kind::ReadOnly | Kind::OutOfMemory)
    }

    fn cause(&self) -> (Kind, &'static str) {
        CAUSES[self.cause.load(Relaxed) as usize % CAUSES.len()].clone()
    }

    /// Whether this call may try the server: it is the one for this second, or the breaker is stale. A probe that
    /// hangs in the resolver outlasts its second, and keeps the next one back.
    pub fn claim_probe(&self, lookups: Lookups) -> bool {
        let claim = |at: Micros| {
            let now = time::monotonic_now();
            (!is_stale(at) && at <= now).then_some(now + PROBE_EVERY)
        };
        match self.probe_at.fetch_update(Relaxed, Acquire, claim) {
            Ok(_) => !lookups.is_one_running(),
            Err(probe_at) => is_stale(probe_at) && !lookups.is_one_slow(),
        }
    }

    pub fn refusal(&self) -> Fault {
        Fault::new(Kind::Unreachable, format!("the circuit breaker is open ({})", self.cause().1))
    }

    /// Only a probe closes it: any other success began before the failure, or did not have to write.
    pub fn succeeded(&self, was_probe: bool, server: impl Display, notices: &Notices) {
        if self.timeouts_in_a_row.load(Relaxed) != 0 {
            self.timeouts_in_a_row.store(0, Relaxed);
        }
        if was_probe && self.probe_at.swap(0, Relaxed) != 0 {
            notices.push(format!("Redis at {server} is back, and limits use it again"));
        }
    }

    pub fn failed(&self, fault: &Fault, server: impl Display, notices: &Notices) {
        let is_first_timeout =
            fault.kind == Kind::TimedOut && self.timeouts_in_a_row.fetch_add(1, Relaxed) + 1 < TIMEOUTS_TO_OPEN;
        if is_first_timeout && !self.is_open() {
            return;
        }
        let cause = CAUSES.iter().position(|(kind, _)| *kind == fault.kind).unwrap_or(0);
        let earlier = &CAUSES[self.cause.swap(cause as u64, Relaxed) as usize % CAUSES.len()].0;
        // From now and not from the probe's start, or a probe that hangs for a second would be followed at once.
        let has_opened = self.probe_at.swap(time::monotonic_now() + PROBE_EVERY, Release) == 0;
        // A wrong setting is no outage, and has a line of its own.
        if !matches!(fault.kind, Kind::Wrong(_)) && (has_opened || matches!(earlier, Kind::Wrong(_))) {
            notices.push(format!("Redis at {server} is down, and limits follow their onFailure: {}", fault.cause));
        }
    }
}

/// Whether nothing recent speaks against the server. A time far ahead was written before a reboot, or under
/// another clock.
fn is_stale(probe_at: Micros) -> bool {
    let now = time::monotonic_now();
    probe_at == 0 || !(now.saturating_sub(STALE_AFTER)..now + 2 * PROBE_EVERY).contains(&probe_at)
}

#[cfg(all(test, feature = "loom"))]
mod weak_memory {
    use super::*;
    use crate::loom_tests::model::outcomes;
    use crate::loom_tests::new_host;

    #[test]
    fn an_open_breaker_has_its_cause() {
        let row = new_host().signals().breaker(7);
        let fail = move || Breaker::at(row).failed(&Fault::new(Kind::ReadOnly, ""), "", &Notices::default());
        let look = move || Breaker::at(row).is_open().then(|| Breaker::at(row).still_reads());
        assert_eq!(outcomes(3, fail, look), [((), None), ((), Some(true))].into());
    }

    #[test]
    fn one_of_two_failures_is_logged() {
        let row = new_host().signals().breaker(7);
        let logs = move || {
            let notices = Notices::default();
            Breaker::at(row).failed(&Fault::new(Kind::Unreachable, ""), "", &notices);
            notices.pop().is_some()
        };
        assert_eq!(outcomes(3, logs, logs), [(false, true), (true, false)].into());
    }
}
