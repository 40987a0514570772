//! The list of who is denied: what `report` notes in it, and what an operator does with a label.
//!
//! The list only says where to look. Every wait that it shows is read from the states.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::ptr;

use super::Store;
use super::decision::Outcome;
use crate::algorithm::{Algorithm, Verdict};
use crate::backend::redis::DenialList;
use crate::backend::{Action, Answer, Denial, DeniedState, Key, Limit, Request, StatePlace};
use crate::failure::{Failure, Reach};
use crate::host::{Denials, Host, Report, Write, cut_label};
use crate::time::{self, Micros};

/// An entry, and how its states stand now.
pub struct Listed {
    pub denial: Denial,
    pub is_locked_out: bool,
    /// None if the cost can never fit.
    pub retry_after: Option<Micros>,
}

impl Listed {
    pub fn is_quota(&self) -> bool {
        self.denial.states.iter().any(is_quota)
    }

    /// Whether the call that was denied would still have to wait.
    pub fn must_wait(&self) -> bool {
        self.retry_after.is_some_and(|wait| wait > 0)
    }
}

/// A store's list, for the length of one call from PHP.
struct List<'a> {
    store: &'a Store,
    host: &'a Host,
    clock: Option<Micros>,
    on_host: Denials<'a>,
    /// None if the list is the segment's.
    in_redis: Option<DenialList<'a>>,
}

impl Store {
    /// Counts the binding denial for `top`, or else each shadow's, and lists every part that denied, as far as the
    /// throttle lets it. A report that cannot be made is not worth failing a request for.
    #[inline]
    pub(super) fn report(&self, outcomes: &[Outcome], binding: Option<&Outcome>, label: &[u8], clock: Option<Micros>) {
        let Ok(host) = self.host.get() else { return };
        let (now, throttle, mut list) = (clock.unwrap_or_else(time::unix_now), self.denials_on(&host), None);
        let is_counted = |outcome: &&Outcome| binding.map_or(outcome.would_deny, |it| ptr::eq(it, *outcome));
        // While Redis is away, so is its list.
        let is_out_of_reach = |outcome: &Outcome| outcome.is_outage || outcome.is_degraded && self.redis.is_some();
        let is_listed = |outcome: &Outcome| self.lists_denials && !outcome.verdict.allowed && !is_out_of_reach(outcome);

        for part in outcomes.chunk_by(|_, next| next.is_joined) {
            if part.iter().all(|outcome| outcome.verdict.allowed && !outcome.would_deny) {
                continue;
            }
            let name = part[0].limit().and_then(|limit| limit.name.as_deref()).unwrap_or_default();
            let report = host.report_of(self.tag(&host), name.as_bytes(), label);
            for _ in part.iter().filter(is_counted) {
                let _ = host.count_report(&report, now, self.timeout);
            }
            let write = Write {
                tag: part.iter().fold(report.tag, |tag, outcome| tag ^ outcome.id as u64),
                locked_until: part.iter().map(|outcome| outcome.locked_until).max().unwrap_or(0),
                starts_lockout: part.iter().any(|outcome| outcome.starts_lockout),
            };
            if part.iter().any(is_listed) && throttle.claim(write, now) {
                let list = list.get_or_insert_with(|| List::of(self, &host, clock, false));
                if !list.write(&self.denial_of(part, &report)) {
                    throttle.unclaim(write.tag);
                }
            }
        }
    }

    /// Most recently denied first.
    pub fn denied(
        &self,
        is_sought: impl Fn(&Denial) -> bool,
        most: usize,
        clock: Option<Micros>,
    ) -> Result<Vec<Listed>, Failure> {
        self.with_list(clock, |list| {
            let mut denials = list.read(is_sought)?;
            denials.sort_by(|a, b| {
                (Reverse(a.denied_at), &a.label, &a.name).cmp(&(Reverse(b.denied_at), &b.label, &b.name))
            });
            denials.into_iter().take(most).map(|denial| list.look_up(denial)).collect()
        })
    }

