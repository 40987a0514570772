//! What the host knows of one key: Redis's last reading of it, plus what the fallback has admitted since.

use std::ops::Range;

use super::KNOWN_PAGE;
use super::holds::{Note, Notes};
use crate::algorithm::sliding_log::{LogSummary, Sketch};
use crate::algorithm::{Algorithm, Counter, Reading, Rule, State, Tally, Window};
use crate::backend::redis::Update;
use crate::backend::{Action, Answer, Context, Request, Source};
use crate::host::memory::{LockedShard, Position, Rank, Record};
use crate::time::{Micros, SECOND};

// The words of the record that are read without the lock.
pub const OWED: usize = 0;
pub const DENIED: usize = 1;

/// From the sending of a call to its reply, on this host's clock.
pub type Flight = Range<Micros>;

pub struct Known {
    position: Option<Position>,
    /// Redis's time, as near as this host can tell. All other times here are Redis's too.
    pub now: Micros,
    /// Redis's clock less this host's.
    offset: i64,
    heard_at: Micros,
    pub locked_until: Micros,
    pub usage: Usage,
    /// How much of the newest use Redis has not been charged. For slots: how many notes there are.
    pub owed: u64,
    pub owes_lockout: bool,
    /// All that the fallback ever admitted under this `sender`, which is drawn with the first debt.
    pub stood_in: u64,
    pub sender: u32,
    /// Counts Redis's replies.
    pub version: u16,
    /// If the last reply was a denial: its request's `denial_mark`, and when a log has room for that.
    denied: u64,
    fits_at: Micros,
}

#[derive(Clone, Copy)]
pub enum Usage {
    Meter(State),
    Log(Sketch),
}

/// How a key's record stood when a call left, and so what that call took along.
#[derive(Default)]
pub struct Sent {
    sender: u32,
    version: u16,
    stood_in: u64,
    owed: u64,
    lockout: bool,
    notes: Vec<Note>,
    /// The date and amount of a charge that the call gives back.
    pub refund: Option<(Micros, u64)>,
}

impl Known {
    /// The record as of now. A key that the host doesn't remember is one never seen.
    #[inline]
    pub fn on(shard: &LockedShard, request: &Request, context: &Context, host_now: Micros) -> Self {
        Self::from_record(shard.get(KNOWN_PAGE), &request.rule, |offset| {
            context.clock.unwrap_or(host_now.saturating_add_signed(offset))
        })
    }

    #[inline]
    pub fn as_of(shard: &LockedShard, request: &Request, now: Micros) -> Self {
        Self::from_record(shard.get(KNOWN_PAGE), &request.rule, |_| now)
    }

    #[inline]
    fn from_record(found: Option<(Position, Record)>, rule: &Rule, now: impl FnOnce(i64) -> Micros) -> Self {
        let [owed, denied, fits_at, offset, heard_at, locked_until, stood_in, marks, words @ ..] =
            found.map_or(Record::default(), |(_, record)| record);
        let (now, state) = (now(offset as i64), State::from_words([words[0], words[1], words[2], words[3]]));
        let usage = match rule.algorithm {
            Algorithm::SlidingLog { window } => Usage::Log(Sketch::from_words(words, window, now)),
            Algorithm::Slots { .. } if state.stamp <= now => Usage::Meter(State::default()),
            _ => Usage::Meter(rule.advance(state, now)),
        };
        Self {
            position: found.map(|(position, _)| position),
            now,
            offset: offset as i64,
            heard_at,
            locked_until,
            usage,
            owed: if owed == 0 || rule.holds_slots() { owed } else { usage.still_owed(rule, owed) },
            owes_lockout: marks >> 48 == 1 && locked_until > now,
            stood_in,
            sender: marks as u32,
            version: (marks >> 32) as u16,
            denied,
            fits_at,
        }
    }

