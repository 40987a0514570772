//! Laravel's limits as states of Weir's. The package reads each `Limit`, and this decides what counts it.
//!
//! The names are stored format: changing one loses users' counts.
//!
//! ```text
//! api#1       a limit of the limiter `api`; `backend::Limit` adds its algorithm, window and key
//! api/daily   one that is named()
//! api#1.2     the second with the same key and window
//! ```
//!
//! Every limit has one state of its own. `computed_windows`, `rate_limiter` and `failures` each say why they add another.

mod computed_windows;
pub mod decide;
pub mod equal_keys;
mod failures;
pub mod headers;
pub mod key;
pub mod limit;
pub mod name;
mod part;
pub mod rate_limiter;

use std::rc::Rc;

pub use part::{Part, Role, Span, State};

use crate::failure::Failure;
use crate::host::Place;
use crate::input::Invalid;
use crate::limiter::{OnFailure, Store};
use crate::time::Micros;
use limit::{Algorithm, Limit};

/// One run of a limiter: what holds for all of its limits.
pub struct Run<'a> {
    pub store: &'a Rc<Store>,
    pub clock: Option<Micros>,
    /// Where this host's own store is. Few limits need it.
    pub place: fn() -> Result<Place, Invalid>,
    /// The limiter's part of each name: printable ASCII.
    pub scope: &'a str,
    /// What ends the names of the counts that hold windows. None if no limit of this limiter can need one.
    pub hold_suffix: Option<&'a str>,
    /// The request's, as the trusted proxies give it. None if a subject must have the same key wherever it is named.
    pub address: Option<&'a [u8]>,
    /// The address that `byIp()` stands for.
    pub by_ip: Option<&'a [u8]>,
    pub route: RouteOptions,
    pub settings: Settings,
}

/// Those of the `weir` middleware.
#[derive(Default)]
pub struct RouteOptions {
    pub cost: Option<u64>,
    pub algorithm: Option<Algorithm>,
    pub is_shadow: bool,
}

/// Those of config/weir.php that bear on a limit.
pub struct Settings {
    pub algorithm: Algorithm,
    pub on_failure: OnFailure,
    pub sends_headers: bool,
    pub replaces_throttle: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(transparent)]
    Failure(#[from] Failure),
}

/// A part for each limit, in their order.
pub fn parts(limits: Vec<Limit>, run: &Run) -> Result<Vec<Part>, Problem> {
    let mut parts: Vec<_> = limits.into_iter().map(|limit| Part::new(limit, run)).collect();
    // Only limits with equal keys need telling apart.
    let mut by_key: Vec<_> = parts.iter_mut().collect();
    by_key.sort_by(|one, other| one.key_and_stem().cmp(&other.key_and_stem()));
    for group in by_key.chunk_by_mut(|one, next| one.key_and_stem() == next.key_and_stem()) {
        assign_states(group, run)?;
    }
    Ok(parts)
}

/// The group's parts have equal keys and stems.
fn assign_states(group: &mut [&mut Part], run: &Run) -> Result<(), Problem> {
    let is_alone = group.len() == 1;
    if !is_alone {
        equal_keys::number(group);
    }
    for part in group.iter_mut().filter(|part| part.has_window()) {
        part.add_own_state()?;
    }
    let is_held = is_alone && rate_limiter::join(group[0], run)?;
    if let Some(suffix) = run.hold_suffix.filter(|_| !is_held && (!is_alone || group[0].may_vary())) {
        computed_windows::hold(group, suffix, run)?;
    }
    for part in group {
        failures::join(part)?;
    }
    Ok(())
}
