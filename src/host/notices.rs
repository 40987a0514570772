//! Lines for the error log. They wait here because writing them calls PHP, which must not happen under a lock.

use std::cell::RefCell;
use std::sync::atomic::Ordering::Relaxed;

use super::Signals;
use crate::time::{self, SECOND};

#[derive(Default)]
pub struct Notices(RefCell<Vec<String>>);

impl Notices {
    pub fn push(&self, line: String) {
        self.0.borrow_mut().push(line);
    }

    /// For a fault that every call would report: at most once a minute on this host.
    pub fn push_sparingly(&self, signals: Signals, line: &str) {
        let [quiet_until, ..] = signals.notice(signals.seed().tag(&[b"notice", line.as_bytes()])).cells();
        let now = time::monotonic_now();
        if quiet_until.fetch_update(Relaxed, Relaxed, |until| (until <= now).then_some(now + 60 * SECOND)).is_ok() {
            self.push(line.to_owned());
        }
    }

    #[inline]
    pub fn pop(&self) -> Option<String> {
        let mut lines = self.0.borrow_mut();
        (!lines.is_empty()).then(|| lines.remove(0))
    }
}