    /// Keys that are locked out are kept longest, then the fullest.
    #[inline]
    pub fn save(&self, shard: &LockedShard, request: &Request, context: &Context, denial_life: Micros) {
        let (rule, used) = (&request.rule, self.usage.costs(&request.rule));
        let is_locked = self.locked_until > self.now;
        if self.position.is_none() && used + self.owed + self.denied == 0 && !is_locked && !rule.is_tally() {
            return;
        }
        let (words, horizon) = match self.usage {
            Usage::Meter(state) => {
                let horizon = if rule.holds_slots() { self.now + rule.span() } else { rule.horizon(state) };
                (std::array::from_fn(|word| *state.to_words().get(word).unwrap_or(&0)), horizon.max(state.stamp))
            }
            Usage::Log(sketch) => (sketch.to_words(), sketch.horizon()),
        };
        let marks = u64::from(self.sender) | u64::from(self.version) << 32 | u64::from(self.owes_lockout) << 48;
        let head = [
            self.owed,
            self.denied,
            self.fits_at,
            self.offset as u64,
            self.heard_at,
            self.locked_until,
            self.stood_in,
            marks,
        ];
        let record = std::array::from_fn(|word| if word < head.len() { head[word] } else { words[word - head.len()] });

        let fullness = if is_locked { 127 } else { (used.min(rule.limit) * 126 / rule.limit.max(1)) as u8 };
        let life =
            horizon.max(self.locked_until).saturating_sub(self.now).max(if self.denied > 0 { denial_life } else { 0 });
        let second = context.host.second.get();
        let rank = Rank { worth: fullness, until: second + context.real_life(life) / SECOND + 2 };
        shard.put(KNOWN_PAGE, self.position, record, rank, second);
    }

    pub fn reading(&self, request: &Request, action: Action) -> Reading {
        let state = match self.usage {
            Usage::Meter(state) => state,
            Usage::Log(sketch) => sketch.summary(request.room(action)).into(),
        };
        Reading {
            now: self.now,
            state,
            locked_until: self.locked_until,
            generation: self.version,
            ..Reading::default()
        }
    }

    /// Redis's answer to this request, if the last reply is recent and tells it.
    pub fn repeat(&self, request: &Request, action: Action, life: Micros) -> Option<Answer> {
        let is_recent = self.position.is_some() && (self.heard_at..self.heard_at + life).contains(&self.now);
        if !is_recent || self.owed > 0 || self.owes_lockout || request.rule.holds_slots() {
            return None;
        }
        let mut answer = request.judge(Source::Recalled, self.reading(request, action), action);
        if answer.fits {
            return Some(answer);
        }
        let is_known = match self.usage {
            Usage::Meter(_) => self.denied > 0,
            Usage::Log(_) => {
                answer.reading.state = LogSummary { fits_at: self.fits_at, ..answer.reading.state.into() }.into();
                let still_holds = self.now < self.fits_at.max(self.locked_until) || request.cost > request.rule.limit;
                self.denied == denial_mark(request) && still_holds
            }
        };
        (is_known && !request.locks_out(&answer.reading, action)).then_some(answer)
    }

    /// Hands out the updates by which Redis catches up with the fallback.
    #[inline]
    pub fn debts_on(
        shard: &LockedShard,
        request: &Request,
        context: &Context,
        host_now: Micros,
        add: &mut impl FnMut(Update),
    ) -> Sent {
        let Some((_, [owed, .., stood_in, marks, _, _, _, _, _, _])) = shard.get(KNOWN_PAGE) else {
            return Sent::default();
        };
        let mut sent = Sent { sender: marks as u32, version: (marks >> 32) as u16, stood_in, ..Sent::default() };
        if owed > 0 || marks >> 48 == 1 {
            Self::on(shard, request, context, host_now).add_debts(shard, request, context, &mut sent, add);
        }
        sent
    }

    #[cold]
    fn add_debts(
        &self,
        shard: &LockedShard,
        request: &Request,
        context: &Context,
        sent: &mut Sent,
        add: &mut dyn FnMut(Update),
    ) {
        (sent.owed, sent.lockout) = (self.owed, self.owes_lockout);
        if self.owes_lockout {
            add(Update::LockOut { until: self.locked_until });
        }
        let rule = &request.rule;
        let (newest_first, horizon) = match self.usage {
            _ if rule.holds_slots() => {
                sent.notes = Notes::read(shard, self).0;
                return sent.notes.iter().for_each(|note| add(note.update()));
            }
            Usage::Log(sketch) => (sketch.cells().collect(), sketch.horizon()),
            Usage::Meter(state) => {
                let mut costs = vec![(state.stamp, if rule.is_tally() { self.owed } else { state.used })];
                if let Algorithm::SlidingCounter { window } = rule.algorithm {
                    costs.push((state.stamp.saturating_sub(window), Counter::from(state).previous));
                }
                (costs, rule.horizon(state))
            }
        };
        let life = context.real_life(horizon.saturating_sub(self.now) + 60 * SECOND);
        let (mut updates, mut newer) = (Vec::new(), 0);
        for (mark, cost) in newest_first {
            if let amount @ 1.. = cost.min(self.owed - newer) {
                let (sender, debt_end, is_booked) = (self.sender, self.stood_in - newer, self.usage.is_booked(rule));
                updates.push(Update::CatchUp { amount, mark, is_booked, sender, debt_end, life });
                newer += amount;
            }
        }
        updates.into_iter().rev().for_each(add);
    }

