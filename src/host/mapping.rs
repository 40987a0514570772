//! Memory that is mapped, from a file or not. It is only ever seen as atomic words, so no content can make an
//! access unsafe.

use std::fs::File;
use std::io;
use std::sync::atomic::Ordering::Relaxed;

use memmap2::{MmapOptions, MmapRaw};

use crate::atomic::AtomicU64;

pub struct Mapping(MmapRaw);

impl Mapping {
    /// It may reach past the file's end. Touching a page that the file cannot supply is a SIGBUS.
    pub fn shared(file: &File, words: usize) -> io::Result<Self> {
        Ok(Self(MmapOptions::new().len(words * 8).map_raw(file)?))
    }

    /// In this process's own memory. Pages cost nothing until they are used.
    pub fn private(words: usize) -> io::Result<Self> {
        Ok(Self(MmapOptions::new().len(words * 8).map_anon()?.into()))
    }

    #[inline]
    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned, writable and lives as long as `self`. Atomics allow other
        // processes to write to it meanwhile.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / 8) }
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
