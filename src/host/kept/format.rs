//! The file of kept counts: a header, and then copies of records, of which the later replace the earlier.
//!
//! ```text
//! header    magic, format, the file's id, the id of the file that it continues, seed (2), apart until, checksum
//! copy      length, id (2), expiry, lock-out's end, generation and flags, state, checksum
//! state     a meter's four words; or a log's start, its first position here, and a time and a cost for each entry
//! ```
//!
//! Words are little-endian. A length carries its own check, and both checks depend on the file's id. So a reader finds
//! the next whole copy after any damage, and takes nothing that an earlier file left on the disk for one.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;

use siphasher::sip::SipHasher13;

use crate::algorithm::State;
use crate::formats;
use crate::host::Seed;
use crate::host::table::{Admission, Saved, SavedState};
use crate::time::Micros;

const MAGIC: u64 = u64::from_le_bytes(*b"weir.kpt");
pub const HEADER_BYTES: usize = 64;
const IS_LOG: u64 = 1 << 16;
const IS_KEPT: u64 = 1 << 17;
/// A reader gives up after so many words in a row that start no copy.
const MOST_GARBAGE: usize = 8 << 20;

#[derive(Clone, Copy)]
pub struct Header {
    pub id: u64,
    /// While a file is rewritten, its successor has the latest changes. 0 for a file that stands alone.
    pub continues: u64,
    pub seed: Seed,
    pub apart_until: Micros,
}

impl Header {
    /// None if it is cut short or garbled.
    pub fn read(file: &File) -> io::Result<Option<Self>> {
        let mut bytes = [0; HEADER_BYTES];
        if let Err(error) = file.read_exact_at(&mut bytes, 0) {
            return if error.kind() == io::ErrorKind::UnexpectedEof { Ok(None) } else { Err(error) };
        }
        match words_of(&bytes)[..] {
            [.., sum] if sum != checksum(0, &bytes[..HEADER_BYTES - 8]) => Ok(None),
            [MAGIC, formats::KEPT_COUNTS, id, continues, low, high, apart_until, _] => {
                Ok(Some(Self { id, continues, seed: Seed([low, high]), apart_until }))
            }
            _ => Err(io::Error::other("it is in a format that this build of Weir cannot read")),
        }
    }

    pub fn encode(self) -> Vec<u8> {
        let Self { id, continues, seed: Seed([low, high]), apart_until } = self;
        let mut bytes = Vec::new();
        append(&mut bytes, [MAGIC, formats::KEPT_COUNTS, id, continues, low, high, apart_until]);
        let sum = checksum(0, &bytes);
        append(&mut bytes, [sum]);
        bytes
    }
}

pub fn encode(file_id: u64, copies: &[Saved]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(copies.len() * 88);
    for saved in copies {
        let begin = bytes.len();
        let is_log = matches!(saved.state, SavedState::Log { .. });
        let flags = u64::from(saved.generation) | (u64::from(is_log) * IS_LOG) | (u64::from(saved.is_kept) * IS_KEPT);
        append(&mut bytes, [0, saved.id as u64, (saved.id >> 64) as u64, saved.expires, saved.locked_until, flags]);
        match &saved.state {
            SavedState::Meter(state) => append(&mut bytes, state.to_words()),
            SavedState::Log { start, from, admissions } => {
                append(&mut bytes, [*start, *from]);
                admissions.iter().for_each(|admission| append(&mut bytes, [admission.time, admission.cost.into()]));
            }
        }
        let later_words = (bytes.len() - begin) / 8;
        bytes[begin..][..8].copy_from_slice(&length_word(file_id, later_words as u32).to_le_bytes());
        let sum = checksum(file_id, &bytes[begin + 8..]);
        append(&mut bytes, [sum]);
    }
    bytes
}

/// Visits each copy that is whole, in order.
pub fn read_copies(file: &File, file_id: u64, mut visit: impl FnMut(Saved)) {
    let (mut reader, mut word, mut bytes) = (BufReader::with_capacity(1 << 16, file), [0; 8], Vec::new());
    let mut garbage = 0;
    while garbage < MOST_GARBAGE && reader.read_exact(&mut word).is_ok() {
        let length = u64::from_le_bytes(word) as u32;
        if length_word(file_id, length) != u64::from_le_bytes(word) {
            garbage += 1;
            continue;
        }
        bytes.clear();
        let _ = reader.by_ref().take(u64::from(length) * 8).read_to_end(&mut bytes);
        let whole = bytes.split_last_chunk().filter(|&(body, sum)| checksum(file_id, body).to_le_bytes() == *sum);
        whole.and_then(|(body, _)| decode(&words_of(body))).map(&mut visit);
        garbage = 0;
    }
}

fn decode(words: &[u64]) -> Option<Saved> {
    let (&[low, high, expires, locked_until, flags], rest) = words.split_first_chunk()?;
    let state = if flags & IS_LOG == 0 {
        SavedState::Meter(State::from_words(rest.try_into().ok()?))
    } else {
        let (&[start, from], entries) = rest.split_first_chunk()?;
        let admission = |(position, &[time, cost]): (u64, &[u64; 2])| Admission { position, time, cost: cost as u32 };
        SavedState::Log { start, from, admissions: (from..).zip(entries.as_chunks().0).map(admission).collect() }
    };
    let id = u128::from(high) << 64 | u128::from(low);
    Some(Saved { id, expires, locked_until, generation: flags as u16, is_kept: flags & IS_KEPT != 0, state })
}

fn length_word(file_id: u64, length: u32) -> u64 {
    let check = (file_id ^ u64::from(length)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32 | 1;
    check << 32 | u64::from(length)
}

fn checksum(file_id: u64, bytes: &[u8]) -> u64 {
    SipHasher13::new_with_keys(file_id, 0).hash(bytes)
}

fn append<const COUNT: usize>(bytes: &mut Vec<u8>, words: [u64; COUNT]) {
    bytes.extend_from_slice(words.map(u64::to_le_bytes).as_flattened());
}

fn words_of(bytes: &[u8]) -> Vec<u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect()
}