    /// Returns how many of the label's entries were locked out.
    pub fn unblock_label(&self, label: &[u8], name: Option<&[u8]>, clock: Option<Micros>) -> Result<usize, Failure> {
        self.with_list(clock, |list| {
            let mut unblocked = 0;
            for denial in list.entries_of(label, name)? {
                let listed = list.look_up(denial)?;
                if listed.is_locked_out {
                    list.change(&listed.denial, |_| Action::Unblock)?;
                    unblocked += 1;
                }
            }
            Ok(unblocked)
        })
    }

    /// Returns how many of the label's entries it changed. A calendar quota has been paid for, so unless it is named,
    /// it only loses its lock-out, and stays listed while it is used up.
    pub fn reset_label(&self, label: &[u8], name: Option<&[u8]>, clock: Option<Micros>) -> Result<usize, Failure> {
        let is_kept = |state: &DeniedState| name.is_none() && is_quota(state);
        self.with_list(clock, |list| {
            let mut changed = 0;
            for denial in list.entries_of(label, name)? {
                let before = list.look_up(denial)?;
                changed += usize::from(before.is_locked_out || !before.denial.states.iter().all(is_kept));
                // In this order, so that a reset that fails can be repeated.
                list.change(&before.denial, |state| if is_kept(state) { Action::Unblock } else { Action::Reset })?;
                let after = list.look_up(before.denial)?;
                if !(after.must_wait() && after.denial.states.iter().any(is_kept)) {
                    list.remove(&after.denial)?;
                }
                list.on_host.unclaim_all();
            }
            list.host.forget_reports(self.tag(list.host), label, name, self.timeout)?;
            Ok(changed)
        })
    }

    pub(super) fn redis_list<'a>(&'a self, host: &'a Host, insists: bool) -> Option<DenialList<'a>> {
        Some(DenialList::new(self.route(host, insists)?, &self.prefix, self.budget()))
    }

    /// A look by the wrong Unix user must not leave a segment behind, which the next look would take for the right one.
    fn with_list<T: Default>(
        &self,
        clock: Option<Micros>,
        work: impl FnOnce(&List) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let is_local = self.redis.is_none();
        if is_local && self.host.is_unused() {
            return self.host.foresee_problem().map_or(Ok(T::default()), Err);
        }
        let host = self.operators_host()?;
        match &host.problem {
            // The list would be this process's own.
            Some(problem) if is_local => Err(problem.clone()),
            _ => work(&List::of(self, &host, clock, true)),
        }
    }

    #[inline(always)]
    fn denials_on<'a>(&self, host: &'a Host) -> Denials<'a> {
        host.denials(self.tag(host), self.timeout)
    }

    #[cold]
    fn denial_of(&self, part: &[Outcome], report: &Report) -> Denial {
        let mut outcomes: Vec<_> = part.iter().filter(|outcome| !outcome.is_shadow()).collect();
        if outcomes.len() > Denial::MOST_STATES {
            outcomes.sort_by_key(|outcome| outcome.verdict.allowed);
            outcomes.truncate(Denial::MOST_STATES);
        }
        let end_of = |outcome: &&Outcome| {
            let Verdict { now, retry_after, .. } = outcome.verdict;
            outcome.locked_until.max(now + retry_after.unwrap_or(0))
        };
        let state_of = |outcome: &&Outcome| {
            let limit = outcome.limit()?;
            let place = match self.redis {
                Some(_) => {
                    StatePlace::Redis { state_name: limit.state_name().to_owned(), key: outcome.key.borrowed().kept() }
                }
                None => StatePlace::Segment { id: outcome.id },
            };
            Some(DeniedState { place, rule: limit.rule_at(Some(outcome.verdict.now)), cost: outcome.cost })
        };
        Denial {
            label: report.label.to_vec(),
            name: report.name.to_vec(),
            denied_at: part[0].verdict.now,
            ends_at: outcomes.iter().map(end_of).max().unwrap_or(0),
            is_lockout: outcomes.iter().any(|outcome| outcome.locked_until > 0),
            states: outcomes.iter().filter_map(state_of).collect(),
        }
    }
}

