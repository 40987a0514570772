//! Lines for the error log. They wait here because writing them calls PHP, which must not happen under a lock.

use std::cell::RefCell;
use std::sync::atomic::Ordering::Relaxed;

use super::Signals;
use crate::atomic::AtomicU64;
use crate::time::{self, Micros, SECOND};

const REPEAT_AFTER: Micros = 60 * SECOND;
/// An application need never take its warnings.
const MOST_WARNINGS: usize = 16;

#[derive(Default)]
pub struct Notices {
    lines: RefCell<Vec<String>>,
    warnings: RefCell<Vec<String>>,
}

impl Notices {
    pub fn push(&self, line: String) {
        self.lines.borrow_mut().push(line);
    }

    /// For a fault that every call would report: at most once a minute on this host.
    pub fn push_sparingly(&self, signals: Signals, line: &str) {
        if is_due(signals, &[b"notice", line.as_bytes()]) {
            self.push(line.to_owned());
        }
    }

    /// For a wrong setting: once a minute on this host for each topic, and kept for the application's log too.
    pub fn warn(&self, signals: Signals, topic: &[&[u8]], line: String) {
        if is_due(signals, topic) {
            let mut warnings = self.warnings.borrow_mut();
            if warnings.len() == MOST_WARNINGS {
                warnings.remove(0);
            }
            warnings.push(line.clone());
            self.push(line);
        }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.lines.borrow().is_empty()
    }

    pub fn pop(&self) -> Option<String> {
        let mut lines = self.lines.borrow_mut();
        (!lines.is_empty()).then(|| lines.remove(0))
    }

    pub fn take_warnings(&self) -> Vec<String> {
        self.warnings.take()
    }
}

fn is_due(signals: Signals, topic: &[&[u8]]) -> bool {
    let [quiet_until, ..] = signals.notice(signals.seed().tag(topic)).cells();
    claim(quiet_until, time::monotonic_now)
}

fn claim(quiet_until: &AtomicU64, clock: impl Fn() -> Micros) -> bool {
    let next = |until: Micros| {
        let now = clock();
        // A time further ahead was written before a reboot, or under another clock.
        (until <= now || until > now + 2 * REPEAT_AFTER).then_some(now + REPEAT_AFTER)
    };
    quiet_until.fetch_update(Relaxed, Relaxed, next).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_repeated_once_a_minute_even_after_a_reboot() {
        let quiet_until = AtomicU64::new(86_400 * SECOND);
        let due: Vec<_> = (5..200).filter(|second| claim(&quiet_until, || second * SECOND)).collect();
        assert_eq!(due, [5, 65, 125, 185]);
    }
}
