//! Moves a count to a new name, key, prefix or store. Afterwards the new count alone decides.
//!
//! The former count is only read. A *marker* beside the new count tallies how much of it has been moved. Each share is
//! admitted by the marker and the new count together, with the marker's limit set to the total that it should reach.
//! So however many workers move it at once, and wherever one dies, each unit is moved once. The marker also outlasts
//! a reset of the new count, which therefore clears the former use too.

use std::cell::RefCell;
use std::rc::Rc;

use super::unless_timed_out;
use crate::algorithm::{Algorithm, Counter, METER_CEILING, Reading, Rule, Window};
use crate::backend::{Action, Answer, Backend, Key, Limit, Options, Request, hex, sha256};
use crate::failure::Failure;
use crate::host::Host;
use crate::limiter::{Limiter, OnFailure, Store, round};
use crate::time::{self, Micros, SECOND};

/// A sliding window is moved in at most so many shares, each of which ends when its newest call would have.
const MOST_SHARES: u64 = 16;
/// A worker looks at a busy key's former count once a second, and remembers so many keys for that.
const REMEMBERED_LOOKS: usize = 256;

/// One key of one limiter.
#[derive(Clone, Copy)]
pub struct Count<'a> {
    pub limiter: &'a Rc<Limiter>,
    pub key: &'a [u8],
}

/// Part of the former use.
struct Share {
    /// Together with the shares before it.
    total: u64,
    /// The date that makes it end in the new count when it would have ended in the former one. A booking's is ahead.
    charged_at: Micros,
    /// Whether it books the fixed window after that date's.
    books_next: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Look {
    marker: u128,
    /// Unlike the marker, it tells one prefix's counts in two databases apart.
    former: u128,
    second: u64,
}

/// If the former count `overlaps`, it has calls that the new one has too, and only its excess is moved. A failure
/// leaves the rest for the key's next call.
pub fn carry_over(from: Count, to: Count, overlaps: bool, clock: Option<Micros>) -> Result<(), Failure> {
    thread_local! {
        static LOOKS: RefCell<Vec<Look>> = RefCell::new(vec![Look::default(); REMEMBERED_LOOKS]);
    }
    // Slots are released where they were taken.
    if from.limiter.limit.rule().holds_slots() || to.limiter.limit.rule().holds_slots() {
        return Ok(());
    }
    let (host, marker) = (to.limiter.store().host.get()?, marker_of(from, to));
    let marker = marker.request(&host, to.key, 0, Action::Peek, clock);
    let look = Look {
        marker: marker.id,
        former: from.limiter.request(&host, from.key, 0, Action::Peek, clock).id,
        second: clock.map_or_else(time::coarse_second, |now| now / SECOND),
    };
    let place = (look.marker ^ look.former) as usize % REMEMBERED_LOOKS;
    if LOOKS.with_borrow(|looks| looks[place] == look) {
        return Ok(());
    }
    let (former_store, store) = (from.limiter.store(), to.limiter.store());
    let try_store = || peek(store, &host, &[marker], clock);
    unless_timed_out(store, || {
        if let Some(route) = store.route(&host, false) {
            // The former store may have a breaker of its own, and connecting to it may take longer than a reply.
            route.reach(&to.stored_name(), &mut store.budget())?;
            if former_store.redis.as_ref().is_some_and(|former| former.must_connect_besides(route.redis)) {
                try_store()?;
            }
        }
        let former = Former::read(from, to, clock).inspect_err(|failure| {
            let is_refused = !std::ptr::eq(former_store, store) && !former_store.notices.take_warnings().is_empty();
            if is_refused && try_store().is_ok() {
                warn_of_refusal(former_store, store, failure);
            }
        })?;
        if former.used() > 0 || former.reading.is_locked() {
            Move { former, to, host: &host, marker, overlaps, clock }.run()?;
        }
        Ok(())
    })?;
    LOOKS.with_borrow_mut(|looks| looks[place] = look);
    Ok(())
}

/// In place of the former store's own line, which would say that limits follow their `onFailure`.
fn warn_of_refusal(former: &Store, store: &Store, failure: &Failure) {
    while former.notices.pop().is_some() {}
    let prefix = former.prefix.escape_ascii();
    store.warn("carry", format!("limits work, but without their former counts under the prefix {prefix}. {failure}"));
}

/// Its name leaves out the former store's URL, which two hosts may spell differently.
fn marker_of(from: Count, to: Count) -> Rc<Limiter> {
    let both = [&from.stored_name()[..], to.limiter.limit.state_name().as_bytes()].concat();
    let name = format!("weir/carried/{}", hex(&sha256(&both)[..8]));
    let options = Options { name: Some(name.as_bytes()), ..Options::default() };
    let rule = Rule::tally(0, 1.0).expect("these parameters are in range");
    Limiter::new(to.limiter.store.clone(), rule, OnFailure::Throw, options).expect("the name is valid")
}

impl Count<'_> {
    fn stored_name(self) -> Vec<u8> {
        self.limiter.limit.redis_key(Key::Whole(self.key))
    }
}

