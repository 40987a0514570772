//! A thread that makes the calls that it is told to, as a PHP worker would.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::mpsc::{Sender, channel};

use weir::algorithm::Rule;
use weir::backend::{Action, Options};
use weir::host::Place;
use weir::limiter::{self, Decision, Limiter, OnFailure, Part, Settings, Store};

use super::network::Event;

/// One limit, on a key of its own.
#[derive(Clone, Copy, Debug)]
pub struct Definition {
    pub name: &'static str,
    pub rule: Rule,
    pub locks_out: bool,
    pub is_leased: bool,
}

/// Limits go by their place among the definitions, and admissions by a ticket.
#[derive(Clone, Debug)]
pub enum Call {
    Attempt {
        ticket: usize,
        limits: Vec<usize>,
        cost: u64,
    },
    Settle {
        ticket: usize,
        cost: u64,
    },
    Refund {
        ticket: usize,
    },
    Extend {
        ticket: usize,
    },
    Peek {
        limit: usize,
    },
    Reset {
        limit: usize,
    },
    /// Tries Redis past an open breaker, which would otherwise wait a real second.
    Unblock {
        limit: usize,
    },
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    pub is_allowed: bool,
    pub is_degraded: bool,
}

pub fn limiters(folder: &Path, url: &str, prefix: &str, definitions: &[Definition]) -> Vec<Rc<Limiter>> {
    let place = Place::parse(folder.to_str().unwrap().as_bytes(), b"1M").unwrap();
    let (url, prefix) = (url.as_bytes(), prefix.as_bytes());
    let settings = Settings { url, prefix, timeout_seconds: 3600.0, place, ..Settings::default() };
    let store = Store::new(settings).unwrap();
    let hour_if = |is_set| if is_set { 3600.0 } else { 0.0 };
    let limiter = |definition: &Definition| {
        let options = Options {
            name: Some(definition.name.as_bytes()),
            lockout_seconds: hour_if(definition.locks_out),
            lease_seconds: hour_if(definition.is_leased),
            ..Options::default()
        };
        Limiter::new(store.clone(), definition.rule, OnFailure::Local, options).unwrap()
    };
    definitions.iter().map(limiter).collect()
}

pub fn decide(limiters: &[Rc<Limiter>], limits: &[usize], cost: u64, action: Action) -> Decision {
    let parts: Vec<_> = limits.iter().map(|&limit| Part::new(&limiters[limit], b"key", cost)).collect();
    limiter::decide(&parts, action, None).unwrap()
}

pub fn start(
    folder: PathBuf,
    url: String,
    prefix: String,
    definitions: Vec<Definition>,
    events: Sender<Event>,
) -> Sender<Call> {
    let (sender, calls) = channel();
    let last_words = events.clone();
    let work = move || {
        let limiters = limiters(&folder, &url, &prefix, &definitions);
        let mut decisions = HashMap::<usize, Decision>::new();
        for call in calls {
            let mut outcome = Outcome::default();
            match call {
                Call::Attempt { ticket, limits, cost } => {
                    let decision = decide(&limiters, &limits, cost, Action::Attempt);
                    outcome = Outcome { is_allowed: decision.is_allowed(), is_degraded: decision.is_degraded() };
                    decisions.insert(ticket, decision);
                }
                Call::Settle { ticket, cost } => decisions[&ticket].settle(cost, None).unwrap(),
                Call::Refund { ticket } => decisions[&ticket].refund(),
                Call::Extend { ticket } => outcome.is_allowed = decisions[&ticket].extend(None),
                Call::Peek { limit } => drop(decide(&limiters, &[limit], 0, Action::Peek)),
                Call::Reset { limit } => drop(limiters[limit].administer(b"key", Action::Reset, None)),
                Call::Unblock { limit } => drop(limiters[limit].administer(b"key", Action::Unblock, None)),
            }
            if events.send(Event::Finished(outcome)).is_err() {
                return;
            }
        }
    };
    std::thread::spawn(move || {
        catch_unwind(AssertUnwindSafe(work)).map_err(|_| last_words.send(Event::Panicked).is_ok())
    });
    sender
}
