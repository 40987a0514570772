//! `Weir\CalendarLimiter`.

use ext_php_rs::zend::ExecutorGlobals;

use super::construction::{LIMIT, SHADOW, construct, parameters};
use super::limiter::{Interface, PhpLimiter, declare_class};
use super::period::PERIOD;
use super::zend::signature::{Parameter, STRING};
use super::zend::value::{bytes, value};
use super::zend::{Call, Class, Error, Result, constructor, engine};
use crate::algorithm::{Calendar, Rule, Zone};

static DATE_TIME_INTERFACE: Class = Class::named("DateTimeInterface");
static DATE_TIME: Class = Class::named("DateTimeImmutable");
static DATE_TIME_ZONE: Class = Class::named("DateTimeZone");

pub fn declare() {
    DATE_TIME.find();
    DATE_TIME_ZONE.find();
    let rule = [
        LIMIT,
        Parameter::new(c"period", PERIOD.kind()),
        Parameter::new(c"timezone", STRING).or(c"'UTC'"),
        Parameter::new(c"anchor", DATE_TIME_INTERFACE.find().kind().or_null()).or(c"null"),
    ];
    declare_class("Weir\\CalendarLimiter", Interface::Metered, &[constructor(&parameters(&rule, &[SHADOW]), new)]);
}

fn new(call: &Call) -> Result<PhpLimiter> {
    construct(call, [5, 8], || {
        let (rule, period) = (Rule::calendar(call.int(1, 0)?)?, PERIOD.read(call, 2)?.expect("it is required"));
        let zone = zone(call.string(3, b"UTC")?)?;
        let anchor = call.nullable_instance(4, &DATE_TIME_INTERFACE)?;
        let anchor = anchor.map(|anchor| engine::call_method(anchor, "getTimestamp", &[])).transpose()?;
        Ok((rule, Some(Calendar::new(period, zone, anchor.and_then(|seconds| seconds.long()))?)))
    })
}

/// What is no region is left to PHP, which also takes offsets and abbreviations in many spellings.
pub fn zone(name: &[u8]) -> Result<Zone> {
    let name = name.trim_ascii();
    if let Some(region) = Zone::named(name) {
        return Ok(region);
    }
    let offset = DATE_TIME_ZONE.construct(&[bytes(name)]).and_then(|zone| {
        let is_region = engine::call_method(&zone, "getLocation", &[])?.is_array();
        let offset = engine::call_method(&zone, "getOffset", &[DATE_TIME.construct(&[value("@0")])?])?;
        Ok(offset.long().filter(|_| !is_region))
    });
    let offset = match offset {
        Err(Error::Thrown) => ExecutorGlobals::take_exception().and(None),
        offset => offset?,
    };
    Ok(offset.and_then(Zone::at_offset).ok_or_else(|| Zone::refusal(name))?)
}