struct Former<'a> {
    count: Count<'a>,
    rule: Rule,
    reading: Reading,
    /// Use that was moved the other way, as while some hosts have a rotated key and others don't yet.
    moved_in: u64,
}

impl<'a> Former<'a> {
    fn read(count: Count<'a>, successor: Count, clock: Option<Micros>) -> Result<Self, Failure> {
        let (store, host) = (count.limiter.store(), count.limiter.store().host.get()?);
        let marker = marker_of(successor, count);
        let requests =
            [count.limiter, &marker].map(|limiter| limiter.request(&host, count.key, 0, Action::Peek, clock));
        let readings = peek(store, &host, &requests, clock)?;
        Ok(Self { count, rule: requests[0].rule, reading: readings[0], moved_in: readings[1].state.used })
    }

    /// Its own use.
    fn used(&self) -> u64 {
        (self.reading.used(&self.rule).max(0) as u64).saturating_sub(self.moved_in)
    }

    /// When the last of it stops mattering.
    fn end(&self) -> Micros {
        self.rule.horizon(self.reading.state).max(self.reading.elsewhere.until)
    }

    /// How much later it may end if hosts still charge it, as during a deploy. The marker has to last as long.
    fn leeway(&self) -> Micros {
        match self.rule.algorithm {
            Algorithm::SlidingLog { .. } | Algorithm::SlidingCounter { .. } | Algorithm::TokenBucket { .. } => {
                self.rule.span()
            }
            _ => 0,
        }
    }

    /// Oldest first.
    fn shares(&self, into: &Rule, is_unused: bool, clock: Option<Micros>) -> Result<Vec<Share>, Failure> {
        let Reading { now, state, elsewhere, .. } = self.reading;
        let dated = |total, charged_at| Share { total, charged_at, books_next: false };
        let ending_at = |total, end: Micros| dated(total, end.saturating_sub(into.span()));
        Ok(match (self.rule.algorithm, into.algorithm) {
            (_, Algorithm::SlidingLog { .. }) => {
                let count = self.used().min(MOST_SHARES);
                let totals: Vec<_> = (1..=count).map(|share| self.used() * share / count).collect();
                let ends = self.ends_of(&totals, clock)?;
                totals.into_iter().zip(ends).map(|(total, end)| ending_at(total, end)).collect()
            }
            (Algorithm::FixedWindow { window, .. }, same)
                if same == self.rule.algorithm && Window::from(state).is_booked && now + window < self.end() =>
            {
                let closed = ending_at(self.used().saturating_sub(state.used), self.end() - window);
                let booked = Share { total: self.used(), books_next: true, ..closed };
                vec![closed, booked]
            }
            (_, Algorithm::FixedWindow { aligned: false, .. }) => {
                vec![ending_at(self.used(), self.end().min(now + into.span()))]
            }
            (Algorithm::SlidingCounter { .. }, Algorithm::SlidingCounter { .. }) if is_unused && self.moved_in == 0 => {
                let Counter { starts_at, previous, current } = state.into();
                let in_all = previous + current + elsewhere.used;
                vec![dated(previous, starts_at - 1), dated(in_all, now)]
            }
            _ => vec![dated(self.used(), now)],
        })
    }

    /// For each amount, when that much of the use has ended. That is when it would fit, were the limit used up.
    fn ends_of(&self, amounts: &[u64], clock: Option<Micros>) -> Result<Vec<Micros>, Failure> {
        let used_up = Rule { limit: self.used() + self.moved_in, ..self.rule };
        let mut readings = vec![self.reading; amounts.len()];
        // A log's reading tells that only for the cost that was asked about.
        if self.rule.entry_life().is_some() && !amounts.is_empty() {
            let Count { limiter, key } = self.count;
            let host = limiter.store().host.get()?;
            let request = Request { rule: used_up, ..limiter.request(&host, key, 0, Action::Peek, clock) };
            let requests: Vec<_> = amounts.iter().map(|&cost| Request { cost, ..request }).collect();
            readings = peek(limiter.store(), &host, &requests, clock)?;
        }
        Ok(amounts.iter().zip(readings).map(|(&amount, reading)| reading.room_at(&used_up, amount)).collect())
    }
}

