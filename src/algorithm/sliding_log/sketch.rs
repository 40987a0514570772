//! A log in fixed memory: the costs in each eighth of a window.
//!
//! A cost counts from the end of its eighth, so a sketch errs only towards the limit, and by an eighth at most.

use super::LogSummary;
use crate::time::Micros;

const CELLS: usize = 9;
/// Redis keeps running totals in three bytes.
const TOTALS: u32 = 1 << 24;

/// Costs that count from one time.
#[derive(Clone, Copy)]
pub struct Dated {
    pub date: Micros,
    pub cost: u64,
}

#[derive(Clone, Copy)]
pub struct Sketch {
    window: Micros,
    /// None of its costs is older than this.
    oldest: Micros,
    newest: Micros,
    /// Newest first. The first is the cell that `newest` falls in.
    costs: [u32; CELLS],
    /// The log's running total when it was last read.
    running_total: u32,
}

impl Sketch {
    pub const WORDS: usize = 7;

    /// As it stands at `now`.
    #[inline]
    pub fn from_words([newest, packed @ .., oldest]: [u64; Self::WORDS], window: Micros, now: Micros) -> Self {
        let [costs @ .., running_total]: [u32; CELLS + 1] =
            std::array::from_fn(|half| (packed[half / 2] >> (half % 2 * 32)) as u32);
        let mut sketch = Self { window, oldest, newest, costs, running_total };
        let date_of = sketch.dates();
        for age in (0..CELLS).rev().take_while(|&age| date_of(age) + window <= now) {
            sketch.costs[age] = 0;
        }
        sketch
    }

    #[inline]
    pub fn to_words(self) -> [u64; Self::WORDS] {
        let half = |index: usize| u64::from(*self.costs.get(index).unwrap_or(&self.running_total));
        let pair = |index: usize| half(2 * index) | half(2 * index + 1) << 32;
        [self.newest, pair(0), pair(1), pair(2), pair(3), pair(4), self.oldest]
    }

    #[inline]
    pub fn used(&self) -> u64 {
        self.costs.into_iter().map(u64::from).sum()
    }

    #[inline]
    pub fn horizon(&self) -> Micros {
        self.newest + self.window
    }

    /// Whether all of its costs surely still count.
    #[inline]
    pub fn is_exact_at(&self, now: Micros) -> bool {
        now < self.oldest + self.window
    }

    /// What surely still counts. Only the newest costs, up to `own`, are known to be in the cells of their real times.
    pub fn least_used(&self, now: Micros, own: u64) -> u64 {
        let is_whole = |cell: &Dated| self.cell_of(cell.date) * self.width() + self.window > now;
        let in_whole_cells = self.cells().filter(is_whole).map(|cell| cell.cost).sum();
        if self.is_exact_at(now) { self.used() } else { own.min(in_whole_cells) }
    }

    /// As `plan` would give it.
    pub fn summary(&self, room: Option<u64>) -> LogSummary {
        let (used, date_of, mut newer) = (self.used(), self.dates(), 0);
        let last_to_go = self.costs.iter().position(|&cost| {
            newer += u64::from(cost);
            room.is_some_and(|room| newer > room)
        });
        let newest = self.costs.iter().position(|&cost| cost > 0).map_or(0, date_of);
        LogSummary { newest, used, fits_at: last_to_go.map_or(0, |age| date_of(age) + self.window), running_total: 0 }
    }

    /// Newest first.
    pub fn cells(&self) -> impl Iterator<Item = Dated> {
        (0..CELLS).map(self.dates()).zip(self.costs).map(|(date, cost)| Dated { date, cost: cost.into() })
    }

    #[inline]
    pub fn add(&mut self, date: Micros, cost: u64) {
        if self.used() == 0 {
            self.oldest = date;
        }
        self.add_to_newest(date, cost);
    }

    #[inline]
    fn add_to_newest(&mut self, date: Micros, cost: u64) {
        let steps = self.cell_of(date).saturating_sub(self.cell_of(self.newest)).min(CELLS as u64) as usize;
        for _ in 0..steps {
            // Only a date ahead of now pushes out a cell that is still live.
            self.costs[CELLS - 2] += self.costs[CELLS - 1];
            self.costs.rotate_right(1);
            self.costs[0] = 0;
        }
        self.newest = self.newest.max(date);
        self.costs[0] += cost as u32;
    }

    pub fn refund(&mut self, date: Micros, amount: u64) {
        let age = self.cell_of(self.newest).wrapping_sub(self.cell_of(date));
        if let Some(cost) = self.costs.get_mut(age as usize) {
            *cost = cost.saturating_sub(amount as u32);
        }
    }

    /// For a refund that the next reading should show. If it does not, the cost is counted anew.
    pub fn expect_refund(&mut self, date: Micros, amount: u64) {
        let before = self.used();
        self.refund(date, amount);
        self.running_total = self.running_total.wrapping_sub((before - self.used()) as u32) % TOTALS;
    }

    /// Takes in a reading of the log itself. The call that read it `charged` it, and had `passed_on` costs that are
    /// in the sketch already. `unsent` ones are not in the log yet.
    #[inline]
    pub fn reconcile(&mut self, log: LogSummary, oldest: Micros, charged: u64, passed_on: u64, unsent: u64) {
        // The running total shows other hosts' admissions, even where as many older ones have expired.
        let growth = u64::from(log.running_total.wrapping_sub(self.running_total) % TOTALS);
        let arrived = if growth <= log.used { growth.saturating_sub(passed_on).max(charged) } else { charged };
        let (target, kept) = (log.used + unsent, self.used());
        let arrived = arrived.max(target.saturating_sub(kept));
        if kept == 0 {
            self.newest = 0;
        }
        self.add_to_newest(log.newest, arrived);
        if log.used > 0 {
            self.oldest = if unsent > 0 { self.oldest.min(oldest) } else { oldest };
        }
        let mut excess = (kept + arrived - target) as u32;
        for cost in self.costs.iter_mut().rev() {
            (*cost, excess) = (cost.saturating_sub(excess), excess.saturating_sub(*cost));
        }
        self.running_total = log.running_total;
    }

    #[inline]
    fn width(&self) -> Micros {
        self.window.div_ceil(CELLS as u64 - 1)
    }

    #[inline]
    fn cell_of(&self, date: Micros) -> u64 {
        date / self.width()
    }

    /// Gives each cell's date by its age.
    #[inline]
    fn dates(&self) -> impl Fn(usize) -> Micros + Copy + use<> {
        let (width, end) = (self.width(), (self.cell_of(self.newest) + 1) * self.width() - 1);
        let newest = self.newest;
        move |age| end.saturating_sub(age as u64 * width).min(newest)
    }
}
