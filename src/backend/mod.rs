//! Where state lives. The table in shared memory and Redis stand behind one interface.

pub mod cached;
mod context;
mod denial;
mod key;
mod limit;
pub mod local;
pub mod location;
pub mod redis;
mod request;

pub use context::Context;
pub use denial::{Denial, DeniedState, StatePlace};
pub use key::{KeptKey, Key, hex, sha256, short_digest};
pub use limit::{Limit, Options};
pub use request::{Action, Answer, Effect, Request, Source};

use crate::failure::Failure;
use crate::time::Micros;

/// The most requests that a backend decides in one step.
pub const MOST_AT_ONCE: usize = 32;

/// A backend, for the length of one call from PHP. It has that call's clock and time limit.
pub trait Backend {
    /// Gives the answers that this host has without asking. Returns the request that is likeliest to deny.
    fn recall(&mut self, _requests: &[Request], _action: Action, _answers: &mut [Answer]) -> usize {
        0
    }

    /// Requests can be decided together if this is equal for them.
    fn group_of(&self, _request: &Request) -> u64 {
        0
    }

    /// Decides them in one atomic step: all that count are charged, or none. A failure leaves `answers` undefined.
    fn decide(&mut self, requests: &[Request], action: Action, answers: &mut [Answer]) -> Result<(), Failure>;

    /// Decides on this host what `decide` could not, starting from all that the host knows of the key.
    fn fall_back(&mut self, request: &Request, action: Action) -> Result<Answer, Failure>;

    /// Changes a charge, wherever it went. False if it is gone.
    fn adjust(&mut self, request: &Request, receipt: &mut Receipt, change: Change) -> Result<bool, Failure>;
}

/// Enough to find a charge again.
#[derive(Clone, Copy, Debug)]
pub struct Receipt {
    pub source: Source,
    pub amount: u64,
    pub stamp: Micros,
    pub charged_at: Micros,
    pub generation: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// Gives back this much of it. Slots are given back whole.
    Refund(u64),
    /// Starts a hold's time anew.
    Extend,
}
