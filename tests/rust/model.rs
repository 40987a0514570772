//! The rules as the manual words them: a list of admissions, added up for every question. Waits are found by
//! searching time, not by formula.

use weir::algorithm::Verdict;
use weir::time::{SECOND, TEN_YEARS};

use crate::history::Kind;

/// A limiter's parameters. A bucket gains `tokens` every `span`, in lowest terms.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub kind: Kind,
    pub limit: u64,
    pub span: u64,
    pub tokens: u64,
    pub lockout: u64,
    pub is_shadow: bool,
}

#[derive(Default)]
pub struct Model {
    /// The step that made each admission, its time or window, and its cost.
    admissions: Vec<(usize, u64, u64)>,
    /// The latest window, or a bucket's latest charge.
    latest: u64,
    /// What a bucket lacks as of `latest`, in units of which `unit` make a token.
    deficit: u128,
    unit: u128,
    locked_until: u64,
    /// When the latest window opens, if a booking made it.
    booked_from: u64,
}

impl Model {
    fn costs(&self, counts: impl Fn(u64) -> bool) -> u64 {
        self.admissions.iter().filter(|&&(_, mark, _)| counts(mark)).map(|&(.., cost)| cost).sum()
    }

    fn deficit_at(&self, plan: Plan, time: u64) -> u128 {
        let (elapsed, unit) = (time.saturating_sub(self.latest), u128::from(plan.span));
        if self.deficit == 0 {
            return 0;
        }
        let in_new_units = self.deficit / self.unit * unit + (self.deficit % self.unit * unit).div_ceil(self.unit);
        let most_owed = (u128::from(TEN_YEARS) * u128::from(plan.tokens) / unit).max(plan.limit.into());
        let forgiven = self.deficit.div_ceil(self.unit).saturating_sub(most_owed);
        (in_new_units - forgiven * unit).saturating_sub(u128::from(elapsed) * u128::from(plan.tokens))
    }

    fn in_use(&self, plan: Plan, time: u64) -> u64 {
        let window = plan.span;
        match plan.kind {
            Kind::Log | Kind::Slots => self.costs(|admitted_at| admitted_at + window > time),
            Kind::Aligned | Kind::Unaligned | Kind::Calendar | Kind::Tally => {
                let closed = if time < self.booked_from { plan.limit } else { 0 };
                closed + self.costs(|ends| ends > time && ends == self.latest)
            }
            Kind::Bucket => self.deficit_at(plan, time).div_ceil(plan.span.into()) as u64,
            Kind::Counter => {
                let this = (time / window).max(self.latest);
                let to_come = ((this + 1) * window - time).min(window);
                let previous = u128::from(self.costs(|number| number + 1 == this));
                self.costs(|number| number == this) + (previous * u128::from(to_come) / u128::from(window)) as u64
            }
        }
    }

    fn remaining(&self, plan: Plan, time: u64) -> u64 {
        if time < self.locked_until { 0 } else { plan.limit.saturating_sub(self.in_use(plan, time)) }
    }

    pub fn admits(&self, plan: Plan, time: u64, cost: u64) -> bool {
        time >= self.locked_until && cost <= self.remaining(plan, time)
    }

    fn least_wait(&self, plan: Plan, now: u64, cost: u64) -> u64 {
        let (mut low, mut high) = (0, 1 << 54);
        while low < high {
            let middle = (low + high) / 2;
            if self.admits(plan, now + middle, cost) { high = middle } else { low = middle + 1 }
        }
        low
    }

    fn verdict(&self, plan: Plan, now: u64, cost: u64, allowed: bool) -> Verdict {
        let mut wait = self.least_wait(plan, now, cost);
        let mut reset_after = self.least_wait(plan, now, plan.limit);
        if plan.kind == Kind::Slots {
            let has_room = cost == 0 || self.in_use(plan, now).saturating_add(cost) <= plan.limit;
            let last_hold_ends = if has_room { 0 } else { reset_after };
            wait = last_hold_ends.min(SECOND).max(self.locked_until.saturating_sub(now));
        } else if plan.kind == Kind::Tally {
            reset_after = reset_after.max(self.latest.saturating_sub(now));
        }
        Verdict {
            allowed: allowed || plan.is_shadow,
            limit: plan.limit,
            used: self.in_use(plan, now) as i64,
            remaining: self.remaining(plan, now),
            retry_after: if allowed || plan.is_shadow { Some(0) } else { (cost <= plan.limit).then_some(wait) },
            reset_after,
            now,
        }
    }

