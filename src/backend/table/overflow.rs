//! The last resort when the table has no room or stays locked: counters that keys share by hash.
//!
//! A counter restarts only after a whole span without an admission. So sharing one may deny a key early, but
//! never gives it more than its limit here. A key that later finds room in the table starts afresh there.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::Local;
use crate::algorithm::{Algorithm, Reading, State};
use crate::backend::{Action, Check, Receipt, Selection};
use crate::failure::Failure;
use crate::host::layout::{self, OVERFLOW_LOCK};
use crate::time::{self, Micros};

/// When it restarts, and the costs so far.
type Counter = [AtomicU64; 2];

fn counter<'a>(local: &Local<'a>, id: u128) -> &'a Counter {
    let counters = local.segment.region(&local.segment.layout.overflow).as_chunks().0;
    &counters[layout::spread((id ^ local.salt) as u64, counters.len())]
}

/// Replaces each check's rule by the counter's. What the table had read of the key stays in force.
pub fn decide(
    local: &Local,
    checks: &mut [Check],
    selection: Selection,
    action: Action,
    clock: Option<Micros>,
) -> Result<(), Failure> {
    let _guard = local.segment.lock(OVERFLOW_LOCK).acquire(local.timeout)?;
    let now = clock.unwrap_or_else(time::unix_now);
    let live = |[until, used]: &Counter| if until.load(Relaxed) > now { used.load(Relaxed) } else { 0 };

    for index in selection {
        let check = &mut checks[index];
        let (counter, window) = (counter(local, check.id), check.rule.span());
        let in_table = check.rule.in_use(check.reading.state, check.reading.now);
        let stamp = counter[0].load(Relaxed).max(check.rule.horizon(check.reading.state));
        check.rule.algorithm = Algorithm::FixedWindow { window, aligned: false };
        let state = State { stamp, used: live(counter) + in_table, ..State::default() };
        check.reading = Reading { now, state, ..check.reading };
    }
    if action.charges() && { selection }.all(|index| checks[index].is_admitted()) {
        for index in selection.matching(|index| checks[index].cost > 0) {
            let check = &mut checks[index];
            let counter @ [until, used] = counter(local, check.id);
            used.store(live(counter) + check.cost, Relaxed);
            check.reading.state.stamp = until.load(Relaxed).max(now + check.rule.span());
            until.store(check.reading.state.stamp, Relaxed);
            check.charged = true;
        }
    }
    Ok(())
}

/// Only while the charge is the counter's latest: after that, a restart may have dropped it.
pub fn refund(local: &Local, id: u128, receipt: Receipt) -> Result<(), Failure> {
    let _guard = local.segment.lock(OVERFLOW_LOCK).acquire(local.timeout)?;
    let [until, used] = counter(local, id);
    if until.load(Relaxed) == receipt.stamp {
        used.store(used.load(Relaxed).saturating_sub(receipt.cost), Relaxed);
    }
    Ok(())
}
