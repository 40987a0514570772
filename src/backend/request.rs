//! What a backend is asked, what it answers, and the steps in between that are the same for every rule.
//!
//! `judge` and `apply` mirror `redis/decide.lua`.

use super::{Key, Limit, Receipt};
use crate::algorithm::{Elsewhere, Reading, Rule, State};
use crate::time::Micros;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Charge all of them, if all admit their cost.
    Admit,
    /// As `Admit`, and lock out those that lack room.
    Attempt,
    /// As `Admit`, and book a cost that fits within this time.
    Reserve(Micros),
    Peek,
    /// The rest of an attempt that is denied already: only lock out.
    Refuse,
    /// Charge, whether or not there is room.
    Force,
    /// Lower a tally by the cost.
    Credit,
    Block(Micros),
    Unblock,
    Reset,
}

impl Action {
    #[inline]
    pub fn admits(self) -> bool {
        matches!(self, Self::Admit | Self::Attempt | Self::Reserve(_))
    }

    /// Whether it takes effect whatever the answer.
    #[inline]
    pub fn is_unconditional(self) -> bool {
        matches!(self, Self::Force | Self::Credit)
    }

    /// What is left to do once another request of the same decision has denied it.
    pub fn once_denied(self) -> Self {
        match self {
            Self::Admit | Self::Reserve(_) => Self::Peek,
            Self::Attempt => Self::Refuse,
            other => other,
        }
    }
}

/// One key against one limit.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub limit: &'a Limit,
    /// The limit's rule as of this call.
    pub rule: Rule,
    pub key: Key<'a>,
    /// The state's name in shared memory.
    pub id: u128,
    pub cost: u64,
    /// Tells these slots from others' in Redis.
    pub holder: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Source {
    #[default]
    Unanswered,
    Backend,
    /// The host's memory of a denial.
    Recalled,
    Lease,
    Fallback,
    /// The counters that take what the table cannot.
    Spill,
    /// A failure policy that looks at no state.
    Policy,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Answer {
    pub source: Source,
    /// The key as the call left it.
    pub reading: Reading,
    /// Whether this request, taken alone, would be admitted.
    pub fits: bool,
    pub charged: u64,
    /// How far ahead it is booked.
    pub delay: Micros,
    /// Whether the backend failed it.
    pub is_degraded: bool,
    /// Whether it was this attempt that locked the key out.
    pub starts_lockout: bool,
}

/// What a backend has to store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Nothing,
    Use,
    LockOut,
    /// A bucket's state is needed for longer if its rate was lowered since the last charge.
    Expiry,
    Removal,
}