fn is_quota(state: &DeniedState) -> bool {
    matches!(state.rule.algorithm, Algorithm::Calendar { .. })
}

impl<'a> List<'a> {
    #[cold]
    fn of(store: &'a Store, host: &'a Host, clock: Option<Micros>, insists: bool) -> Self {
        Self { store, host, clock, on_host: store.denials_on(host), in_redis: store.redis_list(host, insists) }
    }

    /// False if it is worth trying again soon.
    #[cold]
    fn write(&mut self, denial: &Denial) -> bool {
        let life = self.store.context(self.host, self.clock).real_life(denial.expires_at() - denial.denied_at);
        match &mut self.in_redis {
            Some(list) => list.write(denial, life),
            None => self.on_host.put(self.tag(denial), denial.rank(), &denial.encode(), time::unix_now(), life).is_ok(),
        }
    }

    fn read(&self, is_wanted: impl Fn(&Denial) -> bool) -> Result<Vec<Denial>, Failure> {
        let mut denials = match &self.in_redis {
            Some(list) => list.read()?,
            None => self.on_host.entries()?.iter().filter_map(|entry| Denial::decode(entry)).collect(),
        };
        let (now, mut seen) = (self.clock.unwrap_or_else(time::unix_now), HashSet::new());
        denials.retain(|denial| is_wanted(denial) && denial.expires_at() > now && seen.insert(denial.identity()));
        Ok(denials)
    }

    fn entries_of(&self, label: &[u8], name: Option<&[u8]>) -> Result<Vec<Denial>, Failure> {
        self.read(|denial| denial.label == cut_label(label) && name.is_none_or(|name| denial.name == name))
    }

    fn remove(&self, denial: &Denial) -> Result<(), Failure> {
        match &self.in_redis {
            Some(list) => list.remove(denial),
            None => self.on_host.remove(self.tag(denial)),
        }
    }

    fn tag(&self, denial: &Denial) -> u64 {
        self.host.segment.seed.tag(&[&denial.identity()])
    }

    fn look_up(&self, denial: Denial) -> Result<Listed, Failure> {
        let (mut is_locked_out, mut retry_after) = (false, Some(0));
        for state in &denial.states {
            let answer = match self.ask(state, Action::Peek) {
                // One key that holds foreign data must not hide the whole list.
                Err(failure) if matches!(failure.reach, Reach::One(_)) => continue,
                answer => answer?,
            };
            let verdict = answer.reading.verdict(&state.rule, state.cost, answer.fits);
            is_locked_out |= answer.reading.is_locked();
            retry_after = retry_after.zip(verdict.retry_after).map(|(longest, wait)| longest.max(wait));
        }
        Ok(Listed { denial, is_locked_out, retry_after })
    }

    fn change(&self, denial: &Denial, action_for: impl Fn(&DeniedState) -> Action) -> Result<(), Failure> {
        denial.states.iter().try_for_each(|state| self.ask(state, action_for(state)).map(drop))
    }

    /// One state at a time, which is right even behind a proxy that the operator doesn't know of.
    fn ask(&self, state: &DeniedState, action: Action) -> Result<Answer, Failure> {
        let Self { store, host, clock, .. } = *self;
        let (state_name, key) = match &state.place {
            StatePlace::Segment { .. } => ("", Key::Whole(b"")),
            StatePlace::Redis { state_name, key } => (state_name.as_str(), key.borrowed()),
        };
        let limit = Limit::of_state(&store.prefix, state_name, state.rule);
        let id = match (&state.place, key) {
            (StatePlace::Segment { id }, _) => *id,
            // A digest misses what this host remembers of the key, so the host follows as any other does.
            (_, Key::Whole(key) | Key::Digest(key)) => limit.local_id(host.segment.seed, key) ^ store.salt(host),
        };
        let cost = if action == Action::Peek { state.cost } else { 0 };
        let (requests, mut answers) =
            ([Request { limit: &limit, rule: state.rule, key, id, cost, holder: 0 }], [Answer::default()]);
        store.with_backend(host, clock, true, |backend| backend.decide(&requests, action, &mut answers))?;
        Ok(answers[0])
    }
}
