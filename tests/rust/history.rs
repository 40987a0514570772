//! Plays one random history against a store and the model, and compares every answer.

use fastrand::Rng;
use weir::algorithm::{Calendar, Period, Rule, Verdict, Zone};
use weir::backend::{Action, Options};
use weir::limiter::{self, Decision, Limiter, OnFailure, Part};
use weir::time::{SECOND, TEN_YEARS, seconds};

use crate::host::Host;
use crate::model::{Model, Plan};

const LATEST_TIME: u64 = 8_000_000_000 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Log,
    Counter,
    Aligned,
    Unaligned,
    Bucket,
    /// Days in UTC, which the model takes for aligned windows.
    Calendar,
    Tally,
    Slots,
}

impl Kind {
    pub fn takes_bookings(self) -> bool {
        matches!(self, Self::Log | Self::Aligned | Self::Unaligned | Self::Bucket)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scale {
    /// Limits so low that every edge is met often.
    Small,
    /// The ends of the stated ranges, where doubles run out of digits.
    Extreme,
    /// Hundreds of admissions in a window, so that a log spans many blocks and chunks.
    Busy,
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

fn draw_plan(random: &mut Rng, kind: Kind, scale: Scale, window: u64) -> (Plan, Rule) {
    let largest = match kind {
        Kind::Slots => 100_000,
        Kind::Log => 1_000_000,
        _ => 1_000_000_000_000,
    };
    let any = random.u64(1..=largest);
    let limit = match scale {
        Scale::Small => random.u64(0..12),
        Scale::Extreme => pick(random, &[1, largest, largest - 1, any, any]),
        Scale::Busy => random.u64(300..1500),
    };
    let lockout = if random.u8(..4) == 0 && scale != Scale::Busy { random.u64(1..=window) } else { 0 };
    let plan = Plan { kind, limit, span: window, tokens: 0, lockout, is_shadow: random.u8(..8) == 0 };
    let rule = match kind {
        Kind::Log => Rule::sliding_log(limit as i64, seconds(window)),
        Kind::Counter => Rule::sliding_counter(limit as i64, seconds(window)),
        Kind::Aligned | Kind::Unaligned => Rule::fixed_window(limit as i64, seconds(window), kind == Kind::Aligned),
        Kind::Calendar => Rule::calendar(limit as i64),
        Kind::Tally => Rule::tally(limit as i64, seconds(window)),
        Kind::Slots => Rule::slots(limit as i64, seconds(window)),
        Kind::Bucket => {
            let (some, many) = (random.u64(1..1000), random.u64(1..10_000_000));
            let (tokens, every) = match scale {
                Scale::Extreme => {
                    pick(random, &[(1_000_000_000, 1), (limit, 1000), (1, TEN_YEARS / SECOND), (many, some * 997)])
                }
                _ => (some, random.u64(1..100)),
            };
            let Ok(rule) = Rule::token_bucket(limit as i64, tokens as f64 / every as f64) else {
                return draw_plan(random, kind, scale, window);
            };
            let common = gcd(tokens, every * SECOND);
            return (Plan { span: every * SECOND / common, tokens: tokens / common, ..plan }, rule);
        }
    };
    (plan, rule.unwrap())
}

pub fn replay(url: &str, kind: Kind, scale: Scale, seed: u64, steps: usize) {
    let random = &mut Rng::with_seed(seed);
    let host = Host::new();
    let store = host.store(url);
    let any = random.u64(1000..TEN_YEARS);
    let window = match scale {
        _ if kind == Kind::Calendar => 86_400 * SECOND,
        Scale::Extreme => pick(random, &[1000, TEN_YEARS, TEN_YEARS - 1, any]),
        _ => pick(random, &[1000, 250_000, 7 * SECOND, 60 * SECOND]),
    };
    // One name, so that they share state as a customer's old and new plans do.
    let plans = [(); 3].map(|()| {
        let (plan, rule) = draw_plan(random, kind, scale, window);
        let days = || Calendar::new(Period::Day, Zone::named(b"UTC").unwrap(), None).unwrap();
        let options = Options {
            name: Some(b"plan"),
            lockout_seconds: seconds(plan.lockout),
            shadow: plan.is_shadow,
            calendar: (kind == Kind::Calendar).then(days),
            ..Options::default()
        };
        (plan, Limiter::new(store.clone(), rule, OnFailure::Throw, options).unwrap())
    });

    let (key, mut model) = (seed.to_string(), Model::default());
    let mut decisions: Vec<(usize, u64, Decision)> = Vec::new();
    let (mut now, mut current, mut last_wait) = (1_800_000_000 * SECOND + random.u64(..window), 0, 0);
    let rarity = if scale == Scale::Busy { 60 } else { 1 };
    for step in 0..steps {
        if random.u32(..12 * rarity) == 0 {
            current = random.usize(..plans.len());
        }
        let (plan, limiter) = (plans[current].0, &plans[current].1);
        let span = if kind == Kind::Bucket {
            (plan.limit as f64 * plan.span as f64 / plan.tokens as f64) as u64
        } else {
            window
        };
        now = match random.u32(..16 * rarity) {
            // Redis drops a hold as soon as it sees it ended, which a step back would show.
            0 if kind != Kind::Slots => now.saturating_sub(random.u64(..=span)),
            1 => now + random.u64(..=2 * span),
            2 | 3 => now + last_wait,
            4 => now + last_wait.saturating_sub(1),
            _ if random.bool() => now,
            _ => now + random.u64(..=span / u64::from(4 * rarity)),
        }
        .min(LATEST_TIME);
        let (any, few) = (random.u64(..=plan.limit), random.u64(1..4));
        let cost = match random.u32(..10 * rarity) {
            0 => pick(random, &[0, plan.limit, plan.limit + 1, i64::MAX as u64]),
            1..4 => any,
            _ if scale == Scale::Extreme => any / few,
            _ => few,
        };

        let context = format!("{url} {scale:?} seed {seed} step {step}: {plan:?}, cost {cost}");
        let decide = |action| limiter::decide(&[Part::new(limiter, key.as_bytes(), cost)], action, Some(now)).unwrap();
        match random.u32(..50 * rarity) {
            0 => {
                limiter.administer(key.as_bytes(), Action::Reset, Some(now)).unwrap();
                model = Model::default();
            }
            1 => {
                let duration = random.u64(..=window);
                limiter.administer(key.as_bytes(), Action::Block(duration), Some(now)).unwrap();
                model.block(now, duration);
            }
            2 => {
                limiter.administer(key.as_bytes(), Action::Unblock, Some(now)).unwrap();
                model.unblock();
            }
            3..7 if kind != Kind::Slots => {
                let (decision, (expected, is_whole)) = (decide(Action::Force), model.force(step, plan, now, cost));
                // A log's wait assumes that all of the cost was recorded.
                let retry_after = if is_whole { decision.verdict().retry_after } else { expected.retry_after };
                assert_eq!(Verdict { retry_after, ..decision.verdict() }, expected, "charge: {context}");
                decisions.push((step, 0, decision));
            }
            7..14 if plan.kind.takes_bookings() => {
                let patience = random.u64(..=(3 * span).min(TEN_YEARS));
                let decision = decide(Action::Reserve(patience));
                let expected = model.reserve(step, plan, now, cost, patience);
                assert_eq!((decision.verdict(), decision.delay()), expected, "reserve: {context}");
                decisions.push((step, 0, decision));
            }
            _ if random.u8(..6) == 0 && !decisions.is_empty() => {
                let reach = pick(random, &[1, 4, 40, 400]).min(decisions.len());
                let (made_in, unsettled, decision) = decisions.iter_mut().nth_back(random.usize(..reach)).unwrap();
                if *unsettled > 0 && kind != Kind::Slots && random.bool() {
                    let true_cost = random.u64(..*unsettled);
                    decision.settle(true_cost, Some(now)).unwrap();
                    model.refund(*made_in, *unsettled - true_cost);
                } else {
                    decision.refund();
                    model.refund(*made_in, u64::MAX);
                }
                *unsettled = 0;
            }
            _ if random.u8(..8) == 0 => {
                assert_eq!(decide(Action::Peek).verdict(), model.peek(plan, now, cost), "{context}")
            }
            _ => {
                let (fits, decision) = (model.admits(plan, now, cost), decide(Action::Attempt));
                assert_eq!(decision.verdict(), model.attempt(step, plan, now, cost), "{context}");
                assert_eq!(decision.would_deny(), plan.is_shadow && !fits, "{context}");
                last_wait =
                    decision.verdict().retry_after.filter(|&wait| wait > 0).unwrap_or(decision.verdict().reset_after);
                decisions.push((step, if fits { cost } else { 0 }, decision));
            }
        }
    }

    limiter::release_all(|_| ());
    plans[0].1.administer(key.as_bytes(), Action::Reset, Some(now)).unwrap();
    if url == "memory://" {
        assert_eq!(store.stats().unwrap().bytes_used, 0, "seed {seed} leaked blocks");
    }
}