impl Request<'_> {
    /// What may be in use for the cost to fit, once the action is done. None if it can never fit.
    #[inline]
    pub fn room(&self, action: Action) -> Option<u64> {
        self.rule.limit.checked_sub(if action == Action::Force { 2 * self.cost } else { self.cost })
    }

    #[inline]
    pub fn denies(&self, answer: &Answer) -> bool {
        !answer.fits && !self.limit.is_shadow
    }

    #[inline(always)]
    pub fn judge(&self, source: Source, reading: Reading, action: Action) -> Answer {
        let fits = !reading.is_locked() && reading.has_room(&self.rule, self.cost);
        let starts_lockout = !fits && self.locks_out(&reading, action);
        let mut answer = Answer { source, reading, fits, starts_lockout, ..Answer::default() };
        if let (false, Action::Reserve(patience)) = (fits, action)
            && let Some(delay) = self.booking(&reading).filter(|&delay| delay <= patience)
        {
            (answer.fits, answer.delay) = (true, delay);
        }
        answer
    }

    /// Does the action to the answer's reading. `admitted` is the outcome for the whole decision.
    #[inline(always)]
    pub fn apply(&self, answer: &mut Answer, action: Action, admitted: bool) -> Effect {
        if !(admitted && answer.fits && action.admits()) {
            return self.apply_otherwise(answer, action);
        }
        if self.cost == 0 {
            return Effect::Nothing;
        }
        let reading = &mut answer.reading;
        reading.state = self.rule.charge(reading.state, reading.now + answer.delay, self.cost);
        reading.locked_until = 0;
        answer.charged = self.cost;
        Effect::Use
    }

    /// A bucket's booking depends on every charge before it, so the backend starts a new generation.
    #[inline(always)]
    pub fn makes_earlier_charges_final(&self, delay: Micros) -> bool {
        delay > 0 && self.rule.is_bucket()
    }

    /// Turns an admission into a denial if use that it could not see has taken its room. The charge is still to be
    /// given back.
    pub fn overrule_if_over(&self, answer: &mut Answer, action: Action, unseen: u64) {
        if action.admits()
            && answer.charged > 0
            && answer.reading.used(&self.rule) + unseen as i64 > self.rule.limit as i64
        {
            answer.fits = false;
        }
    }

    /// Whether an attempt that found this reading starts a lock-out.
    pub fn locks_out(&self, reading: &Reading, action: Action) -> bool {
        matches!(action, Action::Attempt | Action::Refuse)
            && self.limit.lockout > 0
            && !reading.is_locked()
            && !reading.has_room(&self.rule, self.cost)
            && self.cost <= self.rule.limit
    }

    #[inline(never)]
    fn apply_otherwise(&self, answer: &mut Answer, action: Action) -> Effect {
        let (rule, reading) = (&self.rule, &mut answer.reading);
        let lockout = match action {
            Action::Force => {
                answer.charged = self.cost.min(rule.ceiling().saturating_sub(reading.state.used));
                if answer.charged == 0 && !rule.is_tally() {
                    return Effect::Nothing;
                }
                reading.state = rule.charge(reading.state, reading.now, answer.charged);
                return Effect::Use;
            }
            Action::Credit => {
                reading.state = rule.credit(reading.state, self.cost);
                return Effect::Use;
            }
            Action::Reset => {
                *reading = Reading::of_unseen_key(rule, reading.now);
                return Effect::Removal;
            }
            Action::Unblock if reading.locked_until > 0 => {
                reading.locked_until = 0;
                return Effect::LockOut;
            }
            Action::Block(duration) => duration,
            _ if self.locks_out(reading, action) => self.limit.lockout,
            _ => 0,
        };
        if lockout > 0 {
            reading.locked_until = reading.locked_until.max(reading.now + lockout);
            Effect::LockOut
        } else if rule.is_bucket() && action != Action::Peek && reading.state.used > 0 {
            Effect::Expiry
        } else {
            Effect::Nothing
        }
    }

    /// How long from now the cost fits, if that can be booked.
    #[cold]
    fn booking(&self, reading: &Reading) -> Option<Micros> {
        let can_book = !reading.is_locked()
            && reading.elsewhere.used == 0
            && self.cost <= self.rule.limit
            && reading.state.used + self.cost <= self.rule.ceiling();
        can_book.then(|| reading.room_at(&self.rule, self.cost).saturating_sub(reading.now))
    }
}

impl Answer {
    /// The default, as a constant: building that on the stack and copying it stalls the processor.
    pub const NONE: Self = {
        let state = State::UNSEEN;
        let reading =
            Reading { now: 0, state, locked_until: 0, generation: 0, elsewhere: Elsewhere { used: 0, until: 0 } };
        Self {
            source: Source::Unanswered,
            reading,
            fits: false,
            charged: 0,
            delay: 0,
            is_degraded: false,
            starts_lockout: false,
        }
    };

    pub fn receipt(&self) -> Receipt {
        let Reading { now, state, elsewhere, generation, .. } = self.reading;
        let stamp = if self.source == Source::Spill { elsewhere.until } else { state.stamp };
        Receipt { source: self.source, amount: self.charged, stamp, charged_at: now, generation }
    }

    /// Shows the key without this call's charge, which has been given back.
    pub fn uncharge(&mut self, rule: &Rule) {
        let (amount, reading) = (std::mem::take(&mut self.charged), &mut self.reading);
        if self.source == Source::Spill {
            reading.elsewhere.used = reading.elsewhere.used.saturating_sub(amount);
        } else {
            reading.state = rule.refund(reading.state, reading.state.stamp, amount);
        }
        self.delay = 0;
    }
}
