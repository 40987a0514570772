//! Each named limit's admissions and denials on this host.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use super::mapping::{TEXT_WORDS, load_text, store_text};
use super::{Host, layout, rows};
use crate::atomic::AtomicU64;

/// A row's two words, the tag for which the name was written, three counts, and the name.
pub const WORDS: usize = 7 + TEXT_WORDS;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LimitCounts<T = u64> {
    pub admitted: T,
    pub denied: T,
    pub would_deny: T,
}

impl Host {
    pub fn limit_tag(&self, store: u64, name: &[u8]) -> u64 {
        self.segment.seed.tag(&[&store.to_le_bytes(), name])
    }

    /// `tag` is the name's `limit_tag`.
    #[inline]
    pub fn limit_counts(&self, tag: u64, name: &[u8]) -> LimitCounts<&AtomicU64> {
        let [_, _, named, admitted, denied, would_deny, _, text @ ..] =
            rows::find::<WORDS>(self.segment.region(&layout::LIMIT_COUNTS), tag, self.second.get());
        if named.load(Relaxed) != tag {
            store_text(text, name);
            named.store(tag, Relaxed);
        }
        LimitCounts { admitted, denied, would_deny }
    }

    pub fn all_limit_counts(&self, store: u64) -> BTreeMap<Vec<u8>, LimitCounts> {
        let rows = self.segment.region(&layout::LIMIT_COUNTS).as_chunks::<WORDS>().0.iter();
        rows.filter(|row| row[0].load(Relaxed) != 0)
            .filter_map(|[_, _, named, admitted, denied, would_deny, _, text @ ..]| {
                let (name, [admitted, denied, would_deny]) =
                    (load_text(text), [admitted, denied, would_deny].map(|count| count.load(Relaxed)));
                // Also leaves out a name that is half written.
                let is_ours = self.limit_tag(store, &name) == named.load(Relaxed);
                is_ours.then_some((name, LimitCounts { admitted, denied, would_deny }))
            })
            .collect()
    }
}
