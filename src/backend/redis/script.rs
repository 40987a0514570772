//! The Lua scripts, their packed requests and their packed replies.
//!
//! One string each way costs Redis and the client far less than a list of numbers would.

use once_cell::race::OnceBox;
use redis::{Cmd, Value};
use ring::digest;

use crate::algorithm::{Algorithm, Reading, Rule, State};
use crate::backend::{Action, Check, Receipt, Selection};
use crate::failure::{Failure, Reach};
use crate::time::Micros;

/// What a line `-- include NAME` may name.
const BLOCKS: [(&str, &str); 10] = [
    ("meter.lua", include_str!("meter.lua")),
    ("exact.lua", include_str!("../../algorithm/exact.lua")),
    ("fixed_window.lua", include_str!("../../algorithm/fixed_window.lua")),
    ("sliding_counter.lua", include_str!("../../algorithm/sliding_counter.lua")),
    ("token_bucket.lua", include_str!("../../algorithm/token_bucket.lua")),
    ("sliding_log/header.lua", include_str!("../../algorithm/sliding_log/header.lua")),
    ("sliding_log/search.lua", include_str!("../../algorithm/sliding_log/search.lua")),
    ("sliding_log/plan.lua", include_str!("../../algorithm/sliding_log/plan.lua")),
    ("sliding_log/charge.lua", include_str!("../../algorithm/sliding_log/charge.lua")),
    ("sliding_log/refund.lua", include_str!("../../algorithm/sliding_log/refund.lua")),
];

const READING_BYTES: usize = 7 * 8;
/// Where a request says whether the script has to prove that the server takes writes.
const MUST_WRITE: usize = 1;

pub struct Script {
    source: String,
    sha1: String,
}

impl Script {
    fn of(template: &str) -> Box<Self> {
        let source = expand(template);
        let sha1 = digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, source.as_bytes());
        Box::new(Self { sha1: sha1.as_ref().iter().map(|byte| format!("{byte:02x}")).collect(), source })
    }
}

fn expand(template: &str) -> String {
    let expand_line = |line: &str| match line.trim().strip_prefix("-- include ") {
        Some(name) => expand(BLOCKS.iter().find(|(known, _)| *known == name).expect("every block is listed").1),
        None => format!("{line}\n"),
    };
    template.lines().map(expand_line).collect()
}

/// One call of a script.
pub struct Invocation {
    script: &'static Script,
    pub keys: Vec<Vec<u8>>,
    request: Vec<u8>,
    /// False for a refund, which would admit too many if it ran twice.
    pub may_run_twice: bool,
}

impl Invocation {
    pub fn decide(checks: &[Check], selection: Selection, action: Action, clock: Option<Micros>) -> Self {
        static SCRIPT: OnceBox<Script> = OnceBox::new();

        let mut request = Vec::with_capacity(10 + 41 * selection.count());
        request.extend([action as u8, 0]);
        request.extend(clock.map_or(-1.0, |now| now as f64).to_le_bytes());
        for Check { rule, cost, lockout, .. } in selection.map(|index| &checks[index]) {
            let (kind, span, tokens) = describe(rule);
            pack(&mut request, kind, &[rule.limit, *cost, span, tokens, *lockout]);
        }
        Self {
            script: SCRIPT.get_or_init(|| Script::of(include_str!("decide.lua"))),
            keys: selection.map(|index| checks[index].limit.redis_key(checks[index].key)).collect(),
            request,
            may_run_twice: true,
        }
    }

    pub fn refund(key: Vec<u8>, rule: &Rule, receipt: Receipt) -> Self {
        static SCRIPT: OnceBox<Script> = OnceBox::new();

        let (kind, span, _) = describe(rule);
        let mut request = Vec::new();
        pack(&mut request, kind, &[span, receipt.cost, receipt.stamp, receipt.generation.into()]);
        Self {
            script: SCRIPT.get_or_init(|| Script::of(include_str!("refund.lua"))),
            keys: vec![key],
            request,
            may_run_twice: false,
        }
    }

    /// Makes a decision fail on a server that refuses writes, even if it has nothing to write.
    pub fn require_write(&mut self) {
        self.request[MUST_WRITE] = 1;
    }

    pub fn by_hash(&self) -> Vec<u8> {
        self.command("EVALSHA", &self.script.sha1)
    }

    pub fn by_source(&self) -> Vec<u8> {
        self.command("EVAL", &self.script.source)
    }

    fn command(&self, name: &str, script: &str) -> Vec<u8> {
        let bytes = self.keys.iter().map(Vec::len).sum::<usize>() + self.request.len() + script.len() + 16;
        let mut command = Cmd::with_capacity(4 + self.keys.len(), bytes);
        command.arg(name).arg(script).arg(self.keys.len());
        for argument in self.keys.iter().chain([&self.request]) {
            command.arg(argument.as_slice());
        }
        command.get_packed_command()
    }
}

/// The kind's number and its two parameters.
fn describe(rule: &Rule) -> (u8, Micros, u64) {
    match rule.algorithm {
        Algorithm::SlidingLog { window } => (1, window, 0),
        Algorithm::SlidingCounter { window } => (2, window, 0),
        Algorithm::FixedWindow { window, aligned } => (if aligned { 3 } else { 4 }, window, 0),
        Algorithm::TokenBucket { rate } => (5, rate.period, rate.tokens),
    }
}

fn pack(request: &mut Vec<u8>, kind: u8, numbers: &[u64]) {
    request.push(kind);
    for &number in numbers {
        request.extend((number as f64).to_le_bytes());
    }
}

/// Fills in the checks from the reply to `Invocation::decide`.
pub fn read_reply(reply: Value, checks: &mut [Check], selection: Selection, action: Action) -> Result<(), Failure> {
    let unexpected = || Failure::new("Redis gave a reply that Weir's script cannot have sent");
    let packed = match reply {
        Value::BulkString(packed) if packed.len() == READING_BYTES * selection.count() => packed,
        Value::Int(number @ 1..) => {
            let index = { selection }.nth(number as usize - 1).ok_or_else(unexpected)?;
            let cause = format!("a Redis key of the form {} holds foreign data", checks[index].limit.key_pattern());
            return Err(Failure::new(cause).reaching(Reach::One(index)));
        }
        _ => return Err(unexpected()),
    };
    for (index, reading) in selection.zip(packed.chunks(READING_BYTES)) {
        let [now, stamp, used, carry, period, locked_until, generation] =
            std::array::from_fn(|field| f64::from_le_bytes(reading.as_chunks().0[field]) as u64);
        let state = State { stamp, used, carry, period };
        checks[index].reading = Reading { now, state, locked_until, generation: generation as u16 };
    }
    if action.charges() && { selection }.all(|index| checks[index].is_admitted()) {
        selection.for_each(|index| checks[index].charged = checks[index].cost > 0);
    }
    Ok(())
}
