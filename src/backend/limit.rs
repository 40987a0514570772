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
use std::io::Write;

use percent_encoding::{AsciiSet, percent_encode_byte, utf8_percent_encode};
use ring::digest;
use siphasher::sip128::{Hash128, Hasher128, SipHasher13};

use crate::algorithm::{Algorithm, Rule};
use crate::host::Seed;
use crate::input::{self, Invalid};
use crate::time::{self, Micros, SECOND};

const FORMAT_VERSION: char = '1';
const LONGEST_READABLE_KEY: usize = 128;
const LONGEST_NAME: usize = 128;
const ESCAPED: &AsciiSet = &AsciiSet::EMPTY.add(b'{').add(b'}').add(b'%');

pub struct Limit {
    pub rule: Rule,
    pub name: Option<String>,
    pub lockout: Micros,
    head: Vec<u8>,
    tail: String,
    /// A segment's seed, and the hash key for this limit's keys that was derived from it.
    derived: Cell<Option<(Seed, Hash128)>>,
}

impl Limit {
    pub fn new(prefix: &[u8], rule: Rule, name: Option<&[u8]>, lockout_seconds: f64) -> Result<Self, Invalid> {
        let name = name.map(checked_name).transpose()?;
        Ok(Self {
            rule,
            lockout: input::span("$lockoutSeconds", lockout_seconds, 0)?,
            head: head(prefix),
            tail: tail(rule, name.as_deref()),
            name,
            derived: Cell::new(None),
        })
    }

    pub fn shares_state_with(&self, other: &Self) -> bool {
        self.tail == other.tail && self.head == other.head
    }

    pub fn redis_key(&self, key: &[u8]) -> Vec<u8> {
        if key.len() <= LONGEST_READABLE_KEY {
            return [&self.head, b":".as_slice(), key, self.tail.as_bytes()].concat();
        }
        let mut name = [&self.head, b"#".as_slice()].concat();
        for byte in digest::digest(&digest::SHA256, key).as_ref() {
            write!(name, "{byte:02x}").expect("a Vec takes every write");
        }
        name.extend(self.tail.as_bytes());
        name
    }

    /// For messages, which must not hold a key.
    pub fn key_pattern(&self) -> String {
        format!("{}...{}", self.head.escape_ascii(), self.tail)
    }

    /// The state's name in the segment with this seed. The seed is secret, so keys can't be chosen to collide.
    #[inline]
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
fn head(prefix: &[u8]) -> Vec<u8> {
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

fn tail(rule: Rule, name: Option<&str>) -> String {
    let (letter, window) = match rule.algorithm {
        Algorithm::SlidingLog { window } => ('s', Some(window)),
        Algorithm::SlidingCounter { window } => ('c', Some(window)),
        Algorithm::FixedWindow { window, aligned } => (if aligned { 'f' } else { 'u' }, Some(window)),
        Algorithm::TokenBucket { .. } => ('b', None),
    };
    // Every request makes its limiters anew, so the usual case stays clear of `format!`.
    let (mut tail, mut digits) = (String::with_capacity(64), itoa::Buffer::new());
    tail.extend(['}', FORMAT_VERSION, letter]);
    match (window, rule.algorithm, name) {
        (Some(window), ..) if window.is_multiple_of(SECOND) => tail.extend([":", digits.format(window / SECOND)]),
        (Some(window), ..) => tail += &format!(":{}", time::seconds(window)),
        (_, Algorithm::TokenBucket { rate }, None) => tail += &format!(":{:x}/{:x}", rate.tokens, rate.period),
        _ => {}
    }
    match name {
        Some(name) => tail.extend(["@"].into_iter().chain(utf8_percent_encode(name, ESCAPED))),
        None => tail.extend([":", digits.format(rule.limit)]),
    }
    tail
}