    pub fn peek(&self, plan: Plan, now: u64, cost: u64) -> Verdict {
        self.verdict(plan, now, cost, self.admits(plan, now, cost))
    }

    pub fn attempt(&mut self, step: usize, plan: Plan, now: u64, cost: u64) -> Verdict {
        if !self.admits(plan, now, cost) && now >= self.locked_until && cost <= plan.limit && !plan.is_shadow {
            self.block(now, plan.lockout);
        }
        self.reserve(step, plan, now, cost, 0).0
    }

    /// Also gives the delay.
    pub fn reserve(&mut self, step: usize, plan: Plan, now: u64, cost: u64, patience: u64) -> (Verdict, u64) {
        let delay = self.least_wait(plan, now, cost);
        let can_book = delay <= patience
            && now >= self.locked_until
            && cost <= plan.limit.min(self.headroom(plan, now))
            && !plan.is_shadow;
        if delay > 0 && !can_book {
            return (self.verdict(plan, now, cost, false), 0);
        }
        if cost > 0 {
            if delay > 0 && plan.kind == Kind::Bucket {
                self.admissions.clear();
            }
            self.charge(step, plan, now, now + delay, cost);
            self.locked_until = 0;
        }
        (self.verdict(plan, now, cost, true), delay)
    }

    /// Also says whether the ceiling left the cost whole.
    pub fn force(&mut self, step: usize, plan: Plan, now: u64, cost: u64) -> (Verdict, bool) {
        let (had_room, charged) = (self.admits(plan, now, cost), cost.min(self.headroom(plan, now)));
        if charged > 0 || plan.kind == Kind::Tally {
            self.charge(step, plan, now, now, charged);
        }
        (self.verdict(plan, now, cost, had_room), charged == cost)
    }

    /// How much more fits under the ceiling.
    fn headroom(&self, plan: Plan, now: u64) -> u64 {
        const METER: u64 = (1 << 40) - 1;
        let (ceiling, used) = match plan.kind {
            Kind::Log | Kind::Slots => ((16 * plan.limit).max(100_000), self.in_use(plan, now)),
            Kind::Bucket => {
                let repaid = u128::from(TEN_YEARS) * u128::from(plan.tokens) / u128::from(plan.span);
                ((repaid.min(METER.into()) as u64).max(plan.limit), self.in_use(plan, now))
            }
            Kind::Counter => (METER, self.costs(|number| number == (now / plan.span).max(self.latest))),
            _ => (METER, self.costs(|ends| ends > now && ends == self.latest)),
        };
        ceiling.saturating_sub(used)
    }

    fn charge(&mut self, step: usize, plan: Plan, now: u64, moment: u64, cost: u64) {
        let window = plan.span;
        self.latest = match plan.kind {
            Kind::Log | Kind::Slots => {
                self.admissions.retain(|&(_, time, _)| time + window > now);
                self.admissions.iter().map(|&(_, time, _)| time).fold(moment, u64::max)
            }
            Kind::Counter => self.latest.max(now / window),
            Kind::Bucket => {
                self.deficit = self.deficit_at(plan, now) + u128::from(cost) * u128::from(plan.span);
                self.unit = plan.span.into();
                self.latest.max(now)
            }
            _ if moment < self.latest => self.latest,
            kind => {
                self.booked_from = if moment > now { moment } else { 0 };
                if let Kind::Aligned | Kind::Calendar = kind { (moment / window + 1) * window } else { moment + window }
            }
        };
        self.admissions.push((step, self.latest, cost));
    }

    pub fn block(&mut self, now: u64, duration: u64) {
        if duration > 0 {
            self.locked_until = self.locked_until.max(now + duration);
        }
    }

    pub fn unblock(&mut self) {
        self.locked_until = 0;
    }

    /// Gives back up to this much of what the step charged.
    pub fn refund(&mut self, step: usize, mut amount: u64) {
        for (.., cost) in self.admissions.iter_mut().filter(|(made_in, ..)| *made_in == step) {
            let back = amount.min(*cost);
            (*cost, amount) = (*cost - back, amount - back);
            self.deficit = self.deficit.saturating_sub(u128::from(back) * self.unit);
        }
        self.admissions.retain(|&(.., cost)| cost > 0);
    }
}
