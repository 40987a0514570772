//! Where state lives. Both stores do the same two things, each atomically: decide some checks, and refund one.

mod limit;
pub mod location;
pub mod redis;
pub mod table;

pub use limit::Limit;

use crate::algorithm::{Reading, Rule};
use crate::time::Micros;

/// The most checks in one decision: one for each bit of a `Selection`.
pub const MAX_CHECKS: usize = 32;

/// What to do with the checks. `decide.lua` knows these by number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Peek = 0,
    /// Charge all of them, if all admit their cost.
    Charge = 1,
    /// As `Charge`, and lock out those that lack room.
    Attempt = 2,
    /// The rest of an attempt that is denied already: only lock out.
    Refuse = 3,
    Block = 4,
    Reset = 5,
}

impl Action {
    pub fn charges(self) -> bool {
        matches!(self, Self::Charge | Self::Attempt)
    }

    pub fn locks_out(self) -> bool {
        matches!(self, Self::Attempt | Self::Refuse)
    }

    /// What is left to do once another check of the same decision has denied it.
    pub fn once_denied(self) -> Self {
        match self {
            Self::Charge => Self::Peek,
            Self::Attempt => Self::Refuse,
            other => other,
        }
    }
}

/// One key against one limit. The store that decides it fills in `reading` and `charged`.
pub struct Check<'a> {
    pub limit: &'a Limit,
    pub key: &'a [u8],
    /// The state's name in shared memory.
    pub id: u128,
    /// The limit's own rule, unless a failure policy stands in for it.
    pub rule: Rule,
    pub cost: u64,
    pub lockout: Micros,
    pub reading: Reading,
    pub charged: bool,
}

impl<'a> Check<'a> {
    #[inline]
    pub fn new(limit: &'a Limit, key: &'a [u8], cost: u64) -> Self {
        Self {
            limit,
            key,
            id: 0,
            rule: limit.rule,
            // Every cost above the limit has the same answer, and this one cannot overflow.
            cost: cost.min(limit.rule.limit + 1),
            lockout: limit.lockout,
            reading: Reading::default(),
            charged: false,
        }
    }

    #[inline]
    pub fn is_admitted(&self) -> bool {
        self.reading.admits(&self.rule, self.cost)
    }

    pub fn receipt(&self) -> Receipt {
        let Reading { now, state, generation, .. } = self.reading;
        Receipt { cost: self.cost, stamp: self.rule.charge(state, now, self.cost).stamp, generation }
    }
}

/// Enough to find a charge again.
#[derive(Clone, Copy, Debug)]
pub struct Receipt {
    pub cost: u64,
    pub stamp: Micros,
    pub generation: u16,
}

/// Some of a decision's checks. Iterates over their indexes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Selection(u32);

impl Selection {
    pub fn all(count: usize) -> Self {
        Self(((1u64 << count) - 1) as u32)
    }

    pub fn only(index: usize) -> Self {
        Self(1 << index)
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn has(self, index: usize) -> bool {
        self.0 & 1 << index != 0
    }

    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn matching(self, test: impl Fn(usize) -> bool) -> Self {
        self.filter(|&index| test(index)).map(Self::only).fold(Self::default(), Self::with)
    }
}

impl Iterator for Selection {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        let index = self.0.trailing_zeros() as usize;
        self.0 &= self.0.checked_sub(1)?;
        Some(index)
    }
}
