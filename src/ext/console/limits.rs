//! The commands that find a client's limits by running a Laravel limiter for it.

use super::super::laravel::PhpPart;
use super::super::zend::value::{boolean, count, float, list, map, value};
use super::super::zend::{Call, Error, Fields, Native, Result, Zval};
use super::{Console, failure, text};
use crate::backend::Action;
use crate::input;
use crate::laravel::{Span, decide};
use crate::limiter::{self, Decision};
use crate::time::seconds;

type Facts = Vec<(&'static str, Zval)>;

/// One of the client's limits.
struct Found<'a> {
    part: &'a PhpPart,
    /// Why the command must leave it alone.
    skipped: Option<&'a str>,
}

pub fn inspect(call: &Call, this: &Console) -> Result<Zval> {
    let (mut limits, mut allowed) = (Vec::new(), None);
    for limit in found(call)? {
        let facts = match limit.skipped {
            Some(reason) => this.tell(&limit, &format!("not checked, as {reason}"))?,
            None => {
                let next = limit.peek(None)?;
                allowed = Some(allowed.unwrap_or(true) && next.is_allowed());
                this.describe(&limit, &next)?
            }
        };
        limits.push(map(facts));
    }
    let verdict = match allowed {
        None if limits.is_empty() => Ok("No limit applies to this client."),
        None => Err(failure("No limit could be checked.")),
        Some(true) => Ok("The limits that were checked would admit the next request."),
        Some(false) => Ok("The next request would be denied."),
    };
    this.note("limits", list(limits));
    this.say(verdict?)?;
    this.note("allowed", boolean(allowed != Some(false)));
    Ok(Zval::null())
}

pub fn block(call: &Call, this: &Console) -> Result<Zval> {
    let given = call.nullable_string(1)?.and_then(|text| str::from_utf8(text).ok()?.parse::<f64>().ok());
    let given =
        given.filter(|&given| given > 0.0).ok_or_else(|| Error::wrong_value("Give --seconds as a number above 0."))?;
    let (length, label) = (input::span("--seconds", given, 0)?, call.nullable_string(2)?);
    this.note("seconds", float(given));
    this.change_each(found(call)?, |limit| {
        limit.administer(Action::Block(length))?;
        let by_key = format!("key {}", limit.part.part.key);
        limit.peek(None)?.report(label.unwrap_or(by_key.as_bytes()), limit.part.now()?);
        Ok(format!("blocked for {}", text::duration(length)))
    })
}

pub fn unblock(call: &Call, this: &Console) -> Result<Zval> {
    this.change_each(found(call)?, |limit| {
        let was_locked_out = limit.peek(Some(0))?.is_locked_out();
        limit.administer(Action::Unblock)?;
        Ok(if was_locked_out { "unblocked" } else { "unblocked, but it was not locked out" }.into())
    })
}

pub fn reset(call: &Call, this: &Console) -> Result<Zval> {
    let mut limits = found(call)?;
    let is_named = call.bool(1, false)? || limits.len() == 1;
    // Quotas come first, so that nothing has changed if the answer ends the command.
    limits.sort_by_key(|limit| !limit.is_quota());
    this.change_each(limits, |limit| {
        let (before, name) = (limit.peek(Some(0))?.verdict(), &limit.part.part.name);
        if limit.is_quota() && before.used > 0 && !this.clears_quota(name, is_named)? {
            limit.administer(Action::Unblock)?;
            return Ok(format!("unblocked, and still has {} used. To clear it, add --only='{name}'", before.used));
        }
        limit.administer(Action::Reset)?;
        Ok(if before.allowed && before.used == 0 { "reset, but nothing was in use" } else { "reset" }.into())
    })
}

fn found(call: &Call) -> Result<Vec<Found<'_>>> {
    let read = |given| {
        let given = Fields::of(given)?;
        let part = given.borrow("part", "a Part", PhpPart::of)?;
        let part = part.ok_or_else(|| Error::wrong_type("Each limit needs a part"))?;
        Ok(Found { part, skipped: given.text("skipped")? })
    };
    Fields(call.array(0)?).each().map(read).collect()
}

