//! What a route has to know of a script call.

use redis::Value;

use super::fault::{Fault, Kind};
use crate::backend::key::sha1_hex;

/// Sends one packed command.
pub type Send<'a> = &'a mut dyn FnMut(&[u8]) -> Result<Value, Fault>;

pub trait Call {
    /// It decides which server is asked.
    fn first_key(&self) -> &[u8];

    /// Whether it may be sent again when a connection turns out closed.
    fn may_run_twice(&self) -> bool;

    fn exchange(&self, send: Send) -> Result<Value, Fault>;
}

/// The breaker's probe. It fails on a replica and on a full server. A frozen server runs it late, so it changes nothing.
pub struct TrialWrite<'a> {
    pub key: &'a [u8],
}

const TRIAL_WRITE: &str = "local reply = redis.pcall('SETRANGE', KEYS[1], '0', '') \
    return type(reply) == 'table' and string.find(reply.err, 'WRONGTYPE') and 0 or reply";

impl Call for TrialWrite<'_> {
    fn first_key(&self) -> &[u8] {
        self.key
    }

    fn may_run_twice(&self) -> bool {
        true
    }

    fn exchange(&self, send: Send) -> Result<Value, Fault> {
        let command = |name: &str, script: &str| redis::cmd(name).arg(script).arg(1).arg(self.key).get_packed_command();
        run_script(send, &sha1_hex(TRIAL_WRITE), TRIAL_WRITE, command)
    }
}

/// By its hash, and by its source if the server does not have it.
#[inline]
pub fn run_script(
    send: Send,
    sha1: &str,
    source: &str,
    command: impl Fn(&str, &str) -> Vec<u8>,
) -> Result<Value, Fault> {
    match send(&command("EVALSHA", sha1)) {
        Err(Fault { kind: Kind::NoScript, .. }) => send(&command("EVAL", source)),
        done => done,
    }
}

/// The name of a key that is kept beside a state. No limit's name has a control byte. It adds no brace, because some
/// servers take a key's hash tag to end at the last one.
pub fn side_key(state: &[u8], name: &str) -> Vec<u8> {
    [state, b"\x1f", name.as_bytes()].concat()
}
