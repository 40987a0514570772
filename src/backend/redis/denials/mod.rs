//! The list of denials in Redis: two keys for each prefix, under one hash tag.
//!
//! ```text
//! <prefix>{denied}1:entries    a hash of encoded entries
//! <prefix>{denied}1:ranks      a sorted set, from which a full list drops its lowest
//! ```

use redis::{Cmd, Value};

use super::call::{Call, Send};
use super::fault::{Fault, Kind, Setting};
use super::{Budget, Route};
use crate::backend::{Denial, limit};
use crate::failure::Failure;
use crate::formats;
use crate::host::Notices;
use crate::time::{MILLISECOND, Micros};

const CAPACITY: usize = 10_000;
/// Entries in one reply. Redis is held only briefly, and even the largest entries stay below a reply's limit.
const PAGE: usize = 200;
const WRITE: &str = include_str!("write.lua");
const REMOVE: &str = "redis.call('HDEL', KEYS[1], redis.sha1hex(ARGV[1]))
return redis.call('ZREM', KEYS[2], redis.sha1hex(ARGV[1]))";
const REMEDY: &str = "Allow the ACL user +hset +hdel +hlen +hscan +zadd +zrem +zcard +zrange +zrangebyscore, \
    or switch listsDenials off";

pub struct DenialList<'a> {
    route: Route<'a>,
    keys: [Vec<u8>; 2],
    budget: Budget,
}

/// Each of the list's commands may run twice.
struct Command<'a> {
    key: &'a [u8],
    command: &'a Cmd,
}

impl Call for Command<'_> {
    fn first_key(&self) -> &[u8] {
        self.key
    }

    fn may_run_twice(&self) -> bool {
        true
    }

    fn exchange(&self, send: Send) -> Result<Value, Fault> {
        send(&self.command.get_packed_command())
    }
}

impl<'a> DenialList<'a> {
    pub fn new(route: Route<'a>, prefix: &[u8], budget: Budget) -> Self {
        let keys = ["entries", "ranks"]
            .map(|name| [limit::head(prefix), format!("denied}}{}:{name}", formats::REDIS_DENIALS).into()].concat());
        Self { route, keys, budget }
    }

    /// Returns false if Redis was away, so that it is worth trying again soon. After a timeout, it writes no more.
    pub fn write(&mut self, denial: &Denial, life: Micros) -> bool {
        if self.route.lookups().is_one_slow() {
            return false;
        }
        let mut budget = self.budget.clone();
        let written = self.send(&self.writing(denial, life, CAPACITY), &mut budget);
        self.budget = budget;
        let Err(fault) = written else { return true };
        if is_refusal(&fault) {
            self.route.notices.push_sparingly(self.route.signals, &self.failure(&fault).cause);
        }
        is_refusal(&fault)
    }

    /// In no order, and one may come twice.
    pub fn read(&self) -> Result<Vec<Denial>, Failure> {
        let (mut denials, mut cursor) = (Vec::new(), b"0".to_vec());
        loop {
            let reply = self.ask(redis::cmd("HSCAN").arg(&self.keys[0]).arg(&cursor).arg("COUNT").arg(PAGE))?;
            let Some([Value::BulkString(next), Value::Array(fields)]) = reply.as_sequence() else {
                return Err(Failure::new("Redis gave a reply that is no page of the list of denials"));
            };
            denials.extend(fields.chunks(2).filter_map(|field| match field {
                [_, Value::BulkString(entry)] => Denial::decode(entry),
                _ => None,
            }));
            if next == b"0" {
                return Ok(denials);
            }
            cursor.clone_from(next);
        }
    }

    pub fn remove(&self, denial: &Denial) -> Result<(), Failure> {
        self.ask(self.script(REMOVE).arg(denial.identity())).map(drop)
    }

    /// Runs each command on a list beside the real one, which has no room and so leaves nothing behind.
    pub fn probe(mut self) -> Result<(), Failure> {
        self.keys.iter_mut().for_each(|key| key.extend(b":ping"));
        let denial = Denial::default();
        self.ask(&self.writing(&denial, Denial::KEPT_AT_LEAST, 0))?;
        self.read().map(drop)
    }

    fn writing(&self, denial: &Denial, life: Micros, capacity: usize) -> Cmd {
        let ended_before = denial.denied_at.saturating_sub(Denial::KEPT_AT_LEAST) / MILLISECOND;
        let mut command = self.script(WRITE);
        command.arg(denial.identity()).arg(denial.encode()).arg(denial.rank());
        command.arg(life.div_ceil(MILLISECOND)).arg(capacity).arg(ended_before).arg(Denial::LOCKOUT_RANK);
        command
    }

    /// By its source, as a host sends few.
    fn script(&self, source: &str) -> Cmd {
        let mut command = redis::cmd("EVAL");
        command.arg(source).arg(self.keys.len()).arg(&self.keys[..]);
        command
    }

    fn ask(&self, command: &Cmd) -> Result<Value, Failure> {
        self.send(command, &mut self.budget.clone()).map_err(|fault| self.failure(&fault))
    }

    /// Through breakers of the list's own, which log nothing. A silent server then holds up few denials, and
    /// decisions go on as if there were no list.
    fn send(&self, command: &Cmd, budget: &mut Budget) -> Result<Value, Fault> {
        let (signals, notices) = (self.route.signals.for_the_list(), &Notices::default());
        Route { signals, notices, ..self.route }.send(&Command { key: &self.keys[0], command }, budget)
    }

    fn failure(&self, fault: &Fault) -> Failure {
        let (server, cause) = (&self.route.redis.shown, fault.cause.trim_end_matches('.'));
        Failure::new(match fault.kind {
            _ if is_refusal(fault) => format!("Redis at {server} refuses the list of denials: {cause}. {REMEDY}"),
            Kind::Wrong(setting) => format!("Redis at {server}: {cause}. {}", setting.remedy()),
            _ => format!("Redis at {server}: {cause}"),
        })
    }
}

/// A command that is refused inside a script has no code of its own.
fn is_refusal(fault: &Fault) -> bool {
    matches!(fault.kind, Kind::Wrong(Setting::Command) | Kind::Unlisted)
}
