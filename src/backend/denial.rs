//! An entry in the list of who is denied: a label, and all that it takes to find the states that denied it.
//!
//! It is stored as a row of fields, each a number of 8 bytes or a text after its length in 2, all little-endian.

use super::{KeptKey, Key};
use crate::algorithm::Rule;
use crate::time::{MILLISECOND, Micros, SECOND};

#[derive(Default)]
pub struct Denial {
    pub label: Vec<u8>,
    /// The limit's. Empty if it has none.
    pub name: Vec<u8>,
    pub denied_at: Micros,
    pub ends_at: Micros,
    pub is_lockout: bool,
    /// Those of one part.
    pub states: Vec<DeniedState>,
}

pub struct DeniedState {
    pub place: StatePlace,
    /// As it was at the denial.
    pub rule: Rule,
    pub cost: u64,
}

pub enum StatePlace {
    Segment { id: u128 },
    Redis { state_name: String, key: KeptKey },
}

impl Denial {
    pub const KEPT_AT_LEAST: Micros = 600 * SECOND;
    /// So that an entry has a fixed greatest size.
    pub const MOST_STATES: usize = 12;
    /// Above any time in milliseconds, and exact in a Redis score.
    pub const LOCKOUT_RANK: u64 = 1 << 48;

    pub fn expires_at(&self) -> Micros {
        self.ends_at.max(self.denied_at + Self::KEPT_AT_LEAST)
    }

    /// A full list drops its lowest.
    pub fn rank(&self) -> u64 {
        self.ends_at / MILLISECOND + if self.is_lockout { Self::LOCKOUT_RANK } else { 0 }
    }

    /// Equal for entries that replace each other.
    pub fn identity(&self) -> Vec<u8> {
        let mut fields = Writer::default();
        fields.text(&self.label);
        self.states.iter().for_each(|state| fields.place(&state.place));
        fields.0
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut fields = Writer::default();
        fields.text(&self.label);
        fields.text(&self.name);
        fields.numbers([self.denied_at, self.ends_at, self.is_lockout.into()]);
        for state in &self.states {
            fields.place(&state.place);
            fields.numbers(state.rule.to_words());
            fields.numbers([state.cost]);
        }
        fields.0
    }

    /// None for anything that `encode` cannot have written.
    pub fn decode(stored: &[u8]) -> Option<Self> {
        let mut fields = Reader(stored);
        let (label, name) = (fields.text()?.to_vec(), fields.text()?.to_vec());
        let [denied_at, ends_at, is_lockout] = fields.numbers()?;
        let mut states = Vec::new();
        while !fields.0.is_empty() {
            let (place, rule, [cost]) = (fields.place()?, Rule::from_words(fields.numbers()?)?, fields.numbers()?);
            states.push(DeniedState { place, rule, cost });
        }
        let is_whole = (1..=Self::MOST_STATES).contains(&states.len());
        is_whole.then_some(Self { label, name, denied_at, ends_at, is_lockout: is_lockout == 1, states })
    }
}

#[derive(Default)]
struct Writer(Vec<u8>);

impl Writer {
    fn numbers<const N: usize>(&mut self, numbers: [u64; N]) {
        self.0.extend(numbers.map(u64::to_le_bytes).as_flattened());
    }

    fn text(&mut self, text: &[u8]) {
        self.0.extend((text.len() as u16).to_le_bytes().iter().chain(text));
    }

    fn place(&mut self, place: &StatePlace) {
        match place {
            StatePlace::Segment { id } => {
                self.0.push(b'i');
                self.text(&id.to_le_bytes());
            }
            StatePlace::Redis { state_name, key } => {
                let (mark, key) = match key.borrowed() {
                    Key::Whole(key) => (b':', key),
                    Key::Digest(digest) => (b'#', digest),
                };
                self.0.push(mark);
                self.text(key);
                self.text(state_name.as_bytes());
            }
        }
    }
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn bytes<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    /// Every number that Weir stores is exact in a double.
    fn numbers<const N: usize>(&mut self) -> Option<[u64; N]> {
        let mut numbers = [0; N];
        for number in &mut numbers {
            *number = Some(u64::from_le_bytes(self.bytes()?)).filter(|&number| number < 1 << 53)?;
        }
        Some(numbers)
    }

    fn text(&mut self) -> Option<&'a [u8]> {
        let length = u16::from_le_bytes(self.bytes()?);
        self.0.split_off(..length.into())
    }

    fn place(&mut self) -> Option<StatePlace> {
        let key = match (self.bytes()?, self.text()?) {
            ([b'i'], id) => return Some(StatePlace::Segment { id: u128::from_le_bytes(id.try_into().ok()?) }),
            ([b':'], key) => Key::Whole(key),
            ([b'#'], digest) => Key::Digest(digest),
            _ => return None,
        };
        Some(StatePlace::Redis { key: key.kept(), state_name: str::from_utf8(self.text()?).ok()?.to_owned() })
    }
}
