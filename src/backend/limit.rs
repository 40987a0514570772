//! A rule, and the names under which it keeps each key's state.
//!
//! ```text
//! <prefix>{:<key>}1s:60:100     unnamed: format version, algorithm, window and limit
//! <prefix>{:<key>}1s:60@login   named: the limit is left out, so that a new plan keeps what was used
//! <prefix>{#<sha256>}...        a key of more than 128 bytes
//! ```
//!
//! Braces in a prefix or name are escaped. So the first `{` and the last `}` always enclose the key, no two
//! states share a name, and a Cluster puts all of one key's limits in one slot.

use std::cell::Cell;
use std::hash::Hasher;

use percent_encoding::{AsciiSet, percent_encode_byte, utf8_percent_encode};
use siphasher::sip128::{Hash128, Hasher128, SipHasher13};

use super::Key;
use crate::algorithm::{Algorithm, Calendar, Period, Rule};
use crate::formats;
use crate::host::Seed;
use crate::input::{self, Invalid};
use crate::time::{self, Micros, SECOND};

const LONGEST_NAME: usize = 128;
const ESCAPED: &AsciiSet = &AsciiSet::EMPTY.add(b'{').add(b'}').add(b'%');
/// A lease costs a key up to its own length of each window.
const LEASES_IN_A_SPAN: u64 = 20;

pub struct Limit {
    rule: Rule,
    calendar: Option<Box<Calendar>>,
    /// The start and end of the calendar's period that was last asked for.
    running_period: Cell<(Micros, Micros)>,
    pub name: Option<String>,
    pub lockout: Micros,
    pub is_shadow: bool,
    /// How long a slice may be spent for; 0 if it takes none.
    pub lease: Micros,
    head: Vec<u8>,
    tail: String,
    /// A segment's seed, and the hash key for this limit's keys that was derived from it.
    derived: Cell<Option<(Seed, Hash128)>>,
}

/// What a limiter takes besides its rule.
#[derive(Default)]
pub struct Options<'a> {
    pub name: Option<&'a [u8]>,
    pub lockout_seconds: f64,
    pub shadow: bool,
    pub lease_seconds: f64,
    pub calendar: Option<Calendar>,
}

impl Limit {
    pub fn new(prefix: &[u8], rule: Rule, options: Options) -> Result<Self, Invalid> {
        let name = options.name.map(checked_name).transpose()?;
        let lockout = input::span("$lockoutSeconds", options.lockout_seconds, 0)?;
        let lease = input::span("$leaseSeconds", options.lease_seconds, 0)?;
        Ok(Self {
            rule,
            lockout: if options.shadow { 0 } else { lockout },
            is_shadow: options.shadow,
            // Redis cannot tell a slice from use, and only use may start a lock-out.
            lease: if options.shadow || lockout > 0 || lease == 0 {
                0
            } else {
                lease.min(rule.span() / LEASES_IN_A_SPAN)
            },
            head: head(prefix),
            tail: tail(rule, options.calendar.as_ref().map(|calendar| calendar.period), name.as_deref()),
            calendar: options.calendar.map(Box::new),
            running_period: Cell::new((0, 0)),
            name,
            derived: Cell::new(None),
        })
    }

    /// Enough to read, unblock and reset a state, from its `state_name` and a rule that was once applied to it.
    pub fn of_state(prefix: &[u8], state_name: &str, rule: Rule) -> Self {
        Self {
            rule,
            calendar: None,
            running_period: Cell::new((0, 0)),
            name: None,
            lockout: 0,
            is_shadow: false,
            lease: 0,
            head: head(prefix),
            tail: state_name.to_owned(),
            derived: Cell::new(None),
        }
    }

    /// For what holds at any time. A decision takes `rule_at`.
    #[inline]
    pub fn rule(&self) -> &Rule {
        &self.rule
    }

    #[inline]
    pub fn rule_at(&self, clock: Option<Micros>) -> Rule {
        let Some(calendar) = &self.calendar else { return self.rule };
        let ends = calendar.ends_around(clock.unwrap_or_else(|| time::coarse_second() * SECOND));
        Rule { algorithm: Algorithm::Calendar { ends }, ..self.rule }
    }

    /// The length of the window or of the running period, or the time that a bucket takes to fill. Slots have none.
    #[inline]
    pub fn window_at(&self, now: Micros) -> Option<Micros> {
        match &self.calendar {
            None => (!self.rule.holds_slots()).then(|| self.rule.span()),
            Some(calendar) => Some(self.period_length(calendar, now)),
        }
    }

