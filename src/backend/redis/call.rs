//! What a route has to know of a script call.

use redis::Value;

use super::fault::Fault;

pub trait Call {
    /// It decides which server is asked.
    fn first_key(&self) -> &[u8];

    /// Whether it may be sent again when a connection turns out closed. Only such a call can probe a breaker.
    fn may_run_twice(&self) -> bool;

    /// Makes it fail on a server that refuses writes, even if it has nothing to write.
    fn require_write(&mut self);

    /// Makes the call, given a way to send one packed command.
    fn exchange(&self, send: impl FnMut(&[u8]) -> Result<Value, Fault>) -> Result<Value, Fault>;
}
