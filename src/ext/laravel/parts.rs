//! `Weir\Internal\Parts`: makes a Laravel limiter's parts, and asks them together.

use std::ops::Range;

use smallvec::SmallVec;

use super::super::decision::DECISION;
use super::super::limiter::{TIMEOUT, wait_for};
use super::super::store::{PhpStore, STORE, log_notices};
use super::super::zend::fields::as_type;
use super::super::zend::signature::{ARRAY, BOOL, CALLABLE, FLOAT, INT, NULLABLE_STRING, Parameter, STRING};
use super::super::zend::value::{bytes, list};
use super::super::zend::{Call, Class, Fields, Native, Result, Zval, engine, static_method};
use super::part::{self, PART, PhpPart, headers_to_php};
use super::reading;
use crate::backend::Action;
use crate::input;
use crate::laravel::headers::Headers;
use crate::laravel::{self, Part, Run, decide, limit, name, rate_limiter};
use crate::limiter::{self, Awaited, Decision};
use crate::migrate::laravel as former;

static PARTS: Class = Class::named("Weir\\Internal\\Parts");

pub fn declare() {
    let array = |name| Parameter::new(name, ARRAY);
    let (store, former) = (Parameter::new(c"store", STORE.kind()), Parameter::new(c"former", CALLABLE.or_null()));
    let (parts, answer) = (array(c"parts"), DECISION.kind());
    let limits = [store, array(c"settings"), former, array(c"limits").sensitive(), array(c"run")];
    let key = Parameter::new(c"key", STRING).sensitive();
    let count =
        [store, array(c"settings"), former, key, Parameter::new(c"size", FLOAT), Parameter::new(c"seconds", FLOAT)];
    let inner = Parameter::new(c"innerRemaining", INT.or_null());
    PARTS.declare_static(&[
        static_method(c"of", &limits, ARRAY, of),
        static_method(c"ofRateLimiter", &count, PART.kind(), of_rate_limiter),
        static_method(c"attempt", &[parts, Parameter::new(c"hasResponse", BOOL)], answer, attempt),
        static_method(c"peek", &[parts, Parameter::new(c"cost", INT.or_null()).or(c"null")], answer, peek),
        static_method(c"charge", &[parts, Parameter::new(c"cost", INT)], answer, charge),
        static_method(c"wait", &[parts, TIMEOUT], answer, wait),
        static_method(c"headers", &[parts, array(c"outer"), inner], ARRAY, headers),
        static_method(c"withoutRepeats", &[parts, array(c"outer")], ARRAY, without_repeats),
        static_method(c"givenNameIn", &[Parameter::new(c"name", STRING)], NULLABLE_STRING, given_name_in),
    ]);
}

fn of(call: &Call) -> Result<Zval> {
    let (store, given, facts) = (store_of(call)?, Fields(call.array(3)?), Fields(call.array(4)?));
    let run = reading::run(store.native, facts, Fields(call.array(1)?))?;
    let given: SmallVec<[Fields; 3]> = given.each().map(Fields::of).collect::<Result<_>>()?;
    let parts = laravel::parts(given.iter().map(|&limit| reading::limit(limit)).collect::<Result<_>>()?, &run)?;
    carry_over(call, &parts, facts, &run)?;

    let mut counted = SmallVec::<[Zval; 3]>::new();
    for (mut part, given) in parts.into_iter().zip(given) {
        if facts.is_on("appliesClears")? {
            rate_limiter::apply_clear(&part, run.clock)?;
        }
        decide::drop_closed(&mut part, run.clock)?;
        if !part.states.is_empty() {
            counted.push(part::to_php(part, store.object, given.get("limit")));
        }
    }
    log_notices(run.store);
    Ok(list(counted))
}

fn of_rate_limiter(call: &Call) -> Result<Zval> {
    let store = store_of(call)?;
    let run = reading::run(store.native, Fields(None), Fields(call.array(1)?))?;
    let (size, window) = (limit::size(call.float(4, 0.0)?.ceil() as i64), limit::window(call.float(5, 0.0)?));
    let part = rate_limiter::part(call.string(3, b"")?, size, window, &run)?;
    carry_over(call, std::slice::from_ref(&part), Fields(None), &run)?;
    log_notices(run.store);
    Ok(part::to_php(part, store.object, None))
}

