//! The answer to a call, and the right to change what it charged.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use super::{Limiter, OnFailure, Part, Store, held, round};
use crate::algorithm::{Algorithm, Reading, Rule, Verdict};
use crate::backend::{Action, Answer, Backend, Change, KeptKey, Limit, Receipt, Request, Source};
use crate::input::Invalid;
use crate::time::{self, Micros};

/// The whole answer, or a view of one part of it. Views share the charges, so each is changed once.
#[derive(Clone)]
pub struct Decision {
    outcomes: Rc<[Outcome]>,
    covered: Range<usize>,
    /// The binding one of those covered.
    shown: usize,
    /// How long ago it was made, if `wait` has slept through a booking's delay.
    waited: Micros,
}

/// What one state said.
pub(super) struct Outcome {
    /// None for `Decision::unlimited`.
    limiter: Option<Rc<Limiter>>,
    pub is_joined: bool,
    pub verdict: Verdict,
    delay: Micros,
    pub is_degraded: bool,
    pub would_deny: bool,
    /// Denied by a policy, not by the key's use.
    pub is_outage: bool,
    /// The end of the lock-out that holds the key, or 0.
    pub locked_until: Micros,
    pub starts_lockout: bool,
    /// Empty unless the state is in Redis.
    pub key: KeptKey,
    pub id: u128,
    pub cost: u64,
    charge: Cell<Option<Charge>>,
}

struct Charge {
    holder: u64,
    /// The process that took the slots, if it is for slots.
    process: u32,
    receipt: Receipt,
    /// Once it is settled: what that charged on top, if anything.
    settlement: Option<Option<Receipt>>,
}

impl Decision {
    pub(super) fn new(parts: &[Part], requests: &[Request], answers: &[Answer], action: Action, allowed: bool) -> Self {
        let outcome = |((part, request), answer): ((&Part, &Request), &Answer)| {
            let (is_shadow, is_blind) = (request.limit.is_shadow, answer.source == Source::Policy);
            let is_charged = if action.admits() { allowed && answer.fits } else { action == Action::Force };
            let charge = is_charged.then(|| Charge {
                holder: request.holder,
                process: if request.rule.holds_slots() { std::process::id() } else { 0 },
                receipt: answer.receipt(),
                settlement: None,
            });
            let cost = if is_blind { 0 } else { request.cost };
            let is_locked = answer.reading.is_locked() && !is_blind && !is_shadow;
            Outcome {
                limiter: Some(part.limiter.clone()),
                is_joined: part.is_joined,
                verdict: answer.reading.verdict(&request.rule, cost, answer.fits || is_shadow),
                delay: answer.delay,
                // A call that is turned away for what the fallback counted is its doing too.
                is_degraded: answer.is_degraded || action.admits() && !answer.fits && answer.reading.elsewhere.used > 0,
                would_deny: is_shadow && !answer.fits,
                is_outage: answer.is_degraded && part.limiter.on_failure == OnFailure::Deny,
                locked_until: if is_locked { answer.reading.locked_until } else { 0 },
                starts_lockout: answer.starts_lockout,
                key: if part.limiter.store.redis.is_some() { request.key.kept() } else { KeptKey::default() },
                id: request.id,
                cost,
                charge: Cell::new(charge),
            }
        };
        let outcomes: Rc<[Outcome]> = parts.iter().zip(requests).zip(answers).map(outcome).collect();
        let decision = Self::covering(outcomes, 0..parts.len(), 0);
        if requests.iter().zip(answers).any(|(request, answer)| request.rule.holds_slots() && answer.charged > 0) {
            held::keep(&decision, requests.iter().map(|request| request.rule.span()).max().unwrap_or(0));
        }
        decision
    }

    /// For a call that no limit applies to.
    pub fn unlimited() -> Self {
        let reading = Reading { now: time::unix_now(), ..Reading::default() };
        let outcome = Outcome {
            limiter: None,
            is_joined: false,
            verdict: reading.verdict(&Rule::UNLIMITED, 0, true),
            delay: 0,
            is_degraded: false,
            would_deny: false,
            is_outage: false,
            locked_until: 0,
            starts_lockout: false,
            key: KeptKey::default(),
            id: 0,
            cost: 0,
            charge: Cell::new(None),
        };
        Self::covering(Rc::new([outcome]), 0..1, 0)
    }

