//! How long one decision waits for Redis, however many servers and round trips it takes.

use crate::time::{self, Micros};

/// The longest wait for each answer. An answer that comes in time uses none of it up, so a distant server can be asked
/// any number of times. A wait in vain uses up all of it, so a silent server is waited for once.
#[derive(Clone)]
pub struct Allowance(Micros);

#[derive(Clone)]
pub struct Budget {
    /// For scripts' replies.
    pub reply: Allowance,
    /// For each step of connecting, logging in and discovery.
    pub connect: Allowance,
}

impl Budget {
    pub fn new(timeout: Micros, connect_timeout: Micros) -> Self {
        Self { reply: Allowance(timeout), connect: Allowance(connect_timeout) }
    }

    /// Lends discovery one of `shares` equal shares, so that a silent server leaves time for the next.
    pub fn with_share<T>(&mut self, shares: u64, work: impl FnOnce(&mut Self) -> T) -> T {
        let lent = self.connect.0 / shares;
        let mut share = Self::new(0, lent);
        let result = work(&mut share);
        self.connect.0 -= lent - share.connect.0;
        result
    }

    /// For discovery that the call can do without. It waits as long as for a reply, and takes none of the call's time.
    pub fn on_the_side(&self) -> Self {
        Self::new(0, self.reply.0)
    }
}

impl Allowance {
    /// Runs `work` with the deadline that it has to meet, on the monotonic clock.
    pub fn wait_for<T, E>(&mut self, work: impl FnOnce(Micros) -> Result<T, E>) -> Result<T, E> {
        let deadline = time::monotonic_now() + self.0;
        let result = work(deadline);
        if result.is_err() && time::monotonic_now() >= deadline {
            self.0 = 0;
        }
        result
    }

    /// Whether silent servers have left so little of `whole` that a healthy one could miss it.
    pub fn is_scant(&self, whole: Micros) -> bool {
        self.0 < whole / 5
    }

    pub fn is_spent(&self) -> bool {
        self.0 == 0
    }
}
