//! Memory that is mapped, from a file or not. It is only ever seen as atomic words, so no content can make an
//! access unsafe.

use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use memmap2::{MmapMut, MmapRaw};

use super::layout::{FORMAT, MAGIC, SIZE, Size};
use super::lock::{self, Lock};
use crate::atomic::AtomicU64;

const FORMAT_VERSION: u64 = 1;
/// A lock is the C library's own structure, so it is part of the format.
const THIS_FORMAT: u64 = FORMAT_VERSION | lock::KIND << 32;

pub struct Mapping {
    map: MmapRaw,
    pub size: Size,
}

impl Mapping {
    pub fn new(map: MmapRaw, size: Size) -> Self {
        Self { map, size }
    }

    /// In this process's own memory. Pages cost nothing until they are used.
    pub fn private(size: Size) -> io::Result<Self> {
        Ok(Self::new(MmapMut::map_anon(size.bytes())?.into(), size))
    }

    /// Checks the header, after running `format` unless that was finished before. No other process may be doing so.
    pub fn adopt(&self, magic: [u8; 8], format: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let (words, magic) = (self.words(), u64::from_le_bytes(magic));
        match words[MAGIC].load(Acquire) {
            0 => {
                format()?;
                words[FORMAT].store(THIS_FORMAT, Relaxed);
                // Last, so that the next process formats it again if this one dies here.
                words[MAGIC].store(magic, Release);
            }
            found if found != magic => return Err(io::Error::other("it is not a Weir segment")),
            _ if words[FORMAT].load(Relaxed) == THIS_FORMAT => {}
            _ => return Err(io::Error::other("it is in a format that this build of Weir cannot read")),
        }
        // Every region's place follows from the size.
        match words[SIZE].compare_exchange(0, self.size.bytes() as u64, Relaxed, Relaxed) {
            Err(size) if size != self.size.bytes() as u64 => {
                Err(io::Error::other("its size has changed since it was made: remove it to resize it"))
            }
            _ => Ok(()),
        }
    }

    #[inline]
    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned, writable and lives as long as `self`. Atomics allow other
        // processes to write to it meanwhile.
        unsafe { std::slice::from_raw_parts(self.map.as_ptr().cast(), self.map.len() / 8) }
    }

    #[inline]
    pub fn region(&self, range: &Range<usize>) -> &[AtomicU64] {
        &self.words()[range.clone()]
    }

    #[inline]
    pub fn lock(&self, offset: usize) -> Lock<'_> {
        Lock::at(self.words()[offset..].first_chunk().expect("a lock lies within its mapping"))
    }
}

/// Writes up to 128 bytes after their length.
pub fn store_text(words: &[AtomicU64; TEXT_WORDS], text: &[u8]) {
    let mut bytes = [0; LONGEST_TEXT];
    bytes[..text.len()].copy_from_slice(text);
    let values = [text.len() as u64].into_iter().chain(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes));
    words.iter().zip(values).for_each(|(word, value)| word.store(value, Relaxed));
}

pub fn load_text([length, words @ ..]: &[AtomicU64; TEXT_WORDS]) -> Vec<u8> {
    words.iter().flat_map(|word| word.load(Relaxed).to_le_bytes()).take(length.load(Relaxed) as usize).collect()
}

pub const LONGEST_TEXT: usize = 128;
pub const TEXT_WORDS: usize = 1 + LONGEST_TEXT / 8;
