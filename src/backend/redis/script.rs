//! One call of `decide.lua`: its packed request. `reply` reads what comes back.
//!
//! One string each way costs Redis and the client far less than a list of numbers would.

use once_cell::race::OnceBox;
use redis::Value;
use smallvec::SmallVec;

use super::call::{self, Call, Send};
use super::fault::{self, Fault, Setting};
use super::reply::Replies;
use super::update::{Sequence, Update};
use super::{Budget, Route, source};
use crate::algorithm::{Algorithm, Rule};
use crate::backend::context::KEPT_FOR_INJECTED_CLOCK;
use crate::backend::key::sha1_hex;
use crate::backend::{Action, Request};
use crate::failure::{Failure, Reach};
use crate::time::{MILLISECOND, Micros, SECOND};

pub(super) const LEASE_DETAILS: usize = 4;
pub(super) const ANY_GENERATION: u64 = 1 << 16;
const ITEM_FLAG_BYTES: usize = 5;
const ITEM_BYTES: usize = ITEM_FLAG_BYTES + 6 * 8;
pub(super) const LIMIT_AT: usize = ITEM_FLAG_BYTES + 8;
/// One spare byte marks a request that `sliding_log/admit.lua` may decide. No other requests have this length.
pub(super) const LONE_ADMISSION_BYTES: usize = ITEM_BYTES + 1;
// In place of a reply. A number above zero is that of a key that holds foreign data.
pub(super) const SEND_AGAIN: i64 = 0;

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
    Extend,
    Refund,
    Charge,
    LockOut,
    Hold,
    Cancel,
    Fence,
}

/// What an admission takes besides its cost.
#[derive(Clone, Copy)]
pub enum Extra {
    Nothing,
    /// Up to this much for a lease.
    Slice(u64),
    /// A number by which `Update::Cancel` can stop this call from taking slots.
    CancelledBy(u64),
}

impl From<Action> for Operation {
    #[inline]
    fn from(action: Action) -> Self {
        match action {
            Action::Admit => Self::Admit,
            Action::Attempt => Self::Attempt,
            Action::Reserve(_) => Self::Reserve,
            Action::Peek => Self::Peek,
            Action::Refuse => Self::Refuse,
            Action::Force => Self::Force,
            Action::Credit => Self::Credit,
            Action::Block(_) => Self::Block,
            Action::Unblock => Self::Unblock,
            Action::Reset => Self::Reset,
        }
    }
}

/// One request or update, as `request.lua` reads it.
struct Item<'a> {
    rule: &'a Rule,
    cost: u64,
    holder: u64,
    lockout: Micros,
    is_shadow: bool,
    /// Its number in the script's keys, or 0.
    side_key: u8,
    details: &'a [u64],
}

pub type Keys = SmallVec<[Vec<u8>; 3]>;
type Packed = SmallVec<[u8; 192]>;

pub struct Invocation {
    /// Those of the requests, then the side keys.
    keys: Keys,
    request_count: usize,
    action: Action,
    requests: Packed,
    updates: Vec<u8>,
    may_run_twice: bool,
    has_slots: bool,
    clock: Option<Micros>,
    /// The cost of its one request, if that is a lone admission.
    lone_cost: Option<u64>,
}

pub enum Outcome {
    Replies(Replies),
    /// The request whose key holds foreign data. No request was decided.
    Foreign(usize),
    /// It made some of the numbered updates, and stopped so as not to hold Redis up.
    SendAgain,
}

impl Invocation {
    /// A request for each key is then added with `ask` or `read`, in order.
    #[inline]
    pub fn new(keys: Keys, action: Action, clock: Option<Micros>) -> Self {
        Self {
            request_count: keys.len(),
            keys,
            action,
            requests: Packed::new(),
            updates: Vec::new(),
            may_run_twice: true,
            has_slots: false,
            clock,
            lone_cost: None,
        }
    }

    #[inline]
    pub fn ask(&mut self, index: usize, request: &Request, extra: Extra) {
        let Request { rule, cost, holder, limit, .. } = request;
        let mut details = SmallVec::<[u64; LEASE_DETAILS]>::new();
        match self.action {
            Action::Reserve(patience) => details.extend([rule.ceiling(), patience]),
            Action::Force => details.push(rule.ceiling()),
            Action::Block(duration) => details.push(duration),
            _ => {}
        }
        let side_key = match extra {
            Extra::Nothing => 0,
            Extra::Slice(slice) => {
                details.resize(2, 0);
                details.extend([slice, limit.lease]);
                if rule.is_bucket() { self.side_key(index, "held") } else { 0 }
            }
            Extra::CancelledBy(call) => self.cancellation_key(index, call),
        };
        let (lockout, is_shadow, side_key) = (limit.lockout, limit.is_shadow, side_key as u8);
        self.has_slots |= rule.holds_slots();
        let item = Item { rule, cost: *cost, holder: *holder, lockout, is_shadow, side_key, details: &details };
        item.pack(self.action.into(), &mut self.requests);
        if let Algorithm::SlidingLog { window } = rule.algorithm
            && matches!(self.action, Action::Admit | Action::Attempt)
            && self.request_count == 1
            && details.is_empty()
            && *cost > 0
        {
            self.mark_as_lone_admission(*cost, window);
        }
    }

