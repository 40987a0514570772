//! The answer to a call, and the right to take its charges back.

use std::cell::Cell;
use std::rc::Rc;

use smallvec::SmallVec;

use super::round::{Ledger, Outcome};
use super::{Limiter, Part};
use crate::algorithm::Verdict;
use crate::backend::{Check, Receipt};

/// The whole answer, or a view of one part of it. Views share the charges, so each is refunded once.
pub struct Decision {
    answers: Rc<[Answer]>,
    /// The part that this decision describes: the binding one, unless it is a view.
    shown: usize,
    is_view: bool,
}

struct Answer {
    limiter: Rc<Limiter>,
    verdict: Verdict,
    degraded: bool,
    charge: Cell<Option<Charge>>,
}

struct Charge {
    key: SmallVec<[u8; 40]>,
    ledger: Ledger,
    receipt: Receipt,
}

impl Decision {
    pub(super) fn new(parts: &[Part], checks: &[Check], outcome: &Outcome) -> Self {
        let answer = |(index, (part, check)): (usize, (&Part, &Check))| Answer {
            limiter: part.limiter.clone(),
            verdict: check.reading.verdict(&check.rule, check.cost, check.charged),
            degraded: outcome.degraded.has(index),
            charge: Cell::new(check.charged.then(|| Charge {
                key: SmallVec::from_slice(part.key),
                ledger: outcome.ledger_of(index),
                receipt: check.receipt(),
            })),
        };
        let answers: Rc<[Answer]> = parts.iter().zip(checks).enumerate().map(answer).collect();
        // Deniers first, the longest wait among them; else the least remaining. The earlier part wins a tie.
        let shown = (0..answers.len()).min_by_key(|&index| match answers[index].verdict {
            Verdict { allowed: false, retry_after, .. } => (0, retry_after.map_or(0, |wait| u64::MAX - wait)),
            Verdict { remaining, .. } => (1, remaining),
        });
        Self { answers, shown: shown.expect("a decision has a part"), is_view: false }
    }

    pub fn verdict(&self) -> &Verdict {
        &self.answers[self.shown].verdict
    }

    pub fn limiter(&self) -> &Limiter {
        &self.answers[self.shown].limiter
    }

    pub fn name(&self) -> Option<&str> {
        self.limiter().limit.name.as_deref()
    }

    pub fn is_degraded(&self) -> bool {
        self.answers[self.covered()].iter().any(|answer| answer.degraded)
    }

    pub fn parts(&self) -> impl ExactSizeIterator<Item = Self> {
        self.covered().map(|shown| Self { answers: self.answers.clone(), shown, is_view: true })
    }

    pub fn refund(&self) {
        let store = &self.limiter().store;
        let mut budget = store.budget();
        for Answer { limiter, charge, .. } in &self.answers[self.covered()] {
            if let Some(Charge { key, ledger, receipt }) = charge.take() {
                store.refund(&limiter.limit, &key, ledger, receipt, &mut budget);
            }
        }
    }

    fn covered(&self) -> std::ops::Range<usize> {
        if self.is_view { self.shown..self.shown + 1 } else { 0..self.answers.len() }
    }
}
