//! A thread that makes the calls that it is told to, as a PHP worker would.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::rc::Rc;
use std::sync::mpsc::{Sender, channel};

use weir::algorithm::{Algorithm, Calendar, Period, Rule, Zone};
use weir::backend::{Action, Options};
use weir::host::Place;
use weir::limiter::{self, Decision, Limiter, OnFailure, Part, Settings, Store};
use weir::time::{MILLISECOND, Micros, SECOND, seconds};

use super::clock::Clock;
use super::network::Event;

pub const TIMEOUT: Micros = 250 * MILLISECOND;
pub const LOCKOUT: Micros = 20 * SECOND;

/// One limit, on a key of its own.
#[derive(Clone, Copy, Debug)]
pub struct Definition {
    pub name: &'static str,
    pub rule: Rule,
    pub locks_out: bool,
    pub is_leased: bool,
}

impl Definition {
    pub fn plain(name: &'static str, rule: Result<Rule, impl std::fmt::Debug>) -> Self {
        Self { name, rule: rule.unwrap(), locks_out: false, is_leased: false }
    }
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
    /// Tries Redis past an open breaker.
    Unblock {
        limit: usize,
    },
    /// An attempt on another key, which no account follows.
    Visit {
        limit: usize,
        key: usize,
        cost: u64,
    },
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    pub is_allowed: bool,
    pub is_degraded: bool,
    pub used: u64,
}

impl Outcome {
    fn of(decision: &Decision) -> Self {
        let used = decision.verdict().used as u64;
        Self { is_allowed: decision.is_allowed(), is_degraded: decision.is_degraded(), used }
    }
}

fn limiters(folder: &Path, url: &str, prefix: &str, definitions: &[Definition]) -> Vec<Rc<Limiter>> {
    let place = Place::parse(folder.to_str().unwrap().as_bytes(), b"1M").unwrap();
    let (url, prefix) = (url.as_bytes(), prefix.as_bytes());
    let settings = Settings { url, prefix, timeout_seconds: seconds(TIMEOUT), place, ..Settings::default() };
    let store = Store::new(settings).unwrap();
    let limiter = |definition: &Definition| {
        let is_calendar = matches!(definition.rule.algorithm, Algorithm::Calendar { .. });
        let options = Options {
            name: Some(definition.name.as_bytes()),
            lockout_seconds: if definition.locks_out { seconds(LOCKOUT) } else { 0.0 },
            lease_seconds: if definition.is_leased { 3600.0 } else { 0.0 },
            calendar: is_calendar.then(|| Calendar::new(Period::Hour, Zone::at_offset(0).unwrap(), None).unwrap()),
            ..Options::default()
        };
        Limiter::new(store.clone(), definition.rule, OnFailure::Local, options).unwrap()
    };
    definitions.iter().map(limiter).collect()
}

pub fn start(
    folder: &Path,
    url: &str,
    prefix: &str,
    definitions: &[Definition],
    clock: &'static Clock,
    events: Sender<Event>,
) -> Sender<Call> {
    let (folder, url, prefix, definitions) =
        (folder.to_owned(), url.to_owned(), prefix.to_owned(), definitions.to_vec());
    let (sender, calls) = channel();
    let last_words = events.clone();
    let work = move || {
        clock.follow();
        let limiters = limiters(&folder, &url, &prefix, &definitions);
        let decide = |limits: &[usize], key: &[u8], cost, action| {
            let parts: Vec<_> = limits.iter().map(|&limit| Part::new(&limiters[limit], key, cost)).collect();
            limiter::decide(&parts, action, None).unwrap()
        };
        let mut decisions = HashMap::<usize, Decision>::new();
        for call in calls {
            let mut outcome = Outcome::default();
            match call {
                Call::Attempt { ticket, limits, cost } => {
                    let decision = decide(&limits, b"key", cost, Action::Attempt);
                    outcome = Outcome::of(decisions.entry(ticket).or_insert(decision));
                }
                Call::Settle { ticket, cost } => decisions[&ticket].settle(cost, None).unwrap(),
                Call::Refund { ticket } => decisions[&ticket].refund(),
                Call::Extend { ticket } => outcome.is_allowed = decisions[&ticket].extend(None),
                Call::Peek { limit } => outcome = Outcome::of(&decide(&[limit], b"key", 0, Action::Peek)),
                Call::Reset { limit } => drop(limiters[limit].administer(b"key", Action::Reset, None)),
                Call::Unblock { limit } => drop(limiters[limit].administer(b"key", Action::Unblock, None)),
                Call::Visit { limit, key, cost } => {
                    outcome = Outcome::of(&decide(&[limit], key.to_string().as_bytes(), cost, Action::Attempt));
                }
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
