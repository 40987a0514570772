//! Laravel holds a key to its first window until that ends, so a limiter may compute another window for each call, such
//! as the minutes until midnight. Each would be a new state here, so such a limit also has a count that holds it.
//!
//! ```text
//! api#1                that count, for the only limit with its key
//! api#2of3:100         for the second of three with the same key, whose size is 100
//! api#100per60         one more for such a limit of Laravel's own, by size and window
//! api#1#fixed-window   where a route's option chooses another algorithm, and so counts apart from other routes
//! ```

use std::collections::HashSet;
use std::rc::Rc;

use super::limit::SHORTEST_WINDOW;
use super::part::LARGE;
use super::{Part, Problem, Role, Run, State};
use crate::algorithm::{MAX_LIMIT, Rule};
use crate::backend::{Action, Options};
use crate::input::Invalid;
use crate::limiter::{Limiter, OnFailure, Settings, Store};
use crate::time::seconds;

/// The group's parts have equal keys and stems.
pub fn hold(group: &mut [&mut Part], suffix: &str, run: &Run) -> Result<(), Problem> {
    let mut windowed: Vec<_> = group.iter_mut().filter(|part| part.algorithm.is_some()).collect();
    let (total, mut taken) = (windowed.len(), HashSet::new());
    for (place, part) in (1..).zip(&mut windowed) {
        let names = if total == 1 { vec![part.first_name()] } else { names_among(part, place, total, &mut taken) };
        // A shadow limit has one state, to be charged whole or not at all, and a leased one, to do without Redis.
        if part.is_shadow || part.limit.options.lease_seconds != 0.0 {
            keep_first_window(part, &names[0], run)?;
        } else if part.may_vary() {
            add_holders(part, &names, suffix, run)?;
        }
    }
    Ok(())
}

/// Among limits with one key, only order, size and window can tell which is the same limit as in an earlier call.
fn names_among(part: &Part, place: usize, total: usize, taken: &mut HashSet<String>) -> Vec<String> {
    let Part { stem, limit, .. } = part;
    // A name that went by less would hold a new plan's minute to the old plan's day. Large sizes are alike, so that
    // the use is carried from the sliding window to the sliding counter and back.
    let mut names = vec![format!("{stem}#{place}of{total}:{}", limit.size.min(LARGE))];
    // Laravel's own way holds a limit whose place changes.
    let as_laravel = format!("{stem}#{}per{}", limit.size, limit.window);
    if !limit.is_weirs && taken.insert(as_laravel.clone()) {
        names.push(as_laravel);
    }
    names
}

fn add_holders(part: &mut Part, names: &[String], suffix: &str, run: &Run) -> Result<(), Problem> {
    // This count denies nothing that a constant sliding window admits. The other algorithms can admit more, so for them
    // it only counts, until the window is seen to change.
    let denies = part.slides() || first_window(part, &names[0], run)? != part.limit.window || !part.has_window();
    let size = if denies { part.limit.size } else { MAX_LIMIT };
    let usual = part.limit.options.algorithm.unwrap_or(run.settings.algorithm);
    let unusual = part.algorithm.filter(|&algorithm| algorithm != usual);
    let ending = unusual.map_or_else(String::new, |algorithm| format!("#{}", algorithm.name()));
    for name in names {
        let holder = part.tally(&[name, suffix, &ending].concat(), size, Role::HoldsWindow)?;
        part.add_state(Role::HoldsWindow, holder);
    }
    Ok(())
}

/// A limit that has only one state goes on using that of its first window.
fn keep_first_window(part: &mut Part, name: &str, run: &Run) -> Result<(), Problem> {
    let first = if part.may_be_computed() { first_window(part, name, run)? } else { part.limit.window };
    if first != part.limit.window {
        part.limit.window = first;
        part.states.clear();
        part.add_own_state()?;
    }
    Ok(())
}

/// The length of the window that is open for this client. The store notes it, and each host asks once.
fn first_window(part: &Part, name: &str, run: &Run) -> Result<f64, Problem> {
    let (key, window) = (Rc::from(format!("{} {name}", part.key)), part.limit.window);
    let asked = (window * 1000.0).round() as i64;
    let own_store = run.store.redis.is_some().then(|| hosts_store(run)).transpose()?;
    let (host, hosts_clock) = own_store.as_ref().map_or((run.store, run.clock), |store| (store, None));
    let mut noted = note(host, &key, 0, window)?.decide(Action::Peek, 0, hosts_clock)?.verdict().used;
    if noted == 0 {
        let stored = note(run.store, &key, asked, window)?.decide(Action::Attempt, asked as u64, run.clock)?.verdict();
        noted = stored.used;
        if own_store.is_some() {
            note(host, &key, noted, seconds(stored.reset_after))?.decide(Action::Attempt, noted as u64, None)?;
        }
    }
    Ok(if noted == asked { window } else { noted as f64 / 1000.0 })
}

fn hosts_store(run: &Run) -> Result<Rc<Store>, Invalid> {
    let prefix = [&run.store.prefix[..], b"windows:"].concat();
    Store::new(Settings { prefix: &prefix, place: (run.place)()?, ..Settings::default() })
}

/// Its count is a window's milliseconds. It has room for one such charge, and in shadow a second is no denial.
fn note(store: &Rc<Store>, key: &Rc<str>, milliseconds: i64, seconds: f64) -> Result<State, Invalid> {
    let rule = Rule::tally(milliseconds, seconds.max(SHORTEST_WINDOW))?;
    let limiter = Limiter::new(store.clone(), rule, OnFailure::Local, Options { shadow: true, ..Options::default() })?;
    Ok(State { role: Role::HoldsWindow, limiter, key: key.clone() })
}
