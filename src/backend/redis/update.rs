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
        /// Only for a bucket, and only as it is sent.
        refill: Option<Refill>,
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

/// A bucket whose debt has begun to refill. Redis's copy is full by then, or gone, and goes on from these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refill {
    /// Towards the next token.
    pub progress: u64,
    /// The bucket was never really full, so the charges from before the debt can still be refunded.
    pub generation: Option<u16>,
}

/// An update's place among all that its host sends for the key.
#[derive(Clone, Copy)]
pub struct Sequence {
    pub sender: u64,
    pub number: u64,
    /// How long Redis has to remember that it has made it.
    pub life: Micros,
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