impl Found<'_> {
    fn is_quota(&self) -> bool {
        matches!(self.part.part.span(), Span::Period(_))
    }

    fn peek(&self, cost: Option<u64>) -> Result<Decision> {
        let decision = limiter::decide(&decide::states(&[&self.part.part], cost), Action::Peek, self.part.now()?);
        self.part.after_call();
        Ok(decision?)
    }

    fn administer(&self, action: Action) -> Result<()> {
        Ok(decide::administer(&self.part.part, action, self.part.now()?)?)
    }
}

impl Console {
    /// `change` says what it did.
    fn change_each(&self, limits: Vec<Found>, change: impl Fn(&Found) -> Result<String>) -> Result<Zval> {
        let tell = |limit: &Found| {
            let result = limit.skipped.map_or_else(|| change(limit), |reason| Ok(format!("skipped, as {reason}")))?;
            Ok(map(self.tell(limit, &result)?))
        };
        self.note("limits", list(limits.iter().map(tell).collect::<Result<Vec<_>>>()?));
        if limits.iter().all(|limit| limit.skipped.is_some()) {
            return Err(failure("No limit applies to this client alone."));
        }
        Ok(Zval::null())
    }

    /// `--force` alone never clears a quota.
    fn clears_quota(&self, name: &str, is_named: bool) -> Result<bool> {
        const QUESTION: &str = "Forget all that was used of it in this period?";
        self.say(format!("{name} is a quota."))?;
        if is_named {
            self.confirm(QUESTION).map(|()| true)
        } else {
            Ok(!self.is_forced && self.ask(QUESTION)? == Some(true))
        }
    }

    fn describe(&self, limit: &Found, next: &Decision) -> Result<Facts> {
        // Only a lock-out denies a call that costs nothing.
        let (part, verdict, free) = (&limit.part.part, next.verdict(), limit.peek(Some(0))?);
        if next.is_degraded() || free.is_degraded() {
            return Err(failure(format!("The store gave no answer for {}. PHP's error log has the cause.", part.name)));
        }
        let locked_out_for = free.verdict().retry_after;
        let state = match verdict.retry_after {
            _ if next.would_deny() => "would deny, but is a shadow limit".into(),
            _ if verdict.allowed => "has room".into(),
            _ if !free.is_allowed() => format!("locked out for {}", text::duration(locked_out_for.unwrap_or(0))),
            None => format!("a cost of {} exceeds the limit", part.cost),
            _ if part.holds_slots() => format!("must wait for a slot, at most {}", text::duration(verdict.reset_after)),
            Some(wait) => format!("must wait {}", text::duration(wait)),
        };
        let mut facts = self.tell(limit, &format!("{} of {} used; {state}", verdict.used, verdict.limit))?;
        facts.extend([
            ("allowed", boolean(verdict.allowed)),
            ("would_deny", boolean(next.would_deny())),
            ("limit", count(verdict.limit)),
            ("used", value(verdict.used)),
            ("remaining", count(verdict.remaining)),
            ("retry_after", value(verdict.retry_after.map(seconds))),
            ("reset_after", float(seconds(verdict.reset_after))),
            ("locked_out_for", value(locked_out_for.map(seconds))),
            ("key", value(&*part.key)),
        ]);
        Ok(facts)
    }

    /// Says a limit's line, and returns the same for `--json`.
    fn tell(&self, Found { part: PhpPart { part, .. }, skipped }: &Found, result: &str) -> Result<Facts> {
        let span = match part.span() {
            Span::Slots => "concurrent".into(),
            Span::Period(period) => format!("{period:?}").to_lowercase(),
            Span::Window(_) => format!("{} s", part.limit.window),
        };
        self.say(format!("{} ({span}): {result}", part.name))?;
        Ok(vec![
            ("name", value(&*part.name)),
            ("window_seconds", float(part.limit.window)),
            ("skipped", value(*skipped)),
            ("result", value(result)),
        ])
    }
}