    /// Deniers bind first, the longest wait among them; else the least remaining. Shadows come last, those that
    /// would deny first. The earlier part wins a tie.
    fn covering(outcomes: Rc<[Outcome]>, covered: Range<usize>, waited: Micros) -> Self {
        let shown = covered.clone().min_by_key(|&index| match &outcomes[index] {
            Outcome { verdict: Verdict { allowed: false, retry_after, .. }, .. } => {
                (0, retry_after.map_or(0, |wait| u64::MAX - wait))
            }
            outcome => {
                (1 + 2 * u8::from(outcome.is_shadow()) - u8::from(outcome.would_deny), outcome.verdict.remaining)
            }
        });
        Self { shown: shown.expect("a decision has a part"), outcomes, covered, waited }
    }

    #[inline]
    pub fn verdict(&self) -> Verdict {
        let verdict = self.outcomes[self.shown].verdict;
        Verdict {
            now: verdict.now + self.waited,
            reset_after: verdict.reset_after.saturating_sub(self.waited),
            ..verdict
        }
    }

    pub fn is_allowed(&self) -> bool {
        self.outcomes[self.shown].verdict.allowed
    }

    pub fn delay(&self) -> Micros {
        let longest = self.covered().map(|outcome| outcome.delay).max().filter(|_| self.is_allowed());
        longest.unwrap_or(0).saturating_sub(self.waited)
    }

    pub fn store(&self) -> Option<&Store> {
        self.outcomes[0].limiter.as_deref().map(Limiter::store)
    }

    pub fn name(&self) -> Option<&str> {
        self.name_of(self.shown)
    }

    pub fn is_degraded(&self) -> bool {
        self.covered().any(|outcome| outcome.is_degraded)
    }

    pub fn would_deny(&self) -> bool {
        self.covered().any(|outcome| outcome.would_deny)
    }

    pub fn is_locked_out(&self) -> bool {
        self.covered().any(|outcome| outcome.locked_until > 0)
    }

    pub fn started_lockout(&self) -> bool {
        self.covered().any(|outcome| outcome.starts_lockout)
    }

    #[inline]
    pub fn window(&self) -> Option<Micros> {
        let shown = &self.outcomes[self.shown];
        shown.limiter.as_ref()?.limit.window_at(shown.verdict.now)
    }

    /// When all of the limit is free again. For a quota that is its period's end, even if it is unused or locked out.
    pub fn resets_at(&self) -> Micros {
        let (shown, verdict) = (&self.outcomes[self.shown], self.verdict());
        let period_end = match shown.limit().map(|limit| limit.rule_at(Some(verdict.now)).algorithm) {
            // Use that is stored has its own end, which differs if the anchor has moved.
            Some(Algorithm::Calendar { ends }) if verdict.used <= 0 || shown.locked_until > 0 => {
                ends.into_iter().find(|&end| end > verdict.now)
            }
            _ => None,
        };
        period_end.unwrap_or(verdict.now + verdict.reset_after)
    }

    /// What a client is told. Slots are free again in a moment, so an admitted client hears of any other limit instead.
    #[inline]
    pub fn verdict_for_client(&self) -> Verdict {
        if !self.is_allowed() || !self.outcomes[self.shown].holds_slots() {
            return self.verdict();
        }
        let is_other = |&index: &usize| !self.outcomes[index].holds_slots() && !self.outcomes[index].is_shadow();
        let other = self.covered.clone().filter(is_other).min_by_key(|&index| self.outcomes[index].verdict.remaining);
        Self { shown: other.unwrap_or(self.shown), ..self.clone() }.verdict()
    }

    /// Whether it describes a shadow limiter, for want of a real one.
    pub fn is_shadow(&self) -> bool {
        self.outcomes[self.shown].is_shadow()
    }

    /// Whether it is denied for no other reason than that the store is away.
    pub fn is_outage(&self) -> bool {
        !self.is_allowed() && self.covered().all(|outcome| outcome.verdict.allowed || outcome.is_outage)
    }

