//! The rules as the manual words them: a list of admissions, added up for every question. Waits are found by
//! searching time, not by formula.

use weir::algorithm::Verdict;
use weir::time::TEN_YEARS;

use crate::history::Kind;

/// A limiter's parameters. A bucket gains `tokens` every `span`, in lowest terms.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub kind: Kind,
    pub limit: u64,
    pub span: u64,
    pub tokens: u64,
    pub lockout: u64,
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
            Kind::Log => self.costs(|admitted_at| admitted_at + window > time),
            Kind::Aligned | Kind::Unaligned => self.costs(|ends| ends > time && ends == self.latest),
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

    fn admits(&self, plan: Plan, time: u64, cost: u64) -> bool {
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

    pub fn peek(&self, plan: Plan, now: u64, cost: u64) -> Verdict {
        Verdict {
            allowed: self.admits(plan, now, cost),
            limit: plan.limit,
            used: self.in_use(plan, now) as i64,
            remaining: self.remaining(plan, now),
            retry_after: (cost <= plan.limit).then(|| self.least_wait(plan, now, cost)),
            reset_after: self.least_wait(plan, now, plan.limit),
            now,
        }
    }

    pub fn attempt(&mut self, step: usize, plan: Plan, now: u64, cost: u64) -> Verdict {
        if self.admits(plan, now, cost) {
            if cost > 0 {
                self.charge(step, plan, now, cost);
            }
            return Verdict { allowed: true, retry_after: Some(0), ..self.peek(plan, now, 0) };
        }
        if now >= self.locked_until && cost <= plan.limit {
            self.block(now, plan.lockout);
        }
        self.peek(plan, now, cost)
    }

    fn charge(&mut self, step: usize, plan: Plan, now: u64, cost: u64) {
        let window = plan.span;
        self.latest = match plan.kind {
            Kind::Log => {
                self.admissions.retain(|&(_, time, _)| time + window > now);
                self.admissions.iter().map(|&(_, time, _)| time).fold(now, u64::max)
            }
            Kind::Counter => self.latest.max(now / window),
            Kind::Aligned | Kind::Unaligned if now < self.latest => self.latest,
            Kind::Aligned => (now / window + 1) * window,
            Kind::Unaligned => now + window,
            Kind::Bucket => {
                self.deficit = self.deficit_at(plan, now) + u128::from(cost) * u128::from(plan.span);
                self.unit = plan.span.into();
                self.latest.max(now)
            }
        };
        self.admissions.push((step, self.latest, cost));
        self.locked_until = 0;
    }

    pub fn block(&mut self, now: u64, duration: u64) {
        if duration > 0 {
            self.locked_until = self.locked_until.max(now + duration);
        }
    }

    pub fn refund(&mut self, step: usize) {
        if let Some(index) = self.admissions.iter().position(|&(made_in, ..)| made_in == step) {
            let (.., cost) = self.admissions.remove(index);
            self.deficit = self.deficit.saturating_sub(u128::from(cost) * self.unit);
        }
    }
}
