//! A circuit breaker that all of a host's workers share, one for each server and login.

use std::fmt::Display;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::fault::{Fault, Kind};
use crate::host::Notices;
use crate::host::Row;
use crate::time::{self, SECOND};

/// One slow reply is not an outage. Any other failure opens the breaker at once.
const TIMEOUTS_TO_OPEN: u64 = 2;

/// What a call that is turned away is told. The worker that met the failure logged it in full.
const CAUSES: [&str; 6] = ["it failed", "timed out", "cannot connect", "login refused", "read-only", "out of memory"];

pub struct Breaker<'a> {
    /// When the next probe may go, on the monotonic clock; 0 while the breaker is closed.
    probe_at: &'a AtomicU64,
    timeouts_in_a_row: &'a AtomicU64,
    cause: &'a AtomicU64,
}

impl<'a> Breaker<'a> {
    pub fn at(row: Row<'a>) -> Self {
        let [probe_at, timeouts_in_a_row, cause, ..] = row.cells();
        Self { probe_at, timeouts_in_a_row, cause }
    }

    pub fn is_open(&self) -> bool {
        self.probe_at.load(Relaxed) != 0
    }

    /// Whether it is open only because the server refuses writes.
    pub fn still_reads(&self) -> bool {
        self.is_open() && matches!(self.cause(), "read-only" | "out of memory")
    }

    fn cause(&self) -> &'static str {
        CAUSES[self.cause.load(Relaxed) as usize % CAUSES.len()]
    }

    /// Whether this call is the one that may try the server in this second.
    pub fn claim_probe(&self) -> bool {
        let now = time::monotonic_now();
        // A time far ahead was written before a reboot, or under another clock.
        let is_due = |at: u64| at != 0 && !(now + 1..now + 2 * SECOND).contains(&at);
        self.probe_at.fetch_update(Relaxed, Relaxed, |at| is_due(at).then_some(now + SECOND)).is_ok()
    }

    pub fn refusal(&self) -> Fault {
        Fault::new(Kind::Unreachable, format!("the circuit breaker is open ({})", self.cause()))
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
        if fault.kind == Kind::TimedOut && self.timeouts_in_a_row.fetch_add(1, Relaxed) + 1 < TIMEOUTS_TO_OPEN {
            return;
        }
        let cause = CAUSES.iter().position(|cause| fault.cause.contains(cause));
        self.cause.store(cause.unwrap_or(0) as u64, Relaxed);
        if self.probe_at.compare_exchange(0, time::monotonic_now() + SECOND, Relaxed, Relaxed).is_ok() {
            notices.push(format!("Redis at {server} is down, and limits follow their onFailure: {}", fault.cause));
        }
    }
}
