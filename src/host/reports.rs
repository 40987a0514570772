//! The labels that were reported most in the last few minutes, by Misra and Gries's frequent items.
//!
//! When a new label finds no room, it and every other lose one report. So a count is never too high, and too low
//! by less than 1 in 512 of all reports. Two such lists take turns, each for one period.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

use super::mapping::{LONGEST_TEXT, TEXT_WORDS, load_text, store_text};
use super::{Host, layout};
use crate::atomic::AtomicU64;
use crate::failure::Failure;
use crate::input;
use crate::time::{Micros, SECOND};

const LABELS: usize = 512;
const PERIOD: Micros = 150 * SECOND;
const TEXTS_WORDS: usize = 2 * TEXT_WORDS;
/// Its period's number, then the labels' tags, their counts, and their limits' names and themselves.
const LIST_WORDS: usize = 1 + LABELS * (2 + TEXTS_WORDS);
pub const WORDS: usize = 2 * LIST_WORDS;

#[derive(Debug, PartialEq, Eq)]
pub struct Reported {
    /// Empty for a limit without one.
    pub name: Vec<u8>,
    pub label: Vec<u8>,
    pub denied: u64,
}

/// A label and a limit's name, as they are kept.
#[derive(Clone, Copy)]
pub struct Report<'a> {
    pub tag: u64,
    pub name: &'a [u8],
    pub label: &'a [u8],
}

struct List<'a> {
    period: &'a AtomicU64,
    tags: &'a [AtomicU64],
    counts: &'a [AtomicU64],
    texts: &'a [[[AtomicU64; TEXT_WORDS]; 2]],
}

impl Host {
    pub fn report_of<'a>(&self, store: u64, name: &'a [u8], label: &'a [u8]) -> Report<'a> {
        let label = cut_label(label);
        Report { tag: self.label_tag(store, name, label), name, label }
    }

    pub fn count_report(&self, report: &Report, now: Micros, timeout: Micros) -> Result<(), Failure> {
        let (Report { tag, name, label }, period) = (*report, now / PERIOD);
        let list = self.list(period);
        let _guard = self.segment.lock(layout::REPORTS_LOCK).acquire(timeout)?;
        if list.period.load(Relaxed) != period {
            list.counts.iter().for_each(|count| count.store(0, Relaxed));
            list.period.store(period, Relaxed);
        }
        if let Some(index) = list.tags.iter().position(|known| known.load(Relaxed) == tag) {
            list.counts[index].fetch_add(1, Relaxed);
        } else if let Some(index) = list.counts.iter().position(|count| count.load(Relaxed) == 0) {
            store_text(&list.texts[index][0], name);
            store_text(&list.texts[index][1], label);
            list.tags[index].store(tag, Relaxed);
            list.counts[index].store(1, Relaxed);
        } else {
            list.counts.iter().for_each(|count| count.store(count.load(Relaxed) - 1, Relaxed));
        }
        Ok(())
    }

    /// Most reported first. It takes no lock: a label that is being replaced doesn't match its tag.
    pub fn most_reported(&self, store: u64, now: Micros) -> Vec<Reported> {
        let mut totals = HashMap::<_, u64>::new();
        for period in (now / PERIOD).saturating_sub(1)..=now / PERIOD {
            let list = self.list(period);
            for index in (0..LABELS).filter(|_| list.period.load(Relaxed) == period) {
                let ([name, label], count) =
                    (list.texts[index].each_ref().map(load_text), list.counts[index].load(Relaxed));
                if count > 0 && self.label_tag(store, &name, &label) == list.tags[index].load(Relaxed) {
                    *totals.entry((name, label)).or_default() += count;
                }
            }
        }
        let mut all: Vec<_> =
            totals.into_iter().map(|((name, label), denied)| Reported { name, label, denied }).collect();
        all.sort_by(|a, b| (b.denied, &a.label, &a.name).cmp(&(a.denied, &b.label, &b.name)));
        all
    }

    /// Erases a label, under one limit's name or under all.
    pub fn forget_reports(
        &self,
        store: u64,
        label: &[u8],
        name: Option<&[u8]>,
        timeout: Micros,
    ) -> Result<(), Failure> {
        let _guard = self.segment.lock(layout::REPORTS_LOCK).acquire(timeout)?;
        for list in [self.list(0), self.list(1)] {
            for index in 0..LABELS {
                let known_name = load_text(&list.texts[index][0]);
                let is_meant = name.is_none_or(|name| name == known_name);
                if is_meant && self.report_of(store, &known_name, label).tag == list.tags[index].load(Relaxed) {
                    list.counts[index].store(0, Relaxed);
                    list.tags[index].store(0, Relaxed);
                    store_text(&list.texts[index][1], b"");
                }
            }
        }
        Ok(())
    }

    /// What `Seed::tag` makes of the three, but in one pass, as every call of a flood comes here.
    fn label_tag(&self, store: u64, name: &[u8], label: &[u8]) -> u64 {
        let (mut bytes, mut end) = ([0; 4 * 8 + 2 * LONGEST_TEXT], 0);
        for field in [&store.to_le_bytes(), name, label] {
            bytes[end..][..8].copy_from_slice(&(field.len() as u64).to_le_bytes());
            bytes[end + 8..][..field.len()].copy_from_slice(field);
            end += 8 + field.len();
        }
        self.segment.seed.hasher().hash(&bytes[..end]).h2
    }

    fn list(&self, period: u64) -> List<'_> {
        let [period, rest @ ..] =
            &self.segment.region(&layout::REPORTS).as_chunks::<LIST_WORDS>().0[period as usize % 2];
        let (tags, rest) = rest.split_at(LABELS);
        let (counts, texts) = rest.split_at(LABELS);
        List { period, tags, counts, texts: texts.as_chunks().0.as_chunks().0 }
    }
}

/// Between characters, so that a label that was UTF-8 stays so.
#[inline]
pub fn cut_label(label: &[u8]) -> &[u8] {
    input::cut(label, LONGEST_TEXT)
}
