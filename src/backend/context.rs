//! What every backend has for the length of one call, and its way to the spill.

use std::sync::atomic::Ordering::SeqCst;

use super::Request;
use crate::algorithm::{Algorithm, Reading};
use crate::atomic::publish_before_reading;
use crate::failure::Failure;
use crate::host::spill::{NoRoom, Spilled};
use crate::host::{Host, Notices};
use crate::migrate;
use crate::time::{self, Micros, SECOND};

/// An injected clock says nothing of how long state is needed, so it is kept at least this long.
pub const KEPT_FOR_INJECTED_CLOCK: Micros = 3600 * SECOND;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub host: &'a Host,
    pub notices: &'a Notices,
    pub timeout: Micros,
    /// The injected clock's time.
    pub clock: Option<Micros>,
}

impl<'a> Context<'a> {
    #[cold]
    pub fn logged(&self, failure: Failure) -> Failure {
        self.notices.push_sparingly(self.host.signals(), &failure.cause);
        failure
    }

    /// How long to keep state that the rules need for `life`.
    #[inline(always)]
    pub fn real_life(&self, life: Micros) -> Micros {
        life.max(if self.clock.is_some() { KEPT_FOR_INJECTED_CLOCK } else { 1 })
    }

    #[inline(always)]
    pub fn has_spilled(&self, real_now: Micros) -> bool {
        self.host.segment.spill_needed_until().load(SeqCst) > real_now
    }

    #[cold]
    pub fn add_spilled(&self, request: &Request, reading: &mut Reading) {
        let (mut elsewhere, locked_until) = self.host.segment.spill().of(request.id, reading.now).read();
        migrate::segment::overflow::add_to(&mut elsewhere, &self.host.segment, request.id, &request.rule, reading.now);
        // The spill rounds up, which must not make a wait longer than the limiter's own. A bucket's debt may be.
        if !(request.rule.is_bucket() && reading.state.used + elsewhere.used > request.rule.limit) {
            elsewhere.until = elsewhere.until.min(reading.state.stamp.max(reading.now + request.rule.span()));
        }
        (reading.elsewhere, reading.locked_until) = (elsewhere, reading.locked_until.max(locked_until));
    }

    /// Counts a cost in the spill for the rest of its window, or else for a whole span or until a bucket's debt is
    /// repaid. Returns when that ends.
    pub fn spill(&self, request: &Request, reading: &Reading, cost: u64) -> Result<Micros, NoRoom> {
        let (span, now) = (request.rule.span(), reading.now);
        let end = match request.rule.algorithm {
            Algorithm::Calendar { .. } | Algorithm::Tally { .. } => reading.state.stamp,
            Algorithm::FixedWindow { .. } => reading.state.stamp.min(now + span),
            Algorithm::TokenBucket { .. } => {
                let used = (reading.state.used + reading.elsewhere.used).min(request.rule.ceiling());
                request.rule.horizon(reading.state.with_used(used)).max(now + span)
            }
            _ => now + span,
        };
        self.spilled_until(request, now, end).add(cost, end, span.max((end - now) / 2))?;
        publish_before_reading();
        Ok(end)
    }

    pub fn spilled_until(&self, request: &Request, now: Micros, end: Micros) -> Spilled<'a> {
        let spill = self.host.segment.spill();
        spill.keep_until(time::unix_now() + self.real_life(end.saturating_sub(now)));
        spill.of(request.id, now)
    }
}
