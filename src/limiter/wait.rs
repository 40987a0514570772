//! Sleeping until there is room.

use std::ops::Range;

use super::{Decision, Part};
use crate::backend::Action;
use crate::time::{self, MILLISECOND, Micros};

const POLL_FOR_SLOTS: Micros = 20 * MILLISECOND;
/// How long a turn is kept for joined states. They are charged a moment after the first, so they free up that much later.
const TURN_KEPT_FOR: Micros = 100 * MILLISECOND;

/// What a wait needs of its caller, who alone may run PHP code.
pub trait Waiter {
    type Error;

    /// Decides these of the states that are waited for.
    fn decide(&mut self, states: Range<usize>, action: Action) -> Result<Decision, Self::Error>;

    fn sleep(&mut self, pause: Micros) -> Result<(), Self::Error>;
}

/// What is waited for.
#[derive(Clone, Copy)]
pub struct Awaited {
    states: usize,
    /// Whether it is one part whose first state takes bookings, so that those who wait are served in turn.
    queues: bool,
}

impl Awaited {
    /// There must be one part at least.
    pub fn of(parts: &[Part]) -> Self {
        let is_one_part = parts[1..].iter().all(|part| part.is_joined);
        Self { states: parts.len(), queues: is_one_part && parts[0].limiter.takes_bookings() }
    }
}

/// Tries until admitted, and gives up as soon as the timeout cannot be met.
pub fn wait<W: Waiter>(waiter: &mut W, awaited: Awaited, timeout: Micros) -> Result<Decision, W::Error> {
    let deadline = time::monotonic_now() + timeout;
    let time_left = || deadline.saturating_sub(time::monotonic_now());
    let Awaited { states, queues } = awaited;
    loop {
        let patience = Some(time_left()).filter(|&left| queues && states == 1 && left > 0);
        let decision = waiter.decide(0..states, patience.map_or(Action::Admit, Action::Reserve))?;
        let admitted = match decision.verdict().retry_after {
            _ if decision.is_allowed() => sleep_until_turn(waiter, decision)?,
            Some(pause @ ..=time::SECOND) if decision.waits_only_for_slots() && time_left() > 0 => {
                waiter.sleep(pause.min(POLL_FOR_SLOTS).min(time_left())).map(|()| None)?
            }
            Some(pause) if pause <= time_left() && timeout > 0 => {
                // A turn is of no use while a joined state stays full for longer.
                let books = queues && states > 1 && decision.describes_first_state();
                let booking = books.then(|| waiter.decide(0..1, Action::Reserve(time_left()))).transpose()?;
                match booking.filter(Decision::is_allowed) {
                    Some(booking) => take_joined_turn(waiter, booking, states, deadline)?,
                    None => waiter.sleep(pause).map(|()| None)?,
                }
            }
            _ => return Ok(decision),
        };
        if let Some(admitted) = admitted {
            return Ok(admitted);
        }
    }
}

/// None, and refunded, if the key was locked out meanwhile.
fn sleep_until_turn<W: Waiter>(waiter: &mut W, booking: Decision) -> Result<Option<Decision>, W::Error> {
    if booking.delay() == 0 {
        return Ok(Some(booking));
    }
    waiter.sleep(booking.delay()).inspect_err(|_| booking.refund())?;
    Ok(booking.after_delay())
}

/// States cannot be booked for one moment, so the joined ones are asked when the first one's turn has come.
/// None, and refunded, if they have no room then.
fn take_joined_turn<W: Waiter>(
    waiter: &mut W,
    booking: Decision,
    states: usize,
    deadline: Micros,
) -> Result<Option<Decision>, W::Error> {
    let Some(turn) = sleep_until_turn(waiter, booking)? else { return Ok(None) };
    let kept_until = deadline.min(time::monotonic_now() + TURN_KEPT_FOR);
    let mut ask_joined = || loop {
        let joined = waiter.decide(1..states, Action::Admit)?;
        match joined.verdict().retry_after {
            _ if joined.is_allowed() => return Ok(Some(joined)),
            Some(pause) if time::monotonic_now() + pause <= kept_until => waiter.sleep(pause)?,
            _ => return Ok(None),
        }
    };
    match ask_joined() {
        Ok(Some(joined)) => Ok(Some(turn.followed_by(&joined))),
        refused => {
            turn.refund();
            refused
        }
    }
}
