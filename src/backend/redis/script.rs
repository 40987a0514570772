//! One call of `decide.lua`: its packed request and its packed reply.
//!
//! One string each way costs Redis and the client far less than a list of numbers would.

use once_cell::race::OnceBox;
use redis::Value;
use smallvec::SmallVec;

use super::call::Call;
use super::fault::{self, Fault, Setting};
use super::{Budget, Route, source};
use crate::algorithm::{Algorithm, Reading, State};
use crate::backend::key::sha1_hex;
use crate::backend::{Action, Answer, Receipt, Request, Source};
use crate::failure::{Failure, Reach};
use crate::time::{MILLISECOND, Micros};

const ANSWER_BYTES: usize = 9 * 8;
pub(super) const LEASE_DETAILS: usize = 5;
// The bytes of a request's header that may change after it is written.
const OPERATION: usize = 0;
const MUST_WRITE: usize = 1;

pub(super) enum Kind {
    Log,
    Counter,
    AlignedWindow,
    UnalignedWindow,
    Bucket,
    Calendar,
    Tally,
    Slots,
}

/// Those that admit come first, so that the script tells them by one comparison.
#[derive(Clone, Copy)]
pub(super) enum Operation {
    Admit,
    Attempt,
    Reserve,
    Peek,
    Refuse,
    Force,
    Credit,
    Block,
    Unblock,
    Reset,
    Refund,
    CatchUp,
    Hold,
    Extend,
}

/// A change to a key that is made before the call's requests are decided. Only a refund must not be sent twice.
#[derive(Clone, Copy, Debug)]
pub enum Update {
    Refund {
        amount: u64,
        of: Receipt,
    },
    /// `catch_up.lua` says what `mark` is. `debt_end` is the sender's total of all that it ever owed, up to this.
    CatchUp {
        amount: u64,
        mark: Micros,
        is_booked: bool,
        sender: u32,
        debt_end: u64,
        life: Micros,
    },
    LockOut {
        until: Micros,
    },
    /// An end of 0 releases it.
    Hold {
        holder: u64,
        slots: u64,
        ends_at: Micros,
    },
}

type Packed = SmallVec<[u8; 192]>;

pub struct Invocation {
    /// Those of the requests, then those that are kept beside them.
    keys: SmallVec<[Vec<u8>; 3]>,
    action: Action,
    requests: Packed,
    updates: Vec<u8>,
    may_run_twice: bool,
}

impl Invocation {
    /// Each request is then added with `ask`, in order.
    #[inline]
    pub fn new(requests: &[Request], action: Action, clock: Option<Micros>) -> Self {
        let operation = match action {
            Action::Admit => Operation::Admit,
            Action::Attempt => Operation::Attempt,
            Action::Reserve(_) => Operation::Reserve,
            Action::Peek => Operation::Peek,
            Action::Refuse => Operation::Refuse,
            Action::Force => Operation::Force,
            Action::Credit => Operation::Credit,
            Action::Block(_) => Operation::Block,
            Action::Unblock => Operation::Unblock,
            Action::Reset => Operation::Reset,
        };
        let mut header = Packed::from_slice(&[operation as u8, 0, requests.len() as u8]);
        header.extend_from_slice(&clock.map_or(-1.0, |now| now as f64).to_le_bytes());
        let keys = requests.iter().map(|request| request.limit.redis_key(request.key)).collect();
        Self { keys, action, requests: header, updates: Vec::new(), may_run_twice: true }
    }

    /// With a `slice`, an admission also takes up to that much for a lease.
    #[inline]
    pub fn ask(&mut self, index: usize, request: &Request, slice: u64) {
        let mut details = SmallVec::<[u64; LEASE_DETAILS]>::new();
        match self.action {
            Action::Reserve(patience) => details.extend([request.rule.ceiling(), patience]),
            Action::Force => details.push(request.rule.ceiling()),
            Action::Block(duration) => details.extend([duration, 0]),
            _ => {}
        }
        if slice > 0 {
            let held = if request.rule.is_bucket() { self.key_beside(index, "held") } else { 0 };
            details.resize(2, 0);
            details.extend([slice, request.limit.lease, held]);
        }
        pack(&mut self.requests, request, &details);
    }