struct Move<'a> {
    former: Former<'a>,
    to: Count<'a>,
    host: &'a Host,
    marker: Request<'a>,
    overlaps: bool,
    clock: Option<Micros>,
}

impl Move<'_> {
    fn run(&self) -> Result<(), Failure> {
        let Self { former, to, host, marker, clock, .. } = self;
        let own = to.limiter.request(host, to.key, 0, Action::Peek, *clock);
        // Without the limiter's lease, shadow and lock-out.
        let plain = Limit::of_state(&to.limiter.store.prefix, own.limit.state_name(), own.rule);
        let new = Request { limit: &plain, ..own };
        let readings = peek(to.limiter.store(), host, &[*marker, new], *clock)?;
        let (marked, found) = (readings[0], readings[1]);
        if self.is_one_state(&new.rule, &found) {
            return Ok(());
        }

        let mut moved = marked.state.used;
        if moved < former.used() {
            let used = found.used(&new.rule).max(0) as u64;
            let in_both = if self.overlaps { used } else { 0 };
            for share in former.shares(&new.rule, used == 0, *clock)? {
                moved = self.add(&new, &share, moved, in_both)?;
            }
        }
        if former.reading.locked_until > marked.locked_until.max(marked.now) {
            let lockout = Action::Block(former.reading.locked_until - marked.now);
            self.decide_as_of(marked.now, &[*marker, new], lockout)?;
        }
        Ok(())
    }

    /// Two URLs can lead to one database, and moving a count into itself would double it without end.
    fn is_one_state(&self, rule: &Rule, found: &Reading) -> bool {
        (found.used(rule) > 0 || found.is_locked())
            && found.generation == self.former.reading.generation
            && self.former.count.stored_name() == self.to.stored_name()
    }

    /// Brings the marker up to the share's total, and returns where it stands then.
    fn add(&self, new: &Request, share: &Share, mut moved: u64, in_both: u64) -> Result<u64, Failure> {
        let (total, window) = (share.total.min(METER_CEILING), self.former.end().saturating_sub(share.charged_at));
        let tally = |window: Micros| Algorithm::Tally { window: window.max(1) };
        let marker_rule = Rule { limit: total, algorithm: tally(window + self.former.leeway()) };
        // Use is moved even if a lower limit has no room for it.
        let mut roomy = Rule { limit: new.rule.ceiling(), ..new.rule };
        if roomy.is_tally() {
            // Its window is that of its first hit, which was the former count's.
            roomy.algorithm = tally(window);
        }
        let (rule, action) =
            if share.books_next { (new.rule, Action::Reserve(new.rule.span())) } else { (roomy, Action::Admit) };
        while moved < total {
            let marker = Request { rule: marker_rule, cost: total - moved, ..self.marker };
            let new = Request { rule, cost: total.saturating_sub(moved.max(in_both)), ..*new };
            let step = if new.cost > 0 { &[marker, new][..] } else { &[marker] };
            let marked = self.decide_as_of(share.charged_at, step, action)?[0].reading.state.used;
            if marked <= moved {
                // Nobody else has moved it, so the new count is locked out or full. It denies anyway.
                break;
            }
            moved = marked;
        }
        Ok(moved)
    }

    fn decide_as_of(&self, moment: Micros, requests: &[Request], action: Action) -> Result<Vec<Answer>, Failure> {
        self.to.limiter.store().with_backend_as_of(self.host, moment, |backend| decide(backend, requests, action))
    }
}

fn peek(store: &Store, host: &Host, requests: &[Request], clock: Option<Micros>) -> Result<Vec<Reading>, Failure> {
    let answers = store.with_backend(host, clock, false, |backend| decide(backend, requests, Action::Peek))?;
    Ok(answers.into_iter().map(|answer| answer.reading).collect())
}

/// Takes several steps where it must, as behind a proxy that puts the marker on another shard.
fn decide(backend: &mut dyn Backend, requests: &[Request], action: Action) -> Result<Vec<Answer>, Failure> {
    let mut answers = vec![Answer::default(); requests.len()];
    round::decide(backend, requests, &mut answers, action, |_| OnFailure::Throw, None).map(|_| answers)
}