    /// Whether nothing but slots, which may be released at any moment, stands in its way.
    pub(super) fn waits_only_for_slots(&self) -> bool {
        self.covered().all(|outcome| outcome.verdict.allowed || outcome.holds_slots() && !outcome.is_outage)
    }

    pub fn parts(&self) -> impl Iterator<Item = Self> {
        let mut start = self.covered.start;
        self.outcomes[self.covered.clone()].chunk_by(|_, next| next.is_joined).map(move |joined| {
            start += joined.len();
            Self::covering(self.outcomes.clone(), start - joined.len()..start, self.waited)
        })
    }

    pub fn binding_part(&self) -> usize {
        self.outcomes[self.covered.start..=self.shown].iter().skip(1).filter(|outcome| !outcome.is_joined).count()
    }

    pub fn refund(&self) {
        self.give_back(|_| true);
    }

    pub fn release(&self) {
        self.give_back(Rule::holds_slots);
    }

    /// False unless it has slots, and still holds all of them.
    pub fn extend(&self, clock: Option<Micros>) -> bool {
        let slots = self.covered().filter(|outcome| outcome.holds_slots() && !outcome.would_deny).count();
        let mut extended = 0;
        self.change_charges(clock, Rule::holds_slots, |backend, request, mut charge| {
            // Where the policy allowed it blindly, there is no hold to lose.
            let is_held = charge.receipt.amount == 0
                || backend.adjust(request, &mut charge.receipt, Change::Extend).unwrap_or(false);
            extended += usize::from(is_held);
            Some(charge)
        });
        if extended > 0 {
            let holds = self.covered().filter_map(|outcome| Some(outcome.limiter.as_ref()?.limit.rule().span()));
            held::keep(self, holds.max().unwrap_or(0));
        }
        slots > 0 && extended == slots
    }

    /// Replaces the cost that was charged, once.
    pub fn settle(&self, cost: u64, clock: Option<Micros>) -> Result<(), Invalid> {
        if self.covered().skip(1).any(|outcome| !outcome.is_joined) {
            return Err(Invalid::new("A combined decision", "cannot be settled whole: settle one of its parts()"));
        }
        if self.covered().any(Outcome::holds_slots) {
            return Err(Invalid::new("A concurrency limiter's decision", "cannot be settled: release() it"));
        }
        self.change_charges(
            clock,
            |_| true,
            |backend, request, mut charge| {
                if charge.settlement.is_some() {
                    return Some(charge);
                }
                charge.settlement = Some(None);
                let charged = charge.receipt.amount;
                if cost < charged {
                    let _ = backend.adjust(request, &mut charge.receipt, Change::Refund(charged - cost));
                    charge.receipt.amount = cost;
                } else if cost > charged {
                    let (more, answers) = ((cost - charged).min(request.rule.ceiling()), &mut [Answer::default()]);
                    let requests = [Request { cost: more, ..*request }];
                    let _ = round::decide(backend, &requests, answers, Action::Force, |_| OnFailure::Local, clock);
                    charge.settlement = Some(Some(answers[0].receipt()));
                }
                Some(charge)
            },
        );
        Ok(())
    }

    pub fn report(&self, label: &[u8], clock: Option<Micros>) {
        let binding = (!self.is_allowed() && !self.is_outage()).then(|| &self.outcomes[self.shown]);
        if let Some(store) = self.store().filter(|_| binding.is_some() || self.would_deny()) {
            store.report(&self.outcomes[self.covered.clone()], binding, label, clock);
        }
    }

    /// The decision of a booking whose moment has come. None, and refunded, if its key was locked out meanwhile.
    pub(super) fn after_delay(self) -> Option<Self> {
        let mut is_locked = false;
        self.change_charges(
            self.clock(),
            |_| true,
            |backend, request, charge| {
                let (requests, answers) = ([Request { cost: 0, ..*request }], &mut [Answer::default()]);
                let _ = round::decide(backend, &requests, answers, Action::Peek, |_| OnFailure::Local, self.clock());
                is_locked |= answers[0].source != Source::Policy && answers[0].reading.is_locked();
                Some(charge)
            },
        );
        if is_locked {
            self.refund();
        }
        (!is_locked).then(|| Self { waited: self.delay(), ..self })
    }

