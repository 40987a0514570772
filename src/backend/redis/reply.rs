//! What `decide.lua` replies: ten doubles for each request, or for a lone admission the tail of its log.

use crate::algorithm::sliding_log::LogSummary;
use crate::algorithm::{Reading, State};
use crate::backend::{Answer, Source};
use crate::time::Micros;

const REPLY_NUMBERS: usize = 10;
const REPLY_BYTES: usize = 8 * REPLY_NUMBERS;
/// A tail is this header and entries of 10 bytes, so it is never as long as a reply of doubles.
pub(super) const HEADER_BYTES: usize = 35;
// In place of a delay.
pub(super) const DOES_NOT_FIT: i64 = -1;
pub(super) const STARTS_LOCKOUT: i64 = -2;

pub struct Replies {
    bytes: Vec<u8>,
    /// What was charged, if `bytes` is a tail.
    admitted: Option<u64>,
}

impl Replies {
    /// None if the script cannot have sent this for `count` requests.
    #[inline]
    pub(super) fn new(bytes: Vec<u8>, count: usize, lone_cost: Option<u64>) -> Option<Self> {
        let admitted = lone_cost.filter(|_| bytes.len().checked_sub(HEADER_BYTES).is_some_and(|rest| rest % 10 == 0));
        (admitted.is_some() || bytes.len() == REPLY_BYTES * count).then_some(Self { bytes, admitted })
    }

    /// Fills in the answer for one key, and returns the time of a log's oldest entry. `charged` includes any slice,
    /// and for a log `delay` is then the lease's length.
    #[inline]
    pub fn read_into(&self, index: usize, answer: &mut Answer) -> Micros {
        if let Some(charged) = self.admitted {
            return read_tail(&self.bytes, charged, answer);
        }
        let packed = self.bytes.as_chunks::<REPLY_BYTES>().0[index].as_chunks().0;
        let numbers: [i64; REPLY_NUMBERS] = std::array::from_fn(|field| f64::from_le_bytes(packed[field]) as i64);
        let [.., verdict, _] = numbers;
        let [now, state @ .., oldest, locked_until, generation, delay, charged] =
            numbers.map(|number| number.max(0) as u64);
        let (state, generation) = (State::from_words(state), generation as u16);
        *answer = Answer {
            source: Source::Backend,
            reading: Reading { now, state, locked_until, generation, ..Reading::default() },
            fits: verdict > DOES_NOT_FIT,
            charged,
            delay,
            is_degraded: false,
            starts_lockout: verdict == STARTS_LOCKOUT,
        };
        oldest
    }
}

/// `sliding_log/log.lua` describes the header. Its newest entry is this call's own.
#[inline]
fn read_tail(tail: &[u8], charged: u64, answer: &mut Answer) -> Micros {
    let field = |at: usize, bytes: usize| {
        u64::from_le_bytes(*tail[at..].first_chunk().expect("a lock-out's end follows")) & ((1 << (8 * bytes)) - 1)
    };
    let (oldest, now, base, used, generation) = (field(0, 7), field(7, 7), field(14, 3), field(17, 3), field(26, 2));
    let state = LogSummary { newest: now, used, fits_at: 0, running_total: ((base + used) % (1 << 24)) as u32 }.into();
    let reading = Reading { now, state, generation: generation as u16, ..Reading::default() };
    *answer = Answer { source: Source::Backend, reading, fits: true, charged, ..Answer::default() };
    oldest
}
