//! A change to a key that was decided on a host, and that Redis only has to make. `updates.lua` makes it.

use crate::backend::Receipt;
use crate::time::Micros;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Update {
    Refund(Refund),
    /// What the fallback admitted. `stamp` is the one that it left on the state.
    Charge {
        amount: u64,
        stamp: Micros,
        is_booking: bool,
    },
    /// Lowers a tally, unless the host's window has ended at `stamp`.
    Credit {
        amount: u64,
        stamp: Micros,
    },
    LockOut {
        until: Micros,
    },
    Hold {
        holder: u64,
        slots: u64,
        ends_at: Micros,
    },
    Release {
        holder: u64,
        slots: u64,
    },
    /// Keeps a call that timed out from taking slots if it arrives after all.
    Cancel {
        call: u64,
    },
    /// Changes nothing, but no update with a lower number is made after it.
    Fence,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refund {
    pub amount: u64,
    pub stamp: Micros,
    /// None if the host cannot tell which the state will have.
    pub generation: Option<u16>,
    /// The whole charge, which tells a log's entries of one time apart.
    pub whole: u64,
    /// Whether the charge came as a debt, which a log may have merged with others and dated a little later.
    pub was_debt: bool,
}

/// An update's place among all that its host sends for the key, and what Redis needs to make it late.
#[derive(Clone, Copy, Default)]
pub struct Sequence {
    pub sender: u64,
    pub number: u64,
    /// How long Redis has to remember that it has made it.
    pub life: Micros,
    /// From then on it would change nothing. For a bucket's charge, that is when its last token has refilled.
    pub until: Micros,
    /// The state's, as the host knows it. A bucket that has expired in Redis while the host counted on takes it again.
    pub generation: Option<u16>,
}

impl Refund {
    pub fn of(receipt: &Receipt, amount: u64) -> Self {
        let Receipt { stamp, generation, amount: whole, .. } = *receipt;
        Self { amount, stamp, generation: Some(generation), whole, was_debt: false }
    }
}

impl Update {
    pub fn holder(&self) -> Option<u64> {
        match *self {
            Self::Hold { holder, .. } | Self::Release { holder, .. } => Some(holder),
            _ => None,
        }
    }
}