    /// One decision that takes over the charges of this one and of the states joined to it, which were decided later.
    pub(super) fn followed_by(&self, joined: &Self) -> Self {
        let taken_over = |decision: &Self, index: usize| {
            let outcome = &decision.outcomes[index];
            let (verdict, charge) = (Self { shown: index, ..decision.clone() }.verdict(), outcome.charge.take());
            let (limiter, key) = (outcome.limiter.clone(), outcome.key.borrowed().kept());
            Outcome { limiter, key, verdict, delay: 0, charge: Cell::new(charge), ..*outcome }
        };
        let outcomes: Rc<[Outcome]> = [self, joined]
            .into_iter()
            .flat_map(|decision| decision.covered.clone().map(move |index| taken_over(decision, index)))
            .collect();
        let whole = Self::covering(outcomes.clone(), 0..outcomes.len(), 0);
        let slots = whole.covered().filter(|outcome| outcome.holds_slots());
        if let Some(hold) = slots.filter_map(|outcome| Some(outcome.limiter.as_ref()?.limit.rule().span())).max() {
            held::keep(&whole, hold);
        }
        whole
    }

    pub(super) fn describes_first_state(&self) -> bool {
        self.shown == 0
    }

    /// Equal for copies of one decision or view.
    pub(super) fn identity(&self) -> (usize, Range<usize>) {
        (self.outcomes.as_ptr().addr(), self.covered.clone())
    }

    pub(super) fn has_slots_left(&self) -> bool {
        self.covered().filter(|outcome| outcome.holds_slots()).any(|outcome| {
            let charge = outcome.charge.take();
            let is_left = charge.is_some();
            outcome.charge.set(charge);
            is_left
        })
    }

    /// A refund that cannot be made leaves the charge standing, which errs on the side of the limit.
    fn give_back(&self, applies: fn(&Rule) -> bool) {
        self.change_charges(self.clock(), applies, |backend, request, charge| {
            for mut receipt in charge.settlement.flatten().into_iter().chain([charge.receipt]) {
                if let amount @ 1.. = receipt.amount {
                    let _ = backend.adjust(request, &mut receipt, Change::Refund(amount));
                }
            }
            None
        });
    }

    /// Hands each charge to `change`, and keeps what that returns. A forked child leaves its parent's slots alone.
    fn change_charges(
        &self,
        clock: Option<Micros>,
        applies: fn(&Rule) -> bool,
        mut change: impl FnMut(&mut dyn Backend, &Request, Charge) -> Option<Charge>,
    ) {
        let Some((store, host)) = self.store().and_then(|store| Some((store, store.host.get().ok()?))) else { return };
        store.with_backend(&host, clock, false, |backend| {
            for outcome in self.covered() {
                let Some(limiter) = outcome.limiter.as_ref().filter(|limiter| applies(limiter.limit.rule())) else {
                    continue;
                };
                let is_ours = |charge: &Charge| charge.process == 0 || charge.process == std::process::id();
                let Some(charge) = outcome.charge.take().filter(is_ours) else { continue };
                let (key, cost) = (outcome.key.borrowed(), charge.receipt.amount);
                let request = limiter.request_by_id(key, outcome.id, cost, Action::Force, clock);
                outcome.charge.set(change(backend, &Request { holder: charge.holder, ..request }, charge));
            }
        });
    }

    fn clock(&self) -> Option<Micros> {
        self.store()?.clock.get()
    }

    /// Joined parts go by the name of the first.
    fn name_of(&self, index: usize) -> Option<&str> {
        let first = self.outcomes[..=index].iter().rfind(|outcome| !outcome.is_joined)?;
        first.limiter.as_ref()?.limit.name.as_deref()
    }

    fn covered(&self) -> impl Iterator<Item = &Outcome> {
        self.outcomes[self.covered.clone()].iter()
    }
}

impl Outcome {
    pub fn limit(&self) -> Option<&Limit> {
        self.limiter.as_ref().map(|limiter| &limiter.limit)
    }

    pub fn is_shadow(&self) -> bool {
        self.limit().is_some_and(|limit| limit.is_shadow)
    }

    fn holds_slots(&self) -> bool {
        self.limit().is_some_and(|limit| limit.rule().holds_slots())
    }
}