    /// Takes in a reply. Returns what the fallback has admitted since its call left, which Redis has not seen.
    #[inline]
    pub fn learn(
        &mut self,
        shard: &LockedShard,
        request: &Request,
        answer: &Answer,
        sent: &Sent,
        flight: &Flight,
    ) -> u64 {
        let Reading { now, state, locked_until, .. } = answer.reading;
        let unseen = self.stood_in.saturating_sub(if sent.sender == self.sender { sent.stood_in } else { 0 });
        if !request.rule.holds_slots() {
            self.owed = self.owed.min(unseen);
        } else if !sent.notes.is_empty() {
            let mut notes = Notes::read(shard, self);
            notes.0.retain(|note| !sent.notes.iter().any(|sent| sent.is_like(note)));
            notes.rewrite(shard, self);
        }
        self.owes_lockout &= !sent.lockout;
        // Replies to calls that overlapped can be taken in out of order.
        let is_outdated = self.version != sent.version && now < self.heard_at;
        (self.version, self.denied) = (self.version.wrapping_add(1), 0);
        if is_outdated {
            return unseen;
        }

        match &mut self.usage {
            Usage::Log(sketch) => {
                // Otherwise the oldest costs would make way, and the rest would count for too long.
                sent.refund.inspect(|&(date, amount)| sketch.expect_refund(date, amount));
                sketch.reconcile(state.into(), answer.charged, sent.owed, self.owed);
            }
            Usage::Meter(known) if request.rule.holds_slots() => *known = state,
            Usage::Meter(known) => *known = state.with_used(state.used + self.owed),
        }
        self.locked_until = if self.owes_lockout { self.locked_until.max(locked_until) } else { locked_until };
        // Redis read its clock during the flight. The offset moves only as far as that proves it wrong.
        let [least, most] = [flight.end.max(flight.start), flight.start].map(|host| now as i64 - host as i64);
        self.offset = if self.position.is_some() { self.offset.clamp(least, most) } else { least };
        self.heard_at = now;
        unseen
    }

    #[inline]
    pub fn note_denial(&mut self, request: &Request, answer: &Answer) {
        if self.heard_at == answer.reading.now && !request.rule.holds_slots() {
            (self.denied, self.fits_at) = (denial_mark(request), LogSummary::from(answer.reading.state).fits_at);
        }
    }

    /// The fallback has changed the key, so Redis's last denial no longer describes it.
    pub fn forget_denial(&mut self) {
        self.denied = 0;
    }
}

/// Equal for requests that a log has room for at the same time, and never 0.
#[inline]
fn denial_mark(request: &Request) -> u64 {
    request.room(Action::Admit).map_or(1, |room| room + 2)
}

impl Usage {
    /// Whether it reaches into time that has yet to come.
    pub fn is_booked(&self, rule: &Rule) -> bool {
        match (self, rule.algorithm) {
            (Self::Meter(state), Algorithm::FixedWindow { .. }) => Window::from(*state).is_booked,
            (Self::Meter(state), Algorithm::TokenBucket { .. }) => state.used > rule.limit,
            _ => false,
        }
    }

    /// What is left of a debt now that some use may have aged out. A tally's hits count even below zero.
    fn still_owed(&self, rule: &Rule, owed: u64) -> u64 {
        match self {
            Self::Meter(state) if rule.is_tally() && Tally::from(*state).is_open => owed,
            _ => owed.min(self.costs(rule)),
        }
    }

    /// All costs that still count for anything.
    #[inline]
    pub fn costs(&self, rule: &Rule) -> u64 {
        match (self, rule.algorithm) {
            (Self::Meter(state), Algorithm::SlidingCounter { .. }) => state.used + Counter::from(*state).previous,
            (Self::Meter(state), _) => state.used,
            (Self::Log(sketch), _) => sketch.used(),
        }
    }
}