    /// A log has no use for an item's last two parameters. They get the key's life as text, which Redis is slow to make.
    #[inline]
    fn mark_as_lone_admission(&mut self, cost: u64, window: Micros) {
        let life = (window + SECOND).max(if self.clock.is_some() { KEPT_FOR_INJECTED_CLOCK } else { 0 });
        let (mut digits, unused) = (itoa::Buffer::new(), self.requests.len() - 2 * 8);
        let life = digits.format(life / MILLISECOND).as_bytes();
        self.requests[unused..][..life.len()].copy_from_slice(life);
        self.requests.push(0);
        self.lone_cost = Some(cost);
    }

    /// Asks only for the key's state.
    pub fn read(&mut self, rule: &Rule) {
        self.has_slots |= rule.holds_slots();
        Item::plain(rule).pack(self.action.into(), &mut self.requests);
    }

    /// Makes it extend its one request's hold.
    pub fn extend_instead(&mut self) {
        self.requests[0] = Operation::Extend as u8;
    }

    /// Without a `sequence`, Redis makes it as often as it arrives.
    pub fn add_update(&mut self, index: usize, rule: &Rule, update: Update, sequence: Option<Sequence>) {
        if self.lone_cost.take().is_some() {
            // A lone admission would be decided before the update.
            self.requests.truncate(ITEM_BYTES);
        }
        let (mut item, mut subject) = (Item::plain(rule), 0);
        let Sequence { number, life, until, generation, .. } = sequence.unwrap_or_default();
        let (operation, details) = match update {
            Update::Refund(refund) => {
                self.may_run_twice &= sequence.is_some();
                item.cost = refund.amount;
                let generation = refund.generation.map_or(ANY_GENERATION, u64::from);
                (Operation::Refund, vec![refund.stamp, generation, refund.whole, refund.was_debt.into()])
            }
            Update::Charge { amount, stamp, is_booking } => {
                item.cost = amount;
                let generation = generation.map_or(ANY_GENERATION, u64::from);
                (Operation::Charge, vec![rule.ceiling(), stamp, is_booking.into(), until, generation])
            }
            Update::Credit { amount, stamp } => {
                item.cost = amount;
                (Operation::Credit, vec![rule.ceiling(), stamp, 0])
            }
            Update::LockOut { until } => (Operation::LockOut, vec![until]),
            Update::Hold { holder, slots, ends_at } => {
                (item.holder, item.cost) = (holder, slots);
                (Operation::Hold, vec![ends_at])
            }
            Update::Release { holder, slots } => {
                (item.holder, item.cost) = (holder, slots);
                (Operation::Hold, vec![0])
            }
            Update::Cancel { call } => {
                subject = self.cancellation_key(index, call);
                (Operation::Cancel, vec![])
            }
            Update::Fence => (Operation::Fence, vec![]),
        };
        let mut packed = Packed::new();
        Item { details: &details, ..item }.pack(operation, &mut packed);
        let watermark = sequence.map_or(0, |sequence| self.side_key(index, &format!("paid:{:x}", sequence.sender)));
        self.updates.extend([operation as u8, index as u8 + 1, packed.len() as u8]);
        self.updates.extend([watermark, subject].map(u16::to_le_bytes).as_flattened());
        self.updates.extend([number, life.div_ceil(MILLISECOND)].map(as_double).as_flattened());
        self.updates.extend(packed);
    }

    pub fn has_side_keys(&self) -> bool {
        self.keys.len() > self.request_count
    }

    fn cancellation_key(&mut self, index: usize, call: u64) -> u16 {
        self.side_key(index, &["cancelled:", itoa::Buffer::new().format(call)].concat())
    }

    /// Its number in the script's keys.
    fn side_key(&mut self, index: usize, name: &str) -> u16 {
        let key = call::side_key(&self.keys[index], name);
        let position = self.keys.iter().position(|known| *known == key).unwrap_or_else(|| {
            self.keys.push(key);
            self.keys.len() - 1
        });
        position as u16 + 1
    }

    /// Writes the protocol itself, as the crate's builder would copy every argument twice.
    fn command(&self, name: &str, script: &str) -> Vec<u8> {
        let mut command = Vec::with_capacity(script.len() + 256 * self.keys.len());
        let arguments = if self.clock.is_some() { 3 } else { 1 + usize::from(!self.updates.is_empty()) };
        write_count(&mut command, b'*', 3 + self.keys.len() + arguments);
        write_argument(&mut command, name.as_bytes());
        write_argument(&mut command, script.as_bytes());
        write_argument(&mut command, itoa::Buffer::new().format(self.keys.len()).as_bytes());
        self.keys.iter().for_each(|key| write_argument(&mut command, key));
        write_argument(&mut command, &self.requests);
        if arguments > 1 {
            write_argument(&mut command, &self.updates);
        }
        if let Some(now) = self.clock {
            write_argument(&mut command, itoa::Buffer::new().format(now).as_bytes());
        }
        command
    }
}

