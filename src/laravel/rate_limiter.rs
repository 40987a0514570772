//! The counts of the replaced RateLimiter: a tally for each key.
//!
//! Laravel's `throttle` counts in its RateLimiter, and applications rebuild the keys to clear or raise those counts. So
//! the count that holds the window of such a Limit is the RateLimiter's, under Laravel's key. That key does not lead to
//! the sliding window. `clear` therefore leaves a mark, on which the limit resets itself.

use std::rc::Rc;

use super::key::Key;
use super::limit::{Limit, Options, SHORTEST_WINDOW};
use super::{Part, Problem, Role, Run, State, decide};
use crate::algorithm::{MAX_LIMIT, Rule};
use crate::backend::{self, Action, short_digest};
use crate::failure::Failure;
use crate::input::Invalid;
use crate::limiter::{self, Decision, Limiter};
use crate::time::{MILLISECOND, Micros, SECOND};

const NAME: &str = "RateLimiter";
const MARKS_NAME: &[u8] = b"RateLimiter#cleared";
/// How long a route can still learn that its client was cleared.
const MARK_LASTS: Micros = 86_400 * SECOND;

/// One key of the RateLimiter's by itself.
pub fn part(key: &[u8], size: i64, window: f64, run: &Run) -> Result<Part, Invalid> {
    let (key, options) = (Key::Digest(short_digest(key)), Options::default());
    let limit = Limit {
        key,
        size,
        window,
        is_login: false,
        has_after: false,
        rate_limiter_key: None,
        is_weirs: false,
        options,
    };
    let mut part = Part { name: NAME.into(), ..Part::new(limit, run) };
    part.states.push(state(&part, part.key.clone())?);
    Ok(part)
}

/// For a limit that is alone on its key. Says whether its window is now held: Laravel's key holds an IPv6 address, but
/// not its network.
pub fn join(part: &mut Part, run: &Run) -> Result<bool, Invalid> {
    let is_plain = run.route.algorithm.is_none() && !part.is_shadow;
    let Some(key) = part.limit.rate_limiter_key.as_ref().filter(|_| is_plain) else { return Ok(false) };
    let key = Rc::<str>::from(short_digest(key));
    part.states.push(state(part, key.clone())?);
    // Else Laravel's own middleware charges that count, and only the facade and the commands act on it here.
    if run.settings.replaces_throttle {
        part.clear_mark = Some(mark(part, key)?);
    }
    Ok(run.settings.replaces_throttle && !part.has_ipv6)
}

/// The RateLimiter's count under this digest, with this part's size and window.
pub fn state(part: &Part, key: Rc<str>) -> Result<State, Invalid> {
    Ok(State { role: Role::RateLimiters, limiter: part.tally(NAME, part.limit.size, Role::RateLimiters)?, key })
}

/// It counts nothing, and is locked out from a `clear` until the limit has reset itself.
fn mark(part: &Part, key: Rc<str>) -> Result<State, Invalid> {
    let options = backend::Options { name: Some(MARKS_NAME), ..Default::default() };
    let rule = Rule::tally(MAX_LIMIT, SHORTEST_WINDOW)?;
    Ok(State {
        role: Role::RateLimiters,
        limiter: Limiter::new(part.store.clone(), rule, part.on_failure, options)?,
        key,
    })
}

/// Raises or lowers a count, whether or not it has room.
pub fn hit(part: &Part, amount: i64, clock: Option<Micros>) -> Result<Decision, Failure> {
    let action = if amount < 0 { Action::Credit } else { Action::Force };
    let decision = limiter::decide(&decide::states(&[part], Some(amount.unsigned_abs())), action, clock)?;
    // A hit of no length counts in a window that is open, but opens none. If the reset fails, it ends in a moment.
    if !part.has_window() && decision.verdict().reset_after <= MILLISECOND {
        let _ = decide::administer(part, Action::Reset, clock);
    }
    Ok(decision)
}

/// The mark is left also if the reset fails, as both then hold on this host.
pub fn clear(part: &Part, leaves_mark: bool, clock: Option<Micros>) -> Result<(), Problem> {
    let reset = decide::administer(part, Action::Reset, clock);
    if leaves_mark {
        limiter::administer(&[mark(part, part.key.clone())?.asked_for(0)], Action::Block(MARK_LASTS), clock)?;
    }
    Ok(reset?)
}

/// Resets the part if `clear` has freed its client, and says so. Hits since then stay in the RateLimiter's count.
pub fn apply_clear(part: &Part, clock: Option<Micros>) -> Result<bool, Failure> {
    let Some(mark) = &part.clear_mark else { return Ok(false) };
    if !mark.decide(Action::Peek, 0, clock)?.is_locked_out() {
        return Ok(false);
    }
    let own = part.states.iter().filter(|state| state.role != Role::RateLimiters);
    let states: Vec<_> = own.chain([mark]).map(|state| state.asked_for(0)).collect();
    // A reset that fails holds on this host, and the decision that follows goes by the limit's policy.
    let _ = limiter::administer(&states, Action::Reset, clock);
    Ok(true)
}
