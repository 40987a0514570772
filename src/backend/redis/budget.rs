//! The time that one decision may spend waiting, however many servers and retries it takes.

use crate::time::{self, Micros};

/// Time is counted only while it is being spent.
#[derive(Clone)]
pub struct Allowance(Micros);

#[derive(Clone)]
pub struct Budget {
    /// For scripts' replies.
    pub reply: Allowance,
    /// For connecting, logging in and discovery.
    pub connect: Allowance,
}

impl Budget {
    pub fn new(timeout: Micros, connect_timeout: Micros) -> Self {
        Self { reply: Allowance(timeout), connect: Allowance(connect_timeout) }
    }

    /// Lends one of `shares` equal shares, so that a silent server leaves time for the next.
    pub fn with_share<T>(&mut self, shares: u64, work: impl FnOnce(&mut Self) -> T) -> T {
        let (reply, connect) = (self.reply.0 / shares, self.connect.0 / shares);
        let mut share = Self { reply: Allowance(reply), connect: Allowance(connect) };
        let result = work(&mut share);
        self.reply.0 -= reply - share.reply.0;
        self.connect.0 -= connect - share.connect.0;
        result
    }

    /// For a round trip that only clears the way for a call. Unless it times out, the call has as much time as before.
    pub fn with_own_reply_time<T, E>(
        &mut self,
        timeout: Micros,
        work: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<T, E> {
        let before = std::mem::replace(&mut self.reply, Allowance(timeout));
        let result = work(self);
        if result.is_ok() || !self.reply.is_spent() {
            self.reply = before;
        }
        result
    }

    /// For discovery that the call can do without. It comes out of the time for replies, as the call may not
    /// have to connect at all.
    pub fn on_the_side<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let lent = self.reply.0 / 2;
        let mut side = Self { reply: Allowance(0), connect: Allowance(lent) };
        let result = work(&mut side);
        self.reply.0 -= lent - side.connect.0;
        result
    }
}

impl Allowance {
    /// Runs `work` with the deadline that it has to meet, on the monotonic clock.
    pub fn spend<T>(&mut self, work: impl FnOnce(Micros) -> T) -> T {
        let deadline = time::monotonic_now() + self.0;
        let result = work(deadline);
        self.0 = deadline.saturating_sub(time::monotonic_now());
        result
    }

    /// Whether so little is left of `whole` that a healthy server could miss it.
    pub fn is_scant(&self, whole: Micros) -> bool {
        self.0 < whole / 5
    }

    pub fn left(&self) -> Micros {
        self.0
    }

    pub fn is_spent(&self) -> bool {
        self.0 == 0
    }
}
