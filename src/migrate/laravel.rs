//! The names and keys under which earlier releases counted a Laravel limiter's parts, where they differ from today's.

use std::rc::Rc;

use super::{Count, carries_over, carry_over};
use crate::backend::short_digest;
use crate::input::Invalid;
use crate::laravel::key::{self, Key};
use crate::laravel::{Part, Role, State, equal_keys, rate_limiter};
use crate::limiter::Store;
use crate::time::{Micros, SECOND};

/// The stores that came before an application's present one.
pub struct FormerStores {
    /// Those that the present one has taken over from.
    pub latest: Vec<Rc<Store>>,
    /// Those whose use may have been carried into one of the latest already.
    pub older: Vec<Rc<Store>>,
    /// Where a release with other names may have counted.
    pub of_earlier_releases: Vec<Rc<Store>>,
}

struct Renamed<'a> {
    from: State,
    to: &'a State,
}

/// Whether a part can still have use in a former place, since this release or since that `change`.
pub fn looks_back(part: &Part, change: &[u8], clock: Option<Micros>) -> bool {
    // A yearly quota's window is that of a common year.
    let seconds = 1.01 * part.limit.window.max(part.limit.options.lockout_seconds);
    !part.holds_slots() && carries_over(&part.store, (seconds * SECOND as f64) as Micros, change, clock)
}

/// `parts` are all of a limiter's. `address` is the request's. `shared_keys` has, for each part that 0.2 and 0.3 kept in
/// the replaced RateLimiter, its key there.
pub fn carry_parts(
    parts: &[&Part],
    address: Option<&[u8]>,
    shared_keys: &[Option<&[u8]>],
    stores: &FormerStores,
    clock: Option<Micros>,
) -> Result<(), Invalid> {
    for (index, part) in parts.iter().enumerate().filter(|(_, part)| looks_back(part, b"", clock)) {
        for state in &part.states {
            stores.latest.iter().for_each(|store| carry(state, store, state, false, clock));
            stores.older.iter().for_each(|store| carry(state, store, state, true, clock));
        }
        let mut renamed = Vec::from_iter(by_place(index, parts, address)?);
        renamed.extend(with_loopback_network(part, address));
        renamed.extend(in_rate_limiter(part, shared_keys.get(index).copied().flatten())?);
        renamed.extend(own_holder(part)?);
        for Renamed { from, to } in renamed {
            // Some releases counted a call under both names.
            stores.of_earlier_releases.iter().for_each(|store| carry(&from, store, to, true, clock));
        }
    }
    Ok(())
}

/// For a key that is made with a secret, which has changed.
pub fn carry_key(part: &Part, former_key: &str, stores: &FormerStores, clock: Option<Micros>) {
    for state in &part.states {
        let from = State { key: former_key.into(), ..state.clone() };
        for store in [&part.store].into_iter().chain(&stores.latest).chain(&stores.older) {
            carry(&from, store, state, true, clock);
        }
    }
}

fn carry(from: &State, store: &Rc<Store>, to: &State, overlaps: bool, clock: Option<Micros>) {
    let former = from.limiter.in_store(store.clone(), clock);
    let from = Count { limiter: &former, key: from.key.as_bytes() };
    // The decision that follows meets the same failure, and answers it by its policy.
    let _ = carry_over(from, Count { limiter: &to.limiter, key: to.key.as_bytes() }, overlaps, clock);
}

/// 0.1 named a limit by its place among those with the same window, whatever their keys (`api#3`), and left an IPv6
/// address inside a key whole.
fn by_place<'a>(index: usize, parts: &[&'a Part], address: Option<&[u8]>) -> Result<Option<Renamed<'a>>, Invalid> {
    let part = parts[index];
    let own = part.states.first().filter(|state| state.role == Role::Own && part.algorithm.is_some());
    let Some(to) = own else { return Ok(None) };
    let earlier = equal_keys::largest_first(parts).into_iter().take_while(|&other| other != index);
    // A named limit took a place among the unnamed ones too.
    let is_rival =
        |other: &&Part| other.span() == part.span() && (part.limit.options.name.is_none() || other.stem == part.stem);
    let name = match 1 + earlier.map(|other| parts[other]).filter(is_rival).count() {
        1 => part.first_name(),
        place => format!("{}#{place}", part.stem),
    };
    let key = match &part.limit.key {
        Key::Text(text) if part.has_ipv6 && Some(&text[..]) != address => key::of_text(text).into(),
        _ => part.key.clone(),
    };
    if name == part.name && key == part.key {
        return Ok(None);
    }
    Ok(Some(Renamed { from: State { role: Role::Own, limiter: part.limiter(&name, Role::Own)?, key }, to }))
}

/// 0.2 and 0.3 took the loopback address inside a key for its network too.
fn with_loopback_network<'a>(part: &'a Part, address: Option<&[u8]>) -> Vec<Renamed<'a>> {
    let (Key::Text(text), Some(loopback @ b"::1")) = (&part.limit.key, address) else { return Vec::new() };
    let former = key::replace(text, loopback, &key::network(address));
    let states = part.states.iter().filter(|_| text != loopback && former != *text);
    states.map(|to| Renamed { from: State { key: key::of_text(&former).into(), ..to.clone() }, to }).collect()
}

fn in_rate_limiter<'a>(part: &'a Part, shared_key: Option<&[u8]>) -> Result<Vec<Renamed<'a>>, Invalid> {
    let is_former = |key: &String| part.states.iter().all(|state| *state.key != **key);
    let Some(key) = shared_key.map(short_digest).filter(is_former) else { return Ok(Vec::new()) };
    let from = rate_limiter::state(part, key.into())?;
    // That count did not tell failures from other calls.
    let states = part.states.iter().filter(|state| state.role != Role::Failures);
    Ok(states.map(|to| Renamed { from: from.clone(), to }).collect())
}

/// In 0.2 and 0.3 a count of the limit's own held its window, where the RateLimiter's now does that alone.
fn own_holder(part: &Part) -> Result<Option<Renamed<'_>>, Invalid> {
    let mut added = part.states.iter().filter(|state| state.role != Role::Own);
    let (Some(to), None, Some(_)) = (added.next(), added.next(), &part.clear_mark) else { return Ok(None) };
    let limiter = part.tally(&part.first_name(), part.limit.size, Role::HoldsWindow)?;
    Ok(Some(Renamed { from: State { role: Role::HoldsWindow, limiter, key: part.key.clone() }, to }))
}