    fn period_length(&self, calendar: &Calendar, now: Micros) -> Micros {
        let (mut start, mut end) = self.running_period.get();
        if !(start..end).contains(&now) {
            let ends = calendar.ends_around(now);
            let running = ends.iter().position(|&end| end > now).unwrap_or(2);
            end = ends[running];
            start = match running.checked_sub(1) {
                Some(previous) => ends[previous],
                // No period is half as long again as one near it, so the start is among these.
                None => {
                    let earlier = calendar.ends_around(end.saturating_sub((ends[2] - ends[1]) * 3 / 2));
                    earlier.into_iter().rfind(|&earlier| earlier < end).unwrap_or(0)
                }
            };
            self.running_period.set((start, end));
        }
        end - start
    }

    /// Equal for limits of one prefix that share a key's state.
    pub fn state_name(&self) -> &str {
        &self.tail
    }

    pub fn redis_key(&self, key: Key) -> Vec<u8> {
        let mut name = Vec::with_capacity(self.head.len() + 40 + self.tail.len());
        name.extend(&self.head);
        key.write_to(&mut name);
        name.extend(self.tail.as_bytes());
        name
    }

    /// For messages, which must not hold a key.
    pub fn key_pattern(&self) -> String {
        format!("{}...{}", self.head.escape_ascii(), self.tail)
    }

    /// The state's name in the segment with this seed. The seed is secret, so keys can't be chosen to collide.
    #[inline(always)]
    pub fn local_id(&self, seed: Seed, key: &[u8]) -> u128 {
        let derived = match self.derived.get() {
            Some((from, derived)) if from == seed => derived,
            _ => self.derive_from(seed),
        };
        SipHasher13::new_with_keys(derived.h1, derived.h2).hash(key).as_u128()
    }

    #[cold]
    fn derive_from(&self, seed: Seed) -> Hash128 {
        let mut scope = seed.hasher();
        scope.write(&self.head);
        scope.write(self.tail.as_bytes());
        let derived = scope.finish128();
        self.derived.set(Some((seed, derived)));
        derived
    }
}

fn checked_name(name: &[u8]) -> Result<String, Invalid> {
    if (1..=LONGEST_NAME).contains(&name.len()) && name.iter().all(|byte| (b' '..=b'~').contains(byte)) {
        Ok(String::from_utf8_lossy(name).into_owned())
    } else {
        Err(Invalid::range("$name", format!("1 to {LONGEST_NAME} printable ASCII characters"), input::quoted(name)))
    }
}

/// Escapes by the byte, as the crate's encoder would also escape a prefix that is not ASCII.
pub(super) fn head(prefix: &[u8]) -> Vec<u8> {
    let mut head = Vec::with_capacity(prefix.len() + 1);
    for &byte in prefix {
        match byte {
            b'{' | b'}' | b'%' => head.extend(percent_encode_byte(byte).as_bytes()),
            _ => head.push(byte),
        }
    }
    head.push(b'{');
    head
}

fn tail(rule: Rule, period: Option<Period>, name: Option<&str>) -> String {
    let (letter, window) = match rule.algorithm {
        Algorithm::SlidingLog { window } => ('s', Some(window)),
        Algorithm::SlidingCounter { window } => ('c', Some(window)),
        Algorithm::FixedWindow { window, aligned } => (if aligned { 'f' } else { 'u' }, Some(window)),
        Algorithm::TokenBucket { .. } => ('b', None),
        Algorithm::Calendar { .. } => ('p', None),
        Algorithm::Tally { .. } => ('t', None),
        Algorithm::Slots { .. } => ('n', None),
    };
    // Every request makes its limiters anew, so the usual case stays clear of `format!`.
    let (mut tail, mut digits) = (String::with_capacity(64), itoa::Buffer::new());
    tail.extend(['}', formats::REDIS_STATE, letter]);
    match (window, rule.algorithm, name) {
        (Some(window), ..) if window.is_multiple_of(SECOND) => tail.extend([":", digits.format(window / SECOND)]),
        (Some(window), ..) => tail += &format!(":{}", time::seconds(window)),
        (_, Algorithm::TokenBucket { rate }, None) => tail += &format!(":{:x}/{:x}", rate.tokens, rate.period),
        _ => {}
    }
    tail.extend(period.map(|period| match period {
        Period::Hour => 'h',
        Period::Day => 'd',
        Period::Week => 'w',
        Period::Month => 'm',
        Period::Year => 'y',
    }));
    match name {
        Some(name) => tail.extend(["@"].into_iter().chain(utf8_percent_encode(name, ESCAPED))),
        None if rule.is_tally() => {}
        None => tail.extend([":", digits.format(rule.limit)]),
    }
    tail
}