    /// Makes it extend its one request's hold.
    pub fn extend_instead(&mut self) {
        self.requests[OPERATION] = Operation::Extend as u8;
    }

    pub fn add_update(&mut self, index: usize, request: &Request, update: Update) {
        let (mut request, mut packed) = (*request, Packed::new());
        let (operation, details) = match update {
            Update::Refund { amount, of } => {
                (request.cost, self.may_run_twice) = (amount, false);
                (Operation::Refund, vec![of.stamp, of.generation.into(), of.amount])
            }
            Update::CatchUp { amount, mark, is_booked, sender, debt_end, life } => {
                request.cost = amount;
                let (paid, life) = (self.key_beside(index, &format!("paid:{sender:x}")), life.div_ceil(MILLISECOND));
                (Operation::CatchUp, vec![request.rule.ceiling(), mark, is_booked.into(), paid, debt_end, life])
            }
            Update::LockOut { until } => (Operation::Block, vec![0, until]),
            Update::Hold { holder, slots, ends_at } => {
                (request.holder, request.cost) = (holder, slots);
                (Operation::Hold, vec![ends_at])
            }
        };
        pack(&mut packed, &request, &details);
        self.updates.extend([operation as u8, index as u8 + 1, packed.len() as u8].iter().chain(&packed));
    }

    /// Its number in the script's keys. No state's name has a brace after its key, and the slot is the same.
    fn key_beside(&mut self, index: usize, name: &str) -> u64 {
        let key = [&self.keys[index], b"}".as_slice(), name.as_bytes()].concat();
        let position = self.keys.iter().position(|known| *known == key).unwrap_or_else(|| {
            self.keys.push(key);
            self.keys.len() - 1
        });
        position as u64 + 1
    }

    /// Writes the protocol itself, as the crate's builder would copy every argument twice.
    fn command(&self, name: &str, script: &str) -> Vec<u8> {
        let (mut digits, mut key_count) = (itoa::Buffer::new(), itoa::Buffer::new());
        let arguments = [name.as_bytes(), script.as_bytes(), key_count.format(self.keys.len()).as_bytes()]
            .into_iter()
            .chain(self.keys.iter().map(Vec::as_slice))
            .chain([self.requests.as_slice()])
            .chain(Some(self.updates.as_slice()).filter(|updates| !updates.is_empty()));
        let mut command = Vec::with_capacity(script.len() + 256 * self.keys.len());
        let mut write_count = |command: &mut Vec<u8>, mark: u8, count: usize| {
            command.push(mark);
            command.extend_from_slice(digits.format(count).as_bytes());
            command.extend_from_slice(b"\r\n");
        };
        write_count(&mut command, b'*', 4 + self.keys.len() + usize::from(!self.updates.is_empty()));
        arguments.for_each(|argument| {
            write_count(&mut command, b'$', argument.len());
            command.extend_from_slice(argument);
            command.extend_from_slice(b"\r\n");
        });
        command
    }
}

impl Call for Invocation {
    fn first_key(&self) -> &[u8] {
        &self.keys[0]
    }

    fn may_run_twice(&self) -> bool {
        self.may_run_twice
    }

    fn require_write(&mut self) {
        self.requests[MUST_WRITE] = 1;
    }

    #[inline]
    fn exchange(&self, mut send: impl FnMut(&[u8]) -> Result<Value, Fault>) -> Result<Value, Fault> {
        static SCRIPT: OnceBox<(String, String)> = OnceBox::new();
        let (sha1, source) = SCRIPT.get_or_init(|| {
            let source = source::build();
            Box::new((sha1_hex(&source), source))
        });
        match send(&self.command("EVALSHA", sha1)) {
            Err(Fault { kind: fault::Kind::NoScript, .. }) => send(&self.command("EVAL", source)),
            done => done,
        }
    }
}

