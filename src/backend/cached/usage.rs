//! A key's use as a host keeps it: a meter's state as it is, or a sketch of a log.

use crate::algorithm::sliding_log::{Dated, Sketch};
use crate::algorithm::{Algorithm, Counter, Rule, State, Tally, Window};
use crate::time::Micros;

pub const USAGE_WORDS: usize = Sketch::WORDS;

#[derive(Clone, Copy)]
pub enum Usage {
    /// For slots, only those that Redis has told of.
    Meter(State),
    Log(Sketch),
}

impl Usage {
    /// As it stands at `now`.
    #[inline(always)]
    pub fn from_words(words: [u64; USAGE_WORDS], rule: &Rule, now: Micros) -> Self {
        let [state @ .., _, _, _] = words;
        let state = State::from_words(state);
        match rule.algorithm {
            Algorithm::SlidingLog { window } => Self::Log(Sketch::from_words(words, window, now)),
            Algorithm::Slots { .. } if state.stamp <= now => Self::Meter(State::UNSEEN),
            // A payment goes by the rule that its debt was stored with, so an empty reading may have an outdated end.
            Algorithm::Calendar { .. } if state.used == 0 => Self::Meter(rule.advance(State::UNSEEN, now)),
            // Only a hit opens these windows. An empty one may be that of a call that charged nothing.
            Algorithm::FixedWindow { aligned: false, .. } if state.used == 0 && !Window::from(state).is_booked => {
                Self::Meter(rule.advance(State::UNSEEN, now))
            }
            Algorithm::Tally { .. } if !Tally::from(state).is_open => Self::Meter(rule.advance(State::UNSEEN, now)),
            _ => Self::Meter(rule.advance(state, now)),
        }
    }

    #[inline(always)]
    pub fn to_words(self) -> [u64; USAGE_WORDS] {
        match self {
            Self::Meter(state) => std::array::from_fn(|word| *state.to_words().get(word).unwrap_or(&0)),
            Self::Log(sketch) => sketch.to_words(),
        }
    }

    /// A log's state also says when at most `room` is in use.
    pub fn state(&self, room: Option<u64>) -> State {
        match self {
            Self::Meter(state) => *state,
            Self::Log(sketch) => sketch.summary(room).into(),
        }
    }

    /// All costs that still count for anything.
    #[inline(always)]
    pub fn costs(&self, rule: &Rule) -> u64 {
        match (*self, rule.algorithm) {
            (Self::Meter(state), Algorithm::SlidingCounter { .. }) => state.used + Counter::from(state).previous,
            (Self::Meter(state), _) => state.used,
            (Self::Log(sketch), _) => sketch.used(),
        }
    }

    /// From then on, it is the same as that of a key never seen.
    #[inline(always)]
    pub fn horizon(&self, rule: &Rule) -> Micros {
        match self {
            Self::Meter(state) => rule.horizon(*state),
            Self::Log(sketch) => sketch.horizon(),
        }
    }

    /// Whether it is in a fixed window that has yet to begin.
    pub fn is_booked(&self, rule: &Rule) -> bool {
        match (*self, rule.algorithm) {
            (Self::Meter(state), Algorithm::FixedWindow { .. }) => Window::from(state).is_booked,
            _ => false,
        }
    }

    /// The most that its charges can add up to. A tally's count doesn't tell, as it may have been lowered.
    #[inline(always)]
    pub fn most_charged(&self, rule: &Rule) -> u64 {
        match *self {
            Self::Meter(state) if rule.is_open_tally(state) => u64::MAX,
            _ => self.costs(rule),
        }
    }

    /// Spreads its newest costs over the stamps that they go by, newest first. Older stamps get 0.
    pub fn date_newest(&self, rule: &Rule, mut newest: u64) -> Vec<Dated> {
        let mut parts = match (*self, rule.algorithm) {
            (Self::Log(sketch), _) => sketch.cells().collect(),
            (Self::Meter(state), Algorithm::SlidingCounter { window }) => {
                let Counter { starts_at, current, previous } = state.into();
                let earlier = Dated { date: starts_at.saturating_sub(window), cost: previous };
                vec![Dated { date: starts_at, cost: current }, earlier]
            }
            (Self::Meter(state), _) => vec![Dated { date: state.stamp, cost: newest }],
        };
        for part in &mut parts {
            part.cost = part.cost.min(newest);
            newest -= part.cost;
        }
        parts
    }

    /// Whether costs that come now would go by a later stamp than some of its `newest`.
    pub fn may_be_overtaken(&self, rule: &Rule, newest: u64) -> bool {
        match (self, rule.algorithm) {
            (Self::Meter(state), Algorithm::SlidingCounter { .. }) => newest > state.used,
            (Self::Meter(_), _) => false,
            (Self::Log(_), _) => true,
        }
    }

    /// The stamp under which a charge of the fallback's counts now. In an unaligned window that may not be its own, as
    /// Redis may have put it in a window that another host opened.
    pub fn stamp_of_debt(&self, rule: &Rule, stamp: Micros) -> Micros {
        match (*self, rule.algorithm) {
            (Self::Meter(state), Algorithm::FixedWindow { aligned: false, .. } | Algorithm::Tally { .. })
                if !self.is_booked(rule) =>
            {
                state.stamp
            }
            _ => stamp,
        }
    }

    pub fn refund(&mut self, rule: &Rule, stamp: Micros, amount: u64) {
        match self {
            Self::Meter(state) => *state = rule.refund(*state, stamp, amount),
            Self::Log(sketch) => sketch.refund(stamp, amount),
        }
    }

    /// How much of a charge still counts.
    pub fn refundable(mut self, rule: &Rule, stamp: Micros, amount: u64) -> u64 {
        let total = |usage: Self| match usage {
            Self::Meter(state) if rule.is_tally() => Tally::from(state).count,
            _ => usage.costs(rule) as i64,
        };
        let before = total(self);
        self.refund(rule, stamp, amount);
        before.abs_diff(total(self))
    }
}
