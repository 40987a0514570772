//! The time that one decision may spend waiting, however many servers and retries it takes.

use std::time::{Duration, Instant};

use crate::time::Micros;

/// Time is counted only while it is being spent.
pub struct Allowance(Duration);

pub struct Budget {
    /// For scripts' replies.
    pub reply: Allowance,
    /// For connecting, logging in and discovery.
    pub connect: Allowance,
}

impl Budget {
    pub fn new(timeout: Micros, connect_timeout: Micros) -> Self {
        let allowance = |micros| Allowance(Duration::from_micros(micros));
        Self { reply: allowance(timeout), connect: allowance(connect_timeout) }
    }

    /// Lends one of `shares` equal shares, so that a silent server leaves time for the next.
    pub fn with_share<T>(&mut self, shares: u32, work: impl FnOnce(&mut Self) -> T) -> T {
        let (reply, connect) = (self.reply.0 / shares, self.connect.0 / shares);
        let mut share = Self { reply: Allowance(reply), connect: Allowance(connect) };
        let result = work(&mut share);
        self.reply.0 -= reply - share.reply.0;
        self.connect.0 -= connect - share.connect.0;
        result
    }

    /// For discovery that the call can do without. It comes out of the time for replies, as the call may not
    /// have to connect at all.
    pub fn on_the_side<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let lent = self.reply.0 / 2;
        let mut side = Self { reply: Allowance(Duration::ZERO), connect: Allowance(lent) };
        let result = work(&mut side);
        self.reply.0 -= lent - side.connect.0;
        result
    }
}

impl Allowance {
    /// Runs `work` with the deadline that it has to meet.
    pub fn spend<T>(&mut self, work: impl FnOnce(Instant) -> T) -> T {
        let deadline = Instant::now() + self.0;
        let result = work(deadline);
        self.0 = deadline.saturating_duration_since(Instant::now());
        result
    }

    pub fn is_spent(&self) -> bool {
        self.0.is_zero()
    }
}