#[inline]
fn pack(packed: &mut Packed, request: &Request, details: &[u64]) {
    let (kind, [span, tokens, last_end]) = match request.rule.algorithm {
        Algorithm::SlidingLog { window } => (Kind::Log, [window, 0, 0]),
        Algorithm::SlidingCounter { window } => (Kind::Counter, [window, 0, 0]),
        Algorithm::FixedWindow { window, aligned: true } => (Kind::AlignedWindow, [window, 0, 0]),
        Algorithm::FixedWindow { window, aligned: false } => (Kind::UnalignedWindow, [window, 0, 0]),
        Algorithm::TokenBucket { rate } => (Kind::Bucket, [rate.period, rate.tokens, 0]),
        Algorithm::Calendar { ends } => (Kind::Calendar, ends),
        Algorithm::Tally { window } => (Kind::Tally, [window, 0, 0]),
        Algorithm::Slots { hold } => (Kind::Slots, [hold, request.holder, 0]),
    };
    let as_double = |number: u64| (number as i64 as f64).to_le_bytes();
    let numbers = [request.rule.limit, request.cost, span, tokens, last_end, request.limit.lockout].map(as_double);
    packed.extend_from_slice(&[kind as u8, request.limit.is_shadow.into(), 8 * details.len() as u8]);
    packed.extend_from_slice(numbers.as_flattened());
    details.iter().for_each(|&detail| packed.extend_from_slice(&as_double(detail)));
}

impl Route<'_> {
    /// An answer's `charged` includes any slice, and for a log its `delay` is then the lease's length.
    #[inline]
    pub fn invoke(
        &self,
        invocation: &mut Invocation,
        requests: &[Request],
        answers: &mut [Answer],
        budget: &mut Budget,
    ) -> Result<(), Failure> {
        let failed = |fault: Fault| {
            // Slots need commands of their own. Their first is a read, and the other requests may well be allowed.
            let is_refusal = matches!(fault.kind, fault::Kind::Wrong(Setting::Command) | fault::Kind::Unlisted);
            let failure = self.failure(fault);
            let may_be_slots = is_refusal && requests.iter().any(|request| request.rule.holds_slots());
            if may_be_slots { failure.reaching(Reach::Together) } else { failure }
        };
        let failure = match self.send(invocation, budget).map_err(failed)? {
            Value::BulkString(packed) if packed.len() == ANSWER_BYTES * answers.len() => {
                answers.iter_mut().zip(packed.as_chunks().0).for_each(|(answer, packed)| *answer = unpack(packed));
                return Ok(());
            }
            Value::Int(number) if (1..=requests.len() as i64).contains(&number) => {
                let pattern = requests[number as usize - 1].limit.key_pattern();
                Failure::new(format!("a Redis key of the form {pattern} holds foreign data"))
                    .reaching(Reach::One(number as usize - 1))
            }
            _ => Failure::new("Redis gave a reply that Weir's script cannot have sent"),
        };
        self.notices.push_sparingly(self.signals, &failure.cause);
        Err(failure)
    }
}

#[inline]
fn unpack(packed: &[u8; ANSWER_BYTES]) -> Answer {
    let numbers: [i64; 9] = std::array::from_fn(|field| f64::from_le_bytes(packed.as_chunks().0[field]) as i64);
    let [now, stamp, used, carry, period, locked_until, generation, delay, charged] =
        numbers.map(|number| number.max(0) as u64);
    let (state, generation) = (State::from_words([stamp, used, carry, period]), generation as u16);
    let reading = Reading { now, state, locked_until, generation, ..Reading::default() };
    // The delay of a request that doesn't fit is negative, and -2 if it has locked the key out.
    let (fits, starts_lockout) = (numbers[7] >= 0, numbers[7] == -2);
    Answer { source: Source::Backend, reading, fits, charged, delay, is_degraded: false, starts_lockout }
}
