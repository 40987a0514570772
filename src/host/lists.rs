//! A segment's third file, in format 1: the two lists that have to hold keys by name.
//!
//! ```text
//! header     magic, format, size, the two locks
//! denials    who was denied lately                      2.5 MB
//! debts      what the host owes to Redis                the rest    debt_queue.rs
//! ```

use std::io;
use std::ops::Range;

use super::layout::Size;
use super::lock::Lock;
use super::mapping::Mapping;
use crate::atomic::AtomicU64;

const DENIALS_LOCK: usize = 8;
const DEBTS_LOCK: usize = 16;
const HEADER_WORDS: usize = 24;

const DENIALS_BYTES: usize = 2560 << 10;
const DEBTS_BYTES: Range<usize> = 512 << 10..88 << 20;
const SMALLEST: usize = 512 << 10;

pub struct Lists {
    mapping: Mapping,
    denials: Range<usize>,
    debts: Range<usize>,
}

/// A list's words, which start as zeros, and the lock that guards them.
#[derive(Clone, Copy)]
pub struct Region<'a> {
    pub lock: Lock<'a>,
    pub words: &'a [AtomicU64],
}

impl Lists {
    /// 8 MB beside a segment of the default size. A quarter of what is free stays so for other programs.
    pub(super) fn size_within(segment: Size, free: usize) -> Option<Size> {
        let debts = (segment.bytes() / 64 * 11).clamp(DEBTS_BYTES.start, DEBTS_BYTES.end);
        Size::at_most((DENIALS_BYTES + debts).min(free / 4 * 3)).filter(|size| size.bytes() >= SMALLEST)
    }

    pub(super) fn adopt(mapping: Mapping) -> io::Result<Self> {
        let bytes = mapping.size.bytes();
        if bytes < SMALLEST {
            return Err(io::Error::other("it is not a Weir segment"));
        }
        let denials_bytes = if bytes >= DENIALS_BYTES + DEBTS_BYTES.start { DENIALS_BYTES } else { bytes / 2 };
        let denials = HEADER_WORDS..HEADER_WORDS + denials_bytes / 8;
        mapping.adopt(*b"weir.lst", || {
            mapping.lock(DENIALS_LOCK).initialize()?;
            mapping.lock(DEBTS_LOCK).initialize()
        })?;
        Ok(Self { debts: denials.end..bytes / 8, denials, mapping })
    }

    pub fn denials(&self) -> Region<'_> {
        Region { lock: self.mapping.lock(DENIALS_LOCK), words: self.mapping.region(&self.denials) }
    }

    #[inline]
    pub fn debts(&self) -> Region<'_> {
        Region { lock: self.mapping.lock(DEBTS_LOCK), words: self.mapping.region(&self.debts) }
    }
}
