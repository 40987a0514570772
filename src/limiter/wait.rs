//! Sleeping until there is room.

use super::Decision;
use crate::backend::Action;
use crate::time::{self, MILLISECOND, Micros};

const POLL_FOR_SLOTS: Micros = 20 * MILLISECOND;

/// Tries until admitted, and gives up as soon as the timeout cannot be met. If it `queues`, it books its turn.
pub fn wait<E>(
    timeout: Micros,
    queues: bool,
    mut attempt: impl FnMut(Action) -> Result<Decision, E>,
    mut sleep: impl FnMut(Micros) -> Result<(), E>,
) -> Result<Decision, E> {
    let deadline = time::monotonic_now() + timeout;
    let time_left = || deadline.saturating_sub(time::monotonic_now());
    loop {
        let patience = Some(time_left()).filter(|&left| queues && left > 0);
        let decision = attempt(patience.map_or(Action::Admit, Action::Reserve))?;
        let verdict = decision.verdict();
        match verdict.retry_after {
            _ if verdict.allowed && decision.delay() == 0 => return Ok(decision),
            _ if verdict.allowed => {
                sleep(decision.delay()).inspect_err(|_| decision.refund())?;
                if let Some(admitted) = decision.after_delay() {
                    return Ok(admitted);
                }
            }
            Some(pause @ ..=time::SECOND) if decision.waits_only_for_slots() && time_left() > 0 => {
                sleep(pause.min(POLL_FOR_SLOTS).min(time_left()))?;
            }
            Some(pause) if pause <= time_left() && timeout > 0 => sleep(pause)?,
            _ => return Ok(decision),
        }
    }
}