/// Asks the package for the former places only while some part looks at them, so that it loads no class for that later.
fn carry_over(call: &Call, parts: &[Part], facts: Fields, run: &Run) -> Result<()> {
    let Some(ask) = call.given(2) else { return Ok(()) };
    let rotation = facts.string("rotation")?;
    let is_rotated =
        |part: &Part| part.limit.is_login && rotation.is_some_and(|change| former::looks_back(part, change, run.clock));
    let is_moved = !facts.is_on("isNew")? && parts.iter().any(|part| former::looks_back(part, b"", run.clock));
    if !is_moved && !parts.iter().any(is_rotated) {
        return Ok(());
    }
    let answer = engine::call(ask, &[])?;
    let answer = Fields::of(&answer)?;
    let stores = reading::former_stores(answer, run.store)?;
    let keys: Vec<_> = answer.record("keys")?.each().map(Fields::of).collect::<Result<_>>()?;
    if is_moved {
        let shared: Vec<_> = keys.iter().map(|keys| keys.string("inRateLimiter")).collect::<Result<_>>()?;
        former::carry_parts(&parts.iter().collect::<Vec<_>>(), run.address, &shared, &stores, run.clock)?;
    }
    for (part, keys) in parts.iter().zip(keys).filter(|(part, _)| is_rotated(part)) {
        keys.record("logins")?
            .each()
            .filter_map(Zval::str)
            .for_each(|key| former::carry_key(part, key, &stores, run.clock));
    }
    stores.latest.iter().chain(&stores.older).for_each(|store| log_notices(store));
    Ok(())
}

fn attempt(call: &Call) -> Result<Zval> {
    let has_response = call.bool(1, false)?;
    ask(call, |parts, first| Ok(decide::attempt(parts, has_response, first.now()?)?))
}

fn peek(call: &Call) -> Result<Zval> {
    at_cost(call, Action::Peek)
}

fn charge(call: &Call) -> Result<Zval> {
    at_cost(call, Action::Force)
}

fn at_cost(call: &Call, action: Action) -> Result<Zval> {
    let cost = call.nullable_int(1)?.map(input::cost).transpose()?;
    ask(call, |parts, first| {
        if action == Action::Force && parts.iter().any(|part| part.holds_slots()) {
            return Err(input::Invalid::new("charge()", "cannot take a concurrent limit's slots").into());
        }
        Ok(limiter::decide(&decide::checked(decide::states(parts, cost), parts)?, action, first.now()?)?)
    })
}

fn wait(call: &Call) -> Result<Zval> {
    ask(call, |parts, first| {
        let states = decide::checked(decide::states(parts, None), parts)?;
        let decide = |range: Range<usize>, action| Ok(limiter::decide(&states[range], action, first.now()?)?);
        wait_for(call, 1, Awaited::of(&states), decide)
    })
}

/// The parts are the first argument. `question` gets the first of them too, which has their clock.
fn ask(call: &Call, question: impl FnOnce(&[&Part], &PhpPart) -> Result<Decision>) -> Result<Zval> {
    let first = Fields(call.array(0)?).each().find_map(PhpPart::of).ok_or_else(|| limiter::part_count(0))?;
    let decision = question(&parts_at(call, 0)?, first);
    first.after_call();
    Ok(first.answer(decision?))
}

fn headers(call: &Call) -> Result<Zval> {
    let inner_remaining = call.nullable_int(2)?.map(|remaining| remaining.max(0) as u64);
    Ok(headers_to_php(Headers::of_tightest(&parts_at(call, 0)?, &parts_at(call, 1)?, inner_remaining)))
}

fn without_repeats(call: &Call) -> Result<Zval> {
    let mut left: Vec<_> = Fields(call.array(0)?).each().zip(parts_at(call, 0)?).collect();
    for earlier in parts_at(call, 1)? {
        left.iter().position(|(_, part)| part.repeats(earlier)).map(|place| left.remove(place));
    }
    Ok(list(left.into_iter().map(|(part, _)| part.shallow_clone())))
}

fn given_name_in(call: &Call) -> Result<Zval> {
    let given = str::from_utf8(call.string(0, b"")?).ok().and_then(name::given_in);
    Ok(given.as_deref().map_or_else(Zval::null, bytes))
}

fn parts_at(call: &Call, index: usize) -> Result<SmallVec<[&Part; 4]>> {
    Fields(call.array(index)?).each().map(|part| Ok(&as_type("Each part", "a Part", part, PhpPart::of)?.part)).collect()
}

struct GivenStore<'a> {
    object: &'a Zval,
    native: &'a PhpStore,
}

fn store_of(call: &Call) -> Result<GivenStore<'_>> {
    let object = call.instance(0, &STORE)?.expect("it is required");
    Ok(GivenStore { object, native: as_type("$store", "constructed", object, PhpStore::of)? })
}
