//! Each algorithm's bound, judged by the times of admissions alone.

use std::rc::Rc;

use weir::algorithm::Rule;
use weir::backend::Options;
use weir::limiter::{Limiter, OnFailure, Store};
use weir::time::seconds;

use crate::history::Kind;

pub const START: u64 = 1_800_000_000_000_000;
pub const ALGORITHMS: [Kind; 4] = [Kind::Log, Kind::Counter, Kind::Aligned, Kind::Bucket];

/// A bucket refills its limit in a window.
#[derive(Clone, Debug)]
pub struct Bound {
    pub kind: Kind,
    pub limit: u64,
    pub window: u64,
    /// Each admission's time, and the total up to it.
    admissions: Vec<(u64, u64)>,
    /// What a bucket lacked after the last admission, times the window.
    deficit: u64,
}

impl Bound {
    pub fn new(kind: Kind, limit: u64, window: u64) -> Self {
        Self { kind, limit, window, admissions: vec![(0, 0)], deficit: 0 }
    }

    pub fn limiter(&self, store: Rc<Store>, lease_seconds: f64) -> Rc<Limiter> {
        let (limit, window) = (self.limit as i64, seconds(self.window));
        let rule = match self.kind {
            Kind::Log => Rule::sliding_log(limit, window),
            Kind::Counter => Rule::sliding_counter(limit, window),
            Kind::Bucket => Rule::token_bucket(limit, limit as f64 / window),
            Kind::Slots => Rule::slots(limit, window),
            _ => Rule::fixed_window(limit, window, true),
        };
        Limiter::new(store, rule.unwrap(), OnFailure::Local, Options { lease_seconds, ..Options::default() }).unwrap()
    }

    pub fn used(&self, now: u64) -> u64 {
        let (window, start) = (self.window, now - now % self.window);
        match self.kind {
            Kind::Log | Kind::Slots => self.since(now - window + 1),
            Kind::Bucket => self.deficit_at(now).div_ceil(window),
            Kind::Counter => {
                let previous = self.since(start - window) - self.since(start);
                self.since(start) + previous * (start + window - now) / window
            }
            _ => self.since(start),
        }
    }

    /// Says whether it was within the bound. Times must not go back.
    pub fn admit(&mut self, now: u64, cost: u64) -> bool {
        let is_within = self.used(now) + cost <= self.limit;
        self.deficit = self.deficit_at(now) + cost * self.window;
        self.admissions.push((now, self.since(0) + cost));
        is_within
    }

    /// One that has seen only these admissions.
    pub fn of(&self, admissions: impl Iterator<Item = (u64, u64)>) -> Self {
        let mut bound = Self::new(self.kind, self.limit, self.window);
        admissions.for_each(|(time, cost)| _ = bound.admit(time, cost));
        bound
    }

    fn since(&self, time: u64) -> u64 {
        let before = self.admissions.partition_point(|&(admitted_at, _)| admitted_at < time).max(1);
        self.admissions.last().unwrap().1 - self.admissions[before - 1].1
    }

    fn deficit_at(&self, now: u64) -> u64 {
        self.deficit.saturating_sub((now - self.admissions.last().unwrap().0).saturating_mul(self.limit))
    }
}
