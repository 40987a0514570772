//! For how long the limits under a prefix look at their former counts.
//!
//! The store notes when this release first ran under the prefix. The note is an ordinary tally, whose window opened at
//! that moment. Each host keeps a copy in its own table, so that it asks Redis only once.

use std::rc::Rc;

use super::unless_timed_out;
use crate::algorithm::Rule;
use crate::backend::local::Table;
use crate::backend::{Action, Answer, Backend, Options, Request};
use crate::failure::Failure;
use crate::formats;
use crate::limiter::{Limiter, OnFailure, Store};
use crate::time::{self, Micros, SECOND, TEN_YEARS};

/// Long enough for a deploy to reach every host, and for a month's quota whose window a package doesn't know.
const SHORTEST_LOOK: Micros = 31 * 86_400 * SECOND;
const NOTE_NAME: &[u8] = b"weir/first-run";

/// Whether a limit with this window can still have a live count in a former place. If the store can't tell, it can.
/// A `change` that an application makes by itself, such as a new secret, has a note of its own.
pub fn carries_over(store: &Rc<Store>, window: Micros, change: &[u8], clock: Option<Micros>) -> bool {
    let now = clock.unwrap_or_else(time::unix_now);
    first_run(store, change, clock).map_or(true, |first_run| now < first_run.saturating_add(window.max(SHORTEST_LOOK)))
}

fn first_run(store: &Rc<Store>, change: &[u8], clock: Option<Micros>) -> Result<Micros, Failure> {
    let rule = Rule::tally(0, time::seconds(TEN_YEARS)).expect("these parameters are in range");
    let options = Options { name: Some(NOTE_NAME), ..Options::default() };
    let note = Limiter::new(store.clone(), rule, OnFailure::Throw, options).expect("the name is valid");
    let host = store.host.get()?;
    let key = if change.is_empty() { formats::PACKAGE_NAMES.as_bytes() } else { change };
    let request = note.request(&host, key, 0, Action::Force, clock);

    if let Some(copy) = opened_at(&mut Table(store.context(&host, clock)), &request, Action::Peek)? {
        return Ok(copy);
    }
    // A hit of nothing opens the window, unless it is open already.
    let noted = unless_timed_out(store, || {
        store.with_backend(&host, clock, false, |backend| opened_at(backend, &request, Action::Force))
    })?;
    let noted = noted.ok_or_else(|| Failure::new("the store did not keep the note"))?;
    opened_at(&mut Table(store.context(&host, Some(noted))), &request, Action::Force)?;
    Ok(noted)
}

fn opened_at(backend: &mut dyn Backend, note: &Request, action: Action) -> Result<Option<Micros>, Failure> {
    let mut answers = [Answer::default()];
    backend.decide(&[*note], action, &mut answers)?;
    let state = answers[0].reading.state;
    Ok(note.rule.is_open_tally(state).then(|| state.stamp.saturating_sub(TEN_YEARS)))
}