#[inline(always)]
fn write_argument(command: &mut Vec<u8>, argument: &[u8]) {
    write_count(command, b'$', argument.len());
    command.extend_from_slice(argument);
    command.extend_from_slice(b"\r\n");
}

/// Nearly every count has one or two digits, and a copy of a fixed size is far cheaper than formatting.
#[inline(always)]
fn write_count(command: &mut Vec<u8>, mark: u8, count: usize) {
    let digit = |number: usize| b'0' + number as u8;
    match count {
        0..10 => command.extend_from_slice(&[mark, digit(count), b'\r', b'\n']),
        10..100 => command.extend_from_slice(&[mark, digit(count / 10), digit(count % 10), b'\r', b'\n']),
        _ => {
            command.push(mark);
            command.extend_from_slice(itoa::Buffer::new().format(count).as_bytes());
            command.extend_from_slice(b"\r\n");
        }
    }
}

impl Call for Invocation {
    fn first_key(&self) -> &[u8] {
        &self.keys[0]
    }

    fn may_run_twice(&self) -> bool {
        self.may_run_twice
    }

    #[inline]
    fn exchange(&self, send: Send) -> Result<Value, Fault> {
        static SCRIPT: OnceBox<(String, String)> = OnceBox::new();
        let (sha1, source) = SCRIPT.get_or_init(|| {
            let source = source::build();
            Box::new((sha1_hex(&source), source))
        });
        call::run_script(send, sha1, source, |name, script| self.command(name, script))
    }
}

impl<'a> Item<'a> {
    fn plain(rule: &'a Rule) -> Self {
        Self { rule, cost: 0, holder: 0, lockout: 0, is_shadow: false, side_key: 0, details: &[] }
    }

    #[inline]
    fn pack(&self, operation: Operation, packed: &mut Packed) {
        let (kind, [first, second, third]) = match self.rule.algorithm {
            Algorithm::SlidingLog { window } => (Kind::Log, [window, 0, 0]),
            Algorithm::SlidingCounter { window } => (Kind::Counter, [window, 0, 0]),
            Algorithm::FixedWindow { window, aligned: true } => (Kind::AlignedWindow, [window, 0, 0]),
            Algorithm::FixedWindow { window, aligned: false } => (Kind::UnalignedWindow, [window, 0, 0]),
            Algorithm::TokenBucket { rate } => (Kind::Bucket, [rate.period, rate.tokens, 0]),
            Algorithm::Calendar { ends } => (Kind::Calendar, ends),
            Algorithm::Tally { window } => (Kind::Tally, [window, 0, 0]),
            Algorithm::Slots { hold } => (Kind::Slots, [hold, self.holder, 0]),
        };
        let numbers = [self.lockout, self.rule.limit, self.cost, first, second, third].map(as_double);
        let mut item = [0; ITEM_BYTES];
        item[..ITEM_FLAG_BYTES].copy_from_slice(&[
            operation as u8,
            kind as u8,
            self.is_shadow.into(),
            8 * self.details.len() as u8,
            self.side_key,
        ]);
        item[ITEM_FLAG_BYTES..].copy_from_slice(numbers.as_flattened());
        packed.extend_from_slice(&item);
        self.details.iter().for_each(|&detail| packed.extend_from_slice(&as_double(detail)));
    }
}

#[inline]
fn as_double(number: u64) -> [u8; 8] {
    (number as i64 as f64).to_le_bytes()
}

impl Route<'_> {
    #[inline]
    pub fn invoke(&self, invocation: &Invocation, budget: &mut Budget) -> Result<Outcome, Failure> {
        let failed = |fault: Fault| {
            // Slots need commands of their own. Their first is a read, and the other requests may well be allowed.
            let is_refusal = matches!(fault.kind, fault::Kind::Wrong(Setting::Command) | fault::Kind::Unlisted);
            let failure = self.failure(fault);
            if is_refusal && invocation.has_slots { failure.reaching(Reach::Together) } else { failure }
        };
        let count = invocation.request_count;
        if count > 1 {
            self.check_together(&invocation.keys[..count], budget)?;
        }
        match self.send(invocation, budget).map_err(failed)? {
            Value::BulkString(reply) => Replies::new(reply, count, invocation.lone_cost)
                .map(Outcome::Replies)
                .ok_or_else(|| self.unexpected_reply()),
            Value::Int(number) if (1..=count as i64).contains(&number) => Ok(Outcome::Foreign(number as usize - 1)),
            Value::Int(SEND_AGAIN) => Ok(Outcome::SendAgain),
            _ => Err(self.unexpected_reply()),
        }
    }

    #[cold]
    pub fn unexpected_reply(&self) -> Failure {
        let failure = Failure::new("Redis gave a reply that Weir's script cannot have sent");
        self.notices.push_sparingly(self.signals, &failure.cause);
        failure
    }
}
